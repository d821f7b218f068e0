"""Fits along an axis, against a loop of single fits."""

import numpy as np
import pytest
from helpers import (
    assert_close,
    assert_expected_fit,
    assert_fits_close,
    assert_fits_identical,
    errors,
    make_points,
    make_points_with_nan,
    methods,
    sample_indices,
    seeds,
)
from hypothesis import given
from hypothesis import strategies as st

import fastperp
from fastperp import Status, fit, fit_groups, fit_rolling


@given(
    seeds,
    st.sampled_from([(3, 5), (70, 9), (9, 700), (2500, 11), (5, 7, 13), (20, 3, 140), (2, 40_000)]),
    st.sampled_from([0, 1, -1, (0, -1)]),
    st.sampled_from("CF"),
    methods,
    errors,
)
def test_axis(seed, shape, axis, order, method, errors):
    x, y, s = (np.asarray(values, order=order) for values in make_points_with_nan(seed, shape))
    fits = fit(x, y, sigma=s, axis=axis, nan_policy="omit", errors=errors, **method)
    fitted = np.atleast_1d(axis)
    series = [np.moveaxis(values, fitted, -1 - np.arange(len(fitted))) for values in (x, y, s)]
    assert fits.shape == series[0].shape[: -len(fitted)]
    for k in sample_indices(np.prod(fits.shape)):
        index = np.unravel_index(k, fits.shape)
        selected = fits[index] if index else fits
        assert_expected_fit(
            selected, *(values[index] for values in series), errors=errors, **method
        )
        np.testing.assert_equal(selected.slope, np.asarray(fits.slope)[index])


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_shared_x_and_sigma(axis):
    _, y, _ = make_points(1, (9, 9, 9))
    x, _, s = make_points(2, 9)
    along = [np.newaxis] * 3
    along[axis] = slice(None)
    full = [np.broadcast_to(values[tuple(along)], y.shape).copy() for values in (x, s)]
    fits = fit(x, y, sigma=s, axis=axis, method="ols")
    assert_fits_close(fits, fit(full[0], y, sigma=full[1], axis=axis, method="ols"))
    assert_close(np.sum(fits.residuals(x, y) ** 2 / full[1] ** 2, axis=axis), fits.chi2)
    assert_close(
        fastperp.objective(x, y, fits.slope, fits.intercept, sigma=s, axis=axis, method="ols"),
        fits.chi2,
    )


def test_series_do_not_affect_each_other():
    x, y, _ = make_points(3, (40, 16))
    clean = fit(x, y, axis=0)
    x[:, 1], y[:, 1], y[5, 2], x[:, 3] = x[:, 1] * 1e200, y[:, 1] * 1e200, np.nan, 0
    fits = fit(x, y, axis=0, nan_policy="propagate")
    assert_fits_identical(fits[4:], clean[4:])
    assert_close(fits.slope[1:4], [clean.slope[1], np.nan, np.inf])


def test_moments_along_an_axis_merge():
    x, y, _ = make_points(4, (30, 4, 5))
    rest = np.asfortranarray(x[9:]), np.asfortranarray(y[9:])
    parts = fastperp.moments(x[:9], y[:9], axis=0) + fastperp.moments(*rest, axis=0)
    assert_fits_close(parts.fit(), fit(x, y, axis=0))


def test_every_member_of_many_fits():
    x, y, _ = make_points(5, (3, 20))
    fits = fit(x, y, axis=1)
    for k, one in enumerate(fits):
        assert_close(fits.covariance[k], one.covariance)
        assert_close(np.array(fits.conf_int())[..., k], one.conf_int())
        assert_close(
            [fits.p_value(2)[k], fits.angle[k], fits.swapped().slope[k]],
            [one.p_value(2), one.angle, 1 / one.slope],
        )
        assert_close(fits.distances(x, y)[k], one.distances(x[k], y[k]), atol=1e-15)
        assert_close(np.array(fits.band(x))[:, k], one.band(x[k]))
    assert "3 fits" in str(fits)


def test_nothing_to_fit():
    assert fit(np.ones((0, 4)), np.ones((0, 4)), axis=1).slope.shape == (0,)
    assert (fit(np.ones((9, 0)), np.ones((9, 0)), axis=1).status == Status.TOO_FEW_POINTS).all()
    for empty in (
        fit_groups([], [], []),
        fit_groups([], [], np.array([], int), errors="jackknife"),
        fit_groups([1, 2], [1, 2], [None, None]),
        fit_rolling([], [], 3),
        fastperp.fit_robust([], [], by=[]),
    ):
        assert len(empty) == len(empty.to_pandas()) == 0
        assert "0 fits" in str(empty)
