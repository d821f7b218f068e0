"""Draw the manual's pictures: python docs/pictures.py"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fastperp

DOCS = Path(__file__).parent


def panels(count):
    figure = Figure(figsize=(4.2 * count, 3.6), layout="constrained")
    return figure, figure.subplots(1, count)


def engel():
    income, food = np.loadtxt(DOCS / "engel.csv", delimiter=",", skiprows=1, unpack=True)
    lines = {
        "unweighted": fastperp.fit(income, food),
        "sigma in proportion to the value": fastperp.fit(income, food, sigma="proportional"),
    }
    figure, axes = panels(2)
    for ax, most, title in zip(axes, (5100, 700), ("All households", "The poorest"), strict=True):
        shown = income < most
        ends = np.array([350, most])
        ax.plot(income[shown], food[shown], ".", color="grey")
        for (label, line), colour in zip(lines.items(), ("tab:red", "tab:blue"), strict=True):
            ax.plot(ends, line.predict(ends), color=colour, label=label)
        ax.set(title=title, xlabel="income (francs)", ylabel="food (francs)")
    axes[0].legend(fontsize=8)
    return figure


def distances():
    x = np.array([0.5, 2.4, 2.2, 4.4, 4.2, 6.5])
    y = np.array([1.6, 0.9, 3.6, 2.9, 5.6, 5.2])
    figure, axes = panels(2)
    for ax, method in zip(axes, ("ols", "perpendicular"), strict=True):
        line = fastperp.fit(x, y, method=method)
        foot = x if method == "ols" else x + line.distances(x, y) * np.sin(line.angle)
        ax.plot([x, foot], [y, line.predict(foot)], color="tab:red")
        ax.plot([0, 7], line.predict([0, 7]), x, y, "ko")
        ax.set(aspect="equal", ylim=(0, 7), title=f'method="{method}": slope {line.slope:.2f}')
    return figure


def weights():
    x = np.arange(1.0, 9)
    y = x + np.array([0.1, -0.1, 0.1, 0, -0.1, -1.5, -1.2, -3])
    sigma = np.array([0.15] * 5 + [1.2, 1.2, 2])
    figure, axes = panels(2)
    for ax, given, title in zip(axes, (None, sigma), ("Without sigma", "With sigma"), strict=True):
        line = fastperp.fit(x, y, sigma=given)
        ax.errorbar(x, y, sigma, sigma, "ko", ecolor="grey", markersize=4)
        ax.plot([0, 9], line.predict([0, 9]))
        ax.set(ylim=(0, 9), title=f"{title}: slope {line.slope:.2f}")
    return figure


def trend_map():
    years = np.arange(40)
    north, east = np.ogrid[-2:2:60j, -3:3:90j]
    truth = 0.08 * east * np.exp(-(east**2) / 2 - north**2)
    stack = truth * years[:, None, None] + np.random.default_rng(0).normal(0, 0.5, (40, 60, 90))
    trends = fastperp.fit(years, stack, axis=0, method="ols")
    maps = {
        "Slope of a simulated stack": trends.slope,
        "Where p < 0.01": np.where(trends.p_value() < 0.01, trends.slope, np.nan),
    }
    figure, axes = panels(2)
    figure.set_figheight(2.9)
    for ax, (title, values) in zip(axes, maps.items(), strict=True):
        image = ax.imshow(values, cmap="RdBu_r", vmin=-0.06, vmax=0.06)
        ax.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, label="per year")
    return figure


if __name__ == "__main__":
    for draw in (engel, distances, weights, trend_map):
        draw().savefig(DOCS / f"{draw.__name__.replace('_', '-')}.png", dpi=100)
