"""Calls with default options or imperfect data, each beside the tuned case or a peer."""

import duckdb
import numpy as np
import polars as pl
from batches import PRIMARY_FIELDS, build_trend_map, make_stack
from core import make_job, make_points

import fastperp

SIZE = 6_000_000


def build_windows(n, window=150, nan_share=0.0, nan_policy="raise"):
    x, y, _ = make_points(n)
    gaps = np.where(np.random.default_rng(1).random(n) < nan_share, np.nan, y)
    return {
        "fastperp": lambda: [fastperp.fit(x, gaps, window=window, nan_policy=nan_policy).slope],
        "clean windows of 150": lambda: [None, fastperp.fit(x, y, window=150).slope],
    }


def build_empty_pixels(n):
    x, clean = make_stack(n, 40)
    values = np.where(np.random.default_rng(1).random(clean.shape[1]) < 0.4, np.nan, clean)
    options = {"axis": 0, "method": "ols"}
    return {
        "fastperp": lambda: [fastperp.fit(x, values, nan_policy="propagate", **options).slope],
        "the clean stack": lambda: [None, fastperp.fit(x, clean, **options).slope],
    }


def build_p_values(n):
    x, values = make_stack(n, 40)

    def fit(fields):
        return fastperp.fit(x, values, axis=0, method="ols", fields=fields).slope

    return {
        "fastperp": lambda: [fit([*PRIMARY_FIELDS, "p_value"])],
        "the map without p-values": lambda: [fit(PRIMARY_FIELDS)],
    }


def build_shuffled_keys(n, count, peer):
    x, y, _ = make_points(n)
    keys = np.random.default_rng(1).integers(0, count, n)
    if peer == "polars":
        keys = np.random.default_rng(2).integers(0, 2**63, count)[keys]
    frame = pl.DataFrame({"x": x, "y": y, "g": keys})
    connection = duckdb.connect()
    connection.register("points", frame.to_arrow())
    connection.sql("CREATE TABLE stored AS FROM points")

    def run_bincount():
        size, sx, sy, xx, xy = (np.bincount(keys, w) for w in (None, x, y, x * x, x * y))
        with np.errstate(all="ignore"):
            return (xy - sx * sy / size) / (xx - sx * sx / size)

    query = "SELECT g, regr_slope(y, x) FROM stored GROUP BY g"
    peers = {
        "DuckDB": lambda: connection.sql(query).fetchnumpy(),
        "np.bincount": run_bincount,
        "polars": lambda: frame.group_by("g").agg(pl.cov("x", "y") / pl.var("x")),
    }
    return {
        "fastperp": lambda: [fastperp.fit(x, y, by=keys, method="ols", fields=["slope"]).slope],
        peer: lambda: [None, peers[peer]()],
    }


def build_where(n):
    x, y, _ = make_points(n)
    where = np.random.default_rng(1).random(n) < 0.7
    return {
        "fastperp": lambda: [fastperp.fit(x, y, where=where).slope],
        "a closed-form fit": lambda: [None, fastperp.fit(x, y)],
    }


JOBS = [
    make_job(
        "windows, 0.2% NaN propagated",
        build_windows,
        SIZE,
        1 / 4,
        nan_share=0.002,
        nan_policy="propagate",
    ),
    make_job("windows, half omitted", build_windows, SIZE, 1 / 5, nan_share=0.5, nan_policy="omit"),
    *(
        make_job(f"windows of {size}", build_windows, SIZE, 1 / 2.5, window=size)
        for size in (4, 2500)
    ),
    make_job("40 layers, 40% empty pixels", build_empty_pixels, 4 * SIZE, 1 / 2),
    make_job("40 layers with p-values", build_p_values, 4 * SIZE, 1 / 2),
    *(
        make_job(
            f"{layers} layers of {dtype}, no `fields`",
            build_trend_map,
            4 * SIZE,
            2,
            layers=layers,
            dtype=dtype,
            fields=None,
        )
        for dtype in ("float64", "float32")
        for layers in (13, 330)
    ),
    make_job("900 shuffled keys", build_shuffled_keys, SIZE, 4, count=900, peer="DuckDB"),
    make_job(
        "400,000 shuffled keys", build_shuffled_keys, SIZE, 2.5, count=400_000, peer="np.bincount"
    ),
    make_job(
        "250,000 hashed 64-bit keys", build_shuffled_keys, SIZE, 5, count=250_000, peer="polars"
    ),
    make_job("`where=`", build_where, 4 * SIZE, 1 / 1.25),
]
