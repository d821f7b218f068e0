"""Type aliases and IR helpers for the intrinsics.

An intrinsic is a function of its arguments' types. It returns its signature, and a generator of its
LLVM instructions.
"""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.core import base, cgutils, typing
from numba.core.typing import templates

type NumbaType = types.Type  # the type of an argument
type Value = ir.Value  # an argument, in the code being written
type Builder = ir.IRBuilder
type TargetContext = base.BaseContext
type Signature = typing.Signature
type CodeGenerator = Callable[[TargetContext, Builder, Signature, Sequence[Value]], Value]
type IntrinsicDefinition = tuple[Signature, CodeGenerator]

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
DOUBLE = ir.DoubleType()


def make_codegen(emit: Callable[..., Value]) -> CodeGenerator:
    """Return a code generator that calls a function of the builder and the arguments."""
    return lambda _metadata, builder, _signature, values: emit(builder, *values)


def call_llvm(builder: Builder, name: str, result: ir.Type, *values: Value) -> Value:
    """Emit a call to an LLVM intrinsic."""
    numba_type = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, numba_type, name), values)


def emit_pointer_cast(builder: Builder, address: Value, numba_type: ir.Type) -> Value:
    """LLVM may rebuild an address from its offset, and an offset of 0 then looks like a null.

    Unless the function allows nulls, all code that leads to such a load is dropped in silence.
    """
    set.add(builder.function.attributes, "null_pointer_is_valid")  # which llvmlite does not list
    return builder.inttoptr(address, numba_type.as_pointer())


def implement[F: Callable[..., IntrinsicDefinition]](
    primitive: Callable[..., object], prefer_literal: bool = False
) -> Callable[[F], F]:
    """Compile calls of a `_core` primitive as an intrinsic.

    An `overload` would do the same, but costs one more compilation for each signature.
    """

    def register(definition: F) -> F:
        template = templates.make_intrinsic_template(
            primitive, definition, primitive.__name__, prefer_literal=prefer_literal, kwargs={}
        )
        templates.infer(template)
        templates.infer_global(primitive, types.Function(template))
        return definition

    return register
