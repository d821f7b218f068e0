"""Loading a block of adjacent series in batches of a few slices, to limit the memory streams.

The slices of a batch are evenly spread along the axis, so the first batch gives a good reference
line. A block of short rows is transposed, and is then a single batch.
"""

from typing import NamedTuple

from ...._core.primitives import replace_field
from ...._jit.compiler import jit_function, jit_inline
from ...._jit.memory import (
    FLOAT32_BYTES,
    FLOAT64_BYTES,
    VECTOR_BYTES,
    Address,
    prefetch,
    transpose_block,
    transpose_float32_block,
)
from ...._jit.scratch import ScratchLayout
from ...._jit.simd import LANE_COUNT
from ...tiles.descriptor import (
    EXTRA,
    KEEP,
    X_LOW,
    Y_LOW,
    BlockSlice,
    InputDescriptor,
    PointRange,
    StridedView,
    W,
    X,
    Y,
    cast_column,
    get_loaded_tile,
    get_view,
    has_slot,
    load_into,
)
from ...tiles.tile import ColumnCursor, Tile, advance_address, replace_auxiliary, replace_cursors
from ..kernels import REDUCE_SCRATCH
from .shared_x import SharedX
from .slices import KernelVariant

BLOCK_SERIES = 1024
MAX_SLICE_COUNT = 2048  # in a chunk; longer sums would accumulate too much rounding error
MAX_ROW_LENGTH = 2048

_MAX_SINGLE_BATCH_SLICES = 12  # up to this many slices form a single batch
_SLICES_PER_BATCH = 8  # and otherwise this many
_TRANSPOSED_BLOCK_SIZE = 4096  # in a block of rows, unless eight rows have more
_PREFETCH_BYTES = 6 * VECTOR_BYTES  # within each slice
_COPY_ROW = BLOCK_SERIES * FLOAT64_BYTES + VECTOR_BYTES
_COPY = _MAX_SINGLE_BATCH_SLICES * _COPY_ROW

BLOCK_SCRATCH = ScratchLayout(extends=REDUCE_SCRATCH)
SHARED_X = BLOCK_SCRATCH.reserve_region(
    "the shared x", MAX_SLICE_COUNT * FLOAT64_BYTES + VECTOR_BYTES
)
TEMPORARY = BLOCK_SCRATCH.reserve_region(
    "eight rows, or the low words of the shared x", (MAX_ROW_LENGTH + 1) * VECTOR_BYTES
)
_COPIES = BLOCK_SCRATCH.reserve_region("the copied columns of a batch", EXTRA * _COPY)
_TRANSPOSED = BLOCK_SCRATCH.reserve_region(
    "a transposed block of rows", MAX_ROW_LENGTH * VECTOR_BYTES
)


class SeriesBlock(NamedTuple):
    point_range: PointRange  # of its first series
    width: int  # in series
    column: int  # of the first in the output
    shared_x: SharedX
    batch_count: int


class SliceBatch(NamedTuple):
    """Some slices of a block."""

    tile: Tile  # of its first eight series
    is_exact: bool  # whether a float64 holds each y
    y_bytes: int  # from one series to the next
    x_batch_stride: int  # bytes to the next batch, or 0 if there is none or it is copied
    y_batch_stride: int
    w_batch_stride: int


@jit_inline
def get_block_width(points: int, is_row_major: bool) -> int:
    return (
        max(_TRANSPOSED_BLOCK_SIZE // points // LANE_COUNT, 1) * LANE_COUNT
        if is_row_major
        else BLOCK_SERIES
    )


@jit_inline
def count_batches(slice_count: int, is_row_major: bool) -> int:
    return (
        1
        if is_row_major or slice_count <= _MAX_SINGLE_BATCH_SLICES
        else -(-slice_count // _SLICES_PER_BATCH)
    )


@jit_inline
def _make_cursor(
    view: StridedView, is_in_place: bool, copy: Address, block: SeriesBlock
) -> ColumnCursor:
    if not is_in_place:
        return ColumnCursor(address=copy, step=_COPY_ROW, prefetch_address=copy, prefetch_step=0)
    step = block.batch_count * view.point_stride
    return ColumnCursor(
        address=view.address,
        step=step,
        prefetch_address=view.address + _PREFETCH_BYTES,
        prefetch_step=step,
    )


@jit_function
def _transpose_rows(
    source: InputDescriptor, block: SeriesBlock, view: StridedView, scratch: Address
) -> ColumnCursor:
    """Transpose the rows of y, so that each vector holds one point of eight series."""
    points = block.point_range.stop
    is_readable = view.has_constant_strides and view.float_bytes == view.point_stride > 0
    next_block = view.address + block.width * view.series_stride
    for first in range(0, block.width, LANE_COUNT):
        rows = view.address + first * view.series_stride
        series_stride = view.series_stride
        size = view.float_bytes
        if not (is_readable and first + LANE_COUNT <= block.width):
            rows = scratch + TEMPORARY
            series_stride = points * FLOAT64_BYTES
            size = FLOAT64_BYTES
            for k in range(min(LANE_COUNT, block.width - first)):
                row = get_view(
                    source, Y, BlockSlice(block.point_range.series + first + k, 1, 0, points)
                )
                cast_column(
                    source,
                    row.column,
                    row.address,
                    row.point_stride,
                    points,
                    rows + k * series_stride,
                )
        transposed = scratch + _TRANSPOSED + first * points * FLOAT64_BYTES
        for step in range(0, points, LANE_COUNT):
            offset = min(step, points - LANE_COUNT)
            next_batch = (
                next_block + first * view.series_stride + offset * LANE_COUNT * view.point_stride
            )
            for line in range(0, LANE_COUNT, 2):  # the sums prefetch the other half
                prefetch(next_batch + line * LANE_COUNT * view.point_stride)
            if size == FLOAT64_BYTES:
                transpose_block(
                    rows + offset * FLOAT64_BYTES,
                    series_stride,
                    transposed + offset * VECTOR_BYTES,
                    VECTOR_BYTES,
                )
            else:
                transpose_float32_block(
                    rows + offset * FLOAT32_BYTES,
                    series_stride,
                    transposed + offset * VECTOR_BYTES,
                    VECTOR_BYTES,
                )
    return ColumnCursor(
        address=scratch + _TRANSPOSED,
        step=VECTOR_BYTES,
        prefetch_address=next_block,
        prefetch_step=VECTOR_BYTES,
    )


@jit_function
def load_batch(
    source: InputDescriptor,
    block: SeriesBlock,
    batch_index: int,
    variant: KernelVariant,
    is_row_major: bool,
    scratch: Address,
) -> SliceBatch:
    """Columns of floats are read where they are, and the others are copied."""
    start = block.point_range.start + batch_index
    slice_count = -(-(block.point_range.stop - start) // block.batch_count)
    block_slice = BlockSlice(block.point_range.series, block.width, start, 1)
    x = get_view(source, X, block_slice)
    y = get_view(source, Y, block_slice)
    w = get_view(source, W, block_slice)
    is_full_width = y.has_constant_strides and block.width % LANE_COUNT == 0
    x_in_place = (
        is_full_width
        and x.has_constant_strides
        and x.float_bytes == x.series_stride == FLOAT64_BYTES
    )
    w_in_place = (
        is_full_width
        and w.has_constant_strides
        and w.float_bytes == w.series_stride == FLOAT64_BYTES
    )
    y_in_place = is_full_width and y.float_bytes == y.series_stride >= (
        FLOAT32_BYTES if variant.is_float32 else FLOAT64_BYTES
    )
    skip = (x_in_place or variant.shared_x) << X | variant.shared_x << X_LOW
    skip |= (y_in_place or is_row_major) << Y | 1 << Y_LOW | w_in_place << W
    copies = scratch + _COPIES
    rounded = 0
    for slice_index in range(slice_count if source.slots & ~skip else 1):
        block_slice = replace_field(block_slice, "point", start + slice_index * block.batch_count)
        rounded |= load_into(
            source, block_slice, True, skip, copies + slice_index * _COPY_ROW, _COPY, scratch
        )
    xs = _make_cursor(x, x_in_place, copies + X * _COPY, block)
    ys = _make_cursor(y, y_in_place, copies + Y * _COPY, block)
    ws = _make_cursor(w, w_in_place, copies + W * _COPY if has_slot(source, W) else 0, block)
    y_bytes = y.series_stride if y_in_place else FLOAT64_BYTES
    if variant.shared_x:
        xs = ColumnCursor(
            scratch + SHARED_X + batch_index * FLOAT64_BYTES,
            block.batch_count * FLOAT64_BYTES,
            scratch,
            0,
        )
    if is_row_major:
        ys = _transpose_rows(source, block, y, scratch)
        y_bytes = slice_count * FLOAT64_BYTES
    tile = replace_cursors(get_loaded_tile(source, slice_count * LANE_COUNT, scratch), xs, ys, ws)
    tile = replace_auxiliary(tile, copies + KEEP * _COPY if tile.keep else 0, 0, 0)
    # To propagate NaN, a masked kernel omits those points, and then counts them as invalid.
    tile = replace_field(tile, "omit", tile.omit or (variant.is_masked and not tile.keep))
    has_next = batch_index + 1 < block.batch_count
    return SliceBatch(
        tile=replace_field(tile, "step", _COPY_ROW),
        is_exact=not (rounded >> Y) & 1,
        y_bytes=y_bytes,
        x_batch_stride=x.point_stride if has_next and x_in_place else 0,
        y_batch_stride=y.point_stride if has_next and y_in_place else 0,
        w_batch_stride=w.point_stride if has_next and w_in_place else 0,
    )


@jit_inline
def _advance_cursor(cursor: ColumnCursor, byte_count: int) -> ColumnCursor:
    return ColumnCursor(
        cursor.address + byte_count,
        cursor.step,
        cursor.prefetch_address + byte_count,
        cursor.prefetch_step,
    )


@jit_inline
def _advance_with_batch_prefetch(
    cursor: ColumnCursor, first: int, slice_count: int, batch_stride: int
) -> ColumnCursor:
    """Advance to series `first`, and prefetch a proportional part of the next batch."""
    slice_index, series = divmod(first * slice_count, BLOCK_SERIES)
    prefetch_address = (
        cursor.address + batch_stride + slice_index * cursor.step + series * FLOAT64_BYTES
    )
    return ColumnCursor(
        cursor.address + first * FLOAT64_BYTES, cursor.step, prefetch_address, VECTOR_BYTES
    )


@jit_inline
def get_batch_tile(
    block: SeriesBlock, batch: SliceBatch, first: int, variant: KernelVariant
) -> Tile:
    tile = batch.tile
    # Three columns are too many streams to follow at once.
    if variant.weighted and not variant.shared_x:
        slice_count = tile.size // LANE_COUNT
        x = _advance_with_batch_prefetch(tile.x, first, slice_count, batch.x_batch_stride)
        y = _advance_with_batch_prefetch(tile.y, first, slice_count, batch.y_batch_stride)
        w = _advance_with_batch_prefetch(tile.w, first, slice_count, batch.w_batch_stride)
    else:
        x = tile.x if variant.shared_x else _advance_cursor(tile.x, first * FLOAT64_BYTES)
        y = _advance_cursor(tile.y, first * batch.y_bytes)
        w = _advance_cursor(tile.w, first * FLOAT64_BYTES) if variant.weighted else tile.w
        if batch.y_batch_stride and (block.width - first) * batch.y_bytes <= _PREFETCH_BYTES:
            y = replace_field(
                y,
                "prefetch_address",
                y.prefetch_address - block.width * batch.y_bytes + batch.y_batch_stride,
            )
    return replace_field(
        replace_cursors(tile, x, y, w), "keep", advance_address(tile.keep, first * FLOAT64_BYTES)
    )


@jit_inline
def prefetch_next_block(
    block: SeriesBlock, first_batch: SliceBatch, first: int, variant: KernelVariant
) -> None:
    """Prefetch the first batch of the eight series that are one block ahead."""
    tile = get_batch_tile(block, first_batch, first + block.width, variant)
    for slice_index in range(min(tile.size // LANE_COUNT, _MAX_SINGLE_BATCH_SLICES)):
        prefetch(tile.y.address + slice_index * tile.y.step)
        if not variant.shared_x:
            prefetch(tile.x.address + slice_index * tile.x.step)
        if variant.weighted:
            prefetch(tile.w.address + slice_index * tile.w.step)
