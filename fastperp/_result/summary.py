"""The text summary of a fit."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .._backend import EXTRA_FIELD
from .._core.solve import Status
from .._formatting import align_table, format_key, format_number

if TYPE_CHECKING:
    from .fit import Fit

type AnyFit = Fit[Any]

_LISTED = ("n", "slope", "slope_se", "intercept", "intercept_se", "r", "status")
_LISTED_FOR_RANKS = ("n", "slope", "intercept", "tau", "status")
_MIN_GOODNESS_OF_FIT = 0.01  # below this, the sigmas are too small for the residuals


def _format_heading(fit: AnyFit) -> str:
    options, metadata = fit._fields.options, fit._metadata
    title = f"weighted {fit._description.title}" if metadata.weighted else fit._description.title
    if fit._description.method == "deming":
        title += f", variance ratio {options.sigma_ratio**2:.6g}"
    if options.through_origin:
        title += ", through the origin"
    if metadata.time_unit:
        title += f", time in {metadata.time_unit}"
    return title[0].upper() + title[1:]


def _format_error_note(fit: AnyFit) -> str:
    title = fit._description.errors_title
    if fit._is_rank_fit():
        return f"Confidence intervals: {title}" + ", corrected for AR(1) errors" * (
            fit.errors == "ar1"
        )
    if fit._fields.options.absolute_sigma:
        return f"Standard errors: {title}, sigma taken as absolute"
    return f"Standard errors: {title}, scaled by the residual variance"


def _format_estimates(fit: AnyFit) -> list[str]:
    intervals = fit.conf_int()
    rows = [["", "estimate", "std. error", "95% interval"]]
    for name, (low, high) in zip(("slope", "intercept"), intervals, strict=True):
        error = getattr(fit, f"{name}_se")
        interval = f"{format_number(low, error)} to {format_number(high, error)}"
        rows.append([name, format_number(getattr(fit, name), error), f"{error:.4g}", interval])
    if fit._is_rank_fit():
        rows = [[name, value, "" if "nan" in limits else limits] for name, value, _, limits in rows]
    lines = align_table(rows[:2] if fit._fields.options.through_origin else rows)
    if fit.status == Status.VERTICAL:
        lines.append(f"The line is vertical, at x = {fit._get_anchor()[0]:.15g}.")
    if intervals.unbounded:
        is_everything = intervals.slope[0] == -math.inf
        extent = "covers all directions" if is_everything else "passes through the vertical"
        lines.append(f"The slope's interval {extent}.")
    return lines


def _format_statistics(fit: AnyFit) -> list[str]:
    description = fit._description
    if fit._is_rank_fit():
        return [f"Kendall's tau = {fit.tau:.4g}, p = {fit.p_value():.3g} for zero correlation"]
    residual_dof = np.nan_to_num(fit._fields["residual_dof"])
    text = f"r = {fit.r:.6g}, chi2 = {fit.chi2:.6g} on {residual_dof:.0f} degrees of freedom"
    if type(fit.dof) is float:
        text += f" ({fit.dof:.1f} effective)"
    elif description.has_known_sigma or fit._fields.options.absolute_sigma:
        text += f" (MSWD = {fit.reduced_chi2:.4g}, p = {fit.goodness_of_fit:.3g})"
    if description.extra_field:
        text += f", {description.extra_field} = {fit._fields[EXTRA_FIELD]:.4g}"
    if description.advice and fit.goodness_of_fit < _MIN_GOODNESS_OF_FIT:
        return [text, description.advice]
    return [text]


def _format_cell(name: str, row: Mapping[str, float]) -> str:
    if name == "status":
        return Status(int(row[name])).name
    if isinstance(row[name], int):
        return str(row[name])
    return (
        f"{row[name]:.4g}"
        if name.endswith("_se")
        else format_number(row[name], row.get(f"{name}_se", 0))
    )


def _format_listing(fit: AnyFit, max_rows: int | None) -> list[str]:
    count = math.prod(fit.shape)
    shown = count if max_rows is None else min(count, max_rows)
    indices = list(itertools.islice(np.ndindex(fit.shape), shown))
    labels: list[object] = list(indices)
    groups = fit._metadata.groups
    if groups is not None:
        from .._integrations.keys import make_public_keys

        keys = list(make_public_keys(groups._replace(keys=np.ravel(groups.keys)[:shown])))
        labels = (
            [(keys[index[0]], *index[1:]) for index in indices]
            if fit._metadata.has_key_axis
            else keys
        )
    first = fit[np.unravel_index(np.arange(shown), fit.shape)] if shown < count else fit
    names = _LISTED_FOR_RANKS if fit._is_rank_fit() else _LISTED
    columns = first._make_table("summary", None if fit._fields.result.names else names)
    values = {name: np.ravel(column).tolist() for name, column in columns.items()}
    rows = [["", *columns]]
    for k, label in enumerate(labels):
        row = {name: values[name][k] for name in columns}
        rows.append([format_key(label), *(_format_cell(name, row) for name in columns)])
    size = " x ".join(map(str, fit.shape or (1,)))
    lines = [
        f"{_format_heading(fit)}: {size} {'fit' if count == 1 else 'fits'}",
        *align_table(rows),
    ]
    return lines + [f"... and {count - shown} more"] * (count > shown)


def format_summary(fit: AnyFit, max_rows: int | None) -> str:
    if not isinstance(fit._fields.result.values, np.ndarray):  # on a GPU
        return format_repr(fit)
    if fit.shape or fit._fields.result.names:
        lines = _format_listing(fit, max_rows)
    elif fit.status > Status.VERTICAL:
        lines = [f"{_format_heading(fit)}, n = {fit.n}", f"No line: {fit.status.name}"]
    else:
        lines = [
            f"{_format_heading(fit)}, n = {fit.n}",
            *_format_estimates(fit),
            *_format_statistics(fit),
        ]
    return "\n".join([*lines, _format_error_note(fit)])


def format_repr(fit: AnyFit) -> str:
    if names := fit._fields.result.names:
        return f"Fit(method={fit.method!r}, shape={fit.shape}, fields={list(names)})"
    if fit.shape:
        return f"Fit(method={fit.method!r}, shape={fit.shape})"
    return (
        f"Fit(method={fit.method!r}, slope={fit.slope!r}, intercept={fit.intercept!r},"
        f" n={fit.n}, status={fit.status.name})"
    )
