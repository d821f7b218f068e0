"""Exponentially weighted states: each is the previous one, decayed and merged with a point.

That recurrence is split into segments. A first scan gives each segment's total, a prefix scan
carries those forward, and a second scan starts each segment from its carry.
"""

from numba import float64, uint64

from ..._core.elementary import exp2
from ..._core.ewm import EwmState, apply_decay, limit_decay, make_ewm_state, merge_ewm
from ..._core.primitives import FloatOrVector, reduce_any
from ..._core.state import EMPTY, has_unit_scales, make_empty_state
from ..._core.table import STATE_ROWS, Table
from ..._jit.compiler import FLOAT, INT, Kernel, jit_function, jit_inline, kernel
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
from ..._jit.simd import LANE_COUNT, broadcast_scalar
from ..rolling.bounds import WINDOW_INDEX, WindowIndex, find_series_bounds
from ..rolling.segments import (
    CHUNKED_RANGE,
    COLUMN_BYTES,
    LANE_STARTS,
    MARKS,
    ROW_BYTES,
    SEGMENT_LENGTH,
    ChunkedRange,
    enqueue_segment,
    fill_row,
    get_chunk_bounds,
)
from ..tables.output import OUTPUT, Output
from ..tables.storage import TABLE, TablePointer, get_pointer, get_row_address
from ..tiles.descriptor import DESCRIPTOR, InputDescriptor
from .scan import EWM_SCRATCH, NEW_SERIES, POINTS, ScanVariant, scan_segments

# A table of carries has a column for each segment: an `EwmState`, then the segment's decay.
_DECAY_ROW = 2 * STATE_ROWS
_FACTOR_ROW = _DECAY_ROW + 2
CARRY_ROWS = _FACTOR_ROW + 1


@jit_inline
def _load_carry(prototype: FloatOrVector, pointer: TablePointer) -> EwmState:
    empty = make_empty_state(prototype)
    decay_sum, squared_decay_sum = load_record(
        (prototype, prototype), get_row_address(pointer, _DECAY_ROW), pointer.row_stride, True
    )
    return EwmState(
        state=load_record(empty, pointer.address, pointer.row_stride, True),
        squared=load_record(empty, get_row_address(pointer, STATE_ROWS), pointer.row_stride, True),
        decay_sum=decay_sum,
        squared_decay_sum=squared_decay_sum,
    )


@jit_inline
def _store_carry(pointer: TablePointer, points: EwmState, factor: FloatOrVector) -> None:
    store_record(pointer.address, pointer.row_stride, points.state, True)
    store_record(get_row_address(pointer, STATE_ROWS), pointer.row_stride, points.squared, True)
    remainder = points.decay_sum, points.squared_decay_sum, factor
    store_record(get_row_address(pointer, _DECAY_ROW), pointer.row_stride, remainder, True)


@jit_function
def _write_decay_factors(
    window_index: WindowIndex, halflife: float, start: int, stop: int, marks: Address
) -> None:
    """Store the factor by which each point decays the earlier ones."""
    count = stop - start
    is_fixed_step = not (window_index.ticks.size or window_index.on.size)
    fill_row(marks, 0, count, exp2(-1.0 / halflife) if is_fixed_step else 0.0)
    position = start
    while position < stop and not is_fixed_step:
        origin, end = find_series_bounds(window_index, position)
        shift = 0 if window_index.edges.size else origin
        for point in range(max(position, origin + 1), min(end, stop)):
            segment_total = point - shift
            if window_index.ticks.size:
                age = float64(
                    uint64(
                        window_index.ticks[segment_total] - window_index.ticks[segment_total - 1]
                    )
                )
            else:
                age = window_index.on[segment_total] - window_index.on[segment_total - 1]
            cast_float64_pointer(marks)[point - start] = age
        position = end
    if not is_fixed_step:
        for address in range(marks, marks + count * FLOAT64_BYTES, VECTOR_BYTES):
            store(address, exp2(load(broadcast_scalar(0.0), address) / -halflife))
    position = start
    while position < stop:
        origin, end = find_series_bounds(window_index, position)
        if origin >= start:
            cast_float64_pointer(marks)[origin - start] = NEW_SERIES
        position = end
    fill_row(marks, count, SEGMENT_LENGTH, 1.0)


@jit_function
def _enqueue_segments(
    source: InputDescriptor,
    window_index: WindowIndex,
    halflife: float,
    position: int,
    stop: int,
    offset: int,
    scratch: Address,
) -> bool:
    """Queue eight segments from `position`, and return whether no point needs scaling."""
    is_unscaled = True
    for lane in range(LANE_COUNT):
        start = min(position + lane * SEGMENT_LENGTH, stop)
        end = min(start + SEGMENT_LENGTH, stop)
        rows = scratch + POINTS + lane * ROW_BYTES
        is_unscaled &= enqueue_segment(source, start, end, False, rows, scratch)
        _write_decay_factors(window_index, halflife, start, end, rows + MARKS * COLUMN_BYTES)
        cast_int64_pointer(scratch + LANE_STARTS)[lane] = start - offset
        cast_int64_pointer(scratch + LANE_STARTS)[lane + 1] = end - offset
    return is_unscaled


def _make_kernel(writes: bool, needs_errors: bool) -> Kernel:
    """Make a kernel that scans chunks `first` to `last`, of eight segments each.

    If `writes`, it starts from the carries, stores each point's fit, and returns whether the input
    needs validation. Otherwise it stores each segment's total in the carries.
    """
    variant = ScanVariant(writes, needs_errors)

    def scan_ewm(
        source: InputDescriptor,
        window_index: WindowIndex,
        halflife: float,
        chunked_range: ChunkedRange,
        carries: Table,
        output: Output,
        scratch: Address,
        first: int,
        last: int,
    ) -> bool:
        needs_validation = False
        for chunk in range(first, last):
            position, stop = get_chunk_bounds(chunked_range, chunk)
            is_unscaled = _enqueue_segments(
                source, window_index, halflife, position, stop, chunked_range.start, scratch
            )
            pointer = get_pointer(carries, position // SEGMENT_LENGTH)
            points = (
                _load_carry(broadcast_scalar(0.0), pointer)
                if writes
                else make_ewm_state(make_empty_state(broadcast_scalar(0.0)))
            )
            steps = min(stop - position, SEGMENT_LENGTH)
            if is_unscaled and has_unit_scales(points.state):  # each call is specialized separately
                result = scan_segments(source, points, steps, output, variant, True, scratch)
            else:
                result = scan_segments(source, points, steps, output, variant, False, scratch)
            if not writes:
                _store_carry(pointer, result.points, result.factor)
            needs_validation |= reduce_any(result.needs_validation)
        return needs_validation

    signature = DESCRIPTOR, WINDOW_INDEX, FLOAT, CHUNKED_RANGE, TABLE, OUTPUT, INT, INT, INT
    return Kernel(scan_ewm, signature, EWM_SCRATCH, f"{writes} {needs_errors}")


# By `needs_errors`.
TOTAL_KERNELS = {
    needs_errors: _make_kernel(writes=False, needs_errors=needs_errors)
    for needs_errors in (False, True)
}
OUTPUT_KERNELS = {
    needs_errors: _make_kernel(writes=True, needs_errors=needs_errors)
    for needs_errors in (False, True)
}


@kernel(TABLE)
def propagate_carries(carries: Table) -> None:
    """Replace each segment's total with the state of all earlier points."""
    before = make_ewm_state(EMPTY)
    for segment in range(carries.shape[1]):
        pointer = get_pointer(carries, segment)
        segment_total = _load_carry(0.0, pointer)
        factor = carries[_FACTOR_ROW, segment]
        _store_carry(pointer, before, factor)
        if factor == NEW_SERIES:
            before = segment_total
        else:
            # After a long gap the segment's points have decayed too, so the limit is relative.
            newer_sum = min(segment_total.decay_sum, 1.0) if segment_total.decay_sum else 1.0
            factor = limit_decay(before, factor, newer_sum)
            before = merge_ewm(apply_decay(before, factor), segment_total)
