"""`fit`, and its two short forms."""

from collections.abc import Mapping
from typing import Any, Unpack, overload

from .._inputs.columns import Floats
from .._inputs.options import check_choice
from .._inputs.protocols import DaskCollection, Expression, Keys, Values
from .._inputs.windows import Span, Window
from .._result.fit import Fit
from .._result.lazy import Lazy
from . import keywords
from .dispatch import Result, fit_fast, run_estimator
from .keywords import check_keywords, document_keywords, get_keywords


class OneFit(
    keywords.WeightKeywords,
    keywords.MethodKeywords,
    keywords.OriginKeyword,
    keywords.ErrorKeywords,
    keywords.InputKeywords,
    keywords.OutputKeywords,
):
    pass


class ManyFits(OneFit, keywords.Partitioning):
    pass


class GroupFits(OneFit, keywords.AxisKeywords, keywords.WindowKeyword):
    pass


class RollingFits(
    OneFit,
    keywords.AxisKeywords,
    keywords.GroupKeyword,
    keywords.OffsetsKeyword,
    keywords.WindowKeywords,
):
    pass


_KEYWORDS = get_keywords(ManyFits)
_WINDOW_PARTS = get_keywords(keywords.WindowKeywords)
_SIGMA_MODELS = ("proportional", "power")


def _fit(x: Values, y: Values, options: Mapping[str, Any]) -> Result:
    sigma = options.get("sigma")
    if not isinstance(sigma, str):
        return run_estimator("closed form", x, y, options)
    if options.get("weights") is not None:
        raise ValueError("pass sigma or weights, not both")
    return run_estimator(
        check_choice("sigma", sigma, _SIGMA_MODELS), x, y, {**options, "sigma": None}
    )


@overload
def fit[E: Expression](x: E, y: E, **options: Unpack[ManyFits]) -> E: ...
@overload
def fit(x: DaskCollection, y: Values, **options: Unpack[ManyFits]) -> Lazy[Fit[Any]]: ...
@overload
def fit(x: Values, y: DaskCollection, **options: Unpack[ManyFits]) -> Lazy[Fit[Any]]: ...
@overload
def fit(x: Values, y: Values, **options: Unpack[OneFit]) -> Fit[float]: ...
@overload
def fit(x: Values, y: Values, **options: Unpack[ManyFits]) -> Fit[Floats]: ...
def fit(x: Values, y: Values, **options: Unpack[ManyFits]) -> Result:
    """Fit a straight line, by default with the least weighted squared perpendicular distances.

    {parameters}

    Returns
    -------
    Fit
        One line, or an array of them with `axis`, `by` or `window`. Dask inputs give a `Lazy`.

    Raises
    ------
    FitError
        If a single fit has no line. Among many, such a fit gets NaN and a `status`.

    Examples
    --------
    >>> import fastperp
    >>> x, y = [2, 0, 4, 4, 10], [0, 6, 9, 14, 16]
    >>> round(fastperp.fit(x, y, sigma=[1, 1, 2, 2, 4]).slope, 6)
    4.99683
    """
    if (line := fit_fast(x, y, options)) is not None:
        return line
    check_keywords("fit", options, _KEYWORDS)
    return _fit(x, y, options)


@overload
def fit_groups[E: Expression](x: E, y: E, by: Keys, **options: Unpack[GroupFits]) -> E: ...
@overload
def fit_groups(
    x: DaskCollection, y: Values, by: Keys, **options: Unpack[GroupFits]
) -> Lazy[Fit[Any]]: ...
@overload
def fit_groups(
    x: Values, y: DaskCollection, by: Keys, **options: Unpack[GroupFits]
) -> Lazy[Fit[Any]]: ...
@overload
def fit_groups(x: Values, y: Values, by: Keys, **options: Unpack[GroupFits]) -> Fit[Floats]: ...
def fit_groups(x: Values, y: Values, by: Keys, **options: Unpack[GroupFits]) -> Result:
    """Fit a line to the points of each label: a short way to write ``fit(x, y, by=by)``.

    {parameters}

    Returns
    -------
    Fit
        An array of lines, in the order of the sorted labels in `groups`.

    Examples
    --------
    >>> import fastperp
    >>> fits = fastperp.fit_groups([0, 0, 1, 1], [0, 0, 3, 2], by=["b", "a", "b", "a"])
    >>> fits.groups.tolist(), fits.slope.tolist()
    (['a', 'b'], [2.0, 3.0])
    """
    check_keywords("fit_groups", options, _KEYWORDS)
    if by is None:
        raise TypeError("by must hold each point's group key, not None")
    return _fit(x, y, {**options, "by": by})


@overload
def fit_rolling[E: Expression](
    x: E, y: E, window: Span | Window | None = None, **options: Unpack[RollingFits]
) -> E: ...
@overload
def fit_rolling(
    x: DaskCollection,
    y: Values,
    window: Span | Window | None = None,
    **options: Unpack[RollingFits],
) -> Lazy[Fit[Any]]: ...
@overload
def fit_rolling(
    x: Values,
    y: DaskCollection,
    window: Span | Window | None = None,
    **options: Unpack[RollingFits],
) -> Lazy[Fit[Any]]: ...
@overload
def fit_rolling(
    x: Values, y: Values, window: Span | Window | None = None, **options: Unpack[RollingFits]
) -> Fit[Floats]: ...
def fit_rolling(
    x: Values, y: Values, window: Span | Window | None = None, **options: Unpack[RollingFits]
) -> Result:
    """Fit a line in a moving window: a short way to write ``fit(x, y, window=Window(...))``.

    {parameters}

    Returns
    -------
    Fit
        An array of lines, shaped like the input.

    Examples
    --------
    >>> import fastperp
    >>> fastperp.fit_rolling([0, 1, 2, 3], [0, 1, 3, 6], window=2).slope.tolist()
    [nan, 1.0, 2.0, 3.0]
    """
    inputs: dict[str, Any] = dict(options)
    parts = {name: inputs.pop(name) for name in _WINDOW_PARTS.intersection(options)}
    check_keywords("fit_rolling", inputs, _KEYWORDS)
    if not isinstance(window, Window):
        window = Window(window, min_points=inputs.pop("min_points", None), **parts)
    elif parts:
        raise ValueError(f"pass a Window or {next(iter(parts))}, not both")
    return _fit(x, y, {**inputs, "window": window})


document_keywords(fit, ManyFits)
document_keywords(fit_groups, GroupFits)
document_keywords(fit_rolling, RollingFits, window="int, float, timedelta, str or Window")
