"""A Numba value of sixteen floats, which LLVM maps to AVX-512, AVX2 or NEON registers.

Explicit vectors keep sizes out of the compiled code: one cached kernel serves every model.
`+ - * /` work between vectors, and between a vector and a number.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

from lfrt.kernels.jit import inlined

LANES = 16
FLOAT_BYTES = 4
Floats: TypeAlias = NDArray[np.float32]
Table: TypeAlias = NDArray[np.int64]  # of sizes, indices or addresses
Vector: TypeAlias = Any

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_INT, LANES)


def whole_vectors(size: int) -> int:
    return size + -size % LANES


def aligned_zeros(shape: tuple[int, ...]) -> Floats:
    """An array that starts on a cache line. NumPy's do not, and then every vector straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + LANES, np.float32)
    start = -(spare.ctypes.data // spare.itemsize) % LANES
    return spare[start : start + size].reshape(shape)


def aligned_copy(array: NDArray[Any]) -> Floats:
    copy = aligned_zeros(array.shape)
    copy[...] = array
    return copy


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


register_model(_VectorType)(_VectorModel)
_vector = _VectorType()


def _shuffle(builder: Any, value: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(_INT, len(lanes)), lanes))


def vector_of(builder: Any, number: Any) -> Any:
    return _shuffle(builder, builder.insert_element(_FLOATS(ir.Undefined), number, _INT(0)), [0] * LANES)


def _as_vector(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    return (
        value if value_type == _vector else vector_of(builder, context.cast(builder, value, value_type, types.float32))
    )


def element_address(context: Any, builder: Any, array_type: Any, array: Any, index: list[Any]) -> Any:
    return cgutils.get_item_pointer(
        context, builder, array_type, context.make_array(array_type)(context, builder, array), index
    )


def vector_address(context: Any, builder: Any, array_type: Any, array: Any, index: list[Any]) -> Any:
    return builder.bitcast(element_address(context, builder, array_type, array, index), _FLOATS.as_pointer())


def vector_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, _FLOATS.as_pointer())


def _floats_at(_: Any, address: Any, shape: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sizes, strides = cgutils.unpack_tuple(builder, arguments[1]), [arguments[0].type(FLOAT_BYTES)]
        for size in reversed(sizes[1:]):
            strides.insert(0, builder.mul(strides[0], size))
        array = context.make_array(signature.return_type)(context, builder)
        data = builder.inttoptr(arguments[0], array.data.type)
        return populate_array(array, data, sizes, strides, FLOAT_BYTES, meminfo=None)._getvalue()

    return types.Array(types.float32, len(shape), "C")(types.intp, types.UniTuple(types.intp, len(shape))), emit


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    parts = zip(cgutils.unpack_tuple(builder, arguments[1]), signature.args[1], strict=True)
    index = [context.cast(builder, value, value_type, types.intp) for value, value_type in parts]
    return vector_address(context, builder, signature.args[0], arguments[0], index)


def _is_float_rows(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C")


def _load(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return (_vector(array, index), emit) if _is_float_rows(array) else None


def _store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _as_vector(context, builder, arguments[2], value)
        builder.store(vector, _address(context, builder, signature, arguments), align=4)

    return (types.void(array, index, value), emit) if _is_float_rows(array) else None


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        read, keep_in_every_cache, data = _INT(0), _INT(3), _INT(1)
        builder.call(function, [address, read, keep_in_every_cache, data])

    return types.void(array, index), emit


def _total(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        partial = arguments[0]
        while (half := partial.type.count // 2) > 0:
            low, high = (_shuffle(builder, partial, list(range(at, at + half))) for at in (0, half))
            partial = builder.fadd(low, high)
        return builder.extract_element(partial, _INT(0))

    return types.float32(value), emit


def _transpose(_: Any, source: Any, source_pitch: Any, target: Any, target_pitch: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sources, targets = (
            [vector_at(builder, builder.add(first, builder.mul(pitch, pitch.type(row)))) for row in range(LANES)]
            for first, pitch in (arguments[:2], arguments[2:])
        )
        rows, half = [builder.load(place, align=4) for place in sources], LANES // 2
        zips = [_INTS([first + lane // 2 + lane % 2 * LANES for lane in range(LANES)]) for first in (0, half)]
        for _ in range(half.bit_length()):
            rows = [builder.shuffle_vector(rows[row], rows[row + half], lanes) for row in range(half) for lanes in zips]
        for row, place in zip(rows, targets, strict=True):
            builder.store(row, place, align=4)

    return types.void(*[types.intp] * 4), emit


def _splat(_: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, arguments[0], number)

    return _vector(number), emit


def _lane_wise(instruction: Callable[[Any, Any, Any], Any]) -> Callable[[Vector, Vector], Vector]:
    def typed(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = zip(arguments, signature.args, strict=True)
            return instruction(builder, *(_as_vector(context, builder, *operand) for operand in operands))

        return _vector(left, right), emit

    return intrinsic(typed)  # type: ignore[no-any-return]


def _define_operator(symbols: tuple[Any, ...], opcode: str) -> None:
    apply = _lane_wise(lambda builder, left, right: getattr(builder, opcode)(left, right, flags=["contract"]))
    for symbol in symbols:
        overload(symbol, jit_options={"forceinline": True})(
            lambda left, right: (lambda left, right: apply(left, right)) if _vector in (left, right) else None
        )


def _add_to_exponent(builder: Any, value: Any, low_bits: Any) -> Any:
    exponent = builder.shl(builder.bitcast(low_bits, _INTS), _INTS([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTS), exponent), _FLOATS)


def _bound(comparison: str) -> Callable[[Vector, Vector], Vector]:
    return _lane_wise(
        lambda builder, value, bound: builder.select(builder.fcmp_ordered(comparison, value, bound), bound, value)
    )


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub,), "fsub")
_define_operator((operator.mul,), "fmul")
_define_operator((operator.truediv,), "fdiv")

load = intrinsic(_load)  # load(array, index): sixteen floats from there on, with no bounds check
store = intrinsic(_store)  # store(array, index, value)
prefetch = intrinsic(_prefetch)  # prefetch(array, index)
total = intrinsic(_total)  # the sum of the lanes
transpose = intrinsic(_transpose)  # transpose(address, pitch, address, pitch): sixteen vectors, in bytes
floats_at = intrinsic(_floats_at)  # floats_at(address, shape): for kernels that take any number of buffers
splat = intrinsic(_splat)  # a number in every lane
at_least = _bound("<")  # (value, bound); a NaN value stays NaN
at_most = _bound(">")
add_to_exponent = _lane_wise(_add_to_exponent)  # value * 2^k, with k in the second float's low bits


@inlined
def address_of(array: Floats) -> int:
    return int(np.intp(array.ctypes.data))


@inlined
def copy_floats(source: int, target: int, count: int) -> None:
    """Between addresses, touching nothing past the end."""
    origin, copy = floats_at(source, (count,)), floats_at(target, (count,))
    if count >= LANES:
        for index in range(0, count - LANES, LANES):
            store(copy, (index,), load(origin, (index,)))
        store(copy, (count - LANES,), load(origin, (count - LANES,)))
    else:
        for index in range(LANES):  # a fixed bound, so that this unrolls
            if index == count:
                break
            copy[index] = origin[index]
