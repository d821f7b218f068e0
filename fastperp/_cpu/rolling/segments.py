"""Scanning eight segments of a series at once, one in each lane.

Each segment's points are queued in one row. Blocks of 8×8 are transposed, so that a vector holds
one point of each segment. Results are transposed back as they are stored.
"""

from typing import NamedTuple

from ..._core.line import VarianceCorrection
from ..._core.primitives import (
    reduce_all,
    reduce_any,
    replace_field,
    select,
    select_max,
    select_min,
)
from ..._core.state import MAX_UNSCALED_MAGNITUDE, MAX_UNSCALED_ROOT_WEIGHT, State, compute_syy
from ..._core.table import CORRECTION_ROWS, STATE_ROWS, encode_scales
from ..._jit.compiler import INT, jit_function, jit_inline, make_record_type
from ..._jit.memory import (
    FLOAT64_BYTES,
    VECTOR_BYTES,
    Address,
    cast_float64_pointer,
    cast_int64_pointer,
    load,
    prefetch,
    store,
    store_masked,
    store_record,
    transpose_block,
)
from ..._jit.scratch import ScratchLayout
from ..._jit.simd import LANE_COUNT, broadcast_scalar, make_prefix_mask
from ..tables.output import STATES, Output, store_fields, store_unscaled_fields
from ..tables.storage import TablePointer, get_pointer, get_row_address
from ..tiles.descriptor import (
    EXTRA,
    LOAD_SCRATCH,
    X_LOW,
    InputDescriptor,
    W,
    get_slot_address,
    has_slot,
    load_tile,
    make_tile_from_slots,
)
from ..tiles.tile import Tile

# The maximum length of a segment. With a power of two, all lanes would share a cache set.
SEGMENT_LENGTH = 488
# Bytes for one column of one segment.
ROW_BYTES = (SEGMENT_LENGTH + LANE_COUNT) * FLOAT64_BYTES + VECTOR_BYTES
COLUMN_BYTES = LANE_COUNT * ROW_BYTES  # and of all eight
BLOCK_BYTES = LANE_COUNT * VECTOR_BYTES

# A queue has a column for each slot of a tile, and then one for the scan's marks.
MARKS = EXTRA
QUEUE_BYTES = (MARKS + 1) * COLUMN_BYTES

_RESULT = (STATE_ROWS + CORRECTION_ROWS) * VECTOR_BYTES
SCALE_ROW = State._fields.index("x_scale")
_LOW_WORD_THRESHOLD = 2.0**96  # a centroid's digits below 2**-48 of the spread are noise

SEGMENT_SCRATCH = ScratchLayout(extends=LOAD_SCRATCH)
_BLOCKS = SEGMENT_SCRATCH.reserve_region(
    "a transposed block of each column", (MARKS + 1) * BLOCK_BYTES
)
_BLOCK_SLOTS = SEGMENT_SCRATCH.reserve_region("their addresses", EXTRA * FLOAT64_BYTES)
_RESULTS = SEGMENT_SCRATCH.reserve_region("eight steps of results", LANE_COUNT * _RESULT)
_OUTPUT_BLOCK = SEGMENT_SCRATCH.reserve_region("a square of results", BLOCK_BYTES)
LANE_STARTS = SEGMENT_SCRATCH.reserve_region(
    "each lane's first fit, then the last one's end", (LANE_COUNT + 1) * FLOAT64_BYTES
)


class ChunkedRange(NamedTuple):
    """The points from `start` to `stop`, in chunks. Point `start` has the first output column."""

    start: int
    stop: int
    chunk: int


CHUNKED_RANGE = make_record_type(ChunkedRange, start=INT, stop=INT, chunk=INT)


@jit_inline
def get_chunk_bounds(chunked_range: ChunkedRange, index: int) -> tuple[int, int]:
    start = chunked_range.start + index * chunked_range.chunk
    return start, min(start + chunked_range.chunk, chunked_range.stop)


@jit_inline
def get_max_steps(source: InputDescriptor) -> int:
    """Return the maximum step count of any segment."""
    return min(source.points + LANE_COUNT, SEGMENT_LENGTH)


@jit_inline
def fill_row(row: Address, start: int, stop: int, value: float) -> None:
    """Set a row's values from `start` to `stop`, and maybe a few after."""
    for k in range(start, stop, LANE_COUNT):
        store(row + k * FLOAT64_BYTES, broadcast_scalar(value))


@jit_inline
def _is_unscaled(row: Address, count: int, limit: float) -> bool:
    low = high = broadcast_scalar(1.0)
    for k in range(0, count, LANE_COUNT):
        size = abs(load(low, row + k * FLOAT64_BYTES))
        low = select_min(select(size == 0.0, 1.0, size), low)
        high = select_max(size, high)
    return reduce_all((low * limit > 1.0) & (high < limit))


@jit_function
def enqueue_segment(
    source: InputDescriptor, start: int, stop: int, backwards: bool, rows: Address, scratch: Address
) -> bool:
    """Copy points to a lane's rows of a queue, and return whether none needs scaling."""
    count = stop - start
    is_unscaled = True
    load_tile(source, 0, start, stop, scratch)
    for slot in range(EXTRA):
        if not has_slot(source, slot):
            continue
        row = rows + slot * COLUMN_BYTES
        values = cast_float64_pointer(get_slot_address(scratch, slot))
        if not get_slot_address(scratch, slot):
            fill_row(row, 0, count, 0.0)
        elif backwards:
            for i in range(count):
                cast_float64_pointer(row)[i] = values[count - 1 - i]
        else:
            for i in range(count):
                cast_float64_pointer(row)[i] = values[i]
        fill_row(row, count, get_max_steps(source), 0.0 if slot >= X_LOW else 1.0)
        if slot <= W:
            is_unscaled &= _is_unscaled(
                row, count, MAX_UNSCALED_ROOT_WEIGHT if slot == W else MAX_UNSCALED_MAGNITUDE
            )
    return is_unscaled


@jit_inline
def get_block_tile(source: InputDescriptor, scratch: Address) -> Tile:
    """Return the tile of eight steps that `transpose_queue` fills."""
    for slot in range(EXTRA):
        block_address = scratch + _BLOCKS + slot * BLOCK_BYTES
        cast_int64_pointer(scratch + _BLOCK_SLOTS)[slot] = (
            block_address if has_slot(source, slot) else 0
        )
    return make_tile_from_slots(scratch + _BLOCK_SLOTS, LANE_COUNT * LANE_COUNT, source)


@jit_function
def transpose_queue(slots: int, queue: Address, first: int, scratch: Address) -> None:
    """Turn the eight steps of a queue from `first`, in the slots whose bits are set."""
    for slot in range(MARKS + 1):
        if slot == MARKS or (slots >> slot) & 1:
            block_address = scratch + _BLOCKS + slot * BLOCK_BYTES
            transpose_block(
                queue + slot * COLUMN_BYTES + first * FLOAT64_BYTES,
                ROW_BYTES,
                block_address,
                VECTOR_BYTES,
            )


@jit_inline
def load_marks(step: int, scratch: Address) -> float:
    return load(
        broadcast_scalar(0.0), scratch + _BLOCKS + MARKS * BLOCK_BYTES + step * VECTOR_BYTES
    )


@jit_inline
def get_result_pointer(step: int, scratch: Address) -> TablePointer:
    return TablePointer(address=scratch + _RESULTS + step * _RESULT, row_stride=VECTOR_BYTES)


@jit_inline
def compact_state(state: State) -> State:
    """Return a state in its stored encoding, with zeros wherever a table allows them."""
    threshold = state.weight * _LOW_WORD_THRESHOLD
    needs_x_low = state.x_low * threshold * state.x_low > state.sxx
    needs_y_low = state.y_low * threshold * state.y_low > compute_syy(state)
    state = replace_field(state, "x_low", select(needs_x_low, state.x_low, 0.0))
    state = replace_field(state, "y_low", select(needs_y_low, state.y_low, 0.0))
    return encode_scales(
        replace_field(state, "weight", select(state.weight == state.n, 0.0, state.weight))
    )


@jit_inline
def buffer_result(
    output: Output,
    step: int,
    state: State,
    correction: VarianceCorrection,
    is_unscaled: bool,
    scratch: Address,
) -> None:
    """Hold one of eight steps of results, until `flush_results`."""
    pointer = get_result_pointer(step, scratch)
    all_lanes = make_prefix_mask(LANE_COUNT)
    if output.fields == STATES:
        store_record(pointer.address, pointer.row_stride, compact_state(state), True)
        if output.table.shape[0] > STATE_ROWS:
            store_record(get_row_address(pointer, STATE_ROWS), pointer.row_stride, correction, True)
    elif is_unscaled:
        store_unscaled_fields(pointer, state, correction, output.fields, output.options, all_lanes)
    else:
        store_fields(pointer, state, correction, output.fields, output.options, all_lanes)


@jit_inline
def has_nonzero(results: Address, step_bytes: int) -> bool:
    """Return whether eight steps of one output row hold any nonzero value."""
    sizes = broadcast_scalar(0.0)
    for step in range(LANE_COUNT):
        sizes += abs(load(sizes, results + step * step_bytes))
    return reduce_any(sizes != 0.0)


@jit_function
def flush_results(output: Output, offset: int, scratch: Address) -> None:
    """Write the steps from `offset`, a run for each lane.

    A state's rows of zeros stay untouched.
    """
    lane_starts = cast_int64_pointer(scratch + LANE_STARTS)
    zero = broadcast_scalar(0.0)
    for row in range(output.table.shape[0]):
        results = scratch + _RESULTS + row * VECTOR_BYTES
        if output.fields == STATES and not has_nonzero(results, _RESULT):
            continue
        transpose_block(results, _RESULT, scratch + _OUTPUT_BLOCK, VECTOR_BYTES)
        for lane in range(LANE_COUNT):
            target = get_row_address(get_pointer(output.table, lane_starts[lane] + offset), row)
            mask = make_prefix_mask(lane_starts[lane + 1] - lane_starts[lane] - offset)
            prefetch(target + 2 * VECTOR_BYTES)
            store_masked(target, load(zero, scratch + _OUTPUT_BLOCK + lane * VECTOR_BYTES), mask)
