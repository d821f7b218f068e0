"""Validating GPU arrays, without reading their values."""

import math

import numpy as np

from .._inputs.arguments import Arguments, ValidatedData, describe_axes
from .._inputs.columns import Column
from .._inputs.points import Points, check_points, find_common_shape, get_input_axes
from .._inputs.ragged import check_offsets, mask_uncovered
from .._inputs.units import Units
from .._inputs.validation import check_values, check_weight_range
from .device import ArrayView, Device, find_device

_DTYPES = {"where": ("bool",), "offsets": ("int32", "int64")}
_FLOAT_DTYPES = ("float32", "float64")
_SCALAR_INPUTS = ("sigma", "weights", "where")


def validate_on_device(arguments: Arguments) -> tuple[Device, ValidatedData]:
    """Return data whose columns hold the device arrays, each with its own number of dimensions."""
    if arguments.key_names or arguments.window is not None or arguments.metadata.time_unit:
        option = "by" if arguments.key_names else "window" if arguments.window else "time_unit"
        raise ValueError(f"{option} is not supported for GPU arrays: copy them to the host")
    inputs = dict(arguments.inputs)
    if arguments.offsets is not None:
        inputs["offsets"] = arguments.offsets
    scalars = [
        name for name in _SCALAR_INPUTS if isinstance(inputs.get(name), int | float | np.generic)
    ]
    device = find_device({name: array for name, array in inputs.items() if name not in scalars})
    with device.activate():
        for name in scalars:
            inputs[name] = device.namespace.asarray(
                np.array(inputs[name], None if name == "where" else float)
            )
        for name, array in inputs.items():
            dtype, expected = str(array.dtype).rpartition(".")[2], _DTYPES.get(name, _FLOAT_DTYPES)
            if dtype not in expected:
                raise TypeError(f"on a GPU, {name} must hold {' or '.join(expected)}, not {dtype}")
        offsets = inputs.pop("offsets", None)
        shapes = tuple((name, tuple(array.shape)) for name, array in inputs.items())
        shape, axes = find_common_shape(shapes, arguments.axes)
        if offsets is not None:
            if len(shape) != 1 or offsets.ndim != 1 or not len(offsets):
                check_offsets(device.copy_to_host(offsets), shape)
            # Stacking makes the copy contiguous.
            [offsets] = device.namespace.stack(
                [device.namespace.asarray(offsets, dtype=device.namespace.int64)]
            )
    columns = {name: Column(array) for name, array in inputs.items()}
    ranks = {name: array.ndim for name, array in inputs.items()}
    points = Points(columns, ranks, shape, axes, arguments.input_options, (), Units())
    return device, ValidatedData(points, None, offsets, None, describe_axes(arguments, shape, axes))


def get_broadcast_strides(view: ArrayView, points: Points) -> list[int]:
    """Return a stride for each dimension of `points`, which is 0 where the view is broadcast."""
    strides = [0] * len(points.shape)
    axes = get_input_axes(len(view.shape), len(points.shape), points.axes)
    for axis, size, stride in zip(axes, view.shape, view.strides, strict=True):
        strides[axis] = stride if size > 1 else 0
    return strides


def raise_for_invalid_input(device: Device, data: ValidatedData) -> None:
    """Raise the CPU's error for a value that a kernel flagged.

    Only this copies points to the host.
    """
    points = data.points
    inputs = {name: device.copy_to_host(column.values) for name, column in points.columns.items()}
    points = check_points(inputs, points.axes, points.input_options)
    if data.offsets is not None:
        points = mask_uncovered(
            points, check_offsets(device.copy_to_host(data.offsets), points.shape)
        )
    check_values(points)


def check_weight_range_on_device(device: Device, points: Points) -> None:
    for name in points.columns.keys() & {"sigma", "weights"}:
        values = points.columns[name].values
        usable = values[(values > 0) & (values < math.inf)]
        extremes = Column(np.array([float(usable.min()), float(usable.max())]))
        check_weight_range(points._replace(columns={name: extremes}))
