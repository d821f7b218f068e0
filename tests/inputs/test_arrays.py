"""Any real array is read in place, and a wrong call names its cause."""

import datetime
import tracemalloc

import numpy as np
import pytest
from helpers import S, X, Y, assert_close, assert_fits_close, assert_fits_identical, make_points

import fastperp
from fastperp import fit
from fastperp._inputs import columns

DTYPES = ["u1", "i1", "<i2", ">i2", ">u4", "i4", ">i8", "u8", "f2", "f4", ">f4", ">f8", "g"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes_and_byte_orders(dtype):
    repeats = columns.MAX_COPY_SIZE  # fewer points would be copied whole
    x, y, s = (np.tile(values, repeats).astype(dtype) for values in (X, Y, S))
    for values in (x, y, s):
        values.flags.writeable = False
    for part in (slice(5), slice(None), slice(None, None, -3)):
        floats = [values[part].astype(float) for values in (x, y, s)]
        assert_fits_close(
            fit(x[part], y[part], sigma=s[part]), fit(*floats[:2], sigma=floats[2]), 1e-14
        )


@pytest.mark.parametrize("n", [50, 50_000])
def test_where(n):
    x, y, s = make_points(4, n)
    used = np.arange(n) % 3 > 0
    y[~used], s[~used] = np.nan, -1
    expected = fit(x[used], y[used], sigma=s[used])
    assert_fits_close(fit(x, y, sigma=s, where=used), expected, 1e-13)
    assert_fits_close(fastperp.moments(x, y, sigma=s, where=used).fit(), expected, 1e-13)
    for policy, message in [("raise", r"y\[7\] is NaN"), ("propagate", r"sigma\[10\] is 0")]:
        y[7], s[10] = np.nan, 0
        with pytest.raises(ValueError, match=message):
            fit(x, y, sigma=s, where=used, nan_policy=policy)


def test_booleans_are_numbers():
    assert fit(np.array([False, True, True]), [1, 3, 3]).slope == 2


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a.T,
        lambda a: a[::2, ::-1, 1:],
        lambda a: a[:, :, :2],
        lambda a: np.broadcast_to(a[:1], a.shape),
        lambda a: np.frombuffer(b"." + a.tobytes(), offset=1).reshape(a.shape),
    ],
)
def test_strides(view):
    x, y, s = map(view, make_points(1, (30, 20, 11)))
    assert_fits_close(
        fit(x, y.copy(), sigma=s), fit(x.flatten(), y.flatten(), sigma=s.flatten()), 1e-13
    )


def test_a_memory_map_and_scalar_sigma(tmp_path):
    x, y, _ = make_points(2, 5000)
    np.save(tmp_path / "xy.npy", np.stack([x, y], axis=1))
    stored = np.load(tmp_path / "xy.npy", mmap_mode="r")
    assert_fits_identical(fit(stored[:, 0], stored[:, 1]), fit(x, y))
    assert_close(fit(x, y, sigma=2).chi2, fit(x, y).chi2 / 4)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_little_extra_memory(axis):
    x, y, s = (values.astype(">f4") for values in make_points(3, (2000, 2000)))
    arguments = {"sigma": np.ma.masked_greater(s, 1.9), "where": x > -3, "axis": axis}
    fit(x, y.T, **arguments)
    tracemalloc.start()
    fit(x, y.T, **arguments, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 2**20


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"x": X[:, None]}, ValueError, r"x has shape \(5, 1\) but y has shape \(5,\)"),
        ({"y": Y[:4]}, ValueError, "shape"),
        ({"sigma": S[:4]}, ValueError, "sigma has shape"),
        ({"y": np.ones((3, 4)), "axis": 1}, ValueError, "do not broadcast"),
        ({"axis": 1}, ValueError, "axis 1 is out of bounds"),
        ({"axis": 0.5}, TypeError, "axis must be"),
        ({"x": None}, TypeError, "x must hold"),
        ({"x": X + 0j}, TypeError, "x must hold real numbers, not complex"),
        ({"y": list("12345")}, TypeError, "y must hold real numbers, not text"),
        ({"y": [1, None, "3", 4, 5]}, TypeError, r"y\[2\] is '3'"),
        ({"y": [1, [2, 3], 3, 4, 5]}, ValueError, "y is not a regular array"),
        ({"y": np.array([1, 2, np.nan, np.inf, 5])}, ValueError, r"y\[2\] is NaN.*nan_policy"),
        ({"x": [1, -np.inf, 3, 4, 5]}, ValueError, r"x\[1\] is -inf"),
        ({"sigma": np.array([1, 1, 1, 0, -1.0])}, ValueError, r"sigma\[3\] is 0"),
        ({"sigma": np.array([1, np.inf, 1, 1, 1])}, ValueError, r"sigma\[1\] is inf"),
        ({"sigma": -1}, ValueError, "sigma is -1"),
        ({"sigma": -S, "nan_policy": "omit"}, ValueError, r"sigma\[0\]"),
        (
            {"weights": [1, -2, 1, 1, 1], "nan_policy": "propagate"},
            ValueError,
            r"weights\[1\] is -2",
        ),
        ({"y": [Y, Y * [1, 1, 1, np.nan, 1]], "axis": 1}, ValueError, r"y\[1, 3\]"),
        ({"x": [1, 2, np.nan, 4, 5], "y": np.ones((5, 2)), "axis": 0}, ValueError, r"x\[2\] "),
        ({"sigma": S, "weights": S}, ValueError, "not both"),
        ({"where": [1, 0, 1, 1, 1]}, TypeError, "where must hold booleans"),
        ({"method": "tls"}, ValueError, "method must be one of"),
        ({"method": ["ols"]}, ValueError, "method must be one of"),
        ({"method": "deming"}, ValueError, "needs variance_ratio"),
        ({"method": "deming", "variance_ratio": 0}, ValueError, "variance_ratio must be positive"),
        ({"method": "deming", "variance_ratio": S}, TypeError, "variance_ratio must be one number"),
        ({"variance_ratio": 1}, ValueError, "variance_ratio is for"),
        ({"errors": "boot"}, ValueError, "errors must be"),
        ({"nan_policy": "skip"}, ValueError, "nan_policy must be"),
        ({"through_origin": "no"}, TypeError, "through_origin must be True or False"),
        ({"threads": 0}, ValueError, "threads must be at least 1"),
        ({"threads": 1.5}, TypeError, "threads must be an integer"),
        ({"time_unit": "M"}, ValueError, "time_unit must be"),
        ({"x": np.arange(5).astype("M8[D]")}, TypeError, "pass time_unit='s'"),
        ({"dim": "time"}, TypeError, "dim is for xarray"),
    ],
)
def test_wrong_calls(arguments, error, message):
    with pytest.raises(error, match=message):
        fit(**{"x": X, "y": Y} | arguments)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 0, -1])
def test_a_bad_value_far_into_the_data(bad):
    x, y, s = make_points(4, 400_000)
    s[333_333] = bad
    with pytest.raises(ValueError, match=r"sigma\[333333\]"):
        fit(x, y, sigma=s)


def test_an_array_on_a_gpu_is_rejected():
    class OnDevice:
        __cuda_array_interface__ = None

    with pytest.raises(TypeError, match="x is on a GPU"):
        fit(OnDevice(), Y)


def test_moments_refuse_what_they_cannot_do():
    one, many = fastperp.moments(X, Y), fastperp.moments([X, X], [Y, Y], axis=1)
    with pytest.raises(ValueError, match="jackknife"):
        one.fit(errors="jackknife")
    with pytest.raises(ValueError, match="shapes"):
        one + many
    with pytest.raises(ValueError, match="time_unit"):
        one + fastperp.moments(X.astype("m8[s]"), Y, time_unit="s")
    with pytest.raises(fastperp.FitError):
        fastperp.Moments().fit()


@pytest.mark.parametrize("resolution", ["D", "h", "s", "ms", "us", "ns", "15m"])
def test_dates(resolution):
    days = np.array(["2024-02-28", "2024-02-29", "2024-03-01", "NaT"], f"M8[{resolution}]")
    line = fit(days, [1, 3, 5, 0], method="ols", time_unit="D", nan_policy="omit")
    assert_close([line.slope, line.intercept, line.n], [2, 1 - 2 * 19781, 3], 1e-15)
    assert_close(line.predict(np.datetime64("2024-03-02T12")), 8, 1e-15)
    with pytest.raises(ValueError, match=r"x\[3\]"):
        fit(days, [1, 3, 5, 0], time_unit="D")


def test_python_dates_and_months():
    days = [datetime.date(2024, 1, day) for day in (1, 2, 4)]
    assert fit(days, [0, 2, 6], time_unit="D").slope == 2
    assert_close(fit(np.array(["2024-01", "2024-02"], "M8[M]"), [0, 31], time_unit="D").slope, 1)


def test_no_nanosecond_is_lost():
    start = np.datetime64("2026-01-01", "ns")
    x, y = start + X.astype("m8[ns]"), start + Y.astype("m8[ns]")
    line = fit(x, y, sigma=S.astype("m8[ns]"), time_unit="s")
    assert_close(
        [line.slope, line.chi2], [fit(X, Y, sigma=S).slope, fit(X, Y, sigma=S).chi2], 1e-13
    )
    coarse = fastperp.moments(x[1:2].astype("M8[s]"), Y[1:2] * 1e-9, time_unit="s")
    fine = fastperp.moments(np.delete(x, 1), np.delete(Y, 1) * 1e-9, time_unit="s")
    assert_close((coarse + fine).fit("perpendicular").slope, 2, 1e-13)
