"""Workbooks. Numbers and dates keep their types; only text cells are parsed."""

import datetime
import itertools
import zipfile

import numpy as np
import pyarrow

from .._optional import ThirdParty, import_optional
from .cells import infer_number_format
from .layout import (
    MAX_LAYOUT_ROWS,
    Row,
    find_footer,
    find_layout,
    is_comment,
    match_names,
    raise_for_missing_header,
)
from .request import Block, ReadRequest
from .summaries import find_summary_word

type Cells = list[list[object]]


def _format_rows(cells: Cells) -> list[Row]:
    """Return the rows that are not blank as text, which serves the layout and the keys."""
    rows = (
        Row(
            line,
            [
                repr(cell).removesuffix(".0")
                if type(cell) is float
                else " ".join(str(cell).split())
                for cell in row
            ],
        )
        for line, row in enumerate(cells, 1)
    )
    return [row for row in rows if any(row.cells)]


def choose_sheet(stream: ThirdParty, request: ReadRequest) -> tuple[str, Cells]:
    """Return the sheet that `request` names, or else the only one that has the columns."""
    calamine = import_optional("python_calamine", "cli")
    try:
        book = calamine.CalamineWorkbook.from_filelike(stream)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
            for name in book.sheet_names
        }
    except calamine.CalamineError as error:
        raise ValueError(f"it cannot be read as a workbook: {error}") from None
    names = chosen = list(sheets)
    if request.sheet is not None:
        chosen = [names[k] for k in match_names(request.sheet, names)]
    elif len(names) > 1:
        chosen = [
            name
            for name in names
            if find_layout(_format_rows(sheets[name][:MAX_LAYOUT_ROWS]), request)
        ]
    if len(chosen) != 1:
        raise ValueError(
            f"{len(chosen) or 'none'} of the sheets {names} match the options:"
            " name one with --sheet"
        )
    return chosen[0], sheets[chosen[0]]


def _check_formulas(stream: ThirdParty, sheet: str, cells: set[tuple[int, int]]) -> None:
    """Raise if one of `cells` is a formula that its writer stored without a value."""
    if not cells or not (
        path := zipfile.is_zipfile(stream) and zipfile.Path(stream, "xl/workbook.xml")
    ):
        return
    if path.exists() and b'fullCalcOnLoad="1"' in path.read_bytes():
        book = import_optional("openpyxl", "cli").load_workbook(stream, read_only=True)
        for cell in itertools.chain.from_iterable(book[sheet].iter_rows()):
            if cell.data_type == "f" and (cell.row, cell.column - 1) in cells:
                raise ValueError(
                    f"the formula in {cell.coordinate} has no stored value: recalculate and save"
                    " the workbook in a spreadsheet program"
                )


def _make_column(cells: list[object], has_times: bool) -> ThirdParty:
    """Return a struct of the typed cells and the text cells."""
    typed = [None if isinstance(cell, str) else cell for cell in cells]
    if has_times and any(isinstance(cell, datetime.date) for cell in typed):
        values = pyarrow.array(
            np.array(
                [cell if isinstance(cell, datetime.date) else None for cell in typed], "M8[us]"
            )
        )
    else:
        values = pyarrow.array(
            [cell if type(cell) in (int, float) else None for cell in typed], "double"
        )
    texts = [
        None if is_typed else str(cell)
        for cell, is_typed in zip(cells, values.is_valid().to_pylist(), strict=True)
    ]
    return pyarrow.StructArray.from_arrays(
        [values, pyarrow.array(texts, "string")], ["typed", "text"]
    )


def read_sheet(stream: ThirdParty, sheet: str, cells: Cells, request: ReadRequest) -> Block:
    rows = _format_rows(cells)
    head = rows[: MAX_LAYOUT_ROWS + (request.header_row or 0)]
    layout = find_layout(head, request) or raise_for_missing_header(head, request)
    rows = [row for row in rows if row.line >= layout.first_line]
    skipped = {*layout.skipped_lines, *find_footer(rows, layout, request)}
    if not all(map(is_comment, layout.rows)):
        skipped |= {row.line for row in rows if is_comment(row)}
    value_indices = layout.indices[: len(request.columns)]
    _check_formulas(
        stream,
        sheet,
        {(row.line, k) for row in rows for k in value_indices if row.cells[k] in ("", "0")},
    )
    rows = [row for row in rows if row.line not in skipped]
    columns = [
        _make_column([cells[row.line - 1][k] for row in rows], request.has_times)
        for k in value_indices
    ]
    columns += [
        pyarrow.array([row.cells[k] for row in rows], "string")
        for k in layout.indices[len(columns) :]
    ]
    text_rows = [
        Row(row.line, [cell if isinstance(cell, str) else "" for cell in cells[row.line - 1]])
        for row in layout.rows
    ]
    words = {row.line: word for row in rows if (word := find_summary_word(row.cells))}
    return Block(
        columns,
        [row.line for row in rows],
        infer_number_format(text_rows, layout.indices, request, "\t"),
        sorted(skipped),
        words,
    )
