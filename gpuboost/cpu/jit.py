"""The machine instructions that Numba does not offer, and the arrays that kernels take."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from gpuboost.cpu.compiling import lean_helper
from gpuboost.model.arrays import HostArray

intrinsic_of: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def read_only(array: HostArray) -> HostArray:
    """Numba would compile a kernel once for writable input, and again for read-only input."""
    view = array.view()
    view.flags.writeable = False
    return view


@lean_helper
def copy(source: HostArray, count: int, target: HostArray) -> None:
    """Numba's slice assignment is slower, and takes long to compile."""
    for i in range(count):
        target[i] = source[i]


def element(context: Any, builder: Any, signature: Any, arguments: Any, place: int = 0) -> Any:
    """The address of `array.flat[index]`, for a call with (array, index) at that `place`."""
    array = context.make_array(signature.args[place])(context, builder, arguments[place])
    index = context.cast(builder, arguments[place + 1], signature.args[place + 1], numba.int64)
    return builder.gep(array.data, [index])


def repeat(builder: Any, vector: Any, value: Any) -> Any:
    """A vector of that type, with the value in each lane."""
    first = builder.insert_element(vector(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, vector.count)(None))


@intrinsic_of
def add_lanes(_typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Add a tuple to the int64s from `array.flat[index]` on, with one vector instruction."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(_INT64, len(lanes))
        addend = vector(ir.Undefined)
        for lane, value in enumerate(cgutils.unpack_tuple(builder, arguments[2])):
            addend = builder.insert_element(addend, value, _INT32(lane))
        address = element(context, builder, signature, arguments)
        address = builder.bitcast(address, vector.as_pointer())
        builder.store(builder.add(builder.load(address, align=8), addend), address, align=8)

    return numba.void(array, index, numba.types.UniTuple(numba.int64, len(lanes))), generate


@intrinsic_of
def add_eight(_typing: Any, array: Any, index: Any, factor: Any, source: Any, first: Any) -> Any:
    """`array.flat[index : index + 8] += factor * source.flat[first : first + 8]`, for float64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), 8)
        target, addend = (
            builder.bitcast(element(context, builder, signature, arguments, i), vector.as_pointer())
            for i in (0, 3)
        )
        product = builder.fmul(repeat(builder, vector, arguments[2]), builder.load(addend, align=8))
        builder.store(builder.fadd(builder.load(target, align=8), product), target, align=8)

    return numba.void(array, index, numba.float64, source, first), generate


@intrinsic_of
def trailing_zeros(_typing: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return numba.int64(numba.uint64), generate


@intrinsic_of
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Start loading `array.flat[index]` into the second-level cache.

    The first can wait for only a few lines at once, and a histogram's bins need those turns.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = cgutils.voidptr_t
        prototype = ir.FunctionType(ir.VoidType(), [pointer, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        address = builder.bitcast(element(context, builder, signature, arguments), pointer)
        read, second_level, data = _INT32(0), _INT32(2), _INT32(1)
        builder.call(function, [address, read, second_level, data])

    return numba.void(array, index), generate


@intrinsic_of
def fetch_add(_typing: Any, array: Any, index: Any, amount: Any) -> Any:
    """Atomically add to the int64 at `array.flat[index]`, and return its former value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = element(context, builder, signature, arguments)
        return builder.atomic_rmw("add", address, arguments[2], "acq_rel")

    return numba.int64(array, index, numba.int64), generate
