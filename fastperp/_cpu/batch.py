"""`SeriesBatch`: the series of one call, in any partitioning, as the estimators see them."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence

import numpy as np

from .._core.table import Table
from .._inputs.columns import Array, Floats
from .._inputs.keys import GroupKeys
from .._inputs.validation import Validator
from .._jit import parallel
from .tables.driver import STATES_REQUEST, Request
from .tiles.descriptor import InputDescriptor

# With `fields`, this many fits are computed at a time, which takes a few MiB for each thread.
_BATCH_SIZE = 1 << 14
_MIN_PARALLEL_BATCHES = 4
_FIT_COST = 300


class SeriesBatch(abc.ABC):
    """`count` sets of points, each of which gets a fit."""

    keys: GroupKeys | None = None

    def __init__(self, count: int, validator: Validator) -> None:
        self.count = count
        self.validator = validator
        self.threads = validator.points.input_options.threads

    @abc.abstractmethod
    def reduce(self, request: Request = STATES_REQUEST) -> Table:
        """Return a column for each series, from one pass over the points."""

    @abc.abstractmethod
    def slice(self, first: int, last: int) -> SeriesBatch:
        """Return a range of the series. Only the whole batch can reshape results."""

    def describe(self) -> InputDescriptor:
        """Return the points of each series. The batch must have been made for several passes."""
        raise NotImplementedError

    def apply(self, function: Callable[[SeriesBatch], Table]) -> Table:
        """Return `function(self)`. A batch that consists of several calls it for each of them."""
        return function(self)

    def reshape_result(self, flat: Array) -> Array:
        """Replace the last dimension, which indexes the series, with the shape of the result."""
        return flat

    def restore_point_order(self, flat: Array) -> tuple[Array, Array | None]:
        """Reshape a value for each point like the input. For groups, add each point's series."""
        raise NotImplementedError


def map_in_batches(
    series: SeriesBatch,
    compute_rows: Callable[[SeriesBatch], Sequence[Floats]],
    row_count: int,
    is_cheap: bool = True,
) -> Table:
    """Return a table of `compute_rows`, whose temporary memory does not grow with the series count.

    If a batch `is_cheap`, each thread takes whole batches. Otherwise the threads share each one.
    """
    table = np.empty((row_count, series.count))
    batches = parallel.split_range(series.count, _BATCH_SIZE)
    is_parallel = is_cheap and len(batches) >= _MIN_PARALLEL_BATCHES

    def compute_batch(batch: slice) -> None:
        part = series.slice(batch.start, batch.stop)
        part.threads = 1 if is_parallel else series.threads
        for row, values in zip(table, compute_rows(part), strict=True):
            row[batch] = values

    threads = series.threads if is_parallel else 1
    parallel.map_parallel(compute_batch, batches, _FIT_COST * series.count, threads)
    return table
