"""A line with a breakdown point of 50%: Siegel's repeated median (Biometrika 69, 1982)."""

from math import inf, sqrt
from typing import NamedTuple

from ..._core.line import LineNormal, compute_normal
from ..._core.solve import OLS, FitOptions, compute_relative_errors
from ..._jit.compiler import jit_function, jit_inline
from ..._jit.scratch import ScratchLayout
from ..selection import select_median
from .sample import (
    COLUMN_BYTES,
    SAMPLE_SCRATCH,
    WORKSPACE,
    XS,
    YS,
    Sample,
    draw_stratified,
    get_column,
)

_MAX_PAIRED_POINTS = 192  # the repeated median takes time quadratic in this
_FAR_MADS = 6.0  # four standard deviations of a normal cluster
_MIN_FAR_FRACTION = 0.05
_MAX_CLUSTER_ELONGATION = 3.0
_CHANCE_ELONGATION = 16.0  # an isotropic cluster of this many points can appear twice as elongated
_MAX_SCALE_RATIO = 10.0

MEDIAN_SCRATCH = ScratchLayout(extends=SAMPLE_SCRATCH)
_RUNS = MEDIAN_SCRATCH.reserve_region("paired abscissas", COLUMN_BYTES)
_RISES = MEDIAN_SCRATCH.reserve_region("paired ordinates", COLUMN_BYTES)
_MEDIANS = MEDIAN_SCRATCH.reserve_region("median slope of each point", COLUMN_BYTES)


class SampleLine(NamedTuple):
    """A point's distance is normal.y*y - normal.x*x - offset, in the sample's coordinates."""

    normal: LineNormal
    offset: float


@jit_inline
def compute_distance(sample: Sample, line: SampleLine, index: int) -> float:
    x = get_column(sample, XS)[index]
    y = get_column(sample, YS)[index]
    return line.normal.y * y - line.normal.x * x - line.offset


@jit_function
def _compute_median_slope(sample: Sample, count: int, run: float, rise: float) -> float:
    """Return the median slope from a point to the paired points whose abscissa differs."""
    slopes = get_column(sample, WORKSPACE)
    slope_count = 0
    for j in range(count):
        difference = get_column(sample, _RUNS)[j] - run
        slopes[slope_count] = (get_column(sample, _RISES)[j] - rise) / difference
        slope_count += difference != 0.0
    return select_median(sample.scratch + WORKSPACE, slope_count)


@jit_inline
def _store_paired(sample: Sample, count: int, index: int, is_swapped: bool) -> None:
    get_column(sample, _RISES if is_swapped else _RUNS)[count] = get_column(sample, XS)[index]
    get_column(sample, _RUNS if is_swapped else _RISES)[count] = get_column(sample, YS)[index]


@jit_function
def _make_line(sample: Sample, slope: float, is_swapped: bool, options: FitOptions) -> SampleLine:
    """Return the line with the median offset. A NaN `slope` means a constant abscissa."""
    if slope != slope:
        slope = inf
    if is_swapped:
        slope = 1.0 / slope if slope else inf
    p2, q2, _ = compute_relative_errors(sample.origin, options)
    normal = compute_normal(slope, p2, q2)
    if options.through_origin:
        return SampleLine(normal, normal.x * sample.origin.x - normal.y * sample.origin.y)
    for i in range(sample.size):
        get_column(sample, WORKSPACE)[i] = compute_distance(sample, SampleLine(normal, 0.0), i)
    return SampleLine(normal, select_median(sample.scratch + WORKSPACE, sample.size))


@jit_function
def _fit_repeated_median(sample: Sample, radius: float, options: FitOptions) -> SampleLine:
    """Use the points within `radius` of the medians, since a distant cluster biases the median.

    A steep perpendicular fit is computed as x on y, so that it can be vertical.
    """
    origin = sample.origin
    x_extent = sample.x_mad + abs(origin.x) * options.through_origin
    y_extent = sample.y_mad + abs(origin.y) * options.through_origin
    is_swapped = options.method != OLS and y_extent / origin.y_scale > x_extent / origin.x_scale
    draw_count = min(sample.size, _MAX_PAIRED_POINTS)
    uses_all = options.through_origin or sample.x_mad == 0.0
    count = 0
    for k in range(draw_count):
        index = draw_stratified(k, draw_count, sample.size)
        _store_paired(sample, count, index, is_swapped)
        count += uses_all or not _is_beyond(sample, index, radius, options)
    if options.through_origin:
        run, rise = (origin.y, origin.x) if is_swapped else (origin.x, origin.y)
        slope = _compute_median_slope(sample, count, -run, -rise)
        return _make_line(sample, slope, is_swapped, options)

    median_count = 0
    for k in range(count):
        run, rise = get_column(sample, _RUNS)[k], get_column(sample, _RISES)[k]
        median = _compute_median_slope(sample, count, run, rise)
        get_column(sample, _MEDIANS)[median_count] = median
        median_count += median == median
    return _make_line(
        sample, select_median(sample.scratch + _MEDIANS, median_count), is_swapped, options
    )


@jit_inline
def _compute_radius(x: float, y: float, sample: Sample, options: FitOptions) -> float:
    """Return the length of an offset. Least squares measures leverage by x alone."""
    p2, q2, _ = compute_relative_errors(sample.origin, options)
    return sqrt(q2 * x * x + p2 * y * y)


@jit_inline
def _is_beyond(sample: Sample, index: int, radius: float, options: FitOptions) -> bool:
    x, y = get_column(sample, XS)[index], get_column(sample, YS)[index]
    return _compute_radius(x, y, sample, options) > radius


@jit_function
def _compute_median_distance(
    sample: Sample, line: SampleLine, radius: float, options: FitOptions
) -> float:
    """Return the median absolute distance from `line` of the points beyond `radius`."""
    count = 0
    for i in range(sample.size):
        get_column(sample, WORKSPACE)[count] = abs(compute_distance(sample, line, i))
        count += _is_beyond(sample, i, radius, options)
    return select_median(sample.scratch + WORKSPACE, count)


@jit_function
def fit_median_line(sample: Sample, options: FitOptions) -> SampleLine:
    """Return the repeated-median line, unless most points form a cluster with no direction.

    Blanks and replicates form such a cluster, and the slopes within it are noise. The line then
    joins the cluster to the points far from it, provided that those agree on one direction.
    """
    radius = _FAR_MADS * _compute_radius(sample.x_mad, sample.y_mad, sample, options)
    line = _fit_repeated_median(sample, radius, options)
    if options.through_origin:
        return line
    scale = _compute_median_distance(sample, line, -1.0, options)
    p2, q2, _ = compute_relative_errors(sample.origin, options)
    extent = max(sample.y_mad / sqrt(q2), sample.x_mad / sqrt(p2) if p2 else 0.0)
    max_elongation = _MAX_CLUSTER_ELONGATION * (1.0 + _CHANCE_ELONGATION / sample.size)
    has_tied_x = sample.x_mad == 0.0 and line.normal.y == 0.0
    if not (has_tied_x or extent < max_elongation * scale):
        return line

    count = 0
    is_fill_value = True
    for i in range(sample.size):
        if _is_beyond(sample, i, radius, options):
            _store_paired(sample, count, i, False)
            is_fill_value &= get_column(sample, YS)[i] == get_column(sample, _RISES)[0]
            count += 1
    if count < max(2.0, _MIN_FAR_FRACTION * sample.size) or (is_fill_value and not has_tied_x):
        return line
    joining = _make_line(sample, _compute_median_slope(sample, count, 0.0, 0.0), False, options)
    joined_scale = _compute_median_distance(sample, joining, -1.0, options)
    far_scale = _compute_median_distance(sample, joining, radius, options)
    limit = _MAX_SCALE_RATIO * (joined_scale if has_tied_x else scale)
    return joining if max(joined_scale, far_scale) <= limit else line
