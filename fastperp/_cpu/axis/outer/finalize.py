"""Centering a block's sums. The general kernel recomputes any that are inaccurate."""

from ...._core.primitives import (
    BoolOrMask,
    FloatOrVector,
    broadcast_fields_like,
    reduce_any,
    replace_field,
    select,
)
from ...._core.state import State, fast_two_sum, two_sum
from ...._core.sums import ShiftedSums, center_sums, is_accurate
from ...._jit.compiler import jit_function, jit_inline
from ...._jit.memory import FLOAT64_BYTES, Address, load, store
from ...._jit.scratch import ScratchLayout
from ...._jit.simd import LANE_COUNT, broadcast_scalar, make_prefix_mask
from ...tables.output import Output, prefetch_output, store_unscaled_result
from ...tiles.accumulate import Accumulator, complete_accumulator, has_finite_sums
from ...tiles.descriptor import InputDescriptor
from ..kernels import accumulate_across_series
from .accumulators import (
    ACCUMULATOR_SCRATCH,
    get_accumulator_address,
    has_shared_x_sums,
    load_accumulator,
    load_reference,
)
from .blocks import BLOCK_SERIES, SeriesBlock, SliceBatch, prefetch_next_block
from .slices import KernelVariant

_MAX_SUM = 2.0**400  # and its inverse the smallest, for a slope alone

OUTER_SCRATCH = ScratchLayout(extends=ACCUMULATOR_SCRATCH)
_FAILED = OUTER_SCRATCH.reserve_region(
    "1 for each series to recompute", BLOCK_SERIES * FLOAT64_BYTES
)


@jit_inline
def _load_totals(address: Address, block: SeriesBlock, variant: KernelVariant) -> Accumulator:
    slice_count = block.point_range.stop - block.point_range.start
    sums, n = complete_accumulator(
        load_accumulator(address, variant), slice_count, variant.weighted, variant.is_masked
    )
    if has_shared_x_sums(variant):
        shared_x = broadcast_fields_like(n, block.shared_x.sums)
        sums = ShiftedSums(
            w=shared_x.w, x=shared_x.x, r=sums.r, xx=shared_x.xx, xr=sums.xr, rr=sums.rr
        )
    return Accumulator(sums=sums, n=n)


@jit_inline
def _is_in_range(size: FloatOrVector) -> BoolOrMask:
    return (size < _MAX_SUM) & (size > 1.0 / _MAX_SUM)


@jit_inline
def _flag_failures(
    accumulator: Accumulator, reference: State, state: State, variant: KernelVariant
) -> FloatOrVector:
    """Return 1 in each lane whose state may be inaccurate."""
    sums = accumulator.sums
    if variant.slope_only:  # the reference line is among the data, so little can cancel
        size = abs(reference.y) + abs(sums.r) + abs(sums.xr)
        return select(_is_in_range(sums.xx) & (_is_in_range(size) | (size == 0.0)), 0.0, 1.0)
    is_usable = has_finite_sums(accumulator) & is_accurate(sums, reference, state)
    return select(is_usable, 0.0, 1.0)


@jit_inline
def store_block(
    block: SeriesBlock,
    first_batch: SliceBatch,
    variant: KernelVariant,
    omits_invalid: bool,
    output: Output,
    scratch: Address,
) -> bool:
    """Store the block, flag the series to recompute, and return whether to validate the input."""
    slice_count = block.point_range.stop - block.point_range.start
    needs_validation = False
    for first in range(0, block.width, LANE_COUNT):
        prefetch_next_block(block, first_batch, first, variant)
        prefetch_output(output, block.column + first)
        address = get_accumulator_address(first, variant, scratch)
        reference = load_reference(address, variant)
        accumulator = _load_totals(address, block, variant)
        invalid_count = (
            broadcast_scalar(0.0)
            if omits_invalid or not variant.is_masked
            else slice_count - accumulator.n
        )
        state = center_sums(accumulator.sums, reference, accumulator.n, invalid_count)
        if variant.shared_x:
            x, remainder = two_sum(broadcast_scalar(block.shared_x.x), state.x)
            x, x_low = fast_two_sum(x, remainder + (state.x_low + block.shared_x.x_low))
            state = replace_field(replace_field(state, "x", x), "x_low", x_low)
        store(
            scratch + _FAILED + first * FLOAT64_BYTES,
            _flag_failures(accumulator, reference, state, variant),
        )
        requested = make_prefix_mask(block.width - first)
        needs_validation |= store_unscaled_result(output, block.column + first, state, requested)
    return needs_validation


@jit_function
def recompute_fits(
    source: InputDescriptor, block: SeriesBlock, is_exact: bool, output: Output, scratch: Address
) -> bool:
    """Recompute the flagged series or, if converting y lost digits, all of them."""
    needs_validation = False
    for first in range(0, block.width, LANE_COUNT):
        failed = load(broadcast_scalar(0.0), scratch + _FAILED + first * FLOAT64_BYTES) > 0.0
        failed = (failed | (not is_exact)) & make_prefix_mask(block.width - first)
        if reduce_any(failed):
            point_range = replace_field(
                block.point_range, "series", block.point_range.series + first
            )
            count = min(LANE_COUNT, block.width - first)
            column = block.column + first
            needs_validation |= accumulate_across_series(
                source, point_range, count, failed, output, column, scratch
            )
    return needs_validation
