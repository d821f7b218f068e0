"""Errors that allow for autocorrelation."""

import numpy as np
import pytest
from helpers import assert_close
from scipy import signal, stats

from fastperp import fit

AR1 = {"method": "ols", "errors": "ar1", "nan_policy": "omit"}


def make_noise(shape, r, seed=0):
    """Stationary along the first axis."""
    shocks = np.random.default_rng(seed).normal(size=shape)
    shocks[0] /= np.sqrt(1 - r * r)
    return signal.lfilter([1], [1, -r], shocks, axis=0)


@pytest.mark.parametrize("n", [40, 120, 500])
@pytest.mark.parametrize("r", [0, 0.3, 0.6, 0.8])
@pytest.mark.parametrize("gaps", [0, 0.15])
def test_trendless_series(n, r, gaps):
    y = make_noise((n, 10_000), r)
    y[np.random.default_rng(1).random(y.shape) < gaps] = np.nan
    share = np.mean(fit(np.arange(n), y, axis=0, **AR1).p_value() < 0.05)
    assert 0.035 - gaps / 30 <= share <= 0.07 + gaps / 30


@pytest.mark.parametrize("n", [30, 64, 65, 2500, 300_000])
def test_the_formula(n):
    x = np.arange(n) * 1.0
    y = make_noise((n, 9), 0.5) + 3e-3 * x[:, None] / n**0.5
    ordinary = fit(x, y, axis=0, method="ols")
    residuals = ordinary.residuals(x, y)
    r = (residuals[1:] * residuals[:-1]).sum(axis=0) / ordinary.chi2
    r = np.maximum((n * r + 2) / (n - 5), 0)
    dof = n * (1 - r) / (1 + r) - 2
    factor = np.sqrt((n - 2) / dof)
    for fits in (fit(x, y, axis=0, **AR1), fit(x, y.T.copy(), axis=1, **AR1)):
        assert_close(fits.dof, dof, 1e-9)
        assert_close(
            [fits.slope_se, fits.intercept_se],
            [factor * ordinary.slope_se, factor * ordinary.intercept_se],
            1e-9,
        )
        assert_close(fits.p_value(), 2 * stats.t.sf(abs(fits.slope) / fits.slope_se, dof), 1e-8)
        assert_close(
            fits.conf_int().slope[1], fits.slope + stats.t.isf(0.025, dof) * fits.slope_se, 1e-8
        )
        assert_close(fits.reduced_chi2, ordinary.reduced_chi2)
    one = fit(x, y[:, 0], **AR1)
    assert_close([one.dof, one.slope_se], [fits.dof[0], fits.slope_se[0]], 1e-9)
    assert "effective" in str(one)


def test_series_that_show_too_little():
    x = np.arange(40.0)
    assert np.isnan(fit(x[:5], [0, 2, 1, 4, 3], **AR1).slope_se)
    assert np.isnan(fit(x, np.where(x % 2, np.nan, np.sin(x)), **AR1).p_value())
    assert fit(x, (x - 10) ** 2, **AR1).p_value() > 0.5
    exact = fit(x, 2 * x, **AR1)
    assert exact.slope_se == 0
    assert "chi2 = 0" in str(exact)
    with pytest.raises(ValueError, match="single axis"):
        fit(x.reshape(4, 10), x.reshape(4, 10), **AR1)
