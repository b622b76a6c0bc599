"""Eight float32 numbers as one value, for the loops that LLVM does not vectorise well itself."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import models, register_model

from gpuboost.cpu.jit import element, intrinsic_of, repeat

LANES = 8

_INT32 = ir.IntType(32)
_SUMS = ir.VectorType(ir.IntType(64), LANES // 2)
_WORDS, _FLOATS = ir.VectorType(_INT32, LANES), ir.VectorType(ir.FloatType(), LANES)
# Of two vectors, in the order in which one instruction leaves them.
_LOW_WORDS = _WORDS([0, 2, 8, 10, 4, 6, 12, 14])


class Lanes(numba.types.Type):  # type: ignore[misc]
    pass


_LANES = Lanes("lanes")
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


@intrinsic_of
def load_lanes(_typing: Any, array: Any, index: Any, shift: Any, mask: Any, origin: Any) -> Any:
    """`(array.flat[index : index + 8] >> shift & mask) - origin` in int32, in some order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.bitcast(element(context, builder, signature, arguments), _SUMS.as_pointer())
        halves = (builder.load(builder.gep(first, [_INT32(i)]), align=8) for i in range(2))
        shifted = (builder.lshr(half, repeat(builder, _SUMS, arguments[2])) for half in halves)
        words = builder.shuffle_vector(
            *(builder.bitcast(own, _WORDS) for own in shifted), _LOW_WORDS
        )
        mask, origin = (repeat(builder, _WORDS, word) for word in arguments[3:])
        return builder.sitofp(builder.sub(builder.and_(words, mask), origin), _FLOATS)

    return _LANES(array, index, numba.int64, numba.int32, numba.int32), generate


@intrinsic_of
def load_floats(_typing: Any, array: Any, index: Any) -> Any:
    """Eight neighbours, from so many float32 past the array's start."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = element(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return _LANES(array, index), generate


@intrinsic_of
def store_floats(_typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = element(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return numba.void(array, index, lanes), generate


@intrinsic_of
def largest_lane(_typing: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (found,) = arguments
        for distance in 4, 2, 1:
            partners = _WORDS([lane ^ distance for lane in range(LANES)])
            found = _larger(builder, found, builder.shuffle_vector(found, found, partners))
        return builder.extract_element(found, _INT32(0))

    return numba.float32(lanes), generate


def _lanewise(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """A function of two arguments, in which a number counts for each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(signature.args, arguments, strict=True)
        return emit(builder, *(x if t == _LANES else repeat(builder, _FLOATS, x) for t, x in pairs))

    def typing(_typing: Any, a: Any, b: Any) -> Any:
        return _LANES(*(kind if kind == _LANES else numba.float32 for kind in (a, b))), generate

    return intrinsic_of(typing)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _unless_positive(builder: Any, values: Any, test: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", test, _FLOATS(None)), _FLOATS(None), values)


plus = _lanewise(lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
minus = _lanewise(lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
times = _lanewise(lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
over = _lanewise(lambda builder, a, b: builder.fdiv(a, b))
larger = _lanewise(_larger)
zero_if_positive = _lanewise(_unless_positive)


@intrinsic_of
def magnitude(_typing: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = builder.and_(builder.bitcast(arguments[0], _WORDS), _WORDS(2**31 - 1))
        return builder.bitcast(words, _FLOATS)

    return _LANES(lanes), generate
