"""York's fit, for points with their own errors in x and in y."""

import numpy as np

from ..._core.table import Table, allocate_states
from ..._cpu.batch import SeriesBatch
from ..._cpu.chunks import CHUNK_SIZE, split_into_chunks
from ..config import Estimator, EstimatorConfig, Solution
from ..solver import IterativeSolver, solve_iteratively
from . import initial, jackknife, kernels, sums

_POINT_COST = 100
_SERIES_COST = 10_000
_SCATTER_SEARCHES = 8  # that it usually takes to find the scatter


def _reduce_initial_estimate(series: SeriesBatch) -> Table:
    chunks = split_into_chunks(series.describe(), CHUNK_SIZE)
    table = allocate_states(chunks.total)
    sigma_sums = np.empty((chunks.total, 2))
    needs_validation = chunks.run(
        initial.sum_initial_chunks, table, sigma_sums, threads=series.threads, cost=5
    )
    series.validator.validate_if(needs_validation)
    with np.errstate(over="ignore"):
        return np.append(chunks.join_states(table, series.threads), chunks.join_sums(sigma_sums))


def _solve(series: SeriesBatch, config: EstimatorConfig) -> Solution:
    fits_scatter = config.estimator.extra_field == "scatter"
    uses_jackknife = config.errors == "jackknife"
    searches = _SCATTER_SEARCHES if fits_scatter else 1
    if uses_jackknife:
        searches *= min(series.validator.points.max_length, jackknife.MAX_REFIT_COUNT)
    solver = IterativeSolver(
        fit=kernels.KERNELS[fits_scatter, uses_jackknife],
        data_pass=sums.parallel_pass,
        point_cost=_POINT_COST * searches,
        series_cost=_SERIES_COST * searches,
        compute_initial=_reduce_initial_estimate,
    )
    return Solution(solve_iteratively(series, solver, config.options))


ESTIMATOR = Estimator(
    option="fit_york",
    name="york",
    title="York fit",
    solvers=dict.fromkeys(["model", "linearized", "jackknife"], _solve),
    has_known_sigma=True,
    advice="The scatter is far beyond the sigmas, which biases the line: try scatter=True.",
)

WITH_SCATTER = ESTIMATOR._replace(
    title="York fit with extra scatter", extra_field="scatter", advice=""
)
