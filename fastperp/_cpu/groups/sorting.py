"""Sorting points by group key, and restoring the original order in results."""

from typing import NamedTuple

import numpy as np

from ..._inputs.columns import Array, Ints
from ..._inputs.factorize import MISSING
from ..._inputs.groups import Groups
from ..._inputs.keys import GroupKeys
from ..._inputs.points import Points, mask_points
from ..._jit import parallel
from ..._jit.launch import get_array_address
from ..chunks import CHUNK_SIZE, replace_bounds, split_into_chunks
from ..tiles.descriptor import SLOT, SLOTS, InputDescriptor
from ..tiles.layout import Layout, Operand, make_layout, make_points_layout
from .kernels import KEY_SLOT, Binning, count_bins, scatter_bins

_MAX_CHUNK_COUNT = 64  # each has a row of counts
_ALL_BITS = -1


class SortedPoints(NamedTuple):
    """One long series, in which each group is a range."""

    layout: Layout
    bounds: Ints
    group_keys: GroupKeys | None
    indices: Ints | None  # each point's index in sorted order, if that was requested


def mask_missing_keys(points: Points, groups: Groups) -> Points:
    """Return the points, with those that have no key masked."""
    if not groups.has_missing:
        return points
    return mask_points(points, (groups.codes == MISSING).reshape(points.shape))


def select_key_column(source: InputDescriptor) -> InputDescriptor:
    return source._replace(columns=source.columns[source.columns[:, SLOT] == KEY_SLOT])


def make_keyed_layout(points: Points, groups: Groups) -> tuple[Layout, Binning]:
    """Return the layout, and a bin for each code. Missing keys have the first bin."""
    layout = make_points_layout(
        points, Operand(KEY_SLOT, groups.codes.reshape(points.shape)), reorder=False
    )
    bins = len(groups.group_keys.keys) + groups.has_missing
    return layout, Binning(low=groups.low - groups.has_missing, shift=0, mask=_ALL_BITS, bins=bins)


def scatter_by_bin(layout: Layout, binning: Binning, indices: Ints, threads: int | None) -> Layout:
    """Return a stably sorted copy of the points, with a series for each bin.

    The keys are copied too only if a bin holds several groups.
    """
    source = layout.source
    size = max(CHUNK_SIZE, 8 * binning.bins, source.points // _MAX_CHUNK_COUNT)
    chunks = split_into_chunks(source, size)
    counts = np.zeros((chunks.total, binning.bins), np.int64)
    split_into_chunks(select_key_column(source), size).run(
        count_bins, binning, counts.ravel(), threads=threads, cost=3
    )
    sizes = counts.sum(axis=0)
    stops = sizes.cumsum()
    starts = stops - sizes
    cursors = starts + counts.cumsum(axis=0) - counts
    slots = [
        operand.slot for operand in layout.operands if binning.shift or operand.slot != KEY_SLOT
    ]
    copies = {slot: np.empty(source.points) for slot in slots}
    targets = np.zeros(SLOTS, np.int64)
    targets[list(copies)] = [get_array_address(copy) for copy in copies.values()]
    chunks.run(scatter_bins, binning, cursors.ravel(), targets, indices, threads=threads, cost=10)
    operands = [Operand(slot, values) for slot, values in copies.items()]
    result = make_layout(operands, (source.points,), (0,), source.weighting, source.omit)
    return result._replace(source=replace_bounds(result.source, np.stack([starts, stops], axis=1)))


def sort_points(points: Points, groups: Groups, keeps_permutation: bool) -> SortedPoints:
    """Return the points by group. They are not copied if each group is a single run."""
    if groups.bounds is not None:
        return SortedPoints(
            make_points_layout(points, reorder=False), groups.bounds, groups.group_keys, None
        )
    indices = np.empty(groups.codes.size if keeps_permutation else 0, np.int64)
    layout = scatter_by_bin(
        *make_keyed_layout(points, groups), indices, points.input_options.threads
    )
    bounds = layout.source.bounds[groups.has_missing :]
    used = bounds[:, 1] > bounds[:, 0]
    layout = layout._replace(source=layout.source._replace(bounds=bounds[:0], series=1))
    return SortedPoints(
        layout, bounds[used], groups.group_keys.at(used), indices if keeps_permutation else None
    )


def restore_order(flat: Array, indices: Ints | None, threads: int | None) -> Array:
    """Permute the last dimension of `flat` from sorted order to the order of the input."""
    if indices is None:
        return flat
    result = np.zeros(flat.shape, flat.dtype)
    rows = [row for row in np.ndindex(flat.shape[:-1]) if flat[row][-1:].any() or flat[row].any()]

    def gather(chunk: slice) -> None:
        for row in rows:  # one of zeros stays untouched, and takes no memory
            flat[row].take(indices[chunk], out=result[row][chunk], mode="clip")

    parallel.map_parallel(
        gather, parallel.split_range(len(indices)), 5 * len(rows) * len(indices), threads
    )
    return result
