"""Kernels over tables of states: merging them, swapping their axes, and computing their fields."""

from ..._backend import ResultKind
from ..._core.fields import (
    DerivedFields,
    compute_normal_fields,
    derive_fields,
    derive_normal_fields,
)
from ..._core.line import (
    NAN_LINE,
    VarianceCorrection,
    compute_line,
    compute_line_statistics,
    make_iid_correction,
)
from ..._core.primitives import BoolOrMask, FloatOrVector, broadcast_fields_like, replace_field
from ..._core.solve import OLS, FitOptions, swap_for_refit
from ..._core.state import State, has_unit_scales, merge_states
from ..._core.table import LINE_ROW, LINE_ROWS, STATE_ROWS, SWAPPED_LINE_ROW, Table
from ..._inputs.columns import Ints
from ..._jit.compiler import FIT_OPTIONS, INT, INTS, jit_function, jit_inline, kernel
from ..._jit.memory import load_record, store_masked
from ..._jit.simd import LANE_COUNT, broadcast_scalar, make_prefix_mask
from .output import OUTPUT, Output, store_fields, store_unscaled_fields
from .storage import (
    TABLE,
    TablePointer,
    get_pointer,
    get_row_address,
    get_state,
    load_state,
    needs_rare_rows,
    prefetch_states,
    store_state,
)

_CORRECTED_STATES = int(ResultKind.CORRECTED_STATES)
_FIRST_NORMAL_FIELD = LINE_ROWS + len(DerivedFields._fields)


@jit_function
def _merge_range(
    target: Table, offset: int, other: Table, other_offset: int, first: int, last: int
) -> None:
    for k in range(first, last, LANE_COUNT):
        mask = make_prefix_mask(last - k)
        left = load_state(broadcast_scalar(0.0), get_pointer(target, offset + k), mask)
        right = load_state(broadcast_scalar(0.0), get_pointer(other, other_offset + k), mask)
        store_state(
            get_pointer(target, offset + k), merge_states(left, right), mask, needs_rare_rows(left)
        )


@kernel(TABLE, INT, TABLE, INT, INT, INT)
def merge_into(
    target: Table, offset: int, other: Table, other_offset: int, first: int, last: int
) -> None:
    """Merge other[other_at + k] into target[at + k], for k from `first` to `last`."""
    _merge_range(target, offset, other, other_offset, first, last)


@jit_inline
def _reduce_tree(table: Table, part_count: int, width: int) -> None:
    while part_count > 1:
        kept_count = (part_count + 1) // 2
        _merge_range(table, 0, table, kept_count * width, 0, (part_count - kept_count) * width)
        part_count = kept_count


@kernel(TABLE, INT, INT)
def reduce_table_tree(table: Table, part_count: int, width: int) -> None:
    """Merge a table's parts, of `width` states each, into the first, as a tree."""
    _reduce_tree(table, part_count, width)


@kernel(TABLE, FIT_OPTIONS)
def fit_chunks(table: Table, options: FitOptions) -> tuple[float, ...]:
    """Merge all columns in place, and return the fields of that `State` and of its `Line`."""
    _reduce_tree(table, table.shape[1], 1)
    state = get_state(table, 0)
    return state[:] + compute_line(state, options)[:]


@kernel(TABLE, FIT_OPTIONS, TABLE, INT, INT)
def swap_table(table: Table, options: FitOptions, out: Table, first: int, last: int) -> None:
    for k in range(first, last, LANE_COUNT):
        mask = make_prefix_mask(last - k)
        state = load_state(broadcast_scalar(0.0), get_pointer(table, k), mask)
        store_state(get_pointer(out, k), swap_for_refit(state, options), mask, False)


@jit_inline
def _load_correction(
    table: Table, index: int, state: State, kind: int, options: FitOptions, mask: BoolOrMask
) -> VarianceCorrection:
    correction = make_iid_correction(
        replace_field(state, "n", state.n + state.invalid_count), options
    )
    if kind == _CORRECTED_STATES:
        pointer = get_pointer(table, index)
        return load_record(
            correction, get_row_address(pointer, STATE_ROWS), pointer.row_stride, mask
        )
    return correction


@kernel(TABLE, INT, OUTPUT, INT, INT)
def finalize_primary(table: Table, kind: int, output: Output, first: int, last: int) -> None:
    """Write the primary fields that `output` selects, for a table of states."""
    for k in range(first, last, LANE_COUNT):
        mask = make_prefix_mask(last - k)
        prefetch_states(get_pointer(table, k))
        state = load_state(broadcast_scalar(0.0), get_pointer(table, k), mask)
        correction = _load_correction(table, k, state, kind, output.options, mask)
        out = get_pointer(output.table, k)
        if has_unit_scales(state):
            store_unscaled_fields(out, state, correction, output.fields, output.options, mask)
        else:
            store_fields(out, state, correction, output.fields, output.options, mask)


@jit_inline
def _store_selected(
    record: tuple[FloatOrVector, ...], first: int, rows: Ints, out: TablePointer, mask: BoolOrMask
) -> None:
    for field in range(len(record)):
        if rows[first + field] >= 0:
            store_masked(get_row_address(out, rows[first + field]), record[field], mask)


@kernel(TABLE, INT, FIT_OPTIONS, INTS, TABLE, INT, INT)
def finalize_any(
    table: Table, kind: int, options: FitOptions, rows: Ints, out: Table, first: int, last: int
) -> None:
    """Write each of FIELD_NAMES to the row of `out` that `rows` gives, unless that is negative."""
    last_field = 0
    for field in range(rows.size):
        last_field = field if rows[field] >= 0 else last_field
    for k in range(first, last, LANE_COUNT):
        mask = make_prefix_mask(last - k)
        pointer = get_pointer(table, k)
        prefetch_states(pointer)
        state = load_state(broadcast_scalar(0.0), pointer, mask)
        correction = _load_correction(table, k, state, kind, options, mask)
        line = broadcast_fields_like(state.n, NAN_LINE)
        if kind > _CORRECTED_STATES:
            line = load_record(line, get_row_address(pointer, LINE_ROW), pointer.row_stride, mask)
        else:
            line = compute_line_statistics(state, options, correction)
        _store_selected(line, 0, rows, get_pointer(out, k), mask)
        if last_field < LINE_ROWS:
            continue
        derived = derive_fields(state, line, correction, options)
        _store_selected(derived, LINE_ROWS, rows, get_pointer(out, k), mask)
        if last_field < _FIRST_NORMAL_FIELD:
            continue
        if kind > _CORRECTED_STATES:  # a jackknife of the slope is unreliable for a steep line
            swapped = load_record(
                line, get_row_address(pointer, SWAPPED_LINE_ROW), pointer.row_stride, mask
            )
            is_steep = (abs(line.slope) > 1.0) & (options.method != OLS)
            normal = derive_normal_fields(derived, line, swapped, is_steep)
        else:
            normal = compute_normal_fields(state, line, derived, options, correction)
        _store_selected(normal, _FIRST_NORMAL_FIELD, rows, get_pointer(out, k), mask)
