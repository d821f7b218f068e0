"""The GPU's implementation of the back-end protocol."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._backend import FieldValue, HostBackend, Reduction, ResultTable
from .._core.solve import DEFAULT_OPTIONS, FitOptions
from .._inputs.arguments import ValidatedData
from .._inputs.points import Shape
from .._optional import ThirdParty
from .accumulate import Offsets, Variant
from .device import ArrayView, Device
from .grid import Grid, list_launches, plan_grid
from .inputs import check_weight_range_on_device, get_broadcast_strides, raise_for_invalid_input
from .memory import FLOAT64_BYTES
from .threads import (
    FLAG_COUNT,
    INVALID_INPUT_FLAG,
    MERGE_FAN_IN,
    ROW_NAMES,
    STATE_MASK,
    UNDERFLOW_FLAG,
    Dimension,
    MergeJob,
    Output,
    ReduceJob,
    merge_parts,
    reduce_points,
)

_NO_VARIANT = Variant(0, 0, 0, 0, 0, 0, 0)
_HOST_ADVICE = "fastperp.moments(x, y, ...).fit(...) gives the same fits in host memory"


def _encode_rows(names: Sequence[str] | None) -> int:
    if names is None:
        return STATE_MASK
    for name in names:
        if name not in ROW_NAMES:
            raise ValueError(f"{name} is not available for fits on a GPU: {_HOST_ADVICE}")
    return sum(1 << ROW_NAMES.index(name) for name in set(names))


def sort_rows(names: Sequence[str]) -> tuple[str, ...]:
    """Return field names in the order in which the kernels write them."""
    mask = _encode_rows(names)
    return tuple(name for bit, name in enumerate(ROW_NAMES) if mask >> bit & 1)


class CudaBackend(NamedTuple):
    device: Device

    def _allocate_output(
        self, part_count: int, mask: int, shape: Shape, flags: ArrayView
    ) -> tuple[FieldValue, Output, int]:
        """Return a table and its row mask. Until one part is left, the rows are states."""
        if part_count > 1:
            mask, shape = STATE_MASK, (part_count, *shape)
        table = self.device.allocate((mask.bit_count(), *shape))
        address = self.device.get_view(table).address
        return table, Output(address, math.prod(shape) * FLOAT64_BYTES, flags.address), mask

    def _make_flags(self) -> ArrayView:
        namespace = self.device.namespace
        return self.device.get_view(namespace.zeros(FLAG_COUNT, dtype=namespace.float64))

    def _merge(
        self, states: FieldValue, mask: int, options: FitOptions, flags: ArrayView
    ) -> FieldValue:
        """Merge a contiguous table of states along its second dimension."""
        _, part_count, *shape = states.shape
        merged_count = math.ceil(part_count / MERGE_FAN_IN)
        table, output, row_mask = self._allocate_output(merged_count, mask, tuple(shape), flags)
        if series_count := math.prod(shape):
            address = self.device.get_view(states).address
            job = MergeJob(address, part_count, series_count, row_mask, output, options)
            self.device.launch(merge_parts, _NO_VARIANT, merged_count * series_count, job)
        return self._merge(table, mask, options, flags) if merged_count > 1 else table

    def _plan(self, data: ValidatedData) -> tuple[Grid, Variant, Shape]:
        points = data.points
        views = {
            name: self.device.get_view(column.values) for name, column in points.columns.items()
        }
        x, y, w = views["x"], views["y"], views.get("sigma") or views.get("weights") or views["y"]
        operands = x, y, w, views.get("where", y)
        strides = zip(*(get_broadcast_strides(view, points) for view in operands), strict=True)
        dimensions = [
            Dimension(size, Offsets(*axis_strides), 0)
            for size, axis_strides in zip(points.shape, strides, strict=True)
        ]
        kept = [dimension for axis, dimension in enumerate(dimensions) if axis not in points.axes]
        offsets = 0
        if data.offsets is not None:
            offsets = self.device.get_view(data.offsets).address
            kept = [Dimension(len(data.offsets) - 1, Offsets(0, 0, 0, 0), 0)]
        start = Offsets(*(view.address for view in operands))
        grid = plan_grid(start, kept, [dimensions[axis] for axis in points.axes], offsets)
        policy = points.input_options.nan_policy
        series = grid.series._replace(rejects_nan=int(policy == "raise"))
        itemsizes = x.dtype.itemsize, y.dtype.itemsize, w.dtype.itemsize
        variant = Variant(
            *itemsizes, points.weighting, int("where" in views), int(policy == "omit"), 0
        )
        return grid._replace(series=series), variant, tuple(dimension.size for dimension in kept)

    def reduce(
        self, data: ValidatedData, options: FitOptions, names: tuple[str, ...] | None
    ) -> Reduction:
        """Reduce each series. `names` must be in the order of `sort_rows`."""
        mask = _encode_rows(names)
        with self.device.activate():
            grid, variant, shape = self._plan(data)
            flags = self._make_flags()
            table, output, row_mask = self._allocate_output(grid.part_count, mask, shape, flags)
            variant = variant._replace(row_mask=row_mask)
            for series, dimensions, offset in list_launches(grid) if grid.series_count else ():
                inner, middle, outer = dimensions
                shifted = output._replace(address=output.address + offset)
                job = ReduceJob(series, inner, middle, outer, shifted, options)
                thread_count = series.split_count * inner.size * middle.size * outer.size
                self.device.launch(reduce_points, variant, thread_count, job)
            if grid.part_count > 1:
                table = self._merge(table, mask, options, flags)
            flag_values = self.device.copy_to_host(flags.array)
            if flag_values[INVALID_INPUT_FLAG]:
                raise_for_invalid_input(self.device, data)
            if flag_values[UNDERFLOW_FLAG]:
                check_weight_range_on_device(self.device, data.points)
        return Reduction(table)

    def combine(self, a: FieldValue, b: FieldValue) -> FieldValue:
        with self.device.activate():
            states = self.device.namespace.stack([a, b], 1)
            return self._merge(states, STATE_MASK, DEFAULT_OPTIONS, self._make_flags())

    def finalize(
        self, result: ResultTable, options: FitOptions, names: Sequence[str]
    ) -> Mapping[str, FieldValue]:
        with self.device.activate():
            table = self._merge(
                result.values[:, None], _encode_rows(names), options, self._make_flags()
            )
            return {name: table[row] for row, name in enumerate(sort_rows(names))}

    def export(self, row: FieldValue, dtype: type[np.generic]) -> FieldValue:
        if not row.ndim:
            return float(row) if dtype is np.float64 else int(row)
        with self.device.activate():
            namespace = self.device.namespace
            return namespace.asarray(row, dtype=getattr(namespace, dtype.__name__))

    def make_symmetric(
        self, first: FieldValue, mixed: FieldValue, second: FieldValue
    ) -> FieldValue:
        if isinstance(first, float):
            return np.array([[first, mixed], [mixed, second]])
        with self.device.activate():
            entries = self.device.namespace.stack([first, mixed, mixed, second], -1)
            return entries.reshape((*first.shape, 2, 2))

    def take(self, table: FieldValue, index: ThirdParty) -> FieldValue:
        with self.device.activate():
            return self.device.namespace.stack([row[index] for row in table])

    def require_host(self, operation: str) -> HostBackend:
        raise TypeError(f"{operation} is not available for fits on a GPU: {_HOST_ADVICE}")
