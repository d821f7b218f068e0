"""Every kernel compiles to PTX, which needs no GPU."""

import numpy as np
import pytest

from fastperp._core.solve import DEFAULT_OPTIONS
from fastperp._cuda import threads
from fastperp._cuda.accumulate import Offsets, Variant

pytest.importorskip("numba_cuda_mlir.cuda")
ZEROS = Offsets(0, 0, 0, 0)
OUTPUT = threads.Output(0, 0, 0)
DIMENSIONS = [threads.Dimension(1, ZEROS, 0)] * 3
REDUCE_JOB = threads.ReduceJob(
    threads.Series(ZEROS, ZEROS, *[0] * 6), *DIMENSIONS, OUTPUT, DEFAULT_OPTIONS
)


@pytest.mark.parametrize(
    ("run_thread", "job"),
    [
        (threads.reduce_points, REDUCE_JOB),
        (threads.merge_parts, threads.MergeJob(0, 0, 0, 0, OUTPUT, DEFAULT_OPTIONS)),
    ],
    ids=["reduce", "merge"],
)
def test_kernels_compile_through_ptx_to_a_cubin(run_thread, job):
    from fastperp._cuda.compiler import KERNEL_NAME, compile_kernel

    every_row = (1 << len(threads.ROW_NAMES)) - 1
    cubin = compile_kernel(run_thread, Variant(8, 4, 8, 2, 1, 1, every_row), job, (9, 0))
    assert cubin.startswith(b"\x7fELF")
    assert f".text.{KERNEL_NAME}".encode() in cubin


def test_dlpack_strides_count_elements():
    views = pytest.importorskip("cuda.core.utils").StridedMemoryView
    values = np.zeros((4, 6), "f4")[::-1, ::2]
    view = views.from_dlpack(values, stream_ptr=-1)
    assert (view.ptr, view.shape, view.strides) == (values.ctypes.data, (4, 3), (-6, 2))
