"""Sweep each property of the input, and flag any large step in time between neighbouring values.

    python benchmarks/cliffs.py [WORD ...]

With words, only the sweeps whose names contain one are run. Times are in nanoseconds per point.
"""

import itertools
import sys
import timeit

import numpy as np

import fastperp

SIZE = 2_000_000
MAX_STEP = 3
GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=SIZE)
Y = 2 * X + GENERATOR.normal(size=SIZE)
NAN_SHARES = [0, 1e-5, 1e-3, 0.01, 0.1, 0.5, 0.9]
EXPONENTS = [-300, -100, -30, -15, 0, 15, 30, 100, 300]
DTYPES = ["f8", "f4", "i8", "i4", "i2", "f2", ">f8"]


def make_stack_call(x, y, layer_count=40):
    stack = y[: SIZE - SIZE % layer_count].reshape(layer_count, -1)
    return x[:layer_count], stack, {"axis": 0}


def make_rows_call(x, y, length=20):
    x, y = (values[: SIZE - SIZE % length].reshape(-1, length) for values in (x, y))
    return x, y, {"axis": 1}


def make_keys_call(x, y, key_count=1000, multiplier=1):
    return x, y, {"by": GENERATOR.integers(0, key_count, SIZE) * multiplier}


def make_offsets_call(x, y, length=8):
    return x, y, {"offsets": np.linspace(0, SIZE, SIZE // length + 1).astype(int)}


PARTITIONINGS = {
    "one line": lambda x, y: (x, y, {}),
    "stack": make_stack_call,
    "rows": make_rows_call,
    "keys": make_keys_call,
    "offsets": make_offsets_call,
    "window": lambda x, y: (x, y, {"window": 100}),
    "halflife": lambda x, y: (x, y, {"window": fastperp.Window(halflife=50)}),
}


def add_nan(make_call, share, nan_policy):
    x, y, options = make_call(X, np.where(GENERATOR.random(SIZE) < share, np.nan, Y))
    return x, y, options | {"nan_policy": nan_policy}


def list_sweeps():
    """Yield each sweep's name, its values, and a function from a value to a call's arguments."""
    lengths = [2, 3, 4, 6, 8, 12, 13, 32, 64, 65, 128, 129, 512, 2048, 2049, 8192, 8193, 50_000]
    key_counts = [2, 10, 100, 1000, 4000, 16_000, 32_000, 34_000, 100_000, 300_000, 1_000_000]
    yield "window length", lengths, lambda size: (X, Y, {"window": size})
    yield "layer count", lengths, lambda count: make_stack_call(X, Y, count)
    yield "row length", lengths, lambda length: make_rows_call(X, Y, length)
    yield "ragged length", lengths, lambda length: make_offsets_call(X, Y, length)
    yield "dense key count", key_counts, lambda count: make_keys_call(X, Y, count)
    yield "sparse key count", key_counts, lambda count: make_keys_call(X, Y, count, 2**40 + 1)
    for name, make in PARTITIONINGS.items():
        for policy in ("omit", "propagate"):
            yield (
                f"{name}, NaN share, {policy}",
                NAN_SHARES,
                lambda share, make=make, policy=policy: add_nan(make, share, policy),
            )
        yield (
            f"{name}, dtype",
            DTYPES,
            lambda dtype, make=make: make((X * 999).astype(dtype), (Y * 999).astype(dtype)),
        )
        yield (
            f"{name}, log10 magnitude",
            EXPONENTS,
            lambda exponent, make=make: make(X * 10.0**exponent, Y * 10.0**exponent),
        )
        yield (
            f"{name}, log10 noise",
            [1, 0, -1, -2, -4, -8, -20],
            lambda exponent, make=make: make(X, 2 * X + 10.0**exponent * (Y - 2 * X)),
        )
        yield (
            f"{name}, share of zeros in y",
            [0, 0.5, 0.9, 0.99, 1],
            lambda share, make=make: make(X, Y * (GENERATOR.random(SIZE) >= share)),
        )


def time_call(x, y, options):
    def call():
        try:
            return fastperp.fit(x, y, **options).slope
        except fastperp.FitError:
            return None

    return min(timeit.repeat(call, number=1, repeat=4)) / SIZE * 1e9


def main(words):
    for name, values, make_call in list_sweeps():
        if words and not any(word in name for word in words):
            continue
        times = [time_call(*make_call(value)) for value in values]
        step = max(max(pair) / min(pair) for pair in itertools.pairwise(times))
        cells = (f"{value}: {time:.1f}" for value, time in zip(values, times, strict=True))
        flag = f"  <-- a step of {step:.1f}×" if step > MAX_STEP else ""
        print(f"{name} | {', '.join(cells)}{flag}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
