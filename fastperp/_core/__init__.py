"""The mathematics. It imports only NumPy, runs as plain Python, and compiles for CPU and CUDA."""

# Importing every module completes `PORTABLE_FUNCTIONS`.
from . import (  # noqa: F401
    ar1,
    elementary,
    ewm,
    fields,
    intervals,
    line,
    points,
    reference,
    solve,
    state,
    sums,
    table,
)
