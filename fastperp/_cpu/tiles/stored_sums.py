"""Storing accumulators in scratch memory. Only sums that vary between fits are stored."""

from typing import NamedTuple

from ..._core.sums import ShiftedSums
from ..._jit.compiler import jit_inline
from ..._jit.memory import VECTOR_BYTES, Address, load, load_record, store, store_record
from ..._jit.simd import broadcast_scalar
from .accumulate import Accumulator

_SQUARES = 2 * VECTOR_BYTES  # after the sums of r and xr
_X_SUMS = _SQUARES + VECTOR_BYTES
_WEIGHT = _X_SUMS + 2 * VECTOR_BYTES
_COUNT = _WEIGHT + VECTOR_BYTES
MAX_SUMS_BYTES = _COUNT + VECTOR_BYTES


class StoredFields(NamedTuple):
    """Which sums to store, besides those of r and xr. The others are loaded as 0."""

    squares: bool
    x_sums: bool
    weight: bool
    n: bool


@jit_inline
def count_stored_bytes(stored: StoredFields) -> int:
    if stored.weight or stored.n:
        return MAX_SUMS_BYTES
    return _WEIGHT if stored.x_sums else _X_SUMS


@jit_inline
def store_sums(address: Address, accumulator: Accumulator, stored: StoredFields) -> None:
    sums = accumulator.sums
    store_record(address, VECTOR_BYTES, (sums.r, sums.xr), True)
    if stored.squares:
        store(address + _SQUARES, sums.rr)
    if stored.x_sums:
        store_record(address + _X_SUMS, VECTOR_BYTES, (sums.x, sums.xx), True)
    if stored.weight:
        store(address + _WEIGHT, sums.w)
    if stored.n:
        store(address + _COUNT, accumulator.n)


@jit_inline
def load_sums(address: Address, stored: StoredFields) -> Accumulator:
    zero = broadcast_scalar(0.0)
    r, xr = load_record((zero, zero), address, VECTOR_BYTES, True)
    rr = load(zero, address + _SQUARES) if stored.squares else zero
    x = xx = zero
    if stored.x_sums:
        x, xx = load_record((zero, zero), address + _X_SUMS, VECTOR_BYTES, True)
    w = load(zero, address + _WEIGHT) if stored.weight else zero
    n = load(zero, address + _COUNT) if stored.n else zero
    return Accumulator(sums=ShiftedSums(w=w, x=x, r=r, xx=xx, xr=xr, rr=rr), n=n)
