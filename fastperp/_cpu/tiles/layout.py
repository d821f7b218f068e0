"""Describing checked arrays to the kernels, as an `InputDescriptor`. Nothing is copied."""

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..._core.points import UNWEIGHTED
from ..._inputs.columns import Array, Column, Ints, has_low_word, narrow_small_integers
from ..._inputs.points import Points, Shape
from ..._jit.launch import get_array_address
from . import descriptor as slots
from .casts import FORBID, LOW_WORD, REQUIRE, VALUE, get_cast_address
from .descriptor import InputDescriptor

_SLOTS = {
    "x": slots.X,
    "y": slots.Y,
    "sigma": slots.W,
    "weights": slots.W,
    "sigma_x": slots.SIGMA_X,
    "sigma_y": slots.SIGMA_Y,
    "rho": slots.RHO,
}
_LOW_SLOTS = {"x": slots.X_LOW, "y": slots.Y_LOW}
_MIN_RUN_LENGTH = 16
_NO_BOUNDS = np.empty((0, 2), np.int64)


class Operand(NamedTuple):
    """An array that fills a slot, through the cast kernel for its dtype and `role`."""

    slot: int
    values: Array
    role: int = VALUE
    factor: tuple[float, float] = (1.0, 0.0)


class Layout(NamedTuple):
    """A descriptor with one chunk for each series, and the arrays that it points into.

    Series are numbered through `series_axes` of `shape` in that order, and points likewise.
    """

    source: InputDescriptor
    operands: list[Operand]
    shape: Shape
    series_axes: Shape
    point_axes: Shape

    def unflatten(self, flat: Array, axes: Shape) -> Array:
        """Return a view in which the last dimension is unraveled to `axes`, in ascending order."""
        if len(axes) == 1:
            return flat
        if not axes:
            return flat[..., 0]
        lead = flat.ndim - 1
        reshaped = flat.reshape(flat.shape[:lead] + tuple(self.shape[axis] for axis in axes))
        order = sorted(range(len(axes)), key=axes.__getitem__)
        return reshaped.transpose(*range(lead), *(lead + k for k in order))


# All that a plan needs of an operand: its slot, role, factor, dtype, shape and strides.
_OperandSignature = tuple[int, int, tuple[float, float], np.dtype, Shape, Shape]


class _Plan(NamedTuple):
    """A layout without addresses, which depends only on dtypes, shapes and strides."""

    columns: Ints
    sizes: Ints
    slots: int
    series_dims: int
    series: int
    points: int
    series_axes: Shape
    point_axes: Shape


class _Dimension(NamedTuple):
    size: int
    strides: Shape  # by operand


def make_operands(columns: Mapping[str, Column]) -> list[Operand]:
    """List the operands. A low word's operand directly follows that of its value."""
    operands = []
    for name, column in columns.items():
        values = narrow_small_integers(column.values)
        if name == "where":
            operands.append(Operand(slots.KEEP, values, REQUIRE))
        else:
            operands.append(Operand(_SLOTS[name], values, VALUE, column.factor))
        if name in _LOW_SLOTS and has_low_word(values.dtype):
            operands.append(Operand(_LOW_SLOTS[name], values, LOW_WORD, column.factor))
        if column.mask is not None:
            operands.append(Operand(slots.KEEP, column.mask, FORBID))
    return operands


def _merge_dimensions(axes: Shape, shape: Shape, strides: list[Shape]) -> list[_Dimension]:
    """Return the fewest dimensions that cover these axes."""
    dims: list[_Dimension] = []
    for axis in axes:
        size = shape[axis]
        if dims and dims[-1].strides == tuple(stride * size for stride in strides[axis]):
            dims[-1] = _Dimension(dims[-1].size * size, strides[axis])
        elif size != 1:
            dims.append(_Dimension(size, strides[axis]))
    return dims


def _sort_by_stride(axes: Shape, shape: Shape, strides: list[Shape]) -> Shape:
    """Sort the axes by decreasing stride, unless that makes the innermost run short."""
    order = sorted(axes, key=lambda axis: -sum(map(abs, strides[axis])))
    dims = _merge_dimensions(tuple(order), shape, strides)
    if len(dims) > 1 and dims[-1].size < _MIN_RUN_LENGTH:
        order.sort(key=shape.__getitem__)
    return tuple(order)


@functools.lru_cache(maxsize=256)
def _plan_layout(
    signatures: tuple[_OperandSignature, ...], shape: Shape, axes: Shape, reorder: bool
) -> _Plan:
    strides = [
        tuple(
            operand_strides[axis] if sizes[axis] > 1 else 0
            for *_, sizes, operand_strides in signatures
        )
        for axis in range(len(shape))
    ]
    others = _sort_by_stride(tuple(k for k in range(len(shape)) if k not in axes), shape, strides)
    if reorder:
        axes = _sort_by_stride(axes, shape, strides)
    single = [_Dimension(1, (0,) * len(signatures))]
    outer = _merge_dimensions(others, shape, strides) or single
    inner = _merge_dimensions(axes, shape, strides) or single
    columns = np.zeros((len(signatures), slots.STRIDES + len(outer) + len(inner)), np.int64)
    columns[:, slots.STRIDES :] = np.transpose([dim.strides for dim in outer + inner])
    filled_slots = 0
    for row, (slot, role, factor, dtype, _, _) in zip(columns, signatures, strict=True):
        row[slots.SLOT] = slot
        row[slots.CAST_KERNEL] = get_cast_address(dtype, role)
        row[slots.FLOAT_SIZE] = dtype.itemsize if dtype in (np.float32, np.float64) else 0
        row[slots.FACTOR : slots.STRIDES].view(np.float64)[:] = factor
        filled_slots |= 1 << slot
    return _Plan(
        columns=columns,
        sizes=np.array([dim.size for dim in outer + inner], np.int64),
        slots=filled_slots,
        series_dims=len(outer),
        series=math.prod(dim.size for dim in outer),
        points=math.prod(dim.size for dim in inner),
        series_axes=others,
        point_axes=axes,
    )


def make_layout(
    operands: list[Operand],
    shape: Shape,
    axes: Shape,
    weighting: int = UNWEIGHTED,
    omit: bool = False,
    reorder: bool = True,
) -> Layout:
    """Series run over `axes`, which follow the memory's order if `reorder` is set."""
    signatures = [
        (slot, role, factor, values.dtype, values.shape, values.strides)
        for slot, values, role, factor in operands
    ]
    plan = _plan_layout(tuple(signatures), shape, axes, reorder)
    columns = plan.columns.copy()
    for k, operand in enumerate(operands):
        columns[k, slots.ADDRESS] = get_array_address(operand.values)
    source = InputDescriptor(
        columns=columns,
        shape=plan.sizes,
        bounds=_NO_BOUNDS,
        slots=plan.slots,
        series_dims=plan.series_dims,
        first_series=0,
        series=plan.series,
        points=plan.points,
        chunk=plan.points,
        weighting=weighting,
        omit=omit,
    )
    return Layout(source, operands, shape, plan.series_axes, plan.point_axes)


def concatenate_series(layout: Layout) -> Layout:
    """Return the layout of the same points as one series, in the order of the series."""
    if not layout.series_axes:
        return layout
    source = layout.source
    axes = layout.series_axes + layout.point_axes
    return make_layout(
        layout.operands, layout.shape, axes, source.weighting, source.omit, reorder=False
    )


def make_points_layout(points: Points, *extra_operands: Operand, reorder: bool = True) -> Layout:
    operands = [*make_operands(points.columns), *extra_operands]
    omit = points.input_options.nan_policy == "omit"
    return make_layout(operands, points.shape, points.axes, points.weighting, omit, reorder)
