"""Calls from a kernel back into Python, which is how compiled code starts parallel work."""

import ctypes
import threading
from collections.abc import Callable

from . import parallel
from .memory import Address

_CALLBACK_TYPE = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)


def run_with_callback[R](
    run: Callable[[Address], R], callback: Callable[[int, int, int], None]
) -> R:
    """Return `run(address)`, where compiled code can call `callback` at that address.

    The compiled call returns 1 on success. After an exception or Ctrl-C it returns 0 without doing
    anything, so that the kernel can finish early, and the exception is then raised here.
    """
    errors: list[BaseException] = []
    is_cancelled = threading.Event()

    @_CALLBACK_TYPE
    def call_guarded(a: int, b: int, c: int) -> int:
        if is_cancelled.is_set():
            return 0
        try:
            callback(a, b, c)
        except BaseException as error:
            errors.append(error)
            is_cancelled.set()
            return 0
        return 1

    address = ctypes.cast(call_guarded, ctypes.c_void_p).value or 0
    result = parallel.run_interruptible(lambda: run(address), is_cancelled.set)
    if errors:
        raise errors[0]
    return result
