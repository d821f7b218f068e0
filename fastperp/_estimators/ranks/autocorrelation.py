"""The variance of Kendall's S under lag-1 autocorrelation.

As in Yue and Wang (Water Resources Management 18, 2004), the variance is multiplied by n/m, where
the effective sample size m comes from the series detrended by Sen's slope. Residuals are clipped,
so that outliers do not hide the correlation.
"""

from math import inf

from ..._core.ar1 import ZERO_LAGS, LagSums, add_lag_products, compute_ar1_correction
from ..._core.solve import DEFAULT_OPTIONS
from ..._core.state import State, replace_second_moments
from ..._core.sums import subtract_reference
from ..._cpu.tiles.descriptor import InputDescriptor, get_point_range, load_tile
from ..._cpu.tiles.tile import TILE_SIZE, read_point
from ..._jit.compiler import jit_function
from ..._jit.memory import cast_float64_pointer
from ..selection import select_median
from .lines import compute_median_residual
from .pairs import Pairs

_CLIP = 4.5  # median absolute residuals, or three standard deviations


@jit_function
def compute_variance_factor(
    source: InputDescriptor, index: int, pairs: Pairs, origin: State, slope: float
) -> float:
    """Read the series again, in its original order and with its gaps."""
    buffers = pairs.buffers
    xs, ys = cast_float64_pointer(buffers.xs), cast_float64_pointer(buffers.ys)
    offset = compute_median_residual(pairs, slope, 1.0)
    mean_x = 0.0
    for i in range(pairs.n):
        cast_float64_pointer(buffers.samples)[i] = abs(ys[i] - slope * xs[i] - offset)
        mean_x += xs[i] / pairs.n
    limit = _CLIP * select_median(buffers.samples, pairs.n)
    limit = limit if limit > 0.0 else inf
    mean_residual = 0.0
    for i in range(pairs.n):
        mean_residual += min(max(ys[i] - slope * xs[i] - offset, -limit), limit) / pairs.n

    lags = squares = previous = ZERO_LAGS
    series, start, stop = get_point_range(source, index)
    for first in range(start, stop, TILE_SIZE):
        tile = load_tile(source, series, first, stop, buffers.scratch)
        for i in range(tile.size):
            point = read_point(0.0, tile, i)
            x, y = subtract_reference(origin, point.x, point.y, point.x_low, point.y_low)
            residual = min(max(y - slope * x - offset, -limit), limit) - mean_residual
            terms = LagSums(residual, x - mean_x, 1.0) if point.is_valid else ZERO_LAGS
            lags = add_lag_products(lags, previous, terms)
            squares = add_lag_products(squares, terms, terms)
            previous = terms
    state = replace_second_moments(origin, squares.x, 0.0, squares.residual)
    return compute_ar1_correction(state, lags, DEFAULT_OPTIONS).slope_factor ** 2
