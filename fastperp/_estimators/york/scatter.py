"""Extra scatter in y: the variance that brings χ² down to its degrees of freedom."""

from math import inf, nan

from ..._core.primitives import replace_field
from ..._core.solve import NOT_CONVERGED, OK
from ..._core.state import State
from ..._jit.compiler import jit_function
from .minimum import find_minimum
from .objective import Evaluation, Problem, set_outcome

_MAX_ITERATIONS = 100
_TOLERANCE = 1e-12
_MAX_GROWTH = 1e6  # of the variance in one step


@jit_function
def fit_extra_variance(
    problem: Problem, start: State, evaluation: Evaluation, dof: float
) -> tuple[Evaluation, float]:
    """Return the minimum with extra scatter, and its variance, from the minimum without.

    1/χ² is nearly linear in that variance, so secants find it in a few searches.
    """
    if evaluation.status != OK or not evaluation.chi2 > dof > 0.0:
        return evaluation, 0.0
    low = last = 0.0
    high = inf
    last_error = dof / evaluation.chi2 - 1.0
    typical = (
        evaluation.state.n
        / evaluation.state.weight
        * (evaluation.slope**-2 if evaluation.is_swapped else 1.0)
    )
    variance = min(typical, _MAX_GROWTH) * (evaluation.chi2 / dof - 1.0)
    for _ in range(_MAX_ITERATIONS):
        evaluation = find_minimum(replace_field(problem, "scatter", variance), start)
        error = dof / evaluation.chi2 - 1.0
        if evaluation.status != OK:
            break
        if abs(error) <= _TOLERANCE or high - low <= _TOLERANCE * low:
            return evaluation, variance
        if error < 0.0:
            low = variance
        else:
            high = variance
        secant = variance - error * (variance - last) / (error - last_error)
        last = variance
        last_error = error
        if low < secant < min(high, _MAX_GROWTH * variance):
            variance = secant
        else:
            variance = 0.5 * (low + high) if high < inf else _MAX_GROWTH * variance
    return set_outcome(evaluation, NOT_CONVERGED, nan), nan
