"""Finding the first invalid value, after a kernel has flagged the input."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .columns import Floats, convert_to_floats
from .objects import format_index
from .points import Points, get_input_axes

Flags = NDArray[np.bool_]

_CHUNK = 1 << 15
MAX_SIGMA_RATIO = 1e60  # beyond this ratio, the sums of the low-weight points can underflow


class BadValueError(ValueError):
    """An input holds a value that cannot be used.

    Attributes
    ----------
    name : str
        The argument that holds it, such as ``"sigma"``.
    index : tuple of int
        Its index in that argument.
    problem : str
        What is wrong with it.
    """

    def __init__(self, name: str, index: tuple[int, ...], problem: str) -> None:
        super().__init__(name, index, problem)
        self.name = name
        self.index = index
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.name}{format_index(self.index)} {self.problem}"


class _Chunk(NamedTuple):
    position: int  # in C order
    values: dict[str, Floats]
    used: Flags  # the points that are not left out


class _Violation(NamedTuple):
    name: str
    where: Flags
    rule: str


def _find_violations(values: dict[str, Floats], positive: tuple[str, ...]) -> Iterator[_Violation]:
    for name in positive:
        yield _Violation(name, values[name] <= 0, "a sigma that is estimated needs positive values")
    if "sigma" in values:
        yield _Violation("sigma", values["sigma"] <= 0, "sigma must be positive")
    if "weights" in values:
        yield _Violation("weights", values["weights"] < 0, "weights must not be negative")
    if "sigma_x" in values:
        for name in ("sigma_x", "sigma_y"):
            yield _Violation(name, values[name] < 0, f"{name} must not be negative")
        both = (values["sigma_x"] == 0) & (values["sigma_y"] == 0)
        yield _Violation("sigma_y", both, "sigma_x and sigma_y must not both be 0")
    if "rho" in values:
        yield _Violation("rho", abs(values["rho"]) > 1, "rho must be between -1 and 1")


def _iterate_chunks(points: Points) -> Iterator[_Chunk]:
    columns = points.columns
    arrays = [column.values for column in columns.values()]
    arrays += [column.mask for column in columns.values() if column.mask is not None]
    position = 0
    iterator = np.nditer(
        arrays, ["buffered", "external_loop", "zerosize_ok"], order="C", buffersize=_CHUNK
    )
    for parts in iterator:
        values = dict(zip(columns, map(convert_to_floats, parts), strict=False))
        used = np.ones(len(parts[0]), bool)
        for mask in parts[len(columns) :]:
            used &= ~mask
        for name in values.keys() & {"where", "weights"}:
            used &= values[name] != 0
        yield _Chunk(position, values, used)
        position += used.size


def _make_error(points: Points, name: str, position: int, problem: str) -> BadValueError:
    """Return the error for a point, with its value's index in the original argument."""
    if points.row_offsets is not None and points.ranks[name]:
        row = int(points.row_offsets.searchsorted(position, "right")) - 1
        return BadValueError(name, (row, position - int(points.row_offsets[row])), problem)
    sizes = points.columns[name].values.shape
    coordinates = np.unravel_index(position, points.shape)
    index = [int(coordinate) % size for coordinate, size in zip(coordinates, sizes, strict=True)]
    item = get_input_axes(points.ranks[name], len(index), points.axes)
    return BadValueError(name, tuple(index[axis] for axis in item), problem)


def check_values(points: Points, positive: tuple[str, ...] = ()) -> None:
    """Raise for the first point that breaks a rule. NaN does so only under nan_policy='raise'.

    The inputs named in `positive` must be so.
    """
    strict = points.input_options.nan_policy == "raise"
    if not (strict or positive) and points.columns.keys() <= {"x", "y", "where"}:
        return
    for position, values, used in _iterate_chunks(points):
        result = [
            violation for violation in _find_violations(values, positive) if violation.where.any()
        ]
        if not (strict or result):
            continue
        finite = {name: np.isfinite(column) for name, column in values.items()}
        complete = used & np.logical_and.reduce(list(finite.values()))
        result = [violation._replace(where=violation.where & complete) for violation in result]
        if strict:
            advice = "pass nan_policy='omit' to leave out missing and infinite values"
            result += [_Violation(name, used & ~flags, advice) for name, flags in finite.items()]
        if result := [violation for violation in result if violation.where.any()]:
            name, where, rule = min(result, key=lambda violation: int(violation.where.argmax()))
            at = int(where.argmax())
            value = f"{values[name][at]:g}".replace("nan", "NaN")
            raise _make_error(points, name, position + at, f"is {value}: {rule}")


def check_weight_range(points: Points) -> None:
    """Raise if the weights span so wide a range that the weighted sums underflow."""
    for name in points.columns.keys() & {"sigma", "weights"}:
        values = convert_to_floats(points.columns[name].values)
        is_usable = (values > 0) & (values < np.inf)
        minimum = float(values.min(initial=np.inf, where=is_usable))
        maximum = float(values.max(initial=0, where=is_usable))
        limit = MAX_SIGMA_RATIO if name == "sigma" else MAX_SIGMA_RATIO**2
        if maximum > minimum * limit:
            raise ValueError(
                f"max({name}) / min({name}) must not exceed {limit:g}, or the weighted sums"
                f" underflow; got min({name})={minimum:g} and max({name})={maximum:g}. Use"
                " through_origin=True to constrain the line, or where= to exclude points."
            )


class Validator:
    """Searches the input for an invalid value, at most once, when a kernel has flagged one."""

    def __init__(self, points: Points, is_validated: bool = False) -> None:
        self.points = points
        self._is_validated = is_validated

    def validate_if(self, is_flagged: bool) -> None:
        if is_flagged and not self._is_validated:
            check_values(self.points)
            check_weight_range(self.points)
            self._is_validated = True
