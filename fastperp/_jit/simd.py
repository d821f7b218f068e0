"""`Float64x8`: a vector of eight float64 values, which compiled code treats as one number.

Arithmetic and comparisons work lane by lane, and every function here also takes scalars. A formula
that uses `select` in place of `if` therefore serves one fit or eight. The order of every sum is
explicit, so results do not depend on the optimizer.
"""

import operator
from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .._core import primitives
from .ir_builder import (
    DOUBLE,
    INT32,
    INT64,
    Builder,
    CodeGenerator,
    IntrinsicDefinition,
    NumbaType,
    Signature,
    TargetContext,
    Value,
    call_llvm,
    implement,
    make_codegen,
)

LANE_COUNT = 8

type Emitter = Callable[..., Value]  # takes the builder and the operands

DOUBLES = ir.VectorType(DOUBLE, LANE_COUNT)
INTEGERS = ir.VectorType(INT64, LANE_COUNT)
BITS = ir.VectorType(ir.IntType(1), LANE_COUNT)

_MANTISSA_BITS = 52
_EXPONENT_MASK = 0x7FF << _MANTISSA_BITS


class _VectorType(types.Type):
    pass


VECTOR_TYPE = _VectorType("fastperp.Lanes")
MASK_TYPE = _VectorType("fastperp.Mask")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, numba_type: _VectorType) -> None:
        super().__init__(manager, numba_type, DOUBLES if numba_type == VECTOR_TYPE else BITS)


def emit_shuffle(builder: Builder, first: Value, second: Value, order: Sequence[int]) -> Value:
    """Pick lanes from two vectors, which are numbered as one."""
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, LANE_COUNT)(list(order)))


def emit_broadcast(builder: Builder, value: Value) -> Value:
    """Repeat a scalar in every lane. A vector stays as it is."""
    if isinstance(value.type, ir.VectorType):
        return value
    undefined = ir.VectorType(value.type, LANE_COUNT)(ir.Undefined)
    vector = builder.insert_element(undefined, value, INT32(0))
    return emit_shuffle(builder, vector, vector, [0] * LANE_COUNT)


def emit_all(builder: Builder, condition: Value) -> Value:
    packed = builder.bitcast(emit_broadcast(builder, condition), ir.IntType(LANE_COUNT))
    return builder.icmp_unsigned("==", packed, packed.type(-1))


def emit_reduction(builder: Builder, vector: Value, combine: Emitter) -> Value:
    """Combine the lanes into one float, as a tree."""
    for step in (4, 2, 1):
        partner = emit_shuffle(builder, vector, vector, [lane ^ step for lane in range(LANE_COUNT)])
        vector = combine(builder, vector, partner)
    return builder.extract_element(vector, INT32(0))


def _make_llvm_call(name: str) -> Emitter:
    def emit(builder: Builder, *values: Value) -> Value:
        suffix = f"v{LANE_COUNT}f64" if values[0].type == DOUBLES else "f64"
        return call_llvm(builder, f"llvm.{name}.{suffix}", values[0].type, *values)

    return emit


def _make_lanewise_codegen(emit: Emitter) -> CodeGenerator:
    """Return a code generator that broadcasts all operands if the result is a vector."""

    def generate(
        context: TargetContext, builder: Builder, signature: Signature, values: Sequence[Value]
    ) -> Value:
        operands = []
        for numba_type, value in zip(signature.args, values, strict=True):
            if isinstance(numba_type, types.Number):
                value = context.cast(builder, value, numba_type, types.float64)
            if isinstance(signature.return_type, _VectorType):
                value = emit_broadcast(builder, value)
            operands.append(value)
        return emit(builder, *operands)

    return generate


def _register_unary(function: Callable[..., object], operand: NumbaType, emit: Emitter) -> None:
    def get_result_type(a: NumbaType) -> NumbaType | None:
        return operand if a == operand else None

    type_callable(function)(lambda _: get_result_type)
    lower_builtin(function, operand)(_make_lanewise_codegen(emit))


def _register_binary(
    function: Callable[..., object], operand: NumbaType, result: NumbaType, emit: Emitter
) -> None:
    def get_result_type(a: NumbaType, b: NumbaType) -> NumbaType | None:
        return result if operand in (a, b) else None

    type_callable(function)(lambda _: get_result_type)
    scalar = types.Number if operand == VECTOR_TYPE else types.Boolean
    for operand_types in (operand, operand), (operand, scalar), (scalar, operand):
        lower_builtin(function, *operand_types)(_make_lanewise_codegen(emit))


def _make_arithmetic(instruction: str) -> Emitter:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


def _make_comparison(symbol: str) -> Emitter:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _register_binary(
        getattr(operator, _name), VECTOR_TYPE, VECTOR_TYPE, _make_arithmetic(_instruction)
    )
    _register_binary(
        getattr(operator, f"i{_name}"), VECTOR_TYPE, VECTOR_TYPE, _make_arithmetic(_instruction)
    )
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _register_binary(getattr(operator, _name), VECTOR_TYPE, MASK_TYPE, _make_comparison(_symbol))
_register_binary(
    operator.ne, VECTOR_TYPE, MASK_TYPE, lambda builder, a, b: builder.fcmp_unordered("!=", a, b)
)
_register_binary(operator.and_, MASK_TYPE, MASK_TYPE, lambda builder, a, b: builder.and_(a, b))
_register_binary(operator.or_, MASK_TYPE, MASK_TYPE, lambda builder, a, b: builder.or_(a, b))
_register_unary(operator.neg, VECTOR_TYPE, lambda builder, a: builder.fneg(a))
_register_unary(abs, VECTOR_TYPE, _make_llvm_call("fabs"))


def _define_lanewise(emit: Emitter, *numba_types: NumbaType) -> IntrinsicDefinition:
    """Define an intrinsic that returns a vector if any argument is one, and otherwise a float."""
    result = (
        VECTOR_TYPE if VECTOR_TYPE in numba_types or MASK_TYPE in numba_types else types.float64
    )
    return result(*map(types.unliteral, numba_types)), _make_lanewise_codegen(emit)


def _make_min_max(symbol: str) -> Emitter:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


def _get_integer_type(value: Value) -> ir.Type:
    return INTEGERS if value.type == DOUBLES else INT64


@implement(primitives.logical_not)
def _define_logical_not(_: TargetContext, condition: NumbaType) -> IntrinsicDefinition:
    condition = types.unliteral(condition)
    return condition(condition), make_codegen(lambda builder, value: builder.not_(value))


@implement(primitives.select)
def _define_select(
    _: TargetContext, condition: NumbaType, a: NumbaType, b: NumbaType
) -> IntrinsicDefinition:
    """Define `a if condition else b`. For floats it is a branch, which is free if predicted."""

    def emit(builder: Builder, *values: Value) -> Value:
        chosen = builder.select(*values)
        if chosen.type != DOUBLES:
            branch_weights = builder.module.add_metadata(["branch_weights", INT32(1000), INT32(1)])
            chosen.set_metadata("prof", branch_weights)
        return chosen

    return _define_lanewise(emit, condition, a, b)


@implement(primitives.select_unpredictable)
def _define_select_unpredictable(
    _: TargetContext, condition: NumbaType, a: NumbaType, b: NumbaType
) -> IntrinsicDefinition:
    """Define `select` for a condition that cannot be predicted."""
    return _define_lanewise(lambda builder, *values: builder.select(*values), condition, a, b)


@implement(primitives.select_max)
def _define_select_max(_: TargetContext, a: NumbaType, b: NumbaType) -> IntrinsicDefinition:
    return _define_lanewise(_make_min_max(">"), a, b)


@implement(primitives.select_min)
def _define_select_min(_: TargetContext, a: NumbaType, b: NumbaType) -> IntrinsicDefinition:
    return _define_lanewise(_make_min_max("<"), a, b)


@implement(primitives.atan)
def _define_atan(_: TargetContext, a: NumbaType) -> IntrinsicDefinition:
    return _define_lanewise(_make_llvm_call("atan"), a)


@implement(primitives.sqrt)
def _define_sqrt(_: TargetContext, a: NumbaType) -> IntrinsicDefinition:
    return _define_lanewise(_make_llvm_call("sqrt"), a)


@implement(primitives.fma)
def _define_fma(_: TargetContext, a: NumbaType, b: NumbaType, c: NumbaType) -> IntrinsicDefinition:
    return _define_lanewise(_make_llvm_call("fma"), a, b, c)


@implement(primitives.invert_exponent)
def _define_invert_exponent(_: TargetContext, a: NumbaType) -> IntrinsicDefinition:
    def emit(builder: Builder, value: Value) -> Value:
        bits = _get_integer_type(value)
        exponent = builder.and_(builder.bitcast(value, bits), bits(_EXPONENT_MASK))
        return builder.bitcast(builder.sub(bits(0x7FE << _MANTISSA_BITS), exponent), value.type)

    return _define_lanewise(emit, a)


@implement(primitives.extract_exponent)
def _define_extract_exponent(_: TargetContext, a: NumbaType) -> IntrinsicDefinition:
    def emit(builder: Builder, value: Value) -> Value:
        # Placed in the low bits of 2**52, the biased exponent needs no conversion.
        bits = _get_integer_type(value)
        biased = builder.lshr(builder.bitcast(value, bits), bits(_MANTISSA_BITS))
        packed = builder.or_(biased, bits((1023 + _MANTISSA_BITS) << _MANTISSA_BITS))
        return builder.fsub(builder.bitcast(packed, value.type), value.type(2.0**52 + 1023))

    return _define_lanewise(emit, a)


@implement(primitives.make_power_of_two)
def _define_make_power_of_two(_: TargetContext, a: NumbaType) -> IntrinsicDefinition:
    def emit(builder: Builder, value: Value) -> Value:
        bits = _get_integer_type(value)
        biased = builder.bitcast(builder.fadd(value, value.type(2.0**52 + 1023)), bits)
        return builder.bitcast(builder.shl(biased, bits(_MANTISSA_BITS)), value.type)

    return _define_lanewise(emit, a)


@intrinsic
def broadcast_scalar(_: TargetContext, a: NumbaType) -> IntrinsicDefinition:
    """Return a vector with `a` in every lane."""
    return VECTOR_TYPE(types.unliteral(a)), _make_lanewise_codegen(lambda _, value: value)


@implement(primitives.broadcast_like)
def _define_broadcast_like(
    _: TargetContext, prototype: NumbaType, a: NumbaType
) -> IntrinsicDefinition:
    return _define_lanewise(lambda _builder, _prototype, value: value, prototype, a)


@intrinsic
def get_lane_count(_: TargetContext, prototype: NumbaType) -> IntrinsicDefinition:
    """Return the number of lanes of `prototype`, which is 1 for a float."""
    return types.int64(prototype), lambda *_: INT64(LANE_COUNT if prototype == VECTOR_TYPE else 1)


def _define_reduction(combine: Emitter, prototype: NumbaType) -> IntrinsicDefinition:
    def emit(builder: Builder, _prototype: Value, vector: Value) -> Value:
        return vector if prototype == VECTOR_TYPE else emit_reduction(builder, vector, combine)

    return prototype(prototype, VECTOR_TYPE), make_codegen(emit)


@intrinsic
def reduce_sum(_: TargetContext, prototype: NumbaType, a: NumbaType) -> IntrinsicDefinition:
    """Return the sum of the lanes of `a` if `prototype` is a float, and otherwise `a`."""
    return _define_reduction(ir.IRBuilder.fadd, prototype)


@intrinsic
def reduce_max(_: TargetContext, prototype: NumbaType, a: NumbaType) -> IntrinsicDefinition:
    """Act like `reduce_sum`, for the maximum."""
    return _define_reduction(_make_min_max(">"), prototype)


@implement(primitives.reduce_all)
def _define_reduce_all(_: TargetContext, condition: NumbaType) -> IntrinsicDefinition:
    return types.boolean(condition), make_codegen(emit_all)


@implement(primitives.reduce_any)
def _define_reduce_any(_: TargetContext, condition: NumbaType) -> IntrinsicDefinition:
    def emit(builder: Builder, value: Value) -> Value:
        return builder.not_(emit_all(builder, builder.not_(value)))

    return types.boolean(condition), make_codegen(emit)


@intrinsic
def extract_lane(_: TargetContext, a: NumbaType, index: NumbaType) -> IntrinsicDefinition:
    """Return one lane of a vector or of a mask."""
    result = types.boolean if a == MASK_TYPE else types.float64
    return result(a, types.int64), make_codegen(ir.IRBuilder.extract_element)


def _define_lane_mask(symbol: str) -> IntrinsicDefinition:
    def emit(builder: Builder, number: Value) -> Value:
        return builder.icmp_signed(
            symbol, INTEGERS(list(range(LANE_COUNT))), emit_broadcast(builder, number)
        )

    return MASK_TYPE(types.int64), make_codegen(emit)


@intrinsic
def make_prefix_mask(_: TargetContext, count: NumbaType) -> IntrinsicDefinition:
    """Return a mask that is True in the first `count` lanes."""
    return _define_lane_mask("<")


@intrinsic
def make_lane_mask(_: TargetContext, index: NumbaType) -> IntrinsicDefinition:
    """Return a mask that is True in lane `index`, if there is such a lane."""
    return _define_lane_mask("==")
