"""Print each job's serial share, and its speed-up on each number of cores that is available.

    python benchmarks/scaling.py

The serial share is the fraction of a one-thread run that more threads could not share: the time
outside the tasks of a parallel loop, and the time inside them with the GIL held. The latter is
measured by a second thread, which can only run while the GIL is free.
"""

import functools
import os
import statistics
import threading
import time
from unittest import mock

import numpy as np
import polars as pl
from core import make_points

import fastperp
from fastperp._jit import parallel

SIZE = 10_000_000
_POLL_SECONDS = 2e-4


def make_jobs():
    x, y, _ = make_points(SIZE)
    codes = np.random.default_rng(1).integers(0, 250_000, SIZE)
    keys = {
        "900 shuffled keys": codes % 900,
        "250,000 shuffled keys": codes,
        "250,000 hashed keys": codes * 0x9E3779B97F4A7C1,
        "900 text keys": pl.Series(codes % 900).cast(pl.String),
        "two key columns": [codes % 30, codes // 30 % 30],
    }
    offsets = np.arange(0, SIZE + 1, 8)
    calls = {
        "one line": (fastperp.fit, x, y, {}),
        "trend map": (fastperp.fit, x[:40], y.reshape(40, -1), {"axis": 0}),
        "offsets": (fastperp.fit, x, y, {"offsets": offsets, "fields": "slope"}),
        "windows": (fastperp.fit, x, y, {"window": 100, "fields": "slope"}),
        **{name: (fastperp.fit, x, y, {"by": by}) for name, by in keys.items()},
        "jackknife": (fastperp.fit, x, y, {"errors": "jackknife"}),
        "York": (fastperp.fit_york, x, y, {"sigma_x": 1, "sigma_y": 2}),
        "robust": (fastperp.fit_robust, x, y, {}),
        "Theil–Sen, 10⁶ points": (fastperp.fit_theil_sen, x[: 10**6], y[: 10**6], {}),
        "Passing–Bablok, 10⁶ points": (fastperp.fit_passing_bablok, x[: 10**6], y[: 10**6], {}),
    }
    return {
        name: functools.partial(function, a, b, **options)
        for name, (function, a, b, options) in calls.items()
    }


def measure_serial_share(call):
    """Run the tasks that two threads would, one after another on the calling thread."""
    task_spans, blocked_spans = [], []
    is_finished = threading.Event()

    def run_serially(task, count, cost, threads, grain=1):
        if parallel.choose_thread_count(threads, cost) == 1 or count <= grain:
            return [task(0, count)]
        start = time.perf_counter()
        results = [task(0, count)]
        task_spans.append((start, time.perf_counter()))
        return results

    def poll():
        while not is_finished.is_set():
            start = time.perf_counter()
            time.sleep(_POLL_SECONDS)
            if time.perf_counter() - start > 3 * _POLL_SECONDS:
                blocked_spans.append((start + _POLL_SECONDS, time.perf_counter()))

    poller = threading.Thread(target=poll)
    poller.start()
    with mock.patch.object(parallel, "run_parallel_range", run_serially):
        total = time_call(lambda: call(threads=2))
    is_finished.set()
    poller.join()
    in_tasks = sum(stop - start for start, stop in task_spans)
    with_gil = sum(
        max(min(a[1], b[1]) - max(a[0], b[0]), 0) for a in task_spans for b in blocked_spans
    )
    return 1 - (in_tasks - with_gil) / total


def time_call(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main():
    core_count = os.process_cpu_count()
    counts = sorted({core_count, *(2**k for k in range(core_count.bit_length()))})
    print("| job | serial share |", *(f"{count} threads |" for count in counts[1:]))
    print("|---|--:|" + "--:|" * len(counts[1:]))
    for name, call in make_jobs().items():
        call()
        rounds = [
            [time_call(functools.partial(call, threads=count)) for count in counts]
            for _ in range(5)
        ]
        gains = [
            statistics.median(times[0] / times[k] for times in rounds)
            for k in range(1, len(counts))
        ]
        share = statistics.median(measure_serial_share(call) for _ in range(3))
        print(f"| {name} | {share:.0%} |", *(f"{gain:.1f}× |" for gain in gains), flush=True)


if __name__ == "__main__":
    main()
