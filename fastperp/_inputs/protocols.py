"""Structural types of the arguments, which need no import of an optional library."""

from __future__ import annotations

import datetime
import decimal
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


class ArrowArray(Protocol):
    def __arrow_c_array__(self) -> tuple[object, object]: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


class DLPackArray(Protocol):
    def __dlpack_device__(self) -> tuple[int, int]: ...


class NumpyConvertible(Protocol):
    def __array__(self) -> NDArray[Any]: ...


class DaskCollection(Protocol):
    """A Dask array or series."""

    def __dask_keys__(self) -> object: ...


class Expression(Protocol):
    """A polars expression."""

    def over(self, *partition_by: Any) -> Any: ...
    def implode(self) -> Any: ...


class NamedArray(Protocol):
    """An xarray DataArray."""

    @property
    def dims(self) -> tuple[Hashable, ...]: ...
    @property
    def coords(self) -> object: ...


type Scalar = float | np.generic | decimal.Decimal | datetime.date | datetime.timedelta
type Values = (
    Scalar
    | Sequence[object]
    | NumpyConvertible
    | ArrowArray
    | ArrowStream
    | DLPackArray
    | DaskCollection
    | Expression
)
type Keys = Values | Mapping[str, Values]
