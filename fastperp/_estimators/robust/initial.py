"""The initial estimate: the fit of a subset of the sample that contains no outlier.

The subset starts as the half that is nearest to the repeated-median line. It grows by forward
search (Hadi and Simonoff, JASA 88, 1993): the next subset holds every point whose studentized
prediction residual is not significant. The search is then repeated with a sigma that is linear in
the position along the line, and a likelihood-ratio test chooses between the two results.
"""

from math import exp, inf, log, sqrt
from typing import NamedTuple

from ..._core.elementary import log2
from ..._core.line import LineNormal, compute_normal
from ..._core.primitives import FloatOrVector, replace_field, select_max, select_min
from ..._core.solve import EPS, VERTICAL, FitOptions, count_dof, solve_slope
from ..._core.state import (
    EMPTY,
    State,
    assume_unit_scales,
    replace_centroid,
    shift_to_origin,
    two_sum,
)
from ..._core.sums import (
    ZERO_SUMS,
    add_point,
    center_sums,
    is_x_well_conditioned,
    subtract_reference,
)
from ..._jit.compiler import jit_function, jit_inline
from ..._jit.scratch import ScratchLayout
from ..selection import select_kth
from .median_line import MEDIAN_SCRATCH, SampleLine, compute_distance, fit_median_line
from .resolution import compute_row_spacing
from .sample import COLUMN_BYTES, ROOT_WEIGHTS, WORKSPACE, XS, YS, Sample, get_column

RELATIVE_ROUNDING = 16.0 * EPS  # a distance below this fraction of the spread counts as 0
_OUTLIER_DEVIATE = 3.5  # a normal point exceeds it with a probability of 0.0005
_MAX_STEPS = 20
_MIN_LIKELIHOOD_RATIO = 3.84  # the 5% point of χ² with one degree of freedom
_MIN_PROFILE_POINTS = 16
_PROFILE_STEPS = 10
_PROFILE_CLIP = 2.0  # in standard deviations
_MAX_PROFILE_DISTANCE = 10.0
_PROFILE_SHRINKAGE = 4.0  # in points
_MAX_SIGMA_DECREASE = 3.0  # in one step, at either end of the line, which keeps sigma positive

INITIAL_SCRATCH = ScratchLayout(extends=MEDIAN_SCRATCH)
_IS_KEPT = INITIAL_SCRATCH.reserve_region("subset flags", COLUMN_BYTES)


class SigmaProfile(NamedTuple):
    """A point's relative sigma is offset + x_gradient*x + y_gradient*y, within the two limits."""

    offset: float
    x_gradient: float
    y_gradient: float
    minimum: float
    maximum: float


CONSTANT_PROFILE = SigmaProfile(1.0, 0.0, 0.0, 1.0, 1.0)


class InitialEstimate(NamedTuple):
    state: State
    scale: float  # of the weighted distances
    min_scale: float
    profile: SigmaProfile  # for offsets from the state's centroid


class _SubsetFit(NamedTuple):
    state: State  # in the sample's coordinates
    anchored: State
    line: SampleLine
    tangent: LineNormal  # a point's position along the line is tangent.x*x + tangent.y*y
    variance: float
    has_line: bool


@jit_inline
def evaluate_profile(profile: SigmaProfile, x: FloatOrVector, y: FloatOrVector) -> FloatOrVector:
    sigma = profile.offset + profile.x_gradient * x + profile.y_gradient * y
    return select_min(select_max(sigma, profile.minimum), profile.maximum)


@jit_inline
def shift_profile(profile: SigmaProfile, dx: float, dy: float) -> SigmaProfile:
    """Return the same profile, for offsets from a point that is (dx, dy) further on."""
    offset = profile.offset + profile.x_gradient * dx + profile.y_gradient * dy
    return replace_field(profile, "offset", offset)


@jit_inline
def _get_root_weight(sample: Sample, profile: SigmaProfile, index: int) -> float:
    x, y = get_column(sample, XS)[index], get_column(sample, YS)[index]
    return get_column(sample, ROOT_WEIGHTS)[index] / evaluate_profile(profile, x, y)


@jit_inline
def _compute_position(sample: Sample, fit: _SubsetFit, index: int) -> float:
    dx = get_column(sample, XS)[index] - fit.anchored.x
    dy = get_column(sample, YS)[index] - fit.anchored.y
    return fit.tangent.x * dx + fit.tangent.y * dy


@jit_inline
def compute_position_ss(state: State, tangent: LineNormal) -> float:
    """Return the weighted sum of squares of the positions along a line."""
    return (tangent.x + tangent.y * state.slope) ** 2 * state.sxx + tangent.y**2 * state.rss


@jit_inline
def _compute_critical_square(count: float, options: FitOptions) -> float:
    """Approximate the square of Student's t at the tail probability of `_OUTLIER_DEVIATE`."""
    dof = max(count_dof(count, options), 1.0)
    return dof * (exp(_OUTLIER_DEVIATE**2 / dof) - 1.0)


@jit_inline
def _compute_min_scale(sample: Sample, normal: LineNormal) -> float:
    """Rounded points lie on a line by accident, so half the grid spacing bounds the scale."""
    spacing = compute_row_spacing(normal, sample.x_resolution, sample.y_resolution)
    x_extent = max(sample.x_mad, sample.x_resolution.nearest)
    y_extent = max(sample.y_mad, sample.y_resolution.nearest)
    rounding = RELATIVE_ROUNDING * (abs(normal.x) * x_extent + abs(normal.y) * y_extent)
    return max(max(0.5 * spacing, rounding) * sample.root_weight, 2.0**-300)


@jit_function
def _select_first_subset(sample: Sample, line: SampleLine, options: FitOptions) -> None:
    """Keep the points that are not outliers relative to the nearest half."""
    squares = get_column(sample, WORKSPACE)
    is_kept = get_column(sample, _IS_KEPT)
    for i in range(sample.size):
        distance = compute_distance(sample, line, i) * get_column(sample, ROOT_WEIGHTS)[i]
        squares[i] = is_kept[i] = distance * distance
    # One degree of freedom is often tiny by chance, so the half has at least two if it can.
    half = min(max(sample.size // 2 + 1, 4), max(sample.size - 1, 2))
    median = select_kth(sample.scratch + WORKSPACE, sample.size, half - 1)
    total = half * median
    for i in range(sample.size):
        total -= max(median - squares[i], 0.0)
    variance = max(
        total / max(count_dof(half, options), 1), _compute_min_scale(sample, line.normal) ** 2
    )
    limit = _compute_critical_square(half, options) * variance if sample.size > 3 else inf
    for i in range(sample.size):
        is_kept[i] = 0.0 if is_kept[i] > limit else 1.0


@jit_function
def _fit_subset(sample: Sample, profile: SigmaProfile, options: FitOptions) -> _SubsetFit:
    state = sample.origin
    state = replace_centroid(state, 0.0, 0.0, 0.0, 0.0)
    for _ in range(3):  # a repeat uses the result as its reference line, after cancellation
        reference = state
        sums = ZERO_SUMS
        count = 0.0
        for i in range(sample.size):
            if get_column(sample, _IS_KEPT)[i]:
                x, y = get_column(sample, XS)[i], get_column(sample, YS)[i]
                dx, dy = subtract_reference(assume_unit_scales(reference), x, y, 0.0, 0.0)
                weight = _get_root_weight(sample, profile, i) ** 2
                sums = add_point(sums, weight, dx, dy - reference.slope * dx)
                count += 1.0
        state = center_sums(sums, reference, count, 0.0)
        if sums.rr < state.rss / sqrt(EPS) and is_x_well_conditioned(sums, state):
            break

    origin = sample.origin
    anchored = state
    if options.through_origin:
        absolute = replace_centroid(state, state.x + origin.x, state.y + origin.y, 0.0, 0.0)
        anchored = replace_centroid(shift_to_origin(absolute), -origin.x, -origin.y, 0.0, 0.0)
    solution = solve_slope(anchored, options)
    normal = compute_normal(solution.slope, solution.p2, solution.q2)
    return _SubsetFit(
        state=state,
        anchored=anchored,
        line=SampleLine(normal, normal.y * anchored.y - normal.x * anchored.x),
        tangent=LineNormal(solution.q2 * normal.y, solution.p2 * normal.x),
        variance=solution.chi2 / max(count_dof(state.n, options), 1.0),
        has_line=solution.status <= VERTICAL,
    )


@jit_function
def _update_subset(
    sample: Sample, fit: _SubsetFit, profile: SigmaProfile, options: FitOptions
) -> bool:
    """Keep the points with insignificant prediction residuals. Return whether any flag changed."""
    variance = max(fit.variance, _compute_min_scale(sample, fit.line.normal) ** 2)
    limit = _compute_critical_square(fit.state.n, options) * variance
    mean_leverage = 0.0 if options.through_origin else 1.0 / fit.state.weight
    position_ss = compute_position_ss(fit.anchored, fit.tangent)
    is_kept = get_column(sample, _IS_KEPT)
    has_changed = False
    for i in range(sample.size):
        leverage = mean_leverage + _compute_position(sample, fit, i) ** 2 / position_ss
        relative_variance = _get_root_weight(sample, profile, i) ** -2 + leverage
        flag = 1.0 * (compute_distance(sample, fit.line, i) ** 2 <= limit * relative_variance)
        has_changed |= flag != is_kept[i]
        is_kept[i] = flag
    return has_changed


@jit_function
def _regress_distances(
    sample: Sample, fit: _SubsetFit, profile: SigmaProfile
) -> tuple[State, float, float]:
    """Regress the absolute distances on position. Also return the range of the positions.

    Clipping stops outliers in the subset from raising sigma, and lets good points that are just
    outside the subset do so.
    """
    sums = ZERO_SUMS
    low, high = inf, -inf
    for i in range(sample.size):
        root_weight = _get_root_weight(sample, profile, i)
        sigma = sqrt(fit.variance) / root_weight
        distance = abs(compute_distance(sample, fit.line, i))
        if get_column(sample, _IS_KEPT)[i] or distance < _MAX_PROFILE_DISTANCE * sigma:
            position = _compute_position(sample, fit, i)
            sums = add_point(sums, root_weight**2, position, min(distance, _PROFILE_CLIP * sigma))
            low, high = min(low, position), max(high, position)
    return center_sums(sums, EMPTY, fit.state.n, 0.0), low, high


@jit_inline
def _can_estimate_profile(sample: Sample, fit: _SubsetFit) -> bool:
    """Given sigmas already describe how the scatter varies, and rounding hides it."""
    y_rounding = 0.5 * fit.line.normal.y * sample.y_resolution.step
    has_scatter = fit.variance > max(_compute_min_scale(sample, fit.line.normal), y_rounding) ** 2
    return has_scatter and not sample.is_weighted and sample.size >= _MIN_PROFILE_POINTS


@jit_function
def _compute_likelihood_ratio(
    sample: Sample, fit: _SubsetFit, profile: SigmaProfile, options: FitOptions
) -> float:
    """Return twice the log-likelihood that `profile` gains on the subset, over a constant sigma."""
    log_weight_sum = 0.0
    for i in range(sample.size):
        if get_column(sample, _IS_KEPT)[i]:
            log_weight_sum += 2.0 * log2(_get_root_weight(sample, profile, i))
    constant_variance = _fit_subset(sample, CONSTANT_PROFILE, options).variance
    return fit.state.n * log(constant_variance / fit.variance) + log(2.0) * log_weight_sum


@jit_function
def _update_profile(sample: Sample, fit: _SubsetFit, profile: SigmaProfile) -> SigmaProfile:
    """Take one reweighted step (Davidian and Carroll, JASA 82, 1987). Sigma is 1 at the median."""
    regression, low, high = _regress_distances(sample, fit, profile)
    at_low = regression.y + regression.slope * (low - regression.x)
    at_high = regression.y + regression.slope * (high - regression.x)
    min_ratio = profile.minimum / profile.maximum / _MAX_SIGMA_DECREASE
    at_low, at_high = max(at_low, min_ratio * at_high), max(at_high, min_ratio * at_low)
    # The smallest sigma rests on few points and gives the largest weights, so it is shrunk upward.
    shrinkage = _PROFILE_SHRINKAGE * regression.y / regression.n
    at_low, at_high = at_low + shrinkage, at_high + shrinkage
    gradient = (at_high - at_low) / (high - low)
    median_position = -(fit.tangent.x * fit.anchored.x + fit.tangent.y * fit.anchored.y)
    at_median = at_low + gradient * (min(max(median_position, low), high) - low)
    return SigmaProfile(
        offset=(at_low + gradient * (median_position - low)) / at_median,
        x_gradient=gradient * fit.tangent.x / at_median,
        y_gradient=gradient * fit.tangent.y / at_median,
        minimum=min(at_low, at_high) / at_median,
        maximum=2.0 * max(at_low, at_high) / at_median,  # limits extrapolation toward outliers
    )


@jit_function
def estimate_initial_line(sample: Sample, options: FitOptions) -> InitialEstimate:
    _select_first_subset(sample, fit_median_line(sample, options), options)
    profile = CONSTANT_PROFILE
    fit = _fit_subset(sample, profile, options)
    if not fit.has_line:  # the subset is one repeated point, so only the others give a direction
        for i in range(sample.size):
            get_column(sample, _IS_KEPT)[i] = 1.0
        fit = _fit_subset(sample, profile, options)
    for _ in range(_MAX_STEPS):
        if not (fit.has_line and _update_subset(sample, fit, profile, options)):
            break
        fit = _fit_subset(sample, profile, options)

    if _can_estimate_profile(sample, fit):
        varying_fit, varying = fit, profile
        for _ in range(_PROFILE_STEPS):
            varying = _update_profile(sample, varying_fit, varying)
            _update_subset(sample, _fit_subset(sample, varying, options), varying, options)
            varying_fit = _fit_subset(sample, varying, options)
        if _compute_likelihood_ratio(sample, varying_fit, varying, options) > _MIN_LIKELIHOOD_RATIO:
            fit, profile = varying_fit, varying

    min_scale = _compute_min_scale(sample, fit.line.normal)
    x, x_low = two_sum(sample.origin.x, fit.state.x)
    y, y_low = two_sum(sample.origin.y, fit.state.y)
    return InitialEstimate(
        state=replace_centroid(fit.state, x, y, x_low, y_low),
        scale=max(sqrt(fit.variance), min_scale),
        min_scale=min_scale,
        profile=shift_profile(profile, fit.state.x, fit.state.y),
    )
