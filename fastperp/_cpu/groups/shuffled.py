"""Reducing groups whose points are shuffled, by adding each point to its group's sums.

This is the algorithm of `accumulate_tile`, with a reference line for each bin. A pass over a sample
finds those lines, and the next pass is usually the last. The points of any bin that stays
ill-conditioned or out of range are merged one at a time.
"""

from ..._core.points import PointVector, classify_points, compute_weight, make_point_state
from ..._core.primitives import (
    FloatOrVector,
    broadcast_fields_like,
    logical_not,
    reduce_all,
    reduce_any,
    replace_field,
    select,
)
from ..._core.state import (
    EMPTY,
    State,
    assume_unit_scales,
    compute_syy,
    has_unit_scales,
    merge_states,
    replace_centroid,
)
from ..._core.sums import (
    ShiftedSums,
    add_point,
    center_sums,
    is_accurate,
    is_in_safe_range,
    make_zero_sums,
    subtract_reference,
)
from ..._core.table import Table
from ..._inputs.columns import Floats
from ..._jit.compiler import FLOATS, INT, jit_function, jit_inline, kernel
from ..._jit.memory import (
    FLOAT64_BYTES,
    VECTOR_BYTES,
    Address,
    cast_float64_pointer,
    cast_int64_pointer,
    gather_rows,
    load,
    load_record,
    prefetch,
    store,
    store_record,
    transpose,
)
from ..._jit.records import select_fields
from ..._jit.scratch import ScratchLayout
from ..._jit.simd import LANE_COUNT, broadcast_scalar, reduce_sum
from ..tables.storage import TABLE, get_pointer, get_state, needs_rare_rows, store_state
from ..tiles.accumulate import accumulate_tile
from ..tiles.descriptor import (
    DESCRIPTOR,
    LOAD_SCRATCH,
    BlockSlice,
    InputDescriptor,
    PointRange,
    get_point_range,
    get_view,
    load_tile,
)
from ..tiles.tile import (
    TILE_SIZE,
    Tile,
    count_steps,
    count_unchecked_steps,
    prefetch_tile,
    read_point,
    read_unchecked,
    read_vector,
)
from .kernels import BINNING, KEY_SLOT, Binning, compute_bin, get_keys

# Each bin has three vectors in scratch memory. Summing in two levels limits the rounding error.
_REFERENCE, _RECENT_SUMS, _EARLIER_SUMS = range(0, 3 * VECTOR_BYTES, VECTOR_BYTES)
BIN_BYTES = 3 * VECTOR_BYTES
# The lanes of a reference after its line. The second matters if all the bin's points are omitted.
_IS_STORED, _HAS_POINTS = 5, 6

_SAMPLING_INTERVAL = 16  # tiles
_MIN_SAMPLE_SIZE = 6.0  # points whose line is a better reference than that of all the groups
_MAX_PASSES = 3
_MIN_RELATIVE_VARIANCE = 2.0**-40  # a smaller share of the shifted sum is rounding error
_MAX_CACHED_BINS = 2048
_PREFETCH_STEPS = 3
_MERGE_COST = 10  # of merging a point, relative to summing it

_SCRATCH = ScratchLayout(extends=LOAD_SCRATCH)
_ADDRESSES = _SCRATCH.reserve_region("the record of each point", TILE_SIZE * FLOAT64_BYTES)
_RECORDS = _SCRATCH.dynamic_bytes

type _Vectors = tuple[FloatOrVector, ...]


@jit_inline
def _load_columns(address: Address) -> _Vectors:
    """Return one of the vectors of eight consecutive bins, with a bin in each lane."""
    zero = broadcast_scalar(0.0)
    prototype = zero, zero, zero, zero, zero, zero, zero, zero
    return transpose(load_record(prototype, address, BIN_BYTES, True))


@jit_inline
def _unpack_references(columns: _Vectors, pooled: State) -> State:
    """Return the reference lines in `columns`, with the scale factors of `pooled`."""
    x, y, x_low, y_low, slope = columns[:_IS_STORED]
    references = replace_centroid(broadcast_fields_like(x, pooled), x, y, x_low, y_low)
    return replace_field(references, "slope", slope)


@jit_inline
def _reset_bins(
    address: Address, references: State, is_stored: FloatOrVector, has_points: FloatOrVector
) -> None:
    """Give eight consecutive bins these reference lines, and sums of 0."""
    zero = broadcast_scalar(0.0)
    centroid = references.x, references.y, references.x_low, references.y_low
    rows = transpose(centroid + (references.slope, is_stored, has_points, zero))
    store_record(address + _REFERENCE, BIN_BYTES, rows, True)
    for lane in range(LANE_COUNT):
        store_record(address + lane * BIN_BYTES + _RECENT_SUMS, VECTOR_BYTES, (zero, zero), True)


@jit_inline
def _flush_sums(record: Address) -> None:
    zero = broadcast_scalar(0.0)
    total = load(zero, record + _RECENT_SUMS) + load(zero, record + _EARLIER_SUMS)
    store_record(record + _RECENT_SUMS, VECTOR_BYTES, (zero, total), True)


@jit_inline
def _add_points(point: PointVector, weighting: int, records: Address, pooled: State) -> None:
    """Add a vector of points to the sums of their bins, whose addresses are listed at `records`."""
    reference = _unpack_references(transpose(gather_rows(_REFERENCE, records)), pooled)
    dx, dy = subtract_reference(reference, point.x, point.y, point.x_low, point.y_low)
    terms = add_point(
        make_zero_sums(dx),
        select(point.is_valid, compute_weight(point.w, weighting, reference.weight_scale), 0.0),
        select(point.is_valid, dx, 0.0),
        select(point.is_valid, dy - reference.slope * dx, 0.0),
    )
    counts = select(point.is_valid, 1.0, 0.0), select(point.is_invalid, 1.0, 0.0)
    increments = transpose(terms[:] + counts)
    for lane in range(LANE_COUNT):
        address = cast_int64_pointer(records)[lane] + _RECENT_SUMS
        store(address, load(dx, address) + increments[lane])


@jit_inline
def _locate_records(tile: Tile, binning: Binning, scratch: Address) -> None:
    """List the address of each point's record, padded to whole vectors."""
    records = cast_int64_pointer(scratch + _ADDRESSES)
    keys = get_keys(scratch)
    for i in range(tile.size):
        records[i] = scratch + _RECORDS + compute_bin(keys[i], binning) * BIN_BYTES
    for i in range(tile.size, count_steps(tile) * LANE_COUNT):
        records[i] = records[0]


@jit_function
def _sum_points(
    source: InputDescriptor,
    points: PointRange,
    tile_interval: int,
    binning: Binning,
    pooled: State,
    scratch: Address,
) -> None:
    """Add every `tile_interval`th tile to the bins' sums."""
    for offset in range(points.start, points.stop, tile_interval * TILE_SIZE):
        tile = load_tile(source, 0, offset, points.stop, scratch)
        _locate_records(tile, binning, scratch)
        keys = get_view(source, KEY_SLOT, BlockSlice(0, 1, offset + tile.size, 1))
        unchecked_count = count_unchecked_steps(tile) if has_unit_scales(pooled) else 0
        for step in range(count_steps(tile)):
            prefetch_tile(tile, step)
            prefetch(keys.address + step * LANE_COUNT * keys.point_stride)
            addresses = scratch + _ADDRESSES + step * VECTOR_BYTES
            records = cast_int64_pointer(addresses)
            if binning.bins > _MAX_CACHED_BINS and step + _PREFETCH_STEPS < count_steps(tile):
                for lane in range(LANE_COUNT):
                    later_record = records[_PREFETCH_STEPS * LANE_COUNT + lane]
                    prefetch(later_record + _REFERENCE)
                    prefetch(later_record + _RECENT_SUMS)
            if step < unchecked_count:
                point = read_unchecked(tile, step)
                if reduce_all(classify_points(point.x, point.y, point.w, tile.weighting, False)[0]):
                    _add_points(point, tile.weighting, addresses, assume_unit_scales(pooled))
                    continue
            _add_points(read_vector(tile, step), tile.weighting, addresses, pooled)
            for lane in range(LANE_COUNT):
                cast_float64_pointer(records[lane] + _REFERENCE)[_HAS_POINTS] = 1.0
        # Flushing the bins of one vector per tile flushes each after about 128 of its points.
        sampled = (offset - points.start) // TILE_SIZE % count_steps(tile) * LANE_COUNT
        for i in range(sampled, sampled + LANE_COUNT):
            _flush_sums(cast_int64_pointer(scratch + _ADDRESSES)[i])


@jit_inline
def _make_reference(sums: ShiftedSums, state: State) -> State:
    """Return the line of `state`, without the rounding errors of any coordinate that is constant.

    Only a reference line that passes exactly through such points gives them a variance of 0.
    """
    is_constant = compute_syy(state) <= _MIN_RELATIVE_VARIANCE * sums.rr
    is_zero = is_constant & (
        state.y * state.y * state.weight <= _MIN_RELATIVE_VARIANCE**2 * sums.rr
    )
    reference = replace_centroid(
        state,
        state.x,
        select(is_zero, 0.0, state.y),
        select(state.sxx == 0.0, 0.0, state.x_low),
        select(is_constant, 0.0, state.y_low),
    )
    return replace_field(reference, "slope", select(is_constant, 0.0, state.slope))


@jit_function
def _center_bins(
    table: Table, column: int, bin_count: int, pooled: State, is_sample: bool, scratch: Address
) -> tuple[float, bool]:
    """Store each accurate state from `column` on, and make every other its bin's reference line.

    Return the number of points that another pass could store, and whether any bin is not stored.
    """
    pending_counts = broadcast_scalar(0.0)
    has_pending_bins = False
    for first in range(0, bin_count, LANE_COUNT):
        records = scratch + _RECORDS + first * BIN_BYTES
        for lane in range(LANE_COUNT):
            _flush_sums(records + lane * BIN_BYTES)
        columns = _load_columns(records + _REFERENCE)
        reference = _unpack_references(columns, pooled)
        w, x, r, xx, xr, rr, n, invalid_count = _load_columns(records + _EARLIER_SUMS)
        sums = ShiftedSums(w, x, r, xx, xr, rr)
        state = center_sums(sums, reference, n, invalid_count)
        improved = _make_reference(sums, state)
        is_in_range = is_in_safe_range(
            replace_field(state, "y", select(improved.y == 0.0, 1.0, state.y))
        )
        if is_sample:
            is_better = is_in_range & (n >= _MIN_SAMPLE_SIZE)
            _reset_bins(
                records,
                select_fields(is_better, improved, reference),
                columns[_IS_STORED],
                columns[_HAS_POINTS],
            )
            continue
        is_pending = columns[_IS_STORED] == 0.0
        is_final = is_accurate(sums, reference, state) | (n == 0.0)
        empty = replace_field(broadcast_fields_like(n, EMPTY), "invalid_count", invalid_count)
        result = select_fields(n > 0.0, state, empty)
        store_state(get_pointer(table, column + first), result, is_pending & is_final, False)
        is_pending = is_pending & logical_not(is_final)
        _reset_bins(records, improved, select(is_pending, 0.0, 1.0), columns[_HAS_POINTS] + n)
        pending_counts += select(is_pending & is_in_range, n, 0.0)
        has_pending_bins |= reduce_any(is_pending)
    return reduce_sum(0.0, pending_counts), has_pending_bins


@jit_function
def _merge_pending_points(
    source: InputDescriptor,
    points: PointRange,
    binning: Binning,
    table: Table,
    column: int,
    scratch: Address,
) -> None:
    for offset in range(points.start, points.stop, TILE_SIZE):
        tile = load_tile(source, 0, offset, points.stop, scratch)
        for i in range(tile.size):
            bin_index = compute_bin(get_keys(scratch)[i], binning)
            reference = scratch + _RECORDS + bin_index * BIN_BYTES + _REFERENCE
            if not cast_float64_pointer(reference)[_IS_STORED]:
                prior = get_state(table, column + bin_index)
                added = make_point_state(read_point(0.0, tile, i), tile.weighting, False)
                pointer = get_pointer(table, column + bin_index)
                store_state(pointer, merge_states(prior, added), True, needs_rare_rows(prior))


@kernel(DESCRIPTOR, BINNING, TABLE, FLOATS, INT, INT, INT, scratch=_SCRATCH)
def reduce_shuffled(
    source: InputDescriptor,
    binning: Binning,
    table: Table,
    has_points: Floats,
    scratch: Address,
    first: int,
    last: int,
) -> None:
    """Store a state for each bin of each chunk, and a nonzero flag if the bin has any point.

    The number of bins is a multiple of `LANE_COUNT`.
    """
    for chunk in range(first, last):
        points = get_point_range(source, chunk)
        column = chunk * binning.bins
        pooled = accumulate_tile(EMPTY, load_tile(source, 0, points.start, points.stop, scratch))
        zero = broadcast_scalar(0.0)
        for k in range(0, binning.bins, LANE_COUNT):
            _reset_bins(
                scratch + _RECORDS + k * BIN_BYTES, broadcast_fields_like(zero, pooled), zero, zero
            )
        point_count = points.stop - points.start
        if point_count >= _SAMPLING_INTERVAL * _MIN_SAMPLE_SIZE * binning.bins:
            _sum_points(source, points, _SAMPLING_INTERVAL, binning, pooled, scratch)
            _center_bins(table, column, binning.bins, pooled, True, scratch)
        for _ in range(_MAX_PASSES):
            _sum_points(source, points, 1, binning, pooled, scratch)
            pending_count, has_pending_bins = _center_bins(
                table, column, binning.bins, pooled, False, scratch
            )
            if pending_count * _MERGE_COST <= point_count:
                break
        if has_pending_bins:
            _merge_pending_points(source, points, binning, table, column, scratch)
        for k in range(binning.bins):
            reference = cast_float64_pointer(scratch + _RECORDS + k * BIN_BYTES + _REFERENCE)
            has_points[column + k] = reference[_HAS_POINTS]
