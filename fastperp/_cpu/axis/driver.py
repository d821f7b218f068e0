"""A fit for each series along the fitted axes, or for each range of one series."""

from typing import NamedTuple

from ..._core.solve import is_least_squares
from ..._core.state import State
from ..._core.table import Table, decode_table, has_underflow
from ..._inputs.arguments import ValidatedData
from ..._inputs.columns import Array
from ..._inputs.options import InputOptions
from ..._inputs.points import check_points
from ..._inputs.validation import Validator
from ..._jit.compiler import Kernel
from ..._jit.simd import LANE_COUNT
from ..batch import SeriesBatch
from ..chunks import CHUNK_COST, CHUNK_SIZE, slice_series, split_into_chunks
from ..tables.driver import STATES_REQUEST, Request
from ..tables.output import SLOPE_ONLY, STATES
from ..tiles.across import MAX_BLOCK_POINTS, MAX_BLOCK_SERIES, SHORT_ROW_COUNT
from ..tiles.descriptor import KEEP, SLOT, STRIDES, X_LOW, InputDescriptor, W, X, Y
from ..tiles.layout import Layout, make_points_layout
from .kernels import reduce_across, reduce_along
from .outer.blocks import BLOCK_SERIES, MAX_ROW_LENGTH, MAX_SLICE_COUNT
from .outer.kernels import OUTER_KERNELS, choose_variant
from .ragged import MAX_MEAN_LENGTH, reduce_ragged

# Interleaved series read the same memory, which should stay in the cache.
_INTERLEAVED_CHUNK_SIZE = 1 << 15
ACROSS_CHUNK_SIZE = 32 * MAX_BLOCK_POINTS


_MIN_SERIES_COUNT = 64  # series
_MIN_SLICE_COUNT = 4
_OUTER_SERIES_COST = 20  # of each series in an outer-axis reduction, apart from its points


class _ReductionPlan(NamedTuple):
    """A reduction kernel, and how its work is divided."""

    kernel: Kernel
    chunk: int  # points
    grain: int = 1  # series
    arguments: tuple[int, ...] = ()
    point_cost: float = 1.0
    chunk_cost: float = CHUNK_COST


def _is_outer_axis(source: InputDescriptor) -> bool:
    """Return whether adjacent series are nearer in memory than adjacent points."""
    excess = 0
    for row in source.columns.tolist():
        if series_stride := row[STRIDES + source.series_dims - 1]:
            excess += abs(series_stride) - abs(row[-1])
    return excess < 0


def choose_across_width(source: InputDescriptor) -> int:
    """Return how many adjacent series to read together, or 0 to read each separately."""
    if source.bounds.size or source.series < LANE_COUNT or not source.points:
        return 0
    if _is_outer_axis(source):
        return MAX_BLOCK_SERIES
    return SHORT_ROW_COUNT if source.points <= MAX_BLOCK_POINTS else 0


def _plan_outer_reduction(
    source: InputDescriptor, nan_policy: str, slope_only: bool
) -> _ReductionPlan | None:
    """Return the plan of the outer-axis kernel, or None if it does not support this input."""
    if (
        source.bounds.size
        or source.series < _MIN_SERIES_COUNT
        or len(source.shape) - source.series_dims > 1
    ):
        return None
    rows = {row[SLOT]: row[STRIDES:] for row in source.columns.tolist()}
    shared = not any(rows[X][: source.series_dims])
    weighted = W in rows
    is_outer_axis = _is_outer_axis(source)
    has_shared_x_sums = shared and rows.keys() <= {X, X_LOW, Y}
    if (X_LOW in rows and not shared) or source.points < _MIN_SLICE_COUNT:
        return None
    if is_outer_axis and split_into_chunks(source, MAX_SLICE_COUNT).source.chunk > MAX_SLICE_COUNT:
        return None
    if not (is_outer_axis or (has_shared_x_sums and LANE_COUNT <= source.points <= MAX_ROW_LENGTH)):
        return None
    # If nothing else omits points, those that the mask rejects are the ones to propagate.
    propagates = nan_policy == "propagate" and not weighted and KEEP not in rows
    is_masked = source.omit or KEEP in rows or propagates
    cost = 0.5 * (1 + weighted + (not shared))  # for each column that is read
    variant = choose_variant(
        shared, weighted, is_masked, slope_only and source.points <= MAX_SLICE_COUNT
    )
    return _ReductionPlan(
        OUTER_KERNELS[variant],
        MAX_SLICE_COUNT,
        BLOCK_SERIES,
        (not is_outer_axis,),
        cost,
        _OUTER_SERIES_COST,
    )


def _plan_general_reduction(source: InputDescriptor) -> _ReductionPlan:
    if width := choose_across_width(source):
        return _ReductionPlan(reduce_across, ACROSS_CHUNK_SIZE, SHORT_ROW_COUNT, (width,))
    if source.bounds.size and source.series >= max(
        _MIN_SERIES_COUNT, source.points / MAX_MEAN_LENGTH
    ):
        return _ReductionPlan(reduce_ragged, CHUNK_SIZE, LANE_COUNT)
    is_single_series = source.bounds.size or source.series == 1
    return _ReductionPlan(reduce_along, CHUNK_SIZE if is_single_series else _INTERLEAVED_CHUNK_SIZE)


class DescriptorBatch(SeriesBatch):
    """The series of a descriptor. `owner` keeps the arrays that it points into alive."""

    def __init__(self, source: InputDescriptor, owner: object, validator: Validator) -> None:
        super().__init__(source.series, validator)
        self._source = source
        self._owner = owner

    def describe(self) -> InputDescriptor:
        return self._source

    def slice(self, first: int, last: int) -> "DescriptorBatch":
        return DescriptorBatch(slice_series(self._source, first, last), self._owner, self.validator)

    def reduce(self, request: Request = STATES_REQUEST) -> Table:
        slope_only = request.fields == SLOPE_ONLY and is_least_squares(request.options)
        nan_policy = self.validator.points.input_options.nan_policy
        plan = _plan_outer_reduction(
            self._source, nan_policy, slope_only
        ) or _plan_general_reduction(self._source)
        chunks = split_into_chunks(self._source, plan.chunk)
        is_chunked = chunks.total > self.count
        chunk_request = request._replace(fields=STATES) if is_chunked else request
        output = chunk_request.allocate_dense_output(chunks.total, self.threads)
        needs_validation = chunks.run(
            plan.kernel,
            output,
            *plan.arguments,
            threads=self.threads,
            cost=plan.point_cost,
            chunk_cost=plan.chunk_cost,
            grain=plan.grain,
        )
        self.validator.validate_if(needs_validation)
        if not is_chunked:
            return output.table
        table = chunks.join_states(output.table, self.threads)
        self.validator.validate_if(has_underflow(table))
        return request.from_states(table, self.threads)


class AxisBatch(DescriptorBatch):
    def __init__(self, layout: Layout, validator: Validator) -> None:
        super().__init__(layout.source, layout, validator)
        self._layout = layout

    def reshape_result(self, flat: Array) -> Array:
        return self._layout.unflatten(flat, self._layout.series_axes)

    def restore_point_order(self, flat: Array) -> tuple[Array, None]:
        layout = self._layout
        return layout.unflatten(flat, layout.series_axes + layout.point_axes), None


def partition_by_axis(data: ValidatedData) -> SeriesBatch:
    return AxisBatch(make_points_layout(data.points), Validator(data.points))


def reduce_unvalidated(x: Array, y: Array, weights: Array | None) -> State:
    """Return the state of 1-D arrays. Invalid points are counted, and raise no error."""
    inputs = {"x": x, "y": y} | ({} if weights is None else {"weights": weights})
    points = check_points(
        inputs, None, InputOptions(nan_policy="propagate", time_unit=None, threads=None)
    )
    layout = make_points_layout(points)
    table = DescriptorBatch(layout.source, layout, Validator(points, is_validated=True)).reduce()
    return State._make(map(float, decode_table(table[:, 0])))
