"""Scratch memory. Kernels cannot allocate, so each thread passes them a thread-local buffer."""

import threading
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import checks

Result = TypeVar("Result")

_CACHE_LINE = 64  # bytes
_MAX_RETAINED_BYTES = 1 << 22  # a thread keeps up to this many bytes from one call to the next
_CANARY_BYTES = 256 if checks.ENABLED else 0
_CANARY = 0xA5


class _Buffer(NamedTuple):
    bytes: NDArray[np.uint8]
    address: int


class _ThreadBuffer(threading.local):
    memory = _Buffer(np.empty(0, np.uint8), 0)


_thread_buffer = _ThreadBuffer()


def _align_to_cache_line(size: int) -> int:
    return -(-size // _CACHE_LINE) * _CACHE_LINE


def _get_buffer(size: int) -> _Buffer:
    """Return a buffer that is aligned to a cache line."""
    memory = _thread_buffer.memory
    if len(memory.bytes) < size:
        allocation = np.empty(size + _CACHE_LINE, np.uint8)
        start = allocation.ctypes.data
        memory = _Buffer(
            allocation[_align_to_cache_line(start) - start :], _align_to_cache_line(start)
        )
        if size <= _MAX_RETAINED_BYTES:
            _thread_buffer.memory = memory
    return memory


class ScratchLayout:
    """The plan of a kernel's scratch memory: named blocks, then a tail whose size a call gives.

    A plan that extends another starts with the other's blocks, so it can call its helpers.
    """

    def __init__(self, extends: "ScratchLayout | None" = None) -> None:
        self.dynamic_bytes: int = extends.dynamic_bytes if extends else 0  # the offset of the tail
        self._ends: dict[str, int] = dict(extends._ends) if extends else {}

    def reserve_region(self, name: str, size: int) -> int:
        """Reserve `size` bytes, and return their offset."""
        offset = self.dynamic_bytes
        self._ends[name] = offset + size
        self.dynamic_bytes = _align_to_cache_line(offset + size + _CANARY_BYTES)
        return offset

    def call_with_buffer(
        self,
        call: Callable[..., Result],
        arguments: tuple[object, ...],
        first: int,
        last: int,
        dynamic_bytes: int,
    ) -> Result:
        """Call a kernel on a range, with the address of this thread's memory."""
        memory = _get_buffer(self.dynamic_bytes + dynamic_bytes + _CANARY_BYTES)
        if not checks.ENABLED:
            return call(*arguments, memory.address, first, last)
        ends = self._ends | {"tail": self.dynamic_bytes + dynamic_bytes}
        for end in ends.values():
            memory.bytes[end : end + _CANARY_BYTES] = _CANARY
        result = call(*arguments, memory.address, first, last)
        for name, end in ends.items():
            if (memory.bytes[end : end + _CANARY_BYTES] != _CANARY).any():
                raise MemoryError(f"a kernel wrote past the end of the scratch block {name!r}")
        return result
