"""The `by` argument: its columns, and the groups that they make."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._optional import ThirdParty, get_library, import_optional
from .alignment import AxisLabels
from .columns import Array, Ints
from .containers import convert_to_arrow, has_arrow_type, is_arrow_compatible, read_container
from .keys import GroupKeys
from .points import Shape


class Groups(NamedTuple):
    """Point i has the key `group_keys.keys[codes[i] - low]`, or none if codes[i] < low.

    If each group is a single run of points, `bounds` has its start and end, and `codes` only shows
    which keys are missing.
    """

    group_keys: GroupKeys
    codes: Array
    low: int
    bounds: Ints | None
    has_missing: bool


def _is_sequence(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes) and np.iterable(value)


def _get_name(column: object) -> str:
    name = getattr(column, "name", None)
    return name if isinstance(name, str) else ""


def _get_column_names(by: ThirdParty) -> ThirdParty:
    """Return the names of a table's columns, or None if `by` is not a table."""
    if isinstance(by, Mapping):
        return by.keys()
    if isinstance(by, np.ndarray):
        return by.dtype.names
    if get_library(by) == "pyarrow":
        return getattr(by, "column_names", None)
    if getattr(by, "ndim", 2) != 2:
        return None
    return getattr(by, "colnames", getattr(by, "columns", None))


def split_key_columns(by: ThirdParty, x: ThirdParty) -> dict[str, ThirdParty]:
    """Return the one or more columns in `by`, by name."""
    if type(by) is np.ndarray and by.ndim == 1 and by.dtype.names is None:
        return {"group": by}
    if (names := _get_column_names(by)) is not None:
        if not len(names):
            raise ValueError("by has no columns")
        return {str(name): by[name] for name in names}
    if get_library(by) == "pandas" and getattr(by, "nlevels", 1) > 1:
        columns = [by.get_level_values(level) for level in range(by.nlevels)]
    elif isinstance(by, list | tuple) and by and _is_sequence(by[0]):
        has_rows = isinstance(by[0], list | tuple) and len(by[0]) != len(by)
        by_rows = has_rows and x is not None and np.ndim(x) == 1 and len(by) == len(x)
        columns = [list(column) for column in zip(*by, strict=True)] if by_rows else list(by)
    elif isinstance(by, np.ndarray) and by.ndim == (1 if x is None else np.ndim(x)) + 1:
        columns = list(np.moveaxis(by, -1, 0))
    else:
        return {_get_name(by) or "group": by}
    names = [_get_name(column) for column in columns]
    if not all(names) or len(set(names)) < len(names):
        names = [f"group_{k}" for k in range(len(columns))]
    return dict(zip(names, columns, strict=True))


def get_index(column: ThirdParty) -> AxisLabels:
    """Return the index of a column that is a pandas Series."""
    return (column.index,) if get_library(column) == "pandas" and hasattr(column, "index") else ()


class KeyColumn(NamedTuple):
    """Flat keys, and the type that they have in their own library, or None for NumPy."""

    values: ThirdParty
    data_type: ThirdParty


def _convert_arrow_keys(name: str, column: ThirdParty, data_type: ThirdParty) -> KeyColumn:
    """Return keys that Arrow can hash, or else a NumPy array."""
    pyarrow = import_optional("pyarrow", "arrow")
    arrow_types = pyarrow.types
    if arrow_types.is_run_end_encoded(column.type):
        column = import_optional("pyarrow.compute", "arrow").run_end_decode(column)
        data_type = column.type
    value_type = column.type.value_type if arrow_types.is_dictionary(column.type) else column.type
    if arrow_types.is_nested(value_type):
        raise TypeError(
            f"by ({name}) has the nested type {column.type}: pass each of its fields as a key"
        )
    if isinstance(value_type, pyarrow.BaseExtensionType):  # such as UUID and JSON
        return KeyColumn(np.fromiter(column.to_pylist(), object, len(column)), None)
    if arrow_types.is_decimal(value_type) and value_type.bit_width < 128:
        column = column.cast(pyarrow.decimal128(value_type.precision, value_type.scale))
        return KeyColumn(column, column.type)
    if not arrow_types.is_integer(column.type):
        return KeyColumn(column, data_type)
    if not column.null_count:
        return KeyColumn(np.asarray(column), data_type)
    values = np.ma.masked_array(np.asarray(column.fill_null(0)), np.asarray(column.is_null()))
    return KeyColumn(values, data_type)


def convert_key_column(name: str, column: ThirdParty, shape: Shape) -> KeyColumn:
    """Return a flat NumPy array, or a pandas or Arrow column that its library should factorize."""
    if type(column) is np.ndarray and column.shape == shape:
        return KeyColumn(column.reshape(-1), None)
    library = get_library(column)
    if library == "polars" and not has_arrow_type(column):
        keys = KeyColumn(np.fromiter(column.to_list(), object, len(column)), None)
    elif library == "pandas" and hasattr(getattr(column, "dtype", None), "pyarrow_dtype"):
        keys = _convert_arrow_keys(name, convert_to_arrow(column), column.dtype)
    elif library == "pandas" and not isinstance(column.dtype, np.dtype):
        keys = KeyColumn(column, column.dtype)
    elif library != "pandas" and is_arrow_compatible(column):
        arrow = convert_to_arrow(column)
        keys = _convert_arrow_keys(name, arrow, column.dtype if library == "polars" else arrow.type)
    else:
        values, mask, _, _ = read_container("by", column)
        data_type = column.dtype if library == "pandas" else None
        keys = KeyColumn(values if mask is None else np.ma.masked_array(values, mask), data_type)
    is_array = isinstance(keys.values, np.ndarray)
    key_shape = keys.values.shape if is_array else (len(keys.values),)
    if key_shape != shape:
        raise ValueError(f"x has shape {shape} but by has shape {key_shape}; shapes must be equal")
    return KeyColumn(keys.values.reshape(-1), keys.data_type) if is_array else keys
