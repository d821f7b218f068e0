"""Whole tables of states, as arrays whose first dimension is the field."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._backend import ResultKind, ResultTable
from ..._core.fields import FIELD_NAMES
from ..._core.solve import DEFAULT_OPTIONS, FitOptions
from ..._core.table import STATE, STATE_ROWS, Table, allocate_states, has_underflow
from ..._inputs.columns import Ints
from ..._jit import parallel
from ..._jit.compiler import Kernel
from ..._jit.launch import run_kernel
from ..._jit.memory import FLOAT64_BYTES
from ..._jit.simd import LANE_COUNT
from .kernels import finalize_any, finalize_primary, merge_into, reduce_table_tree, swap_table
from .output import STATES, Output
from .storage import COMMON_ROWS

_COST = 20  # of one state in any of these
# Allocations of these sizes reuse memory, which `np.zeros` would clear on one thread.
_REUSED_BYTES = range(1 << 18, 1 << 25)


class Request(NamedTuple):
    """The output for each fit: its state, or the primary fields whose bits are set in `fields`."""

    fields: int = STATES
    options: FitOptions = DEFAULT_OPTIONS
    state_rows: int = STATE_ROWS  # further rows hold a `VarianceCorrection`

    def allocate_output(self, count: int) -> Output:
        """Allocate the output for `count` fits."""
        if self.fields == STATES:
            return Output(np.zeros((self.state_rows, count)), STATES, self.options)
        return Output(np.empty((self.fields.bit_count(), count)), self.fields, self.options)

    def allocate_dense_output(self, count: int, threads: int | None) -> Output:
        """Act like `allocate_output`, for a kernel that writes the common rows of every state."""
        if self.fields != STATES or self.state_rows * count * FLOAT64_BYTES not in _REUSED_BYTES:
            return self.allocate_output(count)
        table = np.empty((self.state_rows, count))
        rows = list(table[COMMON_ROWS:])
        parallel.map_parallel(lambda row: row.fill(0.0), rows, len(rows) * count, threads)
        return Output(table, STATES, self.options)

    def from_states(self, table: Table, threads: int | None) -> Table:
        if self.fields == STATES:
            return table
        return compute_primary_fields(
            ResultTable(ResultKind.STATES, table), self.fields, self.options, threads
        )


STATES_REQUEST = Request()


def has_suspect_states(table: Table) -> bool:
    return bool(np.count_nonzero(table[STATE.invalid_count])) or has_underflow(table)


def run_over_states(kernel: Kernel, *arguments: object, count: int, threads: int | None) -> None:
    cost = count * _COST
    if parallel.is_one_task(cost):
        kernel.run(*arguments, 0, count)
    else:
        run_kernel(kernel, *arguments, count=count, cost=cost, threads=threads, grain=LANE_COUNT)


def take_columns(table: Table, indices: Ints, threads: int | None) -> Table:
    cost = len(indices) * _COST
    if parallel.is_one_task(cost):
        return table.take(indices, axis=1)
    result = np.empty((len(table), len(indices)))

    def take_row(row: int) -> None:
        table[row].take(indices, out=result[row], mode="clip")

    parallel.map_parallel(take_row, range(len(table)), cost, threads)
    return result


def merge_range(
    table: Table, offset: int, other: Table, other_offset: int, count: int, threads: int | None
) -> None:
    run_over_states(merge_into, table, offset, other, other_offset, count=count, threads=threads)


def merge_tables(a: Table, b: Table, threads: int | None = None) -> Table:
    """Merge two tables of states with the same shape, element by element."""
    result = np.array(a, order="C")
    flat = result.reshape(STATE_ROWS, -1)
    other = np.require(b, requirements=["C", "W"]).reshape(STATE_ROWS, -1)
    merge_range(flat, 0, other, 0, flat.shape[1], threads)
    return result


def reduce_tree(table: Table, parts: int) -> Table:
    """Merge the equal parts of a table of states into one. This overwrites the table."""
    width = table.shape[1] // parts
    reduce_table_tree.run(table, parts, width)
    return np.ascontiguousarray(table[:, :width])


def _flatten(table: Table) -> tuple[Table, Callable[[Table], Table]]:
    """Return the table as a matrix in memory order, and a function that restores the shape."""
    if table.ndim == 2 and table.flags.carray:
        return table, lambda rows: rows
    if table.ndim == 1:
        return table.reshape(-1, 1).copy(), np.ndarray.ravel
    order = (0, *sorted(range(1, table.ndim), key=lambda axis: -table.strides[axis]))
    transposed = table.transpose(order)
    inverse = sorted(range(table.ndim), key=order.__getitem__)
    flat = np.require(transposed, requirements=["C", "W"]).reshape(len(table), -1)
    return flat, lambda rows: rows.reshape(len(rows), *transposed.shape[1:]).transpose(inverse)


def compute_primary_fields(
    result: ResultTable, fields: int, options: FitOptions, threads: int | None
) -> Table:
    """Return the primary fields whose bits are set in `fields`, for a table of states."""
    flat, restore = _flatten(result.values)
    output = Output(np.empty((fields.bit_count(), flat.shape[1])), fields, options)
    run_over_states(
        finalize_primary, flat, int(result.kind), output, count=flat.shape[1], threads=threads
    )
    return restore(output.table)


def compute_named_fields(
    result: ResultTable, names: Sequence[str], options: FitOptions, threads: int | None
) -> Table:
    """Return a row for each of `names`, which are distinct members of FIELD_NAMES."""
    flat, restore = _flatten(result.values)
    out = np.empty((len(names), flat.shape[1]))
    arguments = flat, int(result.kind), options, _get_row_numbers(tuple(names)), out
    run_over_states(finalize_any, *arguments, count=flat.shape[1], threads=threads)
    return restore(out)


@functools.lru_cache(maxsize=64)
def _get_row_numbers(names: tuple[str, ...]) -> Ints:
    return np.array([names.index(name) if name in names else -1 for name in FIELD_NAMES])


def swap_states(table: Table, options: FitOptions, threads: int | None) -> Table:
    flat, restore = _flatten(table[:STATE_ROWS])
    out = allocate_states(flat.shape[1])
    run_over_states(swap_table, flat, options, out, count=flat.shape[1], threads=threads)
    return restore(out)
