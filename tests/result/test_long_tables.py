"""Fits by group matched back to rows, sums by group, and times and cubes."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import fastperp

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, 300))
K = RNG.integers(0, 3, 300)
Y = (K + 1) * X + NOISE
NAMES = np.array(["ash", "elm", "oak"])


@pytest.mark.parametrize("column", [np.array, pd.Series, pl.Series, pd.Categorical])
def test_each_row_meets_its_own_line(column):
    fits = fastperp.fit(X, Y, by=column(NAMES[K]))
    by = column(["oak", "birch", "ash"])
    x = np.array([1.0, 2, 3])
    for member, arguments in [("predict", [x]), ("residuals", [x, x]), ("distances", [x, x])]:
        oak, ash = (getattr(fits[k], member)(*arguments) for k in (2, 0))
        assert_allclose(getattr(fits, member)(*arguments, by=by), [oak[0], np.nan, ash[2]])
    assert_allclose(fits.band(x, by=by)[1], [fits[2].band(1)[1], np.nan, fits[0].band(3)[1]])


def test_sums_by_key_take_the_union():
    first = K[:100] < 2
    a = fastperp.moments(X[:100][first], Y[:100][first], by=NAMES[K[:100][first]])
    b = fastperp.moments(X[:100][~first], Y[:100][~first], by=NAMES[K[:100][~first]])
    total = a + b + fastperp.moments(X[100:], Y[100:], by=NAMES[K[100:]])
    assert_array_equal(total.groups, NAMES)
    assert_allclose(total.fit().slope, fastperp.fit(X, Y, by=K).slope, rtol=1e-13)


def test_years_and_model_calendars():
    days = np.datetime64("2000-01-01") + np.arange(0, 4000, 100)
    assert fastperp.fit(days, np.arange(40), time_unit="Y").slope == pytest.approx(3.6525)
    for calendar in ("noleap", "360_day"):
        times = xr.date_range("2001", periods=40, freq="100D", calendar=calendar, use_cftime=True)
        series = xr.DataArray(np.arange(40.0), {"time": times})
        line = fastperp.fit(series.time, series, time_unit="D", method="ols")
        assert line.slope == pytest.approx(0.01)
        assert_allclose(line.residuals(series.time, series), 0, atol=1e-12)
        with pytest.raises(ValueError, match=calendar):
            line.predict(days)


def test_detrending_a_lazy_cube_stays_lazy():
    cube = xr.DataArray(Y.reshape(10, 5, 6), {"time": np.arange(10.0)}, ("time", "lat", "lon"))
    fits = fastperp.fit(cube.time, cube, dim="time", method="ols")
    residuals = fits.residuals(cube.time, cube.chunk(lat=2))
    assert isinstance(residuals.data, da.Array)
    trend = xr.polyval(cube.time, cube.polyfit("time", 1).polyfit_coefficients)
    xr.testing.assert_allclose(residuals.compute(), cube - trend)


def test_a_polars_expression_is_told_apart():
    with pytest.raises(TypeError, match="expression"):
        fastperp.moments(pl.col("x"), pl.col("y"))
