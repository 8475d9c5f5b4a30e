"""Vectors of float32 as numba types, so that SIMD does not depend on auto-vectorisation.

Arithmetic on them is LLVM's own vector arithmetic, which each processor splits into registers of its size.
Every lane goes through the same instructions, so results do not depend on how a grid is partitioned.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

CACHE_LINE = 16  # in float32


def allocate_aligned(size: int) -> np.ndarray:
    """Return float32 zeros that start on a cache line, so that no aligned vector spans two."""
    memory = np.zeros(size + CACHE_LINE, np.float32)
    return memory[-memory.ctypes.data // 4 % CACHE_LINE :][:size]


class Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"float32x{width}")


def _make_vector_type(width: int, element: Any = None) -> ir.VectorType:
    return ir.VectorType(element or ir.FloatType(), width)


register_model(Lanes)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _make_vector_type(numba_type.width))
)


def _emit_pointer(context: Any, builder: Any, numba_type: Any, arguments: Any, vector: Any) -> Any:
    """Emit a pointer to `vector` at the array and index that are an intrinsic's first two `arguments`."""
    array, index = arguments[:2]
    first = builder.gep(context.make_array(numba_type)(context, builder, array).data, [index])
    return builder.bitcast(first, vector.as_pointer())


def _emit_load(context: Any, builder: Any, source: Any, arguments: Any, width: int) -> Any:
    if source == types.float32:
        first = builder.insert_element(_make_vector_type(width)(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _make_vector_type(width, ir.IntType(32))(None))
    stored = _make_vector_type(width, context.get_data_type(source.dtype))
    values = builder.load(_emit_pointer(context, builder, source, arguments, stored), align=1, typ=stored)
    return values if source.dtype == types.float32 else builder.uitofp(values, _make_vector_type(width))


@intrinsic
def load(typing: Any, source: Any, index: Any, lanes: Any) -> Any:
    """`source[index : index + len(lanes)]` of a flat float32 or uint8 array, or a float32 in every lane. Unchecked.

    `lanes` is any tuple: its length is known when the code is compiled, which a number's value is not.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_load(context, builder, source, arguments, len(lanes))

    return Lanes(len(lanes))(source, types.intp, lanes), generate


@intrinsic
def load_each(typing: Any, sources: Any, index: Any, lanes: Any) -> Any:
    """`load` from each item of the tuple `sources`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            _emit_load(context, builder, source, (builder.extract_value(arguments[0], item), arguments[1]), len(lanes))
            for item, source in enumerate(sources)
        ]
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.UniTuple(Lanes(len(lanes)), len(sources))(sources, types.intp, lanes), generate


@intrinsic
def gather(typing: Any, source: Any, indices: Any, index: Any, lanes: Any) -> Any:
    """`source[indices[index : index + len(lanes)]]`, for float32 and int32 arrays. Unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = context.make_array(source)(context, builder, arguments[0]).data
        index_data = context.make_array(indices)(context, builder, arguments[1]).data
        result = _make_vector_type(len(lanes))(None)
        for lane in range(len(lanes)):
            source_index = builder.load(builder.gep(index_data, [builder.add(arguments[2], arguments[2].type(lane))]))
            result = builder.insert_element(
                result, builder.load(builder.gep(values, [source_index])), ir.IntType(32)(lane)
            )
        return result

    return Lanes(len(lanes))(source, indices, types.intp, lanes), generate


@intrinsic
def store(typing: Any, target: Any, index: Any, values: Any) -> Any:
    """Write `values` to `target` from `index` on. Unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _emit_pointer(context, builder, target, arguments, arguments[2].type), align=1)

    return types.void(target, types.intp, values), generate


@intrinsic
def zero_where_small(typing: Any, values: Any, magnitude: Any, limit: Any) -> Any:
    """Return `values`, with zero in the lanes where `magnitude` is below `limit`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[1:]), arguments[0].type(None), arguments[0])

    return values(values, magnitude, limit), generate


@intrinsic
def exceeds_limit(typing: Any, values: Any, limit: Any) -> Any:
    """Return whether the magnitude of `values` is above `limit` in any lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        squares = (builder.fmul(vector, vector) for vector in arguments)
        bits = builder.bitcast(builder.fcmp_ordered(">", *squares), ir.IntType(values.width))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(values, limit), generate


@intrinsic
def call_function(typing: Any, function: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Call the C function at the address `function` with four addresses. Unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, *addresses = arguments
        function_type = ir.FunctionType(ir.VoidType(), [own.type for own in addresses])
        builder.call(builder.inttoptr(address, function_type.as_pointer()), addresses)

    return types.void(*[types.intp] * 5), generate


def _define_operator(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return left(left, right), generate

    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Lanes) and a == b else None)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
