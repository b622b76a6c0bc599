"""The schema in the file."""

from datetime import tzinfo
from typing import get_args

from gpuboost.model.file.archive import Json
from gpuboost.model.file.checks import one_of, require, typed
from gpuboost.model.file.values import ValueReader, ValueWriter
from gpuboost.model.schema import (
    CategoryEncoding,
    DateEncoding,
    EmptyEncoding,
    Encoding,
    NumberEncoding,
    NumberForm,
    Schema,
)

CALENDAR_PARTS = ("month", "day", "weekday", "time_of_day")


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
            }
        case DateEncoding():
            return {"kind": "date", "zone": values.write(encoding.zone), "parts": encoding.parts}
        case CategoryEncoding():
            return {
                "kind": "category",
                "levels": sorted(encoding.levels, key=encoding.levels.__getitem__),
                "table": values.arrays.array(encoding.table, "float64"),
                "is_coded": encoding.is_coded,
                "from_text": encoding.from_text,
            }
        case EmptyEncoding():
            return {"kind": "empty"}


def _read_encoding(record: Json, values: ValueReader) -> Encoding:
    match one_of(record["kind"], ("number", "date", "category", "empty"), "encoding"):
        case "number":
            require(abs(typed(record["origin"], int)) < 2**128, "a column's origin is too large")
            one_of(record["form"], get_args(NumberForm), "form of numbers")
            return NumberEncoding(
                record["origin"], typed(record["from_text"], bool), record["form"]
            )
        case "date":
            zone = values.read(record["zone"])
            require(isinstance(zone, tzinfo | None), "a column's zone is no time zone")
            parts = [one_of(part, CALENDAR_PARTS, "calendar part") for part in record["parts"]]
            require(len({*parts}) == len(parts), "a calendar part is repeated")
            return DateEncoding(zone, tuple(parts))
        case "category":
            keys = [key if key is None else typed(key, str) for key in record["levels"]]
            levels = {key: code for code, key in enumerate(keys)}
            require(len(levels) == len(keys), "a category is repeated")
            table = values.arrays.array(record["table"], "float64", len(levels) + 1, None)
            require(table.size, "a table of categories is empty")
            is_coded = values.arrays.format > 1 and typed(record["is_coded"], bool)
            return CategoryEncoding(levels, table, typed(record["from_text"], bool), is_coded)
    return EmptyEncoding()
