"""Converting arrays of Python objects to numbers or times, without silent loss of precision."""

import contextlib
import decimal
import math
import numbers
import reprlib
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .containers import NULLABLE_INT64, is_missing
from .times import convert_time, get_calendar, is_time
from .units import DATES

_REAL_CALENDARS = (None, "standard", "proleptic_gregorian")
_MAX_FLOAT_ERROR = 1e-14  # relative to the range of the values, for a conversion to float64
_MAX_TICK_ERROR = 1e-9  # and for one to 64-bit fixed point, beyond which the input is rejected
_TICK_DIGITS = 18


def format_index(index: Sequence[int | np.integer]) -> str:
    return f"[{', '.join(map(str, index))}]" if len(index) else ""


def _convert_times(name: str, items: list[object]) -> NDArray[Any]:
    times = [convert_time(item) for item in items if item is not None]
    dtypes = {time.dtype for time in times}
    if len({dtype.kind for dtype in dtypes}) > 1:
        raise TypeError(f"{name} mixes dates with durations")
    finest = np.result_type(*dtypes)
    for dtype in (finest, np.dtype(f"{finest.kind}8[us]")):
        with contextlib.suppress(OverflowError):
            converted = np.array([time.astype(dtype) for time in times])
            if len(dtypes) == 1 or all(
                a.astype(b.dtype) == b for a, b in zip(converted, times, strict=True)
            ):
                result = np.full(len(items), "NaT", dtype)
                result[[item is not None for item in items]] = converted
                return result
    raise ValueError(
        f"{name} holds times whose range is too wide for {finest}: give them one resolution"
    )


def _convert_reals(name: str, items: list[Any]) -> tuple[NDArray[Any], Fraction]:
    """Return float64 values, or fixed-point ticks if float64 would round the differences."""
    present = [item for item in items if item is not None]
    if all(abs(item) < 2**63 and item == int(item) for item in present):
        return np.array(
            [None if item is None else int(item) for item in items], NULLABLE_INT64
        ), Fraction(1)
    try:
        floats = np.array(items, np.float64)
    except OverflowError:
        raise ValueError(f"{name} holds a number that is too large for a float") from None
    if np.isinf(floats).any() or all(isinstance(item, float | np.floating) for item in present):
        return floats, Fraction(1)
    exact = [
        None if item is None else Fraction(item.item() if isinstance(item, np.generic) else item)
        for item in items
    ]
    low, high = (extreme(value for value in exact if value is not None) for extreme in (min, max))
    magnitude = max(-low, high)
    if low == high or magnitude * Fraction(np.finfo(float).eps) <= (high - low) * Fraction(
        _MAX_FLOAT_ERROR
    ):
        return floats, Fraction(1)
    tick = Fraction(10) ** (math.floor(math.log10(magnitude)) + 1 - _TICK_DIGITS)
    is_exact = all(value is None or value % tick == 0 for value in exact)
    if not is_exact and tick > (high - low) * Fraction(_MAX_TICK_ERROR):
        raise ValueError(
            f"{name} needs more than {_TICK_DIGITS} significant digits to resolve its"
            " range: subtract an offset"
        )
    return np.array(
        [None if value is None else round(value / tick) for value in exact], NULLABLE_INT64
    ), tick


def convert_objects(name: str, values: NDArray[Any]) -> tuple[NDArray[Any], Fraction]:
    """Return an array of the same shape, and the factor by which to multiply its numbers."""
    items = [None if is_missing(item) else item for item in values.flat]
    present = [item for item in items if item is not None]
    if present and all(map(is_time, present)):
        return _convert_times(name, items).reshape(values.shape), Fraction(1)
    for index, item in enumerate(items):
        if is_time(item) or not isinstance(item, numbers.Real | decimal.Decimal | np.bool_ | None):
            position = format_index(np.unravel_index(index, values.shape))
            raise TypeError(
                f"{name} must hold real numbers, but {name}{position} is {reprlib.repr(item)}, of"
                f" type {type(item).__name__}"
            )
    converted, factor = _convert_reals(name, items)
    return converted.reshape(values.shape), factor


def get_calendar_unit(name: str, values: NDArray[Any]) -> str:
    """Return the unit of dates, which names their calendar unless it is the standard one."""
    items = values.flat if values.dtype.kind == "O" else ()
    calendars = {get_calendar(item) for item in items if is_time(item)}
    units = {
        DATES if calendar in _REAL_CALENDARS else f"{calendar} {DATES}" for calendar in calendars
    }
    if len(units) > 1:
        raise ValueError(f"{name} mixes calendars: {' and '.join(sorted(units))}")
    return units.pop() if units else DATES
