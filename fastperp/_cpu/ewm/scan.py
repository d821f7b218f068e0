"""An exponentially weighted scan of eight segments, in blocks of eight steps.

A block is first summed about the line so far. Its points are merged one at a time only if those
sums are ill-conditioned.
"""

from typing import NamedTuple

from ..._core.ewm import (
    EwmState,
    add_ewm_point,
    apply_decay,
    center_ewm,
    compute_ewm_correction,
    limit_decay,
    make_ewm_state,
    merge_ewm,
    shift_ewm,
)
from ..._core.line import make_iid_correction
from ..._core.points import compute_weight, make_point_state
from ..._core.primitives import (
    BoolOrMask,
    FloatOrVector,
    reduce_all,
    reduce_any,
    select,
    select_min,
)
from ..._core.state import assume_unit_scales, make_empty_state
from ..._core.sums import subtract_reference
from ..._jit.compiler import jit_inline
from ..._jit.memory import FLOAT64_BYTES, VECTOR_BYTES, Address, prefetch
from ..._jit.records import select_fields
from ..._jit.scratch import ScratchLayout
from ..._jit.simd import LANE_COUNT, broadcast_scalar, make_prefix_mask
from ..rolling.segments import (
    QUEUE_BYTES,
    SEGMENT_LENGTH,
    SEGMENT_SCRATCH,
    buffer_result,
    flush_results,
    get_block_tile,
    load_marks,
    transpose_queue,
)
from ..tables.output import Output
from ..tiles.descriptor import InputDescriptor, X, Y, get_slot_address
from ..tiles.tile import Tile, count_unchecked_steps, read_unchecked, read_vector

NEW_SERIES = -1.0  # a marker among the decay factors
_MIN_SUMMED_DECAY = 2.0**-4  # the smallest decay factor for shifted sums
_MAX_FAILURES = 2  # after so many squares in a row have lost digits,
# After a failure, shifted sums are tried only once in this many steps.
_RETRY_INTERVAL = 16 * LANE_COUNT

EWM_SCRATCH = ScratchLayout(extends=SEGMENT_SCRATCH)
POINTS = EWM_SCRATCH.reserve_region(
    "the segments' points, marked with their decay factors", QUEUE_BYTES
)


class ScanVariant(NamedTuple):
    """The compiler drops all that a task does not need."""

    writes: bool
    needs_errors: bool


class _ScanResult(NamedTuple):
    points: EwmState
    factor: FloatOrVector  # the product of the factors, or NEW_SERIES
    needs_validation: BoolOrMask


@jit_inline
def _buffer_fit(
    points: EwmState,
    step: int,
    output: Output,
    variant: ScanVariant,
    is_unscaled: bool,
    scratch: Address,
) -> None:
    if variant.needs_errors:
        correction = compute_ewm_correction(points, output.options)
    else:
        correction = make_iid_correction(points.state, output.options)
    buffer_result(output, step, points.state, correction, is_unscaled, scratch)


@jit_inline
def _merge_block(
    accumulated: _ScanResult,
    tile: Tile,
    output: Output,
    variant: ScanVariant,
    is_unscaled: bool,
    scratch: Address,
) -> _ScanResult:
    """Add eight steps, by exact merges."""
    points, total_decay, needs_validation = accumulated
    empty = make_empty_state(total_decay)
    for step in range(LANE_COUNT):
        factor = load_marks(step, scratch)
        is_new = factor == NEW_SERIES
        state, squared, decay_sum, squared_decay_sum = points
        if reduce_any(is_new):
            state = select_fields(is_new, empty, state)
            squared = select_fields(is_new, empty, squared)
            decay_sum = select(is_new, 0.0, decay_sum)
            squared_decay_sum = select(is_new, 0.0, squared_decay_sum)
            factor = select(is_new, 1.0, factor)
            total_decay = select(is_new, NEW_SERIES, total_decay)
        if is_unscaled:
            state = assume_unit_scales(state)
            squared = assume_unit_scales(squared)
        earlier = EwmState(
            state, squared if variant.needs_errors else empty, decay_sum, squared_decay_sum
        )
        factor = limit_decay(earlier, factor, 1.0)
        total_decay = select(total_decay == NEW_SERIES, total_decay, total_decay * factor)
        point = make_ewm_state(
            make_point_state(read_vector(tile, step), tile.weighting, is_unscaled)
        )
        points = merge_ewm(apply_decay(earlier, factor), point)
        if variant.writes:
            needs_validation = needs_validation | (points.state.invalid_count > 0.0)
            _buffer_fit(points, step, output, variant, is_unscaled, scratch)
    return _ScanResult(points, total_decay, needs_validation)


@jit_inline
def _has_moderate_decay(points: EwmState, scratch: Address) -> bool:
    """Return whether no series starts in these eight steps, and no factor is nearly 0."""
    minimum = broadcast_scalar(1.0)
    for step in range(LANE_COUNT):
        minimum = select_min(load_marks(step, scratch), minimum)
    return reduce_all(
        (minimum > _MIN_SUMMED_DECAY) & (points.decay_sum > _MIN_SUMMED_DECAY**LANE_COUNT)
    )


@jit_inline
def _sum_block(
    accumulated: _ScanResult, tile: Tile, output: Output, variant: ScanVariant, scratch: Address
) -> tuple[_ScanResult, bool]:
    """Add eight steps as shifted sums, and return whether the results are well conditioned."""
    points = accumulated.points
    reference = assume_unit_scales(points.state)
    ewm = shift_ewm(points, reference)
    total_decay = broadcast_scalar(1.0)
    may_have_gaps = tile.omit or tile.w.address != 0 or not count_unchecked_steps(tile)
    failures = broadcast_scalar(0.0)
    for step in range(LANE_COUNT):
        factor = load_marks(step, scratch)
        total_decay *= factor
        point = read_vector(tile, step) if may_have_gaps else read_unchecked(tile, step)
        dx, dy = subtract_reference(reference, point.x, point.y, point.x_low, point.y_low)
        w = (
            compute_weight(point.w, tile.weighting, reference.weight_scale)
            if tile.w.address
            else point.w
        )
        ewm = add_ewm_point(ewm, factor, point.is_valid, w, dx, dy - reference.slope * dx)
        failures += select(point.is_invalid, 1.0, 0.0)
        if variant.writes:
            points, is_kept = center_ewm(ewm, reference, variant.needs_errors)
            failures += select(is_kept, 0.0, 1.0)
            _buffer_fit(points, step, output, variant, True, scratch)
    if not variant.writes:
        points, is_kept = center_ewm(ewm, reference, variant.needs_errors)
        failures += select(is_kept, 0.0, 1.0)
    total_decay = select(
        accumulated.factor == NEW_SERIES, NEW_SERIES, accumulated.factor * total_decay
    )
    return _ScanResult(
        points, total_decay, accumulated.needs_validation | (reference.invalid_count > 0.0)
    ), reduce_all(failures == 0.0)


@jit_inline
def _prefetch_next_chunk(offset: int, scratch: Address) -> None:
    """Prefetch the memory after the segment that was loaded last, if that was read in place."""
    for slot in (X, Y):
        for step in range(offset, offset + LANE_COUNT):
            prefetch(
                get_slot_address(scratch, slot)
                + SEGMENT_LENGTH * FLOAT64_BYTES
                + step * VECTOR_BYTES
            )


@jit_inline
def scan_segments(
    source: InputDescriptor,
    points: EwmState,
    steps: int,
    output: Output,
    variant: ScanVariant,
    is_unscaled: bool,
    scratch: Address,
) -> _ScanResult:
    tile = get_block_tile(source, scratch)
    accumulated = _ScanResult(points, broadcast_scalar(1.0), make_prefix_mask(0))
    failure_count = 0
    for offset in range(0, steps, LANE_COUNT):
        transpose_queue(source.slots, scratch + POINTS, offset, scratch)
        _prefetch_next_chunk(offset, scratch)
        is_done = False
        is_worth_trying = failure_count < _MAX_FAILURES or offset % _RETRY_INTERVAL == 0
        if is_unscaled and is_worth_trying and _has_moderate_decay(accumulated.points, scratch):
            summed, is_done = _sum_block(accumulated, tile, output, variant, scratch)
            failure_count = 0 if is_done else failure_count + 1
            if is_done:
                accumulated = summed
        if not is_done:
            accumulated = _merge_block(accumulated, tile, output, variant, is_unscaled, scratch)
        if variant.writes:
            flush_results(output, offset, scratch)
    return accumulated
