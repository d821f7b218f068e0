"""The reference lines and sums that a block keeps in scratch memory between batches."""

from ...._core.primitives import replace_field
from ...._core.state import State, make_empty_state
from ...._jit.compiler import jit_inline
from ...._jit.memory import VECTOR_BYTES, Address, load, load_record, store_record
from ...._jit.scratch import ScratchLayout
from ...._jit.simd import LANE_COUNT, broadcast_scalar
from ...tiles.accumulate import Accumulator
from ...tiles.stored_sums import (
    MAX_SUMS_BYTES,
    StoredFields,
    count_stored_bytes,
    load_sums,
    store_sums,
)
from .blocks import BLOCK_SCRATCH, BLOCK_SERIES
from .slices import KernelVariant

# The reference line's y and slope come first, then its x unless that is shared, then the sums.
_LINE_BYTES = 2 * VECTOR_BYTES
_REFERENCE_BYTES = 3 * VECTOR_BYTES

ACCUMULATOR_SCRATCH = ScratchLayout(extends=BLOCK_SCRATCH)
_ACCUMULATORS = ACCUMULATOR_SCRATCH.reserve_region(
    "reference lines and sums", BLOCK_SERIES // LANE_COUNT * (_REFERENCE_BYTES + MAX_SUMS_BYTES)
)


@jit_inline
def has_shared_x_sums(variant: KernelVariant) -> bool:
    """Return whether all series have the same sums of x, and reference lines about its mean."""
    return variant.shared_x and not (variant.weighted or variant.is_masked)


@jit_inline
def _get_stored_fields(variant: KernelVariant) -> StoredFields:
    return StoredFields(
        squares=not variant.slope_only,
        x_sums=not has_shared_x_sums(variant),
        weight=variant.weighted,
        n=variant.is_masked,
    )


@jit_inline
def _count_reference_bytes(variant: KernelVariant) -> int:
    return _LINE_BYTES if has_shared_x_sums(variant) else _REFERENCE_BYTES


@jit_inline
def get_accumulator_address(first: int, variant: KernelVariant, scratch: Address) -> Address:
    return (
        scratch
        + _ACCUMULATORS
        + first
        // LANE_COUNT
        * (_count_reference_bytes(variant) + count_stored_bytes(_get_stored_fields(variant)))
    )


@jit_inline
def store_reference(address: Address, reference: State, variant: KernelVariant) -> None:
    if has_shared_x_sums(variant):
        store_record(
            address,
            VECTOR_BYTES,
            (reference.y - reference.slope * reference.x, reference.slope),
            True,
        )
    else:
        store_record(address, VECTOR_BYTES, (reference.y, reference.slope, reference.x), True)


@jit_inline
def load_reference(address: Address, variant: KernelVariant) -> State:
    """Load a reference state, in which every field but the line is a compile-time constant."""
    zero = broadcast_scalar(0.0)
    y, slope = load_record((zero, zero), address, VECTOR_BYTES, True)
    reference = replace_field(make_empty_state(zero), "y", y)
    reference = replace_field(reference, "slope", zero if variant.slope_only else slope)
    return (
        reference
        if has_shared_x_sums(variant)
        else replace_field(reference, "x", load(zero, address + _LINE_BYTES))
    )


@jit_inline
def store_accumulator(address: Address, accumulator: Accumulator, variant: KernelVariant) -> None:
    store_sums(address + _count_reference_bytes(variant), accumulator, _get_stored_fields(variant))


@jit_inline
def load_accumulator(address: Address, variant: KernelVariant) -> Accumulator:
    return load_sums(address + _count_reference_bytes(variant), _get_stored_fields(variant))
