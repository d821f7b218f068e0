"""What the pictures hold."""

import matplotlib
import numpy as np
import pytest
from helpers import S, X, Y, assert_close, make_points
from matplotlib import pyplot

import fastperp

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def get_legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_points_bars_line_band_and_equation():
    line = fastperp.fit(X, Y, method="ols")
    ax = line.plot(X, Y, sigma=S)
    assert get_legend(ax) == ["y = (1.29 ± 0.65) x + 3.86", "95% confidence band"]
    assert (ax.containers[0].has_xerr, ax.containers[0].has_yerr) == (False, True)
    assert_close(ax.lines[-1].get_ydata(), line.predict(ax.lines[-1].get_xdata()))
    assert line.plot(X, Y, ax) is ax


def test_many_points_become_a_density():
    x, y, _ = make_points(1, 50_000)
    x[0] = np.nan
    ax = fastperp.fit(x, y, nan_policy="omit").plot(x, y)
    assert ax.images[0].get_array().sum() == 49_999


@pytest.mark.parametrize("order", [np.arange(11), np.random.default_rng(0).permutation(11)])
def test_a_panel_for_each_group(order):
    x, y, by = (
        np.r_[X, [3] * 5, 1][order],
        np.r_[Y, Y, 1][order],
        np.repeat(["a", "$b", "c"], [5, 5, 1])[order],
    )
    fits = fastperp.fit_groups(x, y, by)
    axes = fits.plot(x, y, by=by)
    assert [(ax.get_title(), len(ax.lines[0].get_xdata())) for ax in axes] == [
        ("$b", 5),
        ("a", 5),
        ("c", 1),
    ]
    assert get_legend(axes[0]) == ["x = 3"]
    axes[0].figure.canvas.draw()
    with pytest.raises(ValueError, match="by="):
        fits.plot(x, y)


def test_fits_along_an_axis_against_dates():
    days, y = X.astype("M8[D]"), np.stack([Y, 2 * Y], axis=1)
    axes = fastperp.fit(days, y, axis=0, time_unit="D").plot(days, y)
    assert_close(axes[1].lines[0].get_ydata().astype(float), 2 * Y)
    assert axes[1].xaxis.get_major_formatter()(2, 0) == "1970-01-03"
