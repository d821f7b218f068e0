"""Default settings give right answers on data that invite wrong ones."""

import astropy.units as u
import numpy as np
import pytest
import xarray as xr
from helpers import assert_close, interval_contains
from scipy.signal import lfilter

import fastperp
from fastperp import fit, fit_robust

TRIALS = 2000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_ar1_noise(rng, phi, n):
    return lfilter([1], [1, -phi], rng.normal(size=(TRIALS, n + 100)))[:, -n:]


def test_times_as_x_default_to_least_squares(rng):
    dates = np.arange("1980", "2020", dtype="M8[Y]")
    y = 2 * np.arange(40) + rng.normal(0, 30, 40)
    expected = fit(dates, y, time_unit="Y", method="ols").slope
    assert_close(fit(dates, y, time_unit="Y").slope, expected)
    assert_close(fit(dates, y, time_unit="D").slope * 365.25, expected)
    assert_close(fastperp.moments(dates, y, time_unit="Y").fit().slope, expected)
    assert_close(
        fit_robust(dates, y, time_unit="Y").slope,
        fit_robust(dates, y, time_unit="Y", method="ols").slope,
    )
    with pytest.raises(ValueError, match="method"):
        fit(y, dates, time_unit="Y")
    with pytest.raises(ValueError, match="method"):
        fit(y * u.m, y * u.kg)


@pytest.mark.parametrize("calendar", ["360_day", "noleap", "all_leap"])
def test_a_year_is_the_calendar_s_own(calendar):
    years = xr.date_range("2000", periods=9, freq="YS", calendar=calendar, use_cftime=True)
    assert_close(fit(years, np.arange(9), time_unit="Y").slope, 1)


@pytest.mark.parametrize("method", ["perpendicular", "ols"])
@pytest.mark.parametrize(("n", "is_geometric"), [(40, False), (40, True), (100, False)])
@pytest.mark.parametrize("power", [0, 0.5, 1])
@pytest.mark.parametrize("outlier_share", [0, 0.1])
def test_robust_coverage(rng, method, n, is_geometric, power, outlier_share):
    shape = 4 * TRIALS, n
    t = np.geomspace(2, 200, n) * np.ones(shape) if is_geometric else rng.uniform(2, 200, shape)
    sigma = (t / 20) ** power
    x, y = (
        t + (method != "ols") * sigma * rng.normal(size=shape),
        t + sigma * rng.normal(size=shape),
    )
    is_outlier = rng.random(shape) < outlier_share
    y += is_outlier * sigma * rng.choice([-1, 1], shape) * rng.uniform(15, 60, shape)
    fits = fit_robust(x, y, axis=1, method=method)
    assert 0.92 <= interval_contains(fits, 1).mean() <= 0.97
    assert np.mean(fits.point_weights[~is_outlier] == 0) < 0.01


@pytest.mark.parametrize("method", ["perpendicular", "ols"])
@pytest.mark.parametrize(("blank_count", "x_noise"), [(60, 0), (80, 0.1)])
def test_robust_fit_with_most_points_at_one_x(rng, method, blank_count, x_noise):
    t = np.c_[np.zeros((200, blank_count)), rng.uniform(0, 10, (200, 100 - blank_count))]
    x, y = t + x_noise * rng.normal(size=t.shape), 2 * t + 0.1 * rng.normal(size=t.shape)
    assert_close(fit_robust(x, y, axis=1, method=method).slope, 2, 0.03)


def test_proportional_errors_in_y(rng):
    x = np.linspace(0.1, 10, 50)
    y = (20 + 2 * x) * rng.normal(1, 0.05, (TRIALS, 50))
    assert_close(
        interval_contains(fit(x, y, axis=1, method="ols", sigma="proportional"), 2).mean(),
        0.95,
        0.02,
    )


def test_equal_percentage_errors(rng):
    x, y = rng.uniform(5, 15, 20_000) * rng.normal(1, 0.1, (2, 20_000))
    assert_close(fit(x, 10 * y, method="rma", sigma="proportional").slope, 10, 0.01)


def test_a_power_of_a_narrow_x(rng):
    x = np.arange(1980.0, 2021)
    fits = fit(x, 2 * x + rng.normal(size=(TRIALS, 41)), axis=1, method="ols", sigma="power")
    assert_close(fits.slope, 2, 0.05)
    assert interval_contains(fits, 2).mean() > 0.9


def test_the_test_through_the_origin_is_centered(rng):
    x, y = rng.normal(10, 1, (2, 30))
    assert_close(fit(x, y, through_origin=True).p_value(), fit(x, y).p_value())


def test_ar1_errors_with_white_noise_x(rng):
    x = rng.normal(size=(TRIALS, 200))
    fits = fit(x, x + make_ar1_noise(rng, 0.8, 200), axis=1, method="ols", errors="ar1")
    assert_close(np.median(fits.slope_se), fits.slope.std(), 0.1)


def test_ar1_errors_reject_shuffled_times(rng):
    with pytest.raises(ValueError, match="time order"):
        fit(rng.permutation(50).astype("M8[D]"), rng.normal(size=50), errors="ar1", time_unit="D")


def test_two_points_with_known_sigmas():
    assert_close(
        fit([0, 10], [0, 1], method="ols", sigma=0.01, absolute_sigma=True).slope_se, 2e-6**0.5
    )


def test_passing_bablok_on_decimals():
    assert_close(fastperp.fit_passing_bablok([1.3, 1.8, 2.0, 2.3], [1.6, 2.1, 1.9, 2.4]).slope, 0.8)


def test_an_outlier_is_not_the_origin_of_a_rank_fit():
    y = 100 * np.arange(50)
    assert fastperp.fit_theil_sen(np.r_[0, 2**60 + y[1:]], y).slope == 1


@pytest.mark.parametrize("phi", [0, 0.3, 0.6])
@pytest.mark.parametrize(("n", "gap_share"), [(40, 0), (50, 0.2), (200, 0)])
def test_mann_kendall_with_autocorrelation(rng, phi, n, gap_share):
    y = np.where(rng.random((TRIALS, n)) < gap_share, np.nan, make_ar1_noise(rng, phi, n))
    fits = fastperp.fit_theil_sen(np.arange(n), y, axis=1, errors="ar1", nan_policy="omit")
    assert 0.025 <= np.mean(fits.p_value() < 0.05) <= 0.08


def test_passing_bablok_band_covers(rng):
    t = rng.uniform(1, 10, (600, 40))
    x, y = t * rng.normal(1, 0.05, (2, *t.shape))
    low, high = fastperp.fit_passing_bablok(x, y, axis=1).band(7.0)
    assert 0.92 <= np.mean((low <= 7) & (high >= 7)) <= 0.98


def _simulate(rng, row, n=100):
    """Return fits of data with a slope of 2, as a row of docs/choosing.md describes them."""
    t = rng.uniform(5, 15, (TRIALS // 2, n))
    dx, dy = rng.normal(size=(2, *t.shape))
    sigma = rng.uniform(0.2, 1, t.shape)
    spikes = 30 * (rng.random(t.shape) < 0.1) * np.sign(dx)
    function, x, y, options = {
        "exact x": (fit, t, 2 * t + dy, {"method": "ols"}),
        "equal errors": (fit, t + dx, 2 * t + dy, {}),
        "known ratio": (fit, t + dx, 2 * t + 3 * dy, {"method": "deming", "variance_ratio": 9}),
        "error bars": (
            fastperp.fit_york,
            t + sigma * dx,
            2 * t + dy,
            {"sigma_x": sigma, "sigma_y": 1},
        ),
        "equal relative noise": (fit, t + dx, 2 * (t + dy), {"method": "rma"}),
        "known sigma": (fit, t + sigma * dx, 2 * t + sigma * dy, {"sigma": sigma}),
        "percentage in y": (
            fit,
            t,
            2 * t * (1 + dy / 10),
            {"method": "ols", "sigma": "proportional"},
        ),
        "percentage in both": (
            fit,
            t * (1 + dx / 10),
            2 * t * (1 + dy / 10),
            {"method": "rma", "sigma": "proportional"},
        ),
        "power": (fit, t, 2 * t + t**0.7 * dy / 3, {"method": "ols", "sigma": "power"}),
        "extra scatter": (
            fastperp.fit_york,
            t + dx / 3,
            2 * t + dy,
            {"sigma_x": 1 / 3, "sigma_y": sigma / 2, "scatter": True},
        ),
        "unknown scatter": (
            fit,
            t,
            2 * t + (t - 10) * dy,
            {"method": "ols", "errors": "jackknife"},
        ),
        "outliers": (fit_robust, t + dx / 3, 2 * t + dy / 3 + spikes, {}),
        "trend": (fastperp.fit_theil_sen, t, 2 * t + dy + spikes, {}),
        "comparison": (fastperp.fit_passing_bablok, t + dx / 3, 2 * (t + dy / 3), {}),
    }[row]
    return function(x, y, axis=1, **options)


@pytest.mark.parametrize(
    "row",
    [
        *("exact x", "equal errors", "known ratio", "error bars", "equal relative noise"),
        *("known sigma", "percentage in y", "percentage in both", "power", "extra scatter"),
        *("unknown scatter", "outliers", "trend", "comparison"),
    ],
)
def test_each_recommendation_is_unbiased_and_covers(rng, row):
    fits = _simulate(rng, row)
    assert abs(np.median(fits.slope) - 2) < 0.25 * fits.slope.std()
    assert interval_contains(fits, 2).mean() > 0.92
