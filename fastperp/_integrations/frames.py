"""Fits out, as pandas or polars tables with a row for each."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from .._inputs.columns import Array
from .._inputs.containers import read_container
from .._inputs.groups import KeyColumn
from .._inputs.metadata import Metadata
from .._inputs.points import Shape
from .._optional import ThirdParty, get_library, import_optional
from .keys import make_pandas_keys, make_polars_keys


def _get_axis_labels(metadata: Metadata, axis: int) -> tuple[str, ThirdParty]:
    """Return an axis's name, and its labels if it has any."""
    if metadata.template is not None:
        dim = metadata.template.dims[axis]
        return str(dim), metadata.template.indexes.get(dim)
    return "", metadata.labels[axis] if metadata.labels else None


def make_axis_columns(metadata: Metadata, shape: Shape, axis: int) -> dict[str, KeyColumn]:
    name, labels = _get_axis_labels(metadata, axis)
    rank = len(shape)
    if labels is None and rank == 1 and not name:
        return {}
    indices = np.indices(shape, sparse=True)[axis]
    indices = np.broadcast_to(indices, shape).reshape(math.prod(shape))
    name = name or ("index" if rank == 1 else f"dim_{axis}")
    if labels is None:
        return {name: KeyColumn(indices, None)}
    if get_library(labels) != "pandas":
        return {name: KeyColumn(np.array(labels, object)[indices], None)}
    columns = {}
    for level, item in enumerate(labels.names):
        values = labels.get_level_values(level)
        default = name if labels.nlevels == 1 else f"level_{level}"
        keys = read_container("the index", values).values[indices]
        columns[default if item is None else str(item)] = KeyColumn(keys, values.dtype)
    return columns


def make_key_columns(
    shape: Shape, metadata: Metadata, taken: Collection[str]
) -> dict[str, KeyColumn]:
    """Return the columns that identify each fit. A name in `taken` gets a trailing underscore."""
    columns: dict[str, KeyColumn] = {}
    first_axis = 0
    if metadata.groups is not None:
        first_axis = 1 if metadata.has_key_axis else len(shape)
        repeats = math.prod(shape[first_axis:])
        for name, keys in metadata.groups.columns().items():
            columns[name] = KeyColumn(keys.repeat(repeats), metadata.groups.data_types[name])
    for axis in range(first_axis, len(shape)):
        columns |= make_axis_columns(metadata, shape, axis)
    return {f"{name}_" if name in taken else name: column for name, column in columns.items()}


def _flatten_columns(columns: Mapping[str, Array]) -> dict[str, Array]:
    return {name: np.array(values, order="C").reshape(-1) for name, values in columns.items()}


def to_pandas(columns: Mapping[str, Array], shape: Shape, metadata: Metadata) -> ThirdParty:
    pandas = import_optional("pandas", "pandas")
    index = metadata.labels[0] if len(metadata.labels) == len(shape) == 1 else None
    if get_library(index) != "pandas":
        result = make_key_columns(shape, metadata, columns)
        levels = [make_pandas_keys(*column).rename(name) for name, column in result.items()]
        index = (
            pandas.MultiIndex.from_arrays(levels) if len(levels) > 1 else next(iter(levels), None)
        )
    return pandas.DataFrame(_flatten_columns(columns), index=index, copy=False)


def to_polars(columns: Mapping[str, Array], shape: Shape, metadata: Metadata) -> ThirdParty:
    polars = import_optional("polars", "polars")
    result = make_key_columns(shape, metadata, columns)
    labels = {name: make_polars_keys(*column) for name, column in result.items()}
    return polars.DataFrame(labels | _flatten_columns(columns), nan_to_null=True)


def to_wide_frame(values: Array, metadata: Metadata) -> ThirdParty:
    if not (metadata.window_axes and metadata.frame_library and len(metadata.labels) == 2):
        raise ValueError(
            "to_wide_frame is for windows over the columns of a frame: pass a"
            " frame with window and axis=0"
        )
    index, names = metadata.labels
    if metadata.frame_library == "pandas":
        return import_optional("pandas", "pandas").DataFrame(
            values.copy(order="K"), index, names, copy=False
        )
    if metadata.frame_library == "polars":
        return import_optional("polars", "polars").DataFrame(
            values, list(names), orient="row", nan_to_null=True
        )
    pyarrow = import_optional("pyarrow", "arrow")
    return pyarrow.table(
        [pyarrow.array(column, from_pandas=True) for column in values.T], list(names)
    )
