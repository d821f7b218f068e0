"""Randomized slope selection, which counts and selects slopes in O(n log n) time.

Sort the points by y - b*x. As b passes a pair's slope, that pair swaps. So the slopes between two
values of b are the inversions between their orders, which a merge sort counts and samples. A sample
gives a far narrower bracket for the requested rank, and after two or three iterations so few slopes
remain that all are listed.

The sort keys are double-doubles, so the order is that of the exact slopes.
"""

from math import inf, sqrt

from ..._jit.compiler import jit_function, jit_inline
from ..._jit.memory import Address, cast_float64_pointer
from ..merge_sort import ITEM_BYTES, Item, load_item, store_item
from ..selection import select_kth, select_kth_and_next
from .pairs import SAMPLES_PER_POINT, Pairs, RankBuffers, Ties
from .slope_sort import CANCELLED, sort_at_slope

_MARGIN = 2.0**-51  # the relative error of a rounded slope
_TINY = 2.0**-900  # the margin of a slope of 0
_DEVIATIONS = 3.0  # of the sample's rank, on either side of the requested one
_MAX_ITERATIONS = 200


@jit_inline
def step_below(slope: float) -> float:
    return slope - (abs(slope) * _MARGIN + _TINY) if abs(slope) < inf else slope


@jit_inline
def step_above(slope: float) -> float:
    return -step_below(-slope)


@jit_inline
def reset_order(n: int, buffers: RankBuffers) -> None:
    """Put the items in their order at a slope of -inf, which is that of the points."""
    for point in range(n):
        store_item(buffers.items + point * ITEM_BYTES, Item(0.0, 0.0, float(point)))


@jit_function
def count_sorted_ties(n: int, items: Address, compares_tie: bool) -> Ties:
    pairs = triples = earlier = 0.0
    for address in range(items + ITEM_BYTES, items + n * ITEM_BYTES, ITEM_BYTES):
        item = load_item(address)
        previous = load_item(address - ITEM_BYTES)
        is_tied = item.key == previous.key and (item.tie == previous.tie or not compares_tie)
        earlier = earlier + 1.0 if is_tied else 0.0
        pairs += earlier
        triples += 3.0 * earlier * (earlier - 1.0)
    return Ties(pairs, triples)


@jit_function
def sort_pairs(n: int, buffers: RankBuffers) -> Pairs:
    """Sort the points by x and then y, and count their ties and concordance."""
    reset_order(n, buffers)
    sort_at_slope(n, buffers, -inf, 0)
    for point in range(n):
        item = load_item(buffers.items + point * ITEM_BYTES)
        cast_float64_pointer(buffers.xs)[point] = item.key
        cast_float64_pointer(buffers.ys)[point] = item.tie
    x_ties = count_sorted_ties(n, buffers.items, False)
    identical = int(count_sorted_ties(n, buffers.items, True).pairs)
    reset_order(n, buffers)
    negative_count, _ = sort_at_slope(n, buffers, 0.0, 0)
    y_ties = count_sorted_ties(n, buffers.items, False)
    finite_count = n * (n - 1) // 2 - int(x_ties.pairs)
    positive_count = finite_count - negative_count - (int(y_ties.pairs) - identical)
    return Pairs(
        n, finite_count, identical, positive_count - negative_count, x_ties, y_ties, buffers
    )


@jit_function
def count_sorted_below(pairs: Pairs, slope: float) -> int:
    reset_order(pairs.n, pairs.buffers)
    return sort_at_slope(pairs.n, pairs.buffers, slope, 0)[0]


@jit_function
def _sample_slopes(pairs: Pairs, slope: float, expected: float) -> tuple[int, int, bool]:
    """Move up to a slope, and sample about so many that are passed.

    Returns how many were passed, how many are in `samples`, and whether those stand for them all.
    """
    buffers = pairs.buffers
    capacity = SAMPLES_PER_POINT * pairs.n
    stride = 1 if expected <= 0.9 * capacity else int(2.0 * expected / capacity) + 1
    inversion_count, sample_count = sort_at_slope(pairs.n, buffers, slope, stride)
    return (
        inversion_count,
        min(sample_count, capacity),
        sample_count <= capacity
        and (sample_count == inversion_count or 8 * sample_count >= capacity),
    )


@jit_inline
def _is_converged(low: float, high: float) -> bool:
    return high - low <= 4.0 * (_MARGIN * min(abs(low), abs(high)) + _TINY) < inf


@jit_function
def _select_slope(pairs: Pairs, rank: int) -> tuple[float, float]:
    """Return the slope of this rank, and the next if the last bracket contains it, or else inf."""
    n = pairs.n
    buffers = pairs.buffers
    reset_order(n, buffers)
    low, below_low = -inf, 0  # the bracket, which holds the rank
    high, below_high = inf, pairs.finite_count
    start, end = low, high  # the range to sample next, at whose start the items are
    below_start = 0
    expected = float(pairs.finite_count)
    before = inf  # the slopes in the bracket when it was last sampled
    for _ in range(_MAX_ITERATIONS):
        inversion_count, sample_count, is_representative = _sample_slopes(pairs, end, expected)
        below_end = below_start + inversion_count
        if inversion_count == CANCELLED:
            break
        if rank < below_start:
            high, below_high = start, below_start
        elif rank >= below_end:
            low, below_low = end, below_end
        else:
            low, below_low = start, below_start
            high, below_high = end, below_end
        inside = below_high - below_low
        if below_start <= rank < below_end and is_representative:
            if sample_count == inside:
                return select_kth_and_next(buffers.samples, sample_count, rank - below_low)
            sample_rank = (rank - below_low + 0.5) / inside * sample_count
            if _is_converged(low, high):  # all that are left are one slope, but for rounding
                slope = select_kth(buffers.samples, sample_count, int(sample_rank))
                return slope, slope if rank + 1 < below_high else inf
            # Ties can fill a bracket, so one that did not shrink is next split at a single slope.
            half_width = 0.5 * _DEVIATIONS * sqrt(sample_count) if inside < 0.5 * before else 0.0
            before = inside
            first = int(sample_rank - half_width)
            last = int(sample_rank + half_width)
            start = (
                max(step_below(select_kth(buffers.samples, sample_count, first)), low)
                if first >= 0
                else low
            )
            new_end = (
                min(step_above(select_kth(buffers.samples, sample_count, last)), high)
                if last < sample_count
                else high
            )
            expected = inside * (2.0 * half_width + 1.0) / sample_count
        else:
            start, new_end = low, high
            expected = float(inside)
        moved = sort_at_slope(n, buffers, start, 0)[0]
        below_start = below_end - moved if start < end else below_end + moved
        end = new_end
    return inf, inf


@jit_function
def select_sorted_slopes(pairs: Pairs, rank: int, needs_next: bool) -> tuple[float, float]:
    """Return the slope of this rank, from 0, and the next if it is needed."""
    slope, following = _select_slope(pairs, rank)
    if needs_next and following == inf and rank + 1 < pairs.finite_count:
        following = _select_slope(pairs, rank + 1)[0]
    return slope, following
