"""An x that all series share. It is centered and summed once."""

from math import inf
from typing import NamedTuple

from ...._core.primitives import broadcast_fields_like, select
from ...._core.sums import ZERO_SUMS, ShiftedSums, add_point
from ...._jit.compiler import jit_function
from ...._jit.memory import FLOAT64_BYTES, VECTOR_BYTES, Address, cast_float64_pointer, load, store
from ...._jit.records import reduce_sum_fields
from ...._jit.simd import LANE_COUNT, broadcast_scalar, make_prefix_mask
from ...tiles.descriptor import (
    X_LOW,
    BlockSlice,
    InputDescriptor,
    PointRange,
    X,
    cast_column,
    get_view,
    has_slot,
)


class SharedX(NamedTuple):
    """The offsets are from x + x_low."""

    x: float
    x_low: float
    sums: ShiftedSums  # of unweighted points; only w, x and xx mean anything


NO_SHARED_X = SharedX(x=0.0, x_low=0.0, sums=ZERO_SUMS)


@jit_function
def center_shared_x(
    source: InputDescriptor, point_range: PointRange, offsets: Address, temporary: Address
) -> SharedX:
    """Write each point's offset from the mean of those that are finite. Constant x gives zeros."""
    count = point_range.stop - point_range.start
    block_slice = BlockSlice(point_range.series, 1, point_range.start, count)
    view = get_view(source, X, block_slice)
    cast_column(source, view.column, view.address, view.point_stride, count, offsets)
    for i in range(0, count, LANE_COUNT):
        store(temporary + i * FLOAT64_BYTES, broadcast_scalar(0.0))
    if has_slot(source, X_LOW):
        view = get_view(source, X_LOW, block_slice)
        cast_column(source, view.column, view.address, view.point_stride, count, temporary)
    values = cast_float64_pointer(offsets)
    lows = cast_float64_pointer(temporary)
    first = first_low = offset_sum = finite_count = 0.0
    for i in range(count):
        if abs(values[i]) < inf:
            if not finite_count:
                first = values[i]
                first_low = lows[i]
            offset_sum += values[i] - first
            finite_count += 1.0
    mean = first + offset_sum / max(finite_count, 1.0)
    for i in range(count):
        values[i] = (values[i] - mean) + (lows[i] - first_low)
    zero = broadcast_scalar(0.0)
    sums = broadcast_fields_like(zero, ZERO_SUMS)
    for i in range(0, count, LANE_COUNT):
        inside = make_prefix_mask(count - i)
        dx = select(inside, load(zero, offsets + i // LANE_COUNT * VECTOR_BYTES), 0.0)
        sums = add_point(sums, select(inside, 1.0, 0.0), dx, zero)
    return SharedX(x=mean, x_low=first_low, sums=reduce_sum_fields(0.0, sums))
