"""Passes over the data, which the iterative estimators share.

A pass takes a reference state and a record of parameters, and returns a record of sums. A short
series is summed directly. For a long one the kernel calls back into Python, which runs the same
pass on every thread (see `solver.py`). Each estimator is therefore written once, as a plain loop.
"""

from collections.abc import Callable
from math import nan
from typing import Any, NamedTuple

from .._core.line import make_failed_line
from .._core.solve import NOT_FINITE, OK, TOO_FEW_POINTS, FitOptions, reset_min_points
from .._core.state import EMPTY, State, is_suspect
from .._core.table import STATE_ROWS, Table
from .._cpu.tables.storage import TABLE, TablePointer, get_pointer, load_state, store_full_result
from .._cpu.tiles.accumulate import accumulate_tile
from .._cpu.tiles.descriptor import (
    DESCRIPTOR,
    LOAD_SCRATCH,
    InputDescriptor,
    get_loaded_tile,
    get_point_range,
    load_tile,
)
from .._cpu.tiles.tile import TILE_SIZE, Tile
from .._jit.compiler import (
    FIT_OPTIONS,
    INT,
    Kernel,
    Signature,
    jit_function,
    jit_inline,
    make_record_type,
    make_tuple_type,
)
from .._jit.memory import (
    FLOAT64_BYTES,
    Address,
    call_address,
    cast_float64_pointer,
    get_address,
    load_record,
    store_record,
)
from .._jit.scratch import ScratchLayout

PASS_ROW_SIZE = 32  # floats in the parameters or the sums of a pass
MAXIMUM_INDEX = PASS_ROW_SIZE - 1  # the one element of the sums that is reduced as a maximum
PASS_CHUNK_SIZE = 1 << 14  # points

PASS_SCRATCH = ScratchLayout(extends=LOAD_SCRATCH)
_PARAMETERS = PASS_SCRATCH.reserve_region("pass parameters", PASS_ROW_SIZE * FLOAT64_BYTES)
_PASS_SUMS = PASS_SCRATCH.reserve_region("pass sums", PASS_ROW_SIZE * FLOAT64_BYTES)


class ParallelSupport(NamedTuple):
    """What Python provides for one long series. Both addresses are 0 for a short one."""

    callback: Address  # takes the series' index, the parameters' address and the sums' address
    initial_sums: Address  # the result of the first pass, which starts with a stored state


SERIAL = ParallelSupport(0, 0)
PARALLEL_SUPPORT = make_record_type(ParallelSupport, callback=INT, initial_sums=INT)


class SeriesContext(NamedTuple):
    """A range of points of one series."""

    source: InputDescriptor
    series_index: int  # of the series in `source`
    series: int  # the row of `source` that holds it
    start: int
    stop: int
    is_resident: bool  # whether the range is a single tile, which stays loaded
    support: ParallelSupport
    scratch: Address


# Takes the address of the parameters, and adds to the sums at the second address.
type DataPass = Callable[[SeriesContext, Address, Address], None]


@jit_function
def open_series(
    source: InputDescriptor, index: int, support: ParallelSupport, scratch: Address
) -> SeriesContext:
    series, start, stop = get_point_range(source, index)
    is_resident = stop - start <= TILE_SIZE
    if is_resident:
        load_tile(source, series, start, stop, scratch)
    return SeriesContext(source, index, series, start, stop, is_resident, support, scratch)


@jit_inline
def get_tile(context: SeriesContext, start: int) -> Tile:
    """Return the tile at `start`, which is a multiple of TILE_SIZE from the context's start."""
    if context.is_resident:
        return get_loaded_tile(context.source, context.stop - context.start, context.scratch)
    return load_tile(context.source, context.series, start, context.stop, context.scratch)


@jit_function
def compute_initial_state(context: SeriesContext) -> State:
    if context.support.initial_sums:
        return load_state(0.0, TablePointer(context.support.initial_sums, FLOAT64_BYTES), True)
    state = EMPTY
    for start in range(context.start, context.stop, TILE_SIZE):
        state = accumulate_tile(state, get_tile(context, start))
    return state


@jit_inline
def is_complete(context: SeriesContext, state: State) -> bool:
    """Return whether every point is valid, so that passes need no validity mask."""
    return state.n == context.stop - context.start


@jit_inline
def load_pass_reference(address: Address) -> State:
    return load_record(EMPTY, address, FLOAT64_BYTES, True)


@jit_inline
def load_pass_parameters[R: tuple[float, ...]](address: Address, prototype: R) -> R:
    return load_record(prototype, address + STATE_ROWS * FLOAT64_BYTES, FLOAT64_BYTES, True)


@jit_inline
def add_pass_sums(address: Address, sums: tuple[float, ...]) -> None:
    for k in range(len(sums)):
        cast_float64_pointer(address)[k] += sums[k]


def make_pass_evaluator(
    data_pass: DataPass,
) -> Callable[[SeriesContext, State, tuple[float, ...]], Address]:
    """Return a helper that runs `data_pass` and returns the address of its sums.

    The sums are NaN once the call has been cancelled, which ends every iteration.
    """

    @jit_function
    def evaluate_pass(
        context: SeriesContext, reference: State, parameters: tuple[float, ...]
    ) -> Address:
        address = context.scratch + _PARAMETERS
        sums = context.scratch + _PASS_SUMS
        store_record(address, FLOAT64_BYTES, reference, True)
        store_record(address + STATE_ROWS * FLOAT64_BYTES, FLOAT64_BYTES, parameters, True)
        callback = context.support.callback
        for k in range(PASS_ROW_SIZE):
            cast_float64_pointer(sums)[k] = nan if callback else 0.0
        if callback:
            call_address(callback, (context.series_index, address, sums))
        else:
            data_pass(context, address, sums)
        return sums

    return evaluate_pass


def make_parallel_pass(data_pass: DataPass, scratch_layout: ScratchLayout) -> Kernel:
    """Return a kernel that runs `data_pass` on chunks of one series, with sums for each."""

    def run_pass_chunks(
        source: InputDescriptor,
        index: int,
        parameters: Address,
        chunk_sums: Table,
        scratch: Address,
        first: int,
        last: int,
    ) -> None:
        series, series_start, series_stop = get_point_range(source, index)
        for k in range(first, last):
            start = series_start + k * PASS_CHUNK_SIZE
            stop = min(start + PASS_CHUNK_SIZE, series_stop)
            context = SeriesContext(source, index, series, start, stop, False, SERIAL, scratch)
            data_pass(context, parameters, get_address(chunk_sums[k]))

    signature = DESCRIPTOR, INT, INT, TABLE, INT, INT, INT
    return Kernel(run_pass_chunks, signature, scratch_layout, data_pass.__name__, (data_pass,))


@jit_inline
def store_failure(out: TablePointer, state: State, status: float) -> None:
    line = make_failed_line(status)
    store_full_result(out, state, line, line, nan)


@jit_inline
def _get_same_state(state: State) -> State:
    return state


def make_series_kernel[Initial](
    fit: Callable[[SeriesContext, Initial, FitOptions, Any, TablePointer], float],
    scratch_layout: ScratchLayout,
    setting_types: Signature = (),
    variant: str = "",
    compute_initial: Callable[[SeriesContext], Any] = compute_initial_state,
    get_initial_state: Callable[[Any], State] = _get_same_state,
) -> Kernel:
    """Return a kernel that stores a full result for each series, and whether to validate the input.

    `fit` takes the result of the first pass, and a tuple of settings with `setting_types`. It
    stores the result if there is a line, and returns the status.
    """

    def fit_series(
        source: InputDescriptor,
        options: FitOptions,
        settings: tuple[object, ...],
        results: Table,
        support: ParallelSupport,
        scratch: Address,
        first: int,
        last: int,
    ) -> bool:
        needs_validation = False
        for k in range(first, last):
            context = open_series(source, k, support, scratch)
            initial = compute_initial(context)
            state = get_initial_state(initial)
            needs_validation |= is_suspect(state)
            out = get_pointer(results, k)
            if state.invalid_count:
                status = NOT_FINITE
            elif state.n < options.min_points:
                status = TOO_FEW_POINTS
            else:
                status = fit(context, initial, reset_min_points(options), settings, out)
            if status != OK:
                store_failure(out, state, status)
        return needs_validation

    settings_type = make_tuple_type(setting_types)
    signature = DESCRIPTOR, FIT_OPTIONS, settings_type, TABLE, PARALLEL_SUPPORT, INT, INT, INT
    return Kernel(fit_series, signature, scratch_layout, f"{fit.__module__} {variant}", (fit,))
