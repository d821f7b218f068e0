"""Ties and slopes of -1 for Passing–Bablok, decided within the rounding error of the inputs.

Decimals such as 1.3 are not exact in binary, so a slope of exactly -1 would otherwise be omitted
or not by accident, and the result would change when the data are multiplied by 10.
"""

from math import floor, inf, nan
from typing import NamedTuple

from ..._core.solve import EPS
from ..._core.state import State
from ..._jit.compiler import jit_function, jit_inline
from ..._jit.memory import cast_float64_pointer
from ..merge_sort import ITEM_BYTES, Item, load_item, store_item
from .pairs import Pairs, RankBuffers
from .slope_selection import count_sorted_ties, reset_order
from .slope_sort import sort_at_slope

FLOAT64_TOLERANCE = 2.0 * EPS  # allows for a few arithmetic operations on the inputs


class Rounding(NamedTuple):
    """The origin that was subtracted from the points, and the relative error of the inputs."""

    x: float
    y: float
    tolerance: float


@jit_inline
def _bound_error(value: float, tolerance: float) -> float:
    return 0.0 if value == floor(value) or abs(value) > 2.0**52 else tolerance * abs(value)


@jit_function
def _merge_near_keys(
    n: int, buffers: RankBuffers, rounding: Rounding, uses_x: bool, uses_y: bool
) -> None:
    """Give each sorted item the key of the first item that it equals within rounding error."""
    xs, ys = cast_float64_pointer(buffers.xs), cast_float64_pointer(buffers.ys)
    key, key_low, key_error = -inf, 0.0, 0.0
    for address in range(buffers.items, buffers.items + n * ITEM_BYTES, ITEM_BYTES):
        item = load_item(address)
        x, y = xs[int(item.point)], ys[int(item.point)]
        error = uses_x * _bound_error(x + rounding.x, rounding.tolerance)
        error += uses_y * _bound_error(y + rounding.y, rounding.tolerance)
        low = item.tie if uses_x and uses_y else 0.0
        if (item.key - key) + (low - key_low) > error + key_error:
            key, key_low, key_error = item.key, low, error
        store_item(address, Item(key, x, item.point))


@jit_function
def merge_near_ties(n: int, buffers: RankBuffers, origin: State) -> None:
    """Make the values of x, and of y, that differ only by rounding error equal."""
    rounding = Rounding(origin.x, origin.y, FLOAT64_TOLERANCE)
    reset_order(n, buffers)
    for is_x in (False, True):
        sort_at_slope(n, buffers, -inf if is_x else 0.0, 0)
        _merge_near_keys(n, buffers, rounding, is_x, not is_x)
        values = cast_float64_pointer(buffers.xs if is_x else buffers.ys)
        for address in range(buffers.items, buffers.items + n * ITEM_BYTES, ITEM_BYTES):
            item = load_item(address)
            values[int(item.point)] = item.key


@jit_function
def count_slopes_near_minus_one(pairs: Pairs, rounding: Rounding) -> tuple[int, int]:
    """Return the numbers of slopes below -1 and equal to it. The latter pairs tie in x + y."""
    n, buffers = pairs.n, pairs.buffers
    reset_order(n, buffers)
    sort_at_slope(n, buffers, -1.0, 0)
    _merge_near_keys(n, buffers, rounding, True, True)
    sort_at_slope(n, buffers, nan, 0)
    tied_count = int(count_sorted_ties(n, buffers.items, False).pairs) - pairs.identical
    return sort_at_slope(n, buffers, -inf, 0)[0], tied_count
