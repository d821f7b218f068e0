"""The first reference line of a series, from a few points of its first tile."""

from math import inf

from ..._core.primitives import broadcast_fields_like, broadcast_like, reduce_any
from ..._core.reference import (
    NO_ENDPOINTS,
    SECANT_SAMPLE_SIZE,
    make_secant_reference,
    update_endpoints,
)
from ..._core.state import State
from ..._jit.compiler import jit_inline
from ..._jit.memory import FLOAT64_BYTES
from ..._jit.simd import LANE_COUNT, get_lane_count
from .tile import PREFETCH_DISTANCE_BYTES, Tile, count_steps, read_point, read_vector


@jit_inline
def estimate_reference_line(prior: State, tile: Tile) -> State:
    """Return `make_secant_reference` for a sample of the tile's points."""
    zero = broadcast_like(prior.n, 0.0)
    endpoints = broadcast_fields_like(zero, NO_ENDPOINTS)
    points = tile.size // get_lane_count(zero)
    per_step = LANE_COUNT // get_lane_count(zero)
    span = min(points, PREFETCH_DISTANCE_BYTES // FLOAT64_BYTES) - 1  # these are in cache by now
    for k in range(SECANT_SAMPLE_SIZE):
        point = read_point(zero, tile, k * span // (SECANT_SAMPLE_SIZE - 1))
        endpoints = update_endpoints(endpoints, point, point.is_valid)
    for step in range(count_steps(tile)):  # where none of those was valid, search for any that is
        is_unknown = (prior.n == 0.0) & (endpoints.right_x == -inf)
        if not reduce_any(is_unknown):
            break
        if reduce_any(read_vector(tile, step).is_valid & is_unknown):
            for k in range(step * per_step, min((step + 1) * per_step, points)):
                point = read_point(zero, tile, k)
                endpoints = update_endpoints(endpoints, point, point.is_valid & is_unknown)
    return make_secant_reference(endpoints, prior)
