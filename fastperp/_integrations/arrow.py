"""The stored table of sums, which the manual describes. Every later release must read it."""

import json
import math
from fractions import Fraction
from typing import Any

import numpy as np

from .._core.primitives import fma
from .._core.state import State, replace_centroid, replace_second_moments
from .._core.table import Table, decode_table, encode_scales
from .._inputs.columns import Array
from .._inputs.factorize import make_records, merge_keys
from .._inputs.groups import KeyColumn
from .._inputs.keys import GroupKeys
from .._inputs.metadata import Metadata
from .._inputs.times import TIME_UNITS, get_year_ratio, split_fraction
from .._inputs.units import Units
from .._optional import ThirdParty, import_optional
from .._result.merging import merge_rows
from . import key_types
from .frames import make_axis_columns, make_key_columns
from .keys import make_pandas_keys

VERSION = 1

_PREFIX = "fastperp_"
_VERSION = "fastperp_version"
_LAYOUT = "fastperp_layout"
_INDEX = "fastperp_index"
_TICKS = "fastperp_ticks_{}"
# The format's names for the fields of a `State`, in their order.
_COUNTS = ("n", "bad")
_UNITS = ("x_unit", "y_unit", "w_unit")
_FIELDS = ("n", "weight", "x", "y", "sxx", "slope", "rss", "x_low", "y_low", "bad", *_UNITS)
_NOT_NEGATIVE = (*_COUNTS, *_UNITS, "weight", "sxx", "rss")

StoredLayout = dict[str, Any]  # as JSON holds it


def _get_key_columns(
    shape: tuple[int, ...], metadata: Metadata
) -> dict[str, tuple[int, KeyColumn]]:
    """Return each key column, with the axis that it labels."""
    if metadata.groups is not None:
        return {name: (0, column) for name, column in make_key_columns(shape, metadata, ()).items()}
    labeled = [axis for axis, labels in enumerate(metadata.labels) if labels is not None]
    if metadata.template is not None:
        dims = metadata.template.dims
        labeled = [axis for axis, dim in enumerate(dims) if dim in metadata.template.indexes]
    return {
        name: (axis, column)
        for axis in labeled
        for name, column in make_axis_columns(metadata, shape, axis).items()
    }


def _make_layout(shape: tuple[int, ...], metadata: Metadata) -> StoredLayout:
    template = metadata.template
    return {
        "shape": None if metadata.groups is not None else shape,
        "fitted_axes": metadata.axes,
        "input_dims": list(map(str, metadata.dims)),
        "dims": None if template is None else list(map(str, template.dims)),
        "time_unit": metadata.time_unit,
        "units": metadata.units,
        "weighted": metadata.weighted,
        "calendar_years": True,
        "labels": [],
    }


def write_table(table: Table, metadata: Metadata) -> ThirdParty:
    """Return a pyarrow Table with a row for each state."""
    pyarrow = import_optional("pyarrow", "arrow")
    shape = table.shape[1:]
    if metadata.has_key_axis:
        raise ValueError(
            "the stored format has no layout for by with axis: pass the other axes' indices as keys"
        )
    count = math.prod(shape)
    layout = _make_layout(shape, metadata)
    columns = {}
    for index, (name, (axis, (keys, data_type))) in enumerate(
        _get_key_columns(shape, metadata).items()
    ):
        if name.lower().startswith(_PREFIX):
            raise ValueError(f"a label cannot be named {name!r}: {_PREFIX} marks the sums' columns")
        columns[name] = key_types.encode_key_column(name, keys, data_type)
        if key_types.needs_ticks(keys, data_type):
            columns[_TICKS.format(index)] = keys.astype(np.int64)
        layout["labels"].append(
            {"name": name, "axis": axis} | key_types.describe_type(keys, data_type)
        )
    columns[_VERSION] = np.full(count, VERSION, np.int32)
    columns[_LAYOUT] = pyarrow.repeat(json.dumps(layout, separators=(",", ":")), count)
    if metadata.groups is None:
        columns[_INDEX] = np.arange(count)
    for name, row in zip(_FIELDS, decode_table(table.reshape(len(table), count)), strict=True):
        columns[_PREFIX + name] = np.array(row, np.int64 if name in _COUNTS else np.float64)
    return pyarrow.table(columns)


def _get_column(rows: ThirdParty, name: str) -> ThirdParty:
    if name not in rows.column_names:
        raise ValueError(f"it has no column {name!r}")
    if rows[name].null_count:
        raise ValueError(f"{name!r} has missing values")
    return rows[name]


def _read_field(rows: ThirdParty, name: str) -> Array:
    column = _get_column(rows, _PREFIX + name)
    values = np.asarray(column)
    if values.dtype.kind not in "iu" and values.dtype != np.float64:
        raise ValueError(f"{_PREFIX + name!r} holds {column.type}, and needs 64-bit floats")
    is_valid = np.isfinite(values) & ((values >= 0) | (name not in _NOT_NEGATIVE))
    if name in _COUNTS:
        is_valid &= values == np.floor(values)
    if name in _UNITS:
        is_valid &= np.frexp(values)[0] == 0.5
    if not is_valid.all():
        raise ValueError(f"{_PREFIX + name!r} holds {values[is_valid.argmin()]}, which it cannot")
    return values


def _check_consistent(state: State) -> None:
    """Reject sums that no set of points can have."""
    has_spread = (state.sxx > 0) | (state.rss > 0)
    rules = {
        "a positive weight without points": (state.n == 0) & (state.weight > 0),
        "a spread with fewer than two points": (state.n < 2) & has_spread,
        "a slope without a spread in x": (state.sxx == 0) & (state.slope != 0),
        "points without weight": (state.n > 0) & (state.weight == 0),
    }
    for description, is_broken in rules.items():
        if np.any(is_broken):
            raise ValueError(f"row {np.argmax(is_broken)} has {description}")


def _multiply_double_double(
    high: ThirdParty, low: ThirdParty, factor: Fraction
) -> tuple[ThirdParty, ThirdParty]:
    factor_high, factor_low = split_fraction(factor)
    product = high * factor_high
    error = fma(high, factor_high, -product) + (high * factor_low + low * factor_high)
    return product, error


def _convert_to_calendar_years(state: State, units: Units) -> State:
    """Migrate sums of 0.2.0, in which a year had 365.25 days in every calendar."""
    x_ratio, y_ratio = map(get_year_ratio, units)
    if x_ratio == y_ratio == 1:
        return state
    x, x_low = _multiply_double_double(state.x, state.x_low, x_ratio)
    y, y_low = _multiply_double_double(state.y, state.y_low, y_ratio)
    return replace_second_moments(
        replace_centroid(state, x, y, x_low, y_low),
        state.sxx * float(x_ratio**2),
        state.slope * float(y_ratio / x_ratio),
        state.rss * float(y_ratio**2),
    )


def _read_key_columns(rows: ThirdParty, layout: StoredLayout) -> dict[str, KeyColumn]:
    columns = {}
    for index, label in enumerate(layout["labels"]):
        ticks = _TICKS.format(index)
        column = _get_column(rows, ticks if ticks in rows.column_names else label["name"])
        keys = key_types.decode_key_column(column, label)
        columns[label["name"]] = KeyColumn(keys, key_types.parse_type(label, keys))
    return columns


def _merge_by_key(table: Table, columns: dict[str, KeyColumn]) -> tuple[Table, GroupKeys]:
    keys = {name: column.values for name, column in columns.items()}
    labels, [indices] = merge_keys([make_records(keys) if len(keys) > 1 else keys.popitem()[1]])
    if (indices < 0).any():
        raise ValueError("a label is missing")
    return merge_rows(table, indices), GroupKeys(
        labels, {name: c.data_type for name, c in columns.items()}
    )


def _make_axis_index(
    layout: StoredLayout, axis: int, columns: dict[str, KeyColumn], rows: Array
) -> ThirdParty:
    """Return the labels of an axis.

    `rows` has the table's row for each state, in the states' shape.
    """
    along = np.moveaxis(rows, axis, 0).reshape(rows.shape[axis], -1)[:, 0]
    names = [label["name"] for label in layout["labels"] if label["axis"] == axis]
    levels = [
        make_pandas_keys(columns[name].values[along], columns[name].data_type) for name in names
    ]
    if len(levels) > 1:
        return import_optional("pandas", "pandas").MultiIndex.from_arrays(levels, names=names)
    return levels[0].rename(None if names == ["index"] else names[0]) if levels else None


def _merge_by_index(
    table: Table,
    indices: Array,
    layout: StoredLayout,
    columns: dict[str, KeyColumn],
    metadata: Metadata,
) -> tuple[Table, Metadata]:
    shape = tuple(layout["shape"])
    result, rows = np.unique(indices, return_index=True)
    if len(result) != math.prod(shape) or not np.array_equal(result, np.arange(len(result))):
        raise ValueError(
            f"sums of shape {shape} need a row for each index, and it has {len(result)}"
        )
    for name, column in columns.items():
        differs = column.values != column.values[rows][indices]
        if np.any(differs & (column.values == column.values)):
            raise ValueError(
                f"rows with one {_INDEX} have different labels in {name!r}: the tables were made"
                " from inputs whose labels are in different orders, so reorder those or use by"
            )
    indexes = [
        _make_axis_index(layout, axis, columns, rows.reshape(shape)) for axis in range(len(shape))
    ]
    if layout["dims"] is not None:
        named = zip(layout["dims"], indexes, strict=True)
        coords = {dim: index for dim, index in named if index is not None}
        placeholder = np.broadcast_to(0.0, shape)
        template = import_optional("xarray", "xarray").DataArray(
            placeholder, coords, layout["dims"]
        )
        metadata = metadata._replace(template=template)
    elif columns:
        metadata = metadata._replace(labels=tuple(indexes))
    return merge_rows(table, indices).reshape(len(table), *shape), metadata


def _read_layout(rows: ThirdParty, layout: StoredLayout) -> tuple[Table, Metadata]:
    """Rows that have one layout."""
    if layout["time_unit"] not in (None, *TIME_UNITS):
        raise ValueError(f"{layout['time_unit']!r} is no time unit")
    metadata = Metadata(
        weighted=bool(layout["weighted"]),
        time_unit=layout["time_unit"],
        units=Units(*layout["units"]),
        axes=tuple(layout["fitted_axes"]),
        dims=tuple(layout["input_dims"]),
    )
    state = State._make(_read_field(rows, name).astype(np.float64) for name in _FIELDS)
    _check_consistent(state)
    if metadata.time_unit == "Y" and not layout.get("calendar_years"):
        state = _convert_to_calendar_years(state, metadata.units)
    table = np.array(encode_scales(state))
    columns = _read_key_columns(rows, layout)
    if layout["shape"] is None:
        table, labels = _merge_by_key(table, columns)
        return table, metadata._replace(groups=labels)
    return _merge_by_index(table, np.asarray(_get_column(rows, _INDEX)), layout, columns, metadata)


def read_table(stream: ThirdParty) -> list[tuple[Table, Metadata]]:
    """Return the states of each layout that the table holds."""
    pyarrow = import_optional("pyarrow", "arrow")
    compute = import_optional("pyarrow.compute", "arrow")
    if not hasattr(stream, "__arrow_c_stream__"):
        raise TypeError(f"from_arrow takes a table or an Arrow stream, not {type(stream).__name__}")
    rows = pyarrow.table(stream)
    filterable_types = {
        "string_view": "large_string",
        "binary_view": "large_binary",
    }  # which Arrow can filter
    rows = rows.cast(
        pyarrow.schema((f.name, filterable_types.get(str(f.type), f.type)) for f in rows.schema)
    )
    if _VERSION not in rows.column_names:
        raise ValueError(
            f"this is not a table from Moments.to_arrow: it has no {_VERSION!r} column"
        )
    for version in rows[_VERSION].unique().to_pylist():
        if version != VERSION:
            is_newer = isinstance(version, int) and version > VERSION
            cause = "upgrade fastperp to read it" if is_newer else "it is damaged"
            raise ValueError(f"this table of sums has version {version!r}, not {VERSION}: {cause}")
    try:
        layouts = _get_column(rows, _LAYOUT).cast(pyarrow.large_string())
        return [
            _read_layout(rows.filter(compute.equal(layouts, text)), json.loads(text))
            for text in sorted(layouts.unique().to_pylist())
        ]
    except (LookupError, TypeError, ValueError, OSError, pyarrow.ArrowException) as error:
        cause = f"its layout lacks {error}" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"this table of sums is damaged: {cause}") from error
