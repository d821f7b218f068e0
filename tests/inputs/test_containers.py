"""Whatever a container knows of its values is honoured, or the call is refused with the cause."""

import collections

import astropy.table
import astropy.units as u
import numpy as np
import pandas as pd
import pint
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import xarray as xr
from astropy.utils.masked import Masked
from helpers import S, X, Y, assert_close, assert_fits_close, make_points

import fastperp
from fastperp import Status, Window, fit, fit_rolling, fit_york

ROW = [2.0, 4, 6, -99]
HIDDEN = [False, False, False, True]
QUANTITY = pint.UnitRegistry().Quantity

MASKED = [
    lambda: np.ma.masked_array(ROW, HIDDEN),
    lambda: np.ma.masked_array(np.array([2, 4, 6, "n/a"], object), HIDDEN),
    lambda: [2, 4, 6, np.ma.masked],
    lambda: Masked(ROW, HIDDEN),
    lambda: Masked(ROW * u.m, HIDDEN),
    lambda: astropy.table.MaskedColumn(ROW, mask=HIDDEN),
    lambda: astropy.table.QTable({"y": astropy.table.MaskedColumn(ROW, mask=HIDDEN, unit="m")})[
        "y"
    ],
    lambda: QUANTITY(np.ma.masked_array(ROW, HIDDEN), "m"),
]


@pytest.mark.parametrize("masked", MASKED)
@pytest.mark.parametrize("holder", [list, tuple, collections.deque])
def test_masks_alone_and_inside_lists(masked, holder):
    x = [1, 2, 3, 4]
    line = fit(x, masked())
    assert (line.slope, line.n) == (2, 3)
    fits = fit(x, holder([masked(), masked()]), axis=1)
    assert (fits.slope.tolist(), fits.n.tolist()) == ([2, 2], [3, 3])
    assert line.residuals(x, masked()).mask.tolist() == HIDDEN


@pytest.mark.parametrize("masked", [MASKED[0], MASKED[2], MASKED[3]])
def test_masks_in_every_other_argument(masked):
    line = fit(X, Y)
    for values in (line.predict(masked()), line.distances(masked(), ROW), *line.band(masked())):
        assert values.mask.tolist() == HIDDEN
    assert np.isnan(line.p_value(masked())).tolist() == HIDDEN
    assert np.isnan(fastperp.objective(X, Y, masked(), 1)).tolist() == HIDDEN
    assert fit(ROW, ROW, by=masked()).groups.tolist() == [2, 4, 6]
    assert fit(ROW, ROW, where=Masked([True] * 4, HIDDEN)).n == 3
    with pytest.raises(ValueError, match=r"on\[3\] is missing"):
        fit(ROW, ROW, window=Window(3, on=masked()))


GAPPY = [10, 11, None, 13, 14]


@pytest.mark.parametrize(
    "x",
    [
        pa.chunked_array([GAPPY[:3], GAPPY[3:]]).dictionary_encode(),
        pa.array(GAPPY).dictionary_encode(null_encoding="encode"),
        pc.run_end_encode(pa.array(GAPPY)),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.chunked_array([GAPPY]).dictionary_encode())),
        pd.Categorical(GAPPY),
        pd.Categorical(pd.array([v and v + 2**60 for v in GAPPY])),
        pl.Series(GAPPY, dtype=pl.Int128),
        pl.Series(GAPPY, dtype=pl.Decimal(9, 2)),
        [2**60 + 10, 2**60 + 11, np.nan, 2**60 + 13, 2**60 + 14],
        [10, 11, pd.NA, 13, 14],
        list(pa.array(GAPPY)),
    ],
)
def test_nulls_follow_nan_policy(x):
    y = [0, 2, 100, 6, 8]
    line = fit(x, y, nan_policy="omit")
    assert (line.slope, line.n) == (2, 4)
    with pytest.raises(ValueError, match=r"x\[2\] is NaN"):
        fit(x, y)


@pytest.mark.parametrize(
    "frame", [lambda v: pd.DataFrame(v, dtype="Int64"), pl.DataFrame, pa.table]
)
def test_nulls_and_long_integers_in_whole_frames(frame):
    x = frame({"a": [v and v + 2**60 for v in GAPPY], "b": [0, 1, 2, 3, 4]})
    assert fit(x, [0, 2, 4, 6, 8], axis=0, nan_policy="omit").slope.tolist() == [2, 2]


@pytest.mark.parametrize(
    "measured",
    [
        lambda values, unit: values * u.Unit(unit),
        lambda values, unit: list(values * u.Unit(unit)),
        lambda values, unit: astropy.table.Column(values, unit=unit),
        lambda values, unit: xr.DataArray(values, attrs={"units": unit}),
        lambda values, unit: xr.DataArray(QUANTITY(values, unit)),
        QUANTITY,
    ],
)
def test_units_must_agree(measured):
    x, y = measured(X, "s"), measured(Y, "m")
    line = fit_york(x, y, sigma_x=measured(S, "s"), sigma_y=measured(S, "m"))
    assert_fits_close(line, fit_york(X, Y, sigma_x=S, sigma_y=S))
    assert_close(line.predict(x), line.predict(X))
    for call in (
        lambda: fit_york(x, y, sigma_x=measured(1000 * S, "ms"), sigma_y=1),
        lambda: fit(x, y, sigma=measured(S, "km")),
        lambda: line.predict(measured(X, "ms")),
        lambda: line.band(measured(X, "ms")),
        lambda: line.residuals(x, measured(Y, "km")),
        lambda: line.swapped().predict(x),
        lambda: fastperp.moments(x, y) + fastperp.moments(measured(X, "ms"), y),
    ):
        with pytest.raises(ValueError, match=r" in (s|second|ms|millisecond|km|kilometer)\b"):
            call()


def test_other_clashes_of_units():
    assert fit(X, Y * u.m, weights=(S * u.m) ** -2).slope == fit(X, Y, weights=S**-2).slope
    days = X.astype("M8[D]")
    for call, message in [
        (lambda: fit(X, Y * u.m, weights=(S * u.km) ** -2), "is in km but y is in m"),
        (lambda: fit(X, Y, sigma=S * u.km), "y has no unit"),
        (lambda: fit([1 * u.m, 2 * u.km], [1, 2]), "different units"),
        (
            lambda: fit_york(X, Y, sigma_x=1, sigma_y=1, rho=0.5 * u.percent),
            "numbers without a unit",
        ),
        (lambda: fit(X, Y).p_value(2 * u.km), "numbers without a unit"),
        (lambda: fit(days, Y, time_unit="D").predict(days - days[0]), "durations but .* dates"),
        (lambda: fit(np.arange(5), Y, time_unit="D"), "no input holds times"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_in_another_order(frame):
    ab, ba = frame({"a": X, "b": Y}), frame({"b": X, "a": Y})
    fits = fit(ab, ab, axis=0)
    assert fits.to_pandas().index.tolist() == fits.to_polars()[:, 0].to_list() == ["a", "b"]
    for call in (
        lambda: fit(ab, ba, axis=0),
        lambda: fits.residuals(ba, ba),
        lambda: fits.predict(pd.Series([1, 2], ["b", "a"])),
        lambda: fits.p_value(pd.Series([1, 2], ["b", "a"])),
        lambda: fastperp.moments(ab, ab, axis=0) + fastperp.moments(ba, ba, axis=0),
    ):
        with pytest.raises(ValueError, match="have different"):
            call()


def test_a_series_is_checked_against_the_axis_that_it_lies_along():
    x = pd.Series([0.0, 1, 2, 3], list("wxyz"))
    frame = pd.DataFrame(np.outer([1, 2, 3], x), list("abc"), x.index)
    assert fit(x, frame, axis=1).to_pandas().slope.to_dict() == {"a": 1, "b": 2, "c": 3}
    with pytest.raises(ValueError, match="different columns"):
        fit(x[::-1], frame, axis=1)


class Subclass(pd.Series):
    pass


def test_subclasses_and_labelled_containers_inside_lists():
    backwards = [4, 3, 2, 1, 0]
    cube = xr.DataArray(np.ones((5, 5)), {"t": range(5)}, ("t", "s"))
    for call in (
        lambda: fit(Subclass(X), Subclass(Y, backwards)),
        lambda: fit(X, [pd.Series(Y), pd.Series(Y, backwards)], axis=1),
        lambda: fit(pd.Series(X, backwards), [pd.Series(Y), pd.Series(Y)], axis=1),
        lambda: fit(X, [cube[:, 0], cube[::-1, 0]], axis=1),
        lambda: fit([cube, cube.T], np.ones((2, 5, 5))),
        lambda: fit(pd.Series(X, backwards), cube, dim="t"),
        lambda: fit_rolling(pd.Series(X), Y, 3).predict(pd.Series(X, backwards)),
    ):
        with pytest.raises(ValueError, match="different"):
            call()


def test_values_by_group_in_another_order():
    fits = fit([0, 1, 0, 1], [0, 1, 0, 2], by=list("aabb"))
    assert fits.predict(pd.Series([1, 1], ["a", "b"])).tolist() == [1, 2]
    with pytest.raises(ValueError, match="another order"):
        fits.predict(pd.Series([1, 1], ["b", "a"]))


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_named_dimensions_on_a_fit_of_bare_arrays(axis):
    x, y, _ = make_points(1, (4, 4))
    a, b = xr.DataArray(x, dims=("p", "q")), xr.DataArray(y, dims=("p", "q"))
    fits = fit(x, y, axis=axis)
    for name in ("residuals", "distances"):
        actual = getattr(fits, name)(a, b.T)
        assert actual.dims == ("p", "q")
        assert_close(actual, getattr(fits, name)(x, y))


def test_one_x_under_windows():
    t = np.arange(3.0)
    stack = np.outer(t, [1, 2, 3])
    fits = fit_rolling(t, stack, 2, axis=0)
    assert_close(fits.residuals(t, stack)[1:], 0)
    assert_close(fits.predict(t)[1:], stack[1:])


@pytest.mark.parametrize(
    "on",
    [
        np.arange(1000) / 10,
        np.arange(1000) * 0.1,
        np.full(1000, 0.1).cumsum(),
        np.arange(1000) / 10 + 1.7e9,
        np.arange(1000) / 10 - 50,
        (np.arange(1000) / 10).astype("f4"),
    ],
)
@pytest.mark.parametrize("center", [False, True])
def test_spans_of_decimal_steps(on, center):
    x, y, _ = make_points(2, 1000)
    assert set(fit_rolling(x, y, 2.0, on=on, center=center).n[20:-20]) == {20}


@pytest.mark.parametrize("sigma", [[1e-100, 1, 1, 1], [1, 1e100, 1e100, 1e100], [1e-300, 1, 1, 1]])
@pytest.mark.parametrize(
    "shape", [{}, {"by": [0] * 4}, {"window": 4}, {"fields": ["slope"], "window": 4}]
)
def test_a_pinned_point_is_never_a_vertical_line(sigma, shape):
    x, y = np.arange(4.0), np.array([0, 2.1, 3.9, 6])
    with pytest.raises(ValueError, match="weighted sums underflow"):
        fit(x, y, sigma=np.array(sigma), **shape)
    with pytest.raises(ValueError, match="sigmas differ"):
        fastperp.moments(x[:1], y[:1], sigma=sigma[0]) + fastperp.moments(
            x[1:], y[1:], sigma=sigma[1]
        )
    nearly = fit(x, y, sigma=[1e-50, 1, 1, 1], **shape).slope
    assert_close(np.ravel(nearly)[-1], fit(x[1:], y[1:], through_origin=True).slope)


def test_constant_x_has_no_correlation():
    line = fit([0.7] * 5, Y)
    assert line.status is Status.VERTICAL
    assert np.isnan([line.r, line.swapped().r, line.p_value()]).all()


def test_a_swapped_deming_fit_keeps_its_chi2():
    line = fit(X, Y, sigma=0.5, method="deming", variance_ratio=25)
    assert_close(line.swapped().chi2, line.chi2)


@pytest.mark.parametrize("name", ["n", "r", "angle"])
def test_a_dimension_named_like_a_field(name):
    x, y, _ = make_points(3, (5, 2))
    dataset = fit(
        *(xr.DataArray(v, {name: [7, 8]}, ("t", name)) for v in (x, y)), dim="t"
    ).to_xarray()
    assert dataset[name].values.tolist() == [7, 8]
    assert_close(dataset[f"{name}_"], getattr(fit(x, y, axis=0), name))


@pytest.mark.parametrize(
    "options",
    [
        {"window": 2**70},
        {"window": 2**70, "errors": "jackknife"},
        {"window": Window(2**70, center=True, min_points=2)},
        {"window": Window(1e300, on=np.arange(5), center=True)},
        {"window": Window(10**400, on=np.arange(5.0), min_points=10**400)},
        {"threads": 10**30, "axis": ()},
        {"by": np.array([0, 2**64 - 1, 0, 2**64 - 1, 0], "u8")},
        {"by": np.array([-128, 127, -128, 127, 0], "i1")},
    ],
)
def test_extreme_arguments_give_a_result(options):
    fits = fit(X, Y, **options)
    assert 0 < fits.n.max() <= 5
