"""The counting sort that brings the points of each bin together."""

from typing import NamedTuple

import numpy as np

from ..._inputs.columns import Ints
from ..._jit.compiler import INT, INTS, jit_function, jit_inline, kernel, make_record_type
from ..._jit.memory import (
    FLOAT64_BYTES,
    VECTOR_BYTES,
    Address,
    Float64Pointer,
    Int64Pointer,
    cast_float64_pointer,
    cast_int64_pointer,
    get_address,
    prefetch,
)
from ..._jit.scratch import ScratchLayout
from ..._jit.simd import LANE_COUNT
from ..tiles.descriptor import (
    DESCRIPTOR,
    LOAD_SCRATCH,
    SLOTS,
    BlockSlice,
    InputDescriptor,
    get_point_range,
    get_slot_address,
    get_view,
    load_tile,
)
from ..tiles.tile import TILE_SIZE, prefetch_tile

KEY_SLOT = SLOTS - 1  # the slot of the integer keys
_MANTISSA_MASK = (1 << 52) - 1

_SORT_SCRATCH = ScratchLayout(extends=LOAD_SCRATCH)
_BINS = _SORT_SCRATCH.reserve_region("the bins of a tile's points", TILE_SIZE * FLOAT64_BYTES)
_TARGETS = _SORT_SCRATCH.reserve_region("where each slot is sorted to", SLOTS * FLOAT64_BYTES)


class Binning(NamedTuple):
    """A key's bin is ((key - low) >> shift) & mask, and is less than `bins`."""

    low: int
    shift: int
    mask: int
    bins: int


BINNING = make_record_type(Binning, low=INT, shift=INT, mask=INT, bins=INT)


@jit_inline
def get_keys(scratch: Address) -> Float64Pointer:
    """Return the keys of the tile that was loaded last."""
    return cast_float64_pointer(get_slot_address(scratch, KEY_SLOT))


@jit_inline
def compute_bin(key: float, binning: Binning) -> int:
    # Adding 2**52 puts the integer in the mantissa. Unlike `int`, that vectorizes without AVX-512.
    offset = int(np.float64(key - binning.low + 2.0**52).view(np.int64)) & _MANTISSA_MASK
    return (offset >> binning.shift) & binning.mask


@jit_inline
def _compute_bins(count: int, binning: Binning, scratch: Address) -> Int64Pointer:
    """Return the bins of the keys that were loaded last. As a separate loop, this vectorizes."""
    keys = get_keys(scratch)
    bins = cast_int64_pointer(scratch + _BINS)
    for i in range(count):
        bins[i] = compute_bin(keys[i], binning)
    return bins


@jit_function
def _count_keys(
    keys: InputDescriptor,
    start: int,
    stop: int,
    binning: Binning,
    counts: Address,
    scratch: Address,
) -> None:
    for offset in range(start, stop, TILE_SIZE):
        count = load_tile(keys, 0, offset, stop, scratch).size
        next_view = get_view(keys, KEY_SLOT, BlockSlice(0, 1, offset + count, 1))
        bins = _compute_bins(count, binning, scratch)
        full_count = count - count % LANE_COUNT
        for i in range(0, full_count, LANE_COUNT):
            prefetch(next_view.address + i * next_view.point_stride)
            for k in range(LANE_COUNT):
                cast_int64_pointer(counts)[bins[i + k]] += 1
        for i in range(full_count, count):
            cast_int64_pointer(counts)[bins[i]] += 1


@jit_inline
def _assign_index(indices: Int64Pointer, i: int, cursors: Int64Pointer) -> None:
    """Replace a point's bin with its index in sorted order."""
    bin_index = indices[i]
    indices[i] = cursors[bin_index]
    cursors[bin_index] += 1


@jit_function
def _scatter_tile(
    source: InputDescriptor,
    offset: int,
    stop: int,
    binning: Binning,
    cursors: Address,
    scratch: Address,
) -> int:
    """Copy a tile's points to their bins' cursors in the target columns, and return how many."""
    tile = load_tile(source, 0, offset, stop, scratch)
    count = tile.size
    indices = _compute_bins(count, binning, scratch)
    for step in range(count // LANE_COUNT):
        prefetch_tile(tile, step)
        for k in range(LANE_COUNT):
            _assign_index(indices, step * LANE_COUNT + k, cast_int64_pointer(cursors))
    for i in range(count - count % LANE_COUNT, count):
        _assign_index(indices, i, cast_int64_pointer(cursors))
    for slot in range(SLOTS):
        target = cast_int64_pointer(scratch + _TARGETS)[slot]
        values = get_slot_address(scratch, slot)
        if target and values:
            for i in range(count):
                prefetch(target + indices[i] * FLOAT64_BYTES + VECTOR_BYTES)
                cast_float64_pointer(target)[indices[i]] = cast_float64_pointer(values)[i]
        elif target:  # low words that are all 0
            for i in range(count):
                cast_float64_pointer(target)[indices[i]] = 0.0
    return count


@kernel(DESCRIPTOR, BINNING, INTS, INT, INT, INT, scratch=_SORT_SCRATCH)
def count_bins(
    keys: InputDescriptor, binning: Binning, counts: Ints, scratch: Address, first: int, last: int
) -> None:
    """Count each chunk's points by bin, in one row of `counts` for each chunk."""
    for chunk in range(first, last):
        point_range = get_point_range(keys, chunk)
        row = get_address(counts) + chunk * binning.bins * FLOAT64_BYTES
        _count_keys(keys, point_range.start, point_range.stop, binning, row, scratch)


@kernel(DESCRIPTOR, BINNING, INTS, INTS, INTS, INT, INT, INT, scratch=_SORT_SCRATCH)
def scatter_bins(
    source: InputDescriptor,
    binning: Binning,
    cursors: Ints,
    targets: Ints,
    indices: Ints,
    scratch: Address,
    first: int,
    last: int,
) -> None:
    """Scatter each chunk's points by bin, into the columns that `targets` lists by slot.

    `cursors` has a row for each chunk. Unless it is empty, `indices` receives the permutation.
    """
    for slot in range(SLOTS):
        cast_int64_pointer(scratch + _TARGETS)[slot] = targets[slot]
    for chunk in range(first, last):
        point_range = get_point_range(source, chunk)
        row = get_address(cursors) + chunk * binning.bins * FLOAT64_BYTES
        for offset in range(point_range.start, point_range.stop, TILE_SIZE):
            count = _scatter_tile(source, offset, point_range.stop, binning, row, scratch)
            if indices.size:
                for i in range(count):
                    cast_int64_pointer(get_address(indices))[offset + i] = cast_int64_pointer(
                        scratch + _BINS
                    )[i]
