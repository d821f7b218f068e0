"""Inputs that are known to break line fitters."""

import numpy as np
import pytest
from helpers import METHODS, S, X, Y, assert_close, assert_fits_close

import fastperp
from fastperp import FitError, Status, fit


@pytest.mark.parametrize("weighting", [{"sigma": S}, {"weights": 1 / S**2}])
def test_weight_conventions(weighting):
    line = fit(X, Y, **weighting)
    assert_close(
        [line.slope, line.intercept, line.chi2],
        [4.996830170323895, -4.043059331804102, 7.903610859813786],
        1e-14,
    )
    assert_close(fit(X, Y, method="ols", **weighting).slope, 1.0086206896551724, 1e-15)


@pytest.mark.parametrize(
    ("x", "y", "options", "slope"),
    [
        (Y, X, {}, 0.5),
        (X, -Y, {}, -2),
        (X, -Y, {"method": "rma"}, -1.711307),
        (X, Y, {"method": "ols"}, 9 / 7),
        (X, Y, {"method": "deming", "variance_ratio": 4}, 1.626275),
        (X, Y, {"through_origin": True}, 2.177497),
        (X, Y, {"through_origin": True, "method": "ols"}, 1.852941),
    ],
)
def test_known_slopes(x, y, options, slope):
    assert_close(fit(x, y, **options).slope, slope, 4e-7)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X.astype(int).tolist(), Y.tolist()),
        (X.astype(np.int64) + 17 * 10**17, Y),
        (X + 1.7e9, Y),
        ((X + 30000).astype(np.float32), (Y + 30000).astype(np.float32)),
        (X * 1e170, Y * 1e170),
        (X * 1e-170, Y * 1e-170),
        (X * 5e-324, Y * 5e-324),
        ((X - 5) * 2e307, (Y - 8) * 2e307),
    ],
)
def test_offsets_and_units(x, y):
    assert_close(fit(x, y).slope, 2, 1e-15)


@pytest.mark.parametrize("factor", [1e-170, 1e170])
def test_extreme_sigmas(factor):
    line, ordinary = fit(X, Y, sigma=S * factor), fit(X, Y, sigma=S)
    assert_close([line.slope, line.slope_se], [ordinary.slope, ordinary.slope_se], 1e-14)


def test_the_bad_root_of_the_quadratic():
    assert_close(fit([0, 1e8, 2e8], [0, 0.1, 0.2]).slope, 1e-9, 1e-15)


@pytest.mark.parametrize("junk", [np.nan, np.inf, -9999.0, 1e300])
@pytest.mark.parametrize("place", [0, 5])
def test_points_left_out_may_hold_anything(junk, place):
    x, y, out = np.insert(X, place, junk), np.insert(Y, place, junk), np.arange(6) == place
    for line in (
        fit(np.ma.masked_array(x, out), y),
        fit(x, y, sigma=np.ma.masked_array(np.where(out, -1, 1), out)),
        fit(x, y, weights=1.0 * ~out),
        fit(x, y, where=~out, sigma=np.where(out, 0, 1)),
    ):
        assert_fits_close(line, fit(X, Y), 1e-14)


def test_errors_ignore_omitted_rows():
    assert_fits_close(fit([*X, 50, 60], [*Y, np.nan, None], nan_policy="omit"), fit(X, Y), 1e-14)


def test_propagated_nan():
    line = fit([*X, 50], [*Y, np.nan], nan_policy="propagate")
    assert line.status is Status.NOT_FINITE
    assert np.isnan([line.slope, line.intercept, line.r, line.chi2, *line.centroid]).all()
    assert np.isnan(fastperp.objective([*X, 50], [*Y, np.nan], 2, 1, nan_policy="propagate"))


@pytest.mark.parametrize(
    ("x", "y", "options", "cause"),
    [
        ([], [], {}, "at least two"),
        ([1], [2], {}, "at least two"),
        (X, Y, {"weights": [0, 0, 1, 0, 0]}, "at least two"),
        ([0.1] * 3, [0.1] * 3, {}, "identical"),
        ([0.1] * 5000, [0.7] * 5000, {"sigma": np.linspace(1, 3, 5000)}, "identical"),
        ([0, 0, 1, 1], [0, 1, 0, 1], {}, "isotropic"),
        (
            np.cos(np.arange(7) * 2 * np.pi / 7),
            np.sin(np.arange(7) * 2 * np.pi / 7),
            {},
            "isotropic",
        ),
        ([0.3] * 5, Y, {"method": "ols"}, "x is constant"),
        ([0, 0, 1, 1], [0, 3, 0, 3], {"method": "rma"}, "uncorrelated"),
    ],
)
def test_no_line(x, y, options, cause):
    with pytest.raises(FitError, match=cause):
        fit(x, y, **options)


@pytest.mark.parametrize("method", [m for m in METHODS if m["method"] != "ols"])
def test_a_vertical_line(method):
    line = fit([0.3] * 5, Y, sigma=S, **method)
    assert (line.status, line.slope, line.angle) == (Status.VERTICAL, np.inf, np.pi / 2)
    assert np.isnan([line.intercept, line.intercept_se, line.predict(1)]).all()
    assert (line.centroid[0], line.chi2, line.slope_se) == (0.3, 0, np.inf)
    assert_close(line.distances([0.3, 1.3], [7, 8]), [0, -1])
    assert line.swapped().slope == 0
    assert "vertical, at x = 0.3" in str(line)


def test_a_symmetric_points_is_vertical():
    assert fit([0.1, 0.3, 0.1, 0.3], [0.7, 0.7, 5.1, 5.1]).status is Status.VERTICAL


@pytest.mark.parametrize("method", METHODS)
def test_a_level_line(method):
    line = fit(X, [0.1] * 5, **method)
    assert (line.slope, line.intercept, line.chi2, line.slope_se) == (0, 0.1, 0, 0)


def test_one_bad_fit_among_many():
    fits = fit([X, [3] * 5, [1] * 5], [Y, Y, [1] * 5], axis=1)
    assert fits.status.tolist() == [Status.OK, Status.VERTICAL, Status.NO_DIRECTION]
    assert_close(fits.slope, [2, np.inf, np.nan])
    assert fits[1].centroid[0] == 3


def test_a_mask_per_series():
    y = [[1, 3, 5, 7, 20], [1, 2, 3, 4, np.nan]]
    assert_close(fit(np.arange(5), y, axis=1, method="ols", nan_policy="omit").slope, [4.2, 1])


@pytest.mark.parametrize("spike", [1e9, 1e300])
def test_a_spike_leaves_the_window(spike):
    fits = fastperp.fit_rolling([1, spike, *X, *X], [1, -spike, *Y, *Y], 5)
    assert_close(fits.slope[-6:], 2, 1e-15)


def test_a_constant_window():
    assert (
        fastperp.fit_rolling([9.7, 3.3, 0.1, 0.1, 0.1], np.arange(1, 6), 3)[-1].status
        is Status.VERTICAL
    )
