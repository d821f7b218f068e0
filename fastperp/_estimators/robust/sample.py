"""The sample that the initial estimate is computed from: sorted offsets from the medians.

Sorting makes the estimate independent of the order of the points.
"""

from math import inf
from typing import NamedTuple

from ..._core.points import UNWEIGHTED, PointVector, compute_root_weight
from ..._core.primitives import sqrt
from ..._core.state import (
    EMPTY,
    MAX_UNSCALED_MAGNITUDE,
    MAX_UNSCALED_ROOT_WEIGHT,
    State,
    choose_scale,
    replace_centroid,
    replace_scales,
)
from ..._core.sums import subtract_reference
from ..._cpu.tiles.descriptor import load_tile
from ..._cpu.tiles.tile import TILE_SIZE, read_point
from ..._jit.compiler import jit_function, jit_inline
from ..._jit.memory import (
    FLOAT64_BYTES,
    Address,
    Float64Pointer,
    cast_float64_pointer,
    load_record,
    store_record,
)
from ..._jit.scratch import ScratchLayout
from ..._jit.simd import LANE_COUNT
from ..merge_sort import ITEM_BYTES, NO_SAMPLER, Item, load_item, sort_items, store_item
from ..passes import PASS_SCRATCH, SeriesContext, get_tile
from ..selection import generate_uniform, select_kth
from .resolution import Resolution, find_resolution

MAX_SAMPLE_SIZE = 2048
_MAX_OFFSET = 2.0**200  # offsets and weights are clipped here, so that no sum overflows


class _RawPoint(NamedTuple):
    x: float
    y: float
    x_low: float
    y_low: float
    root_weight: float


_ZERO_POINT = _RawPoint._make([0.0] * len(_RawPoint._fields))
_POINT_BYTES = len(_RawPoint._fields) * FLOAT64_BYTES
COLUMN_BYTES = (MAX_SAMPLE_SIZE + LANE_COUNT) * FLOAT64_BYTES

SAMPLE_SCRATCH = ScratchLayout(extends=PASS_SCRATCH)
_RAW_POINTS = SAMPLE_SCRATCH.reserve_region("raw points", MAX_SAMPLE_SIZE * _POINT_BYTES)
_ITEMS = SAMPLE_SCRATCH.reserve_region("sort order", MAX_SAMPLE_SIZE * ITEM_BYTES)
WORKSPACE = SAMPLE_SCRATCH.reserve_region("sort workspace", MAX_SAMPLE_SIZE * ITEM_BYTES)
XS = SAMPLE_SCRATCH.reserve_region("x offsets", COLUMN_BYTES)
YS = SAMPLE_SCRATCH.reserve_region("y offsets", COLUMN_BYTES)
ROOT_WEIGHTS = SAMPLE_SCRATCH.reserve_region("root weights", COLUMN_BYTES)


class Sample(NamedTuple):
    size: int
    origin: State  # the medians, with the scale factors
    root_weight: float  # the median
    x_mad: float  # median absolute deviations
    y_mad: float
    x_resolution: Resolution
    y_resolution: Resolution
    is_weighted: bool
    scratch: Address


@jit_inline
def get_column(sample: Sample, offset: int) -> Float64Pointer:
    return cast_float64_pointer(sample.scratch + offset)


@jit_inline
def _store_point(point: PointVector, weighting: int, index: int, scratch: Address) -> None:
    root_weight = compute_root_weight(point.w, weighting)
    raw = _RawPoint(point.x, point.y, point.x_low, point.y_low, root_weight)
    store_record(scratch + _RAW_POINTS + index * _POINT_BYTES, FLOAT64_BYTES, raw, True)
    store_item(scratch + _ITEMS + index * ITEM_BYTES, Item(point.x, point.y, float(index)))


@jit_inline
def _load_sorted_point(rank: int, scratch: Address) -> _RawPoint:
    index = int(load_item(scratch + _ITEMS + rank * ITEM_BYTES).point)
    address = scratch + _RAW_POINTS + index * _POINT_BYTES
    return load_record(_ZERO_POINT, address, FLOAT64_BYTES, True)


@jit_inline
def draw_stratified(stratum: int, stratum_count: int, n: int) -> int:
    """Return a pseudorandom index in one of `stratum_count` equal parts of `range(n)`."""
    low = stratum * n // stratum_count
    high = (stratum + 1) * n // stratum_count
    return low + int(generate_uniform(stratum) * (high - low))


@jit_function
def _draw_points(context: SeriesContext, n: int, size: int) -> None:
    scratch = context.scratch
    if size < n == context.stop - context.start:  # every point is valid, so ranks are indices
        for count in range(size):
            index = context.start + draw_stratified(count, size, n)
            tile = load_tile(context.source, context.series, index, index + 1, scratch)
            _store_point(read_point(0.0, tile, 0), tile.weighting, count, scratch)
        return
    count = rank = 0
    next_rank = draw_stratified(0, size, n)
    for start in range(context.start, context.stop, TILE_SIZE):
        tile = get_tile(context, start)
        for index in range(tile.size):
            point = read_point(0.0, tile, index)
            if point.is_valid and rank == next_rank and count < size:
                _store_point(point, tile.weighting, count, scratch)
                count += 1
                next_rank = count if size == n else draw_stratified(count, size, n)
            rank += point.is_valid


@jit_function
def _compute_median(values: Address, size: int, center: float, scratch: Address) -> float:
    """Return the median of the values or, if `center` is finite, of their deviations from it."""
    workspace = cast_float64_pointer(scratch + WORKSPACE)
    for i in range(size):
        value = cast_float64_pointer(values)[i]
        workspace[i] = value if center == inf else abs(value - center)
    return select_kth(scratch + WORKSPACE, size, size // 2)


@jit_inline
def _choose_column_scale(values: Address, size: int, median: float, mad: float) -> float:
    """Return a scale factor that suits the majority of the values."""
    magnitude = abs(median) + mad
    if magnitude == 0.0:
        for i in range(size):
            magnitude = max(magnitude, abs(cast_float64_pointer(values)[i]))
    return choose_scale(magnitude, MAX_UNSCALED_MAGNITUDE)


@jit_function
def draw_sample(context: SeriesContext, n: int) -> Sample:
    """Fill XS, YS and ROOT_WEIGHTS from a series with `n` valid points."""
    scratch = context.scratch
    size = min(n, MAX_SAMPLE_SIZE)
    _draw_points(context, n, size)
    sort_items(scratch + _ITEMS, size, scratch + WORKSPACE, NO_SAMPLER)
    xs = cast_float64_pointer(scratch + XS)
    ys = cast_float64_pointer(scratch + YS)
    root_weights = cast_float64_pointer(scratch + ROOT_WEIGHTS)
    for i in range(size):
        xs[i], ys[i], _, _, root_weights[i] = _load_sorted_point(i, scratch)

    x = xs[size // 2]
    y = _compute_median(scratch + YS, size, inf, scratch)
    x_scale = _choose_column_scale(
        scratch + XS, size, x, _compute_median(scratch + XS, size, x, scratch)
    )
    y_scale = _choose_column_scale(
        scratch + YS, size, y, _compute_median(scratch + YS, size, y, scratch)
    )
    is_weighted = context.source.weighting != UNWEIGHTED
    root_weight = (
        _compute_median(scratch + ROOT_WEIGHTS, size, inf, scratch) if is_weighted else 1.0
    )
    weight_scale = choose_scale(root_weight, MAX_UNSCALED_ROOT_WEIGHT)
    origin = replace_scales(EMPTY, x_scale, y_scale, weight_scale)
    origin = replace_centroid(origin, x * x_scale, y * y_scale, 0.0, 0.0)

    for i in range(size):
        point = _load_sorted_point(i, scratch)
        dx, dy = subtract_reference(origin, point.x, point.y, point.x_low, point.y_low)
        xs[i] = min(max(dx, -_MAX_OFFSET), _MAX_OFFSET)
        ys[i] = min(max(dy, -_MAX_OFFSET), _MAX_OFFSET)
        root_weights[i] = min(point.root_weight * weight_scale, sqrt(_MAX_OFFSET))
    return Sample(
        size=size,
        origin=origin,
        root_weight=root_weight * weight_scale,
        x_mad=_compute_median(scratch + XS, size, 0.0, scratch),
        y_mad=_compute_median(scratch + YS, size, 0.0, scratch),
        x_resolution=find_resolution(scratch + XS, size, x_scale),
        y_resolution=find_resolution(scratch + YS, size, y_scale),
        is_weighted=is_weighted,
        scratch=scratch,
    )
