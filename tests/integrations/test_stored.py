"""The stored table of sums."""

import datetime
import decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import fastperp
from fastperp import Moments

RNG = np.random.default_rng(0)
X = RNG.normal(size=60) + 1e9
Y = RNG.normal(size=60)
K = np.arange(60) % 4
TEXT = np.array(["=a", "b", "é", "10"])[K]
TIMES = np.datetime64("2024-03-01", "ns") + K * np.timedelta64(1001, "ns")
GRID = xr.DataArray(Y.reshape(10, 2, 3), {"lat": [5.5, 1.5]}, ("t", "lat", "lon"))

LABELS = {
    "int8": K.astype("i1"),
    "uint64": K.astype("u8") + 2**63,
    "float": K / 3,
    "bool": K > 1,
    "text": TEXT,
    "bytes": K.astype("S"),
    "days": K.astype("M8[D]"),
    "months": K.astype("M8[M]"),
    "nanoseconds": TIMES,
    "durations": K.astype("m8[ns]"),
    "pandas text": pd.Series(TEXT, name="n"),
    "pandas nullable": pd.Series(K, dtype="Int16"),
    "pandas category": pd.Series(pd.Categorical(TEXT, ["é", "b", "10", "=a", "unused"], True)),
    "pandas zoned": pd.Series(TIMES).dt.tz_localize("Asia/Kolkata"),
    "pandas periods": pd.Series(K.astype("M8[M]")).dt.to_period("M"),
    "pandas arrow": pd.Series(K, dtype="int32[pyarrow]"),
    "polars enum": pl.Series("x", TEXT, pl.Enum(["é", "b", "10", "=a"])),
    "polars categorical": pl.Series(TEXT, dtype=pl.Categorical),
    "polars date": pl.Series([datetime.date(2024, 1, 1 + k) for k in K]),
    "polars zoned": pl.Series(TIMES).dt.replace_time_zone("Europe/Paris"),
    "polars decimal": pl.Series([decimal.Decimal(int(k)) / 4 for k in K], dtype=pl.Decimal(9, 2)),
    "arrow dictionary": pa.array(TEXT.tolist()).dictionary_encode(),
    "two columns": pd.DataFrame({"site": TEXT, "half": np.arange(60) // 30}),
}
SUMS = {
    "single": lambda: fastperp.moments(X, Y * 1e200, sigma=1 + K),
    "times": lambda: fastperp.moments(TIMES, Y, time_unit="ms"),
    "axis": lambda: fastperp.moments(X[:10], GRID.values, axis=0),
    "frame": lambda: fastperp.moments(
        X[:20], pd.DataFrame(Y.reshape(20, 3), None, [*"cab"]), axis=0
    ),
    "grid": lambda: fastperp.moments(xr.DataArray(X[:10], dims="t"), GRID, dim="t"),
} | {name: lambda by=by: fastperp.moments(X, Y, by=by) for name, by in LABELS.items()}


def rewrite_table(engine, path):
    if engine == "polars":
        pl.read_parquet(path).write_parquet(path)
        return pl.read_parquet(path)
    if engine == "duckdb":
        duckdb.read_parquet(str(path)).write_parquet(f"{path}2")
        return pq.read_table(f"{path}2")
    return pd.read_parquet(path) if engine == "pandas" else pq.read_table(path)


@pytest.mark.parametrize("engine", ["pyarrow", "polars", "duckdb", "pandas"])
@pytest.mark.parametrize("name", SUMS)
def test_sums_come_back_bit_for_bit(name, engine, tmp_path):
    generator = np.random.default_rng(1)
    sums = SUMS[name]()
    table = sums.to_arrow()
    pq.write_table(table.take(generator.permutation(len(table))), tmp_path / "sums")
    back = Moments.from_arrow(rewrite_table(engine, tmp_path / "sums"))
    assert back.to_arrow().equals(table)
    pd.testing.assert_frame_equal(back.fit().to_pandas(), sums.fit().to_pandas(), check_exact=True)
    assert back.fit().to_polars().schema == sums.fit().to_polars().schema
    assert_array_equal((back + sums).n, 2 * sums.n)


def test_rows_with_equal_keys_merge_in_any_order():
    parts = [fastperp.moments(X[k::7], Y[k::7], by=TEXT[k::7]).to_arrow() for k in range(7)]
    table = pa.concat_tables(parts)
    merged = Moments.from_arrow(table)
    assert_allclose(merged.fit().slope, fastperp.fit(X, Y, by=TEXT).slope, rtol=1e-12)
    assert Moments.from_arrow(table[::-1]).to_arrow().equals(merged.to_arrow())


def test_tables_with_different_time_units_do_not_mix():
    parts = [fastperp.moments(TIMES, Y, time_unit=unit).to_arrow() for unit in ("s", "h")]
    with pytest.raises(ValueError, match="time_unit"):
        Moments.from_arrow(pa.concat_tables(parts))


def test_a_table_with_no_rows_adds_nothing():
    sums = fastperp.moments(X, Y, by=K)
    assert_array_equal((Moments.from_arrow(sums.to_arrow()[:0]) + sums).n, sums.n)


def test_version_1_still_opens():
    sums = Moments.from_arrow(pq.read_table(Path(__file__).with_name("sums_version_1.parquet")))
    fits = sums.fit("ols")
    assert fits.groups.tolist() == ["north", "south"]
    assert fits.n.tolist() == [3, 3]
    assert_allclose(fits.slope, [2, -0.5])
    assert_allclose(fits.predict(np.datetime64("2024-01-02")), [3, 2])
    assert_allclose(fits.chi2, [0, 1.5], atol=1e-20)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.select(a=1), "not a table from"),
        (lambda t: t.with_columns(fastperp_version=2), "version 2.*upgrade"),
        (lambda t: t.drop("fastperp_sxx"), "damaged.*fastperp_sxx"),
        (lambda t: t.with_columns(fastperp_rss=-1.0), "damaged.*fastperp_rss"),
        (lambda t: t.with_columns(fastperp_n=None), "damaged.*fastperp_n"),
        (lambda t: t.cast({"fastperp_x": pl.Float32}), "damaged.*64-bit"),
        (lambda t: t.with_columns(fastperp_layout=pl.lit("{")), "damaged"),
        (lambda t: t.with_columns(fastperp_layout=pl.lit("{}")), "damaged.*lacks"),
        (lambda t: t.head(5), "damaged.*a row for each index"),
    ],
)
def test_a_foreign_damaged_or_newer_table_is_rejected(change, message):
    with pytest.raises(ValueError, match=message):
        Moments.from_arrow(change(pl.DataFrame(SUMS["axis"]().to_arrow())))


def test_keys_that_cannot_be_stored_are_rejected():
    with pytest.raises(TypeError, match="convert them to text"):
        fastperp.moments(X, Y, by=pd.cut(pd.Series(K), 2)).to_arrow()
    with pytest.raises(ValueError, match="cannot be named"):
        fastperp.moments(X, Y, by={"fastperp_n": K}).to_arrow()
