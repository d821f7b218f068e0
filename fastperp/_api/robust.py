"""`fit_robust`: a line that withstands outliers."""

from typing import Any, Literal, Unpack, overload

from .._inputs.columns import Floats
from .._inputs.protocols import DaskCollection, Expression, Values
from .._result.fit import Fit
from .._result.lazy import Lazy
from . import keywords
from .dispatch import Result, run_estimator
from .keywords import check_keywords, document_keywords, get_keywords


class OneFit(
    keywords.WeightKeywords,
    keywords.OriginKeyword,
    keywords.InputKeywords,
    keywords.OutputKeywords,
    total=False,
):
    loss: Literal["tukey", "huber"]
    method: Literal["perpendicular", "ols"] | None


class ManyFits(OneFit, keywords.Partitioning):
    pass


_KEYWORDS = get_keywords(ManyFits)


@overload
def fit_robust[E: Expression](x: E, y: E, **options: Unpack[ManyFits]) -> E: ...
@overload
def fit_robust(x: DaskCollection, y: Values, **options: Unpack[ManyFits]) -> Lazy[Fit[Any]]: ...
@overload
def fit_robust(x: Values, y: DaskCollection, **options: Unpack[ManyFits]) -> Lazy[Fit[Any]]: ...
@overload
def fit_robust(x: Values, y: Values, **options: Unpack[OneFit]) -> Fit[float]: ...
@overload
def fit_robust(x: Values, y: Values, **options: Unpack[ManyFits]) -> Fit[Floats]: ...
def fit_robust(x: Values, y: Values, **options: Unpack[ManyFits]) -> Result:
    """Fit a perpendicular or a least-squares line that outliers do not move.

    {parameters}

    Returns
    -------
    Fit
        With `scale`, the robust scatter, and `point_weights`, each point's final weight.

    Examples
    --------
    >>> import fastperp
    >>> line = fastperp.fit_robust([0, 1, 2, 3, 4, 5], [1, 3, 5, 70, 9, 11])
    >>> line.slope, line.point_weights.round(3).tolist()
    (2.0, [1.0, 1.0, 1.0, 0.0, 1.0, 1.0])
    """
    check_keywords("fit_robust", options, _KEYWORDS)
    return run_estimator("robust", x, y, options)


document_keywords(fit_robust, ManyFits, method="{'perpendicular', 'ols'}")
