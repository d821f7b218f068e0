"""Correct digits, against exact arithmetic."""

import numpy as np
import pytest
import reference
from helpers import METHODS, assert_close, make_points, methods, seeds
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import fastperp

SIZES = st.sampled_from([3, 7, 8, 9, 63, 64, 65, 256, 257, 1023, 1025, 1089, 2113])


@given(seeds, SIZES, methods, st.booleans(), st.sampled_from([None, "sigma", "weights"]))
def test_ordinary_data(seed, n, method, through_origin, weighting):
    x, y, s = make_points(seed, n)
    options = method | {"through_origin": through_origin} | ({weighting: s} if weighting else {})
    line, expected = fastperp.fit(x, y, **options), reference.fit(x, y, **options)
    assert_close(line.slope, expected.slope, 1e-14)
    assert_close(line.intercept, expected.intercept, 1e-13, 1e-14)
    assert_close(line.chi2, expected.chi2, 1e-13)
    assert_close(
        [line.slope_se, line.intercept_se], [expected.slope_se, expected.intercept_se], 1e-13
    )
    if not through_origin:
        assert_close(line.r, expected.r, 1e-14)


@given(
    seeds,
    SIZES,
    methods,
    st.sampled_from([0, 1e3, 1.7e9, -1e13]),
    st.sampled_from([1e-12, 1e-3, -1, 7, 1e9]),
    st.sampled_from([1e-170, 1e-30, 1, 1e22, 1e170]),
    st.sampled_from([0, 6]),
    st.booleans(),
)
def test_any_offset_slope_magnitude_and_weights(
    seed, n, method, offset, slope, size, decades, ordered
):
    x, y, _ = make_points(seed, n, noise=1e-3)
    order = np.argsort(x) if ordered else slice(None)
    x, y = (x[order] + offset) * size, (y[order] - offset) * slope * size
    sigma = size * 10 ** np.random.default_rng(seed).uniform(-decades, decades, n)
    expected = reference.fit(x, y, sigma=sigma, **method)
    assert_close(fastperp.fit(x, y, sigma=sigma, **method).slope, expected.slope, 1e-14)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("x_size", "y_size"), [(1e-120, 1e130), (1e150, 1e-150), (1e-300, 1e-290)])
def test_x_and_y_of_unlike_magnitudes(method, x_size, y_size):
    x, y, _ = make_points(1, 300)
    x, y = x * x_size, y * y_size
    line, expected = fastperp.fit(x, y, **method), reference.fit(x, y, **method)
    assert_close(
        [line.slope, line.intercept, line.r],
        [expected.slope, expected.intercept, expected.r],
        1e-14,
    )
    assert 1e-3 < line.slope_se / line.slope < 1e-1


@pytest.mark.parametrize("n", [100, 20_000])
@pytest.mark.parametrize("offset", [0, 1.7e5])
def test_chi2_of_precise_data(n, offset):
    x, y, _ = make_points(2, n, noise=1e-7)
    assert_close(fastperp.fit(x + offset, y).chi2, reference.fit(x + offset, y).chi2, 1e-9)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_integers_beyond_a_float(dtype):
    rng = np.random.default_rng(3)
    t = rng.integers(0, 1000, 3000)
    x = t.astype(dtype) + dtype(np.iinfo(dtype).max - 2000)
    y = (3 * t + rng.integers(0, 50, 3000) + 2**60).astype(dtype)
    line, expected = fastperp.fit(x, y), reference.fit(x, y)
    assert_close([line.slope, line.chi2], [expected.slope, expected.chi2], 1e-13)
    small = fastperp.fit(x - x[0] + dtype(5000), y - dtype(2**60))
    assert_close(
        line.residuals(x, y), small.residuals(x - x[0] + dtype(5000), y - dtype(2**60)), atol=1e-10
    )


def test_across_the_chunks_that_threads_share():
    rng = np.random.default_rng(4)
    x = np.arange(2**19 + 1031)
    y = 3 * x + rng.integers(-5000, 5000, x.size)
    n, sx, sy = x.size, int(x.sum()), int(y.sum())
    slope = (n * int(x @ y) - sx * sy) / (n * int(x @ x) - sx * sx)
    assert_close(fastperp.fit(x + 1e12, y * 1.0, method="ols").slope, slope, 1e-15)


@pytest.mark.parametrize("first", [0.0, 1e-200, 1e30, 1e200])
def test_stretches_of_very_different_size(first):
    x, y, _ = make_points(5, 3000)
    x[:1500], y[:1500] = x[:1500] * first, y[:1500] * first
    expected = reference.fit(x, y).slope
    for order in (slice(None), slice(None, None, -1)):
        assert_close(fastperp.fit(x[order], y[order]).slope, expected, 1e-14)
    halves = fastperp.moments(x[:1500], y[:1500]) + fastperp.moments(x[1500:], y[1500:])
    assert_close(halves.fit().slope, expected, 1e-14)


def test_nearly_vertical_stretches():
    x, y, _ = make_points(6, 4000)
    x[:2000] = 1 + 1e-15 * x[:2000]
    assert_close(fastperp.fit(x, y).slope, reference.fit(x, y).slope, 1e-14)
    halves = fastperp.moments(x[:2000], y[:2000]) + fastperp.moments(x[2000:], y[2000:])
    assert_close(halves.fit().slope, reference.fit(x, y).slope, 1e-14)


def test_a_long_stream_of_small_chunks():
    x, y, _ = make_points(7, (20_000, 3))
    stream = sum(map(fastperp.moments, x, y))
    assert_close(stream.fit().slope, fastperp.fit(x, y).slope, 3e-15)


@given(seeds, st.sampled_from([0, 1.7e9]), st.floats(-1e-3, 1e-3))
def test_objective(seed, offset, turn):
    x, y, s = make_points(seed, 200)
    x, slope = x + offset, 2 + turn
    expected = reference.objective(x, y, slope, 1 - slope * offset, s)
    assert_close(fastperp.objective(x, y, slope, 1 - slope * offset, sigma=s), expected, 1e-13)


# Small whole numbers tie often, and the other floats are as odd as hypothesis can make them.
VALUES = st.integers(-3, 3).map(float) | st.floats(-1e30, 1e30).filter(
    lambda value: value == 0 or abs(value) > 1e-30
)
POINTS = st.lists(st.tuples(VALUES, VALUES, st.floats(1e-3, 1e3)), min_size=3, max_size=20)


@settings(max_examples=300)
@given(POINTS, methods, st.booleans())
def test_points_that_hypothesis_draws(points, method, through_origin):
    x, y, weights = np.array(points).T
    options = method | {"through_origin": through_origin, "weights": weights}
    try:
        expected = reference.fit(x, y, **options)
    except ArithmeticError:  # the line is level or vertical, or there is none
        assume(False)
    assume(abs(expected.r) > 0.01)
    line = fastperp.fit(x, y, **options)
    assert_close(line.slope, expected.slope, 1e-14 / expected.r**2)
    # The errors of a nearly exact line are as small as the rounding of its points.
    assert_close(line.slope_se, expected.slope_se, 1e-11, 1e-14 * abs(expected.slope))


@pytest.mark.parametrize("distance", [30, 300, 900])
def test_far_points_of_tiny_weight_where_the_pilot_is_drawn(distance):
    for seed in range(20):
        x, y, _ = make_points(seed, 65)
        weights = np.ones(65)
        x[::16], y[::16], weights[::16] = x[::16] + distance, y[::16] + 2 * distance, 1e-12
        line, expected = fastperp.fit(x, y, weights=weights), reference.fit(x, y, weights=weights)
        assert_close([line.slope, line.chi2], [expected.slope, expected.chi2], 3e-14)


def test_merged_parts_of_an_exact_line_stay_exact():
    rng = np.random.default_rng(8)
    for slope in (3, 7, -11, 0.625):
        x = rng.integers(-1000, 1000, (200, 16)).astype(float)
        y = slope * x
        first = fastperp.moments(x[:, :8], y[:, :8], axis=1)
        fits = (first + fastperp.moments(x[:, 8:], y[:, 8:], axis=1)).fit()
        assert (fits.slope == slope).all()
        assert not fits.chi2.any()
