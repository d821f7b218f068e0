"""Windows with a half-life."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastperp
from fastperp import Window

RNG = np.random.default_rng(0)
X = RNG.normal(size=40_000)
Y = 2 * X + RNG.normal(size=X.size)
ON = RNG.integers(0, 4, X.size).cumsum()
LABELS = RNG.integers(0, 7, X.size)


def test_least_squares_is_pandas_ewm():
    generator = np.random.default_rng(1)
    y = np.where(generator.random(Y.size) < 0.1, np.nan, Y)
    fading = pd.Series(X + 0 * y).ewm(halflife=12.5)
    fits = fastperp.fit(X, y, method="ols", window=Window(halflife=12.5), nan_policy="omit")
    assert_allclose(fits.slope, fading.cov(pd.Series(y)) / fading.var(), rtol=1e-9)


@pytest.mark.parametrize("by", [None, LABELS, np.sort(LABELS)], ids=["one", "mixed", "sorted"])
@pytest.mark.parametrize("on", [None, ON, ON / 8], ids=["count", "ticks", "floats"])
def test_each_fit_is_the_weighted_fit_of_its_past(on, by):
    sigma = 1 + X**2
    fits = fastperp.fit(X + 1e9, Y, sigma=sigma, by=by, window=Window(halflife=40, on=on))
    for i in (30, 487, 488, 3904, 20_000, 39_999):
        past = np.arange(i + 1) if by is None else np.flatnonzero(by[: i + 1] == by[i])
        ages = np.arange(len(past))[::-1] if on is None else on[i] - on[past]
        weights = 0.5 ** (ages / 40) / sigma[past] ** 2
        expected = fastperp.fit(X[past] + 1e9, Y[past], weights=weights * (weights > 1e-40))
        assert fits.slope[i] == pytest.approx(expected.slope, rel=1e-11)
        assert fits.r[i] == pytest.approx(expected.r, rel=1e-11)


@pytest.mark.parametrize("halflife", [0.3, 2, 25, 3000])
@pytest.mark.parametrize("fields", [None, ["slope", "r"]])
def test_digits_survive_offsets_spikes_and_gaps(halflife, fields):
    generator = np.random.default_rng(1)
    x = 1e12 + np.arange(9000.0)
    y = 1e9 + 3 * np.arange(9000.0) + generator.normal(size=9000)
    y[3000] = 1e18
    y[5000:5100:3] = np.nan
    window = Window(halflife=halflife)
    fits = fastperp.fit(x, y, method="ols", window=window, fields=fields, nan_policy="omit")
    for i in (*range(900, 9000, 397), 3000, 3003, 5050):
        weights = 0.5 ** (np.arange(i, -1, -1) / halflife)
        weights *= weights > 1e-55
        past = {"x": x[: i + 1], "y": y[: i + 1], "weights": weights}
        expected = fastperp.fit(**past, method="ols", nan_policy="omit")
        # A correlation near 0 makes any slope ill-conditioned.
        assert fits.slope[i] == pytest.approx(expected.slope, rel=1e-12 / abs(expected.r)), i
        assert fits.r[i] == pytest.approx(expected.r, abs=1e-12), i


def test_text_spans_and_times():
    times = np.datetime64("2024-01-01T00:00") + ON.astype("m8[m]")
    by_text = fastperp.fit_rolling(X, Y, halflife="2h", on=times)
    assert_allclose(by_text.slope, fastperp.fit(X, Y, window=Window(halflife=120, on=ON)).slope)


def test_fields_and_threads_change_nothing():
    window = Window(halflife=100)
    full = fastperp.fit(X, Y, window=window, threads=1)
    assert_array_equal(fastperp.fit(X, Y, window=window, threads=4).slope, full.slope)
    assert_allclose(fastperp.fit(X, Y, window=window, fields=["slope_se"]).slope_se, full.slope_se)
    assert_allclose(fastperp.fit(X, Y, window=window, fields=["p_value"]).p_value(), full.p_value())


@pytest.mark.parametrize(("halflife", "max_coverage"), [(3, 0.98), (30, 0.97)])
def test_intervals_cover(halflife, max_coverage):
    """With about nine effective points the intervals are conservative, and cover 97%."""
    generator = np.random.default_rng(1)
    x = generator.normal(size=(4000, 200))
    y = 2 * x + 1 + generator.normal(size=x.shape)
    last = fastperp.fit(x, y, method="ols", axis=1, window=Window(halflife=halflife))[:, -1]
    for (low, high), truth in zip(last.conf_int(), (2, 1), strict=True):
        assert 0.93 < np.mean((low < truth) & (truth < high)) < max_coverage


def test_estimators_that_revisit_points_are_rejected():
    with pytest.raises(ValueError, match="halflife is not supported by fit_robust"):
        fastperp.fit_robust(X, Y, window=Window(halflife=5))
