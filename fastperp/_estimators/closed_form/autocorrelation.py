"""Errors that allow for lag-1 autocorrelation of the residuals, from one further pass.

With r that autocorrelation, n points count as m = n(1 - r)/(1 + r). Variances grow by
(n - 2)/(m - 2), and t has m - 2 degrees of freedom (Santer and others, 2000). A sample's r is too
low, so it is first corrected to (n*r + 2)/(n - 5).
"""

from ..._core.ar1 import ZERO_LAGS, LagSums, add_lag_products, compute_ar1_correction
from ..._core.points import PointVector, compute_root_weight
from ..._core.primitives import broadcast_fields_like, reduce_all, replace_field, select
from ..._core.solve import FitOptions, shift_to_anchor
from ..._core.state import State, assume_unit_scales, has_unit_scales
from ..._core.sums import subtract_reference
from ..._core.table import STATE_ROWS, Table
from ..._cpu.tables.storage import TABLE, get_pointer, get_row_address, get_state, load_state
from ..._cpu.tiles.across import (
    ACROSS_SCRATCH,
    MAX_BLOCK_POINTS,
    choose_block_width,
    get_lane_tile,
    load_block,
)
from ..._cpu.tiles.descriptor import (
    DESCRIPTOR,
    LOAD_SCRATCH,
    BlockSlice,
    InputDescriptor,
    get_point_range,
    load_tile,
)
from ..._cpu.tiles.tile import (
    TILE_SIZE,
    Tile,
    count_steps,
    count_unchecked_steps,
    prefetch_tile,
    read_unchecked,
    read_vector,
)
from ..._jit.compiler import FIT_OPTIONS, INT, jit_inline, kernel
from ..._jit.memory import FLOAT64_BYTES, VECTOR_BYTES, Address, load_record, store_record
from ..._jit.records import reduce_sum_fields
from ..._jit.scratch import ScratchLayout
from ..._jit.simd import LANE_COUNT, broadcast_scalar, make_prefix_mask

LAG_ROWS = len(LagSums._fields)


_LAG_SCRATCH = ScratchLayout(extends=LOAD_SCRATCH)
_TERM_ROW_BYTES = TILE_SIZE * FLOAT64_BYTES + 3 * VECTOR_BYTES
_TERMS = _LAG_SCRATCH.reserve_region("the terms of a tile", LAG_ROWS * _TERM_ROW_BYTES)


@jit_inline
def _compute_terms(line: State, point: PointVector, tile: Tile) -> LagSums:
    """Return the factors of each lag product, which are 0 for an invalid point."""
    dx, dy = subtract_reference(line, point.x, point.y, point.x_low, point.y_low)
    residual = dy - line.slope * dx
    if tile.w.address:
        root_weight = compute_root_weight(point.w, tile.weighting) * line.weight_scale
        residual *= root_weight
        dx *= root_weight
    is_valid = point.is_valid
    return LagSums(
        select(is_valid, residual, 0.0), select(is_valid, dx, 0.0), select(is_valid, 1.0, 0.0)
    )


@kernel(DESCRIPTOR, TABLE, FIT_OPTIONS, TABLE, INT, INT, INT, scratch=_LAG_SCRATCH)
def sum_lags_along(
    source: InputDescriptor,
    table: Table,
    options: FitOptions,
    lags: Table,
    scratch: Address,
    first: int,
    last: int,
) -> None:
    """Store each chunk's lag sums. Its tiles overlap by one point, as do the chunks of a series."""
    for chunk in range(first, last):
        series, start, stop = get_point_range(source, chunk)
        line = shift_to_anchor(get_state(table, chunk % source.series), options)
        if start and not source.bounds.size:
            start -= 1
        sums = zeros = broadcast_fields_like(broadcast_scalar(0.0), ZERO_LAGS)
        for offset in range(start, stop - 1, TILE_SIZE - 1):
            tile = load_tile(source, series, offset, stop, scratch)
            end = scratch + _TERMS + count_steps(tile) * VECTOR_BYTES
            for index in range(count_steps(tile)):
                prefetch_tile(tile, index)
                terms = _compute_terms(line, read_vector(tile, index), tile)
                store_record(scratch + _TERMS + index * VECTOR_BYTES, _TERM_ROW_BYTES, terms, True)
            store_record(end, _TERM_ROW_BYTES, ZERO_LAGS, True)
            for address in range(scratch + _TERMS, end, VECTOR_BYTES):
                terms = load_record(zeros, address, _TERM_ROW_BYTES, True)
                following = load_record(zeros, address + FLOAT64_BYTES, _TERM_ROW_BYTES, True)
                sums = add_lag_products(sums, terms, following)
        pointer = get_pointer(lags, chunk)
        store_record(pointer.address, pointer.row_stride, reduce_sum_fields(0.0, sums), True)


@jit_inline
def _sum_lane_lags(sums: LagSums, line: State, tile: Tile, is_dense: bool) -> LagSums:
    """Add the lag products of eight series. `is_dense` means no gaps, weights or low words."""
    if is_dense:
        tile = replace_field(tile, "w", replace_field(tile.w, "address", 0))
    previous = broadcast_fields_like(broadcast_scalar(0.0), ZERO_LAGS)
    for index in range(count_steps(tile)):
        prefetch_tile(tile, index)
        point = read_unchecked(tile, index) if is_dense else read_vector(tile, index)
        terms = _compute_terms(line, point, tile)
        sums = add_lag_products(sums, previous, terms)
        previous = terms
    return sums


@kernel(DESCRIPTOR, TABLE, FIT_OPTIONS, TABLE, INT, INT, INT, INT, scratch=ACROSS_SCRATCH)
def sum_lags_across(
    source: InputDescriptor,
    table: Table,
    options: FitOptions,
    lags: Table,
    width: int,
    scratch: Address,
    first: int,
    last: int,
) -> None:
    """Act like `sum_lags_along`, but read up to `width` adjacent series together.

    `lags` starts at 0.
    """
    zero = broadcast_scalar(0.0)
    while first < last:
        series, start, stop = get_point_range(source, first)
        count = choose_block_width(source, series, last - first, width)
        for point in range(max(start - 1, 0), stop - 1, MAX_BLOCK_POINTS - 1):
            steps = min(MAX_BLOCK_POINTS, stop - point)
            loaded = load_block(source, BlockSlice(series, count, point, steps), scratch)
            for k in range(0, count, LANE_COUNT):
                mask = make_prefix_mask(count - k)
                source_pointer = get_pointer(table, first % source.series + k)
                line = shift_to_anchor(load_state(zero, source_pointer, mask), options)
                pointer = get_pointer(lags, first + k)
                sums = load_record(
                    broadcast_fields_like(zero, ZERO_LAGS),
                    pointer.address,
                    pointer.row_stride,
                    mask,
                )
                tile = get_lane_tile(loaded, k)
                is_unweighted = (
                    count_unchecked_steps(tile) and not tile.w.address and has_unit_scales(line)
                )
                # Each call is specialized separately.
                if is_unweighted and reduce_all(line.n == source.points):
                    sums = _sum_lane_lags(sums, assume_unit_scales(line), tile, True)
                else:
                    sums = _sum_lane_lags(sums, line, tile, False)
                store_record(pointer.address, pointer.row_stride, sums, mask)
        first += count


@kernel(TABLE, TABLE, FIT_OPTIONS, INT, INT)
def write_corrections(
    table: Table, lags: Table, options: FitOptions, first: int, last: int
) -> None:
    zero = broadcast_scalar(0.0)
    for k in range(first, last, LANE_COUNT):
        mask = make_prefix_mask(last - k)
        pointer = get_pointer(table, k)
        source_pointer = get_pointer(lags, k)
        sums = load_record(
            broadcast_fields_like(zero, ZERO_LAGS),
            source_pointer.address,
            source_pointer.row_stride,
            mask,
        )
        correction = compute_ar1_correction(load_state(zero, pointer, mask), sums, options)
        # `min_variance_offset` is 0.
        store_record(
            get_row_address(pointer, STATE_ROWS), pointer.row_stride, correction[:-1], mask
        )
