"""Line fitting for your own ``@njit`` code. There, nothing here allocates or raises for bad values.

A point of weight 0 is left out. A NaN, an infinity or a negative weight gives the status
``NOT_FINITE``. Under ``fastmath`` test the status, since your own tests for NaN may be optimised
away. Every function also works from Python.

Examples
--------
>>> import numpy as np
>>> from fastperp import kernels
>>> state = kernels.accumulate(np.array([0.0, 1.0]), np.array([1.0, 3.0]), None)
>>> state = kernels.merge(state, kernels.push(kernels.EMPTY, 2.0, 5.0, 1.0))
>>> line = kernels.perpendicular(state)
>>> line.slope, line.intercept, line.status
(2.0, 1.0, <Status.OK: 0>)
"""

import numpy as np

from ._core import state as sums
from ._core.solve import DEMING, OLS, RMA, Status
from ._cpu import njit_api
from ._cpu.axis.driver import reduce_unvalidated
from ._cpu.njit_api import Array, Line, NormalForm, State, fit_state
from ._jit.overloads import overload_with

__all__ = [
    "EMPTY",
    "Line",
    "NormalForm",
    "State",
    "Status",
    "accumulate",
    "compute_normal_form",
    "decay",
    "deming",
    "distance",
    "merge",
    "ols",
    "perpendicular",
    "push",
    "rma",
]

EMPTY = njit_api.EMPTY  #: The state of no points.


def _check_state(state: State) -> State:
    """Validate a state, since a kernel would misread any other object."""
    if (
        type(state) is not State
        or not type(state.points.state) is type(state.points.squared) is sums.State
    ):
        raise TypeError(f"expected a state from fastperp.kernels, not {type(state).__name__}")
    return state


@overload_with(njit_api.accumulate)
def accumulate(x: Array, y: Array, w: Array | None = None) -> State:
    """Return the state of 1-D arrays of points, with weights `w` (inverse variances) or None."""
    for name, values in {"x": x, "y": y, "w": x if w is None else w}.items():
        if type(values) is not np.ndarray or not values.dtype.isnative:  # as in compiled code
            raise TypeError(
                "fastperp.kernels takes only ndarrays in native byte order: use moments"
            )
        if values.ndim != 1 or values.dtype.kind not in "fiub":
            raise TypeError(f"fastperp.kernels takes 1-D arrays of real numbers, and {name} is not")
        if len(values) != len(x):
            raise ValueError(f"x and {name} must have the same length")
    return njit_api.wrap_state(reduce_unvalidated(x, y, w))


@overload_with(njit_api.merge)
def merge(a: State, b: State) -> State:
    """Return the state of the points of `a` and `b` together."""
    return njit_api.MERGE.run(_check_state(a), _check_state(b))


@overload_with(njit_api.push)
def push(state: State, x: float, y: float, w: float = 1.0) -> State:
    """Return the state with one more point, of weight `w`."""
    return njit_api.PUSH.run(_check_state(state), float(x), float(y), float(w))


@overload_with(njit_api.decay)
def decay(state: State, factor: float) -> State:
    """Return the state with every weight multiplied by `factor`.

    The errors of its lines allow for that. A factor of 0 forgets all the points.
    """
    return njit_api.DECAY.run(_check_state(state), float(factor))


@overload_with(lambda state: fit_state(state, DEMING, 1.0))
def perpendicular(state: State) -> Line:
    """Return the line with the least weighted sum of squared perpendicular distances."""
    return njit_api.FIT_STATE.run(_check_state(state), DEMING, 1.0)


@overload_with(lambda state: fit_state(state, OLS, 1.0))
def ols(state: State) -> Line:
    """Return the weighted least-squares line of y on x."""
    return njit_api.FIT_STATE.run(_check_state(state), OLS, 1.0)


@overload_with(lambda state, variance_ratio: fit_state(state, DEMING, 1.0 * variance_ratio))
def deming(state: State, variance_ratio: float) -> Line:
    """Deming's line, for var(y error) / var(x error). That must be positive and finite."""
    return njit_api.FIT_STATE.run(_check_state(state), DEMING, float(variance_ratio))


@overload_with(lambda state: fit_state(state, RMA, 1.0))
def rma(state: State) -> Line:
    """Return the reduced major axis."""
    return njit_api.FIT_STATE.run(_check_state(state), RMA, 1.0)


@overload_with(njit_api.distance)
def distance(line: Line, x: float, y: float) -> float:
    """Return a point's signed distance: positive above the line, or left of a vertical one."""
    return njit_api.distance(line, x, y)


@overload_with(njit_api.compute_normal_form)
def compute_normal_form(line: Line) -> NormalForm:
    """Return the line as x*cos(theta) + y*sin(theta) = rho, with the covariance of both."""
    return NormalForm._make(map(float, njit_api.compute_normal_form(line)))
