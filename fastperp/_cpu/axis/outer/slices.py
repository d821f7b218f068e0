"""Summing a few slices of eight series at once, with a loop for each common kind of input."""

from math import inf
from typing import NamedTuple

from ...._core.points import PointVector
from ...._core.primitives import broadcast_fields_like, reduce_any, replace_field
from ...._core.reference import (
    NO_ENDPOINTS,
    SECANT_SAMPLE_SIZE,
    make_secant_reference,
    median_of_three,
    update_endpoints,
)
from ...._core.state import MIN_SXX, State, make_empty_state
from ...._jit.compiler import jit_inline
from ...._jit.memory import load, load_float32, prefetch
from ...._jit.simd import LANE_COUNT, broadcast_scalar, make_prefix_mask
from ...tiles.accumulate import Accumulator, add_unchecked, apply_mask
from ...tiles.tile import Tile


class KernelVariant(NamedTuple):
    """How slices are read. These are compile-time constants, so the loops do not test them."""

    shared_x: bool  # x has one value for each slice, and is already centered
    is_float32: bool  # y is float32
    weighted: bool
    is_masked: bool  # points may be left out
    slope_only: bool  # of least squares, which needs no squares of y


class ExtremeSlices(NamedTuple):
    """The slices with the minimum and the maximum shared x."""

    left: int
    right: int


@jit_inline
def _load_shared_x(tile: Tile, slice_index: int) -> float:
    return load(0.0, tile.x.address + slice_index * tile.x.step)


@jit_inline
def read_slice(tile: Tile, index: int, variant: KernelVariant) -> PointVector:
    zero = broadcast_scalar(0.0)
    x = tile.x.address + index * tile.x.step
    y = tile.y.address + index * tile.y.step
    point = PointVector(
        x=broadcast_scalar(load(0.0, x)) if variant.shared_x else load(zero, x),
        y=load_float32(y) if variant.is_float32 else load(zero, y),
        w=load(zero, tile.w.address + index * tile.w.step)
        if variant.weighted
        else broadcast_scalar(1.0),
        x_low=zero,
        y_low=zero,
        is_valid=make_prefix_mask(LANE_COUNT),
        is_invalid=make_prefix_mask(0),
    )
    return apply_mask(point, tile, index) if variant.is_masked else point


@jit_inline
def estimate_slice_reference(tile: Tile, variant: KernelVariant) -> State:
    """Return a secant through a few slices, or through all where those have no valid point."""
    slice_count = tile.size // LANE_COUNT
    endpoints = broadcast_fields_like(broadcast_scalar(0.0), NO_ENDPOINTS)
    for k in range(SECANT_SAMPLE_SIZE):
        point = read_slice(tile, k * (slice_count - 1) // (SECANT_SAMPLE_SIZE - 1), variant)
        endpoints = update_endpoints(endpoints, point, point.is_valid)
    is_unknown = endpoints.right_x == -inf
    if reduce_any(is_unknown):
        for index in range(slice_count):
            point = read_slice(tile, index, variant)
            endpoints = update_endpoints(endpoints, point, point.is_valid & is_unknown)
    return make_secant_reference(endpoints, make_empty_state(broadcast_scalar(0.0)))


@jit_inline
def make_horizontal_reference(tile: Tile, variant: KernelVariant) -> State:
    """Return a horizontal line at the median y of three slices, which is seldom an outlier."""
    last = tile.size // LANE_COUNT - 1
    first_y = read_slice(tile, 0, variant).y
    middle_y = read_slice(tile, last // 2, variant).y
    last_y = read_slice(tile, last, variant).y
    return replace_field(make_empty_state(first_y), "y", median_of_three(first_y, middle_y, last_y))


@jit_inline
def find_extreme_slices(tile: Tile) -> ExtremeSlices:
    left = right = 0
    for slice_index in range(tile.size // LANE_COUNT):
        x = _load_shared_x(tile, slice_index)
        left = slice_index if x < _load_shared_x(tile, left) else left
        right = slice_index if x > _load_shared_x(tile, right) else right
    return ExtremeSlices(left, right)


@jit_inline
def make_extreme_reference(tile: Tile, extremes: ExtremeSlices, variant: KernelVariant) -> State:
    """Return the secant through the extreme slices, about the mean of the shared x."""
    left, right = extremes
    start = read_slice(tile, left, variant)
    end = read_slice(tile, right, variant)
    run = _load_shared_x(tile, right) - _load_shared_x(tile, left)
    slope = (end.y - start.y) * (1.0 / run if run * run > MIN_SXX else 0.0)
    reference = replace_field(make_empty_state(slope), "slope", slope)
    return replace_field(reference, "y", start.y - slope * start.x)


@jit_inline
def accumulate_slices(
    accumulator: Accumulator, reference: State, tile: Tile, variant: KernelVariant
) -> Accumulator:
    for index in range(tile.size // LANE_COUNT):
        prefetch(tile.y.prefetch_address + index * tile.y.prefetch_step)
        if not variant.shared_x:
            prefetch(tile.x.prefetch_address + index * tile.x.prefetch_step)
        if variant.weighted:
            prefetch(tile.w.prefetch_address + index * tile.w.prefetch_step)
        point = read_slice(tile, index, variant)
        accumulator = add_unchecked(
            accumulator,
            reference,
            point,
            tile.weighting,
            variant.weighted,
            variant.is_masked,
            variant.slope_only,
        )
    return accumulator
