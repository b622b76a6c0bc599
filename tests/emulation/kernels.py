"""Launch CUDA kernels on the CPU, checking the arguments that CuPy passes on trust."""

import contextlib
import ctypes
import functools
from ctypes import POINTER, c_bool, c_char_p, c_uint, c_void_p

import numpy as np

from tests.emulation.build import build_kernels, build_scheduler

_MAX_GRID = (2**31 - 1, 65535, 65535)
_PYTHON_SCALARS = {bool: np.bool, int: np.int64, float: np.float64}
_reverse = False


class LaunchError(RuntimeError):
    """A GPU would refuse this launch, or its behaviour there would be undefined."""


@contextlib.contextmanager
def thread_order(*, reverse):
    """Run blocks and threads last to first, or first to last. A right kernel cannot tell."""
    global _reverse
    previous, _reverse = _reverse, reverse
    try:
        yield
    finally:
        _reverse = previous


@contextlib.contextmanager
def shared_atomics():
    """Yields a list that ends up as the warps' shared atomics, and the turns that those took."""
    count = ctypes.PyDLL(build_scheduler()).count_shared_atomics
    counts, found = (ctypes.c_uint64 * 2)(), []
    count(c_bool(True), counts)
    try:
        yield found
    finally:
        count(c_bool(False), counts)
        found += counts


@functools.cache
def load_kernel(source, name, definitions=()):
    """Compile `source` with `-D` options, and return its kernel `name`."""
    describe = _library(source, definitions)[f"describe_{name}"]
    describe.restype = POINTER(_Description)
    return Kernel(name, describe().contents)


@functools.cache
def _library(source, definitions):
    return ctypes.CDLL(build_kernels(source, definitions))


class _Description(ctypes.Structure):
    """The leading fields of `emulation::Kernel`."""

    _fields_ = (("signature", c_char_p), ("max_threads", c_uint))


class Kernel:
    """Called like CuPy's `RawKernel`, with NumPy arrays for device memory."""

    def __init__(self, name, description):
        self.name = name
        self._description = description
        self._parameters = [
            (code.startswith("*"), np.dtype(f"{code[-4]}{int(code[-3:])}"))
            for code in description.signature.decode().split()
        ]

    def __call__(self, grid, block, args, *, shared_mem=0):
        grid, block = _three_dimensions(grid), _three_dimensions(block)
        self._check_shape(grid, block)
        values = self._pack(args)
        addresses = (c_void_p * len(values))(*map(ctypes.addressof, values))
        fault = _launcher()(
            self._description, (c_uint * 3)(*grid), block[0], addresses, shared_mem, _reverse
        )
        if fault:
            raise LaunchError(f"{self.name}: {fault.decode()}")

    def _check_shape(self, grid, block):
        max_threads = min(self._description.max_threads, 1024)
        if block[0] > max_threads:
            raise LaunchError(f"{self.name}: block {block} exceeds {max_threads} threads")
        if any(size > limit for size, limit in zip(grid, _MAX_GRID, strict=True)):
            raise LaunchError(f"{self.name}: grid {grid} exceeds {_MAX_GRID}")
        if block[0] % 32 or block[1:] != (1, 1):
            raise LaunchError(
                f"{self.name}: only one-dimensional blocks of whole warps are emulated"
            )

    def _pack(self, args):
        if len(args) != len(self._parameters):
            raise TypeError(f"{self.name} takes {len(self._parameters)} arguments, got {len(args)}")
        values = []
        for position, (is_pointer, dtype) in enumerate(self._parameters):
            try:
                values.append((_pointer if is_pointer else _scalar)(args[position], dtype))
            except TypeError as error:
                raise TypeError(f"{self.name}: args[{position}] {error}") from None
        return values


def _pointer(array, dtype):
    if array is None:
        return c_void_p()
    if not isinstance(array, np.ndarray) or (dtype.itemsize and array.dtype != dtype):
        raise TypeError(f"must be an array of {dtype}, got {_describe(array)}")
    if not array.flags.c_contiguous:
        raise TypeError("must be C-contiguous")
    return c_void_p(array.ctypes.data)


def _scalar(value, dtype):
    if dtype.kind == "V":
        if not isinstance(value, np.ndarray) or (value.size, value.nbytes) != (1, dtype.itemsize):
            raise TypeError(f"must be one record of {dtype.itemsize} bytes, got {_describe(value)}")
        return ctypes.create_string_buffer(value.tobytes(), value.nbytes)
    if type(value) in _PYTHON_SCALARS:
        value = _PYTHON_SCALARS[type(value)](value)
    if not isinstance(value, np.generic) or value.dtype != dtype:
        raise TypeError(f"must be a scalar of {dtype}, got {_describe(value)}")
    return ctypes.create_string_buffer(value.tobytes(), 8)


def _describe(value):
    return f"an array of {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__


def _three_dimensions(sizes):
    if not isinstance(sizes, tuple) or not 1 <= len(sizes) <= 3 or min(sizes) < 0:
        raise TypeError(f"a grid or block is a tuple of one to three sizes, got {sizes!r}")
    return tuple(max(size, 1) for size in (*sizes, 1, 1)[:3])  # CuPy, too, launches 0 as 1.


@functools.cache
def _launcher():
    launch = ctypes.PyDLL(build_scheduler()).launch  # Holds the GIL: one launch at a time.
    launch.argtypes = (POINTER(_Description), c_void_p, c_uint, c_void_p, c_uint, c_bool)
    launch.restype = c_char_p
    return launch
