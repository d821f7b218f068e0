"""One input, checked to hold real numbers, times or flags."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._optional import ThirdParty, get_library
from .alignment import AxisLabels
from .containers import MAX_EXACT_INTEGER, NULLABLE_INT64, is_missing, read_container
from .objects import convert_objects, get_calendar_unit
from .times import convert_to_uniform_ticks, get_tick_factor, split_fraction
from .units import DURATIONS, reject_unit

Array = NDArray[ThirdParty]  # of any dtype
Floats = NDArray[np.float64]

MAX_COPY_SIZE = 1 << 15  # up to this size, a copy is faster than the general path

_OTHER_KINDS = {"c": "complex numbers", "U": "text", "S": "text", "T": "text"}


class Column(NamedTuple):
    """The `Contents` of an input. If they are times, each tick is `factor` long."""

    values: Array
    mask: NDArray[np.bool_] | None = None
    factor: tuple[float, float] = (1.0, 0.0)
    unit: ThirdParty = None
    labels: AxisLabels = ()

    @property
    def has_times(self) -> bool:
        return self.values.dtype.kind in "mM" and self.values.dtype != NULLABLE_INT64


def convert_column(name: str, value: ThirdParty, time_unit: str | None) -> Column:
    """Check that an input holds real numbers or times."""
    if type(value) is np.ndarray and value.dtype.char in "dflq":
        return Column(value)
    contents = read_container(name, value)
    values: Array = contents.values
    factor: Fraction | int = 1
    if values.dtype.kind == "O":
        if contents.mask is not None:
            values = np.where(contents.mask, np.array(None), values)
        values, factor = convert_objects(name, values)
    if values.itemsize > 8 and not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder())
    column = Column(values, contents.mask, split_fraction(factor), contents.unit, contents.labels)
    if column.has_times:
        if time_unit is None:
            raise TypeError(
                f"{name} holds times, so the slope needs a unit: pass time_unit='s' for a slope"
                " per second, time_unit='D' for one per day, and so on"
            )
        values = convert_to_uniform_ticks(name, values)
        unit = get_calendar_unit(name, contents.values) if values.dtype.kind == "M" else DURATIONS
        return column._replace(
            values=values, factor=get_tick_factor(values.dtype, time_unit, unit), unit=unit
        )
    if values.dtype.kind not in "fiubm":
        data_type = _OTHER_KINDS.get(values.dtype.kind, values.dtype)
        raise TypeError(f"{name} must hold real numbers, not {data_type}")
    return column


def convert_to_floats(values: Array, tick: float = 1.0) -> Floats:
    """Return float64 values. Times are multiplied by `tick`, and NaT becomes NaN."""
    if values.dtype.kind in "mM":
        return np.where(np.isnat(values), np.nan, values.astype(np.int64) * tick)
    return values.astype(np.float64, copy=False)


def fill_masked(column: Column) -> Floats:
    """Return float64 values, with NaN for those that are masked or missing."""
    floats = convert_to_floats(column.values, column.factor[0])
    return floats if column.mask is None else np.where(column.mask, np.nan, floats)


def convert_numbers(name: str, value: ThirdParty) -> Column:
    """Validate an argument of unitless numbers, such as a slope. Masked values become NaN."""
    column = convert_column(name, value, None)
    reject_unit(name, column.unit)
    return Column(fill_masked(column), labels=column.labels)


def convert_flags(name: str, value: ThirdParty) -> Column:
    """Check that an input holds booleans."""
    contents = read_container(name, value)
    values = contents.values
    if values.dtype.kind == "O" and any(map(is_missing, values.flat)):
        raise ValueError(f"{name} has nulls: fill them with True or False")
    if values.dtype.kind != "b" and values.size:
        raise TypeError(f"{name} must hold booleans, not {values.dtype}")
    return Column(values.astype(bool, copy=False), contents.mask, labels=contents.labels)


def has_low_word(dtype: np.dtype) -> bool:
    """Return whether the dtype holds values that float64 cannot represent."""
    return dtype.itemsize > (8 if dtype.kind == "f" else 4)


def narrow_small_integers(values: Array) -> Array:
    """Convert a small array of 64-bit integers to float64, if that is exact."""
    if values.dtype.kind not in "iu" or values.itemsize < 8 or values.size > MAX_COPY_SIZE:
        return values
    floats = values.astype(np.float64)
    return floats if np.vdot(floats, floats) < MAX_EXACT_INTEGER**2 else values


def get_contiguous_floats(values: Array) -> Floats | None:
    """Return contiguous float64 values, or None if that needs a large or inexact copy."""
    if values.dtype == np.float64 and values.flags.c_contiguous:
        return values
    values = narrow_small_integers(values)
    if values.size > MAX_COPY_SIZE or has_low_word(values.dtype):
        return None
    return np.asarray(values, np.float64, order="C")


def _get_unlabeled_array(value: ThirdParty) -> Array | None:
    """Return the values of a container with no mask or unit, or else None."""
    if type(value) is np.ndarray:
        return value
    library = get_library(value)
    if library == "pandas" and isinstance(getattr(value, "dtype", None), np.dtype):
        return value.to_numpy()
    if library == "polars" and str(getattr(value, "dtype", "")) == "Float64":
        is_copied = value.has_nulls() or value.n_chunks() > 1
        return None if is_copied and len(value) > MAX_COPY_SIZE else value.to_numpy()
    if (
        type(value) is list
        and len(value) <= MAX_COPY_SIZE
        and set(map(type, value)) <= {int, float}
    ):
        return read_container("a list", value).values
    return None


def get_fast_path_arrays(inputs: Sequence[ThirdParty]) -> list[Floats]:
    """Return x, y and any weights as contiguous 1-D float64 arrays, or [] if that is costly."""
    arrays: list[Floats] = []
    index = None
    for value in inputs:
        if type(value) in (int, float) and len(arrays) == 2 and len(arrays[0]) <= MAX_COPY_SIZE:
            value = np.full(len(arrays[0]), value)
        values = _get_unlabeled_array(value)
        if values is None or values.ndim != 1 or values.dtype.kind not in "fiub":
            return []
        if values is not value and hasattr(getattr(value, "index", None), "equals"):
            if not (index is None or value.index is index or value.index.equals(index)):
                return []
            index = value.index
        floats = get_contiguous_floats(values)
        if floats is None:
            return []
        arrays.append(floats)
    return arrays


type Ints = NDArray[np.int64]
