"""The general kernel for rolling windows. No point is ever subtracted, so no error persists.

A window is split into a suffix, scanned backwards, and a prefix, scanned forwards. When the
window's start reaches the split, its end becomes the next split. That takes three merges for each
window.

Each lane takes one segment of windows. The points that leave those windows form the suffixes, and
those that enter them form the prefixes. The points between are reduced together, from a tree of
blocks if they are many. So the cost, the memory and the depth of the merges do not grow with the
window.
"""

from typing import NamedTuple

from ..._core.line import make_iid_correction
from ..._core.points import make_point_state
from ..._core.primitives import reduce_any, select
from ..._core.state import (
    EMPTY,
    State,
    assume_unit_scales,
    has_unit_scales,
    is_suspect,
    make_empty_state,
    merge_states,
)
from ..._core.table import STATE_ROWS, Table
from ..._inputs.windows import WindowOffsets
from ..._jit.compiler import INT, jit_function, jit_inline, kernel
from ..._jit.memory import (
    FLOAT64_BYTES,
    VECTOR_BYTES,
    Address,
    cast_float64_pointer,
    cast_int64_pointer,
    load,
    load_record,
    store,
    store_record,
)
from ..._jit.records import select_fields
from ..._jit.scratch import ScratchLayout
from ..._jit.simd import LANE_COUNT, broadcast_scalar, make_prefix_mask
from ..tables.output import OUTPUT, Output
from ..tables.storage import TABLE, get_state
from ..tiles.descriptor import DESCRIPTOR, InputDescriptor, PointRange, accumulate_range
from ..tiles.tile import read_vector
from .bounds import WINDOW_INDEX, WINDOW_OFFSETS, WindowIndex, find_bounds
from .segments import (
    CHUNKED_RANGE,
    COLUMN_BYTES,
    LANE_STARTS,
    MARKS,
    QUEUE_BYTES,
    ROW_BYTES,
    SCALE_ROW,
    SEGMENT_LENGTH,
    SEGMENT_SCRATCH,
    ChunkedRange,
    buffer_result,
    enqueue_segment,
    fill_row,
    flush_results,
    get_block_tile,
    get_chunk_bounds,
    get_max_steps,
    load_marks,
    transpose_queue,
)

LEAF_SIZE = 512  # points in a block of the tree
MAX_TREELESS_LENGTH = 4 * LEAF_SIZE  # windows up to this length need no tree

_STATE = STATE_ROWS * VECTOR_BYTES

_ROLLING_SCRATCH = ScratchLayout(extends=SEGMENT_SCRATCH)


class _Scan(NamedTuple):
    """The offsets of a scan's memory. Its queue marks the first point after each split."""

    queue: int
    indices: int  # how many points the scan has taken when it gives each window its part
    parts: int  # the state after each number of points
    mixed: int  # a state that is put together from several of those


def _reserve_scan(name: str) -> _Scan:
    return _Scan(
        queue=_ROLLING_SCRATCH.reserve_region(f"the {name} points", QUEUE_BYTES),
        indices=_ROLLING_SCRATCH.reserve_region(
            f"the windows' indices among the {name} points", COLUMN_BYTES
        ),
        parts=_ROLLING_SCRATCH.reserve_region(
            f"the states of the {name} points", (SEGMENT_LENGTH + 1) * _STATE
        ),
        mixed=_ROLLING_SCRATCH.reserve_region(f"a mixed state of {name} points", _STATE),
    )


_LEAVING = _reserve_scan("leaving")
_ENTERING = _reserve_scan("entering")


class _SegmentPlan(NamedTuple):
    """One segment: its windows, the bounds of the first and the last, and the last split."""

    windows: int
    start: int
    last_start: int
    end: int
    last_end: int
    split_index: int


class _MaxCounts(NamedTuple):
    """The maxima over the eight segments."""

    leaving: int
    entering: int
    windows: int


@jit_function
def _plan_segment(
    window_index: WindowIndex,
    window_offsets: WindowOffsets,
    first: int,
    count: int,
    depth: int,
    lane_rows: Address,
) -> _SegmentPlan:
    """Store a lane's marks and indices, for as many of `count` windows as fit in a segment."""
    leaving_marks = lane_rows + _LEAVING.queue + MARKS * COLUMN_BYTES
    entering_marks = lane_rows + _ENTERING.queue + MARKS * COLUMN_BYTES
    starts_address = lane_rows + _LEAVING.indices
    ends_address = lane_rows + _ENTERING.indices
    for row in (leaving_marks, entering_marks, starts_address, ends_address):
        fill_row(row, 0, depth + LANE_COUNT, 0.0)
    find_bounds(window_index, window_offsets, first, count, starts_address, ends_address)
    starts = cast_int64_pointer(starts_address)
    ends = cast_int64_pointer(ends_address)
    while count and max(starts[count - 1] - starts[0], ends[count - 1] - ends[0]) > SEGMENT_LENGTH:
        count -= 1
        starts[count] = ends[count] = 0
    start = split_index = starts[0]
    end = ends[0]
    last_start = starts[max(count - 1, 0)]
    last_end = ends[max(count - 1, 0)]
    j = 0
    while j < count and split_index <= last_start:
        while starts[j] < split_index:
            j += 1
        split_index = ends[j]
        cast_float64_pointer(entering_marks)[split_index - end] = 1.0
        if split_index <= last_start:
            cast_float64_pointer(leaving_marks)[last_start - split_index] = 1.0
        while j < count and ends[j] == split_index:  # these have no prefix
            ends[j] = end
            j += 1
    for j in range(count):
        starts[j] = last_start - starts[j]
        ends[j] -= end
    return _SegmentPlan(count, start, last_start, end, last_end, split_index)


@jit_function
def _reduce_range(
    source: InputDescriptor, tree: Table, start: int, stop: int, scratch: Address
) -> State:
    """Return the state of a range of points, in time that grows as the logarithm of its length."""
    state = EMPTY
    if stop - start > MAX_TREELESS_LENGTH:
        low = -(-start // LEAF_SIZE)
        high = stop // LEAF_SIZE
        state = accumulate_range(state, source, PointRange(0, start, low * LEAF_SIZE), scratch)
        start = high * LEAF_SIZE
        level = 0  # where the tree's nodes of the present size begin
        nodes = source.points // LEAF_SIZE
        while low < high:
            if low % 2:
                node = low
                low += 1
            elif high % 2:
                high -= 1
                node = high
            else:
                low //= 2
                high //= 2
                level += nodes
                nodes //= 2
                continue
            state = merge_states(state, get_state(tree, level + node))
    return accumulate_range(state, source, PointRange(0, start, stop), scratch)


@jit_inline
def _load_state(address: Address, is_unscaled: bool) -> State:
    state = load_record(make_empty_state(broadcast_scalar(0.0)), address, VECTOR_BYTES, True)
    return assume_unit_scales(state) if is_unscaled else state


@jit_inline
def _scan_queue(
    source: InputDescriptor, scan: _Scan, count: int, is_unscaled: bool, scratch: Address
) -> None:
    """Merge a queue's points into the first part in order, restarting at each mark."""
    tile = get_block_tile(source, scratch)
    state = _load_state(scratch + scan.parts, is_unscaled)
    for k in range(count):
        step = k % LANE_COUNT
        if step == 0:
            transpose_queue(source.slots, scratch + scan.queue, k, scratch)
        is_split = load_marks(step, scratch) != 0.0
        if reduce_any(is_split):
            state = select_fields(is_split, make_empty_state(state.n), state)
        state = merge_states(
            state, make_point_state(read_vector(tile, step), tile.weighting, is_unscaled)
        )
        part = scratch + scan.parts + (k + 1) * _STATE
        store_record(part, VECTOR_BYTES, state[:SCALE_ROW], True)
        if not is_unscaled:
            store_record(part + SCALE_ROW * VECTOR_BYTES, VECTOR_BYTES, state[SCALE_ROW:], True)


@jit_function
def _are_lanes_aligned(indices: Address, count: int) -> bool:
    """Return whether all lanes have the same indices, as they do for evenly spaced points."""
    differences = 0
    for lane in range(1, LANE_COUNT):
        for j in range(count):
            differences |= (
                cast_int64_pointer(indices)[j] ^ cast_int64_pointer(indices + lane * ROW_BYTES)[j]
            )
    return differences == 0


@jit_inline
def _get_partial_address(scan: _Scan, window: int, lane: int, scratch: Address) -> Address:
    return (
        scratch
        + scan.parts
        + cast_int64_pointer(scratch + scan.indices + lane * ROW_BYTES)[window] * _STATE
    )


@jit_inline
def _load_partial(
    scan: _Scan, window: int, is_aligned: bool, is_unscaled: bool, scratch: Address
) -> State:
    """Load each lane's partial state for one of its windows."""
    address = _get_partial_address(scan, window, 0, scratch)
    if not is_aligned:
        for offset in range(0, SCALE_ROW * VECTOR_BYTES if is_unscaled else _STATE, VECTOR_BYTES):
            mixed = load(broadcast_scalar(0.0), address + offset)
            for lane in range(1, LANE_COUNT):
                lane_value = load(mixed, _get_partial_address(scan, window, lane, scratch) + offset)
                mixed = select(make_prefix_mask(lane), mixed, lane_value)
            store(scratch + scan.mixed + offset, mixed)
        address = scratch + scan.mixed
    return _load_state(address, is_unscaled)


@jit_inline
def _reduce_segments(
    source: InputDescriptor,
    max_counts: _MaxCounts,
    is_unscaled: bool,
    output: Output,
    scratch: Address,
) -> bool:
    """Store the windows of the eight segments, and return whether the input needs validation."""
    for scan, count in ((_LEAVING, max_counts.leaving), (_ENTERING, max_counts.entering)):
        _scan_queue(source, scan, count, is_unscaled, scratch)
    is_aligned = _are_lanes_aligned(scratch + _LEAVING.indices, max_counts.windows)
    is_aligned &= _are_lanes_aligned(scratch + _ENTERING.indices, max_counts.windows)
    needs_validation = make_prefix_mask(0)
    for position in range(0, max_counts.windows, LANE_COUNT):
        for step in range(LANE_COUNT):
            suffix = _load_partial(_LEAVING, position + step, is_aligned, is_unscaled, scratch)
            prefix = _load_partial(_ENTERING, position + step, is_aligned, is_unscaled, scratch)
            state = merge_states(suffix, prefix)
            needs_validation = needs_validation | is_suspect(state)
            buffer_result(
                output,
                step,
                state,
                make_iid_correction(state, output.options),
                is_unscaled,
                scratch,
            )
        flush_results(output, position, scratch)
    return reduce_any(needs_validation)


@kernel(
    DESCRIPTOR,
    WINDOW_INDEX,
    WINDOW_OFFSETS,
    TABLE,
    CHUNKED_RANGE,
    OUTPUT,
    INT,
    INT,
    INT,
    scratch=_ROLLING_SCRATCH,
)
def merge_windows(
    source: InputDescriptor,
    window_index: WindowIndex,
    window_offsets: WindowOffsets,
    tree: Table,
    chunked_range: ChunkedRange,
    output: Output,
    scratch: Address,
    first: int,
    last: int,
) -> bool:
    """Store the windows of chunks `first` to `last`, and return whether to validate the input.

    `tree` has the state of each block of `LEAF_SIZE` points, then of each pair, and so on.
    """
    lane_starts = cast_int64_pointer(scratch + LANE_STARTS)
    needs_validation = False
    for chunk in range(first, last):
        position, stop = get_chunk_bounds(chunked_range, chunk)
        size = min(SEGMENT_LENGTH, -((position - stop) // LANE_COUNT))
        while position < stop:
            is_unscaled = True
            max_counts = _MaxCounts(leaving=0, entering=0, windows=0)
            for lane in range(LANE_COUNT):
                rows = scratch + lane * ROW_BYTES
                plan = _plan_segment(
                    window_index,
                    window_offsets,
                    position,
                    min(size, stop - position),
                    get_max_steps(source),
                    rows,
                )
                bulk = _reduce_range(source, tree, plan.last_start, plan.split_index, scratch)
                store_record(
                    scratch + _LEAVING.parts + lane * FLOAT64_BYTES, VECTOR_BYTES, bulk, True
                )
                store_record(
                    scratch + _ENTERING.parts + lane * FLOAT64_BYTES, VECTOR_BYTES, EMPTY, True
                )
                leaving = rows + _LEAVING.queue
                entering = rows + _ENTERING.queue
                is_unscaled &= enqueue_segment(
                    source, plan.start, plan.last_start, True, leaving, scratch
                )
                is_unscaled &= enqueue_segment(
                    source, plan.end, plan.last_end, False, entering, scratch
                )
                is_unscaled &= has_unit_scales(bulk)
                max_counts = _MaxCounts(
                    leaving=max(max_counts.leaving, plan.last_start - plan.start),
                    entering=max(max_counts.entering, plan.last_end - plan.end),
                    windows=max(max_counts.windows, plan.windows),
                )
                lane_starts[lane] = position - chunked_range.start
                position += plan.windows
            lane_starts[LANE_COUNT] = position - chunked_range.start
            if is_unscaled:  # each call is compiled separately, and the first needs no scaling
                needs_validation |= _reduce_segments(source, max_counts, True, output, scratch)
            else:
                needs_validation |= _reduce_segments(source, max_counts, False, output, scratch)
    return needs_validation
