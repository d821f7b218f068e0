"""The global minimum of York's objective, by branch and bound over the slope.

Two ranges of slopes, one with x and y swapped, cover every direction. An evaluation at one slope
resolves its neighbourhood, where the weights hardly vary: Newton's method finds the one minimum
that may be there. It also bounds χ² at every other slope. For any λ that sum to 0, Cauchy-Schwarz
gives χ² ≥ (Σ λe)² / Σ λ²v, and λ = e/v makes that exact at the evaluated slope. Ranges whose bound
exceeds the least χ² so far are discarded, and the others are evaluated.
"""

from math import inf, nan
from typing import NamedTuple

from ..._core.primitives import replace_field, sqrt
from ..._core.solve import NO_DIRECTION, NOT_CONVERGED, OK
from ..._core.state import State, compute_syy, shift_to_origin, swap_axes
from ..._jit.compiler import jit_function, jit_inline
from ..._jit.memory import FLOAT64_BYTES, Address, cast_float64_pointer, load_record, store_record
from ..._jit.scratch import ScratchLayout
from .initial import INITIAL_SCRATCH
from .objective import (
    NO_BOUND,
    Bound,
    Evaluation,
    Problem,
    evaluate_objective,
    make_failed_evaluation,
    minimize_newton,
    set_outcome,
)

_MAX_EVALUATIONS = 20_000
_STORED_BOUND_COUNT = 16  # evaluations whose bounds are retained
_MAX_RANGES = 4096
_SPLIT_FRACTION = 0.49  # where a range is tried: never at a slope of 0, at which v may vanish
_OVERLAP = 0.01  # of a neighbourhood, so that a minimum on a border is inside one side
# A neighbourhood below this fraction of its range means that some v nearly vanishes.
_MIN_RELATIVE_RADIUS = 0.002
_SMOOTHING_FRACTION = 0.25  # of a range
# Near poles an exact evaluation bounds little, so only every third split has one.
_SMOOTHED_SPLITS = 2.0
# An evaluation that is not a minimum excludes values this many times higher,
_UPPER_BOUND_FACTOR = 1.001
_ROUNDING = 1e-12  # plus this fraction of syy
# Of a neighbourhood: an evaluation beside a minimum often excludes that side.
_NEIGHBOR_FRACTION = 0.8


class _Range(NamedTuple):
    """Slopes that have yet to be searched."""

    lower_bound: float  # a bound on their χ²
    is_swapped: float
    low: float
    high: float
    slope: float  # to try
    smoothed_splits: float  # the remaining splits that use only an evaluation with extra variance


_NO_RANGE = _Range._make([nan] * len(_Range._fields))
_BOUND_BYTES = len(Bound._fields) * FLOAT64_BYTES
_RANGE_BYTES = len(_Range._fields) * FLOAT64_BYTES

SEARCH_SCRATCH = ScratchLayout(extends=INITIAL_SCRATCH)
_BOUNDS = SEARCH_SCRATCH.reserve_region(
    "the latest trials' bounds", _STORED_BOUND_COUNT * _BOUND_BYTES
)
_RANGES = SEARCH_SCRATCH.reserve_region("the waiting ranges", _MAX_RANGES * _RANGE_BYTES)


@jit_inline
def _evaluate_bound(bound: Bound, is_swapped: float, slope: float) -> float:
    """Return the root of a bound at a slope, in a form that holds for either order of the axes."""
    run, rise = (1.0, slope) if bound.is_swapped == is_swapped else (slope, 1.0)
    slope_delta = rise - bound.slope * run
    variance = (
        run * (bound.chi2 * run + 2.0 * slope_delta * bound.kee)
        + slope_delta * slope_delta * bound.mee
    )
    return (bound.chi2 * run - slope_delta * bound.xe) / sqrt(variance)


@jit_function
def _compute_lower_bound(scratch: Address, evaluation_count: int, slope_range: _Range) -> float:
    """Return a lower bound on χ² over a range. Each bound is 0 within it, or least at an end."""
    lower_bound = slope_range.lower_bound
    for k in range(min(evaluation_count, _STORED_BOUND_COUNT)):
        bound = load_record(NO_BOUND, scratch + _BOUNDS + k * _BOUND_BYTES, FLOAT64_BYTES, True)
        at_low = _evaluate_bound(bound, slope_range.is_swapped, slope_range.low)
        at_high = _evaluate_bound(bound, slope_range.is_swapped, slope_range.high)
        if at_low * at_high > 0.0:
            lower_bound = max(lower_bound, min(at_low * at_low, at_high * at_high))
    return lower_bound


@jit_function
def _push_range(scratch: Address, count: int, evaluation_count: int, slope_range: _Range) -> int:
    """Add a range, to be tried at its slope if that is inside, and return the number waiting."""
    if not slope_range.low < slope_range.high:
        return count
    if not slope_range.low < slope_range.slope < slope_range.high or slope_range.slope == 0.0:
        slope_range = replace_field(
            slope_range,
            "slope",
            slope_range.low + _SPLIT_FRACTION * (slope_range.high - slope_range.low),
        )
    slope_range = replace_field(
        slope_range, "lower_bound", _compute_lower_bound(scratch, evaluation_count, slope_range)
    )
    store_record(scratch + _RANGES + count * _RANGE_BYTES, FLOAT64_BYTES, slope_range, True)
    return count + 1


@jit_inline
def _pop_lowest_range(scratch: Address, count: int) -> _Range:
    ranges = scratch + _RANGES
    best = ranges
    for address in range(ranges, ranges + count * _RANGE_BYTES, _RANGE_BYTES):
        if cast_float64_pointer(address)[0] <= cast_float64_pointer(best)[0]:
            best = address
    lowest = load_record(_NO_RANGE, best, FLOAT64_BYTES, True)
    last = load_record(_NO_RANGE, ranges + (count - 1) * _RANGE_BYTES, FLOAT64_BYTES, True)
    store_record(best, FLOAT64_BYTES, last, True)
    return lowest


@jit_inline
def _store_bound(scratch: Address, evaluation_count: int, bound: Bound) -> int:
    store_record(
        scratch + _BOUNDS + evaluation_count % _STORED_BOUND_COUNT * _BOUND_BYTES,
        FLOAT64_BYTES,
        bound,
        True,
    )
    return evaluation_count + 1


@jit_function
def _compute_smoothed_bound(problem: Problem, start: State, slope_range: _Range) -> Bound:
    """Return a lower bound across the poles of χ², since extra variance can only reduce χ²."""
    is_swapped = slope_range.is_swapped != 0.0
    smoothing = (
        _SMOOTHING_FRACTION
        * (slope_range.high - slope_range.low)
        / (slope_range.slope if is_swapped else 1.0)
    )
    problem = replace_field(problem, "scatter", problem.scatter + smoothing * smoothing)
    return evaluate_objective(
        problem, swap_axes(start) if is_swapped else start, is_swapped, slope_range.slope
    ).bound


@jit_function
def find_minimum(problem: Problem, start: State) -> Evaluation:
    """Search from `start`, an initial state scaled so that the spreads and sigmas are near 1."""
    scratch = problem.context.scratch
    anchored = shift_to_origin(start) if problem.through_origin else start
    if anchored.sxx == 0.0 or compute_syy(anchored) == 0.0:  # exactly vertical or horizontal
        is_swapped = anchored.sxx == 0.0
        evaluation = evaluate_objective(
            problem, swap_axes(start) if is_swapped else start, is_swapped, 0.0
        )
        return set_outcome(
            evaluation, NO_DIRECTION if is_swapped and compute_syy(anchored) == 0.0 else OK, 0.0
        )
    best = make_failed_evaluation(NOT_CONVERGED, start)
    upper_bound = inf  # the global minimum is no higher
    evaluation_count = 0
    steep = _Range(
        lower_bound=0.0, is_swapped=1.0, low=-1.0, high=1.0, slope=nan, smoothed_splits=0.0
    )
    shallow = _Range(
        lower_bound=0.0,
        is_swapped=0.0,
        low=-1.0,
        high=1.0,
        slope=anchored.slope,
        smoothed_splits=0.0,
    )
    count = _push_range(scratch, 0, 0, steep)
    count = _push_range(scratch, count, 0, shallow)
    while count and evaluation_count < _MAX_EVALUATIONS and count + 2 < _MAX_RANGES:
        slope_range = _pop_lowest_range(scratch, count)
        count -= 1
        if _compute_lower_bound(scratch, evaluation_count, slope_range) >= upper_bound:
            continue
        if slope_range.smoothed_splits:
            evaluation_count = _store_bound(
                scratch, evaluation_count, _compute_smoothed_bound(problem, start, slope_range)
            )
            remaining = replace_field(
                replace_field(slope_range, "slope", nan),
                "smoothed_splits",
                slope_range.smoothed_splits - 1.0,
            )
            count = _push_range(
                scratch,
                count,
                evaluation_count,
                replace_field(remaining, "high", slope_range.slope),
            )
            count = _push_range(
                scratch, count, evaluation_count, replace_field(remaining, "low", slope_range.slope)
            )
            continue
        is_swapped = slope_range.is_swapped != 0.0
        evaluation = evaluate_objective(
            problem, swap_axes(start) if is_swapped else start, is_swapped, slope_range.slope
        )
        if not evaluation.chi2 < inf:
            return set_outcome(best, NOT_CONVERGED, nan)
        upper_bound = min(
            _UPPER_BOUND_FACTOR * evaluation.chi2 + _ROUNDING * compute_syy(evaluation.state),
            upper_bound,
        )
        evaluation_count = _store_bound(scratch, evaluation_count, evaluation.bound)
        below = above = nan  # the slopes to try next, on either side
        smoothed_splits = 0.0
        # Newton's steps would only creep.
        if evaluation.radius < _MIN_RELATIVE_RADIUS * (slope_range.high - slope_range.low):
            smoothed_splits = _SMOOTHED_SPLITS
            evaluation_count = _store_bound(
                scratch, evaluation_count, _compute_smoothed_bound(problem, start, slope_range)
            )
        elif evaluation.curvature > 0.0:
            below = above = slope_range.slope + evaluation.descent / evaluation.curvature
        left = max(slope_range.slope - evaluation.radius, slope_range.low)
        right = min(slope_range.slope + evaluation.radius, slope_range.high)
        if (
            _compute_lower_bound(
                scratch,
                evaluation_count,
                _Range(slope_range.lower_bound, slope_range.is_swapped, left, right, nan, 0.0),
            )
            < upper_bound
        ):
            overlap = _OVERLAP * (right - left)
            result = minimize_newton(problem, evaluation, left - overlap, right + overlap)
            if result.status != NOT_CONVERGED and result.chi2 < best.chi2:
                best = result
                upper_bound = min(result.chi2, upper_bound)
                below = left - _NEIGHBOR_FRACTION * evaluation.radius
                above = right + _NEIGHBOR_FRACTION * evaluation.radius
        lower = _Range(
            slope_range.lower_bound,
            slope_range.is_swapped,
            slope_range.low,
            left,
            below,
            smoothed_splits,
        )
        upper = _Range(
            slope_range.lower_bound,
            slope_range.is_swapped,
            right,
            slope_range.high,
            above,
            smoothed_splits,
        )
        count = _push_range(scratch, count, evaluation_count, lower)
        count = _push_range(scratch, count, evaluation_count, upper)
    return set_outcome(best, NOT_CONVERGED, nan) if count else best
