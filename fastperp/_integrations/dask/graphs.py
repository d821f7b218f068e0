"""The pipeline as Dask graphs.

Closed-form lines need only the states of each chunk, which are merged in a tree. Windows overlap
their chunks. Every other estimator needs each series in one chunk.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._backend import ResultTable, get_field_dtype, get_host_backend
from ..._core.table import Table
from ..._estimators.config import EstimatorConfig
from ..._estimators.registry import CONFIG_KEYWORDS
from ..._inputs.arguments import Arguments
from ..._inputs.metadata import Metadata
from ..._inputs.points import Shape
from ..._moments import Moments, make_moments
from ..._optional import ThirdParty, import_optional
from ..._pipeline import (
    Plan,
    complete_metadata,
    fit_on_host,
    is_single_fit,
    make_fit,
    make_fit_from_full,
    make_plan,
    reduce_on_host,
    reduce_to_states,
    run_inference,
    validate,
)
from ..._result.attachments import Attachments, RetainedInput
from ..._result.columns import expand_fields, get_default_columns, get_public_name
from ..._result.fit import Fit
from ..._result.lazy import Lazy, delay
from .chunks import (
    ChunkGrid,
    ChunkTask,
    get_corner,
    infer_metadata,
    make_chunk_arguments,
    run_chunk,
    split_inputs,
)
from .overlap import fit_windows

_TREE_WIDTH = 16

type ChunkResult = tuple[Table, Metadata]


def _solve_chunk(plan: Plan, arguments: Arguments) -> ChunkResult:
    data = validate(arguments)
    config = plan.config._replace(returns_point_weights=False)
    (table, keys), _ = reduce_on_host(data, plan._replace(config=config))
    return table, complete_metadata(data.metadata, keys)


def _infer_chunk(
    config: EstimatorConfig, task: str, parameters: Mapping[str, float], arguments: Arguments
) -> ChunkResult:
    data = validate(arguments)
    return run_inference(data, config, task, parameters), data.metadata


def _finalize_chunk(plan: Plan, result: ChunkResult) -> ChunkResult:
    """Replace a table of states with the plan's columns."""
    assert plan.columns is not None
    rows = get_host_backend(1).finalize(
        ResultTable(plan.kind, result[0]), plan.config.options, plan.columns
    )
    return np.array([rows[name] for name in plan.columns]), result[1]


def _merge_results(*results: ChunkResult) -> ChunkResult:
    return sum(itertools.starmap(make_moments, results), Moments())._get_total()


def _merge_tree(cells: Sequence[ThirdParty]) -> ThirdParty:
    while len(cells) > 1:
        cells = [
            delay(_merge_results, *cells[k : k + _TREE_WIDTH])
            for k in range(0, len(cells), _TREE_WIDTH)
        ]
    return cells[0]


def _has_whole_series(grid: ChunkGrid) -> bool:
    return all(length == 1 for axis, length in enumerate(grid.cells.shape) if axis in grid.axes)


def _map_cells(function: Callable[[Shape], object], shape: Shape) -> NDArray[np.object_]:
    return np.fromiter(map(function, np.ndindex(shape)), object, math.prod(shape)).reshape(shape)


def _run_on_grid(task: ChunkTask, arguments: Arguments, grid: ChunkGrid) -> NDArray[np.object_]:
    """Return a delayed `ChunkResult` for each result chunk, merged along the fitted axes."""
    chunk_arguments = make_chunk_arguments(arguments, grid)
    if arguments.window is not None and not _has_whole_series(grid):
        if len(grid.axes) != 1:
            raise ValueError("a window moves along one axis: pass axis or dim")
        constant = frozenset(
            name
            for name, axes in grid.input_axes.items()
            if grid.axes[0] not in axes
            or np.shape(arguments.inputs[name])[axes.index(grid.axes[0])] == 1
        )
        return fit_windows(task, chunk_arguments, grid, constant)

    def run_cell(index: Shape) -> ThirdParty:
        run = functools.partial(
            run_chunk, task, chunk_arguments, grid.input_axes, get_corner(grid, index)
        )
        return delay(run, grid.cells[index])

    cells = _map_cells(run_cell, grid.cells.shape)
    if arguments.window is not None:
        return cells
    axes = [axis for axis in grid.axes if axis < cells.ndim]
    cells = np.moveaxis(cells, axes, range(-len(axes), 0))
    shape = cells.shape[: cells.ndim - len(axes)]
    parts = cells.reshape(*shape, -1)
    return _map_cells(lambda index: _merge_tree(list(parts[index])), shape)


def _assemble(
    shape: Shape, metadata: Metadata, is_partitioned: bool, *results: ChunkResult
) -> ChunkResult:
    """Concatenate the chunks of a result, which form a grid of `shape`."""
    tables = [table for table, _ in results]
    first = results[0][1]
    if not is_partitioned:
        grid = np.fromiter(tables, object, len(tables)).reshape(shape)
        return np.block(grid.tolist()) if shape else tables[0], complete_metadata(
            metadata, first.groups
        )
    first = first._replace(threads=metadata.threads)
    if not shape:
        return tables[0], first
    index = first.labels[0].append([chunk_metadata.labels[0] for _, chunk_metadata in results[1:]])
    return np.concatenate(tables, axis=1), first._replace(labels=(index, *first.labels[1:]))


def _assemble_lazily(cells: NDArray[np.object_], grid: ChunkGrid, metadata: Metadata) -> ThirdParty:
    return delay(
        functools.partial(_assemble, cells.shape, metadata, grid.sizes is None), *cells.flat
    )


def reduce_lazily(arguments: Arguments) -> Lazy[Moments]:
    metadata, _ = infer_metadata(arguments)
    grid = split_inputs(arguments)
    cells = _run_on_grid(reduce_to_states, arguments, grid)
    return Lazy(_assemble_lazily(cells, grid, metadata)).then(lambda result: make_moments(*result))


class _RetainedCollections(NamedTuple):
    """A `RetainedInput` that computes the Dask collections again."""

    arguments: Arguments
    config: EstimatorConfig

    def run(self, task: str, **parameters: float) -> Table:
        grid = split_inputs(self.arguments)
        cells = _run_on_grid(
            functools.partial(_infer_chunk, self.config, task, parameters), self.arguments, grid
        )
        return _assemble_lazily(cells, grid, Metadata()).compute()[0]

    def swap(self) -> _RetainedCollections:
        inputs = self.arguments.inputs
        return self._replace(
            arguments=self.arguments._replace(inputs=inputs | {"x": inputs["y"], "y": inputs["x"]})
        )


def _plan_cells(plan: Plan, arguments: Arguments, grid: ChunkGrid) -> NDArray[np.object_]:
    """Return the delayed chunks of the plan's table."""
    is_local = _has_whole_series(grid) or (
        arguments.window is not None and arguments.window.halflife is None
    )
    if is_local or plan.columns is None:
        return _run_on_grid(functools.partial(_solve_chunk, plan), arguments, grid)
    cells = _run_on_grid(
        functools.partial(_solve_chunk, plan._replace(columns=None)), arguments, grid
    )
    return _map_cells(
        lambda index: delay(functools.partial(_finalize_chunk, plan), cells[index]), cells.shape
    )


def _wrap_result(
    plan: Plan, is_single: bool, retained: RetainedInput | None, result: ChunkResult
) -> Fit[Any]:
    table, metadata = result
    attachments = None if retained is None else Attachments(table.shape[1:], retained=retained)
    return (make_fit_from_full if is_single else make_fit)(table, plan, metadata, attachments)


def _build_dataset(
    plan: Plan,
    arguments: Arguments,
    grid: ChunkGrid,
    metadata: Metadata,
    fields: Sequence[str] | None,
) -> ThirdParty:
    from ..xarray import make_dataset

    assert grid.sizes is not None
    description = plan.config.description
    columns = plan.columns or get_default_columns(plan.kind, description)
    columns = columns if fields is None else expand_fields(fields, description)
    cells = _plan_cells(plan._replace(columns=columns), arguments, grid)
    sizes = [
        sizes for axis, sizes in enumerate(grid.sizes) if arguments.window or axis not in grid.axes
    ]
    array = import_optional("dask.array", "dask")

    def make_block(index: Shape) -> ThirdParty:
        shape = len(columns), *(axis_sizes[k] for axis_sizes, k in zip(sizes, index, strict=True))
        return array.from_delayed(cells[index][0], shape, float)

    table = array.block(_map_cells(make_block, cells.shape).tolist())
    variables = {
        get_public_name(name, description): table[row].astype(get_field_dtype(name, plan.kind))
        for row, name in enumerate(columns)
    }
    return make_dataset(variables, metadata.template, metadata)


def fit_lazily(
    estimator: str, arguments: Arguments, options: Mapping[str, object]
) -> Lazy[Fit[Any]]:
    metadata, rank = infer_metadata(arguments)
    plan = make_plan(estimator, arguments, metadata.units, options)
    grid = split_inputs(arguments)
    if plan.config.is_multipass and arguments.window is None and not _has_whole_series(grid):
        raise ValueError(
            f"{plan.config.name_multipass_option()} needs each series whole, so a Dask collection"
            " must have its fitted dimension in one chunk or partition: rechunk it, or call"
            " .compute() on it if it fits in memory"
        )

    if grid.cells.size == 1 and plan.config.is_multipass:  # the eager path also gives point weights
        eager_options = {
            key: options[key] for key in options if key in CONFIG_KEYWORDS or key == "fields"
        }
        task = functools.partial(
            fit_on_host, estimator, options=eager_options | {"method": plan.config.method}
        )
        chunk_arguments = make_chunk_arguments(arguments, grid)._replace(metadata=metadata)
        run = functools.partial(
            run_chunk,
            task,
            chunk_arguments,
            grid.input_axes,
            get_corner(grid, (0,) * grid.cells.ndim),
        )
        value = delay(run, grid.cells.flat[0])
    else:
        is_single = is_single_fit(arguments, rank)
        has_inference = plan.config.estimator.inference is not None and plan.columns is None
        retained = _RetainedCollections(arguments, plan.config) if has_inference else None
        cells = _plan_cells(plan._replace(columns=None) if is_single else plan, arguments, grid)
        value = delay(
            functools.partial(_wrap_result, plan, is_single, retained),
            _assemble_lazily(cells, grid, metadata),
        )
    if metadata.template is None or metadata.has_key_axis:
        return Lazy(value)
    return Lazy(value, functools.partial(_build_dataset, plan, arguments, grid, metadata))
