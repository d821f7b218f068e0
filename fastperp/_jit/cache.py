"""The disk cache of compiled kernels.

numba's own cache misses edits to callees in other files, has no checksum, skips a read-only
directory, and imports the whole compiler (0.3 s) before it loads anything. Here a file's name
identifies the kernel's sources, variant and processor, and its first bytes are a checksum.
"""

import hashlib
import logging
import os
import pickle
from pathlib import Path

import numba
from numba.core import registry, serialize
from numba.core.compiler import CompileResult
from numba.misc.appdirs import AppDirs

_LOG = logging.getLogger("fastperp")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def describe_processor() -> str:
    """Return the name and the features of the target processor."""
    return repr(registry.cpu_target.target_context.codegen().magic_tuple())


def _list_paths(name: str) -> list[Path]:
    """Return the candidate files for a kernel, in order of preference."""
    if numba.config.CACHE_DIR:
        directories = [Path(numba.config.CACHE_DIR, "fastperp")]
    else:
        user_cache = AppDirs(appname="numba", appauthor=False).user_cache_dir
        directories = [Path(__file__).parent / "__pycache__", Path(user_cache, "fastperp")]
    return [directory / f"{name}.nbc" for directory in directories]


def read_payload(name: str) -> bytes | None:
    """Return the content of a kernel's first intact file, or None."""
    for path in _list_paths(name):
        try:
            content = path.read_bytes()
        except OSError:
            continue
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() == checksum:
            return payload
        _LOG.info("ignoring %s, whose checksum is wrong", path)
    return None


def write_payload(name: str, payload: bytes) -> None:
    """Write a kernel's file in the first writable directory."""
    for path in _list_paths(name):
        temporary = path.with_suffix(f".{os.urandom(8).hex()}.tmp")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                temporary.write_bytes(hashlib.sha256(payload).digest() + payload)
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)
        except OSError as error:
            _LOG.info("cannot write %s: %s", path, error)
        else:
            return


def load_result(name: str) -> CompileResult | None:
    """Return a CPU kernel's machine code, or None if it is not in the cache."""
    payload = read_payload(name)
    if payload is None:
        return None
    return CompileResult._rebuild(registry.cpu_target.target_context, *pickle.loads(payload))


def save_result(name: str, result: CompileResult) -> None:
    write_payload(name, serialize.dumps(result._reduce()))
