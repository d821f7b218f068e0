"""`p_value()` with no argument: the test of no relation."""

import numpy as np
import pytest
from helpers import METHODS, assert_close, make_points

from fastperp import fit, fit_robust, fit_york

TRIALS = 6000
SIGMA = np.random.default_rng(0).uniform(0.2, 2, 50)
ESTIMATORS = {
    **{method["method"]: (fit, method) for method in METHODS},
    "linearized": (fit, {"errors": "linearized"}),
    "jackknife": (fit, {"errors": "jackknife"}),
    "absolute": (fit, {"sigma": 1, "absolute_sigma": True}),
    "york": (fit_york, {"sigma_x": 0.1, "sigma_y": 0.1}),
    "york, uneven": (fit_york, {"sigma_x": SIGMA / 1e4, "sigma_y": SIGMA / 1e4}),
    "tukey": (fit_robust, {}),
    "huber": (fit_robust, {"loss": "huber"}),
    "robust least squares": (fit_robust, {"method": "ols"}),
}


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("spread", [0.01, 0.3, 100])
def test_independent_x_and_y(name, spread):
    function, options = ESTIMATORS[name]
    y = 7 + spread * np.random.default_rng(1).normal(size=(TRIALS, 50))
    p = function(np.linspace(0, 1, 50), y, axis=1, **options).p_value()
    assert np.isnan(p).mean() < 0.001
    assert_close(np.mean(p < 0.05), 0.05, 0, 0.015)


def test_york_s_when_the_sigmas_explain_all_of_y():
    x, y = np.random.default_rng(2).normal(size=(2, TRIALS, 50))
    fits = fit_york(x, y * SIGMA, sigma_x=0.2, sigma_y=SIGMA, axis=1)
    assert_close(np.mean(fits.p_value() < 0.05), 0.05, 0, 0.015)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_real_relation_is_found(name):
    function, options = ESTIMATORS[name]
    x, y, _ = make_points(3, 50)
    assert function(x, y, **options).p_value() < 1e-10


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("errors", ["model", "jackknife"])
@pytest.mark.parametrize("through_origin", [False, True])
def test_the_closed_forms_give_least_squares_test(method, errors, through_origin):
    x, y, s = make_points(4, 20, slope=0.1, noise=0.5)
    x[0] *= 1000
    options = {"sigma": s, "errors": errors, "through_origin": through_origin}
    # Always centered.
    expected = fit(
        x, y, method="ols", sigma=s, errors="model" if through_origin else errors
    ).p_value(slope=0)
    assert_close(fit(x, y, **method, **options).p_value(), expected, 1e-9)
