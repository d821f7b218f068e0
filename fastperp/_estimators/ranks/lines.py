"""The lines, intervals and tests that follow from the ranks of the slopes.

Theil–Sen's slope is the median over the pairs whose x differ. Passing and Bablok also count a pair
with equal x, as an infinite slope, and leave out slopes of -1. They shift every rank by the number
of slopes below -1, which comes to the same as ranking those last.
"""

from math import floor, inf, nan, sqrt
from typing import NamedTuple

from ..._core.state import State
from ..._jit.compiler import jit_function, jit_inline
from ..._jit.memory import cast_float64_pointer
from ..selection import select_median
from .pairs import MAX_LISTED_LENGTH, Pairs, RankBuffers, Ties
from .pairwise_slopes import count_listed_below, list_pairs, select_listed_slopes
from .rounding import Rounding, count_slopes_near_minus_one, merge_near_ties
from .slope_selection import (
    count_sorted_below,
    select_sorted_slopes,
    sort_pairs,
    step_above,
    step_below,
)


class SlopeRanking(NamedTuple):
    """The slopes that an estimator uses. Its rank k is k + `skipped` among the sloped pairs."""

    pairs: Pairs
    used: int
    wrapped: int  # slopes below -1 that are ranked last
    skipped: int
    sign: float  # of y, which is reflected for a falling Passing–Bablok line
    is_symmetric: bool
    variance_factor: float  # of Kendall's S, for autocorrelation


@jit_function
def _analyze_pairs(n: int, buffers: RankBuffers) -> Pairs:
    return list_pairs(n, buffers) if n <= MAX_LISTED_LENGTH else sort_pairs(n, buffers)


@jit_function
def _count_below(pairs: Pairs, slope: float) -> int:
    return (
        count_listed_below(pairs, slope)
        if pairs.n <= MAX_LISTED_LENGTH
        else count_sorted_below(pairs, slope)
    )


@jit_function
def rank_slopes(
    origin: State, buffers: RankBuffers, is_symmetric: bool, tolerance: float
) -> SlopeRanking:
    """Count the slopes. `tolerance` is the relative rounding error of the gathered points."""
    n = int(origin.n)
    if is_symmetric:
        merge_near_ties(n, buffers, origin)
    pairs = _analyze_pairs(n, buffers)
    if not is_symmetric:
        return SlopeRanking(pairs, pairs.finite_count, 0, 0, 1.0, False, 1.0)
    sign = 1.0
    if pairs.concordance < 0:
        sign = -1.0
        for i in range(n):
            cast_float64_pointer(buffers.ys)[i] *= sign
        pairs = _analyze_pairs(n, buffers)
    rounding = Rounding(origin.x, sign * origin.y, tolerance)
    wrapped, omitted = count_slopes_near_minus_one(pairs, rounding)
    used = n * (n - 1) // 2 - pairs.identical - omitted
    return SlopeRanking(pairs, used, wrapped, wrapped + omitted, sign, True, 1.0)


@jit_function
def _select_slopes(ranking: SlopeRanking, rank: int, needs_next: bool) -> tuple[float, float]:
    """Return the slopes of a rank and of the next. Past the last finite slope they are inf."""
    pairs = ranking.pairs
    rank += ranking.skipped
    if rank >= pairs.finite_count:
        return inf, inf
    return (
        select_listed_slopes(pairs, rank)
        if pairs.n <= MAX_LISTED_LENGTH
        else select_sorted_slopes(pairs, rank, needs_next)
    )


@jit_function
def compute_median_slope(ranking: SlopeRanking) -> float:
    """Return the median slope, in the coordinates of the buffers."""
    lower, upper = _select_slopes(ranking, (ranking.used - 1) // 2, ranking.used % 2 == 0)
    return lower if ranking.used % 2 else 0.5 * lower + 0.5 * upper


@jit_function
def compute_median_residual(pairs: Pairs, normal_x: float, normal_y: float) -> float:
    """Return the median of normal_y*y - normal_x*x."""
    buffers = pairs.buffers
    for i in range(pairs.n):
        cast_float64_pointer(buffers.samples)[i] = (
            normal_y * cast_float64_pointer(buffers.ys)[i]
            - normal_x * cast_float64_pointer(buffers.xs)[i]
        )
    return select_median(buffers.samples, pairs.n)


@jit_inline
def _sum_tie_terms(ties: Ties) -> float:
    """Σ t(t - 1)(2t + 5)."""
    return 2.0 * ties.triples + 18.0 * ties.pairs


@jit_inline
def _compute_variance(ranking: SlopeRanking) -> float:
    """Return the variance of Kendall's S.

    Sen's corrects for ties; Passing and Bablok's does not.
    """
    pairs = ranking.pairs
    untied = pairs.n * (pairs.n - 1.0) * (2.0 * pairs.n + 5.0)
    if ranking.is_symmetric:
        return untied / 18.0
    tie_terms = _sum_tie_terms(pairs.x_ties) + _sum_tie_terms(pairs.y_ties)
    return ranking.variance_factor * (untied - tie_terms) / 18.0


@jit_function
def compute_kendall_test(ranking: SlopeRanking) -> tuple[float, float]:
    """Kendall's τ-b, and the normal deviate of his test, corrected for ties and continuity."""
    pairs = ranking.pairs
    n = float(pairs.n)
    x_ties = pairs.x_ties
    y_ties = pairs.y_ties
    pair_count = 0.5 * n * (n - 1.0)
    variance = (
        2.0 * pair_count * (2.0 * n + 5.0) - _sum_tie_terms(x_ties) - _sum_tie_terms(y_ties)
    ) / 18.0
    variance += x_ties.pairs * y_ties.pairs / pair_count
    variance += x_ties.triples * y_ties.triples / (18.0 * pair_count * max(n - 2.0, 1.0))
    tau = (
        ranking.sign
        * pairs.concordance
        / sqrt((pair_count - x_ties.pairs) * (pair_count - y_ties.pairs))
    )
    excess = abs(pairs.concordance) - 1.0
    return tau, max(excess, 0.0) / sqrt(max(variance, 1.0) * ranking.variance_factor)


@jit_function
def compute_rank_interval(ranking: SlopeRanking, deviate: float) -> tuple[float, float]:
    """Return the scaled interval of the slope. Sen's stops at the extreme slopes, as in SciPy."""
    count = ranking.used
    variance = _compute_variance(ranking)
    if not variance >= 0.0:
        return nan, nan
    half_width = deviate * sqrt(variance)
    low = floor(0.5 * (count - half_width) + 0.5) - 1
    high = count - 1 - low
    if not ranking.is_symmetric:
        low = max(low, 0)
        high = min(high, count - 1)
    if low < 0:
        return -inf, inf
    return _select_slopes(ranking, low, False)[0], _select_slopes(ranking, high, False)[0]


@jit_function
def compute_slope_deviate(ranking: SlopeRanking, slope: float) -> float:
    """Return the smallest deviate at which the confidence interval contains a slope."""
    pairs = ranking.pairs
    slope *= ranking.sign
    below = _count_below(pairs, step_below(slope)) - ranking.skipped
    up_to = _count_below(pairs, step_above(slope)) - ranking.skipped
    if ranking.is_symmetric and slope == inf:
        up_to = ranking.used - ranking.wrapped
    elif ranking.is_symmetric and slope < -1.0:
        below += ranking.used + ranking.skipped - ranking.wrapped
        up_to += ranking.used + ranking.skipped - ranking.wrapped
    excess = max(2 * below - ranking.used, ranking.used - 2 * max(up_to, 0)) - 1.0
    return excess / sqrt(_compute_variance(ranking)) if excess > 0.0 else 0.0
