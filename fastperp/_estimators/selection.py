"""Order statistics by quickselect, in scratch memory and with few unpredictable branches."""

from math import inf, nan

from .._core.primitives import select, select_max
from .._jit.compiler import jit_function, jit_inline
from .._jit.memory import FLOAT64_BYTES, Address, Float64Pointer, cast_float64_pointer, load_masked
from .._jit.simd import LANE_COUNT, broadcast_scalar, make_prefix_mask, reduce_max

_MAX_RANKED_COUNT = 24  # values that are quicker to rank by comparing them all than to partition


@jit_inline
def generate_uniform(k: int) -> float:
    """Return element k of a fixed sequence that is uniform in [0, 1)."""
    bits = (k + 1) * 0x5851F42D4C957F2D
    bits = (bits ^ (bits >> 29)) * 0x2545F4914F6CDD1D
    bits = (bits ^ (bits >> 32)) * 0x5851F42D4C957F2D
    return ((bits >> 11) & (2**53 - 1)) * 2.0**-53


@jit_inline
def _select_by_ranking(address: Address, count: int, rank: int) -> tuple[float, float]:
    """Return the values of this rank and of the next, by counting comparisons."""
    result = successor = broadcast_scalar(-inf)
    for first in range(0, count, LANE_COUNT):
        inside = make_prefix_mask(count - first)
        candidates = select(
            inside, load_masked(result, address + first * FLOAT64_BYTES, inside), -inf
        )
        below = broadcast_scalar(0.0)
        for i in range(count):
            below += select(candidates > cast_float64_pointer(address)[i], 1.0, 0.0)
        result = select_max(select(below <= rank, candidates, -inf), result)
        successor = select_max(select(below <= rank + 1, candidates, -inf), successor)
    return reduce_max(0.0, result), reduce_max(0.0, successor)


@jit_inline
def _partition(values: Float64Pointer, low: int, high: int, pivot: float, or_equal: bool) -> int:
    """Move the values that are below the pivot to the front, and return where they end."""
    below = low
    for i in range(low, high):
        value = values[i]
        values[i] = values[below]
        values[below] = value
        below += not value > pivot if or_equal else value < pivot  # a NaN pivot also advances
    return below


@jit_function
def select_kth_and_next(address: Address, count: int, rank: int) -> tuple[float, float]:
    """Return the values of this rank, from 0, and of the next, which is inf if there is none.

    The values must hold no NaN, and are rearranged.
    """
    values = cast_float64_pointer(address)
    low = 0
    high = count
    upper_bound = inf  # the least value from `high` on
    while high - low > _MAX_RANKED_COUNT:
        pivot = values[low + int(generate_uniform(high + low) * (high - low))]
        below = _partition(values, low, high, pivot, False)
        if rank < below:
            high = below
            upper_bound = pivot
            continue
        if below == low:  # the pivot is the minimum: skip all that equal it
            below = _partition(values, low, high, pivot, True)
            if rank + 1 < below:
                return pivot, pivot
            if rank < below:
                for i in range(below, high):
                    upper_bound = min(upper_bound, values[i])
                return pivot, upper_bound
        low = below
    result, successor = _select_by_ranking(address + low * FLOAT64_BYTES, high - low, rank - low)
    return result, successor if rank + 1 < high else upper_bound


@jit_inline
def select_kth(address: Address, count: int, rank: int) -> float:
    return select_kth_and_next(address, count, rank)[0]


@jit_function
def select_median(address: Address, count: int) -> float:
    """Return the median of `count` values, which are reordered, or NaN if there are none."""
    if not count:
        return nan
    lower, upper = select_kth_and_next(address, count, (count - 1) // 2)
    return lower if count % 2 else 0.5 * lower + 0.5 * upper
