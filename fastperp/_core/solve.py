"""From a state to a line. One solver serves every method.

A method is a pair (p, q), the relative errors of x and y: it minimises
Σ w e² / (q² + b²p²), with e the vertical residual and b the slope. Least squares has p = 0, the
perpendicular fit p = q, Deming's q/p = √ratio, and the reduced major axis q/p = |b|.
"""

import enum
from math import inf, nan
from typing import NamedTuple

from .decorators import portable_function, portable_inline
from .primitives import (
    BoolOrMask,
    FloatOrVector,
    broadcast_like,
    invert_exponent,
    replace_field,
    select,
    select_max,
    select_min,
    sqrt,
)
from .state import MIN_SXX, State, compute_syy, shift_to_origin, swap_axes

OLS, DEMING, RMA = range(3)  # the perpendicular fit is Deming's with a ratio of 1


class Status(enum.IntEnum):
    """Whether a fit has a line and, if not, why."""

    OK = 0  #: there is an ordinary line
    VERTICAL = 1  #: the line is vertical: its slope is inf and its intercept NaN
    TOO_FEW_POINTS = 2  #: fewer than two points, or than `min_points`
    NO_DIRECTION = (
        3  #: identical points, an isotropic covariance, or constant x under least squares
    )
    NOT_FINITE = 4  #: a missing or infinite value was propagated
    NOT_CONVERGED = 5  #: an iterative fit did not converge
    NOT_POSITIVE = 6  #: an estimated sigma met a value that is not positive


# Compiled code holds a status as a float, like every other field.
OK = float(Status.OK)
VERTICAL = float(Status.VERTICAL)
TOO_FEW_POINTS = float(Status.TOO_FEW_POINTS)
NO_DIRECTION = float(Status.NO_DIRECTION)
NOT_FINITE = float(Status.NOT_FINITE)
NOT_CONVERGED = float(Status.NOT_CONVERGED)
NOT_POSITIVE = float(Status.NOT_POSITIVE)

EPS = 2.0**-52
_MIN_RELATIVE_ERROR = 2.0**-250  # a smaller p or q changes no digit of a line, and would underflow
_MIN_CORRELATION = 4.0 * EPS  # a correlation this small is rounding
_MIN_EIGENGAP = 12.0 * EPS  # and so is this relative gap between the eigenvalues


class FitOptions(NamedTuple):
    """What to fit. `sigma_ratio` is the root of the variance ratio."""

    method: int
    sigma_ratio: float
    through_origin: bool
    linearized: bool
    absolute_sigma: bool
    min_points: float


DEFAULT_OPTIONS = FitOptions(
    method=DEMING,
    sigma_ratio=1.0,
    through_origin=False,
    linearized=False,
    absolute_sigma=False,
    min_points=2.0,
)


class Solution(NamedTuple):
    """A line in a state's scaled coordinates."""

    slope: FloatOrVector
    status: FloatOrVector
    chi2: FloatOrVector
    p2: FloatOrVector
    q2: FloatOrVector
    major_eigenvalue: FloatOrVector  # p²q² times the larger eigenvalue
    eigengap: FloatOrVector  # and times the eigenvalues' difference
    residual_scale: FloatOrVector  # of the residuals in chi2


@portable_inline
def is_least_squares(options: FitOptions) -> bool:
    """Return whether the options are ordinary least squares, for which loops are specialized."""
    return options.method == OLS and not (options.through_origin or options.absolute_sigma)


@portable_inline
def count_dof(n: FloatOrVector, options: FitOptions) -> FloatOrVector:
    """Return n - 2, or n - 1 for a line through the origin."""
    return n - (1 if options.through_origin else 2)


@portable_inline
def solve_quadratic(
    a: FloatOrVector, b: FloatOrVector, c: FloatOrVector, eigengap: FloatOrVector
) -> FloatOrVector:
    """Return the root of a*t² + b*t = c that minimises the objective; gap = √(b² + 4ac)."""
    is_shallow = b >= 0.0
    return select(is_shallow, 2.0 * c, eigengap - b) / select(is_shallow, eigengap + b, 2.0 * a)


@portable_inline
def get_significant_rss(state: State) -> FloatOrVector:
    """Return `rss`, or 0 if it is only the rounding error of an exact line."""
    explained = state.slope * state.sxx * state.slope
    return select(state.rss > EPS * EPS * explained, state.rss, 0.0)


@portable_inline
def compute_relative_errors(
    state: State, options: FitOptions
) -> tuple[FloatOrVector, FloatOrVector, FloatOrVector]:
    """Return p² and q² in scaled coordinates, and the resulting scale factor of the residuals."""
    if options.method == OLS:
        return broadcast_like(state.n, 0.0), broadcast_like(state.n, 1.0), state.y_scale
    if options.method == RMA:
        q2 = select_min(
            select_max(sqrt(compute_syy(state) / state.sxx), _MIN_RELATIVE_ERROR**2),
            _MIN_RELATIVE_ERROR**-2,
        )
        return 1.0 / q2, q2, sqrt(state.x_scale) * sqrt(state.y_scale)
    ratio = state.y_scale / state.x_scale * options.sigma_ratio
    p = select_min(select_max(1.0 / ratio, _MIN_RELATIVE_ERROR), 1.0)
    q = select_min(select_max(ratio, _MIN_RELATIVE_ERROR), 1.0)
    return p * p, q * q, select_max(state.x_scale / options.sigma_ratio, state.y_scale)


@portable_inline
def is_usable(state: State, options: FitOptions) -> BoolOrMask:
    return (state.invalid_count == 0.0) & (state.n >= options.min_points)


@portable_inline
def solve_slope(state: State, options: FitOptions) -> Solution:
    """Fit the line to moments that are already about its anchor point."""
    sxx = state.sxx
    rss = get_significant_rss(state)
    p2, q2, residual_scale = compute_relative_errors(state, options)
    if options.method == OLS:
        slope = state.slope
        is_identifiable = sxx > MIN_SXX
        major_eigenvalue = eigengap = sxx
        chi2 = rss
    else:
        syy = compute_syy(state)
        is_correlated = abs(state.slope * sxx * state.slope) > _MIN_CORRELATION**2 * syy
        sxy = select(is_correlated, state.slope * sxx, 0.0)
        trace = q2 * sxx + p2 * syy
        scale_factor = invert_exponent(trace)  # keeps the squares below in range
        quadratic = p2 * sxy * scale_factor
        linear = (q2 * sxx - p2 * syy) * scale_factor
        constant = q2 * sxy * scale_factor
        relative_eigengap = sqrt(linear * linear + 4.0 * quadratic * constant)
        slope = solve_quadratic(quadratic, linear, constant, relative_eigengap)
        is_identifiable = relative_eigengap > _MIN_EIGENGAP
        eigengap = relative_eigengap * invert_exponent(scale_factor)
        major_eigenvalue = 0.5 * (trace + eigengap)
        chi2 = sxx / major_eigenvalue * rss
        if options.method == RMA:
            is_axis_parallel = (syy == 0.0) | (sxx == 0.0)
            slope = select(is_axis_parallel, slope, select(sxy < 0.0, -q2, q2))
            is_identifiable = is_identifiable & (is_correlated | is_axis_parallel)
        # An exact line suits them all.
        slope = select((rss == 0.0) & is_correlated, state.slope, slope)
    status = select(is_identifiable, select(abs(slope) < inf, OK, VERTICAL), NO_DIRECTION)
    status = select(state.n < options.min_points, TOO_FEW_POINTS, status)
    status = select(state.invalid_count > 0.0, NOT_FINITE, status)
    return Solution(
        slope=select(is_identifiable & is_usable(state, options), slope, nan),
        status=status,
        chi2=chi2,
        p2=p2,
        q2=q2,
        major_eigenvalue=major_eigenvalue,
        eigengap=eigengap,
        residual_scale=residual_scale,
    )


@portable_inline
def shift_to_anchor(state: State, options: FitOptions) -> State:
    """Return the moments about the point that the line is constrained through."""
    return shift_to_origin(state) if options.through_origin else state


@portable_function
def solve_anchored(state: State, options: FitOptions) -> Solution:
    """Call `solve_slope` for moments about the centroid, without inlining it."""
    return solve_slope(shift_to_anchor(state, options), options)


@portable_inline
def reset_min_points(options: FitOptions) -> FitOptions:
    """Return the options for subsets of a series, to which its `min_points` does not apply."""
    return replace_field(options, "min_points", 2.0)


@portable_inline
def swap_options(options: FitOptions) -> FitOptions:
    """Return the options for x on y. Deming's ratio is inverted, which gives the same line."""
    return replace_field(options, "sigma_ratio", 1.0 / options.sigma_ratio)


@portable_inline
def swap_for_refit(state: State, options: FitOptions) -> State:
    """Return the state for x on y. The sigma of y becomes that of x, which preserves chi2."""
    swapped = swap_axes(state)
    return replace_field(swapped, "weight_scale", swapped.weight_scale / options.sigma_ratio)
