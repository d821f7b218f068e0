"""Datetimes and timedeltas, as exact integer counts of ticks."""

import datetime
import functools
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from .._optional import ThirdParty, import_optional

_SECONDS = {"Y": 31557600, "W": 604800, "D": 86400, "h": 3600, "m": 60, "s": 1}
_CALENDAR_DAYS = {"360_day": 360, "noleap": 365, "all_leap": 366}  # by cftime's canonical names
_PARTS = ("ms", "us", "ns", "ps", "fs", "as")
TIME_UNITS = {name: Fraction(seconds) for name, seconds in _SECONDS.items()} | {
    name: Fraction(1, 1000**power) for power, name in enumerate(_PARTS, 1)
}


def convert_to_uniform_ticks(name: str, values: NDArray[ThirdParty]) -> NDArray[ThirdParty]:
    """Return the same times in a resolution whose ticks have equal lengths."""
    if np.datetime_data(values.dtype)[0] not in ("Y", "M", "generic"):
        return values
    if values.dtype.kind == "m" and not np.isnat(values).all():
        raise TypeError(f"{name} is of type {values.dtype}, which has no fixed length in seconds")
    return values.astype(f"{values.dtype.kind}8[D]")


def get_tick_seconds(dtype: np.dtype) -> Fraction:
    unit, count = np.datetime_data(dtype)
    return TIME_UNITS[unit] * count


def split_fraction(value: Fraction | int) -> tuple[float, float]:
    """Return `value` as a double-double."""
    return (1.0, 0.0) if value == 1 else (float(value), float(value - Fraction(float(value))))


def get_year_ratio(unit: str | None) -> Fraction:
    """Return the length of a Julian year in years of the calendar that `unit` names."""
    days = _CALENDAR_DAYS.get((unit or "").partition(" ")[0])
    return TIME_UNITS["Y"] / (days * TIME_UNITS["D"]) if days else Fraction(1)


@functools.cache
def get_tick_factor(dtype: np.dtype, time_unit: str, unit: str) -> tuple[float, float]:
    """Return the length of a tick in `time_unit`, as a double-double."""
    factor = get_tick_seconds(dtype) / TIME_UNITS[time_unit]
    return split_fraction(factor * get_year_ratio(unit) if time_unit == "Y" else factor)


def get_calendar(value: object) -> str | None:
    """Return the calendar of one of cftime's dates, which climate models use."""
    return getattr(value, "calendar", None) if hasattr(value, "has_year_zero") else None


def is_time(value: object) -> bool:
    data_types = datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64
    return isinstance(value, data_types) or get_calendar(value) is not None


def convert_time(value: ThirdParty) -> np.datetime64 | np.timedelta64:
    """Convert a Python or pandas time to a NumPy scalar. A time with a zone becomes UTC."""
    if hasattr(value, "to_numpy"):
        return value.to_numpy()
    if get_calendar(value) is not None:  # as far from 1970 as it is in its own calendar
        epoch = value.replace(year=1970, month=1, day=1, hour=0, minute=0, second=0, microsecond=0)
        return np.datetime64(0, "us") + np.timedelta64(value - epoch)
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return np.timedelta64(value)
    if getattr(value, "tzinfo", None) is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(value)


def parse_span(name: str, text: str) -> np.timedelta64:
    """Parse a span in pandas' notation, such as '3h'."""
    pandas = import_optional("pandas", "pandas")
    try:
        if not any(map(str.isalpha, text)) and ":" not in text:
            raise ValueError("it has no unit")  # pandas would take nanoseconds
        return pandas.Timedelta(text).to_numpy()
    except ValueError as error:
        raise ValueError(f"{name}={text!r} is not a span of time, such as '3h': {error}") from None
