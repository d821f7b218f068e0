"""Hypothesis strategies for points and options, and the comparison with the exact reference."""

from typing import NamedTuple

import numpy as np
import reference
from hypothesis import strategies as st

from fastperp import Status

FLOAT_DTYPES = ("f8", "f4")
ALL_DTYPES = (*FLOAT_DTYPES, ">f8", "i4", "i8", "M8[ns]")
methods = st.sampled_from(
    [
        {"method": "ols"},
        {"method": "perpendicular"},
        {"method": "deming", "variance_ratio": 3.0},
        {"method": "rma"},
        {"method": "ols", "through_origin": True},
    ]
)


class Case(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    per_point: dict  # sigma or weights, and where
    options: dict

    def get_keywords(self):
        unit = {"time_unit": "ns"} if self.x.dtype.kind == "M" else {}
        return self.per_point | self.options | unit


def _restride(values, layout):
    """Return equal values with other strides."""
    if layout == "reversed":
        return np.flip(np.flip(values).copy())
    if layout == "every other":
        return np.repeat(values, 2, axis=-1)[..., ::2]
    return values


@st.composite
def cases(
    draw,
    shape,
    x_shape=None,
    dtypes=ALL_DTYPES,
    weighted=None,
    masked=None,
    method=None,
    uniform_x=False,
    contiguous=False,
):
    """Draw points of `shape`. None lets Hypothesis choose whether they are weighted or masked."""
    generator = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    x_shape = x_shape or shape
    t = (
        np.arange(np.prod(x_shape), dtype=float).reshape(x_shape)
        if uniform_x
        else generator.normal(size=x_shape)
    )
    noise = generator.normal(size=shape)
    drawn = draw(st.lists(st.integers(-999, 999), max_size=min(noise.size, 12)))
    noise.flat[: len(drawn)] = drawn
    x, y = (
        t,
        draw(st.sampled_from([2, -0.3, 1e-3, 40])) * t
        + draw(st.sampled_from([0.1, 3, 1e-4])) * noise,
    )
    if draw(st.booleans()):  # ties
        x, y = np.round(x * 4) / 4, np.round(y * 4) / 4
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    if dtype.kind == "f":
        offset = draw(st.sampled_from([0, 1e3] + [1.7e9] * (dtype.itemsize == 8)))
        scale = 2.0 ** draw(
            st.sampled_from([0, 0, 20] + [-500, 500] * (dtype.itemsize == 8 and not uniform_x))
        )
        x, y = ((x + offset) * scale).astype(dtype), ((y - offset) * scale).astype(dtype)
    else:
        offset = draw(st.sampled_from([0, 2**60] if dtype.itemsize == 8 else [0, 2**20]))
        x, y = ((x * 64).astype("i8") + offset).astype(dtype), np.round(y * 64)
    per_point, options = {}, dict(method or draw(methods))
    is_weighted = draw(st.booleans()) if weighted is None else weighted
    is_masked = draw(st.booleans()) if masked is None else masked
    if is_weighted:
        spread = draw(st.sampled_from([0.3, 4]))
        magnitude = draw(st.sampled_from([1, 1, 1e-30, 1e30]))
        per_point[draw(st.sampled_from(["sigma", "weights"]))] = magnitude * np.exp(
            spread * generator.uniform(-1, 1, shape)
        )
    if is_masked:
        run_length = draw(st.sampled_from([1, 7]))
        is_missing = np.resize(
            np.repeat(generator.random(y.size) < draw(st.sampled_from([0.02, 0.4])), run_length),
            shape,
        )
        policy = draw(
            st.sampled_from(["omit", "where"] + ["propagate"] * (masked is None or not is_weighted))
        )
        y[is_missing] = np.nan
        if policy == "where":
            per_point["where"] = ~is_missing
        else:
            options["nan_policy"] = policy
    layout = "C" if contiguous else draw(st.sampled_from(["C", "C", "reversed", "every other"]))
    return Case(_restride(x, layout), _restride(y, layout), per_point, options)


def assert_matches_reference(fits, index, case, members, fields=None, min_points=2, decay=None):
    """Compare the fit at `index` with exact arithmetic on the points that `members` selects."""

    def select(values):
        return np.broadcast_to(values, case.y.shape)[members].ravel()

    def get_field(name):
        return np.asarray(getattr(fits, name))[index]

    x, y = select(case.x.view("i8") if case.x.dtype.kind == "M" else case.x), select(case.y)
    options = {name: value for name, value in case.options.items() if name != "nan_policy"}
    is_used = np.isfinite(y)
    if case.options.get("nan_policy") == "propagate" and not is_used.all():
        assert np.isnan(get_field("slope"))
        assert fields or get_field("status") == Status.NOT_FINITE
        return
    assert fields or get_field("n") == is_used.sum()
    if is_used.sum() < min_points:
        assert np.isnan(get_field("slope"))
        return
    options |= {
        name: select(values)[is_used] for name, values in case.per_point.items() if name != "where"
    }
    if decay is not None:
        options["weights"] = (
            decay[is_used] * options.pop("weights", 1) * options.pop("sigma", 1) ** -2.0
        )
    if is_used.sum() < 3 or len(set(x[is_used])) == 1 or len(set(y[is_used])) == 1:
        return  # the degenerate cases have tests of their own
    try:
        expected = reference.fit(x[is_used], y[is_used], **options)
    except ArithmeticError:  # exactly uncorrelated
        return
    if abs(expected.r) < 1e-6:
        return
    # A slope is ill-conditioned in proportion to its standard error.
    assert (
        abs(get_field("slope") - expected.slope)
        <= 1e-13 * abs(expected.slope) + 1e-11 * expected.slope_se
    )
    if fields is None and decay is None:
        assert "through_origin" in options or abs(get_field("r") - expected.r) <= 1e-12
        assert abs(
            get_field("slope_se") - expected.slope_se
        ) <= 1e-8 * expected.slope_se + 1e-14 * abs(expected.slope)
