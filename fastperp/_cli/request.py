"""What to read from each file, and the blocks of cells that the readers yield."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._optional import ThirdParty


class ReadRequest(NamedTuple):
    columns: dict[str, str]  # names, by the keyword that takes them; x and y come first
    by: list[str]
    has_times: bool
    decimal: str | None
    encoding: str
    sheet: str | None
    header_row: int | None
    skip_rows: int | None
    skip_footer: int | None
    na_values: list[str]

    @property
    def names(self) -> list[str]:
        return [*self.columns.values(), *self.by]


class NumberFormat(NamedTuple):
    decimal_separator: str | None = None  # None until a cell shows it
    has_thousands: bool = False  # whether the other mark is known to separate thousands
    date_order: str | None = None
    field_separator: str = ","


class Block(NamedTuple):
    """Consecutive rows of the requested columns, as Arrow arrays."""

    columns: Sequence[ThirdParty]
    lines: Sequence[int]  # the line or row number of each row
    number_format: NumberFormat = NumberFormat()
    skipped_lines: Sequence[int] = ()  # of comments, notes and units
    summary_words: Mapping[int, str] = frozendict()  # such as "total", by line


MISSING_VALUES = ("", "NA", "N/A", "NaN", "-NaN", "null", "None", "#N/A", "<NA>", "NaT")
