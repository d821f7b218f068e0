"""Elementwise kernels for confidence intervals and tests.

Each input is a flat array with a value for every result, or with one value for them all.
"""

from math import inf

from numba import types

from ..._core.fields import compute_prediction_se
from ..._core.intervals import (
    SlopeEstimate,
    compute_slope_interval,
    compute_slope_statistic,
    is_unbounded,
)
from ..._core.table import Table
from ..._inputs.columns import Floats
from ..._jit.compiler import BOOL, FLOAT, INT, jit_inline, kernel, make_readonly_type
from ..tables.storage import TABLE

Inputs = tuple[Floats, ...]


def _make_inputs_type(count: int) -> types.Type:
    return types.UniTuple(make_readonly_type(FLOAT), count)


@jit_inline
def _get_value(values: Floats, index: int) -> float:
    return values[index if values.size > 1 else 0]


@jit_inline
def _get_slope(inputs: Inputs, index: int) -> SlopeEstimate:
    """Load the `SlopeEstimate` that the first four inputs hold."""
    return SlopeEstimate(
        _get_value(inputs[0], index),
        _get_value(inputs[1], index),
        _get_value(inputs[2], index),
        _get_value(inputs[3], index),
    )


@kernel(_make_inputs_type(8), BOOL, BOOL, TABLE, INT, INT)
def write_limits(
    inputs: Inputs, is_rma: bool, through_origin: bool, out: Table, first: int, last: int
) -> None:
    """Store the confidence limits of the slope, and then those of a fitted value.

    The fitted value is unbounded if the slope is, unless `through_origin` is set.
    """
    critical, fitted, min_prediction_se, x_offset = inputs[4:]
    for i in range(first, last):
        slope = _get_slope(inputs, i)
        t = _get_value(critical, i)
        low, high = compute_slope_interval(slope, t, is_rma)
        half_width = t * compute_prediction_se(
            _get_value(min_prediction_se, i), slope.se, _get_value(x_offset, i)
        )
        unbounded = is_unbounded(low, high) and not through_origin
        out[0, i] = low
        out[1, i] = high
        out[2, i] = -inf if unbounded else _get_value(fitted, i) - half_width
        out[3, i] = inf if unbounded else _get_value(fitted, i) + half_width


@kernel(_make_inputs_type(5), BOOL, TABLE, INT, INT)
def write_slope_statistics(inputs: Inputs, is_rma: bool, out: Table, first: int, last: int) -> None:
    for i in range(first, last):
        out[0, i] = compute_slope_statistic(_get_slope(inputs, i), _get_value(inputs[4], i), is_rma)


@kernel(_make_inputs_type(5), TABLE, INT, INT)
def write_band(inputs: Inputs, out: Table, first: int, last: int) -> None:
    fitted, critical, min_prediction_se, slope_se, x_offset = inputs
    for i in range(first, last):
        se = compute_prediction_se(
            _get_value(min_prediction_se, i), _get_value(slope_se, i), _get_value(x_offset, i)
        )
        half_width = _get_value(critical, i) * se
        out[0, i] = _get_value(fitted, i) - half_width
        out[1, i] = _get_value(fitted, i) + half_width
