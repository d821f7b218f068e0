"""Blocks of fixed-size windows, transposed so that each lane holds one segment."""

from math import inf, nan
from typing import NamedTuple

from ...._core.points import compute_root_weight, compute_weight
from ...._core.primitives import (
    BoolOrMask,
    FloatOrVector,
    fma,
    reduce_all,
    reduce_any,
    select,
    select_min,
)
from ...._core.state import MAX_UNSCALED_MAGNITUDE, MAX_UNSCALED_ROOT_WEIGHT
from ...._jit.compiler import jit_function, jit_inline
from ...._jit.memory import (
    FLOAT64_BYTES,
    VECTOR_BYTES,
    Address,
    cast_float64_pointer,
    load,
    load_record,
    store_record,
    transpose_block,
)
from ...._jit.scratch import ScratchLayout
from ...._jit.simd import LANE_COUNT, broadcast_scalar, make_prefix_mask
from ...tiles.descriptor import (
    EXTRA,
    KEEP,
    LOAD_SCRATCH,
    BlockSlice,
    InputDescriptor,
    W,
    X,
    Y,
    get_loaded_tile,
    has_slot,
    load_into,
    load_tile,
)
from ...tiles.tile import TILE_SIZE, count_steps, prefetch_tile, read_vector

MAX_WINDOW_SIZE = 8192  # the rounding error of longer sums would exceed 13 digits
INVALID_MARK = 2.0**16  # the x of an invalid point. Its sum counts them, above any valid count.
_LANE_WINDOWS = 128  # that a lane takes at a time, unless a window is longer

# The columns of a chunk. Only `has_weights_or_mask` ones have more than x and y: the rest of
# `LanePoints`.
XS, YS = range(2)
_COLUMNS = 5
_COLUMN = (2 * MAX_WINDOW_SIZE + 3 * LANE_COUNT) * VECTOR_BYTES + VECTOR_BYTES
_STAGE = (
    (LANE_COUNT + 1) * (MAX_WINDOW_SIZE + LANE_COUNT) + 2 * TILE_SIZE
) * FLOAT64_BYTES + VECTOR_BYTES

WINDOW_BLOCK_SCRATCH = ScratchLayout(extends=LOAD_SCRATCH)
_TRANSPOSED = WINDOW_BLOCK_SCRATCH.reserve_region(
    "a block's columns, with a segment in each lane", _COLUMNS * _COLUMN
)
_STAGED = WINDOW_BLOCK_SCRATCH.reserve_region("a chunk's columns as float64", EXTRA * _STAGE)


class KernelVariant(NamedTuple):
    """The properties of a block's input and output, as compile-time constants."""

    has_uniform_x: bool  # all windows share the sums of x, and only its first step is transposed
    has_weights_or_mask: bool
    slope_only: bool


class WindowBlock(NamedTuple):
    """Eight segments of `windows` consecutive windows. Step t is point t of each segment."""

    size: int  # of a window
    windows: int  # a multiple of eight
    column: int  # of the first in the output
    has_weights_or_mask: bool
    has_invalid: bool
    spacing: float  # of x if it is uniform, and otherwise 0
    x_prefetch: Address  # what to prefetch meanwhile
    y_prefetch: Address


class LanePoints(NamedTuple):
    x: FloatOrVector
    y: FloatOrVector
    w: FloatOrVector  # 0 for one that is left out, whose x and y are then 0 too
    x_low: FloatOrVector
    y_low: FloatOrVector


class _Columns(NamedTuple):
    """Where a chunk's x and y are. If it is `has_weights_or_mask`, all its columns are staged."""

    x: Address
    y: Address
    x_prefetch: Address  # what the next chunk will read
    y_prefetch: Address
    has_weights_or_mask: bool
    has_invalid: bool


@jit_inline
def count_lane_windows(size: int) -> int:
    """Return the windows in a lane's segment: whole splits, rounded down to a multiple of eight."""
    return max(_LANE_WINDOWS // size, 1) * size // LANE_COUNT * LANE_COUNT


@jit_function
def _stage_points(source: InputDescriptor, start: int, stop: int, scratch: Address) -> bool:
    """Copy all columns, and return whether a point is invalid. An extreme weight becomes NaN."""
    has_invalid = make_prefix_mask(0)
    for offset in range(start, stop, TILE_SIZE):
        tile = load_tile(source, 0, offset, stop, scratch)
        staged = scratch + _STAGED + (offset - start) * FLOAT64_BYTES
        for index in range(count_steps(tile)):
            prefetch_tile(tile, index)
            point = read_vector(tile, index)
            w = point.w
            if tile.w.address:
                root = compute_root_weight(w, tile.weighting)
                is_in_range = (root < MAX_UNSCALED_ROOT_WEIGHT) & (
                    root * MAX_UNSCALED_ROOT_WEIGHT > 1.0
                )
                w = select(
                    is_in_range, compute_weight(w, tile.weighting, broadcast_scalar(1.0)), nan
                )
            columns = (
                select(point.is_valid, point.x, select(point.is_invalid, INVALID_MARK, 0.0)),
                select(point.is_valid, point.y, 0.0),
                select(point.is_valid, w, 0.0),
                select(point.is_valid, point.x_low, 0.0),
                select(point.is_valid, point.y_low, 0.0),
            )
            store_record(staged + index * VECTOR_BYTES, _STAGE, columns, True)
            has_invalid = has_invalid | point.is_invalid
    return reduce_any(has_invalid)


@jit_inline
def _are_finite(values: Address, count: int) -> bool:
    probe = broadcast_scalar(0.0)
    for first in range(0, count, LANE_COUNT):
        probe += load(probe, values + min(first, count - LANE_COUNT) * FLOAT64_BYTES)
    return reduce_all(abs(probe) < inf)


@jit_function
def _load_columns(
    source: InputDescriptor, start: int, count: int, expects_nan: bool, scratch: Address
) -> _Columns:
    """Load the columns of a block. Contiguous float64 points are read in place."""
    staged = scratch + _STAGED
    if not (has_slot(source, W) or has_slot(source, KEEP)):
        load_into(source, BlockSlice(0, 1, start, count), False, 0, staged, _STAGE, scratch)
        tile = get_loaded_tile(source, count, scratch)
        x = tile.x.address
        y = tile.y.address
        is_exact = not (tile.x_low or tile.y_low)
        if is_exact and (not expects_nan or (_are_finite(y, count) and _are_finite(x, count))):
            x_prefetch = (
                tile.x.prefetch_address if x == staged + X * _STAGE else x + count * FLOAT64_BYTES
            )
            y_prefetch = (
                tile.y.prefetch_address if y == staged + Y * _STAGE else y + count * FLOAT64_BYTES
            )
            return _Columns(x, y, x_prefetch, y_prefetch, False, False)
    has_invalid = _stage_points(source, start, start + count, scratch)
    return _Columns(staged + XS * _STAGE, staged + YS * _STAGE, staged, staged, True, has_invalid)


@jit_function
def _find_uniform_spacing(xs: Address, count: int) -> float:
    """Return the spacing of the values if it is constant and needs no scaling, or else 0."""
    zero = broadcast_scalar(0.0)
    spacing = cast_float64_pointer(xs)[1] - cast_float64_pointer(xs)[0]
    if not (
        1.0 / MAX_UNSCALED_MAGNITUDE < abs(spacing) < MAX_UNSCALED_MAGNITUDE
        and cast_float64_pointer(xs)[2] - cast_float64_pointer(xs)[1] == spacing
    ):
        return 0.0
    deviations = zero
    for first in range(0, count - 1, LANE_COUNT):
        offset = xs + min(first, count - 1 - LANE_COUNT) * FLOAT64_BYTES
        deviations += abs((load(zero, offset + FLOAT64_BYTES) - load(zero, offset)) - spacing)
    return spacing if reduce_all(deviations == 0.0) else 0.0


@jit_function
def _transpose_columns(columns: _Columns, block: WindowBlock, scratch: Address) -> None:
    for column in range(_COLUMNS if columns.has_weights_or_mask else 2):
        values = scratch + _STAGED + column * _STAGE
        if column <= YS:
            values = columns.x if column == XS else columns.y
        steps = LANE_COUNT if column == XS and block.spacing else block.windows + block.size - 1
        for first in range(0, steps, LANE_COUNT):
            step = min(first, steps - LANE_COUNT)
            transposed = scratch + _TRANSPOSED + column * _COLUMN + step * VECTOR_BYTES
            transpose_block(
                values + step * FLOAT64_BYTES,
                block.windows * FLOAT64_BYTES,
                transposed,
                VECTOR_BYTES,
            )


@jit_inline
def load_points(
    step: int, block: WindowBlock, variant: KernelVariant, scratch: Address
) -> LanePoints:
    zero = broadcast_scalar(0.0)
    offset = scratch + _TRANSPOSED + step * VECTOR_BYTES
    if variant.has_weights_or_mask:
        return load_record(LanePoints(zero, zero, zero, zero, zero), offset, _COLUMN, True)
    if variant.has_uniform_x:
        x = fma(step, block.spacing, load(zero, scratch + _TRANSPOSED + XS * _COLUMN))
    else:
        x = load(zero, offset + XS * _COLUMN)
    return LanePoints(x, load(zero, offset + YS * _COLUMN), broadcast_scalar(1.0), zero, zero)


@jit_function
def are_in_range(column: int, first: int, last: int, scratch: Address) -> BoolOrMask:
    """Return the lanes in which no nonzero value of these steps risks underflow."""
    minimum = broadcast_scalar(1.0)
    for step in range(first, last):
        value = load(minimum, scratch + _TRANSPOSED + column * _COLUMN + step * VECTOR_BYTES)
        minimum = select_min(select(value == 0.0, 1.0, abs(value)), minimum)
    return minimum * MAX_UNSCALED_MAGNITUDE > 1.0


@jit_function
def load_window_block(
    source: InputDescriptor,
    start: int,
    size: int,
    windows: int,
    column: int,
    expects_nan: bool,
    scratch: Address,
) -> WindowBlock:
    """Transpose the points of eight segments of windows, the first of which begins at `start`."""
    count = LANE_COUNT * windows + size - 1
    columns = _load_columns(source, start, count, expects_nan, scratch)
    block = WindowBlock(
        size=size,
        windows=windows,
        column=column,
        has_weights_or_mask=columns.has_weights_or_mask,
        has_invalid=columns.has_invalid,
        spacing=0.0 if columns.has_weights_or_mask else _find_uniform_spacing(columns.x, count),
        x_prefetch=columns.x_prefetch,
        y_prefetch=columns.y_prefetch,
    )
    _transpose_columns(columns, block, scratch)
    return block
