"""The layout of a table: a float64 array with a row for each field and a column for each fit.

A table starts with the rows of a `State`. Either a `VarianceCorrection` follows, or a full result:
the line, the line of x on y, and one statistic that is specific to the estimator.

Zeros encode the empty state, a scale factor of 1, and a weight that equals the count. The invalid
count and the scale factors are seldom written, so their rows usually take no physical memory.
"""

from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from .decorators import portable_inline
from .line import Line, VarianceCorrection
from .primitives import replace_field, select
from .state import MIN_SXX, State, replace_scales

type Table = NDArray[np.float64]
STATE_ROWS = len(State._fields)
LINE_ROWS = len(Line._fields)
CORRECTION_ROWS = len(VarianceCorrection._fields)
LINE_ROW = STATE_ROWS
SWAPPED_LINE_ROW = LINE_ROW + LINE_ROWS
EXTRA_ROW = SWAPPED_LINE_ROW + LINE_ROWS
RECORD_ROWS = EXTRA_ROW + 1

STATE = SimpleNamespace(**{name: row for row, name in enumerate(State._fields)})  # each field's row


@portable_inline
def decode_state(stored: State) -> State:
    state = replace_field(stored, "weight", select(stored.weight == 0.0, stored.n, stored.weight))
    return replace_scales(
        state,
        select(state.x_scale == 0.0, 1.0, state.x_scale),
        select(state.y_scale == 0.0, 1.0, state.y_scale),
        select(state.weight_scale == 0.0, 1.0, state.weight_scale),
    )


@portable_inline
def encode_scales(state: State) -> State:
    return replace_scales(
        state,
        select(state.x_scale == 1.0, 0.0, state.x_scale),
        select(state.y_scale == 1.0, 0.0, state.y_scale),
        select(state.weight_scale == 1.0, 0.0, state.weight_scale),
    )


def allocate_states(count: int) -> Table:
    return np.zeros((STATE_ROWS, count))


def decode_table(table: Table) -> State:
    """Return the states of a table, with an array in each field."""
    return decode_state(State._make(table[:STATE_ROWS]))


def has_underflow(table: Table) -> bool:
    """Return whether x appears constant in any weighted state, as `is_suspect` tests."""
    n, weight, sxx = table[STATE.n], table[STATE.weight], table[STATE.sxx]
    is_constant = sxx <= MIN_SXX
    return bool(np.count_nonzero(is_constant) and (is_constant & (n > 1) & (weight != n)).any())
