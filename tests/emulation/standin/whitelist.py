"""The array functions that the stand-in has, each with the parameters that it takes.

To add one, add a line. A test holds every name and parameter against the real CuPy.
"""

import numpy as np

from tests.emulation.standin import machine

# The name of a parameter says what it accepts. Any other takes plain Python values.
DEVICE_ARRAYS = {"self", "a", "A", "b", "v", "condition", "indices", "prototype", "tup", "out"}
DEVICE_ARRAYS_OR_SCALARS = {"x", "y", "operands", "a_min", "a_max", "min", "max", "fill_value"}

CONSTANTS = [
    *("bool_", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float32", "float64", "inf", "nan", "pi", "newaxis"),
]

# The kernels, copies and fills that a function sends to the card, where that is not one. Those of
# a library, such as a sort or a solve, count as one call.
OPERATIONS = {
    "empty": 0,
    "empty_like": 0,
    "eye": 2,
    "sort": 2,
    "argsort": 2,
    "cumsum": 2,
    "flatnonzero": 4,
    "concatenate": 2,
    "stack": 2,
    "linalg.solve": 3,
}

UNARY_OPERATORS = {"neg": "negative", "abs": "absolute", "invert": "invert"}
COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
BINARY_OPERATORS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "left_shift",
    "rshift": "right_shift",
    "matmul": "matmul",
}
UFUNCS = [
    *(UNARY_OPERATORS | COMPARISONS | BINARY_OPERATORS).values(),
    *("abs", "sign", "maximum", "minimum", "isnan", "isinf", "isfinite", "frexp", "ldexp"),
    *("exp", "log", "log1p", "sqrt", "cos", "tanh", "hypot"),
]


def _spoil(array):
    """Fill a new array with NaN, or with integers too large to pass for an index or a count."""
    array[...] = np.array(np.nan if array.dtype.kind == "f" else 0x7B7B7B7B7B7B7B7B)
    return array


def _waiting(result):
    machine.current().waits += 1
    return result


def _stably(sort, a, axis, kind):
    if kind not in (None, "stable"):
        raise ValueError(f"CuPy has only a stable sort, not {kind!r}")
    return sort(a, axis, kind="stable")


def _sort(a, axis=-1, kind=None):
    """A vector is sorted by its bits, so a NaN with the sign bit, such as x86's 0/0, goes first."""
    ordered = _stably(np.sort, a, axis, kind)
    if ordered.ndim > 1 or ordered.dtype.kind != "f":
        return ordered
    return np.roll(ordered, np.count_nonzero(np.isnan(a) & np.signbit(a)))


def _solve(a, b):
    if b.shape[: a.ndim - 1] != a.shape[:-1] or b.ndim not in (1, a.ndim):
        raise ValueError(f"CuPy does not broadcast {a.shape} against {b.shape} in solve")
    singular = np.linalg.slogdet(a).sign == 0
    regular = a.copy()
    regular[singular] = np.eye(a.shape[-1])
    solution = np.linalg.solve(regular, b)
    solution[singular] = np.nan  # cuSOLVER reports nothing.
    return solution


FUNCTIONS = {
    "empty": lambda shape, dtype=float: _spoil(np.empty(shape, dtype)),
    "zeros": lambda shape, dtype=float: np.zeros(shape, dtype),
    "ones": lambda shape, dtype=float: np.ones(shape, dtype),
    "full": lambda shape, fill_value, dtype=None: np.full(shape, fill_value, dtype),
    "empty_like": lambda prototype, dtype=None: _spoil(np.empty_like(prototype, dtype)),
    "zeros_like": lambda a, dtype=None: np.zeros_like(a, dtype),
    "ones_like": lambda a, dtype=None: np.ones_like(a, dtype),
    "full_like": lambda a, fill_value, dtype=None: np.full_like(a, fill_value, dtype),
    "arange": lambda start, stop=None, step=1, dtype=None: np.arange(start, stop, step, dtype),
    "eye": lambda N, *, dtype=float: np.eye(N, dtype=dtype),
    "ascontiguousarray": lambda a, dtype=None: np.ascontiguousarray(a, dtype),
    "tile": lambda A, reps: np.tile(A, reps),
    "stack": lambda tup, axis=0: np.stack(tup, axis),
    "concatenate": lambda tup, axis=0: np.concatenate(tup, axis),
    "where": lambda condition, x, y: np.where(condition, x, y),
    "clip": lambda a, a_min, a_max, out=None: np.clip(a, a_min, a_max, out),
    # CuPy looks for a slice that is all NaN, to warn of it.
    "nanmin": lambda a, axis=None: _waiting(np.nanmin(a, axis)),
    "nanmax": lambda a, axis=None: _waiting(np.nanmax(a, axis)),
    "flatnonzero": lambda a: _waiting(np.flatnonzero(a)),
    "sort": _sort,
    "argsort": lambda a, axis=-1, kind=None: _stably(np.argsort, a, axis, kind),
    "cumsum": lambda a, axis=None, dtype=None: np.cumsum(a, axis, dtype),
    "searchsorted": lambda a, v, side="left": np.searchsorted(a, v, side),
    "take_along_axis": lambda a, indices, axis: np.take_along_axis(a, indices, axis),
    "diagonal": lambda a, offset=0, axis1=0, axis2=1: np.diagonal(a, offset, axis1, axis2),
    "linalg.solve": _solve,
    "linalg.eigh": lambda a: _waiting(tuple(np.linalg.eigh(a))),
}

METHODS = {
    "astype": lambda self, dtype, order="K", *, copy=True: self.astype(dtype, order, copy=copy),
    "reshape": lambda self, *shape: self.reshape(*shape),
    "ravel": lambda self: self.reshape(-1),  # A view where it can be, even with a stride.
    "transpose": lambda self, *axes: self.transpose(*axes),
    "swapaxes": lambda self, axis1, axis2: self.swapaxes(axis1, axis2),
    "view": lambda self, dtype: self.view(dtype),
    "sum": lambda self, axis=None, dtype=None, *, keepdims=False: self.sum(
        axis, dtype, keepdims=keepdims
    ),
    "mean": lambda self, axis=None, dtype=None, *, keepdims=False: self.mean(
        axis, dtype, keepdims=keepdims
    ),
    "max": lambda self, axis=None, *, keepdims=False: self.max(axis, keepdims=keepdims),
    "min": lambda self, axis=None, *, keepdims=False: self.min(axis, keepdims=keepdims),
    "any": lambda self, axis=None: self.any(axis),
    "all": lambda self, axis=None: self.all(axis),
    "dot": lambda self, b, out=None: self.dot(b, out),
    "take": lambda self, indices, axis=None: self.take(indices, axis),
    "argmax": lambda self, axis=None: self.argmax(axis),
    "cumsum": lambda self, axis=None, dtype=None: self.cumsum(axis, dtype),
    "clip": lambda self, min=None, max=None, out=None: self.clip(min, max, out),
}
