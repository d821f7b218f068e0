"""`Window`, and its validation into the form that the kernels take."""

import dataclasses
import datetime
import math
import numbers
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from .._optional import ThirdParty
from .columns import Array, Column, convert_column, fill_masked
from .containers import NULLABLE_INT64
from .options import check_count, check_flag
from .times import (
    TIME_UNITS,
    convert_time,
    convert_to_uniform_ticks,
    get_tick_seconds,
    is_time,
    parse_span,
)

type Span = float | str | datetime.timedelta | np.timedelta64

_INT64_MAX = 2**63 - 1
_MAX_POINT_COUNT = 2**53
# The relative rounding error of positions that were accumulated from float steps.
_MAX_RELATIVE_DRIFT = 2.0**-40


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Window:
    """Which points make each point's fit, for the `window` keyword.

    Windows are aligned as in pandas. Give either `size` or `halflife`.

    Parameters
    ----------
    size : int, float, timedelta or str
        A count of points or, with `on`, a span of it. Text is read as in pandas, such as ``"3h"``.
    on : array_like
        Each point's position or time. It must be sorted, or with `by`, sorted within each label.
    center : bool
        Centre each window on its point, rather than end it there.
    min_points : int
        The fewest points that give a line: by default the count, and otherwise 2.
    halflife : float, timedelta or str
        In place of `size`: use all earlier points, with weights that halve over this many points
        or, with `on`, over this span.

    Examples
    --------
    >>> import fastperp
    >>> window = fastperp.Window(2.5, on=[0, 1, 2, 10])
    >>> fastperp.fit([0, 1, 2, 3], [1, 3, 5, 0], window=window).n.tolist()
    [1, 2, 3, 1]
    """

    size: Span | None = None
    _: dataclasses.KW_ONLY
    on: object = None
    center: bool = False
    min_points: int | None = None
    halflife: Span | None = None

    def __post_init__(self) -> None:
        if (self.size is None) == (self.halflife is None):
            raise ValueError("a window needs either a size or a halflife, and not both")
        if check_flag("center", self.center) and self.halflife is not None:
            raise ValueError(
                "center cannot be combined with halflife, which weights only earlier points"
            )
        if self.min_points is not None:
            check_count("min_points", self.min_points, 0)


class WindowOffsets(NamedTuple):
    """Window i holds the points with a position in (position[i] - preceding, position[i] +
    following].

    Float positions were rounded, so a point counts as on a limit if it is within
    `relative_tolerance` times their magnitude, or `max_tolerance`, of it. With `trailing`, a window
    ends at its own point even if later ones have the same position.
    """

    preceding: int
    following: int
    float_preceding: float
    float_following: float
    relative_tolerance: float
    max_tolerance: float
    trailing: bool


class WindowSpec(NamedTuple):
    """A validated window: rolling with `window_offsets`, or exponentially
    weighted with `halflife`.
    """

    window_offsets: WindowOffsets | None
    halflife: float | None  # in points, or in the units of the positions
    positions: Array | None  # int64 ticks or float64, not yet known to be sorted
    has_times: bool = False


def _convert_span(name: str, span: ThirdParty, on: Array, time_unit: str | None) -> Fraction:
    """Convert a length to the units, or the ticks, of `on`."""
    has_times = on.dtype.kind in "mM"
    original = span
    if isinstance(span, str):
        span = parse_span(name, span)
    if is_time(span):
        ticks = np.asarray(convert_time(span))
        if not has_times or ticks.dtype.kind != "m":
            raise TypeError(f"{name}={original!r} does not suit on, which holds {on.dtype}")
        ticks = convert_to_uniform_ticks(name, ticks)
        length = (
            int(ticks.astype(np.int64)) * get_tick_seconds(ticks.dtype) / get_tick_seconds(on.dtype)
        )
    elif not isinstance(span, numbers.Real) or span != span or abs(span) == math.inf:
        raise TypeError(f"{name} must be a finite number or a timedelta, not {original!r}")
    elif not has_times:
        length = Fraction(int(span) if isinstance(span, numbers.Integral) else float(span))
    elif time_unit is None:
        raise TypeError(f"on holds times, so {name} must be a timedelta, or come with a time_unit")
    else:
        length = Fraction(str(span)) * TIME_UNITS[time_unit] / get_tick_seconds(on.dtype)
    if length <= 0:
        raise ValueError(f"{name} must be positive, not {original!r}")
    return min(length, Fraction(2**1000))


def _check_positions(on: Column, length: int) -> Array:
    if on.values.size != length or length not in on.values.shape:
        raise ValueError(
            f"on must have shape ({length},), like the fitted axis, not {on.values.shape}"
        )
    values = on.values.reshape(-1)
    if values.dtype.kind not in "iu" or on.mask is not None:
        missing = ~np.isfinite(values) | (False if on.mask is None else on.mask.reshape(-1))
        if missing.any():
            raise ValueError(f"on[{missing.argmax()}] is missing or infinite")
    return values.view(np.int64) if values.dtype == NULLABLE_INT64 else values


def _convert_positions(values: Array) -> Array:
    """Return float64 or int64 values that have the same differences."""
    if values.dtype.kind == "f":
        return np.ascontiguousarray(values, np.float64)
    if values.dtype.kind == "u" and values.itemsize == 8:
        values = values ^ np.uint64(1 << 63)
    in_place = values.itemsize == 8 and values.dtype.isnative
    return np.ascontiguousarray(values.view(np.int64) if in_place else values, np.int64)


def _make_count_offsets(size: int, center: bool, length: int) -> WindowOffsets:
    following = (size - 1) // 2 if center else 0
    return WindowOffsets(
        preceding=min(size - following, length),
        following=min(following, length),
        float_preceding=0.0,
        float_following=0.0,
        relative_tolerance=0.0,
        max_tolerance=0.0,
        trailing=not center,
    )


def _make_span_offsets(span: Fraction, center: bool, on: Array) -> WindowOffsets:
    following = span / 2 if center else Fraction(0)
    preceding = span - following
    relative_tolerance = max_tolerance = 0.0
    if on.dtype.kind == "f" and len(on):
        # Decimal steps are not exact, and the edge of a window must not fall between roundings.
        ulp = 2 * float(max(np.finfo(on.dtype).eps, np.finfo(float).eps))
        low, high = float(on.min()), float(on.max())
        size = max(-low, high)
        relative_tolerance = max(ulp, min(_MAX_RELATIVE_DRIFT, 1e-9 * float(span) / (size or 1)))
        max_tolerance = min((high - low) / len(on), float(span)) / 4
    return WindowOffsets(
        preceding=min(math.ceil(preceding), _INT64_MAX),
        following=min(math.floor(following), _INT64_MAX),
        float_preceding=float(preceding),
        float_following=float(following),
        relative_tolerance=relative_tolerance,
        max_tolerance=max_tolerance,
        trailing=not center,
    )


def get_min_points(window: Window) -> float:
    """Return the minimum number of points for which a window gives a line."""
    minimum = window.min_points
    if minimum is None and window.on is None and isinstance(window.size, numbers.Integral):
        minimum = int(window.size)
    return float(min(max(minimum or 0, 2), _MAX_POINT_COUNT))


def read_positions(on: ThirdParty) -> Column:
    column = convert_column("on", on, "s")
    if column.has_times or column.factor[0] == 1.0:
        return column
    return Column(fill_masked(column), labels=column.labels)  # decimals in fixed point


def check_window(
    window: Window, on: Column | None, length: int, time_unit: str | None
) -> WindowSpec:
    """Validate the window for series of this length."""
    name, span = (
        ("window", window.size) if window.halflife is None else ("halflife", window.halflife)
    )
    if on is not None:
        values = _check_positions(on, length)
        extent = _convert_span(name, span, values, time_unit)
        positions = _convert_positions(values)
        if window.halflife is not None:
            return WindowSpec(None, float(extent), positions, on.has_times)
        window_offsets = _make_span_offsets(extent, bool(window.center), values)
        return WindowSpec(window_offsets, None, positions, on.has_times)
    if isinstance(span, str) or is_time(span) or (name == "window" and isinstance(span, float)):
        raise TypeError(f"{name}={span!r} is a span, which needs on=; a count must be an int")
    if window.halflife is not None:
        return WindowSpec(None, float(_convert_span(name, span, np.empty(0), None)), None)
    size = check_count("window", span, 2)
    if (window.min_points or 0) > size:
        raise ValueError(f"min_points={window.min_points} is more than the window of {size} holds")
    return WindowSpec(_make_count_offsets(size, bool(window.center), length), None, None)
