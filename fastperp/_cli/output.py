"""Writing a fit as an aligned table, as JSON lines or as CSV."""

import functools
import json
import sys
from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv
from pyarrow import compute

from .. import Fit, Status
from .._backend import CONFIDENCE_LIMITS
from .._formatting import align_table, format_key, format_number
from .._jit.parallel import map_ordered
from .._optional import ThirdParty
from .._result.columns import TABLE_FIELDS
from .arguments import Level
from .fitting import RowCounts

_NUMBER = r"^[+-]?\d+(\.\d+)?$"
_FORMULA = r"^\s*[=+\-@＝＋－＠]"
_EXTRA_FIELDS = ("scale", "sigma_power", "scatter", "tau")
_PRINTED_FIELDS = (
    *("n", "slope", "slope_se", "slope_low", "slope_high", "intercept", "intercept_se"),
    *("intercept_low", "intercept_high", "r", "tau", "p_value", "status"),
)
_CHUNK_ROWS = 1 << 14

type Columns = dict[str, Any]  # arrays, with a value for each fit


def sort_groups(fit: Fit[Any]) -> Fit[Any]:
    """Put text keys that are all numbers in numerical order."""
    if not fit.shape or fit.groups.dtype.kind not in "OTU":
        return fit
    if not compute.match_substring_regex(pyarrow.array(fit.groups.tolist()), _NUMBER).false_count:
        return fit[np.argsort(fit.groups.astype(float), kind="stable")]
    return fit


def _collect_results(fit: Fit[Any], counts: RowCounts, levels: list[Level]) -> Columns:
    names = [*TABLE_FIELDS, *(name for name in _EXTRA_FIELDS if hasattr(fit, name))]
    columns = fit._make_table("the command", names + ["goodness_of_fit"] * (fit.method == "york"))
    columns["status"] = np.array([status.name for status in Status], object)[columns["status"]]
    columns |= {"method": fit.method, "errors": fit.errors, "skipped": counts.skipped}
    columns |= fit._make_table("the command", [*CONFIDENCE_LIMITS, "p_value"])
    for level in levels:
        low, high = fit.band(level.x)
        name = f"at_{level.text}"
        columns |= {name: fit.predict(level.x), f"{name}_low": low, f"{name}_high": high}
    return {
        name: np.broadcast_to(
            np.asarray(values, object if isinstance(values, str) else None), fit.shape or 1
        )
        for name, values in columns.items()
    }


def _collect_keys(fit: Fit[Any], by: list[str], results: Columns) -> Columns:
    """Return the keys as Arrow text. A name that a result has gets a trailing underscore."""
    columns = {name: fit.groups[name] if len(by) > 1 else fit.groups for name in by}
    return {
        name + "_" * (name in results): pyarrow.array(
            keys if keys.dtype.kind in "iu" else keys.tolist()
        ).cast("string")
        for name, keys in columns.items()
    }


def _print_groups(fit: Fit[Any], keys: Columns, results: Columns) -> None:
    names = [
        *(name for name in _PRINTED_FIELDS if name in results),
        *(name for name in results if name.startswith("at_")),
    ]
    columns = [[name, *map(format_key, values.to_pylist())] for name, values in keys.items()]
    for name in names:
        values = results[name].tolist()
        errors = results.get(f"{name}_se", np.zeros(len(values))).tolist()
        if results[name].dtype.kind != "f":
            columns.append([name, *map(str, values)])
        elif not np.isnan(results[name]).all():
            columns.append([name, *map(format_number, values, errors, strict=True)])
    heading, *_, note = fit.summary(rows=0).splitlines()
    print(heading, *align_table(list(map(list, zip(*columns, strict=True)))), note, sep="\n")


def _print_single(fit: Fit[Any], results: Columns, levels: list[Level]) -> None:
    print(fit)
    for level in levels:
        value, low, high = (results[f"at_{level.text}{end}"][0] for end in ("", "_low", "_high"))
        error = (high - low) / 4
        interval = f", 95% interval {format_number(low, error)} to {format_number(high, error)}"
        print(f"At x = {level.text}: {format_number(value, error)}{interval if low == low else ''}")


def _escape_formulas(texts: ThirdParty) -> ThirdParty:
    """Prefix an apostrophe to text that a spreadsheet would evaluate."""
    is_formula = compute.and_not(
        compute.match_substring_regex(texts, _FORMULA),
        compute.match_substring_regex(texts, _NUMBER),
    )
    return compute.if_else(is_formula, compute.utf8_replace_slice(texts, 0, 0, "'"), texts)


def _format_csv(table: ThirdParty, has_header: bool) -> str:
    sink = pyarrow.BufferOutputStream()
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=has_header))
    return str(sink.getvalue(), "utf-8")


def _write_csv(keys: Columns, results: Columns) -> None:
    arrays = [
        *map(_escape_formulas, keys.values()),
        *(pyarrow.array(values, from_pandas=True) for values in results.values()),
    ]
    table = pyarrow.table(arrays, _escape_formulas(pyarrow.array([*keys, *results])).to_pylist())
    starts = range(0, len(table), _CHUNK_ROWS)
    tasks = (
        functools.partial(_format_csv, table.slice(start, _CHUNK_ROWS), not start)
        for start in starts
    )
    sys.stdout.writelines(map_ordered(tasks, len(starts)))


def _write_json(keys: Columns, results: Columns) -> None:
    columns = [values.to_pylist() for values in keys.values()]
    for values in results.values():
        columns.append(
            (
                np.where(np.isfinite(values), values, np.array(None))
                if values.dtype.kind == "f"
                else values
            ).tolist()
        )
    names = [*keys, *results]
    sys.stdout.writelines(
        json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in zip(*columns, strict=True)
    )


def write_fit(
    fit: Fit[Any], by: list[str], counts: RowCounts, levels: list[Level], output_format: str
) -> None:
    results = _collect_results(fit, counts, levels)
    keys = _collect_keys(fit, by, results)
    if output_format == "json":
        _write_json(keys, results)
    elif output_format == "csv":
        _write_csv(keys, results)
    elif fit.shape:
        _print_groups(fit, keys, results)
    else:
        _print_single(fit, results, levels)
    if output_format == "table" or counts.non_data:
        for note in counts.format_notes():
            print(note, file=sys.stdout if output_format == "table" else sys.stderr)
