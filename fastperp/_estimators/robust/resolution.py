"""The rounding step of the data, which bounds the scale from below.

Rounded or replicated points can lie exactly on a line by chance, so a scale below their resolution
is not meaningful.
"""

from math import floor, inf, log10
from typing import NamedTuple

from ..._core.line import LineNormal
from ..._jit.compiler import jit_function, jit_inline
from ..._jit.memory import Address, cast_float64_pointer

_GRID_TOLERANCE = 0.01  # of a step: how far a rounded value may be off it, as a float32 is
_MAX_GRID_STEPS = 64.0  # beyond this many from the median, the tolerance exceeds a step
_MAX_SUBDIVISION = 16.0  # a step is at least the nearest other value's distance over this
_ROUND_NUMBERS = (1.0, 2.0, 2.5, 5.0, 10.0)


class Resolution(NamedTuple):
    nearest: float  # the distance from the median to the nearest other value, or 0 if there is none
    step: float  # of which all differences are multiples, or 0


@jit_inline
def _is_round(value: float) -> bool:
    leading = value / 10.0 ** floor(log10(value))
    min_deviation = inf
    for number in _ROUND_NUMBERS:
        min_deviation = min(min_deviation, abs(leading / number - 1.0))
    return min_deviation < _GRID_TOLERANCE**2


@jit_function
def find_resolution(offsets: Address, size: int, residual_scale: float) -> Resolution:
    """Find the rounding unit of the offsets from the median, by Euclid's algorithm."""
    values = cast_float64_pointer(offsets)
    nearest = inf
    low = high = 0.0
    for i in range(size):
        nearest = min(nearest, abs(values[i]) if values[i] else inf)
        low = min(low, values[i])
        high = max(high, values[i])
    if nearest == inf:
        return Resolution(nearest=0.0, step=0.0)
    if high - low == nearest:  # two values are a step apart only if that is a round number
        return Resolution(
            nearest=nearest, step=nearest if _is_round(nearest / residual_scale) else 0.0
        )
    step = nearest
    i = 0
    while i < size and step * _MAX_SUBDIVISION >= nearest:
        steps = abs(values[i]) / step
        remainder = abs(steps - floor(steps + 0.5)) if steps < _MAX_GRID_STEPS else 0.0
        if remainder > _GRID_TOLERANCE:
            step *= remainder
            i = 0
        else:
            i += 1
    return Resolution(nearest=nearest, step=step if i == size else 0.0)


@jit_inline
def compute_row_spacing(normal: LineNormal, x: Resolution, y: Resolution) -> float:
    """Return the distance from a line to the nearest parallel row of the rounding grid."""
    x_spacing = abs(normal.x) * x.step
    y_spacing = abs(normal.y) * y.step
    is_axis_parallel = normal.x == 0.0 or normal.y == 0.0
    return x_spacing + y_spacing if is_axis_parallel else min(x_spacing, y_spacing)
