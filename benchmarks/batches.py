"""Jobs with many fits or special estimators: trend maps, rolling slopes, keys and ranks."""

import importlib.util

import numbagg
import numpy as np
import polars as pl
import screamer
import talib
from core import (
    POINT_COUNT,
    get_primary_fields,
    make_fastperp_call,
    make_job,
    make_points,
    run_two_pass,
)
from scipy import stats

import fastperp
from fastperp import Window

PRIMARY_FIELDS = ["slope", "intercept", "slope_se", "r"]


def make_stack(n, layers, dtype="f8", gaps=0.0):
    rng = np.random.default_rng(0)
    x = 1990.0 + np.arange(layers)
    values = (rng.normal(size=(layers, n // layers)) + 0.1 * (x[:, None] - 2000)).astype(dtype)
    if gaps:
        values[rng.random(values.shape) < gaps] = np.nan
    return x, values


def build_trend_map(n, layers, dtype, fields=PRIMARY_FIELDS):
    return build_trend_calls(*make_stack(n, layers, dtype), fields)


def build_trend_calls(x, given, fields):
    layers = len(x)
    dtype = np.result_type(given, "f4")
    centered = (x - x.mean()).astype(dtype)
    sxx = centered @ centered
    both = np.stack([centered, np.full(layers, 1 / layers, dtype)])

    def products():
        values = given.astype(dtype, copy=False)
        sxy, mean = both @ values
        syy = np.einsum("ij,ij->j", values, values) - layers * mean * mean
        slope = sxy / sxx
        error = np.sqrt((syy - slope * sxy) / ((layers - 2) * sxx))
        return slope, mean - slope * float(x.mean()), error, sxy / np.sqrt(sxx * syy)

    def fit():
        return fastperp.fit(x, given, axis=0, method="ols", fields=fields)

    if fields == ["slope"]:
        return {"fastperp": lambda: [fit().slope], "c @ stack": lambda: [(centered / sxx) @ given]}
    return {"fastperp": lambda: get_primary_fields(fit()), "NumPy matrix products": products}


def build_row_trends(n, layers):
    x, values = make_stack(n, layers)
    rows = values.T.copy()
    return build_trend_calls(x, rows.T, PRIMARY_FIELDS)


def build_integer_trends(n, layers):
    x, values = make_stack(n, layers)
    return build_trend_calls(x, (100 * values).astype("i2"), PRIMARY_FIELDS)


def build_trend_map_with_gaps(n, layers):
    x, values = make_stack(n, layers, gaps=0.1)
    centered = x - x.mean()
    powers = np.stack([centered**0, centered, centered**2])

    def masked():
        present = ~np.isnan(values)
        filled = np.where(present, values, 0)
        count, sx, xx = powers @ present.astype(float)
        sy, xy = powers[:2] @ filled
        sxx, sxy = xx - sx * sx / count, xy - sx * sy / count
        syy = np.einsum("ij,ij->j", filled, filled) - sy * sy / count
        slope = sxy / sxx
        error = np.sqrt((syy - slope * sxy) / ((count - 2) * sxx))
        return slope, (sy - slope * sx) / count, error, sxy / np.sqrt(sxx * syy)

    options = {"axis": 0, "method": "ols", "fields": PRIMARY_FIELDS, "nan_policy": "omit"}
    return {
        "fastperp": lambda: get_primary_fields(fastperp.fit(x, values, **options)),
        "NumPy with masks": masked,
    }


def build_weighted_stack(n):
    x, y, s = make_points((40, n // 40))
    single = make_fastperp_call(x.ravel(), y.ravel(), sigma=s.ravel())
    return {
        "fastperp": lambda: get_primary_fields(
            fastperp.fit(x, y, sigma=s, axis=0, fields=PRIMARY_FIELDS)
        ),
        "one fit of the same arrays": lambda: (None, single()),
    }


def make_slope_call(x, y, **shape):
    return lambda: [fastperp.fit(x, y, method="ols", fields=["slope"], **shape).slope]


def build_rolling_slope(n, window):
    y = np.random.default_rng(0).normal(size=n).cumsum() + 1e4
    return {
        "fastperp": make_slope_call(np.arange(float(n)), y, window=window),
        "TA-Lib": lambda: [talib.LINEARREG_SLOPE(y, window)],
    }


def build_rolling_fields(n, window):
    x, y, _ = make_points(n)
    options = {"window": window, "method": "ols", "fields": PRIMARY_FIELDS}
    return {
        "fastperp": lambda: get_primary_fields(fastperp.fit(x, y, **options)),
        "screamer": lambda: (None, screamer.RollingLinearRegression(window)(y, x)),
    }


def make_keyed_points(n, count, ordered=False):
    x, y, _ = make_points(n)
    by = np.random.default_rng(1).integers(0, max(count * n // POINT_COUNT, 3), n)
    return pl.DataFrame({"x": x, "y": y, "by": np.sort(by) if ordered else by})


def build_windows_by_key(n, ordered):
    frame = make_keyed_points(n, 4000, ordered)
    ratio = pl.rolling_cov("x", "y", window_size=60) / pl.col("x").rolling_var(60)
    return {
        "fastperp": make_slope_call(frame["x"], frame["y"], by=frame["by"], window=60),
        "polars": lambda: [frame.select(ratio.over("by")).to_series().to_numpy()],
    }


def build_ewm(n):
    x, y, _ = make_points(n)
    alpha = 1 - 0.5 ** (1 / 30)
    return {
        "fastperp": make_slope_call(x, y, window=Window(halflife=30)),
        "numbagg": lambda: [
            numbagg.move_exp_nancov(x, y, alpha=alpha) / numbagg.move_exp_nanvar(x, alpha=alpha)
        ],
    }


def build_residuals_by_key(n):
    frame = make_keyed_points(n, 4000).with_columns(by="station " + pl.col("by").cast(pl.String))
    fits = fastperp.fit(frame["x"], frame["y"], by=frame["by"])
    lines = fits.to_polars().select("by", "slope", "intercept").lazy()
    residual = pl.col("y") - pl.col("intercept") - pl.col("slope") * pl.col("x")
    query = frame.lazy().join(lines, on="by", how="left", maintain_order="left").select(residual)
    return {
        "fastperp": lambda: [fits.residuals(frame["x"], frame["y"], by=frame["by"])],
        "a polars join": lambda: [query.collect().to_series().to_numpy()],
    }


def build_sums_by_key(n):
    x, y, by = make_keyed_points(n, 4000)
    return {
        "fastperp": lambda: [fastperp.moments(x, y, by=by).n],
        "fit_groups": lambda: [fastperp.fit_groups(x, y, by).n],
    }


def build_sen_map(n, layers):
    """skyborn needs a Fortran compiler to install, so SciPy is the peer where it is absent."""
    x, values = make_stack(n, layers)
    calls = {
        "fastperp": lambda: [
            fastperp.fit_theil_sen(x, values, axis=0, fields=["slope", "p_value"]).slope
        ]
    }
    if importlib.util.find_spec("skyborn") is None:
        return calls | {"SciPy": lambda: [stats.theilslopes(values.T, x, axis=1).slope]}
    from skyborn.calc import mann_kendall_multidim

    return calls | {"skyborn": lambda: [mann_kendall_multidim(values, axis=0)["trend"]]}


def build_long_ranks(n, function):
    x, y, _ = make_points(n)
    return {
        "fastperp": lambda: [function(x, y).slope],
        "np.argsort(x)": lambda: (None, np.argsort(x)),
    }


def build_proportional(n):
    rng = np.random.default_rng(0)
    truth = rng.uniform(1, 100, n)
    x, y = np.array([truth, 1.1 * truth + 0.5]) * rng.normal(1, 0.1, (2, n))

    def reweighting():
        level = x + y
        for _ in range(6):
            slope, intercept = run_two_pass(x, y, level)
            along = (x + slope * (y - intercept)) / (1 + slope * slope)
            level = along * (1 + slope) + intercept
        return [slope]

    return {"fastperp": make_fastperp_call(x, y, sigma="proportional"), "NumPy": reweighting}


def build_autocorrelated(n, layers):
    x, values = make_stack(n, layers)
    centered = x - x.mean()

    def lagged():
        slope = centered @ values / (centered @ centered)
        residuals = values - values.mean(0) - centered[:, None] * slope
        rss = np.einsum("ij,ij->j", residuals, residuals)
        rho = np.einsum("ij,ij->j", residuals[1:], residuals[:-1]) / rss
        effective = layers * (1 - rho) / (1 + rho)
        return slope, np.sqrt(rss / abs(effective - 2) / (centered @ centered))

    options = {"axis": 0, "method": "ols", "errors": "ar1", "fields": ["slope", "slope_se"]}
    return {"fastperp": lambda: [fastperp.fit(x, values, **options).slope], "NumPy": lagged}


SMALL_CALLS = {
    "axis": lambda x, y, by: fastperp.fit(x.reshape(10, -1), y.reshape(10, -1), axis=1),
    "by": lambda x, y, by: fastperp.fit(x, y, by=by),
    "window": lambda x, y, by: fastperp.fit(x, y, window=10),
    "York": lambda x, y, by: fastperp.fit_york(x, y, sigma_x=0.1, sigma_y=0.1),
    "jackknife": lambda x, y, by: fastperp.fit(x, y, errors="jackknife"),
}


def build_small_call(n, kind):
    x, y, _ = make_points(n)
    by = np.arange(n) % 5
    ordinary = make_fastperp_call(x, y)
    line = fastperp.fit(x, y)

    def call():
        return [(line.conf_int() if kind == "conf_int" else SMALL_CALLS[kind](x, y, by)).slope]

    return {"fastperp": call, "a closed-form fit": lambda: (None, ordinary())}


STACK_SIZE = 12_000_000
DTYPES = {"float64": "f8", "float32": "f4"}
TREND_MAPS = [
    *(
        make_job(
            f"{m} layers of {name}, four fields",
            build_trend_map,
            STACK_SIZE,
            3,
            layers=m,
            dtype=dtype,
        )
        for name, dtype in DTYPES.items()
        for m in (12, 40, 365)
    ),
    *(
        make_job(
            f"40 layers of {name}, {label}",
            build_trend_map,
            STACK_SIZE,
            k,
            layers=40,
            dtype=DTYPES[name],
            fields=f,
        )
        for name, label, f, k in [
            ("float64", "no `fields`", None, 1.5),
            ("float32", "no `fields`", None, 1.5),
            ("float64", "slope only", ["slope"], 0.8),
            ("float32", "slope only", ["slope"], 0.5),
        ]
    ),
    make_job(
        "40 layers along the last axis, four fields", build_row_trends, STACK_SIZE, 3, layers=40
    ),
    make_job("40 layers of int16, four fields", build_integer_trends, STACK_SIZE, 3, layers=40),
    make_job("40 layers, 10% NaN", build_trend_map_with_gaps, STACK_SIZE, 8, layers=40),
    make_job("40 weighted layers", build_weighted_stack, STACK_SIZE, 0.65),
    make_job("40 layers, AR(1) errors", build_autocorrelated, STACK_SIZE, 5, layers=40),
    *(
        make_job(f"Sen's slope, {m} layers", build_sen_map, 1_000_000, 10, layers=m)
        for m in (20, 60, 240)
    ),
]
WINDOWS = [
    *(
        make_job(f"windows of {m}, slope only", build_rolling_slope, POINT_COUNT, 2, window=m)
        for m in (15, 1000)
    ),
    make_job("windows of 100, four fields", build_rolling_fields, POINT_COUNT, 3, window=100),
    make_job("windows by key, sorted", build_windows_by_key, POINT_COUNT, 10, ordered=True),
    make_job("windows by key, interleaved", build_windows_by_key, POINT_COUNT, 3, ordered=False),
    make_job("exponentially weighted windows", build_ewm, POINT_COUNT, 3),
]
LABELS = [
    make_job("residuals by text key", build_residuals_by_key, POINT_COUNT, 2),
    make_job("sums by key", build_sums_by_key, POINT_COUNT, 0.95),
]
ESTIMATORS = [
    make_job("proportional errors", build_proportional, 10**6, 15),
    make_job("Theil–Sen", build_long_ranks, 10**6, 1 / 40, function=fastperp.fit_theil_sen),
    make_job(
        "Passing–Bablok", build_long_ranks, 10**6, 1 / 40, function=fastperp.fit_passing_bablok
    ),
]
SMALL = [
    make_job(f"small: {k}", build_small_call, 100, 1 / 15, kind=k)
    for k in (*SMALL_CALLS, "conf_int")
]
