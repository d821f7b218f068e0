"""What a reduction kernel stores for each fit: its state, or a few fields of its line."""

from typing import NamedTuple

from ..._core.line import Line, VarianceCorrection, compute_line_statistics, make_iid_correction
from ..._core.primitives import BoolOrMask, reduce_any, replace_field
from ..._core.solve import DEFAULT_OPTIONS, OLS, FitOptions
from ..._core.state import State, assume_unit_scales, has_unit_scales, is_suspect
from ..._core.table import Table
from ..._jit.compiler import FIT_OPTIONS, INT, jit_function, jit_inline, make_record_type
from ..._jit.memory import store_masked
from .storage import COMMON_ROWS, TABLE, TablePointer, get_pointer, prefetch_states, store_state

# The fields that nearly every caller reads. They are the first of a `Line`.
PRIMARY_FIELDS = Line._fields[: Line._fields.index("status")]
PRIMARY_ROWS = len(PRIMARY_FIELDS)

STATES = 0
SLOPE_ONLY = 1 << PRIMARY_FIELDS.index("slope")

_LEAST_SQUARES = DEFAULT_OPTIONS._replace(method=OLS, linearized=True)


class Output(NamedTuple):
    """`fields` has a bit for each primary field that the table has a row for, or is STATES."""

    table: Table
    fields: int
    options: FitOptions


OUTPUT = make_record_type(Output, table=TABLE, fields=INT, options=FIT_OPTIONS)


@jit_inline
def assume_least_squares(output: Output) -> Output:
    """Return an output whose options are `is_least_squares`, as compile-time constants."""
    options = replace_field(_LEAST_SQUARES, "min_points", output.options.min_points)
    return replace_field(output, "options", options)


@jit_inline
def prefetch_output(output: Output, index: int) -> None:
    prefetch_states(get_pointer(output.table, index), min(output.table.shape[0], COMMON_ROWS))


@jit_inline
def _store_line(pointer: TablePointer, line: Line, fields: int, mask: BoolOrMask) -> None:
    address = pointer.address
    for row in range(PRIMARY_ROWS):
        if (fields >> row) & 1:
            store_masked(address, line[row], mask)
            address += pointer.row_stride


@jit_function
def store_fields(
    pointer: TablePointer,
    state: State,
    correction: VarianceCorrection,
    fields: int,
    options: FitOptions,
    mask: BoolOrMask,
) -> None:
    _store_line(pointer, compute_line_statistics(state, options, correction), fields, mask)


@jit_inline
def store_unscaled_fields(
    pointer: TablePointer,
    state: State,
    correction: VarianceCorrection,
    fields: int,
    options: FitOptions,
    mask: BoolOrMask,
) -> None:
    """Apply `store_fields` to a state with unit scale factors."""
    state = assume_unit_scales(state)
    # Each call is specialized separately, which removes the work for unused fields.
    if fields == SLOPE_ONLY:
        _store_line(pointer, compute_line_statistics(state, options, correction), SLOPE_ONLY, mask)
    else:
        _store_line(pointer, compute_line_statistics(state, options, correction), fields, mask)


@jit_inline
def store_unscaled_result(output: Output, index: int, state: State, mask: BoolOrMask) -> bool:
    """Apply `store_result` to a state with unit scale factors."""
    pointer = get_pointer(output.table, index)
    if output.fields == STATES:
        store_state(pointer, assume_unit_scales(state), mask, False)
    else:
        correction = make_iid_correction(state, output.options)
        store_unscaled_fields(pointer, state, correction, output.fields, output.options, mask)
    return reduce_any(is_suspect(state) & mask)


@jit_inline
def store_result(output: Output, index: int, state: State, mask: BoolOrMask) -> bool:
    """Store one fit, or the lanes in `mask`. Return whether any state `is_suspect`."""
    pointer = get_pointer(output.table, index)
    if output.fields == STATES:
        store_state(pointer, state, mask, False)
    elif has_unit_scales(state):
        return store_unscaled_result(output, index, state, mask)
    else:
        correction = make_iid_correction(state, output.options)
        store_fields(pointer, state, correction, output.fields, output.options, mask)
    return reduce_any(is_suspect(state) & mask)
