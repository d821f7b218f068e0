"""What one thread of each kernel does, as a function of its index."""

from typing import NamedTuple

from .._core.decorators import portable_inline
from .._core.fields import (
    FIELD_NAMES,
    DerivedFields,
    NormalFields,
    compute_angle,
    compute_normal_fields,
    compute_theta,
    derive_fields,
)
from .._core.line import Line, compute_line_statistics, make_iid_correction
from .._core.points import UNWEIGHTED
from .._core.solve import FitOptions
from .._core.state import State, is_suspect, merge_states
from .._core.table import STATE_ROWS, decode_state
from .accumulate import Offsets, Variant, accumulate_points, advance, has_invalid_weight
from .memory import FLOAT64_BYTES, load_float64, load_int64, store_float64, store_selected

MERGE_FAN_IN = 8  # states that one thread merges
INVALID_INPUT_FLAG, UNDERFLOW_FLAG = range(2)  # indices in the array of flags
FLAG_COUNT = 2

# The rows that a kernel can write. Bit k of a `row_mask` selects name k.
ROW_NAMES = (*(f"state_{name}" for name in State._fields), *FIELD_NAMES, "angle", "theta")
STATE_MASK = (1 << STATE_ROWS) - 1
_LINE_BIT = STATE_ROWS
_DERIVED_BIT = _LINE_BIT + len(Line._fields)
_NORMAL_BIT = _DERIVED_BIT + len(DerivedFields._fields)
_ANGLE_BIT = _NORMAL_BIT + len(NormalFields._fields)


class Output(NamedTuple):
    """A table for the results, and the flags that make the host validate the input."""

    address: int
    row_stride: int
    flags: int  # an address


class Dimension(NamedTuple):
    """A dimension of the grid of threads."""

    size: int
    strides: Offsets
    output_stride: int


class Series(NamedTuple):
    """The innermost fitted axis. Thread k of `split_count` takes every `split_count`th point."""

    start: Offsets
    step: Offsets
    length: int
    offsets: int  # the address of the bounds of ragged series, or 0
    split_count: int
    split_period: int  # the number of consecutive threads that have the same split
    split_stride: int  # in the output
    rejects_nan: int


@portable_inline
def _store_result(
    output: Output, offset: int, mask: int, state: State, options: FitOptions
) -> None:
    if is_suspect(state) & (state.invalid_count == 0.0):
        store_float64(output.flags + UNDERFLOW_FLAG * FLOAT64_BYTES, 1.0)
    stride = output.row_stride
    address = store_selected(output.address + offset, stride, mask, state)
    if mask >> _LINE_BIT == 0:
        return
    correction = make_iid_correction(state, options)
    line = compute_line_statistics(state, options, correction)
    address = store_selected(address, stride, mask >> _LINE_BIT, line)
    if mask >> _DERIVED_BIT == 0:
        return
    derived = derive_fields(state, line, correction, options)
    address = store_selected(address, stride, mask >> _DERIVED_BIT, derived)
    if mask >> _NORMAL_BIT == 0:
        return
    normal = compute_normal_fields(state, line, derived, options, correction)
    address = store_selected(address, stride, mask >> _NORMAL_BIT, normal)
    angle = compute_angle(line.slope)
    angles = angle, compute_theta(angle, normal.normal_sign)
    store_selected(address, stride, mask >> _ANGLE_BIT, angles)


class ReduceJob(NamedTuple):
    series: Series
    inner: Dimension
    middle: Dimension
    outer: Dimension
    output: Output
    options: FitOptions


@portable_inline
def reduce_points(thread: int, job: ReduceJob, variant: Variant) -> None:
    """Reduce one split of one series."""
    series = job.series
    split = thread // series.split_period % series.split_count
    index = thread // (series.split_period * series.split_count) * series.split_period
    index += thread % series.split_period
    i = index % job.inner.size
    j = index // job.inner.size % job.middle.size
    k = index // job.inner.size // job.middle.size
    start = advance(series.start, job.inner.strides, i)
    start = advance(advance(start, job.middle.strides, j), job.outer.strides, k)
    first, stop = 0, series.length
    is_invalid = False
    if series.offsets != 0:
        first = load_int64(series.offsets + index * FLOAT64_BYTES)
        stop = load_int64(series.offsets + (index + 1) * FLOAT64_BYTES)
        is_invalid = (first < 0) | (stop < first) | (stop > series.length)
    start = advance(start, series.step, first + split)
    step = advance(Offsets(0, 0, 0, 0), series.step, series.split_count)
    count = 0 if is_invalid else (stop - first - split - 1) // series.split_count + 1
    state = accumulate_points(start, step, count, variant)
    if state.invalid_count > 0.0:
        is_invalid = series.rejects_nan != 0
        if variant.weighting != UNWEIGHTED:
            is_invalid |= has_invalid_weight(start, step, count, variant)
    if is_invalid:
        store_float64(job.output.flags + INVALID_INPUT_FLAG * FLOAT64_BYTES, 1.0)
    offset = i * job.inner.output_stride + j * job.middle.output_stride
    offset += k * job.outer.output_stride + split * series.split_stride
    _store_result(job.output, offset, variant.row_mask, state, job.options)


class MergeJob(NamedTuple):
    states: int  # the address of a table of shape (STATE_ROWS, part_count, series_count)
    part_count: int
    series_count: int
    row_mask: int
    output: Output
    options: FitOptions


@portable_inline
def _load_state(address: int, row_stride: int) -> State:
    return decode_state(
        State(
            load_float64(address),
            load_float64(address + 1 * row_stride),
            load_float64(address + 2 * row_stride),
            load_float64(address + 3 * row_stride),
            load_float64(address + 4 * row_stride),
            load_float64(address + 5 * row_stride),
            load_float64(address + 6 * row_stride),
            load_float64(address + 7 * row_stride),
            load_float64(address + 8 * row_stride),
            load_float64(address + 9 * row_stride),
            load_float64(address + 10 * row_stride),
            load_float64(address + 11 * row_stride),
            load_float64(address + 12 * row_stride),
        )
    )


@portable_inline
def merge_parts(thread: int, job: MergeJob, _: Variant) -> None:
    """Merge up to `MERGE_FAN_IN` consecutive parts of one series, always in the same order."""
    first = thread // job.series_count * MERGE_FAN_IN
    part_stride = job.series_count * FLOAT64_BYTES
    row_stride = job.part_count * part_stride
    address = job.states + thread % job.series_count * FLOAT64_BYTES
    state = _load_state(address + first * part_stride, row_stride)
    for part in range(first + 1, min(first + MERGE_FAN_IN, job.part_count)):
        state = merge_states(state, _load_state(address + part * part_stride, row_stride))
    _store_result(job.output, thread * FLOAT64_BYTES, job.row_mask, state, job.options)
