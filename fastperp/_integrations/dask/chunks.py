"""Splitting the inputs of a call into aligned chunks, each of which takes the eager path."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core.table import Table
from ..._inputs.arguments import KEY_PREFIX, Arguments, add_labels, describe_axes
from ..._inputs.containers import read_container
from ..._inputs.metadata import Metadata
from ..._inputs.points import Shape, check_points, expand_array, find_common_shape, get_input_axes
from ..._inputs.validation import BadValueError
from ..._optional import ThirdParty, get_library, import_optional
from ..._result.lazy import delay

type Inputs = dict[str, ThirdParty]
# Returns the table of one chunk, and the metadata that the chunk itself determines.
type ChunkTask = Callable[[Arguments], tuple[Table, Metadata]]


class ChunkGrid(NamedTuple):
    """The inputs of a call, as a grid of delayed `Inputs`. Partitions make a 1-D grid."""

    cells: NDArray[np.object_]
    axes: Shape  # that are fitted
    sizes: list[Shape] | None  # of the chunks along each axis; unknown for partitions
    input_axes: dict[str, Shape]  # the axes that each array really has


def is_frame(value: object) -> bool:
    """Return whether `value` is a Dask DataFrame or Series."""
    return hasattr(value, "divisions")


def _make_placeholder(name: str, value: ThirdParty, holds_times: bool) -> ThirdParty:
    """Return an input with the type and shape of `value`, but none of its data."""
    if get_library(value) != "dask":
        return value
    if np.isnan(() if is_frame(value) else value.shape).any():
        raise ValueError(f"{name} has chunks of unknown size: call compute_chunk_sizes() on it")
    dtype = getattr(value, "dtype", None)
    if dtype == np.dtype(object):
        dtype = np.dtype("M8[s]" if holds_times else float)
    if is_frame(value):
        return value._meta if dtype is None else value._meta.astype(dtype)
    return np.broadcast_to(np.zeros((), dtype), value.shape)


def infer_metadata(arguments: Arguments) -> tuple[Metadata, int]:
    """Validate all but the lazy values. Return the metadata and the rank of the inputs."""
    if arguments.offsets is not None:
        raise ValueError(
            "offsets is not supported for Dask collections: pass a key for each point as by"
        )
    has_frames = any(map(is_frame, arguments.inputs.values()))
    for name, value in arguments.inputs.items():
        if has_frames and not is_frame(value) and np.ndim(value):
            raise ValueError(f"{name} must be a Dask series with the other inputs' partitions")
    has_time_unit = arguments.input_options.time_unit is not None
    inputs = {
        name: _make_placeholder(name, value, has_time_unit and name == "x")
        for name, value in arguments.inputs.items()
        if name != "on" and not name.startswith(KEY_PREFIX)
    }
    points = check_points(inputs, arguments.axes, arguments.input_options)
    metadata = describe_axes(arguments, points.shape, points.axes)
    metadata = add_labels(metadata, points, {}, arguments.window is not None)
    return metadata._replace(fitted_shape=()) if has_frames else metadata, len(points.shape)


def _zip_inputs(names: Sequence[str], *values: ThirdParty) -> Inputs:
    return dict(zip(names, values, strict=True))


def _box_inputs(names: Sequence[str], *partitions: ThirdParty) -> ThirdParty:
    return import_optional("pandas", "dask").Series([_zip_inputs(names, *partitions)], dtype=object)


def _has_missing_dependency(value: ThirdParty) -> bool:
    graph = dict(value.__dask_graph__())
    return any(
        key not in graph for task in graph.values() for key in getattr(task, "dependencies", ())
    )


def _split_frames(arguments: Arguments) -> ChunkGrid:
    frames = {name: value for name, value in arguments.inputs.items() if is_frame(value)}
    for name, value in frames.items():
        if value.npartitions != next(iter(frames.values())).npartitions:
            raise ValueError(f"{name} must be a Dask series with the other inputs' partitions")
    # Optimizing the inputs together keeps their partitions aligned and reads each column once.
    boxes = import_optional("dask.dataframe", "dask").map_partitions(
        functools.partial(_box_inputs, list(frames)),
        *frames.values(),
        meta=(None, object),
        align_dataframes=False,
        enforce_metadata=False,
        transform_divisions=False,
    )
    partitions = boxes.to_delayed()
    if _has_missing_dependency(partitions[0]):  # Dask's fusion of reads with different projections
        partitions = boxes.to_delayed(optimize_graph=False)
    cells = np.fromiter((box.iloc[0] for box in partitions), object, len(partitions))
    return ChunkGrid(cells, arguments.axes or (0,), None, {})


def _is_sliced_in_memory(name: str, value: ThirdParty) -> bool:
    """Key columns stay in their containers, since no NumPy array preserves every key type."""
    return name.startswith(KEY_PREFIX) and get_library(value) not in ("", "dask")


def _convert_to_dask(name: str, value: ThirdParty) -> ThirdParty:
    array = import_optional("dask.array", "dask")
    if get_library(value) == "dask":
        return value
    if _is_sliced_in_memory(name, value):
        return array.arange(len(value), chunks=-1)
    values, mask, _, _ = read_container(name, value)
    return array.from_array(
        values if mask is None else np.ma.masked_array(values, mask), -1, name=False, asarray=False
    )


def _split_arrays(arguments: Arguments) -> ChunkGrid:
    inputs = arguments.inputs
    arrays = {name: _convert_to_dask(name, value) for name, value in inputs.items()}
    shape, axes = find_common_shape(
        tuple((name, array.shape) for name, array in arrays.items()), arguments.axes
    )
    input_axes = {
        name: get_input_axes(array.ndim, len(shape), axes) for name, array in arrays.items()
    }
    order = tuple(range(len(shape)))
    pairs = (
        (expand_array(array, len(shape), axes), order) for array in arrays.values() if array.ndim
    )
    _, unified = import_optional("dask.array", "dask").unify_chunks(*itertools.chain(*pairs))
    sizes = [
        max(options, key=sum) for options in zip(*(array.chunks for array in unified), strict=True)
    ]
    names = [name for name, array in arrays.items() if array.ndim]
    # One blockwise layer fuses with the inputs' own, so that no chunk moves between workers.
    boxes = import_optional("dask.array", "dask").map_blocks(
        functools.partial(_zip_inputs, names),
        *unified,
        chunks=sizes,
        meta=np.empty((0,) * len(shape), object),
    )
    cells = boxes.to_delayed()
    bounds = np.cumsum([0, *sizes[axes[0]]]) if axes else ()
    keys = [name for name in names if _is_sliced_in_memory(name, inputs[name])]
    for index in np.ndindex(cells.shape) if keys else ():
        start, stop = bounds[index[axes[0]] :][:2]
        columns = {name: _slice_rows(inputs[name], start, stop) for name in keys}
        cells[index] = delay(functools.partial(_replace_inputs, columns), cells[index])
    return ChunkGrid(cells, axes, sizes, input_axes)


def _replace_inputs(replacements: Inputs, inputs: Inputs) -> Inputs:
    return inputs | replacements


def _slice_rows(column: ThirdParty, start: int, stop: int) -> ThirdParty:
    rows = column.iloc if hasattr(column, "iloc") else column
    return rows[int(start) : int(stop)]


def split_inputs(arguments: Arguments) -> ChunkGrid:
    has_frames = any(map(is_frame, arguments.inputs.values()))
    return _split_frames(arguments) if has_frames else _split_arrays(arguments)


def make_chunk_arguments(arguments: Arguments, grid: ChunkGrid) -> Arguments:
    """Return the arguments without their chunked inputs. Dask gives each core one task."""
    threads = arguments.input_options.threads or 1
    window = arguments.window
    return arguments._replace(
        inputs={
            name: value
            for name, value in arguments.inputs.items()
            if not (is_frame(value) or np.ndim(value))
        },
        axes=grid.axes
        if grid.sizes and not (arguments.key_names and arguments.axes is None)
        else arguments.axes,
        window=window
        if window is None or window.on is None
        else dataclasses.replace(window, on=()),
        input_options=arguments.input_options._replace(threads=threads),
        metadata=arguments.metadata._replace(threads=threads, template=None),
        is_lazy=False,
    )


def run_chunk[R](
    task: Callable[[Arguments], R],
    arguments: Arguments,
    input_axes: dict[str, Shape],
    corner: Sequence[int] | None,
    inputs: Inputs,
) -> R:
    """Run `task` on one chunk, whose first point has the index `corner` if that is known."""
    try:
        return task(arguments._replace(inputs=inputs | arguments.inputs))
    except BadValueError as error:
        if corner is None or not error.index:
            raise BadValueError(
                error.name,
                error.index,
                f"of one partition {error.problem}" if error.index else error.problem,
            ) from None
        index = tuple(corner[axis] + error.index[axis] for axis in input_axes[error.name])
        raise BadValueError(error.name, index, error.problem) from None


def get_corner(grid: ChunkGrid, index: Shape) -> list[int] | None:
    if not grid.sizes:
        return None
    return [sum(sizes[:k]) for sizes, k in zip(grid.sizes, index, strict=True)]
