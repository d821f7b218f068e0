"""Time every job beside its peers, and rewrite the tables and the chart in docs/performance.md.

    python benchmarks/report.py [WORD ...]

With words, only the jobs whose names hold one are timed, and nothing is written.
"""

import os
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).parent.parent / "docs"
TIMINGS_HEADING = "## Timings\n"  # all after this heading is rewritten
HEADING = "| job | points | fastperp | beside | its time | fastperp is |\n|---|--:|--:|---|--:|--:|"
# These do another job, and show a cost or a limit. They are left out of the chart.
BASELINES = {
    "a closed-form fit",
    "contiguous float64",
    "a loop that only reads",
    "np.argsort(x)",
    "fit_groups",
    "one fit of the same arrays",
    "the same with `axis=1`",
    "import scipy.stats",
    "clean windows of 150",
    "the clean stack",
    "the map without p-values",
    "the same in memory",
}
ROUNDS = 5
IDLE_SECONDS = (
    0.12  # seconds for a peer's threads to stop spinning, as OpenBLAS's do after each call
)


def time_call(call, repeats):
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def measure_times(calls):
    """Each call's times, over rounds in which the calls take turns."""
    first = {name: time_call(call, 1) for name, call in calls.items()}
    if max(first.values()) > 15:  # too slow to repeat, and too slow for noise to matter
        first["fastperp"] = time_call(calls["fastperp"], 3)
        return {name: [value] for name, value in first.items()}
    first = {name: time_call(call, 1) for name, call in calls.items()}
    times = {name: [] for name in calls}
    for _ in range(ROUNDS if max(first.values()) < 1 else 3):
        for name, call in calls.items():
            time.sleep(IDLE_SECONDS)
            times[name].append(time_call(call, max(1, int(0.06 / first[name]))))
    return times


def format_duration(value):
    unit, scale = next(
        (u, s) for u, s in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)] if value >= s
    )
    return f"{value / (scale or 1e-9):.3g} {unit}"


class Row(NamedTuple):
    name: str
    size: int
    own: float  # seconds
    peer: str
    theirs: float
    ratio: float

    def __str__(self):
        times = format_duration(self.own), self.peer, format_duration(self.theirs)
        cells = self.name, format_count(self.size), *times, format_ratio(self.ratio)
        return f"| {' | '.join(cells)} |"


def format_ratio(ratio):
    factor = max(ratio, 1 / ratio)
    if factor < 1.05:
        return "the same"
    times = f"{factor:.1f}" if factor < 10 else f"{factor:,.0f}"
    return f"{times}× {'faster' if ratio > 1 else 'slower'}"


def format_count(size):
    return f"{size / 1e6:g} million" if size >= 10**6 else f"{size:,}"


def time_job(job):
    rounds = measure_times(job.build(job.size))
    times = {name: statistics.median(actual) for name, actual in rounds.items()}
    fastperp_time = times.pop("fastperp")
    peer = min(times, key=times.get)
    ratio = statistics.median(a / b for a, b in zip(rounds[peer], rounds["fastperp"], strict=True))
    row = Row(job.name, job.size, fastperp_time, peer, times[peer], ratio)
    missed = f" missed: {ratio:.3g} < {job.target:.3g}" if ratio < (job.target or 0) else ""
    print(f"{row}{missed}", flush=True)
    return row


def draw_chart(rows):
    from matplotlib.figure import Figure

    rivals = sorted((row for row in rows if row.peer not in BASELINES), key=lambda row: row.ratio)
    figure = Figure(figsize=(8, 0.2 * len(rivals) + 0.8), layout="constrained")
    ax = figure.subplots()
    names = [
        f"{row.name}, {format_count(row.size)} ({row.peer})".replace("`", "") for row in rivals
    ]
    colours = ["tab:blue" if row.ratio > 1 else "tab:red" for row in rivals]
    bars = ax.barh(names, [row.ratio - 1 for row in rivals], left=1, color=colours)
    ax.bar_label(bars, [format_ratio(row.ratio) for row in rivals], padding=3, size=7)
    limits = rivals[0].ratio / 8, rivals[-1].ratio * 12
    ax.set(xscale="log", xlabel="times as fast as the fastest peer", xlim=limits, ymargin=0.01)
    ax.tick_params(axis="y", labelsize=7)
    figure.savefig(DOCS / "performance.png", dpi=100)


def rewrite_page(sections):
    page = DOCS / "performance.md"
    before, _, _ = page.read_text(encoding="utf-8").partition(TIMINGS_HEADING)
    tables = (
        "\n".join([f"\n### {title}\n", HEADING, *map(str, rows), ""])
        for title, rows in sections.items()
    )
    page.write_text(f"{before}{TIMINGS_HEADING}{''.join(tables)}", encoding="utf-8")
    draw_chart([row for rows in sections.values() for row in rows])


def main(words):
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they slow NumPy, so go before it loads
        os.environ.pop(name, None)
    from jobs import SECTIONS

    sections = {
        title: [
            time_job(job)
            for job in jobs
            if not words or any(word in f"{title} {job.name}" for word in words)
        ]
        for title, jobs in SECTIONS.items()
    }
    if not words:
        rewrite_page(sections)


if __name__ == "__main__":
    main(sys.argv[1:])
