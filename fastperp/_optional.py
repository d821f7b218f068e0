"""Optional libraries: recognising their objects without importing them, and importing on use."""

import functools
import importlib
from types import ModuleType
from typing import Any

# An object that a caller passed as data, or one of an optional library. It can be of any type.
type ThirdParty = Any

_KNOWN_LIBRARIES = {"dask", "dask_expr", "pandas", "pint", "polars", "pyarrow", "xarray"}


@functools.lru_cache(maxsize=256)
def _get_type_library(value_type: type) -> str:
    packages = [base.__module__.partition(".")[0] for base in value_type.__mro__]
    if "pandas" in packages:  # including xarray's CFTimeIndex, which is a pandas Index
        return "pandas"
    return next((package for package in packages if package in _KNOWN_LIBRARIES), "").removesuffix(
        "_expr"
    )


def get_library(value: object) -> str:
    """Return the optional library that defines the value's type or a base of it, or else ''."""
    value_type: type = type(value)
    return _get_type_library(value_type)


def import_optional(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        message = f"this needs {module}: install it with `pip install 'fastperp[{extra}]'`"
        raise ImportError(message) from error
