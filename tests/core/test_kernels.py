"""`fastperp.kernels`, from users' compiled code."""

import numba
import numpy as np
import pytest
from helpers import S, X, Y, assert_close, make_points, run_python

import fastperp
from fastperp import Status, kernels


def test_the_functions_from_python():
    state = kernels.merge(
        kernels.accumulate(X[:3], Y[:3], 1 / S[:3] ** 2), kernels.push(kernels.EMPTY, 4, 14, 0.25)
    )
    state = kernels.push(kernels.push(state, 10.0, 16.0, 1 / 16), np.nan, 1.0, 0.0)
    for line, method in [
        (kernels.perpendicular(state), "perpendicular"),
        (kernels.ols(state), "ols"),
    ]:
        expected = fastperp.fit(X, Y, sigma=S, method=method)
        for name in set(line._fields) - {"normal"}:
            assert_close(getattr(line, name), getattr(expected, name))
    assert kernels.ols(kernels.EMPTY).status is Status.TOO_FEW_POINTS
    assert kernels.ols(kernels.push(state, 1.0, 1.0, -1.0)).status is Status.NOT_FINITE


def test_any_real_array():
    x, y, _ = make_points(1, 5000)
    x, y = (x * 100).astype(np.int64) + 2**60, y.astype(np.float32)
    assert_close(
        kernels.ols(kernels.accumulate(x[::2], y[::2], None)).slope,
        fastperp.fit(x[::2], y[::2], method="ols").slope,
        1e-14,
    )
    with pytest.raises(ValueError, match="same length"):
        kernels.accumulate(x[::2], y[::4], None)
    for odd in (X.astype(">f8"), np.ma.masked_less(X, 1)):
        with pytest.raises(TypeError, match="native byte order"):
            kernels.accumulate(odd, Y)
    with pytest.raises(TypeError, match="1-D arrays"):
        kernels.accumulate(np.ones((2, 2)), np.ones((2, 2)), None)


def test_a_fastmath_parallel_caller_that_compiles_first():
    run_python(
        """
        import numba, numpy as np
        from numba.core.runtime import rtsys
        from fastperp import Status, kernels

        @numba.njit(fastmath=True, parallel=True)
        def fit_rows(x, y, slopes, finite):
            for i in numba.prange(len(x)):
                state = kernels.accumulate(x[i, 1:], y[i, 1:], None)
                line = kernels.perpendicular(kernels.push(state, x[i, 0], y[i, 0], 1.0))
                slopes[i], finite[i] = line.slope, line.status != Status.NOT_FINITE

        def allocations(rows):
            x = np.tile([2.0, 0, 4, 4, 10], (rows, 1)) + 1e15
            y = np.tile([0.0, 6, 9, 14, 16], (rows, 1))
            x[1, 0], y[2, 3] = np.nan, np.inf
            slopes, finite = np.empty(rows), np.empty(rows, bool)
            before = rtsys.get_allocation_stats().alloc
            fit_rows(x, y, slopes, finite)
            assert np.flatnonzero(~finite).tolist() == [1, 2]
            assert abs(slopes[finite] - 2).max() < 1e-14
            return rtsys.get_allocation_stats().alloc - before

        fit_rows.compile("f8[:, ::1], f8[:, ::1], f8[::1], b1[::1]")
        assert allocations(10) == allocations(1000)
        """,
        NUMBA_NRT_STATS="1",
    )


def test_deming_and_rma_are_the_library_s():
    state = kernels.accumulate(X, Y)
    assert_close(kernels.rma(state).slope_se, fastperp.fit(X, Y, method="rma").slope_se)
    expected = fastperp.fit(X, Y, method="deming", variance_ratio=3)
    line = kernels.deming(state, 3)
    assert_close(
        [line.slope, line.angle, *line.centroid],
        [expected.slope, expected.angle, *expected.centroid],
    )
    assert_close(kernels.distance(line, 1, 7), expected.distances(1, 7))


def test_a_wall_is_placed_from_compiled_code():
    @numba.njit
    def wall(x, y):
        line = kernels.perpendicular(kernels.accumulate(x, y, None))
        return line.angle, line.centroid[0], kernels.distance(line, 1.0, 9.0)

    assert_close(wall(np.full(5, 7.0), np.arange(5.0)), [np.pi / 2, 7, 6])


def test_decay_is_a_ewm_window():
    x, y, _ = make_points(1, 200)
    state = kernels.EMPTY
    for point in zip(x, y, strict=True):
        state = kernels.push(kernels.decay(state, 0.5**0.1), *point)
    expected = fastperp.fit(x, y, method="ols", window=fastperp.Window(halflife=10))[-1]
    line = kernels.ols(state)
    assert_close([line.slope, line.slope_se], [expected.slope, expected.slope_se], 1e-11)
    assert kernels.ols(kernels.decay(state, 0)).status is Status.TOO_FEW_POINTS
