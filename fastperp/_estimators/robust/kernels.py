"""The kernel of the robust fit: initial estimate, reweighting and standard errors."""

from math import inf, log

from ..._core.line import Line, compute_correlation_t, compute_line
from ..._core.primitives import replace_field, sqrt
from ..._core.solve import NO_DIRECTION, OK, VERTICAL, FitOptions, count_dof, solve_anchored
from ..._core.state import EMPTY, State, swap_axes
from ..._core.sums import center_sums
from ..._cpu.tables.storage import TablePointer, store_full_result
from ..._jit.compiler import BOOL, INT, jit_function
from ..._jit.memory import Address
from ..passes import SeriesContext, make_series_kernel
from .initial import INITIAL_SCRATCH, estimate_initial_line
from .iteration import IterationResult, iterate_to_convergence
from .sample import Sample, draw_sample
from .sums import CLIPPED, ZERO_PARAMETERS, evaluate_pass

_CLIP = 3.0  # median offsets, or about two standard deviations
_PROFILE_PENALTY = 1.0  # in points, for each factor of e in sigma; set by simulation
_EXACT = 1e-2  # a mean u² below this means that the scale is only its floor


@jit_function
def _compute_clipped_t(context: SeriesContext, sample: Sample, initial_state: State) -> float:
    """Return the t statistic of the correlation of x and y, each clipped separately.

    The clipping does not depend on the line, so the test is valid for independent x and y.
    """
    x_limit = _CLIP * max(sample.x_mad, sample.x_resolution.nearest) * sample.root_weight
    y_limit = _CLIP * max(sample.y_mad, sample.y_resolution.nearest) * sample.root_weight
    parameters = replace_field(ZERO_PARAMETERS, "purpose", CLIPPED)
    parameters = replace_field(parameters, "normal_x", 1.0 / x_limit)
    parameters = replace_field(parameters, "normal_y", 1.0 / y_limit)
    sums, _ = evaluate_pass(context, sample.origin, parameters)
    clipped = center_sums(sums, EMPTY, initial_state.n, 0.0)
    return compute_correlation_t(clipped, initial_state.n - 2.0, False)


@jit_function
def _make_line(
    state: State, result: IterationResult, is_exact: bool, correlation_t: float, options: FitOptions
) -> Line:
    """Return the weighted line, with the standard errors of an M-estimate.

    With robust weights ω, V = scale²*Σψ²/Σω and k = Σψ'/Σω, var(angle) = V*λ1/(k*λ1 - λ2)². For the
    fitted value at the centroid, V/k² replaces the residual variance.
    """
    line = compute_line(state, options)
    fit = solve_anchored(state, options)
    influence = result.influence
    k = influence.psi_slope / influence.weight_sum
    variance = result.scale**2 * influence.psi_squared / count_dof(influence.weight_sum, options)
    ratio = 0.0 if is_exact else sqrt(variance * count_dof(state.n, options) / fit.chi2)
    curvature = k * fit.major_eigenvalue - (fit.major_eigenvalue - fit.eigengap)
    se_factor = ratio * fit.eigengap / curvature if curvature > 0.0 else inf
    if line.status == OK:
        line = replace_field(line, "slope_se", line.slope_se * se_factor)
    line = replace_field(line, "min_prediction_se", line.min_prediction_se * ratio / k)
    line = replace_field(line, "metric_angle_se", line.metric_angle_se * se_factor)
    return replace_field(line, "correlation_t", correlation_t)


@jit_function
def _fit(
    context: SeriesContext,
    initial_state: State,
    options: FitOptions,
    settings: tuple[bool, Address],
    out: TablePointer,
) -> float:
    """Fit one series. `settings` selects Huber's loss, and gives the weights' address or 0."""
    huber, weights = settings
    sample = draw_sample(context, int(initial_state.n))
    start = estimate_initial_line(sample, options)
    correlation_t = _compute_clipped_t(context, sample, initial_state)
    if solve_anchored(start.state, options).status > VERTICAL:
        return NO_DIRECTION
    result = iterate_to_convergence(context, start, initial_state, options, huber, weights)
    fit = solve_anchored(result.state, options)
    if max(result.status, fit.status) > VERTICAL:
        return max(result.status, fit.status)
    mean_square = result.influence.tukey_squares / result.influence.tukey_weight_sum
    is_exact = fit.chi2 == 0.0 or (
        result.scale < 1e-10 * sqrt(fit.major_eigenvalue / initial_state.n) and mean_square < _EXACT
    )
    scale = 0.0 if is_exact else result.scale / fit.residual_scale / result.state.weight_scale
    # Estimated weights add variance of order 1/n.
    if start.profile.minimum != start.profile.maximum:
        penalty = _PROFILE_PENALTY * log(start.profile.maximum / start.profile.minimum)
        result = replace_field(result, "scale", result.scale * (1.0 + penalty / sample.size))
    line = _make_line(result.state, result, is_exact, correlation_t, options)
    store_full_result(
        out,
        result.state,
        line,
        _make_line(swap_axes(result.state), result, is_exact, correlation_t, options),
        scale,
    )
    return OK


fit_series = make_series_kernel(_fit, INITIAL_SCRATCH, (BOOL, INT))
