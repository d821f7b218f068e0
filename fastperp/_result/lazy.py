"""`Lazy`, the result of a call on Dask collections."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from .._optional import ThirdParty, import_optional

if TYPE_CHECKING:
    import xarray

type DatasetBuilder = Callable[[Sequence[str] | None], xarray.Dataset]


def delay(function: Callable[..., object], *arguments: object) -> ThirdParty:
    return import_optional("dask", "dask").delayed(function)(*arguments)


class Lazy[Result]:
    """A result that Dask has not computed yet. ``dask.compute`` takes several at once."""

    def __init__(self, value: ThirdParty, build_dataset: DatasetBuilder | None = None) -> None:
        self._value = value
        self._build_dataset = build_dataset

    def compute(self, **options: object) -> Result:
        """Return the eager result. The options are Dask's, such as `scheduler`."""
        return self._value.compute(**options)

    def then[Other](self, function: Callable[[Result], Other]) -> Lazy[Other]:
        """Return the lazy result of applying `function` to this result."""
        return Lazy(delay(function, self._value))

    def to_xarray(self, fields: Sequence[str] | None = None) -> xarray.Dataset:
        """Return a Dataset of the fields, each of which is a lazy Dask array."""
        if self._build_dataset is None:
            raise TypeError(
                "only a lazy fit of DataArrays without by has to_xarray(): call compute() first"
            )
        return self._build_dataset(fields)

    def __getattr__(self, name: str) -> ThirdParty:
        if name.startswith("__dask_"):
            return getattr(self._value, name)
        raise AttributeError(f"a lazy result has no {name!r} yet: call compute() first")

    def __repr__(self) -> str:
        return "<lazy fastperp result: call compute()>"
