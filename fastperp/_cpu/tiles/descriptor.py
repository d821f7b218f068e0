"""Input of any shape, described as a matrix of series by points, and loaded one tile at a time."""

from typing import NamedTuple

from numba import types

from ..._core.state import State
from ..._inputs.columns import Ints
from ..._jit.compiler import (
    BOOL,
    INT,
    jit_function,
    jit_inline,
    make_readonly_type,
    make_record_type,
)
from ..._jit.memory import (
    FLOAT64_BYTES,
    VECTOR_BYTES,
    Address,
    call_address,
    cast_int64_pointer,
    get_address,
    prefetch,
    store,
)
from ..._jit.scratch import ScratchLayout
from ..._jit.simd import LANE_COUNT, broadcast_scalar
from .accumulate import accumulate_tile
from .tile import (
    PREFETCH_DISTANCE_BYTES,
    TILE_SIZE,
    ColumnCursor,
    Tile,
    make_tile,
    replace_auxiliary,
    replace_cursors,
)

# The slots that columns fill. The first six are a Tile's; a kernel may name the EXTRA ones.
X, Y, W, KEEP, X_LOW, Y_LOW, EXTRA = range(7)
SIGMA_X, SIGMA_Y, RHO = range(EXTRA, EXTRA + 3)  # York's
SLOTS = 12

# A row of `InputDescriptor.columns`. FACTOR is two floats, and STRIDES one for each dimension.
SLOT, ADDRESS, CAST_KERNEL, FLOAT_SIZE, FACTOR = range(5)
STRIDES = FACTOR + 2

# Padded, so that buffers fall in different cache sets.
BUFFER_BYTES = TILE_SIZE * FLOAT64_BYTES + 5 * VECTOR_BYTES

LOAD_SCRATCH = ScratchLayout()
_ADDRESSES = LOAD_SCRATCH.reserve_region("the address of each loaded slot", 2 * VECTOR_BYTES)
_PREFETCH_ADDRESSES = LOAD_SCRATCH.reserve_region(
    "what to prefetch for x, y and w", 3 * FLOAT64_BYTES
)
_PREFETCH_STEPS = LOAD_SCRATCH.reserve_region("and how far that moves each step", 3 * FLOAT64_BYTES)
_BUFFERS = LOAD_SCRATCH.reserve_region("a buffer for each slot", SLOTS * BUFFER_BYTES)


class InputDescriptor(NamedTuple):
    """Columns that share `shape`, whose first `series_dims` dimensions index the series.

    Work is counted in chunks. With `bounds`, chunk k is the points from bounds[k, 0] to bounds[k,
    1] of the only series. Otherwise each series is split every `chunk` points, and the first chunks
    of all series come before the second.
    """

    columns: Ints
    shape: Ints
    bounds: Ints
    slots: int  # a bit for each that is filled
    series_dims: int
    first_series: int  # earlier series are excluded
    series: int
    points: int  # in each
    chunk: int
    weighting: int
    omit: bool


DESCRIPTOR = make_record_type(
    InputDescriptor,
    columns=make_readonly_type(INT, 2),
    shape=make_readonly_type(INT),
    bounds=types.Array(INT, 2, "A", readonly=True),
    slots=INT,
    series_dims=INT,
    first_series=INT,
    series=INT,
    points=INT,
    chunk=INT,
    weighting=INT,
    omit=BOOL,
)


class PointRange(NamedTuple):
    """The points from `start` to `stop` of a series."""

    series: int
    start: int
    stop: int


class BlockSlice(NamedTuple):
    """Consecutive points of consecutive series."""

    series: int
    series_count: int
    point: int
    point_count: int


class StridedView(NamedTuple):
    """The address and the strides of one column's `BlockSlice`."""

    address: Address
    series_stride: int  # bytes to the next series
    point_stride: int  # and to the next point
    has_constant_strides: bool  # whether those strides hold throughout the slice
    float_bytes: int  # 8 or 4 for native floats, and 0 for any other dtype
    column: int


@jit_inline
def has_slot(source: InputDescriptor, slot: int) -> bool:
    return (source.slots >> slot) & 1 != 0


@jit_inline
def get_point_range(source: InputDescriptor, chunk: int) -> PointRange:
    if source.bounds.size:
        return PointRange(series=0, start=source.bounds[chunk, 0], stop=source.bounds[chunk, 1])
    chunk_index = 0 if chunk < source.series else chunk // source.series
    start = chunk_index * source.chunk
    return PointRange(
        series=source.first_series + chunk - chunk_index * source.series,
        start=start,
        stop=min(start + source.chunk, source.points),
    )


@jit_inline
def _compute_offset(
    source: InputDescriptor, column: int, first: int, last: int, index: int
) -> tuple[int, int]:
    """Return the byte offset of `index` in dimensions `first` to `last`, and its run length."""
    offset = 0
    run_length = source.shape[last] - index
    for dim in range(last, first, -1):
        index, position = divmod(index, source.shape[dim])
        offset += position * source.columns[column, STRIDES + dim]
        if dim == last:
            run_length = source.shape[dim] - position
    return offset + index * source.columns[column, STRIDES + first], run_length


@jit_function
def get_view(source: InputDescriptor, slot: int, block_slice: BlockSlice) -> StridedView:
    split = source.series_dims
    last = source.shape.size - 1
    for k in range(source.columns.shape[0]):
        if source.columns[k, SLOT] == slot:
            series_offset, series_run = _compute_offset(source, k, 0, split - 1, block_slice.series)
            point_offset, point_run = _compute_offset(source, k, split, last, block_slice.point)
            return StridedView(
                address=source.columns[k, ADDRESS] + series_offset + point_offset,
                series_stride=source.columns[k, STRIDES + split - 1],
                point_stride=source.columns[k, STRIDES + last],
                has_constant_strides=series_run >= block_slice.series_count
                and point_run >= block_slice.point_count,
                float_bytes=source.columns[k, FLOAT_SIZE],
                column=k,
            )
    return StridedView(
        address=0,
        series_stride=0,
        point_stride=0,
        has_constant_strides=False,
        float_bytes=0,
        column=0,
    )


@jit_inline
def cast_column(
    source: InputDescriptor, column: int, offset: Address, stride: int, count: int, out: Address
) -> int:
    """Convert values of a column to float64, and return whether any has a low word."""
    row = get_address(source.columns) + column * source.columns.strides[0]
    return call_address(
        cast_int64_pointer(row)[CAST_KERNEL],
        (offset, stride, count, out, row + FACTOR * FLOAT64_BYTES),
    )


@jit_inline
def get_slot_address(scratch: Address, slot: int) -> Address:
    """Return the address at which the last load put `slot`, or 0 if it is absent."""
    return cast_int64_pointer(scratch + _ADDRESSES)[slot]


@jit_inline
def make_tile_from_slots(addresses: Address, size: int, source: InputDescriptor) -> Tile:
    """Return the tile whose column addresses are listed by slot at `addresses`."""
    slots = cast_int64_pointer(addresses)
    tile = make_tile(slots[X], slots[Y], slots[W], size, source.weighting, source.omit)
    return replace_auxiliary(tile, slots[KEEP], slots[X_LOW], slots[Y_LOW])


@jit_inline
def _get_loaded_cursor(scratch: Address, slot: int) -> ColumnCursor:
    return ColumnCursor(
        address=get_slot_address(scratch, slot),
        step=VECTOR_BYTES,
        prefetch_address=cast_int64_pointer(scratch + _PREFETCH_ADDRESSES)[slot],
        prefetch_step=cast_int64_pointer(scratch + _PREFETCH_STEPS)[slot],
    )


@jit_inline
def get_loaded_tile(source: InputDescriptor, size: int, scratch: Address) -> Tile:
    x = _get_loaded_cursor(scratch, X)
    y = _get_loaded_cursor(scratch, Y)
    w = _get_loaded_cursor(scratch, W)
    return replace_cursors(make_tile_from_slots(scratch + _ADDRESSES, size, source), x, y, w)


@jit_function
def load_into(
    source: InputDescriptor,
    block_slice: BlockSlice,
    across: bool,
    skip: int,
    out: Address,
    row_stride: int,
    scratch: Address,
) -> int:
    """Load the points of the slice's first series or, if `across`, the first point of each series.

    Slot k is copied to `out + k*row_stride`, except that contiguous float64 points are used in
    place, and low words that are all 0 are absent. Slots whose bits are set in `skip` are not
    copied. Return a bit for each slot whose values have low words.
    """
    slots = cast_int64_pointer(scratch + _ADDRESSES)
    store(scratch + _ADDRESSES, broadcast_scalar(0.0))
    store(scratch + _ADDRESSES + VECTOR_BYTES, broadcast_scalar(0.0))
    split = source.series_dims
    last = source.shape.size - 1
    count = block_slice.series_count if across else block_slice.point_count
    inexact = 0  # whether the previous column has low words, which follow it
    inexact_slots = 0
    for k in range(source.columns.shape[0]):
        slot = source.columns[k, SLOT]
        is_explicit = source.columns[k, FLOAT_SIZE] != 0  # low words that a sort has copied
        if X_LOW <= slot <= Y_LOW and not (inexact or across or is_explicit):
            continue
        buffer = out + slot * row_stride
        if slot == KEEP and not slots[KEEP]:
            for i in range(0, count, LANE_COUNT):
                store(buffer + i * FLOAT64_BYTES, broadcast_scalar(1.0))
        slots[slot] = buffer
        stride = source.columns[k, STRIDES + (split - 1 if across else last)]
        loaded_count = count if (skip >> slot) & 1 else 0
        inexact = 0
        while loaded_count < count:
            series = block_slice.series + loaded_count if across else block_slice.series
            point = block_slice.point if across else block_slice.point + loaded_count
            series_offset, series_run = _compute_offset(source, k, 0, split - 1, series)
            point_offset, point_run = _compute_offset(source, k, split, last, point)
            address = source.columns[k, ADDRESS] + series_offset + point_offset
            run_length = min(series_run if across else point_run, count - loaded_count)
            prefetch_address = address + 2 * run_length * stride + slot * VECTOR_BYTES
            is_float64 = source.columns[k, FLOAT_SIZE] == FLOAT64_BYTES
            if is_float64 and stride == FLOAT64_BYTES and run_length == count and not across:
                slots[slot] = address
                prefetch_address = address + PREFETCH_DISTANCE_BYTES
            else:
                if across and 0 < stride <= 2 * FLOAT64_BYTES:  # the same series, two slices ahead
                    next_slice = address + 2 * source.columns[k, STRIDES + last]
                    for line in range(
                        next_slice,
                        next_slice + run_length * stride + VECTOR_BYTES - 1,
                        VECTOR_BYTES,
                    ):
                        prefetch(line)
                inexact |= cast_column(
                    source, k, address, stride, run_length, buffer + loaded_count * FLOAT64_BYTES
                )
            loaded_count += run_length
            if slot <= W:
                cast_int64_pointer(scratch + _PREFETCH_ADDRESSES)[slot] = prefetch_address
                cast_int64_pointer(scratch + _PREFETCH_STEPS)[slot] = LANE_COUNT * stride
        inexact_slots |= inexact << slot
    return inexact_slots


@jit_inline
def load_tile(
    source: InputDescriptor, series: int, start: int, stop: int, scratch: Address
) -> Tile:
    """Load the points of a series from `start` to `stop`, or the first `TILE_SIZE` of them."""
    size = min(stop - start, TILE_SIZE)
    block_slice = BlockSlice(series=series, series_count=1, point=start, point_count=size)
    load_into(source, block_slice, False, 0, scratch + _BUFFERS, BUFFER_BYTES, scratch)
    return get_loaded_tile(source, size, scratch)


@jit_function
def accumulate_range(
    state: State, source: InputDescriptor, point_range: PointRange, scratch: Address
) -> State:
    """Add some points of a series to a state."""
    for offset in range(point_range.start, point_range.stop, TILE_SIZE):
        state = accumulate_tile(
            state, load_tile(source, point_range.series, offset, point_range.stop, scratch)
        )
    return state
