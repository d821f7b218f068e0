"""Imports follow the table of packages in docs/architecture.md, and form no cycle."""

import ast
import graphlib
import importlib.util
import re
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
LAYERS = re.findall(r"(?m)^\| `(\w+)(?:/|\.py)` \|", PAGE)
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in (ROOT / "fastperp").rglob("*.py")
}


def list_imports(module, is_nested_included=False):
    """Yield the imported names: by default, only those that load with the module."""
    tree = ast.parse(MODULES[module].read_text(encoding="utf-8"))
    for node in ast.walk(tree) if is_nested_included else tree.body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name(
                "." * node.level + (node.module or ""), module.rpartition(".")[0]
            )
            yield from (f"{origin}.{alias.name}" for alias in node.names)


def test_imports_point_down_the_table():
    for module in MODULES.keys() - {"fastperp.__init__", "fastperp.__main__"}:
        allowed = LAYERS[LAYERS.index(module.split(".")[1]) :]
        for name in list_imports(module):
            package, _, rest = name.partition(".")
            if package == "fastperp" and rest.partition(".")[0] in LAYERS:
                assert rest.partition(".")[0] in allowed, f"{module} imports {name}"


def test_modules_form_no_cycle():
    graph = {
        module: {
            name if name in MODULES else name.rpartition(".")[0] for name in list_imports(module)
        }
        for module in MODULES
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= MODULES.keys()


def test_the_core_imports_only_numpy_and_only_jit_uses_numba_s_internals():
    for module in MODULES:
        for name in list_imports(module, is_nested_included=True):
            if module.startswith("fastperp._core"):
                assert (
                    name.startswith(("fastperp._core", "numpy"))
                    or name.split(".")[0] in sys.stdlib_module_names
                )
            if name.startswith(("numba.core", "llvmlite")):
                assert module.startswith("fastperp._jit"), module
