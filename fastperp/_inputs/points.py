"""All the inputs of one call, checked against each other."""

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.points import SIGMA, UNWEIGHTED, WEIGHTS
from .._optional import ThirdParty
from .alignment import AxisLabels, find_common_labels
from .columns import Column, Ints, convert_column, convert_flags
from .options import InputOptions
from .units import Units, find_common_units

Shape = tuple[int, ...]

_NO_UNITS = Units()


class Points(NamedTuple):
    """Columns by keyword, each with as many dimensions as `shape`, to which it broadcasts."""

    columns: dict[str, Column]
    ranks: dict[str, int]  # the inputs' own numbers of dimensions
    shape: Shape
    axes: Shape  # that each series runs over
    input_options: InputOptions
    labels: AxisLabels
    units: Units
    row_offsets: Ints | None = None  # of flattened list columns, for the indices in messages

    @property
    def max_length(self) -> int:
        """The most points that any fit can have."""
        return math.prod(self.shape[axis] for axis in self.axes)

    @property
    def weighting(self) -> int:
        if "sigma" in self.columns:
            return SIGMA
        return WEIGHTS if "weights" in self.columns else UNWEIGHTED


def get_input_axes(ndim: int, rank: int, axes: Shape) -> Shape:
    """Return the axes that an input spans: the last ones, or for a 1-D input the fitted axis."""
    return axes if ndim == len(axes) == 1 else tuple(range(rank - ndim, rank))


@functools.lru_cache(maxsize=256)
def _make_expansion_index(ndim: int, rank: int, axes: Shape) -> tuple[slice | None, ...]:
    item = get_input_axes(ndim, rank, axes)
    return tuple(slice(None) if k in item else None for k in range(rank))


def expand_array(values: ThirdParty, rank: int, axes: Shape) -> ThirdParty:
    """Return a NumPy or Dask array with `rank` dimensions, of which new ones have length 1."""
    if values is None or values.ndim == rank:
        return values
    return values[_make_expansion_index(values.ndim, rank, axes)]


def expand_labels(labels: AxisLabels, rank: int, axes: Shape) -> AxisLabels:
    if not labels:
        return ()
    by_axis = dict(zip(get_input_axes(len(labels), rank, axes), labels, strict=True))
    return tuple(by_axis.get(axis) for axis in range(rank))


def expand_column(column: Column, rank: int, axes: Shape) -> Column:
    if column.values.ndim == rank:
        return column
    return Column(
        expand_array(column.values, rank, axes),
        expand_array(column.mask, rank, axes),
        column.factor,
        column.unit,
        expand_labels(column.labels, rank, axes),
    )


@functools.lru_cache(maxsize=256)
def find_common_shape(
    inputs: tuple[tuple[str, Shape], ...], axes: Shape | None
) -> tuple[Shape, Shape]:
    """Return the broadcast shape and the fitted axes, from each input's name and shape."""
    shapes = dict(inputs)
    if axes is None:
        shape = shapes["x"]
        for name, item in shapes.items():
            if item != shape and (item or name == "y"):
                raise ValueError(
                    f"x has shape {shape} but {name} has shape {item}; shapes must be equal"
                )
        return shape, tuple(range(len(shape)))
    rank = max(map(len, shapes.values()))
    padded = []
    for item in shapes.values():
        sizes = dict(zip(get_input_axes(len(item), rank, axes), item, strict=True))
        padded.append(tuple(sizes.get(axis, 1) for axis in range(rank)))
    try:
        return np.broadcast_shapes(*padded), axes
    except ValueError:
        listed = ", ".join(f"{name} {item}" for name, item in shapes.items())
        raise ValueError(
            f"the shapes do not broadcast with the fitted axes {axes}: {listed}"
        ) from None


def check_points(
    inputs: Mapping[str, ThirdParty], axes: Shape | None, input_options: InputOptions
) -> Points:
    """Convert the inputs and check their shapes.

    `axes=None` fits all axes, without broadcasting.
    """
    columns = {}
    shapes = []
    ranks = {}
    for name, value in inputs.items():
        is_flags = name == "where"
        column = (
            convert_flags(name, value)
            if is_flags
            else convert_column(name, value, input_options.time_unit)
        )
        columns[name] = column
        shapes.append((name, column.values.shape))
        ranks[name] = column.values.ndim
    shape, axes = find_common_shape(tuple(shapes), axes)
    labels = {}
    units = {}
    for name, column in columns.items():
        column = columns[name] = expand_column(column, len(shape), axes)
        if column.labels:
            labels[name] = column.labels
        if column.unit is not None:
            units[name] = column.unit
    return Points(
        columns,
        ranks,
        shape,
        axes,
        input_options,
        find_common_labels(labels) if labels else (),
        find_common_units(units) if units else _NO_UNITS,
    )


def mask_points(points: Points, mask: NDArray[np.bool_]) -> Points:
    """Return the points, with those in `mask` excluded too."""
    x = points.columns["x"]
    x = x._replace(mask=mask if x.mask is None else mask | x.mask)
    return points._replace(columns=points.columns | {"x": x})
