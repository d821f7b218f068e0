"""Dask collections: on threads, and on a cluster of two worker processes."""

import os
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from helpers import assert_close, assert_fits_close, make_points

import fastperp
from fastperp import fit, fit_groups
from fastperp._jit import parallel


def fail_if_called(*_, **__):
    pytest.fail("something was computed too early")


@pytest.mark.parametrize("axis", [None, 0, 1, (0, 2)])
def test_arrays_chunked_in_different_ways(axis):
    x, y, s = make_points(1, (40, 6, 5))
    with dask.config.set(scheduler=fail_if_called):
        lazy = fit(
            da.from_array(x, (2, 4, 5)),
            da.from_array(y, (17, 6, 2)),
            sigma=s,
            axis=axis,
            method="rma",
        )
    assert_fits_close(lazy.compute(), fit(x, y, sigma=s, axis=axis, method="rma"))


def test_shared_inputs_masks_moments_and_objectives():
    _, y, _ = make_points(2, (30, 30))
    x, y = np.arange(30), np.ma.masked_greater(y, 4)
    lazy = da.from_array(y, 7, asarray=False)
    results = (
        fit(x, lazy, sigma=2, axis=0),
        fastperp.moments(x, lazy, axis=0),
        fastperp.objective(x, lazy, 0, 1, axis=0),
    )
    fits, moments, objective = dask.compute(*results)
    assert_fits_close(fits, fit(x, y, sigma=2, axis=0))
    assert_fits_close(moments.fit(), fit(x, y, axis=0))
    assert_close(objective, fastperp.objective(x, y, 0, 1, axis=0))


def test_errors_and_rejections():
    x, y, _ = make_points(3, (20, 9))
    y[13, 7] = np.nan
    x, y = da.from_array(x, 4), da.from_array(y, 4)
    with pytest.raises(ValueError, match=r"y\[13, 7\] is NaN"):
        fit(x, y).compute()
    with dask.config.set(scheduler=fail_if_called):
        for call in (
            lambda: fastperp.fit_york(x, y, sigma_x=1, sigma_y=1),
            lambda: fastperp.fit_robust(x, y),
            lambda: fit(x, y, errors="jackknife"),
            lambda: fastperp.fit_robust(xr.DataArray(x), xr.DataArray(y), dim="dim_0"),
        ):
            with pytest.raises(ValueError, match="one chunk or partition: rechunk"):
                call()


def test_a_cube_stays_lazy():
    x, y, _ = make_points(4, (20, 3, 4))
    x, y = (xr.DataArray(v, {"lat": [1, 2, 3]}, ("time", "lat", "lon")) for v in (x, y))
    with dask.config.set(scheduler=fail_if_called):
        cube = fit(x.chunk(time=6, lon=2), y.T.chunk(lat=1), dim="time").to_xarray()
    assert isinstance(cube.slope.data, da.Array)
    xr.testing.assert_allclose(cube.compute(), fit(x, y, dim="time").to_xarray())


def table():
    x, y, s = make_points(5, 4000)
    site = np.random.default_rng(0).choice(["a", "b", "c", None], 4000)
    return pd.DataFrame({"x": x, "y": y, "s": s, "site": site, "year": np.arange(4000) // 1500})


def test_groups_that_span_partitions():
    frame = table()
    lazy = dd.from_pandas(frame, 20)
    lazy, frame = lazy[lazy.year > 0], frame[frame.year > 0]
    assert_fits_close(fit(lazy.x, lazy.y, sigma=2).compute(), fit(frame.x, frame.y, sigma=2))
    for by in ("site", ["site", "year"]):
        with dask.config.set(scheduler=fail_if_called):
            fits = fit_groups(lazy.x, lazy.y, lazy[by], sigma=lazy.s)
        expected = fit_groups(frame.x, frame.y, frame[by], sigma=frame.s)
        actual = fits.compute().to_pandas()  # Dask has its own type for text
        pd.testing.assert_frame_equal(actual, expected.to_pandas(), check_index_type=False)
    arrays = [
        da.from_array(frame[name].to_numpy(), size)
        for name, size in [("x", 300), ("y", 700), ("year", 900)]
    ]
    assert_fits_close(fit_groups(*arrays).compute(), fit_groups(frame.x, frame.y, frame.year))
    with pytest.raises(ValueError, match="partitions"):
        fit(lazy.x, frame.y)


def test_tasks_keep_to_one_thread(monkeypatch):
    monkeypatch.setattr(parallel, "count_usable_threads", fail_if_called)
    x, y, _ = make_points(6, 2_000_000)
    assert fit(da.from_array(x, -1), da.from_array(y, -1)).compute().n == x.size


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "memory_limit": "600MiB", "dashboard_address": None}
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),  # which moves blocks
        LocalCluster(n_workers=2, host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_a_job_larger_than_the_workers_memory(client):
    x = da.arange(100_000_000, chunks=1_000_000, dtype=float)  # 1.6 GB with y
    line = fit(x, 2 * x + 1).compute()
    assert_close([line.slope, line.n], [2, x.size])
    logs = client.run(
        lambda dask_worker: [entry["total"] for entry in dask_worker.transfer_incoming_log]
    )
    assert sum(map(sum, logs.values())) < 100_000


def test_a_parquet_data_set(client, tmp_path):
    frame = table()
    dd.from_pandas(frame, 5).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    assert_fits_close(
        fit_groups(lazy.x, lazy.y, lazy.site).compute(), fit_groups(frame.x, frame.y, frame.site)
    )


def test_a_worker_lost_midway(client, tmp_path):
    marker = tmp_path / "lost"

    def fragile(block, block_id):
        time.sleep(0.01)
        if block_id == (20,) and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    x, y, _ = make_points(7, 4000)
    lazy = da.from_array(x, 100).map_blocks(fragile, meta=x[:0])
    assert_fits_close(fit(lazy, da.from_array(y, 100)).compute(), fit(x, y))
    assert marker.exists()


def test_windows_across_chunks_on_a_cluster():
    """The cluster has no memory limit, at which a worker would pause while it compiles."""
    options = {"threads_per_worker": 1, "memory_limit": 0, "dashboard_address": None}
    x, y, _ = make_points(7, 5000)
    with LocalCluster(n_workers=2, host="127.0.0.1", **options) as cluster, Client(cluster):
        for window in (300, fastperp.Window(halflife=5)):
            expected = fit(x, y, window=window)
            lazy = fit(da.from_array(x, 700), da.from_array(y, 700), window=window)
            assert_fits_close(lazy.compute(), expected, 1e-9)
