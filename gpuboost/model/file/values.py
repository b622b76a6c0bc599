"""Labels, column names, parameters and attributes as JSON that keeps their types.

What JSON lacks is an object with one key, which names the type.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from importlib import import_module
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from narwhals.dependencies import get_pandas

from gpuboost.model.arrays import HostArray
from gpuboost.model.file.archive import Json, Reader, Writer
from gpuboost.model.file.checks import entry, one_of, require, typed
from gpuboost.model.file.generators import generator_from, generator_parts
from gpuboost.model.file.zones import read_zone, write_zone

MOST_DEPTH = 20
PLAIN_DTYPE = re.compile(r"\|(b1|[iu]1|S\d+)|<([iuf][248]|U\d+|[Mm]8(\[[a-zA-Z]+\])?)")

COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
# The types that are written as text: each one's key, and what writes and reads it.
TEXTS: dict[type, tuple[str, Callable[[Any], str], Callable[[str], Any]]] = {
    float: ("float", str, float),
    Decimal: ("decimal", str, Decimal),
    UUID: ("uuid", str, UUID),
    date: ("date", str, date.fromisoformat),
    time: ("time", str, time.fromisoformat),
    bytes: ("bytes", bytes.hex, bytes.fromhex),
}
PARSERS = {tag: parse for tag, _, parse in TEXTS.values()}


class Known(NamedTuple):
    """A class that a file may name, and the keywords that make an instance."""

    cls: type
    fields: Sequence[str] = ()


class UnsavableError(TypeError):
    """Its one argument says what the model holds."""

    def __str__(self) -> str:
        return (
            f"This model holds {self.args[0]}. A model file is only data, so the model must be "
            "pickled instead: use pickle.dump or joblib.dump."
        )


@dataclass
class ValueWriter:
    arrays: Writer
    known: Mapping[str, Known]
    objects: list[Any] | None  # what a pickle carries beside the archive. None for a file.

    def write(self, value: Any, depth: int = 0) -> Json:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if depth > MOST_DEPTH:
            raise UnsavableError(f"a {kind.__name__} that is nested too deeply")

        def each(items: Any) -> list[Json]:
            return [self.write(item, depth + 1) for item in items]

        if kind is list:
            return each(value)
        if kind in COLLECTIONS.values():
            return {kind.__name__: each(value)}
        if kind is dict:
            return {"dict": [each(value), each(value.values())]}
        if kind in TEXTS:
            tag, as_text, _ = TEXTS[kind]
            return {tag: as_text(value)}
        if kind is range:
            return {"range": [value.start, value.stop, value.step]}
        if kind is timedelta:
            return {"timedelta": [value.days, value.seconds, value.microseconds]}
        if kind is datetime:
            return {"datetime": each([value.isoformat(), value.tzinfo])}
        if isinstance(value, tzinfo) and (zone := write_zone(value)):
            return {"zone": zone}
        if kind is np.ndarray and value.dtype.kind in "OT":
            return {"objects": [value.dtype.kind, value.shape, each(value.flat)]}
        if kind is np.ndarray or isinstance(value, np.generic):
            array = np.asarray(value)
            if PLAIN_DTYPE.fullmatch(dtype := array.dtype.str.replace(">", "<")):
                content = self.arrays.array(array.astype(dtype).ravel().view(np.uint8), "uint8")
                return {"array" if kind is np.ndarray else "scalar": [dtype, array.shape, content]}
        for name, (cls, fields) in self.known.items():
            if value is cls:
                return {"class": name}
            if kind is cls:
                settings = each(getattr(value, field) for field in fields)
                return {"instance": [name, dict(zip(fields, settings, strict=True))]}
        if self.objects is not None:
            return self.carry(value)
        if generator := generator_parts(value):
            return {"generator": each(generator)}
        if parts := _pandas_parts(value):
            return {"pandas": each(parts)}
        if isinstance(value, Mapping):
            return self.write(dict(value), depth)
        if (pandas := get_pandas()) and isinstance(value, pandas.Index | pandas.Series):
            return each(value)
        return self.carry(value)

    def carry(self, value: Any) -> Json:
        """Leave an object to pickle."""
        if self.objects is None:
            raise UnsavableError(f"the Python object {value!r:.200}")
        self.objects.append(value)
        return {"pickled": len(self.objects) - 1}


@dataclass
class ValueReader:
    arrays: Reader
    known: Mapping[str, Known]
    objects: Sequence[Any]

    def read(self, value: Json) -> Any:
        if isinstance(value, list):
            return [self.read(item) for item in value]
        if not isinstance(value, dict):
            return value
        match [*value.items()]:
            case [(tag, list(items))] if tag in COLLECTIONS:
                return COLLECTIONS[tag](self.read(items))
            case [("dict", [list(keys), list(items)])]:
                return dict(zip(self.read(keys), self.read(items), strict=True))
            case [(tag, str(text))] if tag in PARSERS:
                return PARSERS[tag](text)
            case [("range", [start, stop, step])]:
                return range(start, stop, step)
            case [("timedelta", [days, seconds, microseconds])]:
                return timedelta(days, seconds, microseconds)
            case [("datetime", [text, zone])]:
                moment = datetime.fromisoformat(text)
                return moment if zone is None else moment.astimezone(self.read(zone))
            case [("zone", dict(zone))]:
                return read_zone(zone)
            case [("objects", ["O" | "T" as dtype, shape, list(items)])]:
                objects = np.fromiter(self.read(items), object, len(items))
                require(dtype == "O" or {*map(type, objects)} <= {str}, "text is not text")
                return objects.astype(dtype).reshape(shape)
            case [("array", [dtype, shape, content])]:
                return self._array(dtype, content).reshape(shape)
            case [("scalar", [dtype, [], content])]:
                return self._array(dtype, content).reshape(())[()]
            case [("class", name)]:
                return self.known[one_of(name, self.known, "class")].cls
            case [("instance", [name, dict(settings)])]:
                return self.instance(name, settings)
            case [("pickled", index)]:
                return entry(self.objects, index)
            case [("generator", [kind, state])]:
                return generator_from(kind, self.read(state))
            case [("pandas", list(parts))]:
                return _pandas_value(self.read(parts))
        raise ValueError(f"this version knows no value such as {value!r:.60}")

    def instance(self, name: Json, settings: dict[str, Json]) -> Any:
        """A setting that the file lacks takes its default, and one that the class lacks is left."""
        cls, fields = self.known[one_of(name, self.known, "class")]
        return cls(**{field: self.read(settings[field]) for field in fields if field in settings})

    def _array(self, dtype: Json, reference: Json) -> HostArray:
        require(PLAIN_DTYPE.fullmatch(typed(dtype, str)), f"no array has the type {dtype:.60}")
        content = self.arrays.array(reference, "uint8", None)
        if "U" in dtype:
            require((content.view("<u4") <= 0x10FFFF).all(), "an array's text is not Unicode")
        return content.view(dtype)


def _pandas_parts(value: Any) -> list[Any] | None:
    """The scalars of pandas that can be labels or column names."""
    if (pandas := get_pandas()) is None:
        return None
    if value is pandas.NA or value is pandas.NaT:
        return ["NA" if value is pandas.NA else "NaT"]
    match type(value):
        case pandas.Timestamp:
            return ["Timestamp", value.to_datetime64(), value.tzinfo]
        case pandas.Timedelta:
            return ["Timedelta", value.to_timedelta64()]
        case pandas.Period:
            return ["Period", value.ordinal, value.freqstr]
        case pandas.Interval:
            return ["Interval", value.left, value.right, value.closed]
    return None


def _pandas_value(parts: list[Any]) -> Any:
    pandas = import_module("pandas")
    match parts:
        case ["NA"]:
            return pandas.NA
        case ["NaT"]:
            return pandas.NaT
        case ["Timestamp", np.datetime64() as instant, None]:
            return pandas.Timestamp(instant)
        case ["Timestamp", np.datetime64() as instant, tzinfo() as zone]:
            return pandas.Timestamp(instant, tz="UTC").tz_convert(zone)
        case ["Timedelta", np.timedelta64() as span]:
            return pandas.Timedelta(span)
        case ["Period", int(ordinal), str(frequency)]:
            return pandas.Period(ordinal=ordinal, freq=frequency)
        case ["Interval", left, right, str(closed)]:
            return pandas.Interval(left, right, closed)
    raise ValueError(f"this version knows no pandas value such as {parts!r:.60}")
