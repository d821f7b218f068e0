"""M-estimates of the perpendicular or the least-squares line, from a high-breakdown start."""

import numpy as np

from ..._cpu.batch import SeriesBatch
from ..._jit.launch import get_array_address
from ..config import Estimator, EstimatorConfig, Solution
from ..solver import IterativeSolver, solve_iteratively
from . import kernels, sums

LOSSES = ("tukey", "huber")

_SOLVER = IterativeSolver(
    kernels.fit_series, sums.parallel_pass, point_cost=200, series_cost=10_000
)


def _solve(series: SeriesBatch, config: EstimatorConfig) -> Solution:
    source = series.describe()
    weights = None
    if config.returns_point_weights:
        weights = np.zeros(source.points * (1 if source.bounds.size else source.series))
    address = 0 if weights is None else get_array_address(weights)
    return Solution(
        solve_iteratively(series, _SOLVER, config.options, config.loss == "huber", address), weights
    )


ESTIMATOR = Estimator(
    option="fit_robust",
    name="{loss}",
    title="robust {title} ({Loss} loss)",
    solvers={"model": _solve},
    methods=("perpendicular", "ols"),
    extra_field="scale",
    errors_title="M-estimator",
    asymmetric_methods=("ols",),
)
