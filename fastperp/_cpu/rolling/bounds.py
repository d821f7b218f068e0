"""Which points each moving window holds. Several series are seen end to end, as one."""

from math import inf
from typing import NamedTuple, TypeVar

import numpy as np
from numba import types
from numpy.typing import NDArray

from ..._inputs.columns import Ints
from ..._inputs.windows import WindowOffsets
from ..._jit.compiler import (
    BOOL,
    FLOAT,
    INT,
    jit_function,
    jit_inline,
    kernel,
    make_readonly_type,
    make_record_type,
)
from ..._jit.memory import FLOAT64_BYTES, Address, Int64Pointer, cast_int64_pointer, get_address

Position = TypeVar("Position", int, float)

_INT64_MIN = -(2**63)
_INT64_MAX = 2**63 - 1
_LINEAR_SEARCH_LENGTH = 6  # points by which a window's end usually moves, at most


class WindowIndex(NamedTuple):
    """The bounds of the series, and the positions of their points.

    A point's position is in `ticks` or `on`, whichever is not empty, or else is its index. Series
    either have one `length` and share their positions, or start at `edges`.
    """

    length: int  # with edges, of the longest
    edges: Ints  # the last is the end of the last series
    ticks: Ints
    on: NDArray[np.float64]


WINDOW_INDEX = make_record_type(
    WindowIndex,
    length=INT,
    edges=make_readonly_type(INT),
    ticks=make_readonly_type(INT),
    on=make_readonly_type(FLOAT),
)
WINDOW_OFFSETS = make_record_type(
    WindowOffsets,
    preceding=INT,
    following=INT,
    float_preceding=FLOAT,
    float_following=FLOAT,
    relative_tolerance=FLOAT,
    max_tolerance=FLOAT,
    trailing=BOOL,
)


@jit_function
def find_series_bounds(window_index: WindowIndex, point: int) -> tuple[int, int]:
    """Return the start and the end of the series that holds a point."""
    if not window_index.edges.size:
        start = point - point % window_index.length
        return start, start + window_index.length
    low = 0
    high = window_index.edges.size - 1
    while high - low > 1:
        middle = (low + high) // 2
        if window_index.edges[middle] <= point:
            low = middle
        else:
            high = middle
    return window_index.edges[low], window_index.edges[high]


@jit_inline
def _count_up_to[Position: (int, float)](
    positions: NDArray[np.generic], limit: Position, cursor: int
) -> int:
    """Count the positions that are at most `limit`, given that at least `cursor` are."""
    # The bound is usually near the cursor, and counting has no branch to mispredict.
    if (
        cursor + _LINEAR_SEARCH_LENGTH < positions.size
        and positions[types.uint64(cursor + _LINEAR_SEARCH_LENGTH)] > limit
    ):
        near_count = 0
        for k in range(_LINEAR_SEARCH_LENGTH):
            # An unsigned index needs no wrapping.
            near_count += positions[types.uint64(cursor + k)] <= limit
        return cursor + near_count
    step = 1
    while step:  # gallop, then bisect
        if cursor + step <= positions.size and positions[cursor + step - 1] <= limit:
            cursor += step
            step *= 2
        else:
            step //= 2
    return cursor


@jit_inline
def _search_ticks(ticks: Ints, offset: int, first: int, count: int, out: Int64Pointer) -> None:
    """For `count` points from `first`, count the ticks up to each one's tick plus `offset`."""
    minimum = _INT64_MIN - min(offset, 0)  # beyond these, adding the offset would overflow
    maximum = _INT64_MAX - max(offset, 0)
    cursor = 0
    for j in range(count):
        tick = ticks[first + j]
        if tick >= minimum:
            cursor = _count_up_to(ticks, min(tick, maximum) + offset, cursor)
        out[j] = cursor


@jit_inline
def _search_floats(
    on: NDArray[np.float64],
    offset: float,
    window_offsets: WindowOffsets,
    first: int,
    count: int,
    out: Int64Pointer,
) -> None:
    cursor = 0
    for j in range(count):
        position = on[first + j]
        relative_tolerance = min(
            window_offsets.relative_tolerance * (abs(position) + abs(offset)),
            window_offsets.max_tolerance,
        )
        cursor = _count_up_to(on, min(position + (offset + relative_tolerance), inf), cursor)
        out[j] = cursor


@jit_function
def find_bounds(
    window_index: WindowIndex,
    window_offsets: WindowOffsets,
    first: int,
    count: int,
    starts_address: Address,
    ends_address: Address,
) -> None:
    """Write the start and the end of each of `count` windows."""
    while count:
        origin, end = find_series_bounds(window_index, first)
        length = end - origin
        first_position = origin if window_index.edges.size else 0
        index = first - origin
        run = min(count, length - index)
        starts = cast_int64_pointer(starts_address)
        ends = cast_int64_pointer(ends_address)
        for j in range(run):
            starts[j] = max(index + j + 1 - window_offsets.preceding, 0)
            ends[j] = (
                index
                + j
                + 1
                + (0 if window_offsets.trailing else min(window_offsets.following, length))
            )
        if window_index.ticks.size:
            ticks = window_index.ticks[first_position : first_position + length]
            _search_ticks(ticks, -window_offsets.preceding, index, run, starts)
            if not window_offsets.trailing:
                _search_ticks(ticks, window_offsets.following, index, run, ends)
        elif window_index.on.size:
            on = window_index.on[first_position : first_position + length]
            _search_floats(on, -window_offsets.float_preceding, window_offsets, index, run, starts)
            if not window_offsets.trailing:
                _search_floats(on, window_offsets.float_following, window_offsets, index, run, ends)
        for j in range(run):
            starts[j] = origin + min(starts[j], index + j)
            ends[j] = origin + min(ends[j], length)
        starts_address += FLOAT64_BYTES * run
        ends_address += FLOAT64_BYTES * run
        first += run
        count -= run


@kernel(WINDOW_INDEX, WINDOW_OFFSETS, INT, INT[:, ::1])
def list_bounds(
    window_index: WindowIndex, window_offsets: WindowOffsets, first: int, out: Ints
) -> None:
    """Write a row of starts and a row of ends, for the windows from `first` on."""
    count = out.shape[1]
    find_bounds(
        window_index,
        window_offsets,
        first,
        count,
        get_address(out),
        get_address(out) + count * FLOAT64_BYTES,
    )
