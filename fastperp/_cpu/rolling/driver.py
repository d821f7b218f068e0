"""A fit for each point, from the window that moves with it."""

import abc
import copy
from typing import NamedTuple, Self

import numpy as np

from ..._core.solve import is_least_squares
from ..._core.table import Table, allocate_states
from ..._inputs.arguments import ValidatedData
from ..._inputs.columns import Array, Ints
from ..._inputs.validation import Validator
from ..._inputs.windows import WindowOffsets
from ..._jit import parallel
from ..._jit.launch import run_kernel
from ..._jit.simd import LANE_COUNT
from ..axis.kernels import reduce_along
from ..batch import SeriesBatch
from ..chunks import ChunkPlan, replace_bounds
from ..groups.sorting import mask_missing_keys, restore_order, sort_points
from ..tables.driver import STATES_REQUEST, Request, merge_tables
from ..tables.output import SLOPE_ONLY, STATES, Output
from ..tiles.descriptor import InputDescriptor
from ..tiles.layout import Layout, concatenate_series, make_points_layout
from .bounds import WindowIndex, list_bounds
from .fixed.blocks import MAX_WINDOW_SIZE, count_lane_windows
from .fixed.kernels import FIXED_KERNELS
from .fixed.sums import MIN_WINDOW_SIZE
from .kernels import LEAF_SIZE, MAX_TREELESS_LENGTH, merge_windows
from .segments import SEGMENT_LENGTH, ChunkedRange

_NO_INTS = np.empty(0, np.int64)
_NO_FLOATS = np.empty(0)
_EMPTY_TREE = allocate_states(0)
_MERGING_COST = 50  # of a window
_SUMMING_COST = 6
_MIN_FIXED_WINDOW_COUNT = 512  # for fewer windows, the transposition costs more than it saves
_CHUNK_SIZE = 1 << 14  # and about how many a thread takes at a time


class ConcatenatedSeries(NamedTuple):
    """All series end to end, as one."""

    layout: Layout
    window_index: WindowIndex
    indices: Ints | None  # the permutation, if the points were sorted by key
    validator: Validator


def _check_sorted(positions: Array, edges: Ints, indices: Ints | None) -> None:
    decreases = positions[1:] < positions[:-1]
    decreases[edges[1:-1] - 1] = False
    if decreases.any():
        offset = int(decreases.argmax()) + 1
        index = offset if indices is None else int((indices == offset).argmax())
        qualifier = " within each group" if edges.size else ""
        raise ValueError(f"on must be sorted{qualifier}, but on[{index}] is below the one before")


def _make_window_index(length: int, edges: Ints, positions: Array | None) -> WindowIndex:
    if positions is None:
        return WindowIndex(length=length, edges=edges, ticks=_NO_INTS, on=_NO_FLOATS)
    if positions.dtype.kind == "f":
        return WindowIndex(length=length, edges=edges, ticks=_NO_INTS, on=positions)
    return WindowIndex(length=length, edges=edges, ticks=positions, on=_NO_FLOATS)


def concatenate_partitions(data: ValidatedData) -> ConcatenatedSeries:
    """Concatenate a series for each group, offset range, or line along the axis."""
    assert data.window is not None
    points = data.points
    positions = data.window.positions
    length = points.shape[points.axes[0]]
    edges = _NO_INTS
    indices = None
    if data.offsets is not None:
        layout = make_points_layout(points, reorder=False)
        edges = np.unique(np.append(data.offsets, [0, length]))
        length = int(np.diff(edges).max(initial=0))
    elif data.groups is None:
        layout = concatenate_series(make_points_layout(points))
    else:
        points = mask_missing_keys(points, data.groups)
        layout, bounds, _, indices = sort_points(points, data.groups, keeps_permutation=True)
        edges = np.unique(np.append(bounds, [0, length]))
        length = int(np.diff(edges).max(initial=0))
        if positions is not None and data.groups.has_missing:  # those need be in no order
            positions = np.where(data.groups.codes < data.groups.low, 0, positions)
        if positions is not None and indices is not None:
            original = positions
            positions = np.empty_like(original)
            positions[indices] = original
    if positions is not None:
        _check_sorted(positions, edges, indices)
    return ConcatenatedSeries(
        layout, _make_window_index(length, edges, positions), indices, Validator(points)
    )


class WindowBatch(SeriesBatch, abc.ABC):
    """The fits of the points from `start` on."""

    def __init__(self, concatenated: ConcatenatedSeries) -> None:
        super().__init__(concatenated.layout.source.points, concatenated.validator)
        self.concatenated = concatenated
        self.start = 0

    def slice(self, first: int, last: int) -> Self:
        part = copy.copy(self)
        part.start = self.start + first
        part.count = last - first
        return part

    def reshape_result(self, flat: Array) -> Array:
        layout = self.concatenated.layout
        return layout.unflatten(
            restore_order(flat, self.concatenated.indices, self.threads), layout.point_axes
        )


def _build_tree(
    source: InputDescriptor,
    window_index: WindowIndex,
    window_offsets: WindowOffsets,
    threads: int | None,
) -> Table:
    """Return a segment tree of states, or an empty table if the windows are short."""
    is_fixed_size = not (window_index.ticks.size or window_index.on.size)
    if window_index.length <= MAX_TREELESS_LENGTH or (
        is_fixed_size and window_offsets.preceding + window_offsets.following <= MAX_TREELESS_LENGTH
    ):
        return _EMPTY_TREE
    leaves = STATES_REQUEST.allocate_output(source.points // LEAF_SIZE)
    blocks = ChunkPlan(source, source._replace(chunk=LEAF_SIZE), source.points // LEAF_SIZE)
    blocks.run(reduce_along, leaves, threads=threads)
    levels = [leaves.table]
    while levels[-1].shape[1] > 1:
        levels.append(merge_tables(levels[-1][:, :-1:2], levels[-1][:, 1::2], threads))
    return np.concatenate(levels, axis=1)


class RollingBatch(WindowBatch):
    def __init__(
        self, concatenated: ConcatenatedSeries, window_offsets: WindowOffsets, tree: Table
    ) -> None:
        super().__init__(concatenated)
        self._window_offsets = window_offsets
        self._tree = tree

    def describe(self) -> InputDescriptor:
        bounds = np.empty((2, self.count), np.int64)
        list_bounds.run(self.concatenated.window_index, self._window_offsets, self.start, bounds)
        return replace_bounds(self.concatenated.layout.source, bounds.T)

    def _merge_windows(
        self, chunked_range: ChunkedRange, output: Output, chunks: range, threads: int | None
    ) -> bool:
        arguments = (
            self.concatenated.layout.source,
            self.concatenated.window_index,
            self._window_offsets,
            self._tree,
            chunked_range,
            output,
        )
        cost = min(len(chunks) * chunked_range.chunk, self.count) * _MERGING_COST
        return run_kernel(
            merge_windows,
            *arguments,
            first=chunks.start,
            count=len(chunks),
            cost=cost,
            threads=threads,
        )

    def _suits_fixed_kernel(self, output: Output) -> bool:
        """Return whether the windows have a supported fixed size, and few are truncated."""
        window_index = self.concatenated.window_index
        size = self._window_offsets.preceding + self._window_offsets.following
        if (
            window_index.ticks.size
            or window_index.on.size
            or self.count < _MIN_FIXED_WINDOW_COUNT
            or not MIN_WINDOW_SIZE <= size <= MAX_WINDOW_SIZE
        ):
            return False
        points = self.concatenated.layout.source.points
        length = (
            points / (len(window_index.edges) - 1)
            if window_index.edges.size
            else window_index.length
        )
        has_no_line = output.fields != STATES and output.options.min_points >= size
        shortest = min(
            window_index.length, int(np.diff(window_index.edges).min(initial=window_index.length))
        )
        is_truncated_twice = self._window_offsets.following and shortest < size
        return length >= size * (2 if has_no_line else 8) and (
            has_no_line or not is_truncated_twice
        )

    def _sum_windows(self, output: Output) -> bool:
        size = self._window_offsets.preceding + self._window_offsets.following
        block_size = LANE_COUNT * count_lane_windows(size)
        chunked_range = ChunkedRange(
            self.start, self.start + self.count, block_size * max(_CHUNK_SIZE // block_size, 2)
        )
        needs_fallback = np.zeros(-(-self.count // chunked_range.chunk), bool)
        arguments = (
            self.concatenated.layout.source,
            self.concatenated.window_index,
            self._window_offsets,
            chunked_range,
            output,
            needs_fallback,
            self.validator.points.input_options.nan_policy != "raise",
        )
        needs_validation = run_kernel(
            FIXED_KERNELS[output.fields == SLOPE_ONLY, is_least_squares(output.options)],
            *arguments,
            count=len(needs_fallback),
            cost=self.count * _SUMMING_COST,
            threads=self.threads,
        )

        def merge_chunk(chunk: int) -> bool:
            output.table[:, chunk * chunked_range.chunk : (chunk + 1) * chunked_range.chunk] = 0.0
            return self._merge_windows(chunked_range, output, range(chunk, chunk + 1), threads=1)

        chunks = np.flatnonzero(needs_fallback).tolist()
        cost = len(chunks) * chunked_range.chunk * _MERGING_COST
        return (
            any(parallel.map_parallel(merge_chunk, chunks, cost, self.threads)) or needs_validation
        )

    def reduce(self, request: Request = STATES_REQUEST) -> Table:
        output = request.allocate_output(self.count)
        if self._suits_fixed_kernel(output):
            needs_validation = self._sum_windows(output)
        else:
            # Segments of whole series have the same pattern of windows, which is quicker.
            length = self.concatenated.window_index.length
            segment_length = (
                SEGMENT_LENGTH - SEGMENT_LENGTH % length
                if 0 < length < SEGMENT_LENGTH
                else SEGMENT_LENGTH
            )
            chunked_range = ChunkedRange(
                self.start, self.start + self.count, LANE_COUNT * segment_length
            )
            chunks = range(-(-self.count // chunked_range.chunk))
            needs_validation = self._merge_windows(chunked_range, output, chunks, self.threads)
        self.validator.validate_if(needs_validation)
        return output.table


def partition_rolling(data: ValidatedData) -> SeriesBatch:
    assert data.window is not None
    assert data.window.window_offsets is not None
    concatenated = concatenate_partitions(data)
    window_offsets = data.window.window_offsets
    return RollingBatch(
        concatenated,
        window_offsets,
        _build_tree(
            concatenated.layout.source,
            concatenated.window_index,
            window_offsets,
            data.metadata.threads,
        ),
    )
