"""The pass over the data for York's fit, whose objective is χ² = Σ e²/v.

The variance of the residual e about a slope t is v = σy² - 2tρσxσy + t²σx². With W = 1/v,
k = W*v'/2 and m = W*σx², the objective and both its derivatives are polynomials in e, summed
with the weights W, Wk, Wk² and Wm. A steep line is found as a shallow one, with x and y flipped.
"""

from math import inf
from typing import NamedTuple

from ..._core.primitives import (
    BoolOrMask,
    FloatOrVector,
    broadcast_fields_like,
    logical_not,
    replace_field,
    select,
    select_max,
    select_min,
)
from ..._core.state import State
from ..._core.sums import add_point, make_zero_sums, subtract_reference
from ..._cpu.tiles.descriptor import RHO, SIGMA_X, SIGMA_Y, get_slot_address
from ..._cpu.tiles.tile import (
    PREFETCH_DISTANCE_BYTES,
    TILE_SIZE,
    Tile,
    count_steps,
    count_unchecked_steps,
    prefetch_tile,
    read_unchecked,
    read_vector,
    swap_columns,
)
from ..._jit.compiler import jit_function, jit_inline
from ..._jit.memory import (
    VECTOR_BYTES,
    Address,
    cast_float64_pointer,
    load_masked,
    load_record,
    prefetch,
    store_record,
)
from ..._jit.records import reduce_sum_fields
from ..._jit.scratch import ScratchLayout
from ..._jit.simd import LANE_COUNT, broadcast_scalar, make_lane_mask, reduce_max
from ..passes import (
    MAXIMUM_INDEX,
    PASS_SCRATCH,
    SeriesContext,
    add_pass_sums,
    get_tile,
    load_pass_parameters,
    load_pass_reference,
    make_parallel_pass,
    make_pass_evaluator,
)

_MIN_VARIANCE = 2.0**-400  # keeps v above 0 where a sigma is 0
_MAX_SIGMA = 2.0**200  # and finite where one is huge


class PassParameters(NamedTuple):
    """The reference line gives the slope and scale factors; its `weight_scale`
    divides the sigmas.
    """

    is_swapped: float
    skip: float  # a point to leave out, or -1
    is_complete_series: float  # whether all points are valid
    scatter: float  # a variance that is added to that of y, before any flip


class PassSums(NamedTuple):
    """Sums of W times the named product, where x and r are offsets from the reference line."""

    w: FloatOrVector
    x: FloatOrVector
    r: FloatOrVector
    xx: FloatOrVector
    xr: FloatOrVector
    rr: FloatOrVector
    k: FloatOrVector
    kx: FloatOrVector
    kr: FloatOrVector
    kxr: FloatOrVector
    krr: FloatOrVector
    kk: FloatOrVector
    kkr: FloatOrVector
    kkrr: FloatOrVector
    m: FloatOrVector
    mr: FloatOrVector
    mrr: FloatOrVector


ZERO_PASS_SUMS = PassSums._make([0.0] * len(PassSums._fields))
_ZERO_PARAMETERS = PassParameters._make([0.0] * len(PassParameters._fields))


class _BufferedTerms(NamedTuple):
    x: FloatOrVector
    r: FloatOrVector
    w: FloatOrVector
    k: FloatOrVector
    m: FloatOrVector


_ZERO_TERMS = _BufferedTerms._make([0.0] * len(_BufferedTerms._fields))
_TERMS_BYTES = len(_BufferedTerms._fields) * VECTOR_BYTES
_BUFFERED_STEPS = 64  # which stay in the nearest cache

TERMS_SCRATCH = ScratchLayout(extends=PASS_SCRATCH)
_TERMS = TERMS_SCRATCH.reserve_region("some steps' terms", _BUFFERED_STEPS * _TERMS_BYTES)


class ErrorColumns(NamedTuple):
    sigma_x: Address
    sigma_y: Address
    rho: Address


class Terms(NamedTuple):
    """A vector of points: their offsets from the reference line, and their
    variances at its slope.
    """

    dx: FloatOrVector
    r: FloatOrVector
    v: FloatOrVector
    half_dv: FloatOrVector  # v'/2
    x_variance: FloatOrVector
    is_valid: BoolOrMask


@jit_inline
def get_error_columns(scratch: Address, is_swapped: bool) -> ErrorColumns:
    """Return the addresses at which the last load put the sigmas."""
    return ErrorColumns(
        sigma_x=get_slot_address(scratch, SIGMA_Y if is_swapped else SIGMA_X),
        sigma_y=get_slot_address(scratch, SIGMA_X if is_swapped else SIGMA_Y),
        rho=get_slot_address(scratch, RHO),
    )


@jit_inline
def read_errors(
    columns: ErrorColumns, index: int, mask: BoolOrMask
) -> tuple[FloatOrVector, FloatOrVector, FloatOrVector]:
    zero = broadcast_scalar(0.0)
    offset = index * VECTOR_BYTES
    for column in columns:
        prefetch(column + offset + PREFETCH_DISTANCE_BYTES)
    sigma_x = load_masked(zero, columns.sigma_x + offset, mask)
    sigma_y = load_masked(zero, columns.sigma_y + offset, mask)
    return sigma_x, sigma_y, load_masked(zero, columns.rho + offset, mask) if columns.rho else zero


@jit_inline
def compute_terms(
    tile: Tile,
    columns: ErrorColumns,
    index: int,
    reference: State,
    parameters: PassParameters,
    is_unchecked: bool,
) -> Terms:
    """Read one vector, with the axes swapped if requested. `is_unchecked` skips validation."""
    prefetch_tile(tile, index)
    point = read_unchecked(tile, index) if is_unchecked else read_vector(tile, index)
    sigma_x, sigma_y, rho = read_errors(columns, index, point.is_valid)
    is_valid = (
        point.is_valid if is_unchecked else point.is_valid & (abs(sigma_x + sigma_y + rho) < inf)
    )
    dx, dy = subtract_reference(reference, point.x, point.y, point.x_low, point.y_low)
    sigma_x = select(
        is_valid,
        select_min(sigma_x * (reference.x_scale / reference.weight_scale), _MAX_SIGMA),
        0.0,
    )
    sigma_y = select(
        is_valid,
        select_min(sigma_y * (reference.y_scale / reference.weight_scale), _MAX_SIGMA),
        1.0,
    )
    slope = reference.slope
    x_scatter = parameters.scatter if parameters.is_swapped else 0.0
    extra = _MIN_VARIANCE + (
        slope * x_scatter * slope if parameters.is_swapped else parameters.scatter
    )
    # As a sum of squares, nothing in v cancels.
    shared = select(is_valid, rho, 0.0) * sigma_y
    difference = slope * sigma_x - shared
    return Terms(
        dx=select(is_valid, dx, 0.0),
        r=select(is_valid, dy - slope * dx, 0.0),
        v=difference * difference + ((sigma_y - shared) * (sigma_y + shared) + extra),
        half_dv=sigma_x * difference + slope * x_scatter,
        x_variance=sigma_x * sigma_x + x_scatter,
        is_valid=is_valid,
    )


@jit_inline
def _store_terms(point: Terms, address: Address) -> FloatOrVector:
    """Keep a step's `_BufferedTerms` numbers, and return its m."""
    w = select(point.is_valid, 1.0 / point.v, 0.0)
    buffered = _BufferedTerms(
        x=point.dx, r=point.r, w=w, k=w * point.half_dv, m=w * point.x_variance
    )
    store_record(address, VECTOR_BYTES, buffered, True)
    return buffered.m


@jit_inline
def _load_terms(address: Address) -> _BufferedTerms:
    return load_record(
        broadcast_fields_like(broadcast_scalar(0.0), _ZERO_TERMS), address, VECTOR_BYTES, True
    )


@jit_function
def _sum_terms(start: Address, stop: Address) -> PassSums:
    """Sum in three loops, since all the sums would not fit in registers.

    Unused ones are removed.
    """
    shifted_sums = by_k = by_kk = by_m = make_zero_sums(broadcast_scalar(0.0))
    for address in range(start, stop, _TERMS_BYTES):
        buffered = _load_terms(address)
        shifted_sums = add_point(shifted_sums, buffered.w, buffered.x, buffered.r)
    for address in range(start, stop, _TERMS_BYTES):
        buffered = _load_terms(address)
        by_k = add_point(by_k, buffered.w * buffered.k, buffered.x, buffered.r)
    for address in range(start, stop, _TERMS_BYTES):
        buffered = _load_terms(address)
        by_kk = add_point(by_kk, buffered.w * buffered.k * buffered.k, buffered.x, buffered.r)
        by_m = add_point(by_m, buffered.w * buffered.m, buffered.x, buffered.r)
    sums = PassSums(
        w=shifted_sums.w,
        x=shifted_sums.x,
        r=shifted_sums.r,
        xx=shifted_sums.xx,
        xr=shifted_sums.xr,
        rr=shifted_sums.rr,
        k=by_k.w,
        kx=by_k.x,
        kr=by_k.r,
        kxr=by_k.xr,
        krr=by_k.rr,
        kk=by_kk.w,
        kkr=by_kk.r,
        kkrr=by_kk.rr,
        m=by_m.w,
        mr=by_m.r,
        mrr=by_m.rr,
    )
    return reduce_sum_fields(0.0, sums)


@jit_function
def run_york_pass(context: SeriesContext, parameters_address: Address, pass_sums: Address) -> None:
    """Add an `PassSums`, with the largest m as its peak."""
    reference = load_pass_reference(parameters_address)
    parameters = load_pass_parameters(parameters_address, _ZERO_PARAMETERS)
    buffered = context.scratch + _TERMS
    for offset in range(context.start, context.stop, TILE_SIZE):
        tile = get_tile(context, offset)
        if parameters.is_swapped:
            tile = swap_columns(tile)
        columns = get_error_columns(context.scratch, parameters.is_swapped != 0.0)
        skip = int(parameters.skip) - offset
        unchecked = (
            count_unchecked_steps(tile)
            if parameters.is_complete_series and not 0 <= skip < TILE_SIZE
            else 0
        )
        max_m = broadcast_scalar(0.0)
        for first in range(0, count_steps(tile), _BUFFERED_STEPS):
            last = min(first + _BUFFERED_STEPS, count_steps(tile))
            address = buffered
            for index in range(first, min(last, unchecked)):
                point = compute_terms(tile, columns, index, reference, parameters, True)
                max_m = select_max(max_m, _store_terms(point, address))
                address += _TERMS_BYTES
            for index in range(max(first, unchecked), last):
                point = compute_terms(tile, columns, index, reference, parameters, False)
                point = replace_field(
                    point,
                    "is_valid",
                    point.is_valid & logical_not(make_lane_mask(skip - index * LANE_COUNT)),
                )
                max_m = select_max(max_m, _store_terms(point, address))
                address += _TERMS_BYTES
            add_pass_sums(pass_sums, _sum_terms(buffered, address))
        cast_float64_pointer(pass_sums)[MAXIMUM_INDEX] = max(
            cast_float64_pointer(pass_sums)[MAXIMUM_INDEX], reduce_max(0.0, max_m)
        )


evaluate_pass = make_pass_evaluator(run_york_pass)
parallel_pass = make_parallel_pass(run_york_pass, TERMS_SCRATCH)
