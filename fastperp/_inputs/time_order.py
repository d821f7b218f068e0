"""The order that errors="ar1" requires of the points."""

import numpy as np

from .arguments import ValidatedData
from .columns import Floats, fill_masked


def _has_both_directions(data: ValidatedData, times: Floats) -> bool:
    """Return whether the times both rise and fall within any series."""
    if data.groups is None and data.offsets is None:
        times = (
            times.reshape(-1)
            if len(data.points.axes) != 1
            else np.moveaxis(times, data.points.axes[0], 0)
        )
        falls = (times < np.fmax.accumulate(times)).any(axis=0)
        return bool((falls & (times > np.fmin.accumulate(times)).any(axis=0)).any())
    if data.groups is not None:
        series = data.groups.codes
        times = np.where(
            series >= data.groups.low,
            np.moveaxis(times, data.points.axes[0], -1).reshape(-1, series.size),
            np.nan,
        )[0]
    else:
        assert data.offsets is not None
        series = np.searchsorted(data.offsets, np.arange(times.size), "right")
    order = np.argsort(series, kind="stable")
    order = order[~np.isnan(times[order])]
    series, steps = series[order], np.diff(times[order])
    is_inside = series[1:] == series[:-1]
    return bool(
        np.intersect1d(
            series[1:][is_inside & (steps > 0)], series[1:][is_inside & (steps < 0)]
        ).size
    )


def check_time_order(data: ValidatedData) -> None:
    """Raise unless consecutive points are consecutive in time, as far as the input shows."""
    points = data.points
    if sum(points.shape[axis] > 1 for axis in points.axes) > 1:
        raise ValueError("errors='ar1' needs the points in one order: fit along a single axis")
    x = points.columns["x"]
    if x.has_times and x.values.size > 1 and _has_both_directions(data, fill_masked(x)):
        raise ValueError(
            "errors='ar1' needs the points in time order, but x is not sorted: sort by x"
        )
