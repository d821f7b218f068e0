"""Sorting and merging distinct keys of any type, with NumPy."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .columns import Array
from .containers import MAX_EXACT_INTEGER, is_missing

MISSING = -1  # the code of a missing key


_FAMILIES = {"U": "text", "T": "text", "S": "bytes", "M": "dates", "m": "durations", "O": None}


class EncodedKeys(NamedTuple):
    """Point i has the key `keys[codes[i] - low]`, or none if its code is below `low`.

    After merging, the keys are sorted, and some may have no points.
    """

    keys: Array
    codes: Array
    low: int = 0


def _concatenate_keys(parts: Sequence[Array]) -> Array:
    """Concatenate keys, where NumPy alone would round numbers or convert them to text."""
    parts = [part for part in parts if len(part)] or parts[:1]
    families = {_FAMILIES.get(part.dtype.kind, "numbers") for part in parts} - {None}
    if len(families) > 1:
        raise TypeError(
            f"by mixes keys of different types: {' and '.join(sorted(map(str, families)))}"
        )
    if len({part.dtype.kind for part in parts} & set("iuf")) > 1:
        parts = [
            part.astype(object) if abs(part).max() >= MAX_EXACT_INTEGER else part for part in parts
        ]
    return np.concatenate(parts)


def _factorize_sorted(keys: Array, has_sorted_runs: bool = False) -> EncodedKeys:
    """Return the sorted distinct keys, without missing ones, and each key's index among them."""
    if keys.dtype.kind in "OT" and set(map(type, keys)) != {str}:
        present = np.flatnonzero(~np.fromiter(map(is_missing, keys), bool, len(keys)))
    else:
        present = np.flatnonzero(keys == keys)
    try:  # a stable sort merges runs, and the default one is vectorized
        order = present[
            keys[present].argsort(stable=has_sorted_runs or keys.dtype.kind not in "iuf")
        ]
    except TypeError as error:
        raise TypeError(f"by has keys that cannot be sorted together: {error}") from None
    ordered = keys[order]
    is_new = np.ones(len(ordered), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    codes = np.full(len(keys), MISSING, np.int32)
    codes[order] = is_new.cumsum(dtype=np.int32) - 1
    return EncodedKeys(ordered[is_new], codes)


def make_records(fields: Mapping[str, Array]) -> Array:
    size = len(next(iter(fields.values())))
    dtypes = [(name, object if v.dtype.kind == "T" else v.dtype) for name, v in fields.items()]
    records = np.empty(size, dtypes)
    for name, values in fields.items():
        records[name] = values
    return records


def _factorize_records(parts: Sequence[Array], names: Sequence[str]) -> EncodedKeys:
    fields = {
        name: _factorize_sorted(_concatenate_keys([part[name] for part in parts])) for name in names
    }
    field_codes = np.array([field.codes for field in fields.values()])
    order = np.lexsort(field_codes[::-1])
    order = order[(field_codes[:, order] != MISSING).all(axis=0)]
    ordered = field_codes[:, order]
    is_new = np.ones(len(order), bool)
    is_new[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    codes = np.full(field_codes.shape[1], MISSING, np.int32)
    codes[order] = is_new.cumsum(dtype=np.int32) - 1
    distinct = zip(fields.items(), ordered[:, is_new], strict=True)
    return EncodedKeys(
        make_records({name: field.keys[row] for (name, field), row in distinct}), codes
    )


def merge_keys(parts: Sequence[Array]) -> tuple[Array, list[Array]]:
    """Return the sorted distinct keys of all parts, without missing ones, and each part's codes."""
    names = parts[0].dtype.names
    keys, codes, _ = (
        _factorize_records(parts, names)
        if names
        else _factorize_sorted(_concatenate_keys(parts), len(parts) > 1)
    )
    stops = list(itertools.accumulate(map(len, parts)))
    return keys, [codes[stop - len(part) : stop] for part, stop in zip(parts, stops, strict=True)]
