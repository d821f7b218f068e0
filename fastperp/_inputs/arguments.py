"""The data arguments of one call: first as they were passed, and then validated."""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._optional import ThirdParty, get_library
from .alignment import AxisLabels, find_common_labels
from .columns import Ints
from .containers import is_on_device, read_container
from .dimensions import strip_names
from .groups import Groups, get_index, split_key_columns
from .metadata import Metadata
from .options import InputOptions, check_count, check_input_options
from .points import Points, Shape, check_points, expand_labels
from .ragged import check_offsets, flatten_lists, is_list_column, mask_uncovered
from .units import Units
from .windows import Window, WindowSpec, check_window, get_min_points, read_positions

PER_POINT = frozenset({"sigma", "weights", "sigma_x", "sigma_y", "rho", "where"})
KEY_PREFIX = "by "  # of a key column's name among the inputs
_FRAME_LIBRARIES = ("pandas", "polars", "pyarrow")
_MAX_MIN_POINTS = 2**53
_UNLABELED_TYPES = frozenset({np.ndarray, float, int})  # which carry nothing but their values

type GroupFinder = Callable[[Mapping[str, ThirdParty], Shape, int | None], Groups]


class Arguments(NamedTuple):
    """The dimensions of DataArrays have been resolved to axes, but no value has been read."""

    inputs: dict[str, ThirdParty]  # everything with a value for each point, including `on` and keys
    key_names: tuple[str, ...]
    axes: Shape | None  # None means all axes, without broadcasting
    offsets: ThirdParty
    is_list_batch: bool  # whether `offsets` came from list columns
    window: Window | None  # its `on` is among the inputs
    min_points: float
    input_options: InputOptions
    metadata: Metadata
    is_lazy: bool = False
    is_on_device: bool = False


class ValidatedData(NamedTuple):
    points: Points
    groups: Groups | None
    offsets: Ints | None
    window: WindowSpec | None
    metadata: Metadata


@functools.lru_cache(maxsize=256, typed=True)
def _sort_axes(axis: int | Shape, rank: int) -> Shape:
    return tuple(sorted(normalize_axis_tuple(axis, rank, "axis")))


def _find_fitted_axes(inputs: Mapping[str, ThirdParty], axis: ThirdParty) -> Shape:
    rank = 0
    for name, value in inputs.items():
        if not name.startswith(KEY_PREFIX):
            shape = (
                value.shape if hasattr(value, "shape") else read_container(name, value).values.shape
            )
            rank = max(rank, len(shape))
    try:
        return _sort_axes(tuple(axis) if isinstance(axis, list | np.ndarray) else axis, rank)
    except (TypeError, OverflowError):
        raise TypeError(f"axis must be an int, a tuple of ints or None, not {axis!r}") from None


def read_min_points(min_points: object, window: Window | None) -> float:
    if min_points is None:
        return 2.0 if window is None else get_min_points(window)
    if window is not None and window.min_points is not None:
        raise ValueError("pass min_points to the function or to its Window, not both")
    count = check_count("min_points", min_points, 0)
    if (
        window is not None
        and window.on is None
        and isinstance(window.size, int)
        and count > window.size
    ):
        raise ValueError(f"min_points={count} is more than the window of {window.size} holds")
    return float(min(max(count, 2), _MAX_MIN_POINTS))


def _resolve_containers(arguments: Arguments, axis: ThirdParty, dim: ThirdParty) -> Arguments:
    """Resolve what depends on the containers: dimension names, list columns and laziness."""
    inputs, metadata = arguments.inputs, arguments.metadata
    is_flat = bool(arguments.key_names) and not metadata.has_key_axis
    if dim is not None or "xarray" in map(get_library, inputs.values()):
        unnamed = strip_names(inputs, axis, dim, arguments.window is not None, is_flat)
        inputs = unnamed.inputs
        metadata = metadata._replace(units=unnamed.units)
        if not is_flat and arguments.offsets is None:
            axis = unnamed.axes
        if axis is not None or arguments.window is not None:
            metadata = metadata._replace(dims=unnamed.dims, template=unnamed.template)
    elif any(map(is_list_column, inputs.values())):
        if axis not in (1, -1) or arguments.key_names or arguments.offsets is not None:
            raise ValueError(
                "list columns need axis=1, which fits each row, and neither by nor offsets"
            )
        inputs, offsets = flatten_lists(inputs)
        return arguments._replace(inputs=inputs, offsets=offsets, is_list_batch=True)

    libraries = list(map(get_library, inputs.values()))
    for library, value in zip(libraries, inputs.values(), strict=True):
        if library in _FRAME_LIBRARIES and len(getattr(value, "shape", ())) == 2:
            metadata = metadata._replace(frame_library=library)
    return arguments._replace(
        inputs=inputs,
        axes=None if axis is None else _find_fitted_axes(inputs, axis),
        metadata=metadata,
        is_lazy="dask" in libraries,
        is_on_device=any(map(is_on_device, inputs.values())),
    )


def read_arguments(x: ThirdParty, y: ThirdParty, options: Mapping[str, ThirdParty]) -> Arguments:
    """Collect the keywords that describe the data. A value of None counts as not given."""
    if x is None or y is None:
        raise TypeError(f"{'x' if x is None else 'y'} must hold real numbers, not None")
    inputs = {"x": x, "y": y}
    for name, value in options.items():
        if name in PER_POINT and value is not None:
            inputs[name] = value
    if "sigma" in inputs and "weights" in inputs:
        raise ValueError("pass sigma or weights, not both: the weights are 1/sigma²")

    get = options.get
    axis, dim, by, offsets, window = (
        get("axis"),
        get("dim"),
        get("by"),
        get("offsets"),
        get("window"),
    )
    has_axis = axis is not None or dim is not None
    if offsets is not None and (has_axis or by is not None):
        raise ValueError(f"pass offsets or {'axis' if has_axis else 'by'}, not both")
    key_names: tuple[str, ...] = ()
    if by is not None:
        if has_axis and window is not None:
            raise ValueError("by with axis or dim does not support window")
        columns = split_key_columns(by, None if has_axis else x)
        key_names = tuple(columns)
        inputs |= {KEY_PREFIX + name: column for name, column in columns.items()}
    if window is not None:
        window = window if isinstance(window, Window) else Window(window)
        if window.on is not None:
            inputs["on"] = window.on

    input_options = check_input_options(
        get("nan_policy", "raise"), get("time_unit"), get("threads")
    )
    metadata = Metadata(
        "sigma" in inputs or "weights" in inputs,
        input_options.time_unit,
        input_options.threads,
        has_axis and by is not None,
    )
    is_numpy = dim is None and _UNLABELED_TYPES.issuperset(map(type, inputs.values()))
    axes = _find_fitted_axes(inputs, axis) if is_numpy and axis is not None else None
    min_points = read_min_points(get("min_points"), window)
    arguments = Arguments(
        inputs, key_names, axes, offsets, False, window, min_points, input_options, metadata
    )
    return arguments if is_numpy else _resolve_containers(arguments, axis, dim)


def describe_axes(arguments: Arguments, shape: Shape, axes: Shape) -> Metadata:
    """Return the metadata, completed with the fitted axes of points of this shape."""
    if arguments.window is not None:
        return arguments.metadata._replace(window_axes=axes)
    if arguments.axes is None:
        return arguments.metadata
    return arguments.metadata._replace(
        axes=axes, fitted_shape=tuple([shape[axis] for axis in axes])
    )


def _require_times(points: Points, window: WindowSpec | None) -> None:
    if 0 in points.shape or (window is not None and window.has_times):
        return
    if not any(column.has_times for column in points.columns.values()):
        raise ValueError(
            f"time_unit={points.input_options.time_unit!r} was given, but no input holds times:"
            " leave it out, or convert the numbers to datetime64 or timedelta64"
        )


def _check_keys(
    keys: Mapping[str, ThirdParty], points: Points, has_key_axis: bool, find_groups: GroupFinder
) -> Groups:
    if not has_key_axis:
        return find_groups(keys, points.shape, points.input_options.threads)
    if len(points.axes) != 1:
        raise ValueError(f"by lies along one fitted axis, not the axes {points.axes}")
    length = points.shape[points.axes[0]]
    flat = {  # a DataArray or a Dask block has length 1 in every other dimension
        name: key.reshape(-1) if isinstance(key, np.ndarray) and key.size == length else key
        for name, key in keys.items()
    }
    return find_groups(flat, (length,), points.input_options.threads)


def add_labels(
    metadata: Metadata, points: Points, others: dict[str, AxisLabels], is_windowed: bool
) -> Metadata:
    labels = find_common_labels({"the points": points.labels} | others) if others else points.labels
    if labels and not is_windowed:
        labels = tuple(index for axis, index in enumerate(labels) if axis not in points.axes)
    units = Units(points.units.x or metadata.units.x, points.units.y or metadata.units.y)
    return metadata._replace(labels=labels, units=units)


def validate_data(arguments: Arguments, find_groups: GroupFinder) -> ValidatedData:
    """Convert every input, and check the inputs against each other."""
    inputs = arguments.inputs
    keys = {}
    on = groups = offsets = window = None
    if arguments.key_names or "on" in inputs:
        inputs = dict(inputs)
        keys = {name: inputs.pop(KEY_PREFIX + name) for name in arguments.key_names}
        on = read_positions(inputs.pop("on")) if "on" in inputs else None
    points = check_points(inputs, arguments.axes, arguments.input_options)

    indexes = {}
    if keys:
        groups = _check_keys(keys, points, arguments.metadata.has_key_axis, find_groups)
        indexes = {f"by ({name})": index for name in keys if (index := get_index(keys[name]))}
    if arguments.is_list_batch:
        offsets = arguments.offsets
        points = points._replace(row_offsets=offsets)
    elif arguments.offsets is not None:
        offsets = check_offsets(arguments.offsets, points.shape)
        points = mask_uncovered(points, offsets)
    if arguments.window is not None:
        if len(points.axes) != 1:
            advice = "by needs 1-D inputs, not" if keys else "pass axis or dim for inputs of"
            raise ValueError(f"a window moves along one axis: {advice} shape {points.shape}")
        window = check_window(
            arguments.window, on, points.shape[points.axes[0]], arguments.input_options.time_unit
        )
        if on is not None and on.labels:
            indexes["on"] = on.labels
    if arguments.input_options.time_unit is not None:
        _require_times(points, window)

    metadata = describe_axes(arguments, points.shape, points.axes)
    if indexes or points.labels or any(points.units):
        indexes = {
            name: expand_labels(index, len(points.shape), points.axes)
            for name, index in indexes.items()
        }
        metadata = add_labels(metadata, points, indexes, window is not None)
    return ValidatedData(points, groups, offsets, window, metadata)
