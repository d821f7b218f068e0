"""The CUDA back end against the reference: simulated on the CPU, and in each GPU library.

On a machine with a GPU: python -m pytest tests/cuda
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import FLOAT_DTYPES, assert_matches_reference, cases

import fastperp


def _get_gpu_conversion(library):
    module = pytest.importorskip(library)
    if not pytest.importorskip("numba_cuda_mlir.cuda").is_available():
        pytest.skip("there is no GPU")
    if library == "jax":
        module.config.update("jax_enable_x64", True)
        return module.numpy.asarray
    if library == "torch":
        return lambda values: module.as_tensor(np.array(values), device="cuda")
    return module.asarray


@pytest.fixture(scope="module", params=["simulated", "cupy", "torch", "jax"])
def to_device(request):
    if request.param == "simulated":
        return request.getfixturevalue("to_simulated")
    return _get_gpu_conversion(request.param)


class HostFields:
    """Copies each field of a fit to the host."""

    def __init__(self, fits):
        self._fits = fits

    def __getattr__(self, name):
        values = getattr(self._fits, name)
        return np.array(values.tolist() if hasattr(values, "tolist") else values)


def fit(to_device, case, **keywords):
    per_point = {name: to_device(values) for name, values in case.per_point.items()}
    return HostFields(
        fastperp.fit(to_device(case.x), to_device(case.y), **per_point, **case.options, **keywords)
    )


@pytest.mark.parametrize(
    ("shape", "x_shape", "axis"),
    [((1, 70), None, 1), ((3, 15), None, 1), ((14, 3), (14, 1), 0), ((4, 2, 5), None, (0, 2))],
)
@settings(max_examples=settings().max_examples // 2)
@given(data=st.data())
def test_axes(to_device, shape, x_shape, axis, data):
    case = data.draw(cases(shape, x_shape, FLOAT_DTYPES))
    fits = fit(to_device, case, axis=axis)
    for k in range(len(fits.slope)):
        assert_matches_reference(fits, k, case, (k, ...) if axis == 1 else (slice(None), k))


@settings(max_examples=settings().max_examples // 2)
@given(data=st.data(), lengths=st.lists(st.integers(0, 30), min_size=1, max_size=4))
def test_offsets(to_device, data, lengths):
    offsets = np.cumsum([1, *lengths])
    case = data.draw(cases((offsets[-1] + 1,), dtypes=FLOAT_DTYPES))
    fits = fit(to_device, case, offsets=to_device(offsets))
    for k in range(len(lengths)):
        assert_matches_reference(fits, k, case, slice(*offsets[k : k + 2]))


def test_every_field_equals_the_cpu_s(to_device):
    x, y = np.random.default_rng(0).normal(size=(2, 4, 3, 4, 3, 4, 5))[:, ::2, ::2, ::2, ::2, ::2]
    x[0, 0, 0, 0, 0] = 7
    expected = fastperp.fit(x, y, axis=-1, sigma=0.5)
    fits = fastperp.fit(to_device(x), to_device(y), axis=-1, sigma=0.5)
    for name in ("slope", "intercept_se", "angle", "angle_se", "chi2", "covariance", "n", "status"):
        np.testing.assert_allclose(getattr(HostFields(fits), name), getattr(expected, name), 1e-9)
    assert fits[1, 0, 1, 0, 1].slope == pytest.approx(expected.slope[1, 0, 1, 0, 1])
    kept = fastperp.fit(to_device(x), to_device(y), axis=-1, fields=["n", "r", "slope"])
    np.testing.assert_allclose(HostFields(kept).r, expected.r, 1e-9)


def test_single_fits_and_moments_are_ordinary_results(to_device):
    x, y = np.random.default_rng(0).normal(size=(2, 100))
    expected = fastperp.fit(x, y)
    lines = [fastperp.fit(to_device(x), to_device(y)) for _ in range(2)]
    assert lines[0].slope == lines[1].slope == pytest.approx(expected.slope, 1e-12)
    assert lines[0].p_value() == pytest.approx(expected.p_value())
    total = fastperp.moments(to_device(x[:60]), to_device(y[:60])) + fastperp.moments(
        x[60:], y[60:]
    )
    assert total.fit().slope == pytest.approx(expected.slope, 1e-12)
    assert fastperp.objective(to_device(x), to_device(y), 1, 0) == pytest.approx(
        fastperp.objective(x, y, 1, 0)
    )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"weights": [1, 1, np.nan, 1]}, r"weights\[2\] is NaN"),
        ({"sigma": [1.0, 0, 1, 1], "nan_policy": "propagate"}, r"sigma\[1\] is 0"),
        ({"sigma": [1e-200, 1, 1, 1]}, "weighted sums underflow"),
        ({"offsets": [0, 3, 2]}, "offsets must not decrease"),
        ({"offsets": [0, 5]}, r"offsets\[1\] is 5"),
        ({"sigma": [1, 2, 3, 4]}, "sigma must hold float32 or float64"),
        ({"window": 2}, "window is not supported for GPU arrays"),
        ({"by": [0, 0, 1, 1]}, "by is not supported for GPU arrays"),
        ({"errors": "jackknife"}, "jackknife.*not supported for GPU arrays"),
        ({"offsets": [0, 4], "fields": "p_value"}, "p_value is not available"),
    ],
)
def test_errors_name_the_cause(to_device, keywords, message):
    x = to_device(np.arange(4.0))
    keywords = {
        name: to_device(np.array(value)) if isinstance(value, list) else value
        for name, value in keywords.items()
    }
    with pytest.raises((ValueError, TypeError), match=message):
        fastperp.fit(x, x, **keywords)


def test_host_and_device_arrays_do_not_mix(to_device):
    with pytest.raises(TypeError, match="x is in host memory"):
        fastperp.fit(np.arange(4.0), to_device(np.arange(4.0)))


@pytest.mark.parametrize("library", ["cupy", "torch", "jax"])
def test_a_grid_of_full_size(library):
    to_gpu = _get_gpu_conversion(library)
    x, noise = np.random.default_rng(0).normal(size=(2, 40, 500_003))
    y = 2 * x + noise + 1e9
    for axis in (None, 0, 1):
        fits = HostFields(fastperp.fit(to_gpu(x), to_gpu(y), axis=axis))
        np.testing.assert_allclose(fits.slope, fastperp.fit(x, y, axis=axis).slope, 1e-12)


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_kernels_follow_earlier_work_on_the_current_stream(library):
    x = _get_gpu_conversion(library)(np.arange(2.0**24))
    streams = pytest.importorskip(library).cuda
    fastperp.fit(x, x)
    is_torch = library == "torch"
    with streams.Stream() if is_torch else streams.Stream(non_blocking=True):
        y = x * 1
        for _ in range(200):
            y += x
        assert fastperp.fit(x, y).slope == 201


def test_jax_results_are_float64_in_its_default_mode():
    to_gpu = _get_gpu_conversion("jax")
    x, y = np.random.default_rng(0).normal(size=(2, 30, 4)).astype("f4")
    expected = fastperp.fit(x, y, axis=0)
    with pytest.importorskip("jax").enable_x64(False):
        for fields in (None, ["slope", "n"]):
            fits = fastperp.fit(to_gpu(x), to_gpu(y), axis=0, fields=fields)
            np.testing.assert_allclose(HostFields(fits).slope, expected.slope, 1e-12)
            np.testing.assert_array_equal(HostFields(fits).n, expected.n)
