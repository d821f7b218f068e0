"""The one path of a call: validate, plan, reduce, combine, finalize."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ._backend import (
    CONFIDENCE_LIMITS,
    DEFAULT_LEVEL,
    Backend,
    Fields,
    FieldValue,
    Reduction,
    ResultKind,
    ResultTable,
    get_host_backend,
)
from ._core.solve import DEFAULT_OPTIONS, Status
from ._core.table import Table
from ._cpu.backend import finalize_rows
from ._cpu.batch import SeriesBatch, map_in_batches
from ._cpu.chunks import count_points
from ._cpu.groups.runs import find_groups
from ._cpu.partitioning import partition_points
from ._estimators.config import EstimatorConfig
from ._estimators.registry import build_config
from ._inputs.arguments import Arguments, ValidatedData, validate_data
from ._inputs.columns import Floats
from ._inputs.keys import GroupKeys
from ._inputs.metadata import Metadata
from ._inputs.time_order import check_time_order
from ._inputs.units import Units
from ._inputs.validation import BadValueError, check_values
from ._result.attachments import Attachments, PointWeights
from ._result.columns import expand_fields
from ._result.fit import Fit, FitError, check_single_fit

type Columns = tuple[str, ...] | None  # the back end's names for `fields`

_MAX_CHEAP_LENGTH = 512  # a batch of shorter series is too cheap to divide between threads


class Plan(NamedTuple):
    """What to compute for each series."""

    config: EstimatorConfig
    kind: ResultKind
    columns: Columns


def make_plan(
    estimator: str, arguments: Arguments, units: Units, options: Mapping[str, object]
) -> Plan:
    config = build_config(estimator, units, arguments.min_points, options)
    window = arguments.window
    fields = options.get("fields")
    columns = None if fields is None else expand_fields(fields, config.description)
    if config.is_multipass:
        if window is not None and window.halflife is not None:
            raise ValueError(f"halflife is not supported by {config.name_multipass_option()}")
        if window is not None or columns is not None or arguments.metadata.has_key_axis:
            config = config._replace(returns_point_weights=False)
    return Plan(config, config.get_result_kind(window), columns)


def validate(arguments: Arguments) -> ValidatedData:
    return validate_data(arguments, find_groups)


def complete_metadata(metadata: Metadata, keys: GroupKeys | None) -> Metadata:
    if keys is None:
        return metadata
    if not metadata.has_key_axis:
        return metadata._replace(groups=keys, labels=())
    template = metadata.template
    if template is not None:
        from ._integrations.xarray import add_key_dimension

        template = add_key_dimension(template, keys)
    return metadata._replace(
        groups=keys, labels=metadata.labels and (None, *metadata.labels), template=template
    )


def _solve_columns(series: SeriesBatch, plan: Plan) -> Table:
    """Return only the plan's columns, with little more memory than they take."""
    config, kind, columns = plan
    assert columns is not None
    inference = config.estimator.inference

    def compute_rows(batch: SeriesBatch) -> list[Floats]:
        rows = finalize_rows(
            batch, ResultTable(kind, config.solve(batch).table), config.options, columns
        )
        if inference is not None and not set(CONFIDENCE_LIMITS).isdisjoint(columns):
            table = inference.intervals(batch, config, level=DEFAULT_LEVEL).table
            limits = dict(zip(CONFIDENCE_LIMITS, table, strict=True))
            return [limits.get(name, row) for name, row in zip(columns, rows, strict=True)]
        return rows

    is_cheap = (
        config.estimator.option == "fit"
        and count_points(series.slice(0, 1).describe()) < _MAX_CHEAP_LENGTH
    )
    return map_in_batches(series, compute_rows, len(columns), is_cheap)


def _solve_multipass(data: ValidatedData, plan: Plan) -> tuple[Reduction, PointWeights | None]:
    config = plan.config
    if config.errors == "ar1":
        check_time_order(data)
    series = partition_points(data, is_multipass=True)
    weights = None
    if plan.columns is not None:
        table = series.apply(lambda batch: _solve_columns(batch, plan))
    elif not config.returns_point_weights:
        table = series.apply(lambda batch: config.solve(batch).table)
    else:
        table, flat_weights = config.solve(series)
        if flat_weights is not None:
            weights = PointWeights(*series.restore_point_order(flat_weights), data.metadata.axes)
    return Reduction(series.reshape_result(table), series.keys), weights


def reduce_on_host(data: ValidatedData, plan: Plan) -> tuple[Reduction, PointWeights | None]:
    if plan.config.is_multipass:
        return _solve_multipass(data, plan)
    backend = get_host_backend(data.metadata.threads)
    return backend.reduce(data, plan.config.options, plan.columns), None


def run_inference(
    data: ValidatedData, config: EstimatorConfig, task: str, parameters: Mapping[str, float]
) -> Table:
    """Return the table of "fit", or of a task of `RankInference`."""
    solver = (
        config.estimator.solvers[config.errors]
        if task == "fit"
        else getattr(config.estimator.inference, task)
    )
    series = partition_points(data, is_multipass=True)
    return series.reshape_result(
        series.apply(lambda batch: solver(batch, config, **parameters).table)
    )


class _RetainedData(NamedTuple):
    """A `RetainedInput` in memory."""

    data: ValidatedData
    config: EstimatorConfig

    def run(self, task: str, **parameters: float) -> Table:
        return run_inference(self.data, self.config, task, parameters)

    def swap(self) -> _RetainedData:
        points = self.data.points
        columns = points.columns | {"x": points.columns["y"], "y": points.columns["x"]}
        return self._replace(data=self.data._replace(points=points._replace(columns=columns)))


def _copy_data(data: ValidatedData) -> ValidatedData:
    """Copy every array that may be a view of an argument, which the caller is free to change."""
    columns = {
        name: column._replace(values=column.values.copy(order="K"), mask=copy.copy(column.mask))
        for name, column in data.points.columns.items()
    }
    return data._replace(
        points=data.points._replace(columns=columns),
        groups=data.groups and data.groups._replace(codes=data.groups.codes.copy()),
        offsets=copy.copy(data.offsets),
        window=data.window and data.window._replace(positions=copy.copy(data.window.positions)),
    )


def make_fit(
    values: FieldValue,
    plan: Plan,
    metadata: Metadata,
    attachments: Attachments | None = None,
    backend: Backend | None = None,
) -> Fit[Any]:
    """Wrap a table that holds the plan's columns or, if it has none, full results."""
    result = ResultTable(plan.kind, values, plan.columns)
    fields = Fields(backend or get_host_backend(metadata.threads), result, plan.config.options)
    return Fit(fields, plan.config.description, metadata, attachments)


def make_fit_from_full(
    values: Table, plan: Plan, metadata: Metadata, attachments: Attachments | None = None
) -> Fit[Any]:
    """Wrap full results, raise if a single fit has no line, and then select the columns."""
    fit = check_single_fit(make_fit(values, plan._replace(columns=None), metadata, attachments))
    if plan.columns is None:
        return fit
    return make_fit(np.array(fit._get_columns(plan.columns), float), plan, metadata)


def is_single_fit(arguments: Arguments, rank: int) -> bool:
    if arguments.window is not None or arguments.key_names or arguments.offsets is not None:
        return False
    return arguments.axes is None or len(arguments.axes) == rank


def fit_on_host(estimator: str, arguments: Arguments, options: Mapping[str, object]) -> Fit[Any]:
    data = validate(arguments)
    plan = make_plan(estimator, arguments, data.metadata.units, options)
    config = plan.config
    is_single = is_single_fit(arguments, len(data.points.shape))
    (values, keys), weights = reduce_on_host(
        data, plan._replace(columns=None) if is_single else plan
    )
    metadata = complete_metadata(data.metadata, keys)
    attachments = None
    if config.estimator.inference is not None and (is_single or plan.columns is None):
        attachments = Attachments(
            values.shape[1:], retained=_RetainedData(_copy_data(data), config)
        )
    elif weights is not None:
        attachments = Attachments(values.shape[1:], weights)
    if not is_single:
        return make_fit(values, plan, metadata, attachments)
    try:
        return make_fit_from_full(values, plan, metadata, attachments)
    except FitError as error:
        if error.status == Status.NOT_POSITIVE and config.estimator.get_positive_inputs is not None:
            try:
                check_values(data.points, config.estimator.get_positive_inputs(config.options))
            except BadValueError as cause:
                raise FitError(str(cause), error.status) from cause
        raise


def reduce_to_states(arguments: Arguments) -> tuple[Table, Metadata]:
    data = validate(arguments)
    table, keys = get_host_backend(data.metadata.threads).reduce(data, DEFAULT_OPTIONS, None)
    return table, complete_metadata(data.metadata, keys)
