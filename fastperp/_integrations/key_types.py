"""Key columns in a stored table: primitive values, and a description of their original type."""

import base64
import datetime
import numbers
from typing import Any

import numpy as np

from .._inputs.columns import Array
from .._inputs.containers import NULLABLE_INT64, read_container
from .._inputs.keys import get_time_zone
from .._optional import ThirdParty, get_library, import_optional
from .keys import make_arrow_keys, make_pandas_keys

TypeDescription = dict[str, Any]  # as JSON holds it

_PRIMITIVE_TYPES = str | bytes | numbers.Number | np.generic | datetime.date | datetime.time
_POLARS_PARAMETERS = ("time_unit", "time_zone", "precision", "scale")
_MAX_CATEGORIES = 100  # every row repeats the description, so it must stay short


def _list_categories(categories: ThirdParty) -> list[str | int] | None:
    values = categories.to_list()
    is_primitive = all(type(value) in (str, int) for value in values)
    return values if is_primitive and len(values) <= _MAX_CATEGORIES else None


def _describe_arrow(data_type: ThirdParty) -> str:
    schema = import_optional("pyarrow", "arrow").schema([("", data_type)])
    return base64.b64encode(schema.serialize()).decode()


def _describe_pandas(data_type: ThirdParty) -> TypeDescription:
    if hasattr(data_type, "pyarrow_dtype"):
        return {"arrow": _describe_arrow(data_type.pyarrow_dtype)}
    if getattr(data_type, "categories", None) is None:
        return {"type": str(data_type)}
    return {
        "type": str(data_type.categories.dtype),
        "categories": _list_categories(data_type.categories),
        "ordered": bool(data_type.ordered),
    }


def _describe_polars(data_type: ThirdParty) -> TypeDescription:
    name = data_type.base_type().__name__
    parameters = {
        key: getattr(data_type, key) for key in _POLARS_PARAMETERS if hasattr(data_type, key)
    }
    if name == "Enum":
        categories = _list_categories(data_type.categories)
        name, parameters = (
            ("Enum", {"categories": categories}) if categories else ("Categorical", {})
        )
    return {"type": name, "parameters": parameters}


def describe_type(keys: Array, data_type: ThirdParty) -> TypeDescription:
    library = "pandas" if isinstance(data_type, np.dtype) else get_library(data_type) or "numpy"
    description: TypeDescription = {"library": library}
    description["dtype"] = "T" if keys.dtype.kind == "T" else keys.dtype.str
    if library == "pyarrow":
        description["arrow"] = _describe_arrow(data_type)
    elif library == "pandas":
        description |= _describe_pandas(data_type)
    elif library == "polars":
        description |= _describe_polars(data_type)
    return description


def _parse_arrow_type(description: TypeDescription) -> ThirdParty:
    pyarrow = import_optional("pyarrow", "arrow")
    message = pyarrow.py_buffer(base64.b64decode(description["arrow"]))
    return pyarrow.ipc.read_schema(message).types[0]


def _parse_pandas_type(description: TypeDescription, keys: Array) -> ThirdParty:
    pandas = import_optional("pandas", "pandas")
    if "arrow" in description:
        return pandas.ArrowDtype(_parse_arrow_type(description))
    data_type = pandas.api.types.pandas_dtype(description["type"])
    if "ordered" not in description:
        return data_type
    if description["categories"] is None:
        categories = make_pandas_keys(np.unique(keys), data_type)
    else:
        categories = pandas.Index(description["categories"], data_type)
    return pandas.CategoricalDtype(categories, description["ordered"])


def parse_type(description: TypeDescription, keys: Array) -> ThirdParty:
    library = description["library"]
    if library == "pyarrow":
        return _parse_arrow_type(description)
    if library == "pandas":
        return _parse_pandas_type(description, keys)
    if library == "polars":
        polars = import_optional("polars", "polars")
        data_types = {
            name: data_type
            for name, data_type in vars(polars).items()
            if isinstance(data_type, type)
        }
        if not issubclass(data_types[description["type"]], polars.DataType):
            raise TypeError(f"{description['type']} is no type of column")
        return data_types[description["type"]](**description["parameters"])
    return None


def needs_ticks(keys: Array, data_type: ThirdParty) -> bool:
    """Return whether engines may round these keys, as they do durations and zoned nanoseconds."""
    return keys.dtype.kind == "m" or (
        keys.dtype == "M8[ns]" and get_time_zone(data_type) is not None
    )


def encode_key_column(name: str, keys: Array, data_type: ThirdParty) -> ThirdParty:
    """Return a pyarrow Array of a type that any engine keeps. Periods become text."""
    pyarrow = import_optional("pyarrow", "arrow")
    if keys.dtype.kind == "O" and len(keys) and type(keys[0]).__name__ == "Period":
        return pyarrow.array(list(map(str, keys)))
    if keys.dtype.kind == "O" and not all(isinstance(key, _PRIMITIVE_TYPES) for key in keys):
        raise TypeError(f"the keys in {name!r} cannot be stored: convert them to text")
    try:
        column = make_arrow_keys(keys.astype("f4") if keys.dtype == np.float16 else keys, data_type)
    except OverflowError:
        raise TypeError(
            f"the keys in {name!r} exceed 64 bits, and cannot be stored: convert them to text"
        ) from None
    return column.cast(column.type.value_type) if hasattr(column, "dictionary") else column


def decode_key_column(column: ThirdParty, description: TypeDescription) -> Array:
    """Return the keys in a column or in its column of ticks, whatever type an engine gave it."""
    pyarrow = import_optional("pyarrow", "arrow")
    if pyarrow.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if description.get("type", "").startswith("period"):
        periods = import_optional("pandas", "pandas").PeriodIndex(
            column.to_pylist(), dtype=description["type"]
        )
        return np.array(periods, object)
    dtype = np.dtype(description["dtype"])
    if dtype.kind == "O":
        return np.fromiter(column.to_pylist(), object, len(column))
    values = read_container("the labels", column).values
    values = values.view(np.int64) if values.dtype == NULLABLE_INT64 else values
    if dtype.kind in "SU":  # a query may have lengthened them
        dtype = np.result_type(dtype, values.astype(dtype.kind))
    converted = values.astype(dtype)
    if dtype.kind not in "SUT" and not np.array_equal(
        converted.astype(values.dtype), values, equal_nan=values.dtype.kind in "fmM"
    ):
        raise ValueError(
            f"the keys in {description['name']!r} do not fit their recorded type {dtype}"
        )
    return converted
