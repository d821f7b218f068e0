"""Finding the groups of a call, and whether each is one run of consecutive points."""

from collections.abc import Mapping

import numpy as np

from ..._inputs.columns import Array, Ints
from ..._inputs.factorize import MISSING
from ..._inputs.groups import Groups, convert_key_column
from ..._inputs.keys import GroupKeys, unify_keys
from ..._inputs.points import Shape
from ..._jit import parallel
from ..._optional import ThirdParty
from .encoding import encode_columns, map_codes

_PROBE_SIZE = 4096  # keys that are tested for runs before the rest are


def _find_run_starts(codes: Array, threads: int | None) -> Ints:
    before, after = codes[:-1], codes[1:]
    ends = parallel.find_indices(lambda chunk: before[chunk] != after[chunk], len(after), threads)
    return np.concatenate([[0], ends + 1])[: len(codes)]


def make_run_bounds(starts: Ints, size: int) -> Ints:
    """Return the start and the stop of each run, among `size` points."""
    bounds = np.empty((len(starts), 2), np.int64)
    bounds[:, 0] = starts
    bounds[:-1, 1] = starts[1:]
    bounds[-1:, 1] = size
    return bounds


def _find_runs_in(codes: Array, threads: int | None) -> tuple[Array, Ints] | None:
    starts = _find_run_starts(codes, threads)
    result = codes[starts]
    order: Ints | slice = slice(None)
    if (result[1:] < result[:-1]).any():
        if len(starts) > max(len(codes) // 8, 64):
            return None  # so many runs would take longer to sort than the points
        order = np.argsort(result)
        result = result[order]
        if (result[1:] == result[:-1]).any():
            return None
    return result, make_run_bounds(starts, len(codes))[order]


def _find_runs(codes: Array, threads: int | None) -> tuple[Array, Ints] | None:
    """Return the sorted codes and their bounds, if each code makes a single run."""
    if len(codes) > _PROBE_SIZE and _find_runs_in(codes[:_PROBE_SIZE], threads) is None:
        return None
    return _find_runs_in(codes, threads)


def find_groups(columns: Mapping[str, ThirdParty], shape: Shape, threads: int | None) -> Groups:
    converted = {name: convert_key_column(name, column, shape) for name, column in columns.items()}
    values = {name: column.values for name, column in converted.items()}
    data_types = {name: column.data_type for name, column in converted.items()}
    first, *others = values.values()
    is_integer = not others and type(first) is np.ndarray and first.dtype.kind in "iu"
    if is_integer and (runs := _find_runs(first, threads)):
        keys, bounds = runs
        keys = keys.astype(keys.dtype.newbyteorder("="), copy=False)
        return Groups(GroupKeys(keys, data_types), first, 0, bounds, False)
    keys, codes, low = encode_columns(values, threads)
    has_missing = not is_integer and any(
        parallel.map_parallel(
            lambda chunk: codes[chunk].min() < low,
            parallel.split_range(len(codes)),
            len(codes),
            threads,
        )
    )
    if not is_integer and (runs := _find_runs(codes, threads)):
        result, bounds = (part[has_missing:] for part in runs)
        group_keys = GroupKeys(keys[result.astype(np.int64) - low], data_types)
        return Groups(group_keys, codes, low, bounds, has_missing)
    return Groups(GroupKeys(keys, data_types), codes, low, None, has_missing)


def expand_runs(bounds: Ints, size: int, numbers: Array) -> Array:
    """Return the number of the run that contains each of `size` points, or MISSING."""
    steps = np.zeros(size + 1, np.int32)
    steps[bounds[:, 0]] += numbers - MISSING
    steps[bounds[:, 1]] -= numbers - MISSING
    steps[0] += MISSING
    return steps[:-1].cumsum(dtype=np.int32)


def find_group_indices(
    fitted: GroupKeys, columns: Mapping[str, ThirdParty], shape: Shape, threads: int | None
) -> Array:
    """Return each point's index in `fitted`, or MISSING if its key is not there."""
    groups = find_groups(columns, shape, threads)
    all_keys, (left, right) = unify_keys([fitted, groups.group_keys])
    indices = np.full(len(all_keys.keys), MISSING, np.int32)
    indices[left] = np.arange(len(left))
    size = groups.codes.size
    if groups.bounds is not None:
        return expand_runs(groups.bounds, size, indices[right]).reshape(shape)
    codes = groups.codes
    if groups.low or codes.dtype.kind == "u":
        codes = np.subtract(codes, groups.low, dtype=np.int64, casting="unsafe")
    result = np.empty(size, np.int32)
    parts = parallel.split_range(size, max(size // 8, _PROBE_SIZE))
    table = indices[right]
    parallel.map_parallel(
        lambda part: map_codes(table, codes[part], result[part]), parts, 4 * size, threads
    )
    return result.reshape(shape)
