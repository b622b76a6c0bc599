"""Trying a set on a vector of bin codes at once, which Numba's loops cannot be made to do."""

from typing import Any

import numba
from llvmlite import ir

from gpuboost.cpu.jit import intrinsic_of

VECTOR_BYTES = 32  # as many as a set has

_BYTE, _LANE = ir.IntType(8), ir.IntType(32)
_VECTOR = ir.VectorType(_BYTE, VECTOR_BYTES)


def _look_up(builder: Any, table: Any, indices: Any) -> Any:
    """`table[indices]`, in the form that LLVM turns into byte shuffles."""
    found = _VECTOR(ir.Undefined)
    for lane in map(_LANE, range(VECTOR_BYTES)):
        byte = builder.extract_element(table, builder.extract_element(indices, lane))
        found = builder.insert_element(found, byte, lane)
    return found


def _repeat(builder: Any, byte: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), byte, _LANE(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_LANE, VECTOR_BYTES)(None))


@intrinsic_of
def move_vector(_typing: Any, codes: Any, rights: Any, here: Any, new: Any, places: Any) -> Any:
    """Where the first `places` are `here` and the set `rights` has their `codes`, write `new`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def start_of(i: int) -> Any:
            array = context.make_array(signature.args[i])(context, builder, arguments[i])
            return builder.bitcast(array.data, _VECTOR.as_pointer())

        codes, rights, places = (builder.load(start_of(i), align=1) for i in (0, 1, 4))
        here, new = (_repeat(builder, byte) for byte in arguments[2:4])
        found = _look_up(builder, rights, builder.lshr(codes, _VECTOR(3)))
        bits = builder.and_(found, builder.shl(_VECTOR(1), builder.and_(codes, _VECTOR(7))))
        is_member = builder.icmp_unsigned("!=", bits, _VECTOR(0))
        moves = builder.and_(is_member, builder.icmp_unsigned("==", places, here))
        builder.store(builder.select(moves, new, places), start_of(4), align=1)

    return numba.void(codes, rights, numba.uint8, numba.uint8, places), generate
