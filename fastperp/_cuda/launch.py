"""Launching kernels with cuda.core, since the compiler's launcher infers types at every call."""

import importlib.metadata
import math
import threading
from collections.abc import Callable, Sequence

from cuda import core
from numba_cuda_mlir import cuda

from .._jit.cache import read_payload, write_payload
from .._jit.digest import compute_digest
from .._optional import ThirdParty
from .accumulate import Variant
from .compiler import BLOCK_SIZE, KERNEL_NAME, compile_kernel

_kernels: dict[tuple[object, ...], ThirdParty] = {}
_compiler_lock = threading.Lock()


def _flatten(record: Sequence[object]) -> list[object]:
    scalars = []
    for value in record:
        scalars += _flatten(value) if isinstance(value, tuple) else [value]
    return scalars


def _load_kernel(
    run_thread: Callable[..., None], variant: Variant, job: Sequence[object], device_index: int
) -> ThirdParty:
    """Load a kernel from the disk cache, or else compile and store it."""
    capability = tuple(core.Device(device_index).compute_capability)
    version = importlib.metadata.version("numba-cuda-mlir")
    details = repr((variant, [type(value) for value in _flatten(job)], capability, version))
    name = f"{run_thread.__name__}-{compute_digest([__name__, run_thread.__module__], details)}"
    cubin = read_payload(name)
    if cubin is None:
        cubin = compile_kernel(run_thread, variant, job, capability)
        write_payload(name, cubin)
    return core.ObjectCode.from_cubin(cubin).get_kernel(KERNEL_NAME)


def launch_kernel(
    run_thread: Callable[..., None],
    variant: Variant,
    thread_count: int,
    job: Sequence[object],
    device_index: int,
    stream_handle: int,
) -> ThirdParty:
    """Enqueue a kernel, and return its stream."""
    scalars = _flatten(job)
    key = run_thread, variant, device_index, *map(type, scalars)
    with cuda.gpus[device_index]:
        with _compiler_lock:
            if key not in _kernels:
                _kernels[key] = _load_kernel(run_thread, variant, job, device_index)
        stream = core.Stream.from_handle(stream_handle)
        config = core.LaunchConfig(grid=math.ceil(thread_count / BLOCK_SIZE), block=BLOCK_SIZE)
        core.launch(stream, config, _kernels[key], thread_count, *scalars)
    return stream
