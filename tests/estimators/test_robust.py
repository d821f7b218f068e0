"""Robust fits."""

import numpy as np
import pytest
import statsmodels.api as sm
from helpers import X, Y, assert_close, assert_fits_close, interval_contains, make_points

from fastperp import FitError, Status, fit, fit_robust


@pytest.mark.parametrize("n", [100, 3000])
@pytest.mark.parametrize(
    ("centre", "spread"),
    [((20, -30), 1), ((10, -10), 0.01), ((0, 30), 0.5), ((-9999, -9999), 0), ((1e300, 0), 0)],
)
def test_a_distant_cluster_of_two_fifths(n, centre, spread):
    x, y, _ = make_points(1, (50, n), noise=0.15)
    outlier_count, rng = 2 * n // 5, np.random.default_rng(2)
    clean = fit(x[:, outlier_count:], y[:, outlier_count:], axis=1)
    x[:, :outlier_count], y[:, :outlier_count] = (
        c + spread * rng.normal(size=(50, outlier_count)) for c in centre
    )
    fits = fit_robust(x, y, axis=1)
    assert (abs(fits.slope - clean.slope) < 2 * clean.slope_se).all()
    assert not fits.point_weights[:, :outlier_count].any()
    assert_close(np.median(fits.scale), 0.18, 0.15)


def test_fill_values_among_few_points():
    x, y, _ = make_points(1, (1000, 30), noise=0.15)
    x[:, :12] = y[:, :12] = -9999
    assert fit_robust(x, y, axis=1).point_weights[:, :12].any(axis=1).mean() < 0.02


@pytest.mark.parametrize("loss", ["tukey", "huber"])
@pytest.mark.parametrize("n", [15, 200])
def test_efficiency_on_clean_data(loss, n):
    t, dx, dy = np.random.default_rng(3).normal(size=(3, 4000, n))
    x, y = t + 0.1 * dx, 2 * t + 0.1 * dy
    fits = fit_robust(x, y, axis=1, loss=loss)
    assert np.mean((fit(x, y, axis=1).slope - 2) ** 2) > 0.9 * np.mean((fits.slope - 2) ** 2)
    assert_close(np.median(fits.scale), 0.1, 0.03)


def test_good_points_far_along_the_line_are_kept():
    rng = np.random.default_rng(4)
    t = np.append(rng.normal(size=95), rng.uniform(1e3, 1e4, 5))
    line = fit_robust(t + 0.1 * rng.normal(size=100), 2 * t + 0.1 * rng.normal(size=100))
    assert line.point_weights[95:].min() > 0.5


def test_a_lesser_level_of_two_is_kept():
    dx, dy = np.random.default_rng(9).normal(0, 0.05, (2, 2000, 100))
    t = np.arange(100) < 70
    assert_close(fit_robust(t + dx, 2 * t + dy, axis=1).slope, 2, 0.1)


@pytest.mark.parametrize("loss", ["tukey", "huber"])
def test_the_estimating_equations_hold(loss):
    x, y, s = make_points(5, 300_000)
    y[::10] += 3
    line = fit_robust(x, y, sigma=s, loss=loss)
    u = abs(line.distances(x, y)) / s / line.scale
    weights = (
        np.minimum(1.345 / u, 1) if loss == "huber" else np.maximum(1 - (u / 4.685) ** 2, 0) ** 2
    )
    assert_close(line.point_weights, weights, 0, 1e-8)
    assert_close(line.slope, fit(x, y, weights=line.point_weights / s**2).slope, 1e-13)


@pytest.mark.parametrize("loss", ["tukey", "huber"])
@pytest.mark.parametrize(("slope", "n"), [(2, 11), (0.1, 1001), (0, 101)])
def test_most_points_exactly_on_a_line(loss, slope, n):
    x = np.arange(n) * 0.7
    y = slope * x + 1
    y[1::2] += np.random.default_rng(6).normal(size=n // 2)
    line = fit_robust(x, y, loss=loss)
    assert_close(
        [line.slope, line.intercept, line.scale, line.slope_se], [slope, 1, 0, 0], atol=1e-12
    )
    assert (line.point_weights > 0.5).tolist() == (np.arange(n) % 2 == 0).tolist()


@pytest.mark.parametrize(("offset", "size"), [(1.7e9, 1), (0, 1e170), (0, 1e-170)])
def test_offsets_magnitudes_and_swapping(offset, size):
    x, y, _ = make_points(7, 200)
    x, y[:30] = x + offset - offset, 40
    line, moved = fit_robust(x, y), fit_robust((x + offset) * size, y * size)
    assert_close(
        [moved.slope, moved.slope_se, moved.scale / size],
        [line.slope, line.slope_se, line.scale],
        1e-8,
    )
    assert_fits_close(line.swapped(), fit_robust(y, x), 1e-8)


@pytest.mark.parametrize("shuffle", [False, True])
def test_axes_groups_and_gaps(shuffle):
    x, y, s = make_points(8, (3000, 3))
    y[::9], x[5::50, 1] = 30, np.nan
    singles = [fit_robust(x[:, k], y[:, k], sigma=s[:, k], nan_policy="omit") for k in range(3)]
    along = fit_robust(x, y, sigma=s, axis=0, nan_policy="omit")
    arrays = [a if shuffle else a.T for a in (x, y, np.broadcast_to([5, 7, 9], x.shape), s)]
    grouped = fit_robust(*arrays[:2], by=arrays[2], sigma=arrays[3], nan_policy="omit")
    assert_close(
        grouped.point_weights if shuffle else grouped.point_weights.T, along.point_weights, 0, 1e-8
    )
    for fits in (along, grouped):
        for actual, expected in zip(fits, singles, strict=True):
            assert_fits_close(actual, expected, 1e-8)
            assert_close(actual.point_weights, expected.point_weights, 0, 1e-8)
    assert not along.point_weights[5::50, 1].any()


def test_degenerate_series():
    x = [[3] * 5, [1] * 5, [np.nan, *X[1:]], [0, 0, 0, 1, 2]]
    y = [Y, [1] * 5, Y, [0, 0, 0, 2, 4]]
    fits = fit_robust(x, y, axis=1, nan_policy="propagate")
    assert fits.status.tolist() == [
        Status.VERTICAL,
        Status.NO_DIRECTION,
        Status.NOT_FINITE,
        Status.OK,
    ]
    two = fit_robust([0, 1], [1, 3])
    assert_close([fits.slope[3], two.slope, two.slope_se], [2, 2, np.nan])
    with pytest.raises(FitError, match="at least two"):
        fit_robust([1], [1])
    with pytest.raises(ValueError, match="loss must be"):
        fit_robust(X, Y, loss="l1")
    assert not hasattr(fit(X, Y), "scale")


def make_clean_data(kind, trials=3000):
    """Points with no outlier, and their true slope."""
    rng = np.random.default_rng(11)

    def noise(like, size):
        return size * rng.normal(size=(trials, like.shape[-1]))

    if isinstance(kind, int):
        t = rng.uniform(0, 10, (trials, kind))
        return t + noise(t, 0.1), 2 * t + noise(t, 0.1), 2
    if kind == "rounded":
        t = rng.uniform(0, 20, (trials, 100))
        return np.round(t + noise(t, 0.3)), np.round(1.05 * t + noise(t, 0.3)), 1.05
    if kind == "staircase":
        t = np.arange(20.0)
        return t, np.round(0.08 * t + rng.uniform(size=(trials, 1)) + noise(t, 0.2)), 0.08
    if kind == "two levels":
        t = np.repeat([0.0, 1], [10, 3])
        return t + noise(t, 0.05), 2 * t + noise(t, 0.05), 2
    t = np.r_[[0.0] * 12, 1:11] if kind == "blanks" else np.repeat(np.arange(5.0), 4)
    return t, np.round(t / 2 + noise(t, 0.1), 2), 0.5


@pytest.mark.parametrize("loss", ["tukey", "huber"])
@pytest.mark.parametrize(
    "kind", [4, 5, 6, 9, "rounded", "staircase", "two levels", "blanks", "replicates"]
)
def test_clean_data_give_the_plain_line_and_valid_intervals(kind, loss):
    x, y, slope = make_clean_data(kind)
    fits, ordinary = fit_robust(x, y, axis=1, loss=loss), fit(x, y, axis=1)
    assert interval_contains(fits, slope).mean() > (0.9 if kind == "rounded" else 0.92)
    assert np.mean(abs(fits.slope - ordinary.slope) <= 2 * ordinary.slope_se) > 0.99
    assert_close(np.nanmedian(fits.slope_se / ordinary.slope_se), 1, 0.15)


@pytest.mark.parametrize("loss", ["tukey", "huber"])
def test_hard_cases(loss):
    def robust(x, y):
        return fit_robust(x, y, loss=loss)

    staircase = robust(np.arange(20), np.round(0.08 * np.arange(20)))
    assert_close([staircase.slope, staircase.slope_se], [0.083, 0.012], 0.1)
    assert_close(robust([0.28, 3.66, 7.04, 9.34], [0.07, 6.54, 13.06, 20.12]).slope, 2.18, 0.01)
    assert_close(robust(np.arange(12), [*range(3, 25, 2), 700]).slope, 2, 1e-9)
    assert robust(*np.mgrid[:20, :40]).status is Status.VERTICAL


@pytest.mark.parametrize("n", [30, 2000])
def test_the_order_of_the_points_changes_nothing(n):
    x, y, s = make_points(12, (40, n))
    y[:, : 3 * n // 10] += np.random.default_rng(0).normal(2, 1, (40, 3 * n // 10))
    order = np.random.default_rng(1).permutation(n)
    shuffled = fit_robust(x[:, order], y[:, order], sigma=s[:, order], axis=1)
    assert_fits_close(shuffled, fit_robust(x, y, sigma=s, axis=1), 1e-8)


@pytest.mark.parametrize(("loss", "norm"), [("tukey", "TukeyBiweight"), ("huber", "HuberT")])
def test_least_squares_agrees_with_statsmodels(loss, norm):
    nile = sm.datasets.nile.load_pandas().data
    rng = np.random.default_rng(13)
    t = rng.uniform(0, 10, 300)
    spiked = 2 * t + rng.normal(size=300) + 15 * (rng.random(300) < 0.1)
    for x, y in [(nile.year, nile.volume), (t, spiked)]:
        line = fit_robust(x, y, method="ols", loss=loss)
        expected = sm.RLM(
            np.array(y), sm.add_constant(np.array(x)), getattr(sm.robust.norms, norm)()
        ).fit()
        assert abs(line.slope - expected.params[1]) < 0.2 * expected.bse[1]
        assert_close(line.slope_se, expected.bse[1], 0.1)
    with pytest.raises(ValueError, match=r"call the function with \(y, x\)"):
        line.swapped()


@pytest.mark.parametrize("method", ["perpendicular", "ols"])
def test_through_the_origin(method):
    rng = np.random.default_rng(14)
    t = rng.uniform(1, 10, (2000, 30))
    x = t + (method != "ols") * rng.normal(0, 0.1, t.shape)
    y = 2 * t + rng.normal(0, 0.1, t.shape)
    y[:, :6] += 5
    fits = fit_robust(x, y, axis=1, method=method, through_origin=True)
    assert not fits.intercept.any()
    assert not fits.point_weights[:, :6].any()
    assert_close(interval_contains(fits, 2).mean(), 0.95, 0, 0.02)
