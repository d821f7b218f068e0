"""Two-sided p-values of Student's t, interpolated from SciPy for each distinct dof.

With ν degrees of freedom, p = (1 + t²/ν)**(-ν/2) * h, where h is smooth and bounded in the variable
t/(t + 4). A Chebyshev series of h reproduces SciPy to a relative error of 1e-11, in the tails too.
"""

import functools
import math
from math import nan

import numpy as np

from ..._core.elementary import exp2, log2
from ..._core.primitives import FloatOrVector, reduce_any, select, select_min
from ..._core.table import Table
from ..._inputs.columns import Floats
from ..._jit.compiler import FLOAT, FLOATS, INT, jit_inline, kernel, make_readonly_type
from ..._jit.memory import (
    FLOAT64_BYTES,
    VECTOR_BYTES,
    Address,
    allocate_on_stack,
    get_address,
    load,
    load_masked,
    store,
    store_masked,
    transpose_block,
)
from ..._jit.simd import LANE_COUNT, broadcast_scalar, extract_lane, make_prefix_mask
from ..tables.driver import run_over_states
from ..tables.storage import TABLE

_TERM_COUNT = 40  # a multiple of LANE_COUNT
_KNEE = 4.0  # the t that maps to the middle of the unit interval
_MIN_LOG_P = -690.0  # beyond this the series is held constant, as p is about to underflow
_MAX_T = 1e100
_LOG2_E = 1.0 / math.log(2.0)
_ROW_BYTES = (_TERM_COUNT + LANE_COUNT) * FLOAT64_BYTES  # the terms, then the variable's maximum
_ROW_SIZE = _ROW_BYTES // FLOAT64_BYTES
_BLOCK_SIZE = _ROW_SIZE * LANE_COUNT


@functools.lru_cache(maxsize=4096)
def _fit_series(dof: int) -> Floats:
    from scipy import fft, special

    max_t = math.sqrt(dof * math.expm1(min(-2.0 * _MIN_LOG_P / dof, 2.0 * math.log(_MAX_T))))
    max_u = max_t / (max_t + _KNEE)
    u = 0.5 * max_u * (1.0 + np.cos(np.pi * (np.arange(_TERM_COUNT) + 0.5) / _TERM_COUNT))
    t = _KNEE * u / (1.0 - u)
    h = 2.0 * special.stdtr(dof, -t) * np.exp(0.5 * dof * np.log1p(t * t / dof))
    row = np.full(_ROW_SIZE, max_u)
    row[:_TERM_COUNT] = fft.dct(h) / _TERM_COUNT
    return row


@jit_inline
def _gather_terms(series: Table, dof: FloatOrVector, min_dof: int, terms: Address) -> None:
    """Write the series of each lane's `dof` to `terms`, with one vector for each term."""
    rows = allocate_on_stack(_BLOCK_SIZE)
    for lane in range(LANE_COUNT):
        row = get_address(series) + max(int(extract_lane(dof, lane)) - min_dof, 0) * _ROW_BYTES
        for offset in range(0, _ROW_BYTES, VECTOR_BYTES):
            store(rows + lane * _ROW_BYTES + offset, load(dof, row + offset))
    for offset in range(0, _ROW_BYTES, VECTOR_BYTES):
        transpose_block(rows + offset, _ROW_BYTES, terms + offset * LANE_COUNT, VECTOR_BYTES)


@jit_inline
def _evaluate_p(t: FloatOrVector, dof: FloatOrVector, terms: Address) -> FloatOrVector:
    u = 1.0 - _KNEE / (t + _KNEE)
    z = select_min(1.0, 2.0 * u / load(t, terms + _TERM_COUNT * VECTOR_BYTES) - 1.0)
    # Two Clenshaw recurrences in T2(z), for the even and the odd terms, halve the latency.
    doubled = 4.0 * z * z - 2.0
    even = previous_even = odd = previous_odd = broadcast_scalar(0.0)
    for k in range(_TERM_COUNT - 2, -1, -2):
        term = terms + k * VECTOR_BYTES
        even, previous_even = doubled * even + (load(t, term) - previous_even), even
        odd, previous_odd = doubled * odd + (load(t, term + VECTOR_BYTES) - previous_odd), odd
    h = even - 0.5 * (doubled * previous_even + load(t, terms)) + z * (odd - previous_odd)

    ratio = select_min(_MAX_T, t) * select_min(_MAX_T, t) / dof
    base = 1.0 + ratio
    log_base = log2(base) + (ratio - (base - 1.0)) / base * _LOG2_E
    p = exp2(-0.5 * dof * log_base) * h
    # Beyond _MAX_T, p is proportional to 1/t for one degree of freedom, and negligible for more.
    p *= select(
        t > _MAX_T,
        select(dof == 1.0, _MAX_T / t, select(dof == 2.0, _MAX_T / t * (_MAX_T / t), 0.0)),
        1.0,
    )
    return select((dof > 0.0) & (t == t), select(t == 0.0, 1.0, select_min(p, 1.0)), nan)


@kernel(make_readonly_type(FLOAT), make_readonly_type(FLOAT), TABLE, INT, FLOATS, INT, INT)
def write_p_values(
    t: Floats, dofs: Floats, series: Table, min_dof: int, out: Floats, first: int, last: int
) -> None:
    """Row k of `series` is for `min_dof + k` degrees of freedom."""
    terms = allocate_on_stack(_BLOCK_SIZE)
    gathered = broadcast_scalar(nan)
    for k in range(first, last, LANE_COUNT):
        mask = make_prefix_mask(last - k)
        offset = k * FLOAT64_BYTES
        dof = load_masked(gathered, get_address(dofs) + offset, mask)
        if reduce_any(dof != gathered):
            _gather_terms(series, dof, min_dof, terms)
            gathered = dof
        statistic = abs(load_masked(dof, get_address(t) + offset, mask))
        store_masked(get_address(out) + offset, _evaluate_p(statistic, dof, terms), mask)


def interpolate_p_values(
    t: Floats, dof: Floats, min_dof: int, max_dof: int, threads: int | None
) -> Floats:
    """Return p-values. `t` and `dof` are contiguous, and `dof` holds integers up to `max_dof`."""
    series = np.array([_fit_series(value) for value in range(min_dof, max_dof + 1)])
    out = np.empty(t.shape)
    arguments = t.reshape(-1), dof.reshape(-1), series, min_dof, out.reshape(-1)
    run_over_states(write_p_values, *arguments, count=out.size, threads=threads)
    return out
