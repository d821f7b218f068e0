"""The checked mode, for debugging kernels. Set FASTPERP_CHECKED=1 to enable it.

Each call's arguments are then checked against the declared types, and a canary follows each region
of scratch memory.
"""

import os
from collections.abc import Callable
from typing import Any

import numba
from numba.core.registry import cpu_target

ENABLED = os.environ.get("FASTPERP_CHECKED") == "1"


def _is_compatible(actual: numba.types.Type, declared: numba.types.Type) -> bool:
    if isinstance(actual, numba.types.BaseTuple) and isinstance(declared, numba.types.BaseTuple):
        return len(actual) == len(declared) and all(map(_is_compatible, actual, declared))
    if isinstance(actual, numba.types.Array):
        aligned = numba.types.Array(actual.dtype, actual.ndim, actual.layout, not actual.mutable)
        return cpu_target.typing_context.can_convert(aligned, declared) is not None
    return bool(actual == declared)


def add_type_checks(
    call: Callable[..., Any], signature: tuple[numba.types.Type, ...]
) -> Callable[..., Any]:
    """Wrap a kernel's entry point, to raise TypeError where it would otherwise misread memory."""

    def call_checked(*arguments: object) -> Any:
        for position, (value, declared) in enumerate(zip(arguments, signature, strict=True)):
            actual = numba.typeof(value)
            if not _is_compatible(actual, declared):
                raise TypeError(f"argument {position} of a kernel is {actual}, not {declared}")
        return call(*arguments)

    return call_checked
