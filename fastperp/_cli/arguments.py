"""The command's options."""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .. import __version__, fit, fit_passing_bablok, fit_robust, fit_theil_sen, fit_york
from .._inputs.times import TIME_UNITS


class _Estimator(NamedTuple):
    function: Callable[..., Any]
    option: str  # that selects it
    keywords: str  # that it accepts


_ERRORS = "errors absolute_sigma through_origin"
_CLOSED_FORM = _Estimator(
    fit, "a closed-form fit", f"sigma weights sigma_model method variance_ratio {_ERRORS}"
)
_YORK = _Estimator(fit_york, "--sigma-x and --sigma-y", f"sigma_x sigma_y rho scatter {_ERRORS}")
_ROBUST = _Estimator(fit_robust, "--robust", "sigma weights method through_origin robust loss")
_RANK_ESTIMATORS = {
    "theil-sen": _Estimator(fit_theil_sen, "--method theil-sen", "errors"),
    "passing-bablok": _Estimator(fit_passing_bablok, "--method passing-bablok", ""),
}

_SIGMA_MODELS = ("proportional", "power")
_INPUTS = ("x", "y", "sigma", "weights", "sigma_x", "sigma_y", "rho")
_OPTIONS = (
    "method",
    "variance_ratio",
    "sigma_model",
    "scatter",
    "robust",
    "loss",
    *_ERRORS.split(),
)


class Job(NamedTuple):
    """A call of the library. Its mappings are by keyword."""

    function: Callable[..., Any]
    columns: dict[str, str]
    constants: dict[str, Any]  # for `moments` too
    options: dict[str, Any]  # for the fit alone
    is_streaming: bool  # whether `Moments` suffice


class Level(NamedTuple):
    """An x at which to report the line."""

    text: str
    x: float | np.datetime64


_EXAMPLES = """examples:
  fastperp data.csv -x income -y food --sigma err --by region --plot fit.png
  fastperp 'logs/*.parquet' -x time -y level --time-unit D --method ols --format json
  cat ages.csv | fastperp -x rb -y sr --sigma-x rb_err --sigma-y sr_err --rho 0.3

Incomplete rows, comments and totals are skipped and counted. Any other problem stops the run."""


class _StoreOnce(argparse.Action):
    """Rejects a repeated option, of which argparse would keep only the last value."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        seen = vars(namespace).setdefault("seen_options", set())
        if option_string and self.dest in seen:
            parser.error(f"{option_string} is given more than once")
        seen.add(self.dest)
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fastperp: {message} (see --help)\n")


def _parse_column_or_number(text: str) -> str | float:
    try:
        return float(text) if any(map(str.isdigit, text)) else text
    except ValueError:
        return text


def _parse_level(text: str) -> Level:
    number = _parse_column_or_number(text)
    return Level(text, np.datetime64(text) if isinstance(number, str) else number)


def _parse_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a non-negative integer")
    return int(text)


def _parse_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not the name of an encoding") from None
    return name


def _build_parser() -> _Parser:
    parser = _Parser(
        prog="fastperp",
        usage="%(prog)s [FILE ...] -x COLUMN -y COLUMN [options]",
        description="Fit a straight line to columns of text files, workbooks or Parquet.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.register("action", None, _StoreOnce)
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="files, directories or globs; - is standard input"
    )
    parser.set_defaults(sigma_model=None)
    parser.add_argument("--version", action="version", version=f"fastperp {__version__}")

    data = parser.add_argument_group("columns (by name, in any case and spacing, or by number)")
    for name in "xy":
        data.add_argument(f"-{name}", required=True, metavar="COLUMN", help=f"the points' {name}")
    for flag, meaning in {
        "--sigma": "each point's standard deviation; 'proportional' or 'power' estimates it",
        "--weights": "each point's weight, 1/sigma^2",
        "--sigma-x": "the standard deviation of x, for York's fit",
        "--sigma-y": "that of y",
        "--rho": "the correlation of those two errors",
    }.items():
        data.add_argument(flag, type=_parse_column_or_number, metavar="COLUMN|NUMBER", help=meaning)
    data.add_argument(
        "--by",
        action="append",
        default=[],
        metavar="COLUMN",
        help="fit each group separately; may be repeated",
    )

    line = parser.add_argument_group("the line")
    line.add_argument(
        "--method",
        choices=("perpendicular", "ols", "deming", "rma", *_RANK_ESTIMATORS),
        help="default: ols if only x holds times, and otherwise perpendicular",
    )
    line.add_argument(
        "--variance-ratio",
        type=float,
        metavar="RATIO",
        help="var(y error)/var(x error), for deming",
    )
    line.add_argument(
        "--through-origin", action="store_true", default=None, help="fix the intercept at 0"
    )
    line.add_argument(
        "--errors", choices=("model", "linearized", "jackknife", "ar1"), help="default: model"
    )
    line.add_argument(
        "--absolute-sigma",
        action="store_true",
        default=None,
        help="do not scale standard errors by the residual variance",
    )
    line.add_argument(
        "--scatter", action="store_true", default=None, help="fit extra scatter in York's fit"
    )
    line.add_argument("--robust", action="store_true", default=None, help="downweight outliers")
    line.add_argument("--loss", choices=("tukey", "huber"), help="of a robust fit; default: tukey")

    text = parser.add_argument_group("reading")
    text.add_argument(
        "--time-unit",
        choices=TIME_UNITS,
        metavar="UNIT",
        help="read dates, with the slope per UNIT: s, m, h, D, ...",
    )
    text.add_argument(
        "--decimal",
        choices=".,",
        metavar="MARK",
        help="the decimal mark, . or , where a file is ambiguous",
    )
    text.add_argument(
        "--encoding", type=_parse_encoding, default="utf-8", help="such as cp1252; default: utf-8"
    )
    text.add_argument(
        "--sheet", metavar="NAME", help="of a workbook in which several sheets have the columns"
    )

    for flag, meaning in {
        "--header-row": "the line of the column names, from 1; 0 means that there is none",
        "--skip-rows": "lines to skip under the header",
        "--skip-footer": "lines to skip at the end; 0 means that every row is data",
    }.items():
        text.add_argument(flag, type=_parse_count, metavar="N", help=meaning)
    text.add_argument(
        "--na-value",
        dest="na_values",
        action="append",
        default=[],
        metavar="TEXT",
        help="another spelling of a missing value; may be repeated",
    )

    output = parser.add_argument_group("output")
    output.add_argument(
        "--format", choices=("table", "json", "csv"), default="table", help="default: table"
    )
    output.add_argument(
        "--at",
        type=_parse_level,
        action="append",
        default=[],
        metavar="X",
        help="also give the line's value and confidence interval at this x; may be repeated",
    )
    output.add_argument(
        "--plot", metavar="IMAGE", help="also draw the fit, to a PNG, SVG or PDF file"
    )
    return parser


def _choose_estimator(namespace: argparse.Namespace) -> _Estimator:
    if namespace.method in _RANK_ESTIMATORS:
        return _RANK_ESTIMATORS[namespace.method]
    if namespace.robust or namespace.loss:
        return _ROBUST
    is_york = any(
        value is not None for value in (namespace.sigma_x, namespace.sigma_y, namespace.rho)
    )
    return _YORK if is_york else _CLOSED_FORM


def _check_options(parser: _Parser, estimator: _Estimator, chosen: dict[str, Any]) -> None:
    for name in chosen.keys() - {"x", "y", *estimator.keywords.split()}:
        flag = f"sigma {chosen[name]}" if name == "sigma_model" else name.replace("_", "-")
        parser.error(f"--{flag} cannot be combined with {estimator.option}")
    if estimator is _YORK and not {"sigma_x", "sigma_y"} <= chosen.keys():
        parser.error("York's fit needs both --sigma-x and --sigma-y; one may be 0")
    if len(chosen.keys() & {"sigma", "weights", "sigma_model"}) > 1:
        parser.error("pass --sigma or --weights, not both")
    if (chosen.get("method") == "deming") != ("variance_ratio" in chosen):
        parser.error("--method deming and --variance-ratio require each other")


def parse_arguments(arguments: list[str] | None) -> tuple[argparse.Namespace, Job]:
    parser = _build_parser()
    namespace = parser.parse_intermixed_args(arguments)
    namespace.by = list(dict.fromkeys(namespace.by))
    estimator = _choose_estimator(namespace)
    if namespace.method in _RANK_ESTIMATORS or (
        estimator is _YORK and namespace.method == "perpendicular"
    ):
        namespace.method = None
    if namespace.sigma in _SIGMA_MODELS:
        namespace.sigma, namespace.sigma_model = None, namespace.sigma
    chosen = {k: v for k in (*_INPUTS, *_OPTIONS) if (v := getattr(namespace, k)) is not None}
    _check_options(parser, estimator, chosen)
    if (
        any(isinstance(level.x, np.datetime64) for level in namespace.at)
        and not namespace.time_unit
    ):
        parser.error("--at takes a date only with --time-unit")
    inputs = {name: chosen[name] for name in _INPUTS if name in chosen}
    columns = {name: value for name, value in inputs.items() if isinstance(value, str)}
    constants = {name: value for name, value in inputs.items() if name not in columns}
    if namespace.time_unit:
        constants["time_unit"] = namespace.time_unit
    options = {name: chosen[name] for name in _OPTIONS if name in chosen and name != "robust"}
    if "sigma_model" in options:
        options["sigma"] = options.pop("sigma_model")
    is_multipass = "sigma" in options or namespace.errors in ("jackknife", "ar1")
    is_streaming = estimator is _CLOSED_FORM and not is_multipass
    return namespace, Job(estimator.function, columns, constants, options, is_streaming)
