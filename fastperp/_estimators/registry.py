"""The table of estimators, and the validation of a call's options against it."""

import functools
import math
import numbers
from collections.abc import Mapping

from .._backend import Description
from .._core.solve import FitOptions
from .._inputs.options import check_choice, check_flag
from .._inputs.units import Units, choose_default_method
from . import closed_form, ranks, reweighted, robust, york
from .config import METHODS, Estimator, EstimatorConfig

ESTIMATORS: dict[str, Estimator] = {
    "closed form": closed_form.ESTIMATOR,
    "proportional": reweighted.PROPORTIONAL,
    "power": reweighted.POWER,
    "york": york.ESTIMATOR,
    "york with scatter": york.WITH_SCATTER,
    "robust": robust.ESTIMATOR,
    "theil-sen": ranks.THEIL_SEN,
    "passing-bablok": ranks.PASSING_BABLOK,
}
ERRORS = ("model", "linearized", "jackknife", "ar1")
CONFIG_KEYWORDS = frozenset(
    {"method", "variance_ratio", "through_origin", "errors", "absolute_sigma", "loss"}
)


def _get_sigma_ratio(method: str, variance_ratio: object) -> float:
    if variance_ratio is None:
        if method == "deming":
            raise ValueError("method='deming' needs variance_ratio: var(y error) / var(x error)")
        return 1.0
    if method != "deming":
        raise ValueError(f"variance_ratio is for method='deming', not {method!r}")
    if not isinstance(variance_ratio, numbers.Real):
        raise TypeError(f"variance_ratio must be one number, not {variance_ratio!r}")
    if not 0 < float(variance_ratio) < math.inf:
        raise ValueError(f"variance_ratio must be positive and finite, not {variance_ratio}")
    return math.sqrt(variance_ratio)


def _describe(estimator: Estimator, method: str, errors: str, loss: str) -> Description:
    names = {
        "method": method,
        "title": METHODS[method].title,
        "errors": errors,
        "loss": loss,
        "Loss": loss.title(),
    }
    return Description(
        name=estimator.name.format_map(names),
        method=method,
        errors=errors,
        title=estimator.title.format_map(names),
        errors_title=estimator.errors_title.format_map(names),
        extra_field=estimator.extra_field,
        has_known_sigma=estimator.has_known_sigma,
        has_estimated_sigma=estimator.get_positive_inputs is not None,
        advice=estimator.advice,
        is_swappable=method not in estimator.asymmetric_methods,
    )


def _build_config(
    name: str,
    units: Units,
    min_points: float,
    method: object = None,
    variance_ratio: object = None,
    through_origin: object = False,
    errors: object = "model",
    absolute_sigma: object = False,
    loss: object = "tukey",
) -> EstimatorConfig:
    estimator = ESTIMATORS[name]
    if method is None:
        method = (
            choose_default_method(units) if len(estimator.methods) > 1 else estimator.methods[0]
        )
    method = check_choice("method", method, METHODS)
    errors = check_choice("errors", errors, ERRORS)
    loss = check_choice("loss", loss, robust.LOSSES)
    if method not in estimator.methods:
        raise ValueError(f"method={method!r} is not supported by {estimator.option}")
    if errors not in estimator.solvers:
        raise ValueError(f"errors={errors!r} is not supported by {estimator.option}")
    if errors == "ar1" and method != "ols":
        raise ValueError(f"errors='ar1' is for method='ols', not {method!r}")
    options = FitOptions(
        method=METHODS[method].code,
        sigma_ratio=_get_sigma_ratio(method, variance_ratio),
        through_origin=check_flag("through_origin", through_origin),
        linearized=errors == "linearized",
        absolute_sigma=check_flag("absolute_sigma", absolute_sigma),
        min_points=min_points,
    )
    if options.absolute_sigma and not estimator.supports_absolute_sigma:
        raise ValueError(
            f"absolute_sigma is not supported by {estimator.option}, which is relative"
        )
    is_multipass = estimator.solvers[errors] is not closed_form.solve_from_states
    return EstimatorConfig(
        estimator, method, loss, options, _describe(estimator, method, errors, loss), is_multipass
    )


_build_cached_config = functools.lru_cache(maxsize=256, typed=True)(_build_config)


def build_config(
    name: str, units: Units, min_points: float, options: Mapping[str, object]
) -> EstimatorConfig:
    """Return the estimator called `name`, with those of `options` that are CONFIG_KEYWORDS."""
    selected = {key: options[key] for key in options if key in CONFIG_KEYWORDS}
    try:
        return _build_cached_config(name, units, min_points, **selected)
    except TypeError:  # an unhashable option is invalid: get the message that names it
        return _build_config(name, units, min_points, **selected)
