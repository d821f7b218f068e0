"""Functions of matched points: affine forms, confidence bands and prediction intervals."""

from collections.abc import Iterable

import numpy as np

from .._backend import AffineForm, FieldValue
from .._core.table import Table
from .._inputs.columns import Array, Column, fill_masked
from .matching import MatchedPoints

_FORM_SIZE = len(AffineForm._fields)
_BOOTSTRAP_CHUNK_SIZE = 1 << 10  # points whose replicates are in memory at a time


def evaluate_affine(points: MatchedPoints) -> tuple[Array]:
    """Evaluate the `AffineForm` that `parameters` holds."""
    return (points.evaluate(AffineForm._make(points.parameters)),)


def _evaluate_x_offset(points: MatchedPoints, form: AffineForm, shift: FieldValue) -> Array:
    """Return each point's x relative to the form's x plus `shift`."""
    zero = 0.0 * (form.normal_x == 0)
    return np.asarray(
        points.evaluate(form._replace(normal_x=zero - 1.0, normal_y=zero, x_low=form.x_low + shift))
    )


def _apply_mask(limits: Iterable[FieldValue], prototype: Array) -> tuple[Array, ...]:
    if isinstance(prototype, np.ma.MaskedArray):
        return tuple(np.ma.masked_array(limit, prototype.mask.copy()) for limit in limits)
    return tuple(map(np.asarray, limits))


def evaluate_band(points: MatchedPoints, sigma_source: str = "") -> tuple[Array, ...]:
    """Return the confidence band or, with a `sigma_source`, the prediction interval.

    The parameters are the form of the fitted value, the critical t, the minimum standard error and
    its x offset, slope_se, the residual standard deviation, and the power of x in sigma.
    """
    form = AffineForm._make(points.parameters[:_FORM_SIZE])
    t, min_se, offset, slope_se, residual_sd, power = points.parameters[_FORM_SIZE:]
    sigma = fill_masked(points.y)
    points = points._replace(y=Column(np.zeros(())))
    fitted = points.evaluate(form)
    min_se = points.gather(min_se)
    if sigma_source == "proportional":
        sigma = np.asarray(fitted)
    elif sigma_source == "power":
        sigma = fill_masked(points.x) ** points.gather(power)
    elif sigma_source and (sigma < 0).any():
        raise ValueError(f"sigma must not be negative, but its minimum is {np.nanmin(sigma):g}")
    if sigma_source:
        min_se = np.hypot(min_se, points.gather(residual_sd) * sigma)
    x_offset = _evaluate_x_offset(points, form, offset)
    limits = points.backend.compute_band(
        np.asarray(fitted), points.gather(t), min_se, points.gather(slope_se), x_offset
    )
    return _apply_mask(limits, fitted)


def evaluate_bootstrap_band(
    points: MatchedPoints, replicates: Table, level: float
) -> tuple[Array, ...]:
    """Return percentile limits. The parameters are the form of the fitted value, then its index.

    A column of `replicates` has one fit's replicate slopes, then their values at the anchor.
    """
    form = AffineForm._make(points.parameters[:_FORM_SIZE])
    x_offset, indices = np.broadcast_arrays(
        _evaluate_x_offset(points, form, 0.0), points.gather(points.parameters[_FORM_SIZE])
    )
    limits = np.full((2, x_offset.size), np.nan)
    offsets, columns = x_offset.ravel(), indices.ravel()
    slopes, values = np.split(replicates, 2)
    # A replicate without a line is NaN, and sorts last.
    counts = np.count_nonzero(slopes == slopes, axis=0)
    known = np.flatnonzero(columns == columns)
    for start in range(0, len(known), _BOOTSTRAP_CHUNK_SIZE):
        chunk = known[start : start + _BOOTSTRAP_CHUNK_SIZE]
        fits = columns[chunk].astype(np.int64)
        fitted = np.sort(values[:, fits] + slopes[:, fits] * offsets[chunk], axis=0)
        low = np.maximum(np.rint((counts[fits] + 1) * (1 - level) / 2).astype(np.int64) - 1, 0)
        limits[:, chunk] = np.take_along_axis(
            fitted, np.stack([low, counts[fits] - 1 - low]), axis=0
        )
    return _apply_mask(limits.reshape(2, *x_offset.shape), points.evaluate(form))
