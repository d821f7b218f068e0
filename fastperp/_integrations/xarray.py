"""Fits out as a Dataset, and DataArrays of points held against fits."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from .._backend import gather_along_key_axis
from .._inputs.columns import Array
from .._inputs.dimensions import Dims, check_named, is_named
from .._inputs.keys import GroupKeys
from .._inputs.metadata import Metadata
from .._inputs.points import Shape, get_input_axes
from .._inputs.units import check_unit, is_time_unit
from .._optional import ThirdParty, import_optional
from .frames import make_key_columns
from .keys import make_numpy_keys

# The names that UDUNITS and pint both read. NumPy's "m" and "Y" mean something else to them.
_TIME_UNIT_NAMES = {"Y": "year", "W": "week", "D": "day", "h": "hour", "m": "minute"}


def _get_field_units(metadata: Metadata) -> dict[str, str]:
    x, y = (metadata.time_unit if is_time_unit(unit) else unit for unit in metadata.units)
    x = _TIME_UNIT_NAMES.get(x or "", x) if is_time_unit(metadata.units.x) else x
    y = _TIME_UNIT_NAMES.get(y or "", y) if is_time_unit(metadata.units.y) else y
    slope = y if x is None else f"{y or 1} / {x if x.isalpha() else f'({x})'}"
    units = {"centroid_x": x, "centroid_y": y}
    for suffix in ("", "_se", "_low", "_high"):
        units |= {f"slope{suffix}": slope, f"intercept{suffix}": y}
    return {name: unit for name, unit in units.items() if unit is not None}


def make_dataset(
    columns: Mapping[str, ThirdParty], template: ThirdParty, metadata: Metadata
) -> ThirdParty:
    """Build the dataset.

    A field named like a dimension or coordinate gets a trailing underscore.
    """
    taken = {*template.dims, *template.coords}
    units = _get_field_units(metadata)
    variables = {
        f"{name}_" if name in taken else name: (
            template.dims,
            values,
            {"units": units[name]} if name in units else {},
        )
        for name, values in columns.items()
    }
    return import_optional("xarray", "xarray").Dataset(variables, template.coords)


def add_key_dimension(template: ThirdParty, keys: GroupKeys) -> ThirdParty:
    """Return the template with a first dimension for the keys."""
    columns = keys.columns()
    dim = next(iter(columns)) if len(columns) == 1 else "group"
    coords = {
        name: (dim, _make_coordinate(values, keys.data_types[name]))
        for name, values in columns.items()
    }
    return template.expand_dims({dim: len(keys.keys)}).assign_coords(coords)


def to_xarray(columns: Mapping[str, Array], shape: Shape, metadata: Metadata) -> ThirdParty:
    template = metadata.template
    if template is None and metadata.has_key_axis and metadata.groups is not None:
        placeholder = np.broadcast_to(False, shape[1:])
        template = add_key_dimension(
            import_optional("xarray", "xarray").DataArray(placeholder), metadata.groups
        )
    elif template is None:
        result = make_key_columns(shape, metadata, columns) if len(shape) == 1 else {}
        dims = [next(iter(result)) if len(result) == 1 else "group"] if result else None
        coords = {name: (dims, _make_coordinate(*column)) for name, column in result.items()}
        template = import_optional("xarray", "xarray").DataArray(
            np.broadcast_to(False, shape), coords, dims
        )
    return make_dataset(
        {name: np.array(values) for name, values in columns.items()}, template, metadata
    )


def _make_coordinate(keys: Array, data_type: ThirdParty) -> Array:
    return keys.astype(np.float32) if keys.dtype == np.float16 else make_numpy_keys(keys, data_type)


def _get_fit_dims(input_dims: Dims, shape: Shape, metadata: Metadata) -> Dims:
    """Fits of unnamed arrays take the names of their dimensions from the points."""
    if metadata.template is not None:
        return metadata.template.dims
    if metadata.axes and len(input_dims) == len(shape) + len(metadata.axes):
        return tuple(dim for axis, dim in enumerate(input_dims) if axis not in metadata.axes)
    unnamed = tuple(f"dim_{axis}" for axis in range(len(shape) - len(input_dims)))
    return (*unnamed, *input_dims)[len(unnamed) + len(input_dims) - len(shape) :]


def evaluate_named(
    evaluate_unnamed: Callable[..., tuple[Array, ...]],
    results: int,
    x: ThirdParty,
    y: ThirdParty,
    by: dict[str, ThirdParty],
    numbers: Sequence[ThirdParty],
    shape: Shape,
    metadata: Metadata,
) -> tuple[ThirdParty, ...]:
    """Match DataArrays and fits by name, and call `evaluate_unnamed` on them or on each block."""
    xarray = import_optional("xarray", "xarray")
    if by and metadata.has_key_axis:  # selecting each point's key leaves fits without groups
        return _evaluate_by_key_axis(evaluate_unnamed, results, x, y, by, numbers, metadata)
    points = {"x": x} | ({} if y is None else {"y": y})
    inputs = points | {f"by {name}": column for name, column in by.items()}
    named = {name: value for name, value in inputs.items() if is_named(value)}
    template = metadata.template
    check_named(named if template is None else {"the fit": template} | named)
    for name in named.keys() & points.keys():
        requested = getattr(metadata.units, name)
        check_unit(name, named[name].attrs.get("units"), f"the fitted {name}", requested)
    widest = sorted(named.values(), key=lambda array: -array.ndim)
    input_dims = tuple(dict.fromkeys(dim for array in widest for dim in array.dims))
    fit_dims = () if by else _get_fit_dims(input_dims, shape, metadata)
    known = [dim for dim in metadata.dims or fit_dims if dim in (*input_dims, *fit_dims)]
    order = (
        input_dims
        if len(input_dims) >= len(known) and template is None
        else (*(dim for dim in input_dims if dim not in known), *known)
    )
    for name, value in inputs.items():
        if name not in named and np.ndim(value):
            axes = get_input_axes(np.ndim(value), len(order), metadata.axes or metadata.window_axes)
            inputs[name] = xarray.DataArray(value, dims=[order[axis] for axis in axes])
    varying = {} if by else {k: values for k, values in enumerate(numbers) if np.ndim(values)}
    coords = None if template is None else template.coords
    fitted = [xarray.DataArray(values, coords, fit_dims) for values in varying.values()]
    unlabeled = metadata._replace(
        axes=(), fitted_shape=(), window_axes=(), labels=(), dims=(), template=None
    )

    def evaluate_block(*arrays: ThirdParty) -> ThirdParty:
        unnamed = dict(zip(inputs, arrays, strict=False))
        item = dict(zip(varying, arrays[len(inputs) :], strict=True))
        if by:
            unnamed = dict(zip(unnamed, np.broadcast_arrays(*unnamed.values()), strict=True))
        labels = {name: unnamed[f"by {name}"] for name in by}
        block = [item.get(k, values) for k, values in enumerate(numbers)]
        result = evaluate_unnamed(unlabeled, (1,), unnamed["x"], unnamed.get("y"), labels, block)
        return result if results > 1 else result[0]

    result = xarray.apply_ufunc(
        evaluate_block,
        *inputs.values(),
        *fitted,
        output_core_dims=[()] * results,
        output_dtypes=[float] * results,
        dask="parallelized",
        keep_attrs=False,
    )
    return tuple(array.transpose(*order) for array in (result if results > 1 else [result]))


def _evaluate_by_key_axis(
    evaluate_unnamed: Callable[..., tuple[Array, ...]],
    output_count: int,
    x: ThirdParty,
    y: ThirdParty,
    by: dict[str, ThirdParty],
    parameters: Sequence[ThirdParty],
    metadata: Metadata,
) -> tuple[ThirdParty, ...]:
    """Replace the key dimension of the parameters with the fitted one, as for windows."""
    if metadata.template is None or metadata.groups is None:
        raise TypeError("fits by key and axis of unnamed arrays need unnamed points: pass .values")
    [axis] = metadata.axes
    parameters = gather_along_key_axis(parameters, by, metadata)
    template = metadata.template
    template = template.isel({template.dims[0]: 0}, drop=True)
    template = template.expand_dims({metadata.dims[axis]: parameters[0].shape[axis]}, axis)
    metadata = metadata._replace(
        groups=None, has_key_axis=False, axes=(), window_axes=(axis,), template=template
    )
    return evaluate_named(
        evaluate_unnamed, output_count, x, y, {}, parameters, template.shape, metadata
    )
