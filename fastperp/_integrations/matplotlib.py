"""Pictures of fits."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._backend import get_host_backend
from .._core.solve import Status
from .._formatting import format_key, format_number
from .._inputs.columns import Floats, convert_column, fill_masked
from .._inputs.containers import read_container
from .._inputs.dimensions import is_named
from .._inputs.groups import split_key_columns
from .._inputs.metadata import Metadata
from .._inputs.points import expand_array
from .._inputs.times import TIME_UNITS, get_tick_seconds
from .._optional import ThirdParty, import_optional

if TYPE_CHECKING:
    from .._result.fit import Fit

MAX_PANELS = 36
_MAX_ERROR_BARS = 500  # more error bars than this hide the points
_MAX_MARKERS = 20_000  # more points than this are drawn as a density
_MAX_BOOTSTRAP_POINTS = 2000  # the band of a longer rank fit would take too long
_BINS = 250
_LINE_COLOR = "C3"
_POINT_COLOR = "C0"


def _draw_density(ax: ThirdParty, x: Floats, y: Floats) -> None:
    edges: list[float] = []
    cells = np.zeros(len(x), int)
    for values in (y, x):
        low, high = values.min(), values.max()
        low, high = (low, high) if low < high else (low - 0.5, high + 0.5)
        indices = (values - low) * (_BINS / (high - low))
        cells = cells * _BINS + np.minimum(indices, _BINS - 1).astype(int)
        edges = [low, high, *edges]
    counts = np.bincount(cells, minlength=_BINS**2).reshape(_BINS, _BINS)
    colors = import_optional("matplotlib.colors", "plot")
    image = ax.imshow(
        np.ma.masked_equal(counts, 0),
        origin="lower",
        extent=edges,
        aspect="auto",
        cmap="Blues",
        norm=colors.LogNorm(0.2, counts.max()),
        interpolation="nearest",
    )
    image.sticky_edges.x[:] = image.sticky_edges.y[:] = []


def _format_equation(fit: "Fit[float]") -> str:
    if fit.status == Status.VERTICAL:
        return f"x = {fit._get_anchor()[0]:.6g}"
    sign = "−" if fit.intercept < 0 else "+"
    slope = format_number(fit.slope, fit.slope_se * 3, 3).replace("-", "−")
    slope = f"({slope} ± {fit.slope_se:.2g})" if fit.slope_se > 0 else slope
    if not fit.intercept:
        return f"y = {slope} x"
    return f"y = {slope} x {sign} {format_number(abs(fit.intercept), fit.intercept_se * 3, 3)}"


def _draw_prediction_interval(
    ax: ThirdParty, fit: "Fit[float]", grid: Floats, x: Floats, sigma: Floats | None
) -> None:
    """Given sigmas are known only at the points, so the interval is then drawn through those."""
    if fit._metadata.weighted and sigma is not None:
        order = x.argsort()
        grid = x[order]
        low, high = fit.predict_interval(grid, sigma=sigma[order])
    else:
        low, high = fit.predict_interval(grid)
    style = {"color": _LINE_COLOR, "linestyle": "--", "linewidth": 0.8}
    ax.plot(grid, low, label="95% prediction interval", **style)
    ax.plot(grid, high, **style)


def _draw_panel(
    ax: ThirdParty,
    fit: "Fit[float]",
    x: Floats,
    y: Floats,
    x_bars: Floats | None,
    y_bars: Floats | None,
    prediction: bool,
) -> None:
    if len(x) > _MAX_MARKERS:
        _draw_density(ax, x, y)
    elif len(x) > _MAX_ERROR_BARS:
        ax.plot(x, y, ".", color=_POINT_COLOR, markersize=2, alpha=0.5)
    else:
        ax.errorbar(
            x, y, y_bars, x_bars, "o", color=_POINT_COLOR, markersize=3, elinewidth=0.6, alpha=0.8
        )
    if fit.status > Status.VERTICAL or not len(x):
        ax.text(0.5, 0.9, f"no line: {fit.status.name}", ha="center", transform=ax.transAxes)
        return
    if fit.status == Status.VERTICAL:
        ax.axvline(fit._get_anchor()[0], color=_LINE_COLOR, label=_format_equation(fit))
    else:
        limits = ax.get_ylim()  # a steep line or a wide band should not shrink the points
        grid = np.linspace(x.min(), x.max(), 200)
        has_no_band = fit._is_rank_fit() and (fit.n > _MAX_BOOTSTRAP_POINTS or fit.errors == "ar1")
        low, high = (np.nan, np.nan) if has_no_band else fit.band(grid)
        ax.plot(grid, fit.predict(grid), color=_LINE_COLOR, zorder=3, label=_format_equation(fit))
        if np.isfinite(low).all():
            ax.fill_between(
                grid,
                low,
                high,
                color=_LINE_COLOR,
                alpha=0.2,
                linewidth=0,
                label="95% confidence band",
            )
        if prediction:
            _draw_prediction_interval(ax, fit, grid, x, y_bars)
        else:
            ax.set_ylim(limits)
    ax.legend(loc="upper right" if fit.slope < 0 else "upper left", fontsize="small")


def _show_dates(axis: ThirdParty, values: ThirdParty, time_unit: str | None) -> None:
    """Label an axis of numbers in `time_unit` with the dates that they stand for."""
    if time_unit and (dtype := read_container("x", values).values.dtype).kind == "M":
        resolution: ThirdParty = (
            "D" if get_tick_seconds(dtype) >= 86400 or time_unit in "WD" else "s"
        )
        ticks = float(TIME_UNITS[time_unit] / TIME_UNITS[resolution])
        axis.set_major_formatter(lambda at, _: str(np.datetime64(round(at * ticks), resolution)))
        axis.set_tick_params(rotation=20)


def _create_axes(count: int) -> ThirdParty:
    column_count = math.ceil(math.sqrt(count))
    row_count = math.ceil(count / column_count)
    size = (6.4, 4.4) if count == 1 else (3.4 * column_count, 2.7 * row_count)
    figure = import_optional("matplotlib.pyplot", "plot").figure(figsize=size, layout="constrained")
    return np.array([figure.add_subplot(row_count, column_count, k + 1) for k in range(count)])


def _split_series(
    inputs: dict[str, ThirdParty], count: int, metadata: Metadata, rank: int
) -> list[Floats]:
    """Return each input as a matrix, with a row for each fit along an axis, or else one row."""
    columns = []
    for name, value in inputs.items():
        if is_named(value) and set(value.dims) <= set(metadata.dims):
            value = value.expand_dims([dim for dim in metadata.dims if dim not in value.dims])
            value = value.transpose(*metadata.dims)
        column = convert_column(name, np.nan if value is None else value, metadata.time_unit)
        columns.append(fill_masked(column))
    if not (rank and metadata.axes):
        return [values.reshape(1, -1) for values in np.broadcast_arrays(*columns)]
    axes = metadata.axes
    broadcast = np.broadcast_arrays(
        *(expand_array(values, rank + len(axes), axes) for values in columns)
    )
    return [
        np.moveaxis(values, axes, range(-len(axes), 0)).reshape(count, -1) for values in broadcast
    ]


def draw_fit(
    fit: "Fit[Any]",
    metadata: Metadata,
    inputs: dict[str, ThirdParty],
    ax: ThirdParty,
    by: ThirdParty,
    prediction: bool,
) -> ThirdParty:
    x, y, sigma_x, sigma_y = inputs.values()
    if metadata.has_key_axis:
        raise ValueError(
            "plot does not support by with axis: plot the fits of one key, as in fits[0]"
        )
    count = math.prod(fit.shape)
    if not 0 < count <= MAX_PANELS:
        raise ValueError(
            f"a plot holds 1 to {MAX_PANELS} fits, not {count}: pick some, as in fits[:9]"
        )
    group_indices = None
    if fit.shape and not metadata.axes:
        if by is None or metadata.groups is None:
            raise ValueError(
                "pass the points' keys as by=, for fits by group, or plot one fit, fits[i]"
            )
        group_indices = (
            get_host_backend(None)
            .find_group_indices(metadata.groups, split_key_columns(by, x), np.shape(x))
            .ravel()
        )
    series = _split_series(inputs, count, metadata, len(fit.shape))
    axes = _create_axes(count) if ax is None else np.ravel(ax)
    if len(axes) < count:
        raise ValueError(f"ax must hold an Axes for each of the {count} fits")
    for k, index in enumerate(np.ndindex(fit.shape)):
        xs, ys, x_bars, y_bars = (values[k % len(values)] for values in series)
        used = np.isfinite(xs) & np.isfinite(ys)
        if group_indices is not None:
            used &= group_indices == k
        _draw_panel(
            axes[k],
            fit[index] if index else fit,
            xs[used],
            ys[used],
            None if sigma_x is None else x_bars[used],
            None if sigma_y is None else y_bars[used],
            prediction,
        )
        for axis, values in ((axes[k].xaxis, x), (axes[k].yaxis, y)):
            axis.set_label_text(str(getattr(values, "name", None) or ""), parse_math=False)
            _show_dates(axis, values, metadata.time_unit)
        if index:
            label = index if metadata.groups is None else fit.groups[k]
            axes[k].set_title(format_key(label), fontsize="medium", parse_math=False)
    return axes if fit.shape else axes[0]
