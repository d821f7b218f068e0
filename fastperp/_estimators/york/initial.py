"""York's first pass: it validates the sigmas, and finds an initial state and scale factors."""

from math import inf, nan
from typing import NamedTuple

from ..._core.points import SIGMA
from ..._core.primitives import invert_exponent, replace_field, select, sqrt
from ..._core.solve import FitOptions, shift_to_anchor
from ..._core.state import EMPTY, MAX_SCALE, State, compute_syy, rescale_state
from ..._core.table import STATE_ROWS, Table
from ..._cpu.tables.storage import TABLE, get_pointer, store_state
from ..._cpu.tiles.accumulate import accumulate_tile
from ..._cpu.tiles.descriptor import DESCRIPTOR, InputDescriptor
from ..._cpu.tiles.tile import TILE_SIZE, count_steps, prefetch_tile, read_vector, replace_weights
from ..._jit.compiler import INT, jit_function, kernel
from ..._jit.memory import FLOAT64_BYTES, VECTOR_BYTES, Address, cast_float64_pointer, store
from ..._jit.scratch import ScratchLayout
from ..._jit.simd import LANE_COUNT, broadcast_scalar, make_prefix_mask, reduce_sum
from ..passes import SERIAL, SeriesContext, compute_initial_state, get_tile, open_series
from .sums import TERMS_SCRATCH, get_error_columns, read_errors

INITIAL_SCRATCH = ScratchLayout(extends=TERMS_SCRATCH)
_SIGMAS = INITIAL_SCRATCH.reserve_region("a tile's sums of both sigmas", TILE_SIZE * FLOAT64_BYTES)

_Y_SPREAD = 0.25  # y's spread is brought to this, so that most slopes come out well below 1


class InitialSums(NamedTuple):
    initial_state: State  # with sigma_x + sigma_y as each point's sigma
    x_sigmas: float  # their sums
    y_sigmas: float


@jit_function
def compute_initial(context: SeriesContext) -> InitialSums:
    if context.support.initial_sums:
        sums = cast_float64_pointer(context.support.initial_sums)
        return InitialSums(compute_initial_state(context), sums[STATE_ROWS], sums[STATE_ROWS + 1])
    initial_state = EMPTY
    x_sigmas = y_sigmas = broadcast_scalar(0.0)
    for offset in range(context.start, context.stop, TILE_SIZE):
        tile = replace_weights(get_tile(context, offset), context.scratch + _SIGMAS, SIGMA)
        columns = get_error_columns(context.scratch, False)
        for index in range(count_steps(tile)):
            prefetch_tile(tile, index)
            inside = make_prefix_mask(tile.size - index * LANE_COUNT)
            sigma_x, sigma_y, rho = read_errors(columns, index, inside)
            allowed = (sigma_x >= 0.0) & (sigma_y >= 0.0) & (abs(rho) <= 1.0)
            sigma = select(allowed, sigma_x + sigma_y, -1.0)
            finite = abs(sigma_x + sigma_y + rho) < inf
            store(context.scratch + _SIGMAS + index * VECTOR_BYTES, select(finite, sigma, nan))
            is_valid = read_vector(tile, index).is_valid
            x_sigmas += select(is_valid, sigma_x, 0.0)
            y_sigmas += select(is_valid, sigma_y, 0.0)
        initial_state = accumulate_tile(initial_state, tile)
    return InitialSums(initial_state, reduce_sum(0.0, x_sigmas), reduce_sum(0.0, y_sigmas))


@kernel(DESCRIPTOR, TABLE, TABLE, INT, INT, INT, scratch=INITIAL_SCRATCH)
def sum_initial_chunks(
    source: InputDescriptor,
    table: Table,
    sigma_sums: Table,
    scratch: Address,
    first: int,
    last: int,
) -> bool:
    """Store each chunk's initial state, and a row with its two sums of sigmas."""
    needs_validation = False
    for chunk in range(first, last):
        result = compute_initial(open_series(source, chunk, SERIAL, scratch))
        store_state(get_pointer(table, chunk), result.initial_state, True, False)
        sigma_sums[chunk, 0] = result.x_sigmas
        sigma_sums[chunk, 1] = result.y_sigmas
        needs_validation |= result.initial_state.invalid_count > 0.0
    return needs_validation


@jit_function
def rescale_initial_state(result: InitialSums, options: FitOptions) -> State:
    """Rescale the initial state so that both spreads and the typical sigma are near 1."""
    initial_state = result.initial_state
    anchored = shift_to_anchor(initial_state, options)
    x_spread = sqrt(anchored.sxx / initial_state.weight)
    y_spread = sqrt(compute_syy(anchored) / initial_state.weight)
    for_x = initial_state.x_scale * invert_exponent(x_spread)
    for_y = initial_state.y_scale * invert_exponent(y_spread)
    # With no spread, the other axis sets the scale.
    x_scale = min(for_x if x_spread else for_y, MAX_SCALE)
    y_scale = min(_Y_SPREAD * (for_y if y_spread else for_x), MAX_SCALE)
    both = result.x_sigmas + result.y_sigmas
    mean_scale = result.x_sigmas / both * x_scale + result.y_sigmas / both * y_scale
    sigma = mean_scale * initial_state.weight_scale * sqrt(initial_state.n / initial_state.weight)
    start = rescale_state(initial_state, x_scale, y_scale, initial_state.weight_scale)
    # A power of two.
    return replace_field(start, "weight_scale", invert_exponent(invert_exponent(sigma)))
