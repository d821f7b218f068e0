"""Detecting summary rows: a keyword marks a candidate, and its x and y must match the statistic."""

import bisect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from .._inputs.columns import Floats

_MAX_RETAINED_ROWS = 1 << 20  # a spreadsheet's limit; beyond it, only sums and means are known
_MIN_SECTION_ROWS = 3
_MAX_UNKNOWN_STATISTICS = 6  # so few last rows after a statistic may be further statistics
_TOTAL = r"(?:[\w\x80-\xff]+ ){0,3}(?:sub-?)?totals?|sum|summe|gesamt"
_MEAN = "mean|average|avg|mittelwert"
_STATISTICS: dict[str, Callable[[Floats], list[float]]] = {
    r"sd|s\.d\.|std|st(?:d|andard)?[ .]*dev\w*\.?": lambda values: [
        values.std(ddof=1),
        values.std(),
    ],
    r"sem?": lambda values: [values.std(ddof=1) / len(values) ** 0.5],
    r"%? ?(?:cv|rsd) ?%?": lambda values: [
        scale * values.std(ddof=1) / values.mean() for scale in (1, 100)
    ],
    "median": lambda values: [np.median(values)],
    "min|minimum": lambda values: [values.min()],
    "max|maximum": lambda values: [values.max()],
    "range": lambda values: [np.ptp(values)],
    "var|variance": lambda values: [values.var(ddof=1), values.var()],
    "count": lambda values: [len(values)],
}
SUMMARY_WORD = "|".join([_TOTAL, _MEAN, *_STATISTICS])


def find_summary_word(cells: Iterable[str]) -> str | None:
    words = (cell.strip().removesuffix(":").lower() for cell in cells)
    return next((word for word in words if re.fullmatch(SUMMARY_WORD, word)), None)


def _is_rounded_from(value: float, statistics: list[float]) -> bool:
    decimal_count = len(np.format_float_positional(value).partition(".")[2])
    tolerance = 0.5 * 10.0**-decimal_count + 1e-3 * abs(value)
    return any(abs(value - statistic) <= tolerance for statistic in statistics)


class _Section:
    """Consecutive data rows."""

    def __init__(self) -> None:
        self.count = 0
        self.sums = np.zeros(2)
        self.parts: list[Floats] = []  # beyond `_MAX_RETAINED_ROWS`, only the last one

    def add(self, values: Floats) -> None:
        self.count += values.shape[1]
        self.sums += values.sum(axis=1)
        if self.count > _MAX_RETAINED_ROWS:
            self.parts.clear()
        self.parts.append(values)

    def _compute_statistics(self, word: str) -> Iterable[list[float]]:
        """Return the values that `word` may stand for, in x and in y."""
        if re.fullmatch(_TOTAL, word):
            return [[total, total / self.count] for total in self.sums]
        if re.fullmatch(_MEAN, word):
            return [[total / self.count] for total in self.sums]
        pattern = next(pattern for pattern in _STATISTICS if re.fullmatch(pattern, word))
        return map(_STATISTICS[pattern], np.hstack(self.parts))

    def is_summarized_by(self, word: str, row: Floats) -> bool:
        if self.count < 2:
            return False
        return all(map(_is_rounded_from, row, self._compute_statistics(word), strict=True))

    def ends_with_sums(self) -> bool:
        """Return whether the last row holds the sums of the others.

        That is harmless if y is proportional to x, since the row then lies on the line.
        """
        if self.count <= _MIN_SECTION_ROWS:
            return False
        x, y = np.hstack(self.parts)
        is_sum = np.allclose(self.sums, [2 * x[-1], 2 * y[-1]], 1e-9, 0)
        return is_sum and not np.allclose(x * y[-1], y * x[-1], 1e-9, 0)


class SummaryDetector:
    """Takes the x and y values of one file in order, as the rows of 2-D arrays."""

    def __init__(self) -> None:
        self._all_rows = _Section()
        self._section = _Section()  # since the previous summary
        self._follows_summary = False
        self._max_trailing_rows = 0  # after the last summary, that may be further summaries
        self._unconfirmed: dict[str, list[int]] = {}  # lines, by word
        self._ambiguous_words: set[str] = set()

    def _add(self, values: Floats) -> None:
        if values.size:
            if self._follows_summary:
                self._section, self._follows_summary = _Section(), False
            self._section.add(values)
            self._all_rows.add(values)

    def find_summaries(
        self, values: Floats, lines: Sequence[int], words: Mapping[int, str]
    ) -> list[int]:
        """Return the indices of the summary rows. `words` has each candidate line's keyword."""
        start, indices = 0, []
        for line, word in words.items():
            index = bisect.bisect_left(lines, line)
            is_category = len(self._unconfirmed.get(word, ())) > _MIN_SECTION_ROWS
            if index == len(lines) or lines[index] != line or is_category:
                continue
            self._add(values[:, start:index])
            start = index
            sections = self._section, self._all_rows
            if any(section.is_summarized_by(word, values[:, index]) for section in sections):
                start, self._follows_summary = index + 1, True
                is_total = re.fullmatch(_TOTAL, word)
                self._max_trailing_rows = 1 if is_total else _MAX_UNKNOWN_STATISTICS
                indices.append(index)
                continue
            self._unconfirmed.setdefault(word, []).append(line)
            if self._follows_summary or re.fullmatch(f"{_TOTAL}|{_MEAN}", word):
                self._ambiguous_words.add(word)
        self._add(values[:, start:])
        return indices

    def check_end(self, last_line: int) -> None:
        """Raise for a row that may be a summary. A word that recurs is a category of the data."""
        occurrences = (self._unconfirmed[word] for word in self._ambiguous_words)
        lines = [lines[0] for lines in occurrences if len(lines) == 1]
        if not self._follows_summary and (
            0 < self._section.count <= self._max_trailing_rows or self._all_rows.ends_with_sums()
        ):
            lines.append(last_line)
        if lines:
            raise ValueError(
                f"line {min(lines)} may be data or a summary of the rows above: pass --skip-footer"
                " with the number of lines to skip at the end, or 0 if every row is data"
            )
