"""Tail probabilities and quantiles from SciPy, which is imported on first use."""

import functools
from collections.abc import Callable

import numpy as np

from ..._backend import FieldValue
from ..._jit import parallel
from .student import interpolate_p_values

_SCIPY_COST = 300  # of one value
_CHUNK_SIZE = 1 << 11
_MIN_VALUES_PER_DOF = 200  # below this, interpolation costs more than it saves


def _map_in_parallel(
    function: Callable[..., FieldValue], dof: FieldValue, values: FieldValue, threads: int | None
) -> FieldValue:
    if np.size(values) <= _CHUNK_SIZE and np.size(dof) <= _CHUNK_SIZE:
        return function(dof, values)
    dof, values = np.broadcast_arrays(dof, values)
    flat_dof, flat = dof.reshape(-1), values.reshape(-1)
    out = np.empty(flat.shape)
    parallel.map_parallel(
        lambda chunk: function(flat_dof[chunk], flat[chunk], out[chunk]),
        parallel.split_range(len(out), _CHUNK_SIZE),
        _SCIPY_COST * len(out),
        threads,
    )
    return out.reshape(values.shape)


def compute_p_value(
    t: FieldValue, dof: FieldValue, is_integer: bool, threads: int | None
) -> FieldValue:
    """Return the two-sided p-value of Student's t. `dof` may be inf, unless it `is_integer`."""
    if is_integer and np.size(t) > _CHUNK_SIZE:
        min_dof, max_dof = max(int(np.min(dof)), 1), max(int(np.max(dof)), 1)
        if (max_dof - min_dof + 1) * _MIN_VALUES_PER_DOF <= t.size:
            dof = np.ascontiguousarray(np.broadcast_to(dof, t.shape), np.float64)
            return interpolate_p_values(np.ascontiguousarray(t), dof, min_dof, max_dof, threads)
    from scipy import special

    return 2 * _map_in_parallel(special.stdtr, dof, -abs(t), threads)


def compute_chi2_tail(chi2: FieldValue, dof: FieldValue, threads: int | None) -> FieldValue:
    from scipy import special

    return _map_in_parallel(special.chdtrc, dof, chi2, threads)


@functools.lru_cache(maxsize=256)
def _compute_one_quantile(dof: float, tail: float) -> float:
    from scipy import special

    return -float(special.stdtrit(dof, tail))


def compute_t_quantile(level: float, dof: FieldValue, threads: int | None) -> FieldValue:
    """Return the two-sided critical value of Student's t. `dof` may be inf."""
    tail = (1 - level) / 2
    if not isinstance(dof, np.ndarray):
        return _compute_one_quantile(dof, tail)
    from scipy import special

    if dof.dtype.kind == "f" or not dof.size or dof.max() - dof.min() > dof.size:
        return -_map_in_parallel(special.stdtrit, dof, np.broadcast_to(tail, dof.shape), threads)
    min_dof = dof.min()  # counts repeat, so compute each one once
    return (-special.stdtrit(np.arange(min_dof, dof.max() + 1), tail))[dof - min_dof]
