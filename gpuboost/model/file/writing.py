"""From an `Ensemble` to the file's "model" section."""

from typing import Any, assert_never

from gpuboost.model.ensemble import Ensemble
from gpuboost.model.file.archive import Json
from gpuboost.model.file.forest import write_forest
from gpuboost.model.file.schemas import write_schema
from gpuboost.model.file.values import ValueWriter
from gpuboost.model.terms import (
    MLP,
    HiddenLayer,
    Kernel,
    KernelBasis,
    Linear,
    Opaque,
    Pairs,
    Scaling,
    SimpleTerm,
    Sum,
    Term,
    Trees,
    WidenedTrees,
)


def write_model(model: Ensemble, values: ValueWriter) -> Json:
    tables = _Tables(values)
    record = {
        "schema": write_schema(model.schema, values),
        "base_score": tables.floats(model.base_score),
        "link": model.link,
        "rounds": tables.weighted(model.terms, model.steps),
        "terms": tables.terms,
        "inputs": tables.inputs,
        "forest": write_forest(tables.forest, values.arrays),
    }
    if intervals := model.intervals:
        quantiles = tables.floats([intervals.levels, intervals.errors])
        record["intervals"] = {"spread": write_model(intervals.spread, values), "rows": quantiles}
    return record


class _Tables:
    """Each term and input is written once, since prediction merges by their identity."""

    def __init__(self, values: ValueWriter) -> None:
        self._values = values
        self._places: dict[int, int] = {}
        self.terms: list[Json] = []
        self.inputs: list[Json] = []
        self.forest: list[Trees] = []

    def floats(self, array: Any) -> Json:
        return self._values.arrays.array(array, "float64")

    def weighted(self, parts: tuple[Term, ...], weights: tuple[float, ...]) -> Json:
        return {"parts": [*map(self._part, parts)], "weights": [*map(float, weights)]}

    def _part(self, term: Term) -> Json:
        if isinstance(term, Sum):
            return self.weighted(term.parts, term.weights)
        if id(term) not in self._places:
            self._places[id(term)] = len(self.terms)
            self.terms.append(self._term(term))
        return self._places[id(term)]

    def _term(self, term: SimpleTerm) -> Json:
        array = self._values.arrays.array
        match term:
            case Trees():
                self.forest.append(term)
                return {"kind": "trees"}
            case WidenedTrees():
                self.forest.append(term.trees)
                return {"kind": "widened_trees", "input": self._input(term.extra)}
            case Linear():
                return {
                    "kind": "linear",
                    "input": self._input(term.scaling),
                    "coefficients": self.floats(term.coefficients),
                }
            case HiddenLayer():
                return {
                    "kind": "hidden_layer",
                    "input": self._input(term.scaling),
                    "projection": array(term.projection, term.projection.dtype.name),
                    "coefficients": self.floats(term.coefficients),
                    "activation": term.activation,
                }
            case MLP():
                layers = [*map(self.floats, term.layers)]
                return {"kind": "perceptron", "input": self._input(term.scaling), "layers": layers}
            case Kernel():
                return {
                    "kind": "kernel",
                    "input": self._input(term.basis),
                    "coefficients": self.floats(term.coefficients),
                }
            case Opaque():
                return {
                    "kind": "opaque",
                    "input": None if term.fillers is None else self._input(term.fillers),
                    "regressors": [*map(self._values.carry, term.regressors)],
                    "coefficients": self.floats(term.coefficients),
                    "outputs": array(term.outputs, "int64"),
                    "hidden": term.hidden,
                }
        assert_never(term)

    def _input(self, shared: Any) -> int:
        if id(shared) not in self._places:
            self.inputs.append(self._input_record(shared))  # after the scaling that it refers to
            self._places[id(shared)] = len(self.inputs) - 1
        return self._places[id(shared)]

    def _input_record(self, shared: Any) -> Json:
        match shared:
            case Scaling():
                return {
                    "kind": "scaling",
                    "columns": self._values.arrays.array(shared.columns, "uint32"),
                    "rows": self.floats([shared.low, shared.high, shared.centre, shared.scale]),
                }
            case Pairs():
                return {"kind": "pairs", "input": self._input(shared.scaling)}
            case KernelBasis():
                return {
                    "kind": "kernel_basis",
                    "input": self._input(shared.scaling),
                    "centres": self.floats(shared.centres),
                    "gamma": float(shared.gamma),
                }
        return {"kind": "fillers", "values": self.floats(shared)}
