"""The sufficient statistics of a set of points, and their pairwise merge (Chan et al., 1979).

Every function works on scalars and on vectors, so none branches on the value of one lane.
"""

from typing import NamedTuple

from .decorators import portable_function, portable_inline
from .primitives import (
    BoolOrMask,
    FloatOrVector,
    broadcast_fields_like,
    broadcast_like,
    fma,
    invert_exponent,
    reduce_all,
    reduce_any,
    replace_field,
    select,
    select_max,
    select_min,
    sqrt,
)

# Magnitudes within these factors of 1 need no scaling: no product of sums can overflow.
MAX_UNSCALED_MAGNITUDE = 2.0**64
MAX_UNSCALED_ROOT_WEIGHT = 2.0**32
# A smaller sxx counts as 0, which keeps the slope's square finite.
MIN_SXX = 2.0**-600
MAX_SCALE = 2.0**1020


class State(NamedTuple):
    """Weighted moments of a set of points, in a form that never needs a subtraction.

    With `slope` and `rss` those of least squares, sxy = slope*sxx, syy = rss + slope²*sxx and the
    determinant is sxx*rss. The centroid is the double-double (x + x_low, y + y_low). All fields
    refer to x*x_scale, y*y_scale and w*weight_scale². The scale factors are powers of two, and are
    1 unless the data are huge or tiny. A nonzero `invalid_count` makes the fit NaN.
    """

    n: FloatOrVector
    weight: FloatOrVector
    x: FloatOrVector
    y: FloatOrVector
    sxx: FloatOrVector
    slope: FloatOrVector
    rss: FloatOrVector
    x_low: FloatOrVector
    y_low: FloatOrVector
    invalid_count: FloatOrVector
    x_scale: FloatOrVector
    y_scale: FloatOrVector
    weight_scale: FloatOrVector


EMPTY = State._make(1.0 if name.endswith("_scale") else 0.0 for name in State._fields)


@portable_inline
def make_empty_state(prototype: FloatOrVector) -> State:
    return broadcast_fields_like(prototype, EMPTY)


@portable_inline
def replace_scales(
    state: State, x_scale: FloatOrVector, y_scale: FloatOrVector, weight_scale: FloatOrVector
) -> State:
    """Replace the scale factors, without changing the other fields."""
    state = replace_field(state, "x_scale", x_scale)
    state = replace_field(state, "y_scale", y_scale)
    return replace_field(state, "weight_scale", weight_scale)


@portable_inline
def replace_centroid(
    state: State, x: FloatOrVector, y: FloatOrVector, x_low: FloatOrVector, y_low: FloatOrVector
) -> State:
    state = replace_field(state, "x", x)
    state = replace_field(state, "y", y)
    state = replace_field(state, "x_low", x_low)
    return replace_field(state, "y_low", y_low)


@portable_inline
def replace_second_moments(
    state: State, sxx: FloatOrVector, slope: FloatOrVector, rss: FloatOrVector
) -> State:
    state = replace_field(state, "sxx", sxx)
    state = replace_field(state, "slope", slope)
    return replace_field(state, "rss", rss)


@portable_inline
def has_unit_scales(state: State) -> bool:
    return reduce_all((state.x_scale == 1.0) & (state.y_scale == 1.0) & (state.weight_scale == 1.0))


@portable_inline
def assume_unit_scales(state: State) -> State:
    """Return a state that `has_unit_scales`, with those as compile-time constants."""
    one = broadcast_like(state.n, 1.0)
    return replace_scales(state, one, one, one)


@portable_inline
def compute_syy(state: State) -> FloatOrVector:
    return state.rss + state.slope * state.sxx * state.slope


@portable_inline
def subtract_centroids(start: State, end: State) -> tuple[FloatOrVector, FloatOrVector]:
    """Return the difference (dx, dy) of two centroids that have the same scale factors."""
    dx = (end.x - start.x) + (end.x_low - start.x_low)
    dy = (end.y - start.y) + (end.y_low - start.y_low)
    return dx, dy


@portable_inline
def choose_scale(magnitude: FloatOrVector, limit: float) -> FloatOrVector:
    """Return the power of two that scales `magnitude` near 1, or 1 if it is 0 or in range."""
    is_in_range = (magnitude == 0.0) | ((magnitude < limit) & (magnitude > 1.0 / limit))
    return select(
        is_in_range,
        1.0,
        invert_exponent(select_min(select_max(magnitude, 1.0 / MAX_SCALE), MAX_SCALE)),
    )


@portable_function
def rescale_state(
    state: State, x_scale: FloatOrVector, y_scale: FloatOrVector, weight_scale: FloatOrVector
) -> State:
    """Return the state of the same points with other scale factors."""
    x_factor = select_min(x_scale / state.x_scale, MAX_SCALE)
    y_factor = select_min(y_scale / state.y_scale, MAX_SCALE)
    w_factor = select_min(weight_scale / state.weight_scale, MAX_SCALE)
    sxx = state.sxx * x_factor * w_factor * x_factor * w_factor
    has_slope = sxx > MIN_SXX
    return State(
        n=state.n,
        weight=state.weight * w_factor * w_factor,
        x=state.x * x_factor,
        y=state.y * y_factor,
        sxx=select(has_slope, sxx, 0.0),
        slope=select(has_slope, state.slope * y_factor / x_factor, 0.0),
        rss=select(has_slope, state.rss, compute_syy(state))
        * y_factor
        * w_factor
        * y_factor
        * w_factor,
        x_low=state.x_low * x_factor,
        y_low=state.y_low * y_factor,
        invalid_count=state.invalid_count,
        x_scale=x_scale,
        y_scale=y_scale,
        weight_scale=weight_scale,
    )


@portable_inline
def scale_weights(state: State, factor: FloatOrVector) -> State:
    """Return the state with every weight multiplied by `factor`."""
    state = replace_field(state, "weight", state.weight * factor)
    return replace_second_moments(state, state.sxx * factor, state.slope, state.rss * factor)


@portable_inline
def combine_moments(
    sxx_a: FloatOrVector,
    slope_a: FloatOrVector,
    sxx_b: FloatOrVector,
    slope_b: FloatOrVector,
    reduced_weight: FloatOrVector,
    dx: FloatOrVector,
    dy: FloatOrVector,
) -> tuple[FloatOrVector, FloatOrVector, FloatOrVector]:
    """Join two sets whose centroids are (dx, dy) apart, with f = W1*W2/(W1 + W2).

    The sum of squares about a slope b is rss1 + rss2 + sxx1*(slope1 - b)² + sxx2*(slope2 - b)²
    + f*(dy - b*dx)². Returns sxx, the best b, and the last three terms, which are never negative.
    """
    weighted_dx = reduced_weight * dx
    sxx = sxx_a + sxx_b + weighted_dx * dx
    inverse = select(sxx > MIN_SXX, 1.0 / sxx, 0.0)
    slope = (sxx_a * slope_a + sxx_b * slope_b + weighted_dx * dy) * inverse
    # One correction removes that rounding, so an exact line keeps its exact slope.
    slope += (
        sxx_a * (slope_a - slope) + sxx_b * (slope_b - slope) + weighted_dx * (dy - slope * dx)
    ) * inverse
    slope_delta_a = slope_a - slope
    slope_delta_b = slope_b - slope
    centroid_residual = dy - slope * dx
    return (
        sxx,
        slope,
        sxx_a * slope_delta_a * slope_delta_a
        + sxx_b * slope_delta_b * slope_delta_b
        + reduced_weight * centroid_residual * centroid_residual,
    )


@portable_inline
def fast_two_sum(high: FloatOrVector, low: FloatOrVector) -> tuple[FloatOrVector, FloatOrVector]:
    """Return high + low and its rounding error, provided that |low| <= |high|."""
    rounded = high + low
    return rounded, low - (rounded - high)


@portable_inline
def two_sum(a: FloatOrVector, b: FloatOrVector) -> tuple[FloatOrVector, FloatOrVector]:
    """Return a + b and its rounding error, for any magnitudes."""
    rounded = a + b
    part = rounded - a
    return rounded, (a - (rounded - part)) + (b - part)


@portable_inline
def compute_exact_residual(
    x: FloatOrVector, y: FloatOrVector, slope: FloatOrVector
) -> tuple[FloatOrVector, FloatOrVector]:
    """Return y - slope*x and the sum of its two rounding errors."""
    product = fma(slope, x, 0.0)
    residual, rounding_error = two_sum(y, -product)
    return residual, rounding_error - fma(slope, x, -product)


@portable_inline
def _choose_common_scale(
    a: FloatOrVector, a_magnitude: FloatOrVector, b: FloatOrVector, b_magnitude: FloatOrVector
) -> FloatOrVector:
    """Return the scale factor of the larger values. Zeros are compatible with any."""
    return select(a_magnitude == 0.0, b, select(b_magnitude == 0.0, a, select_min(a, b)))


@portable_inline
def _clear_empty_centroid(state: State) -> State:
    """Zero the centroid of an empty state, which is arbitrary and must not decide a scale."""
    factor = select(state.weight > 0.0, 1.0, 0.0)
    return replace_centroid(
        state, state.x * factor, state.y * factor, state.x_low * factor, state.y_low * factor
    )


@portable_function
def _rescale_to_common(a: State, b: State) -> tuple[State, State]:
    a, b = _clear_empty_centroid(a), _clear_empty_centroid(b)
    x_scale = _choose_common_scale(a.x_scale, abs(a.x) + a.sxx, b.x_scale, abs(b.x) + b.sxx)
    y_scale = _choose_common_scale(
        a.y_scale, abs(a.y) + compute_syy(a), b.y_scale, abs(b.y) + compute_syy(b)
    )
    weight_scale = _choose_common_scale(a.weight_scale, a.weight, b.weight_scale, b.weight)
    return rescale_state(a, x_scale, y_scale, weight_scale), rescale_state(
        b, x_scale, y_scale, weight_scale
    )


@portable_inline
def merge_states(a: State, b: State) -> State:
    """Return the state of the points of `a` and `b` together."""
    if reduce_any(
        (a.x_scale != b.x_scale) | (a.y_scale != b.y_scale) | (a.weight_scale != b.weight_scale)
    ):
        a, b = _rescale_to_common(a, b)
    weight = a.weight + b.weight
    dx, dy = subtract_centroids(a, b)
    # Start from the centroid with more weight, so that the step and its rounding error are small.
    from_a = a.weight >= b.weight
    step = select(weight > 0.0, select(from_a, b.weight, -a.weight) / weight, 0.0)
    x, x_low = fast_two_sum(select(from_a, a.x, b.x), select(from_a, a.x_low, b.x_low) + step * dx)
    y, y_low = fast_two_sum(select(from_a, a.y, b.y), select(from_a, a.y_low, b.y_low) + step * dy)
    reduced_weight = abs(step) * select_max(a.weight, b.weight)
    sxx, slope, rss_increment = combine_moments(
        a.sxx, a.slope, b.sxx, b.slope, reduced_weight, dx, dy
    )
    return State(
        n=a.n + b.n,
        weight=weight,
        x=x,
        y=y,
        sxx=sxx,
        slope=slope,
        rss=a.rss + b.rss + rss_increment,
        x_low=x_low,
        y_low=y_low,
        invalid_count=a.invalid_count + b.invalid_count,
        x_scale=a.x_scale,
        y_scale=a.y_scale,
        weight_scale=a.weight_scale,
    )


@portable_inline
def shift_to_origin(state: State) -> State:
    """Return the moments about (0, 0), by merging a point there that has infinite weight."""
    zero = broadcast_like(state.n, 0.0)
    sxx, slope, rss_increment = combine_moments(
        state.sxx, state.slope, zero, zero, state.weight, state.x, state.y
    )
    return replace_second_moments(
        replace_centroid(state, zero, zero, zero, zero), sxx, slope, state.rss + rss_increment
    )


@portable_inline
def swap_axes(state: State) -> State:
    """Return the state with x and y exchanged."""
    syy = compute_syy(state)
    has_slope = syy > MIN_SXX
    slope = select(has_slope, state.slope * state.sxx / syy, 0.0)
    rss = state.sxx * select(has_slope, state.rss / syy, 1.0)
    swapped = replace_centroid(state, state.y, state.x, state.y_low, state.x_low)
    swapped = replace_scales(swapped, state.y_scale, state.x_scale, state.weight_scale)
    return replace_second_moments(swapped, syy, slope, rss)


@portable_inline
def compute_magnitudes(state: State) -> tuple[FloatOrVector, FloatOrVector]:
    """Return the unscaled root mean squares of x and y."""
    inverse_weight = select(state.weight > 0.0, 1.0 / state.weight, 0.0)
    x_magnitude = sqrt(state.x * state.x + state.sxx * inverse_weight)
    y_magnitude = sqrt(state.y * state.y + compute_syy(state) * inverse_weight)
    return x_magnitude / state.x_scale, y_magnitude / state.y_scale


@portable_inline
def is_suspect(state: State) -> BoolOrMask:
    """Return whether the input needs validation, because of invalid points or underflow.

    Beside a point of huge weight the variance of the others underflows, and x appears constant.
    """
    has_underflow = (state.sxx <= MIN_SXX) & (state.n > 1.0) & (state.weight != state.n)
    return (state.invalid_count > 0.0) | has_underflow
