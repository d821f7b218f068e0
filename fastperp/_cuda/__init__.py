"""The CUDA back end, for CuPy, PyTorch and JAX arrays.

A thread shares no memory with other threads and never waits for one. Its logic, in `threads.py`,
is therefore a plain function of its index, which also runs in Python. Only `compiler.py` and
`device.py` need the `cuda` extra.
"""
