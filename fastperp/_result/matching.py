"""Matching points to fits, so that each point is evaluated on its own line."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._backend import AffineForm, FieldValue, HostBackend, gather_along_key_axis, get_host_backend
from .._inputs.alignment import AxisLabels, find_common_labels
from .._inputs.columns import Array, Column, convert_column
from .._inputs.dimensions import is_named
from .._inputs.groups import get_index, split_key_columns
from .._inputs.metadata import Metadata
from .._inputs.points import Shape, expand_column, expand_labels
from .._inputs.units import check_unit
from .._optional import ThirdParty

_ZERO = Column(np.zeros(()))


class MatchedPoints(NamedTuple):
    """Points, with parameters of each fit that broadcast against them or that `indices` selects."""

    x: Column
    y: Column
    parameters: Sequence[FieldValue]
    indices: Array | None
    backend: HostBackend

    def evaluate(self, form: AffineForm) -> Array:
        return self.backend.evaluate_form(self.x, self.y, form, self.indices)

    def gather(self, values: FieldValue) -> FieldValue:
        """Return a parameter in a form that broadcasts against the points."""
        return values if self.indices is None else np.append(values, np.nan)[self.indices]


type PointFunction = Callable[[MatchedPoints], tuple[Array, ...]]


def _convert(name: str, value: ThirdParty, metadata: Metadata) -> Column:
    column = convert_column(name, value, metadata.time_unit)
    check_unit(name, column.unit, f"the fitted {name}", getattr(metadata.units, name))
    return column


def check_order(labels: dict[str, AxisLabels], shape: Shape, metadata: Metadata) -> None:
    """Check the labels of arguments that broadcast against the fits."""
    rank = max(len(shape), *map(len, labels.values()))
    labels = {name: expand_labels(value, rank, ()) for name, value in labels.items()}
    common = find_common_labels({"the fit": expand_labels(metadata.labels, rank, ())} | labels)
    index = common[-1] if common and len(shape) == 1 else None
    if index is not None and metadata.groups is not None and len(index) == shape[0]:
        from .._integrations.keys import make_public_keys

        keys = make_public_keys(metadata.groups).tolist()
        if list(index) != keys and set(index) == set(keys):
            raise ValueError("the values are labeled by group in another order: pass by=, or sort")


def _lies_along_fitted_axis(point_shape: Shape, shape: Shape, metadata: Metadata) -> bool:
    if len(point_shape) != 1 or point_shape != metadata.fitted_shape or point_shape == (1,):
        return False
    if point_shape[0] == shape[-1]:
        index = ", ".join(
            ":" if axis in metadata.axes else "None" for axis in range(len(shape) + 1)
        )
        raise ValueError(
            f"x has length {point_shape[0]}, as both the fitted axis and the last axis of the fits"
            f" do: pass x[{index}] to place it along the fitted axis, or an array of shape {shape}"
            " for one value per fit"
        )
    return True


def _check_same_shape(x: Column, y: Column) -> None:
    if x.values.shape and y.values.shape and x.values.shape != y.values.shape:
        raise ValueError(f"x has shape {x.values.shape} but y has shape {y.values.shape}")


def _match_by_series(
    x: Column, y: Column, parameters: Sequence[FieldValue], shape: Shape, metadata: Metadata
) -> tuple[Column, Column, Sequence[FieldValue]]:
    """Points that lie along the fitted axes get their own series. Others broadcast."""
    axes = tuple(axis + metadata.has_key_axis for axis in metadata.axes)
    rank = len(shape) + len(axes)
    widest = max(x.values.shape, y.values.shape, key=len)
    if not shape:
        _check_same_shape(x, y)
    elif metadata.window_axes or (
        axes and (len(widest) == rank or _lies_along_fitted_axis(widest, shape, metadata))
    ):
        if len(widest) <= rank:
            x = expand_column(x, rank, axes or metadata.window_axes)
            y = expand_column(y, rank, axes or metadata.window_axes)
        parameters = [
            np.expand_dims(values, axes) if np.ndim(values) else values for values in parameters
        ]
        labels = list(metadata.labels)
        for axis in axes if labels else ():
            labels.insert(axis, None)
        metadata = metadata._replace(labels=tuple(labels))
    if x.labels or y.labels:
        check_order({"x": x.labels, "y": y.labels}, shape, metadata)
    return x, y, parameters


def _match_by_key(
    x: Column,
    y: Column,
    by: dict[str, ThirdParty],
    parameters: Sequence[FieldValue],
    metadata: Metadata,
) -> MatchedPoints:
    assert metadata.groups is not None
    backend = get_host_backend(metadata.threads)
    keys = metadata.groups._replace(keys=np.ravel(metadata.groups.keys))
    parameters = np.broadcast_arrays(*parameters)
    if metadata.has_key_axis:
        parameters = gather_along_key_axis(parameters, by, metadata)
        x, y = (expand_column(column, parameters[0].ndim, metadata.axes) for column in (x, y))
        return MatchedPoints(x, y, parameters, None, backend)
    find_common_labels({"x": x.labels, "y": y.labels} | {name: get_index(by[name]) for name in by})
    _check_same_shape(x, y)
    shape = x.values.shape or y.values.shape or np.shape(next(iter(by.values())))
    indices = backend.find_group_indices(keys, by, shape)
    return MatchedPoints(x, y, [np.ravel(values) for values in parameters], indices, backend)


def _evaluate_unnamed(
    function: PointFunction,
    metadata: Metadata,
    shape: Shape,
    x: ThirdParty,
    y: ThirdParty,
    by: dict[str, ThirdParty],
    parameters: Sequence[FieldValue],
) -> tuple[Array, ...]:
    xs = _convert("x", x, metadata)
    ys = _ZERO if y is None else _convert("y", y, metadata)
    if by:
        return function(_match_by_key(xs, ys, by, parameters, metadata))
    matched = _match_by_series(xs, ys, parameters, shape, metadata)
    return function(MatchedPoints(*matched, None, get_host_backend(metadata.threads)))


def evaluate_at_points(
    function: PointFunction,
    output_count: int,
    points: tuple[ThirdParty, ThirdParty, ThirdParty],
    parameters: Sequence[FieldValue],
    shape: Shape,
    metadata: Metadata,
) -> tuple[ThirdParty, ...]:
    """Apply `function` to the points (x, y, by) for fits of `shape`. `y` and `by` may be None."""
    x, y, by = points
    columns = {}
    if by is not None:
        if metadata.groups is None:
            raise ValueError(
                "by is only for fits by group; windows already give each point its own fit"
            )
        columns = split_key_columns(by, None if metadata.has_key_axis else x)
    if is_named(x) or is_named(y):
        from .._integrations.xarray import evaluate_named

        unnamed = functools.partial(_evaluate_unnamed, function)
        return evaluate_named(unnamed, output_count, x, y, columns, parameters, shape, metadata)
    outputs = _evaluate_unnamed(function, metadata, shape, x, y, columns, parameters)
    return tuple(
        values if np.ndim(values) or np.ma.is_masked(values) else float(values)
        for values in outputs
    )
