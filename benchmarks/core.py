"""The core jobs, each through fastperp and through its peers.

A job's function takes a size and returns {name: call}, with fastperp's call first. Every call
returns the slope or slopes first, or None, so that all sides can be checked to do the same job.
"""

import concurrent.futures
import functools
from collections.abc import Callable
from typing import NamedTuple

import cv2
import duckdb
import numba
import numbagg
import numpy as np
import odrpack
import pandas as pd
import polars as pl
import york

import fastperp
from fastperp import kernels
from fastperp._jit.parallel import count_usable_threads


class Job(NamedTuple):
    """`target` is the least acceptable ratio of the fastest peer's time to fastperp's."""

    name: str
    build: Callable
    size: int
    target: float | None = None


def make_points(shape):
    rng = np.random.default_rng(0)
    t, sigma = rng.normal(size=shape), rng.uniform(0.5, 2, shape)
    dx, dy = 0.1 * sigma * rng.normal(size=(2, *t.shape))
    return t + dx, 2 * t + 1 + dy, sigma


def solve_line(mx, my, sxx, sxy, syy):
    d = syy - sxx
    slope = (d + (d * d + 4 * sxy * sxy) ** 0.5) / (2 * sxy)
    return slope, my - slope * mx


def solve_line_and_error(n, mx, my, sxx, sxy, syy):
    with np.errstate(all="ignore"):
        d = syy - sxx
        gap = np.sqrt(d * d + 4 * sxy * sxy)
        slope = (d + gap) / (2 * sxy)
        se = (1 + slope * slope) * np.sqrt((sxx * syy - sxy * sxy) / (n - 2)) / gap
        return slope, my - slope * mx, se, sxy / np.sqrt(sxx * syy)


def solve_from_raw_sums(n, sx, sy, xx, xy, yy):
    mx, my = sx / n, sy / n
    return solve_line_and_error(n, mx, my, xx - sx * mx, xy - sx * my, yy - sy * my)


def get_primary_fields(fits):
    return fits.slope, fits.intercept, fits.slope_se, fits.r


def make_fastperp_call(x, y, **options):
    def call():
        fit = fastperp.fit(x, y, **options)
        return fit.slope, fit.intercept

    return call


def run_two_pass(x, y, sigma=None):
    if sigma is None:
        mx, my = x.mean(), y.mean()
        dx, dy = x - mx, y - my
        return solve_line(mx, my, dx @ dx, dx @ dy, dy @ dy)
    w = 1 / (sigma * sigma)
    total = w.sum()
    mx, my = w @ x / total, w @ y / total
    dx, dy = x - mx, y - my
    wx = w * dx
    return solve_line(mx, my, wx @ dx, wx @ dy, (w * dy) @ dy)


def run_raw_dots(x, y):
    n = len(x)
    mx, my = x.sum() / n, y.sum() / n
    return solve_line(mx, my, x @ x - n * mx * mx, x @ y - n * mx * my, y @ y - n * my * my)


SUMS = [
    pl.col("x").mean().alias("mx"),
    pl.col("y").mean().alias("my"),
    pl.col("x").var().alias("sxx"),
    pl.cov("x", "y").alias("sxy"),
    pl.col("y").var().alias("syy"),
]


def run_opencv(x, y, distance):
    points = np.stack([x, y], axis=1).astype(np.float32)

    def call():
        vx, vy, _, _ = cv2.fitLine(points, distance, 0, 0.01, 0.01)[:, 0]
        return (vy / vx,)

    return call


def run_odr(x, y, sigma_x, sigma_y):
    weights = {"weight_x": sigma_x**-2, "weight_y": sigma_y**-2}
    return lambda: odrpack.odr_fit(lambda x, b: b[0] * x + b[1], x, y, [1.0, 0], **weights).beta


def build_unweighted(n, only=""):
    x, y, _ = make_points(n)
    frame = pl.DataFrame({"x": x, "y": y})
    peers = {
        "NumPy two-pass": lambda: run_two_pass(x, y),
        "NumPy dot products": lambda: run_raw_dots(x, y),
        "polars": lambda: solve_line(*frame.select(SUMS).row(0)),
        "cv2.fitLine": run_opencv(x, y, cv2.DIST_L2),
    }
    return {"fastperp": make_fastperp_call(x, y)} | {
        k: call for k, call in peers.items() if k.startswith(only)
    }


def build_weighted(n):
    x, y, s = make_points(n)
    return {
        "fastperp": make_fastperp_call(x, y, sigma=s),
        "NumPy two-pass": lambda: run_two_pass(x, y, s),
    }


def build_weighted_odr(n):
    x, y, s = make_points(n)
    return {"fastperp": make_fastperp_call(x, y, sigma=s), "odrpack": run_odr(x, y, s, s)}


@numba.njit(nogil=True, fastmath=True)
def read_arrays(x, y, s):
    total = 0.0
    for i in range(len(x)):
        total += x[i] + y[i] + s[i]
    return total


def build_read_limit(n):
    arrays, cores = make_points(n), count_usable_threads()
    parts = [np.array_split(values, cores) for values in arrays]
    pool = concurrent.futures.ThreadPoolExecutor(cores)
    return {
        "fastperp": make_fastperp_call(*arrays[:2], sigma=arrays[2]),
        "a loop that only reads": lambda: (None, *pool.map(read_arrays, *parts)),
    }


def build_objective(n):
    x, y, s = make_points(n)
    return {
        "fastperp": lambda: [fastperp.objective(x, y, 2, 1, sigma=s)],
        "NumPy": lambda: [(e := (y - 1 - 2 * x) / s) @ e / 5],
    }


def build_jackknife(n):
    x, y, _ = make_points(n)
    return {
        "fastperp": make_fastperp_call(x, y, errors="jackknife"),
        "a closed-form fit": make_fastperp_call(x, y),
    }


def build_along_axis(n, length, axis):
    x, y, s = make_points((n // length, length)[:: 1 if axis else -1])
    product = "ij,ij->i" if axis else "ij,ij->j"

    def einsum():
        w = 1 / (s * s)
        total = w.sum(axis)
        mx, my = (np.einsum(product, w, values) / total for values in (x, y))
        dx, dy = x - np.expand_dims(mx, axis), y - np.expand_dims(my, axis)
        wx = w * dx
        sums = (np.einsum(product, *pair) for pair in [(wx, dx), (wx, dy), (w * dy, dy)])
        return solve_line_and_error(length, mx, my, *sums)

    return {
        "fastperp": lambda: get_primary_fields(fastperp.fit(x, y, sigma=s, axis=axis)),
        "NumPy einsum": einsum,
    }


def build_groups(n, count, ordered=False, text=False):
    x, y, _ = make_points(n)
    by = np.random.default_rng(1).integers(0, max(count * n // 8_000_000, 3), n)
    frame = pl.DataFrame({"x": x, "y": y, "by": np.sort(by) if ordered else by})
    if text:
        frame = frame.with_columns(by="station " + pl.col("by").cast(pl.String))
    by, table = frame["by"] if text else frame["by"].to_numpy(), frame.to_arrow()

    def with_polars():
        sums = frame.group_by("by").agg(pl.len(), *SUMS).sort("by").drop("by")
        return solve_line_and_error(*(column.to_numpy() * 1.0 for column in sums))

    def with_duckdb():
        sums = ", ".join(
            f"regr_{name}(y, x)" for name in ["count", "avgx", "avgy", "sxx", "sxy", "syy"]
        )
        query = f'SELECT {sums} FROM points GROUP BY "by" ORDER BY "by"'
        actual = duckdb.from_arrow(table).query("points", query).fetchnumpy()
        return solve_line_and_error(*(column * 1.0 for column in actual.values()))

    def with_bincount():
        return solve_from_raw_sums(*(np.bincount(by, w) for w in (None, x, y, x * x, x * y, y * y)))

    calls = {
        "fastperp": lambda: get_primary_fields(fastperp.fit_groups(x, y, by)),
        "polars": with_polars,
    }
    return calls if text else calls | {"DuckDB": with_duckdb, "np.bincount": with_bincount}


def build_windows(n, window):
    x, y, _ = make_points(n)

    def moving():
        mx, my = (numbagg.move_mean(values, window=window) for values in (x, y))
        sxx, syy = (numbagg.move_var(values, window=window) for values in (x, y))
        return solve_line_and_error(window, mx, my, sxx, numbagg.move_cov(x, y, window=window), syy)

    return {
        "fastperp": lambda: get_primary_fields(fastperp.fit_rolling(x, y, window)),
        "numbagg": moving,
    }


def build_spans(n, span):
    x, y, _ = make_points(n)
    on = np.random.default_rng(1).integers(1, 20, n).cumsum()
    frame = pl.DataFrame({"x": x, "y": y, "on": on})

    def with_polars():
        x, y = pl.col("x"), pl.col("y")
        terms = x * 0 + 1, x, y, x * x, x * y, y * y
        sums = (t.rolling_sum_by("on", f"{span}i").alias(str(k)) for k, t in enumerate(terms))
        return solve_from_raw_sums(*(column.to_numpy() for column in frame.select(sums)))

    return {
        "fastperp": lambda: get_primary_fields(fastperp.fit_rolling(x, y, span, on=on)),
        "polars": with_polars,
    }


def build_york(n, peer):
    x, y, s = make_points(n)
    sx, sy = 0.1 * s, 0.1 * s[::-1].copy()
    peers = {"york": lambda: [york.fit(x, y, sx, sy).slope], "odrpack": run_odr(x, y, sx, sy)}
    return {
        "fastperp": lambda: [fastperp.fit_york(x, y, sigma_x=sx, sigma_y=sy).slope],
        peer: peers[peer],
    }


def build_robust(n):
    x, y, _ = make_points(n)
    y[::10] += 3 * np.random.default_rng(1).normal(size=len(y[::10]))
    return {
        "fastperp": lambda: [fastperp.fit_robust(x, y).slope],
        "cv2.fitLine, Welsch": run_opencv(x, y, cv2.DIST_WELSCH),
    }


@numba.njit
def fit_in_a_loop(x, y, out):
    for i in range(len(out)):
        out[i] = kernels.perpendicular(kernels.accumulate(x[i], y[i], None)).slope
    return (out,)


def build_compiled_loop(n):
    x, y, _ = make_points((n // 16, 16))
    out = np.empty(len(x))
    return {
        "fastperp": lambda: fit_in_a_loop(x, y, out),
        "the same with `axis=1`": lambda: [fastperp.fit(x, y, axis=1).slope],
    }


def build_dask(n):
    import dask
    import dask.array as da

    x, y, s = (
        da.from_array(values, chunks=max(n // 16, 1), name=False).persist()
        for values in make_points(n)
    )

    def by_hand():
        w = 1 / (s * s)
        mx, my = ((w * values).sum() / w.sum() for values in (x, y))
        dx, dy = x - mx, y - my
        return solve_line(
            *dask.compute(mx, my, *((w * a * b).sum() for a, b in [(dx, dx), (dx, dy), (dy, dy)]))
        )

    return {
        "fastperp": lambda: [fastperp.fit(x, y, sigma=s).compute().slope],
        "dask.array": by_hand,
    }


def build_member(n, name):
    x, y, _ = make_points(n)
    fit = fastperp.fit(x, y)
    a, b = fit.intercept, fit.slope
    arguments, peer = {
        "predict": ((x,), lambda: [a + b * x]),
        "residuals": ((x, y), lambda: [y - (a + b * x)]),
        "distances": ((x, y), lambda: [(y - (a + b * x)) / np.hypot(1, b)]),
    }[name]
    return {"fastperp": lambda: [getattr(fit, name)(*arguments)], "NumPy": peer}


INPUTS = {
    "float32": (1, lambda x, y, gap: make_fastperp_call(x.astype("f4"), y.astype("f4"))),
    "pandas columns": (0.9, lambda x, y, gap: make_fastperp_call(pd.Series(x), pd.Series(y))),
    "polars columns": (0.9, lambda x, y, gap: make_fastperp_call(pl.Series(x), pl.Series(y))),
    "int16": (
        0.7,
        lambda x, y, gap: make_fastperp_call((x * 999).astype("i2"), (y * 999).astype("i2")),
    ),
    "uint8": (
        0.7,
        lambda x, y, gap: make_fastperp_call((x * 9 + 99).astype("u1"), (y * 9 + 99).astype("u1")),
    ),
    "int64 x": (None, lambda x, y, gap: make_fastperp_call((x * 1e6).astype("i8"), y * 1e6)),
    "5% NaN omitted": (
        0.6,
        lambda x, y, gap: make_fastperp_call(x, np.where(gap, np.nan, y), nan_policy="omit"),
    ),
    "where=": (1 / 1.25, lambda x, y, gap: make_fastperp_call(x, y, where=~gap)),
    "a masked array": (
        1 / 1.25,
        lambda x, y, gap: make_fastperp_call(x, np.ma.masked_array(y, gap)),
    ),
    "columns of an (n, 2) array": (
        1 / 1.2,
        lambda x, y, gap: make_fastperp_call(*np.stack([x, y], axis=1).T),
    ),
    "a sorted exact line": (0.5, lambda x, y, gap: make_fastperp_call(x := np.sort(x), 2 * x + 1)),
    "constant stretches": (
        0.5,
        lambda x, y, gap: make_fastperp_call(x := np.sort(x).round(), 2 * x),
    ),
    "a near-vertical cloud": (0.5, lambda x, y, gap: make_fastperp_call(x * 1e-12 + 1, y)),
}


def build_input_kind(n, kind):
    x, y, s = make_points(n)
    ordinary = make_fastperp_call(x, y)
    return {
        "fastperp": INPUTS[kind][1](x, y, s > 1.925),
        "contiguous float64": lambda: (None, ordinary()),
    }


def make_job(name, build, size, target=None, /, **options):
    return Job(name, functools.partial(build, **options), size, target)


POINT_COUNT = 8_000_000
SINGLE = [
    make_job("unweighted", build_unweighted, 100, 2, only="NumPy"),
    make_job("unweighted, beside OpenCV", build_unweighted, 100, only="cv2"),
    *(
        make_job("unweighted", build_unweighted, n, k)
        for n, k in [(10**4, 2), (10**6, 2), (3 * 10**7, 4)]
    ),
    *(
        make_job("with sigma", build_weighted, n, k)
        for n, k in [(100, 3), (10**4, 4), (10**6, 10), (3 * 10**7, 15)]
    ),
    make_job("with sigma, beside the limit", build_read_limit, 3 * 10**7, 0.9),
    make_job("with sigma, beside ODRPACK", build_weighted_odr, 10**4),
    make_job("objective", build_objective, 3 * 10**7, 7),
    make_job("1,000 fits in a compiled loop", build_compiled_loop, 16_000),
    make_job("Dask arrays, threads", build_dask, 3 * 10**7, 2),
    *(
        make_job(name, build_member, 10**7, 2, name=name)
        for name in ("predict", "residuals", "distances")
    ),
]
ROWS = [
    *(
        make_job(f"rows of {m}", build_along_axis, POINT_COUNT, k, length=m, axis=1)
        for m, k in [(10, 4), (40, 8), (1000, 15)]
    ),
    make_job(
        "40 layers, each with its own x and sigma",
        build_along_axis,
        POINT_COUNT,
        10,
        length=40,
        axis=0,
    ),
]
GROUPS = [
    make_job("1,000 shuffled groups", build_groups, POINT_COUNT, 3, count=1000),
    make_job("400,000 shuffled groups", build_groups, POINT_COUNT, 2, count=400_000),
    make_job("80,000 sorted groups", build_groups, POINT_COUNT, 5, count=80_000, ordered=True),
    make_job("1,000 groups by text", build_groups, POINT_COUNT, 2, count=1000, text=True),
]
WINDOWS = [
    *(
        make_job(f"perpendicular, windows of {m}", build_windows, POINT_COUNT, 3, window=m)
        for m in (50, 5000)
    ),
    make_job("uneven windows by span", build_spans, POINT_COUNT, span=500),
]
ESTIMATORS = [
    *(make_job("jackknife", build_jackknife, n, 1 / 5) for n in (10**6, 10**7)),
    make_job("York", build_york, 10**6, 10, peer="york"),
    make_job("York, beside ODRPACK", build_york, 10**6, 100, peer="odrpack"),
    make_job("robust", build_robust, 200_000, 20),
]
KINDS_OF_INPUT = [
    make_job(f"input: {kind}", build_input_kind, 10**7, target, kind=kind)
    for kind, (target, _) in INPUTS.items()
]
