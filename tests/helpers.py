"""Data and comparisons that several test files use."""

import decimal
import json
import os
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import strategies as st

from fastperp import Status, fit

# Five points with the perpendicular line y = 2x + 1.
X = np.array([2.0, 0, 4, 4, 10])
Y = np.array([0.0, 6, 9, 14, 16])
S = np.array([1.0, 1, 2, 2, 4])

METHODS = [
    {"method": "perpendicular"},
    {"method": "ols"},
    {"method": "deming", "variance_ratio": 3.0},
    {"method": "rma"},
]
FIELDS = ("slope", "intercept", "slope_se", "intercept_se", "r", "chi2", "n", "status")

seeds = st.integers(0, 2**32 - 1)
methods = st.sampled_from(METHODS)
errors = st.sampled_from(["model", "linearized", "jackknife"])


def make_points(seed, shape, slope=2.0, noise=0.1):
    """x, y and sigma for points about a line, with noise in both coordinates."""
    rng = np.random.default_rng(seed)
    t, sigma = rng.normal(size=shape), rng.uniform(0.5, 2, shape)
    dx, dy = noise * sigma * rng.normal(size=(2, *t.shape))
    return t + dx, slope * t + 1 + dy, sigma


def interval_contains(fits, slope):
    """Whether each fit's 95% interval holds a slope."""
    low, high = fits.conf_int().slope
    return np.where(low <= high, (low <= slope) & (slope <= high), (low <= slope) | (slope <= high))


def assert_close(actual, expected, rtol=1e-12, atol=0.0):
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)


def assert_fits_close(actual, expected, rtol=1e-10):
    for name in FIELDS:
        values = getattr(actual, name), getattr(expected, name)
        np.testing.assert_allclose(*values, rtol=rtol, atol=rtol * 1e-3, err_msg=name)


def assert_fits_identical(actual, expected):
    for name in FIELDS:
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), err_msg=name)


def make_points_with_nan(seed, shape):
    x, y, s = make_points(seed, shape)
    y[np.random.default_rng(seed).random(shape) < 0.05] = np.nan
    return x, y, s


def assert_expected_fit(picked, x, y, s, least=2, **options):
    """One of many fits agrees with the single fit of its points."""
    if np.isfinite(y).sum() < least:
        assert picked.status is Status.TOO_FEW_POINTS
        assert np.isnan(picked.slope)
    else:
        assert_fits_close(picked, fit(x, y, sigma=s, nan_policy="omit", **options), 1e-9)


def sample_indices(count, most=12):
    return np.unique(np.linspace(0, count - 1, most).astype(int))


def run_python(code, **environment):
    """Run code in a new interpreter, which must succeed in silence, and return its output."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


# Two lines whose points alternate, each point's slope, and keys of many types for them.
TWO_LINES = np.array([0.0, 0, 1, 1]), np.array([0.0, 0, 2, 3])
SLOPES = [2, 3, 2, 3]

_ZONED = pd.Series(pd.to_datetime([1, 10**15 + 7] * 2, utc=True)).dt.tz_convert("Europe/Berlin")
_DECIMALS = [decimal.Decimal("0.10"), decimal.Decimal("0.25")] * 2
PANDAS_LABELS = [
    _ZONED,
    _ZONED.astype("category"),
    pd.Series(np.array([0, 9] * 2, "M8[s]")),
    pd.Series(np.array([1, 9] * 2, "m8[ns]")),
    pd.Series(pd.Categorical(["a", "b"] * 2, ["z", "b", "a"], ordered=True)),
    pd.Series(pd.Categorical([3, 5] * 2)),
    pd.cut(pd.Series([0.5, 1.5] * 2), [0, 1, 2]),
    pd.Series(pd.PeriodIndex(["2026-01", "2026-02"] * 2, freq="M")),
    pd.Series([1, 2**60] * 2, dtype="Int64"),
    pd.Series([1, 2] * 2, dtype="uint8"),
    pd.Series(["a", "b"] * 2, dtype="string"),
    pd.Series(["a", "b"] * 2),
    pd.Series(["a", "b"] * 2, dtype=object),
    pd.Series(_DECIMALS),
    pd.Series([1, 2] * 2, dtype=pd.ArrowDtype(pa.int16())),
]
POLARS_LABELS = [
    pl.Series(_ZONED),
    pl.Series([0, 9] * 2).cast(pl.Datetime("ms")),
    pl.Series([0, 9] * 2).cast(pl.Duration("ns")),
    pl.Series([0, 9] * 2).cast(pl.Date),
    pl.Series([0, 9000] * 2).cast(pl.Time),
    pl.Series(["a", "b"] * 2),
    pl.Series(["a", "b"] * 2, dtype=pl.Categorical),
    pl.Series(["a", "b"] * 2, dtype=pl.Enum(["z", "b", "a"])),
    pl.Series(_DECIMALS, dtype=pl.Decimal(9, 3)),
    pl.Series([1, 2] * 2, dtype=pl.UInt16),
    pl.Series([0.1, 0.2] * 2, dtype=pl.Float32),
    pl.Series([False, True] * 2),
]


def parse_fits(result):
    """The records that a successful run of the command printed."""
    assert result[0] == 0, result[2]
    return [json.loads(line, parse_constant=pytest.fail) for line in result[1].splitlines()]
