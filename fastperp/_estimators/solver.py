"""Running an iterative estimator: short series side by side, and each long one on every thread."""

import ctypes
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._core.solve import FitOptions
from .._core.table import RECORD_ROWS, Table
from .._cpu.batch import SeriesBatch
from .._cpu.chunks import count_points, get_series_lengths, slice_series
from .._cpu.tiles.descriptor import InputDescriptor
from .._jit.callback import run_with_callback
from .._jit.compiler import Kernel
from .._jit.launch import run_kernel
from .._jit.memory import Address
from .passes import MAXIMUM_INDEX, PASS_CHUNK_SIZE, PASS_ROW_SIZE, SERIAL, ParallelSupport

_MIN_PARALLEL_LENGTH = 1 << 17
_PASS_COST = 4  # of one point


def reduce_initial_state(series: SeriesBatch) -> Table:
    return series.reduce()[:, 0]


class IterativeSolver(NamedTuple):
    fit: Kernel  # from `make_series_kernel`
    data_pass: Kernel  # from `make_parallel_pass`
    point_cost: float
    series_cost: float
    compute_initial: Callable[[SeriesBatch], Table] = reduce_initial_state


def split_by_length(source: InputDescriptor, min_length: int) -> tuple[list[range], list[int]]:
    """Return the ranges of series shorter than `min_length`, and the indices of the others."""
    if source.points < min_length:
        return [range(source.series)], []
    long = np.flatnonzero(get_series_lengths(source) >= min_length).tolist()
    bounds = zip([0, *(k + 1 for k in long)], [*long, source.series], strict=True)
    return [range(first, last) for first, last in bounds if first < last], long


def _run_parallel_pass(
    series: SeriesBatch, data_pass: Kernel, index: int, parameters: Address, out: Address
) -> None:
    source = series.describe()
    length = count_points(slice_series(source, index, index + 1))
    chunk_sums = np.zeros((-(-length // PASS_CHUNK_SIZE), PASS_ROW_SIZE))
    arguments = source, index, parameters, chunk_sums
    cost = length * _PASS_COST
    run_kernel(data_pass, *arguments, count=len(chunk_sums), cost=cost, threads=series.threads)
    with np.errstate(all="ignore"):
        sums = chunk_sums.sum(axis=0)
    sums[MAXIMUM_INDEX] = chunk_sums[:, MAXIMUM_INDEX].max()
    ctypes.memmove(out, sums.ctypes.data, sums.nbytes)


def _solve_long_series(
    series: SeriesBatch, index: int, solver: IterativeSolver, arguments: tuple[object, ...]
) -> None:
    initial_sums = np.ascontiguousarray(solver.compute_initial(series.slice(index, index + 1)))

    def run(callback: Address) -> None:
        support = ParallelSupport(callback, initial_sums.ctypes.data)
        run_kernel(solver.fit, *arguments, support, first=index, count=1, cost=0, threads=1)

    run_with_callback(run, functools.partial(_run_parallel_pass, series, solver.data_pass))


def solve_iteratively(
    series: SeriesBatch, solver: IterativeSolver, options: FitOptions, *settings: object
) -> Table:
    """Return a table of full results, with a column for each series."""
    source = series.describe()
    results = np.zeros((RECORD_ROWS, series.count))
    arguments = source, options, settings, results
    short_ranges, long = split_by_length(source, _MIN_PARALLEL_LENGTH)
    for indices in short_ranges:
        short = slice_series(source, indices.start, indices.stop) if long else source
        needs_validation = run_kernel(
            solver.fit,
            *arguments,
            SERIAL,
            first=indices.start,
            count=len(indices),
            cost=solver.point_cost * count_points(short) + solver.series_cost * len(indices),
            threads=series.threads,
        )
        series.validator.validate_if(needs_validation)
    for index in long:
        _solve_long_series(series, index, solver, arguments)
    return results
