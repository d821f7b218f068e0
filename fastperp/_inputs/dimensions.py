"""DataArrays in: dimensions are matched by name, and become axes."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._optional import ThirdParty, get_library, import_optional
from .alignment import find_common_labels
from .groups import get_index
from .points import Shape, expand_labels
from .units import Units, find_common_units

Dims = tuple[Hashable, ...]


class UnnamedInputs(NamedTuple):
    """Inputs without their names, and what those said."""

    inputs: dict[str, ThirdParty]
    axes: Shape
    dims: Dims
    template: ThirdParty  # a DataArray with the result's dimensions and coordinates
    units: Units


def is_named(value: object) -> bool:
    return get_library(value) == "xarray"


def _transpose_data(array: ThirdParty, dims: Dims) -> ThirdParty:
    """Return the array's NumPy or Dask data, with a dimension for each of `dims`."""
    data = array.transpose(*(dim for dim in dims if dim in array.dims)).data
    return data[tuple(slice(None) if dim in array.dims else None for dim in dims) or ...]


def check_named(named: Mapping[str, ThirdParty]) -> None:
    """Check that these are DataArrays, and that their coordinates are equal."""
    xarray = import_optional("xarray", "xarray")
    for name, value in named.items():
        if not isinstance(value, xarray.DataArray):
            raise TypeError(f"{name} must be a DataArray, not a {type(value).__name__}")
    try:
        xarray.align(*named.values(), join="exact", copy=False)
    except ValueError as error:
        raise ValueError(f"the coordinates of {' and '.join(named)} differ: {error}") from None


def _resolve_axes(dims: Dims, axis: ThirdParty, dim: ThirdParty) -> Shape:
    if axis is not None and dim is not None:
        raise ValueError("pass axis or dim, not both")
    if dim is None:
        return tuple(range(len(dims))) if axis is None else normalize_axis_tuple(axis, len(dims))
    requested = dim if isinstance(dim, tuple | list) else [dim]
    if unknown := [name for name in requested if name not in dims]:
        raise ValueError(f"dim {unknown[0]!r} is not one of the inputs' dimensions, {dims}")
    return tuple(map(dims.index, requested))


def strip_names(
    inputs: Mapping[str, ThirdParty],
    axis: ThirdParty,
    dim: ThirdParty,
    keep_fitted: bool,
    expand: bool,
) -> UnnamedInputs:
    """Resolve dimension names. `keep_fitted` keeps the fitted ones, and `expand` broadcasts."""
    named = {name: value for name, value in inputs.items() if is_named(value)}
    if not named:
        raise TypeError("dim is for xarray inputs: use axis for other arrays")
    check_named(named)
    widest = sorted(named.values(), key=lambda array: -array.ndim)
    sizes = {name: size for array in widest for name, size in array.sizes.items()}
    dims = tuple(sizes)
    axes = _resolve_axes(dims, axis, dim)
    indexes = {name: index for array in widest for name, index in array.indexes.items()}
    labels = {"the DataArrays": tuple(indexes.get(name) for name in dims)}
    unnamed = {}
    for name, value in inputs.items():
        if name in named:
            unnamed[name] = _transpose_data(value, dims)
            if expand:
                unnamed[name] = np.broadcast_to(unnamed[name], tuple(sizes.values()))
            continue
        if (
            not name.startswith("by ")
            and np.ndim(value) > 1
            and any(array.dims != dims for array in named.values())
        ):
            raise TypeError(f"{name} has no dimension names to match by: make it a DataArray")
        unnamed[name] = value
        labels[name] = expand_labels(get_index(value), len(dims), axes)
    find_common_labels(labels)
    kept = [name for k, name in enumerate(dims) if keep_fitted or k not in axes]
    coords = {
        name: coord.variable
        for array in reversed(widest)
        for name, coord in array.coords.items()
        if set(coord.dims) <= set(kept)
    }
    placeholder = np.broadcast_to(False, [sizes[name] for name in kept])
    template = import_optional("xarray", "xarray").DataArray(placeholder, coords, kept)
    units = {
        name: str(array.attrs["units"]) for name, array in named.items() if "units" in array.attrs
    }
    return UnnamedInputs(unnamed, axes, dims, template, find_common_units(units))
