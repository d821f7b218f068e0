"""Every reduction kernel and variant against exact arithmetic, at sizes that select it."""

import contextlib
import itertools
from unittest import mock

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import Case, assert_matches_reference, cases

import fastperp
from fastperp import kernels
from fastperp._cpu.axis.outer.kernels import OUTER_KERNELS
from fastperp._jit.compiler import Kernel

OLS = {"method": "ols"}


@contextlib.contextmanager
def expect_kernel(name, variant=None):
    ran = []
    run = Kernel.run.func

    def record(kernel):
        ran.append(kernel)
        return run(kernel)

    with mock.patch.object(Kernel, "run", property(record)):
        yield
    assert any(
        kernel.function.__name__ == name and variant in (None, kernel.variant) for kernel in ran
    ), [kernel.function.__name__ for kernel in ran]


def draw_indices(data, count):
    return {count - 1, *data.draw(st.lists(st.integers(0, count - 1), min_size=3, max_size=3))}


def fit(case, **keywords):
    return fastperp.fit(case.x, case.y, **case.get_keywords(), **keywords)


@given(st.data(), st.sampled_from([9, 100, 1100]))
def test_contiguous_series(data, size):
    case = data.draw(cases((size,), dtypes=["f8"], masked=False, contiguous=True))
    with expect_kernel("fit_contiguous"), contextlib.suppress(fastperp.FitError):
        assert_matches_reference(fit(case), (), case, ...)


@pytest.mark.parametrize(
    ("name", "shape", "axis"),
    [
        ("reduce_along", (3, 70), 1),
        ("reduce_along", (1100, 2), 0),
        ("reduce_across", (21, 13), 1),
        ("reduce_across", (70, 19), 0),
    ],
)
@given(data=st.data())
def test_general_axis_kernels(name, shape, axis, data):
    case = data.draw(cases(shape))
    with expect_kernel(name):
        fits = fit(case, axis=axis)
    for k in draw_indices(data, len(fits)):
        assert_matches_reference(fits, k, case, (k, ...) if axis else (..., k))


@pytest.mark.parametrize(
    "variant", OUTER_KERNELS, ids=lambda variant: "".join(str(int(flag)) for flag in variant)
)
@given(data=st.data(), length=st.sampled_from([5, 12, 41]))
def test_outer_axis_kernels(variant, data, length):
    case = data.draw(
        cases(
            (length, 75),
            (length, 1) if variant.shared_x else None,
            dtypes=["f8", "f4", "i4"] + ["i8", "M8[ns]"] * variant.shared_x,
            weighted=variant.weighted,
            masked=variant.is_masked,
            method=OLS if variant.slope_only else None,
        )
    )
    fields = ["slope"] if variant.slope_only else None
    with expect_kernel("reduce_outer_axis", repr(variant)):
        fits = fit(case, axis=0, fields=fields)
    for k in draw_indices(data, 75):
        assert_matches_reference(fits, k, case, (..., k), fields)


@given(st.data())
def test_rows_with_shared_x(data):
    case = data.draw(cases((75, 21), (21,), weighted=False, masked=False))
    with expect_kernel("reduce_outer_axis"):
        fits = fit(case, axis=1)
    for k in draw_indices(data, 75):
        assert_matches_reference(fits, k, case, k)


@given(st.data(), st.lists(st.integers(0, 14), min_size=70, max_size=70), st.sampled_from([9, 200]))
def test_ragged_kernel(data, lengths, extra_length):
    offsets = np.cumsum([0, *lengths, extra_length])
    case = data.draw(cases((offsets[-1],)))
    with expect_kernel("reduce_ragged"):
        fits = fit(case, offsets=offsets)
    for k in draw_indices(data, len(fits)):
        assert_matches_reference(fits, k, case, slice(*offsets[k : k + 2]))


def test_ragged_series_with_some_low_words_have_the_same_bits_on_any_thread_count():
    generator = np.random.default_rng(0)
    offsets = np.cumsum([0, *generator.integers(3, 14, 100_000)])
    x, y = generator.integers(0, 999, offsets[-1]), generator.normal(size=offsets[-1])
    x[::1500] += 2**60 + 1
    first, *others = (fastperp.fit(x, y, offsets=offsets, threads=k).slope for k in (1, 2, 3))
    for slopes in others:
        np.testing.assert_array_equal(slopes, first)


@pytest.mark.parametrize(
    ("name", "size", "group_count"),
    [("reduce_shuffled", 900, 11), ("reduce_shuffled", 2500, 2), ("scatter_bins", 140_000, 34_000)],
)
@given(data=st.data(), multiplier=st.sampled_from([1, 2**45 + 1, 0.5]))
def test_shuffled_keys(name, size, group_count, data, multiplier):
    case = data.draw(cases((size,)))
    keys = np.random.default_rng(0).permutation(size) % group_count * multiplier
    with expect_kernel(name):
        fits = fit(case, by=keys)
    for k in draw_indices(data, group_count):
        assert_matches_reference(fits, k, case, keys == fits.groups[k])


@pytest.mark.parametrize("group_count", [3, 3000])
def test_shuffled_groups_of_unlike_magnitudes_equal_separate_fits(group_count):
    generator = np.random.default_rng(0)
    keys = np.minimum(generator.integers(0, 2 * group_count, 400_000), group_count)
    x, noise = generator.normal(size=(2, len(keys))).round(1)
    y = (2 * x + noise) * np.array([1, 0, 1e-150, 1e150])[keys % 4]
    x += 1e9 * keys
    options = {"method": "ols", "sigma": 0.3}
    fits = fastperp.fit(x, y, by=keys, **options)
    for key in (0, 1, 2, 3, group_count):
        expected = fastperp.fit(x[keys == key], y[keys == key], **options)
        np.testing.assert_allclose(fits.slope[key], expected.slope, 1e-14)
        np.testing.assert_allclose(fits.chi2[key], expected.chi2, 1e-13)


@pytest.mark.parametrize("size", [200, 200_000])
def test_constant_coordinates_of_shuffled_groups_have_no_variance(size):
    generator = np.random.default_rng(0)
    keys = generator.integers(0, 5, size)
    x, y, sigma = generator.uniform(1, 2, (3, size))
    x = np.where(keys == 0, 0.1, x)
    y = np.choose(keys, [y, 0, 0.3, 1e-200 * x, y])
    fits = fastperp.fit(x, y, by=keys, sigma=sigma)
    assert fits.slope[:3].tolist() == [np.inf, 0, 0]
    assert fits.chi2[:3].tolist() == [0, 0, 0]
    np.testing.assert_allclose(fits.slope[3], 1e-200, 1e-14)


def test_a_tiny_group_beside_a_huge_one_is_not_taken_for_zeros():
    x, keys = np.arange(60.0), np.arange(60) % 3
    slopes = np.array([1e200, 1, 1e-200])
    fits = fastperp.fit(x, slopes[keys] * x, by=keys, method="ols")
    np.testing.assert_allclose(fits.slope, slopes, 1e-14)


@pytest.mark.parametrize("is_ols", [False, True])
@pytest.mark.parametrize("fields", [None, ["slope"]])
@given(
    data=st.data(), size=st.sampled_from([4, 17, 90]), center=st.booleans(), uniform_x=st.booleans()
)
def test_fixed_size_windows(is_ols, fields, data, size, center, uniform_x):
    case = data.draw(
        cases((1500,), uniform_x=uniform_x, method=OLS if is_ols else {"method": "perpendicular"})
    )
    with expect_kernel("sum_windows", f"{fields is not None} {is_ols}"):
        fits = fit(case, window=fastperp.Window(size, center=center, min_points=3), fields=fields)
    for k in draw_indices(data, 1500):
        stop = k + 1 + center * ((size - 1) // 2)
        assert_matches_reference(fits, k, case, slice(max(stop - size, 0), stop), fields, 3)


@pytest.mark.parametrize("sigma", [1e-15, 1e20])
def test_windows_with_extreme_sigmas_and_a_large_x(sigma):
    x, y = 1.7e9 + np.arange(2000), np.random.default_rng(0).normal(size=2000)
    fits = fastperp.fit(x, y, window=20, sigma=np.full(2000, sigma), method="ols")
    expected = fastperp.fit(x, y, window=20, method="ols")
    np.testing.assert_allclose(fits.slope, expected.slope, atol=1e-14)


@given(data=st.data(), size=st.sampled_from([4, 17]), center=st.booleans())
def test_fixed_size_windows_at_the_ends_of_several_series(data, size, center):
    case = data.draw(cases((4, 200)))
    with expect_kernel("sum_windows"):
        fits = fit(case, axis=1, window=fastperp.Window(size, center=center, min_points=3))
    for row, k in itertools.product((1, 2), (2, 3, 198, 199)):
        stop = k + 1 + center * ((size - 1) // 2)
        points = row, slice(max(stop - size, 0), stop)
        assert_matches_reference(fits, (row, k), case, points, None, 3)


def test_a_nan_does_not_propagate_into_the_next_series():
    x, y = np.random.default_rng(0).normal(size=(2, 4, 1000))
    y[:, -3] = np.nan
    options = {"window": fastperp.Window(20, min_points=2), "nan_policy": "propagate"}
    fits = fastperp.fit(x, y, axis=1, **options)
    np.testing.assert_allclose(fits.slope[1], fastperp.fit(x[1], y[1], **options).slope, 1e-10)


def test_overlapping_blocks_of_windows_keep_no_stale_scale_factor():
    generator = np.random.default_rng(0)
    for size in range(600, 700):
        x, noise = generator.normal(size=(2, size))
        x += 1e9 * (generator.random(size) < 0.005)
        fits = fastperp.fit(x, noise * 2.0**100, window=40, method="ols")
        expected = fastperp.fit(x, noise, window=40, method="ols")
        np.testing.assert_allclose(fits.slope * 2.0**-100, expected.slope, 1e-6)


@given(st.data(), st.sampled_from([3, 40, 700]))
def test_span_windows(data, span):
    case = data.draw(cases((900,)))
    positions = np.random.default_rng(0).integers(0, 3, 900).cumsum()
    with expect_kernel("merge_windows"):
        fits = fit(case, window=fastperp.Window(span, on=positions))
    for k in draw_indices(data, 900):
        assert_matches_reference(
            fits, k, case, slice(positions.searchsorted(positions[k] - span, "right"), k + 1)
        )


@given(st.data(), st.sampled_from([2.0, 25.0]))
def test_exponentially_weighted_windows(data, halflife):
    case = data.draw(cases((300,)))
    with expect_kernel("scan_ewm"):
        fits = fit(case, window=fastperp.Window(halflife=halflife))
    for k in draw_indices(data, 300):
        assert_matches_reference(
            fits, k, case, slice(k + 1), decay=0.5 ** (np.arange(k, -1, -1) / halflife)
        )


@given(st.data(), st.sampled_from([3, 8, 13, 70]))
def test_accumulate_in_compiled_code(data, size):
    case = data.draw(
        cases((size,), dtypes=["f8"], masked=False, method={"method": "perpendicular"})
    )
    weights = case.per_point.get("weights", case.per_point.get("sigma", np.ones(size)))
    case = case._replace(per_point={"weights": weights})
    line = _fit_compiled(case.x, case.y, weights)
    assert_matches_reference(line, (), case, ..., ["slope"])


@numba.njit
def _fit_compiled(x, y, weights):
    return kernels.perpendicular(kernels.accumulate(x, y, weights))


@pytest.mark.parametrize("shape", [(41,), (41, 9), (41, 75)])
def test_a_poor_reference_line_is_replaced(shape):
    x, noise = np.random.default_rng(0).normal(size=(2, *shape))
    y, weights = 2 * x + 1e-3 * noise, np.ones(shape)
    x[[0, -1]], y[[0, -1]], weights[[0, -1]] = x[[0, -1]] * 1e6, 1e9, 1e-30
    case = Case(x, y, {"weights": weights}, OLS)
    index = (0,) * (len(shape) - 1)
    assert_matches_reference(fit(case, axis=0), index, case, (..., *index))


def test_a_shared_x_keeps_its_low_word():
    steps = np.arange(12)
    x, y = 2**60 + 77 + steps, np.outer(steps, np.ones(75))
    with expect_kernel("reduce_outer_axis"):
        fits = fastperp.fit(x, y, axis=0, method="ols")
    np.testing.assert_allclose(fits.residuals(x, y), 0, atol=1e-12)
