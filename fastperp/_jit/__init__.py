"""Compilation, SIMD vectors, raw memory and threads: the only user of numba's private API."""
