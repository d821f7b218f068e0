"""The general reductions: one series at a time, or eight at a time with one in each lane."""

from ..._core.primitives import BoolOrMask
from ..._core.state import EMPTY, make_empty_state
from ..._core.table import STATE_ROWS
from ..._jit.compiler import INT, jit_function, kernel
from ..._jit.memory import FLOAT64_BYTES, VECTOR_BYTES, Address, load_record, store_record
from ..._jit.scratch import ScratchLayout
from ..._jit.simd import LANE_COUNT, broadcast_scalar, make_prefix_mask
from ..tables.output import OUTPUT, STATES, Output, store_result
from ..tables.storage import get_pointer, prefetch_states
from ..tiles.accumulate import accumulate_tile
from ..tiles.across import (
    ACROSS_SCRATCH,
    MAX_BLOCK_POINTS,
    MAX_BLOCK_SERIES,
    choose_block_width,
    get_lane_tile,
    load_block,
)
from ..tiles.descriptor import (
    DESCRIPTOR,
    LOAD_SCRATCH,
    BlockSlice,
    InputDescriptor,
    PointRange,
    accumulate_range,
    get_point_range,
)

REDUCE_SCRATCH = ScratchLayout(extends=ACROSS_SCRATCH)
_PARTIAL_STATES = REDUCE_SCRATCH.reserve_region(
    "the states so far", STATE_ROWS * MAX_BLOCK_SERIES * FLOAT64_BYTES
)


@kernel(DESCRIPTOR, OUTPUT, INT, INT, INT, scratch=LOAD_SCRATCH)
def reduce_along(
    source: InputDescriptor, output: Output, scratch: Address, first: int, last: int
) -> bool:
    """Store chunks `first` to `last`, and return whether the input needs validation."""
    needs_validation = False
    for chunk in range(first, last):
        state = accumulate_range(EMPTY, source, get_point_range(source, chunk), scratch)
        needs_validation |= store_result(output, chunk, state, True)
    return needs_validation


@jit_function
def accumulate_across_series(
    source: InputDescriptor,
    point_range: PointRange,
    count: int,
    lanes: BoolOrMask,
    output: Output,
    index: int,
    scratch: Address,
) -> bool:
    """Store `point_range` of `count` adjacent series, from column `index` on, in `lanes`."""
    needs_validation = False
    all_lanes = make_prefix_mask(LANE_COUNT)
    for point in range(point_range.start, point_range.stop, MAX_BLOCK_POINTS):
        step_count = min(MAX_BLOCK_POINTS, point_range.stop - point)
        loaded = load_block(
            source, BlockSlice(point_range.series, count, point, step_count), scratch
        )
        for k in range(0, count, LANE_COUNT):
            state_address = scratch + _PARTIAL_STATES + k * STATE_ROWS * FLOAT64_BYTES
            state = make_empty_state(broadcast_scalar(0.0))
            if point > point_range.start:
                state = load_record(state, state_address, VECTOR_BYTES, all_lanes)
            if output.fields == STATES:
                prefetch_states(get_pointer(output.table, index + k))
            state = accumulate_tile(state, get_lane_tile(loaded, k))
            if point + step_count < point_range.stop:
                store_record(state_address, VECTOR_BYTES, state, True)
            else:
                needs_validation |= store_result(
                    output, index + k, state, lanes & make_prefix_mask(count - k)
                )
    return needs_validation


@kernel(DESCRIPTOR, OUTPUT, INT, INT, INT, INT, scratch=REDUCE_SCRATCH)
def reduce_across(
    source: InputDescriptor, output: Output, width: int, scratch: Address, first: int, last: int
) -> bool:
    """Act like `reduce_along`, but read up to `width` adjacent series together."""
    needs_validation = False
    while first < last:
        point_range = get_point_range(source, first)
        count = choose_block_width(source, point_range.series, last - first, width)
        needs_validation |= accumulate_across_series(
            source, point_range, count, make_prefix_mask(LANE_COUNT), output, first, scratch
        )
        first += count
    return needs_validation
