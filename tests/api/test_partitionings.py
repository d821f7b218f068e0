"""Every estimator in every partitioning, against a loop of single fits."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from helpers import assert_close, assert_fits_close

import fastperp
from fastperp import Status, Window

RNG = np.random.default_rng(0)
SERIES, LENGTH = 9, 30
T = RNG.uniform(2, 20, (SERIES, LENGTH))
SIGMA = RNG.uniform(0.5, 2, T.shape)
X = T + 0.1 * SIGMA * RNG.normal(size=T.shape)
Y = 2 * T + 1 + 0.3 * SIGMA * RNG.normal(size=T.shape)
Y[RNG.random(T.shape) < 0.05] = np.nan
ON = RNG.integers(0, 3, T.size).cumsum()
SORTED = np.repeat(np.arange(SERIES), LENGTH) * 1.0
SHUFFLED = np.where(RNG.random(T.size) < 0.03, np.nan, RNG.integers(0, 4, T.size))

# The function, its options, and the keywords that take SIGMA.
CALLS = {
    "perpendicular": (fastperp.fit, {}, ["sigma"]),
    "ols": (fastperp.fit, {"method": "ols", "through_origin": True}, []),
    "deming": (fastperp.fit, {"method": "deming", "variance_ratio": 3, "errors": "linearized"}, []),
    "rma jackknife": (fastperp.fit, {"method": "rma", "errors": "jackknife"}, ["weights"]),
    "ar1": (fastperp.fit, {"method": "ols", "errors": "ar1"}, ["sigma"]),
    "proportional": (fastperp.fit, {"sigma": "proportional", "errors": "jackknife"}, []),
    "power": (fastperp.fit, {"sigma": "power", "method": "ols"}, []),
    "york with scatter": (fastperp.fit_york, {"sigma_x": 0.1, "sigma_y": 0.1, "scatter": True}, []),
    "york": (fastperp.fit_york, {"sigma_x": 0.3, "rho": 0.2}, ["sigma_y"]),
    "york jackknife": (fastperp.fit_york, {"sigma_y": 1, "errors": "jackknife"}, ["sigma_x"]),
    "robust": (fastperp.fit_robust, {}, ["sigma"]),
    "robust ols": (fastperp.fit_robust, {"method": "ols", "loss": "huber"}, []),
    "theil-sen": (fastperp.fit_theil_sen, {}, []),
    "passing-bablok": (fastperp.fit_passing_bablok, {}, []),
}

ALL = np.arange(T.size)
ROWS = ALL.reshape(T.shape)


def list_last_members(labels, count):
    return [np.flatnonzero(labels[: i + 1] == labels[i])[-count:] for i in ALL]


def list_span_members(labels, span):
    return [np.flatnonzero((labels == labels[i]) & (i >= ALL) & (ON[i] - span < ON)) for i in ALL]


# How the arrays are arranged, the partitioning's keywords, and the points of each fit in C order.
SHAPES = {
    "rows": (np.asarray, {"axis": 1}, list(ROWS)),
    "stack": (lambda a: a.T.copy(), {"axis": 0}, list(ROWS)),
    "dim": (lambda a: xr.DataArray(a, dims=("s", "t")), {"dim": "t"}, list(ROWS)),
    "dask": (lambda a: da.from_array(a, (4, -1)), {"axis": 1}, list(ROWS)),
    "sorted groups": (np.ravel, {"by": SORTED}, list(ROWS)),
    "shuffled groups": (np.ravel, {"by": SHUFFLED}, [ALL[k == SHUFFLED] for k in range(4)]),
    "dask groups": (lambda a: da.from_array(a.ravel(), -1), {"by": SORTED}, list(ROWS)),
    "window": (np.ravel, {"window": Window(12, min_points=6)}, list_last_members(0 * ALL, 12)),
    "span": (np.ravel, {"window": Window(15, on=ON, min_points=6)}, list_span_members(0 * ALL, 15)),
    "windows of rows": (
        np.asarray,
        {"window": Window(12, min_points=6), "axis": 1},
        list_last_members(SORTED, 12),
    ),
    "dask windows": (
        lambda a: da.from_array(a, (4, -1)),
        {"window": Window(12, min_points=6), "axis": 1},
        list_last_members(SORTED, 12),
    ),
    "windows by sorted key": (
        np.ravel,
        {"window": Window(12, min_points=6), "by": SORTED},
        list_last_members(SORTED, 12),
    ),
    "windows by shuffled key": (
        np.ravel,
        {"window": Window(12, min_points=6), "by": SHUFFLED},
        list_last_members(SHUFFLED, 12),
    ),
    "spans by shuffled key": (
        np.ravel,
        {"window": Window(60, on=ON, min_points=6), "by": SHUFFLED},
        list_span_members(SHUFFLED, 60),
    ),
}


def call_estimator(name, arrange, **more):
    function, options, weighted = CALLS[name]
    sigmas = dict.fromkeys(weighted, arrange(SIGMA))
    result = function(arrange(X), arrange(Y), **options, **sigmas, nan_policy="omit", **more)
    return result.compute() if isinstance(result, fastperp.Lazy) else result


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", CALLS)
def test_every_estimator_in_every_shape(name, shape):
    arrange, keywords, members = SHAPES[shape]
    fits = call_estimator(name, arrange, **keywords)
    assert np.prod(fits.shape) == len(members)
    for k in range(0, len(members), 1 if len(members) < 20 else 7):
        selected = fits[np.unravel_index(k, fits.shape)]
        if np.isfinite(Y.flat[members[k]]).sum() < 6:
            assert selected.status is Status.TOO_FEW_POINTS
            continue
        if selected.status is Status.NOT_CONVERGED:  # a few points may show no power
            with pytest.raises(fastperp.FitError, match="converge"):
                call_estimator(name, lambda a, points=members[k]: a.flat[points])
            continue
        single = call_estimator(name, lambda a, points=members[k]: a.flat[points])
        assert_fits_close(selected, single, 1e-7)
        assert_close(selected.p_value(), single.p_value(), 1e-5)
        assert_close(selected.conf_int(0.9), single.conf_int(0.9), 1e-7)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    "fields",
    [["slope"], ["r", "slope_se"], ["n", "p_value", "covariance", "status", "centroid", "dof"]],
)
def test_fields_keep_the_same_values(name, shape, fields):
    arrange, keywords, _ = SHAPES[shape]
    full = call_estimator(name, arrange, **keywords)
    kept = call_estimator(name, arrange, **keywords, fields=fields)
    assert kept.shape == full.shape
    for field in fields:
        fastperp_result, peer_result = (
            f.p_value() if field == "p_value" else getattr(f, field) for f in (kept, full)
        )
        assert np.asarray(fastperp_result).dtype == np.asarray(peer_result).dtype
        assert_close(fastperp_result, peer_result, 1e-9)


@pytest.mark.parametrize(
    ("function", "options", "both"),
    [
        (fastperp.fit_robust, {"method": "rma"}, "method='rma'.*fit_robust"),
        (fastperp.fit_robust, {"errors": "jackknife"}, "errors.*fit_robust"),
        (fastperp.fit, {"errors": "ar1"}, "ar1.*perpendicular"),
        (fastperp.fit, {"sigma": "power", "method": "rma"}, "rma.*power"),
        (fastperp.fit, {"sigma": "power", "absolute_sigma": True}, "absolute_sigma.*power"),
        (fastperp.fit, {"sigma": "power", "method": "ols", "errors": "ar1"}, "ar1.*power"),
        (fastperp.moments, {"window": 3}, "window.*moments"),
    ],
)
def test_an_unsupported_combination_names_both_options(function, options, both):
    with pytest.raises(ValueError, match=both):
        function(X.ravel(), T.ravel(), **options)


def test_positions_need_only_be_sorted_within_each_key():
    x, y, on = [0, 0, 1, 1], [0, 0, 2, 3], [5, 0, 6, 1]
    assert_close(
        fastperp.fit_rolling(x, y, 9, on=on, by=list("abab")).slope, [np.nan, np.nan, 2, 3]
    )
    with pytest.raises(ValueError, match=r"within each group, but on\[3\]"):
        fastperp.fit_rolling(x, y, 9, on=on, by=list("abba"))


@pytest.mark.parametrize("scale", [1, 1e-200])
@pytest.mark.parametrize("partitioning", ["offsets", "by", "rows", "stack", "stack with shared x"])
def test_a_series_with_no_valid_point_merges_as_the_identity(partitioning, scale):
    x, y = np.random.default_rng(0).normal(size=(2, 100, 8))
    is_empty = np.arange(100)[:, None] % 3 == 1

    def compute_moments(x, y):
        arguments, keywords = {
            "offsets": ((x.ravel(), y.ravel()), {"offsets": np.arange(0, 801, 8)}),
            "by": ((x.T.ravel(), y.T.ravel()), {"by": np.arange(800) % 100}),
            "rows": ((x, y), {"axis": 1}),
            "stack": ((x.T.copy(), y.T.copy()), {"axis": 0}),
            "stack with shared x": ((x[0], y.T.copy()), {"axis": 0}),
        }[partitioning]
        return fastperp.moments(*arguments, **keywords, nan_policy="omit")

    complete = compute_moments(x * scale, y * scale)
    total = compute_moments(x, np.where(is_empty, np.nan, y)) + complete
    np.testing.assert_allclose(total.fit().slope[1::3], complete.fit().slope[1::3], 1e-14)
