"""How one thread reduces a strided sequence of points to a state."""

from typing import NamedTuple

import numpy as np

from .._core.decorators import portable_inline
from .._core.points import (
    UNWEIGHTED,
    PointVector,
    classify_points,
    compute_weight,
    make_point_state,
)
from .._core.primitives import broadcast_fields_like, broadcast_like
from .._core.reference import (
    NO_ENDPOINTS,
    SECANT_SAMPLE_SIZE,
    make_secant_reference,
    update_endpoints,
)
from .._core.state import State, assume_unit_scales, make_empty_state, merge_states
from .._core.sums import (
    ShiftedSums,
    add_point,
    center_sums,
    is_accurate,
    make_zero_sums,
    subtract_reference,
)
from .memory import load_byte, load_float32, load_float64

TILE_SIZE = 1024  # points that are summed about one reference line
_MAX_PASSES = 3  # over a tile, before its points are merged one at a time

type _Totals = tuple[ShiftedSums, int, int]  # with the counts of valid and of invalid points


class Variant(NamedTuple):
    """The compile-time constants of a kernel."""

    x_itemsize: int
    y_itemsize: int
    w_itemsize: int
    weighting: int
    has_where: int
    omits_nan: int
    row_mask: int  # of the output, so that unused fields are not computed


class Offsets(NamedTuple):
    """An address, or a stride in bytes, for each input."""

    x: int
    y: int
    w: int
    where: int


@portable_inline
def advance(addresses: Offsets, strides: Offsets, count: int) -> Offsets:
    return Offsets(
        addresses.x + strides.x * count,
        addresses.y + strides.y * count,
        addresses.w + strides.w * count,
        addresses.where + strides.where * count,
    )


@portable_inline
def _load_value(address: int, itemsize: int) -> float:
    return np.float64(load_float32(address)) if itemsize == 4 else load_float64(address)


@portable_inline
def _load_point(addresses: Offsets, variant: Variant, omits_nan: bool) -> PointVector:
    x = _load_value(addresses.x, variant.x_itemsize)
    y = _load_value(addresses.y, variant.y_itemsize)
    w = broadcast_like(x, 1.0)
    if variant.weighting != UNWEIGHTED:
        w = _load_value(addresses.w, variant.w_itemsize)
    is_selected = True
    if variant.has_where != 0:
        is_selected = load_byte(addresses.where) != 0
    is_valid, is_invalid = classify_points(x, y, w, variant.weighting, omits_nan)
    return PointVector(x, y, w, 0.0, 0.0, is_valid & is_selected, is_invalid & is_selected)


@portable_inline
def _estimate_reference(start: Offsets, step: Offsets, count: int, variant: Variant) -> State:
    endpoints = broadcast_fields_like(0.0, NO_ENDPOINTS)
    for k in range(SECANT_SAMPLE_SIZE):
        index = k * (count - 1) // (SECANT_SAMPLE_SIZE - 1)
        point = _load_point(advance(start, step, index), variant, True)
        endpoints = update_endpoints(endpoints, point, point.is_valid)
    return make_secant_reference(endpoints, make_empty_state(0.0))


@portable_inline
def _add_loaded_point(
    totals: _Totals, reference: State, point: PointVector, variant: Variant
) -> _Totals:
    sums, valid_count, invalid_count = totals
    dx, dy = subtract_reference(reference, point.x, point.y, 0.0, 0.0)
    w = compute_weight(point.w, variant.weighting, reference.weight_scale)
    if point.is_valid:
        sums = add_point(sums, w, dx, dy - reference.slope * dx)
    return sums, valid_count + point.is_valid, invalid_count + point.is_invalid


@portable_inline
def _sum_tile(
    reference: State, start: Offsets, step: Offsets, count: int, variant: Variant
) -> _Totals:
    """Four points are loaded before any is used, which hides the latency of memory."""
    totals = make_zero_sums(0.0), 0, 0
    omits_nan = variant.omits_nan != 0
    for _ in range(count // 4):
        a = _load_point(start, variant, omits_nan)
        b = _load_point(advance(start, step, 1), variant, omits_nan)
        c = _load_point(advance(start, step, 2), variant, omits_nan)
        d = _load_point(advance(start, step, 3), variant, omits_nan)
        totals = _add_loaded_point(totals, reference, a, variant)
        totals = _add_loaded_point(totals, reference, b, variant)
        totals = _add_loaded_point(totals, reference, c, variant)
        totals = _add_loaded_point(totals, reference, d, variant)
        start = advance(start, step, 4)
    for index in range(count % 4):
        point = _load_point(advance(start, step, index), variant, omits_nan)
        totals = _add_loaded_point(totals, reference, point, variant)
    return totals


@portable_inline
def accumulate_points(start: Offsets, step: Offsets, count: int, variant: Variant) -> State:
    """Return the state of `count` points, `step` apart."""
    state = make_empty_state(0.0)
    for first in range(0, count, TILE_SIZE):
        tile_start = advance(start, step, first)
        size = min(TILE_SIZE, count - first)
        tile = _estimate_reference(tile_start, step, size, variant)
        is_converged = False
        for _ in range(_MAX_PASSES):
            reference = assume_unit_scales(tile)
            sums, valid_count, invalid_count = _sum_tile(reference, tile_start, step, size, variant)
            tile = center_sums(sums, reference, float(valid_count), float(invalid_count))
            is_converged = is_accurate(sums, reference, tile)
            if is_converged:
                break
        if is_converged:
            state = tile if first == 0 else merge_states(state, tile)
            continue
        # Merging is several times slower than summing, but is accurate at any magnitude.
        for index in range(size):
            point = _load_point(advance(tile_start, step, index), variant, variant.omits_nan != 0)
            state = merge_states(state, make_point_state(point, variant.weighting, False))
    return state


@portable_inline
def has_invalid_weight(start: Offsets, step: Offsets, count: int, variant: Variant) -> bool:
    """Return whether a point is an error under every `nan_policy`."""
    is_found = False
    for index in range(count):
        is_found |= _load_point(advance(start, step, index), variant, True).is_invalid
    return is_found
