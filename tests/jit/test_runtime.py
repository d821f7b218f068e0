"""Threads, forks, exit, Ctrl-C and the disk cache."""

import concurrent.futures
import itertools
import os
import shutil
import signal
import threading
import time
from pathlib import Path

import numba
import numpy as np
import pytest
from helpers import X, Y, assert_fits_identical, make_points, run_python

import fastperp
from fastperp._jit import compiler as jit
from fastperp._jit import memory, parallel

BIG = """
        import numpy as np, fastperp
        x = np.arange(2e6)
        def slope(): return fastperp.fit(x, 2 * x, threads=3).slope
"""
# The smallest kernel that goes through the cache; it prints whether it was loaded from there.
LOADER = """
        import numpy as np
        from fastperp._cpu.tiles.casts import get_cast_kernel
        print(get_cast_kernel(np.dtype("f4"), 0).compile_or_load().metadata is None)
"""


def test_concurrent_callers():
    x, y, _ = make_points(1, 1_000_000)
    expected = fastperp.fit(x[::-1], y, threads=1)
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        for line in pool.map(lambda _: fastperp.fit(x[::-1], y, threads=3), range(30)):
            assert_fits_identical(line, expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_after_use_and_a_fit_at_exit():
    code = """
        import atexit, os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        slope()
        if not os.fork():
            os._exit(int(slope()))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        atexit.register(lambda: print(slope(), fastperp.fit(x[::2], x[::2], axis=0).slope))
        from numba.np.ufunc import parallel
        assert not parallel._is_initialized
    """
    assert run_python(BIG + code).split() == ["2", "2.0", "1.0"]


def test_where_no_thread_can_start(monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    parallel._shut_down_pool()
    monkeypatch.setattr(threading.Thread, "start", refuse)
    x = np.arange(1e6)
    assert fastperp.fit(x, 2 * x, threads=4).slope == 2


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_stops_all_threads(threads):
    started, ended = [], []
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it

    def kernel(first, last):
        started.append(first)
        try:
            if first == 5:
                os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.01)
        finally:
            ended.append(first)

    with pytest.raises(KeyboardInterrupt):
        parallel.run_parallel_range(kernel, count=10_000, cost=1e12, threads=threads)
    assert len(ended) == len(started) < 1000


def test_ctrl_c_stops_a_fit_that_would_take_hours():
    code = """
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        endless = np.broadcast_to(x[:1000], (10**9, 1000))
        fastperp.fit(endless[:999], endless[:999])
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            fastperp.fit(endless, endless)
        except KeyboardInterrupt:
            print(slope())
    """
    assert run_python(BIG + code) == "2.0"


def test_automatic_threads(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)
    monkeypatch.setattr(parallel, "_read_cpu_quota", lambda: float("inf"))
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "nonsense")
    assert [parallel.choose_thread_count(None, cost) for cost in (1e4, 1e9)] == [1, 16]
    monkeypatch.setenv("OMP_NUM_THREADS", "6,2")
    assert parallel.choose_thread_count(None, 1e9) == 6
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    assert parallel.choose_thread_count(None, 1e9) == 3


@pytest.mark.parametrize(
    "damage", [lambda data: data[:40], lambda data: data[:999] + bytes(512) + data[1511:]]
)
def test_a_damaged_cache_is_rebuilt(tmp_path, damage):
    assert run_python(LOADER, NUMBA_CACHE_DIR=str(tmp_path)) == "False"
    [path] = tmp_path.rglob("*.nbc")
    path.write_bytes(damage(path.read_bytes()))
    assert [run_python(LOADER, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)] == [
        "False",
        "True",
    ]


def test_kernels_export_no_helper(tmp_path):
    """Cached kernels from different processes could otherwise bind to each other's helpers."""
    code = """
        from fastperp._cpu.njit_api import MERGE as kernel
        library = kernel.compile_or_load().library
        print([f.name for f in library.get_defined_functions() if library.name not in f.name])
    """
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "[]"


def test_import_from_a_zip_archive(copy):
    archive = shutil.make_archive(copy[0].parent / "package", "zip", copy[0].parent, "fastperp")
    code = f"\n        import sys; sys.path.insert(0, {archive!r})"
    assert (
        run_python(code + LOADER + "        import fastperp; print(fastperp.__file__)")
        .split()[1]
        .startswith(archive)
    )


def test_cpu_limits(tmp_path, monkeypatch):
    code = "from fastperp._jit import parallel; print(parallel.count_usable_threads())"
    assert run_python(code, PYTHON_CPU_COUNT="1") == "1"
    (tmp_path / "cgroup").write_text("0::/\n")
    (tmp_path / "cpu.max").write_text("150000 100000\n")
    monkeypatch.setattr(parallel, "_CGROUP_LIST", tmp_path / "cgroup")
    monkeypatch.setattr(parallel, "_CGROUP_ROOT", tmp_path)
    assert parallel._read_cpu_quota.__wrapped__() == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_while_another_thread_compiles(tmp_path):
    code = """
        import os, signal, threading, time, warnings, numpy as np
        from fastperp._cpu.tiles.casts import get_cast_kernel
        warnings.simplefilter("ignore", DeprecationWarning)
        threading.Thread(target=get_cast_kernel(np.dtype("f4"), 0).compile_or_load).start()
        time.sleep(0.1)
        if not os.fork():
            signal.alarm(60)
            get_cast_kernel(np.dtype("i2"), 0).compile_or_load()
            os._exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "7"


@pytest.fixture
def copy(tmp_path):
    """A copy of the package, and the start of a program that imports it."""
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(fastperp.__file__).parent, tmp_path / "fastperp", ignore=ignored)
    return tmp_path / "fastperp", f"\n        import sys; sys.path.insert(0, {str(tmp_path)!r})"


def test_nowhere_to_write(copy):
    for directory in [path for path in copy[0].rglob("*") if path.is_dir()]:
        (directory / "__pycache__").touch()  # a file in its place stops even root
    homeless = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], os.devnull)
    assert run_python(copy[1] + LOADER, **homeless) == "False"


def test_a_full_disk(tmp_path):
    code = "\n        import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))"
    assert (
        run_python(code + LOADER, NUMBA_CACHE_DIR=str(tmp_path), PYTHONDONTWRITEBYTECODE="1")
        == "False"
    )


@pytest.mark.parametrize("edited", ["_core/state.py", "_jit/ir_builder.py"])
def test_an_edit_to_a_callee_in_any_directory_outdates_the_cache(copy, edited):
    assert [run_python(copy[1] + LOADER, NUMBA_CACHE_DIR="") for _ in range(2)][-1] == "True"
    with (copy[0] / edited).open("a") as source:
        source.write("# edited\n")
    assert run_python(copy[1] + LOADER, NUMBA_CACHE_DIR="") == "False"


def test_a_disabled_compiler_is_named():
    code = """
        import fastperp
        try: fastperp.fit([0, 1], [0, 1])
        except RuntimeError as error: print(error)
    """
    assert "unset NUMBA_DISABLE_JIT" in run_python(code, NUMBA_DISABLE_JIT="1")


def test_no_dtype_adds_a_compiled_kernel():
    def fit_each(*inputs):
        for x, axis in itertools.product(inputs, (None, -1)):
            line = fastperp.fit(x, np.broadcast_to(Y, x.shape), weights=x + 1, axis=axis)
            assert np.isfinite(line.slope).all()

    fit_each(X, np.tile(X, (9, 1)))
    before = [kernel for kernel in jit.KERNELS if kernel._result]
    fit_each(X.astype(">f4"), X.astype("i2")[::-1], np.broadcast_to(X, (9, 5)))
    added = {k.function.__name__ for k in jit.KERNELS if k._result and k not in before}
    assert added <= {"cast_values"}


def test_each_processor_has_its_own_cached_name(tmp_path):
    for name in ("generic", "x86-64-v2", "generic"):
        loaded = run_python(
            LOADER, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=""
        )
    assert loaded == "True"
    assert len({path.name for path in tmp_path.rglob("*.nbc")}) == 2


def test_half_floats_on_a_processor_that_lacks_them():
    code = """
        import numpy as np, fastperp
        every = np.arange(2**16, dtype="u2").view("f2")
        line = fastperp.fit(np.array([[0, 1, 2]], "f2"), np.array([[1, 3, 5]], "f2"), axis=1)[0]
        assert line.slope == 2
        same = fastperp.fit([-1, 1], [-1, 1]).predict(every)
        assert np.array_equal(same, every.astype(float), equal_nan=True)
    """
    run_python(code, NUMBA_CPU_NAME="generic")


def test_the_checked_mode_catches_an_overrun_and_a_wrong_type():
    code = """
        import numpy as np, pytest
        from fastperp._jit import compiler as jit, memory, scratch
        from fastperp._jit.launch import run_kernel
        plan = scratch.ScratchLayout()
        block = plan.reserve_region("short", 128)
        plan.reserve_region("next", 128)

        def fill(size, address, first, last):
            for k in range(size):
                memory.cast_float64_pointer(address + block)[k] = 1.0

        fill.__module__ = jit.__name__
        kernel = jit.Kernel(fill, (jit.INT,) * 4, plan)
        run_kernel(kernel, 16, count=1, cost=0, threads=1)
        with pytest.raises(MemoryError, match="'short'"):
            run_kernel(kernel, 32, count=1, cost=0, threads=1)
        with pytest.raises(TypeError, match="argument 0"):
            run_kernel(kernel, 16.0, count=1, cost=0, threads=1)
    """
    run_python(code, FASTPERP_CHECKED="1")


def test_a_load_at_an_offset_of_zero_is_not_taken_for_a_null():
    @jit.jit_inline
    def read(base, step, index, twice):
        address = base + index * step
        return memory.load(0.0, address) * 2 if twice else memory.load(0.0, address + 8)

    @numba.njit(**jit.JIT_OPTIONS)
    def first(base, step, twice):
        return read(base, step, 0, twice)

    values = np.array([3.0, 4.0])
    assert (
        "unreachable"
        not in first.inspect_llvm(first.compile("i8, i8, b1") and first.signatures[0]).split(
            "define"
        )[1]
    )
    assert first(values.ctypes.data, 8, True) == 6
