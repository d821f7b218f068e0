"""Loads and stores by address. These Python bodies serve host memory; `compiler.py` lowers them."""

import ctypes

import numpy as np

FLOAT64_BYTES = 8


def load_float64(address: int) -> float:
    return np.float64(ctypes.c_double.from_address(address).value)


def load_float32(address: int) -> np.float32:
    return np.float32(ctypes.c_float.from_address(address).value)


def load_int64(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def load_byte(address: int) -> int:
    return ctypes.c_uint8.from_address(address).value


def store_float64(address: int, value: float) -> None:
    ctypes.c_double.from_address(address).value = value


def store_selected(address: int, row_stride: int, mask: int, values: tuple[float, ...]) -> int:
    """Store each value whose bit is set in `mask`, a row apart. Return the next row's address."""
    for bit, value in enumerate(values):
        if mask >> bit & 1:
            store_float64(address, value)
            address += row_stride
    return address
