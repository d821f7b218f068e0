"""`warm_up`, which compiles everything ahead of its use."""

import contextlib
import importlib.util
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator

from .._cpu.tiles.casts import declare_cast_kernels
from .._jit.compiler import KERNELS, Kernel
from .._jit.parallel import count_usable_threads

_MAX_PROCESSES = 8  # each takes several hundred megabytes
_MIN_KERNELS_PER_PROCESS = 8


def _list_kernels(start_fraction: float) -> list[Kernel]:
    """Return every kernel, in a cycle that is the same in each process."""
    declare_cast_kernels()
    kernels = sorted(KERNELS, key=lambda kernel: (kernel.function.__module__, kernel.variant))
    start = int(start_fraction * len(kernels))
    return kernels[start:] + kernels[:start]


def compile_uncached(start_fraction: float) -> None:
    """Do the work of a helper process, which shares only the disk cache with its parent."""
    for kernel in _list_kernels(start_fraction):
        if not kernel.is_cached():
            kernel.compile_or_load()


@contextlib.contextmanager
def _run_helper(start_fraction: float) -> Iterator[None]:
    code = f"from {__name__} import compile_uncached; compile_uncached({start_fraction})"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment) as process:
        try:
            yield
        finally:
            process.terminate()


def _add_progress_bar(kernels: list[Kernel]) -> Iterable[Kernel]:
    if importlib.util.find_spec("tqdm") is None:
        return kernels
    from tqdm import tqdm

    return tqdm(kernels, desc="fastperp: compiling", unit="kernel", disable=None, leave=False)


def warm_up() -> None:
    """Compile every kernel, for every accepted dtype, so that no later call compiles.

    It uses a process for each core, up to eight. The machine code goes into the disk cache, where
    other processes find it, even if it becomes read-only. On a terminal this shows a progress bar,
    if tqdm is installed (``pip install 'fastperp[progress]'``).
    """
    kernels = _list_kernels(0.0)
    useful_count = sum(not kernel.is_cached() for kernel in kernels) // _MIN_KERNELS_PER_PROCESS
    process_count = min(useful_count, count_usable_threads(), _MAX_PROCESSES)
    is_interpreter = sys.executable and not hasattr(sys, "frozen")
    with contextlib.ExitStack() as helpers:
        for index in range(1, process_count if is_interpreter else 1):
            helpers.enter_context(_run_helper(index / process_count))
        for kernel in _add_progress_bar(kernels):
            kernel.compile_or_load()
