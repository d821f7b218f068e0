"""A device whose memory is the host's, and whose threads run one after another in Python."""

import contextlib

import numpy as np
import pytest

from fastperp._cuda import accumulate, device, grid


class SimulatedArray(np.ndarray):
    def __dlpack_device__(self):
        return 2, getattr(self, "device_index", 0)


class SimulatedDevice(device.Device):
    namespace_name = "numpy"

    def activate(self):
        return contextlib.nullcontext()

    def get_stream(self):
        return 0

    def copy_to_host(self, array):
        return np.array(array)

    def allocate(self, shape):
        return np.full(shape, np.nan)

    def get_view(self, array):
        return device.ArrayView(array.ctypes.data, array.shape, array.strides, array.dtype, array)

    def launch(self, run_thread, variant, thread_count, job):
        with np.errstate(all="ignore"):
            for thread in reversed(range(thread_count)):
                run_thread(thread, job, variant)


@pytest.fixture(scope="module")
def to_simulated():
    """Return the conversion to a simulated array.

    Small limits make small inputs split and merge.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(
            device.DEVICE_CLASSES, SimulatedArray.__module__.partition(".")[0], SimulatedDevice
        )
        patch.setattr(accumulate, "TILE_SIZE", 7)
        patch.setattr(grid, "MIN_POINTS_PER_THREAD", 6)
        patch.setattr(grid, "TARGET_THREAD_COUNT", 11)
        yield lambda values: np.asarray(values).view(SimulatedArray)
