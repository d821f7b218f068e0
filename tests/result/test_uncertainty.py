"""Errors, intervals and tests, and how often the intervals cover."""

import numpy as np
import pytest
import reference
from helpers import METHODS, S, X, Y, assert_close, make_points, methods, seeds
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import fastperp
from fastperp import fit

ERRORS = ["model", "linearized", "jackknife"]


def simulate_fits(method, n, noise, trials=4000):
    """Data on y = 2x + 1, with the errors that the method assumes, and the options to fit them."""
    rng = np.random.default_rng(n)
    t, dx, dy = rng.normal(size=(3, trials, n))
    t, sx, sy = t + 1, *noise * rng.uniform(0.5, 1.5, (2, trials, n))
    if method == "york":
        rho = rng.uniform(-0.2, 0.8, t.shape)
        dy = rho * dx + np.sqrt(1 - rho**2) * dy
        return t + sx * dx, 2 * t + 1 + 2 * sy * dy, {"sigma_x": sx, "sigma_y": 2 * sy, "rho": rho}
    x_error = {"ols": 0, "deming": 3**-0.5, "rma": 0.5}.get(method, 1)
    return t + x_error * sy * dx, 2 * t + 1 + sy * dy, {"sigma": sy}


def measure_coverage(fits):
    (low, high), (below, above) = fits.conf_int()
    slope = np.where(low <= high, (low <= 2) & (high >= 2), (low <= 2) | (high >= 2))
    return np.array([slope.mean(), ((below <= 1) & (above >= 1)).mean()])


@pytest.mark.parametrize(("n", "noise"), [(15, 0.1), (1000, 1.0)])
@pytest.mark.parametrize(
    "method", ["perpendicular", "ols", "deming", "rma", "york", "tukey", "huber"]
)
def test_intervals_cover_as_often_as_they_say(method, n, noise):
    x, y, options = simulate_fits(method, n, noise)
    if method == "york":
        fits = fastperp.fit_york(x, y, axis=1, **options)
    elif method in ("tukey", "huber"):
        fits = fastperp.fit_robust(x, y, axis=1, loss=method, **options)
    else:
        fits = fit(
            x, y, axis=1, method=method, variance_ratio=3 if method == "deming" else None, **options
        )
    assert_close(measure_coverage(fits), 0.95, 0, 0.015)


def test_other_kinds_of_error_and_the_band_cover():
    x, y, options = simulate_fits("perpendicular", 15, 0.1)
    assert_close(
        measure_coverage(fit(x, y, axis=1, absolute_sigma=True, **options)), 0.95, 0, 0.015
    )
    low, high = fit(x, y, axis=1, **options).band(3.0)
    assert_close(np.mean((low <= 7) & (high >= 7)), 0.95, 0, 0.015)
    x, y, options = simulate_fits("perpendicular", 1000, 1.5)
    assert_close(measure_coverage(fit(x, y, axis=1, errors="jackknife")), 0.95, 0, 0.015)
    assert measure_coverage(fit(x, y, axis=1, errors="linearized", **options))[0] < 0.92


def test_least_squares_agrees_with_scipy():
    line, expected = fit(X, Y, method="ols"), stats.linregress(X, Y)
    assert_close(
        [line.slope_se, line.intercept_se, line.p_value()],
        [expected.stderr, expected.intercept_stderr, expected.pvalue],
    )
    for absolute in (False, True):
        _, covariance = optimize.curve_fit(
            lambda x, b, a: b * x + a, X, Y, sigma=S, absolute_sigma=absolute
        )
        assert_close(
            fit(X, Y, sigma=S, method="ols", absolute_sigma=absolute).covariance, covariance, 1e-5
        )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("errors", ERRORS)
def test_one_scaling_for_all_errors(method, errors):
    def covariance(sigma, **more):
        return fit(X, Y, sigma=sigma, errors=errors, **method, **more).covariance

    assert_close(covariance(10 * S), covariance(S))
    assert_close(covariance(10 * S, absolute_sigma=True), 100 * covariance(S, absolute_sigma=True))
    assert_close(
        covariance(S),
        covariance(S, absolute_sigma=True) * fit(X, Y, sigma=S, **method).reduced_chi2,
    )


@given(
    seeds,
    st.integers(4, 70),
    methods,
    st.booleans(),
    st.sampled_from(["", "far", "heavy", "noisy"]),
)
def test_the_jackknife_leaves_each_point_out(seed, n, method, through_origin, kind):
    x, y, s = make_points(seed, n, noise=5 if kind == "noisy" else 0.1)
    x[1] += 1e7 * (kind == "far")
    s[2] *= 1e-6 if kind == "heavy" else 1
    options = method | {"through_origin": through_origin}
    expected = reference.jackknife(lambda keep: fit(x[keep], y[keep], sigma=s[keep], **options), n)
    assert_close(fit(x, y, sigma=s, errors="jackknife", **options).covariance, expected, 1e-8)


@pytest.mark.parametrize("absolute", [False, True])
def test_a_swapped_deming_jackknife(absolute):
    options = {"method": "deming", "errors": "jackknife", "absolute_sigma": absolute}
    line = fit(X, Y, sigma=S, variance_ratio=4, **options).swapped()
    assert_close(line.covariance, fit(Y, X, sigma=S / 2, variance_ratio=0.25, **options).covariance)


def test_the_jackknife_of_very_precise_data():
    x, y, _ = make_points(1, 300_000, noise=1e-12)
    assert_close(fit(x, y, errors="jackknife").slope_se, fit(x, y).slope_se, 0.02)


@given(
    seeds,
    methods,
    st.sampled_from(ERRORS),
    st.booleans(),
    st.sampled_from([-2, 0.1, 1e6]),
    st.floats(0.5, 0.999),
)
def test_p_values_agree_with_intervals(seed, method, errors, absolute, slope, level):
    x, y, s = make_points(seed, 30, slope)
    line = fit(x, y, sigma=s / 10, errors=errors, absolute_sigma=absolute, **method)
    ends = np.array(line.conf_int(level).slope)
    if np.isfinite(ends).all():
        assert_close(line.p_value(ends), 1 - level, 1e-6)
    assert line.p_value(line.slope) == 1


@pytest.mark.parametrize("errors", ERRORS)
def test_two_points_have_nan_errors(errors):
    line = fit([0, 1], [1, 3], errors=errors)
    assert (line.slope, line.intercept) == (2, 1)
    actual = (
        line.slope_se,
        line.intercept_se,
        line.reduced_chi2,
        line.p_value(),
        *line.conf_int().slope,
    )
    assert np.isnan([*actual, *line.covariance.flat]).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("errors", ERRORS)
def test_an_exact_line_has_no_error(method, errors):
    line = fit(X, 3 * X + 1, errors=errors, **method)
    assert (line.slope, line.chi2, line.r) == (3, 0, 1)
    assert_close([line.slope_se, line.intercept_se, line.p_value()], 0, atol=1e-15)
    assert_close(line.conf_int().slope, 3, 1e-15)


def test_an_interval_through_the_vertical():
    line = fit([0.1, -0.1, 0.2, -0.1, 0.1, 0], np.arange(6))
    intervals = line.conf_int()
    assert intervals.unbounded
    assert intervals.slope[0] > 0 > intervals.slope[1]
    assert intervals.intercept == line.band(0) == (-np.inf, np.inf)
    assert line.p_value(np.inf) > 0.05 > line.p_value(1)
    assert "passes through the vertical" in str(line)


def test_a_vertical_line_with_scatter():
    low, high = fit([1, -1] * 2, [0, 0, 40, 40]).conf_int().slope
    assert_close([low, high], 1 / np.array(fit([0, 0, 40, 40], [1, -1] * 2).conf_int().slope)[::-1])


def test_an_interval_of_all_directions():
    line = fit([0, 1, 0, 1.1], [0, 0, 1, 1.1])
    assert line.conf_int().slope == (-np.inf, np.inf)
    assert line.p_value(np.linspace(-50, 50, 1001)).min() > 0.05
    assert "covers all directions" in str(line)
    with pytest.raises(ValueError, match="level"):
        line.conf_int(95)


def test_the_summary():
    expected = reference.fit(X, Y, sigma=S, method="ols")
    assert str(fit(X, Y, sigma=S, method="ols", errors="jackknife")).splitlines()[::4] == [
        "Weighted least-squares fit, n = 5",
        f"r = {expected.r:.6g}, chi2 = {expected.chi2:.6g} on 3 degrees of freedom",
    ]
    assert "Standard errors: jackknife, scaled by the residual variance" in str(
        fit(X, Y, errors="jackknife")
    )
