"""Fits in moving windows, against single fits."""

import datetime

import numpy as np
import pandas as pd
import pytest
from helpers import (
    X,
    Y,
    assert_close,
    assert_expected_fit,
    assert_fits_close,
    make_points,
    make_points_with_nan,
    methods,
    sample_indices,
    seeds,
)
from hypothesis import given
from hypothesis import strategies as st

from fastperp import Status, fit, fit_rolling


@given(
    seeds,
    st.sampled_from([(5, 9), (40, 2), (3000, 7), (9000, 512), (9000, 513), (20_000, 5000)]),
    st.booleans(),
    st.sampled_from([None, 2]),
    methods,
)
def test_count_windows(seed, sizes, center, min_points, method):
    (n, window), (x, y, s) = sizes, make_points_with_nan(seed, sizes[0])
    fits = fit_rolling(
        x + 1e9,
        y,
        window,
        sigma=s,
        center=center,
        min_points=min_points,
        nan_policy="omit",
        **method,
    )
    assert_close(fits.n, pd.Series(y).rolling(window, center=center, min_periods=0).count())
    for i in {*sample_indices(n), *np.random.default_rng(seed).integers(0, n, 10)}:
        end = i + 1 + center * ((window - 1) // 2)
        part = slice(max(end - window, 0), end)
        assert_expected_fit(
            fits[i], x[part] + 1e9, y[part], s[part], min_points or window, **method
        )


@given(
    seeds,
    st.sampled_from([3, 40, 901, 9000]),
    st.booleans(),
    st.sampled_from(["M8[s]", "i8", "f8"]),
)
def test_span_windows_match_pandas(seed, span, center, kind):
    x, y, _ = make_points(seed, 12_000)
    steps = np.random.default_rng(seed).choice(
        [0, 1, 2, 3, 5000], x.size, p=[0.2, 0.4, 0.2, 0.1998, 0.0002]
    )
    on = steps.cumsum()
    window = datetime.timedelta(seconds=span) if kind == "M8[s]" else span
    fits = fit_rolling(x, y, window, on=on.astype(kind), center=center, method="ols")
    frame = pd.DataFrame({"x": x, "y": y}, index=on.astype("M8[s]").astype("M8[ns]"))
    rolling = frame.rolling(f"{span}s", center=center)
    assert_close(fits.n, rolling.x.count())
    assert_close(fits.centroid[1], rolling.y.mean(), atol=1e-10)
    slopes = frame.x.rolling(f"{span}s", center=center).cov(frame.y) / rolling.x.var()
    assert_close(fits.slope[fits.n > 5], slopes[fits.n > 5], 1e-7)


@given(
    seeds,
    st.sampled_from([(1, 1100), (3, 490), (50, 21)]),
    st.sampled_from([2, 30, 700, 3000]),
    st.booleans(),
    st.sampled_from([1, 1e170]),
)
def test_every_uneven_window_of_every_series(seed, shape, span, center, size):
    x, y, s = make_points_with_nan(seed, shape)
    rng = np.random.default_rng(seed)
    on = rng.choice([0, 1, 3, 4000], shape[1], p=[0.4, 0.3, 0.299, 0.001]).cumsum()
    x, y[:, 7] = x + 1e9, y[:, 7] * size
    options = {"nan_policy": "omit", "method": "ols"}
    fits = fit_rolling(x, y, span, on=on, center=center, sigma=s, axis=1, **options)
    lag, earlier = on[:, None] - on, np.tri(shape[1], dtype=bool)
    inside = (-span <= 2 * lag) & (2 * lag < span) if center else earlier & (lag < span)
    expected = fit(x[:, None], y[:, None], sigma=s[:, None], where=inside, axis=2, **options)
    assert_close([fits.n, fits.status], [expected.n, expected.status])
    assert_close([fits.slope, fits.r], [expected.slope, expected.r], 1e-9, 1e-12)


@pytest.mark.parametrize(
    ("on", "span"),
    [
        (np.array([-(2**63) + 1, -(2**63) + 2, 0, 2**63 - 2, 2**63 - 1]), 4),
        (np.array([2**60 + k for k in (0, 1, 9, 20, 21)], object), 4),
        (np.array([0, 1, 9, 2**63 - 1, 2**63], np.uint64), 4),
        (np.array(["1700", "1700", "2000", "2200", "2200"], "M8[ns]"), np.timedelta64(1, "D")),
    ],
)
def test_positions_at_the_ends_of_their_range(on, span):
    assert fit_rolling(X, Y, span, on=on).n.tolist() == [1, 2, 1, 1, 2]
    assert fit_rolling(X, Y, span, on=on, center=True).n.tolist() == [2, 2, 1, 2, 2]


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize(("shape", "window"), [((6, 11, 13), 4), ((2, 3, 5000), 2100)])
def test_windows_along_an_axis(axis, shape, window):
    x, y, _ = (np.moveaxis(values, 2, axis).copy() for values in make_points(7, shape))
    fits = fit_rolling(x, y, window, axis=axis)
    index = (1, 2)[:axis] + (slice(None),) + (1, 2)[axis:]
    assert_fits_close(fits[index], fit_rolling(x[index], y[index], window))


def test_nan_spoils_only_the_windows_that_hold_it():
    x, y, _ = make_points(8, 2000)
    y[700] = np.nan
    fits = fit_rolling(x, y, 50, nan_policy="propagate")
    assert np.flatnonzero(fits.status == Status.NOT_FINITE).tolist() == list(range(700, 750))
    with pytest.raises(ValueError, match=r"y\[700\]"):
        fit_rolling(x, y, 50)


def test_long_windows_keep_their_digits():
    x, y, _ = make_points(9, 300_000, noise=1e-3)
    fits = fit_rolling(x + 1e9, y, 200_000)
    for i in (199_999, 250_123, 299_999):
        one = fit(x[i - 199_999 : i + 1] + 1e9, y[i - 199_999 : i + 1])
        assert_close(fits.slope[i], one.slope, 3e-15)
        assert_close(fits.chi2[i], one.chi2, 1e-13)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"window": 1}, "window must be at least 2"),
        ({"window": 2.5}, "needs on="),
        ({"min_points": 4}, "min_points=4 is more"),
        ({"on": [0, 1, 3, 2, 4]}, r"sorted, but on\[3\]"),
        ({"on": [0, 1, np.nan, 3, 4]}, r"on\[2\] is missing"),
        ({"on": [0, 1]}, "on must have shape"),
        ({"on": np.arange(5), "window": 0}, "must be positive"),
        ({"on": np.arange(5).astype("M8[s]")}, "must be a timedelta"),
        ({"x": [X, X], "y": [Y, Y]}, "pass axis"),
    ],
)
def test_wrong_windows(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit_rolling(**{"x": X, "y": Y, "window": 3} | arguments)
