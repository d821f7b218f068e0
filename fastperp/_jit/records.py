"""Operations on whole records, which are NamedTuples, in compiled code."""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .._core import primitives
from .ir_builder import (
    Builder,
    IntrinsicDefinition,
    NumbaType,
    Signature,
    TargetContext,
    Value,
    implement,
)
from .simd import VECTOR_TYPE, emit_broadcast, emit_reduction


def _define_fieldwise(
    result: NumbaType, arguments: Sequence[NumbaType], emit: Callable[..., Value]
) -> IntrinsicDefinition:
    """Define an intrinsic that builds each field from the same field of its record arguments."""

    def generate(
        context: TargetContext, builder: Builder, _: Signature, values: Sequence[Value]
    ) -> Value:
        fields = []
        for position in range(len(result)):
            operands = [
                builder.extract_value(value, position)
                if isinstance(numba_type, types.BaseTuple)
                else value
                for numba_type, value in zip(arguments, values, strict=True)
            ]
            fields.append(emit(builder, *operands))
        return context.make_tuple(builder, result, fields)

    return result(*arguments), generate


def _make_uniform_record_type(numba_type: NumbaType, record: NumbaType) -> NumbaType:
    return types.NamedUniTuple(numba_type, len(record), record.instance_class)


@implement(primitives.replace_field, prefer_literal=True)
def _define_replace_field(
    _: TargetContext, record: NumbaType, name: NumbaType, value: NumbaType
) -> IntrinsicDefinition:
    position = record.fields.index(name.literal_value)

    def generate(
        _metadata: TargetContext, builder: Builder, _: Signature, values: Sequence[Value]
    ) -> Value:
        return builder.insert_value(values[0], values[2], position)

    return record(record, name, record[position]), generate


@intrinsic
def select_fields(
    _: TargetContext, condition: NumbaType, a: NumbaType, b: NumbaType
) -> IntrinsicDefinition:
    """Apply `select` to every field of two records of one type."""
    return _define_fieldwise(a, (types.unliteral(condition), a, a), ir.IRBuilder.select)


@intrinsic
def add_fields(_: TargetContext, a: NumbaType, b: NumbaType) -> IntrinsicDefinition:
    """Return the sum of two records, field by field."""
    return _define_fieldwise(a, (a, a), ir.IRBuilder.fadd)


@implement(primitives.scale_fields)
def _define_scale_fields(
    _: TargetContext, record: NumbaType, factor: NumbaType
) -> IntrinsicDefinition:
    return _define_fieldwise(record, (record, factor), ir.IRBuilder.fmul)


@implement(primitives.broadcast_fields_like)
def _define_broadcast_fields_like(
    _: TargetContext, prototype: NumbaType, record: NumbaType
) -> IntrinsicDefinition:
    def emit(builder: Builder, _prototype: Value, field: Value) -> Value:
        return emit_broadcast(builder, field) if prototype == VECTOR_TYPE else field

    return _define_fieldwise(
        _make_uniform_record_type(prototype, record), (prototype, record), emit
    )


@intrinsic
def reduce_sum_fields(
    _: TargetContext, prototype: NumbaType, record: NumbaType
) -> IntrinsicDefinition:
    """Apply `reduce_sum` to every field."""

    def emit(builder: Builder, _prototype: Value, field: Value) -> Value:
        return (
            field if prototype == VECTOR_TYPE else emit_reduction(builder, field, ir.IRBuilder.fadd)
        )

    return _define_fieldwise(
        _make_uniform_record_type(prototype, record), (prototype, record), emit
    )
