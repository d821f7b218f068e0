"""Tiles whose lanes hold eight neighbouring series, whatever the input's order in memory."""

from typing import NamedTuple

from ..._core.primitives import replace_field
from ..._jit.compiler import jit_function, jit_inline
from ..._jit.memory import FLOAT64_BYTES, VECTOR_BYTES, Address, prefetch, transpose_block
from ..._jit.scratch import ScratchLayout
from ..._jit.simd import LANE_COUNT
from .descriptor import (
    EXTRA,
    LOAD_SCRATCH,
    BlockSlice,
    InputDescriptor,
    StridedView,
    W,
    X,
    Y,
    get_loaded_tile,
    get_view,
    load_into,
)
from .tile import (
    PREFETCH_DISTANCE_BYTES,
    ColumnCursor,
    Tile,
    advance_address,
    advance_auxiliary,
    replace_cursors,
)

MAX_BLOCK_SERIES = 256  # in a block
MAX_BLOCK_POINTS = 64
SHORT_ROW_COUNT = 64  # rows that are read together

_PAGE = 4096
_MIN_RUN_LENGTH = 128  # evenly spaced series

ACROSS_SCRATCH = ScratchLayout(extends=LOAD_SCRATCH)
_COPIES = ACROSS_SCRATCH.reserve_region(
    "a copy of the block",
    EXTRA * (MAX_BLOCK_POINTS + 1) * (MAX_BLOCK_SERIES * FLOAT64_BYTES + VECTOR_BYTES),
)


class LoadedBlock(NamedTuple):
    """A block that is ready to be read, eight series at a time."""

    block_slice: BlockSlice
    x: StridedView
    y: StridedView
    w: StridedView
    in_place: int  # a bit for each of those that was not copied
    copies: Tile


@jit_inline
def _is_readable_in_place(view: StridedView, block_slice: BlockSlice) -> bool:
    """Return whether a column can be read directly, or by 8×8 transposes."""
    if (
        not view.has_constant_strides
        or view.float_bytes != FLOAT64_BYTES
        or block_slice.series_count % LANE_COUNT
    ):
        return False
    # A stride of whole pages would cause cache conflict misses.
    if view.series_stride == FLOAT64_BYTES and view.point_stride % _PAGE:
        return True
    return view.point_stride == FLOAT64_BYTES and block_slice.point_count >= LANE_COUNT


@jit_function
def load_block(source: InputDescriptor, block_slice: BlockSlice, scratch: Address) -> LoadedBlock:
    x = get_view(source, X, block_slice)
    y = get_view(source, Y, block_slice)
    w = get_view(source, W, block_slice)
    in_place = (
        _is_readable_in_place(x, block_slice) << X
        | _is_readable_in_place(y, block_slice) << Y
        | _is_readable_in_place(w, block_slice) << W
    )
    row = -(-block_slice.series_count // LANE_COUNT) * VECTOR_BYTES + VECTOR_BYTES
    row_stride = (MAX_BLOCK_POINTS + 1) * row
    load_into(source, block_slice, True, in_place, scratch + _COPIES, row_stride, scratch)
    copies = get_loaded_tile(source, block_slice.point_count * LANE_COUNT, scratch)
    if source.slots != in_place:
        for k in range(1, block_slice.point_count):
            row_slice = replace_field(block_slice, "point", block_slice.point + k)
            load_into(
                source, row_slice, True, in_place, scratch + _COPIES + k * row, row_stride, scratch
            )
    return LoadedBlock(block_slice, x, y, w, in_place, replace_field(copies, "step", row))


@jit_inline
def _make_cursor(
    loaded: LoadedBlock, slot: int, view: StridedView, copy: Address, first: int
) -> ColumnCursor:
    """Return a cursor over one column of the eight series from `first`."""
    address = view.address + first * view.series_stride
    if not (loaded.in_place >> slot) & 1:
        row = loaded.copies.step
        copy = advance_address(copy, first * FLOAT64_BYTES)
        if 0 < view.point_stride < view.series_stride:  # rows: prefetch the next to be copied
            return ColumnCursor(
                copy,
                row,
                address + SHORT_ROW_COUNT * view.series_stride,
                LANE_COUNT * view.point_stride,
            )
        return ColumnCursor(copy, row, copy + VECTOR_BYTES, row)
    if view.series_stride == FLOAT64_BYTES:
        return ColumnCursor(
            address, view.point_stride, address + 3 * VECTOR_BYTES, view.point_stride
        )
    steps = loaded.block_slice.point_count
    for step in range(0, steps, LANE_COUNT):
        offset = min(step, steps - LANE_COUNT)
        for line in range(step, step + LANE_COUNT):
            prefetch(address + LANE_COUNT * view.series_stride + line * VECTOR_BYTES)
        transpose_block(
            address + offset * FLOAT64_BYTES,
            view.series_stride,
            copy + offset * VECTOR_BYTES,
            VECTOR_BYTES,
        )
    return ColumnCursor(
        copy,
        VECTOR_BYTES,
        address + max(2 * LANE_COUNT * view.series_stride, PREFETCH_DISTANCE_BYTES),
        VECTOR_BYTES,
    )


@jit_inline
def get_lane_tile(loaded: LoadedBlock, first: int) -> Tile:
    """Return the eight series from `first`. Lanes past the block's end hold arbitrary values."""
    copies = loaded.copies
    x = _make_cursor(loaded, X, loaded.x, copies.x.address, first)
    y = _make_cursor(loaded, Y, loaded.y, copies.y.address, first)
    w = _make_cursor(loaded, W, loaded.w, copies.w.address, first)
    return replace_cursors(advance_auxiliary(copies, first * FLOAT64_BYTES), x, y, w)


@jit_inline
def choose_block_width(
    source: InputDescriptor, series: int, remaining_count: int, width: int
) -> int:
    """Return how many series to read together, starting at `series`."""
    count = min(width, remaining_count, source.first_series + source.series - series)
    run = source.shape[source.series_dims - 1]
    if run >= _MIN_RUN_LENGTH:  # as in a cropped image, whose rows can then be read in place
        count = min(count, run - series % run)
    return count - count % LANE_COUNT if count > LANE_COUNT else count
