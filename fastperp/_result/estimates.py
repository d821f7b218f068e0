"""The fields of a `Fit`: the estimates and their standard errors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, overload

import numpy as np
from numpy.typing import NDArray

from .._backend import (
    CONFIDENCE_LIMITS,
    DEFAULT_LEVEL,
    EXTRA_FIELD,
    Description,
    Fields,
    FieldValue,
    ResultKind,
)
from .._core.solve import Status
from .._inputs.columns import Array
from .._inputs.metadata import Metadata
from .attachments import Attachments
from .columns import COMPOSITE_FIELDS


class _Field[One, Many](property):
    """A read-only field, whose type is `One` for a single fit and `Many` for an array of fits."""

    def __init__(self, name: str, docstring: str) -> None:
        super().__init__(lambda fit: fit._fields[name])
        self.__doc__ = docstring

    if TYPE_CHECKING:

        @overload  # type: ignore[override]
        def __get__(self, fit: Estimates[float], owner: type) -> One: ...
        @overload
        def __get__(self, fit: object, owner: type) -> Many: ...
        def __get__(self, fit: object, owner: type) -> One | Many: ...


class _FloatField(_Field[float, NDArray[np.float64]]):
    pass


class Estimates[Value]:
    """Read-only fields: Python scalars for one fit, and arrays for many."""

    __slots__ = ("_attachments", "_description", "_fields", "_metadata")

    def __init__(
        self,
        fields: Fields,
        description: Description,
        metadata: Metadata,
        attachments: Attachments | None = None,
    ) -> None:
        self._fields = fields
        self._description = description
        self._metadata = metadata
        self._attachments = attachments

    slope = _FloatField("slope", "The slope; inf for a vertical line.")
    intercept = _FloatField("intercept", "The fitted value at x = 0; NaN for a vertical line.")
    slope_se = _FloatField("slope_se", "The standard error of the slope; inf for a vertical line.")
    intercept_se = _FloatField(
        "intercept_se", "The standard error of the intercept; 0 through the origin."
    )
    angle = _FloatField("angle", "The angle from the x axis in radians, in (-π/2, π/2].")
    angle_se = _FloatField("angle_se", "The standard error of `angle`; finite for a vertical line.")
    r = _FloatField("r", "The weighted correlation; NaN if x or y is constant.")
    chi2 = _FloatField("chi2", "The minimum of the objective.")
    reduced_chi2 = _FloatField(
        "reduced_chi2", "`chi2` divided by its degrees of freedom (the MSWD)."
    )
    goodness_of_fit = _FloatField(
        "goodness_of_fit",
        """The probability of a `chi2` this large, if the sigmas are right and the line is true.

        It is NaN for AR(1) errors and exponentially weighted windows.
        """,
    )
    n = _Field[int, NDArray[np.int64]]("n", "The number of points used.")
    dof = _Field[float, NDArray[np.int64 | np.float64]](
        "dof",
        """The degrees of freedom: n - 2, or n - 1 through the origin.

        AR(1) errors and exponentially weighted windows have an effective, fractional number.
        """,
    )

    def _get_status(self) -> Status | NDArray[np.int8]:
        """A `Status`; for many fits, an array of integers that compare equal to its members."""
        codes = self._fields["status"]
        return Status(codes) if type(codes) is int else codes

    if TYPE_CHECKING:
        status = _Field[Status, NDArray[np.int8]]("status", "")
    else:
        status = property(_get_status)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of each field: () for a single fit."""
        return tuple(self._fields.result.values.shape[1:])

    @property
    def method(self) -> str:
        """The `method` of `fit`, the `loss` of `fit_robust`, or else the estimator's name."""
        return self._description.name

    @property
    def errors(self) -> str:
        """The value of the `errors` keyword."""
        return self._description.errors

    @property
    def centroid(self) -> tuple[Value, Value]:
        """The weighted means of x and y; NaN for a rank fit, which does not use them."""
        x, y = self._fields.get_many(*COMPOSITE_FIELDS["centroid"])
        return x, y

    @property
    def covariance(self) -> NDArray[np.float64]:
        """The covariance matrix of (slope, intercept), in the last two dimensions."""
        return self._fields.backend.make_symmetric(
            *self._fields.get_many(*COMPOSITE_FIELDS["covariance"])
        )

    @property
    def groups(self) -> Array:
        """The sorted keys of fits by group; records, if there are several key columns.

        They are a NumPy array, or a pandas Index if only that preserves their type.
        """
        if self._metadata.groups is None:
            raise AttributeError("only fits by group have groups")
        from .._integrations.keys import make_public_keys

        return make_public_keys(self._metadata.groups)

    def _is_rank_fit(self) -> bool:
        return self._fields.result.kind == ResultKind.RANK_LINES

    def _get_retained(self) -> Attachments | None:
        """Return the attachments if they hold the points, which a rank fit's inference needs."""
        attachments = self._attachments
        return attachments if attachments is not None and attachments.retained is not None else None

    def _get_columns(self, names: Sequence[str]) -> list[FieldValue]:
        retained = self._get_retained()
        if retained is not None and not set(CONFIDENCE_LIMITS).isdisjoint(names):
            limits = retained.run("intervals", level=DEFAULT_LEVEL)
            self._fields.update(zip(CONFIDENCE_LIMITS, map(self._export, limits), strict=True))
        return self._fields.get_many(*names)

    def _export(self, values: FieldValue) -> FieldValue:
        return self._fields.backend.export(values, np.float64)

    @property
    def slope_low(self) -> Value:
        """The lower 95% confidence limit of the slope."""
        return self._get_columns(["slope_low"])[0]

    @property
    def slope_high(self) -> Value:
        """The upper 95% confidence limit of the slope."""
        return self._get_columns(["slope_high"])[0]

    @property
    def intercept_low(self) -> Value:
        """The lower 95% confidence limit of the intercept."""
        return self._get_columns(["intercept_low"])[0]

    @property
    def intercept_high(self) -> Value:
        """The upper 95% confidence limit of the intercept."""
        return self._get_columns(["intercept_high"])[0]

    def _get_extra(self, name: str, function: str) -> Value:
        if self._description.extra_field != name:
            raise AttributeError(f"only the result of {function} has {name}")
        return self._fields[EXTRA_FIELD]

    @property
    def scale(self) -> Value:
        """The robust standard deviation of distance/sigma; at the median point, if it varies."""
        return self._get_extra("scale", "fit_robust")

    @property
    def sigma_power(self) -> Value:
        """The estimated exponent of x in sigma; NaN if the points have no scatter."""
        return self._get_extra("sigma_power", "fit(sigma='power')")

    @property
    def scatter(self) -> Value:
        """The standard deviation of y in excess of York's sigmas; 0 if there is none."""
        return self._get_extra("scatter", "fit_york(scatter=True)")

    @property
    def tau(self) -> Value:
        """Kendall's τ-b, the rank correlation of x and y."""
        return self._get_extra("tau", "fit_theil_sen or fit_passing_bablok")

    @property
    def point_weights(self) -> NDArray[np.float64]:
        """A robust fit's final weight for each point, from 0 to 1, shaped like the input."""
        attachments = self._attachments
        weights = (
            None if attachments is None else attachments.get_point_weights(self._metadata.axes)
        )
        if weights is None:
            raise AttributeError(
                "only the result of fit_robust has point_weights, and not with window, with fields,"
                " with both by and axis, or from several Dask blocks"
            )
        return self._export(weights)
