"""Standard errors under lag-1 autocorrelation.

With r the product of the lag-1 correlations of the residuals and of x, n points count as
m = n(1 - r)/(1 + r). Variances grow by (n - 2)/(m - 2), and t has m - 2 degrees of freedom (Santer
et al., 2000). The sample correlation of the residuals is biased low, so it is first corrected to
(n*r + 2)/(n - 5).
"""

from math import nan
from typing import NamedTuple

from .decorators import portable_inline
from .line import VarianceCorrection
from .primitives import FloatOrVector, broadcast_like, select, select_max, select_min, sqrt
from .solve import FitOptions, count_dof, get_significant_rss, shift_to_anchor
from .state import State

_BIAS_POINTS = 5.0  # the correction of r needs more points than this


_MIN_DOF = 0.1  # keeps the standard errors finite when the effective count is 2 or less


_TREND_LAG_DEFICIT = 3.0  # the lag-1 correlation of a linear trend is 1 - 3/n


class LagSums(NamedTuple):
    """Sums over the pairs of consecutive valid points."""

    residual: FloatOrVector  # Σ e[i]*e[i + 1]
    x: FloatOrVector  # Σ dx[i]*dx[i + 1], with dx the weighted offset from the anchor
    pair_count: FloatOrVector


ZERO_LAGS = LagSums(0.0, 0.0, 0.0)


@portable_inline
def add_lag_products(lags: LagSums, a: LagSums, b: LagSums) -> LagSums:
    return LagSums(
        residual=lags.residual + a.residual * b.residual,
        x=lags.x + a.x * b.x,
        pair_count=lags.pair_count + a.pair_count * b.pair_count,
    )


@portable_inline
def _count_effective_dof(
    n: FloatOrVector, r: FloatOrVector, pair_fraction: FloatOrVector, options: FitOptions
) -> FloatOrVector:
    """Return the effective degrees of freedom. Only consecutive valid pairs add variance."""
    effective_count = n * (1.0 - r) / (1.0 - r + 2.0 * pair_fraction * r)
    return select_max(count_dof(effective_count, options), _MIN_DOF)


@portable_inline
def compute_ar1_correction(state: State, lags: LagSums, options: FitOptions) -> VarianceCorrection:
    n = state.n
    anchored = shift_to_anchor(state, options)
    rss = get_significant_rss(anchored)
    pair_fraction = lags.pair_count / (n - 1.0)
    sample_r = select(rss > 0.0, lags.residual / (rss * pair_fraction), 0.0)
    r = select_min(select_max((n * sample_r + 2.0) / (n - _BIAS_POINTS), 0.0), 1.0)
    x_r = lags.x / (anchored.sxx * pair_fraction) / (1.0 - _TREND_LAG_DEFICIT / n)
    # A negative product shrinks the errors, so it uses the estimate without the bias correction.
    slope_r = select(
        x_r > 0.0, r * select_min(x_r, 1.0), select_max(sample_r, 0.0) * select_max(x_r, -1.0)
    )
    slope_dof = _count_effective_dof(n, slope_r, pair_fraction, options)
    mean_dof = _count_effective_dof(n, r, pair_fraction, options)
    residual_dof = count_dof(n, options)
    is_estimable = (n > _BIAS_POINTS) & (lags.pair_count > 0.0)
    return VarianceCorrection(
        dof=select(is_estimable, select_min(slope_dof, residual_dof), 0.0),
        residual_dof=residual_dof,
        slope_factor=select(is_estimable, sqrt(residual_dof / slope_dof), nan),
        prediction_factor=select(is_estimable, sqrt(residual_dof / mean_dof), nan),
        min_variance_offset=broadcast_like(n, 0.0),
    )
