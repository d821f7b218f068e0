"""Evaluating given lines: their objective from a state, and their offsets from points."""

from math import hypot, nan

from numba import types

from ..._backend import AffineForm
from ..._core.primitives import BoolOrMask, FloatOrVector, broadcast_fields_like, sqrt
from ..._core.solve import OLS, RMA, FitOptions
from ..._core.state import State, compute_exact_residual
from ..._core.table import Table
from ..._inputs.columns import Floats, Ints
from ..._jit.compiler import (
    FIT_OPTIONS,
    FLOAT,
    FLOATS,
    INT,
    INTS,
    jit_inline,
    kernel,
    make_readonly_type,
)
from ..._jit.memory import (
    FLOAT64_BYTES,
    VECTOR_BYTES,
    Address,
    cast_float64_pointer,
    get_address,
    load_masked,
    load_record,
    prefetch,
    store,
    store_masked,
)
from ..._jit.simd import LANE_COUNT, broadcast_scalar, make_prefix_mask
from ..tables.storage import TABLE, get_state
from ..tiles.descriptor import (
    DESCRIPTOR,
    EXTRA,
    LOAD_SCRATCH,
    InputDescriptor,
    get_point_range,
    get_slot_address,
    has_slot,
    load_tile,
)
from ..tiles.tile import (
    PREFETCH_DISTANCE_BYTES,
    TILE_SIZE,
    count_steps,
    count_unchecked_steps,
    prefetch_tile,
    read_point,
    read_unchecked,
    read_vector,
)

NAN_FORM = AffineForm._make([nan] * len(AffineForm._fields))
_AFFINE_FORM = types.NamedUniTuple(FLOAT, len(AffineForm._fields), AffineForm)
_FORM_BYTES = len(AffineForm._fields) * FLOAT64_BYTES


@jit_inline
def _compute_centroid_residual(state: State, slope: float, intercept: float) -> float:
    """Far from the origin the terms of y - slope*x - intercept nearly cancel, so keep roundings."""
    residual, rounding_error = compute_exact_residual(
        state.x / state.x_scale, state.y / state.y_scale, slope
    )
    low = state.y_low / state.y_scale - slope * (state.x_low / state.x_scale)
    return (residual - intercept) + (rounding_error + low)


@kernel(TABLE, FIT_OPTIONS, INTS, FLOATS, FLOATS, FLOATS, INT, INT)
def evaluate_objectives(
    table: Table,
    options: FitOptions,
    states: Ints,
    slopes: Floats,
    intercepts: Floats,
    out: Floats,
    first: int,
    last: int,
) -> None:
    """Σ w e² is rss + sxx*(b - slope)² + W*(the centroid's residual)²; the method divides it."""
    for k in range(first, last):
        state = get_state(table, states[k])
        slope = slopes[k]
        if options.method == RMA:
            divisor = sqrt(2.0 * abs(slope))
        else:
            divisor = 1.0 if options.method == OLS else hypot(1.0, slope / options.sigma_ratio)
        slope_delta = state.slope / state.y_scale - slope / state.x_scale
        centroid_residual = _compute_centroid_residual(state, slope, intercepts[k])
        rss_term = sqrt(state.rss) / state.y_scale / divisor / state.weight_scale
        slope_term = slope_delta / divisor * sqrt(state.sxx) / state.weight_scale
        centroid_term = centroid_residual / divisor * sqrt(state.weight) / state.weight_scale
        out[k] = nan if state.invalid_count else rss_term**2 + slope_term**2 + centroid_term**2


@jit_inline
def _evaluate_form(
    affine_form: AffineForm,
    x: FloatOrVector,
    y: FloatOrVector,
    x_low: FloatOrVector,
    y_low: FloatOrVector,
) -> FloatOrVector:
    dx = (x - affine_form.x) + (x_low - affine_form.x_low)
    dy = (y - affine_form.y) + (y_low - affine_form.y_low)
    return affine_form.normal_y * dy - affine_form.normal_x * dx


@jit_inline
def _load_values(values: Floats, offset: int, mask: BoolOrMask) -> FloatOrVector:
    if values.size == 1:
        return broadcast_scalar(values[0])
    prefetch(get_address(values) + offset + PREFETCH_DISTANCE_BYTES)
    return load_masked(broadcast_scalar(0.0), get_address(values) + offset, mask)


@kernel(make_readonly_type(FLOAT), make_readonly_type(FLOAT), _AFFINE_FORM, FLOATS, INT, INT)
def evaluate_contiguous(
    x: Floats, y: Floats, affine_form: AffineForm, out: Floats, first: int, last: int
) -> None:
    """Write each point's reading on one ruler. A column of one value serves all points."""
    zero = broadcast_scalar(0.0)
    for i in range(first, last, LANE_COUNT):
        mask = make_prefix_mask(last - i)
        xs = _load_values(x, i * FLOAT64_BYTES, mask)
        ys = _load_values(y, i * FLOAT64_BYTES, mask)
        store_masked(
            get_address(out) + i * FLOAT64_BYTES,
            _evaluate_form(affine_form, xs, ys, zero, zero),
            mask,
        )


@jit_inline
def _load_forms(scratch: Address, step: int, mask: BoolOrMask) -> AffineForm:
    def column(position: int) -> FloatOrVector:
        address = get_slot_address(scratch, EXTRA + position) + step * VECTOR_BYTES
        return load_masked(broadcast_scalar(0.0), address, mask)

    return AffineForm(column(0), column(1), column(2), column(3), column(4), column(5))


@kernel(DESCRIPTOR, _AFFINE_FORM, FLOATS, INT, INT, INT, scratch=LOAD_SCRATCH)
def evaluate_points(
    source: InputDescriptor,
    single_form: AffineForm,
    out: Floats,
    scratch: Address,
    first: int,
    last: int,
) -> None:
    """Write each point's reading on its ruler in the EXTRA columns, or else on the only one."""
    zero = broadcast_scalar(0.0)
    affine_form = broadcast_fields_like(zero, single_form)
    has_many_forms = has_slot(source, EXTRA)
    for chunk in range(first, last):
        series, start, stop = get_point_range(source, chunk)
        for offset in range(start, stop, TILE_SIZE):
            tile = load_tile(source, series, offset, stop, scratch)
            output_address = get_address(out) + (series * source.points + offset) * FLOAT64_BYTES
            unchecked = 0 if has_many_forms else count_unchecked_steps(tile)
            for step in range(unchecked):
                prefetch_tile(tile, step)
                point = read_unchecked(tile, step)
                store(
                    output_address + step * VECTOR_BYTES,
                    _evaluate_form(affine_form, point.x, point.y, zero, zero),
                )
            for step in range(unchecked, count_steps(tile)):
                prefetch_tile(tile, step)
                point = read_vector(tile, step)
                mask = make_prefix_mask(tile.size - LANE_COUNT * step)
                if has_many_forms:
                    affine_form = _load_forms(scratch, step, mask)
                value = _evaluate_form(affine_form, point.x, point.y, point.x_low, point.y_low)
                store_masked(output_address + step * VECTOR_BYTES, value, mask)


@kernel(DESCRIPTOR, TABLE, FLOATS, INT, INT, INT, scratch=LOAD_SCRATCH)
def evaluate_by_group(
    source: InputDescriptor,
    affine_forms: Table,
    out: Floats,
    scratch: Address,
    first: int,
    last: int,
) -> None:
    """Evaluate the row of `affine_forms` that each point's EXTRA column selects, or write NaN."""
    for chunk in range(first, last):
        _, start, stop = get_point_range(source, chunk)
        for offset in range(start, stop, TILE_SIZE):
            tile = load_tile(source, 0, offset, stop, scratch)
            group_indices = cast_float64_pointer(get_slot_address(scratch, EXTRA))
            for i in range(tile.size):
                affine_form = NAN_FORM
                if group_indices[i] >= 0.0:
                    row = get_address(affine_forms) + int(group_indices[i]) * _FORM_BYTES
                    affine_form = load_record(NAN_FORM, row, FLOAT64_BYTES, True)
                point = read_point(0.0, tile, i)
                out[offset + i] = _evaluate_form(
                    affine_form, point.x, point.y, point.x_low, point.y_low
                )
