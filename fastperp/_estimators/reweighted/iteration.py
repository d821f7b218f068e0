"""Fixed-point iteration between a line and the sigmas that it implies.

A point's adjusted point (x̂, ŷ) is the nearest on the line, by the method's distance. With δ the
variance ratio, proportional sigmas follow (δx̂ + ŷ)/(δ + 1), which is Linnet's weighted Deming fit.
Otherwise sigma is x̂**p, where p is the root of Σ L*e²*x̂**-2p for L the centered log of x̂. It
takes one Newton step in each iteration.
"""

from math import copysign, inf, log
from typing import NamedTuple

from ..._core.line import LineNormal, compute_normal
from ..._core.primitives import invert_exponent, replace_field
from ..._core.solve import (
    NOT_CONVERGED,
    NOT_POSITIVE,
    OLS,
    RMA,
    VERTICAL,
    FitOptions,
    Solution,
    count_dof,
    shift_to_anchor,
    solve_anchored,
)
from ..._core.state import State, subtract_centroids
from ..._core.sums import center_sums, is_well_conditioned
from ..._jit.compiler import jit_function, jit_inline
from ..passes import SeriesContext, is_complete
from .sums import LogSums, PassParameters, evaluate_pass

_MAX_ITERATIONS = 200
# Later steps are halved, since the weights and the line can oscillate.
_UNDAMPED_ITERATIONS = 30
_TOLERANCE = 1e-12  # of the levels
_POWER_TOLERANCE = 1e-9
_TOLERANCE_GROWTH = 1.15  # of both, at each halved step: very precise data have noisy residuals
_MAX_TOLERANCE_FACTOR = 1e6
_MAX_POWER_STEP = 0.5  # of the power
_MAX_EXPONENT = 6.0
_NARROW_RANGE = 0.15  # a coefficient of variation of x


class IterationResult(NamedTuple):
    state: State  # under the weights
    status: float
    parameters: PassParameters  # that gave them


@jit_inline
def _get_level_coefficients(
    state: State, options: FitOptions, fits_power: bool
) -> tuple[float, float]:
    """Return the coefficients of the scaled x and y in a point's level, in the data's units."""
    if fits_power:
        return 1.0 / state.x_scale, 0.0
    if options.method == OLS:
        return 0.0, 1.0 / state.y_scale
    if options.method == RMA:  # x and y count equally, whatever their units
        return 0.5 * state.y / state.x / state.y_scale, 0.5 / state.y_scale
    y_fraction = 1.0 / (options.sigma_ratio**2 + 1.0)
    return options.sigma_ratio**2 * y_fraction / state.x_scale, y_fraction / state.y_scale


@jit_function
def make_initial_parameters(
    context: SeriesContext, initial_state: State, options: FitOptions, fits_power: bool
) -> PassParameters:
    """Return parameters that use the observed levels, scaled to be near 1."""
    x_coefficient, y_coefficient = _get_level_coefficients(initial_state, options, fits_power)
    scale = invert_exponent(x_coefficient * initial_state.x + y_coefficient * initial_state.y)
    return PassParameters(
        constant=0.0,
        x_coefficient=x_coefficient * scale,
        y_coefficient=y_coefficient * scale,
        power=0.0 if fits_power else 1.0,
        observed_x=x_coefficient * scale,
        observed_y=y_coefficient * scale,
        normal_x=0.0,
        normal_y=0.0,
        residual_offset=0.0,
        fits_power=1.0 * fits_power,
        skip=-1.0,
        is_complete_series=1.0 * is_complete(context, initial_state),
    )


@jit_inline
def compute_level_scale(
    parameters: PassParameters, initial_state: State, options: FitOptions
) -> float:
    """Return the factor by which the levels in the data's units were multiplied."""
    x, y = _get_level_coefficients(initial_state, options, parameters.fits_power != 0.0)
    return (parameters.observed_x + parameters.observed_y) / (x + y)


@jit_inline
def _update_parameters(
    parameters: PassParameters, state: State, fit: Solution, normal: LineNormal, options: FitOptions
) -> PassParameters:
    """Return the parameters that take levels and residuals from this line, about `state`."""
    anchor = shift_to_anchor(state, options)
    # A point's position along the line is x_along*dx + y_along*dy, and the level rises with it.
    x_along = fit.q2 * normal.y
    y_along = fit.p2 * normal.x
    level_gradient = parameters.observed_x * normal.y + parameters.observed_y * normal.x
    x_coefficient = level_gradient * x_along
    y_coefficient = level_gradient * y_along
    constant = (parameters.observed_x - x_coefficient) * anchor.x + (
        parameters.observed_y - y_coefficient
    ) * anchor.y
    dx, dy = subtract_centroids(state, anchor)
    parameters = replace_field(parameters, "constant", constant)
    parameters = replace_field(parameters, "x_coefficient", x_coefficient)
    parameters = replace_field(parameters, "y_coefficient", y_coefficient)
    parameters = replace_field(parameters, "normal_x", normal.x)
    parameters = replace_field(parameters, "normal_y", normal.y)
    return replace_field(parameters, "residual_offset", normal.y * dy - normal.x * dx)


@jit_inline
def _compute_power_step(logs: LogSums, n: float) -> float:
    """Return Newton's step for the e²-weighted mean of L, whose derivative is -2*log(2)*var(L)."""
    mean = logs.ee_log / logs.ee
    variance = logs.ee_log_log / logs.ee - mean * mean
    step = (mean - logs.log / n) / (2.0 * log(2.0) * max(variance, 1e-300))
    return min(max(step, -_MAX_POWER_STEP), _MAX_POWER_STEP) if logs.ee > 0.0 else 0.0


@jit_inline
def _measure_change(old: PassParameters, new: PassParameters, state: State) -> float:
    """Return the relative change in the level of a typical point."""
    in_x = abs((new.x_coefficient - old.x_coefficient) * state.x)
    in_y = abs((new.y_coefficient - old.y_coefficient) * state.y)
    level = old.observed_x * state.x + old.observed_y * state.y
    return (abs(new.constant - old.constant) + in_x + in_y) / level


@jit_inline
def _average_parameters(old: PassParameters, new: PassParameters) -> PassParameters:
    new = replace_field(new, "constant", 0.5 * (old.constant + new.constant))
    new = replace_field(new, "x_coefficient", 0.5 * (old.x_coefficient + new.x_coefficient))
    new = replace_field(new, "y_coefficient", 0.5 * (old.y_coefficient + new.y_coefficient))
    return replace_field(new, "power", 0.5 * (old.power + new.power))


@jit_function
def iterate_to_convergence(
    context: SeriesContext,
    reference: State,
    parameters: PassParameters,
    n: float,
    options: FitOptions,
) -> IterationResult:
    """Refit n points from `parameters`, in which a zero normal means no residuals yet."""
    tolerance_factor = 1.0
    has_residual_dof = count_dof(n, options) > 1.0  # required to estimate the power
    for step in range(_MAX_ITERATIONS):
        sums, logs = evaluate_pass(context, reference, parameters)
        state = center_sums(sums, reference, n, 0.0)
        fit = solve_anchored(state, options)
        if logs.not_positive > 0.0:
            return IterationResult(state, NOT_POSITIVE, parameters)
        if not sums.w + sums.rr < inf:
            break
        if fit.status > VERTICAL:
            return IterationResult(state, fit.status, parameters)
        updated = _update_parameters(
            parameters, state, fit, compute_normal(fit.slope, fit.p2, fit.q2), options
        )
        power_step = 0.0
        had_line = parameters.normal_x != 0.0 or parameters.normal_y != 0.0
        if parameters.fits_power and has_residual_dof and fit.chi2 > 0.0:
            power_step = _compute_power_step(logs, n) if had_line else inf
        if abs(power_step) < inf:
            power = parameters.power + power_step
            if abs(power) > _MAX_EXPONENT:
                # Over a narrow range of x the power is undetermined, and hardly affects the line.
                if state.sxx > state.weight * (_NARROW_RANGE * state.x) ** 2:
                    break
                power_step = copysign(_MAX_EXPONENT, power) - parameters.power
            updated = replace_field(updated, "power", parameters.power + power_step)
        has_converged = _measure_change(parameters, updated, state) <= _TOLERANCE * tolerance_factor
        if (
            has_converged
            and abs(power_step) <= _POWER_TOLERANCE * tolerance_factor
            and is_well_conditioned(sums, state)
        ):
            return IterationResult(state, fit.status, updated)
        if step >= _UNDAMPED_ITERATIONS:
            updated = _average_parameters(parameters, updated)
            tolerance_factor = min(tolerance_factor * _TOLERANCE_GROWTH, _MAX_TOLERANCE_FACTOR)
        parameters = updated
        reference = state
    return IterationResult(reference, NOT_CONVERGED, parameters)
