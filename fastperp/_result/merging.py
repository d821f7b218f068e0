"""Merging tables of states by key or by index."""

from collections.abc import Sequence

import numpy as np

from .._backend import HostBackend, get_host_backend
from .._core.table import STATE_ROWS, Table, decode_table
from .._inputs.alignment import find_common_labels
from .._inputs.columns import Array
from .._inputs.keys import GroupKeys, unify_keys
from .._inputs.metadata import Metadata
from .._inputs.units import Units
from .._inputs.validation import MAX_SIGMA_RATIO


def merge_by_key(
    parts: Sequence[tuple[GroupKeys, Table]], backend: HostBackend
) -> tuple[GroupKeys, Table]:
    """Return the union of the keys, and the merged states. Keys index each table's second axis."""
    keys, indices = unify_keys([part_keys for part_keys, _ in parts])
    table = np.zeros((STATE_ROWS, len(keys.keys), *parts[0][1].shape[2:]))
    table[:, indices[0]] = parts[0][1]
    for part_indices, (_, part) in zip(indices[1:], parts[1:], strict=True):
        table[:, part_indices] = backend.combine(table.take(part_indices, axis=1), part)
    return keys, table


def merge_rows(table: Table, indices: Array) -> Table:
    """Return a state for each index from 0, merged from the columns that have that index.

    The order of the columns does not change a bit of the result.
    """
    has_repeats = len(indices) > indices.max(initial=-1) + 1
    order = np.lexsort([*table, indices]) if has_repeats else indices.argsort()
    table = table.take(order, axis=1)
    indices = indices[order]
    while (indices[1:] == indices[:-1]).any():
        is_kept = (np.arange(len(indices)) - indices.searchsorted(indices)) % 2 == 0
        seconds = np.flatnonzero(~is_kept)
        table[:, seconds - 1] = get_host_backend(None).combine(
            table.take(seconds - 1, axis=1), table.take(seconds, axis=1)
        )
        table = table.compress(is_kept, axis=1)
        indices = indices[is_kept]
    return table


def check_weight_ratio(a: Table, b: Table) -> None:
    """Raise if merging two tables of states would make those of lower weight underflow."""
    with np.errstate(all="ignore"):
        magnitudes = [
            np.sqrt(state.weight) / state.weight_scale for state in map(decode_table, (a, b))
        ]
        ratio = np.maximum(*magnitudes) / np.minimum(*magnitudes)
    if np.any((ratio > MAX_SIGMA_RATIO) & (np.minimum(*magnitudes) > 0)):
        raise ValueError(
            f"cannot add Moments whose sigmas differ by a factor of over {MAX_SIGMA_RATIO:g}"
        )


def _merge_unit(name: str, left: str | None, right: str | None) -> str | None:
    if left is not None and right is not None and left != right:
        raise ValueError(f"cannot add Moments with {name} in {left} and in {right}")
    return right if left is None else left


def merge_metadata(left: Metadata, right: Metadata) -> Metadata:
    if left.time_unit != right.time_unit:
        raise ValueError(
            f"cannot add Moments with time_unit {left.time_unit!r} and {right.time_unit!r}"
        )
    if left.has_key_axis != right.has_key_axis:
        raise ValueError("cannot add Moments by key and axis to other Moments")
    if left.fitted_shape != right.fitted_shape:
        left = left._replace(fitted_shape=())
    if left.template is not None and right.template is not None and left.template.ndim:
        grids = [metadata.template.reset_coords(drop=True) for metadata in (left, right)]
        if not grids[0].equals(grids[1]):
            raise ValueError("cannot add Moments whose dimensions or coordinates differ")
    if left.labels and right.labels:
        find_common_labels({"the first Moments": left.labels, "the second": right.labels})
    if left.units != right.units:
        left = left._replace(units=Units._make(map(_merge_unit, "xy", left.units, right.units)))
    return left if left.weighted or not right.weighted else left._replace(weighted=True)
