"""Windows across chunks. Each chunk is fitted together with the points that its windows reach.

A chain of tasks passes that overlap from chunk to chunk, so its size may depend on the data.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._backend import ResultKind, get_state_kind
from ..._core.table import STATE, Table, decode_table
from ..._inputs.arguments import Arguments, ValidatedData
from ..._inputs.columns import Floats, Ints, convert_to_floats
from ..._inputs.containers import convert_to_arrow
from ..._inputs.metadata import Metadata
from ..._inputs.points import Shape
from ..._inputs.windows import WindowSpec
from ..._optional import ThirdParty, get_library, import_optional
from ..._pipeline import validate
from ..._result.lazy import delay
from .chunks import ChunkGrid, ChunkTask, Inputs, get_corner, run_chunk

_OVERLAP_HALFLIVES = 110  # older points weigh less than 2**-110, and change no digit
_ANCHOR_POINTS = 3  # across a gap, the last few valid points still determine the line


class Segment(NamedTuple):
    """Consecutive points.

    For exponential weights, each also counts the points dropped before it.
    """

    inputs: Inputs
    counts: Floats | None = None  # of valid and of invalid points, along the second axis


def _concatenate_values(parts: Sequence[ThirdParty], axis: int) -> ThirdParty:
    library = get_library(parts[0])
    if library == "pandas" and hasattr(parts[0], "iloc"):
        return import_optional("pandas", "pandas").concat(parts)
    if library:
        pyarrow = import_optional("pyarrow", "arrow")
        return pyarrow.chunked_array(
            [chunk for part in parts for chunk in convert_to_arrow(part).chunks]
        )
    return (np.ma if any(map(np.ma.isMaskedArray, parts)) else np).concatenate(parts, axis)


def _take_values(value: ThirdParty, indices: Ints, axis: int) -> ThirdParty:
    if isinstance(value, np.ndarray):
        return value.take(indices, axis)
    return value.take(indices) if hasattr(value, "take") else value.gather(indices)


class WindowOverlap(NamedTuple):
    """The overlap logic of one call. `constant` names the inputs that do not vary along `axis`."""

    arguments: Arguments
    axis: int
    constant: frozenset[str]

    def _join(self, segments: Sequence[Segment | None]) -> Segment:
        present = [segment for segment in segments if segment is not None]
        inputs = {
            name: value
            if name in self.constant
            else _concatenate_values([part.inputs[name] for part in present], self.axis)
            for name, value in present[0].inputs.items()
        }
        counts = [segment.counts for segment in present if segment.counts is not None]
        return Segment(inputs, np.concatenate(counts, axis=1) if counts else None)

    def _validate(self, inputs: Inputs) -> ValidatedData:
        return validate(self.arguments._replace(inputs=inputs | self.arguments.inputs))

    def count_points(self, inputs: Inputs) -> Segment:
        """Return a chunk as a segment."""
        if get_state_kind(self.arguments.window) == ResultKind.STATES:
            return Segment(inputs)
        points = self._validate(inputs).points
        is_used, is_finite = np.ones(points.shape, bool), np.ones(points.shape, bool)
        for name, column in points.columns.items():
            is_finite &= np.isfinite(convert_to_floats(column.values))
            is_used &= True if column.mask is None else ~column.mask
            is_used &= column.values != 0 if name in ("where", "weights") else True
        is_invalid = is_used & ~is_finite & (points.input_options.nan_policy != "omit")
        return Segment(
            inputs,
            np.moveaxis(np.array([is_used & is_finite, is_invalid], float), self.axis + 1, 1),
        )

    def _split_by_key(self, data: ValidatedData) -> list[Ints]:
        """Return the indices of each key's points."""
        if data.groups is None:
            return [np.arange(data.points.shape[self.axis])]
        order = np.argsort(data.groups.codes, kind="stable")
        order = (
            order[data.groups.codes[order] >= data.groups.low] if data.groups.has_missing else order
        )
        codes = data.groups.codes[order]
        return np.split(order, np.flatnonzero(codes[1:] != codes[:-1]) + 1)

    def _count_reached(
        self, window: WindowSpec, indices: Ints, counts: Floats | None, is_tail: bool
    ) -> int:
        """Return how many points of one key, from its end or start, other chunks' windows reach."""
        positions = (
            np.arange(len(indices)) if window.positions is None else window.positions[indices]
        )
        distances = (
            positions[-1] - positions[::-1] if is_tail else positions - positions[0]
        ).astype(float)
        if window.window_offsets is not None:
            offsets = window.window_offsets
            reach = max(offsets.preceding, offsets.float_preceding) + offsets.max_tolerance
            return int(np.count_nonzero(distances <= reach))
        assert counts is not None
        assert window.halflife is not None
        later_counts = counts[0, indices[::-1]].cumsum(axis=0).reshape(len(indices), -1)
        depth = (later_counts < np.minimum(later_counts[-1], _ANCHOR_POINTS)).sum(axis=0).max()
        return int(
            np.count_nonzero(distances <= distances[depth] + _OVERLAP_HALFLIVES * window.halflife)
        )

    def pass_on(self, overlap: Segment | None, segment: Segment, is_tail: bool) -> Segment:
        """Return the overlap for the next chunk or, unless `is_tail`, for the previous one."""
        inputs, counts = self._join([overlap, segment] if is_tail else [segment, overlap])
        data = self._validate(inputs)
        assert data.window is not None
        kept = [np.empty(0, np.int64)]
        for indices in filter(len, self._split_by_key(data)):
            count = self._count_reached(data.window, indices, counts, is_tail)
            kept.append(indices[-count:] if is_tail else indices[:count])
            if counts is not None:
                counts[:, kept[-1][0]] += counts[:, indices[:-count]].sum(axis=1)
        selected = np.sort(np.concatenate(kept))
        inputs = {
            name: value if name in self.constant else _take_values(value, selected, self.axis)
            for name, value in inputs.items()
        }
        return Segment(inputs, None if counts is None else counts[:, selected])

    def fit_segment(
        self,
        task: ChunkTask,
        input_axes: dict[str, Shape],
        corner: list[int] | None,
        tail: Segment | None,
        segment: Segment,
        head: Segment | None,
    ) -> tuple[Table, Metadata]:
        inputs, counts = self._join([tail, segment, head])
        start = 0 if tail is None else self._get_length(tail)
        if corner is not None:
            corner = [index - start * (axis == self.axis) for axis, index in enumerate(corner)]
        table, metadata = run_chunk(task, self.arguments, input_axes, corner, inputs)
        if counts is not None:  # the counts include the points that were dropped
            rows = np.moveaxis(table, self.axis + 1, 1)
            rows[STATE.weight] = decode_table(rows).weight
            for indices in self._split_by_key(self._validate(inputs)):
                rows[np.ix_([STATE.n, STATE.invalid_count], indices)] = counts[:, indices].cumsum(
                    axis=1
                )
        selector = (slice(None),) * self.axis + (slice(start, start + self._get_length(segment)),)
        rank = table.ndim - 1
        return table[(slice(None), *selector)], metadata._replace(groups=None).select(
            selector, rank, rank
        )

    def _get_length(self, segment: Segment) -> int:
        value = next(value for name, value in segment.inputs.items() if name not in self.constant)
        return value.shape[self.axis] if isinstance(value, np.ndarray) else len(value)


def _chain_overlaps(
    overlap: WindowOverlap, segments: list[ThirdParty], is_tail: bool
) -> list[ThirdParty]:
    """Return the delayed overlap that each segment receives from those before it."""
    overlaps = [None]
    for segment in segments[:-1]:
        overlaps.append(
            delay(functools.partial(overlap.pass_on, is_tail=is_tail), overlaps[-1], segment)
        )
    return overlaps


def fit_windows(
    task: ChunkTask, arguments: Arguments, grid: ChunkGrid, constant: frozenset[str]
) -> NDArray[np.object_]:
    """Return the delayed table and metadata of each cell of the grid."""
    assert arguments.window is not None
    [axis] = grid.axes
    overlap = WindowOverlap(arguments, axis, constant)
    results = np.empty(grid.cells.shape, object)
    for other in np.ndindex(grid.cells.shape[:axis] + grid.cells.shape[axis + 1 :]):
        indices = [(*other[:axis], k, *other[axis:]) for k in range(grid.cells.shape[axis])]
        segments = [delay(overlap.count_points, grid.cells[index]) for index in indices]
        tails = _chain_overlaps(overlap, segments, is_tail=True)
        heads: list[ThirdParty] = [None] * len(segments)
        if arguments.window.center:
            heads = _chain_overlaps(overlap, segments[::-1], is_tail=False)[::-1]
        for index, *parts in zip(indices, tails, segments, heads, strict=True):
            fit = functools.partial(
                overlap.fit_segment, task, grid.input_axes, get_corner(grid, index)
            )
            results[index] = delay(fit, *parts)
    return results
