"""Short series of unequal length, reduced eight at a time with one series in each lane."""

from ..._core.primitives import replace_field, select
from ..._core.state import EMPTY
from ..._jit.compiler import INT, jit_inline, kernel
from ..._jit.memory import (
    FLOAT64_BYTES,
    VECTOR_BYTES,
    Address,
    cast_float64_pointer,
    cast_int64_pointer,
    gather_rows,
    load,
    store,
    store_record,
    transpose,
)
from ..._jit.scratch import ScratchLayout
from ..._jit.simd import LANE_COUNT, broadcast_scalar, make_prefix_mask
from ..tables.output import OUTPUT, Output, store_result
from ..tiles.accumulate import accumulate_short_tile
from ..tiles.descriptor import (
    DESCRIPTOR,
    EXTRA,
    KEEP,
    LOAD_SCRATCH,
    X_LOW,
    Y_LOW,
    InputDescriptor,
    W,
    X,
    Y,
    accumulate_range,
    get_loaded_tile,
    get_point_range,
    has_slot,
    load_tile,
)
from ..tiles.tile import Tile, make_tile, prefetch_tile, replace_auxiliary

MAX_MEAN_LENGTH = 40  # beyond this, one series fills the lanes well enough
_MAX_LENGTH = 128
_COLUMN_BYTES = (_MAX_LENGTH + 1) * VECTOR_BYTES

RAGGED_SCRATCH = ScratchLayout(extends=LOAD_SCRATCH)
_COLUMNS = RAGGED_SCRATCH.reserve_region("transposed columns", EXTRA * _COLUMN_BYTES)
_STARTS = RAGGED_SCRATCH.reserve_region("the byte offsets of eight series", VECTOR_BYTES)
_LENGTHS = RAGGED_SCRATCH.reserve_region("their lengths", VECTOR_BYTES)


@jit_inline
def _transpose_column(values: Address, slot: int, max_length: int, scratch: Address) -> Address:
    """Transpose eight series, with the values that follow the shorter ones. 0 means no column."""
    if not values:
        return 0
    out = scratch + _COLUMNS + slot * _COLUMN_BYTES
    for point in range(0, max_length, LANE_COUNT):
        rows = gather_rows(values + point * FLOAT64_BYTES, scratch + _STARTS)
        store_record(out + point * VECTOR_BYTES, VECTOR_BYTES, transpose(rows), True)
    return out


@jit_inline
def _load_lane_tile(
    source: InputDescriptor,
    tile: Tile,
    tile_start: int,
    first: int,
    max_length: int,
    scratch: Address,
) -> Tile:
    """Return the eight series from `first`, which `tile` holds, with their padding masked."""
    for lane in range(LANE_COUNT):
        start, stop = source.bounds[first + lane, 0], source.bounds[first + lane, 1]
        cast_int64_pointer(scratch + _STARTS)[lane] = (start - tile_start) * FLOAT64_BYTES
        cast_float64_pointer(scratch + _LENGTHS)[lane] = stop - start
    x = _transpose_column(tile.x.address, X, max_length, scratch)
    y = _transpose_column(tile.y.address, Y, max_length, scratch)
    w = _transpose_column(tile.w.address, W, max_length, scratch)
    x_low = _transpose_column(tile.x_low, X_LOW, max_length, scratch)
    y_low = _transpose_column(tile.y_low, Y_LOW, max_length, scratch)
    _transpose_column(tile.keep, KEEP, max_length, scratch)
    keep = scratch + _COLUMNS + KEEP * _COLUMN_BYTES
    remaining = load(broadcast_scalar(0.0), scratch + _LENGTHS)
    for address in range(keep, keep + max_length * VECTOR_BYTES, VECTOR_BYTES):
        flags = load(remaining, address) if tile.keep else broadcast_scalar(1.0)
        store(address, select(remaining > 0.0, flags, 0.0))
        remaining -= 1.0
    lanes = make_tile(x, y, w, max_length * LANE_COUNT, tile.weighting, tile.omit)
    return replace_auxiliary(lanes, keep, x_low, y_low)


@jit_inline
def _find_max_length(source: InputDescriptor, first: int) -> int:
    """Return the greatest length of eight series, or 0 unless they are consecutive and short."""
    max_length = 0
    is_consecutive = True
    stop = source.bounds[first, 0]
    for k in range(first, first + LANE_COUNT):
        is_consecutive &= source.bounds[k, 0] == stop
        stop = source.bounds[k, 1]
        max_length = max(max_length, stop - source.bounds[k, 0])
    is_readable = stop + max_length + LANE_COUNT <= source.points  # the padding is read too
    return max_length if is_consecutive and is_readable and max_length <= _MAX_LENGTH else 0


@kernel(DESCRIPTOR, OUTPUT, INT, INT, INT, scratch=RAGGED_SCRATCH)
def reduce_ragged(
    source: InputDescriptor, output: Output, scratch: Address, first: int, last: int
) -> bool:
    """Store the series from `first` to `last`, and return whether the input needs validation."""
    needs_validation = False
    # Low words select the algorithm for a whole tile, which must not depend on the thread count.
    may_have_low_words = has_slot(source, X_LOW) or has_slot(source, Y_LOW)
    tile_start = 0
    tile = get_loaded_tile(source, 0, scratch)
    for start in range(first, last, LANE_COUNT):
        max_length = _find_max_length(source, start) if start + LANE_COUNT <= last else 0
        if max_length:
            low, high = source.bounds[start, 0], source.bounds[start + LANE_COUNT - 1, 1]
            if low < tile_start or high > tile_start + tile.size:
                stop = high if may_have_low_words else source.points
                tile_start, tile = low, load_tile(source, 0, low, stop, scratch)
            for step in range((low - tile_start) // LANE_COUNT, (high - tile_start) // LANE_COUNT):
                prefetch_tile(tile, step)
            lanes = _load_lane_tile(source, tile, tile_start, start, max_length, scratch)
            states = accumulate_short_tile(lanes)
            needs_validation |= store_result(output, start, states, make_prefix_mask(LANE_COUNT))
            continue
        tile = replace_field(tile, "size", 0)  # its buffers are about to be overwritten
        for k in range(start, min(start + LANE_COUNT, last)):
            state = accumulate_range(EMPTY, source, get_point_range(source, k), scratch)
            needs_validation |= store_result(output, k, state, True)
    return needs_validation
