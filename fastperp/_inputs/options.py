"""Checks of the keywords that are not data."""

import numbers
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from .times import TIME_UNITS

NAN_POLICIES = ("raise", "omit", "propagate")


class InputOptions(NamedTuple):
    """How to read the data."""

    nan_policy: str
    time_unit: str | None
    threads: int | None


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_count(name: str, value: object, minimum: int) -> int:
    if type(value) is int:
        count = value
    elif isinstance(value, numbers.Integral) and not isinstance(value, bool | np.timedelta64):
        count = int(value)
    else:
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if count < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return count


def check_input_options(nan_policy: object, time_unit: object, threads: object) -> InputOptions:
    return InputOptions(
        check_choice("nan_policy", nan_policy, NAN_POLICIES),
        None if time_unit is None else check_choice("time_unit", time_unit, TIME_UNITS),
        None if threads is None else check_count("threads", threads, 1),
    )


def check_level(level: object) -> float:
    if not (isinstance(level, float | numbers.Real) and 0 < float(level) < 1):
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    return float(level)
