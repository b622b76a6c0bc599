"""CuPy hands a kernel any argument as it is, so they are held to the C++ declarations here."""

import operator
import struct
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpuboost.cuda.source import Variable
from gpuboost.model.arrays import Array, HostArray

# From a Python value to what CuPy should be given.
Converter: TypeAlias = Callable[[Any], Any]

# CuPy passes Python's numbers as these two types, so kernels take no other.
_SCALARS: dict[str, Converter] = {"i64": operator.index, "double": float}
_DTYPES = {"double": "f8", "float": "f4", "i64": "i8", "i8": "i1", "u8": "u1", "u32": "u4"}


class Struct(NamedTuple):
    name: str
    packed: HostArray  # of one record, which CuPy passes by value
    fields: list[Any]  # these keep alive the arrays that it points to


class Layout:
    """Packs one kind of struct."""

    def __init__(self, name: str, fields: list[Variable]) -> None:
        self._name = name
        self._converters = {field.name: _field_converter(name, field) for field in fields}
        codes = ("d" if kind == "double" and not pointer else "q" for _, kind, pointer in fields)
        self._format = struct.Struct("".join(codes))
        # As plain bytes: CuPy takes several times as long to launch with named fields.
        self._dtype = np.dtype(("V", self._format.size))

    def pack(self, fields: dict[str, Any]) -> Struct:
        """Any `fields` that the struct lacks are ignored."""
        own = [fields[name] for name in self._converters]
        packed = self._format.pack(*map(operator.call, self._converters.values(), own))
        return Struct(self._name, np.frombuffer(packed, self._dtype), own)


def converter(owner: str, variable: Variable) -> Converter:
    """A pointer takes a C-contiguous array, or None. Records travel as bytes."""
    name, kind, is_pointer = variable
    dtype = None if kind == "void" else np.dtype(_DTYPES.get(kind, "u1"))

    def check_array(array: Array) -> Array:
        if array is None or (array.flags.c_contiguous and (dtype is None or array.dtype == dtype)):
            return array
        raise TypeError(f"{owner} needs {name} as a C-contiguous array of {kind}.")

    def unwrap(given: Struct) -> HostArray:
        if given.name != kind:
            raise TypeError(f"{owner} needs {name} as a {kind}, not a {given.name}.")
        return given.packed

    return check_array if is_pointer else _SCALARS.get(kind, unwrap)


def _field_converter(owner: str, field: Variable) -> Converter:
    check = converter(owner, field)
    return (lambda x: 0 if x is None else check(x).data.ptr) if field.is_pointer else check
