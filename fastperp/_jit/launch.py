"""Running a kernel over a range, on threads and with its scratch memory."""

import ctypes
from typing import Any

from numpy.typing import NDArray

from . import parallel
from .compiler import Kernel

_POINTER = ctypes.c_ssize_t
_DATA_OFFSET = object.__basicsize__  # NumPy's stable ABI puts `data` right after the object header


def run_kernel(
    kernel: Kernel,
    *arguments: object,
    count: int,
    cost: float,
    threads: int | None,
    grain: int = 1,
    dynamic_bytes: int = 0,
    first: int = 0,
) -> bool:
    """Call `kernel(*arguments, [scratch,] low, high)` to cover `count` items from `first`.

    `cost` is the total, in points of an unweighted fit. `dynamic_bytes` is the scratch memory that
    is needed beyond the fixed regions. Return whether any call returned True.
    """
    call = kernel.run
    scratch = kernel.scratch

    def task(low: int, high: int) -> bool:
        if scratch is None:
            return call(*arguments, first + low, first + high)
        return scratch.call_with_buffer(call, arguments, first + low, first + high, dynamic_bytes)

    if parallel.is_one_task(cost):
        return bool(task(0, count))
    return any(parallel.run_parallel_range(task, count, cost, threads, grain))


def get_array_address(array: NDArray[Any]) -> int:
    """Return the address of an array's first element, ten times as fast as `array.ctypes.data`."""
    return _POINTER.from_address(id(array) + _DATA_OFFSET).value
