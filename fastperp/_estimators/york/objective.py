"""York's objective at one slope, and Newton's method from there."""

from math import inf, nan
from typing import NamedTuple

from ..._core.primitives import replace_field, select_max, sqrt
from ..._core.solve import EPS, NO_DIRECTION, NOT_CONVERGED, OK
from ..._core.state import State, replace_centroid, swap_axes
from ..._core.sums import ShiftedSums, center_sums
from ..._jit.compiler import jit_function, jit_inline
from ..._jit.memory import FLOAT64_BYTES, cast_float64_pointer, load_record
from ..passes import MAXIMUM_INDEX, SeriesContext, is_complete
from .sums import ZERO_PASS_SUMS, PassParameters, evaluate_pass

_RADIUS_FACTOR = 0.1  # over this many times √v/σx of slope, no v changes by more than about 20%
_MIN_RADIUS = 2.0**-24
_MAX_REFERENCE_UPDATES = 8
# A reference point is too far from the centroid beyond this fraction of a sum.
_MAX_OFFSET_FRACTION = 0.99
_MAX_ITERATIONS = 100
_MIN_CURVATURE = 1e-12  # a curvature this small beside the spread is rounding
_TOLERANCE = 1e-13


class Problem(NamedTuple):
    """One objective to minimise."""

    context: SeriesContext
    through_origin: bool
    skip: int  # a point to leave out, or -1
    scatter: float  # a variance that is added to each y's


class Bound(NamedTuple):
    """At a slope that is u more than this one, χ² ≥ (chi2 - u*xe)² / (chi2 + 2u*kee + u²*mee)."""

    is_swapped: float
    slope: float
    chi2: float
    xe: float
    kee: float
    mee: float


NO_BOUND = Bound._make([nan] * len(Bound._fields))


class Evaluation(NamedTuple):
    """The objective at one slope. Derivatives are of χ²/2, with the intercept at its best."""

    status: float
    is_swapped: bool
    slope: float
    state: State  # with York's weights, flipped like the slope
    chi2: float
    descent: float  # minus the first derivative
    curvature: float  # the second
    spread: float  # York's weighted sum of squares of the adjusted x
    min_variance_offset: float  # their weighted mean, relative to the anchor
    coupling: float  # the mixed derivative by intercept and slope
    sigma_ratio: float  # the typical sigma_y over the typical sigma_x
    radius: float  # of the neighbourhood in which the weights hardly vary
    bound: Bound


@jit_inline
def make_anchor(state: State, slope: float, through_origin: bool) -> State:
    """Return a reference line of this slope, through the state's centroid or the origin."""
    if through_origin:
        state = replace_centroid(state, 0.0, 0.0, 0.0, 0.0)
    return replace_field(state, "slope", slope)


@jit_inline
def make_failed_evaluation(status: float, state: State) -> Evaluation:
    return Evaluation(
        status=status,
        is_swapped=False,
        slope=nan,
        state=state,
        chi2=inf,
        descent=nan,
        curvature=nan,
        spread=nan,
        min_variance_offset=nan,
        coupling=nan,
        sigma_ratio=nan,
        radius=nan,
        bound=NO_BOUND,
    )


@jit_inline
def set_outcome(evaluation: Evaluation, status: float, slope: float) -> Evaluation:
    return replace_field(replace_field(evaluation, "status", status), "slope", slope)


@jit_inline
def orient_axes(evaluation: Evaluation, is_swapped: bool) -> tuple[State, float]:
    """Return the evaluation's state and slope, for y on x or, if `is_swapped`, for x on y."""
    if evaluation.is_swapped == is_swapped:
        return evaluation.state, evaluation.slope
    return swap_axes(evaluation.state), 1.0 / evaluation.slope if evaluation.slope else inf


@jit_inline
def make_parameters(problem: Problem, estimate: State, is_swapped: bool) -> PassParameters:
    return PassParameters(
        is_swapped=1.0 * is_swapped,
        skip=float(problem.skip),
        is_complete_series=1.0 * is_complete(problem.context, estimate),
        scatter=problem.scatter,
    )


@jit_function
def evaluate_objective(
    problem: Problem, estimate: State, is_swapped: bool, slope: float
) -> Evaluation:
    """Evaluate about `estimate`, and repeat if that proves far from the centroid."""
    state = estimate
    for _ in range(_MAX_REFERENCE_UPDATES):
        reference = make_anchor(state, slope, problem.through_origin)
        pass_sums = evaluate_pass(
            problem.context, reference, make_parameters(problem, estimate, is_swapped)
        )
        sums = load_record(ZERO_PASS_SUMS, pass_sums, FLOAT64_BYTES, True)
        shifted_sums = ShiftedSums(w=sums.w, x=sums.x, r=sums.r, xx=sums.xx, xr=sums.xr, rr=sums.rr)
        state = center_sums(shifted_sums, reference, estimate.n, 0.0)
        far_in_x = sums.x * sums.x > _MAX_OFFSET_FRACTION * sums.w * sums.xx
        far_in_r = sums.r * sums.r > _MAX_OFFSET_FRACTION * sums.w * (sums.rr + EPS * EPS * sums.xx)
        if problem.through_origin or not (far_in_x or far_in_r):
            break
    inverse_weight = 0.0 if problem.through_origin else 1.0 / sums.w
    level = sums.r * inverse_weight  # the residuals are r minus their weighted mean
    chi2 = select_max(0.0, sums.rr - level * sums.r)
    xe = sums.xr - level * sums.x
    ke = sums.kr - level * sums.k
    kxe = sums.kxr - level * sums.kx
    kee = sums.krr - level * (2.0 * sums.kr - level * sums.k)
    kkee = sums.kkrr - level * (2.0 * sums.kkr - level * sums.kk)
    mee = sums.mrr - level * (2.0 * sums.mr - level * sums.m)
    adjusted = sums.x + ke
    coupling = sums.x + 2.0 * ke
    y_errors = select_max(sums.w - 2.0 * slope * sums.k + slope * slope * sums.m, 0.0)
    return Evaluation(
        status=OK,
        is_swapped=is_swapped,
        slope=slope,
        state=state,
        chi2=chi2,
        descent=xe + kee,
        curvature=sums.xx + 4.0 * (kxe + kkee) - mee - coupling * coupling * inverse_weight,
        spread=sums.xx + 2.0 * kxe + kkee - adjusted * adjusted * inverse_weight,
        min_variance_offset=ke * inverse_weight,
        coupling=coupling,
        sigma_ratio=sqrt(y_errors / sums.m),
        radius=max(
            _RADIUS_FACTOR / sqrt(cast_float64_pointer(pass_sums)[MAXIMUM_INDEX]), _MIN_RADIUS
        ),
        bound=Bound(is_swapped=1.0 * is_swapped, slope=slope, chi2=chi2, xe=xe, kee=kee, mee=mee),
    )


@jit_function
def minimize_newton(
    problem: Problem, evaluation: Evaluation, low: float, high: float
) -> Evaluation:
    """Return the minimum between two slopes, or NOT_CONVERGED if χ² is least at either end."""
    untried_low = low
    untried_high = high
    slope = evaluation.slope
    for _ in range(_MAX_ITERATIONS):
        step = evaluation.descent / evaluation.curvature
        noise = sqrt(evaluation.chi2 / evaluation.spread)
        if evaluation.curvature <= _MIN_CURVATURE * evaluation.spread:
            if abs(evaluation.descent) <= _TOLERANCE * noise * evaluation.spread:
                return set_outcome(evaluation, NO_DIRECTION, slope)
            step = inf * evaluation.descent
        elif abs(step) <= _TOLERANCE * (abs(slope) + noise) or high - low <= 4.0 * EPS * abs(slope):
            slope += step
            return set_outcome(evaluation, OK, slope if abs(slope) > 4.0 * EPS * noise else 0.0)
        if step > 0.0:
            low = slope
        else:
            high = slope
        if not (low < high and step == step):
            break
        slope += step
        if not low < slope < high:  # try the edge that was passed, or else bisect
            if step > 0.0 and high == untried_high:
                slope = high
                untried_high = nan
            elif step <= 0.0 and low == untried_low:
                slope = low
                untried_low = nan
            else:
                slope = 0.5 * (low + high)
        evaluation = evaluate_objective(problem, evaluation.state, evaluation.is_swapped, slope)
    return set_outcome(evaluation, NOT_CONVERGED, slope)
