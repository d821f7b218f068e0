"""A solved line with its standard errors, in the data's units."""

from math import inf, nan
from typing import NamedTuple

from .decorators import portable_function, portable_inline
from .primitives import (
    FloatOrVector,
    broadcast_like,
    replace_field,
    select,
    select_max,
    select_min,
    sqrt,
)
from .solve import (
    OK,
    OLS,
    RMA,
    VERTICAL,
    FitOptions,
    count_dof,
    get_significant_rss,
    is_usable,
    shift_to_anchor,
    solve_slope,
)
from .state import MIN_SXX, State, compute_syy


class Line(NamedTuple):
    """A fitted line in the data's units.

    The variance of the fitted value at x is min_prediction_se² + (x - anchor -
    min_variance_offset)² * slope_se², where the anchor is the centroid or the origin.
    `metric_angle_se` is the standard error of the angle after y is divided by `sigma_ratio`; an
    infinite ratio means that the slope's interval is symmetric. `correlation_t` is the t statistic
    of the test of zero correlation.
    """

    slope: FloatOrVector
    intercept: FloatOrVector
    slope_se: FloatOrVector
    r: FloatOrVector
    status: FloatOrVector
    chi2: FloatOrVector
    min_prediction_se: FloatOrVector
    min_variance_offset: FloatOrVector
    metric_angle_se: FloatOrVector
    sigma_ratio: FloatOrVector
    correlation_t: FloatOrVector


NAN_LINE = Line._make([nan] * len(Line._fields))


class VarianceCorrection(NamedTuple):
    """How the standard errors differ from those of independent points without decay."""

    dof: FloatOrVector  # of Student's t
    residual_dof: FloatOrVector  # the divisor of chi2 in the residual variance
    slope_factor: FloatOrVector  # of the slope's standard error
    prediction_factor: FloatOrVector  # of `min_prediction_se`
    min_variance_offset: FloatOrVector


class LineNormal(NamedTuple):
    """A line's distance from a point is y*dy - x*dx, for its offset from a point on the line."""

    x: FloatOrVector
    y: FloatOrVector


@portable_inline
def compute_normal(slope: FloatOrVector, p2: FloatOrVector, q2: FloatOrVector) -> LineNormal:
    is_vertical = abs(slope) == inf
    y = 1.0 / sqrt(select(is_vertical, p2, q2 + slope * p2 * slope))
    return LineNormal(x=select(is_vertical, y, slope * y), y=select(is_vertical, 0.0, y))


@portable_inline
def make_iid_correction(state: State, options: FitOptions) -> VarianceCorrection:
    dof = count_dof(state.n, options)
    one = broadcast_like(dof, 1.0)
    return VarianceCorrection(
        dof=dof,
        residual_dof=dof,
        slope_factor=one,
        prediction_factor=one,
        min_variance_offset=broadcast_like(dof, 0),
    )


@portable_inline
def make_failed_line(status: float) -> Line:
    return replace_field(NAN_LINE, "status", status)


@portable_inline
def unscale_slope(slope: FloatOrVector, state: State) -> FloatOrVector:
    """Return the slope in the data's units. Adding 0 turns -0 into 0."""
    ratio = state.x_scale / state.y_scale
    return select(ratio == 1.0, slope + 0.0, select(slope == 0.0, 0.0, slope * ratio))


@portable_inline
def compute_intercept(slope: FloatOrVector, state: State) -> FloatOrVector:
    """Return the intercept in the data's units, from a scaled slope."""
    intercept = (state.y - slope * state.x) + (state.y_low - slope * state.x_low)
    return select(abs(slope) < inf, intercept / state.y_scale, nan)


@portable_inline
def compute_correlation(state: State) -> FloatOrVector:
    """Return the weighted correlation, or NaN if x or y is constant."""
    r = select_min(1.0, select_max(-1.0, state.slope * sqrt(state.sxx / compute_syy(state))))
    return select(state.sxx > MIN_SXX, r, nan)


@portable_inline
def compute_residual_sd(
    chi2: FloatOrVector, dof: FloatOrVector, known_sd: FloatOrVector, absolute: bool
) -> FloatOrVector:
    """Return the standard deviation at weight 1: `known_sd` if `absolute`, or else its estimate.

    `dof` is NaN if there is no line. A known sigma needs no degrees of freedom.
    """
    if absolute:
        return select(dof == dof, known_sd, nan)
    return select(dof > 0.0, sqrt(chi2 / dof), nan)


@portable_inline
def compute_correlation_t(state: State, dof: FloatOrVector, absolute: bool) -> FloatOrVector:
    """Return the least-squares slope divided by its standard error."""
    residual_sd = compute_residual_sd(
        get_significant_rss(state), dof, state.y_scale * state.weight_scale, absolute
    )
    is_horizontal = (state.slope == 0.0) & (dof > 0.0)
    correlation_t = select(is_horizontal, 0.0, state.slope * sqrt(state.sxx) / residual_sd)
    return select(state.sxx > MIN_SXX, correlation_t, nan)


@portable_inline
def compute_line_statistics(
    centered: State, options: FitOptions, correction: VarianceCorrection
) -> Line:
    """Return the line and its standard errors."""
    state = shift_to_anchor(centered, options)
    solution = solve_slope(state, options)
    exists = abs(solution.slope) <= inf  # not NaN; this avoids computing the status
    dof = select(exists, select(correction.dof > 0.0, correction.residual_dof, 0.0), nan)
    known_sd = solution.residual_scale * state.weight_scale
    residual_sd = compute_residual_sd(solution.chi2, dof, known_sd, options.absolute_sigma)
    # A vertical residual's relative variance.
    residual_variance_factor = solution.q2 + solution.slope * solution.p2 * solution.slope
    root = sqrt(solution.major_eigenvalue)
    if options.method == OLS:  # residual_sd / root, with one square root in place of two
        scaled_angle_se = compute_residual_sd(
            solution.chi2, dof * state.sxx, known_sd / root, options.absolute_sigma
        )
    elif options.linearized:
        scaled_angle_se = residual_sd / root
    elif options.method == RMA:
        scaled_angle_se = residual_sd * root / (state.sxx * residual_variance_factor)
    else:
        scaled_angle_se = residual_sd * root / solution.eigengap
    scaled_angle_se *= correction.slope_factor
    slope_se = scaled_angle_se
    if options.method != OLS:
        slope_se = select(
            solution.status == VERTICAL,
            inf * (residual_sd + 1.0),
            scaled_angle_se * residual_variance_factor,
        )
    min_prediction_se = (
        residual_sd * correction.prediction_factor * sqrt(residual_variance_factor / state.weight)
    )
    if options.through_origin:
        min_prediction_se *= 0.0
    # Only least squares attributes all residual variance to sigma, so only its test uses it.
    # The test is always centered, as `r` is.
    correlation_t = compute_correlation_t(
        centered,
        dof - 1.0 * options.through_origin,
        options.absolute_sigma and options.method == OLS,
    )
    return Line(
        slope=unscale_slope(solution.slope, state),
        intercept=compute_intercept(solution.slope, state),
        slope_se=unscale_slope(slope_se, state),
        r=select(is_usable(centered, options), compute_correlation(centered), nan),
        status=solution.status,
        chi2=select(
            exists,
            solution.chi2
            / solution.residual_scale
            / state.weight_scale
            / solution.residual_scale
            / state.weight_scale,
            nan,
        ),
        min_prediction_se=select(solution.status == OK, min_prediction_se / state.y_scale, nan),
        min_variance_offset=correction.min_variance_offset,
        metric_angle_se=scaled_angle_se * sqrt(solution.p2 * solution.q2),
        sigma_ratio=broadcast_like(root, inf)
        if options.linearized
        else unscale_slope(sqrt(solution.q2 / solution.p2), state),
        correlation_t=correlation_t / correction.slope_factor,
    )


@portable_function
def compute_line(state: State, options: FitOptions) -> Line:
    """Call `compute_line_statistics` for independent points, without inlining it."""
    return compute_line_statistics(state, options, make_iid_correction(state, options))
