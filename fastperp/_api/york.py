"""`fit_york`: separate errors in x and y."""

from typing import Any, Required, Unpack, overload

from .._inputs.columns import Floats
from .._inputs.options import check_flag
from .._inputs.protocols import DaskCollection, Expression, Values
from .._result.fit import Fit
from .._result.lazy import Lazy
from . import keywords
from .dispatch import Result, run_estimator
from .keywords import check_keywords, document_keywords, get_keywords


class OneFit(
    keywords.OriginKeyword,
    keywords.ErrorKeywords,
    keywords.InputKeywords,
    keywords.OutputKeywords,
    total=False,
):
    sigma_x: Required[Values]
    sigma_y: Required[Values]
    rho: Values
    scatter: bool


class ManyFits(OneFit, keywords.Partitioning):
    pass


_KEYWORDS = get_keywords(ManyFits)


@overload
def fit_york[E: Expression](x: E, y: E, **options: Unpack[ManyFits]) -> E: ...
@overload
def fit_york(x: DaskCollection, y: Values, **options: Unpack[ManyFits]) -> Lazy[Fit[Any]]: ...
@overload
def fit_york(x: Values, y: DaskCollection, **options: Unpack[ManyFits]) -> Lazy[Fit[Any]]: ...
@overload
def fit_york(x: Values, y: Values, **options: Unpack[OneFit]) -> Fit[float]: ...
@overload
def fit_york(x: Values, y: Values, **options: Unpack[ManyFits]) -> Fit[Floats]: ...
def fit_york(x: Values, y: Values, **options: Unpack[ManyFits]) -> Result:
    """Fit a line to points with their own errors in x and y, at York's global minimum.

    {parameters}

    Returns
    -------
    Fit
        Its `goodness_of_fit` says whether the scatter agrees with the sigmas.

    Examples
    --------
    >>> import fastperp
    >>> x, y = [2, 0, 4, 4, 10], [0, 6, 9, 14, 16]
    >>> round(fastperp.fit_york(x, y, sigma_x=1, sigma_y=2).slope, 6)
    1.626275
    """
    check_keywords("fit_york", options, _KEYWORDS)
    if options.get("sigma_x") is None or options.get("sigma_y") is None:
        raise TypeError("sigma_x and sigma_y are both needed: pass 0 for one that is exact")
    rho = options.get("rho")
    if type(rho) is int and rho == 0:
        del options["rho"]
    has_scatter = check_flag("scatter", options.get("scatter", False))
    return run_estimator("york with scatter" if has_scatter else "york", x, y, options)


document_keywords(fit_york, ManyFits)
