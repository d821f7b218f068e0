"""What must hold of any fit."""

import pickle

import numpy as np
import pytest
from helpers import (
    METHODS,
    S,
    X,
    Y,
    assert_close,
    assert_fits_close,
    assert_fits_identical,
    make_points,
    methods,
    seeds,
)
from hypothesis import given
from hypothesis import strategies as st

import fastperp

sizes = st.integers(4, 2500)


@given(seeds, sizes, methods)
def test_the_fit_minimises_the_objective(seed, n, method):
    x, y, s = make_points(seed, n)
    line, steps = fastperp.fit(x, y, sigma=s, **method), np.array([-1e-4, 0, 1e-4])
    grid = fastperp.objective(
        x, y, line.slope + steps, line.intercept + steps[:, None], sigma=s, **method
    )
    assert grid.argmin() == 4
    assert_close(grid[1, 1], line.chi2)


@given(seeds, sizes)
def test_the_other_root_is_the_maximum(seed, n):
    x, y, s = make_points(seed, n)
    line = fastperp.fit(x, y, sigma=s)
    slopes = np.tan(line.angle + np.pi / 2 + np.array([-1e-3, 0, 1e-3]))
    mx, my = line.centroid
    assert fastperp.objective(x, y, slopes, my - slopes * mx, sigma=s).argmax() == 1


@given(seeds, sizes, methods, st.sampled_from(["model", "linearized", "jackknife"]), st.booleans())
def test_swapping(seed, n, method, errors, through_origin):
    x, y, s = make_points(seed, n)
    options = method | {"sigma": s, "errors": errors, "through_origin": through_origin}
    line = fastperp.fit(x, y, **options)
    if "variance_ratio" in options:
        options["sigma"] = s / options["variance_ratio"] ** 0.5
        options["variance_ratio"] = 1 / options["variance_ratio"]
    assert_fits_close(line.swapped(), fastperp.fit(y, x, **options))
    assert_fits_close(line.swapped().swapped(), line)
    if method["method"] != "ols":
        assert_close(line.slope * line.swapped().slope, 1)
    elif not through_origin:
        assert_close(line.slope * line.swapped().slope, line.r**2)


def test_swapping_a_deming_fit_keeps_its_absolute_errors():
    line = fastperp.fit(X, Y, sigma=S, method="deming", variance_ratio=4, absolute_sigma=True)
    other = fastperp.fit(
        Y, X, sigma=S / 2, method="deming", variance_ratio=0.25, absolute_sigma=True
    )
    assert_fits_close(line.swapped(), other)


@given(seeds, sizes, st.floats(-1.5, 1.5), st.floats(-100, 100))
def test_rotating_and_shifting(seed, n, angle, shift):
    x, y, s = make_points(seed, n)
    z = (x + 1j * y) * np.exp(1j * angle) + shift * (1 - 2j)
    line, moved = fastperp.fit(x, y, sigma=s), fastperp.fit(z.real, z.imag, sigma=s)
    assert_close(np.sin(moved.angle - line.angle - angle), 0, atol=1e-12)
    assert_close(moved.chi2, line.chi2, 1e-10)


@given(seeds, sizes, methods, st.sampled_from([1e-100, 0.3, 1e100]))
def test_reordering_and_rescaling_the_weights(seed, n, method, factor):
    x, y, w = make_points(seed, n)
    order = np.random.default_rng(seed).permutation(n)
    line = fastperp.fit(x, y, weights=w, **method)
    other = fastperp.fit(x[order], y[order], weights=w[order] * factor, **method)
    assert_close([other.slope, other.chi2 / factor], [line.slope, line.chi2])
    assert_close(other.covariance, line.covariance, 1e-9)


@given(seeds, sizes, st.lists(st.floats(0, 1), max_size=5), methods)
def test_splitting_then_merging(seed, n, cuts, method):
    x, y, s = make_points(seed, n)
    places = sorted(int(cut * n) for cut in cuts)
    parts = zip(*(np.split(values, places) for values in (x, y, s)), strict=True)
    parts = [pickle.loads(pickle.dumps(fastperp.moments(x, y, sigma=s))) for x, y, s in parts]
    for ordered in (parts, parts[::-1]):
        assert_fits_close(
            sum(ordered, fastperp.Moments()).fit(**method), fastperp.fit(x, y, sigma=s, **method)
        )


@pytest.mark.parametrize("method", METHODS)
def test_points_against_the_line(method):
    x, y, s = make_points(1, 10_001)
    line = fastperp.fit(x, y, sigma=s, **method)
    for part in (slice(5), slice(None)):
        residuals = y[part] - line.intercept - line.slope * x[part]
        assert_close(line.predict(x[part]), y[part] - residuals, atol=1e-14)
        assert_close(line.residuals(x[part], y[part]), residuals, atol=1e-14)
        assert_close(line.distances(x[part], y[part]), residuals * np.cos(line.angle), atol=1e-14)
    assert type(line.predict(2)) is float


def test_the_same_bits_for_any_thread_count():
    x, y, s = make_points(2, 1_200_000)
    by = np.random.default_rng(0).integers(0, 6000, x.size)
    calls = [
        lambda **k: fastperp.fit(x, y, sigma=s, **k),
        lambda **k: fastperp.fit(x, y, errors="jackknife", **k),
        lambda **k: fastperp.fit(x.reshape(-1, 30), y.reshape(-1, 30), axis=0, **k),
        lambda **k: fastperp.fit(x.reshape(-1, 30), y.reshape(-1, 30), axis=1, **k),
        lambda **k: fastperp.fit_groups(x, y, by, **k),
        lambda **k: fastperp.fit_groups(x, y, by % 3, **k),
        lambda **k: fastperp.fit_rolling(x[:99_000], y[:99_000], 3000, **k),
        lambda **k: fastperp.fit_york(x, y, sigma_x=s, sigma_y=1, **k),
        lambda **k: fastperp.fit_robust(x, y, **k),
    ]
    for call in calls:
        alone = call(threads=1)
        for threads in (2, 7):
            assert_fits_identical(call(threads=threads), alone)


def test_results_are_immutable_and_pickle():
    x, y, _ = make_points(3, (4, 9))
    for line in (fastperp.fit(X, Y), fastperp.fit(x, y, axis=1), fastperp.fit_robust(x, y, axis=1)):
        assert_fits_identical(pickle.loads(pickle.dumps(line)), line)
        with pytest.raises(AttributeError):
            line.slope = 0
    with pytest.raises(ValueError, match="read-only"):
        line.slope[0] = 0


def test_one_fit_has_python_scalars():
    for line in (fastperp.fit(X, Y), fastperp.fit([X], [Y], axis=1)[0], fastperp.fit(X, Y, axis=0)):
        names = (
            "slope",
            "intercept",
            "angle",
            "slope_se",
            "intercept_se",
            "r",
            "chi2",
            "reduced_chi2",
        )
        values = *(getattr(line, name) for name in names), *line.centroid, *line.conf_int().slope
        assert {type(value) for value in (*values, line.p_value())} == {float}
        assert type(line.n) is int
        assert line.status is fastperp.Status.OK
