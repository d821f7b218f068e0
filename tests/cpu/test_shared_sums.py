"""Stacks with one x, and windows of a count, whose kernels share work between fits."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastperp
from fastperp import Window

RNG = np.random.default_rng(0)
PRIMARY_FIELDS = ["slope", "intercept", "slope_se", "r"]
X = np.sort(RNG.uniform(0, 40, 37))
STACK = 3 * X[:, None] + RNG.normal(size=(37, 2003))


def fit_each_series(x, columns, name, **options):
    return [getattr(fastperp.fit(x, y, **options), name) for y in columns]


@pytest.mark.parametrize("method", ["ols", "perpendicular"])
@pytest.mark.parametrize("fields", [None, PRIMARY_FIELDS, ["slope"]])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("x", "stack"),
    [
        (X, STACK),
        (X + 1e12, STACK - 1e13),
        (X, STACK.astype("f4")),
        (X, (100 * STACK).astype("i2")),
        (X, (100 * STACK).astype("i8")),
        (X, (100 * STACK).astype("i8") + 2**60 * (np.arange(2003) > 1500)),
        (X, STACK * 1e200),
        (X, np.where(RNG.random(STACK.shape) < 0.1, np.nan, STACK + 1e9)),
        (X, 3 * X[:, None] + 1e-9 * STACK),
    ],
    ids=[
        "plain",
        "offset",
        "float32",
        "int16",
        "int64",
        "past 2**53",
        "huge",
        "gaps",
        "nearly exact",
    ],
)
def test_a_stack_keeps_its_digits(x, stack, order, fields, method):
    options = {"method": method, "nan_policy": "omit"}
    fits = fastperp.fit(x, np.asarray(stack, order=order), axis=0, fields=fields, **options)
    assert_allclose(
        fits.slope[::91], fit_each_series(x, stack.T[::91], "slope", **options), rtol=2e-14
    )
    for name in PRIMARY_FIELDS[2:] if fields != ["slope"] else []:
        expected = fit_each_series(x, stack.T[::91], name, **options)
        assert_allclose(
            getattr(fits, name)[::91], expected, rtol=1e-11, atol=1e-16
        )  # a slope's ulp


@pytest.mark.parametrize("layers", [4, 7, 12, 13, 400, 2100])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("scale", [1, 1e-200, 1e-310, 1e200])
def test_a_slope_alone_keeps_its_digits_beside_a_spike(layers, order, scale):
    generator = np.random.default_rng(1)
    x = 1e9 + np.arange(layers)
    stack = 0.5 * np.arange(layers)[:, None] + generator.normal(size=(layers, 72)) / 8
    stack[0, :8] = stack[-1, 8:16] = 1e20
    stack[:, 16] = 0
    stack = np.asarray(stack * scale, order=order)
    slopes = fastperp.fit(x, stack, axis=0, method="ols", fields=["slope"]).slope
    assert_allclose(
        slopes, fit_each_series(x, stack.T, "slope", method="ols"), rtol=1e-14, atol=1e-323
    )


@pytest.mark.parametrize(("x_size", "y_size"), [(1e-170, 1), (1e160, 1e-100), (1e170, 1e170)])
def test_a_slope_alone_takes_any_size_of_x(x_size, y_size):
    options = {"axis": 0, "method": "ols", "fields": ["slope"]}
    slopes = fastperp.fit(X * x_size, STACK * y_size, **options).slope
    assert_allclose(slopes, fastperp.fit(X, STACK, **options).slope * y_size / x_size, rtol=1e-14)


@pytest.mark.parametrize("weighting", ["sigma", "weights"])
@pytest.mark.parametrize("shared", [True, False])
def test_a_weighted_stack_matches_its_series(weighting, shared):
    generator = np.random.default_rng(1)
    x = np.broadcast_to(X[:, None], STACK.shape) if shared else generator.normal(size=STACK.shape)
    w = generator.uniform(0.1, 3, STACK.shape)
    fits = fastperp.fit(x, STACK, axis=0, method="ols", fields=PRIMARY_FIELDS, **{weighting: w})
    for k in range(0, STACK.shape[1], 91):
        expected = fastperp.fit(x[:, k], STACK[:, k], method="ols", **{weighting: w[:, k]})
        assert [getattr(fits, name)[k] for name in PRIMARY_FIELDS] == pytest.approx(
            [getattr(expected, name) for name in PRIMARY_FIELDS], rel=1e-11
        )
    for outlier_count in (-1, np.inf, np.nan):
        w[20, 1500] = outlier_count
        with pytest.raises(fastperp.BadValueError, match=rf"{weighting}\[20, 1500\]"):
            fastperp.fit(x, STACK, axis=0, fields=PRIMARY_FIELDS, **{weighting: w})


@pytest.mark.parametrize("columns", [slice(3, 204), slice(0, 128), slice(1, 20)])
@pytest.mark.parametrize("errors", ["model", "ar1"])
def test_a_cropped_cube_matches_its_copy(columns, errors):
    generator = np.random.default_rng(1)
    cube = generator.normal(size=(37, 11, 210)).astype("f4")[:, 1:, columns]
    options = {"axis": 0, "method": "ols", "errors": errors, "fields": PRIMARY_FIELDS}
    cropped, copied = fastperp.fit(X, cube, **options), fastperp.fit(X, cube.copy(), **options)
    assert_array_equal(cropped.slope, copied.slope)
    assert_array_equal(cropped.slope_se, copied.slope_se)


def test_a_nan_in_a_stack_is_named():
    stack = STACK.copy()
    stack[5, 1500] = np.nan
    with pytest.raises(fastperp.BadValueError, match=r"y\[5, 1500\]"):
        fastperp.fit(X, stack, axis=0, method="ols", fields=["slope"])


@pytest.mark.parametrize("fields", [None, PRIMARY_FIELDS, ["slope"]])
@pytest.mark.parametrize("size", [15, 100, 1000])
@pytest.mark.parametrize("center", [False, True])
def test_a_spike_leaves_no_trace_in_later_windows(size, center, fields):
    generator = np.random.default_rng(1)
    x = 1e9 + np.arange(30_000.0)
    y = 1e6 + 0.5 * np.arange(x.size) + generator.normal(size=x.size)
    y[[4000, 20_000]] = 1e30, np.nan
    window = Window(size, center=center, min_points=size - 1)
    fits = fastperp.fit(x, y, method="ols", window=window, fields=fields, nan_policy="omit")
    ahead = (size - 1) // 2 if center else 0
    for end in (size, 4001, 4001 + size, 4002 + size, 20_005, 20_002 + size, x.size):
        expected = fastperp.fit(x[:end][-size:], y[:end][-size:], method="ols", nan_policy="omit")
        for name in fields or PRIMARY_FIELDS:
            actual = getattr(fits, name)[end - 1 - ahead]
            assert actual == pytest.approx(getattr(expected, name), rel=1e-12), (name, end)


STEPS = np.arange(9000)


@pytest.mark.parametrize("method", ["ols", "perpendicular"])
@pytest.mark.parametrize("fields", [None, PRIMARY_FIELDS, ["slope"]])
@pytest.mark.parametrize("size", [5, 16, 333])
@pytest.mark.parametrize(
    "x",
    [
        STEPS * 1.0,
        1e13 - 0.25 * STEPS,
        STEPS * 60 + 2**40,
        STEPS + 2**60,
        STEPS * 2.0**-100,
        STEPS + (STEPS > 4100) * 2.0,
        STEPS + (STEPS == 4100) * 1e-9,
        STEPS * 0.1,
    ],
    ids=["from 0", "falling", "int", "past 2**53", "tiny", "a gap", "a jolt", "decimal"],
)
def test_windows_share_the_sums_of_x_only_where_it_is_even(x, size, fields, method):
    generator = np.random.default_rng(1)
    y = 1e8 + 3 * STEPS + generator.normal(size=STEPS.size) / 8
    fits = fastperp.fit(x, y, method=method, window=size, fields=fields)
    for end in (*range(size, x.size, 499), 4101, 4103, 4099 + size, x.size):
        expected = fastperp.fit(x[end - size : end], y[end - size : end], method=method)
        assert fits.slope[end - 1] == pytest.approx(expected.slope, rel=1e-14, abs=0)
        for name in fields or (*PRIMARY_FIELDS, "chi2"):
            actual = getattr(fits, name)[end - 1]
            assert actual == pytest.approx(getattr(expected, name), rel=1e-10, abs=0), (name, end)


@pytest.mark.parametrize("sort", [True, False])
def test_windows_by_key_stop_at_their_key(sort):
    generator = np.random.default_rng(1)
    labels = generator.integers(0, 30, 20_000)
    labels = np.sort(labels) if sort else labels
    x, y = generator.normal(size=(2, labels.size))
    slopes = fastperp.fit(x, y, by=labels, window=20, method="ols", fields=["slope"]).slope
    for label in (0, 17, 29):
        fastperp_time = labels == label
        expected = fastperp.fit(x[fastperp_time], y[fastperp_time], window=20, method="ols").slope
        assert_allclose(slopes[fastperp_time], expected, atol=1e-13)


def test_any_thread_count_gives_the_same_bits():
    generator = np.random.default_rng(1)
    stack = generator.normal(size=(37, 60_000))
    for x, y, shape in [
        (X, stack, {"axis": 0}),
        (stack.ravel(), stack.ravel() ** 2, {"window": 50}),
    ]:
        one, four = (fastperp.fit(x, y, **shape, fields=PRIMARY_FIELDS, threads=k) for k in (1, 4))
        assert_array_equal(one.slope_se, four.slope_se)


@pytest.mark.parametrize("errors", ["model", "ar1", "jackknife"])
def test_batches_on_threads_give_the_whole_fit_s_fields(errors):
    generator = np.random.default_rng(1)
    stack = generator.normal(size=(9, 50_001))
    options = {"axis": 0, "method": "ols", "errors": errors, "nan_policy": "omit"}
    stack[4, 30_000:40_000:7] = np.nan
    full = fastperp.fit(X[:9], stack, threads=1, **options)
    kept = fastperp.fit(X[:9], stack, threads=4, fields=["slope_se", "p_value"], **options)
    assert_array_equal(kept.slope_se, full.slope_se)
    # Many p-values are interpolated.
    np.testing.assert_allclose(kept.p_value(), full.p_value(), 1e-11)


@pytest.mark.parametrize("fields", [["slope"], ["slope", "p_value"]])
def test_fields_take_their_own_memory_and_a_few_mib(fields):
    generator = np.random.default_rng(1)
    stack = generator.normal(size=(6, 500_000))
    fastperp.fit(X[:6], stack[:, :5000], axis=0, fields=fields)
    tracemalloc.start()
    fastperp.fit(X[:6], stack, axis=0, fields=fields)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(fields) * stack[0].nbytes + 8 * 2**20
