"""A slow oracle in exact arithmetic. It shares no code, and no formula's form, with the package."""

import decimal
from decimal import Decimal
from fractions import Fraction
from types import SimpleNamespace

import numpy as np

CONTEXT = decimal.Context(prec=1500, Emin=-99999, Emax=99999)


def convert_to_fractions(values):
    return [Fraction(value) for value in np.asarray(values).ravel().tolist()]


def compute_weights(count, sigma=None, weights=None):
    if sigma is not None:  # rounded to 200 bits, so that denominators stay powers of two
        ratios = [1 / s**2 for s in convert_to_fractions(np.broadcast_to(sigma, count))]
        shifts = [
            Fraction(2) ** (200 + w.denominator.bit_length() - w.numerator.bit_length())
            for w in ratios
        ]
        return [round(w * shift) / shift for w, shift in zip(ratios, shifts, strict=True)]
    return [Fraction(1)] * count if weights is None else convert_to_fractions(weights)


def _decimal(value):
    return Decimal(value.numerator) / Decimal(value.denominator)


def fit(
    x, y, sigma=None, weights=None, method="perpendicular", variance_ratio=1, through_origin=False
):
    """The line, its errors, chi2 and r, from raw sums and the textbook formulas."""
    x, y = convert_to_fractions(x), convert_to_fractions(y)
    w = compute_weights(len(x), sigma, weights)
    points = list(zip(w, x, y, strict=True))
    total, sx, sy, xx, xy, yy = (
        sum(w * x**i * y**j for w, x, y in points)
        for i, j in [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]
    )
    if through_origin:
        sx = sy = Fraction(0)
    sums = xx - sx * sx / total, xy - sx * sy / total, yy - sy * sy / total, sx / total, sy / total
    with decimal.localcontext(CONTEXT):
        xx, xy, yy, mx, my = map(_decimal, sums)
        ratio = _decimal(Fraction(variance_ratio))
        if method == "ols":
            slope, divisor = xy / xx, 1
        elif method == "rma":
            slope = (yy / xx).sqrt().copy_sign(xy)
            divisor = 2 * abs(slope)
        else:
            d = yy - ratio * xx
            slope = (d + (d * d + 4 * ratio * xy * xy).sqrt()) / (2 * xy)
            divisor = 1 + slope * slope / ratio
        chi2 = (yy - 2 * slope * xy + slope * slope * xx) / divisor
        dof = len(x) - (1 if through_origin else 2)
        if method == "ols":
            slope_variance = chi2 / dof / xx
        elif method == "rma":
            slope_variance = slope * slope * (1 - xy * xy / (xx * yy)) / dof
        else:  # from the eigenvalues, once y is divided by the root of the ratio
            gap = ((yy / ratio - xx) ** 2 + 4 * xy * xy / ratio).sqrt()
            major = (xx + yy / ratio + gap) / 2
            slope_variance = chi2 / dof * major / gap**2 * divisor**2
        level_variance = 0 if through_origin else chi2 / dof * divisor / _decimal(total)
        return SimpleNamespace(
            slope_se=float(abs(slope_variance).sqrt()),
            intercept_se=float(abs(level_variance + mx * mx * slope_variance).sqrt()),
            slope=float(slope),
            intercept=float(my - slope * mx),
            chi2=float(chi2),
            r=float(xy / (xx * yy).sqrt()),
        )


def objective(x, y, slope, intercept, sigma=None):
    x, y, b, a = (
        convert_to_fractions(x),
        convert_to_fractions(y),
        Fraction(slope),
        Fraction(intercept),
    )
    terms = zip(compute_weights(len(x), sigma), x, y, strict=True)
    return float(sum(w * (y - a - b * x) ** 2 for w, x, y in terms) / (1 + b * b))


def york_chi2(x, y, sigma_x, sigma_y, rho, angles):
    """York's objective, with the best intercept, at each angle."""
    c, s = np.cos(angles)[:, None], np.sin(angles)[:, None]
    w = 1 / ((c * sigma_y) ** 2 + (s * sigma_x) ** 2 - 2 * rho * c * s * sigma_x * sigma_y)
    e = c * y - s * x
    e = e - np.average(e, axis=1, weights=w * np.ones_like(e))[:, None]
    return (w * e * e).sum(axis=1)


def jackknife(fitter, count):
    """The covariance of (slope, intercept), given a function that fits a subset of the points."""
    lines = [fitter(np.arange(count) != k) for k in range(count)]
    return np.cov([[f.slope for f in lines], [f.intercept for f in lines]], bias=True) * (count - 1)
