"""A fit for each key and series, where the keys lie along the fitted axis."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..._core.table import Table
from ..._inputs.columns import Array, Ints
from ..._inputs.groups import Groups
from ..._inputs.points import Points, expand_array, mask_points
from ..._inputs.validation import Validator
from ..axis.driver import AxisBatch
from ..batch import SeriesBatch
from ..tables.driver import STATES_REQUEST, Request
from ..tiles.layout import make_points_layout
from .runs import expand_runs


def _make_selector(indices: Ints) -> Ints | slice:
    """Return a slice if the indices are evenly spaced, as months are, so that nothing is copied."""
    steps = np.diff(indices)
    if len(steps) and (steps == steps[0]).all():
        return slice(indices[0], indices[-1] + 1, steps[0])
    return indices


def _select_points(points: Points, indices: Ints) -> Points:
    [axis] = points.axes
    selector = (slice(None),) * axis + (_make_selector(indices),)

    def select_along_axis(values: Array) -> Array:
        return values if values.shape[axis] != points.shape[axis] else values[selector]

    columns = {
        name: column._replace(
            values=select_along_axis(column.values),
            mask=None if column.mask is None else select_along_axis(column.mask),
        )
        for name, column in points.columns.items()
    }
    shape = (*points.shape[:axis], len(indices), *points.shape[axis + 1 :])
    return points._replace(columns=columns, shape=shape)


class KeyedAxisBatch(SeriesBatch):
    """The series of each key make an `AxisBatch`, which exists only while `apply` works on it."""

    def __init__(self, points: Points, groups: Groups) -> None:
        [axis] = points.axes
        codes = np.subtract(groups.codes, groups.low, dtype=np.int64, casting="unsafe")
        if groups.bounds is not None:
            codes = expand_runs(groups.bounds, len(codes), np.arange(len(groups.bounds)))
        order = np.argsort(codes, kind="stable")
        order = order[codes[order] >= 0]
        used, starts = np.unique(codes[order], return_index=True)
        self.keys = groups.group_keys.at(used)
        self._indices = np.split(order, starts[1:]) if len(used) else []
        self._points = points
        self._shape = (len(used), *points.shape[:axis], *points.shape[axis + 1 :])
        # Points without a key are not validated.
        is_unkeyed = expand_array(codes < 0, len(points.shape), points.axes)
        super().__init__(math.prod(self._shape), Validator(mask_points(points, is_unkeyed)))

    def reduce(self, request: Request = STATES_REQUEST) -> Table:
        return self.apply(lambda part: part.reduce(request))

    def slice(self, first: int, last: int) -> SeriesBatch:
        raise NotImplementedError

    def _make_batch(self, indices: Ints) -> AxisBatch:
        return AxisBatch(make_points_layout(_select_points(self._points, indices)), self.validator)

    def apply(self, function: Callable[[SeriesBatch], Table]) -> Table:
        tables = []
        for indices in self._indices or [np.empty(0, np.int64)]:
            batch = self._make_batch(indices)
            tables.append(batch.reshape_result(function(batch)))
        return np.stack(tables, axis=1)[:, : len(self._indices)]
