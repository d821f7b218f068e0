"""What `fastperp.kernels` does in compiled code, and the kernels that do it for Python."""

from math import inf, nan, sqrt
from typing import NamedTuple

import numpy as np
from numba import float64, int64, types
from numpy.typing import NDArray

from .._core import state as sums
from .._core.ewm import (
    EwmState,
    apply_decay,
    compute_ewm_correction,
    limit_decay,
    make_ewm_state,
    merge_ewm,
)
from .._core.fields import (
    NormalFields,
    compute_angle,
    compute_normal_fields,
    compute_theta,
    derive_fields,
)
from .._core.line import compute_line_statistics, make_iid_correction
from .._core.points import UNWEIGHTED, WEIGHTS, PointVector, classify_points, make_point_state
from .._core.primitives import replace_field, select
from .._core.solve import DEFAULT_OPTIONS, Status
from .._core.sums import (
    ShiftedSums,
    add_point,
    center_sums,
    is_in_safe_range,
    is_well_conditioned,
    make_zero_sums,
)
from .._jit.compiler import BOOL, FLOAT, INT, Kernel, jit_function, jit_inline, make_record_type
from .._jit.memory import (
    FLOAT64_BYTES,
    Address,
    allocate_on_stack,
    cast_float64_pointer,
    get_address,
    load_masked,
)
from .._jit.overloads import cast_to_enum, classify_array
from .._jit.records import reduce_sum_fields
from .._jit.simd import LANE_COUNT, broadcast_scalar, make_prefix_mask
from .tiles.accumulate import accumulate_tile
from .tiles.tile import TILE_SIZE, make_tile, replace_auxiliary

Array = NDArray[np.floating | np.integer]

_LOW_BITS = 0x7FF  # of a 64-bit integer, which a float64 may lack
_MAX_SHORT_LENGTH = 64
_TWO_TILES = 2 * TILE_SIZE


class State(NamedTuple):
    """A summary of some points. `n` counts them, and the other fields are internal."""

    n: float
    points: EwmState
    has_decayed: bool  # if not, only `points.state` is kept up to date


class Line(NamedTuple):
    """A fitted line. Its fields mean what those of `fastperp.Fit` do."""

    slope: float
    intercept: float
    status: Status
    slope_se: float
    r: float
    chi2: float
    angle: float
    centroid: tuple[float, float]
    intercept_se: float
    angle_se: float
    normal: NormalFields  # internal; use `compute_normal_form`


class NormalForm(NamedTuple):
    """The line x*cos(theta) + y*sin(theta) = rho, and the covariance of theta and rho."""

    theta: float
    rho: float
    theta_variance: float
    rho_variance: float
    covariance: float


EMPTY = State(n=0.0, points=make_ewm_state(sums.EMPTY), has_decayed=False)


@jit_inline
def wrap_state(points_state: sums.State) -> State:
    return State(
        n=points_state.n, points=EwmState(points_state, sums.EMPTY, 0.0, 0.0), has_decayed=False
    )


@jit_inline
def _get_ewm_state(state: State) -> EwmState:
    return state.points if state.has_decayed else make_ewm_state(state.points.state)


@jit_inline
def _load_column(values: Array, start: int, count: int, high: Address) -> tuple[Address, Address]:
    """Return the address of a range of values as float64, and that of their low words or 0.

    Values that need conversion are copied to the two tiles at `high`.
    """
    is_float64, is_wide = classify_array(values)
    if is_float64 and values.strides[0] == FLOAT64_BYTES:
        return get_address(values) + start * FLOAT64_BYTES, 0
    low = high + TILE_SIZE * FLOAT64_BYTES
    for i in range(count):
        value = values[start + i]
        if is_wide:
            remainder = int64(value) & _LOW_BITS
            top = float64(value - values.dtype.type(remainder))
            cast_float64_pointer(high)[i], cast_float64_pointer(low)[i] = sums.fast_two_sum(
                top, float64(remainder)
            )
        else:
            cast_float64_pointer(high)[i] = value
    return high, low if is_wide else 0


@jit_inline
def _sum_short_series(reference: sums.State, x: Array, y: Array, w: Array | None) -> ShiftedSums:
    """Return the sums about `reference`. A weight that is not positive makes them NaN."""
    zero = broadcast_scalar(0.0)
    totals = make_zero_sums(zero)
    for first in range(0, len(x), LANE_COUNT):
        mask = make_prefix_mask(len(x) - first)
        offset = first * FLOAT64_BYTES
        dx = select(mask, load_masked(zero, get_address(x) + offset, mask) - reference.x, 0.0)
        dy = select(mask, load_masked(zero, get_address(y) + offset, mask) - reference.y, 0.0)
        weight = broadcast_scalar(1.0)
        if w is not None:
            weight = load_masked(zero, get_address(w) + offset, mask)
            weight = select(mask, select(weight > 0.0, weight, nan), 0.0)
        totals = add_point(totals, weight, dx, dy - reference.slope * dx)
    totals = reduce_sum_fields(0.0, totals)
    return replace_field(totals, "w", float(len(x))) if w is None else totals


@jit_inline
def _is_contiguous_float64(values: Array) -> bool:
    return classify_array(values)[0] and values.strides[0] == FLOAT64_BYTES


def accumulate(x: Array, y: Array, w: Array | None = None) -> State:
    if len(x) != len(y):
        raise ValueError("x and y must have the same length")
    if w is not None and len(w) != len(x):
        raise ValueError("w must be as long as x")
    is_short = (
        0 < len(x) <= _MAX_SHORT_LENGTH and _is_contiguous_float64(x) and _is_contiguous_float64(y)
    )
    if is_short and (w is None or _is_contiguous_float64(w)):
        # Two passes with no branch between them cost less than choosing a reference line.
        state = sums.replace_centroid(sums.EMPTY, float64(x[0]), float64(y[0]), 0.0, 0.0)
        state = center_sums(_sum_short_series(state, x, y, w), state, 0.0, 0.0)
        reference = sums.replace_centroid(state, state.x, state.y, 0.0, 0.0)
        totals = _sum_short_series(reference, x, y, w)
        state = center_sums(totals, reference, float(len(x)), 0.0)
        if is_well_conditioned(totals, state) & is_in_safe_range(state):
            return wrap_state(state)
    return wrap_state(_accumulate_tiles(x, y, w))


@jit_function
def _accumulate_tiles(x: Array, y: Array, w: Array | None) -> sums.State:
    state = sums.EMPTY
    for start in range(0, len(x), TILE_SIZE):
        count = min(len(x) - start, TILE_SIZE)
        xs, x_low = _load_column(x, start, count, allocate_on_stack(_TWO_TILES))
        ys, y_low = _load_column(y, start, count, allocate_on_stack(_TWO_TILES))
        ws = 0 if w is None else _load_column(w, start, count, allocate_on_stack(_TWO_TILES))[0]
        tile = make_tile(xs, ys, ws, count, UNWEIGHTED if w is None else WEIGHTS, False)
        state = accumulate_tile(state, replace_auxiliary(tile, 0, x_low, y_low))
    return state


@jit_function
def _merge_ewm(a: EwmState, b: EwmState) -> EwmState:
    return merge_ewm(a, b)


@jit_inline
def merge(a: State, b: State) -> State:
    if a.has_decayed or b.has_decayed:
        return State(
            n=a.n + b.n, points=_merge_ewm(_get_ewm_state(a), _get_ewm_state(b)), has_decayed=True
        )
    return wrap_state(sums.merge_states(a.points.state, b.points.state))


@jit_inline
def push(state: State, x: float, y: float, w: float = 1.0) -> State:
    is_valid, is_invalid = classify_points(float64(x), float64(y), float64(w), WEIGHTS, False)
    point = PointVector(
        x=float64(x),
        y=float64(y),
        w=float64(w),
        x_low=0.0,
        y_low=0.0,
        is_valid=is_valid,
        is_invalid=is_invalid,
    )
    return merge(state, wrap_state(make_point_state(point, WEIGHTS, False)))


@jit_inline
def decay(state: State, factor: float) -> State:
    points = _get_ewm_state(state)
    if not 0.0 <= factor < inf:
        invalid_state = replace_field(
            points.state, "invalid_count", points.state.invalid_count + 1.0
        )
        return State(
            n=state.n, points=replace_field(points, "state", invalid_state), has_decayed=True
        )
    if factor == 0.0:
        return State(n=0.0, points=make_ewm_state(sums.EMPTY), has_decayed=True)
    return State(
        n=state.n,
        points=apply_decay(points, limit_decay(points, float64(factor), 1.0)),
        has_decayed=True,
    )


@jit_inline
def fit_state(state: State, method: int, variance_ratio: float) -> Line:
    points_state = state.points.state
    options = replace_field(
        replace_field(DEFAULT_OPTIONS, "method", method), "sigma_ratio", sqrt(variance_ratio)
    )
    if not 0.0 < variance_ratio < inf:
        points_state = replace_field(points_state, "invalid_count", 1.0)
    correction = (
        compute_ewm_correction(state.points, options)
        if state.has_decayed
        else make_iid_correction(points_state, options)
    )
    if sums.has_unit_scales(points_state):
        line = compute_line_statistics(sums.assume_unit_scales(points_state), options, correction)
    else:
        line = compute_line_statistics(points_state, options, correction)
    derived = derive_fields(points_state, line, correction, options)
    normal = compute_normal_fields(points_state, line, derived, options, correction)
    return Line(
        slope=line.slope,
        intercept=line.intercept,
        status=cast_to_enum(Status.OK, int(line.status)),
        slope_se=line.slope_se,
        r=line.r,
        chi2=line.chi2,
        angle=compute_angle(line.slope),
        centroid=(derived.centroid_x, derived.centroid_y),
        intercept_se=derived.intercept_se,
        angle_se=normal.angle_se,
        normal=normal,
    )


def compute_normal_form(line: Line) -> NormalForm:
    normal = line.normal
    return NormalForm(
        theta=compute_theta(line.angle, normal.normal_sign),
        rho=normal.rho,
        theta_variance=normal.theta_variance,
        rho_variance=normal.rho_variance,
        covariance=normal.theta_rho_covariance,
    )


def distance(line: Line, x: float, y: float) -> float:
    dx = x - line.centroid[0]
    dy = y - line.centroid[1]
    if abs(line.slope) <= 1.0:
        return (dy - line.slope * dx) / sqrt(1.0 + line.slope * line.slope)
    run = 1.0 / line.slope
    return (dy * run - dx) / sqrt(1.0 + run * run) * (1.0 if line.slope > 0.0 else -1.0)


_SUMS = types.NamedUniTuple(FLOAT, len(sums.State._fields), sums.State)
_EWM_STATE = make_record_type(
    EwmState, state=_SUMS, squared=_SUMS, decay_sum=FLOAT, squared_decay_sum=FLOAT
)
_STATE = make_record_type(State, n=FLOAT, points=_EWM_STATE, has_decayed=BOOL)

MERGE = Kernel(merge, (_STATE, _STATE))
PUSH = Kernel(push, (_STATE, FLOAT, FLOAT, FLOAT))
DECAY = Kernel(decay, (_STATE, FLOAT))
FIT_STATE = Kernel(fit_state, (_STATE, INT, FLOAT))
