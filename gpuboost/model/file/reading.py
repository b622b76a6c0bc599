"""From the file's "model" section to an `Ensemble` that kernels can run without bounds checks."""

import math
from typing import Any

import numpy as np

from gpuboost.model.arrays import HostArray
from gpuboost.model.ensemble import Ensemble, Intervals
from gpuboost.model.file.archive import Json
from gpuboost.model.file.checks import entry, one_of, require, typed
from gpuboost.model.file.forest import read_forest
from gpuboost.model.file.schemas import read_schema
from gpuboost.model.file.values import ValueReader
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

LINKS = ("identity", "log", "sorted")
ACTIVATIONS = ("cos", "relu", "tanh", "logistic")
N_PAIR_OPERATIONS = 5
MOST_PAIRED_COLUMNS = 100  # prediction makes every pair of them


def read_model(record: Json, values: ValueReader) -> Ensemble:
    schema = read_schema(record["schema"], values)
    base_score = values.arrays.array(record["base_score"], "float64", None)
    require(len(base_score) and np.isfinite(base_score).all(), "the base score is not finite")
    n_columns = sum(encoding.width for encoding in schema.encodings)
    rounds = _Tables(record, values, n_columns, len(base_score)).weighted(record["rounds"])
    link = one_of(record["link"], LINKS, "link")
    intervals = record.get("intervals") and _read_intervals(record["intervals"], values, n_columns)
    return Ensemble(schema, base_score, rounds.parts, rounds.weights, link, intervals or None)


def _read_intervals(record: Json, values: ValueReader, n_columns: int) -> Intervals:
    spread = read_model(record["spread"], values)
    shape = sum(encoding.width for encoding in spread.schema.encodings), len(spread.base_score)
    require(shape == (n_columns + 1, 1), "the intervals do not match the model")
    levels, errors = rows = values.arrays.array(record["rows"], "float64", 2, None)
    is_rising = np.isfinite(rows).all() and (rows[:, 1:] >= rows[:, :-1]).all()
    require(len(levels) and is_rising, "the intervals' quantiles do not rise")
    return Intervals(spread, levels, errors)


class _Tables:
    def __init__(self, model: Json, values: ValueReader, n_columns: int, n_outputs: int) -> None:
        self._values, self._n_columns, self._n_outputs = values, n_columns, n_outputs
        self._forest = read_forest(model["forest"], values.arrays, n_outputs)
        self._inputs: list[Any] = []
        for record in typed(model["inputs"], list):
            self._inputs.append(self._read_input(record))
        self._terms = [self._read_term(record) for record in typed(model["terms"], list)]
        require(next(self._forest, None) is None, "some trees belong to no term")

    def weighted(self, record: Json) -> Sum:
        """Sums are spelt out where they are used, so none is larger than its text."""
        parts: list[Term] = [
            self.weighted(part) if isinstance(part, dict) else entry(self._terms, part)
            for part in typed(record["parts"], list)
        ]
        weights = tuple(typed(weight, float) for weight in record["weights"])
        require(len(parts) == len(weights), "a sum does not have a weight for each part")
        require(all(map(math.isfinite, weights)), "a weight is not finite")
        return Sum(tuple(parts), weights)

    def _floats(self, reference: Json, *shape: int | None) -> HostArray:
        return self._values.arrays.array(reference, "float64", *shape)

    def _input(self, record: Json, *kinds: type) -> Any:
        found = entry(self._inputs, record["input"])
        require(isinstance(found, kinds), "an input is of the wrong kind for what reads it")
        return found

    def _read_input(self, record: Json) -> Any:
        match record["kind"]:
            case "scaling":
                columns = self._values.arrays.array(record["columns"], "uint32", None)
                require((columns < self._n_columns).all(), "a scaling reads outside the table")
                low, high, centre, scale = rows = self._floats(record["rows"], 4, len(columns))
                require(not np.isnan(rows).any() and (scale > 0).all(), "a scaling is not valid")
                return Scaling(columns, low, high, centre, scale)
            case "pairs":
                scaling = self._input(record, Scaling)
                require(2 <= len(scaling.columns) <= MOST_PAIRED_COLUMNS, "pairs are out of range")
                return Pairs(scaling)
            case "kernel_basis":
                scaling = self._input(record, Scaling)
                centres = self._floats(record["centres"], None, len(scaling.columns))
                require(0 <= typed(record["gamma"], float) < math.inf, "a gamma is out of range")
                return KernelBasis(scaling, centres, record["gamma"])
            case "fillers":
                return self._floats(record["values"], self._n_columns)
        raise ValueError(f"this version knows no input {record['kind']!r:.60}")

    def _read_term(self, record: Json) -> SimpleTerm:
        array, n_outputs = self._values.arrays.array, self._n_outputs
        match record["kind"]:
            case "trees":
                return self._next_trees(self._n_columns)
            case "widened_trees":
                extra = self._input(record, Pairs, Scaling)
                if isinstance(extra, Pairs):
                    n_extra = N_PAIR_OPERATIONS * math.comb(len(extra.scaling.columns), 2)
                else:
                    n_extra = len(extra.columns)
                return WidenedTrees(extra, self._next_trees(self._n_columns + n_extra))
            case "linear":
                scaling = self._input(record, Scaling)
                width = len(scaling.columns) + 1
                return Linear(scaling, self._floats(record["coefficients"], n_outputs, width))
            case "hidden_layer":
                scaling = self._input(record, Scaling)
                dtype = one_of(record["projection"]["dtype"], ("float32", "float64"), "projection")
                projection = array(record["projection"], dtype, None, len(scaling.columns) + 1)
                coefficients = self._floats(record["coefficients"], n_outputs, len(projection))
                activation = one_of(record["activation"], ACTIVATIONS, "activation")
                return HiddenLayer(scaling, projection, coefficients, activation)
            case "perceptron":
                scaling = self._input(record, Scaling)
                layers, width = [], len(scaling.columns)
                for layer in typed(record["layers"], list):
                    layers.append(self._floats(layer, None, width + 1))
                    width = len(layers[-1])
                require(layers and width == n_outputs, "a network does not end in the scores")
                return MLP(scaling, tuple(layers))
            case "kernel":
                basis = self._input(record, KernelBasis)
                width = len(basis.centres) + 1
                return Kernel(basis, self._floats(record["coefficients"], n_outputs, width))
            case "opaque":
                require(self._values.objects, "only a pickle can hold a user's regressors")
                fillers = None if record["input"] is None else self._input(record, np.ndarray)
                regressors = tuple(self._values.read(record["regressors"]))
                coefficients = self._floats(record["coefficients"], len(regressors))
                outputs = array(record["outputs"], "int64", len(regressors))
                hidden = record["hidden"] if self._values.arrays.format > 1 else ()
                return Opaque(fillers, regressors, coefficients, outputs, (*hidden,))
        raise ValueError(f"this version knows no term {record['kind']!r:.60}")

    def _next_trees(self, n_columns: int) -> Trees:
        if (group := next(self._forest, None)) is None:
            raise ValueError("a term lacks its trees")
        trees, reach = group
        require(reach <= n_columns, "a tree reads outside the table")
        return trees
