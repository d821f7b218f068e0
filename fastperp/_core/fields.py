"""The fields of a fit that follow from its state and its `Line`."""

from math import inf, nan, nextafter, pi
from typing import NamedTuple

from .decorators import portable_inline
from .elementary import compute_hypot
from .line import Line, VarianceCorrection, compute_line_statistics
from .primitives import (
    BoolOrMask,
    FloatOrVector,
    atan,
    broadcast_like,
    reduce_any,
    replace_field,
    select,
    select_max,
)
from .solve import VERTICAL, FitOptions, swap_for_refit, swap_options
from .state import State

_MIN_ANGLE = nextafter(-pi / 2, 0)


class DerivedFields(NamedTuple):
    """The anchor is the point that the line is constrained through, as a double-double."""

    n: FloatOrVector
    dof: FloatOrVector
    residual_dof: FloatOrVector
    reduced_chi2: FloatOrVector
    intercept_se: FloatOrVector
    slope_variance: FloatOrVector
    covariance: FloatOrVector  # of the slope and the intercept
    intercept_variance: FloatOrVector
    centroid_x: FloatOrVector
    centroid_y: FloatOrVector
    anchor_x: FloatOrVector
    anchor_y: FloatOrVector
    anchor_x_low: FloatOrVector
    anchor_y_low: FloatOrVector
    min_variance_x: FloatOrVector


class NormalFields(NamedTuple):
    """The line x*cos(θ) + y*sin(θ) = rho, where θ = angle + normal_sign*π/2."""

    angle_se: FloatOrVector
    theta_variance: FloatOrVector
    normal_sign: FloatOrVector
    rho: FloatOrVector
    rho_variance: FloatOrVector
    theta_rho_covariance: FloatOrVector


@portable_inline
def compute_angle(slope: FloatOrVector) -> FloatOrVector:
    """Return the angle from the x axis, in (-π/2, π/2]."""
    return select_max(_MIN_ANGLE, atan(slope))


@portable_inline
def compute_theta(angle: FloatOrVector, normal_sign: FloatOrVector) -> FloatOrVector:
    """Return the angle of the normal, in (-π, π]."""
    return select_max(2.0 * _MIN_ANGLE, angle + normal_sign * (0.5 * pi))


@portable_inline
def compute_prediction_se(
    min_prediction_se: FloatOrVector, slope_se: FloatOrVector, x_offset: FloatOrVector
) -> FloatOrVector:
    """Return the standard error of the fitted value, `x_offset` from where it is smallest."""
    return compute_hypot(x_offset * slope_se, min_prediction_se)


@portable_inline
def derive_fields(
    state: State, line: Line, correction: VarianceCorrection, options: FitOptions
) -> DerivedFields:
    has_centroid = (state.n > 0.0) & (state.invalid_count == 0.0)
    anchor_factor = 0.0 if options.through_origin else 1.0
    anchor_x = state.x * anchor_factor / state.x_scale
    min_variance_x = anchor_x + line.min_variance_offset
    intercept_se = compute_prediction_se(line.min_prediction_se, line.slope_se, min_variance_x)
    slope_variance = line.slope_se * line.slope_se
    residual_dof = select(correction.residual_dof > 0.0, correction.residual_dof, nan)
    return DerivedFields(
        n=state.n + state.invalid_count,
        dof=select_max(correction.dof, 0.0),
        residual_dof=residual_dof,
        reduced_chi2=line.chi2 / residual_dof,
        intercept_se=intercept_se,
        slope_variance=slope_variance,
        covariance=select(
            line.slope_se < inf, 0.0 - min_variance_x * line.slope_se * line.slope_se, nan
        ),
        intercept_variance=intercept_se * intercept_se,
        centroid_x=select(has_centroid, state.x / state.x_scale, nan),
        centroid_y=select(has_centroid, state.y / state.y_scale, nan),
        anchor_x=anchor_x,
        anchor_y=state.y * anchor_factor / state.y_scale,
        anchor_x_low=state.x_low * anchor_factor / state.x_scale,
        anchor_y_low=state.y_low * anchor_factor / state.y_scale,
        min_variance_x=min_variance_x,
    )


@portable_inline
def compute_swapped_line(state: State, options: FitOptions, correction: VarianceCorrection) -> Line:
    """Return the line of x on y, which describes the errors of a vertical line."""
    correction = replace_field(correction, "min_variance_offset", broadcast_like(state.n, 0.0))
    return compute_line_statistics(
        swap_for_refit(state, options), swap_options(options), correction
    )


@portable_inline
def derive_normal_fields(
    derived: DerivedFields, line: Line, swapped: Line, uses_swapped: BoolOrMask
) -> NormalFields:
    """Return the normal form. Where `uses_swapped`, its variances come from the fit of x on y."""
    is_vertical = abs(line.slope) == inf
    cosine = 1.0 / compute_hypot(broadcast_like(line.slope, 1.0), line.slope)
    sine = select(is_vertical, 1.0, line.slope * cosine)
    # The cosine of the angle from the abscissa of whichever line gives the errors.
    projection = select(uses_swapped, sine, cosine)
    angle_se = select(uses_swapped, swapped.slope_se, line.slope_se) * projection * projection
    offset_se = select(uses_swapped, swapped.min_prediction_se, line.min_prediction_se) * projection
    shift = select(uses_swapped, swapped.min_variance_offset, line.min_variance_offset) / projection

    distance = (cosine * derived.anchor_y - sine * derived.anchor_x) + (
        cosine * derived.anchor_y_low - sine * derived.anchor_x_low
    )
    sign = select(distance < 0.0, -1.0, 1.0)
    # dρ/dθ, for a rotation about the point at which the offset and the angle are uncorrelated.
    rho_gradient = -sign * (cosine * derived.anchor_x + sine * derived.anchor_y + shift)
    rotation_se = rho_gradient * angle_se
    return NormalFields(
        angle_se=angle_se,
        theta_variance=angle_se * angle_se,
        normal_sign=sign,
        rho=abs(distance),
        rho_variance=offset_se * offset_se + rotation_se * rotation_se,
        theta_rho_covariance=rotation_se * angle_se,
    )


@portable_inline
def compute_normal_fields(
    state: State,
    line: Line,
    derived: DerivedFields,
    options: FitOptions,
    correction: VarianceCorrection,
) -> NormalFields:
    """Apply `derive_normal_fields` to a closed-form line."""
    is_vertical = line.status == VERTICAL
    swapped = line
    if reduce_any(is_vertical):
        swapped = compute_swapped_line(state, options, correction)
    return derive_normal_fields(derived, line, swapped, is_vertical)


FIELD_NAMES = (*Line._fields, *DerivedFields._fields, *NormalFields._fields)
