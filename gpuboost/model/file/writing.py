"""From an `Ensemble` to the file's "model" section."""

from typing import Any

import numpy as np

from gpuboost.model import schema, terms
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.file.archive import Json
from gpuboost.model.file.forest import write_forest
from gpuboost.model.file.values import ValueWriter

# For each encoding, input and term: its `kind` in the file, and then its other keys there.
LAYOUTS: dict[type, tuple[str, ...]] = {
    schema.NumberEncoding: ("number", "origin", "from_text", "form", "notation", "bounds"),
    schema.DateEncoding: ("date", "zone", "parts", "notation"),
    schema.CategoryEncoding: ("category", "levels", "table", "is_coded", "from_text", "aliases"),
    schema.RankEncoding: ("rank", "levels", "from_text"),
    schema.TextEncoding: ("text", "pieces", "weights", "coefficients"),
    schema.VectorEncoding: ("vector", "centre", "scale", "projection"),
    schema.EmptyEncoding: ("empty",),
    terms.Scaling: ("scaling", "columns", "rows"),
    terms.Pairs: ("pairs", "input"),
    terms.KernelBasis: ("kernel_basis", "input", "centres", "gamma"),
    terms.Trees: ("trees",),
    terms.WidenedTrees: ("widened_trees", "input"),
    terms.Linear: ("linear", "input", "coefficients"),
    terms.HiddenLayer: ("hidden_layer", "input", "projection", "coefficients", "activation"),
    terms.MLP: ("perceptron", "layers", "input"),
    terms.Kernel: ("kernel", "input", "coefficients"),
    terms.GaussianProcess: (
        *("gaussian_process", "input", "bends", "fences", "stretches", "centres", "slopes"),
        *("warped_slopes", "coefficients", "edges", "effects", "limits"),
        *("is_exponential", "factor", "intercept"),
    ),
    terms.Opaque: ("opaque", "input", "regressors", "coefficients", "outputs", "hidden"),
}
FLOAT_ARRAYS = {
    *("table", "centres", "coefficients", "weights", "centre"),
    *("bends", "fences", "limits", "stretches", "slopes", "warped_slopes"),
}


def write_model(model: Ensemble, values: ValueWriter) -> Json:
    tables, names = _Tables(values), model.schema.names
    record = {
        "schema": {
            "names": None if names is None else values.write([*names]),
            "encodings": [*map(tables.record, model.schema.encodings)],
        },
        "base_score": tables.floats(model.base_score),
        "link": model.link,
        "needs_offset": model.needs_offset,
        "floor": None if model.floor is None else tables.floats(model.floor),
        "units": None if model.units is None else tables.floats(model.units),
        "baseline": None if model.baseline is None else tables.floats(model.baseline),
        "rounds": tables.term(terms.Sum(model.terms, model.steps)),
        "terms": tables.terms,
        "inputs": tables.inputs,
        "forest": write_forest(tables.forest, values.arrays),
    }
    if intervals := model.intervals:
        quantiles = tables.floats([intervals.levels, intervals.errors])
        spread = write_model(intervals.spread, values)
        record["intervals"] = {
            "spread": spread,
            "rows": quantiles,
            "is_nonnegative": intervals.is_nonnegative,
        }
    return record


class _Tables:
    """Each term and input is written once, since prediction merges by their identity."""

    def __init__(self, values: ValueWriter) -> None:
        self._values, self._array = values, values.arrays.array
        self._places: dict[int, int] = {}
        self.terms: list[Json] = []
        self.inputs: list[Json] = []
        self.forest: list[terms.Trees] = []

    def floats(self, array: Any) -> Json:
        return self._array(array, "float64")

    def term(self, term: terms.Term) -> Json:
        if isinstance(term, terms.Sum):
            return {"parts": [*map(self.term, term.parts)], "weights": [*map(float, term.weights)]}
        return self._place(term, self.terms)

    def record(self, part: Any) -> Json:
        if isinstance(part, np.ndarray):
            return {"kind": "fillers", "values": self.floats(part)}
        if isinstance(part, terms.Trees | terms.WidenedTrees):
            self.forest.append(part if isinstance(part, terms.Trees) else part.trees)
        kind, *keys = next(layout for cls, layout in LAYOUTS.items() if isinstance(part, cls))
        return {"kind": kind} | {key: self._value(part, key) for key in keys}

    def _place(self, part: Any, table: list[Json]) -> int:
        if id(part) not in self._places:
            table.append(self.record(part))  # after any input that it refers to
            self._places[id(part)] = len(table) - 1
        return self._places[id(part)]

    def _value(self, part: Any, key: str) -> Json:
        """A key without a case holds the attribute of its name. A renamed attribute needs one."""
        match key:
            case "input" if isinstance(part, terms.Opaque):
                return None if part.fillers is None else self._place(part.fillers, self.inputs)
            case "input" if isinstance(part, terms.WidenedTrees):
                return self._place(part.extra, self.inputs)
            case "input":
                shared = part.basis if isinstance(part, terms.Kernel) else part.scaling
                return self._place(shared, self.inputs)
            case _ if key in FLOAT_ARRAYS:
                return self.floats(getattr(part, key))
            case "rows":
                return self.floats([part.low, part.high, part.centre, part.scale])
            case "layers" | "edges" | "effects":
                return [*map(self.floats, getattr(part, key))]
            case "projection":
                return self._array(part.projection, part.projection.dtype.name)
            case "columns":
                return self._array(part.columns, "uint32")
            case "outputs":
                return self._array(part.outputs, "int64")
            case "gamma":
                return float(part.gamma)
            case "regressors":
                return [*map(self._values.carry, part.regressors)]
            case "zone":
                return self._values.write(part.zone)
            case "pieces":
                return [*part.pieces]
            case "levels":
                return sorted(part.levels, key=part.levels.get)
            case "notation":
                own, remarks = part.notation, sorted(part.notation.remarks)
                record = {"unit": own.unit, "convention": own.convention, "remarks": remarks}
                return record if any(record.values()) else None
        return getattr(part, key)
