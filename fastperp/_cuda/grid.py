"""Assigning the points of strided arrays to threads.

The assignment depends only on the shapes and the strides, and so do the bits of the result.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .accumulate import Offsets, advance
from .memory import FLOAT64_BYTES
from .threads import Dimension, Series

TARGET_THREAD_COUNT = 1 << 18  # fills the largest GPUs several times
MIN_POINTS_PER_THREAD = 64  # keeps the partial states small beside the input
_COALESCED_SPLIT_COUNT = 8  # adjacent threads whose loads fill a memory sector
_KERNEL_RANK = 3  # dimensions that a kernel iterates over, apart from the series
_UNIT_DIMENSION = Dimension(1, Offsets(0, 0, 0, 0), 0)


class Grid(NamedTuple):
    """The threads write a table of shape (rows, `part_count`, `series_count`)."""

    series: Series
    dimensions: list[Dimension]  # from the smallest stride to the largest
    part_count: int
    series_count: int


def _coalesce(dimensions: Sequence[Dimension]) -> list[Dimension]:
    """Join dimensions that are contiguous with each other in every input and in the output."""
    joined: list[Dimension] = []
    for dimension in sorted(dimensions, key=_get_stride_order):
        if dimension.size == 1:
            continue
        if joined:
            size, strides, output_stride = joined[-1]
            span = tuple(stride * size for stride in strides), output_stride * size
            if span == dimension[1:]:
                joined[-1] = Dimension(size * dimension.size, strides, output_stride)
                continue
        joined.append(dimension)
    return joined


def _get_stride_order(dimension: Dimension) -> int:
    return max(abs(dimension.strides.x), abs(dimension.strides.y))


def _choose_split_count(length: int, outer_count: int, is_contiguous: bool) -> int:
    preferred = max(TARGET_THREAD_COUNT // outer_count, _COALESCED_SPLIT_COUNT * is_contiguous)
    return max(min(length // MIN_POINTS_PER_THREAD, preferred), 1)


def plan_grid(
    start: Offsets, kept: Sequence[Dimension], fitted: Sequence[Dimension], offsets: int = 0
) -> Grid:
    """Plan a reduction over `fitted`. `kept` is in the result's order.

    The longest fitted dimension is divided between threads. The others become parts, which are
    merged like the splits. For ragged series, `offsets` is the address of their bounds.
    """
    dimensions = []
    stride = FLOAT64_BYTES
    for dimension in reversed(kept):
        dimensions.append(dimension._replace(output_stride=stride))
        stride *= dimension.size
    series_count = math.prod(dimension.size for dimension in kept)
    *parts, axis = sorted(_coalesce(fitted), key=lambda part: part.size) or [_UNIT_DIMENSION]
    if any(part.size == 0 for part in parts):
        parts, axis = [], axis._replace(size=0)
    for part in parts:
        dimensions.append(part._replace(output_stride=stride))
        stride *= part.size
    dimensions = _coalesce(dimensions)
    outer_count = max(math.prod(dimension.size for dimension in dimensions), 1)
    is_contiguous = bool(offsets) or all(
        _get_stride_order(axis) <= _get_stride_order(dimension) for dimension in dimensions
    )
    mean_length = axis.size // outer_count if offsets else axis.size
    split_count = _choose_split_count(mean_length, outer_count, is_contiguous)
    split_period = 1 if is_contiguous else dimensions[0].size
    series = Series(start, axis.strides, axis.size, offsets, split_count, split_period, stride, 0)
    return Grid(series, dimensions, split_count * math.prod(p.size for p in parts), series_count)


def list_launches(grid: Grid) -> Iterator[tuple[Series, list[Dimension], int]]:
    """Yield each launch's series, dimensions and output offset. One launch is usual."""
    inner, rest = grid.dimensions[:1], sorted(grid.dimensions[1:], key=lambda d: -d.size)
    dimensions = inner + rest + [_UNIT_DIMENSION] * _KERNEL_RANK
    excess = dimensions[_KERNEL_RANK:]
    for indices in itertools.product(*(range(dimension.size) for dimension in excess)):
        start, offset = grid.series.start, 0
        for dimension, index in zip(excess, indices, strict=True):
            start = advance(start, dimension.strides, index)
            offset += dimension.output_stride * index
        yield grid.series._replace(start=start), dimensions[:_KERNEL_RANK], offset
