"""What `gpuboost fit` prints: the held-out score, and each column's reading and importance."""

import math
from collections.abc import Callable
from typing import Any

from gpuboost.data.wording import column_labels, count, largest, number, shorten
from gpuboost.model.record import FitRecord
from gpuboost.model.schema import (
    CategoryEncoding,
    DateEncoding,
    EmptyEncoding,
    Notation,
    NumberEncoding,
    RankEncoding,
    TextEncoding,
    VectorEncoding,
)

MOST_CLASSES_SHOWN = 10

# How a column was read, by the class of its encoding.
READINGS: dict[type, Callable[[Any], str]] = {
    NumberEncoding: lambda encoding: encoding.form + _written(encoding.notation),
    DateEncoding: lambda encoding: "dates" + _written(encoding.notation),
    CategoryEncoding: lambda encoding: f"categories, {count(len(encoding.levels), 'level')}",
    RankEncoding: lambda encoding: f"ordered categories, {count(len(encoding.levels), 'level')}",
    TextEncoding: lambda encoding: "free text",
    VectorEncoding: lambda encoding: f"vectors of {len(encoding.centre):,} numbers",
    EmptyEncoding: lambda encoding: "not used: empty, or row numbers",
}
CONVENTIONS = {",": "decimal comma", "dmy": "day first", "mdy": "month first", "ymd": "year first"}


def report(model: Any, target: str) -> str:
    record: FitRecord = model.get_record()
    lines = [
        f"{_task(record, shorten(target))}, in {count(model.n_iter_, 'round')} on {model.device_}",
        *(f"Found {each}." for each in record.findings),
        *(f"Left out {each}." for each in record.left_out),
        _score(record),
        "",
        *_columns(model),
    ]
    return "\n".join(lines)


def _task(record: FitRecord, target: str) -> str:
    if record.classes is None:
        return f"Regression of {target}"
    shown = [*map(shorten, record.classes[:MOST_CLASSES_SHOWN])]
    shown += ["..."] * (len(record.classes) > len(shown))
    return f"Classification of {target} into {len(record.classes):,} classes ({', '.join(shown)})"


def _score(record: FitRecord) -> str:
    if not (losses := record.history["validation_loss"]):
        return "There are too few rows to hold any out, so there is no score."
    start, end = record.losses_before()[0, 1], losses[-1]
    if record.classes is not None:
        return f"Held-out log loss: {number(end)}, against {number(start)} with no columns"
    share = f" (R2 {1 - end / start:.3f})" if start else ""
    errors = number(math.sqrt(end)), number(math.sqrt(start))
    return f"Held-out RMSE: {errors[0]}, against {errors[1]} with no columns{share}"


def _columns(model: Any) -> list[str]:
    schema, shares = model.get_model().schema, model.feature_importances_
    order = largest(shares, len(shares))
    labels = column_labels(schema.names, order)
    width = max(map(len, ["Column", *labels]))
    lines = [f"{'Column':{width}}  Importance  Read as"]
    for label, j in zip(labels, order, strict=True):
        encoding = schema.encodings[j]
        lines.append(f"{label:{width}}  {shares[j]:10.1%}  {READINGS[type(encoding)](encoding)}")
    return lines


def _written(notation: Notation) -> str:
    unit = notation.unit.removeprefix("1").strip()
    facts = [unit and f"in {shorten(unit)}", CONVENTIONS.get(notation.convention)]
    if notation.remarks:
        facts.append(f"text such as {shorten(min(notation.remarks))!r} as gaps")
    return "".join(f", {fact}" for fact in facts if fact)
