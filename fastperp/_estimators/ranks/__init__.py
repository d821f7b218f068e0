"""Lines from the slopes of all pairs of points: Theil–Sen and Passing–Bablok."""

import functools
import math

import numpy as np

from ..._core.table import RECORD_ROWS, Table
from ..._cpu.batch import SeriesBatch
from ..._cpu.chunks import count_points, get_series_lengths, slice_series
from ..._inputs.points import Points
from ..._jit.callback import run_with_callback
from ..._jit.launch import run_kernel
from ..._jit.memory import Address
from ..config import Estimator, EstimatorConfig, RankInference, Solution
from ..solver import split_by_length
from . import kernels
from .pairs import count_dynamic_bytes
from .rounding import FLOAT64_TOLERANCE
from .slope_sort import MIN_BLOCK_SIZE, run_sort_tasks

_POINT_COST = 100  # for each doubling of a series' length
_SORT_POINT_COST = 20  # in one stage of a sort
_MIN_PARALLEL_LENGTH = 1 << 16


def _get_tolerance(points: Points) -> float:
    """Return the relative rounding error of the coarser of x and y."""
    dtypes = (points.columns[name].values.dtype for name in "xy")
    epsilons = (float(np.finfo(dtype).eps) for dtype in dtypes if dtype.kind == "f")
    return max(FLOAT64_TOLERANCE, 0.5 * max(epsilons, default=0.0))


def _run_task(
    series: SeriesBatch, config: EstimatorConfig, task: int, value: float, row_count: int
) -> Table:
    source = series.describe()
    max_length = (
        int(get_series_lengths(source).max(initial=0)) if source.bounds.size else source.points
    )
    repeats = kernels.REPLICATE_COUNT if task == kernels.BOOTSTRAP else 1
    shape = row_count, series.count * repeats
    table = np.zeros(shape) if task == kernels.FIT else np.full(shape, np.nan)
    request = kernels.RankRequest(
        task=task,
        value=value,
        is_symmetric=config.estimator.name == PASSING_BABLOK.name,
        corrects_ar1=config.errors == "ar1",
        tolerance=_get_tolerance(series.validator.points),
        min_points=config.options.min_points,
        max_length=max_length,
    )

    def run(indices: range, threads: int | None, callback: Address) -> bool:
        point_count = count_points(slice_series(source, indices.start, indices.stop)) * repeats
        return run_kernel(
            kernels.rank_series,
            source,
            request,
            table,
            callback,
            first=indices.start * repeats,
            count=len(indices) * repeats,
            cost=_POINT_COST * math.log2(max_length + 2) * point_count,
            threads=threads,
            dynamic_bytes=count_dynamic_bytes(max_length),
        )

    def run_sort_stage(job: Address, stage: int, task_count: int) -> None:
        cost = _SORT_POINT_COST * MIN_BLOCK_SIZE * task_count
        run_kernel(run_sort_tasks, job, stage, count=task_count, cost=cost, threads=series.threads)

    short_ranges, long = split_by_length(source, _MIN_PARALLEL_LENGTH)
    for indices in short_ranges:
        series.validator.validate_if(run(indices, series.threads, 0))
    for index in long:
        run_one = functools.partial(run, range(index, index + 1), 1)
        series.validator.validate_if(run_with_callback(run_one, run_sort_stage))
    return table


def _solve(series: SeriesBatch, config: EstimatorConfig) -> Solution:
    return Solution(_run_task(series, config, kernels.FIT, 0.0, RECORD_ROWS))


def _compute_intervals(series: SeriesBatch, config: EstimatorConfig, level: float) -> Solution:
    from scipy import special

    deviate = -float(special.ndtri((1 - level) / 2))
    return Solution(_run_task(series, config, kernels.INTERVALS, deviate, row_count=4))


def _test_slope(series: SeriesBatch, config: EstimatorConfig, slope: float) -> Solution:
    return Solution(_run_task(series, config, kernels.TEST, slope, row_count=1))


def _bootstrap(series: SeriesBatch, config: EstimatorConfig) -> Solution:
    table = _run_task(series, config, kernels.BOOTSTRAP, 0.0, row_count=2)
    by_replicate = table.reshape(2, series.count, kernels.REPLICATE_COUNT).transpose(0, 2, 1)
    return Solution(by_replicate.reshape(2 * kernels.REPLICATE_COUNT, series.count))


THEIL_SEN = Estimator(
    option="fit_theil_sen",
    name="theil_sen",
    title="Theil-Sen fit",
    solvers={"model": _solve, "ar1": _solve},
    methods=("ols",),  # x is exact
    extra_field="tau",
    errors_title="Sen's, from the ranks of the slopes",
    inference=RankInference(_compute_intervals, _test_slope, _bootstrap),
)
PASSING_BABLOK = THEIL_SEN._replace(
    option="fit_passing_bablok",
    name="passing_bablok",
    title="Passing-Bablok fit",
    solvers={"model": _solve},
    errors_title="Passing and Bablok's, from the ranks of the slopes",
)
