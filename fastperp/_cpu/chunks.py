"""Splitting long series into chunks for threads, and merging the chunks' results.

The chunks depend only on the data's shape, so any number of threads gives the same bits.
"""

from typing import NamedTuple

import numpy as np

from .._core.table import Table
from .._inputs.columns import Array, Ints
from .._jit.compiler import Kernel
from .._jit.launch import run_kernel
from .._jit.parallel import find_indices
from .tables.driver import merge_range, reduce_tree
from .tiles.descriptor import InputDescriptor

CHUNK_SIZE = 1 << 17  # points
_MAX_CHUNK_COUNT = 1 << 14  # unless there are more series than this; it bounds the extra memory
_COST_SAMPLE_SIZE = 1 << 13
CHUNK_COST = 300


def replace_bounds(source: InputDescriptor, bounds: Ints) -> InputDescriptor:
    """Return a descriptor whose series are the ranges `bounds` of a single series."""
    return source._replace(bounds=bounds, series=len(bounds))


def get_series_lengths(source: InputDescriptor) -> Ints:
    """Return the number of points in each series."""
    if source.bounds.size:
        return source.bounds[:, 1] - source.bounds[:, 0]
    return np.full(source.series, source.points)


def count_points(source: InputDescriptor) -> int:
    """Return the total length of the series, as a measure of cost. Many ranges are sampled."""
    if source.bounds.size and source.points * source.series > CHUNK_SIZE:
        sample = source.bounds[:: 1 + source.series // _COST_SAMPLE_SIZE]
        return int((sample[:, 1] - sample[:, 0]).sum()) * source.series // len(sample)
    return source.points * source.series


def slice_series(source: InputDescriptor, first: int, last: int) -> InputDescriptor:
    if source.bounds.size:
        return replace_bounds(source, source.bounds[first:last])
    return source._replace(first_series=source.first_series + first, series=last - first)


class ChunkPlan(NamedTuple):
    """`source` has `total` chunks, starting with the first chunk of each series of `unchunked`."""

    unchunked: InputDescriptor
    source: InputDescriptor
    total: int
    extra_chunk_series: Ints | None = None  # with bounds, the series of each further chunk

    def run(
        self,
        kernel: Kernel,
        *arguments: object,
        threads: int | None,
        cost: float = 1.0,
        dynamic_bytes: int = 0,
        grain: int = 1,
        chunk_cost: float = CHUNK_COST,
    ) -> bool:
        """Call a kernel whose first argument is the descriptor. `cost` is that of one point."""
        return run_kernel(
            kernel,
            self.source,
            *arguments,
            count=self.total,
            cost=cost * (count_points(self.unchunked) + self.total * chunk_cost),
            threads=threads,
            grain=grain,
            dynamic_bytes=dynamic_bytes,
        )

    def join_states(self, table: Table, threads: int | None, width: int = 1) -> Table:
        """Merge the chunks' states, of which each has `width`, by series."""
        series = self.unchunked.series
        if self.total == series:
            return table
        if self.extra_chunk_series is None:
            return reduce_tree(table, self.total // series)
        for chunk, series_index in enumerate(self.extra_chunk_series.tolist(), series):
            merge_range(table, series_index * width, table, chunk * width, width, threads)
        return np.ascontiguousarray(table[:, : series * width])

    def join_sums(self, rows: Array) -> Array:
        """Add the chunks' rows by series."""
        series = self.unchunked.series
        if self.total == series:
            return rows
        if self.extra_chunk_series is None:
            return rows.reshape(-1, series, rows.shape[1]).sum(axis=0)
        sums = rows[:series].copy()
        np.add.at(sums, self.extra_chunk_series, rows[series:])
        return sums


def choose_chunk_size(points: int, series: int, size: int) -> tuple[int, int]:
    """Return `size`, or a multiple that limits the chunk count; and the chunks per series."""
    needed = max(1, -(-points // size))
    size *= -(-needed // max(1, _MAX_CHUNK_COUNT // max(series, 1)))
    return size, max(1, -(-points // size))


def split_into_chunks(source: InputDescriptor, size: int) -> ChunkPlan:
    """Split each series into chunks of about `size` points."""
    if source.points <= size:
        return ChunkPlan(source, source, source.series)
    if not source.bounds.size:
        size, count = choose_chunk_size(source.points, source.series, size)
        return ChunkPlan(source, source._replace(chunk=size), count * source.series)
    starts, stops = source.bounds.T
    long = find_indices(lambda part: stops[part] - starts[part] > size, len(stops), threads=1)
    extra_counts = (stops[long] - starts[long] - 1) // size
    series_indices = np.repeat(long, extra_counts)
    if not series_indices.size:
        return ChunkPlan(source, source, source.series)
    ranks = (
        np.arange(len(series_indices))
        - np.repeat(np.cumsum(extra_counts) - extra_counts, extra_counts)
        + 1
    )
    starts = np.append(starts, starts[series_indices] + ranks * size)
    stops = np.minimum(starts + size, np.append(stops, stops[series_indices]))
    parts = replace_bounds(source, np.stack([starts, stops], axis=1))
    return ChunkPlan(source, parts, parts.series, series_indices)
