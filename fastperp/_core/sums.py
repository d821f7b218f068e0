"""Weighted sums about a reference line (the shifted-data algorithm), and their centering.

Adding a point to such sums is far cheaper than a merge. Centering them cancels little if the
reference line is near the fitted line, which `is_well_conditioned` tests.
"""

from typing import NamedTuple

from .decorators import portable_inline
from .primitives import (
    BoolOrMask,
    FloatOrVector,
    broadcast_fields_like,
    replace_field,
    select,
    select_max,
)
from .state import MIN_SXX, State, compute_syy, fast_two_sum, subtract_centroids

MAX_CANCELLATION = 16.0  # the factor by which centering may amplify rounding errors
EXACT_LINE_RSS = 2.0**-100  # residuals this small beside syy are the rounding of an exact line
_MIN_RELATIVE_SXX = 2.0**-40  # a smaller ratio of sxx to the shifted sum is rounding error
_MAX_SAFE_MAGNITUDE = 2.0**80  # above MAX_UNSCALED_MAGNITUDE, so that rescaling is not repeated


class ShiftedSums(NamedTuple):
    """Weighted sums of x, the offset from a reference line's centroid, and r,
    the residual from it.
    """

    w: FloatOrVector
    x: FloatOrVector
    r: FloatOrVector
    xx: FloatOrVector
    xr: FloatOrVector
    rr: FloatOrVector


ZERO_SUMS = ShiftedSums(w=0.0, x=0.0, r=0.0, xx=0.0, xr=0.0, rr=0.0)


@portable_inline
def make_zero_sums(prototype: FloatOrVector) -> ShiftedSums:
    return broadcast_fields_like(prototype, ZERO_SUMS)


@portable_inline
def add_point(
    sums: ShiftedSums, w: FloatOrVector, x: FloatOrVector, r: FloatOrVector
) -> ShiftedSums:
    wx = w * x
    wr = w * r
    return ShiftedSums(
        w=sums.w + w,
        x=sums.x + wx,
        r=sums.r + wr,
        xx=sums.xx + wx * x,
        xr=sums.xr + wx * r,
        rr=sums.rr + wr * r,
    )


@portable_inline
def add_state(sums: ShiftedSums, reference: State, state: State) -> ShiftedSums:
    """Add a state's points, as their total weight at their centroid plus their second moments."""
    dx, dy = subtract_centroids(reference, state)
    slope_delta = state.slope - reference.slope
    sxr = state.sxx * slope_delta
    sums = replace_field(sums, "xx", sums.xx + state.sxx)
    sums = replace_field(sums, "xr", sums.xr + sxr)
    sums = replace_field(sums, "rr", sums.rr + (state.rss + sxr * slope_delta))
    return add_point(sums, state.weight, dx, dy - reference.slope * dx)


@portable_inline
def subtract_reference(
    reference: State, x: FloatOrVector, y: FloatOrVector, x_low: FloatOrVector, y_low: FloatOrVector
) -> tuple[FloatOrVector, FloatOrVector]:
    """Return the scaled offsets of points from the centroid of `reference`."""
    dx = (x * reference.x_scale - reference.x) - (reference.x_low - x_low * reference.x_scale)
    dy = (y * reference.y_scale - reference.y) - (reference.y_low - y_low * reference.y_scale)
    return dx, dy


@portable_inline
def center_sums(
    sums: ShiftedSums, reference: State, n: FloatOrVector, invalid_count: FloatOrVector
) -> State:
    """Return the state that these sums describe."""
    inverse_weight = select(sums.w > 0.0, 1.0 / sums.w, 0.0)
    mean_x = sums.x * inverse_weight
    mean_r = sums.r * inverse_weight
    sxx = sums.xx - sums.x * mean_x
    sxr = sums.xr - sums.x * mean_r
    srr = sums.rr - sums.r * mean_r
    has_slope = sxx > select_max(sums.xx * _MIN_RELATIVE_SXX, MIN_SXX)
    slope_delta = select(has_slope, sxr / sxx, 0.0)
    x, x_low = fast_two_sum(reference.x, reference.x_low + mean_x)
    y, y_low = fast_two_sum(reference.y, reference.y_low + (mean_r + reference.slope * mean_x))
    return State(
        n=n,
        weight=sums.w,
        x=x,
        y=y,
        sxx=select(has_slope, sxx, 0.0),
        slope=select(has_slope, reference.slope + slope_delta, 0.0),
        rss=select_max(0.0, srr - slope_delta * sxr),
        x_low=x_low,
        y_low=y_low,
        invalid_count=invalid_count,
        x_scale=reference.x_scale,
        y_scale=reference.y_scale,
        weight_scale=reference.weight_scale,
    )


@portable_inline
def is_x_well_conditioned(sums: ShiftedSums, state: State) -> BoolOrMask:
    return sums.xx <= MAX_CANCELLATION * state.sxx + MIN_SXX


@portable_inline
def is_well_conditioned(sums: ShiftedSums, state: State) -> BoolOrMask:
    """Return whether centering `sums` into `state` caused no catastrophic cancellation."""
    explained = state.slope * state.sxx * state.slope
    return is_x_well_conditioned(sums, state) & (
        sums.rr <= MAX_CANCELLATION * state.rss + EXACT_LINE_RSS * explained
    )


@portable_inline
def is_in_safe_range(state: State) -> BoolOrMask:
    """Return whether nothing can have overflowed or underflowed. A 0 may be an underflow."""
    xx = state.x * state.x * state.weight + state.sxx
    yy = state.y * state.y * state.weight + compute_syy(state)
    low = state.weight * (1.0 / (_MAX_SAFE_MAGNITUDE * _MAX_SAFE_MAGNITUDE))
    high = state.weight * (_MAX_SAFE_MAGNITUDE * _MAX_SAFE_MAGNITUDE)
    has_safe_magnitude = (xx > low) & (xx < high) & (yy > low) & (yy < high)
    return (state.n == 0.0) | (
        has_safe_magnitude
        & (state.weight > 1.0 / _MAX_SAFE_MAGNITUDE)
        & (state.weight < _MAX_SAFE_MAGNITUDE)
    )


@portable_inline
def is_accurate(sums: ShiftedSums, reference: State, state: State) -> BoolOrMask:
    """Return whether `state` is well conditioned and in range, where y may be exactly 0."""
    # Scaling down can itself round y to 0.
    is_zero = (reference.y == 0.0) & (reference.slope == 0.0) & (reference.y_scale >= 1.0)
    is_zero = is_zero & (sums.r == 0.0) & (sums.xr == 0.0) & (sums.rr == 0.0)
    nonzero_state = replace_field(state, "y", select(is_zero, 1.0, state.y))
    return is_well_conditioned(sums, state) & is_in_safe_range(nonzero_state)
