"""Partitioning by group key or by offsets."""

import numpy as np

from ..._core.table import Table, allocate_states
from ..._inputs.arguments import ValidatedData
from ..._inputs.columns import Array
from ..._inputs.groups import Groups
from ..._inputs.keys import GroupKeys
from ..._inputs.points import Points
from ..._inputs.validation import Validator
from ..._jit.simd import LANE_COUNT
from ..axis.driver import DescriptorBatch
from ..batch import SeriesBatch
from ..chunks import CHUNK_SIZE, replace_bounds, split_into_chunks
from ..tables.driver import STATES_REQUEST, Request, has_suspect_states, take_columns
from ..tiles.layout import make_points_layout
from .kernels import Binning
from .runs import expand_runs
from .shuffled import BIN_BYTES, reduce_shuffled
from .sorting import (
    SortedPoints,
    make_keyed_layout,
    mask_missing_keys,
    restore_order,
    scatter_by_bin,
    sort_points,
)

# More groups than this are first split into buckets, whose tables stay cached.
_MAX_DIRECT_GROUPS = 1 << 15
_BUCKET_BITS = 10
_POINTS_PER_GROUP = 256  # in a chunk, so that its table is small beside its points
_MAX_CHUNK_SIZE = 1 << 21
_MAX_CHUNK_COUNT = 64


class SortedGroupBatch(DescriptorBatch):
    """Groups whose points are together."""

    def __init__(self, runs: SortedPoints, validator: Validator) -> None:
        super().__init__(replace_bounds(runs.layout.source, runs.bounds), runs.layout, validator)
        self.keys = runs.group_keys
        self._runs = runs

    def restore_point_order(self, flat: Array) -> tuple[Array, Array]:
        group_indices = expand_runs(
            self._runs.bounds, len(flat), np.arange(self.count, dtype=np.int32)
        )
        shape = self.validator.points.shape
        indices = self._runs.indices
        values = restore_order(flat, indices, self.threads).reshape(shape)
        return values, restore_order(group_indices, indices, self.threads).reshape(shape)


class ReducedBatch(SeriesBatch):
    """Fits whose states are already known."""

    def __init__(self, table: Table, group_keys: GroupKeys | None, validator: Validator) -> None:
        super().__init__(table.shape[1], validator)
        self.keys = group_keys
        self._table = table

    def slice(self, first: int, last: int) -> "ReducedBatch":
        return ReducedBatch(np.ascontiguousarray(self._table[:, first:last]), None, self.validator)

    def reduce(self, request: Request = STATES_REQUEST) -> Table:
        return request.from_states(self._table, self.threads)


def _reduce_unsorted(points: Points, groups: Groups) -> ReducedBatch:
    """Sum each group without putting all its points together."""
    threads = points.input_options.threads
    layout, codes = make_keyed_layout(points, groups)
    bits = (max(codes.bins, LANE_COUNT) - 1).bit_length()
    if codes.bins > _MAX_DIRECT_GROUPS:
        bits = max(_BUCKET_BITS, bits - _BUCKET_BITS)
        buckets = codes._replace(shift=bits, bins=((codes.bins - 1) >> bits) + 1)
        layout = scatter_by_bin(layout, buckets, np.empty(0, np.int64), threads)
    width = 1 << bits
    size = max(
        CHUNK_SIZE,
        min(_POINTS_PER_GROUP * width, _MAX_CHUNK_SIZE),
        layout.source.points // _MAX_CHUNK_COUNT,
    )
    chunks = split_into_chunks(layout.source, size)
    table = allocate_states(chunks.total * width)
    has_points = np.empty((chunks.total, width))
    binning = Binning(low=codes.low, shift=0, mask=width - 1, bins=width)
    arguments = binning, table, has_points.ravel()
    chunks.run(
        reduce_shuffled, *arguments, threads=threads, cost=6, dynamic_bytes=width * BIN_BYTES
    )
    used = np.flatnonzero(chunks.join_sums(has_points).ravel()[groups.has_missing : codes.bins])
    table = take_columns(
        chunks.join_states(table, threads, width), used + groups.has_missing, threads
    )
    validator = Validator(points)
    validator.validate_if(has_suspect_states(table))
    return ReducedBatch(table, groups.group_keys.at(used), validator)


def partition_by_key(data: ValidatedData, is_multipass: bool) -> SeriesBatch:
    assert data.groups is not None
    points = mask_missing_keys(data.points, data.groups)
    if is_multipass or data.groups.bounds is not None:
        return SortedGroupBatch(
            sort_points(points, data.groups, keeps_permutation=is_multipass), Validator(points)
        )
    return _reduce_unsorted(points, data.groups)


def partition_by_offsets(data: ValidatedData) -> SeriesBatch:
    offsets = data.offsets
    assert offsets is not None
    bounds = np.lib.stride_tricks.as_strided(offsets, (len(offsets) - 1, 2), offsets.strides * 2)
    runs = SortedPoints(make_points_layout(data.points, reorder=False), bounds, None, None)
    return SortedGroupBatch(runs, Validator(data.points))
