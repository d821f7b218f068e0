"""Theil–Sen and Passing–Bablok, against listing all the pairs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import fastperp
from fastperp import FitError, Status, fit_passing_bablok, fit_theil_sen


@st.composite
def tied_points(draw):
    """Short and long series, since each has its own way to select, with few or many ties."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.integers(5, 60) | st.integers(380, 700))
    levels = draw(st.sampled_from([1, 3, 20, 2**30]))
    x = rng.normal(size=n)
    y = draw(st.sampled_from([-2, 0.1, 1])) * x + rng.standard_t(2, n)
    x[:2] = -3, 3
    return np.round(x * levels), np.round(y * levels)


def list_differences(x, y):
    i, j = np.triu_indices(len(x), 1)
    return x[j] - x[i], y[j] - y[i]


@given(tied_points())
def test_theil_sen_is_scipys(points):
    x, y = points
    line = fit_theil_sen(x, y)
    expected = stats.theilslopes(y, x, method="joint")
    assert line.slope == pytest.approx(expected.slope, rel=1e-14)
    assert line.intercept == pytest.approx(expected.intercept, abs=1e-13 * abs(y).max())
    assert line.conf_int().slope == pytest.approx(expected[2:], rel=1e-14, nan_ok=True)
    assert line.tau == pytest.approx(stats.kendalltau(x, y).statistic, rel=1e-12, nan_ok=True)


@given(tied_points())
def test_passing_bablok_is_the_shifted_median(points):
    x, y = points
    dx, dy = list_differences(x, y)
    sign = -1 if np.sum(np.sign(dx) * np.sign(dy)) < 0 else 1
    dy = sign * dy
    with np.errstate(all="ignore"):
        slopes = np.sort((dy / (dx + 0.0))[dx != -dy])
    shifted = np.append(slopes, np.full(len(slopes), np.inf))[np.sum(slopes < -1) :]
    expected = sign * np.median(shifted[: len(slopes)])
    actual = fit_passing_bablok(x, y).slope
    assert actual == (pytest.approx(expected, rel=1e-14) if np.isfinite(expected) else np.inf)


def test_mann_kendall_with_ties():
    y = np.array([3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9.0])
    score = np.sign(list_differences(y, y)[0]).sum()
    ties = np.unique(y, return_counts=True)[1]
    variance = (15 * 14 * 35 - np.sum(ties * (ties - 1) * (2 * ties + 5))) / 18
    expected = 2 * stats.norm.sf((abs(score) - 1) / np.sqrt(variance))
    assert fit_theil_sen(np.arange(15), y).p_value() == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("function", [fit_theil_sen, fit_passing_bablok])
def test_intervals_cover_and_agree_with_tests(function):
    rng = np.random.default_rng(1)
    truth = np.broadcast_to(np.linspace(1, 20, 30), (2000, 30))
    noise = rng.normal(size=(2, *truth.shape))
    fits = function(truth + noise[0] * (function is fit_passing_bablok), truth + noise[1], axis=1)
    low, high = fits.conf_int().slope
    covers = (low <= 1) & (high >= 1)
    assert 0.93 < covers.mean() < 0.975
    assert np.array_equal(covers, fits.p_value(slope=1) >= 0.05)


def test_pure_noise_is_significant_one_time_in_twenty():
    noise = np.random.default_rng(2).normal(size=(25, 6000)).round(1)
    assert 0.035 < np.mean(fit_theil_sen(np.arange(25), noise, axis=0).p_value() < 0.05) < 0.06


def test_a_long_series_with_heavy_ties():
    rng = np.random.default_rng(3)
    x = rng.integers(0, 5, 200_000)
    assert fit_theil_sen(x, 2 * x + rng.integers(-1, 2, x.size)).slope == 2


def test_large_offsets_lose_nothing():
    ticks = np.arange(50) * 3
    y = np.random.default_rng(4).normal(size=50)
    assert fit_theil_sen(ticks + 2**62, y).slope == fit_theil_sen(ticks, y).slope


def test_what_has_no_meaning_is_nan_or_rejected():
    x = np.arange(8.0)
    line = fit_theil_sen(x, x**2)
    assert np.isnan([line.slope_se, line.intercept_se, line.r, line.chi2]).all()
    with pytest.raises(TypeError, match="sigma"):
        fit_theil_sen(x, x, sigma=x)
    with pytest.raises(AttributeError, match="fit_theil_sen"):
        _ = fastperp.fit(x, x).tau
    with pytest.raises(FitError, match="no pair"):
        fit_theil_sen(0 * x, x)
    assert fit_passing_bablok(0 * x, x).status is Status.VERTICAL


def test_intervals_ignore_later_changes_to_the_inputs():
    x, y = np.random.default_rng(5).normal(size=(2, 20))
    expected = fit_theil_sen(x, y).conf_int().slope
    line = fit_theil_sen(x, y)
    y[:] = 0
    assert line.conf_int().slope == expected
