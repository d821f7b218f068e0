"""The protocol between the back ends, which compute, and the results, which present."""

from __future__ import annotations

import enum
import functools
import importlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ._core.line import Line
from ._core.solve import FitOptions
from ._core.table import LINE_ROW, STATE_ROWS, Table
from ._inputs.arguments import ValidatedData
from ._inputs.columns import Array, Column, Floats
from ._inputs.keys import GroupKeys
from ._inputs.metadata import Metadata
from ._inputs.points import Shape
from ._inputs.windows import Window, WindowSpec
from ._optional import ThirdParty

# A Python scalar for one fit. For many, a NumPy array or an array of a GPU library.
type FieldValue = Any

CONFIDENCE_LIMITS = ("slope_low", "slope_high", "intercept_low", "intercept_high")
DEFAULT_LEVEL = 0.95
_INTEGER_FIELDS = ("status", "n", "dof")
EXTRA_FIELD = "extra"  # the statistic that is specific to the estimator


_FLOAT_LINE_ROWS = {
    name: row for row, name in enumerate(Line._fields, LINE_ROW) if name != "status"
}


class ResultKind(enum.IntEnum):
    """What the rows of a table hold. `_core/table.py` gives the layouts."""

    STATES = 0
    CORRECTED_STATES = 1  # with a `VarianceCorrection`
    LINES = 2  # full results
    RANK_LINES = 3  # full results that have no standard errors


class ResultTable(NamedTuple):
    """The rows of `values` follow the layout of `kind` or, if `names` is given,
    are those fields.
    """

    kind: ResultKind
    values: FieldValue
    names: tuple[str, ...] | None = None


class Reduction(NamedTuple):
    values: FieldValue  # a table, with the result's shape after its first dimension
    keys: GroupKeys | None = None


class FieldNotKeptError(AttributeError, ValueError):
    """An operation needs a field that `fields` left out."""


def get_field_dtype(name: str, kind: ResultKind) -> type[np.generic]:
    if name == "status":
        return np.int8
    is_count = name == "n" or (name == "dof" and kind != ResultKind.CORRECTED_STATES)
    return np.int64 if is_count else np.float64


class Fields(dict[str, FieldValue]):
    """The fields of one fit or of many, by name. Each is computed when it is first read."""

    __slots__ = ("backend", "options", "result")

    def __init__(self, backend: Backend, result: ResultTable, options: FitOptions) -> None:
        self.backend = backend
        self.result = result
        self.options = options

    def __missing__(self, name: str) -> FieldValue:
        self.load([name])
        return self[name]

    def load(self, names: Iterable[str]) -> None:
        """Compute the fields that are still missing, in one pass over the table."""
        missing = [name for name in names if name not in self]
        if not missing:
            return
        kind, values, kept = self.result
        if kept is None:
            rows = self.backend.finalize(self.result, self.options, missing)
        elif absent := [name for name in missing if name not in kept]:
            raise FieldNotKeptError(
                f"this fit did not keep the field {absent[0]!r}: it was made"
                f" with fields={list(kept)}"
            )
        else:
            rows = {name: values[kept.index(name)] for name in missing}
        for name, row in rows.items():
            is_final = type(row) is float and name not in _INTEGER_FIELDS
            self[name] = row if is_final else self.backend.export(row, get_field_dtype(name, kind))

    def get_many(self, *names: str) -> list[FieldValue]:
        self.load(names)
        return [self[name] for name in names]


class Backend(Protocol):
    """Computes closed-form fits on one kind of device."""

    def reduce(
        self, data: ValidatedData, options: FitOptions, names: tuple[str, ...] | None
    ) -> Reduction:
        """Return the state of each series or, if `names` is given, only those fields."""

    def combine(self, a: FieldValue, b: FieldValue) -> FieldValue:
        """Merge two tables of states with the same shape, element by element."""

    def finalize(
        self, result: ResultTable, options: FitOptions, names: Sequence[str]
    ) -> Mapping[str, FieldValue]:
        """Return a float64 row for each of `names`, and for any others that were free."""

    def export(self, row: FieldValue, dtype: type[np.generic]) -> FieldValue:
        """Return a row as the caller receives it."""

    def make_symmetric(
        self, first: FieldValue, mixed: FieldValue, second: FieldValue
    ) -> FieldValue:
        """Return 2×2 symmetric matrices, in the last two dimensions, from exported rows."""

    def take(self, table: FieldValue, index: ThirdParty) -> FieldValue:
        """Return a copy of the columns of `table` at `index`."""

    def require_host(self, operation: str) -> HostBackend:
        """Return this back end if its tables are NumPy arrays, or else raise TypeError."""


class AffineForm(NamedTuple):
    """The function normal_y*(y - y0) - normal_x*(x - x0), where (x0, y0) is a double-double."""

    normal_x: FieldValue
    normal_y: FieldValue
    x: FieldValue
    y: FieldValue
    x_low: FieldValue
    y_low: FieldValue


class HostBackend(Backend, Protocol):
    """The further operations on results in host memory."""

    def swap(self, result: ResultTable, options: FitOptions) -> ResultTable:
        """Return the results for x on y."""

    def compute_limits(self, fields: Fields, level: float) -> Sequence[FieldValue]:
        """Return the `CONFIDENCE_LIMITS` at `level`."""

    def compute_critical_value(self, fields: Fields, level: float) -> FieldValue:
        """Return the two-sided quantile of the fits' t distribution."""

    def test_slope(self, fields: Fields, slope: Floats) -> FieldValue:
        """Return the two-sided p-value of `slope`."""

    def compute_normal_p(self, deviate: Floats) -> FieldValue:
        """Return the two-sided p-value of a normal deviate."""

    def compute_band(self, *inputs: FieldValue) -> Sequence[FieldValue]:
        """Return the limits from the fitted value, t, its minimum se, slope_se and the x offset."""

    def evaluate_form(self, x: Column, y: Column, form: AffineForm, indices: Array | None) -> Array:
        """Evaluate forms that broadcast against the points, or that `indices` selects."""

    def evaluate_objective(
        self, states: Table, options: FitOptions, slope: Floats, intercept: Floats
    ) -> Floats:
        """Return the objective of each line on each state, which broadcast together."""

    def find_group_indices(
        self, fitted: GroupKeys, columns: Mapping[str, ThirdParty], shape: Shape
    ) -> Array:
        """Return each point's index in `fitted`, or -1 if its key is not there."""


@functools.lru_cache(maxsize=64)
def get_host_backend(threads: int | None) -> HostBackend:
    """Return the CPU back end. It is loaded by name, because it imports this protocol."""
    return importlib.import_module("._cpu.backend", __package__).CpuBackend(threads)


def get_state_kind(window: Window | WindowSpec | None) -> ResultKind:
    """Return the kind of table that `Backend.reduce` gives for `window`."""
    is_ewm = window is not None and window.halflife is not None
    return ResultKind.CORRECTED_STATES if is_ewm else ResultKind.STATES


class Description(NamedTuple):
    """What a result reports about its estimator."""

    name: str
    method: str
    errors: str
    title: str
    errors_title: str
    extra_field: str
    has_known_sigma: bool
    has_estimated_sigma: bool
    advice: str
    is_swappable: bool


class PrecomputedFields(Fields):
    """The fields of one fit whose kernel returned its `State` and its `Line`, in `row`.

    It has no `__init__` of its own, since the fast path takes only a microsecond.
    """

    __slots__ = ("row",)
    __init__ = dict.__init__
    row: tuple[float, ...]

    def __missing__(self, name: str) -> FieldValue:
        row = _FLOAT_LINE_ROWS.get(name)
        return super().__missing__(name) if row is None else self.row[row]

    def __getattr__(self, name: str) -> ResultTable:
        if name != "result":
            raise AttributeError(name)
        self.result = ResultTable(ResultKind.STATES, np.array(self.row[:STATE_ROWS]))
        return self.result


def gather_along_key_axis(
    parameters: Sequence[FieldValue], by: Mapping[str, ThirdParty], metadata: Metadata
) -> list[Floats]:
    """Replace the key axis of each parameter with the fitted axis, along which `by` lies."""
    assert metadata.groups is not None
    length = len(next(iter(by.values())))
    indices = get_host_backend(metadata.threads).find_group_indices(metadata.groups, by, (length,))
    padded = (
        np.concatenate([values, np.full_like(values[:1], np.nan)])
        for values in np.broadcast_arrays(*parameters)
    )
    return [np.moveaxis(values[indices], 0, metadata.axes[0]) for values in padded]
