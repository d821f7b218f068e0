"""A GPU, as the array library of the input sees it: its memory, and its current stream."""

import abc
import contextlib
import importlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._inputs.columns import Array
from .._inputs.containers import is_on_device
from .._inputs.points import Shape
from .._optional import ThirdParty, import_optional
from .accumulate import Variant

_LEGACY_DEFAULT_STREAM = 1  # the handle of stream 0, in DLPack and in the driver
_DLPACK_CUDA_DEVICES = (2, 13)  # ordinary and managed memory


class ArrayView(NamedTuple):
    address: int
    shape: Shape
    strides: Shape  # in bytes
    dtype: np.dtype
    array: ThirdParty  # keeps the memory alive


class Device(abc.ABC):
    """Call the array functions of `namespace` only inside `activate`."""

    namespace_name: str
    is_blocking = False  # whether the host waits for each kernel

    def __init__(self, index: int) -> None:
        self.index = index

    @property
    def namespace(self) -> ThirdParty:
        return importlib.import_module(self.namespace_name)

    @abc.abstractmethod
    def activate(self) -> contextlib.AbstractContextManager[object]:
        """Make new arrays on this device."""

    @abc.abstractmethod
    def get_stream(self) -> int:
        """Return the handle of the caller's stream."""

    @abc.abstractmethod
    def copy_to_host(self, array: ThirdParty) -> Array: ...

    def allocate(self, shape: Shape) -> ThirdParty:
        return self.namespace.empty(shape, dtype=self.namespace.float64)

    def get_view(self, array: ThirdParty) -> ArrayView:
        """Describe an array through DLPack, which orders the stream after the array's producer."""
        views = import_optional("cuda.core.utils", "cuda").StridedMemoryView
        view = views.from_dlpack(array, stream_ptr=self.get_stream() or _LEGACY_DEFAULT_STREAM)
        shape, dtype = view.shape, np.dtype(view.dtype)
        strides = view.strides or [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        return ArrayView(
            view.ptr, shape, tuple(dtype.itemsize * stride for stride in strides), dtype, array
        )

    def launch(
        self,
        run_thread: Callable[..., None],
        variant: Variant,
        thread_count: int,
        job: Sequence[object],
    ) -> None:
        import_optional("numba_cuda_mlir", "cuda")
        from .launch import launch_kernel

        handle = self.get_stream() or _LEGACY_DEFAULT_STREAM
        stream = launch_kernel(run_thread, variant, thread_count, job, self.index, handle)
        if self.is_blocking:
            stream.sync()


class _CupyDevice(Device):
    namespace_name = "cupy"

    def activate(self) -> contextlib.AbstractContextManager[object]:
        return self.namespace.cuda.Device(self.index)

    def get_stream(self) -> int:
        return self.namespace.cuda.get_current_stream(self.index).ptr

    def copy_to_host(self, array: ThirdParty) -> Array:
        return array.get()


class _TorchDevice(Device):
    namespace_name = "torch"

    @contextlib.contextmanager
    def activate(self) -> Iterator[None]:
        with self.namespace.cuda.device(self.index), self.namespace.device("cuda", self.index):
            yield

    def get_stream(self) -> int:
        return self.namespace.cuda.current_stream(self.index).cuda_stream

    def copy_to_host(self, array: ThirdParty) -> Array:
        return array.cpu().numpy()


class _JaxDevice(Device):
    """JAX does not expose its stream, so kernels run on the default one, and the host waits."""

    namespace_name = "jax.numpy"
    is_blocking = True

    @contextlib.contextmanager
    def activate(self) -> Iterator[None]:
        jax = importlib.import_module("jax")
        device = next(
            gpu for gpu in jax.local_devices(backend="gpu") if gpu.local_hardware_id == self.index
        )
        with jax.enable_x64(True), jax.default_device(device):
            yield

    def get_stream(self) -> int:
        return 0

    def copy_to_host(self, array: ThirdParty) -> Array:
        return np.asarray(array)


DEVICE_CLASSES: dict[str, Callable[[int], Device]] = {
    "cupy": _CupyDevice,
    "torch": _TorchDevice,
    "jax": _JaxDevice,
    "jaxlib": _JaxDevice,
}


def _locate(name: str, array: ThirdParty) -> tuple[Callable[[int], Device], int]:
    if not is_on_device(array):
        raise TypeError(
            f"{name} is in host memory, but another input is on a GPU: move them all to one device"
        )
    packages = (base.__module__.partition(".")[0] for base in type(array).__mro__)
    library = next((package for package in packages if package in DEVICE_CLASSES), None)
    if library is None or array.__dlpack_device__()[0] not in _DLPACK_CUDA_DEVICES:
        raise TypeError(
            f"{name} is on a GPU, but only CUDA arrays of CuPy, PyTorch and JAX are supported,"
            f" not {type(array).__name__}"
        )
    return DEVICE_CLASSES[library], array.__dlpack_device__()[1]


def find_device(arrays: Mapping[str, ThirdParty]) -> Device:
    """Return the one device that holds all of `arrays`."""
    (first, location), *others = ((name, _locate(name, array)) for name, array in arrays.items())
    for name, other in others:
        if other[0] is not location[0]:
            raise TypeError(
                f"{first} and {name} belong to different array libraries:"
                " convert one with from_dlpack"
            )
        if other != location:
            raise ValueError(f"{first} is on GPU {location[1]} but {name} is on GPU {other[1]}")
    return location[0](location[1])
