"""Extracting the values of any container, together with their metadata.

A mask, nulls, a unit, axis labels and dimension names are each either preserved or rejected. The
values are not copied if their memory layout allows.
"""

import datetime
import decimal
import numbers
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._optional import ThirdParty, get_library, import_optional
from .alignment import AxisLabels, find_common_labels
from .units import get_unit_name

# Integers with nulls are held as timedeltas, with NaT for null. No real data has this unit.
NULLABLE_INT64 = np.dtype("m8[7as]")
MAX_EXACT_INTEGER = 2.0**53  # a float64 holds every integer below this

_HOST_DEVICES = (1, 3, 11)  # DLPack's codes for ordinary and for pinned memory
_SCALARS = (
    numbers.Number | np.generic | decimal.Decimal | str | bytes | datetime.date | datetime.timedelta
)


class Contents(NamedTuple):
    """Values with nulls as NaN, NaT or None, and with times that have a zone in UTC."""

    values: NDArray[ThirdParty]
    mask: NDArray[np.bool_] | None = None  # true where masked
    unit: ThirdParty = None  # a unit object, or text that only describes the values
    labels: AxisLabels = ()  # for each dimension, or for none


def is_missing(value: object) -> bool:
    """Return whether one Python object is None, NaN, NaT or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def is_arrow_compatible(value: object) -> bool:
    """Return whether `value` implements the Arrow PyCapsule interface."""
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")


def has_arrow_type(series: ThirdParty) -> bool:
    """Return whether a polars Series has a standard Arrow type."""
    return str(series.dtype) not in ("Object", "Int128", "UInt128")


def convert_to_arrow(column: ThirdParty) -> ThirdParty:
    """Return a column as a pyarrow ChunkedArray."""
    pyarrow = import_optional("pyarrow", "arrow")
    if hasattr(column, "__arrow_c_stream__"):
        return pyarrow.chunked_array(column)
    return pyarrow.chunked_array([pyarrow.array(column)])


def is_on_device(value: object) -> bool:
    """Return whether `value` is an array in the memory of an accelerator."""
    if type(value) is np.ndarray or get_library(value):
        return False
    if hasattr(value, "__dlpack_device__"):
        return value.__dlpack_device__()[0] not in _HOST_DEVICES
    return hasattr(value, "__cuda_array_interface__")


def _reject_remote(name: str, value: object) -> None:
    if get_library(value) == "dask":
        raise TypeError(
            f"{name} is a Dask collection, which cannot be used here: call .compute() on it first"
        )
    if is_on_device(value):
        raise TypeError(
            f"{name} is on a GPU, and this operation runs on the CPU: copy it to the host"
        )


def _exceeds_exact_range(values: NDArray[ThirdParty]) -> bool:
    """Return whether integers may have been rounded in the conversion to these values."""
    if values.dtype.kind != "f":
        return False
    return bool(np.fmax.reduce(np.abs(values), axis=None, initial=0) >= MAX_EXACT_INTEGER)


def _convert_frame_column(column: ThirdParty, data_type: object) -> NDArray[ThirdParty]:
    """Convert a frame's column. Nulls turn integers into floats, which may round them."""
    values = np.asarray(column)
    if "int" in str(data_type).lower() and values.ndim == 1 and _exceeds_exact_range(values):
        column = convert_to_arrow(column)
        if np.nanmax(values) >= 2.0**63:
            return np.array(column.to_pylist(), object)
        return column.cast("int64").fill_null(-(2**63)).to_numpy().view(NULLABLE_INT64)
    return values


def _stack_contents(name: str, parts: Sequence[Contents], axis: int) -> Contents:
    """Several containers as one, along a new first or last dimension."""
    arrays = [part.values for part in parts]
    if len({values.shape for values in arrays}) > 1:
        raise ValueError(f"{name} is not a regular array: its parts differ in shape")
    data_types = {values.dtype.kind for values in arrays}
    is_long = any(
        values.dtype.kind in "iu" and _exceeds_exact_range(values * 1.0) for values in arrays
    )
    has_mixed_ticks = data_types <= set("mM") and len({values.dtype for values in arrays}) > 1
    # NumPy would round or reinterpret.
    if has_mixed_ticks or (len(data_types) > 1 and (is_long or data_types & set("mMUS"))):
        arrays = [
            np.array(list(values.flat), object).reshape(values.shape)
            if values.dtype.kind in "mM" and values.dtype != NULLABLE_INT64
            else values.astype(object)
            for values in arrays
        ]
    mask = None
    if any(part.mask is not None for part in parts):
        unmasked = np.zeros(arrays[0].shape, bool)
        mask = np.stack([unmasked if part.mask is None else part.mask for part in parts], axis)
    measured = [part for part in parts if part.mask is None or not part.mask.all()] or parts
    units = {get_unit_name(part.unit) for part in measured}
    if len(units) > 1:
        raise ValueError(f"the parts of {name} have different units: convert them to one")
    labels = find_common_labels({f"{name}[{k}]": part.labels for k, part in enumerate(parts)})
    if labels:
        labels = (None, *labels) if axis == 0 else (*labels, None)
    return Contents(np.stack(arrays, axis), mask, measured[0].unit, labels)


def _from_frame(
    name: str, columns: list[ThirdParty], rows: ThirdParty, names: ThirdParty
) -> Contents:
    if not columns:
        raise ValueError(f"{name} has no columns")
    contents = _stack_contents(name, [read_container(name, column) for column in columns], axis=-1)
    return contents._replace(labels=(rows, names))


def _from_pandas(name: str, value: ThirdParty) -> Contents:
    pandas = import_optional("pandas", "pandas")
    if isinstance(value, pandas.DataFrame):
        data_types = set(value.dtypes)
        if len(data_types) == 1 and isinstance(data_types.pop(), np.dtype):
            return Contents(value.to_numpy(), labels=(value.index, value.columns))
        columns = [column.array for _, column in value.items()]
        return _from_frame(name, columns, value.index, value.columns)
    labels = (value.index,) if isinstance(value, pandas.Series) else ()
    data_type: ThirdParty = getattr(value, "dtype", None)
    if data_type is None or isinstance(data_type, np.dtype):
        return Contents(np.asarray(value), labels=labels)
    array: ThirdParty = getattr(value, "array", value)
    if getattr(data_type, "tz", None) is not None:
        contents = Contents(np.asarray(array, dtype=data_type.base))
    elif isinstance(data_type, pandas.CategoricalDtype):
        categories = pandas.array(data_type.categories.to_series().convert_dtypes())
        contents = read_container(name, categories.take(array.codes, allow_fill=True))
    elif isinstance(data_type, pandas.ArrowDtype):
        contents = read_container(name, array.__arrow_array__())
    elif hasattr(array, "quantity"):  # pint's column
        contents = read_container(name, array.quantity)
    else:
        contents = Contents(_convert_frame_column(array, data_type))
    return contents._replace(labels=labels)


def _from_polars(name: str, value: ThirdParty) -> Contents:
    if hasattr(value, "get_columns"):
        data_types = set(value.dtypes)
        if len(data_types) == 1 and data_types.pop().is_float():  # its nulls become NaN
            return Contents(value.to_numpy(), labels=(None, tuple(value.columns)))
        return _from_frame(name, value.get_columns(), None, tuple(value.columns))
    if type(value).__name__ == "Expr":
        raise TypeError(f"{name} is a polars expression, so x and y must be expressions too")
    if not hasattr(value, "dtype"):
        raise TypeError(f"{name} must be a Series, not a polars {type(value).__name__}")
    if value.dtype.is_float():  # this is much faster than the general conversion
        return Contents((value.fill_null(np.nan) if value.has_nulls() else value).to_numpy())
    if not has_arrow_type(value):
        return Contents(np.fromiter(value.to_list(), object, len(value)))
    return Contents(_convert_frame_column(value, value.dtype))


def _from_arrow(name: str, value: ThirdParty) -> Contents:
    pyarrow = import_optional("pyarrow", "arrow")
    if hasattr(value, "column_names"):
        return _from_frame(name, value.columns, None, tuple(value.column_names))
    if isinstance(value, pyarrow.Scalar):
        return Contents(_from_arrow(name, pyarrow.repeat(value, 1)).values.reshape(()))
    # Arrow's own conversion of an encoded column can give a null another row's value.
    if pyarrow.types.is_dictionary(value.type):
        chunks = [chunk.dictionary_decode() for chunk in convert_to_arrow(value).chunks]
        value = pyarrow.chunked_array(chunks, value.type.value_type)
    elif pyarrow.types.is_run_end_encoded(value.type):
        value = import_optional("pyarrow.compute", "arrow").run_end_decode(value)
    return Contents(_convert_frame_column(value, value.type))


def _from_xarray(name: str, value: ThirdParty) -> Contents:
    if not hasattr(value, "dtype"):
        raise TypeError(f"{name} must be a DataArray, not a {type(value).__name__}")
    contents = read_container(name, value.data)
    indexes = getattr(value, "indexes", {})
    unit = value.attrs.get("units") if contents.unit is None else contents.unit
    return contents._replace(unit=unit, labels=tuple(indexes.get(dim) for dim in value.dims))


def _from_sequence(name: str, items: Sequence[ThirdParty]) -> Contents:
    data_types = set(map(type, items))
    if not all(
        issubclass(data_type, _SCALARS) or data_type is type(None) for data_type in data_types
    ):
        if len({item.dims for item in items if get_library(item) == "xarray"}) > 1:
            raise ValueError(
                f"the DataArrays in {name} have different dimensions: concatenate them"
            )
        return _stack_contents(name, [read_container(name, item) for item in items], axis=0)
    if (
        data_types & {np.datetime64, np.timedelta64}
        and len({getattr(item, "dtype", None) for item in items}) > 1
    ):
        return Contents(np.array(items, object))  # a common resolution could overflow
    values = np.array(items)
    is_mixed = len(data_types) > 1 and (values.dtype.kind in "USmM" or _exceeds_exact_range(values))
    return Contents(np.array(items, object) if is_mixed else values)


def _from_array_like(name: str, value: ThirdParty) -> Contents:
    """Read a subclass of ndarray or a similar type, such as astropy's, by its common attributes."""
    try:
        array = np.asanyarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a regular array: {error}") from None
    mask = unit = None
    for holder in (value, array, np.ma.getdata(array)):
        item = getattr(holder, "mask", None)
        if (
            isinstance(item, np.ndarray | np.bool_)
            and item.dtype == bool
            and item is not np.ma.nomask
        ):
            mask = np.broadcast_to(item, array.shape)
        if unit is None:
            unit = getattr(holder, "unit", getattr(holder, "units", None))
    return Contents(np.asarray(array), mask, unit)


def _from_pint(name: str, value: ThirdParty) -> Contents:
    return read_container(name, value.magnitude)._replace(unit=value.units)


_READERS = {
    "pandas": _from_pandas,
    "pint": _from_pint,
    "polars": _from_polars,
    "pyarrow": _from_arrow,
    "xarray": _from_xarray,
}


def read_container(name: str, value: ThirdParty) -> Contents:
    """Return the contents of a container. `name` is the argument's name, for messages."""
    if type(value) is np.ndarray:
        return Contents(value)
    if reader := _READERS.get(get_library(value)):
        return reader(name, value)
    if isinstance(value, _SCALARS):
        return Contents(np.asarray(value))
    if isinstance(value, Sequence) and not hasattr(value, "__array__"):
        return _from_sequence(name, value)
    _reject_remote(name, value)
    if is_arrow_compatible(value):
        column = convert_to_arrow(value)
        pyarrow = import_optional("pyarrow", "arrow")
        is_table = pyarrow.types.is_struct(column.type)
        return _from_arrow(name, pyarrow.Table.from_struct_array(column) if is_table else column)
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return Contents(np.from_dlpack(value))
    return _from_array_like(name, value)


def is_expression(value: object) -> bool:
    return get_library(value) == "polars" and not hasattr(value, "shape") and hasattr(value, "over")
