"""Fits by group, against a loop of single fits."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import (
    X,
    Y,
    assert_close,
    assert_expected_fit,
    assert_fits_close,
    errors,
    make_points,
    make_points_with_nan,
    methods,
    sample_indices,
    seeds,
)
from hypothesis import given
from hypothesis import strategies as st

from fastperp import fit, fit_groups

LABELS = [
    lambda k: k,
    lambda k: (k - 3).astype(np.int16),
    lambda k: k * -(10**14) + 2**60,
    lambda k: k / 4,
    lambda k: np.char.add("s", k.astype(str)),
    lambda k: k.astype("S5"),
    lambda k: k.astype(str).astype(object),
    lambda k: np.arange(k.max() + 1).astype(str).astype(object)[k],  # objects that recur
    lambda k: k.astype("M8[D]"),
]


@given(
    seeds,
    st.sampled_from([(30, 4), (3000, 50), (90_000, 20_000), (600_000, 2)]),
    st.sampled_from(LABELS),
    st.booleans(),
    methods,
    errors,
)
def test_groups(seed, sizes, label, ordered, method, errors):
    x, y, s = make_points_with_nan(seed, sizes[0])
    codes = np.random.default_rng(seed).integers(0, sizes[1], sizes[0])
    by = label(np.sort(codes) if ordered else codes)
    fits = fit_groups(x, y, by, sigma=s, nan_policy="omit", errors=errors, **method)
    np.testing.assert_array_equal(fits.groups, np.unique(by))
    for k in sample_indices(len(fits), 6):
        chosen = by == fits.groups[k]
        assert_expected_fit(fits[k], x[chosen], y[chosen], s[chosen], errors=errors, **method)


@pytest.mark.parametrize("order", [np.arange(12), np.random.default_rng(0).permutation(12)])
@pytest.mark.parametrize(
    "by",
    [
        np.array([1.5] * 5 + [2] * 5 + [np.nan] * 2),
        np.array(["a"] * 5 + ["b"] * 5 + [None, np.nan], object),
        np.ma.masked_equal([1] * 5 + [2] * 5 + [9] * 2, 9),
    ],
)
@pytest.mark.parametrize("errors", ["model", "jackknife"])
def test_missing_keys(by, order, errors):
    x, y = np.array([*X, *Y, 7, np.nan]), np.array([*Y, *X, 1, 1])
    fits = fit_groups(x[order], y[order], by[order], errors=errors)
    assert_close(fits.slope, [2, 0.5])
    assert fits.n.tolist() == [5, 5]


def test_several_key_columns():
    x, y, _ = make_points(6, 600)
    site, year = np.tile(["b", "a", "c"], 200), np.repeat([2021, 2020], 300)
    for by in (
        [site, year],
        {"site": site, "year": year},
        list(zip(site.tolist(), year.tolist(), strict=True)),
    ):
        fits = fit_groups(x, y, by)
        assert fits.groups.tolist() == [(s, t) for s in "abc" for t in (2020, 2021)]
        assert_fits_close(fits[3], fit(x[:300:3], y[:300:3]))


@given(
    seeds, st.lists(st.sampled_from(LABELS), min_size=2, max_size=3), st.booleans(), st.booleans()
)
def test_key_columns_of_any_kind_group_as_in_pandas(seed, kinds, ordered, gaps):
    x, y, _ = make_points(seed, 5000)
    rng = np.random.default_rng(seed)
    codes = rng.integers(7, rng.choice([9, 200]), (len(kinds), x.size))
    codes = codes[:, np.lexsort(codes)] if ordered else codes
    by = {f"k{k}": kind(codes[k]) for k, kind in enumerate(kinds)}
    missing = gaps & (codes[-1] == 8)
    expected = pd.Series(y[~missing]).groupby([column[~missing] for column in by.values()]).mean()
    fits = fit_groups(x, y, by | {"k1": np.ma.masked_array(by["k1"], missing)} if gaps else by)
    assert_close(fits.centroid[1], expected, atol=1e-13)
    for k, name in enumerate(by):
        assert (fits.groups[name] == expected.index.get_level_values(k)).all()


def test_shuffled_keys_are_never_sorted(monkeypatch):
    x, y, _ = make_points(10, 50_000)
    by = np.random.default_rng(0).permutation(10_000).tolist() * 5  # no early label repeats
    monkeypatch.setattr(np, "argsort", None)
    assert (fit_groups(x, y, by).n == 5).all()


@pytest.mark.parametrize("last", ["twelve bytes", "thirteen byte", None])
def test_polars_text_groups_as_a_list_does(last):
    labels = ["a", "", "é\0", "é", "a\0", last] * 40
    x, y, _ = make_points(0, len(labels) - 5)
    fits = fit(x, y, by=pl.Series(labels)[5:])
    expected = fit(x, y, by=np.array(labels[5:], object))
    assert list(fits.groups) == list(expected.groups)
    assert_close(fits.slope, expected.slope)


def test_groups_far_apart():
    offsets = np.tile([0, 17 * 10**17, -(10**15)], 5)
    fits = fit_groups(np.repeat(X, 3).astype(int) + offsets, np.repeat(Y, 3), offsets)
    assert_close([fits.slope, fits.chi2], [[2] * 3, [20] * 3], 1e-14)


def test_a_bad_value_is_named_by_its_place_in_the_input():
    with pytest.raises(ValueError, match=r"y\[2\]"):
        fit_groups(X, [1, 2, np.nan, 4, 5], [1, 0, 1, 0, 1])
    with pytest.raises(ValueError, match="by has shape"):
        fit_groups(X, Y, [1, 2])
