"""Keys keep their type, so every table joins back to its source."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import PANDAS_LABELS, POLARS_LABELS, SLOPES, TWO_LINES, assert_close

from fastperp import fit

X, Y = TWO_LINES


@pytest.mark.parametrize("labels", PANDAS_LABELS, ids=lambda labels: str(labels.dtype))
@pytest.mark.parametrize("keys", [["key"], ["key", "other"]])
def test_pandas(labels, keys):
    frame = pd.DataFrame({"x": X, "y": Y, "key": labels, "other": 1})
    fits = fit(frame.x, frame.y, by=frame[keys] if len(keys) > 1 else frame.key)
    table = fits.to_pandas().reset_index()
    assert table.key.dtype == labels.dtype or labels.dtype == object  # pandas may infer text
    assert_close(frame.merge(table, on=keys, how="left").slope, SLOPES)
    groups = fits.groups["key"] if len(keys) > 1 else fits.groups
    assert set(pd.Series(list(groups))) == set(labels)
    assert "2 fits" in str(fits)
    assert len(fits[0].to_pandas()) == 1
    assert fits.to_xarray().slope.size == 2


@pytest.mark.parametrize("labels", POLARS_LABELS, ids=lambda labels: str(labels.dtype))
@pytest.mark.parametrize("keys", [["key"], ["key", "other"]])
def test_polars(labels, keys):
    frame = pl.DataFrame({"x": X, "y": Y, "key": labels, "other": [1] * 4})
    fits = fit(frame["x"], frame["y"], by=frame.select(keys))
    table = fits.to_polars()
    assert table["key"].dtype == labels.dtype
    assert_close(frame.join(table, on=keys, maintain_order="left")["slope"], SLOPES)
    assert len(fits.to_pandas()) == 2


@pytest.mark.parametrize(
    "kind", ["f2", ">f8", ">i4", ">U2", "M8[s]", ">M8[h]", "M8[D]", "m8[s]", "S2", "?"]
)
def test_numpy(kind):
    labels = np.array([0, 1, 0, 1]).astype(kind)
    fits = fit(X, Y, by=labels)
    assert fits.groups.dtype == labels.dtype.newbyteorder("=")
    assert fits.groups.tolist() == labels[:2].tolist()
    assert_close(fits.to_pandas().slope, SLOPES[:2])
    assert_close(fits.to_polars()["slope"], SLOPES[:2])
    assert_close(fits.to_xarray().slope, SLOPES[:2])


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([0, 1], pa.timestamp("s", "Asia/Tokyo")),
        ([decimal.Decimal("0.10"), decimal.Decimal("0.20")], pa.decimal128(5, 2)),
        ([datetime.date(2026, 1, 1), datetime.date(2026, 1, 2)], pa.date32()),
        (["a", "b"], pa.dictionary(pa.int8(), pa.string())),
        (np.array([1, 2], "f2"), pa.float16()),
    ],
)
def test_arrow(values, kind):
    labels = pa.concat_arrays([pa.array(values, kind)] * 2)
    fits = fit(X, Y, by=labels)
    assert fits.groups.tolist() == labels[:2].to_pylist()
    assert fits.to_polars()["group"].dtype == pl.Series(labels).dtype


def test_a_zoned_index_survives_windows():
    index = pd.date_range("2026-03-29", periods=4, freq="h", tz="Europe/Berlin", name="time")
    fits = fit(pd.Series(X, index), Y, window=2)
    assert fits.to_pandas().index.equals(index)
    assert fits.to_polars()["time"].dtype.time_zone == "Europe/Berlin"
