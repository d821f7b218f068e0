"""The CPU's implementation of the back-end protocol."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._backend import (
    CONFIDENCE_LIMITS,
    DEFAULT_LEVEL,
    EXTRA_FIELD,
    AffineForm,
    Fields,
    FieldValue,
    Reduction,
    ResultKind,
    ResultTable,
    get_state_kind,
)
from .._core.fields import compute_angle, compute_theta
from .._core.line import Line
from .._core.solve import OLS, RMA, FitOptions
from .._core.table import EXTRA_ROW, LINE_ROW, SWAPPED_LINE_ROW, Table
from .._inputs.arguments import ValidatedData
from .._inputs.columns import Array, Column, Floats
from .._inputs.keys import GroupKeys
from .._inputs.points import Shape
from .._optional import ThirdParty
from .batch import SeriesBatch, map_in_batches
from .evaluate.distributions import compute_chi2_tail, compute_p_value, compute_t_quantile
from .evaluate.driver import compute_objectives, evaluate_form
from .evaluate.elementwise import map_elementwise
from .evaluate.inference import write_band, write_limits, write_slope_statistics
from .groups.runs import find_group_indices
from .partitioning import partition_points
from .tables.driver import (
    Request,
    compute_named_fields,
    compute_primary_fields,
    merge_tables,
    swap_states,
)
from .tables.output import PRIMARY_FIELDS, STATES

_SLOPE_ESTIMATE = ("slope", "slope_se", "metric_angle_se", "sigma_ratio")  # a `SlopeEstimate`
_LINE_FIELDS = frozenset(Line._fields)
_PRIMARY_FIELDS = frozenset(PRIMARY_FIELDS)
_CENTROID = ("centroid_x", "centroid_y")
# The kernel fields that each of the other fields is computed from.
_DEPENDENCIES = {
    "angle": ("slope",),
    "theta": ("slope", "normal_sign"),
    "p_value": ("correlation_t", "dof"),
    "goodness_of_fit": ("chi2", "residual_dof"),
    EXTRA_FIELD: (),
} | dict.fromkeys(CONFIDENCE_LIMITS, ())


@functools.lru_cache(maxsize=64)
def _encode_primary(names: tuple[str, ...]) -> int:
    return sum(1 << bit for bit, name in enumerate(PRIMARY_FIELDS) if name in names)


@functools.lru_cache(maxsize=64)
def _list_kernel_fields(names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the distinct kernel fields that `names` are computed from."""
    fields = (field for name in names for field in _DEPENDENCIES.get(name, (name,)))
    return tuple(dict.fromkeys(fields))


class CpuBackend(NamedTuple):
    threads: int | None

    def reduce(
        self, data: ValidatedData, options: FitOptions, names: tuple[str, ...] | None
    ) -> Reduction:
        batch = partition_points(data, is_multipass=False)
        kind = get_state_kind(data.window)

        def reduce_states(part: SeriesBatch) -> Table:
            return part.reduce(Request(STATES, options))

        def reduce_fields(part: SeriesBatch) -> Table:
            assert names is not None
            if _PRIMARY_FIELDS.issuperset(names):  # the reduction kernels write these themselves
                table = part.reduce(Request(_encode_primary(names), options))
                written = tuple(name for name in PRIMARY_FIELDS if name in names)
                return table if written == names else table[list(map(written.index, names))]
            return map_in_batches(
                part,
                lambda chunk: finalize_rows(
                    chunk, ResultTable(kind, reduce_states(chunk)), options, names
                ),
                len(names),
            )

        table = batch.apply(reduce_states if names is None else reduce_fields)
        return Reduction(batch.reshape_result(table), batch.keys)

    def combine(self, a: Table, b: Table) -> Table:
        return merge_tables(a, b, self.threads)

    def _compute_kernel_fields(
        self, result: ResultTable, options: FitOptions, names: tuple[str, ...]
    ) -> dict[str, FieldValue]:
        kind, values, _ = result
        if kind >= ResultKind.LINES and _LINE_FIELDS.issuperset(names):
            return {name: values[LINE_ROW + Line._fields.index(name)] for name in names}
        if (
            _PRIMARY_FIELDS.issuperset(names) and values.ndim > 1
        ):  # a caller that reads one usually reads them all
            table = compute_primary_fields(
                result, _encode_primary(PRIMARY_FIELDS), options, self.threads
            )
            return {name: table[row] for row, name in enumerate(PRIMARY_FIELDS)}
        table = compute_named_fields(result, names, options, self.threads)
        rows = dict(zip(names, table.tolist() if table.ndim == 1 else table, strict=True))
        if kind == ResultKind.RANK_LINES:  # the anchor is a median, not a mean
            rows |= {name: rows[name] * np.nan for name in _CENTROID if name in rows}
        return rows

    def _compute_p_value(
        self, rows: Mapping[str, FieldValue], kind: ResultKind, options: FitOptions
    ) -> FieldValue:
        """Return the p-value of zero correlation. With known sigmas, least squares' t is normal."""
        t, dof = rows["correlation_t"], rows["dof"]
        if kind == ResultKind.RANK_LINES or (options.absolute_sigma and options.method == OLS):
            return self.compute_normal_p(t)
        is_integer = kind != ResultKind.CORRECTED_STATES
        if options.through_origin:  # the test is centered
            dof = dof - 1 if is_integer else np.maximum(dof - 1, np.minimum(dof, 1))
        return compute_p_value(t, dof, is_integer, self.threads)

    def finalize(
        self, result: ResultTable, options: FitOptions, names: Sequence[str]
    ) -> Mapping[str, FieldValue]:
        required = _list_kernel_fields(tuple(names))
        rows = self._compute_kernel_fields(result, options, required) if required else {}
        if required == tuple(names):
            return rows
        if "angle" in names:
            rows["angle"] = compute_angle(rows["slope"])
        if "theta" in names:
            rows["theta"] = compute_theta(compute_angle(rows["slope"]), rows["normal_sign"])
        if "p_value" in names:
            rows["p_value"] = self._compute_p_value(rows, result.kind, options)
        if "goodness_of_fit" in names:
            dof = np.nan if result.kind == ResultKind.CORRECTED_STATES else rows["residual_dof"]
            rows["goodness_of_fit"] = compute_chi2_tail(rows["chi2"], dof, self.threads)
        if EXTRA_FIELD in names:
            rows[EXTRA_FIELD] = result.values[EXTRA_ROW]
        if not set(CONFIDENCE_LIMITS).isdisjoint(names):
            limits = self.compute_limits(Fields(self, result, options), DEFAULT_LEVEL)
            rows |= zip(CONFIDENCE_LIMITS, limits, strict=True)
        return rows

    def export(self, row: FieldValue, dtype: type[np.generic]) -> FieldValue:
        if type(row) is float or not row.ndim:
            return float(row) if dtype is np.float64 else int(row)
        if dtype is not np.float64:
            row = row.astype(dtype)
        row.setflags(write=False)
        return row

    def make_symmetric(self, first: FieldValue, mixed: FieldValue, second: FieldValue) -> Floats:
        entries = np.stack([first, mixed, mixed, second], axis=-1)
        return self.export(entries.reshape(*entries.shape[:-1], 2, 2), np.float64)

    def take(self, table: Table, index: ThirdParty) -> Table:
        selected = np.moveaxis(table, 0, -1)[(*np.index_exp[index], slice(None))]
        return np.moveaxis(np.array(selected), -1, 0)

    def require_host(self, operation: str) -> CpuBackend:
        return self

    def swap(self, result: ResultTable, options: FitOptions) -> ResultTable:
        values = result.values
        states = swap_states(values, options, self.threads)
        if result.kind == ResultKind.STATES:
            return ResultTable(result.kind, states)
        lines = values[SWAPPED_LINE_ROW:EXTRA_ROW], values[LINE_ROW:SWAPPED_LINE_ROW]
        return ResultTable(result.kind, np.concatenate([states, *lines, values[EXTRA_ROW:]]))

    def compute_critical_value(self, fields: Fields, level: float) -> FieldValue:
        """Known sigmas give exact standard errors, so the distribution is then normal."""
        dof = math.inf if fields.options.absolute_sigma else fields["dof"]
        return compute_t_quantile(level, dof, self.threads)

    def compute_limits(self, fields: Fields, level: float) -> Sequence[FieldValue]:
        *estimate, intercept, min_se, min_variance_x, _ = fields.get_many(
            *_SLOPE_ESTIMATE, "intercept", "min_prediction_se", "min_variance_x", "dof"
        )
        inputs = (
            *estimate,
            self.compute_critical_value(fields, level),
            intercept,
            min_se,
            min_variance_x,
        )
        flags = fields.options.method == RMA, fields.options.through_origin
        return list(map_elementwise(write_limits, inputs, *flags, rows=4, threads=self.threads))

    def test_slope(self, fields: Fields, slope: Floats) -> FieldValue:
        *estimate, dof = fields.get_many(*_SLOPE_ESTIMATE, "dof")
        is_rma = fields.options.method == RMA
        [t] = map_elementwise(
            write_slope_statistics, [*estimate, slope], is_rma, rows=1, threads=self.threads
        )
        if fields.options.absolute_sigma:
            return self.compute_normal_p(t)
        return compute_p_value(
            t, dof, fields.result.kind != ResultKind.CORRECTED_STATES, self.threads
        )

    def compute_normal_p(self, deviate: FieldValue) -> FieldValue:
        from scipy import special

        return special.erfc(abs(deviate) * math.sqrt(0.5))

    def compute_band(self, *inputs: FieldValue) -> Sequence[FieldValue]:
        return list(map_elementwise(write_band, inputs, rows=2, threads=self.threads))

    def evaluate_form(self, x: Column, y: Column, form: AffineForm, indices: Array | None) -> Array:
        return evaluate_form(x, y, form, indices, self.threads)

    def evaluate_objective(
        self, states: Table, options: FitOptions, slope: Floats, intercept: Floats
    ) -> Floats:
        return compute_objectives(states, options, slope, intercept, self.threads)

    def find_group_indices(
        self, fitted: GroupKeys, columns: Mapping[str, ThirdParty], shape: Shape
    ) -> Array:
        return find_group_indices(fitted, columns, shape, self.threads)


def finalize_rows(
    batch: SeriesBatch, result: ResultTable, options: FitOptions, names: Sequence[str]
) -> list[Floats]:
    rows = CpuBackend(batch.threads).finalize(result, options, names)
    return [rows[name] for name in names]
