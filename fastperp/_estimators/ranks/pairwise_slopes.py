"""A short series' slopes: list them all, narrow a bracket by counting, and select within it."""

from math import inf, nan

from ..._core.primitives import reduce_any, replace_field, select, select_min
from ..._jit.compiler import jit_function, jit_inline
from ..._jit.memory import FLOAT64_BYTES, VECTOR_BYTES, Address, cast_float64_pointer, load, store
from ..._jit.simd import LANE_COUNT, broadcast_scalar, make_prefix_mask, reduce_max, reduce_sum
from ..selection import select_kth, select_kth_and_next
from .pairs import CANDIDATES, SLOPES, Pairs, RankBuffers, Ties

_MAX_CANDIDATES = 24  # slopes that are worth no further counting
_MAX_COUNTING_PASSES = 10
_OVERSHOOT = 7.0  # ranks by which an estimate aims past the requested one, to bracket it
_GUESSES = 7  # slopes that the first guess is the median of


@jit_inline
def _count_slope_bytes(pairs: Pairs) -> int:
    return pairs.n * (pairs.n - 1) // 2 * FLOAT64_BYTES


@jit_function
def _count_ties(values: Address, n: int) -> Ties:
    pairs = triples = broadcast_scalar(0.0)
    for first in range(0, n, LANE_COUNT):
        candidates = load(pairs, values + first * FLOAT64_BYTES)
        others = broadcast_scalar(-1.0)
        for i in range(n):
            others += select(candidates == cast_float64_pointer(values)[i], 1.0, 0.0)
        others = select(make_prefix_mask(n - first), others, 0.0)
        pairs += 0.5 * others
        triples += others * (others - 1.0)
    return Ties(reduce_sum(0.0, pairs), reduce_sum(0.0, triples))


@jit_function
def list_pairs(n: int, buffers: RankBuffers) -> Pairs:
    """Store every slope, or NaN for a pair with equal x.

    Each point is paired with the next n/2 in cyclic order, so all rows have the same length.
    """
    for i in range(n):
        cast_float64_pointer(buffers.xs)[n + i] = cast_float64_pointer(buffers.xs)[i]
        cast_float64_pointer(buffers.ys)[n + i] = cast_float64_pointer(buffers.ys)[i]
    zero = concordance = broadcast_scalar(0.0)
    has_ties = make_prefix_mask(0)
    out = buffers.scratch + SLOPES
    for lag in range(1, n // 2 + 1):
        count = lag if 2 * lag == n else n
        for first in range(0, count, LANE_COUNT):
            offset = first * FLOAT64_BYTES
            dx = load(zero, buffers.xs + offset + lag * FLOAT64_BYTES) - load(
                zero, buffers.xs + offset
            )
            dy = load(zero, buffers.ys + offset + lag * FLOAT64_BYTES) - load(
                zero, buffers.ys + offset
            )
            inside = make_prefix_mask(count - first)
            slope = select(inside & (dx != 0.0), dy / dx, nan)
            store(out + offset, slope)
            concordance += select(slope > 0.0, 1.0, 0.0) - select(slope < 0.0, 1.0, 0.0)
            has_ties = has_ties | (inside & ((dx == 0.0) | (dy == 0.0)))
        out += count * FLOAT64_BYTES
    store(out, broadcast_scalar(nan))
    no_ties = Ties(0.0, 0.0)
    pairs = Pairs(
        n, n * (n - 1) // 2, 0, int(reduce_sum(0.0, concordance)), no_ties, no_ties, buffers
    )
    return _add_tie_counts(pairs) if reduce_any(has_ties) else pairs


@jit_function
def _add_tie_counts(pairs: Pairs) -> Pairs:
    xs = cast_float64_pointer(pairs.buffers.xs)
    ys = cast_float64_pointer(pairs.buffers.ys)
    x_ties = _count_ties(pairs.buffers.xs, pairs.n)
    identical = 0
    if x_ties.pairs:
        for i in range(pairs.n):
            for j in range(i):
                identical += (xs[i] == xs[j]) & (ys[i] == ys[j])
    pairs = replace_field(pairs, "finite_count", pairs.finite_count - int(x_ties.pairs))
    pairs = replace_field(pairs, "identical", identical)
    pairs = replace_field(pairs, "x_ties", x_ties)
    return replace_field(pairs, "y_ties", _count_ties(pairs.buffers.ys, pairs.n))


@jit_inline
def count_listed_below(pairs: Pairs, slope: float) -> int:
    slopes = pairs.buffers.scratch + SLOPES
    count = broadcast_scalar(0.0)
    for offset in range(slopes, slopes + _count_slope_bytes(pairs), VECTOR_BYTES):
        count += select(load(count, offset) < slope, 1.0, 0.0)
    return int(reduce_sum(0.0, count))


@jit_inline
def _estimate_median(pairs: Pairs) -> tuple[float, float]:
    """Return a slope near the median, and an estimate of the spacing of the slopes there."""
    slopes = cast_float64_pointer(pairs.buffers.scratch + SLOPES)
    sample = pairs.buffers.scratch + CANDIDATES
    count = _count_slope_bytes(pairs) // FLOAT64_BYTES
    low = inf
    high = -inf
    for k in range(_GUESSES):
        slope = slopes[count - 1 - k * count // (2 * _GUESSES)]  # of points that are far apart
        slope = slope if slope == slope else 0.0
        cast_float64_pointer(sample)[k] = slope
        low = min(low, slope)
        high = max(high, slope)
    return select_kth(sample, _GUESSES, _GUESSES // 2), 1.5 * (high - low) / pairs.finite_count


@jit_function
def select_listed_slopes(pairs: Pairs, rank: int) -> tuple[float, float]:
    """Return the slopes of this rank, from 0, and of the next, or inf if there is none."""
    low, below_low = -inf, 0
    high, below_high = inf, pairs.finite_count
    guess, spacing = _estimate_median(pairs)
    for _ in range(_MAX_COUNTING_PASSES):
        if below_high - below_low <= _MAX_CANDIDATES or not low < guess < high:
            break
        below = count_listed_below(pairs, guess)
        if below <= rank:
            low, below_low = guess, below
        else:
            high, below_high = guess, below
        if high - low < inf:
            spacing = (high - low) / (below_high - below_low)
        else:
            spacing *= 1.5
        guess += spacing * (rank - below + (_OVERSHOOT if below <= rank else -_OVERSHOOT))
        if not low < guess < high:
            guess = 0.5 * (low + high)
    slopes = pairs.buffers.scratch + SLOPES
    candidates = cast_float64_pointer(pairs.buffers.scratch + CANDIDATES)
    count = 0
    beyond = broadcast_scalar(inf)
    for offset in range(slopes, slopes + _count_slope_bytes(pairs), VECTOR_BYTES):
        values = load(beyond, offset)
        beyond = select_min(select(values >= high, values, inf), beyond)
        if reduce_any((values >= low) & (values < high)):
            for k in range(LANE_COUNT):
                value = cast_float64_pointer(offset)[k]
                candidates[count] = value
                count += (value >= low) & (value < high)
    least_beyond = -reduce_max(0.0, -beyond)
    if rank - below_low >= count:  # the slopes from here up overflowed
        return inf, inf
    result, following = select_kth_and_next(
        pairs.buffers.scratch + CANDIDATES, count, rank - below_low
    )
    return result, min(following, least_beyond)
