"""The kernel of York's fit: set up the search, and store its line and standard errors."""

import itertools
from math import inf, nan

from ..._core.line import (
    Line,
    compute_correlation,
    compute_intercept,
    compute_residual_sd,
    unscale_slope,
)
from ..._core.primitives import replace_field, select_max, select_min, sqrt
from ..._core.solve import EPS, OK, VERTICAL, FitOptions, count_dof
from ..._core.state import State, compute_syy, swap_axes
from ..._cpu.tables.storage import TablePointer, store_full_result
from ..._jit.compiler import Kernel, jit_function, jit_inline
from ..leave_one_out import apply_jackknife
from ..passes import SeriesContext, make_series_kernel
from .initial import InitialSums, compute_initial, rescale_initial_state
from .jackknife import compute_jackknife_sums
from .minimum import SEARCH_SCRATCH, find_minimum
from .objective import Evaluation, Problem, evaluate_objective, make_anchor, orient_axes
from .scatter import fit_extra_variance

_MAX_SIGMA_RATIO = 2.0**60


@jit_function
def _compute_score_t(problem: Problem, start: State, result: InitialSums) -> float:
    """Return the t statistic of the objective's gradient at a horizontal line.

    Any variance of y beyond its sigmas is added to them, so the test is valid whether or not they
    explain all of it.
    """
    problem = replace_field(problem, "through_origin", False)  # the test is always centered
    if start.sxx == 0.0:
        return nan
    dof = start.n - 2.0
    observed_variance = (
        compute_syy(start) / start.weight * start.n / (dof + 1.0) / start.weight_scale**2
    )
    known_variance = (result.y_sigmas / start.n * start.y_scale / start.weight_scale) ** 2
    level = evaluate_objective(
        replace_field(problem, "scatter", max(observed_variance - known_variance, 0.0)),
        start,
        False,
        0.0,
    )
    explained = level.descent * level.descent / level.spread
    unexplained = select_max(0.0, level.chi2 - explained)
    return sqrt(dof * explained / unexplained) if level.descent else 0.0


@jit_function
def _make_line(
    evaluation: Evaluation, is_swapped: bool, correlation_t: float, options: FitOptions
) -> Line:
    """Return the line of y on x or, if `is_swapped`, of x on y."""
    state, slope = orient_axes(evaluation, is_swapped)
    fitted_slope = evaluation.slope
    chi2 = evaluation.chi2 if evaluation.chi2 > EPS * EPS * compute_syy(evaluation.state) else 0.0
    dof = count_dof(state.n, options)
    scatter = compute_residual_sd(chi2, dof, state.weight_scale, options.absolute_sigma)
    root = sqrt(evaluation.spread)
    slope_se = scatter / root if options.linearized else scatter * root / evaluation.curvature
    min_prediction_se = scatter * (0.0 if options.through_origin else 1.0) / sqrt(state.weight)
    min_variance_offset = evaluation.min_variance_offset
    sigma_ratio = select_min(
        select_max(evaluation.sigma_ratio, 1.0 / _MAX_SIGMA_RATIO), _MAX_SIGMA_RATIO
    )
    angle_se = slope_se / (sigma_ratio + fitted_slope * fitted_slope / sigma_ratio)
    if evaluation.is_swapped != is_swapped:
        min_prediction_se /= abs(fitted_slope)
        min_variance_offset *= fitted_slope
        sigma_ratio = 1.0 / sigma_ratio
        slope_se = slope_se / fitted_slope / fitted_slope if fitted_slope else inf * (scatter + 1.0)
    return Line(
        slope=unscale_slope(slope, state),
        intercept=compute_intercept(slope, make_anchor(state, slope, options.through_origin)),
        slope_se=unscale_slope(slope_se, state),
        r=compute_correlation(state),
        status=VERTICAL if slope == inf else OK,
        chi2=chi2 / state.weight_scale / state.weight_scale,
        min_prediction_se=min_prediction_se / state.y_scale if slope < inf else nan,
        min_variance_offset=min_variance_offset / state.x_scale,
        metric_angle_se=angle_se,
        sigma_ratio=inf if options.linearized else unscale_slope(sigma_ratio, state),
        correlation_t=correlation_t if state.n > 2.0 else nan,
    )


@jit_inline
def _get_initial_state(initial: InitialSums) -> State:
    return initial.initial_state


def _make_kernel(fits_scatter: bool, uses_jackknife: bool) -> Kernel:
    @jit_function
    def fit(
        context: SeriesContext,
        initial: InitialSums,
        options: FitOptions,
        _: tuple[()],
        out: TablePointer,
    ) -> float:
        start = rescale_initial_state(initial, options)
        problem = Problem(context, options.through_origin, skip=-1, scatter=0.0)
        correlation_t = _compute_score_t(problem, start, initial)
        evaluation = find_minimum(problem, start)
        chi2_scale = start.weight_scale**2  # sigmas are divided by `weight_scale`
        dof = variance = 0.0
        if fits_scatter:
            dof = count_dof(start.n, options)
            evaluation, variance = fit_extra_variance(problem, start, evaluation, dof * chi2_scale)
        if evaluation.status != OK:
            return evaluation.status
        state = orient_axes(evaluation, False)[0]
        line = _make_line(evaluation, False, correlation_t, options)
        swapped = _make_line(evaluation, True, correlation_t, options)
        if uses_jackknife:
            problem = replace_field(problem, "scatter", variance)
            sums = compute_jackknife_sums(problem, start, evaluation, (dof - 1.0) * chi2_scale)
            direct_index = int(evaluation.is_swapped)
            line = apply_jackknife(line, sums[direct_index], state, options)
            swapped = apply_jackknife(swapped, sums[1 - direct_index], swap_axes(state), options)
        scatter = sqrt(variance) * start.weight_scale / start.y_scale
        store_full_result(out, state, line, swapped, scatter)
        return OK

    variant = f"{fits_scatter=} {uses_jackknife=}"
    return make_series_kernel(fit, SEARCH_SCRATCH, (), variant, compute_initial, _get_initial_state)


KERNELS = {flags: _make_kernel(*flags) for flags in itertools.product((False, True), repeat=2)}
