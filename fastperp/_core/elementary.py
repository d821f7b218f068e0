"""Elementary functions for vectors, which numba does not provide."""

import math

from .decorators import portable_inline
from .primitives import (
    FloatOrVector,
    broadcast_like,
    extract_exponent,
    invert_exponent,
    make_power_of_two,
    select_max,
    select_min,
    sqrt,
)
from .state import MAX_UNSCALED_MAGNITUDE, choose_scale

# Both series reach a float's precision. Their terms are listed from the highest power down.
_ARTANH_COEFFICIENTS = tuple(2.0 / math.log(2.0) / power for power in range(19, 0, -2))
_EXP2_COEFFICIENTS = tuple(
    math.log(2.0) ** power / math.factorial(power) for power in range(13, -1, -1)
)
_SQRT2 = math.sqrt(2.0)
_ROUNDING_CONSTANT = 1.5 * 2.0**52  # adding this leaves no fraction


@portable_inline
def _evaluate_polynomial(coefficients: tuple[float, ...], argument: FloatOrVector) -> FloatOrVector:
    value = broadcast_like(argument, 0.0)
    for coefficient in coefficients:
        value = value * argument + coefficient
    return value


@portable_inline
def round_to_integer(value: FloatOrVector) -> FloatOrVector:
    """Return the nearest integer, for a magnitude below 2**51."""
    return (value + _ROUNDING_CONSTANT) - _ROUNDING_CONSTANT


@portable_inline
def log2(value: FloatOrVector) -> FloatOrVector:
    """Return log2 of a positive value. For its mantissa, log(m) = 2*artanh((m - 1)/(m + 1))."""
    shifted = value * _SQRT2
    mantissa = value * invert_exponent(shifted)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return extract_exponent(shifted) + ratio * _evaluate_polynomial(
        _ARTANH_COEFFICIENTS, ratio * ratio
    )


@portable_inline
def exp2(value: FloatOrVector) -> FloatOrVector:
    """Return 2**value, which underflows to 0 and saturates at 2**1023."""
    value = select_min(select_max(value, -1023.0), 1023.0)
    integer_part = round_to_integer(value)
    return make_power_of_two(integer_part) * _evaluate_polynomial(
        _EXP2_COEFFICIENTS, value - integer_part
    )


@portable_inline
def compute_hypot(a: FloatOrVector, b: FloatOrVector) -> FloatOrVector:
    """Return √(a² + b²) without overflow or underflow."""
    scale = choose_scale(select_max(abs(a), abs(b)), MAX_UNSCALED_MAGNITUDE)
    return sqrt((a * scale) * (a * scale) + (b * scale) * (b * scale)) / scale
