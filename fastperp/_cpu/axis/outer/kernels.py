"""The outer-axis kernels: choose reference lines, accumulate, and center the sums once.

These are three short loops over a block, since one long loop would spill its registers.
"""

import itertools

from ...._core.points import SIGMA
from ...._core.primitives import replace_field
from ...._core.solve import is_least_squares
from ...._core.state import State
from ...._core.sums import center_sums
from ...._jit.compiler import BOOL, INT, Kernel, jit_function, jit_inline
from ...._jit.memory import FLOAT32_BYTES, Address
from ...._jit.simd import LANE_COUNT
from ...tables.output import OUTPUT, SLOPE_ONLY, Output, assume_least_squares
from ...tiles.accumulate import complete_accumulator, make_accumulator
from ...tiles.across import choose_block_width
from ...tiles.descriptor import DESCRIPTOR, KEEP, InputDescriptor, get_point_range, has_slot
from ...tiles.tile import Tile
from .accumulators import (
    get_accumulator_address,
    has_shared_x_sums,
    load_accumulator,
    load_reference,
    store_accumulator,
    store_reference,
)
from .blocks import (
    BLOCK_SERIES,
    SHARED_X,
    TEMPORARY,
    SeriesBlock,
    SliceBatch,
    count_batches,
    get_batch_tile,
    get_block_width,
    load_batch,
)
from .finalize import OUTER_SCRATCH, recompute_fits, store_block
from .shared_x import NO_SHARED_X, center_shared_x
from .slices import (
    ExtremeSlices,
    KernelVariant,
    accumulate_slices,
    estimate_slice_reference,
    find_extreme_slices,
    make_extreme_reference,
    make_horizontal_reference,
)

_MIN_SECANT_SLICES = 8  # with fewer, a secant is often a poor reference line


@jit_inline
def _fit_batch(endpoints: State, tile: Tile, variant: KernelVariant) -> State:
    """Return the line of a tile's points."""
    accumulator = accumulate_slices(make_accumulator(), endpoints, tile, variant)
    sums, n = complete_accumulator(
        accumulator, tile.size // LANE_COUNT, variant.weighted, variant.is_masked
    )
    return center_sums(sums, endpoints, n, n)


@jit_inline
def _choose_references(
    block: SeriesBlock,
    batch: SliceBatch,
    extremes: ExtremeSlices,
    variant: KernelVariant,
    scratch: Address,
) -> None:
    """Use a secant through the first batch or, where that is often poor, its fitted line."""
    slice_count = block.point_range.stop - block.point_range.start
    needs_line = variant.weighted or not variant.shared_x or slice_count < _MIN_SECANT_SLICES
    for first in range(0, block.width, LANE_COUNT):
        tile = get_batch_tile(block, batch, first, variant)
        address = get_accumulator_address(first, variant, scratch)
        if variant.slope_only:
            store_reference(address, make_horizontal_reference(tile, variant), variant)
        elif has_shared_x_sums(variant):
            store_reference(address, make_extreme_reference(tile, extremes, variant), variant)
        else:
            store_reference(address, estimate_slice_reference(tile, variant), variant)
        if needs_line and not variant.slope_only:
            store_reference(
                address, _fit_batch(load_reference(address, variant), tile, variant), variant
            )
        store_accumulator(address, make_accumulator(), variant)


@jit_inline
def _accumulate_lanes(
    block: SeriesBlock, batch: SliceBatch, variant: KernelVariant, scratch: Address
) -> None:
    for first in range(0, block.width, LANE_COUNT):
        tile = get_batch_tile(block, batch, first, variant)
        address = get_accumulator_address(first, variant, scratch)
        accumulator = accumulate_slices(
            load_accumulator(address, variant), load_reference(address, variant), tile, variant
        )
        store_accumulator(address, accumulator, variant)


@jit_inline
def _accumulate_batch(
    block: SeriesBlock, batch: SliceBatch, variant: KernelVariant, scratch: Address
) -> None:
    """Accumulate a batch. Common inputs get branch-free loops, whose sums stay in registers."""
    tile = batch.tile
    if (variant.is_masked and (tile.keep or not tile.omit)) or (
        variant.weighted and tile.weighting != SIGMA
    ):
        _accumulate_lanes(block, batch, variant, scratch)
    else:
        tile = replace_field(
            replace_field(replace_field(tile, "keep", 0), "omit", True), "weighting", SIGMA
        )
        _accumulate_lanes(block, replace_field(batch, "tile", tile), variant, scratch)


def _make_kernel(variant: KernelVariant) -> Kernel:
    """Make a kernel that stores chunks `first` to `last`, and returns whether to validate."""
    float64_variant = variant._replace(is_float32=False)

    # Each call below is compiled to a separate loop, with its variant or options as constants.
    @jit_function
    def choose_references(
        block: SeriesBlock, batch: SliceBatch, extremes: ExtremeSlices, scratch: Address
    ) -> None:
        if variant.is_float32 and batch.y_bytes == FLOAT32_BYTES:
            _choose_references(block, batch, extremes, variant, scratch)
        else:
            _choose_references(block, batch, extremes, float64_variant, scratch)

    @jit_function
    def accumulate_batch(block: SeriesBlock, batch: SliceBatch, scratch: Address) -> None:
        if variant.is_float32 and batch.y_bytes == FLOAT32_BYTES:
            _accumulate_batch(block, batch, variant, scratch)
        else:
            _accumulate_batch(block, batch, float64_variant, scratch)

    @jit_function
    def finalize_block(
        block: SeriesBlock,
        first_batch: SliceBatch,
        omits_invalid: bool,
        output: Output,
        scratch: Address,
    ) -> bool:
        if variant.slope_only:
            slopes = replace_field(assume_least_squares(output), "fields", SLOPE_ONLY)
            return store_block(block, first_batch, variant, omits_invalid, slopes, scratch)
        if variant.shared_x and is_least_squares(output.options):
            return store_block(
                block, first_batch, variant, omits_invalid, assume_least_squares(output), scratch
            )
        return store_block(block, first_batch, variant, omits_invalid, output, scratch)

    def reduce_outer_axis(
        source: InputDescriptor,
        output: Output,
        is_row_major: bool,
        scratch: Address,
        first: int,
        last: int,
    ) -> bool:
        omits_invalid = source.omit or has_slot(source, KEEP)
        needs_validation = False
        shared_x = NO_SHARED_X
        extremes = ExtremeSlices(0, 0)
        centered_start = -1
        while first < last:
            point_range = get_point_range(source, first)
            slice_count = point_range.stop - point_range.start
            # Blocks start at the same series for any thread count.
            capacity = min(last - first, BLOCK_SERIES - first % BLOCK_SERIES)
            width = choose_block_width(
                source, point_range.series, capacity, get_block_width(slice_count, is_row_major)
            )
            is_new = variant.shared_x and point_range.start != centered_start
            if is_new:
                shared_x = center_shared_x(
                    source, point_range, scratch + SHARED_X, scratch + TEMPORARY
                )
                centered_start = point_range.start
            block = SeriesBlock(
                point_range, width, first, shared_x, count_batches(slice_count, is_row_major)
            )
            first_batch = load_batch(source, block, 0, variant, is_row_major, scratch)
            if is_new:
                extremes = find_extreme_slices(first_batch.tile)
            choose_references(block, first_batch, extremes, scratch)
            accumulate_batch(block, first_batch, scratch)
            is_exact = first_batch.is_exact
            for batch_index in range(1, block.batch_count):
                next_batch = load_batch(source, block, batch_index, variant, is_row_major, scratch)
                accumulate_batch(block, next_batch, scratch)
                is_exact &= next_batch.is_exact
            needs_validation |= finalize_block(block, first_batch, omits_invalid, output, scratch)
            needs_validation |= recompute_fits(source, block, is_exact, output, scratch)
            first += width
        return needs_validation

    return Kernel(
        reduce_outer_axis, (DESCRIPTOR, OUTPUT, BOOL, INT, INT, INT), OUTER_SCRATCH, repr(variant)
    )


def choose_variant(
    shared_x: bool, weighted: bool, is_masked: bool, slope_only: bool
) -> KernelVariant:
    """Return the variant that reduces such an input."""
    is_float32 = shared_x and not weighted
    return KernelVariant(
        shared_x, is_float32, weighted, is_masked, slope_only and is_float32 and not is_masked
    )


# A call compiles only the variant that it uses.
_VARIANTS = dict.fromkeys(
    itertools.starmap(choose_variant, itertools.product((False, True), repeat=4))
)
OUTER_KERNELS = {variant: _make_kernel(variant) for variant in _VARIANTS}
