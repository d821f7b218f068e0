"""`moments` and `objective`: a pass over the points, with no line fitted."""

import operator
from typing import Any, Unpack, overload

from .._estimators.registry import build_config
from .._inputs.columns import Floats
from .._inputs.protocols import DaskCollection, Values
from .._inputs.units import Units
from .._moments import Moments
from .._result.lazy import Lazy
from . import keywords
from .dispatch import compute_moments
from .keywords import check_keywords, document_keywords, get_keywords


class MomentsKeywords(
    keywords.WeightKeywords,
    keywords.InputKeywords,
    keywords.AxisKeywords,
    keywords.GroupKeyword,
    keywords.OffsetsKeyword,
):
    pass


class ObjectiveKeywords(MomentsKeywords, keywords.MethodKeywords):
    pass


_MOMENTS_KEYWORDS = get_keywords(MomentsKeywords)
_OBJECTIVE_KEYWORDS = get_keywords(ObjectiveKeywords)


@overload
def moments(x: DaskCollection, y: Values, **options: Unpack[MomentsKeywords]) -> Lazy[Moments]: ...
@overload
def moments(x: Values, y: DaskCollection, **options: Unpack[MomentsKeywords]) -> Lazy[Moments]: ...
@overload
def moments(x: Values, y: Values, **options: Unpack[MomentsKeywords]) -> Moments: ...
def moments(x: Values, y: Values, **options: Unpack[MomentsKeywords]) -> Moments | Lazy[Moments]:
    """Summarise points, so that parts of a data set can be added up and then fitted.

    {parameters}

    Returns
    -------
    Moments
        Dask inputs give a `Lazy`.

    Examples
    --------
    >>> import fastperp
    >>> chunks = [([0, 1], [1, 3]), ([2, 3], [5, 7])]
    >>> sum((fastperp.moments(x, y) for x, y in chunks), fastperp.Moments()).fit().slope
    2.0
    """
    check_keywords("moments", options, _MOMENTS_KEYWORDS)
    return compute_moments(x, y, options)


def objective(
    x: Values, y: Values, slope: Values, intercept: Values, **options: Unpack[ObjectiveKeywords]
) -> float | Floats | Lazy[float | Floats]:
    """Evaluate Σ w (y - intercept - slope*x)² / (1 + slope²), or another method's objective.

    Any number of lines costs one pass over the points.

    {parameters}

    Returns
    -------
    float or ndarray
        Dask inputs give a `Lazy`.

    Examples
    --------
    >>> import fastperp
    >>> fastperp.objective([2, 0, 4, 4, 10], [0, 6, 9, 14, 16], [2, 1], 1).round(9).tolist()
    [20.0, 78.0]
    """
    check_keywords("objective", options, _OBJECTIVE_KEYWORDS)
    build_config("closed form", Units(), 2.0, options)  # validates the options before any pass
    summing: dict[str, Any] = dict(options)
    distances = {name: summing.pop(name) for name in options.keys() - _MOMENTS_KEYWORDS}
    sums = compute_moments(x, y, summing)
    evaluate = operator.methodcaller("objective", slope, intercept, **distances)
    return sums.then(evaluate) if isinstance(sums, Lazy) else evaluate(sums)


document_keywords(moments, MomentsKeywords)
document_keywords(objective, ObjectiveKeywords)
