"""Each estimator's line transforms as its method promises."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastperp

# The function, its options, and whether it is equivariant under translation and under permutation.
ESTIMATORS = {
    "perpendicular": (fastperp.fit, {}, True, True),
    "ols": (fastperp.fit, {"method": "ols"}, True, True),
    "deming": (fastperp.fit, {"method": "deming", "variance_ratio": 3}, True, True),
    "rma jackknife": (fastperp.fit, {"method": "rma", "errors": "jackknife"}, True, True),
    "ar1": (fastperp.fit, {"method": "ols", "errors": "ar1"}, True, False),
    "proportional": (fastperp.fit, {"sigma": "proportional"}, False, True),
    "power": (fastperp.fit, {"sigma": "power", "method": "ols"}, False, True),
    "york": (fastperp.fit_york, {"sigma_x": 1, "sigma_y": 2, "rho": 0.3}, True, True),
    "robust": (fastperp.fit_robust, {}, True, True),
    "theil-sen": (fastperp.fit_theil_sen, {}, True, True),
    "passing-bablok": (fastperp.fit_passing_bablok, {}, True, True),
}


@st.composite
def rounded_points(draw):
    """Positive integers about a line of slope 2, with ties."""
    size = draw(st.integers(8, 40))
    x = (
        np.array(draw(st.lists(st.integers(-3, 3), min_size=size, max_size=size)))
        + 30
        + 5 * np.arange(size)
    )
    residuals = np.array(draw(st.lists(st.integers(-9, 9), min_size=size, max_size=size)))
    return x * 1.0, 2.0 * x + residuals + np.random.default_rng(size).integers(-4, 5, size)


@pytest.mark.parametrize("name", ESTIMATORS)
@given(points=rounded_points(), data=st.data())
def test_equivariance(name, points, data):
    function, options, is_translatable, is_permutable = ESTIMATORS[name]
    x, y = points
    line = function(x, y, **options)

    def assert_line(other, intercept, factor=1.0):
        assert other.slope == pytest.approx(line.slope, rel=1e-7)
        assert other.intercept == pytest.approx(intercept, rel=1e-6, abs=1e-4 * factor)

    factor = data.draw(st.sampled_from([0.1, 0.001, 100.0]))
    assert_line(function(x * factor, y * factor, **options), line.intercept * factor, factor)
    if is_translatable:
        dx, dy = data.draw(st.integers(-(10**6), 10**6)), data.draw(st.integers(-(10**6), 10**6))
        moved = function(x + dx, y + dy, **options)
        assert moved.slope == pytest.approx(line.slope, rel=1e-7)
        assert moved.predict(x[0] + dx) == pytest.approx(line.predict(x[0]) + dy, abs=1e-4)
    if is_permutable:
        order = data.draw(st.permutations(range(len(x))))
        assert_line(function(x[order], y[order], **options), line.intercept)


@pytest.mark.parametrize("name", ESTIMATORS)
@given(parts=st.lists(rounded_points(), min_size=1, max_size=3))
def test_partitionings_equal_separate_fits(name, parts):
    function, options, _, _ = ESTIMATORS[name]
    x, y = map(np.concatenate, zip(*parts, strict=True))
    lengths = [len(part[0]) for part in parts]
    keys = np.repeat(np.arange(len(parts)), lengths)
    order = np.argsort(np.concatenate([np.arange(length) for length in lengths]), kind="stable")
    expected = [function(*part, **options).slope for part in parts]
    ragged = function(x, y, offsets=np.cumsum([0, *lengths]), **options)
    interleaved = function(x[order], y[order], by=keys[order], **options)
    windows = function(x, y, by=keys, window=fastperp.Window(99, min_points=8), **options)
    for slopes in (ragged.slope, interleaved.slope, windows.slope[np.cumsum(lengths) - 1]):
        np.testing.assert_allclose(slopes, expected, rtol=1e-7)
