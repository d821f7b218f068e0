"""Iteratively reweighted least squares, until the line and the scale converge.

The scale is the root mean square of the distances under Tukey's weights, so distant points do not
affect it under either loss. Every two steps are extrapolated (SQUAREM, Varadhan and Roland, 2008),
since a weakly determined line converges slowly.
"""

from math import inf
from typing import NamedTuple

from ..._core.line import LineNormal, compute_normal
from ..._core.primitives import replace_field, sqrt
from ..._core.solve import (
    NOT_CONVERGED,
    VERTICAL,
    FitOptions,
    count_dof,
    shift_to_anchor,
    solve_anchored,
)
from ..._core.state import State, compute_syy, replace_second_moments, subtract_centroids
from ..._core.sums import center_sums, is_well_conditioned
from ..._jit.compiler import jit_function, jit_inline
from ..._jit.memory import Address
from ..passes import SeriesContext, is_complete
from .initial import (
    RELATIVE_ROUNDING,
    InitialEstimate,
    SigmaProfile,
    compute_position_ss,
    shift_profile,
)
from .sums import HUBER_WEIGHTS, TUKEY, TUKEY_WEIGHTS, Influence, PassParameters, evaluate_pass

# The mean of u² under Tukey's weights for normal u; the tails beyond the cut-off add 1e-6.
_CONSISTENCY = (1 - 6 / TUKEY**2 + 15 / TUKEY**4) / (1 - 2 / TUKEY**2 + 3 / TUKEY**4)
# The scale stays within these factors of the initial one, which preserves the breakdown point.
_MAX_SCALE_GROWTH = 2.0
_MAX_SCALE_SHRINKAGE = 4.0
_HUBER_RANGE = 6.0  # Huber's loss applies within this many standard deviations along the line
_TOLERANCE = 1e-10  # of the scale
_MAX_ITERATIONS = 1000
_MAX_ACCELERATED_ITERATIONS = 40  # after these, steps are taken as they come and the scale is held
_STEP_LIMIT_GROWTH = 4.0  # how the limit on an extrapolation grows each time that it is met
_MAX_STEP_LENGTH = 0.1  # of the scale, for each of the steps that an extrapolation stands for
_MIN_CORRELATION = 1e-8  # a correlation this small is within the tolerance of 0


class _Iterate(NamedTuple):
    """A line, whose distance from the initial anchor is -line_offset, and a scale."""

    normal_x: float
    normal_y: float
    line_offset: float
    scale: float


class _Problem(NamedTuple):
    context: SeriesContext
    options: FitOptions
    anchor: State  # of the initial estimate
    parameters: PassParameters  # with all that stays the same from step to step
    profile: SigmaProfile  # for offsets from the anchor
    n: float
    p2: float
    q2: float
    min_scale: float
    max_scale: float


class IterationResult(NamedTuple):
    state: State  # under the robust weights
    status: float
    scale: float  # that the weights came from
    influence: Influence
    is_accurate: bool
    next: _Iterate


@jit_function
def _reweight(
    problem: _Problem, iterate: _Iterate, reference: State, out: Address
) -> IterationResult:
    """Reweight once. The sums are taken about `reference`, which need only be near the line."""
    options = problem.options
    dx, dy = subtract_centroids(problem.anchor, reference)
    line_offset = iterate.line_offset - (iterate.normal_y * dy - iterate.normal_x * dx)
    parameters = replace_field(problem.parameters, "normal_x", iterate.normal_x / iterate.scale)
    parameters = replace_field(parameters, "normal_y", iterate.normal_y / iterate.scale)
    parameters = replace_field(parameters, "line_offset", line_offset / iterate.scale)
    parameters = replace_field(
        parameters, "sigma_offset", shift_profile(problem.profile, dx, dy).offset
    )
    sums, influence = evaluate_pass(
        problem.context, reference, replace_field(parameters, "out", float(out))
    )
    state = center_sums(sums, reference, problem.n, 0.0)
    fit = solve_anchored(state, options)
    normal_x, normal_y = compute_normal(fit.slope, fit.p2, fit.q2)
    if problem.p2 * normal_x * iterate.normal_x + problem.q2 * normal_y * iterate.normal_y < 0.0:
        normal_x = -normal_x  # the line has passed through the vertical
        normal_y = -normal_y
    dx, dy = subtract_centroids(problem.anchor, shift_to_anchor(state, options))
    dof = count_dof(influence.tukey_weight_sum, options)
    factor = sqrt(influence.tukey_squares / (_CONSISTENCY * dof)) if dof > 0.5 else 2.0
    scale = min(max(iterate.scale * factor, problem.min_scale), problem.max_scale)
    status = fit.status if sums.w + sums.rr < inf else NOT_CONVERGED
    next_iterate = _Iterate(normal_x, normal_y, normal_y * dy - normal_x * dx, scale)
    return IterationResult(
        state, status, iterate.scale, influence, is_well_conditioned(sums, state), next_iterate
    )


@jit_inline
def _add_scaled(a: _Iterate, factor: float, b: _Iterate) -> _Iterate:
    return _Iterate(
        normal_x=a.normal_x + factor * b.normal_x,
        normal_y=a.normal_y + factor * b.normal_y,
        line_offset=a.line_offset + factor * b.line_offset,
        scale=a.scale + factor * b.scale,
    )


@jit_inline
def _measure_change(change: _Iterate, result: IterationResult, options: FitOptions) -> float:
    """Return the size of a change, in a typical point's weighted distance and in the scale."""
    state = shift_to_anchor(result.state, options)
    rotation_term = change.normal_x**2 * state.sxx + change.normal_y**2 * compute_syy(state)
    line_term = (rotation_term + change.line_offset**2 * state.weight) / result.influence.weight_sum
    return sqrt(line_term + change.scale**2)


@jit_inline
def _extrapolate(
    problem: _Problem,
    iterate: _Iterate,
    step: _Iterate,
    second_difference: _Iterate,
    step_length: float,
) -> _Iterate:
    extrapolated = _add_scaled(
        _add_scaled(iterate, 2.0 * step_length, step), step_length * step_length, second_difference
    )
    length = sqrt(problem.p2 * extrapolated.normal_x**2 + problem.q2 * extrapolated.normal_y**2)
    scale = min(max(extrapolated.scale, problem.min_scale), problem.max_scale)
    return _Iterate(
        extrapolated.normal_x / length,
        extrapolated.normal_y / length,
        extrapolated.line_offset / length,
        scale,
    )


@jit_inline
def _has_converged(iterate: _Iterate, result: IterationResult, options: FitOptions) -> bool:
    rounding = RELATIVE_ROUNDING * _measure_change(
        replace_field(replace_field(iterate, "line_offset", 0.0), "scale", 0.0), result, options
    )
    change = _measure_change(_add_scaled(result.next, -1.0, iterate), result, options)
    return result.status > VERTICAL or (
        result.is_accurate and change <= _TOLERANCE * iterate.scale + rounding
    )


@jit_function
def _prepare(
    context: SeriesContext,
    start: InitialEstimate,
    initial_state: State,
    options: FitOptions,
    huber: bool,
) -> tuple[_Problem, _Iterate]:
    anchor = shift_to_anchor(start.state, options)
    fit = solve_anchored(start.state, options)
    normal = compute_normal(fit.slope, fit.p2, fit.q2)
    x_along = fit.q2 * normal.y
    y_along = fit.p2 * normal.x
    spread = sqrt(compute_position_ss(anchor, LineNormal(x_along, y_along)) / anchor.weight)
    dx, dy = subtract_centroids(start.state, anchor)
    profile = shift_profile(start.profile, dx, dy)
    parameters = PassParameters(
        purpose=HUBER_WEIGHTS if huber else TUKEY_WEIGHTS,
        normal_x=0.0,
        normal_y=0.0,
        line_offset=0.0,
        x_along=x_along / (_HUBER_RANGE * spread),
        y_along=y_along / (_HUBER_RANGE * spread),
        sigma_offset=profile.offset,
        sigma_x_gradient=profile.x_gradient,
        sigma_y_gradient=profile.y_gradient,
        min_sigma=profile.minimum,
        max_sigma=profile.maximum,
        is_complete_series=1.0 * is_complete(context, initial_state),
        out=0.0,
    )
    problem = _Problem(
        context=context,
        options=options,
        anchor=anchor,
        parameters=parameters,
        profile=profile,
        n=initial_state.n,
        p2=fit.p2,
        q2=fit.q2,
        min_scale=max(start.min_scale, start.scale / _MAX_SCALE_SHRINKAGE),
        max_scale=_MAX_SCALE_GROWTH * start.scale,
    )
    return problem, _Iterate(normal.x, normal.y, 0.0, start.scale)


@jit_function
def iterate_to_convergence(
    context: SeriesContext,
    start: InitialEstimate,
    initial_state: State,
    options: FitOptions,
    huber: bool,
    out: Address,
) -> IterationResult:
    """Return the converged fit. Unless `out` is 0, the robust weights are stored there."""
    problem, iterate = _prepare(context, start, initial_state, options, huber)
    reference = start.state
    step_limit = _STEP_LIMIT_GROWTH
    for iteration in range(_MAX_ITERATIONS):
        if iteration == _MAX_ACCELERATED_ITERATIONS:  # together, the line and the scale can cycle
            problem = replace_field(problem, "min_scale", iterate.scale)
            problem = replace_field(problem, "max_scale", iterate.scale)
        result = _reweight(problem, iterate, reference, 0)
        if _has_converged(iterate, result, options):
            break
        middle = result.next
        result = _reweight(problem, middle, result.state, 0)
        if _has_converged(middle, result, options):
            break
        step = _add_scaled(middle, -1.0, iterate)
        second_difference = _add_scaled(_add_scaled(result.next, -1.0, middle), -1.0, step)
        length = _measure_change(step, result, options)
        step_length = min(
            length / _measure_change(second_difference, result, options),
            step_limit,
            _MAX_STEP_LENGTH * iterate.scale / length,
        )
        if step_length == step_limit:
            step_limit *= _STEP_LIMIT_GROWTH
        if step_length > 1.0 and iteration < _MAX_ACCELERATED_ITERATIONS:
            iterate = _extrapolate(problem, iterate, step, second_difference, step_length)
        else:
            iterate = result.next
        reference = result.state
    else:
        return replace_field(result, "status", NOT_CONVERGED)
    if result.status <= VERTICAL:
        result = _reweight(problem, result.next, result.state, out)
    state = result.state
    if state.slope**2 * state.sxx < _MIN_CORRELATION**2 * state.rss:
        result = replace_field(
            result, "state", replace_second_moments(state, state.sxx, 0.0, state.rss)
        )
    return result
