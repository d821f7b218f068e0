"""What some estimators attach to their fits: the points' weights, or the points themselves."""

from __future__ import annotations

import dataclasses
import math
from typing import NamedTuple, Protocol

import numpy as np

from .._core.table import Table
from .._inputs.columns import Array, Ints
from .._inputs.points import Shape
from .._optional import ThirdParty

_MAX_CACHED_RESULTS = 4


class PointWeights(NamedTuple):
    """A robust fit's weights, shaped like the input."""

    values: Array
    series_indices: Array | None  # of each point, for groups and offsets
    axes: Shape  # that were fitted

    def select(self, indices: Ints, shape: Shape, new_axes: Shape) -> Array:
        """Return the weights of the fits with these flat indices in an array of `shape`."""
        if self.series_indices is not None:
            return self.values[np.isin(self.series_indices, indices)]
        trailing = range(-len(self.axes), 0)
        weights = np.moveaxis(self.values, self.axes, trailing)[np.unravel_index(indices, shape)]
        return np.moveaxis(weights, trailing, new_axes)


class RetainedInput(Protocol):
    """A copy of the points of a rank fit."""

    def run(self, task: str, **parameters: float) -> Table:
        """Return the table of "fit", or of a task of `RankInference`, in the result's shape."""

    def swap(self) -> RetainedInput:
        """Return the same input with x and y exchanged."""


@dataclasses.dataclass(frozen=True, slots=True)
class Attachments:
    """They describe all the fits of a call, and `indices` selects among those."""

    shape: Shape
    point_weights: PointWeights | None = None
    retained: RetainedInput | None = None
    indices: Ints | None = None
    cache: dict[object, Array] = dataclasses.field(default_factory=dict)

    def select(self, index: ThirdParty) -> Attachments:
        if "indices" not in self.cache:
            self.cache["indices"] = np.arange(math.prod(self.shape)).reshape(self.shape)
        indices = self.cache["indices"] if self.indices is None else self.indices
        return dataclasses.replace(self, indices=np.asarray(indices[index]))

    def swap(self) -> Attachments:
        assert self.retained is not None
        return dataclasses.replace(self, retained=self.retained.swap(), cache={})

    def get_point_weights(self, axes: Shape) -> Array | None:
        if self.point_weights is None or self.indices is None:
            return self.point_weights and self.point_weights.values
        return self.point_weights.select(self.indices, self.shape, axes)

    def run(self, task: str, **parameters: float) -> Table:
        """Return the table of a task of the retained input, for the selected fits."""
        assert self.retained is not None
        key = task, *parameters.values()
        table = self.cache.get(key)
        if table is None:
            table = self.retained.run(task, **parameters)
            if len(self.cache) < _MAX_CACHED_RESULTS:
                self.cache[key] = table
        return table if self.indices is None else table.reshape(len(table), -1)[:, self.indices]
