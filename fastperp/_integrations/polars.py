"""Fits as polars expressions.

Imploded inputs reach `map_batches` as list columns with a row for each group, so one call of the
ragged pipeline serves all groups of `agg` or `over`.
"""

from __future__ import annotations

import dataclasses
import functools
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backend import get_field_dtype
from .._inputs.arguments import KEY_PREFIX, PER_POINT, read_arguments
from .._inputs.columns import Ints
from .._inputs.containers import is_expression
from .._inputs.ragged import flatten_lists
from .._inputs.units import DATES, Units
from .._inputs.windows import Window
from .._optional import ThirdParty, import_optional
from .._pipeline import fit_on_host, make_plan
from .._result.columns import get_default_columns, get_public_name
from .._result.fit import Fit
from .frames import make_key_columns
from .keys import make_polars_keys

_ROW_KEY = "fastperp_row"  # the index of the list that a point came from


class _Query(NamedTuple):
    """A call whose expressions have been replaced by their names in `inputs`."""

    estimator: str
    options: dict[str, Any]
    input_names: list[str]
    key_names: list[str]
    columns: tuple[str, ...]


def _make_struct(fit: Fit[Any], keys: Mapping[str, ThirdParty]) -> ThirdParty:
    polars = import_optional("polars", "polars")
    return polars.DataFrame(
        dict(keys) | fit._make_table("polars", None), nan_to_null=True
    ).to_struct()


def _split_into_lists(values: ThirdParty, offsets: Ints) -> ThirdParty:
    polars = import_optional("polars", "polars")
    if len(offsets) == 2:
        return values.implode()
    lists = import_optional("pyarrow", "polars").LargeListArray.from_arrays(
        offsets, values.to_arrow()
    )
    return polars.Series(lists).cast(polars.List(values.dtype))


def _fit_lists(query: _Query, lists: Sequence[ThirdParty]) -> ThirdParty:
    inputs, offsets = flatten_lists(dict(zip(query.input_names, lists, strict=True)))
    options = query.options | {name: inputs[name] for name in inputs if name in PER_POINT}
    window = options.get("window")
    if "on" in inputs:
        options["window"] = dataclasses.replace(options["window"], on=inputs["on"])
    if query.key_names:
        row_indices = (
            np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)) if len(offsets) != 2 else None
        )
        keys = {name: inputs[KEY_PREFIX + name] for name in query.key_names}
        options["by"] = keys if row_indices is None else {_ROW_KEY: row_indices} | keys
    else:
        options["offsets"] = offsets
    fit = fit_on_host(query.estimator, read_arguments(inputs["x"], inputs["y"], options), options)
    if window is not None:
        return _split_into_lists(_make_struct(fit, {}), offsets)
    if not query.key_names:
        return _make_struct(fit, {})

    key_columns = make_key_columns(fit.shape, fit._metadata, ())
    rows = key_columns.pop(_ROW_KEY).values if _ROW_KEY in key_columns else np.zeros(fit.shape)
    key_lists = lists[len(lists) - len(query.key_names) :]
    key_series = {
        _rename_key(name, query): make_polars_keys(*column).cast(source.dtype.inner)
        for (name, column), source in zip(key_columns.items(), key_lists, strict=True)
    }
    return _split_into_lists(
        _make_struct(fit, key_series), rows.searchsorted(np.arange(len(offsets)))
    )


def _rename_key(name: str, query: _Query) -> str:
    return f"{name}_" if name in query.columns else name


def _collect_keys(by: ThirdParty) -> dict[str, ThirdParty]:
    polars = import_optional("polars", "polars")
    if isinstance(by, Mapping):
        return dict(by)
    keys = [
        polars.col(key) if isinstance(key, str) else key
        for key in (by if isinstance(by, list | tuple) else [by])
    ]
    if not all(map(is_expression, keys)):
        raise TypeError("by must hold polars expressions or column names, as x and y do")
    return {key.meta.output_name(): key for key in keys}


def make_expression(
    estimator: str, x: ThirdParty, y: ThirdParty, options: Mapping[str, Any]
) -> ThirdParty:
    """Return an expression of a struct of the fields."""
    polars = import_optional("polars", "polars")
    for name in ("axis", "dim", "offsets"):
        if options.get(name) is not None:
            raise ValueError(
                f"{name} is not supported with polars expressions: use group_by, over or by"
            )
    inputs = {"x": x, "y": y} | {
        name: options[name]
        for name in options
        if name in PER_POINT and not isinstance(options[name], numbers.Real | None)
    }
    window = options.get("window")
    if isinstance(window, Window) and window.on is not None:
        inputs["on"] = polars.col(window.on) if isinstance(window.on, str) else window.on
        window = dataclasses.replace(window, on=())
    keys = {} if options.get("by") is None else _collect_keys(options["by"])
    inputs |= {KEY_PREFIX + name: key for name, key in keys.items()}
    for name, value in inputs.items():
        if not is_expression(value):
            raise TypeError(
                f"{name} must be a polars expression, like the other inputs, not"
                f" {type(value).__name__}"
            )

    constants = {
        name: value for name, value in options.items() if name not in inputs and name != "by"
    } | {"window": window}
    # The default method depends on the column types, but the fields do not.
    units = Units(DATES if options.get("time_unit") else None)
    plan = make_plan(estimator, read_arguments(0.0, 0.0, constants), units, constants)
    description = plan.config.description
    columns = plan.columns or get_default_columns(plan.kind, description)
    dtypes = {
        get_public_name(name, description): polars.Series(
            np.empty(0, get_field_dtype(name, plan.kind))
        ).dtype
        for name in columns
    }
    query = _Query(estimator, constants, list(inputs), list(keys), tuple(dtypes))
    if window is None:
        dtypes = {
            _rename_key(name, query): polars.dtype_of(key) for name, key in keys.items()
        } | dtypes
    dtype = polars.struct_with_fields(dtypes)
    has_many_rows = window is not None or bool(keys)
    expression = polars.map_batches(
        [value.implode() for value in inputs.values()],
        functools.partial(_fit_lists, query),
        dtype.wrap_in_list() if has_many_rows else dtype,
        is_elementwise=True,
    )
    return (expression.explode(empty_as_null=False) if has_many_rows else expression).alias("fit")
