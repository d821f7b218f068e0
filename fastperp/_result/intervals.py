"""The named tuples that a `Fit` returns."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._backend import FieldValue
from .._core.intervals import is_unbounded


class Intervals[Value](NamedTuple):
    """Confidence intervals, each as (low, high).

    A slope interval that passes through the vertical has low > high: it contains the slopes above
    `low` and those below `high`. One that covers all directions is (-inf, inf). In either case
    `unbounded` is true, and the interval of the intercept is (-inf, inf).
    """

    slope: tuple[Value, Value]  #: The confidence interval of the slope.
    intercept: tuple[Value, Value]  #: The confidence interval of the intercept.

    @property
    def unbounded(self) -> bool | NDArray[np.bool_]:
        """Whether the interval contains a vertical line."""
        limits: tuple[FieldValue, FieldValue] = self.slope
        return is_unbounded(*limits)


class NormalForm[Value](NamedTuple):
    """The line x*cos(theta) + y*sin(theta) = rho."""

    theta: Value  #: The angle of the normal, in (-π, π].
    rho: Value  #: The distance from the origin, which is never negative.
    covariance: NDArray[np.float64]  #: Of (theta, rho), in the last two dimensions.
