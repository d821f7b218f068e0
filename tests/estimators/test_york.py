"""York's fit."""

import numpy as np
import pytest
import reference
from helpers import S, X, Y, assert_close, assert_fits_close, interval_contains, make_points, seeds
from hypothesis import given, settings
from hypothesis import strategies as st

from fastperp import FitError, Status, fit, fit_york

# Pearson's points of 1901, with the weights that York gave them in 1966.
PEARSON = {
    "x": [0, 0.9, 1.8, 2.6, 3.3, 4.4, 5.2, 6.1, 6.5, 7.4],
    "y": [5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5],
    "sigma_x": np.array([1000, 1000, 500, 800, 200, 80, 60, 20, 1.8, 1]) ** -0.5,
    "sigma_y": np.array([1, 1.8, 4, 8, 20, 20, 70, 70, 100, 500]) ** -0.5,
}


def make_correlated(seed, shape):
    x, y, s = make_points(seed, shape)
    rng = np.random.default_rng(seed + 1)
    sigma_y, rho = rng.uniform(0.05, 0.2, shape), rng.uniform(-0.8, 0.8, shape)
    return {"x": x, "y": y, "sigma_x": s / 10, "sigma_y": sigma_y, "rho": rho}


def make_part(data, index):
    return {name: values[index] for name, values in data.items()}


def test_the_first_of_two_minima():
    line = fit_york(**PEARSON, errors="linearized", absolute_sigma=True)
    assert_close(
        [line.slope, line.intercept, line.slope_se, line.chi2],
        [-0.480533407, 5.479910224, 0.057985009, 11.8663532],
        1e-8,
    )
    assert_close(line.goodness_of_fit, 0.157267, 1e-5)


@settings(max_examples=300)
@given(seeds, st.integers(3, 9), st.booleans(), st.booleans())
def test_the_minimum_is_global(seed, n, correlate, zeros):
    rng = np.random.default_rng(seed)
    (x, y), (sx, sy) = rng.normal(size=(2, n)), 10 ** rng.uniform(-2, 0, (2, n))
    rho = rng.uniform(-0.99, 0.99, n) * correlate
    if zeros:
        sx[0] = sy[1] = 0
    line = fit_york(x, y, sigma_x=sx, sigma_y=sy, rho=rho)
    scan = reference.york_chi2(
        x, y, sx, sy, rho, np.append(line.angle, np.linspace(-1.57, 1.571, 8000))
    )
    assert_close(line.chi2, scan[0], 1e-9)
    assert line.chi2 <= scan.min() * (1 + 1e-9)


@given(
    seeds,
    st.sampled_from([5, 100, 3000]),
    st.sampled_from([1e-6, -0.7, 2, 1e7]),
    st.sampled_from([0, 1.7e9]),
    st.sampled_from([1e-170, 1, 1e170]),
    st.sampled_from(["model", "linearized"]),
    st.booleans(),
)
def test_equal_sigmas_give_the_perpendicular_fit(seed, n, slope, offset, size, errors, origin):
    x, y, s = make_points(seed, n, noise=0.01)
    x, y, s = (x + offset * (not origin)) * size, y * slope * size, s * size
    options = {"errors": errors, "through_origin": origin}
    line, expected = fit_york(x, y, sigma_x=s, sigma_y=s, **options), fit(x, y, sigma=s, **options)
    assert_close(line.slope, expected.slope, 1e-14)
    assert_fits_close(line, expected)
    assert_fits_close(line.swapped(), expected.swapped())
    assert_close(line.conf_int(), expected.conf_int(), 1e-7)


def test_one_sigma_of_zero_gives_least_squares():
    line = fit_york(X, Y, sigma_x=0, sigma_y=S)
    assert_fits_close(line, fit(X, Y, sigma=S, method="ols"))
    assert_close(line.conf_int(), fit(X, Y, sigma=S, method="ols").conf_int())
    assert_fits_close(
        fit_york(X, Y, sigma_x=S, sigma_y=0).swapped(), fit(Y, X, sigma=S, method="ols")
    )


@pytest.mark.parametrize("origin", [False, True])
@pytest.mark.parametrize(("n", "tolerance"), [(12, 1e-9), (1100, 2e-3)])
def test_the_jackknife(n, tolerance, origin):
    data = make_correlated(1, n)
    data["x"][3] += 9
    data["y"][3] += 18
    line = fit_york(**data, errors="jackknife", through_origin=origin)
    lines = {
        k: fit_york(**make_part(data, np.arange(n) != k), through_origin=origin) for k in range(n)
    }
    assert_close(
        line.covariance, reference.jackknife(lambda keep: lines[keep.argmin()], n), tolerance
    )
    assert_close(
        line.swapped().covariance,
        reference.jackknife(lambda keep: lines[keep.argmin()].swapped(), n),
        tolerance,
    )


def test_long_series_axes_groups_and_gaps():
    data = make_correlated(2, (2, 300_000))
    data["rho"][0, ::7] = data["x"][1, 5] = np.nan
    singles = [
        fit_york(**make_part(data, (k, np.isfinite(data["rho"][k] + data["x"][k])))) for k in (0, 1)
    ]
    by = np.broadcast_to([[0], [1]], (2, 300_000))
    shuffled = {name: values.T for name, values in (data | {"by": by}).items()}
    for fits in (
        fit_york(**data, axis=1, nan_policy="omit"),
        fit_york(**shuffled, nan_policy="omit"),
    ):
        for actual, expected in zip(fits, singles, strict=True):
            assert_fits_close(actual, expected)
    short = make_part(data, (1, slice(6, 200_006)))
    assert_fits_close(
        fit_york(**{name: np.tile(v, 2) for name, v in short.items()}).swapped().swapped(),
        fit_york(**{name: np.repeat(v, 2) for name, v in short.items()}),
    )


def test_degenerate_series():
    x = [X, [3] * 5, X, [1] * 5, [0, 0, 1, 1, 0.5], [np.nan, *X[1:]], X]
    y = [Y, Y, [2] * 5, [1] * 5, [0, 1, 0, 1, 0.5], Y, 3 * X]
    fits = fit_york(x, y, sigma_x=1, sigma_y=1, axis=1, nan_policy="propagate")
    assert fits.status.tolist() == [
        0,
        Status.VERTICAL,
        0,
        *[Status.NO_DIRECTION] * 2,
        Status.NOT_FINITE,
        0,
    ]
    assert_close(fits.slope, [2, np.inf, 0, np.nan, np.nan, np.nan, 3], 1e-15)
    assert np.isnan(fit_york([0, 1], [0, 2], sigma_x=[1, 2], sigma_y=1).slope_se)
    with pytest.raises(FitError, match="at least two"):
        fit_york([1], [1], sigma_x=1, sigma_y=1)


def test_a_vast_sigma_takes_a_point_out():
    sigma = np.append(S, 1e300)
    assert_close(
        fit_york([*X, 1e3], [*Y, -1e9], sigma_x=sigma, sigma_y=sigma).slope,
        fit(X, Y, sigma=S).slope,
    )


@pytest.mark.parametrize(
    ("errors", "message"),
    [
        ({"sigma_x": [1, 1, -1, -1, 1]}, r"sigma_x\[2\] is -1"),
        ({"sigma_x": [1, 0, 0, 1, 1], "sigma_y": [1, 1, 0, 0, 1]}, r"\[2\] is 0.*both"),
        ({"rho": [0, 0, 0, 1.1, 2]}, r"rho\[3\] is 1.1"),
        ({"sigma_y": [1, np.nan, 1, 1, 1]}, r"sigma_y\[1\] is NaN"),
    ],
)
def test_bad_errors(errors, message):
    with pytest.raises(ValueError, match=message):
        fit_york(X, Y, **{"sigma_x": 1, "sigma_y": 1} | errors)


def make_scattered_points(shape):
    """Points on y = 2x + 1, with scatter of 1 in y beyond their stated errors."""
    rng = np.random.default_rng(5)
    t, dx, dy, extra = rng.normal(size=(4, *shape))
    sigma_x, sigma_y = rng.uniform(0.1, 0.5, (2, *shape))
    y = 2 * t + 1 + sigma_y * dy + extra
    return {"x": t + sigma_x * dx, "y": y, "sigma_x": sigma_x, "sigma_y": sigma_y}


@pytest.mark.parametrize("n", [60, 500])
def test_extra_scatter_removes_the_bias(n):
    data = make_scattered_points((3000, n))
    fits = fit_york(**data, axis=1, scatter=True)
    assert_close([fits.slope.mean(), np.mean(fits.scatter**2)], [2, 1], 0.01)
    assert_close(interval_contains(fits, 2).mean(), 0.95, 0, 0.02)
    assert interval_contains(fit_york(**data, axis=1), 2).mean() < 0.5


@pytest.mark.parametrize("n", [20, 150_000])
@pytest.mark.parametrize("size", [1, 1e-100])
def test_extra_scatter_brings_chi2_to_its_degrees_of_freedom(n, size):
    data = {name: values * size for name, values in make_scattered_points((n,)).items()}
    line = fit_york(**data, rho=0.3, scatter=True)
    total = np.hypot(data["sigma_y"], line.scatter)
    expected = fit_york(**data | {"sigma_y": total}, rho=0.3 * data["sigma_y"] / total)
    assert_fits_close(line, expected, 1e-9)
    assert_close(line.reduced_chi2, 1, 1e-10)
    assert "scatter=True" in str(fit_york(**data))
    assert "scatter=True" not in str(line)


def test_extra_scatter_where_there_is_none_and_under_the_jackknife():
    line = fit_york(X, Y, sigma_x=9, sigma_y=9, scatter=True)
    assert line.scatter == 0
    assert_fits_close(line, fit_york(X, Y, sigma_x=9, sigma_y=9))
    data = make_scattered_points((15,))
    expected = reference.jackknife(lambda keep: fit_york(**make_part(data, keep), scatter=True), 15)
    assert_close(fit_york(**data, scatter=True, errors="jackknife").covariance, expected, 1e-8)


def test_fully_correlated_errors_give_the_lowest_of_many_minima():
    rng = np.random.default_rng(0)
    sigma_x, sigma_y = rng.uniform(0.05, 0.2, (2, 300))
    x, noise = rng.normal(size=(2, 300))
    y = 2 * x + 0.2 * noise
    slopes = np.tan(np.linspace(-1.57, 1.57, 20_001))[:, None]
    weights = (sigma_y - slopes * sigma_x) ** -2
    residuals = y - slopes * x
    residuals -= np.average(residuals, axis=1, weights=weights, keepdims=True)
    min_count = (weights * residuals**2).sum(axis=1).min()
    line = fit_york(x, y, sigma_x=sigma_x, sigma_y=sigma_y, rho=1)
    assert 0.999 * min_count < line.chi2 <= min_count
