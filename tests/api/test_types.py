"""What a type checker and `help` see."""

import inspect
from pathlib import Path

import pytest
from mypy import api

import fastperp

PROGRAM = """
from typing import assert_type
import dask.array as da, numpy as np, fastperp
from numpy.typing import NDArray

x = np.arange(5.0)
line = fastperp.fit(x, x, method="ols", sigma=[1, 2, 3, 4, 5])
assert_type(line.slope, float)
assert_type(line.n, int)
assert_type(line.status, fastperp.Status)
assert_type(line.conf_int().slope, tuple[float, float])
assert_type(fastperp.fit_york(x, x, sigma_x=1, sigma_y=1).p_value(), float)
assert_type(fastperp.fit(x, x, axis=0).slope, NDArray[np.float64])
assert_type(fastperp.fit_robust(x, x, window=3).n, NDArray[np.int64])
assert_type(fastperp.fit_groups(x, x, x).r, NDArray[np.float64])

def lazily(values: da.Array) -> None:
    print(fastperp.fit(values, values).compute().slope)
    assert_type(fastperp.moments(x, values).compute(), fastperp.Moments)

fastperp.fit(x, x, method="olss")  # type: ignore[call-overload]
fastperp.fit(x, x, sigmas=1)  # type: ignore[call-overload]
fastperp.fit_york(x, x, sigma_x=1)  # type: ignore[call-overload]
line.compute()  # type: ignore[attr-defined]
"""


def test_types_under_mypy(tmp_path, monkeypatch):
    (tmp_path / "program.py").write_text(PROGRAM)
    monkeypatch.chdir(Path(__file__).parents[2])
    report, _, status = api.run([str(tmp_path / "program.py"), "--follow-imports=silent"])
    assert status == 0, report


def test_signatures_and_docstrings_spell_out_the_keywords():
    parameters = inspect.signature(fastperp.fit).parameters
    assert parameters["nan_policy"].default == "raise"
    assert all(f"\n{name} : " in fastperp.fit.__doc__ for name in parameters)
    with pytest.raises(TypeError, match="unexpected keyword argument 'sigmas'"):
        fastperp.fit([0, 1], [0, 1], sigmas=1)
