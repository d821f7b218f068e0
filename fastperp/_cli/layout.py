"""Finding the header, and the first and last data rows, among the rows at the ends of a table."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple, NoReturn

from .dates import DATE
from .request import MISSING_VALUES, ReadRequest
from .summaries import find_summary_word

MAX_LAYOUT_ROWS = 200  # at each end
_MAX_UNIT_ROWS = 3
_VALUE = re.compile(rf"\s*(?:[-+−]?[.,]?\d[\d.,\s'’]*(?:[eEdD][-+]?\d+)?|{DATE}.*)\s*")
_MISSING = {value.lower() for value in MISSING_VALUES}
COMMENT = r"[ \t]*#(?!N/A)"


class Row(NamedTuple):
    line: int  # from 1
    cells: list[str]


class Layout(NamedTuple):
    name_count: int
    indices: list[int]  # of the requested columns
    first_line: int  # of the data
    rows: list[Row]  # the first data rows
    skipped_lines: list[int]  # between the header and the data


def _normalize_name(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def match_names(requested: str, names: Sequence[str]) -> list[int]:
    """Return the indices of the exact matches or, if there are none, in any case and spacing."""
    exact = [k for k, name in enumerate(names) if name.strip() == requested.strip()]
    return exact or [
        k for k, name in enumerate(names) if _normalize_name(name) == _normalize_name(requested)
    ]


def find_column(requested: str, names: Sequence[str]) -> int:
    """Return the index of a column, from its name or else from its number."""
    indices = match_names(requested, names)
    if len(indices) > 1:
        raise ValueError(f"more than one column is called {requested!r}")
    if not indices and requested.isdecimal() and 1 <= int(requested) <= len(names):
        return int(requested) - 1
    if not indices:
        listed = ", ".join(repr(name[:40]) for name in names[:30]) + ", ..." * (len(names) > 30)
        raise ValueError(f"no column {requested!r}; the columns are {listed}")
    return indices[0]


def is_comment(row: Row) -> bool:
    return bool(re.match(COMMENT, row.cells[0]))


def _count_values(row: Row, indices: Sequence[int]) -> int:
    """Return how many of the x and y cells hold a number or a time."""
    return sum(
        0 <= k < len(row.cells) and bool(_VALUE.fullmatch(row.cells[k])) for k in indices[:2]
    )


def _list_headers(
    rows: list[Row], request: ReadRequest, is_aligned: bool
) -> Iterator[tuple[Row, list[int]]]:
    """Yield the rows that name x and y, with their indices. A header may be a comment."""
    for line, cells in rows:
        if request.header_row not in (None, line):
            continue
        if is_comment(Row(line, cells)) and (is_aligned or cells[0].strip() != "#"):
            first = cells[0].strip().lstrip("#")
            cells = [first, *cells[1:]] if first else cells[1:]
        matches = [match_names(name, cells) for name in request.names[:2]]
        if request.header_row or (
            any(matches)
            and all(
                found or name.isdecimal()
                for found, name in zip(matches, request.names, strict=False)
            )
        ):
            yield Row(line, cells), [find_column(name, cells) for name in request.names[:2]]


def _find_numbered_layout(rows: list[Row], request: ReadRequest) -> Layout | None:
    """Without a header, the data start at the first row that has values in x and y."""
    if not all(name.isdecimal() for name in request.names):
        return None
    indices = [int(name) - 1 for name in request.names]
    rows = [row for row in rows if row.line > (request.skip_rows or 0)]
    for k, row in enumerate(rows):
        if (
            _count_values(row, indices) == 2
            and max(indices) < len(row.cells)
            and not is_comment(row)
        ):
            if (
                request.header_row is None
                and len(row.cells) > 2
                and row.cells == list(map(str, range(len(row.cells))))
            ):
                raise ValueError(
                    f"line {row.line} may be a header or data: pass --header-row"
                    f" {row.line}, or 0 for none"
                )
            return Layout(len(row.cells), indices, row.line, rows[k:], [])
    return None


def _check_header(header: Row, first: Row, indices: list[int], rows: list[Row]) -> None:
    named_count = max(k + 1 for k, name in enumerate(header.cells) if name.strip())
    if len(first.cells) < named_count or "".join(first.cells[len(header.cells) :]).strip():
        raise ValueError(
            f"line {header.line} has {named_count} names, but line {first.line} has"
            f" {len(first.cells)} fields: pass --header-row 0, and give the columns by number"
        )
    for row in rows:
        if (
            row.line == header.line - 1
            and len(row.cells) == len(header.cells)
            and _count_values(row, indices) == 2
            and not is_comment(row)
        ):
            raise ValueError(
                f"line {row.line} looks like data, above the header: pass --header-row"
                f" {header.line} to skip it"
            )


def find_layout(rows: list[Row], request: ReadRequest, is_aligned: bool = False) -> Layout | None:
    """Return None if no row names x and y above data. `rows` are the first that are not blank."""
    if not request.header_row and (layout := _find_numbered_layout(rows, request)):
        return layout
    headers = list(_list_headers(rows, request, is_aligned))
    for header, indices in headers:
        start = header.line + 1 + (request.skip_rows or 0)
        below = [row for row in rows if row.line >= start]
        data = [row for row in below if not is_comment(row)] or below
        first = next((row for row in data if _count_values(row, indices)), None)
        if first is None and all(len(row.cells) == len(header.cells) for row in data):
            first = data[0] if data else header._replace(line=start)  # only missing values so far
        if first is None:
            continue
        for rival, rival_indices in headers:
            if header.line < rival.line < first.line and rival_indices != indices:
                raise ValueError(
                    f"line {header.line} or line {rival.line} could be the header:"
                    " choose one with --header-row"
                )
        header = max(rival for rival, _ in headers if rival.line < first.line)
        _check_header(header, first, indices, [] if request.header_row else rows)
        above = [row.line for row in data if header.line < row.line < first.line]
        if request.skip_rows is None and len(above) <= _MAX_UNIT_ROWS:
            start = first.line
        skipped = [row.line for row in rows if header.line < row.line < start]
        indices = [find_column(name, header.cells) for name in request.names]
        name_count = min(len(header.cells), len(first.cells))
        return Layout(
            name_count,
            indices,
            start,
            [row for row in below if row.line >= start] or [first],
            skipped,
        )
    return None


def raise_for_missing_header(rows: list[Row], request: ReadRequest) -> NoReturn:
    if not rows:
        raise ValueError("it is empty")
    if request.header_row == 0:
        raise ValueError("with --header-row 0, give the numbers of columns that hold values")
    if request.header_row:
        raise ValueError(f"line {request.header_row} is not a header with data under it")
    header = max(
        rows,
        key=lambda row: (
            sum(bool(match_names(name, row.cells)) for name in request.names),
            len(row.cells),
        ),
    )
    for name in request.names:
        find_column(name, header.cells)
    raise ValueError(
        f"there are no complete rows in the {MAX_LAYOUT_ROWS} lines at the top,"
        f" under line {header.line}"
    )


def find_footer(rows: list[Row], layout: Layout, request: ReadRequest) -> list[int]:
    """Return the lines of the footer: the last rows, if they start with a word and are not data."""
    if request.skip_footer is not None:
        return [row.line for row in rows if row.line > rows[-1].line - request.skip_footer]
    footer: list[int] = []
    pending: list[int] = []  # rows that hold a number, so that only a blank line sets them apart
    for above, row in reversed(list(itertools.pairwise(rows))):
        value_count = _count_values(row, layout.indices)
        first_cell = next((cell.strip() for cell in row.cells if cell.strip()), "")
        if value_count == 2 or re.match(r"[-+−.]?\d", first_cell):
            break
        pending.append(row.line)
        cells = [cell.strip().lower() for k in layout.indices[:2] for cell in row.cells[k : k + 1]]
        if value_count + sum(cell in _MISSING for cell in cells) == 2:
            continue  # an incomplete row
        if not value_count or find_summary_word(row.cells) or row.line > above.line + 1:
            footer = list(pending)
    return footer[::-1]
