"""Converting Arrow columns to numbers, times and keys."""

import bisect
import re
from collections.abc import Callable, Sequence

import pyarrow
from pyarrow import compute

from .._optional import ThirdParty
from . import dates
from .layout import Row
from .request import MISSING_VALUES, NumberFormat, ReadRequest

_PADDING = ' \t\u00a0"'
# With these thousands and decimal marks.
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}([{}]\d{{3}})+([{}]\d*)?$"
_SPACES = " \u00a0\u202f'’"  # which can only separate thousands
_OTHER_MARK = {".": ",", ",": "."}
_AMBIGUOUS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_LONG_INTEGER = r"-?\d{16,19}"


class BadCellError(Exception):
    """The arguments are the row's index in its block, and the problem."""


def is_float_cell(cell: str) -> bool:
    return not (re.match(dates.DATE, cell.strip()) or re.fullmatch(_LONG_INTEGER, cell.strip()))


def infer_number_format(
    rows: list[Row], indices: Sequence[int], request: ReadRequest, separator: str
) -> NumberFormat:
    """Infer the format from a sample.

    A cell like 1,234 is accepted only if the others explain it.
    """
    cells = [
        (row.line, name, row.cells[k].strip(_PADDING))
        for row in rows
        for name, k in zip(request.columns.values(), indices, strict=False)
        if k < len(row.cells)
    ]
    result = NumberFormat(
        request.decimal, True, dates.infer_order([cell for *_, cell in cells]), separator
    )
    marked = [
        entry
        for entry in cells
        if re.fullmatch(r"[-+−]?[\d\s'’]*[.,][\d.,]*([eEdD].*)?", entry[2])
        and not re.match(dates.DATE, entry[2])
    ]
    if request.decimal:
        return result
    for mark, other in _OTHER_MARK.items():
        grouped = (cell for *_, cell in marked if re.match(_GROUPED.format(other, mark), cell))
        if any(mark in cell or cell.count(other) > 1 for cell in grouped):
            return result._replace(decimal_separator=mark)
    marks = [
        "." if "." in cell else "," for *_, cell in marked if not re.fullmatch(_AMBIGUOUS, cell)
    ]
    usual = "," if separator == ";" else "."
    has_hundreds = {
        name for _, name, cell in cells if separator != "," and re.fullmatch(r"[+-]?\d{3}", cell)
    }
    for line, name, cell in [] if marks else marked:
        if usual not in cell or name in has_hundreds:
            raise ValueError(
                f"line {line}: {cell!r} in column {name!r} is ambiguous, as it may have thousands:"
                " name the decimal mark with --decimal"
            )
    return result._replace(
        decimal_separator=next(iter(marks), usual if marked or separator == "," else None),
        has_thousands=False,
    )


def _parse_numbers(column: ThirdParty, number_format: NumberFormat) -> ThirdParty:
    mark = number_format.decimal_separator or "."
    thousands = _SPACES + _OTHER_MARK[mark] * number_format.has_thousands
    column = compute.replace_substring(column, "−", "-")
    column = compute.replace_substring_regex(column, r"[dD]([+-]?\d+)$", r"e\1")
    is_grouped = compute.match_substring_regex(column, _GROUPED.format(thousands, mark))
    column = compute.if_else(
        is_grouped, compute.replace_substring_regex(column, f"[{thousands}]", ""), column
    )
    if mark == ",":  # a point then makes its cell invalid
        column = compute.replace_substring(compute.replace_substring(column, ".", "?"), ",", ".")
    return column.cast("double")


def _describe_problem(cell: str, is_time: bool) -> str:
    if is_time:
        return (
            "is not an unambiguous time: use the form 2024-12-31 23:59, with Z"
            " or an offset as any zone"
        )
    if re.match(dates.DATE, cell):
        return "is not a number; dates need --time-unit"
    if re.fullmatch(r"[-+\d\s]+[,.][\d\s,.]+", cell):
        return "is not a number like the others; name the decimal mark with --decimal"
    return "is not a number; if it marks a missing value, pass it as --na-value"


def _try_conversion(convert: Callable[[ThirdParty], ThirdParty], column: ThirdParty) -> ThirdParty:
    try:
        return convert(column)
    except pyarrow.ArrowInvalid:
        return None


def _parse_text(
    column: ThirdParty, number_format: NumberFormat, request: ReadRequest
) -> ThirdParty:
    """Parse text cells. The first value decides whether they are times, int64 or float64."""
    column = compute.utf8_trim(column.cast("string"), _PADDING)
    missing = pyarrow.array([value.lower() for value in (*MISSING_VALUES, *request.na_values)])
    column = compute.if_else(compute.is_in(compute.utf8_lower(column), missing), None, column)
    first = next((cell.as_py() for cell in column.drop_null()), "")
    is_time = request.has_times and bool(re.match(dates.DATE, first))

    def convert(cells: ThirdParty) -> ThirdParty:
        if is_time:
            return dates.parse_times(cells, number_format.date_order)
        if re.fullmatch(_LONG_INTEGER, first) and 2**53 <= abs(int(first)) < 2**63:
            return cells.cast("int64")
        return _parse_numbers(cells, number_format)

    if (values := _try_conversion(convert, column)) is None:  # Arrow does not say which cell failed
        row = bisect.bisect_left(
            range(len(column)),
            True,
            key=lambda row: _try_conversion(convert, column[: row + 1]) is None,
        )
        cell = column[row].as_py()
        raise BadCellError(row, cell[:60], _describe_problem(cell, is_time))
    return values


def convert_values(
    column: ThirdParty, number_format: NumberFormat, request: ReadRequest
) -> ThirdParty:
    """Return numbers or times, with null for a missing value."""
    if pyarrow.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pyarrow.types.is_struct(column.type):  # the typed cells and the text cells of a workbook
        typed, parsed = (
            column.field("typed"),
            _parse_text(column.field("text"), number_format, request),
        )
        column = (
            compute.coalesce(typed, parsed)
            if typed.type == parsed.type
            else min(typed, parsed, key=lambda part: part.null_count)
        )
        if column.null_count != typed.null_count + parsed.null_count - len(column):
            raise ValueError("a column mixes dates and numbers")
    elif "string" in str(column.type):
        column = _parse_text(column, number_format, request)
    elif str(column.type).startswith(("decimal", "bool", "halffloat", "null")):
        column = column.cast("double")
    for value in request.na_values:
        if re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", value, re.I) and not pyarrow.types.is_temporal(
            column.type
        ):
            column = compute.if_else(
                compute.equal(column.cast("double", safe=False), float(value)), None, column
            )
    return column


def convert_keys(column: ThirdParty) -> ThirdParty:
    """Return integers, or trimmed text in Unicode's form NFC. An empty key is missing."""
    if pyarrow.types.is_integer(column.type):
        return column
    if pyarrow.types.is_floating(column.type):  # adding 0 turns -0 into 0
        column = compute.if_else(
            compute.is_nan(column), None, compute.add(column, pyarrow.scalar(0, column.type))
        )
    encoded = column.dictionary_encode()
    keys = compute.utf8_normalize(
        compute.utf8_trim_whitespace(encoded.dictionary.cast("string")), "NFC"
    )
    return compute.if_else(compute.equal(keys, ""), None, keys).take(encoded.indices)
