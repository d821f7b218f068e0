"""The closed forms' jackknife, in one further pass. Only a dominant point needs a refit."""

from math import isnan, nan
from typing import NamedTuple

from ..._core.line import compute_line
from ..._core.primitives import reduce_any, replace_field, sqrt
from ..._core.solve import DEFAULT_OPTIONS, OK, OLS, FitOptions, swap_for_refit, swap_options
from ..._core.state import EMPTY, State, swap_axes
from ..._core.sums import ZERO_SUMS
from ..._cpu.tables.storage import TablePointer, store_full_result
from ..._cpu.tiles.descriptor import PointRange, accumulate_range, load_tile
from ..._cpu.tiles.tile import TILE_SIZE, count_steps, read_vector
from ..._jit.compiler import jit_function
from ..._jit.memory import FLOAT64_BYTES, Address, load_record
from ..._jit.simd import LANE_COUNT, extract_lane
from ..leave_one_out import (
    Orientation,
    add_refit,
    apply_jackknife,
    center_changes,
    compute_downdate,
    make_orientations,
    sum_changes,
)
from ..passes import (
    PASS_SCRATCH,
    SeriesContext,
    add_pass_sums,
    get_tile,
    is_complete,
    load_pass_parameters,
    load_pass_reference,
    make_parallel_pass,
    make_pass_evaluator,
    make_series_kernel,
)

_SUMS = len(ZERO_SUMS) * FLOAT64_BYTES  # a pass returns the three `Changes` in sequence


class _PassParameters(NamedTuple):
    method: float
    sigma_ratio: float
    through_origin: float
    is_complete_series: float


class _JackknifeSums(NamedTuple):
    direct: State
    swapped: State
    least_squares: State


_ZERO_PARAMETERS = _PassParameters(0.0, 0.0, 0.0, 0.0)


@jit_function
def run_jackknife_pass(
    context: SeriesContext, parameters_address: Address, pass_sums: Address
) -> None:
    parameters = load_pass_parameters(parameters_address, _ZERO_PARAMETERS)
    options = replace_field(DEFAULT_OPTIONS, "method", int(parameters.method))
    options = replace_field(options, "sigma_ratio", parameters.sigma_ratio)
    options = replace_field(options, "through_origin", parameters.through_origin != 0.0)
    orientations = make_orientations(load_pass_reference(parameters_address), options)
    for offset in range(context.start, context.stop, TILE_SIZE):
        changes = sum_changes(
            get_tile(context, offset), orientations, options, parameters.is_complete_series != 0.0
        )
        for k, sums in enumerate(changes):
            add_pass_sums(pass_sums + k * _SUMS, sums)


_evaluate_pass = make_pass_evaluator(run_jackknife_pass)
parallel_pass = make_parallel_pass(run_jackknife_pass, PASS_SCRATCH)


@jit_function
def _refit_without(
    jackknife_sums: _JackknifeSums,
    context: SeriesContext,
    point: int,
    orientations: tuple[Orientation, Orientation],
    options: FitOptions,
) -> _JackknifeSums:
    before = PointRange(context.series, context.start, point)
    after = PointRange(context.series, point + 1, context.stop)
    remaining = accumulate_range(EMPTY, context.source, before, context.scratch)
    remaining = accumulate_range(remaining, context.source, after, context.scratch)
    direct, swapped_sums = orientations
    least_squares = replace_field(options, "method", OLS)
    return _JackknifeSums(
        add_refit(jackknife_sums.direct, direct.state, direct.fit.slope, remaining, options),
        add_refit(
            jackknife_sums.swapped,
            swapped_sums.state,
            swapped_sums.fit.slope,
            swap_axes(remaining),
            swap_options(options),
        ),
        add_refit(
            jackknife_sums.least_squares, direct.state, direct.state.slope, remaining, least_squares
        ),
    )


@jit_function
def _add_high_leverage(
    jackknife_sums: _JackknifeSums, context: SeriesContext, state: State, options: FitOptions
) -> _JackknifeSums:
    orientations = make_orientations(state, options)
    for offset in range(context.start, context.stop, TILE_SIZE):
        tile = load_tile(context.source, context.series, offset, context.stop, context.scratch)
        for index in range(count_steps(tile)):
            has_high_leverage = compute_downdate(
                orientations[0].state, read_vector(tile, index), tile, options
            ).has_high_leverage
            if not reduce_any(has_high_leverage):
                continue
            for k in range(LANE_COUNT):
                if extract_lane(has_high_leverage, k):
                    jackknife_sums = _refit_without(
                        jackknife_sums,
                        context,
                        offset + index * LANE_COUNT + k,
                        orientations,
                        options,
                    )
            tile = load_tile(context.source, context.series, offset, context.stop, context.scratch)
    return jackknife_sums


@jit_function
def _compute_jackknife_sums(
    context: SeriesContext, state: State, options: FitOptions
) -> _JackknifeSums:
    parameters = _PassParameters(
        method=float(options.method),
        sigma_ratio=options.sigma_ratio,
        through_origin=1.0 * options.through_origin,
        is_complete_series=1.0 * is_complete(context, state),
    )
    pass_sums = _evaluate_pass(context, state, parameters)
    jackknife_sums = _JackknifeSums(
        center_changes(load_record(ZERO_SUMS, pass_sums, FLOAT64_BYTES, True)),
        center_changes(load_record(ZERO_SUMS, pass_sums + _SUMS, FLOAT64_BYTES, True)),
        center_changes(load_record(ZERO_SUMS, pass_sums + 2 * _SUMS, FLOAT64_BYTES, True)),
    )
    if jackknife_sums.direct.n < state.n:
        return _add_high_leverage(jackknife_sums, context, state, options)
    return jackknife_sums


@jit_function
def _fit(
    context: SeriesContext, state: State, options: FitOptions, _: tuple[()], out: TablePointer
) -> float:
    swapped_state = swap_for_refit(state, options)
    line = compute_line(state, options)
    swapped = compute_line(swapped_state, swap_options(options))
    if line.status == OK or swapped.status == OK:
        jackknife_sums = _compute_jackknife_sums(context, state, options)
        line = apply_jackknife(line, jackknife_sums.direct, state, options)
        swapped = apply_jackknife(swapped, jackknife_sums.swapped, swapped_state, options)
        if options.method != OLS and line.correlation_t != 0.0 and not options.through_origin:
            slope = make_orientations(state, options)[0].state.slope
            variance = jackknife_sums.least_squares.sxx * (state.n - 1.0) / state.n
            correlation_t = nan if isnan(line.correlation_t) else slope / sqrt(variance)
            line = replace_field(line, "correlation_t", correlation_t)
            swapped = replace_field(swapped, "correlation_t", correlation_t)
    store_full_result(out, state, line, swapped, nan)
    return OK


fit_series = make_series_kernel(_fit, PASS_SCRATCH)
