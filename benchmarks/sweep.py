"""Time every estimator, partitioning, kind of input and member of `Fit`.

    python benchmarks/sweep.py [shapes] [inputs] [members] [data]

It prints tables in which a slow combination stands out from its row or its column.
"""

import functools
import sys
import time

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import xarray as xr

import fastperp
from fastperp import Window

SIZES = 360, 540_000
LAYERS = 18
GROUP = 45  # points in each, on average

ESTIMATORS = {
    "plain": fastperp.fit,
    "ols": functools.partial(fastperp.fit, method="ols"),
    "jackknife": functools.partial(fastperp.fit, errors="jackknife"),
    "ar1": functools.partial(fastperp.fit, method="ols", errors="ar1"),
    "proportional": functools.partial(fastperp.fit, sigma="proportional"),
    "power": functools.partial(fastperp.fit, sigma="power"),
    "York": functools.partial(fastperp.fit_york, sigma_x=0.3, sigma_y=0.4),
    "York scatter": functools.partial(fastperp.fit_york, sigma_x=0.1, sigma_y=0.1, scatter=True),
    "robust": fastperp.fit_robust,
    "Theil-Sen": fastperp.fit_theil_sen,
    "Passing-Bablok": fastperp.fit_passing_bablok,
}


@functools.cache
def make_input_points(n):
    rng = np.random.default_rng(n)
    truth = rng.uniform(5, 25, n)
    x = truth + rng.normal(0, 0.3, n)
    y = 1.5 * truth + 2 + rng.normal(0, 0.4, n)
    return x, y, rng.integers(0, n // GROUP, n)


def list_partitionings(n):
    """The arguments of each partitioning."""
    x, y, by = make_input_points(n)
    layers = np.arange(1.0, LAYERS + 1)
    stack = (y - 1.5 * x + 5).reshape(LAYERS, -1) + layers[:, None]
    return {
        "one": (x, y, {}),
        "rows": (x.reshape(-1, LAYERS), y.reshape(-1, LAYERS), {"axis": 1}),
        "stack": (layers, stack, {"axis": 0}),
        "map": (layers, stack, {"axis": 0, "fields": ["slope", "p_value"]}),
        "runs": (x, y, {"by": np.sort(by)}),
        "groups": (x, y, {"by": by}),
        "window": (x, y, {"window": LAYERS}),
        "span": (x, y, {"window": Window(LAYERS, on=np.sort(by) * GROUP / 10)}),
        "keyed": (x, y, {"window": LAYERS, "by": by % 7}),
        "fading": (x, y, {"window": Window(halflife=LAYERS)}),
    }


def reshape_to_cube(values):
    return xr.DataArray(values, dims=["time", "place"][: values.ndim])


INPUTS = {
    "float64": lambda values: values,
    "float32": lambda values: values.astype("f4"),
    "int16": lambda values: (100 * values).astype("i2"),
    "int64": lambda values: (100 * values).astype("i8"),
    "strided": lambda values: np.repeat(values, 2, axis=-1)[..., ::2],
    "masked": lambda values: np.ma.masked_where(values % 1 > 0.95, values),
    "pandas": lambda values: pd.Series(values) if values.ndim == 1 else pd.DataFrame(values),
    "polars": lambda values: pl.Series(values) if values.ndim == 1 else pl.DataFrame(values),
    "xarray": reshape_to_cube,
    "Dask": lambda values: da.from_array(values, (*values.shape[:-1], -(-values.shape[-1] // 4))),
}

MEMBERS = {
    "slope": lambda fit, x, y, by: fit.slope,
    "chi2": lambda fit, x, y, by: fit.chi2,
    "icept_se": lambda fit, x, y, by: fit.intercept_se,
    "covar": lambda fit, x, y, by: fit.covariance,
    "conf_int": lambda fit, x, y, by: fit.conf_int(),
    "p_value": lambda fit, x, y, by: fit.p_value(),
    "p(slope)": lambda fit, x, y, by: fit.p_value(1.5),
    "predict": lambda fit, x, y, by: fit.predict(x, by=by),
    "residuals": lambda fit, x, y, by: fit.residuals(x, y, by=by),
    "band": lambda fit, x, y, by: fit.band(x, by=by),
    "swapped": lambda fit, x, y, by: fit.swapped().slope,
    "summary": lambda fit, x, y, by: fit.summary(),
    "pandas": lambda fit, x, y, by: fit.to_pandas(),
    "polars": lambda fit, x, y, by: fit.to_polars(),
}


def make_hard_data(n):
    x, y, _ = make_input_points(n)
    rng = np.random.default_rng(0)
    return {
        "typical": (x, y),
        "noise": (x, rng.permutation(y)),
        "exact": (x, 2 * x + 1),
        "rounded": (x.round(), y.round()),
        "two x": (5 + 10 * (x > 15), y),
        "level": (x, np.full(n, 3.0)),
        "outliers": (x, np.where(rng.random(n) < 0.3, 90.0, y)),
        "tails": (x, y + abs(rng.standard_cauchy(n))),
        "sorted": (np.sort(x), y[x.argsort()]),
        "offset": (x + 1e12, y + 1e12),
        "huge": (x * 1e150, y * 1e150),
    }


def time_call(call, before=tuple):
    """The median of a few calls, or NaN for one that is refused."""
    times = []
    while len(times) < 2 or (len(times) < 50 and sum(times[1:]) < 0.01):
        try:
            arguments = before()
            start = time.perf_counter()
            call(*arguments)
        except (TypeError, ValueError):
            return np.nan
        times.append(time.perf_counter() - start)
    return np.median(times[1:])


def make_fit_call(estimator, x, y, options):
    def call():
        fit = estimator(x, y, **options)
        return (fit.compute() if hasattr(fit, "compute") else fit).slope

    return call


def print_table(title, n, rows):
    unit, scale = ("µs a call", 1e6) if n == SIZES[0] else ("ns a point", 1e9 / n)
    table = pd.DataFrame(rows).T * scale
    print(f"\n{title}, {n:,} points, in {unit}")
    print(
        table.to_string(float_format=lambda value: f"{value:.{int(value < 20)}f}", na_rep="-"),
        flush=True,
    )


def time_shapes(n):
    rows = {
        name: {
            shape: time_call(make_fit_call(estimator, *supplied))
            for shape, supplied in list_partitionings(n).items()
        }
        for name, estimator in ESTIMATORS.items()
    }
    print_table("Estimators by shape", n, rows)


def time_inputs(n):
    rows = {}
    for shape, (x, y, options) in list_partitionings(n).items():
        rows[shape] = {
            kind: time_call(make_fit_call(ESTIMATORS["ols"], convert(x), convert(y), options))
            for kind, convert in INPUTS.items()
        }
    for name, estimator in ESTIMATORS.items():
        x, y, options = list_partitionings(n)["one"]
        rows[name] = {
            kind: time_call(make_fit_call(estimator, convert(x), convert(y), options))
            for kind, convert in INPUTS.items()
        }
    print_table("Least squares' shapes, then one line of each estimator, by input", n, rows)


def time_members(n):
    rows = {}
    for name in ("plain", "ar1", "robust", "Theil-Sen"):
        for shape in ("one", "stack", "groups", *(["window"] if name == "plain" else [])):
            x, y, options = list_partitionings(n)[shape]

            def fresh(estimator=ESTIMATORS[name], x=x, y=y, options=options):
                return estimator(x, y, **options), x, y, options.get("by")

            rows[f"{name} {shape}"] = {key: time_call(use, fresh) for key, use in MEMBERS.items()}
    print_table("The first use of each member", n, rows)


def time_data(n):
    rows = {}
    for name, estimator in ESTIMATORS.items():
        for shape, size, options in (("one", (n,), {}), ("rows", (-1, LAYERS), {"axis": 1})):
            rows[f"{name} {shape}"] = {
                kind: time_call(make_fit_call(estimator, x.reshape(size), y.reshape(size), options))
                for kind, (x, y) in make_hard_data(n).items()
            }
    print_table("Estimators by data", n, rows)


TABLES = {"shapes": time_shapes, "inputs": time_inputs, "members": time_members, "data": time_data}

if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        for size in SIZES:
            TABLES[table](size)
