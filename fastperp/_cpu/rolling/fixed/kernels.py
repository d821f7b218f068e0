"""The kernels for fixed-size windows, and their handling of edges and ill-conditioned fits."""

from collections.abc import Callable
from math import nan

import numpy as np
from numpy.typing import NDArray

from ...._core.state import EMPTY, State
from ...._inputs.windows import WindowOffsets
from ...._jit.compiler import BOOL, INT, Kernel, jit_function
from ...._jit.memory import Address, cast_int64_pointer
from ...._jit.simd import LANE_COUNT
from ...tables.output import OUTPUT, STATES, Output, assume_least_squares, store_result
from ...tiles.descriptor import DESCRIPTOR, InputDescriptor, PointRange, accumulate_range
from ..bounds import WINDOW_INDEX, WINDOW_OFFSETS, WindowIndex, find_series_bounds
from ..segments import CHUNKED_RANGE, ChunkedRange, get_chunk_bounds
from .blocks import KernelVariant, WindowBlock, count_lane_windows, load_window_block
from .sums import FIXED_SCRATCH, MAX_RECOMPUTED, RECOMPUTE_INDICES, sum_block

_MIN_BLOCK_SIZE = LANE_COUNT * LANE_COUNT
# In nanoseconds: the cost per window above which merging is faster, and the cost of recomputing.
_BUDGET = 20.0
_RECOMPUTE_COST = 100.0
_RECOMPUTE_POINT_COST = 0.4


@jit_function
def _clear_columns(output: Output, first: int, last: int) -> None:
    """Zero the states that are about to be replaced, since a store skips rows of zeros."""
    if output.fields == STATES:
        for row in range(output.table.shape[0]):
            for column in range(first, last):
                if output.table[row, column] != 0.0:  # an unwritten page then stays unallocated
                    output.table[row, column] = 0.0


@jit_function
def _store_one(output: Output, index: int, state: State) -> bool:
    _clear_columns(output, index, index + 1)
    return store_result(output, index, state, True)


@jit_function
def _reduce_truncated(
    source: InputDescriptor,
    window_offsets: WindowOffsets,
    series: tuple[int, int],
    first: int,
    last: int,
    output: Output,
    offset: int,
    scratch: Address,
) -> bool:
    """Store windows `first` to `last` of a series, each by adding points to the previous one.

    They must all start at its start, or all end at its end.
    """
    origin, end = series
    from_start = last - window_offsets.preceding <= origin
    state = EMPTY
    start = stop = origin if from_start else end
    needs_validation = False
    for k in range(last - first):
        window = first + k if from_start else last - 1 - k
        low = max(window + 1 - window_offsets.preceding, origin)
        high = min(window + 1 + window_offsets.following, end)
        added_range = PointRange(0, stop, high) if from_start else PointRange(0, low, start)
        state = accumulate_range(state, source, added_range, scratch)
        start, stop = low, high
        needs_validation |= _store_one(output, window - offset, state)
    return needs_validation


@jit_function
def _reduce_edges(
    source: InputDescriptor,
    window_index: WindowIndex,
    window_offsets: WindowOffsets,
    position: int,
    stop: int,
    output: Output,
    offset: int,
    scratch: Address,
) -> bool:
    """Store the windows from `position` to `stop` that a series' start or end truncates."""
    needs_validation = False
    has_no_line = (
        output.fields != STATES
        and output.options.min_points >= window_offsets.preceding + window_offsets.following
    )
    while position < stop:
        series = find_series_bounds(window_index, position)
        until = min(series[1], stop)
        head_end = max(min(series[0] + window_offsets.preceding - 1, until), position)
        tail_start = min(max(series[1] - window_offsets.following, head_end), until)
        for first, last in ((position, head_end), (tail_start, until)):
            if has_no_line:
                for row in range(output.table.shape[0]):
                    for window in range(first, last):
                        output.table[row, window - offset] = nan
            else:
                needs_validation |= _reduce_truncated(
                    source, window_offsets, series, first, last, output, offset, scratch
                )
        position = until
    return needs_validation


@jit_function
def _recompute_window(
    source: InputDescriptor,
    window_index: WindowIndex,
    window_offsets: WindowOffsets,
    window: int,
    output: Output,
    offset: int,
    scratch: Address,
) -> bool:
    """Reduce one window separately. One that crosses into another series is only validated."""
    point_range = PointRange(
        0, window + 1 - window_offsets.preceding, window + 1 + window_offsets.following
    )
    state = accumulate_range(EMPTY, source, point_range, scratch)
    origin, end = find_series_bounds(window_index, window)
    if origin <= point_range.start and point_range.stop <= end:
        return _store_one(output, window - offset, state)
    return state.invalid_count > 0.0


def _make_kernel(slope_only: bool, least_squares: bool) -> Kernel:
    """Make a kernel that stores chunks `first` to `last`, and returns whether to validate.

    It sets `needs_fallback` for a chunk that `merge_windows` must overwrite.
    """

    def specialize(variant: KernelVariant) -> Callable[[WindowBlock, Output, Address], int]:
        @jit_function
        def sum_variant(block: WindowBlock, output: Output, scratch: Address) -> int:
            if least_squares:
                output = assume_least_squares(output)
            return sum_block(block, output, variant, scratch)

        return sum_variant

    sum_uniform = specialize(
        KernelVariant(has_uniform_x=True, has_weights_or_mask=False, slope_only=slope_only)
    )
    sum_unweighted = specialize(
        KernelVariant(has_uniform_x=False, has_weights_or_mask=False, slope_only=slope_only)
    )
    sum_general = specialize(
        KernelVariant(has_uniform_x=False, has_weights_or_mask=True, slope_only=slope_only)
    )

    def sum_windows(
        source: InputDescriptor,
        window_index: WindowIndex,
        window_offsets: WindowOffsets,
        chunked_range: ChunkedRange,
        output: Output,
        needs_fallback: NDArray[np.bool_],
        expects_nan: bool,
        scratch: Address,
        first: int,
        last: int,
    ) -> bool:
        size = window_offsets.preceding + window_offsets.following
        offset = chunked_range.start
        needs_validation = False
        for chunk_index in range(first, last):
            chunk_start, chunk_stop = get_chunk_bounds(chunked_range, chunk_index)
            position = max(chunk_start, window_offsets.preceding - 1)
            stop = min(chunk_stop, source.points - window_offsets.following)
            windows = min(
                count_lane_windows(size), (stop - position) // _MIN_BLOCK_SIZE * LANE_COUNT
            )
            budget = _BUDGET * (stop - position)
            if windows <= 0:
                for window in range(position, stop):
                    needs_validation |= _recompute_window(
                        source, window_index, window_offsets, window, output, offset, scratch
                    )
            while windows > 0 and position < stop:
                if position > stop - LANE_COUNT * windows:  # the last block overlaps the one before
                    _clear_columns(output, stop - LANE_COUNT * windows - offset, position - offset)
                    position = stop - LANE_COUNT * windows
                start = position + 1 - window_offsets.preceding
                block = load_window_block(
                    source, start, size, windows, position - offset, expects_nan, scratch
                )
                needs_validation |= block.has_invalid
                if block.has_weights_or_mask:
                    failed_count = sum_general(block, output, scratch)
                elif block.spacing:
                    failed_count = sum_uniform(block, output, scratch)
                else:
                    failed_count = sum_unweighted(block, output, scratch)
                budget -= failed_count * (_RECOMPUTE_COST + _RECOMPUTE_POINT_COST * size)
                if failed_count > MAX_RECOMPUTED or budget < 0.0:
                    needs_fallback[chunk_index] = True
                    break
                for k in range(failed_count):
                    window = position + cast_int64_pointer(scratch + RECOMPUTE_INDICES)[k]
                    needs_validation |= _recompute_window(
                        source, window_index, window_offsets, window, output, offset, scratch
                    )
                position += LANE_COUNT * windows
            if not needs_fallback[chunk_index]:
                needs_validation |= _reduce_edges(
                    source,
                    window_index,
                    window_offsets,
                    chunk_start,
                    chunk_stop,
                    output,
                    offset,
                    scratch,
                )
        return needs_validation

    signature = (
        DESCRIPTOR,
        WINDOW_INDEX,
        WINDOW_OFFSETS,
        CHUNKED_RANGE,
        OUTPUT,
        BOOL[::1],
        BOOL,
        INT,
        INT,
        INT,
    )
    return Kernel(sum_windows, signature, FIXED_SCRATCH, f"{slope_only} {least_squares}")


FIXED_KERNELS = {
    (slope_only, least_squares): _make_kernel(slope_only, least_squares)
    for slope_only in (False, True)
    for least_squares in (False, True)
}
