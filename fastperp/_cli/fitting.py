"""From batches of rows to a `Fit`, as a stream where the estimator allows."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from .. import BadValueError, Fit, FitError, Moments, moments
from .arguments import Job

if TYPE_CHECKING:
    from .reading import Batch

MAX_PLOTTED_ROWS = 2_000_000  # beyond this, the plot of a stream shows a random sample
_MAX_LISTED_LINES = 5
# Buffering this many rows keeps the cost of merging the groups small.
_ROWS_PER_GROUP = 16


def join_batches(batches: Sequence[Batch]) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Return the values, and the keys if there are any."""
    from pyarrow import chunked_array

    first = batches[0]
    if len(batches) == 1:
        return first.values, first.keys or None
    values = {
        name: np.concatenate([batch.values[name] for batch in batches]) for name in first.values
    }
    keys = {name: chunked_array([batch.keys[name] for batch in batches]) for name in first.keys}
    return values, keys or None


class RowSample:
    """All the rows, or a uniform sample of at most `max_size`."""

    def __init__(self, max_size: float) -> None:
        self.batches: list[Batch] = []
        self._max_size = max_size
        self._fraction = 1.0
        self._generator = np.random.default_rng(0)

    def _subsample(self, batch: Batch, fraction: float) -> Batch:
        return batch.select(self._generator.random(len(batch.lines)) < fraction)

    def add(self, batch: Batch) -> None:
        self.batches.append(
            batch if self._fraction == 1 else self._subsample(batch, self._fraction)
        )
        if self._max_size < math.inf and _count_rows(self.batches) > self._max_size:
            self._fraction /= 2
            self.batches = [self._subsample(batch, 0.5) for batch in self.batches]


class RowCounts:
    def __init__(self) -> None:
        self.used = 0
        self.incomplete = 0
        self.non_data = 0  # comments, notes, units and summaries
        self._examples: list[str] = []

    @property
    def skipped(self) -> int:
        return self.incomplete + self.non_data

    def add(self, batch: Batch) -> None:
        self.used += len(batch.lines)
        self.incomplete += batch.incomplete_count
        self.non_data += len(batch.skipped_lines)
        lines = batch.skipped_lines[: _MAX_LISTED_LINES - len(self._examples)]
        self._examples += [f"{batch.origin} {line}" for line in lines]

    def format_notes(self) -> list[str]:
        notes = []
        if self.incomplete:
            notes.append(f"Skipped {_format_row_count(self.incomplete)} with an empty cell")
        if self.non_data:
            examples = "; ".join(self._examples) + "; ..." * (self.non_data > _MAX_LISTED_LINES)
            notes.append(
                f"Left out {_format_row_count(self.non_data)} of comments or totals: {examples}"
            )
        return notes


def _count_rows(batches: Sequence[Batch]) -> int:
    return sum(len(batch.lines) for batch in batches)


def _format_row_count(count: int) -> str:
    return f"{count} row{'s' * (count > 1)}"


def _locate_error(error: BadValueError, batches: Sequence[Batch], job: Job) -> ValueError:
    """Return the error with the file and the line of its point."""
    problem = error.problem.partition(": pass nan_policy")[0]
    if error.name not in job.columns:
        return ValueError(f"--{error.name.replace('_', '-')} {problem}")
    row = error.index[0]
    for batch in batches:
        if row < len(batch.lines):
            break
        row -= len(batch.lines)
    return ValueError(
        f"{batch.origin} {batch.lines[row]}: column {job.columns[error.name]!r} {problem}"
    )


class Fitter:
    def __init__(self, job: Job, is_plotted: bool) -> None:
        self.counts = RowCounts()
        self.sample = RowSample(MAX_PLOTTED_ROWS if job.is_streaming else math.inf)
        self._job = job
        self._retains_rows = is_plotted or not job.is_streaming
        self._sums = Moments()
        self._buffer: list[Batch] = []
        self._buffer_size = 0  # the row count at which the buffer is reduced

    def _check_times(self, batch: Batch) -> None:
        has_times = any(column.dtype.kind in "mM" for column in batch.values.values())
        file_name = batch.origin.rpartition(",")[0]
        if has_times and "time_unit" not in self._job.constants:
            raise ValueError(f"{file_name} has dates or times: pass --time-unit, such as s or D")
        if "time_unit" in self._job.constants and not has_times:
            raise ValueError(f"{file_name}: --time-unit needs dates like 2024-12-31, not numbers")

    def reduce_buffer(self) -> None:
        """Add the buffered rows to the sums. Call it after each file, whose types may differ."""
        if not self._buffer:
            return
        values, keys = join_batches(self._buffer)
        try:
            sums = cast(Moments, moments(**values, **self._job.constants, by=keys))
        except BadValueError as error:
            raise _locate_error(error, self._buffer, self._job) from None
        self._sums += sums
        self._buffer = []
        self._buffer_size = max(self._buffer_size, _ROWS_PER_GROUP * math.prod(sums.shape))

    def add(self, batch: Batch) -> None:
        self.counts.add(batch)
        if not len(batch.lines):
            return
        self._check_times(batch)
        if self._retains_rows:
            self.sample.add(batch)
        if self._job.is_streaming:
            self._buffer.append(batch)
            if _count_rows(self._buffer) >= self._buffer_size:
                self.reduce_buffer()

    def fit(self) -> Fit[Any]:
        job = self._job
        if not self.counts.used:
            raise ValueError(f"there are no complete rows to fit ({self.counts.skipped} skipped)")
        if job.is_streaming:
            return self._sums.fit(**job.options)
        values, keys = join_batches(self.sample.batches)
        try:
            return job.function(**values, **job.constants, **job.options, by=keys)
        except (BadValueError, FitError) as error:
            cause = error.__cause__ or error
            if isinstance(cause, BadValueError):
                raise _locate_error(cause, self.sample.batches, job) from None
            raise
