"""The normal form, prediction intervals, and p-values of many fits."""

import numba
import numpy as np
import pytest
import statsmodels.api as sm
from helpers import assert_close, make_points
from scipy import stats

from fastperp import fit, kernels
from fastperp._cpu.evaluate.student import interpolate_p_values


@pytest.mark.parametrize("theta", [0, 0.3, np.pi / 2, 2.5, -1])
def test_the_normal_form_s_covariance(theta):
    rng = np.random.default_rng(0)
    along = np.linspace(1, 5, 30)
    dx, dy = rng.normal(0, 0.02, (2, 20_000, 30))
    x, y = (
        7 * np.cos(theta) - along * np.sin(theta) + dx,
        7 * np.sin(theta) + along * np.cos(theta) + dy,
    )
    fits = fit(x, y, axis=1)
    form = fits.to_normal_form()
    assert_close([form.theta.mean(), form.rho.mean()], [theta, 7], atol=1e-3)
    assert_close(form.covariance.mean(axis=0), np.cov(form.theta, form.rho), 0.04)
    assert_close(fits.angle_se**2, form.covariance[:, 0, 0])


def test_a_vertical_line_has_a_finite_normal_form():
    x, y = 7 + np.array([0.1, -0.1, -0.1, 0.1]), np.arange(4.0)
    line = fit(x, y)
    assert line.slope == np.inf
    assert_close(line.angle_se, fit(y, x).angle_se)
    form = numba.njit(
        lambda x, y: kernels.compute_normal_form(
            kernels.perpendicular(kernels.accumulate(x, y, None))
        )
    )(x, y)
    assert_close([form.theta, form.rho], [0, 7], atol=1e-12)
    assert_close(
        [form.theta_variance, form.covariance, form.covariance, form.rho_variance],
        line.to_normal_form().covariance.ravel(),
    )
    assert_close(
        kernels.ols(kernels.accumulate(y, x)).intercept_se, fit(y, x, method="ols").intercept_se
    )


@pytest.mark.parametrize("is_weighted", [False, True])
def test_prediction_intervals_equal_statsmodels(is_weighted):
    x, y, sigma = make_points(1, 30)
    sigma, new_sigma = (sigma, 1.5) if is_weighted else (None, None)
    model = sm.WLS(y, sm.add_constant(x), 1.0 if sigma is None else sigma**-2).fit()
    prediction = model.get_prediction(
        np.array([[1, -3], [1, 0.5]]), weights=(new_sigma or 1.0) ** -2
    )
    limits = fit(x, y, sigma=sigma, method="ols").predict_interval([-3, 0.5], 0.9, sigma=new_sigma)
    assert_close(np.transpose(limits), prediction.conf_int(obs=True, alpha=0.1), 1e-9)


def test_a_plot_shows_the_prediction_interval_on_request():
    x, y, _ = make_points(1, 30)
    ax = fit(x, y, method="ols").plot(x, y, prediction=True)
    assert "95% prediction interval" in ax.get_legend_handles_labels()[1]


@pytest.mark.parametrize("dof", [1, 2, 3, 11, 38, 400, 20_000, 3_000_000])
def test_interpolated_p_values(dof):
    t = np.r_[np.linspace(0, 60, 3000), np.geomspace(1e-4, 1e90, 3000)]
    expected = 2 * stats.t.sf(t, dof)
    assert_close(
        interpolate_p_values(t, np.full(t.shape, float(dof)), dof, dof, 1), expected, 1e-10, 1e-295
    )


def test_tables_take_fields():
    x, y, _ = make_points(1, (3, 30))
    fits = fit(x, y, axis=1)
    table = fits.to_pandas(fields=["slope_low", "p_value"])
    assert_close(table.to_numpy().T, [fits.conf_int().slope[0], fits.p_value()])
