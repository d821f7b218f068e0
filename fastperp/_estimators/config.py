"""The definition of an estimator, and the `EstimatorConfig` that a call's options make of one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from .._backend import Description, ResultKind, get_state_kind
from .._core.solve import DEMING, OLS, RMA, FitOptions
from .._core.table import Table
from .._cpu.batch import SeriesBatch
from .._inputs.columns import Floats
from .._inputs.windows import Window


class Method(NamedTuple):
    """Which distances a line minimizes."""

    code: int
    title: str


METHODS = {
    "perpendicular": Method(DEMING, "perpendicular fit"),
    "ols": Method(OLS, "least-squares fit"),
    "deming": Method(DEMING, "Deming fit"),
    "rma": Method(RMA, "reduced major axis fit"),
}


class Solution(NamedTuple):
    table: Table
    point_weights: Floats | None = None  # for each point of the batch's descriptor


type Solver = Callable[[SeriesBatch, EstimatorConfig], Solution]


class RankInference(NamedTuple):
    """Solvers for a line without standard errors, whose inference needs its points again."""

    intervals: Callable[..., Solution]  # takes `level`, and gives four rows of confidence limits
    test: Callable[..., Solution]  # takes `slope`, and gives a row of normal deviates
    bootstrap: Callable[..., Solution]  # gives each replicate's slope, then its value at the anchor


class Estimator(NamedTuple):
    """The texts are templates, which may use {method}, {title}, {errors} and {loss}."""

    option: str  # how a caller selects it, for messages
    name: str  # the value of `Fit.method`
    title: str  # of the summary
    solvers: Mapping[str, Solver]  # by the value of `errors`
    methods: tuple[str, ...] = ("perpendicular",)
    extra_field: str = ""  # the public name of its extra statistic
    errors_title: str = "{errors}"
    has_known_sigma: bool = False  # whether chi2 tests the sigmas
    advice: str = ""  # for the summary, if that test fails
    supports_absolute_sigma: bool = True
    asymmetric_methods: tuple[str, ...] = ()  # whose fit of x on y needs the points again
    get_positive_inputs: Callable[[FitOptions], tuple[str, ...]] | None = None
    inference: RankInference | None = None


class EstimatorConfig(NamedTuple):
    """An estimator with validated options."""

    estimator: Estimator
    method: str
    loss: str
    options: FitOptions
    description: Description
    is_multipass: bool  # whether it needs more than the state of each series
    returns_point_weights: bool = True

    @property
    def errors(self) -> str:
        return self.description.errors

    def solve(self, series: SeriesBatch) -> Solution:
        return self.estimator.solvers[self.errors](series, self)

    def get_result_kind(self, window: Window | None) -> ResultKind:
        if not self.is_multipass:
            return get_state_kind(window)
        if self.estimator.inference is not None:
            return ResultKind.RANK_LINES
        return ResultKind.CORRECTED_STATES if self.errors == "ar1" else ResultKind.LINES

    def name_multipass_option(self) -> str:
        """Return the option that makes it read the points again, for messages."""
        return (
            f"errors={self.errors!r}" if self.estimator.option == "fit" else self.estimator.option
        )
