"""Physical units. They are never converted: inputs that must share a unit are checked for it."""

from collections.abc import Mapping
from typing import NamedTuple

from .._optional import ThirdParty

DATES = "dates"
DURATIONS = "durations"

_MEASURED_INPUT = {
    "sigma": "y",
    "weights": "y",
    "sigma_x": "x",
    "sigma_y": "y",
}  # the input whose unit each must have


class Units(NamedTuple):
    """The names of the units of x and y, where they are known."""

    x: str | None = None
    y: str | None = None


def get_unit_name(unit: ThirdParty) -> str | None:
    """Return the name of `unit`, or None for a number without one."""
    name = "" if unit is None else str(unit)
    return None if name in ("", "dimensionless") else name


def check_unit(name: str, unit: ThirdParty, owner: str, expected_unit: str | None) -> None:
    """Raise unless the unit is the expected one or absent. Text is compared only with a unit."""
    actual_unit = get_unit_name(unit)
    if (
        actual_unit is None
        or actual_unit == expected_unit
        or (expected_unit is None and isinstance(unit, str))
    ):
        return
    description = "has no unit" if expected_unit is None else f"is in {expected_unit}"
    raise ValueError(
        f"{name} is in {actual_unit} but {owner} {description}: convert them to the same units"
    )


def reject_unit(name: str, unit: ThirdParty) -> None:
    if get_unit_name(unit) is not None and not isinstance(unit, str):
        raise ValueError(f"{name} must be numbers without a unit, but has the unit {unit}")


def find_common_units(units: Mapping[str, ThirdParty]) -> Units:
    """Return the units of x and y, after checking that their sigmas have the same."""
    result = Units(get_unit_name(units.get("x")), get_unit_name(units.get("y")))
    reject_unit("rho", units.get("rho"))
    for name in _MEASURED_INPUT.keys() & units.keys():
        unit = units[name]
        owner = _MEASURED_INPUT[name]
        if name == "weights" and not isinstance(unit, str | None):
            check_unit("1/sqrt(weights)", unit**-0.5, owner, result.y)
        elif name != "weights" and get_unit_name(unit) != DURATIONS:
            check_unit(name, unit, owner, getattr(result, owner))
    return result


def is_time_unit(unit: str | None) -> bool:
    return unit is not None and (unit == DURATIONS or unit.endswith(DATES))


def choose_default_method(units: Units) -> str:
    """Return the method for `method=None`. A perpendicular fit needs x and y in the same unit."""
    if is_time_unit(units.x):
        return "perpendicular" if is_time_unit(units.y) else "ols"
    if is_time_unit(units.y) or (units.x and units.y and units.x != units.y):
        raise ValueError(
            f"x is in {units.x or 'plain numbers'} and y is in {units.y}, so a perpendicular fit"
            " would depend on the choice of units: pass method='ols' if x is exact, method='deming'"
            " with variance_ratio, or method='perpendicular' to confirm"
        )
    return "perpendicular"
