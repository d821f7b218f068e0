"""Fast, accurate straight-line fits by weighted perpendicular distance, and their relatives."""

__version__ = "0.3.0"

from . import kernels
from ._api.fit import fit, fit_groups, fit_rolling
from ._api.moments import moments, objective
from ._api.precompile import warm_up
from ._api.ranks import fit_passing_bablok, fit_theil_sen
from ._api.robust import fit_robust
from ._api.york import fit_york
from ._core.solve import Status
from ._inputs.validation import BadValueError
from ._inputs.windows import Window
from ._moments import Moments
from ._result.fit import Fit, FitError
from ._result.intervals import Intervals, NormalForm
from ._result.lazy import Lazy

__all__ = [
    "BadValueError",
    "Fit",
    "FitError",
    "Intervals",
    "Lazy",
    "Moments",
    "NormalForm",
    "Status",
    "Window",
    "fit",
    "fit_groups",
    "fit_passing_bablok",
    "fit_robust",
    "fit_rolling",
    "fit_theil_sen",
    "fit_york",
    "kernels",
    "moments",
    "objective",
    "warm_up",
]
