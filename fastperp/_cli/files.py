"""Finding the input files, and opening them by their signatures."""

import bz2
import contextlib
import glob
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Iterator
from compression import zstd
from pathlib import Path
from typing import Any, NamedTuple

from .._optional import ThirdParty

_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
_FORMATS = {b"PAR1": "parquet", b"PK\x03\x04": "workbook", b"\xd0\xcf\x11\xe0": "workbook"}
DECOMPRESSION_ERRORS = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)


class InputFile(NamedTuple):
    name: str
    stream: ThirdParty  # of the decompressed bytes
    format: str


def _list_directory(directory: Path) -> list[str]:
    """Tools that write a table in parts start their other files with a dot or an underscore."""
    if log := next(directory.rglob("_delta_log"), None):
        raise ValueError(
            f"{log} marks a Delta Lake table, whose directory keeps removed"
            " files: export it to Parquet"
        )
    return [
        str(path)
        for path in sorted(directory.rglob("*"))
        if path.is_file() and not any(part[0] in "._" for part in path.relative_to(directory).parts)
    ]


def find_files(patterns: list[str]) -> list[str]:
    names: dict[Path, str] = {}
    for pattern in patterns or ["-"]:
        is_literal = pattern == "-" or Path(pattern).exists()
        matches = [pattern] if is_literal else sorted(glob.glob(pattern, recursive=True))
        files = [
            name
            for match in matches
            for name in (_list_directory(Path(match)) if Path(match).is_dir() else [match])
        ]
        if not files:
            raise ValueError(f"{pattern}: no such file")
        for name in files:
            if Path(name).resolve() in names:
                raise ValueError(f"{name} is named twice")
            names[Path(name).resolve()] = name
    return list(names.values())


@contextlib.contextmanager
def open_file(name: str) -> Iterator[InputFile]:
    if name == "-" and sys.stdin.isatty():
        raise ValueError("name a file, or pipe one to standard input")
    with sys.stdin.buffer if name == "-" else open(name, "rb") as source:
        stream: ThirdParty = source
        for signature, open_compressed in _DECOMPRESSORS.items():
            if stream.peek(8).startswith(signature):
                stream = open_compressed(stream)
        file_format = _FORMATS.get(stream.peek(4)[:4], "text")
        if file_format != "text" and (stream is not source or not stream.seekable()):
            stream = io.BytesIO(stream.read())
        yield InputFile("standard input" if name == "-" else name, stream, file_format)
