"""Adding a tile of points to a state.

The points are summed about a reference line, normally that of the state so far. Centering those
sums cancels little if that line is near the result. If it is not, the result becomes the reference
line, and the tile is summed again from the cache. Main memory is read once.
"""

from math import inf, nan
from typing import NamedTuple

from ..._core.points import PointVector, compute_root_weight, compute_weight, split_weight
from ..._core.primitives import (
    BoolOrMask,
    FloatOrVector,
    broadcast_like,
    reduce_all,
    replace_field,
    select,
    select_max,
    sqrt,
)
from ..._core.state import (
    MAX_UNSCALED_MAGNITUDE,
    MAX_UNSCALED_ROOT_WEIGHT,
    State,
    choose_scale,
    compute_magnitudes,
    make_empty_state,
    replace_centroid,
    replace_scales,
    rescale_state,
)
from ..._core.sums import (
    ShiftedSums,
    add_point,
    add_state,
    center_sums,
    is_in_safe_range,
    is_well_conditioned,
    make_zero_sums,
    subtract_reference,
)
from ..._jit.compiler import jit_function, jit_inline
from ..._jit.memory import load
from ..._jit.records import reduce_sum_fields, select_fields
from ..._jit.simd import LANE_COUNT, broadcast_scalar, reduce_max, reduce_sum
from .reference import estimate_reference_line
from .tile import Tile, count_steps, prefetch_tile, read_unchecked, read_vector

_MAX_PASSES = 40  # each gains 15 digits on the reference line; one pass is usual


class Accumulator(NamedTuple):
    """The sums of points that were not checked one by one."""

    sums: ShiftedSums
    n: FloatOrVector  # counted only where points may be left out


@jit_inline
def make_accumulator() -> Accumulator:
    return Accumulator(sums=make_zero_sums(broadcast_scalar(0.0)), n=broadcast_scalar(0.0))


@jit_inline
def add_unchecked(
    accumulator: Accumulator,
    reference: State,
    point: PointVector,
    weighting: int,
    weighted: bool,
    is_masked: bool,
    is_horizontal: bool = False,
) -> Accumulator:
    """Add a vector of points that have no low words, about a reference line with none in x.

    With `is_horizontal`, its slope is ignored. With `is_masked`, only valid points are added. Any
    other invalid point makes `has_finite_sums` False.
    """
    dx = point.x * reference.x_scale - reference.x
    r = point.y * reference.y_scale - reference.y - reference.y_low
    if not is_horizontal:
        r -= reference.slope * dx
    w = broadcast_scalar(1.0)
    if weighted:
        first, second = split_weight(point.w, weighting, reference.weight_scale)
        w = select(first > 0.0, first * second, nan)
    n = accumulator.n
    if is_masked:
        dx = select(point.is_valid, dx, 0.0)
        r = select(point.is_valid, r, 0.0)
        n += select(point.is_valid, 1.0, 0.0)
        if weighted:
            w = select(point.is_valid, w, 0.0)
    return Accumulator(sums=add_point(accumulator.sums, w, dx, r), n=n)


@jit_inline
def complete_accumulator(
    accumulator: Accumulator, step_count: int, weighted: bool, is_masked: bool
) -> Accumulator:
    """Fill in the count and the weight, where `add_unchecked` had no need to sum them."""
    n = accumulator.n if is_masked else broadcast_scalar(step_count)
    sums = accumulator.sums if weighted else replace_field(accumulator.sums, "w", n)
    return Accumulator(sums=sums, n=n)


@jit_inline
def has_finite_sums(accumulator: Accumulator) -> BoolOrMask:
    return abs(accumulator.sums.rr) < inf


@jit_inline
def apply_mask(point: PointVector, tile: Tile, index: int) -> PointVector:
    """Return a full vector of points, with `is_valid` set for those that are not omitted."""
    probe = load(point.x, tile.keep + index * tile.step) if tile.keep else broadcast_scalar(1.0)
    if tile.omit:
        probe = point.x * 0.0 + (point.y * 0.0 + (point.w * 0.0 + probe))
    return replace_field(point, "is_valid", probe > 0.0)


@jit_inline
def _sum_full_vectors(
    reference: State, tile: Tile, count: int, weighted: bool, is_masked: bool
) -> Accumulator:
    accumulator = make_accumulator()
    for index in range(count):
        prefetch_tile(tile, index)
        point = read_unchecked(tile, index)
        if is_masked:
            point = apply_mask(point, tile, index)
        accumulator = add_unchecked(
            accumulator, reference, point, tile.weighting, weighted, is_masked
        )
    return complete_accumulator(accumulator, count, weighted, is_masked)


@jit_inline
def _sum_tile(
    reference: State, tile: Tile, validate_points: bool
) -> tuple[ShiftedSums, FloatOrVector, FloatOrVector, bool]:
    """Return the sums, the valid and invalid counts, and whether the unchecked sums are finite.

    Unless `validate_points` is set, full vectors are summed without validation. An invalid point
    then makes the last result False, and the caller must repeat the call with validation.
    """
    unchecked_count = 0 if validate_points or tile.x_low | tile.y_low else tile.size // LANE_COUNT
    # Each call is compiled to a separate loop, which does not test these flags.
    if tile.omit or tile.keep:
        if tile.w.address:
            accumulator = _sum_full_vectors(reference, tile, unchecked_count, True, True)
        else:
            accumulator = _sum_full_vectors(reference, tile, unchecked_count, False, True)
    elif tile.w.address:
        accumulator = _sum_full_vectors(reference, tile, unchecked_count, True, False)
    else:
        accumulator = _sum_full_vectors(reference, tile, unchecked_count, False, False)
    sums = accumulator.sums
    n = accumulator.n
    invalid_count = broadcast_scalar(0.0)
    for index in range(unchecked_count, count_steps(tile)):
        prefetch_tile(tile, index)
        point = read_vector(tile, index)
        dx, dy = subtract_reference(reference, point.x, point.y, point.x_low, point.y_low)
        w = select(
            point.is_valid, compute_weight(point.w, tile.weighting, reference.weight_scale), 0.0
        )
        r = select(point.is_valid, dy - reference.slope * dx, 0.0)
        sums = add_point(sums, w, select(point.is_valid, dx, 0.0), r)
        n = select(point.is_valid, n + 1.0, n)
        invalid_count = select(point.is_invalid, invalid_count + 1.0, invalid_count)
    return (
        reduce_sum_fields(reference.n, sums),
        reduce_sum(reference.n, n),
        reduce_sum(reference.n, invalid_count),
        reduce_all(has_finite_sums(accumulator)),
    )


@jit_function
def _choose_scales(prior: State, tile: Tile, is_in_range: BoolOrMask) -> State:
    """Rescale `prior` to suit both it and the tile, in the lanes that are not `is_in_range`."""
    x = y = w = broadcast_scalar(0.0)
    for index in range(count_steps(tile)):
        point = read_vector(tile, index)
        x = select_max(x, select(point.is_valid, abs(point.x), 0.0))
        y = select_max(y, select(point.is_valid, abs(point.y), 0.0))
        if tile.w.address:
            w = select_max(
                w, select(point.is_valid, compute_root_weight(point.w, tile.weighting), 0.0)
            )
    x_size, y_size = compute_magnitudes(prior)
    w_size = sqrt(prior.weight) / prior.weight_scale
    x_scale = choose_scale(select_max(reduce_max(prior.n, x), x_size), MAX_UNSCALED_MAGNITUDE)
    y_scale = choose_scale(select_max(reduce_max(prior.n, y), y_size), MAX_UNSCALED_MAGNITUDE)
    weight_scale = choose_scale(
        select_max(reduce_max(prior.n, w), w_size), MAX_UNSCALED_ROOT_WEIGHT
    )
    return rescale_state(
        prior,
        select(is_in_range, prior.x_scale, x_scale),
        select(is_in_range, prior.y_scale, y_scale),
        select(is_in_range | (tile.w.address == 0), prior.weight_scale, weight_scale),
    )


@jit_inline
def drop_x_low_word(reference: State) -> State:
    """Return the same reference line, through a point whose x has no low word."""
    reference = replace_field(
        reference, "y_low", reference.y_low - reference.slope * reference.x_low
    )
    return replace_field(reference, "x_low", broadcast_like(reference.n, 0.0))


@jit_function
def accumulate_tile(prior: State, tile: Tile) -> State:
    """Return the state of the points of `prior` and `tile`. The lanes are independent."""
    state = reference = prior
    has_reference = prior.n > 0.0
    needs_reference = not reduce_all(has_reference)
    validate_points = False
    has_chosen_scales = False
    for _ in range(_MAX_PASSES):
        if needs_reference:
            reference = select_fields(
                has_reference, reference, estimate_reference_line(prior, tile)
            )
            reference = replace_scales(reference, prior.x_scale, prior.y_scale, prior.weight_scale)
            needs_reference = False
        if not tile.x_low:
            reference = drop_x_low_word(reference)
        sums, n, invalid_count, is_finite = _sum_tile(reference, tile, validate_points)
        if not is_finite:
            validate_points = True
            continue
        sums = add_state(sums, reference, prior)
        state = center_sums(sums, reference, prior.n + n, prior.invalid_count + invalid_count)
        is_accurate = is_well_conditioned(sums, state)
        is_in_range = is_in_safe_range(state)
        if not (has_chosen_scales or reduce_all(is_in_range)):
            prior = _choose_scales(prior, tile, is_in_range)
            has_reference = is_in_range
            needs_reference = has_chosen_scales = True
        elif reduce_all(is_accurate):
            break
        reference = select_fields(is_accurate, reference, state)
    return state


@jit_inline
def _sum_twice(start: State, tile: Tile, weighted: bool) -> tuple[ShiftedSums, State]:
    """Sum a masked tile about the centroid of `start`, and then about the resulting line."""
    step_count, zero = tile.size // LANE_COUNT, broadcast_scalar(0.0)
    sums, n = _sum_full_vectors(start, tile, step_count, weighted, True)
    line = center_sums(sums, start, n, zero)
    reference = replace_centroid(line, line.x, line.y, zero, zero)
    sums, _ = _sum_full_vectors(reference, tile, step_count, weighted, True)
    return sums, center_sums(sums, reference, n, zero)


@jit_inline
def accumulate_short_tile(tile: Tile) -> State:
    """Return the states of a masked tile that has one short series in each lane.

    A secant through so few points is often too poor a reference line, so there are always two
    passes, which then need no branch between them.
    """
    first = apply_mask(read_unchecked(tile, 0), tile, 0)
    empty = make_empty_state(first.x)
    x, y = select(first.is_valid, first.x, 0.0), select(first.is_valid, first.y, 0.0)
    state = replace_centroid(empty, x, y, empty.x_low, empty.y_low)
    if tile.w.address:  # each call is specialized separately
        sums, state = _sum_twice(state, tile, True)
    elif tile.omit:
        sums, state = _sum_twice(state, tile, False)
    else:
        sums, state = _sum_twice(state, replace_field(tile, "omit", False), False)
    is_accurate = is_well_conditioned(sums, state) & is_in_safe_range(state)
    if reduce_all(is_accurate) and not tile.x_low | tile.y_low:
        return state
    return accumulate_tile(empty, tile)
