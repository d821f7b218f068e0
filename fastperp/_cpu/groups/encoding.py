"""Factorizing keys of any type, in sorted order."""

import collections
import itertools
from collections.abc import Callable, Mapping

import numpy as np

from ..._inputs.columns import Array
from ..._inputs.containers import (
    MAX_EXACT_INTEGER,
    NULLABLE_INT64,
    convert_to_arrow,
    read_container,
)
from ..._inputs.factorize import MISSING, EncodedKeys, make_records, merge_keys
from ..._jit import parallel
from ..._optional import ThirdParty, get_library, import_optional
from .hashing import MAX_CACHED_SLOTS, encode_rows

_VIEW = np.dtype([("length", "=i4"), ("text", "V12")])
_HASH_COST = 20
_SORT_COST = 100
_MAX_PART_COUNT = 8  # each part has its own distinct keys, which must then be merged


def _encode_bytes(values: Array) -> EncodedKeys:
    if values.itemsize % 4:
        is_bytes = values.dtype.kind == "S"
        values = values.astype(f"S{-(-values.itemsize // 4) * 4}" if is_bytes else "f4")
    words = np.ascontiguousarray(values).view(np.int32).reshape(len(values), values.itemsize // 4)
    codes = np.empty(len(values), np.int32)
    capacity = min(1 << 12, 1 << len(values).bit_length())
    while True:
        distinct_words = np.empty((capacity, words.shape[1]), np.int32)
        slots = np.zeros(max(4 * capacity, min(16 * capacity, MAX_CACHED_SLOTS)), np.int32)
        key_count = encode_rows.run(words, distinct_words, slots, codes)
        if key_count >= 0:
            return EncodedKeys(distinct_words[:key_count].view(values.dtype)[:, 0], codes)
        capacity *= 8


def _encode_objects(values: Array) -> EncodedKeys:
    numbers: dict[object, int] = collections.defaultdict(itertools.count().__next__)
    try:
        codes = np.fromiter(map(numbers.__getitem__, values.tolist()), np.int32, len(values))
    except TypeError as error:
        raise TypeError(f"by holds a value that is not hashable: {error}") from None
    return EncodedKeys(np.fromiter(numbers, object, len(numbers)), codes)


def _convert_dictionary(keys: ThirdParty) -> Array:
    values = read_container("by", keys).values
    return values.astype(object) if values.dtype == NULLABLE_INT64 else values


def _get_inline_strings(column: ThirdParty) -> Array | None:
    """Return the views of a string_view column if every key is inline, or else None."""
    if str(column.type) != "string_view" or column.null_count or column.num_chunks != 1:
        return None
    chunk = column.chunk(0)
    if not len(chunk):
        return None
    views = np.frombuffer(chunk.buffers()[1], _VIEW, len(chunk), chunk.offset * _VIEW.itemsize)
    return views if views["length"].max() <= _VIEW["text"].itemsize else None


def _encode_arrow(column: ThirdParty) -> EncodedKeys:
    views = _get_inline_strings(column)
    if views is not None:  # hashing the views is faster than Arrow's dictionary encoding
        result, codes, _ = _encode_bytes(views)
        pyarrow = import_optional("pyarrow", "arrow")
        buffers = [None, pyarrow.py_buffer(result.tobytes())]
        return EncodedKeys(
            _convert_dictionary(pyarrow.Array.from_buffers(column.type, len(result), buffers)),
            codes,
        )
    if str(column.type) == "halffloat":  # which Arrow cannot hash
        column = column.cast("float")
    if hasattr(column.type, "value_type"):
        column = column.unify_dictionaries()
    encoded = column.dictionary_encode().combine_chunks()
    codes = np.asarray(encoded.indices.cast("int32").fill_null(MISSING))
    return EncodedKeys(_convert_dictionary(encoded.dictionary), codes)


def _encode_pandas(column: ThirdParty) -> EncodedKeys:
    codes, keys = column.factorize()
    return EncodedKeys(_convert_dictionary(keys), codes)


def map_codes(table: Array, codes: Array, out: Array) -> None:
    """Write `table[codes]` to `out`. The code MISSING maps to itself."""
    table = np.append(table, MISSING).astype(out.dtype)
    for chunk in parallel.split_range(len(codes)):
        table.take(codes[chunk], out=out[chunk], mode="wrap")


def _encode_in_parallel(
    encode_part: Callable[[ThirdParty], EncodedKeys], values: ThirdParty, threads: int | None
) -> EncodedKeys:
    """Factorize in parts. `encode_part` returns a part's distinct keys, unsorted, and its codes."""
    size = len(values)
    cost = size * _HASH_COST
    count = max(min(parallel.choose_thread_count(threads, cost), _MAX_PART_COUNT), 1 + (size >> 30))
    slices = [slice(size * k // count, size * (k + 1) // count) for k in range(count)]
    parts = parallel.map_parallel(lambda part: encode_part(values[part]), slices, cost, threads)
    codes = np.empty(size, np.int32)
    if count == 1:
        keys, [ranks] = merge_keys([parts[0].keys])
        map_codes(ranks, parts[0].codes, codes)
        return EncodedKeys(keys, codes)
    # Sorting each part's keys first leaves only a merge of sorted runs to one thread.
    sort_cost = sum(len(part.keys) for part in parts) * _SORT_COST
    sorted_parts = parallel.map_parallel(
        lambda part: merge_keys([part.keys]), parts, sort_cost, threads
    )
    keys, indices = merge_keys([part_keys for part_keys, _ in sorted_parts])

    def map_part(k: int) -> None:
        [ranks] = sorted_parts[k][1]
        merged_ranks = np.empty_like(ranks)
        map_codes(indices[k], ranks, merged_ranks)
        map_codes(merged_ranks, parts[k].codes, codes[slices[k]])

    parallel.map_parallel(map_part, range(count), cost, threads)
    return EncodedKeys(keys, codes)


def _encode_dense_integers(values: Array, threads: int | None) -> EncodedKeys | None:
    """Return integers in a narrow range as their own codes, or else None."""
    limits = parallel.map_parallel(
        lambda chunk: (int(values[chunk].min()), int(values[chunk].max())),
        parallel.split_range(len(values)),
        len(values),
        threads,
    )
    low = min(minimum for minimum, _ in limits)
    high = max(maximum for _, maximum in limits)
    if high - low > max(len(values) // 4, 1024) or max(-low, high) >= MAX_EXACT_INTEGER:
        return None
    return EncodedKeys(np.arange(low, high + 1).astype(values.dtype.newbyteorder("=")), values, low)


def encode_column(values: ThirdParty, threads: int | None) -> EncodedKeys:
    """Factorize a flat array, which may be masked, or a column of a frame."""
    if get_library(values) == "pandas":
        return _encode_in_parallel(_encode_pandas, getattr(values, "array", values), threads)
    if not isinstance(values, np.ndarray):
        return _encode_in_parallel(_encode_arrow, convert_to_arrow(values), threads)
    dtype_kind = values.dtype.kind
    mask = np.ma.getmask(values)
    if dtype_kind in "iu" and len(values) and mask is np.ma.nomask:
        encoded = _encode_dense_integers(np.asarray(values), threads)
        if encoded is not None:
            return encoded
    values = np.asarray(values, None if values.dtype.isnative else values.dtype.newbyteorder())
    if dtype_kind in "OT":  # this holds the GIL
        visible = np.where(mask, np.array(None), values.astype(object)) if mask.any() else values
        keys, codes, _ = _encode_in_parallel(_encode_objects, visible, 1)
    else:
        keys, codes, _ = _encode_in_parallel(_encode_bytes, values, threads)
    codes[mask] = MISSING
    return EncodedKeys(keys.astype(values.dtype, copy=False), codes)


def _encode_pairs(a: EncodedKeys, b: EncodedKeys, threads: int | None) -> EncodedKeys:
    """Factorize pairs of codes. The pair (i, j) has the key i * len(b.keys) + j."""
    size = len(a.codes)
    pairs = np.empty(size, np.int32 if len(a.keys) * len(b.keys) < 2**31 else np.int64)

    def combine(chunk: slice) -> None:
        i = np.subtract(a.codes[chunk], a.low, dtype=np.int64, casting="unsafe")
        j = np.subtract(b.codes[chunk], b.low, dtype=np.int64, casting="unsafe")
        pairs[chunk] = i * len(b.keys) + j
        if min(i.min(), j.min()) < 0:
            pairs[chunk][(i | j) < 0] = MISSING

    parallel.map_parallel(combine, parallel.split_range(size), 5 * size, threads)
    keys, codes, low = encode_column(pairs, threads)
    if len(keys) and keys[0] == MISSING:
        return EncodedKeys(keys[1:], codes - (1 + low))
    return EncodedKeys(keys, codes, low)


def _combine_encodings(columns: Mapping[str, EncodedKeys], threads: int | None) -> EncodedKeys:
    (first, encoded), *others = columns.items()
    fields = {first: encoded.keys}
    for name, other in others:
        encoded = _encode_pairs(encoded, other, threads)
        earlier, last_codes = np.divmod(encoded.keys, max(len(other.keys), 1))
        fields = {key: values[earlier] for key, values in fields.items()}
        fields[name] = other.keys[last_codes]
    return encoded._replace(keys=make_records(fields))


def encode_columns(columns: Mapping[str, ThirdParty], threads: int | None) -> EncodedKeys:
    """Factorize key columns. The keys of several columns are records, in lexical order."""
    encoded = {name: encode_column(values, threads) for name, values in columns.items()}
    return _combine_encodings(encoded, threads) if len(encoded) > 1 else encoded.popitem()[1]
