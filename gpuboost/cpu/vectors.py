"""Steps on many codes or edges at once, which Numba's loops cannot be made to take."""

from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils

from gpuboost.cpu.jit import element, intrinsic_of, repeat

VECTOR_BYTES, COUNTED_EDGES = 128, 8
TABLE_BYTES = 32  # as many as a set has

_BYTE, _INT32 = ir.IntType(8), ir.IntType(32)
_STEP = ir.ArrayType(_INT32, 8)
_BYTES, _TABLE = ir.VectorType(_BYTE, VECTOR_BYTES), ir.VectorType(_BYTE, TABLE_BYTES)


@intrinsic_of
def count_below(_typing: Any, edges: Any, index: Any, x: Any) -> Any:
    """How many of the `COUNTED_EDGES` from `edges.flat[index]` on are below x."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(arguments[2].type, COUNTED_EDGES)
        first = element(context, builder, signature, arguments)
        own = builder.load(builder.bitcast(first, vector.as_pointer()), align=4)
        is_below = builder.fcmp_ordered("<", own, repeat(builder, vector, arguments[2]))
        bits = builder.bitcast(is_below, ir.IntType(COUNTED_EDGES))
        return builder.ctpop(builder.zext(bits, _INT32))

    return numba.uint32(edges, index, edges.dtype), generate


@intrinsic_of
def find_places(_typing: Any, places: Any, index: Any, lanes: Any, row: Any, steps: Any) -> Any:
    """Of the `VECTOR_BYTES` rows from `row` on, after the `steps` of `routes`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, first = (element(context, builder, signature, arguments, i) for i in (0, 2))
        table = context.make_array(steps)(context, builder, arguments[4])
        found = cgutils.alloca_once_value(builder, _BYTES(None))
        builder.function.attributes.add("noinline")  # a larger caller would run out of registers
        with cgutils.for_range(builder, builder.extract_value(table.shape, 0)) as loop:
            step = builder.bitcast(table.data, _STEP.as_pointer())
            fields = [
                builder.load(cgutils.gep(builder, step, loop.index, i)) for i in range(_STEP.count)
            ]
            *bounds, here, last = (
                repeat(builder, _BYTES, builder.trunc(own, _BYTE)) for own in fields[3:]
            )
            starts = (
                builder.bitcast(builder.gep(first, [lane]), _BYTES.as_pointer())
                for lane in fields[:3]
            )
            codes = (builder.load(start, align=1) for start in starts)
            top, *below = map(
                partial(builder.icmp_signed, ">"), bounds, codes
            )  # whether to go left
            lefts = (builder.sext(own, _BYTES) for own in below)
            after = builder.select(
                top, *map(builder.add, (builder.sub(last, _BYTES(2)), last), lefts)
            )
            is_here = builder.icmp_unsigned("==", before := builder.load(found), here)
            builder.store(builder.select(is_here, after, before), found)
        builder.store(builder.load(found), builder.bitcast(target, _BYTES.as_pointer()), align=1)

    return numba.void(places, index, lanes, row, steps), generate


@intrinsic_of
def mark_members(_typing: Any, marks: Any, index: Any, lanes: Any, first: Any, rights: Any) -> Any:
    """For so many codes of a lane as a set has bytes: one if they are in the set, or else zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, source = (element(context, builder, signature, arguments, i) for i in (0, 2))
        table = context.make_array(rights)(context, builder, arguments[4]).data
        codes, table = (
            builder.load(builder.bitcast(own, _TABLE.as_pointer()), align=1)
            for own in (source, table)
        )
        codes = builder.xor(codes, _TABLE(128))
        found = _look_up(builder, table, builder.lshr(codes, _TABLE(3)))
        bits = builder.and_(found, builder.shl(_TABLE(1), builder.and_(codes, _TABLE(7))))
        is_member = builder.zext(builder.icmp_unsigned("!=", bits, _TABLE(0)), _TABLE)
        builder.store(is_member, builder.bitcast(target, _TABLE.as_pointer()), align=1)

    return numba.void(marks, index, lanes, first, rights), generate


def _look_up(builder: Any, table: Any, indices: Any) -> Any:
    """`table[indices]`, in the form that LLVM turns into byte shuffles."""
    found = _TABLE(ir.Undefined)
    for lane in map(_INT32, range(TABLE_BYTES)):
        byte = builder.extract_element(table, builder.extract_element(indices, lane))
        found = builder.insert_element(found, byte, lane)
    return found
