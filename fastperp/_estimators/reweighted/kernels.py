"""The kernel for estimated sigmas: iterate to convergence, and store the line and its errors."""

from math import nan

from ..._core.line import compute_line
from ..._core.points import WEIGHTS
from ..._core.primitives import reduce_any, replace_field
from ..._core.solve import OK, OLS, VERTICAL, FitOptions, count_dof, swap_for_refit, swap_options
from ..._core.state import EMPTY, State, merge_states, swap_axes
from ..._cpu.tables.storage import TablePointer, store_full_result
from ..._cpu.tiles.tile import TILE_SIZE, Tile, count_steps, read_vector, replace_weights
from ..._jit.compiler import BOOL, Kernel, jit_function, jit_inline
from ..._jit.simd import LANE_COUNT, extract_lane
from ..leave_one_out import (
    add_refit,
    apply_jackknife,
    center_changes,
    compute_downdate,
    make_orientations,
    sum_changes,
)
from ..passes import SERIAL, SeriesContext, get_tile, make_series_kernel
from .iteration import (
    IterationResult,
    compute_level_scale,
    iterate_to_convergence,
    make_initial_parameters,
)
from .sums import TILE_WEIGHTS, WEIGHT_SCRATCH, weight_tile

# The jackknife finds the sigmas afresh without each point of a series up to this long. In a longer
# one it holds them fixed, as one point hardly moves them.
MAX_REFIT_COUNT = 500


@jit_inline
def _load_weighted_tile(context: SeriesContext, offset: int, result: IterationResult) -> Tile:
    tile = get_tile(context, offset)
    weight_tile(tile, -1, result.state, result.parameters, context.scratch)
    return replace_weights(tile, context.scratch + TILE_WEIGHTS, WEIGHTS)


@jit_function
def _compute_jackknife_sums(
    context: SeriesContext, result: IterationResult, options: FitOptions
) -> tuple[State, State]:
    """Return the sums of the changes to the line, and to the line of x on y."""
    state = result.state
    orientations = make_orientations(state, options)
    direct = swapped = EMPTY
    for offset in range(context.start, context.stop, TILE_SIZE):
        tile = _load_weighted_tile(context, offset, result)
        if state.n > MAX_REFIT_COUNT:
            changes = sum_changes(tile, orientations, options, False)
            direct = merge_states(direct, center_changes(changes.direct))
            swapped = merge_states(swapped, center_changes(changes.swapped))
        for index in range(count_steps(tile)):
            point = read_vector(tile, index)
            refitted = compute_downdate(
                orientations[0].state, point, tile, options
            ).has_high_leverage
            if state.n <= MAX_REFIT_COUNT:
                refitted = point.is_valid
            if not reduce_any(refitted):
                continue
            for k in range(LANE_COUNT):
                if extract_lane(refitted, k):
                    parameters = replace_field(
                        result.parameters, "skip", float(offset + index * LANE_COUNT + k)
                    )
                    remaining, status, _ = iterate_to_convergence(
                        context, state, parameters, state.n - 1.0, options
                    )
                    if status > VERTICAL:
                        remaining = replace_field(remaining, "invalid_count", 1.0)
                    direct = add_refit(
                        direct, orientations[0].state, orientations[0].fit.slope, remaining, options
                    )
                    swapped = add_refit(
                        swapped,
                        orientations[1].state,
                        orientations[1].fit.slope,
                        swap_axes(remaining),
                        swap_options(options),
                    )
            tile = _load_weighted_tile(context, offset, result)
    return direct, swapped


def _make_kernel(uses_jackknife: bool) -> Kernel:
    @jit_function
    def fit(
        context: SeriesContext,
        initial_state: State,
        options: FitOptions,
        settings: tuple[bool],
        out: TablePointer,
    ) -> float:
        [fits_power] = settings
        parameters = make_initial_parameters(context, initial_state, options, fits_power)
        result = iterate_to_convergence(
            context, initial_state, parameters, initial_state.n, options
        )
        if result.status > VERTICAL:
            return result.status
        power = result.parameters.power
        level_scale = compute_level_scale(result.parameters, initial_state, options)
        state = replace_field(result.state, "weight_scale", level_scale**-power)
        swapped_state = swap_for_refit(state, options)
        line = compute_line(state, options)
        swapped = compute_line(swapped_state, swap_options(options))
        if uses_jackknife:
            serial = replace_field(context, "support", SERIAL)
            direct_sums, swapped_sums = _compute_jackknife_sums(serial, result, options)
            line = apply_jackknife(line, direct_sums, state, options)
            swapped = apply_jackknife(swapped, swapped_sums, swapped_state, options)
        if options.method != OLS:  # these weights depend on y, which would bias the test
            correlation_t = compute_line(initial_state, options).correlation_t
            line = replace_field(line, "correlation_t", correlation_t)
            swapped = replace_field(swapped, "correlation_t", correlation_t)
        is_power_identified = line.chi2 > 0.0 and count_dof(initial_state.n, options) > 1.0
        store_full_result(out, state, line, swapped, power if is_power_identified else nan)
        return OK

    return make_series_kernel(fit, WEIGHT_SCRATCH, (BOOL,), f"{uses_jackknife=}")


KERNELS = {uses_jackknife: _make_kernel(uses_jackknife) for uses_jackknife in (False, True)}
