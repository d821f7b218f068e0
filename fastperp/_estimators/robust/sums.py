"""The data passes of a robust fit: each point's robust weight, and the weighted sums.

With u a point's distance over its sigma and the scale, its robust weight is ψ(u)/u.
"""

from math import inf
from typing import NamedTuple

from ..._core.points import UNWEIGHTED, PointVector, compute_weight
from ..._core.primitives import (
    FloatOrVector,
    broadcast_fields_like,
    replace_field,
    select,
    select_max,
    select_min,
    sqrt,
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
    replace_weights,
)
from ..._jit.compiler import jit_function, jit_inline
from ..._jit.memory import FLOAT64_BYTES, VECTOR_BYTES, Address, load_record, store_masked
from ..._jit.records import reduce_sum_fields
from ..._jit.simd import LANE_COUNT, broadcast_scalar, make_prefix_mask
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
from .initial import SigmaProfile, evaluate_profile

# Each constant gives 95% efficiency on normal errors.
TUKEY = 4.685
_HUBER = 1.345

TUKEY_WEIGHTS, HUBER_WEIGHTS, CLIPPED = 0.0, 1.0, 2.0  # the values of `purpose`


class PassParameters(NamedTuple):
    """u is the root weight times (normal_y*dy - normal_x*dx - line_offset), about the reference.

    For CLIPPED, the normal only scales dx and dy, and the sums are of those, clipped to ±1.
    """

    purpose: float
    normal_x: float
    normal_y: float
    line_offset: float
    # These give a point's position along the line, relative to the range of Huber's loss.
    x_along: float
    y_along: float
    sigma_offset: float  # these five are a `SigmaProfile`
    sigma_x_gradient: float
    sigma_y_gradient: float
    min_sigma: float
    max_sigma: float
    is_complete_series: float  # whether all points are valid
    out: float  # the address that receives the weights of all series' points, or 0


class Influence(NamedTuple):
    """Sums over the points."""

    weight_sum: FloatOrVector
    psi_squared: FloatOrVector
    psi_slope: FloatOrVector
    tukey_weight_sum: FloatOrVector  # whatever the loss
    tukey_squares: FloatOrVector  # of Tukey's weight times u²


ZERO_PARAMETERS = PassParameters._make([0.0] * len(PassParameters._fields))
_NO_INFLUENCE = Influence._make([0.0] * len(Influence._fields))
_INFLUENCE_OFFSET = len(ShiftedSums._fields) * FLOAT64_BYTES


@jit_inline
def _add_points(
    sums: ShiftedSums,
    influence: Influence,
    point: PointVector,
    reference: State,
    tile: Tile,
    parameters: PassParameters,
) -> tuple[ShiftedSums, Influence, FloatOrVector]:
    """Return the sums with these points added, and their robust weights."""
    dx, dy = subtract_reference(reference, point.x, point.y, point.x_low, point.y_low)
    w = (
        compute_weight(point.w, tile.weighting, reference.weight_scale)
        if tile.w.address
        else point.w
    )
    if parameters.min_sigma < parameters.max_sigma:
        profile = SigmaProfile(
            parameters.sigma_offset,
            parameters.sigma_x_gradient,
            parameters.sigma_y_gradient,
            parameters.min_sigma,
            parameters.max_sigma,
        )
        sigma = evaluate_profile(profile, dx, dy)
        w /= sigma * sigma
    distance = parameters.normal_y * dy - (parameters.normal_x * dx + parameters.line_offset)
    squared = select_min(select(point.is_valid, w * distance * distance, inf), 2.0**1000)
    root_robust_weight = select_max(1.0 - squared * TUKEY**-2, 0.0)
    robust_weight = tukey_weight = root_robust_weight * root_robust_weight
    psi_slope = root_robust_weight * (5.0 * root_robust_weight - 4.0)
    if parameters.purpose == HUBER_WEIGHTS:
        # Far along the line even a bounded influence could rotate it, so Tukey's weight applies.
        along = parameters.x_along * dx + parameters.y_along * dy
        huber_fraction = select_min(select_max(2.0 - along * along, 0.0), 1.0)
        huber_weight = select(point.is_valid, select_min(_HUBER / sqrt(squared), 1.0), 0.0)
        robust_weight = tukey_weight + huber_fraction * (huber_weight - tukey_weight)
        psi_slope += huber_fraction * (select(huber_weight == 1.0, 1.0, 0.0) - psi_slope)
    used = robust_weight > 0.0
    r = select(used, dy - reference.slope * dx, 0.0)
    influence = Influence(
        weight_sum=influence.weight_sum + robust_weight,
        psi_squared=influence.psi_squared + robust_weight * squared * robust_weight,
        psi_slope=influence.psi_slope + psi_slope,
        tukey_weight_sum=influence.tukey_weight_sum + tukey_weight,
        tukey_squares=influence.tukey_squares + tukey_weight * squared,
    )
    return (
        add_point(sums, select(used, w * robust_weight, 0.0), select(used, dx, 0.0), r),
        influence,
        robust_weight,
    )


@jit_inline
def _add_clipped(
    sums: ShiftedSums, point: PointVector, reference: State, tile: Tile, parameters: PassParameters
) -> ShiftedSums:
    dx, dy = subtract_reference(reference, point.x, point.y, point.x_low, point.y_low)
    if tile.w.address:
        root = sqrt(compute_weight(point.w, tile.weighting, reference.weight_scale))
        dx *= root
        dy *= root
    x = select_min(select_max(dx * parameters.normal_x, -1.0), 1.0)
    y = select_min(select_max(dy * parameters.normal_y, -1.0), 1.0)
    return add_point(sums, select(point.is_valid, 1.0, 0.0), x, y)


@jit_inline
def _sum_unweighted_tukey(
    tile: Tile, count: int, reference: State, parameters: PassParameters
) -> tuple[ShiftedSums, Influence]:
    """Sum full vectors with Tukey's loss, without sigmas, scaling or branches."""
    tile = replace_weights(tile, 0, UNWEIGHTED)
    reference = assume_unit_scales(reference)
    parameters = replace_field(parameters, "purpose", TUKEY_WEIGHTS)
    sums = make_zero_sums(broadcast_scalar(0.0))
    influence = broadcast_fields_like(sums.w, _NO_INFLUENCE)
    for index in range(count):
        prefetch_tile(tile, index)
        sums, influence, _ = _add_points(
            sums, influence, read_unchecked(tile, index), reference, tile, parameters
        )
    return sums, influence


@jit_function
def run_robust_pass(
    context: SeriesContext, parameters_address: Address, pass_sums: Address
) -> None:
    """Add the `ShiftedSums`, and then the `Influence`."""
    reference = load_pass_reference(parameters_address)
    parameters = load_pass_parameters(parameters_address, ZERO_PARAMETERS)
    out = int(parameters.out)
    for offset in range(context.start, context.stop, TILE_SIZE):
        tile = get_tile(context, offset)
        sums = make_zero_sums(broadcast_scalar(0.0))
        influence = broadcast_fields_like(sums.w, _NO_INFLUENCE)
        unchecked = count_unchecked_steps(tile) if parameters.is_complete_series else 0
        weights_address = out + (context.series * context.source.points + offset) * FLOAT64_BYTES
        done = 0
        if (
            parameters.purpose == TUKEY_WEIGHTS
            and not (out or tile.w.address)
            and has_unit_scales(reference)
        ):
            sums, influence = _sum_unweighted_tukey(tile, unchecked, reference, parameters)
            done = unchecked
        for index in range(done, count_steps(tile)):
            prefetch_tile(tile, index)
            point = read_unchecked(tile, index) if index < unchecked else read_vector(tile, index)
            if parameters.purpose == CLIPPED:
                sums = _add_clipped(sums, point, reference, tile, parameters)
                continue
            sums, influence, robust_weight = _add_points(
                sums, influence, point, reference, tile, parameters
            )
            if out:
                store_masked(
                    weights_address + index * VECTOR_BYTES,
                    robust_weight,
                    make_prefix_mask(tile.size - index * LANE_COUNT),
                )
        add_pass_sums(pass_sums, reduce_sum_fields(0.0, sums))
        add_pass_sums(pass_sums + _INFLUENCE_OFFSET, reduce_sum_fields(0.0, influence))


_evaluate_pass = make_pass_evaluator(run_robust_pass)
parallel_pass = make_parallel_pass(run_robust_pass, PASS_SCRATCH)


@jit_function
def evaluate_pass(
    context: SeriesContext, reference: State, parameters: PassParameters
) -> tuple[ShiftedSums, Influence]:
    pass_sums = _evaluate_pass(context, reference, parameters)
    influence = load_record(_NO_INFLUENCE, pass_sums + _INFLUENCE_OFFSET, FLOAT64_BYTES, True)
    return load_record(ZERO_SUMS, pass_sums, FLOAT64_BYTES, True), influence
