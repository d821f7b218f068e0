"""Parquet files. A directory that is named like site=north gives a column that its files lack."""

import functools
import io
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow
import pyarrow.parquet

from .files import InputFile
from .layout import find_column, match_names
from .request import Block, NumberFormat, ReadRequest

BLOCK_ROWS = 1 << 18


def read_parquet(file: InputFile, request: ReadRequest) -> Iterator[Callable[[], Block]]:
    if any(
        value is not None for value in (request.header_row, request.skip_rows, request.skip_footer)
    ):
        raise ValueError("--header-row, --skip-rows and --skip-footer do not apply to Parquet")
    source = (
        file.stream
        if isinstance(file.stream, io.BytesIO) or not Path(file.name).is_file()
        else file.name
    )
    parquet = pyarrow.parquet.ParquetFile(
        source, pre_buffer=False, coerce_int96_timestamp_unit="us"
    )
    stored = parquet.schema_arrow.names
    directories = [
        urllib.parse.unquote(part).partition("=") for part in Path(file.name).parent.parts
    ]
    partitions = {
        name: None if value == "__HIVE_DEFAULT_PARTITION__" else value
        for name, sign, value in directories
        if sign and not match_names(name, stored)
    }
    available = [*stored, *partitions]
    names = [available[find_column(name, available)] for name in request.names]
    number_format = NumberFormat(request.decimal or ".")
    first = 1
    for rows in parquet.iter_batches(BLOCK_ROWS, columns=list(set(names) & set(stored))):
        columns = [
            rows[name] if name in stored else pyarrow.repeat(partitions[name], len(rows))
            for name in names
        ]
        yield functools.partial(Block, columns, range(first, first + len(rows)), number_format)
        first += len(rows)
