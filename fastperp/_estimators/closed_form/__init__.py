"""The lines that follow from the weighted sums: perpendicular, least squares, Deming and RMA."""

import numpy as np

from ..._core.solve import FitOptions
from ..._core.table import CORRECTION_ROWS, STATE_ROWS, Table
from ..._cpu.axis.driver import ACROSS_CHUNK_SIZE, choose_across_width
from ..._cpu.batch import SeriesBatch
from ..._cpu.chunks import CHUNK_SIZE, split_into_chunks
from ..._cpu.tables.driver import Request, run_over_states
from ..._cpu.tables.output import STATES
from ..._jit.simd import LANE_COUNT
from ..config import METHODS, Estimator, EstimatorConfig, Solution
from ..solver import IterativeSolver, solve_iteratively
from . import autocorrelation, jackknife

_JACKKNIFE = IterativeSolver(
    jackknife.fit_series, jackknife.parallel_pass, point_cost=10, series_cost=2000
)


def solve_from_states(series: SeriesBatch, config: EstimatorConfig) -> Solution:
    """Lines and errors are derived from these states when they are first read."""
    return Solution(series.reduce(Request(STATES, config.options)))


def _solve_with_jackknife(series: SeriesBatch, config: EstimatorConfig) -> Solution:
    return Solution(solve_iteratively(series, _JACKKNIFE, config.options))


def _compute_lag_sums(series: SeriesBatch, table: Table, options: FitOptions) -> Table:
    source = series.describe()
    width = choose_across_width(source)
    size = source.points if source.bounds.size else ACROSS_CHUNK_SIZE if width else CHUNK_SIZE
    chunks = split_into_chunks(source, size)
    lags = np.zeros((autocorrelation.LAG_ROWS, chunks.total))
    arguments = table, options, lags
    if width:
        kernel = autocorrelation.sum_lags_across
        chunks.run(kernel, *arguments, width, threads=series.threads, cost=2, grain=LANE_COUNT)
    else:
        chunks.run(autocorrelation.sum_lags_along, *arguments, threads=series.threads, cost=2)
    return (
        lags if chunks.total == series.count else np.ascontiguousarray(chunks.join_sums(lags.T).T)
    )


def _solve_with_ar1(series: SeriesBatch, config: EstimatorConfig) -> Solution:
    table = series.reduce(Request(STATES, config.options, STATE_ROWS + CORRECTION_ROWS))
    arguments = table, _compute_lag_sums(series, table, config.options), config.options
    run_over_states(
        autocorrelation.write_corrections, *arguments, count=series.count, threads=series.threads
    )
    return Solution(table)


ESTIMATOR = Estimator(
    option="fit",
    name="{method}",
    title="{title}",
    methods=tuple(METHODS),
    solvers={
        "model": solve_from_states,
        "linearized": solve_from_states,
        "jackknife": _solve_with_jackknife,
        "ar1": _solve_with_ar1,
    },
)
