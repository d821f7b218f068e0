"""`Fit`, the result of every fitting function."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._backend import (
    CONFIDENCE_LIMITS,
    DEFAULT_LEVEL,
    FieldNotKeptError,
    Fields,
    FieldValue,
    ResultKind,
)
from .._core.solve import OLS, RMA, Status, swap_options
from .._core.state import State
from .._core.table import STATE_ROWS
from .._inputs.columns import convert_numbers
from .._inputs.options import check_level
from .._inputs.protocols import Keys, Values
from .._inputs.units import Units
from . import summary
from .columns import expand_fields, get_default_columns, get_public_name
from .intervals import Intervals, NormalForm
from .matching import check_order
from .prediction import Predictor

if TYPE_CHECKING:
    import matplotlib.axes
    import pandas
    import polars
    import pyarrow
    import xarray

type Index = int | slice | EllipsisType | Sequence[int] | NDArray[np.integer | np.bool_]


class FitError(ValueError):
    """The data of a single fit determine no line.

    Attributes
    ----------
    status : Status
        The cause.
    """

    def __init__(self, message: str, status: Status = Status.NO_DIRECTION) -> None:
        super().__init__(message)
        self.status = status


class Fit[Value](Predictor[Value]):
    """One fitted line, or an array of them. It is immutable.

    Fields are Python scalars for one fit, and read-only arrays for many. Many fits have a length,
    and can be indexed and iterated. ``print`` gives a summary.

    Examples
    --------
    >>> import fastperp
    >>> line = fastperp.fit([2, 0, 4, 4, 10], [0, 6, 9, 14, 16])
    >>> round(line.slope, 9), round(line.predict(3), 9)
    (2.0, 7.0)
    """

    __slots__ = ()

    def conf_int(self, level: float = 0.95) -> Intervals[Value]:
        """Return the confidence intervals of the slope and the intercept.

        Examples
        --------
        >>> import fastperp
        >>> line = fastperp.fit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8])
        >>> [round(limit, 3) for limit in line.conf_int().slope]
        [1.607, 2.415]
        """
        level = check_level(level)
        limits: Iterable[FieldValue]
        if (retained := self._get_retained()) is not None:
            limits = retained.run("intervals", level=level)
        elif self._fields.result.names is not None and level == DEFAULT_LEVEL:
            limits = self._fields.get_many(*CONFIDENCE_LIMITS)
        else:
            limits = self._fields.backend.require_host("conf_int").compute_limits(
                self._fields, level
            )
        slope_low, slope_high, intercept_low, intercept_high = map(self._export, limits)
        return Intervals((slope_low, slope_high), (intercept_low, intercept_high))

    def p_value(self, slope: Values | None = None) -> Value:
        """Return the two-sided p-value of zero correlation or, if it is given, of `slope`.

        The p-value of a slope is below 1 - level exactly if `conf_int` excludes that slope.

        Examples
        --------
        >>> import fastperp
        >>> line = fastperp.fit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8])
        >>> round(line.p_value(), 4), round(line.p_value(slope=2), 2)
        (0.0022, 0.62)
        """
        if slope is None:
            return self._fields["p_value"]
        backend = self._fields.backend.require_host("p_value")
        slopes, _, _, _, labels = convert_numbers("slope", slope)
        check_order({"slope": labels}, self.shape, self._metadata)
        retained = self._get_retained()
        if retained is None:
            return self._export(backend.test_slope(self._fields, slopes))
        deviates = np.full(np.broadcast_shapes(slopes.shape, self.shape), np.nan)
        for value in np.unique(slopes[slopes == slopes]).tolist():  # each takes a pass
            np.copyto(deviates, retained.run("test", slope=value)[0], where=slopes == value)
        return self._export(backend.compute_normal_p(deviates))

    def to_normal_form(self) -> NormalForm[Value]:
        """Return (theta, rho, covariance) for the line x*cos(theta) + y*sin(theta) = rho.

        Unlike the slope and the intercept, these are well conditioned in every direction.

        Examples
        --------
        >>> import fastperp
        >>> theta, rho, covariance = fastperp.fit([7, 7, 7], [1, 3, 5]).to_normal_form()
        >>> theta, rho, covariance.shape
        (0.0, 7.0, (2, 2))
        """
        theta, rho, *covariance = self._fields.get_many(
            "theta", "rho", "theta_variance", "theta_rho_covariance", "rho_variance"
        )
        return NormalForm(theta, rho, self._fields.backend.make_symmetric(*covariance))

    def swapped(self) -> Fit[Value]:
        """Return the fit of x on y, which is the same line except for least squares and Theil–Sen.

        Deming's ratio is inverted and York's sigmas are exchanged, so `chi2` does not change.

        Examples
        --------
        >>> import fastperp
        >>> fastperp.fit([0, 1, 2], [1, 3, 5]).swapped().slope
        0.5
        """
        result, options = self._fields.result, self._fields.options
        backend = self._fields.backend.require_host("swapped")
        attachments = self._attachments
        if result.names is not None:
            raise FieldNotKeptError(
                f"swapped needs every field, but this fit was made with fields={list(result.names)}"
            )
        if (retained := self._get_retained()) is not None:
            attachments = retained.swap()
            result = result._replace(values=attachments.run("fit"))
        elif result.kind == ResultKind.CORRECTED_STATES or not self._description.is_swappable:
            raise ValueError("this fit of x on y needs the points: call the function with (y, x)")
        else:
            result = backend.swap(result, options)
        metadata = self._metadata._replace(units=Units(*reversed(self._metadata.units)))
        fields = Fields(backend, result, swap_options(options))
        return check_single_fit(Fit(fields, self._description, metadata, attachments))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single fit has no length, and cannot be indexed")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Fit[Any]]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Fit[Any]:
        """Select fits as NumPy would select the elements of `slope`."""
        len(self)
        backend, result = self._fields.backend, self._fields.result
        values = backend.take(result.values, index)
        return Fit(
            Fields(backend, result._replace(values=values), self._fields.options),
            self._description,
            self._metadata.select(index, len(self.shape), values.ndim - 1),
            self._attachments and self._attachments.select(index),
        )

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return summary.format_repr(self)

    def summary(self, rows: int | None = 10) -> str:
        """Return the text that ``print`` shows. It lists at most `rows` fits, or all for None."""
        return summary.format_summary(self, rows)

    def _make_table(self, operation: str, fields: Sequence[str] | None) -> dict[str, FieldValue]:
        self._fields.backend.require_host(operation)
        kind, _, kept = self._fields.result
        if fields is None:
            names = kept or get_default_columns(kind, self._description)
        else:
            names = expand_fields(fields, self._description)
        public_names = (get_public_name(name, self._description) for name in names)
        return dict(zip(public_names, self._get_columns(names), strict=True))

    def to_pandas(self, fields: Sequence[str] | None = None) -> pandas.DataFrame:
        """Return a DataFrame with a row for each fit, indexed by the keys or like the input.

        Parameters
        ----------
        fields : list of str, optional
            The columns, with the same names as the `fields` keyword of `fit`.

        Examples
        --------
        >>> import fastperp
        >>> fits = fastperp.fit([0, 0, 1, 1], [0, 0, 3, 2], by=["b", "a", "b", "a"])
        >>> fits.to_pandas(fields=["slope", "n"]).to_dict()
        {'slope': {'a': 2.0, 'b': 3.0}, 'n': {'a': 2, 'b': 2}}
        """
        from .._integrations.frames import to_pandas

        return to_pandas(self._make_table("to_pandas", fields), self.shape, self._metadata)

    def to_polars(self, fields: Sequence[str] | None = None) -> polars.DataFrame:
        """Return a DataFrame with a row for each fit. The keys come first, and NaN becomes null.

        Examples
        --------
        >>> import fastperp
        >>> fastperp.fit([0, 1, 2], [0, 1, 3], window=2).to_polars(fields=["slope"]).rows()
        [(None,), (1.0,), (2.0,)]
        """
        from .._integrations.frames import to_polars

        return to_polars(self._make_table("to_polars", fields), self.shape, self._metadata)

    def to_xarray(self, fields: Sequence[str] | None = None) -> xarray.Dataset:
        """Return a Dataset with a variable for each field, and the input's other coordinates.

        Examples
        --------
        >>> import fastperp
        >>> list(fastperp.fit([0, 1], [[0, 2], [0, 3]], axis=1).to_xarray(fields=["slope", "n"]))
        ['slope', 'n']
        """
        from .._integrations.xarray import to_xarray

        return to_xarray(self._make_table("to_xarray", fields), self.shape, self._metadata)

    def to_wide_frame(self, field: str) -> pandas.DataFrame | polars.DataFrame | pyarrow.Table:
        """Return one field of windows over a frame's columns, as a frame like the input.

        Examples
        --------
        >>> import fastperp, pandas
        >>> frame = pandas.DataFrame({"b": [0, 1, 3], "a": [0, 2, 2]})
        >>> fits = fastperp.fit([0, 1, 2], frame, axis=0, window=2)
        >>> fits.to_wide_frame("slope").iloc[-1].to_dict()
        {'b': 2.0, 'a': 0.0}
        """
        from .._integrations.frames import to_wide_frame

        columns = self._make_table("to_wide_frame", [field])
        if len(columns) > 1:
            raise ValueError(
                f"to_wide_frame needs one number for each fit, but {field!r} has {len(columns)}"
            )
        return to_wide_frame(columns.popitem()[1], self._metadata)

    def plot(
        self,
        x: Values,
        y: Values,
        ax: matplotlib.axes.Axes | NDArray[np.object_] | None = None,
        *,
        sigma: Values | None = None,
        sigma_x: Values | None = None,
        sigma_y: Values | None = None,
        by: Keys | None = None,
        prediction: bool = False,
    ) -> matplotlib.axes.Axes | NDArray[np.object_]:
        """Draw the points, the line, its 95% confidence band and its equation.

        Parameters
        ----------
        x, y : array_like
            The points.
        ax : Axes or array of Axes, optional
            By default, a new figure.
        sigma, sigma_x, sigma_y : array_like, optional
            Add error bars.
        by : array_like, optional
            The key of each point, which fits by group require.
        prediction : bool
            Also draw the 95% prediction interval, for least squares.

        Returns
        -------
        Axes or array of Axes
            Up to 36 fits get one panel each.
        """
        from .._integrations.matplotlib import draw_fit

        self._fields.backend.require_host("plot")
        if sigma is not None:
            sigma_y = sigma
            sigma_x = sigma if self._description.method == "perpendicular" else None
        points = {"x": x, "y": y, "sigma_x": sigma_x, "sigma_y": sigma_y}
        return draw_fit(self, self._metadata, points, ax, by, prediction)


def _describe_failure(fit: Fit[float]) -> str:
    state = State._make(fit._fields.result.values[:STATE_ROWS])
    options = fit._fields.options
    if fit.status == Status.TOO_FEW_POINTS:
        required = "two" if options.min_points == 2 else f"min_points={options.min_points:.0f}"
        return f"too few points: a line needs at least {required}, not {fit.n}"
    if fit.status == Status.NOT_CONVERGED:
        return "the iteration did not converge"
    if fit.status == Status.NOT_POSITIVE:
        return "an estimated sigma needs positive values"
    if fit._is_rank_fit():
        return "no pair of points gives a usable slope"
    if not state.sxx and not state.rss:
        return "all the points are identical"
    if options.method == OLS:
        return "x is constant, so least squares has no slope (a perpendicular fit is vertical)"
    if options.method == RMA:
        return "x and y are uncorrelated, so the reduced major axis has no direction"
    return "the covariance of the points is isotropic, so no direction is preferred"


def check_single_fit(fit: Fit[Any]) -> Fit[Any]:
    """Return `fit`, unless it is a single fit that has no line."""
    if not fit.shape and fit.status not in (Status.OK, Status.VERTICAL, Status.NOT_FINITE):
        raise FitError(f"no line fits: {_describe_failure(fit)}", fit.status)
    return fit
