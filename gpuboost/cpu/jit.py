"""How kernels are compiled, and the machine instructions that Numba does not offer."""

import gc
import hashlib
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic

from gpuboost.model.arrays import HostArray

Function = TypeVar("Function", bound=Callable[..., Any])

_njit: Any = numba.njit
intrinsic_of: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
QUIET_SECONDS = 3.0

# Numba would keep a cached kernel until its own file changes, whatever happens to its helpers.
_PACKAGE = Path(__file__).parents[1]
_SOURCES = sorted([*_PACKAGE.glob("cpu/*.py"), *_PACKAGE.glob("backend/*.py")])
_FINGERPRINT = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()


class CompileListener(event.Listener):  # type: ignore[misc]
    """Warns once of a long wait. Numba reports each kernel and helper, under one lock.

    It also pauses the garbage collector, which would walk the compiler's objects again and again.
    """

    def __init__(self) -> None:
        self.is_cached, self._was_collecting = True, False
        self._depth, self._seconds, self._since, self._has_warned = 0, 0.0, 0.0, False
        event.register("numba:compile", self)

    def on_start(self, compiling: Any) -> None:
        self._record(compiling, 1)

    def on_end(self, compiling: Any) -> None:
        self._record(compiling, -1)

    def _record(self, compiling: Any, change: int) -> None:
        module = getattr(compiling.data["dispatcher"].py_func, "__module__", None) or ""
        if not module.startswith("gpuboost."):
            return
        now = time.monotonic()
        self._seconds += now - self._since if self._depth else 0
        self._depth, self._since = self._depth + change, now
        if change > 0 and self._depth == 1:
            self._was_collecting = gc.isenabled()
            gc.disable()
        elif not self._depth and self._was_collecting:
            gc.enable()
        if self._seconds >= QUIET_SECONDS and not self._has_warned:
            self._has_warned = True
            logging.getLogger("gpuboost").warning(
                "gpuboost is compiling its kernels for this processor. %s",
                "They are kept for later runs."
                if self.is_cached
                else "To keep them for later runs, set NUMBA_CACHE_DIR to a writable folder.",
            )


_listener = CompileListener()


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use. There is no fastmath, so that floats round as they do on the GPU."""
    compiled = _njit(nogil=True, error_model="numpy", **options)(function)
    try:
        compiled.enable_caching()
        compiled._cache._cache_file._source_stamp = _FINGERPRINT
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        _listener.is_cached = False
    return cast(Function, compiled)


def fused_kernel(function: Function) -> Function:
    """A kernel that need not round as the GPU does, and so may fuse multiplies with additions."""
    return kernel(function, fastmath={"contract"})


def summing_kernel(function: Function) -> Function:
    """A kernel that may reorder its sums, so that they vectorise."""
    return kernel(function, fastmath={"reassoc"})


def helper(function: Function, **options: Any) -> Function:
    """Compile a function that only kernels call, and so needs no wrapper for Python."""
    options |= {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, _njit(**options)(function))


def fused_helper(function: Function) -> Function:
    return helper(function, fastmath={"contract"})


def leaf_helper(function: Function) -> Function:
    """One that allocates nothing, and is too large to repeat in its callers."""
    return helper(function, _nrt=False)


def summing_helper(function: Function) -> Function:
    return helper(function, _nrt=False, fastmath={"reassoc"})


def lean_helper(function: Function) -> Function:
    """A helper that allocates nothing, and so need not count references to its arrays."""
    return helper(function, _nrt=False, forceinline=True)


def fused_lean_helper(function: Function) -> Function:
    return helper(function, _nrt=False, forceinline=True, fastmath={"contract"})


def inlined(function: Function) -> Function:
    """A helper that becomes part of its caller, whose loop could not otherwise vectorise."""
    return cast(Function, _njit(inline="always", error_model="numpy")(function))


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
    index = context.cast(builder, arguments[place + 1], signature.args[place + 1], numba.uint64)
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
