"""Time the CUDA back end beside CuPy, torch.compile and a pass that only reads.

python benchmarks/gpu.py
"""

import importlib.util
import statistics
import time

import fastperp

FIELDS = ["slope", "intercept", "slope_se", "r"]


def compute_weighted_sums(x, y, sigma):
    """The two-pass formula, for either library."""
    w = 1 / (sigma * sigma)
    total = w.sum()
    dx, dy = x - (w * x).sum() / total, y - (w * y).sum() / total
    return (w * dx * dx).sum(), (w * dx * dy).sum(), (w * dy * dy).sum()


def compute_trends(x, stack):
    dx, mean = x - x.mean(), stack.mean(0)
    sxx, sxy, syy = (dx * dx).sum(), (dx[:, None] * stack).sum(0), ((stack - mean) ** 2).sum(0)
    slope = sxy / sxx
    slope_se = ((syy - slope * sxy) / ((len(x) - 2) * sxx)) ** 0.5
    return slope, mean - slope * x.mean(), slope_se, sxy / (sxx * syy) ** 0.5


def print_times(title, calls, synchronize):
    times = {name: [] for name in calls}
    for _ in range(11):
        for name, call in calls.items():
            synchronize()
            start = time.perf_counter()
            call()
            synchronize()
            times[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(values[2:]) for name, values in times.items()}
    print(title)
    for name, median in medians.items():
        print(
            f"  {name}: {median * 1e3:.2f} ms; fastperp has"
            f" {median / medians['fastperp']:.2f} times its speed"
        )


def time_weighted_fit(cupy, torch):
    inputs = torch.rand(3, 2**28, dtype=torch.float64, device="cuda") + 0.5
    x, y, sigma = inputs
    compiled = torch.compile(compute_weighted_sums)
    calls = {
        "fastperp": lambda: fastperp.fit(x, y, sigma=sigma).slope,
        "read only": inputs.sum,
        "CuPy": lambda: compute_weighted_sums(*cupy.from_dlpack(inputs)),
        "torch.compile": lambda: compiled(x, y, sigma),
    }
    print_times("2**28 weighted points", calls, torch.cuda.synchronize)


def time_trend_map(torch, layer_count, dtype):
    x = torch.arange(layer_count, dtype=torch.float64, device="cuda")
    stack = torch.randn(layer_count, 2**29 // layer_count, dtype=dtype, device="cuda")
    x_like_stack = x.to(dtype)
    compiled = torch.compile(compute_trends, dynamic=False)
    calls = {
        "fastperp": lambda: fastperp.fit(x, stack, axis=0, method="ols", fields=FIELDS).slope,
        "read only": stack.sum,
        "torch.compile": lambda: compiled(x_like_stack, stack),
    }
    print_times(f"a trend map of {layer_count} layers of {dtype}", calls, torch.cuda.synchronize)


def main():
    if not all(map(importlib.util.find_spec, ("cupy", "torch", "numba_cuda_mlir"))):
        print("skipped: this needs CuPy, PyTorch and the cuda extra")
        return
    import cupy
    import torch

    if not torch.cuda.is_available():
        print("skipped: there is no GPU")
        return
    print(torch.cuda.get_device_name())
    time_weighted_fit(cupy, torch)
    for layer_count in (40, 480):
        for dtype in (torch.float64, torch.float32):
            time_trend_map(torch, layer_count, dtype)


if __name__ == "__main__":
    main()
