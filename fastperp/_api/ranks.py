"""`fit_theil_sen` and `fit_passing_bablok`: lines from the slopes of all pairs of points."""

from typing import Any, Literal, Unpack, overload

from .._inputs.columns import Floats
from .._inputs.protocols import DaskCollection, Expression, Values
from .._result.fit import Fit
from .._result.lazy import Lazy
from . import keywords
from .dispatch import Result, run_estimator
from .keywords import check_keywords, document_keywords, get_keywords


class OneFit(keywords.InputKeywords, keywords.OutputKeywords):
    pass


class ManyFits(OneFit, keywords.Partitioning):
    pass


class OneTrend(OneFit, total=False):
    errors: Literal["model", "ar1"]


class ManyTrends(OneTrend, keywords.Partitioning):
    pass


_KEYWORDS = get_keywords(ManyFits)
_TREND_KEYWORDS = get_keywords(ManyTrends)


@overload
def fit_theil_sen[E: Expression](x: E, y: E, **options: Unpack[ManyTrends]) -> E: ...
@overload
def fit_theil_sen(
    x: DaskCollection, y: Values, **options: Unpack[ManyTrends]
) -> Lazy[Fit[Any]]: ...
@overload
def fit_theil_sen(
    x: Values, y: DaskCollection, **options: Unpack[ManyTrends]
) -> Lazy[Fit[Any]]: ...
@overload
def fit_theil_sen(x: Values, y: Values, **options: Unpack[OneTrend]) -> Fit[float]: ...
@overload
def fit_theil_sen(x: Values, y: Values, **options: Unpack[ManyTrends]) -> Fit[Floats]: ...
def fit_theil_sen(x: Values, y: Values, **options: Unpack[ManyTrends]) -> Result:
    """Fit the line whose slope is the median of all pairs' slopes (Sen's slope).

    It assumes nothing of the errors' distribution, and takes no weights. Unless `fields` is given,
    the result keeps a copy of the points, from which it works out intervals when asked.

    {parameters}

    Returns
    -------
    Fit
        `conf_int` gives Sen's interval, `p_value` the Mann–Kendall test, and `tau` Kendall's τ-b.
        Standard errors, `r` and `chi2` are NaN.

    Examples
    --------
    >>> import fastperp
    >>> line = fastperp.fit_theil_sen([0, 1, 2, 3, 4, 5], [1, 3, 5, 70, 9, 11])
    >>> line.slope, line.intercept, round(line.p_value(), 3)
    (2.0, 1.0, 0.06)
    """
    check_keywords("fit_theil_sen", options, _TREND_KEYWORDS)
    return run_estimator("theil-sen", x, y, options)


@overload
def fit_passing_bablok[E: Expression](x: E, y: E, **options: Unpack[ManyFits]) -> E: ...
@overload
def fit_passing_bablok(
    x: DaskCollection, y: Values, **options: Unpack[ManyFits]
) -> Lazy[Fit[Any]]: ...
@overload
def fit_passing_bablok(
    x: Values, y: DaskCollection, **options: Unpack[ManyFits]
) -> Lazy[Fit[Any]]: ...
@overload
def fit_passing_bablok(x: Values, y: Values, **options: Unpack[OneFit]) -> Fit[float]: ...
@overload
def fit_passing_bablok(x: Values, y: Values, **options: Unpack[ManyFits]) -> Fit[Floats]: ...
def fit_passing_bablok(x: Values, y: Values, **options: Unpack[ManyFits]) -> Result:
    """Fit Passing and Bablok's line, which compares two methods of measuring one quantity.

    It is the form of `fit_theil_sen` that treats x and y alike. It takes no weights.

    {parameters}

    Returns
    -------
    Fit
        `conf_int` gives their intervals, `p_value` Kendall's test, and `tau` Kendall's τ-b.
        Standard errors, `r` and `chi2` are NaN.

    Examples
    --------
    >>> import fastperp
    >>> fastperp.fit_passing_bablok([1, 2, 3, 4, 5, 6], [3, 5, 7, 70, 11, 13]).slope
    2.0
    """
    check_keywords("fit_passing_bablok", options, _KEYWORDS)
    return run_estimator("passing-bablok", x, y, options)


document_keywords(fit_theil_sen, ManyTrends, errors="{'model', 'ar1'}")
document_keywords(fit_passing_bablok, ManyFits)
