"""Compiler options, the decorators for helpers, and `Kernel`."""

import functools
import logging
import os
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from .._core.decorators import PORTABLE_FUNCTIONS
from .._core.solve import FitOptions
from . import cache, checks, records, simd  # noqa: F401  (these two implement the primitives)
from .digest import compute_digest
from .lowering import Pipeline
from .scratch import ScratchLayout

type Signature = tuple[numba.types.Type, ...]

INT = numba.types.int64
BOOL = numba.types.boolean
FLOAT = numba.types.float64
INTS = INT[::1]
FLOATS = FLOAT[::1]

# Every flag is explicit, because a callee inherits unset flags from its first caller. The only
# fast-math flag allows fusing a*b + c. Without numba's runtime, compiled code cannot allocate.
JIT_OPTIONS = {
    "fastmath": {"contract"},
    "error_model": "numpy",
    "boundscheck": False,
    "_nrt": False,
    "pipeline_class": Pipeline,
}
HELPER_OPTIONS = JIT_OPTIONS | {"no_cfunc_wrapper": True}

KERNELS: list["Kernel"] = []  # every declared kernel

_LOG = logging.getLogger("fastperp")

# A forked child would inherit the compiler lock from a thread that it does not have.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def jit_function[F: Callable[..., object]](function: F) -> F:
    """Declare a helper that compiled code calls."""
    return register_jitable(forceinline=False, **HELPER_OPTIONS)(function)


def jit_inline[F: Callable[..., object]](function: F) -> F:
    """Declare a helper that is inlined, and so specialized for each caller's constants."""
    return register_jitable(forceinline=True, **HELPER_OPTIONS)(function)


for _function, _is_inlined in PORTABLE_FUNCTIONS.items():
    (jit_inline if _is_inlined else jit_function)(_function)


def make_readonly_type(dtype: numba.types.Type, rank: int = 1) -> numba.types.Type:
    """Return the type of a contiguous array that a kernel only reads."""
    return numba.types.Array(dtype, rank, "C", readonly=True)


def make_tuple_type(element_types: Signature) -> numba.types.Type:
    return numba.types.BaseTuple.from_types(element_types)


def make_record_type(record: type, **fields: numba.types.Type) -> numba.types.Type:
    """Return the type of a NamedTuple, from the type of each field."""
    field_types = [fields[name] for name in vars(record)["_fields"]]
    return numba.types.BaseTuple.from_types(field_types, record)


FIT_OPTIONS = make_record_type(
    FitOptions,
    method=INT,
    sigma_ratio=FLOAT,
    through_origin=BOOL,
    linearized=BOOL,
    absolute_sigma=BOOL,
    min_points=FLOAT,
)


class Kernel:
    """A function that Python calls as `kernel.run(...)`. It is compiled on first use.

    The call skips numba's dispatcher, so the arguments must have exactly the declared types. A
    kernel with a `scratch` layout takes the address of that memory. `variant` distinguishes the
    closures of one function, and `cache_dependencies` lists the functions that a closure captures.
    """

    def __init__(
        self,
        function: Callable[..., object],
        signature: Signature,
        scratch: ScratchLayout | None = None,
        variant: str = "",
        cache_dependencies: tuple[Callable[..., object], ...] = (),
    ) -> None:
        self.function = function
        self.signature = signature
        self.scratch = scratch
        self.variant = variant
        self._cache_dependencies = cache_dependencies
        self._result: cache.CompileResult | None = None
        KERNELS.append(self)

    def _make_unique_name(self) -> str:
        """Return a name that changes whenever the machine code would."""
        modules = [function.__module__ for function in (self.function, *self._cache_dependencies)]
        versions = numba.__version__, sys.version_info[:2], sys.modules["fastperp"].__version__
        details = self.variant, cache.describe_processor(), versions, checks.ENABLED
        return f"{self.function.__name__}_{compute_digest(modules, repr(details))}"

    def _compile(self, name: str) -> cache.CompileResult:
        """Compile under `name`, so that symbols from different processes cannot collide."""
        _LOG.info("compiling %s, which is not in the cache", self.function.__name__)
        original = self.function
        renamed = FunctionType(
            original.__code__, original.__globals__, closure=original.__closure__
        )
        renamed.__qualname__ = name
        [result] = numba.njit(self.signature, nogil=True, **JIT_OPTIONS)(renamed).overloads.values()
        cache.save_result(name, result)
        return result

    def is_cached(self) -> bool:
        return self._result is not None or cache.read_payload(self._make_unique_name()) is not None

    def compile_or_load(self) -> cache.CompileResult:
        """Return the machine code, from the disk cache if it is there."""
        if numba.config.DISABLE_JIT:
            raise RuntimeError("fastperp requires numba's compiler: unset NUMBA_DISABLE_JIT")
        with global_compiler_lock:
            if self._result is None:
                name = self._make_unique_name()
                self._result = cache.load_result(name) or self._compile(name)
            return self._result

    def get_machine_address(self) -> int:
        """Return the address that other kernels call, with the C calling convention."""
        result = self.compile_or_load()
        return int(result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name))

    @functools.cached_property
    def run(self) -> Callable[..., Any]:
        call = self.compile_or_load().entry_point
        return checks.add_type_checks(call, self.signature) if checks.ENABLED else call


def kernel(
    *signature: numba.types.Type, scratch: ScratchLayout | None = None
) -> Callable[[Callable[..., object]], Kernel]:
    """Declare a `Kernel` with these argument types."""
    return lambda function: Kernel(function, signature, scratch)
