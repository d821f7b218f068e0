"""Fixed-size windows from shifted sums, which cost a fraction of the general kernel's merges.

Every window of w points contains one of the split points that occur every w points. Its sums about
that point are a suffix plus a prefix, with no subtraction, and are centered once. An
ill-conditioned window is recomputed separately. If there are many, the general kernel takes the
whole chunk.
"""

from math import nan
from typing import NamedTuple

from ...._core.elementary import round_to_integer
from ...._core.line import make_iid_correction
from ...._core.primitives import (
    BoolOrMask,
    logical_not,
    reduce_all,
    reduce_any,
    replace_field,
    select,
    select_min,
)
from ...._core.reference import median_of_three
from ...._core.state import (
    MAX_UNSCALED_MAGNITUDE,
    State,
    compute_syy,
    is_suspect,
    make_empty_state,
    replace_centroid,
)
from ...._core.sums import (
    EXACT_LINE_RSS,
    ShiftedSums,
    add_point,
    center_sums,
    is_x_well_conditioned,
)
from ...._jit.compiler import jit_function, jit_inline
from ...._jit.memory import (
    FLOAT64_BYTES,
    VECTOR_BYTES,
    Address,
    cast_float64_pointer,
    cast_int64_pointer,
    prefetch,
    store,
    store_record,
    transpose_block,
)
from ...._jit.records import add_fields, select_fields
from ...._jit.scratch import ScratchLayout
from ...._jit.simd import LANE_COUNT, broadcast_scalar, make_prefix_mask
from ...tables.output import SLOPE_ONLY, STATES, Output, store_unscaled_fields
from ...tables.storage import COMMON_ROWS, TablePointer, get_pointer, get_row_address
from ...tiles.accumulate import Accumulator, make_accumulator
from ...tiles.stored_sums import (
    MAX_SUMS_BYTES,
    StoredFields,
    count_stored_bytes,
    load_sums,
    store_sums,
)
from ..segments import compact_state, has_nonzero
from .blocks import (
    INVALID_MARK,
    MAX_WINDOW_SIZE,
    WINDOW_BLOCK_SCRATCH,
    XS,
    YS,
    KernelVariant,
    LanePoints,
    WindowBlock,
    are_in_range,
    load_points,
)

MIN_WINDOW_SIZE = 4  # in a shorter one, cancellation is common
MAX_RECOMPUTED = 4096  # windows of a block that can be listed for recomputation

_RUN = 4 * LANE_COUNT  # steps whose results are held, and then written together
_RESULT_ROWS = COMMON_ROWS + 1  # with `invalid_count`
_RESULT = _RESULT_ROWS * VECTOR_BYTES
_SAMPLE = 12  # points from which a reference line's slope is estimated
# Centering may amplify rounding errors by these factors: in syy, for the slope,
_MAX_SYY_CANCELLATION = 64.0
_MAX_RSS_CANCELLATION = 256.0  # and of rss, which keeps 13 of chi2's

FIXED_SCRATCH = ScratchLayout(extends=WINDOW_BLOCK_SCRATCH)
_SUFFIXES = FIXED_SCRATCH.reserve_region(
    "the sums from each point to the split", (MAX_WINDOW_SIZE + 1) * MAX_SUMS_BYTES
)
_RESULTS = FIXED_SCRATCH.reserve_region("a run of results", _RUN * _RESULT)
_FAILED = FIXED_SCRATCH.reserve_region(
    "1 for each of those that is inaccurate", _RUN * VECTOR_BYTES
)
RECOMPUTE_INDICES = FIXED_SCRATCH.reserve_region(
    "the windows to recompute", MAX_RECOMPUTED * FLOAT64_BYTES
)


class _Run(NamedTuple):
    """Consecutive windows of each segment."""

    start: int
    stop: int


class _Split(NamedTuple):
    step: int
    reference: State


@jit_inline
def _accumulate_points(
    accumulator: Accumulator,
    reference: State,
    points: LanePoints,
    offset: float,
    variant: KernelVariant,
) -> Accumulator:
    """Add one step. `offset` is that of a uniform x from the split point."""
    dx = broadcast_scalar(offset) if variant.has_uniform_x else points.x - reference.x
    r = points.y - reference.y
    n = accumulator.n
    if variant.has_weights_or_mask:
        dx += points.x_low - reference.x_low
        r += points.y_low - reference.y_low
        n += select(points.w != 0.0, 1.0, points.x)  # that x is 0 or INVALID_MARK
    if not variant.slope_only:
        r -= reference.slope * dx
    return Accumulator(sums=add_point(accumulator.sums, points.w, dx, r), n=n)


@jit_inline
def _make_horizontal_reference(
    split: int, block: WindowBlock, variant: KernelVariant, scratch: Address
) -> State:
    """Return a horizontal line through the median of the split point and its neighbours.

    That is seldom an outlier, and makes the variance of a constant window exactly 0.
    """
    last = block.windows + block.size - 2
    center = load_points(split, block, variant, scratch)
    before = load_points(split - 1, block, variant, scratch)
    after = load_points(min(split + 1, last), block, variant, scratch)
    x = center.x if variant.has_uniform_x else median_of_three(before.x, center.x, after.x)
    y = median_of_three(before.y, center.y, after.y)
    if variant.has_weights_or_mask:  # where one of them is left out, take any other that is not
        is_whole = (before.w > 0.0) & (center.w > 0.0) & (after.w > 0.0)
        center = select_fields(center.w > 0.0, center, select_fields(before.w > 0.0, before, after))
        for distance in range(2, block.size):
            if reduce_all(center.w > 0.0):
                break
            before = load_points(split - distance, block, variant, scratch)
            after = load_points(min(split + distance, last), block, variant, scratch)
            center = select_fields(
                center.w > 0.0, center, select_fields(before.w > 0.0, before, after)
            )
        x = select(is_whole, x, center.x)
        y = select(is_whole, y, center.y)
    return replace_centroid(make_empty_state(x), x, y, center.x_low, center.y_low)


@jit_inline
def _estimate_slope(
    reference: State, split: int, block: WindowBlock, variant: KernelVariant, scratch: Address
) -> State:
    """Return the reference line, with the slope of a sample of its windows' points."""
    accumulator = make_accumulator()
    first = split - block.size + 1
    span = min(split + block.size - 1, block.windows + block.size - 2) - first
    sample_size = min(_SAMPLE, block.size)
    for k in range(sample_size):
        step = first + k * span // (sample_size - 1)
        points = load_points(step, block, variant, scratch)
        accumulator = _accumulate_points(
            accumulator, reference, points, (step - split) * block.spacing, variant
        )
    sums = accumulator.sums
    return replace_field(reference, "slope", center_sums(sums, reference, sums.w, sums.w).slope)


@jit_inline
def _make_split(
    start: int, end: int, block: WindowBlock, variant: KernelVariant, scratch: Address
) -> _Split:
    """Choose the reference line of windows `start` to `end`. Offsets from 0 could underflow."""
    step = start + block.size - 1
    reference = _make_horizontal_reference(step, block, variant, scratch)
    is_in_range = make_prefix_mask(LANE_COUNT)
    if not variant.has_uniform_x and reduce_any(abs(reference.x) * MAX_UNSCALED_MAGNITUDE < 1.0):
        is_in_range = are_in_range(XS, start, end + block.size - 1, scratch)
    if reduce_any(abs(reference.y) * MAX_UNSCALED_MAGNITUDE < 1.0):
        is_in_range = is_in_range & are_in_range(YS, start, end + block.size - 1, scratch)
    if not variant.slope_only:
        reference = _estimate_slope(reference, step, block, variant, scratch)
    # A NaN reference line makes the sums NaN, so that its windows are recomputed.
    return _Split(step, replace_field(reference, "y", select(is_in_range, reference.y, nan)))


@jit_inline
def _get_stored_fields(variant: KernelVariant) -> StoredFields:
    return StoredFields(
        squares=True,
        x_sums=not variant.has_uniform_x,
        weight=variant.has_weights_or_mask,
        n=variant.has_weights_or_mask,
    )


@jit_inline
def _sum_suffixes(
    split: _Split, block: WindowBlock, variant: KernelVariant, scratch: Address
) -> None:
    """Store the sums of the last k points before the split, for every k below the window size."""
    parts = _get_stored_fields(variant)
    accumulator = make_accumulator()
    store_sums(scratch + _SUFFIXES, accumulator, parts)
    count = 0.0
    for k in range(1, block.size):
        count += 1.0
        points = load_points(split.step - k, block, variant, scratch)
        accumulator = _accumulate_points(
            accumulator, split.reference, points, -count * block.spacing, variant
        )
        store_sums(scratch + _SUFFIXES + k * count_stored_bytes(parts), accumulator, parts)


@jit_inline
def _is_well_conditioned(sums: ShiftedSums, state: State, variant: KernelVariant) -> BoolOrMask:
    syy = sums.rr - sums.r * (sums.r * (1.0 / sums.w)) if variant.slope_only else compute_syy(state)
    limit = _MAX_SYY_CANCELLATION * syy
    if not variant.slope_only:
        limit = select_min(_MAX_RSS_CANCELLATION * state.rss + EXACT_LINE_RSS * syy, limit)
    limit = select_min(MAX_UNSCALED_MAGNITUDE**4, limit)
    if variant.has_uniform_x:
        return sums.rr <= limit
    return (
        is_x_well_conditioned(sums, state)
        & (sums.rr <= limit)
        & (sums.xx < MAX_UNSCALED_MAGNITUDE**4)
    )


@jit_inline
def _combine_sums(
    prefix: Accumulator,
    suffix: Accumulator,
    reference: State,
    middle: float,
    block: WindowBlock,
    variant: KernelVariant,
) -> tuple[State, BoolOrMask]:
    """Return a window's state, and whether it is accurate.

    `middle` is a uniform x's mean offset.
    """
    sums = add_fields(prefix.sums, suffix.sums)
    zero = broadcast_scalar(0.0)
    n = prefix.n + suffix.n if variant.has_weights_or_mask else broadcast_scalar(block.size)
    if not variant.has_weights_or_mask:
        sums = replace_field(sums, "w", n)
    if variant.has_uniform_x:  # move the reference point along its line to where x sums to 0
        sxx = block.spacing**2 * ((block.size**2 - 1) * block.size / 12)
        xr = sums.xr - middle * sums.r
        sums = ShiftedSums(w=n, x=zero, r=sums.r, xx=broadcast_scalar(sxx), xr=xr, rr=sums.rr)
        reference = replace_centroid(
            reference, reference.x, reference.y, broadcast_scalar(middle), reference.slope * middle
        )
    invalid_count = zero
    if variant.has_weights_or_mask:
        invalid_count = round_to_integer(n * (1.0 / INVALID_MARK))
        n -= invalid_count * INVALID_MARK
    state = center_sums(sums, reference, n, zero)
    is_accurate = _is_well_conditioned(sums, state, variant)
    if variant.has_weights_or_mask:
        is_accurate = (is_accurate | (sums.w == 0.0)) & logical_not(is_suspect(state))
        is_accurate = is_accurate | (invalid_count > 0.0)
    return replace_field(state, "invalid_count", invalid_count), is_accurate


@jit_inline
def _buffer_result(
    state: State, window: int, output: Output, variant: KernelVariant, scratch: Address
) -> None:
    """Buffer a result until its run is written."""
    pointer = TablePointer(
        scratch + _RESULTS + window % _RUN * _count_result_bytes(variant), VECTOR_BYTES
    )
    if not variant.slope_only and output.fields == STATES:
        store_record(pointer.address, pointer.row_stride, compact_state(state)[:_RESULT_ROWS], True)
    else:
        fields = SLOPE_ONLY if variant.slope_only else output.fields
        correction = make_iid_correction(state, output.options)
        store_unscaled_fields(
            pointer, state, correction, fields, output.options, make_prefix_mask(LANE_COUNT)
        )


@jit_inline
def _count_result_bytes(variant: KernelVariant) -> int:
    return VECTOR_BYTES if variant.slope_only else _RESULT


@jit_function
def _record_failures(block: WindowBlock, first: int, failed_count: int, scratch: Address) -> int:
    """Record which windows of eight steps must be recomputed."""
    for window in range(first, first + LANE_COUNT):
        failed = cast_float64_pointer(scratch + _FAILED + window % _RUN * VECTOR_BYTES)
        for k in range(LANE_COUNT):
            if failed[k]:
                cast_int64_pointer(scratch + RECOMPUTE_INDICES)[
                    min(failed_count, MAX_RECOMPUTED - 1)
                ] = k * block.windows + window
                failed_count += 1
    return failed_count


@jit_inline
def _flush_results(
    output: Output, block: WindowBlock, first: int, variant: KernelVariant, scratch: Address
) -> None:
    """Write eight steps of results. A state's rows of zeros stay untouched."""
    step = _count_result_bytes(variant)
    pointer = get_pointer(output.table, block.column + first)
    row_count = min(output.table.shape[0], COMMON_ROWS + variant.has_weights_or_mask)
    for row in range(1 if variant.slope_only else row_count):
        results = scratch + _RESULTS + first % _RUN * step + row * VECTOR_BYTES
        if variant.slope_only or output.fields != STATES or has_nonzero(results, step):
            transpose_block(
                results, step, get_row_address(pointer, row), block.windows * FLOAT64_BYTES
            )


@jit_inline
def _sum_run(
    prefix: Accumulator,
    run: _Run,
    split: _Split,
    block: WindowBlock,
    output: Output,
    variant: KernelVariant,
    scratch: Address,
) -> Accumulator:
    """Buffer the results of some windows about one split, and return the last prefix."""
    parts = _get_stored_fields(variant)
    distance = float(run.start + block.size - 1 - split.step)  # from the split to a window's end
    next_output = get_pointer(output.table, block.column + LANE_COUNT * block.windows).address
    for window in range(run.start, run.stop):
        prefetch(block.x_prefetch + window * VECTOR_BYTES)
        prefetch(block.y_prefetch + window * VECTOR_BYTES)
        prefetch(next_output + window * VECTOR_BYTES)
        points = load_points(window + block.size - 1, block, variant, scratch)
        prefix = _accumulate_points(
            prefix, split.reference, points, distance * block.spacing, variant
        )
        suffix = load_sums(
            scratch + _SUFFIXES + (split.step - window) * count_stored_bytes(parts), parts
        )
        middle = (distance - 0.5 * (block.size - 1)) * block.spacing
        state, is_accurate = _combine_sums(prefix, suffix, split.reference, middle, block, variant)
        _buffer_result(state, window, output, variant, scratch)
        store(scratch + _FAILED + window % _RUN * VECTOR_BYTES, select(is_accurate, 0.0, 1.0))
        distance += 1.0
    return prefix


@jit_inline
def sum_block(block: WindowBlock, output: Output, variant: KernelVariant, scratch: Address) -> int:
    """Store a block's windows, and return how many are listed at `RECOMPUTE_INDICES`."""
    failed_count = 0
    for start in range(0, block.windows, block.size):
        end = min(start + block.size, block.windows)
        split = _make_split(start, end, block, variant, scratch)
        _sum_suffixes(split, block, variant, scratch)
        prefix = make_accumulator()
        for first in range(start - start % _RUN, end, _RUN):
            run = _Run(start=max(first, start), stop=min(first + _RUN, end))
            prefix = _sum_run(prefix, run, split, block, output, variant, scratch)
            if run.stop < min(first + _RUN, block.windows):
                continue
            for first_window in range(first, run.stop, LANE_COUNT):
                _flush_results(output, block, first_window, variant, scratch)
                if has_nonzero(
                    scratch + _FAILED + first_window % _RUN * VECTOR_BYTES, VECTOR_BYTES
                ):
                    failed_count = _record_failures(block, first_window, failed_count, scratch)
    return failed_count
