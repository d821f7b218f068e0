"""The keywords of the public functions: their types, defaults and meanings, each declared once."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Literal, NamedTuple, TypedDict

from .._inputs.protocols import Keys, Values
from .._inputs.windows import Span, Window
from .._moments import MethodName


class InputKeywords(TypedDict, total=False):
    nan_policy: Literal["raise", "omit", "propagate"]
    where: Values | None
    time_unit: str | None
    threads: int | None


class WeightKeywords(TypedDict, total=False):
    sigma: Values | Literal["proportional", "power"] | None
    weights: Values | None


class MethodKeywords(TypedDict, total=False):
    method: MethodName | None
    variance_ratio: float | None


class OriginKeyword(TypedDict, total=False):
    through_origin: bool


class ErrorKeywords(TypedDict, total=False):
    errors: Literal["model", "linearized", "jackknife", "ar1"]
    absolute_sigma: bool


class OutputKeywords(TypedDict, total=False):
    fields: Sequence[str] | None
    min_points: int | None


class AxisKeywords(TypedDict, total=False):
    axis: int | tuple[int, ...] | None
    dim: Hashable | Sequence[Hashable]


class GroupKeyword(TypedDict, total=False):
    by: Keys | None


class OffsetsKeyword(TypedDict, total=False):
    offsets: Values | None


class WindowKeyword(TypedDict, total=False):
    window: int | Window | None


class Partitioning(AxisKeywords, GroupKeyword, OffsetsKeyword, WindowKeyword):
    """The keywords that select a partitioning."""


class WindowKeywords(TypedDict, total=False):
    center: bool
    on: Values | None
    halflife: Span | None


class _Parameter(NamedTuple):
    data_type: str
    meaning: str
    default: object = None


_REQUIRED = inspect.Parameter.empty

# In the order in which signatures list them.
_PARAMETERS = {
    "x": _Parameter("array_like", "The points' x: real numbers, or times with `time_unit`."),
    "y": _Parameter("array_like", "The points' y."),
    "slope": _Parameter("array_like", "One slope or many, which broadcast with `intercept`."),
    "intercept": _Parameter("array_like", "One intercept or many."),
    "sigma": _Parameter(
        "array_like",
        "Each point's standard deviation, or one for all. `fit` can estimate it: pass"
        " 'proportional' if it grows with the value, or 'power' if it follows some power of x.",
    ),
    "weights": _Parameter("array_like", "Inverse variances, in place of `sigma`. 0 omits a point."),
    "sigma_x": _Parameter(
        "array_like", "The standard deviation of each x, or one for all. It may be 0.", _REQUIRED
    ),
    "sigma_y": _Parameter("array_like", "That of each y. It may be 0 where x's is not.", _REQUIRED),
    "rho": _Parameter("array_like", "The correlation between each point's errors in x and y.", 0),
    "scatter": _Parameter("bool", "Also fit scatter in y beyond what the sigmas explain.", False),
    "loss": _Parameter(
        "{'tukey', 'huber'}", "Tukey's ignores distant points; Huber's limits their pull.", "tukey"
    ),
    "method": _Parameter(
        "{'perpendicular', 'ols', 'deming', 'rma'}",
        "Which distances to minimize. By default, 'ols' if only x holds times, and"
        " otherwise 'perpendicular'.",
    ),
    "variance_ratio": _Parameter("float", "var(y error) / var(x error), for 'deming'."),
    "through_origin": _Parameter("bool", "Fix the intercept at 0.", False),
    "errors": _Parameter(
        "{'model', 'linearized', 'jackknife', 'ar1'}",
        "How the standard errors are found. 'ar1' allows for autocorrelation, in least squares.",
        "model",
    ),
    "absolute_sigma": _Parameter(
        "bool",
        "Trust the sigmas' size, rather than scale the standard errors by the residual variance.",
        False,
    ),
    "nan_policy": _Parameter(
        "{'raise', 'omit', 'propagate'}",
        "For NaN, infinities, NaT and nulls in any input.",
        "raise",
    ),
    "where": _Parameter("array_like of bool", "Use only these points."),
    "axis": _Parameter(
        "int or tuple of ints",
        "Fit along these axes; the inputs then broadcast. By default all points make one fit.",
    ),
    "dim": _Parameter("str or tuple of str", "In place of `axis`, for xarray inputs."),
    "by": _Parameter(
        "array_like, or several",
        "The group key of each point, for one fit per key. With `axis`, a 1-D key along that axis."
        " With `window`, a window holds only one key.",
    ),
    "window": _Parameter("int or Window", "A fit for each point, from the points in its window."),
    "offsets": _Parameter("array_like of int", "Series k is ``x[offsets[k]:offsets[k + 1]]``."),
    "min_points": _Parameter(
        "int", "A series with fewer valid points gets the status TOO_FEW_POINTS."
    ),
    "center": _Parameter("bool", "As in `Window`.", False),
    "on": _Parameter("array_like", "As in `Window`."),
    "halflife": _Parameter("float, timedelta or str", "As in `Window`, and in place of `window`."),
    "fields": _Parameter(
        "list of str",
        "Compute only these fields, which may include 'p_value' and confidence"
        " limits such as 'slope_low'.",
    ),
    "time_unit": _Parameter("str", "Such as 's' or 'D': the unit of times, which count from 1970."),
    "threads": _Parameter("int", "The most to use. By default, all usable cores for a large job."),
}


def get_keywords(options: type) -> frozenset[str]:
    """Return the keys of a TypedDict."""
    return frozenset(options.__annotations__)


def check_keywords(function: str, options: Mapping[str, object], known: frozenset[str]) -> None:
    if options.keys() <= known:
        return
    unknown = next(name for name in options if name not in known)
    if unknown in _PARAMETERS:
        raise UnsupportedError(f"{unknown} is not supported by {function}()")
    raise TypeError(f"{function}() got an unexpected keyword argument {unknown!r}")


class UnsupportedError(TypeError, ValueError):
    """A function was given another function's keyword."""


def document_keywords(function: Callable[..., object], options: type, **data_types: str) -> None:
    """Spell out a function's `**options` in its signature, and at `{parameters}` in its docstring.

    `data_types` names the types of any that take fewer values there than elsewhere.
    """
    inputs = inspect.signature(function).parameters.values()
    parameters = [p.replace(annotation=p.empty) for p in inputs if p.kind != p.VAR_KEYWORD]
    for name, parameter in _PARAMETERS.items():
        if name in get_keywords(options):
            keyword = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(name, keyword, default=parameter.default))
    lines = ["Parameters", "----------"]
    for name in (parameter.name for parameter in parameters):
        lines += [
            f"{name} : {data_types.get(name, _PARAMETERS[name].data_type)}",
            f"    {_PARAMETERS[name].meaning}",
        ]
    text = inspect.cleandoc(function.__doc__ or "")
    function.__doc__ = text.replace("{parameters}", "\n".join(lines))
    vars(function)["__signature__"] = inspect.Signature(parameters)
