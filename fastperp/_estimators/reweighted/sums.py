"""The data pass for estimated sigmas: each point's weight, and the weighted sums.

A point's sigma is a power of its level, which is a linear function of its adjusted point on the
line. A level from the noisy values themselves would bias the slope.
"""

from typing import NamedTuple

from ..._core.elementary import exp2, log2
from ..._core.points import PointVector
from ..._core.primitives import (
    FloatOrVector,
    broadcast_fields_like,
    logical_not,
    replace_field,
    select,
    select_max,
)
from ..._core.state import State, assume_unit_scales, has_unit_scales
from ..._core.sums import ZERO_SUMS, ShiftedSums, add_point, make_zero_sums, subtract_reference
from ..._cpu.tiles.tile import (
    TILE_SIZE,
    Tile,
    count_steps,
    count_unchecked_steps,
    prefetch_tile,
    read_unchecked,
    read_vector,
)
from ..._jit.compiler import jit_function, jit_inline
from ..._jit.memory import FLOAT64_BYTES, VECTOR_BYTES, Address, load_record, store
from ..._jit.records import reduce_sum_fields
from ..._jit.scratch import ScratchLayout
from ..._jit.simd import LANE_COUNT, broadcast_scalar, make_lane_mask
from ..passes import (
    PASS_SCRATCH,
    SeriesContext,
    add_pass_sums,
    get_tile,
    load_pass_parameters,
    load_pass_reference,
    make_parallel_pass,
    make_pass_evaluator,
)

WEIGHT_SCRATCH = ScratchLayout(extends=PASS_SCRATCH)
TILE_WEIGHTS = WEIGHT_SCRATCH.reserve_region("a tile's weights", TILE_SIZE * FLOAT64_BYTES)

# Of the observed level, since a poor line may give a level below 0.
_MIN_LEVEL_FRACTION = 1.0 / 16.0


class PassParameters(NamedTuple):
    """sigma = (constant + x_coefficient*x + y_coefficient*y)**power, for scaled x and y."""

    constant: float
    x_coefficient: float
    y_coefficient: float
    power: float
    # The coefficients of the observed level; y must be positive if its own is not 0.
    observed_x: float
    observed_y: float
    normal_x: float  # the normal of the line that gives the residuals, about the reference centroid
    normal_y: float
    residual_offset: float
    fits_power: float
    skip: float  # a point to leave out, or -1
    is_complete_series: float  # whether all points are valid


class LogSums(NamedTuple):
    """Sums for the power, where L is log2 of the level and e² the weighted squared residual."""

    not_positive: FloatOrVector  # a count
    log: FloatOrVector
    ee: FloatOrVector
    ee_log: FloatOrVector
    ee_log_log: FloatOrVector


ZERO_PARAMETERS = PassParameters._make([0.0] * len(PassParameters._fields))
_ZERO_LOGS = LogSums._make([0.0] * len(LogSums._fields))
_LOGS_OFFSET = len(ShiftedSums._fields) * FLOAT64_BYTES


@jit_inline
def _add_points(
    sums: ShiftedSums,
    logs: LogSums,
    point: PointVector,
    reference: State,
    parameters: PassParameters,
) -> tuple[ShiftedSums, LogSums, FloatOrVector]:
    """Return the sums with these points added, and the points' weights."""
    x = select(point.is_valid, point.x * reference.x_scale, 1.0)
    y = select(point.is_valid, point.y * reference.y_scale, 1.0)
    observed = parameters.observed_x * x + parameters.observed_y * y
    level = select_max(
        parameters.constant + parameters.x_coefficient * x + parameters.y_coefficient * y,
        _MIN_LEVEL_FRACTION * observed,
    )
    not_positive = ((x <= 0.0) & (parameters.observed_x != 0.0)) | (
        (y <= 0.0) & (parameters.observed_y != 0.0)
    )
    logs = replace_field(logs, "not_positive", logs.not_positive + select(not_positive, 1.0, 0.0))
    dx, dy = subtract_reference(reference, point.x, point.y, point.x_low, point.y_low)
    dx = select(point.is_valid, dx, 0.0)
    dy = select(point.is_valid, dy, 0.0)
    if parameters.fits_power:
        log = select(point.is_valid, log2(level), 0.0)
        w = select(point.is_valid, exp2(-2.0 * parameters.power * log), 0.0)
        residual = parameters.normal_y * dy - (
            parameters.normal_x * dx + parameters.residual_offset
        )
        ee = w * residual * residual
        logs = LogSums(
            not_positive=logs.not_positive,
            log=logs.log + log,
            ee=logs.ee + ee,
            ee_log=logs.ee_log + ee * log,
            ee_log_log=logs.ee_log_log + ee * log * log,
        )
    else:
        w = select(point.is_valid, 1.0 / (level * level), 0.0)
    return add_point(sums, w, dx, dy - reference.slope * dx), logs, w


@jit_inline
def _weight_full_vectors(
    tile: Tile, count: int, reference: State, parameters: PassParameters, scratch: Address
) -> tuple[ShiftedSums, LogSums]:
    sums = make_zero_sums(broadcast_scalar(0.0))
    logs = broadcast_fields_like(sums.w, _ZERO_LOGS)
    for index in range(count):
        prefetch_tile(tile, index)
        sums, logs, w = _add_points(sums, logs, read_unchecked(tile, index), reference, parameters)
        store(scratch + TILE_WEIGHTS + index * VECTOR_BYTES, w)
    return sums, logs


@jit_function
def weight_tile(
    tile: Tile, skip: int, reference: State, parameters: PassParameters, scratch: Address
) -> tuple[ShiftedSums, LogSums]:
    """Return the tile's sums without point `skip`, and store its weights at `TILE_WEIGHTS`."""
    unchecked = (
        count_unchecked_steps(tile)
        if parameters.is_complete_series and not 0 <= skip < TILE_SIZE
        else 0
    )
    if parameters.fits_power or not has_unit_scales(reference):
        sums, logs = _weight_full_vectors(tile, unchecked, reference, parameters, scratch)
    else:  # this call is specialized for the common case
        simple = replace_field(parameters, "fits_power", 0.0)
        sums, logs = _weight_full_vectors(
            tile, unchecked, assume_unit_scales(reference), simple, scratch
        )
    for index in range(unchecked, count_steps(tile)):
        point = read_vector(tile, index)
        point = replace_field(
            point,
            "is_valid",
            point.is_valid & logical_not(make_lane_mask(skip - index * LANE_COUNT)),
        )
        sums, logs, w = _add_points(sums, logs, point, reference, parameters)
        store(scratch + TILE_WEIGHTS + index * VECTOR_BYTES, w)
    return reduce_sum_fields(0.0, sums), reduce_sum_fields(0.0, logs)


@jit_function
def run_weight_pass(
    context: SeriesContext, parameters_address: Address, pass_sums: Address
) -> None:
    """Add the `ShiftedSums`, and then the `LogSums`."""
    reference = load_pass_reference(parameters_address)
    parameters = load_pass_parameters(parameters_address, ZERO_PARAMETERS)
    for offset in range(context.start, context.stop, TILE_SIZE):
        sums, logs = weight_tile(
            get_tile(context, offset),
            int(parameters.skip) - offset,
            reference,
            parameters,
            context.scratch,
        )
        add_pass_sums(pass_sums, sums)
        add_pass_sums(pass_sums + _LOGS_OFFSET, logs)


_evaluate_pass = make_pass_evaluator(run_weight_pass)
parallel_pass = make_parallel_pass(run_weight_pass, WEIGHT_SCRATCH)


@jit_function
def evaluate_pass(
    context: SeriesContext, reference: State, parameters: PassParameters
) -> tuple[ShiftedSums, LogSums]:
    pass_sums = _evaluate_pass(context, reference, parameters)
    return load_record(ZERO_SUMS, pass_sums, FLOAT64_BYTES, True), load_record(
        _ZERO_LOGS, pass_sums + _LOGS_OFFSET, FLOAT64_BYTES, True
    )
