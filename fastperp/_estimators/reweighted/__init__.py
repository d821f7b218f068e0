"""Fits whose sigmas are estimated: in proportion to the value, or to a power of it."""

from ..._core.solve import OLS, FitOptions
from ..._cpu.batch import SeriesBatch
from ..config import METHODS, Estimator, EstimatorConfig, Solution
from ..solver import IterativeSolver, solve_iteratively
from . import kernels, sums

_POINT_COST = 50
_SERIES_COST = 5_000


def _solve(series: SeriesBatch, config: EstimatorConfig) -> Solution:
    fits_power = config.estimator.extra_field == POWER.extra_field
    uses_jackknife = config.errors == "jackknife"
    refits = (
        min(series.validator.points.max_length, kernels.MAX_REFIT_COUNT) if uses_jackknife else 1
    )
    solver = IterativeSolver(
        kernels.KERNELS[uses_jackknife],
        sums.parallel_pass,
        _POINT_COST * refits,
        _SERIES_COST * refits,
    )
    return Solution(solve_iteratively(series, solver, config.options, fits_power))


def _get_proportional_inputs(options: FitOptions) -> tuple[str, ...]:
    return ("y",) if options.method == OLS else ("x", "y")


def _get_power_inputs(options: FitOptions) -> tuple[str, ...]:
    return ("x",)


PROPORTIONAL = Estimator(
    option="sigma='proportional'",
    name="{method}",
    title="{title} with proportional sigmas",
    solvers=dict.fromkeys(["model", "linearized", "jackknife"], _solve),
    methods=tuple(METHODS),
    supports_absolute_sigma=False,
    get_positive_inputs=_get_proportional_inputs,
)

POWER = PROPORTIONAL._replace(
    option="sigma='power'",
    title="{title} with sigma as a power of x",
    extra_field="sigma_power",
    methods=("perpendicular", "ols", "deming"),
    get_positive_inputs=_get_power_inputs,
)
