"""Dispatching a call on where its data are: in memory, in Dask, on a GPU or in a polars query."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._backend import PrecomputedFields, get_host_backend
from .._core.line import Line
from .._core.solve import DEFAULT_OPTIONS, VERTICAL, FitOptions
from .._core.state import MIN_SXX
from .._core.table import LINE_ROW, STATE, STATE_ROWS
from .._cpu.axis.fast_path import FAST_PATH_KEYWORDS, fit_contiguous_series
from .._estimators.registry import CONFIG_KEYWORDS, build_config
from .._inputs.arguments import read_arguments
from .._inputs.containers import is_expression
from .._inputs.metadata import Metadata
from .._inputs.protocols import Expression, Values
from .._inputs.units import Units
from .._inputs.validation import Validator
from .._moments import Moments, make_moments
from .._pipeline import fit_on_host, reduce_to_states, validate
from .._result.fit import Fit, check_single_fit
from .._result.lazy import Lazy

type Result = Fit[Any] | Lazy[Fit[Any]] | Expression

_UNWEIGHTED = Metadata()
_WEIGHTED = Metadata(weighted=True)
_DEFAULT_CONFIG = build_config("closed form", Units(), 2.0, {})
_FAST_KEYWORDS = FAST_PATH_KEYWORDS | (CONFIG_KEYWORDS - {"loss"})
_MULTIPASS_ERRORS = ("jackknife", "ar1")
_SLOPE, _INTERCEPT, _STATUS = (
    LINE_ROW + Line._fields.index(name) for name in ("slope", "intercept", "status")
)
_INVALID_COUNT = STATE.invalid_count
_SXX = STATE.sxx


def run_estimator(estimator: str, x: Values, y: Values, options: Mapping[str, object]) -> Result:
    """Fit with an estimator from the registry."""
    if is_expression(x) or is_expression(y):
        from .._integrations.polars import make_expression

        return make_expression(estimator, x, y, options)
    arguments = read_arguments(x, y, options)
    if arguments.is_lazy:
        from .._integrations.dask.graphs import fit_lazily

        return fit_lazily(estimator, arguments, options)
    if arguments.is_on_device:
        from .._integrations.device import fit_on_device

        return fit_on_device(estimator, arguments, options)
    return fit_on_host(estimator, arguments, options)


def _reduce_fast(
    x: Values, y: Values, options: Mapping[str, Any], fit_options: FitOptions
) -> tuple[tuple[float, ...], Metadata] | None:
    """Return the `State` and `Line` of one series in 1-D arrays, or None for other inputs."""
    row = fit_contiguous_series(x, y, options, fit_options)
    if row is None:
        return None
    if row[_INVALID_COUNT] or row[_SXX] <= MIN_SXX:
        Validator(validate(read_arguments(x, y, options)).points).validate_if(True)
    if not options:
        return row, _UNWEIGHTED
    metadata = (
        _UNWEIGHTED
        if options.get("sigma") is None and options.get("weights") is None
        else _WEIGHTED
    )
    return row, metadata._replace(threads=options["threads"]) if "threads" in options else metadata


def fit_fast(x: Values, y: Values, options: Mapping[str, Any]) -> Fit[float] | None:
    """Fit one series without the general validation, or return None if the call needs it."""
    if not options or FAST_PATH_KEYWORDS.issuperset(options):
        config = _DEFAULT_CONFIG
    elif _FAST_KEYWORDS.issuperset(options) and options.get("errors") not in _MULTIPASS_ERRORS:
        config = build_config("closed form", _UNWEIGHTED.units, 2.0, options)
    else:
        return None
    reduced = _reduce_fast(x, y, options, config.options)
    if reduced is None:
        return None
    row, metadata = reduced
    fields = PrecomputedFields(slope=row[_SLOPE], intercept=row[_INTERCEPT])
    fields.row = row
    fields.options = config.options
    fields.backend = get_host_backend(metadata.threads)
    fit: Fit[float] = Fit(fields, config.description, metadata)
    return fit if row[_STATUS] <= VERTICAL else check_single_fit(fit)


def compute_moments(x: Values, y: Values, options: Mapping[str, Any]) -> Moments | Lazy[Moments]:
    if FAST_PATH_KEYWORDS.issuperset(options) and (
        reduced := _reduce_fast(x, y, options, DEFAULT_OPTIONS)
    ):
        return make_moments(np.array(reduced[0][:STATE_ROWS]), reduced[1])
    if isinstance(options.get("sigma"), str):
        raise ValueError(f"sigma={options['sigma']!r} is only for fit: sums need known sigmas")
    if is_expression(x) or is_expression(y):
        raise TypeError(
            "moments and objective do not take polars expressions: pass the columns, as in df['x']"
        )
    arguments = read_arguments(x, y, options)
    if arguments.is_lazy:
        from .._integrations.dask.graphs import reduce_lazily

        return reduce_lazily(arguments)
    if arguments.is_on_device:
        from .._integrations.device import reduce_on_device

        return make_moments(*reduce_on_device(arguments))
    return make_moments(*reduce_to_states(arguments))
