"""The operations that `_core` is written in, with their NumPy implementations.

Each back end compiles them to its own instructions. A formula that uses `select` in place of `if`
then serves a float, a SIMD vector, a NumPy array and a CUDA thread. Both operands of `select` are
evaluated, so run such formulas under ``np.errstate(all="ignore")`` in plain Python.
"""

import math
from typing import Any

import numpy as np

# To the type checker these are scalars. A vector or an array acts as one scalar in each lane.
type FloatOrVector = float
type BoolOrMask = bool

_numpy: Any = np  # NumPy's own annotations do not map a scalar type to itself


def select(condition: BoolOrMask, a: FloatOrVector, b: FloatOrVector) -> FloatOrVector:
    """Return `a if condition else b`, for a condition that is usually true."""
    return _numpy.where(condition, a, b)[()]


def select_unpredictable(
    condition: BoolOrMask, a: FloatOrVector, b: FloatOrVector
) -> FloatOrVector:
    """Return `a if condition else b`, without a branch that could be mispredicted."""
    return select(condition, a, b)


def select_max(a: FloatOrVector, b: FloatOrVector) -> FloatOrVector:
    """Return the maximum, or `b` if either is NaN."""
    return select(a > b, a, b)


def select_min(a: FloatOrVector, b: FloatOrVector) -> FloatOrVector:
    """Return the minimum, or `b` if either is NaN."""
    return select(a < b, a, b)


def logical_not(condition: BoolOrMask) -> BoolOrMask:
    return _numpy.logical_not(condition)


def reduce_all(condition: BoolOrMask) -> bool:
    return bool(np.all(condition))


def reduce_any(condition: BoolOrMask) -> bool:
    return bool(np.any(condition))


def sqrt(value: FloatOrVector) -> FloatOrVector:
    return _numpy.sqrt(value)


def atan(value: FloatOrVector) -> FloatOrVector:
    return _numpy.arctan(value)


def fma(a: FloatOrVector, b: FloatOrVector, c: FloatOrVector) -> FloatOrVector:
    """Return a*b + c with a single rounding."""
    return _numpy.vectorize(math.fma, [float])(a, b, c)[()]


def extract_exponent(value: FloatOrVector) -> FloatOrVector:
    """Return floor(log2(value)), for a positive normal `value`."""
    return _numpy.frexp(value)[1] - 1.0


def invert_exponent(value: FloatOrVector) -> FloatOrVector:
    """Return the power of two that scales |value| into [1, 2), for |value| within 2**±1022."""
    return make_power_of_two(-extract_exponent(value))


def make_power_of_two(exponent: FloatOrVector) -> FloatOrVector:
    """Return 2**exponent for an integer from -1022 to 1023, and 0 for -1023."""
    return select(exponent > -1023.0, _numpy.exp2(exponent), 0.0)


def broadcast_like(prototype: FloatOrVector, value: FloatOrVector) -> FloatOrVector:
    """Return `value` in every lane of `prototype`'s type."""
    return _numpy.full_like(prototype, value, float)[()]


def broadcast_fields_like[R](prototype: FloatOrVector, record: R) -> R:
    """Apply `broadcast_like` to every field of a NamedTuple."""
    fields: Any = record
    return fields._make(broadcast_like(prototype, value) for value in fields)


def replace_field[R](record: R, name: str, value: object) -> R:
    """Return a NamedTuple with one field replaced. In compiled code `name` must be a literal."""
    fields: Any = record
    return fields._replace(**{name: value})


def scale_fields[R](record: R, factor: FloatOrVector) -> R:
    """Multiply every field of a NamedTuple by `factor`."""
    fields: Any = record
    return fields._make(value * factor for value in fields)
