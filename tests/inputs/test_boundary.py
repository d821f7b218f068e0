"""Values and keys of unusual types give the right fit, or an error that names them."""

import uuid
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import assert_close

import fastperp
from fastperp import Moments, fit

X = np.arange(6.0)


def test_low_words_survive_sorting_by_key():
    k = np.arange(68000)
    y = k // 17000 * 100
    assert_close(fit(2**60 + y, y, by=k % 17000, method="ols").slope, 1)


def test_a_gap_of_many_half_lives():
    x = np.arange(2000.0)
    y = np.where(x < 490, x, np.where(x < 520, 490 - 3 * (x - 490), np.nan))
    slopes = fit(x, y, window=fastperp.Window(halflife=2), nan_policy="omit").slope
    assert_close(slopes[519:], slopes[519], 1e-9)


def test_stored_sums_in_different_column_orders_are_rejected():
    frame = pd.DataFrame({"a": X, "b": -X})
    tables = [fastperp.moments(X, part, axis=0).to_arrow() for part in (frame, frame[["b", "a"]])]
    with pytest.raises(ValueError, match="different orders"):
        Moments.from_arrow(pa.concat_tables(tables))


def test_a_selection_does_not_retain_its_index():
    fits = fastperp.fit_theil_sen(X, [X, 3 * X], axis=1)
    index = np.array([0])
    first = fits[index]
    index[0] = 1
    assert_close(first.conf_int().slope, 1)


def test_a_1d_x_lies_along_the_fitted_axis():
    stack = X[:, None, None] * np.arange(20).reshape(4, 5)
    assert_close(fit(X, stack, axis=0, method="ols").predict(X), stack, atol=1e-12)
    with pytest.raises(ValueError, match="both the fitted axis and the last axis"):
        fit(X, np.ones((6, 5, 6)), axis=0, method="ols").predict(X)


def test_missing_results_are_null_in_polars():
    assert fit(X, X, window=3).to_polars().filter(pl.col("slope") > 100).is_empty()


@pytest.mark.parametrize(
    "make_keys", [pl.Series, pd.Series, lambda keys: pa.array(keys).dictionary_encode()]
)
def test_keys_in_memory_beside_a_dask_array(make_keys):
    lazy = da.from_array(X, 3)
    assert fit(lazy, lazy, by=make_keys(["a", "a", "b", "b", None, None])).compute().n.tolist() == [
        2,
        2,
    ]


def test_dask_frames_along_rows():
    x, y = (dd.from_pandas(pd.DataFrame(rows), 2) for rows in ([X, X], [X, 3 * X]))
    assert_close(fit(x, y, axis=1).compute().slope, [1, 3])


def test_dask_series_with_different_projections(tmp_path):
    pd.DataFrame({"c0": X, "c1": 2 * X}).to_parquet(tmp_path / "data.parquet")
    frame = dd.read_parquet(tmp_path / "data.parquet")
    assert_close(fit(frame.c0, frame.sum(axis=1)).compute().slope, 3)


@pytest.mark.parametrize(
    "keys",
    [
        pl.Series([uuid.UUID(int=k // 3) for k in range(6)]),
        pa.array([uuid.UUID(int=k // 3).bytes for k in range(6)], pa.uuid()),
        pa.array(["1"] * 3 + ["2"] * 3, pa.json_()),
        pa.RunEndEncodedArray.from_arrays([3, 6], ["a", "b"]),
        pa.array([Decimal(k // 3) for k in range(6)], pa.decimal32(5, 1)),
        pl.Series([2**100] * 3 + [1] * 3, dtype=pl.Int128),
        pa.array([2**63 + 1] * 3 + [2**63] * 2 + [None], pa.uint64()),
    ],
    ids=range(7),
)
def test_key_types(keys):
    assert_close(fit(X, 2 * X, by=keys).to_pandas().slope, [2, 2])


def test_nested_keys_are_rejected():
    with pytest.raises(TypeError, match=r"by .*struct"):
        fit(X, X, by=pa.array([{"a": 1}] * 6))


def test_decimals_and_mixed_resolutions_keep_their_digits():
    assert_close(
        fit([Decimal(f"1700000000.000000{k}") for k in range(6)], X, method="ols").slope, 1e7, 1e-9
    )
    dates = [
        np.datetime64("1500-01-01"),
        np.datetime64("2000-01-01", "ns"),
        np.datetime64("2100-01-01"),
    ]
    assert_close(fit(dates, [0, 500, 600], time_unit="Y").slope, 1, 1e-4)


def test_standard_protocols():
    class ArrowOnly:
        def __arrow_c_array__(self, requested_schema=None):
            return pa.array(X).__arrow_c_array__()

    class DLPackOnly:
        __dlpack__, __dlpack_device__ = (2 * X).__dlpack__, X.__dlpack_device__

    assert fit(ArrowOnly(), DLPackOnly()).slope == 2
