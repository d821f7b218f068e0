"""Converting keys back to their original type, so that a result joins to its input."""

import numpy as np

from .._inputs.columns import Array
from .._inputs.containers import convert_to_arrow
from .._inputs.factorize import make_records
from .._inputs.keys import GroupKeys, get_time_zone
from .._optional import ThirdParty, get_library, import_optional


def _convert_resolution(keys: Array) -> Array:
    """Times at a resolution that Arrow and pandas have."""
    if keys.dtype.kind not in "mM":
        return keys
    unit, _ = np.datetime_data(keys.dtype)
    if keys.dtype.kind == "M" and unit in ("Y", "M", "W", "D"):
        return keys.astype("M8[D]")
    return keys.astype(f"{keys.dtype.kind}8[{unit if unit in ('ms', 'us', 'ns') else 's'}]")


def _make_pandas_index(keys: Array, data_type: ThirdParty) -> ThirdParty:
    pandas = import_optional("pandas", "pandas")
    if isinstance(data_type, pandas.ArrowDtype):
        return pandas.Index(pandas.array(make_arrow_keys(keys, data_type.pyarrow_dtype), data_type))
    if keys.dtype == np.float16:  # which no Index holds
        return pandas.Index(keys.astype(np.float32))
    if keys.dtype.kind in "ST":
        keys = keys.astype(object)
    as_objects = keys.dtype == object and data_type is not None
    index = pandas.Index(
        _convert_resolution(keys), object if as_objects else None, tupleize_cols=False
    )
    if (zone := get_time_zone(data_type)) is not None:
        index = pandas.DatetimeIndex(index).tz_localize("UTC").tz_convert(zone)
    return index if data_type is None else index.astype(data_type)


def _make_polars_series(keys: Array, data_type: ThirdParty) -> ThirdParty:
    polars = import_optional("polars", "polars")
    if keys.dtype.kind in "OT":
        is_huge = data_type is None and any(type(key) is int and abs(key) >= 2**63 for key in keys)
        return polars.Series(keys.tolist(), dtype=polars.Int128 if is_huge else data_type)
    keys = _convert_resolution(keys)
    if keys.dtype.kind in "mM" and np.datetime_data(keys.dtype)[0] == "s":
        keys = keys.astype(f"{keys.dtype.kind}8[ms]")
    series = polars.Series(np.ascontiguousarray(keys))
    return series if data_type is None else series.cast(data_type)


def _is_from(library: str, data_type: ThirdParty) -> bool:
    """Return whether `data_type` belongs to `library`, or is a NumPy type, which any converts."""
    return data_type is None or isinstance(data_type, np.dtype) or get_library(data_type) == library


def make_arrow_keys(keys: Array, data_type: ThirdParty) -> ThirdParty:
    """Return a pyarrow Array."""
    pyarrow = import_optional("pyarrow", "arrow")
    if get_library(data_type) == "pandas":
        return convert_to_arrow(_make_pandas_index(keys, data_type)).combine_chunks()
    if get_library(data_type) == "polars":
        return _make_polars_series(keys, data_type).to_arrow()
    array = pyarrow.array(keys.tolist() if keys.dtype.kind in "OTUS" else _convert_resolution(keys))
    if get_library(data_type) != "pyarrow":
        return array
    if pyarrow.types.is_dictionary(data_type):
        return array.cast(data_type.value_type).dictionary_encode().cast(data_type)
    return array.cast(data_type)


def make_pandas_keys(keys: Array, data_type: ThirdParty) -> ThirdParty:
    """Return a pandas Index."""
    if _is_from("pandas", data_type):
        return _make_pandas_index(keys, data_type)
    array = make_arrow_keys(keys, data_type)
    if hasattr(array, "dictionary"):  # older pyarrow refuses polars' unsigned indices
        pyarrow = import_optional("pyarrow", "arrow")
        array = array.cast(pyarrow.dictionary("int32", array.type.value_type, array.type.ordered))
    return import_optional("pandas", "pandas").Index(array.to_pandas())


def make_polars_keys(keys: Array, data_type: ThirdParty) -> ThirdParty:
    """Return a polars Series."""
    if _is_from("polars", data_type):
        return _make_polars_series(keys, None if isinstance(data_type, np.dtype) else data_type)
    array = make_arrow_keys(keys, data_type)
    if hasattr(array, "storage"):  # such as pandas' periods, which polars has no type for
        array = list(map(str, keys))
    return import_optional("polars", "polars").Series(array)


def make_numpy_keys(keys: Array, data_type: ThirdParty) -> Array:
    """Return the keys, with zoned times as objects that preserve the zone."""
    if get_time_zone(data_type) is None:
        return keys
    if get_library(data_type) == "pandas":
        return np.array(_make_pandas_index(keys, data_type), object)
    if get_library(data_type) == "polars":
        return np.array(_make_polars_series(keys, data_type).to_list(), object)
    return np.array(make_arrow_keys(keys, data_type).to_pylist(), object)


def _needs_index(data_type: ThirdParty) -> bool:
    return get_library(data_type) == "pandas" and (
        get_time_zone(data_type) is not None or data_type.name == "category"
    )


def make_public_keys(labels: GroupKeys) -> ThirdParty:
    """Return the keys as the attribute `groups` gives them."""
    shape = np.shape(labels.keys)
    columns = labels.columns()
    if len(columns) == 1 and len(shape) == 1:
        [(name, keys)] = columns.items()
        if _needs_index(labels.data_types[name]):
            return _make_pandas_index(keys, labels.data_types[name])
    result = {
        name: make_numpy_keys(keys, labels.data_types[name]) for name, keys in columns.items()
    }
    values = (make_records(result) if len(result) > 1 else result.popitem()[1]).reshape(shape)
    values.flags.writeable = False
    return values[()]
