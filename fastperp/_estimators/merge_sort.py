"""A merge sort in scratch memory that counts the inversions, and can sample them."""

from typing import NamedTuple

from .._core.primitives import replace_field
from .._jit.compiler import jit_function, jit_inline
from .._jit.memory import (
    FLOAT64_BYTES,
    Address,
    add_atomic,
    cast_float64_pointer,
    cast_int64_pointer,
    load_record,
    store_record,
)
from .selection import generate_uniform

SAMPLE_BUFFER_SIZE = 256  # pairs that a thread collects before it appends them to the shared list


class Item(NamedTuple):
    """Items are ordered by `key`, then by `tie`, and then by `point`, the index of their point."""

    key: float
    tie: float
    point: float


_ZERO_ITEM = Item(0.0, 0.0, 0.0)
ITEM_BYTES = len(Item._fields) * FLOAT64_BYTES


class SampleList(NamedTuple):
    """The list, shared by all threads, of the slopes of the sampled pairs."""

    counter: Address  # of the number of samples, which may exceed `capacity`
    capacity: int
    slopes: Address
    xs: Address
    ys: Address


class InversionSampler(NamedTuple):
    """Counts inversions, and samples about one in every `stride`."""

    inversion_count: int
    next_sample: int
    stride: int
    random_index: int
    buffer: Address
    buffered_count: int
    out: SampleList


NO_SAMPLER = InversionSampler(0, 2**62, 0, 0, 0, 0, SampleList(0, 0, 0, 0, 0))


@jit_inline
def load_item(address: Address) -> Item:
    return load_record(_ZERO_ITEM, address, FLOAT64_BYTES, True)


@jit_inline
def store_item(address: Address, item: Item) -> None:
    store_record(address, FLOAT64_BYTES, item, True)


@jit_inline
def precedes(a: Item, b: Item) -> bool:
    by_tie = (a.tie < b.tie) | ((a.tie == b.tie) & (a.point < b.point))
    return (a.key < b.key) | ((a.key == b.key) & by_tie)


@jit_function
def flush_samples(buffer: Address, count: int, out: SampleList) -> None:
    """Append the slopes of the buffered pairs to the shared list."""
    first = add_atomic(out.counter, count)
    xs, ys = cast_float64_pointer(out.xs), cast_float64_pointer(out.ys)
    for k in range(min(count, out.capacity - first)):
        i, j = cast_int64_pointer(buffer)[2 * k], cast_int64_pointer(buffer)[2 * k + 1]
        cast_float64_pointer(out.slopes)[first + k] = (ys[j] - ys[i]) / (xs[j] - xs[i])


@jit_inline
def _sample_inversions(
    sampler: InversionSampler, total: int, left: Address, count: int, right: Item
) -> InversionSampler:
    """Sample the inversions of `right` with `count` items from `left`, which end at `total`."""
    next_sample, random_index = sampler.next_sample, sampler.random_index
    buffered_count = sampler.buffered_count
    pairs = cast_int64_pointer(sampler.buffer)
    while next_sample < total:
        other = load_item(left + (next_sample - (total - count)) * ITEM_BYTES)
        pairs[2 * buffered_count] = int(other.point)
        pairs[2 * buffered_count + 1] = int(right.point)
        buffered_count += 1
        if buffered_count == SAMPLE_BUFFER_SIZE:
            flush_samples(sampler.buffer, buffered_count, sampler.out)
            buffered_count = 0
        next_sample += 1 + int(generate_uniform(random_index) * (2 * sampler.stride - 1))
        random_index += 1
    sampler = replace_field(sampler, "next_sample", next_sample)
    sampler = replace_field(sampler, "random_index", random_index)
    return replace_field(sampler, "buffered_count", buffered_count)


@jit_inline
def _copy_bytes(source: Address, size: int, out: Address) -> None:
    for k in range(size // FLOAT64_BYTES):
        cast_float64_pointer(out)[k] = cast_float64_pointer(source)[k]


@jit_inline
def merge_runs(
    left: Address,
    middle: Address,
    right: Address,
    stop: Address,
    out: Address,
    out_stop: Address,
    sampler: InversionSampler,
) -> InversionSampler:
    """Merge the runs from `left` to `middle` and from `right` to `stop`, until `out_stop`."""
    left_count = (middle - left) // ITEM_BYTES
    total = sampler.inversion_count
    if left_count and right < stop and precedes(load_item(right), load_item(middle - ITEM_BYTES)):
        while left_count and right < stop and out < out_stop:
            from_right = -int(precedes(load_item(right), load_item(left)))  # a mask of 0 or -1
            item = load_item(left + ((right - left) & from_right))
            store_item(out, item)
            total += left_count & from_right
            if total > sampler.next_sample:
                sampler = _sample_inversions(sampler, total, left, left_count, item)
            right += ITEM_BYTES & from_right
            left += ITEM_BYTES & ~from_right
            left_count += ~from_right
            out += ITEM_BYTES
    left_bytes = min(middle - left, out_stop - out)
    _copy_bytes(left, left_bytes, out)
    _copy_bytes(right, out_stop - out - left_bytes, out + left_bytes)
    return replace_field(sampler, "inversion_count", total)


@jit_function
def sort_items(
    items: Address, count: int, temporary: Address, sampler: InversionSampler
) -> InversionSampler:
    size = count * ITEM_BYTES
    width = ITEM_BYTES
    source, target = items, temporary
    while width < size:
        for start in range(0, size, 2 * width):
            middle = source + min(start + width, size)
            stop = min(start + 2 * width, size)
            sampler = merge_runs(
                source + start,
                middle,
                middle,
                source + stop,
                target + start,
                target + stop,
                sampler,
            )
        source, target = target, source
        width *= 2
    if source != items:
        _copy_bytes(source, size, items)
    return sampler
