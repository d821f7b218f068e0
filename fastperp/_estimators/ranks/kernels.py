"""The kernel of the rank fits, which stores a line, confidence limits, a test or a replicate."""

from math import inf, nan
from typing import NamedTuple

from ..._core.line import compute_intercept, make_failed_line
from ..._core.primitives import replace_field
from ..._core.solve import NO_DIRECTION, NOT_FINITE, OK, TOO_FEW_POINTS, VERTICAL
from ..._core.state import EMPTY, State, replace_centroid, replace_scales, two_sum
from ..._core.table import Table
from ..._cpu.tables.storage import TABLE, TablePointer, get_pointer, store_full_result
from ..._cpu.tiles.descriptor import (
    DESCRIPTOR,
    X_LOW,
    Y_LOW,
    InputDescriptor,
    get_point_range,
    has_slot,
    load_tile,
)
from ..._cpu.tiles.tile import TILE_SIZE, read_point
from ..._jit.compiler import BOOL, FLOAT, INT, jit_function, jit_inline, kernel, make_record_type
from ..._jit.memory import Address, cast_float64_pointer, store_record
from ..passes import store_failure
from ..selection import generate_uniform, select_kth
from .autocorrelation import compute_variance_factor
from .lines import (
    SlopeRanking,
    compute_kendall_test,
    compute_median_residual,
    compute_median_slope,
    compute_rank_interval,
    compute_slope_deviate,
    rank_slopes,
)
from .pairs import RANK_SCRATCH, RankBuffers, locate_buffers

FIT, INTERVALS, TEST, BOOTSTRAP = range(4)
REPLICATE_COUNT = 999  # of the bootstrap

_MAX_MAGNITUDE = 2.0**1000  # beyond this, differences could overflow
_OVERFLOW_SCALE = 2.0**-24


class RankRequest(NamedTuple):
    task: int
    value: float  # the normal deviate of the intervals, or the slope to test
    is_symmetric: bool  # for Passing–Bablok
    corrects_ar1: bool
    tolerance: float  # the relative rounding error of the inputs
    min_points: float
    max_length: int  # of the series, which determines the layout of scratch memory


_REQUEST = make_record_type(
    RankRequest,
    task=INT,
    value=FLOAT,
    is_symmetric=BOOL,
    corrects_ar1=BOOL,
    tolerance=FLOAT,
    min_points=FLOAT,
    max_length=INT,
)


@jit_function
def _shift_values(
    address: Address, low_address: Address, n: int, workspace: Address
) -> tuple[float, float]:
    """Subtract an origin if that is exact, or if the low words need it.

    Return the origin and the largest remaining magnitude.
    """
    values, lows = cast_float64_pointer(address), cast_float64_pointer(low_address)
    has_low_words = False
    for i in range(n if low_address else 0):
        has_low_words |= lows[i] != 0.0
    origin = values[0]
    if has_low_words:  # the median keeps the digits of most points, whatever the outliers
        for i in range(n):
            cast_float64_pointer(workspace)[i] = values[i]
        origin = select_kth(workspace, n, n // 2)
    max_offset = max_magnitude = 0.0
    for i in range(n):
        max_offset = max(max_offset, abs(values[i] - origin))
        max_magnitude = max(max_magnitude, abs(values[i]))
    if not (has_low_words or 2.0 * max_offset < abs(origin)):
        return 0.0, max_magnitude
    for i in range(n):
        values[i] = (values[i] - origin) + (lows[i] if low_address else 0.0)
    return origin, max_offset


@jit_function
def _gather_points(source: InputDescriptor, index: int, buffers: RankBuffers) -> State:
    """Copy the valid points. The returned state has their count, origin and scale factors."""
    series, start, stop = get_point_range(source, index)
    x_lows = buffers.items if has_slot(source, X_LOW) else 0
    y_lows = buffers.temporary if has_slot(source, Y_LOW) else 0
    n = invalid_count = 0
    for offset in range(start, stop, TILE_SIZE):
        tile = load_tile(source, series, offset, stop, buffers.scratch)
        for i in range(tile.size):
            point = read_point(0.0, tile, i)
            cast_float64_pointer(buffers.xs)[n] = point.x
            cast_float64_pointer(buffers.ys)[n] = point.y
            if x_lows:
                cast_float64_pointer(x_lows)[n] = point.x_low
            if y_lows:
                cast_float64_pointer(y_lows)[n] = point.y_low
            n += point.is_valid
            invalid_count += point.is_invalid
    x, x_size = _shift_values(buffers.xs, x_lows, n, buffers.samples)
    y, y_size = _shift_values(buffers.ys, y_lows, n, buffers.samples)
    scale = _OVERFLOW_SCALE if max(x_size, y_size) > _MAX_MAGNITUDE else 1.0
    if scale != 1.0:
        for i in range(n):
            cast_float64_pointer(buffers.xs)[i] *= scale
            cast_float64_pointer(buffers.ys)[i] *= scale
    state = replace_centroid(
        replace_scales(EMPTY, scale, scale, 1.0), x * scale, y * scale, 0.0, 0.0
    )
    return replace_field(replace_field(state, "n", float(n)), "invalid_count", float(invalid_count))


@jit_inline
def _find_point_on_line(origin: State, ranking: SlopeRanking, stored_slope: float) -> State:
    """Return a point on the line with this slope, in the coordinates of the buffers."""
    if stored_slope == inf:
        x, x_low = two_sum(origin.x, compute_median_residual(ranking.pairs, -1.0, 0.0))
        return replace_centroid(origin, x, origin.y, x_low, 0.0)
    median_residual = ranking.sign * compute_median_residual(ranking.pairs, stored_slope, 1.0)
    y, y_low = two_sum(origin.y, median_residual)
    return replace_centroid(origin, origin.x, y, 0.0, y_low)


@jit_function
def _write_record(
    out: TablePointer, origin: State, ranking: SlopeRanking, stored_slope: float
) -> None:
    slope = inf if stored_slope == inf else ranking.sign * stored_slope + 0.0
    point_on_line = _find_point_on_line(origin, ranking, stored_slope)
    tau, deviate = compute_kendall_test(ranking)
    line = replace_field(make_failed_line(OK if abs(slope) < inf else VERTICAL), "slope", slope)
    line = replace_field(line, "intercept", compute_intercept(slope, point_on_line))
    line = replace_field(line, "correlation_t", deviate if origin.n > 2.0 else nan)
    store_full_result(out, point_on_line, line, make_failed_line(nan), tau)


@jit_function
def _write_intervals(
    out: TablePointer, origin: State, ranking: SlopeRanking, deviate: float
) -> None:
    low, high = compute_rank_interval(ranking, deviate)
    below = above = nan
    if ranking.is_symmetric and max(abs(low), abs(high)) == inf:
        below, above = -inf, inf
    elif ranking.is_symmetric:
        one = compute_intercept(ranking.sign * low, _find_point_on_line(origin, ranking, low))
        other = compute_intercept(ranking.sign * high, _find_point_on_line(origin, ranking, high))
        below, above = min(one, other), max(one, other)
    if ranking.sign < 0.0:
        low, high = -high, -low
    store_record(out.address, out.row_stride, (low, high, below, above), True)


@jit_inline
def _resample_points(n: int, buffers: RankBuffers, replicate: int) -> None:
    """Replace the points with a bootstrap sample that depends only on `replicate` and `n`."""
    xs, ys = cast_float64_pointer(buffers.xs), cast_float64_pointer(buffers.ys)
    original = cast_float64_pointer(buffers.samples)
    for i in range(n):
        original[2 * i], original[2 * i + 1] = xs[i], ys[i]
    for i in range(n):
        j = int(generate_uniform(replicate * n + i) * n)
        xs[i], ys[i] = original[2 * j], original[2 * j + 1]


@jit_inline
def _write_replicate(out: TablePointer, origin: State, ranking: SlopeRanking) -> None:
    """Write the slope, and the fitted value at the origin's x. A vertical line writes nothing."""
    stored_slope = compute_median_slope(ranking)
    if stored_slope < inf:
        value = _find_point_on_line(origin, ranking, stored_slope).y / origin.y_scale
        store_record(out.address, out.row_stride, (ranking.sign * stored_slope, value), True)


@kernel(DESCRIPTOR, _REQUEST, TABLE, INT, INT, INT, INT, scratch=RANK_SCRATCH)
def rank_series(
    source: InputDescriptor,
    request: RankRequest,
    table: Table,
    callback: Address,
    scratch: Address,
    first: int,
    last: int,
) -> bool:
    """Fill columns `first` to `last`, and return whether any series has invalid points.

    A column is a series or, for BOOTSTRAP, a replicate of one. Except for FIT, `table` starts as
    NaN.
    """
    buffers = locate_buffers(scratch, request.max_length, callback)
    needs_validation = False
    for column in range(first, last):
        index = column // REPLICATE_COUNT if request.task == BOOTSTRAP else column
        out = get_pointer(table, column)
        origin = _gather_points(source, index, buffers)
        needs_validation |= origin.invalid_count > 0.0
        status = NOT_FINITE if origin.invalid_count else TOO_FEW_POINTS
        if not origin.invalid_count and origin.n >= request.min_points:
            if request.task == BOOTSTRAP:
                _resample_points(int(origin.n), buffers, column % REPLICATE_COUNT)
            ranking = rank_slopes(origin, buffers, request.is_symmetric, request.tolerance)
            status = OK if ranking.used else NO_DIRECTION
        if status != OK:
            if request.task == FIT:
                store_failure(out, origin, status)
            continue

        slope = (
            compute_median_slope(ranking) if request.task == FIT or request.corrects_ar1 else nan
        )
        if request.corrects_ar1:
            factor = compute_variance_factor(source, index, ranking.pairs, origin, slope)
            ranking = replace_field(ranking, "variance_factor", factor)
        if request.task == FIT:
            _write_record(out, origin, ranking, slope)
        elif origin.n <= 2.0 or ranking.variance_factor != ranking.variance_factor:
            continue
        elif request.task == INTERVALS:
            _write_intervals(out, origin, ranking, request.value)
        elif request.task == TEST:
            table[0, column] = compute_slope_deviate(ranking, request.value)
        else:
            _write_replicate(out, origin, ranking)
    return needs_validation
