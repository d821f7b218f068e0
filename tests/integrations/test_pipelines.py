"""Ragged batches, polars expressions, and Dask windows across chunks."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_close, assert_fits_close, make_points

import fastperp
from fastperp import Status, Window, fit

X, Y, SIGMA = make_points(1, 600)
KEYS = np.random.default_rng(0).integers(0, 4, 600)
TIMES = np.random.default_rng(1).integers(0, 4, 600).cumsum()
FRAME = pl.DataFrame({"x": X, "y": Y, "sigma": SIGMA, "key": KEYS, "time": TIMES})
x, y = pl.col("x"), pl.col("y")


def test_list_columns():
    lists = FRAME.group_by("key").agg("x", "y", "sigma").sort("key")
    assert_fits_close(
        fit(lists["x"], lists["y"], sigma=lists["sigma"], axis=1), fit(X, Y, sigma=SIGMA, by=KEYS)
    )
    with pytest.raises(ValueError, match="row 1 has 2 values in x but 1 in y"):
        fit(pl.Series([[1], [1, 2]]), pl.Series([[1], [1]]), axis=1)


@pytest.mark.parametrize(("offsets", "message"), [([0, 5, 3], "row 1"), ([0, 601], "row 0")])
def test_bad_offsets(offsets, message):
    with pytest.raises(ValueError, match=f"offsets.*{message}"):
        fit(X, Y, offsets=offsets)


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("function", [fit, fastperp.fit_robust, fastperp.fit_theil_sen])
def test_polars_contexts(engine, function):
    line = function(x, y, fields=["slope", "slope_low", "p_value"]).alias("fit")
    expected = function(X, Y, by=KEYS)

    def collect(query):
        return query.unnest("fit").collect(engine=engine)

    lazy = FRAME.lazy()
    assert_close(collect(lazy.select(line))["slope"], [function(X, Y).slope], 1e-8)
    assert_close(
        collect(lazy.group_by("key").agg(line).sort("key"))["slope_low"], expected.slope_low, 1e-8
    )
    assert_close(collect(lazy.with_columns(line.over("key")))["slope"], expected.slope[KEYS], 1e-8)
    grouped = collect(lazy.select(function(x, y, by=pl.col("key")).alias("fit")))
    assert_close(grouped["slope"], expected.slope[grouped["key"].to_numpy()], 1e-8)


def test_polars_windows_and_weights():
    line = fit(x, y, sigma=pl.col("sigma"), window=Window(30, on=pl.col("time"))).alias("fit")
    result = FRAME.with_columns(line.over("key")).unnest("fit")
    assert_close(
        result["slope"].to_numpy(),
        fit(X, Y, sigma=SIGMA, by=KEYS, window=Window(30, on=TIMES)).slope,
        1e-9,
    )


@pytest.mark.parametrize(
    "window",
    [
        Window(90),
        Window(9, center=True),
        Window(50, on=TIMES),
        Window(halflife=1.5),
        Window(halflife=40),
    ],
    ids=range(5),
)
@pytest.mark.parametrize("keys", [None, KEYS], ids=["one series", "by key"])
def test_dask_windows_equal_the_eager_ones(window, keys):
    gaps = np.where((TIMES > 100) & (TIMES < 500), np.nan, Y)
    options = {"window": window, "by": keys, "nan_policy": "omit"}
    lazy = fit(da.from_array(X, 70), da.from_array(gaps, 70), **options)
    assert_fits_close(lazy.compute(), fit(X, gaps, **options), 1e-8)


def test_dask_windows_across_partitions():
    frame = dd.from_pandas(FRAME.to_pandas(), 7)
    fits = fit(frame.x, frame.y, window=Window(50, on=frame.time)).compute()
    assert_fits_close(fits, fit(X, Y, window=Window(50, on=TIMES)), 1e-9)


def test_by_with_axis_and_min_points():
    months = np.arange(60) % 3
    stack = Y.reshape(60, 10).copy()
    stack[:30, 0] = np.nan
    fits = fit(X[:60], stack, axis=0, by=months, min_points=15, nan_policy="omit")
    assert fits.shape == (3, 10)
    assert (fits.status[:, 0] == Status.TOO_FEW_POINTS).all()
    assert_close(fits.slope[1, 1:], fit(X[1:60:3], stack[1::3, 1:], axis=0).slope, 1e-9)


def test_wide_frames_keep_the_index_and_the_column_order():
    frame = pd.DataFrame({"b": Y, "a": -Y}, index=TIMES)
    market = pd.Series(X, index=TIMES)
    betas = fit(market, frame, axis=0, window=60, method="ols").to_wide_frame("slope")
    expected = frame.apply(lambda column: column.rolling(60).cov(market) / market.rolling(60).var())
    pd.testing.assert_frame_equal(betas, expected)
