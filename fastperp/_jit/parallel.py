"""Running work on several cores. No other module starts threads.

Kernels release the GIL. The caller works beside the worker threads, so a call finishes even if none
can start. The workers end before a fork. A kernel's results never depend on how its range is
divided.
"""

import collections
import concurrent.futures
import contextlib
import functools
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Item = TypeVar("Item")
Result = TypeVar("Result")

# Costs are counted in points of an unweighted fit, each about half a nanosecond.
_MIN_COST_PER_THREAD = 400_000  # below this, waking a thread costs more than it saves
_MIN_COST_PER_TASK = 1_600_000  # below this, the Python overhead of a task dominates
_MAX_COST_PER_TASK = 1 << 24  # more than this would delay Ctrl-C
_MAX_TASKS_PER_THREAD = 16  # several tasks per thread balance the load
_CACHE_CHUNK_SIZE = 1 << 16  # values that stay in cache from one NumPy call to the next
_MAX_THREADS = max(os.cpu_count() or 1, 4)  # oversubscription only adds contention


_CGROUP_LIST = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


@functools.cache
def _get_pool() -> concurrent.futures.Executor:
    return concurrent.futures.ThreadPoolExecutor(_MAX_THREADS, "fastperp")


def _shut_down_pool() -> None:
    """Python warns of a fork while other threads live."""
    if _get_pool.cache_info().currsize:
        pool = _get_pool()
        _get_pool.cache_clear()
        pool.shutdown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_shut_down_pool, after_in_child=_get_pool.cache_clear)


@functools.cache
def _read_cpu_quota() -> float:
    """Return the tightest CPU quota, in cores, of this process's cgroup and its ancestors."""
    quotas = [math.inf]
    with contextlib.suppress(OSError):
        for entry in _CGROUP_LIST.read_text().splitlines():
            _, controllers, name = entry.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            group = Path(name.lstrip("/"))
            for ancestor in (group, *group.parents):
                with contextlib.suppress(OSError):
                    directory = _CGROUP_ROOT / controllers / ancestor
                    quota, period = " ".join((directory / f).read_text() for f in files).split()
                    if quota.isdecimal():  # otherwise "max" or -1, for no limit
                        quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas)


def count_usable_threads() -> int:
    """Return the number of usable cores, limited by any cgroup quota and environment variable."""
    limits = [os.process_cpu_count() or 1, _read_cpu_quota()]
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        limit = os.environ.get(name, "").split(",")[0]
        if limit.isdecimal() and int(limit):
            limits.append(int(limit))
    return int(min(limits))


def choose_thread_count(threads: int | None, cost: float) -> int:
    """Return the thread count for a job of this cost, where `threads` is the caller's limit."""
    if is_one_task(cost):
        return 1
    useful_count = int(cost // _MIN_COST_PER_THREAD)
    return min(useful_count, min(threads, _MAX_THREADS) if threads else count_usable_threads())


def is_one_task(cost: float) -> bool:
    """Return whether a job is too small to divide."""
    return cost < 2 * _MIN_COST_PER_THREAD


def _order_task_starts(count: int, size: int, threads: int) -> list[int]:
    """Return the start of each task, in reverse order of execution.

    Concurrent tasks are far apart, so that they never cause a fault in the same memory page.
    """
    thread_span = size * -(-count // (size * threads))
    return sorted(range(0, count, size), key=lambda first: first % thread_span)[::-1]


def run_parallel_range[Result](
    task: Callable[[int, int], Result], count: int, cost: float, threads: int | None, grain: int = 1
) -> list[Result]:
    """Call `task(first, last)` on ranges that together cover `range(count)`.

    `cost` is that of the whole range, and ranges are multiples of `grain`. The results come in
    no particular order.
    """
    threads = choose_thread_count(threads, cost)
    if threads == 1 and cost < _MAX_COST_PER_TASK:
        return [task(0, count)]
    tasks_per_thread = (
        1
        if threads == 1
        else min(max(int(cost / threads // _MIN_COST_PER_TASK), 2), _MAX_TASKS_PER_THREAD)
    )
    tasks = max(tasks_per_thread * threads, int(cost // _MAX_COST_PER_TASK))
    size = max(1, -(-count // (tasks * grain))) * grain
    starts = _order_task_starts(count, size, threads)
    results: list[Result] = []
    errors: list[BaseException] = []

    def run_tasks() -> None:
        while True:
            try:
                first = starts.pop()
            except IndexError:
                return
            results.append(task(first, min(first + size, count)))

    def run_worker(worker_lock: "threading.RLock") -> None:
        if worker_lock.acquire(blocking=False):  # else the caller has finished without this thread
            try:
                run_tasks()
            except BaseException as error:
                errors.append(error)
                starts.clear()
            finally:
                worker_lock.release()

    workers = [threading.RLock() for _ in range(min(threads, len(starts)) - 1)]
    try:
        with contextlib.suppress(RuntimeError):  # no thread can start at exit, or past a limit
            for worker_lock in workers:
                _get_pool().submit(run_worker, worker_lock)
        run_tasks()
    finally:
        starts.clear()
        _wait_for_workers(workers)
    if errors:
        raise errors[0]
    return results


def _wait_for_workers(workers: "list[threading.RLock]") -> None:
    """Wait even through Ctrl-C, since the workers use memory by its address."""
    try:
        for worker_lock in workers:
            worker_lock.acquire()
    except BaseException:
        _wait_for_workers(workers)
        raise


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], cost: float, threads: int | None
) -> list[Result]:
    """Apply a function to each item on several threads. It should release the GIL."""
    if len(items) == 1:
        return [function(items[0])]
    results: dict[int, Result] = {}

    def task(first: int, last: int) -> None:
        for k in range(first, last):
            results[k] = function(items[k])

    run_parallel_range(task, len(items), cost, threads)
    return [results[k] for k in range(len(items))]


def map_ordered[Result](
    tasks: Iterable[Callable[[], Result]], max_threads: int
) -> Iterator[Result]:
    """Yield the results of `tasks` in order, while the next few run on other threads."""
    threads = min(count_usable_threads(), max_threads)
    with concurrent.futures.ThreadPoolExecutor(threads, "fastperp") as pool:
        started: collections.deque[concurrent.futures.Future[Result]] = collections.deque()
        for task in tasks:
            started.append(pool.submit(task))
            if len(started) > threads + 1:
                yield started.popleft().result()
        yield from (task.result() for task in started)


def split_range(size: int, chunk: int = _CACHE_CHUNK_SIZE) -> list[slice]:
    return [slice(start, min(start + chunk, size)) for start in range(0, size, chunk)]


def find_indices(
    test: Callable[[slice], NDArray[np.bool_]], size: int, threads: int | None
) -> NDArray[np.int64]:
    """Return the indices below `size` that pass `test`, which takes a slice of them at a time."""
    if size <= _CACHE_CHUNK_SIZE:
        return test(slice(0, size)).nonzero()[0]
    parts = map_parallel(
        lambda chunk: test(chunk).nonzero()[0] + chunk.start, split_range(size), size, threads
    )
    return np.concatenate(parts)


def run_interruptible[R](task: Callable[[], R], cancel: Callable[[], None]) -> R:
    """Run an indivisible task off the main thread, so that Ctrl-C can call `cancel` meanwhile."""
    if threading.current_thread() is not threading.main_thread():
        return task()
    with concurrent.futures.ThreadPoolExecutor(1, "fastperp") as executor:
        try:
            future = executor.submit(task)
        except RuntimeError:  # no thread can start at exit, or beyond a limit
            return task()
        try:
            return future.result()
        finally:
            cancel()
