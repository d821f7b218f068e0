"""Running a kernel on numbers or arrays that broadcast together."""

from collections.abc import Sequence

import numpy as np

from ..._inputs.columns import Floats
from ..._jit.compiler import Kernel
from ..._jit.launch import run_kernel

_COST = 20


def map_elementwise(
    kernel: Kernel, inputs: Sequence[float | Floats], *options: bool, rows: int, threads: int | None
) -> list[float] | Floats:
    """Return the kernel's output rows: floats if all inputs are scalars, and otherwise arrays."""
    if not any(isinstance(values, np.ndarray) and values.ndim for values in inputs):
        out = np.empty((rows, 1))
        kernel.run(tuple(np.array(inputs, float).reshape(-1, 1)), *options, out, 0, 1)
        return out.ravel().tolist()
    shape = np.broadcast_shapes(*map(np.shape, inputs))
    flat = tuple(
        np.ascontiguousarray(
            values if np.size(values) == 1 else np.broadcast_to(values, shape), float
        )
        for values in inputs
    )
    out = np.empty((rows, *shape))
    count = out[0].size
    arguments = tuple(values.reshape(-1) for values in flat), *options, out.reshape(rows, count)
    run_kernel(kernel, *arguments, count=count, cost=_COST * count, threads=threads)
    return out
