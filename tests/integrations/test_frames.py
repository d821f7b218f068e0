"""pandas, polars, pyarrow and xarray, in and out."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from helpers import X, Y, assert_close, assert_fits_close, make_points

import fastperp
from fastperp import fit, fit_groups

COLUMNS = [
    lambda v: pd.Series(v, dtype="Int64" if isinstance(v[0], int) else "Float64"),
    lambda v: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(v))),
    lambda v: pd.Series(v, dtype=object),
    pl.Series,
    pa.array,
    lambda v: pa.chunked_array([v[:2], v[2:]]),
]


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("offset", [0, 17 * 10**17])
def test_nulls(column, offset):
    x = column([*(int(v) + offset for v in X), None, offset + 100])
    y = column([*Y.tolist(), 1.0, None])
    line = fit(x, y, nan_policy="omit")
    assert_close([line.slope, line.n], [2, 5])
    with pytest.raises(ValueError, match=r"x\[5\] is NaN"):
        fit(x, y)


@pytest.mark.parametrize(
    "column", [pd.Series, pl.Series, pa.array, COLUMNS[1], lambda v: pd.Series(v, dtype="Float64")]
)
def test_columns_are_read_in_place(column):
    x, y, _ = make_points(1, 1_000_000)
    columns, expected = (column(x), column(y)), fit(x, y)
    fit(*columns)
    tracemalloc.start()
    line = fit(*columns)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (line.slope, peak < x.nbytes / 2) == (expected.slope, True)


def test_indexes_must_match():
    x, other = pd.Series(X), pd.Series(Y, index=[4, 3, 2, 1, 0])
    for call in (
        lambda: fit(x, other),
        lambda: fit(X, x, sigma=other + 1),
        lambda: fit_groups(x, Y, other),
        lambda: fastperp.fit_rolling(x, Y, 3, on=other),
        lambda: fit(X, Y).residuals(x, other),
    ):
        with pytest.raises(ValueError, match="different indexes"):
            call()


TIMES = pd.date_range("2026-03-28 23:00", periods=6, freq="h", tz="Europe/Berlin").insert(6, pd.NaT)


@pytest.mark.parametrize(
    "times",
    [
        TIMES,
        pd.Series(TIMES),
        pa.array(TIMES),
        pl.Series(TIMES),
        list(TIMES),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array(TIMES))),
    ],
)
def test_time_zones(times):
    line = fit(times, 2.0 * np.arange(7), time_unit="h", nan_policy="omit")
    assert_close([line.slope, line.n, line.predict(np.datetime64("2026-03-28T23:00"))], [2, 6, 2])


@pytest.mark.parametrize(
    "column",
    [
        pd.Series,
        pd.Categorical,
        lambda v: pd.Series(pd.Categorical(v, ["z", "b", "a"])),
        *COLUMNS[1:],
        lambda v: pl.Series(v, dtype=pl.Categorical),
        lambda v: pl.Series(v, dtype=pl.Enum(["b", "z", "a"])),
        lambda v: pa.array(v).dictionary_encode(),
    ],
)
@pytest.mark.parametrize("threads", [1, 3])
def test_text_keys(column, threads):
    by = column(["b", "a"] * 5 + [None])
    fits = fit_groups(np.append(np.c_[Y, X], 0), np.append(np.c_[X, Y], 0), by, threads=threads)
    assert fits.groups.tolist() == ["a", "b"]
    assert_close(fits.slope, [2, 0.5])


@pytest.mark.parametrize("column", COLUMNS)
def test_whole_keys_with_nulls(column):
    fits = fit_groups(
        [0, 0, 1, 1, 5], [0, 0, 2, 3, 5], column([2**60 + 1, 2**60, 2**60 + 1, 2**60, None])
    )
    assert (fits.groups.tolist(), fits.slope.tolist()) == ([2**60, 2**60 + 1], [3, 2])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_keep_the_keys(library):
    x, y, _ = make_points(2, 40)
    by = library({"site": ["b", "a"] * 20, "year": [1] * 20 + [2] * 20})
    fits = fit_groups(x, y, by)
    assert fits.to_pandas().slope["b", 2] == fits.slope[3]
    assert_close(fits.slope[3], fit(x[20::2], y[20::2]).slope, 1e-15)
    assert fits.to_polars().select("site", "year", "n").row(1) == ("a", 2, 10)
    assert fits.to_xarray().site.values.tolist() == list("aabb")
    assert fit_groups(x, y, by["site"]).to_pandas().index.tolist() == ["a", "b"]
    assert len(fits[0].to_pandas()) == len(fit(x, y).to_polars()) == 1


def test_a_rolling_fit_keeps_its_index():
    x, y, _ = make_points(3, 6)
    frame = pd.DataFrame({"x": x, "y": y}, index=TIMES[:6].rename("time"))
    fits = fastperp.fit_rolling(frame.x, frame.y, pd.Timedelta("3h"), on=frame.index)
    assert fits.to_pandas().index.equals(frame.index)
    assert fits.to_polars()["time"].to_list() == list(frame.index)
    assert fits[2:].to_pandas().n.to_dict() == dict.fromkeys(frame.index[2:], 3)


@pytest.fixture
def cubes():
    x, y, _ = make_points(4, (12, 3, 4))
    coords = {
        "time": np.arange(12).astype("M8[D]"),
        "lat": [10, 20, 30],
        "zone": ("lat", list("aab")),
    }
    return tuple(xr.DataArray(values, coords, ("time", "lat", "lon")) for values in (x, y))


def test_dimensions_are_matched_by_name(cubes):
    x, y = cubes
    expected = fit(x.values, y.values, axis=0)
    fits = fit(x, y.transpose("lon", "time", "lat"), dim="time")
    assert_fits_close(fits, expected)
    assert_close(fits.residuals(x.T, y), expected.residuals(x.values, y.values), atol=1e-14)
    cube = fits.to_xarray()
    assert (cube.slope.dims, set(cube.coords)) == (("lat", "lon"), {"lat", "zone"})
    assert (
        fits.to_pandas().slope[20, 3] == cube.slope.sel(lat=20)[3] == fits[1].to_xarray().slope[3]
    )
    assert_fits_close(fit(x, y.T), fit(x.values, y.values))
    assert_fits_close(
        fit(y.time, y.T, dim="time", time_unit="D"),
        fit(np.arange(12), y.values.T, axis=2, method="ols"),
    )
    assert fit(x, y, dim=["lon", "time"]).to_xarray().n.values.tolist() == [48] * 3


def test_every_function_takes_dataarrays(cubes):
    x, y = cubes
    assert fastperp.fit_rolling(x, y, 4, dim="time").to_xarray().slope.coords.equals(x.coords)
    for fits in (
        fastperp.fit_york(x, y, sigma_x=x.lat, sigma_y=1, dim="time"),
        fastperp.fit_robust(x, y, dim="time"),
        (
            fastperp.moments(x[:5], y[:5], dim="time") + fastperp.moments(x[5:], y[5:], dim="time")
        ).fit(),
    ):
        assert fits.to_xarray().slope.sizes == {"lat": 3, "lon": 4}
    assert fit_groups(x, y, x.zone).n.tolist() == [96, 48]


def test_mismatched_dataarrays(cubes):
    x, y = cubes
    with pytest.raises(ValueError, match="coordinates of x and y differ"):
        fit(x, y[:, ::-1], dim="time")
    with pytest.raises(ValueError, match="dim 'day'"):
        fit(x, y, dim="day")
    with pytest.raises(ValueError, match="coordinates differ"):
        fastperp.moments(x, y, dim="time") + fastperp.moments(x[:, ::-1], y[:, ::-1], dim="time")


def test_extras_are_imported_on_use(monkeypatch):
    code = "import sys, fastperp; fastperp.fit([1, 2], [1, 3]); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {
        "pandas",
        "polars",
        "pyarrow",
        "xarray",
        "dask",
        "duckdb",
        "matplotlib",
        "scipy.special",
    }
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(ImportError, match=r"pip install 'fastperp\[polars\]'"):
        fit(X, Y).to_polars()
