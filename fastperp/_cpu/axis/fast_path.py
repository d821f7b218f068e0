"""The fast path for one series in 1-D arrays, whose fit may cost less than validation."""

from collections.abc import Mapping

import numpy as np

from ..._core.points import SIGMA, UNWEIGHTED, WEIGHTS
from ..._core.solve import FitOptions
from ..._core.table import allocate_states
from ..._inputs.columns import get_fast_path_arrays
from ..._inputs.options import NAN_POLICIES
from ..._jit.launch import run_kernel
from ..._optional import ThirdParty
from ..chunks import CHUNK_SIZE, choose_chunk_size
from ..tables.kernels import fit_chunks
from .contiguous import fit_contiguous, reduce_contiguous_chunks

FAST_PATH_KEYWORDS = frozenset({"sigma", "weights", "where", "nan_policy", "threads"})

_FLOAT64 = np.dtype(np.float64)
_CONTIGUOUS = (8,)
_MAX_MASKED_COPY_SIZE = 2048  # up to this size, indexing by `where` is faster than the general path


def fit_contiguous_series(
    x: ThirdParty, y: ThirdParty, keywords: Mapping[str, ThirdParty], options: FitOptions
) -> tuple[float, ...] | None:
    """Return the fields of the `State` and the `Line`.

    None means that the inputs need the general path, which also reports any error.
    """
    w = x
    weighting = UNWEIGHTED
    omit = False
    where = threads = None
    for name, value in keywords.items():
        if value is None and name != "nan_policy":
            continue
        if name == "sigma" or name == "weights":
            if weighting != UNWEIGHTED:
                return None
            w = value
            weighting = SIGMA if name == "sigma" else WEIGHTS
        elif name == "nan_policy":
            if type(value) is not str or value not in NAN_POLICIES:
                return None
            omit = value == "omit"
        elif name == "threads":
            if type(value) is not int or value < 1:
                return None
            threads = value
        elif name == "where":
            where = value
    if not (
        type(x) is type(y) is type(w) is np.ndarray
        and x.dtype is y.dtype is w.dtype is _FLOAT64
        and x.strides == y.strides == w.strides == _CONTIGUOUS
    ):
        arrays = get_fast_path_arrays((x, y) if weighting == UNWEIGHTED else (x, y, w))
        if not arrays:
            return None
        x, y, w = arrays[0], arrays[1], arrays[-1]
    size = len(x)
    if not size == len(y) == len(w):
        return None
    if where is not None:
        is_in_range = type(where) is np.ndarray and where.dtype == bool and where.shape == x.shape
        if not is_in_range or size > _MAX_MASKED_COPY_SIZE:
            return None
        x, y, w = x[where], y[where], w[where]
    if size <= CHUNK_SIZE:
        fields = fit_contiguous.run(x, y, w, weighting, omit, options)
    else:
        chunk, count = choose_chunk_size(size, 1, CHUNK_SIZE)
        table = allocate_states(count)
        arguments = x, y, w, weighting, omit, chunk, table
        run_kernel(reduce_contiguous_chunks, *arguments, count=count, cost=size, threads=threads)
        fields = fit_chunks.run(table, options)
    return fields
