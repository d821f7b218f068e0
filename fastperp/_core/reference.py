"""The first reference line of a series: a secant through two of its points."""

from math import inf
from typing import NamedTuple

from .decorators import portable_inline
from .points import PointVector
from .primitives import (
    BoolOrMask,
    FloatOrVector,
    replace_field,
    select,
    select_max,
    select_min,
    select_unpredictable,
)
from .state import MIN_SXX, State, replace_centroid

SECANT_SAMPLE_SIZE = 5  # points from which the endpoints are chosen


class SecantEndpoints(NamedTuple):
    """The valid points of minimum and maximum x so far, and the low words of the latter."""

    left_x: FloatOrVector
    left_y: FloatOrVector
    right_x: FloatOrVector
    right_y: FloatOrVector
    x_low: FloatOrVector
    y_low: FloatOrVector


NO_ENDPOINTS = SecantEndpoints(
    left_x=inf, left_y=0.0, right_x=-inf, right_y=0.0, x_low=0.0, y_low=0.0
)


@portable_inline
def median_of_three(a: FloatOrVector, b: FloatOrVector, c: FloatOrVector) -> FloatOrVector:
    return select_max(select_min(a, b), select_min(select_max(a, b), c))


@portable_inline
def update_endpoints(
    endpoints: SecantEndpoints, point: PointVector, usable: BoolOrMask
) -> SecantEndpoints:
    left = usable & (point.x < endpoints.left_x)
    right = usable & (point.x > endpoints.right_x)
    return SecantEndpoints(
        left_x=select_unpredictable(left, point.x, endpoints.left_x),
        left_y=select_unpredictable(left, point.y, endpoints.left_y),
        right_x=select_unpredictable(right, point.x, endpoints.right_x),
        right_y=select_unpredictable(right, point.y, endpoints.right_y),
        x_low=select_unpredictable(right, point.x_low, endpoints.x_low),
        y_low=select_unpredictable(right, point.y_low, endpoints.y_low),
    )


@portable_inline
def make_secant_reference(endpoints: SecantEndpoints, prior: State) -> State:
    """Return a horizontal line through the prior's centroid or, without a prior, the secant.

    The secant joins two data points, so the variance of constant data is exactly 0.
    """
    is_new = (prior.n == 0.0) & (endpoints.right_x > -inf)
    x = endpoints.left_x * prior.x_scale
    y = endpoints.left_y * prior.y_scale
    dx = endpoints.right_x * prior.x_scale - x
    dy = endpoints.right_y * prior.y_scale - y
    reference = replace_centroid(
        prior,
        select(is_new, x + 0.5 * dx, prior.x),
        select(is_new, y + 0.5 * dy, prior.y),
        select(is_new, endpoints.x_low * prior.x_scale, prior.x_low),
        select(is_new, endpoints.y_low * prior.y_scale, prior.y_low),
    )
    return replace_field(reference, "slope", select(is_new & (dx * dx > MIN_SXX), dy / dx, 0.0))
