"""Confidence intervals for the slope, and the tests that agree with them.

There are three kinds. The symmetric one is slope ± t*se. That of the perpendicular, Deming, York
and robust fits is angle ± ½*asin(2*t*se(angle)), after y is divided by `sigma_ratio`. That of the
reduced major axis is log|slope| ± asinh(t*se/|slope|).
"""

from math import hypot, inf, nan, sqrt
from typing import NamedTuple

from .decorators import portable_inline


class SlopeEstimate(NamedTuple):
    """The fields of a fit that determine the slope's confidence interval."""

    value: float
    se: float
    angle_se: float
    sigma_ratio: float


@portable_inline
def _is_logarithmic(slope: SlopeEstimate, is_rma: bool) -> bool:
    return is_rma and abs(slope.sigma_ratio + slope.value) < inf and slope.value != 0.0


@portable_inline
def compute_slope_interval(slope: SlopeEstimate, t: float, is_rma: bool) -> tuple[float, float]:
    """(-inf, inf) covers all directions, and low > high passes through the vertical."""
    if _is_logarithmic(slope, is_rma):
        relative = t * slope.se / abs(slope.value)
        factor = relative + hypot(1.0, relative)
        limits = slope.value / factor, slope.value * factor
        return limits if slope.value > 0.0 else (limits[1], limits[0])
    if slope.sigma_ratio == inf or slope.se == 0.0:
        if slope.se == inf:
            return -inf, inf
        return slope.value - t * slope.se, slope.value + t * slope.se
    double_angle_sine = 2.0 * t * slope.angle_se
    if double_angle_sine >= 1.0:
        return -inf, inf
    # The tangent of half the arcsine.
    step = double_angle_sine / (1.0 + sqrt(1.0 - double_angle_sine * double_angle_sine))
    ratio = slope.value / slope.sigma_ratio
    if abs(ratio) == inf:
        return slope.sigma_ratio / step, -slope.sigma_ratio / step
    low = (ratio - step) / (1.0 + step * ratio)
    high = (ratio + step) / (1.0 - step * ratio)
    return slope.sigma_ratio * low, slope.sigma_ratio * high


@portable_inline
def is_unbounded(low: float, high: float) -> bool:
    return (low > high) | (high == inf)


@portable_inline
def compute_slope_statistic(slope: SlopeEstimate, null_slope: float, is_rma: bool) -> float:
    """Return the smallest t at which the confidence interval contains another slope."""
    if slope.se != slope.se or null_slope != null_slope:
        return nan
    if slope.value == null_slope:
        return 0.0
    if _is_logarithmic(slope, is_rma):
        ratio = null_slope / slope.value
        if ratio <= 0.0:
            return inf
        return abs((1.0 - ratio) * (1.0 + ratio) / (2.0 * ratio) * slope.value) / slope.se
    if slope.sigma_ratio == inf:
        return 0.0 if slope.se == inf else abs(slope.value - null_slope) / slope.se
    # The sine of the angle between the two lines, from the difference of the slopes.
    fitted_norm = hypot(slope.sigma_ratio, slope.value)
    null_norm = hypot(slope.sigma_ratio, null_slope)
    if max(fitted_norm, null_norm) == inf:
        sine = slope.sigma_ratio / min(fitted_norm, null_norm)
    else:
        sine = (
            abs(slope.value - null_slope)
            / max(fitted_norm, null_norm)
            * (slope.sigma_ratio / min(fitted_norm, null_norm))
        )
    squared = min(sine * sine, 0.5)
    return min(sine, sqrt(0.5)) * sqrt(1.0 - squared) / slope.angle_se
