"""A digest of the source files that a kernel is compiled from, found through their imports."""

import functools
import hashlib
import importlib.util
import re
import sys
from collections.abc import Iterable
from typing import Any

_IMPORT = re.compile(rb"(?m)^(?:lazy )?from (\.[\w.]*|fastperp[\w.]*) import (\([^)]*|.*)")


@functools.cache
def _read_module(name: str) -> tuple[bytes, list[str]]:
    """Return the hash of a module's file, and the modules of this package that it imports."""
    spec: Any = sys.modules[name].__spec__
    source = spec.loader.get_data(spec.origin)  # the loader also reads from a zip archive
    imported = []
    for module, names in _IMPORT.findall(source):
        target = importlib.util.resolve_name(module.decode(), spec.parent)
        imported += [target, *(f"{target}.{name}" for name in re.findall(r"\w+", names.decode()))]
    return hashlib.sha256(source).digest(), [name for name in imported if name in sys.modules]


def compute_digest(modules: Iterable[str], details: str) -> str:
    """Return a short hash of `modules`, their transitive imports, and `details`."""
    hashes: dict[str, bytes] = {}
    pending = list(modules)
    while pending:
        name = pending.pop()
        if name not in hashes:
            hashes[name], imported = _read_module(name)
            pending += imported
    return hashlib.sha256(b"".join(sorted(hashes.values())) + details.encode()).hexdigest()[:16]
