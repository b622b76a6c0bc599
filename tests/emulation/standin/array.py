"""The device array, and the checks and counts around everything that NumPy computes for it."""

import ctypes
import functools
import inspect
from types import SimpleNamespace

import numpy as np

from tests.emulation.standin import machine, whitelist

_SCALARS = (bool, int, float, np.number, np.bool)
_DLPACK_CPU, _DLPACK_CUDA = 1, 2


class _Pointer:
    def __init__(self, values):
        self._values, self.ptr = values, values.ctypes.data if values.size else 0

    def copy_from_host_async(self, mem, size, stream=None):
        if size > self._values.nbytes or not self._values.flags.c_contiguous:
            raise ValueError("This would write past the array")
        machine.current().count("upload")
        machine.current().bytes_uploaded += size
        machine.current().start_copy(mem, ctypes.string_at(mem, size), is_download=False)
        ctypes.memmove(self.ptr, mem, size)

    def copy_to_host_async(self, mem, size, stream=None):
        if size > self._values.nbytes or not self._values.flags.c_contiguous:
            raise ValueError("This would read past the array")
        machine.current().count("download")
        machine.current().bytes_downloaded += size
        machine.current().start_copy(mem, self._values.tobytes()[:size], is_download=True)


class ndarray:
    __slots__ = ("_card", "_values")
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, values):
        if values.dtype.kind not in "biuf" or values.itemsize > 8 or not values.dtype.isnative:
            raise TypeError(f"Unsupported dtype {values.dtype}")
        machine.current().hold(values)
        self._values, self._card = values, machine.current().selection.card
        machine.current().busy.add(self._card)

    shape = property(lambda self: self._values.shape)
    dtype = property(lambda self: self._values.dtype)
    size = property(lambda self: self._values.size)
    ndim = property(lambda self: self._values.ndim)
    nbytes = property(lambda self: self._values.nbytes)
    data = property(lambda self: _Pointer(device_memory(self)))
    device = property(lambda self: SimpleNamespace(id=self._card))
    T = property(lambda self: self.transpose())

    @property
    def flags(self):
        flags = self._values.flags
        return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)

    def get(self, stream=None, *, out=None):
        out = np.empty(self.shape, self.dtype) if out is None else out
        if (out.dtype, out.shape) != (self.dtype, self.shape):
            raise TypeError("out must have the same dtype and shape")
        if not self.flags.c_contiguous:
            _count("copy")
        machine.current().count("download")
        machine.current().bytes_downloaded += self.nbytes
        machine.current().wait()
        out[...] = self._values
        return out

    def sort(self):
        if self.dtype.kind == "f" or not self.flags.c_contiguous:
            raise NotImplementedError("Only contiguous integers are sorted in place here")
        ndarray(np.empty(3 * min(self.size, 2**22)))  # the room that CuPy takes meanwhile
        device_memory(self).sort()
        machine.current().count("sort")

    def copy(self):
        is_local = self._card == machine.current().selection.card
        if not is_local and (self._card in machine.current().busy or not self.flags.c_contiguous):
            raise RuntimeError(f"This copy would race with unfinished work on card {self._card}")
        return _result("copy", self._values.copy())

    def set(self, arr, stream=None):
        values = device_memory(self)
        if not isinstance(arr, np.ndarray) or (arr.dtype, arr.shape) != (self.dtype, self.shape):
            raise TypeError("set takes a NumPy array of the same dtype and shape")
        if not values.flags.c_contiguous:
            raise RuntimeError("Cannot set to non-contiguous array")
        values[...] = arr
        machine.current().count("upload")
        machine.current().bytes_uploaded += self.nbytes

    def __dlpack_device__(self):
        return _DLPACK_CUDA, self._card

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        """Only `from_dlpack` below can read what this gives, unless it is asked for the host."""
        if dl_device is not None and dl_device[0] == _DLPACK_CPU:
            return self.get().__dlpack__(max_version=max_version)
        return self

    def item(self):
        return self.get().item()

    def fill(self, value):
        if np.ndim(_operand(value)):
            raise ValueError("fill takes a scalar")
        self[...] = value

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __repr__(self):
        return f"device {self._values!r}"

    def __getitem__(self, index):
        values = device_memory(self)
        return _result("getitem", values[_index(index)], views_of=values)

    def __setitem__(self, index, value):
        values, index, value = device_memory(self), _index(index), _operand(value)
        _count("setitem")
        with np.errstate(all="ignore"):
            values[index] = value
            if isinstance(value, np.ndarray) and any(isinstance(i, np.ndarray) for i in index):
                _refuse_conflicts(values, index, value)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use .get()")

    def __reduce__(self):
        raise TypeError("A pickled device array could not be loaded without a GPU. Use .get()")

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        if method != "__call__" or ufunc.__name__ not in whitelist.UFUNCS:
            return NotImplemented
        if ufunc.__name__ in whitelist.COMPARISONS.values() and _is_host_0d(inputs[0]):
            inputs = (inputs[0].item(), inputs[1])  # NumPy made it from a scalar on the left.
        if "out" in keywords:
            (keywords["out"],) = keywords["out"]
        return FUNCTIONS[ufunc.__name__](*inputs, **keywords)

    def __array_function__(self, function, types, arguments, keywords):
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        return FUNCTIONS[name](*arguments, **keywords) if name in FUNCTIONS else NotImplemented


def asarray(a, dtype=None, order=None):
    if not isinstance(a, ndarray):
        uploaded = ndarray(np.array(a, dtype, order=order or "K"))
        machine.current().count("upload")
        machine.current().bytes_uploaded += uploaded.nbytes
        return uploaded
    if a._card != machine.current().selection.card:
        a = a.copy()
    return a.astype(a.dtype if dtype is None else dtype, order or "K", copy=False)


def from_dlpack(array):
    if array.__dlpack_device__()[0] == _DLPACK_CPU:
        raise TypeError("CPU arrays cannot be directly imported to CuPy")
    exported = array.__dlpack__(stream=1, max_version=(1, 0), copy=None)
    # As far as the consumer knows, the producer is still writing it.
    machine.current().busy.add(exported._card)
    return exported


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def device_memory(array):
    """Return the NumPy array behind a device array, if the current card can reach it."""
    if not isinstance(array, ndarray):
        raise TypeError(f"Unsupported type {type(array)}: expected a device array")
    if array._card != (card := machine.current().selection.card):
        raise ValueError(f"The array is on card {array._card}, but card {card} is current")
    return array._values


def _is_host_0d(value):
    return isinstance(value, np.ndarray) and value.ndim == 0


def _operand(value):
    return value if isinstance(value, _SCALARS) else device_memory(value)


def _index(index):
    parts = [
        part if part is None or part is ... or isinstance(part, slice) else _operand(part)
        for part in (index if isinstance(index, tuple) else (index,))
    ]
    # The host has to learn how many elements a mask selects.
    machine.current().waits += any(isinstance(p, np.ndarray) and p.dtype == bool for p in parts)
    # With an ellipsis, NumPy also gives a 0-d view in place of a scalar.
    return tuple(parts) if any(part is ... for part in parts) else (*parts, ...)


def _refuse_conflicts(values, index, value):
    written = values[index]
    intended = np.broadcast_to(value.astype(values.dtype), written.shape)
    if not np.array_equal(written, intended, equal_nan=True):
        raise ValueError("On a GPU, it is undefined which of the writes to a repeated index wins")


def _argument(name, value):
    if name in ("tup", "operands"):
        return tuple(map(_operand if name == "operands" else device_memory, value))
    if value is None and name in ("out", "a_min", "a_max", "min", "max"):
        return None
    if name in whitelist.DEVICE_ARRAYS:
        return device_memory(value)
    if name in whitelist.DEVICE_ARRAYS_OR_SCALARS:
        return _operand(value)
    if isinstance(value, ndarray):
        raise TypeError(f"{name} cannot be a device array")
    return value


def _count(name):
    """CuPy needs more than one kernel for some of its functions, and none for others."""
    machine.current().count(name, whitelist.OPERATIONS.get(name, 1))


def _result(name, values, views_of=None):
    values = np.asarray(values)
    if views_of is None or machine.buffer_of(values) is not machine.buffer_of(views_of):
        _count(name)
    return ndarray(values)


def _on_device(name, function):
    """Turn a function of NumPy arrays into one of device arrays."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*arguments, **keywords):
        bound = signature.bind(*arguments, **keywords)
        given = bound.arguments
        bound.arguments = {key: _argument(key, value) for key, value in given.items()}
        with np.errstate(all="ignore"):
            values = function(*bound.args, **bound.kwargs)
        if isinstance(values, tuple):
            _count(name)
            return tuple(ndarray(np.asarray(part)) for part in values)
        if given.get("out") is not None:
            _count(name)
            return given["out"]
        source = given.get("self", given.get("a"))
        if source is None:
            return _result(name, values)
        return source if values is source._values else _result(name, values, source._values)

    return call


def _ufunc(name):
    ufunc = getattr(np, name)

    def call(*operands, out=None, dtype=None):
        if len(operands) != ufunc.nin:
            raise TypeError(f"{name} takes {ufunc.nin} operands, got {len(operands)}")
        return ufunc(*operands, *([] if out is None else [out]), dtype=dtype)

    return call


FUNCTIONS = {
    name: _on_device(name, function)
    for name, function in (whitelist.FUNCTIONS | {n: _ufunc(n) for n in whitelist.UFUNCS}).items()
}


def _define_methods():
    methods = {name: _on_device(name, method) for name, method in whitelist.METHODS.items()}
    operators = whitelist.UNARY_OPERATORS | whitelist.COMPARISONS | whitelist.BINARY_OPERATORS
    for operator, name in operators.items():
        methods[f"__{operator}__"] = FUNCTIONS[name]
    for operator, name in whitelist.BINARY_OPERATORS.items():
        methods[f"__r{operator}__"] = lambda a, b, ufunc=FUNCTIONS[name]: ufunc(b, a)
        methods[f"__i{operator}__"] = lambda a, b, ufunc=FUNCTIONS[name]: ufunc(a, b, out=a)
    del methods["__imatmul__"]  # In CuPy, `a @= b` binds a new array.
    for name, method in methods.items():
        setattr(ndarray, name, method)


_define_methods()
