"""The keys of fits by group: their values, and their original types."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._optional import ThirdParty, get_library, import_optional
from .columns import Array
from .factorize import make_records, merge_keys


class GroupKeys(NamedTuple):
    """`keys` are sorted NumPy values, or records of them, with times that have a zone in UTC.

    `data_types` has each column's type in its own library, by name.
    """

    keys: Array
    data_types: dict[str, ThirdParty]

    def columns(self) -> dict[str, Array]:
        keys = np.ravel(self.keys)
        return {name: keys[name] if keys.dtype.names else keys for name in self.data_types}

    def equals(self, other: "GroupKeys") -> bool:
        if list(self.data_types) != list(other.data_types) or self.keys.dtype != other.keys.dtype:
            return False
        has_same_types = all(
            map(_is_same_type, self.data_types.values(), other.data_types.values())
        )
        return has_same_types and np.array_equal(self.keys, other.keys)

    def at(self, index: ThirdParty) -> "GroupKeys":
        """Select keys by `index`. A single key stays a zero-dimensional array."""
        if isinstance(index, np.ndarray) and index.ndim:
            return GroupKeys(self.keys[index], self.data_types)
        return GroupKeys(
            self.keys[..., None][(*np.index_exp[index], slice(None))][..., 0], self.data_types
        )


def _is_same_type(left: ThirdParty, right: ThirdParty) -> bool:
    return type(left) is type(right) and bool(left == right)


def get_time_zone(data_type: ThirdParty) -> ThirdParty:
    """Return the time zone of a library's type, or None."""
    if get_library(data_type) == "pandas":
        categories = getattr(data_type, "categories", None)
        data_type = getattr(
            data_type, "pyarrow_dtype", data_type if categories is None else categories.dtype
        )
    data_type = getattr(data_type, "value_type", data_type)
    return getattr(data_type, "tz", getattr(data_type, "time_zone", None))


def _find_common_type(name: str, data_types: list[ThirdParty]) -> ThirdParty:
    """Return a type that holds keys of all `data_types`, or None for NumPy's."""
    first = data_types[0]
    if all(_is_same_type(data_type, first) for data_type in data_types):
        return first
    zoned = [get_time_zone(data_type) is not None for data_type in data_types]
    if any(zoned) and not all(zoned):
        raise TypeError(f"the keys in {name!r} mix times that have a zone with some that do not")
    if all(zoned):
        return max(data_types, key=lambda data_type: "ns" in str(data_type))
    if all(
        hasattr(data_type, "categories") and get_library(data_type) == "pandas"
        for data_type in data_types
    ):
        return import_optional("pandas", "pandas").CategoricalDtype()
    return None


def unify_keys(parts: Sequence[GroupKeys]) -> tuple[GroupKeys, list[Array]]:
    """Return the union of the parts' keys, and each part's indices in it.

    Several columns are matched by name if the parts have the same names, and else by position.
    """
    first = parts[0]
    names = list(first.data_types)
    keys = []
    data_types: dict[str, list[ThirdParty]] = {name: [] for name in names}
    for part in parts:
        item = names if set(part.data_types) == set(names) else list(part.data_types)
        if len(item) != len(names):
            raise ValueError(f"the keys have different columns: {names} and {item}")
        if item == names or len(names) == 1:
            keys.append(part.keys)
        else:
            keys.append(make_records(dict(zip(names, part.columns().values(), strict=True))))
        if len(part.keys):
            for name, part_name in zip(names, item, strict=True):
                data_types[name].append(part.data_types[part_name])
    common = {
        name: _find_common_type(name, data_types[name] or [first.data_types[name]])
        for name in names
    }
    merged, indices = merge_keys(keys)
    return GroupKeys(merged, common), indices
