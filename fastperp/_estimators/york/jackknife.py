"""York's jackknife: a refit without each point, or for most of a long series' one Newton step."""

from math import inf, nan

from ..._core.primitives import FloatOrVector, logical_not, reduce_any, replace_field, select
from ..._core.solve import NOT_CONVERGED, OK
from ..._core.state import EMPTY, State, merge_states
from ..._core.sums import add_point, make_zero_sums
from ..._cpu.tiles.tile import TILE_SIZE, count_steps, swap_columns
from ..._jit.compiler import jit_function, jit_inline
from ..._jit.records import reduce_sum_fields
from ..._jit.simd import LANE_COUNT, broadcast_scalar, extract_lane, reduce_sum
from ..leave_one_out import add_line_change, center_changes
from ..passes import SERIAL, get_tile
from .minimum import find_minimum
from .objective import (
    Evaluation,
    Problem,
    evaluate_objective,
    make_anchor,
    make_parameters,
    minimize_newton,
    orient_axes,
)
from .scatter import fit_extra_variance
from .sums import Terms, compute_terms, get_error_columns

MAX_REFIT_COUNT = 1000  # a series up to this long is refitted without each point
_MAX_SERIAL_LENGTH = 1 << 19  # up to this length, every point is refitted exactly
# In a longer series, only points with this fraction of the leverage or variance.
_MAX_LEVERAGE = 0.005


@jit_function
def _compute_newton_step(
    point: Terms, evaluation: Evaluation, through_origin: bool
) -> tuple[FloatOrVector, FloatOrVector, FloatOrVector]:
    """Return the changes in slope and fitted value without each point, and its leverage."""
    has_free_intercept = 0.0 if through_origin else 1.0
    weight = evaluation.state.weight
    coupling = evaluation.coupling * has_free_intercept
    curvature = evaluation.curvature + coupling * coupling / weight
    w = 1.0 / point.v
    we = w * point.r
    adjusted_x = point.dx + 2.0 * point.half_dv * we
    # The second derivatives without the point, by the offset and the slope; then the first.
    by_levels = weight - w * has_free_intercept
    mixed = (coupling - w * adjusted_x) * has_free_intercept
    by_slopes = curvature - w * adjusted_x * adjusted_x + point.x_variance * we * we
    by_level = -we * has_free_intercept
    by_slope = -we * (point.dx + point.half_dv * we)
    slope_delta = (by_levels * by_slope - mixed * by_level) / (
        by_levels * by_slopes - mixed * mixed
    )
    intercept_delta = (by_level - mixed * slope_delta) / by_levels
    return slope_delta, intercept_delta, abs(1.0 - by_levels * by_slopes / (weight * curvature))


@jit_inline
def _add_refit(
    jackknife_sums: State,
    evaluation: Evaluation,
    remaining: Evaluation,
    is_swapped: bool,
    through_origin: bool,
) -> State:
    state, slope = orient_axes(evaluation, is_swapped)
    new_state, new_slope = orient_axes(remaining, is_swapped)
    anchor = make_anchor(state, slope, through_origin)
    new_anchor = make_anchor(new_state, slope, through_origin)
    return add_line_change(
        jackknife_sums, anchor, slope, new_anchor, new_slope if remaining.status == OK else nan
    )


@jit_function
def _refit(
    problem: Problem, start: State, evaluation: Evaluation, residual_dof: float
) -> Evaluation:
    """Refit without one point. With `residual_dof`, a short series re-estimates its scatter."""
    if residual_dof > 0.0 and start.n <= MAX_REFIT_COUNT:
        problem = replace_field(problem, "scatter", 0.0)
        return fit_extra_variance(problem, start, find_minimum(problem, start), residual_dof)[0]
    if start.n > MAX_REFIT_COUNT:  # one point among so many seldom moves the minimum far
        estimate = evaluate_objective(
            problem, evaluation.state, evaluation.is_swapped, evaluation.slope
        )
        estimate = minimize_newton(
            problem,
            estimate,
            evaluation.slope - evaluation.radius,
            evaluation.slope + evaluation.radius,
        )
        if estimate.status == OK:
            return estimate
    return find_minimum(problem, start)


@jit_function
def compute_jackknife_sums(
    problem: Problem, start: State, evaluation: Evaluation, residual_dof: float
) -> tuple[State, State]:
    """Return the accumulated changes to the line, for y on x and for x on y."""
    if start.n <= _MAX_SERIAL_LENGTH:
        problem = replace_field(
            problem, "context", replace_field(problem.context, "support", SERIAL)
        )
    context = problem.context
    slope = evaluation.slope
    origin = problem.through_origin
    reference = make_anchor(evaluation.state, slope, origin)
    parameters = make_parameters(problem, start, evaluation.is_swapped)
    limit = inf
    direct_refits = swapped_refits = EMPTY
    for final in (False, True):  # the first iteration only estimates the variance
        direct = swapped = make_zero_sums(broadcast_scalar(0.0))
        for offset in range(context.start, context.stop, TILE_SIZE):
            tile = get_tile(context, offset)
            for index in range(count_steps(tile)):
                columns = get_error_columns(context.scratch, evaluation.is_swapped)
                oriented_tile = swap_columns(tile) if evaluation.is_swapped else tile
                point = compute_terms(oriented_tile, columns, index, reference, parameters, False)
                slope_delta, intercept_delta, leverage = _compute_newton_step(
                    point, evaluation, origin
                )
                is_regular = (
                    point.is_valid
                    & (leverage < _MAX_LEVERAGE)
                    & (slope_delta * slope_delta <= limit)
                    & (start.n > MAX_REFIT_COUNT)
                )
                count = select(is_regular, 1.0, 0.0)
                slope_delta = select(is_regular, slope_delta, 0.0)
                intercept_delta = select(is_regular, intercept_delta, 0.0)
                direct = add_point(direct, count, slope_delta, intercept_delta)
                swapped = add_point(
                    swapped,
                    count,
                    -slope_delta / (slope * (slope + slope_delta)),
                    -intercept_delta / (slope + slope_delta),
                )
                refitted = point.is_valid & logical_not(is_regular)
                if not (final and reduce_any(refitted)):
                    continue
                for k in range(LANE_COUNT):
                    if extract_lane(refitted, k):
                        without = replace_field(problem, "skip", offset + index * LANE_COUNT + k)
                        remaining = _refit(without, start, evaluation, residual_dof)
                        if context.support.callback and remaining.status == NOT_CONVERGED:
                            return EMPTY, EMPTY  # the errors are NaN, as after Ctrl-C
                        direct_refits = _add_refit(
                            direct_refits, evaluation, remaining, evaluation.is_swapped, origin
                        )
                        swapped_refits = _add_refit(
                            swapped_refits, evaluation, remaining, not evaluation.is_swapped, origin
                        )
                tile = get_tile(context, offset)
        limit = _MAX_LEVERAGE * reduce_sum(0.0, direct.xx)
    direct_sums = merge_states(center_changes(reduce_sum_fields(0.0, direct)), direct_refits)
    return direct_sums, merge_states(
        center_changes(reduce_sum_fields(0.0, swapped)), swapped_refits
    )
