"""Parsing dates and times. The order of day and month is used only if the file shows it."""

import calendar
import contextlib
import re

import pyarrow
from pyarrow import compute

from .._optional import ThirdParty

DATE = r"(?:\d{4}[-/]\d\d?(?:[-/]\d|$)|\d\d?(?:[-/.]\d\d?[-/.]|[- ][A-Za-z]{3,9}[- ])\d{4})"

_DAY_FIRST = r"\3-\2-\1"
_MONTH_FIRST = r"\3-\1-\2"
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
_ZONED = r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$"
_ISO_RULES = (
    ("/", "-"),
    (r"^(\d{4}-\d\d?)$", r"\1-01"),
    (r"^(\d{4})-(\d)-", r"\1-0\2-"),
    (r"^(\d{4}-\d\d)-(\d)( |T|$)", r"\1-0\2\3"),
    (r" (\d):", r" 0\1:"),
    (r"(\.\d{6})\d+", r"\1"),
    (r" (Z|[+-]\d\d:?\d\d)$", r"\1"),
)


def infer_order(cells: list[str]) -> str | None:
    """Return the substitution for dates that end with the year, if a day above 12 shows it."""
    for cell in cells:
        if match := re.match(_YEAR_LAST, cell):
            if int(match[1]) > 12 or "." in match[0]:
                return _DAY_FIRST
            if int(match[2]) > 12:
                return _MONTH_FIRST
    return None


def parse_times(column: ThirdParty, order: str | None) -> ThirdParty:
    """Return microseconds in UTC. A cell that is not a time raises ArrowInvalid."""
    naive, aware = pyarrow.timestamp("us"), pyarrow.timestamp("us", "UTC")
    with contextlib.suppress(pyarrow.ArrowInvalid):  # ISO 8601 needs none of the substitutions
        return column.cast(aware if re.search(_ZONED, column[0].as_py() or "") else naive).cast(
            naive
        )
    rules = list(_ISO_RULES) if order is None else [(_YEAR_LAST, order), *_ISO_RULES]
    if compute.any(compute.match_substring_regex(column, "[a-zA-Z]{3}")).as_py():
        for month, name in enumerate(calendar.month_abbr[1:], 1):
            rules.insert(0, (rf"(?i)^(\d\d?)[- ]{name}[a-z]*[- ](\d{{4}})", rf"\2-{month}-\1"))
    for pattern, replacement in rules:
        column = compute.replace_substring_regex(column, pattern, replacement)
    is_zoned = compute.match_substring_regex(column, _ZONED)
    zoned = compute.if_else(is_zoned, column, None).cast(aware).cast(naive)
    return compute.coalesce(compute.if_else(is_zoned, None, column).cast(naive), zoned)
