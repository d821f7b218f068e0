"""Which points are valid, and their weights."""

from math import inf
from typing import NamedTuple

from .decorators import portable_inline
from .primitives import BoolOrMask, FloatOrVector, broadcast_like, logical_not, select, sqrt
from .state import MAX_UNSCALED_MAGNITUDE, MAX_UNSCALED_ROOT_WEIGHT, State, choose_scale

UNWEIGHTED, WEIGHTS, SIGMA = range(3)


class PointVector(NamedTuple):
    """Points that are `is_valid` are used, `is_invalid` ones invalidate the fit, and the rest are
    omitted.
    """

    x: FloatOrVector
    y: FloatOrVector
    w: FloatOrVector
    x_low: FloatOrVector
    y_low: FloatOrVector
    is_valid: BoolOrMask
    is_invalid: BoolOrMask


@portable_inline
def classify_points(
    x: FloatOrVector, y: FloatOrVector, w: FloatOrVector, weighting: int, omit: bool
) -> tuple[BoolOrMask, BoolOrMask]:
    """Return the masks of the valid points and of the invalid points."""
    probe = x * 0.0 + (y * 0.0 + w)  # w, or NaN unless x and y are finite
    finite = abs(probe) < inf
    is_valid = finite & (probe > 0.0)
    has_weight = (w != 0.0) | (weighting == SIGMA)
    return is_valid, logical_not(is_valid) & (finite | (not omit)) & has_weight


@portable_inline
def split_weight(
    w: FloatOrVector, weighting: int, weight_scale: FloatOrVector
) -> tuple[FloatOrVector, FloatOrVector]:
    """Return two factors of the weight. The first is positive only if `w` is valid."""
    if weighting == SIGMA:
        root = weight_scale / w
        return root, root
    return w * weight_scale, broadcast_like(w, weight_scale)


@portable_inline
def compute_weight(w: FloatOrVector, weighting: int, weight_scale: FloatOrVector) -> FloatOrVector:
    """Return the scaled weight, from a value in the `w` column."""
    first, second = split_weight(w, weighting, weight_scale)
    return first * second


@portable_inline
def compute_root_weight(w: FloatOrVector, weighting: int) -> FloatOrVector:
    return 1.0 / w if weighting == SIGMA else sqrt(w)


@portable_inline
def make_point_state(point: PointVector, weighting: int, is_unscaled: bool) -> State:
    """Return the state of each single point. `is_unscaled` skips the choice of scale factors."""
    x = select(point.is_valid, point.x, 0.0)
    y = select(point.is_valid, point.y, 0.0)
    w = select(point.is_valid, point.w, 1.0)
    zero = broadcast_like(x, 0.0)
    x_scale = y_scale = weight_scale = broadcast_like(x, 1.0)
    if not is_unscaled:
        x_scale = choose_scale(abs(x), MAX_UNSCALED_MAGNITUDE)
        y_scale = choose_scale(abs(y), MAX_UNSCALED_MAGNITUDE)
        weight_scale = choose_scale(compute_root_weight(w, weighting), MAX_UNSCALED_ROOT_WEIGHT)
    return State(
        n=select(point.is_valid, 1.0, zero),
        weight=select(point.is_valid, compute_weight(w, weighting, weight_scale), 0.0),
        x=x * x_scale,
        y=y * y_scale,
        sxx=zero,
        slope=zero,
        rss=zero,
        x_low=select(point.is_valid, point.x_low, 0.0) * x_scale,
        y_low=select(point.is_valid, point.y_low, 0.0) * y_scale,
        invalid_count=select(point.is_invalid, 1.0, zero),
        x_scale=x_scale,
        y_scale=y_scale,
        weight_scale=weight_scale,
    )
