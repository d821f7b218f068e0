"""Sigmas that are estimated: in proportion to the value, or to a power of it."""

import numpy as np
import pytest
import reference
from helpers import assert_close, assert_fits_close, interval_contains

from fastperp import FitError, Status, fit

DEMING = {"method": "deming", "variance_ratio": 4}


def make_proportional_points(shape, size=0.2, ratio=1.0, seed=0):
    """Points on y = 0.6x whose errors grow with their level; a ratio of inf makes x exact."""
    rng = np.random.default_rng(seed)
    t = rng.uniform(1, 100, shape)
    dx, dy = rng.normal(size=(2, *t.shape)).clip(-3.5, 3.5) * size * 0.6 * t
    return t + dx / ratio**0.5, 0.6 * t + dy


def make_power_law_points(shape, power, exact_x=False):
    rng = np.random.default_rng(1)
    t = 10 ** rng.uniform(1, 3, shape)
    sigma = (t / 10) ** power
    dx, dy = rng.normal(size=(2, *t.shape)) * sigma
    return t + dx * (not exact_x), 0.6 * t + 20 + dy, sigma


@pytest.mark.parametrize(("options", "ratio"), [({}, 1), (DEMING, 4), ({"method": "ols"}, np.inf)])
def test_proportional_is_unbiased_and_covers(options, ratio):
    x, y = make_proportional_points((2000, 2000), ratio=ratio)
    fits = fit(x, y, sigma="proportional", axis=1, **options)
    assert_close(fits.slope.mean(), 0.6, 1e-3)
    assert_close(interval_contains(fits, 0.6).mean(), 0.95, 0, 0.02)


@pytest.mark.parametrize("power", [0, 0.5, 1])
@pytest.mark.parametrize("method", ["perpendicular", "ols"])
@pytest.mark.parametrize("n", [100, 1000])
def test_power_is_efficient_and_covers(power, method, n):
    x, y, sigma = make_power_law_points((3000, n), power, method == "ols")
    fits = fit(x, y, sigma="power", axis=1, method=method)
    known = fit(x, y, sigma=sigma, axis=1, method=method)
    assert np.mean((known.slope - 0.6) ** 2) > 0.9 * np.mean((fits.slope - 0.6) ** 2)
    assert_close(interval_contains(fits, 0.6).mean(), 0.95, 0, 0.02)
    assert_close(fits.sigma_power.mean(), power, 0, 0.02)


def compute_adjusted_points(line, x, y, ratio):
    x = x + line.slope * line.residuals(x, y) / (ratio + line.slope**2)
    return x, line.predict(x)


@pytest.mark.parametrize("n", [40, 200_000])
@pytest.mark.parametrize("through_origin", [False, True])
@pytest.mark.parametrize("size", [1, 1e100])
def test_the_fixed_points(n, through_origin, size):
    x, y = (values * size for values in make_proportional_points(n, 0.1, 4))
    options = DEMING | {"through_origin": through_origin}
    line = fit(x, y, sigma="proportional", **options)
    fitted_x, fitted_y = compute_adjusted_points(line, x, y, 4)
    assert_fits_close(line, fit(x, y, sigma=(4 * fitted_x + fitted_y) / 5, **options), 1e-9)
    line = fit(x, y, sigma="power", **options)
    sigma = compute_adjusted_points(line, x, y, 4)[0] ** line.sigma_power
    assert_fits_close(line, fit(x, y, sigma=sigma, **options), 1e-6)
    squares = (line.residuals(x, y) / sigma) ** 2
    assert_close(np.average(np.log(sigma), weights=squares), np.log(sigma).mean(), 0, 1e-7)


def test_proportional_least_squares_takes_sigma_from_the_fitted_y():
    x, y = make_proportional_points(50)
    line = fit(x, y, sigma="proportional", method="ols")
    assert_close(line.slope, fit(x, y, sigma=line.predict(x), method="ols").slope, 1e-8)


@pytest.mark.parametrize("sigma", ["proportional", "power"])
@pytest.mark.parametrize(("n", "tolerance"), [(30, 1e-6), (600, 0.05)])
def test_the_jackknife(sigma, n, tolerance):
    x, y = make_proportional_points(n, 0.1)
    expected = reference.jackknife(lambda keep: fit(x[keep], y[keep], sigma=sigma), n)
    assert_close(fit(x, y, sigma=sigma, errors="jackknife").covariance, expected, tolerance)


@pytest.mark.parametrize(
    ("sigma", "name"), [("proportional", "x"), ("proportional", "y"), ("power", "x")]
)
def test_a_value_that_is_not_positive(sigma, name):
    data = dict(zip("xy", make_proportional_points((2, 30)), strict=True))
    data[name][1, 4] = 0
    assert fit(**data, sigma=sigma, axis=1).status.tolist() == [Status.OK, Status.NOT_POSITIVE]
    with pytest.raises(FitError, match=rf"{name}\[1, 4\] is 0.*positive"):
        fit(**data, sigma=sigma)
    assert fit(**data, sigma=sigma, where=data[name] > 0).n == 59


def test_few_or_exact_points():
    for n in (2, 3, 9):
        line = fit(np.arange(1, n + 1), 2 * np.arange(1, n + 1) + 1, sigma="power")
        assert_close([line.slope, line.sigma_power], [2, np.nan])
    with pytest.raises(ValueError, match="sigma must be one of 'proportional', 'power'"):
        fit([1, 2], [1, 2], sigma="relative")


@pytest.mark.parametrize("sigma", ["proportional", "power"])
def test_unrelated_values(sigma):
    x, y = np.random.default_rng(2).lognormal(3, [[[0.3]], [[0.1]]], (2, 5000, 50))
    p = fit(x, y, sigma=sigma, axis=1).p_value()
    assert_close(np.mean(p[p == p] < 0.05), 0.05, 0, 0.015)
