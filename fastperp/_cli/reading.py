"""Reading a file as batches of complete rows. Every error names its file and line."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from pyarrow import compute

from .._jit.parallel import map_ordered
from .._optional import ThirdParty
from .cells import BadCellError, convert_keys, convert_values, infer_number_format
from .files import DECOMPRESSION_ERRORS, InputFile
from .layout import MAX_LAYOUT_ROWS, Row
from .request import Block, NumberFormat, ReadRequest
from .summaries import SummaryDetector

_MAX_THREADS = 8  # each holds a block in memory


class Batch(NamedTuple):
    values: dict[str, ThirdParty]  # NumPy arrays, by keyword
    keys: dict[str, ThirdParty]  # Arrow arrays, by column name
    origin: str  # such as "data.csv, line"
    lines: Sequence[int]
    incomplete_count: int = 0
    skipped_lines: Sequence[int] = ()  # of comments, notes and summaries

    def select(self, is_kept: ThirdParty) -> Batch:
        values = {name: column[is_kept] for name, column in self.values.items()}
        keys = {name: column.filter(is_kept) for name, column in self.keys.items()}
        return self._replace(values=values, keys=keys, lines=_list_lines(self.lines)[is_kept])


def _list_lines(lines: Sequence[int]) -> ThirdParty:
    return (
        np.arange(lines.start, lines.stop) if isinstance(lines, range) else np.asarray(lines, int)
    )


def _convert_to_numpy(column: ThirdParty) -> ThirdParty:
    """Unlike pyarrow's own conversion, DLPack does not import pandas."""
    is_numeric = not column.null_count and str(column.type).startswith(("double", "float", "int"))
    return np.from_dlpack(column) if is_numeric else column.to_numpy(zero_copy_only=False)


def _complete_format(block: Block, request: ReadRequest) -> NumberFormat:
    """If the first rows had no decimal mark, infer it from this block's cells that have one."""
    if block.number_format.decimal_separator is not None:
        return block.number_format
    rows = []
    for k, column in enumerate(block.columns[: len(request.columns)]):
        if str(column.type) == "string":
            marked_rows = compute.indices_nonzero(compute.match_substring_regex(column, "[.,]"))
            for row in marked_rows[:MAX_LAYOUT_ROWS].to_pylist():
                rows.append(Row(block.lines[row], [""] * k + [column[row].as_py()]))
    inferred = infer_number_format(
        rows, range(len(request.columns)), request, block.number_format.field_separator
    )
    return inferred._replace(date_order=block.number_format.date_order)


def _convert_block(
    read_block: Callable[[], Block], request: ReadRequest, origin: str
) -> tuple[Batch, Mapping[int, str]]:
    block = read_block()
    number_format = _complete_format(block, request)
    words = list(block.summary_words.values())
    cell_request = request._replace(
        na_values=[*request.na_values, *words, *(f"{word}:" for word in words)]
    )
    columns = []
    for name, column in zip(request.columns.values(), block.columns, strict=False):
        try:
            columns.append(convert_values(column, number_format, cell_request))
        except BadCellError as error:
            row, cell, problem = error.args
            raise ValueError(
                f"{origin.rpartition(' ')[2]} {block.lines[row]}: {cell!r} in"
                f" column {name!r} {problem}"
            ) from None
    columns += map(convert_keys, block.columns[len(columns) :])
    is_incomplete = functools.reduce(
        compute.or_, (compute.is_null(column, nan_is_null=True) for column in columns)
    )
    lines = block.lines
    if is_incomplete.true_count:
        is_complete = compute.invert(is_incomplete)
        columns = [column.filter(is_complete) for column in columns]
        lines = _list_lines(lines)[
            _convert_to_numpy(compute.indices_nonzero(is_complete).cast("int64"))
        ]
    values = dict(zip(request.columns, map(_convert_to_numpy, columns), strict=False))
    keys = dict(zip(request.by, columns[len(values) :], strict=True))
    return Batch(
        values, keys, origin, lines, is_incomplete.true_count, block.skipped_lines
    ), block.summary_words


def _convert_blocks(
    tasks: Iterable[Callable[[], Block]], request: ReadRequest, origin: str
) -> Iterator[Batch]:
    detector, last_line = SummaryDetector(), 0
    conversions = (functools.partial(_convert_block, task, request, origin) for task in tasks)
    for batch, words in map_ordered(conversions, _MAX_THREADS):
        if request.skip_footer is None and len(batch.lines):
            values = np.stack([batch.values[name].astype(float, copy=False) for name in "xy"])
            with np.errstate(all="ignore"):
                summaries = detector.find_summaries(values, batch.lines, words)
            if summaries:
                skipped = sorted([*batch.skipped_lines, *(int(batch.lines[k]) for k in summaries)])
                is_data = ~np.isin(np.arange(len(batch.lines)), summaries)
                batch = batch.select(is_data)._replace(skipped_lines=skipped)
            last_line = batch.lines[-1] if len(batch.lines) else last_line
        yield batch
    with np.errstate(all="ignore"):
        detector.check_end(last_line)


def read_file(file: InputFile, request: ReadRequest) -> Iterator[Batch]:
    name = file.name
    try:
        if file.format == "parquet":
            from .parquet import read_parquet

            yield from _convert_blocks(
                read_parquet(file, request), request._replace(skip_footer=0), f"{name}, row"
            )
        elif file.format == "workbook":
            from .workbook import choose_sheet, read_sheet

            sheet, cells = choose_sheet(file.stream, request)
            name = f"{name}, sheet {sheet!r}"
            task = functools.partial(read_sheet, file.stream, sheet, cells, request)
            yield from _convert_blocks([task], request, f"{name}, line")
        else:
            from .text import read_text

            yield from _convert_blocks(read_text(file.stream, request), request, f"{name}, line")
    except UnicodeError:
        raise ValueError(
            f"{name} is not {request.encoding} text: pass --encoding, such as cp1252 or utf-16"
        ) from None
    except (ValueError, OSError, NotImplementedError, *DECOMPRESSION_ERRORS) as error:
        has_line = str(error).startswith(("line", "row"))
        raise ValueError(f"{name}{',' if has_line else ':'} {error}") from None
