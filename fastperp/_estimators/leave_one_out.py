"""What the jackknives share: the change in a line when each point is left out.

Each change is computed from the state directly. The difference of two slopes would round to 0 for
precise data. The changes are themselves accumulated as a state, with that of the slope as x and
that of the fitted value at the anchor as y.
"""

from math import inf, nan
from typing import NamedTuple

from .._core.line import Line, unscale_slope
from .._core.points import PointVector, compute_weight
from .._core.primitives import (
    BoolOrMask,
    FloatOrVector,
    logical_not,
    reduce_all,
    replace_field,
    select,
    sqrt,
)
from .._core.solve import (
    OK,
    OLS,
    RMA,
    FitOptions,
    Solution,
    count_dof,
    shift_to_anchor,
    solve_anchored,
    solve_quadratic,
    swap_options,
)
from .._core.state import (
    EMPTY,
    State,
    compute_syy,
    merge_states,
    rescale_state,
    subtract_centroids,
    swap_axes,
)
from .._core.sums import ShiftedSums, add_point, center_sums, make_zero_sums, subtract_reference
from .._cpu.tiles.tile import (
    Tile,
    count_steps,
    count_unchecked_steps,
    prefetch_tile,
    read_unchecked,
    read_vector,
)
from .._jit.compiler import jit_function, jit_inline
from .._jit.records import reduce_sum_fields
from .._jit.simd import broadcast_scalar

_MAX_LEVERAGE = 0.999  # removing a point with this fraction of a sum would cause cancellation
_SMALL_CHANGE = 1e-5


class Orientation(NamedTuple):
    """The fit of y on x, or of x on y: its moments about its anchor, and its line."""

    state: State
    fit: Solution


class Changes(NamedTuple):
    """Sums of the changes to a line, to the line of x on y, and to least squares' slope."""

    direct: ShiftedSums
    swapped: ShiftedSums
    least_squares: ShiftedSums


class Downdate(NamedTuple):
    """Without a point, the moments lose f*(dx, dy)², and the anchor moves against (dx, dy)."""

    dx: FloatOrVector
    dy: FloatOrVector
    f: FloatOrVector
    centroid_shift: FloatOrVector
    has_high_leverage: BoolOrMask


@jit_function
def make_orientations(state: State, options: FitOptions) -> tuple[Orientation, Orientation]:
    swapped = swap_axes(state)
    direct = Orientation(shift_to_anchor(state, options), solve_anchored(state, options))
    return direct, Orientation(
        shift_to_anchor(swapped, options), solve_anchored(swapped, swap_options(options))
    )


@jit_inline
def make_zero_changes(prototype: FloatOrVector) -> Changes:
    return Changes(make_zero_sums(prototype), make_zero_sums(prototype), make_zero_sums(prototype))


@jit_inline
def _compute_slope_delta(
    orientation: Orientation, is_rma: bool, f: FloatOrVector, dx: FloatOrVector, dy: FloatOrVector
) -> FloatOrVector:
    """Return the change in slope when f*(dx, dy)² is subtracted from the second moments."""
    state, fit = orientation
    slope = fit.slope
    removed_residual = f * (dy - slope * dx)
    sxy = state.slope * state.sxx - f * dx * dy
    if is_rma:
        scale_factor = 1.0 / (2.0 * slope * state.sxx)
        quadratic = (state.sxx - f * dx * dx) * scale_factor
        linear = 2.0 * slope * quadratic
        constant = -removed_residual * (dy + slope * dx) * scale_factor
    else:
        p2 = fit.p2 / fit.eigengap
        q2 = fit.q2 / fit.eigengap
        quadratic = p2 * sxy
        linear = 1.0 - f * (q2 * dx * dx + p2 * dy * (2.0 * slope * dx - dy))
        constant = -removed_residual * (q2 * dx + p2 * slope * dy)
    z = quadratic * constant
    squared = linear * linear
    if reduce_all((abs(z) < _SMALL_CHANGE) & (linear > 0.5)):  # this needs no root, and errs by z³
        slope_delta = constant * (squared + z) / (linear * (squared + 2.0 * z))
    else:
        slope_delta = solve_quadratic(quadratic, linear, constant, sqrt(squared + 4.0 * z))
    if is_rma:
        slope_delta = select(
            sxy * slope < 0.0,
            -2.0 * slope - slope_delta,
            select(removed_residual == 0.0, 0.0, slope_delta),
        )
    return slope_delta


@jit_inline
def compute_downdate(state: State, point: PointVector, tile: Tile, options: FitOptions) -> Downdate:
    dx, dy = subtract_reference(state, point.x, point.y, point.x_low, point.y_low)
    has_free_intercept = 0.0 if options.through_origin else 1.0
    if tile.w.address:
        w = compute_weight(point.w, tile.weighting, state.weight_scale)
        centroid_shift = w * has_free_intercept / (state.weight - w * has_free_intercept)
    else:
        w = broadcast_scalar(1.0)
        centroid_shift = broadcast_scalar(has_free_intercept / (state.weight - has_free_intercept))
    f = w + w * centroid_shift
    dominates_spread = (f * dx * dx > _MAX_LEVERAGE * state.sxx) | (
        f * dy * dy > _MAX_LEVERAGE * compute_syy(state)
    )
    dominates_weight = w * has_free_intercept > _MAX_LEVERAGE * state.weight
    return Downdate(
        dx=dx,
        dy=dy,
        f=f,
        centroid_shift=centroid_shift,
        has_high_leverage=point.is_valid & (dominates_spread | dominates_weight),
    )


@jit_inline
def _add_change(
    sums: ShiftedSums,
    orientation: Orientation,
    is_rma: bool,
    count: FloatOrVector,
    downdate: Downdate,
) -> ShiftedSums:
    slope_delta = _compute_slope_delta(orientation, is_rma, downdate.f, downdate.dx, downdate.dy)
    intercept_delta = downdate.centroid_shift * (
        slope_delta * downdate.dx - (downdate.dy - orientation.fit.slope * downdate.dx)
    )
    return add_point(sums, count, slope_delta, intercept_delta)


@jit_function
def sum_changes(
    tile: Tile,
    orientations: tuple[Orientation, Orientation],
    options: FitOptions,
    is_complete_series: bool,
) -> Changes:
    """Return the changes for all but the high-leverage points."""
    state = orientations[0].state
    is_rma = options.method == RMA
    direct, swapped, least_squares = make_zero_changes(broadcast_scalar(0.0))
    unchecked = count_unchecked_steps(tile) if is_complete_series else 0
    for index in range(count_steps(tile)):
        prefetch_tile(tile, index)
        point = read_unchecked(tile, index) if index < unchecked else read_vector(tile, index)
        dx, dy, f, centroid_shift, has_high_leverage = compute_downdate(state, point, tile, options)
        is_regular = point.is_valid & logical_not(has_high_leverage)
        count = broadcast_scalar(1.0)
        if not reduce_all(is_regular):
            count = select(is_regular, 1.0, 0.0)
            dx = select(is_regular, dx, 0.0)
            dy = select(is_regular, dy, 0.0)
            f = select(is_regular, f, 0.0)
            centroid_shift = select(is_regular, centroid_shift, 0.0)
        direct = _add_change(
            direct,
            orientations[0],
            is_rma,
            count,
            Downdate(dx, dy, f, centroid_shift, has_high_leverage),
        )
        swapped = _add_change(
            swapped,
            orientations[1],
            is_rma,
            count,
            Downdate(dy, dx, f, centroid_shift, has_high_leverage),
        )
        if options.method != OLS:
            slope_delta = f * dx * (state.slope * dx - dy) / (state.sxx - f * dx * dx)
            least_squares = replace_field(least_squares, "x", least_squares.x + slope_delta)
            least_squares = replace_field(
                least_squares, "xx", least_squares.xx + slope_delta * slope_delta
            )
    least_squares = replace_field(least_squares, "w", direct.w)
    return Changes(
        reduce_sum_fields(0.0, direct),
        reduce_sum_fields(0.0, swapped),
        reduce_sum_fields(0.0, least_squares),
    )


@jit_function
def center_changes(changes: ShiftedSums) -> State:
    return center_sums(changes, EMPTY, changes.w, 0.0)


@jit_function
def add_line_change(
    jackknife_sums: State, state: State, slope: float, remaining: State, new_slope: float
) -> State:
    """Add the change between two lines, with equal scale factors and each about its anchor."""
    dx, dy = subtract_centroids(remaining, state)
    change = replace_field(replace_field(EMPTY, "n", 1.0), "weight", 1.0)
    change = replace_field(change, "x", new_slope - slope)
    return merge_states(jackknife_sums, replace_field(change, "y", new_slope * dx - dy))


@jit_function
def add_refit(
    jackknife_sums: State, state: State, slope: float, remaining: State, options: FitOptions
) -> State:
    """Add the change from a line, with moments about its anchor, to the line of `remaining`."""
    remaining = rescale_state(remaining, state.x_scale, state.y_scale, state.weight_scale)
    return add_line_change(
        jackknife_sums,
        state,
        slope,
        shift_to_anchor(remaining, options),
        solve_anchored(remaining, options).slope,
    )


@jit_function
def apply_jackknife(line: Line, jackknife_sums: State, state: State, options: FitOptions) -> Line:
    """Return the line with the standard errors that `jackknife_sums` gives."""
    usable = line.slope_se == line.slope_se and abs(jackknife_sums.x + jackknife_sums.y) < inf
    factor = (jackknife_sums.n - 1.0) / jackknife_sums.n if usable else nan
    if options.absolute_sigma:  # undo the scaling by the residual variance
        factor *= count_dof(jackknife_sums.n, options) / line.chi2
    if line.status == OK:
        line = replace_field(
            line, "slope_se", unscale_slope(sqrt(factor * jackknife_sums.sxx), state)
        )
    line = replace_field(
        line, "min_prediction_se", sqrt(factor * jackknife_sums.rss) / state.y_scale
    )
    line = replace_field(line, "min_variance_offset", -jackknife_sums.slope / state.x_scale)
    line = replace_field(line, "metric_angle_se", nan)
    line = replace_field(line, "sigma_ratio", inf)
    if options.method == OLS and line.slope != 0.0 and not options.through_origin:
        line = replace_field(line, "correlation_t", line.slope / line.slope_se)
    return line
