"""Cast kernels copy a run of values of any dtype, byte order and stride into a float64 buffer.

Each is compiled on first use and called through its address, so no other kernel is compiled
more than once, whatever the input. float16 and long double are decoded from their bits:
some processors have no instruction for them, and LLVM would then abort the process.
"""

import functools
from collections.abc import Callable
from math import inf, nan

import numpy as np
from numba import float64, uint64

from ..._core.primitives import fma, make_power_of_two
from ..._core.state import fast_two_sum
from ..._inputs.columns import has_low_word
from ..._jit.compiler import INT, Kernel, jit_inline
from ..._jit.memory import Address, cast_float64_pointer, load_scalar

# A cast stores the nearest float64, its low word, or 0 where a flag is unset or set.
VALUE, LOW_WORD, REQUIRE, FORBID = range(4)

# Gives the float64 nearest to the value at an address plus an offset, and what that misses.
Decoder = Callable[[Address, int], tuple[float, float]]

_NOT_A_TIME = -(2.0**63)
_BITS_OF_2_TO_52 = (1023 + 52) << 52
_IS_X87 = np.finfo(np.longdouble).nmant == 63  # else a long double has 128 bits


def _make_exact_decoder(name: str, swapped: bool) -> Decoder:
    @jit_inline
    def decode(address: Address, offset: int) -> tuple[float, float]:
        return float64(load_scalar(address, offset, name, swapped)), -0.0

    return decode


@jit_inline
def _convert_low_32_bits(bits: int) -> float:
    """Convert the low 32 bits. Inserting them in 2**52 vectorizes without AVX-512."""
    return float64(np.int64(bits & 0xFFFFFFFF | _BITS_OF_2_TO_52).view(np.float64)) - 2.0**52


def _make_int64_decoder(signed: bool, swapped: bool) -> Decoder:
    bias = 1 << 31 if signed else 0

    @jit_inline
    def decode(address: Address, offset: int) -> tuple[float, float]:
        bits = load_scalar(address, offset, "int64", swapped)
        top = _convert_low_32_bits((bits >> 32) ^ bias) - bias
        return fast_two_sum(top * 2.0**32, _convert_low_32_bits(bits))

    return decode


def _make_float16_decoder(swapped: bool) -> Decoder:
    @jit_inline
    def decode(address: Address, offset: int) -> tuple[float, float]:
        bits = load_scalar(address, offset, "int16", swapped)
        exponent = (bits >> 10) & 0x1F
        fraction = bits & 0x3FF
        mantissa = fraction + 0x400 if exponent else fraction
        size = mantissa * make_power_of_two(max(exponent, 1) - 25)
        if exponent == 0x1F:
            size = nan if fraction else inf
        return -size if bits < 0 else size, -0.0

    return decode


@jit_inline
def _decode_long_double(address: Address, offset: int) -> tuple[float, float]:
    mantissa = load_scalar(address, offset, "uint64", False)
    head = load_scalar(address, offset + (8 if _IS_X87 else 14), "int16", False)
    if not _IS_X87:  # take the top 63 bits of the fraction, after a leading 1
        top = load_scalar(address, offset + 8, "uint64", False)
        mantissa = uint64(1 << 63) | (top << uint64(15)) | (mantissa >> uint64(49))
    if head & 0x7FFF == 0x7FFF and mantissa << uint64(1):
        return nan, 0.0
    high, low = fast_two_sum(float64(mantissa & ~uint64(0x7FF)), float64(mantissa & uint64(0x7FF)))
    exponent = min(max((head & 0x7FFF) - 16383 - 63, -2000), 2000)
    first = make_power_of_two(exponent // 2) * (-1.0 if head < 0 else 1.0)
    second = make_power_of_two(exponent - exponent // 2)
    return high * first * second, low * first * second


def _choose_decoder(dtype: np.dtype) -> Decoder:
    swapped = not dtype.isnative
    if dtype.kind != "f" and dtype.itemsize == 8:
        return _make_int64_decoder(dtype.kind != "u", swapped)
    if dtype.kind == "f" and dtype.itemsize == 2:
        return _make_float16_decoder(swapped)
    if dtype.itemsize > 8:
        return _decode_long_double
    return _make_exact_decoder(dtype.name, swapped)


@functools.cache
def _make_cast_kernel(dtype: np.dtype, role: int) -> Kernel:
    decode = _choose_decoder(dtype)
    size = dtype.itemsize
    is_time = dtype.kind == "m"

    def cast_values(
        address: Address, stride: int, count: int, out: Address, factor: Address
    ) -> int:
        """Return whether any value has a low word. `factor` holds the length of a time's tick."""

        # A helper's loop would be optimised before its step is known; an inner function's is not.
        def copy_values(step: int) -> int:
            values = cast_float64_pointer(out)
            tick = cast_float64_pointer(factor)[0]
            tick_low = cast_float64_pointer(factor)[1]
            inexact = 0
            for i in range(count):
                high, low = decode(address, i * step)
                if is_time:  # ticks times a factor, both to twice a float's precision
                    product = nan if (high == _NOT_A_TIME) & (low == 0.0) else fma(high, tick, 0.0)
                    remainder = fma(high, tick, -product) + (high * tick_low + low * tick)
                    high, low = fast_two_sum(product, remainder)
                if role == VALUE:
                    values[i] = high
                    inexact |= low != 0.0
                elif role == LOW_WORD:
                    values[i] = low
                else:
                    values[i] = values[i] if (high != 0.0) == (role == REQUIRE) else 0.0
            return inexact

        # Each call is compiled to a separate loop, which vectorizes if its stride is constant.
        if stride == size:
            return copy_values(size)
        if stride == 2 * size:
            return copy_values(2 * size)
        if stride == 0:
            return copy_values(0)
        return copy_values(stride)

    return Kernel(cast_values, (INT,) * 5, variant=f"{dtype.str} {role}")


@functools.cache
def get_cast_kernel(dtype: np.dtype, role: int) -> Kernel:
    """Return the kernel for `dtype`.

    All time resolutions share one, and flags are read as bytes.
    """
    if dtype.kind in "mM":
        dtype = np.dtype("m8[s]").newbyteorder("=" if dtype.isnative else "S")
    return _make_cast_kernel(np.dtype("u1" if dtype.kind == "b" else dtype.str), role)


@functools.cache
def get_cast_address(dtype: np.dtype, role: int) -> Address:
    return get_cast_kernel(dtype, role).get_machine_address()


def declare_cast_kernels() -> None:
    """Make a `Kernel` for every dtype and role that an input can have."""
    for code in np.typecodes["AllInteger"] + np.typecodes["Float"] + "m":
        native = np.dtype("m8[s]" if code == "m" else code)
        for dtype in (native,) if native.itemsize > 8 else (native, native.newbyteorder()):
            get_cast_kernel(dtype, VALUE)
            if has_low_word(dtype):
                get_cast_kernel(dtype, LOW_WORD)
    get_cast_kernel(np.dtype(bool), REQUIRE)
    get_cast_kernel(np.dtype(bool), FORBID)
