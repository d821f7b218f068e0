"""Delimited text. The layout comes from the first and last lines, and Arrow parses the data."""

import codecs
import contextlib
import csv
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow
import pyarrow.csv
from pyarrow import compute

from .._optional import ThirdParty
from .cells import infer_number_format, is_float_cell
from .layout import (
    COMMENT,
    MAX_LAYOUT_ROWS,
    Layout,
    Row,
    find_footer,
    find_layout,
    is_comment,
    raise_for_missing_header,
)
from .request import MISSING_VALUES, Block, NumberFormat, ReadRequest
from .summaries import SUMMARY_WORD

MAX_LINE_LENGTH = 1 << 21
BLOCK_SIZE = 1 << 21
_SPACE = " "  # the separator of aligned columns
_SEPARATORS = ("\t", ";", "|", ",", _SPACE)
_LONG_LINE_MESSAGE = f"a line is longer than {MAX_LINE_LENGTH:,} characters"
csv.field_size_limit(MAX_LINE_LENGTH)


def _read_lines(stream: ThirdParty) -> Iterator[bytes]:
    """Yield whole lines that end in LF, outside quotes unless a quote is stray."""
    pending = b""
    while data := stream.read(BLOCK_SIZE):
        data = pending + data + stream.readline(MAX_LINE_LENGTH)
        if b"\r" in data:
            data += stream.read(1) if data.endswith(b"\r") else b""
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        end = data.rfind(b"\n") + 1
        if len(data) - end > MAX_LINE_LENGTH:
            raise ValueError(_LONG_LINE_MESSAGE)
        if (
            b'"' in data
            and data.count(b'"', 0, end) % 2
            and len(data) < BLOCK_SIZE + MAX_LINE_LENGTH
        ):
            end = 0
        pending = data[end:]
        yield data[:end]
    yield pending.rstrip(b"\r\n") + b"\n" if pending else b""


def _split_rows(text: str, first_line: int, separator: str) -> list[Row]:
    """Return the rows that are not blank. A title's quotes need not be balanced."""
    lines = [
        " ".join(line.split()) + "\n" if separator == _SPACE else line + "\n"
        for line in text.split("\n")
    ]
    rows = []
    start = 0
    while start < len(lines):
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        cells = next(reader)
        if reader.line_num > 1 and start + reader.line_num == len(lines):
            cells = lines[start].split(separator)
        if "".join(lines[start].split()):
            rows.append(Row(first_line + start, cells))
        start += reader.line_num if start + reader.line_num < len(lines) else 1
    return rows


class _Parser(NamedTuple):
    layout: Layout
    separator: str
    number_format: NumberFormat
    request: ReadRequest
    has_comments: bool  # false if every one of the first rows starts with #
    float_indices: set[int]  # of the columns that Arrow may convert itself

    def _read_table(
        self, data: bytes, is_typed: bool, invalid: list[ThirdParty] | None
    ) -> ThirdParty:
        """Append rows of another width to `invalid` or, if that is None, pad them."""
        layout = self.layout
        types = {
            str(k): "double" if is_typed and k in self.float_indices else "string"
            for k in layout.indices
        }
        width = max(len(layout.rows[0].cells), layout.name_count)

        def record_invalid(row: ThirdParty) -> str:
            assert invalid is not None
            invalid.append(row)
            return "skip"

        return pyarrow.csv.read_csv(
            pyarrow.BufferReader(data or b"\n"),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=len(data) + 1,
                column_names=list(map(str, range(width))),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                pad_short_rows=invalid is None,
                invalid_row_handler=None if invalid is None else record_invalid,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[*MISSING_VALUES, *self.request.na_values],
                decimal_point=self.number_format.decimal_separator or ".",
            ),
        )

    def _split_records(self, text: str, line: int, skipped: list[int]) -> dict[int, str]:
        """Return the records by line, without comments, blank lines and spaces before quotes."""
        separator = re.escape(self.separator)
        quoted = '"(?:[^"]|"")*+"'
        rest = rf"[^{separator}\n]*"
        field = rf'(?: *{quoted}(?= *[{separator}\n]) *| *"[^"\n]*"{rest}|(?! *"){rest})'
        record = re.compile(rf"{field}(?:{separator}{field})*+\n")
        padding = re.compile(rf"(?:^|(?<={separator})) *({quoted})")
        records, position = {}, 0
        while position < len(text):
            content = text[position : text.index("\n", position) + 1]
            if self.has_comments and re.match(COMMENT, content):
                skipped.append(line)
            elif '"' in content:
                if not (match := record.match(text, position)):
                    raise ValueError(f"line {line}: a quote is not closed")
                content = match[0]
                records[line] = padding.sub(r"\1", content)
            elif content.strip():
                records[line] = content
            position += len(content)
            line += content.count("\n")
        return records

    def _read_irregular(
        self, text: str, first_line: int, skipped: list[int]
    ) -> tuple[ThirdParty, list[int]]:
        records = self._split_records(text, first_line, skipped)
        lines = list(records)
        invalid: list[ThirdParty] = []
        self._read_table("".join(records.values()).encode(), False, invalid)
        for row in invalid:
            line, expected = lines[row.number - 1], self.layout.name_count
            content = row.text.rstrip(self.separator + " ")
            field_count = row.actual_columns - row.text[len(content) :].count(self.separator)
            if field_count <= expected <= row.actual_columns:  # only trailing separators differ
                records[line] = (content or self.separator) + "\n"
            elif field_count == 1 and not re.match(r'[\s"]*[-+−.]?\d', content):
                skipped += [line] if records.pop(line) and content else []
            else:
                amount = "more" if field_count > expected else "fewer"
                raise ValueError(
                    f"line {line}: the row has {amount} fields than the header's {expected}"
                )
        return self._read_table("".join(records.values()).encode(), False, None), list(records)

    def _find_summary_words(self, data: bytes, first_line: int) -> dict[int, str]:
        """Return the keyword of each line that has one. Most blocks need no search by line."""
        if np.frombuffer(data, np.uint8).max(initial=0) < ord("A"):
            return {}
        separator = f"[{self.separator}]"
        pattern = rf'(?im)(?:^|{separator}) *"?({SUMMARY_WORD}):?"? *(?:{separator}|$)'
        # Unlike `pyarrow.array`, this neither copies the block nor imports pandas.
        offsets = pyarrow.py_buffer(np.array([0, len(data)], np.int32))
        block = pyarrow.Array.from_buffers(
            pyarrow.binary(), 1, [None, offsets, pyarrow.py_buffer(data)]
        )
        if not compute.match_substring_regex(block, pattern).true_count:
            return {}
        lines = compute.split_pattern(block, "\n").flatten()
        indices = compute.indices_nonzero(compute.match_substring_regex(lines, pattern))
        texts = (line.decode(errors="replace") for line in lines.take(indices).to_pylist())
        matches = zip(indices.to_pylist(), map(re.compile(pattern).search, texts), strict=True)
        return {first_line + index: match[1].lower() for index, match in matches if match}

    def parse(self, data: bytes, lines: range, skipped: list[int]) -> Block:
        if self.separator == _SPACE:
            data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
        row_lines: Sequence[int] = lines
        table = None
        if not (b"#" in data or (b'"' in data and b' "' in data)):
            with contextlib.suppress(pyarrow.ArrowInvalid):  # the text of the cells names the cause
                table = self._read_table(
                    data, self.number_format.decimal_separator is not None or b"." not in data, []
                )
        if table is None or len(table) != len(lines):
            table, row_lines = self._read_irregular(data.decode(), lines.start, skipped)
        words = self._find_summary_words(data, lines.start)
        columns = [table[str(k)].combine_chunks() for k in self.layout.indices]
        return Block(columns, row_lines, self.number_format, sorted(skipped), words)


def _make_parser(head: str, request: ReadRequest) -> _Parser:
    if "\0" in head:
        raise UnicodeError
    if max(map(len, head.split("\n"))) >= MAX_LINE_LENGTH:
        raise ValueError(_LONG_LINE_MESSAGE)
    candidates = {separator: _split_rows(head, 1, separator) for separator in _SEPARATORS}
    for separator, rows in candidates.items():
        is_used = any(len(row.cells) > 1 and row.line >= (request.header_row or 0) for row in rows)
        if is_used and (layout := find_layout(rows, request, separator == _SPACE)):
            number_format = infer_number_format(layout.rows, layout.indices, request, separator)
            has_comments = not all(map(is_comment, layout.rows))
            float_indices = {
                k
                for k in set(layout.indices) - set(layout.indices[len(request.columns) :])
                if all(is_float_cell(cell) for row in layout.rows for cell in row.cells[k : k + 1])
            }
            return _Parser(layout, separator, number_format, request, has_comments, float_indices)
    likeliest = max(candidates.values(), key=lambda rows: sum(len(row.cells) > 1 for row in rows))
    raise_for_missing_header(likeliest, request)


def _count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))  # faster than count


def read_text(stream: ThirdParty, request: ReadRequest) -> Iterator[Callable[[], Block]]:
    """Yield a task for each block, which any thread may run."""
    if codecs.lookup(request.encoding).name != "utf-8":
        stream = codecs.EncodedFile(stream, "utf-8", request.encoding)
    chunks = _read_lines(stream)
    head_size = MAX_LAYOUT_ROWS + (request.header_row or 0) + (request.skip_rows or 0)
    data = b""
    while _count_lines(data) < head_size and (chunk := next(chunks, None)) is not None:
        data += chunk
    head = data.removeprefix(codecs.BOM_UTF8).split(b"\n", head_size)
    parser = _make_parser(b"\n".join(head[:head_size]).decode() + "\n", request)
    line, skipped = parser.layout.first_line, list(parser.layout.skipped_lines)
    data = b"\n".join(head[line - 1 :])
    tail_size = MAX_LAYOUT_ROWS + (request.skip_footer or 0)
    line_count, next_data = _count_lines(data), b""
    for chunk in chunks:
        next_data += chunk
        next_line_count = _count_lines(next_data)
        if next_line_count >= tail_size:  # so the footer is not in `data`
            yield functools.partial(parser.parse, data, range(line, line + line_count), skipped)
            line += line_count
            data, line_count, next_data, skipped = next_data, next_line_count, b"", []
    yield functools.partial(_parse_last_block, parser, data + next_data, line, skipped, tail_size)


def _parse_last_block(
    parser: _Parser, data: bytes, line: int, skipped: list[int], tail_size: int
) -> Block:
    texts = data.split(b"\n")[:-1]
    start = max(len(texts) - tail_size, 0)
    rows = _split_rows(b"\n".join([*texts[start:], b""]).decode(), line + start, parser.separator)
    footer = find_footer(rows, parser.layout, parser.request)
    count = footer[0] - line if footer else len(texts)
    return parser.parse(
        b"\n".join([*texts[:count], b""]), range(line, line + count), skipped + footer
    )
