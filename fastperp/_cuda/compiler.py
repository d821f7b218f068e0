"""Compiling `_core` and the threads' logic with numba-cuda-mlir."""

import functools
import math
from collections.abc import Callable
from types import FunctionType

from numba_cuda_mlir import cuda, extending, types
from numba_cuda_mlir._mlir import ir
from numba_cuda_mlir._mlir.dialects import arith, llvm, scf
from numba_cuda_mlir._mlir.extras import types as mlir_types
from numba_cuda_mlir.compiler import compile_cubin
from numba_cuda_mlir.cuda import libdevice
from numba_cuda_mlir.numba_cuda.typing.typeof import typeof

from .._core import primitives
from .._core.decorators import PORTABLE_FUNCTIONS
from .._core.fields import DerivedFields, NormalFields
from .._core.line import Line, VarianceCorrection
from .._core.points import PointVector
from .._core.reference import SecantEndpoints
from .._core.solve import Solution
from .._core.state import State
from .._core.sums import ShiftedSums
from .._optional import ThirdParty
from . import memory
from .accumulate import Offsets, Variant

BLOCK_SIZE = 128
KERNEL_NAME = "kernel"
_MAX_REGISTERS = 128
_GLOBAL_ADDRESS_SPACE = 1
_EXPONENT_MASK = 0x7FF << 52
_INVERSE_BIAS = 2046 << 52  # minus the exponent bits of a value, the bits of 2**-exponent
_RECORD_CLASSES = (
    *(State, ShiftedSums, PointVector, SecantEndpoints, Solution, Line, VarianceCorrection),
    *(DerivedFields, NormalFields, Offsets, Variant),
)


def _make_pointer(address: ThirdParty) -> ThirdParty:
    return llvm.inttoptr(llvm.PointerType.get(_GLOBAL_ADDRESS_SPACE), address)


def _register_load(
    load: Callable[[int], object], loaded_type: Callable[[], ThirdParty], result_type: ThirdParty
) -> None:
    extending.type_callable(load)(lambda _: lambda address: result_type)

    @extending.lower_builtin(load, types.Integer)
    def lower(builder: ThirdParty, target: ThirdParty, arguments: ThirdParty, _: object) -> None:
        pointer = _make_pointer(builder.load_var(arguments[0]))
        builder.store_var(target, llvm.load(loaded_type(), pointer))


def _lower_store(builder: ThirdParty, target: ThirdParty, arguments: ThirdParty, _: object) -> None:
    address, value = builder.load_vars(arguments)
    llvm.store(value, _make_pointer(address))


def _lower_store_selected(
    builder: ThirdParty, target: ThirdParty, arguments: ThirdParty, _: object
) -> None:
    """Unroll the loop of `store_selected`, since the compiler cannot iterate over a tuple."""
    address, row_stride, mask, values = builder.load_vars(arguments)
    zero = arith.constant(mlir_types.i64(), 0)
    for bit, value in enumerate(values):
        selected = arith.andi(mask, arith.constant(mlir_types.i64(), 1 << bit))
        is_selected = arith.cmpi(arith.CmpIPredicate.ne, selected, zero)
        with ir.InsertionPoint(scf.IfOp(is_selected).then_block):
            llvm.store(value, _make_pointer(address))
            scf.YieldOp([])
        address = arith.addi(address, arith.select(is_selected, row_stride, zero))
    builder.store_var(target, address)


def _lower_replace(
    builder: ThirdParty, target: ThirdParty, arguments: ThirdParty, _: object
) -> None:
    record_type, name_type = (builder.get_numba_type(value.name) for value in arguments[:2])
    values = list(builder.load_var(arguments[0]))
    values[record_type.fields.index(name_type.literal_value)] = builder.load_var(arguments[2])
    builder.store_var(target, tuple(values))


def _register_constructor(record_class: ThirdParty) -> None:
    """Add the lowering of a NamedTuple's constructor, which numba-cuda-mlir lacks."""

    @extending.lower_builtin(record_class, types.VarArg(types.Any))
    def lower(
        builder: ThirdParty, target: ThirdParty, arguments: ThirdParty, keywords: ThirdParty
    ) -> None:
        variables = dict(zip(record_class._fields, arguments, strict=False)) | dict(keywords)
        builder.store_var(
            target, tuple(builder.load_var(variables[name]) for name in record_class._fields)
        )


_IMPLEMENTATIONS: dict[ThirdParty, ThirdParty] = {
    primitives.select: lambda condition, a, b: a if condition else b,
    primitives.select_unpredictable: primitives.select_unpredictable,
    primitives.select_max: primitives.select_max,
    primitives.select_min: primitives.select_min,
    primitives.logical_not: lambda condition: not condition,
    primitives.reduce_all: lambda condition: condition,
    primitives.reduce_any: lambda condition: condition,
    primitives.sqrt: lambda value: math.sqrt(value),
    primitives.atan: lambda value: math.atan(value),
    primitives.fma: lambda a, b, c: cuda.fma(a, b, c),
    primitives.invert_exponent: lambda value: libdevice.longlong_as_double(
        _INVERSE_BIAS - (libdevice.double_as_longlong(value) & _EXPONENT_MASK)
    ),
    primitives.broadcast_like: lambda prototype, value: types.float64(value),
    primitives.broadcast_fields_like: lambda prototype, record: record,
}


@functools.cache
def _get_device_function(function: ThirdParty) -> ThirdParty:
    """Return a device function with the code of `function`, whose callees are device functions.

    Registering `function` as an overload would compile it again at every call site.
    """
    source: ThirdParty = _IMPLEMENTATIONS.get(function, function)
    scope = dict(source.__globals__)
    for name in scope.keys() & source.__code__.co_names:
        callee = scope[name]
        if isinstance(callee, FunctionType) and (
            callee in PORTABLE_FUNCTIONS or callee in _IMPLEMENTATIONS
        ):
            scope[name] = _get_device_function(callee)
    return cuda.jit(device=True)(FunctionType(source.__code__, scope))


@functools.cache
def _register_lowerings() -> None:
    for record_class in _RECORD_CLASSES:
        _register_constructor(record_class)
    _register_load(memory.load_float32, mlir_types.f32, types.float32)
    _register_load(memory.load_float64, mlir_types.f64, types.float64)
    _register_load(memory.load_int64, mlir_types.i64, types.int64)
    _register_load(memory.load_byte, mlir_types.i8, types.int8)
    extending.type_callable(memory.store_float64)(lambda _: lambda address, value: types.none)
    extending.lower_builtin(memory.store_float64, types.Integer, types.float64)(_lower_store)
    extending.type_callable(memory.store_selected)(
        lambda _: lambda address, row_stride, mask, values: types.int64
    )
    extending.lower_builtin(memory.store_selected, types.VarArg(types.Any))(_lower_store_selected)
    extending.type_callable(primitives.replace_field)(
        lambda _: (
            lambda record, name, value: record if isinstance(name, types.StringLiteral) else None
        )
    )
    extending.lower_builtin(
        primitives.replace_field, types.BaseTuple, types.StringLiteral, types.Any
    )(_lower_replace)
    extending.refresh_registries()


def compile_kernel(
    run_thread: Callable[..., None], variant: Variant, job: object, capability: tuple[int, ...]
) -> bytes:
    """Return the cubin of a kernel whose parameters are a thread count and the scalars of `job`."""
    _register_lowerings()
    device_function = _get_device_function(run_thread)
    x_size, y_size, w_size, weighting, has_where, omits_nan, row_mask = variant

    def kernel(thread_count: int, job: tuple[object, ...]) -> None:
        thread = types.int64(cuda.blockIdx.x) * BLOCK_SIZE + cuda.threadIdx.x
        if thread < thread_count:
            constants = Variant(x_size, y_size, w_size, weighting, has_where, omits_nan, row_mask)
            device_function(thread, job, constants)

    return compile_cubin(
        kernel,
        types.void(types.int64, typeof(job)),
        cc=capability,
        abi_info={"abi_name": KERNEL_NAME},
        max_registers=_MAX_REGISTERS,
        annotations_as_signatures=False,
    )
