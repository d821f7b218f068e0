"""Jobs that are timed as whole processes."""

import atexit
import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
from core import make_job

import fastperp

DIRECTORY = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, DIRECTORY)
# pip byte-compiles the peers, but not an editable install.
compileall.compile_dir(Path(fastperp.__file__).parent, quiet=1)


def run_python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | environment)


def build_start_up(n, cached):
    points = f"{list(range(n))}, {[k % 7 for k in range(n)]}"

    def ours():
        cache = {} if cached else {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=DIRECTORY)}
        run_python("-c", f"import fastperp; fastperp.fit({points})", **cache)

    return {
        "fastperp": ours,
        "scipy.stats.linregress": lambda: run_python(
            "-c", f"import scipy.stats; scipy.stats.linregress({points})"
        ),
    }


EVERY_FUNCTION = """
import numpy as np, fastperp as f
x = np.arange(1.0, {n} + 1); y = x + x % 3
f.fit(x, y), f.fit_groups(x, y, x > 9), f.fit_rolling(x, y, 5), f.fit_robust(x, y)
f.fit_york(x, y, sigma_x=1, sigma_y=1), f.fit_theil_sen(x, y), f.fit_passing_bablok(x, y)
f.moments(x, y), f.objective(x, y, 1, 0)
"""


def build_every_function(n):
    return {
        "fastperp": lambda: run_python("-c", EVERY_FUNCTION.format(n=n)),
        "import scipy.stats": lambda: run_python("-c", "import scipy.stats"),
    }


def build_command_line(n, suffix, group_count=0):
    path = DIRECTORY / f"points.{suffix}"
    columns = "round(t + random(), 6) AS x, round(2 * t + random(), 6) AS y"
    query = f"SELECT regr_slope(y, x) FROM '{path}'"
    options = ["-x", "x", "-y", "y", "--method", "ols"]
    if group_count:
        columns += f", floor({group_count} * random())::INT AS g"
        names = "slope", "intercept", "r2", "count", "sxx", "syy", "sxy"
        aggregates = ", ".join(f"regr_{name}(y, x)" for name in names)
        query = (
            f"COPY (SELECT g, {aggregates} FROM '{path}' GROUP BY g ORDER BY g) TO '/dev/null'"
            " (FORMAT csv, USE_TMP_FILE false)"
        )
        options += ["--by", "g", "--format", "csv"]
    duckdb.sql(
        f"COPY (SELECT {columns} FROM (SELECT 100 * random() AS t FROM range({n}))) TO '{path}'"
    )
    return {
        "fastperp": lambda: run_python("-m", "fastperp", path, *options),
        "DuckDB regr_*": lambda: run_python(
            "-c", f"import duckdb; duckdb.execute({query!r}).fetchall()"
        ),
    }


JOBS = [
    make_job("import and first fit", build_start_up, 10, 1, cached=True),
    make_job("import and every function once", build_every_function, 20, 1 / 2),
    make_job("import and first fit, compiling", build_start_up, 10, 1 / 7, cached=False),
    make_job("the command on a CSV file", build_command_line, 30_000_000, 0.8, suffix="csv"),
    make_job(
        "the command on a Parquet file", build_command_line, 100_000_000, 0.8, suffix="parquet"
    ),
    make_job(
        "the command, 300,000 groups to CSV",
        build_command_line,
        6_000_000,
        0.5,
        suffix="parquet",
        group_count=300_000,
    ),
]
