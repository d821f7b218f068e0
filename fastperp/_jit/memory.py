"""Reading and writing `Float64x8`, floats and records by address, with no bounds checks."""

from collections.abc import Sequence
from typing import Protocol

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .ir_builder import (
    DOUBLE,
    INT32,
    INT64,
    Builder,
    IntrinsicDefinition,
    NumbaType,
    Signature,
    TargetContext,
    Value,
    call_llvm,
    emit_pointer_cast,
    make_codegen,
)
from .simd import DOUBLES, LANE_COUNT, MASK_TYPE, VECTOR_TYPE, emit_all, emit_shuffle

FLOAT64_BYTES = 8
FLOAT32_BYTES = 4
VECTOR_BYTES = FLOAT64_BYTES * LANE_COUNT

type Address = int  # of a byte; 0 stands for none

_INT = types.int64
_BYTE = ir.IntType(8)
_FLOAT32_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)


class Float64Pointer(Protocol):
    """What `cast_float64_pointer` gives."""

    def __getitem__(self, index: int) -> float: ...
    def __setitem__(self, index: int, value: float) -> None: ...


class Int64Pointer(Protocol):
    """What `cast_int64_pointer` gives."""

    def __getitem__(self, index: int) -> int: ...
    def __setitem__(self, index: int, value: int) -> None: ...


def _emit_load(
    builder: Builder, address: Value, numba_type: ir.Type, mask: Value | None = None
) -> Value:
    if mask is None or not isinstance(mask.type, ir.VectorType) or numba_type != DOUBLES:
        return builder.load(emit_pointer_cast(builder, address, numba_type), align=1)
    arguments = emit_pointer_cast(builder, address, _BYTE), mask, DOUBLES(None)
    return call_llvm(builder, f"llvm.masked.load.v{LANE_COUNT}f64.p0", DOUBLES, *arguments)


def _emit_store(builder: Builder, address: Value, value: Value) -> None:
    builder.store(value, emit_pointer_cast(builder, address, value.type), align=1)


def _emit_masked_stores(
    builder: Builder, stores: Sequence[tuple[Value, Value]], mask: Value
) -> None:
    """Write values at their addresses. Without AVX-512 a masked store is slow, so avoid it."""
    with builder.if_else(emit_all(builder, mask), likely=True) as (all_lanes, some_lanes):
        with all_lanes:
            for address, value in stores:
                _emit_store(builder, address, value)
        with some_lanes:
            for address, value in stores:
                if value.type == DOUBLES:
                    arguments = value, emit_pointer_cast(builder, address, _BYTE), mask
                    name = f"llvm.masked.store.v{LANE_COUNT}f64.p0"
                    call_llvm(builder, name, ir.VoidType(), *arguments)


def _emit_row_address(builder: Builder, start: Value, row_stride: Value, row_index: int) -> Value:
    return builder.add(start, builder.mul(row_stride, INT64(row_index)))


def _emit_float32_load(builder: Builder, address: Value) -> Value:
    return builder.fpext(_emit_load(builder, address, _FLOAT32_VECTOR), DOUBLES)


@intrinsic
def cast_float64_pointer(_: TargetContext, address: NumbaType) -> IntrinsicDefinition:
    """Return a pointer to the float64 values at `address`."""
    generate = make_codegen(lambda builder, value: emit_pointer_cast(builder, value, DOUBLE))
    return types.CPointer(types.float64)(_INT), generate


@intrinsic
def cast_int64_pointer(_: TargetContext, address: NumbaType) -> IntrinsicDefinition:
    """Return a pointer to the int64 values at `address`."""
    generate = make_codegen(lambda builder, value: emit_pointer_cast(builder, value, INT64))
    return types.CPointer(_INT)(_INT), generate


@intrinsic
def get_address(_: TargetContext, array: NumbaType) -> IntrinsicDefinition:
    def generate(
        context: TargetContext, builder: Builder, _: Signature, values: Sequence[Value]
    ) -> Value:
        return builder.ptrtoint(context.make_array(array)(context, builder, values[0]).data, INT64)

    return _INT(array), generate


@intrinsic(prefer_literal=True)
def allocate_on_stack(_: TargetContext, count: NumbaType) -> IntrinsicDefinition:
    """Return the address of a constant number of floats in the caller's stack frame."""

    def emit(builder: Builder, _count: Value) -> Value:
        return builder.ptrtoint(cgutils.alloca_once(builder, DOUBLE, count.literal_value), INT64)

    return _INT(count), make_codegen(emit)


@intrinsic
def load(_: TargetContext, prototype: NumbaType, address: NumbaType) -> IntrinsicDefinition:
    """Load a float or a vector from `address`, according to the type of `prototype`."""
    return prototype(prototype, _INT), make_codegen(
        lambda builder, prototype_value, address_value: _emit_load(
            builder, address_value, prototype_value.type
        )
    )


@intrinsic
def load_float32(_: TargetContext, address: NumbaType) -> IntrinsicDefinition:
    """Load eight float32 values as a vector of float64."""
    return VECTOR_TYPE(_INT), make_codegen(_emit_float32_load)


@intrinsic
def load_masked(
    _: TargetContext, prototype: NumbaType, address: NumbaType, mask: NumbaType
) -> IntrinsicDefinition:
    """Apply `load` only to the lanes in `mask`. The others are 0."""
    generate = make_codegen(
        lambda builder, prototype_value, address_value, where: _emit_load(
            builder, address_value, prototype_value.type, where
        )
    )
    return prototype(prototype, _INT, types.unliteral(mask)), generate


@intrinsic
def store(_: TargetContext, address: NumbaType, value: NumbaType) -> IntrinsicDefinition:
    return types.void(_INT, value), make_codegen(_emit_store)


@intrinsic
def store_masked(
    _: TargetContext, address: NumbaType, value: NumbaType, mask: NumbaType
) -> IntrinsicDefinition:
    """Write only the lanes in `mask`."""
    generate = make_codegen(
        lambda builder, address_value, stored_value, where: _emit_masked_stores(
            builder, [(address_value, stored_value)], where
        )
    )
    return types.void(_INT, value, types.unliteral(mask)), generate


@intrinsic
def load_record(
    _: TargetContext,
    prototype: NumbaType,
    address: NumbaType,
    row_stride: NumbaType,
    mask: NumbaType,
) -> IntrinsicDefinition:
    """Load a record of the type of `prototype`, whose fields lie `row_stride` bytes apart."""

    def generate(
        context: TargetContext, builder: Builder, _: Signature, values: Sequence[Value]
    ) -> Value:
        numba_type = context.get_value_type(prototype.dtype)
        pointers = [
            _emit_row_address(builder, values[1], values[2], row_index)
            for row_index in range(len(prototype))
        ]
        fields = [_emit_load(builder, pointer, numba_type, values[3]) for pointer in pointers]
        return context.make_tuple(builder, prototype, fields)

    return prototype(prototype, _INT, _INT, types.unliteral(mask)), generate


@intrinsic
def store_record(
    _: TargetContext, address: NumbaType, row_stride: NumbaType, record: NumbaType, mask: NumbaType
) -> IntrinsicDefinition:
    """Write the fields of a record or a tuple, `row_stride` bytes apart.

    A mask of True writes all.
    """

    def emit(builder: Builder, start: Value, step: Value, fields: Value, where: Value) -> None:
        stores = [
            (
                _emit_row_address(builder, start, step, row_index),
                builder.extract_value(fields, row_index),
            )
            for row_index in range(len(record))
        ]
        if mask == MASK_TYPE:
            _emit_masked_stores(builder, stores, where)
        else:
            for pointer, field in stores:
                _emit_store(builder, pointer, field)

    return types.void(_INT, _INT, record, types.unliteral(mask)), make_codegen(emit)


def _emit_transpose(builder: Builder, vectors: Sequence[Value]) -> list[Value]:
    rows = list(vectors)
    for span in (1, 2, 4):  # exchange the off-diagonal blocks of this size
        low = [k - span + LANE_COUNT if k & span else k for k in range(LANE_COUNT)]
        high = [k + LANE_COUNT if k & span else k + span for k in range(LANE_COUNT)]
        for k in range(LANE_COUNT):
            if not k & span:
                pair = rows[k], rows[k + span]
                rows[k] = emit_shuffle(builder, *pair, low)
                rows[k + span] = emit_shuffle(builder, *pair, high)
    return rows


@intrinsic
def transpose(_: TargetContext, rows: NumbaType) -> IntrinsicDefinition:
    """Transpose a tuple of eight vectors: lane i of vector j becomes lane j of vector i."""

    def generate(
        context: TargetContext, builder: Builder, _: Signature, values: Sequence[Value]
    ) -> Value:
        vectors = _emit_transpose(builder, cgutils.unpack_tuple(builder, values[0]))
        return context.make_tuple(builder, rows, vectors)

    return rows(rows), generate


@intrinsic
def gather_rows(_: TargetContext, base: NumbaType, offsets: NumbaType) -> IntrinsicDefinition:
    """Load eight vectors, each from `base` plus one of eight int64 byte offsets at `offsets`."""
    result = types.UniTuple(VECTOR_TYPE, LANE_COUNT)

    def generate(
        context: TargetContext, builder: Builder, _: Signature, values: Sequence[Value]
    ) -> Value:
        rows = []
        for lane in range(LANE_COUNT):
            pointer = _emit_row_address(builder, values[1], INT64(FLOAT64_BYTES), lane)
            address = builder.add(values[0], _emit_load(builder, pointer, INT64))
            rows.append(_emit_load(builder, address, DOUBLES))
        return context.make_tuple(builder, result, rows)

    return result(_INT, _INT), generate


def _define_transpose(is_float32: bool) -> IntrinsicDefinition:
    def emit(
        builder: Builder, source: Value, source_stride: Value, target: Value, target_stride: Value
    ) -> None:
        pointers = [
            _emit_row_address(builder, source, source_stride, row_index)
            for row_index in range(LANE_COUNT)
        ]
        rows = [
            _emit_float32_load(builder, pointer)
            if is_float32
            else _emit_load(builder, pointer, DOUBLES)
            for pointer in pointers
        ]
        for row_index, row in enumerate(_emit_transpose(builder, rows)):
            _emit_store(builder, _emit_row_address(builder, target, target_stride, row_index), row)

    return types.void(_INT, _INT, _INT, _INT), make_codegen(emit)


@intrinsic
def transpose_block(
    _: TargetContext, source: NumbaType, source_step: NumbaType, target: NumbaType, step: NumbaType
) -> IntrinsicDefinition:
    """Copy eight vectors, `source_step` bytes apart, through `transpose`."""
    return _define_transpose(is_float32=False)


@intrinsic
def transpose_float32_block(
    _: TargetContext, source: NumbaType, source_step: NumbaType, target: NumbaType, step: NumbaType
) -> IntrinsicDefinition:
    """Act like `transpose_block`, for float32 values."""
    return _define_transpose(is_float32=True)


@intrinsic
def prefetch(_: TargetContext, address: NumbaType) -> IntrinsicDefinition:
    """Ask for the line at `address`, which need not be valid, to be put in the cache."""

    def emit(builder: Builder, address_value: Value) -> None:
        for_reading, high_locality, of_data = INT32(0), INT32(3), INT32(1)
        arguments = (
            emit_pointer_cast(builder, address_value, _BYTE),
            for_reading,
            high_locality,
            of_data,
        )
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), *arguments)

    return types.void(_INT), make_codegen(emit)


@intrinsic(prefer_literal=True)
def load_scalar(
    _: TargetContext, address: NumbaType, offset: NumbaType, name: NumbaType, swapped: NumbaType
) -> IntrinsicDefinition:
    """Load the number at `address + offset`, of the numba type that a literal names.

    If the literal `swapped` is true, its bytes are in the other order.
    """
    result = getattr(types, name.literal_value)
    bits = ir.IntType(result.bitwidth)

    def generate(
        context: TargetContext, builder: Builder, _: Signature, values: Sequence[Value]
    ) -> Value:
        start = emit_pointer_cast(builder, values[0], ir.IntType(8))
        pointer = builder.gep(start, [values[1]], inbounds=True)  # unlike a sum, this vectorises
        raw = builder.load(builder.bitcast(pointer, bits.as_pointer()), align=1)
        if swapped.literal_value:
            raw = call_llvm(builder, f"llvm.bswap.{bits}", bits, raw)
        return builder.bitcast(raw, context.get_value_type(result))

    return result(_INT, _INT, name, swapped), generate


@intrinsic
def call_address(
    _: TargetContext, function: NumbaType, arguments: NumbaType
) -> IntrinsicDefinition:
    """Call the machine code at an address, which takes a tuple's integers and returns one."""

    def emit(builder: Builder, address_value: Value, packed: Value) -> Value:
        numba_type = ir.FunctionType(INT64, [INT64] * len(arguments))
        return builder.call(
            emit_pointer_cast(builder, address_value, numba_type),
            cgutils.unpack_tuple(builder, packed),
        )

    return _INT(_INT, types.UniTuple(_INT, len(arguments))), make_codegen(emit)


@intrinsic
def add_atomic(_: TargetContext, address: NumbaType, increment: NumbaType) -> IntrinsicDefinition:
    """Add to the int64 at `address` atomically, and return its previous value."""

    def emit(builder: Builder, address_value: Value, value: Value) -> Value:
        pointer = emit_pointer_cast(builder, address_value, INT64)
        return builder.atomic_rmw("add", pointer, value, "monotonic")

    return _INT(_INT, _INT), make_codegen(emit)
