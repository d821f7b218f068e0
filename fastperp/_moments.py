"""`Moments`, the mergeable summary from which every closed-form line follows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from ._backend import Fields, ResultKind, ResultTable, get_host_backend
from ._core.table import STATE, STATE_ROWS, Table, has_underflow
from ._estimators.registry import build_config
from ._inputs.arguments import read_min_points
from ._inputs.columns import Array, Floats, Ints, convert_numbers
from ._inputs.keys import GroupKeys, unify_keys
from ._inputs.metadata import Metadata
from ._inputs.protocols import ArrowStream, Values
from ._result.fit import Fit, check_single_fit
from ._result.matching import check_order
from ._result.merging import check_weight_ratio, merge_by_key, merge_metadata

if TYPE_CHECKING:
    import pyarrow

type MethodName = Literal["perpendicular", "ols", "deming", "rma"]

# A part is merged into the one before once it has this fraction of that one's `total_size`.
_MERGE_FRACTION = 0.25


class _Part(NamedTuple):
    """The sum of some operands. Like a log-structured tree, merging parts of similar size keeps
    the total time near linear when keys are new, and the rounding error logarithmic."""

    table: Table
    keys: GroupKeys | None
    total_size: int  # of all its operands, in states


def _merge_parts(a: _Part, b: _Part, metadata: Metadata) -> _Part:
    backend = get_host_backend(metadata.threads)
    total_size = a.total_size + b.total_size
    if a.keys is not None and b.keys is not None and not a.keys.equals(b.keys):
        keys, table = merge_by_key([(a.keys, a.table), (b.keys, b.table)], backend)
        return _Part(table, keys, total_size)
    table = backend.combine(a.table, b.table)
    if metadata.weighted and has_underflow(table):
        check_weight_ratio(a.table, b.table)
    return _Part(table, a.keys, total_size)


class Moments:
    """The weighted sums of a set of points, or an array of them. `Moments()` has no points.

    It is immutable. ``a + b`` gives the moments of both sets together. Their shapes and time
    units must agree, and sums by group take the union of the keys.

    Examples
    --------
    >>> import fastperp
    >>> both = fastperp.moments([0, 1], [1, 3]) + fastperp.moments([2], [5])
    >>> both.n, both.fit().slope
    (3, 2.0)
    """

    __slots__ = ("_metadata", "_parts", "_total")

    def __init__(self) -> None:
        self._parts: tuple[_Part, ...] = ()
        self._metadata = Metadata()
        self._total: tuple[Table, Metadata] | None = None

    def _get_total(self) -> tuple[Table, Metadata]:
        """Return the merged states of all parts, with the metadata that holds their keys."""
        if self._total is None:
            total, *earlier = self._parts[::-1] or [_Part(np.zeros(STATE_ROWS), None, 0)]
            for part in earlier:
                total = _merge_parts(part, total, self._metadata)
            self._total = total.table, self._metadata._replace(groups=total.keys)
        return self._total

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array of sums: () for one set of points."""
        return self._get_total()[0].shape[1:]

    @property
    def n(self) -> int | Ints:
        """The number of points."""
        table, _ = self._get_total()
        return get_host_backend(None).export(table[STATE.n] + table[STATE.invalid_count], np.int64)

    @property
    def groups(self) -> Array:
        """The sorted keys of sums by group, as in `Fit.groups`."""
        keys = self._get_total()[1].groups
        if keys is None:
            raise AttributeError("only Moments by group have groups")
        from ._integrations.keys import make_public_keys

        return make_public_keys(keys)

    def to_arrow(self) -> pyarrow.Table:
        """Return a table with a row for each set of sums, to store or to send.

        All that is needed to read it is in its columns, so any engine may rewrite it. Every later
        release of fastperp will read it.

        Examples
        --------
        >>> import fastperp
        >>> table = fastperp.moments([0, 1, 0, 1], [1, 3, 1, 0], by=list("aabb")).to_arrow()
        >>> fastperp.Moments.from_arrow(table).fit().slope.tolist()
        [2.0, -1.0]
        """
        from ._integrations.arrow import write_table

        return write_table(*self._get_total())

    @classmethod
    def from_arrow(cls, table: ArrowStream) -> Moments:
        """Return the sums in a table from `to_arrow`, or in several that were concatenated.

        `table` may be any Arrow stream, such as a pyarrow, polars or pandas table, with its rows in
        any order. Rows with equal keys are merged. A table with no rows gives `Moments()`.
        """
        from ._integrations.arrow import read_table

        return sum((make_moments(*part) for part in read_table(table)), cls())

    def _is_empty(self) -> bool:
        return not any(
            part.table.ndim > 1 or part.table[STATE.n] or part.table[STATE.invalid_count]
            for part in self._parts
        )

    def _check_shapes(self, other: Moments) -> None:
        left, right = self._parts[0], other._parts[0]
        if left.keys is not None and right.keys is not None:
            if not left.keys.at(slice(0)).equals(right.keys.at(slice(0))):
                # Raises for mixed types.
                unify_keys([left.keys.at(slice(1)), right.keys.at(slice(1))])
            shapes = left.table.shape[2:], right.table.shape[2:]
        elif left.keys is not None or right.keys is not None:
            raise ValueError("cannot add Moments by group to Moments that have no groups")
        else:
            shapes = left.table.shape[1:], right.table.shape[1:]
        if shapes[0] != shapes[1]:
            raise ValueError(f"cannot add Moments of shapes {shapes[0]} and {shapes[1]}")

    def __add__(self, other: Moments) -> Moments:
        if not isinstance(other, Moments):
            return NotImplemented
        if self._is_empty() or other._is_empty():
            return self if other._is_empty() else other
        total = Moments()
        total._metadata = merge_metadata(self._metadata, other._metadata)
        self._check_shapes(other)
        parts: list[_Part] = []
        for part in sorted((*self._parts, *other._parts), key=lambda part: -part.total_size):
            while parts and part.total_size >= _MERGE_FRACTION * parts[-1].total_size:
                part = _merge_parts(parts.pop(), part, total._metadata)
            parts.append(part)
        total._parts = tuple(parts)
        return total

    def __radd__(self, other: int) -> Moments:
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def fit(
        self,
        method: MethodName | None = None,
        *,
        variance_ratio: float | None = None,
        through_origin: bool = False,
        errors: Literal["model", "linearized"] = "model",
        absolute_sigma: bool = False,
        min_points: int | None = None,
    ) -> Fit[Any]:
        """Return the line that `fastperp.fit` would give for all the points.

        Examples
        --------
        >>> import fastperp
        >>> fastperp.moments([0, 1, 2], [0, 2, 1]).fit(method="ols").slope
        0.5
        """
        table, metadata = self._get_total()
        keywords = {
            "method": method,
            "variance_ratio": variance_ratio,
            "through_origin": through_origin,
            "errors": errors,
            "absolute_sigma": absolute_sigma,
        }
        config = build_config(
            "closed form", metadata.units, read_min_points(min_points, None), keywords
        )
        if config.is_multipass:
            raise ValueError(f"errors={errors!r} needs the points, which Moments does not hold")
        result = ResultTable(ResultKind.STATES, table)
        fields = Fields(get_host_backend(metadata.threads), result, config.options)
        return check_single_fit(Fit(fields, config.description, metadata))

    def objective(
        self,
        slope: Values,
        intercept: Values,
        *,
        method: MethodName | None = None,
        variance_ratio: float | None = None,
    ) -> float | Floats:
        """Return the objective of these lines, which broadcast with each other and with `shape`.

        Examples
        --------
        >>> import fastperp
        >>> fastperp.moments([0, 2], [1, 1]).objective(0, [0, 1], method="ols").round(9).tolist()
        [2.0, 0.0]
        """
        table, metadata = self._get_total()
        keywords = {"method": method, "variance_ratio": variance_ratio}
        options = build_config("closed form", metadata.units, 2.0, keywords).options
        slopes = convert_numbers("slope", slope)
        intercepts = convert_numbers("intercept", intercept)
        check_order({"slope": slopes.labels, "intercept": intercepts.labels}, self.shape, metadata)
        backend = get_host_backend(metadata.threads)
        values = backend.evaluate_objective(table, options, slopes.values, intercepts.values)
        return values if values.ndim else float(values)

    def __repr__(self) -> str:
        return f"Moments(shape={self.shape})" if self.shape else f"Moments(n={self.n})"


def make_moments(table: Table, metadata: Metadata) -> Moments:
    moments = Moments()
    moments._parts = (_Part(table, metadata.groups, max(table[0].size, 1)),)
    moments._metadata = metadata
    moments._total = table, metadata
    return moments
