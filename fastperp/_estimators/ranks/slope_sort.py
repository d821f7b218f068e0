"""Sorting points by y - slope*x, in stages whose tasks can run on separate threads.

The first stage sorts each block. Each later stage merges pairs of runs, and a binary search splits
a merge between tasks. The tasks depend only on the point count, so the results do not depend on
the thread count.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from ..._core.state import compute_exact_residual, two_sum
from ..._jit.compiler import INT, jit_function, jit_inline, kernel
from ..._jit.memory import (
    FLOAT64_BYTES,
    Address,
    add_atomic,
    allocate_on_stack,
    call_address,
    cast_float64_pointer,
    cast_int64_pointer,
    load_record,
    store_record,
)
from ..merge_sort import (
    ITEM_BYTES,
    NO_SAMPLER,
    SAMPLE_BUFFER_SIZE,
    InversionSampler,
    Item,
    SampleList,
    flush_samples,
    load_item,
    merge_runs,
    precedes,
    sort_items,
    store_item,
)
from ..selection import generate_uniform
from .pairs import SAMPLES_PER_POINT, RankBuffers

MIN_BLOCK_SIZE = 1 << 13  # points
_PAIR_BUFFER_SIZE = 2 * SAMPLE_BUFFER_SIZE
_STREAM_LENGTH = 1 << 40  # of each task's pseudorandom numbers
_COUNTER_COUNT = 2
CANCELLED = -1  # a marker among the inversion counts


class _SortJob(NamedTuple):
    n: int
    task_count: int
    slope_bits: int
    stride: int  # of the sampler, or 0 to take no sample
    items: Address
    temporary: Address
    xs: Address
    ys: Address
    samples: Address
    counters: Address  # of the inversions and the samples


_ZERO_JOB = _SortJob._make([0] * len(_SortJob._fields))
_JOB_SIZE = len(_SortJob._fields)


@jit_inline
def _compute_sort_key(x: float, y: float, slope: float) -> tuple[float, float]:
    """Return y - slope*x as a double-double, or a key with the same order for an infinite slope."""
    if abs(slope) == inf:
        return -x if slope > 0.0 else x, y
    residual, rounding_error = compute_exact_residual(x, y, slope)
    return two_sum(residual, rounding_error)


@jit_inline
def _get_block_offset(job: _SortJob, task: int) -> int:
    return job.n * task // job.task_count * ITEM_BYTES


@jit_inline
def _sort_block(job: _SortJob, task: int, sampler: InversionSampler) -> InversionSampler:
    """Sort the items at a slope. A NaN slope sorts by the keys that they already hold."""
    start, stop = _get_block_offset(job, task), _get_block_offset(job, task + 1)
    slope = np.int64(job.slope_bits).view(np.float64)
    xs, ys = cast_float64_pointer(job.xs), cast_float64_pointer(job.ys)
    if slope == slope:
        for address in range(job.items + start, job.items + stop, ITEM_BYTES):
            point = load_item(address).point
            key, tie = _compute_sort_key(xs[int(point)], ys[int(point)], slope)
            store_item(address, Item(key, tie, point))
    return sort_items(
        job.items + start, (stop - start) // ITEM_BYTES, job.temporary + start, sampler
    )


@jit_inline
def _merge_block(
    job: _SortJob, stage: int, task: int, sampler: InversionSampler
) -> InversionSampler:
    """Write one block of the merge of two runs, each of 2**(stage - 1) blocks."""
    source, target = (job.items, job.temporary) if stage % 2 else (job.temporary, job.items)
    first_task = task >> stage << stage
    left = source + _get_block_offset(job, first_task)
    middle = source + _get_block_offset(job, first_task + (1 << stage - 1))
    stop = source + _get_block_offset(job, first_task + (1 << stage))
    start = _get_block_offset(job, task)
    rank = (source + start - left) // ITEM_BYTES

    # Find how many of the first `rank` merged items come from the left run.
    low = max(rank - (stop - middle) // ITEM_BYTES, 0)
    high = min(rank, (middle - left) // ITEM_BYTES)
    while low < high:
        count = (low + high) // 2
        right_item = load_item(middle + (rank - count - 1) * ITEM_BYTES)
        if precedes(right_item, load_item(left + count * ITEM_BYTES)):
            high = count
        else:
            low = count + 1
    right = middle + (rank - low) * ITEM_BYTES
    out_stop = target + _get_block_offset(job, task + 1)
    return merge_runs(
        left + low * ITEM_BYTES, middle, right, stop, target + start, out_stop, sampler
    )


@jit_function
def _run_tasks(job_address: Address, stage: int, first: int, last: int) -> None:
    job = load_record(_ZERO_JOB, job_address, FLOAT64_BYTES, True)
    capacity = SAMPLES_PER_POINT * job.n
    out = SampleList(job.counters + FLOAT64_BYTES, capacity, job.samples, job.xs, job.ys)
    buffer = allocate_on_stack(_PAIR_BUFFER_SIZE)
    for task in range(first, last):
        stream = (stage * job.task_count + task) * _STREAM_LENGTH
        first_sample = (
            int(generate_uniform(stream) * job.stride) if job.stride else NO_SAMPLER.next_sample
        )
        sampler = InversionSampler(0, first_sample, job.stride, stream + 1, buffer, 0, out)
        sampler = (
            _merge_block(job, stage, task, sampler) if stage else _sort_block(job, task, sampler)
        )
        flush_samples(buffer, sampler.buffered_count, out)
        add_atomic(job.counters, sampler.inversion_count)


@kernel(INT, INT, INT, INT)
def run_sort_tasks(job_address: Address, stage: int, first: int, last: int) -> None:
    _run_tasks(job_address, stage, first, last)


@jit_function
def sort_at_slope(n: int, buffers: RankBuffers, slope: float, stride: int) -> tuple[int, int]:
    """Sort the items into their order just below `slope`.

    Return the number of inversions, each of which is a slope that was crossed, and the number of
    samples. With a positive `stride`, about one in that many slopes is put in `buffers.samples`.
    """
    task_count = stage_count = 1
    while n >= 4 * MIN_BLOCK_SIZE * task_count:  # an even number of merges ends in `items`
        task_count *= 4
        stage_count += 2
    counters = allocate_on_stack(_COUNTER_COUNT)
    store_record(counters, FLOAT64_BYTES, (0.0, 0.0), True)
    job = _SortJob(
        n=n,
        task_count=task_count,
        slope_bits=int(np.float64(slope).view(np.int64)),
        stride=stride,
        items=buffers.items,
        temporary=buffers.temporary,
        xs=buffers.xs,
        ys=buffers.ys,
        samples=buffers.samples,
        counters=counters,
    )
    job_address = allocate_on_stack(_JOB_SIZE)
    store_record(job_address, FLOAT64_BYTES, job, True)
    for stage in range(stage_count):
        if not buffers.callback:
            _run_tasks(job_address, stage, 0, task_count)
        elif not call_address(buffers.callback, (job_address, stage, task_count)):
            return CANCELLED, 0
    return cast_int64_pointer(counters)[0], cast_int64_pointer(counters)[1]
