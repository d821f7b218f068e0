"""Objectives of given lines, and points' offsets from fitted ones."""

import math

import numpy as np

from ..._backend import AffineForm
from ..._core.solve import FitOptions
from ..._core.table import Table
from ..._inputs.columns import Array, Column, Floats, get_contiguous_floats
from ..._jit.launch import run_kernel
from ..._jit.simd import LANE_COUNT
from ..chunks import split_into_chunks
from ..tiles.descriptor import EXTRA
from ..tiles.layout import Operand, make_layout, make_operands
from .kernels import (
    NAN_FORM,
    evaluate_by_group,
    evaluate_contiguous,
    evaluate_objectives,
    evaluate_points,
)

_MIN_ROW_LENGTH = 64
_CHUNK_SIZE = 1 << 16
_CACHED_CHUNK_SIZE = 1 << 11


def compute_objectives(
    table: Table, options: FitOptions, slope: Floats, intercept: Floats, threads: int | None
) -> Floats:
    """Return the objective of each line on each state, which broadcast together."""
    states = np.arange(math.prod(table.shape[1:])).reshape(table.shape[1:])
    try:
        shape = np.broadcast(states, slope, intercept).shape
    except ValueError:
        raise ValueError(
            f"slope has shape {slope.shape}, intercept {intercept.shape} and the series"
            f" {states.shape}; these do not broadcast"
        ) from None
    out = np.empty(shape)
    flat = np.require(table, requirements=["C", "W"]).reshape(len(table), -1)
    lines = [np.full(shape, values).reshape(-1) for values in (states, slope, intercept)]
    arguments = flat, options, *lines, out.reshape(-1)
    run_kernel(
        evaluate_objectives, *arguments, count=out.size, cost=100 * out.size, threads=threads
    )
    return out


def _evaluate_strided(
    x: Column, y: Column, affine_form: AffineForm, group_indices: Array | None, threads: int | None
) -> Floats:
    operands = make_operands({"x": x._replace(mask=None), "y": y._replace(mask=None)})
    is_single = group_indices is None and not any(map(np.ndim, affine_form))
    if group_indices is not None:
        operands.append(Operand(EXTRA, group_indices))
    elif not is_single:
        operands += [Operand(EXTRA + k, np.asarray(part)) for k, part in enumerate(affine_form)]
    try:
        shape = np.broadcast(*(operand.values for operand in operands)).shape
    except ValueError:
        fits = np.broadcast(*affine_form).shape
        raise ValueError(
            f"x has shape {x.values.shape}, y {y.values.shape} and the fits {fits};"
            " these do not broadcast"
        ) from None
    operands = [
        operand._replace(values=np.broadcast_to(operand.values, shape)) for operand in operands
    ]
    # Short rows are read along their columns, in chunks that fit the cache.
    is_column_major = group_indices is None and len(shape) > 1 and shape[-1] < _MIN_ROW_LENGTH
    layout = make_layout(
        operands, shape, (shape.index(max(shape)),) if is_column_major else tuple(range(len(shape)))
    )
    flat = np.empty(math.prod(shape))
    chunks = split_into_chunks(
        layout.source, _CACHED_CHUNK_SIZE if is_column_major else _CHUNK_SIZE
    )
    if group_indices is None:
        single_form = AffineForm._make(map(float, affine_form)) if is_single else NAN_FORM
        chunks.run(evaluate_points, single_form, flat, threads=threads, cost=3)
    else:
        affine_forms = np.stack(np.broadcast_arrays(*affine_form), axis=-1)
        chunks.run(evaluate_by_group, affine_forms, flat, threads=threads, cost=5)
    return layout.unflatten(flat, layout.series_axes + layout.point_axes)


def evaluate_form(
    x: Column, y: Column, affine_form: AffineForm, group_indices: Array | None, threads: int | None
) -> Array:
    """Evaluate affine forms that broadcast against the points, or that `group_indices` selects.

    A point that is masked stays so.
    """
    xs = ys = None
    have_same_shape = x.values.shape == y.values.shape or not (x.values.ndim and y.values.ndim)
    if group_indices is None and have_same_shape and type(affine_form.normal_x) is float:
        xs = get_contiguous_floats(x.values)
        ys = get_contiguous_floats(y.values)
    if xs is not None and ys is not None:
        out = np.empty(xs.shape or ys.shape)
        arguments = xs.ravel(), ys.ravel(), affine_form, out.ravel()
        cost = 2 * out.size
        run_kernel(
            evaluate_contiguous,
            *arguments,
            count=out.size,
            cost=cost,
            threads=threads,
            grain=LANE_COUNT,
        )
    else:
        out = _evaluate_strided(x, y, affine_form, group_indices, threads)
    if x.mask is None and y.mask is None:
        return out
    masks = [column.mask for column in (x, y) if column.mask is not None]
    return np.ma.masked_array(out, np.broadcast_to(masks[0] | masks[-1], out.shape).copy())
