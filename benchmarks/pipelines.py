"""Ragged batches, compiled loops, polars queries, Dask windows and wide frames."""

import dask.array as da
import numba
import numpy as np
import pandas as pd
import polars as pl
from core import make_job, make_points

import fastperp
from fastperp import kernels


def make_tracks(n):
    """Series of 3 to 13 points."""
    offsets = np.append(0, np.random.default_rng(1).integers(3, 14, n // 8).cumsum())
    return *make_points(offsets[-1])[:2], offsets


@numba.njit(error_model="numpy")
def fit_by_hand(x, y, offsets):
    slopes = np.empty(len(offsets) - 1)
    for k in range(len(slopes)):
        start, stop = offsets[k], offsets[k + 1]
        mean_x = mean_y = sxx = sxy = syy = 0.0
        for i in range(start, stop):
            mean_x += x[i]
            mean_y += y[i]
        mean_x /= stop - start
        mean_y /= stop - start
        for i in range(start, stop):
            dx, dy = x[i] - mean_x, y[i] - mean_y
            sxx += dx * dx
            sxy += dx * dy
            syy += dy * dy
        slopes[k] = (syy - sxx + np.sqrt((syy - sxx) ** 2 + 4 * sxy * sxy)) / (2 * sxy)
    return slopes


@numba.njit
def fit_with_kernels(x, y, offsets):
    slopes = np.empty(len(offsets) - 1)
    for k in range(len(slopes)):
        rows = slice(offsets[k], offsets[k + 1])
        slopes[k] = kernels.perpendicular(kernels.accumulate(x[rows], y[rows], None)).slope
    return slopes


def build_ragged(n, uses_kernels=False):
    x, y, offsets = make_tracks(n)

    def fit():
        if uses_kernels:
            return [fit_with_kernels(x, y, offsets)]
        return [fastperp.fit(x, y, offsets=offsets, fields=["slope"]).slope]

    return {"fastperp": fit, "a two-pass numba loop": lambda: [fit_by_hand(x, y, offsets)]}


def build_polars(n, uses_by):
    x, y, _ = make_points(n)
    frame = pl.DataFrame({"x": x, "y": y, "g": np.random.default_rng(1).integers(0, 5000, n)})
    options = {"method": "ols", "fields": ["slope", "intercept"]}
    slope = pl.cov("x", "y") / pl.var("x")

    def fit():
        if uses_by:
            query = frame.select(
                fastperp.fit(pl.col("x"), pl.col("y"), by=pl.col("g"), **options).alias("fit")
            )
        else:
            query = frame.group_by("g").agg(
                fastperp.fit(pl.col("x"), pl.col("y"), **options).alias("fit")
            )
        return [query.unnest("fit").sort("g")["slope"]]

    def aggregate():
        query = frame.group_by("g").agg(slope=slope, intercept=pl.mean("y") - slope * pl.mean("x"))
        return [query.sort("g")["slope"]]

    return {"fastperp": fit, "polars cov and var": aggregate}


def build_dask_windows(n):
    x, y, _ = make_points(n)
    chunked = [da.from_array(values, n // 8, name=False) for values in (x, y)]
    options = {"window": 100, "fields": ["slope"]}
    return {
        "fastperp": lambda: [fastperp.fit(*chunked, **options).compute().slope],
        "the same in memory": lambda: [fastperp.fit(x, y, **options).slope],
    }


def build_wide_frame(n):
    generator = np.random.default_rng(0)
    market = pd.Series(generator.normal(size=n // 500))
    returns = pd.DataFrame(generator.normal(size=(n // 500, 500))).add(market, axis=0)

    def fit():
        fits = fastperp.fit(market, returns, axis=0, window=60, method="ols", fields=["slope"])
        return [fits.to_wide_frame("slope")]

    def divide():
        return [returns.rolling(60).cov(market).div(market.rolling(60).var(), axis=0)]

    return {"fastperp": fit, "pandas rolling cov and var": divide}


JOBS = [
    make_job("`offsets=`, 3 to 13 points each", build_ragged, 4_000_000, 2),
    make_job("`kernels`, 3 to 13 points each", build_ragged, 4_000_000, 1 / 1.5, uses_kernels=True),
    make_job("polars `agg`, 5,000 groups", build_polars, 6_000_000, 0.8, uses_by=False),
    make_job("polars with `by=`, 5,000 groups", build_polars, 6_000_000, 2, uses_by=True),
    make_job("Dask windows in 8 chunks", build_dask_windows, 8_000_000),
    make_job("rolling betas as a wide frame", build_wide_frame, 1_250_000, 15),
]
