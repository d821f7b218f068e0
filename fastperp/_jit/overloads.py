"""Making functions callable from users' compiled code."""

from collections.abc import Callable, Sequence

from numba import types
from numba.core.errors import TypingError
from numba.extending import intrinsic, overload

from .compiler import HELPER_OPTIONS
from .ir_builder import (
    Builder,
    IntrinsicDefinition,
    NumbaType,
    Signature,
    TargetContext,
    Value,
    make_codegen,
)


def overload_with[F: Callable[..., object]](
    implementation: Callable[..., object],
) -> Callable[[F], F]:
    """Return a decorator that makes compiled callers of a function inline `implementation`."""

    def register(function: F) -> F:
        options = {"forceinline": True, **HELPER_OPTIONS}
        overload(function, jit_options=options, strict=False)(lambda *_, **__: implementation)
        return function

    return register


@intrinsic
def classify_array(_: TargetContext, values: NumbaType) -> IntrinsicDefinition:
    """Return whether a 1-D array is float64, and whether it has more digits than float64."""
    real = (types.Float, types.Integer, types.Boolean)
    if not (type(values) is types.Array and values.ndim == 1 and isinstance(values.dtype, real)):
        raise TypingError(f"fastperp.kernels takes 1-D ndarrays of real numbers, not {values}")
    flags = values.dtype == types.float64, values.dtype in (types.int64, types.uint64)
    result = types.UniTuple(types.boolean, 2)

    def generate(
        context: TargetContext, builder: Builder, _: Signature, __: Sequence[Value]
    ) -> Value:
        return context.get_constant_generic(builder, result, flags)

    return result(values), generate


@intrinsic
def cast_to_enum(_: TargetContext, prototype: NumbaType, code: NumbaType) -> IntrinsicDefinition:
    """Return the member with this value, of the IntEnum that `prototype` belongs to."""
    return prototype(prototype, types.int64), make_codegen(
        lambda _builder, _prototype, value: value
    )
