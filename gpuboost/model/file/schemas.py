"""The schema in the file."""

import math
from datetime import tzinfo
from typing import get_args

from gpuboost.model.file.archive import Json
from gpuboost.model.file.checks import one_of, require, typed
from gpuboost.model.file.values import ValueReader, ValueWriter
from gpuboost.model.schema import (
    Bounds,
    CategoryEncoding,
    DateEncoding,
    EmptyEncoding,
    Encoding,
    Notation,
    NumberEncoding,
    NumberForm,
    RankEncoding,
    Schema,
)

CALENDAR_PARTS = ("month", "day", "weekday", "time_of_day")
KINDS = ("number", "date", "category", "rank", "empty")
CONVENTIONS = ("", ".", ",", "dmy", "mdy", "ymd", "h:mm", "m:ss")


def write_schema(schema: Schema, values: ValueWriter) -> Json:
    return {
        "names": None if schema.names is None else values.write([*schema.names]),
        "encodings": [_write_encoding(encoding, values) for encoding in schema.encodings],
    }


def read_schema(record: Json, values: ValueReader) -> Schema:
    encodings = tuple(_read_encoding(each, values) for each in typed(record["encodings"], list))
    require(encodings, "the model has no columns")
    if record["names"] is None:
        return Schema(None, encodings)
    names = tuple(values.read(typed(record["names"], list)))
    require(len({*names}) == len(names) == len(encodings), "the columns do not have a name each")
    return Schema(names, encodings)


def _write_encoding(encoding: Encoding, values: ValueWriter) -> Json:
    match encoding:
        case NumberEncoding():
            return {
                "kind": "number",
                "origin": encoding.origin,
                "from_text": encoding.from_text,
                "form": encoding.form,
                "notation": _write_notation(encoding.notation),
                "bounds": encoding.bounds,
            }
        case DateEncoding():
            return {
                "kind": "date",
                "zone": values.write(encoding.zone),
                "parts": encoding.parts,
                "notation": _write_notation(encoding.notation),
            }
        case CategoryEncoding():
            return {
                "kind": "category",
                "levels": sorted(encoding.levels, key=encoding.levels.__getitem__),
                "table": values.arrays.array(encoding.table, "float64"),
                "is_coded": encoding.is_coded,
                "from_text": encoding.from_text,
            }
        case RankEncoding():
            return {"kind": "rank", "levels": [*encoding.levels], "from_text": encoding.from_text}
        case EmptyEncoding():
            return {"kind": "empty"}


def _read_encoding(record: Json, values: ValueReader) -> Encoding:
    match one_of(record["kind"], KINDS, "encoding"):
        case "number":
            require(abs(typed(record["origin"], int)) < 2**128, "a column's origin is too large")
            one_of(record["form"], get_args(NumberForm), "form of numbers")
            from_text, notation = typed(record["from_text"], bool), _read_notation(record, values)
            bounds = _read_bounds(record["bounds"]) if values.arrays.format > 1 else None
            return NumberEncoding(record["origin"], from_text, record["form"], notation, bounds)
        case "date":
            zone = values.read(record["zone"])
            require(isinstance(zone, tzinfo | None), "a column's zone is no time zone")
            parts = [one_of(part, CALENDAR_PARTS, "calendar part") for part in record["parts"]]
            require(len({*parts}) == len(parts), "a calendar part is repeated")
            return DateEncoding(zone, tuple(parts), _read_notation(record, values))
        case "category":
            levels = _read_levels(record)
            table = values.arrays.array(record["table"], "float64", None, None)
            require(table.size, "a table of categories is empty")
            require(len(table) <= len(levels) + 1, "a table has a row for no category")
            is_coded = values.arrays.format > 1 and typed(record["is_coded"], bool)
            require(is_coded or len(table) > len(levels), "a category has no row in its table")
            return CategoryEncoding(levels, table, typed(record["from_text"], bool), is_coded)
        case "rank":
            return RankEncoding(_read_levels(record), typed(record["from_text"], bool))
    return EmptyEncoding()


def _read_levels(record: Json) -> dict[str | None, int]:
    keys = [key if key is None else typed(key, str) for key in record["levels"]]
    levels = {key: code for code, key in enumerate(keys)}
    require(len(levels) == len(keys), "a category is repeated")
    return levels


def _write_notation(notation: Notation) -> Json:
    return (
        None if notation == Notation() else vars(notation) | {"remarks": sorted(notation.remarks)}
    )


def _read_notation(encoding: Json, values: ValueReader) -> Notation:
    if values.arrays.format == 1 or (record := encoding["notation"]) is None:
        return Notation()
    return Notation(
        typed(record["unit"], str),
        one_of(record["convention"], CONVENTIONS, "convention of writing"),
        frozenset(typed(remark, str) for remark in typed(record["remarks"], list)),
    )


def _read_bounds(record: list[float] | None) -> Bounds | None:
    if record is None:
        return None
    low, high = (typed(each, float) for each in typed(record, list))
    require(-math.inf < low <= high < math.inf, "a column's bounds are not a finite range")
    return low, high
