"""Factorizing fixed-width keys with a hash table."""

import numpy as np
from numba import types
from numpy.typing import NDArray

from ..._jit.compiler import jit_inline, kernel, make_readonly_type
from ..._jit.memory import get_address, prefetch

Words = NDArray[np.int32]

MAX_CACHED_SLOTS = 1 << 16
_PREFETCH_ROWS = 16
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


@jit_inline
def _compute_slot(rows: Words, index: int, width: int, slots: Words) -> int:
    digest = 0
    for k in range(width):
        digest = (digest + rows[index, k]) * _HASH_MULTIPLIER
    return ((digest ^ (digest >> 32)) * _HASH_MULTIPLIER >> 32) & (slots.size - 1)


@jit_inline
def _encode_rows(rows: Words, width: int, keys: Words, slots: Words, codes: Words) -> int:
    key_count = 0
    last_slot = slots.size - 1
    for i in range(rows.shape[0]):
        if slots.size > MAX_CACHED_SLOTS and i + 2 * _PREFETCH_ROWS < rows.shape[0]:
            far_slot = _compute_slot(rows, i + 2 * _PREFETCH_ROWS, width, slots)
            prefetch(get_address(slots) + far_slot * slots.itemsize)
            near_code = slots[_compute_slot(rows, i + _PREFETCH_ROWS, width, slots)] - 1
            prefetch(get_address(keys) + near_code * keys.strides[0])
        slot = _compute_slot(rows, i, width, slots)
        while True:
            if not slots[slot]:
                if key_count == keys.shape[0]:
                    return -1
                for k in range(width):
                    keys[key_count, k] = rows[i, k]
                key_count += 1
                slots[slot] = key_count
            code = types.uint64(slots[slot] - 1)
            match_length = 0
            while match_length < width and keys[code, match_length] == rows[i, match_length]:
                match_length += 1
            if match_length == width:
                break
            slot = (slot + 1) & last_slot
        codes[i] = code
    return key_count


@kernel(make_readonly_type(types.int32, 2), types.int32[:, ::1], types.int32[::1], types.int32[::1])
def encode_rows(rows: Words, keys: Words, slots: Words, codes: Words) -> int:
    """Copy the distinct rows to `keys`, and store each row's index there in `codes`.

    `slots` is a zeroed hash table, a power of two in size and at least twice as long as `keys`.
    Return the number of distinct rows, or -1 if `keys` is too short.
    """
    if rows.shape[1] == 2:  # this call is specialized for 64-bit keys
        return _encode_rows(rows, 2, keys, slots, codes)
    if rows.shape[1] == 4:  # and so is Arrow's short text
        return _encode_rows(rows, 4, keys, slots, codes)
    return _encode_rows(rows, rows.shape[1], keys, slots, codes)
