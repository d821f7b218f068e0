"""The methods of a `Fit` that evaluate its line at points."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import overload

import numpy as np

from .._backend import EXTRA_FIELD, AffineForm, FieldValue, get_host_backend
from .._core.intervals import is_unbounded
from .._inputs.columns import Column, Floats
from .._inputs.options import check_level
from .._inputs.protocols import Keys, NamedArray, Scalar, Values
from .._optional import ThirdParty
from .bands import evaluate_affine, evaluate_band, evaluate_bootstrap_band
from .estimates import Estimates
from .matching import evaluate_at_points

_ANCHOR = ("anchor_x", "anchor_y", "anchor_x_low", "anchor_y_low")
_NO_Y = Column(np.zeros(()))

type Limits[V] = tuple[V, V]


def _is_float_array(values: object) -> bool:
    return type(values) is np.ndarray and values.dtype.kind == "f" and values.ndim > 0


class Predictor[Value](Estimates[Value]):
    __slots__ = ()

    def _get_anchor(self) -> Sequence[FieldValue]:
        """Return a point on the line, as in `AffineForm`."""
        if self._fields.result.names is not None:
            return 0.0, self._fields["intercept"], 0.0, 0.0
        return self._fields.get_many(*_ANCHOR)

    def _get_finite_slope(self, operation: str) -> FieldValue:
        """Return the slope, with NaN in place of inf."""
        self._fields.backend.require_host(operation)
        slope = self._fields["slope"]
        if type(slope) is float:
            return slope + 0.0 * slope
        is_vertical = np.isinf(slope)
        return np.where(is_vertical, np.nan, slope) if is_vertical.any() else slope

    def _evaluate(
        self, x: ThirdParty, y: ThirdParty, by: Keys | None, *normal: FieldValue
    ) -> ThirdParty:
        form = AffineForm(*normal, *self._get_anchor())
        has_no_metadata = _is_float_array(x) and (
            y is None or (_is_float_array(y) and x.shape == y.shape)
        )
        if has_no_metadata and by is None and type(form.normal_x) is float:
            backend = get_host_backend(self._metadata.threads)
            return backend.evaluate_form(Column(x), _NO_Y if y is None else Column(y), form, None)
        return evaluate_at_points(evaluate_affine, 1, (x, y, by), form, self.shape, self._metadata)[
            0
        ]

    @overload
    def predict[A: NamedArray](self, x: A, *, by: Keys | None = None) -> A: ...
    @overload
    def predict(self, x: Scalar, *, by: Keys | None = None) -> Value: ...
    @overload
    def predict(self, x: Values, *, by: Keys | None = None) -> Floats: ...
    def predict(self, x: object, *, by: Keys | None = None) -> object:
        """Return the fitted value at each x; NaN for a vertical line.

        Parameters
        ----------
        x : array_like
            For fits along an axis, points that have all the dimensions of the data, or that are
            1-D and as long as the fitted axis, are evaluated on their own series. Other points
            broadcast against the fits. A DataArray gives a DataArray.
        by : array_like, optional
            For fits by group, the key of each point. An unknown key gives NaN.

        Examples
        --------
        >>> import fastperp
        >>> fastperp.fit([0, 1, 2], [1, 3, 5]).predict([3, 4]).tolist()
        [7.0, 9.0]
        """
        return self._evaluate(x, None, by, -self._get_finite_slope("predict"), -1.0)

    @overload
    def residuals[A: NamedArray](self, x: Values, y: A, *, by: Keys | None = None) -> A: ...
    @overload
    def residuals(self, x: Values, y: Values, *, by: Keys | None = None) -> Floats: ...
    def residuals(self, x: Values, y: object, *, by: Keys | None = None) -> object:
        """Return the vertical residuals, y - predict(x).

        Examples
        --------
        >>> import fastperp
        >>> fastperp.fit([0, 1, 2], [1, 3, 5]).residuals([3, 4], [7, 10]).tolist()
        [0.0, 1.0]
        """
        return self._evaluate(x, y, by, self._get_finite_slope("residuals"), 1.0)

    @overload
    def distances[A: NamedArray](self, x: Values, y: A, *, by: Keys | None = None) -> A: ...
    @overload
    def distances(self, x: Values, y: Values, *, by: Keys | None = None) -> Floats: ...
    def distances(self, x: Values, y: object, *, by: Keys | None = None) -> object:
        """Return the perpendicular distances: positive above the line, or left of a vertical one.

        Examples
        --------
        >>> import fastperp
        >>> fastperp.fit([7, 7, 7], [1, 3, 5]).distances([5, 8], [0, 0]).tolist()
        [2.0, -1.0]
        """
        finite_slope = self._get_finite_slope("distances")
        cosine = 1 / np.hypot(1, self._fields["slope"])
        sine = np.where(np.isinf(self._fields["slope"]), 1, finite_slope * cosine)
        return self._evaluate(x, y, by, self._export(sine), self._export(cosine))

    def _evaluate_limits(
        self, points: tuple[ThirdParty, ThirdParty, ThirdParty], level: float, sigma_source: str
    ) -> ThirdParty:
        fields = self._fields
        backend = fields.backend.require_host("band")
        level = check_level(level)
        form = AffineForm(-self._get_finite_slope("band"), -1.0, *self._get_anchor())
        if (retained := self._get_retained()) is not None:
            if self.errors == "ar1":
                raise ValueError(
                    "band is not supported with errors='ar1', as the bootstrap assumes independence"
                )
            replicates = retained.run("bootstrap")
            function = functools.partial(
                evaluate_bootstrap_band,
                replicates=replicates.reshape(len(replicates), -1),
                level=level,
            )
            indices = self._export(
                np.arange(math.prod(self.shape), dtype=float).reshape(self.shape)
            )
            return evaluate_at_points(
                function, 2, points, (*form, indices), self.shape, self._metadata
            )

        slope_low, slope_high, _, _ = backend.compute_limits(fields, level)
        t = np.where(
            is_unbounded(slope_low, slope_high),
            np.inf,
            backend.compute_critical_value(fields, level),
        )
        errors = fields.get_many("min_prediction_se", "min_variance_offset", "slope_se")
        residual_sd = (
            np.sqrt(fields["reduced_chi2"])
            if sigma_source and not fields.options.absolute_sigma
            else 1.0
        )
        power = np.nan_to_num(fields[EXTRA_FIELD]) if sigma_source == "power" else 0.0
        parameters = *form, self._export(t), *errors, residual_sd, power
        function = functools.partial(evaluate_band, sigma_source=sigma_source)
        return evaluate_at_points(function, 2, points, parameters, self.shape, self._metadata)

    @overload
    def band[A: NamedArray](
        self, x: A, level: float = 0.95, *, by: Keys | None = None
    ) -> Limits[A]: ...
    @overload
    def band(self, x: Scalar, level: float = 0.95, *, by: Keys | None = None) -> Limits[Value]: ...
    @overload
    def band(self, x: Values, level: float = 0.95, *, by: Keys | None = None) -> Limits[Floats]: ...
    def band(self, x: object, level: float = 0.95, *, by: Keys | None = None) -> object:
        """Return the confidence interval (low, high) of the fitted value at each x.

        For a rank fit it is a percentile bootstrap interval, from 999 replicates with a fixed seed.

        Examples
        --------
        >>> import fastperp
        >>> line = fastperp.fit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8], method="ols")
        >>> [round(limit, 2) for limit in line.band(2.5)]
        [4.56, 5.44]
        """
        return self._evaluate_limits((x, None, by), level, "")

    @overload
    def predict_interval[A: NamedArray](
        self, x: A, level: float = 0.95, *, sigma: Values | None = None, by: Keys | None = None
    ) -> Limits[A]: ...
    @overload
    def predict_interval(
        self, x: Scalar, level: float = 0.95, *, sigma: Values | None = None, by: Keys | None = None
    ) -> Limits[Value]: ...
    @overload
    def predict_interval(
        self, x: Values, level: float = 0.95, *, sigma: Values | None = None, by: Keys | None = None
    ) -> Limits[Floats]: ...
    def predict_interval(
        self, x: object, level: float = 0.95, *, sigma: Values | None = None, by: Keys | None = None
    ) -> object:
        """Return the prediction interval (low, high) of a new observation, for least squares.

        Parameters
        ----------
        x, by : array_like
            As in `predict`.
        level : float
            The coverage probability.
        sigma : array_like
            The sigma of each new point, which is required if the fit had `sigma` or `weights`.

        Examples
        --------
        >>> import fastperp
        >>> line = fastperp.fit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8], method="ols")
        >>> [round(limit, 2) for limit in line.predict_interval(2.5)]
        [4.03, 5.97]
        """
        description = self._description
        if description.name != "ols":
            raise ValueError(
                f"predict_interval is for fit(method='ols'), not for {description.name!r}"
            )
        if self._metadata.weighted and sigma is None:
            raise ValueError(
                "this fit has sigma or weights, so predict_interval needs the"
                " sigma of the new points"
            )
        if not self._metadata.weighted and sigma is not None:
            raise ValueError(
                "this fit was given no sigma or weights, so predict_interval takes no sigma"
            )
        sigma_source = "given"
        if description.has_estimated_sigma:
            sigma_source = "power" if description.extra_field else "proportional"
        return self._evaluate_limits((x, 1.0 if sigma is None else sigma, by), level, sigma_source)
