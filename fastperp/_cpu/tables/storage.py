"""Loading and storing the columns of a table, whose layout `_core/table.py` describes."""

from typing import NamedTuple

from ..._core.line import Line
from ..._core.primitives import BoolOrMask, FloatOrVector, reduce_any
from ..._core.state import State, has_unit_scales, make_empty_state
from ..._core.table import EXTRA_ROW, LINE_ROW, SWAPPED_LINE_ROW, Table, decode_state, encode_scales
from ..._jit.compiler import FLOAT, jit_inline
from ..._jit.memory import (
    FLOAT64_BYTES,
    VECTOR_BYTES,
    Address,
    get_address,
    load_record,
    prefetch,
    store_record,
)

TABLE = FLOAT[:, ::1]

COMMON_ROWS = State._fields.index("invalid_count")  # those before the ones that are seldom written


_PREFETCH_BYTES = 14 * VECTOR_BYTES


class TablePointer(NamedTuple):
    """Where a column of a table starts, and the bytes from one row to the next."""

    address: Address
    row_stride: int


@jit_inline
def get_pointer(table: Table, index: int) -> TablePointer:
    return TablePointer(
        address=get_address(table) + index * FLOAT64_BYTES,
        row_stride=table.shape[1] * FLOAT64_BYTES,
    )


@jit_inline
def get_row_address(pointer: TablePointer, row: int) -> Address:
    return pointer.address + row * pointer.row_stride


@jit_inline
def load_state(prototype: FloatOrVector, pointer: TablePointer, mask: BoolOrMask) -> State:
    """Load one state, or the lanes in `mask`, according to the type of `prototype`."""
    stored = load_record(make_empty_state(prototype), pointer.address, pointer.row_stride, mask)
    return decode_state(stored)


@jit_inline
def get_state(table: Table, index: int) -> State:
    return load_state(0.0, get_pointer(table, index), True)


@jit_inline
def prefetch_states(pointer: TablePointer, rows: int = COMMON_ROWS) -> None:
    """Prefetch the columns a little after `pointer`."""
    for row in range(rows):
        prefetch(get_row_address(pointer, row) + _PREFETCH_BYTES)


@jit_inline
def needs_rare_rows(state: State) -> bool:
    return reduce_any(state.invalid_count != 0.0) or not has_unit_scales(state)


@jit_inline
def store_state(pointer: TablePointer, state: State, mask: BoolOrMask, had_rare_rows: bool) -> None:
    """Write a state over one that is empty or, if the caller says so, `needs_rare_rows`."""
    store_record(pointer.address, pointer.row_stride, state[:COMMON_ROWS], mask)
    if had_rare_rows or needs_rare_rows(state):
        store_record(
            get_row_address(pointer, COMMON_ROWS),
            pointer.row_stride,
            encode_scales(state)[COMMON_ROWS:],
            mask,
        )


@jit_inline
def store_full_result(
    pointer: TablePointer, state: State, line: Line, swapped_line: Line, extra_value: float
) -> None:
    store_state(pointer, state, True, False)
    store_record(get_row_address(pointer, LINE_ROW), pointer.row_stride, line, True)
    store_record(get_row_address(pointer, SWAPPED_LINE_ROW), pointer.row_stride, swapped_line, True)
    store_record(get_row_address(pointer, EXTRA_ROW), pointer.row_stride, (extra_value,), True)
