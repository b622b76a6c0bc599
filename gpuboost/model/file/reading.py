"""From the file's "model" section to an `Ensemble` that kernels can run without bounds checks."""

import math
from dataclasses import replace
from datetime import tzinfo
from typing import Any, get_args

import numpy as np

from gpuboost.model import schema, terms
from gpuboost.model.arrays import HostArray
from gpuboost.model.ensemble import Ensemble, Intervals
from gpuboost.model.file.archive import Json
from gpuboost.model.file.checks import entry, one_of, require, typed
from gpuboost.model.file.forest import read_forest
from gpuboost.model.file.values import ValueReader

LINKS = ("identity", "log", "sorted")
ACTIVATIONS = ("cos", "relu", "tanh", "logistic")
CALENDAR_PARTS = ("month", "day", "weekday", "time_of_day")
CONVENTIONS = ("", ".", ",", "dmy", "mdy", "ymd", "h:mm", "m:ss")
N_PAIR_OPERATIONS = 5
MOST_PAIRED_COLUMNS = 100  # prediction makes every pair of them


def read_model(record: Json, values: ValueReader) -> Ensemble:
    columns = _read_schema(record["schema"], values)
    base_score = values.arrays.array(record["base_score"], "float64", None)
    require(len(base_score) and np.isfinite(base_score).all(), "the base score is not finite")
    n_columns = sum(encoding.width for encoding in columns.encodings)
    rounds = _Tables(record, values, n_columns, len(base_score)).weighted(record["rounds"])
    link = one_of(record["link"], LINKS, "link")
    intervals = record.get("intervals") and _read_intervals(record["intervals"], values, n_columns)
    model = Ensemble(columns, base_score, rounds.parts, rounds.weights, link, intervals or None)
    return model if values.arrays.format == 1 else _with_output_stage(model, record, values)


def _with_output_stage(model: Ensemble, record: Json, values: ValueReader) -> Ensemble:
    if (units := record["units"]) is not None:
        units = values.arrays.array(units, "float64", len(model.base_score))
        require(((units > 0) & (units < math.inf)).all(), "a target's unit is not valid")
    if (baseline := record["baseline"]) is not None:
        baseline = values.arrays.array(baseline, "float64", 2, None)
        require(_are_rising(baseline) and baseline[1, 0] >= 0, "the baseline hazard does not rise")
    if (floor := record["floor"]) is not None:
        floor = values.arrays.array(floor, "float64", len(model.base_score))
        require((floor < math.inf).all(), "a floor is not valid")
    needs_offset = typed(record["needs_offset"], bool)
    return replace(model, units=units, needs_offset=needs_offset, floor=floor, baseline=baseline)


def _are_rising(rows: HostArray) -> bool:
    return bool(rows.size and np.isfinite(rows).all() and (rows[:, 1:] >= rows[:, :-1]).all())


def _read_intervals(record: Json, values: ValueReader, n_columns: int) -> Intervals:
    spread = read_model(record["spread"], values)
    shape = sum(encoding.width for encoding in spread.schema.encodings), len(spread.base_score)
    require(shape == (n_columns + 1, 1), "the intervals do not match the model")
    levels, errors = rows = values.arrays.array(record["rows"], "float64", 2, None)
    require(_are_rising(rows), "the intervals' quantiles do not rise")
    is_nonnegative = values.arrays.format > 1 and typed(record["is_nonnegative"], bool)
    return Intervals(spread, levels, errors, is_nonnegative)


def _read_schema(record: Json, values: ValueReader) -> schema.Schema:
    encodings = tuple(_read_encoding(each, values) for each in typed(record["encodings"], list))
    require(encodings, "the model has no columns")
    if record["names"] is None:
        return schema.Schema(None, encodings)
    names = tuple(values.read(typed(record["names"], list)))
    require(len({*names}) == len(names) == len(encodings), "the columns do not have a name each")
    return schema.Schema(names, encodings)


def _read_encoding(record: Json, values: ValueReader) -> schema.Encoding:
    match record["kind"]:
        case "number":
            origin, from_text = typed(record["origin"], int), typed(record["from_text"], bool)
            require(abs(origin) < 2**128, "a column's origin is too large")
            one_of(record["form"], get_args(schema.NumberForm), "form of numbers")
            notation = _read_notation(record, values)
            bounds = _read_bounds(record["bounds"]) if values.arrays.format > 1 else None
            return schema.NumberEncoding(origin, from_text, record["form"], notation, bounds)
        case "date":
            zone = values.read(record["zone"])
            require(isinstance(zone, tzinfo | None), "a column's zone is no time zone")
            parts = [one_of(part, CALENDAR_PARTS, "calendar part") for part in record["parts"]]
            require(len({*parts}) == len(parts), "a calendar part is repeated")
            return schema.DateEncoding(zone, tuple(parts), _read_notation(record, values))
        case "category":
            levels, from_text = _read_levels(record), typed(record["from_text"], bool)
            table = values.arrays.array(record["table"], "float64", None, None)
            require(table.size, "a table of categories is empty")
            require(len(table) <= len(levels) + 1, "a table has a row for no category")
            is_coded = values.arrays.format > 1 and typed(record["is_coded"], bool)
            require(is_coded or len(table) > len(levels), "a category has no row in its table")
            listed = typed(record["aliases"], list) if values.arrays.format > 1 else []
            aliases = tuple(typed(alias, str) for alias in listed)
            return schema.CategoryEncoding(levels, table, from_text, is_coded, aliases)
        case "rank":
            return schema.RankEncoding(_read_levels(record), typed(record["from_text"], bool))
        case "text":
            pieces = {typed(piece, str): i for i, piece in enumerate(typed(record["pieces"], list))}
            weights = values.arrays.array(record["weights"], "float64", len(record["pieces"]))
            slopes = values.arrays.array(record["coefficients"], "float64", len(pieces), None)
            is_sound = len(pieces) == len(weights) and slopes.size and (weights > 0).all()
            require(is_sound, "the pieces of a text column are not valid")
            return schema.TextEncoding(pieces, weights, slopes)
        case "vector":
            centre = values.arrays.array(record["centre"], "float64", None)
            projection = values.arrays.array(record["projection"], "float64", len(centre), None)
            require(projection.size and typed(record["scale"], float) > 0, "a vector is empty")
            return schema.VectorEncoding(centre, record["scale"], projection)
        case "empty":
            return schema.EmptyEncoding()
    raise ValueError(f"this version knows no encoding {record['kind']!r:.60}")


def _read_levels(record: Json) -> dict[str | None, int]:
    keys = [key if key is None else typed(key, str) for key in record["levels"]]
    levels = {key: code for code, key in enumerate(keys)}
    require(len(levels) == len(keys), "a category is repeated")
    return levels


def _read_notation(encoding: Json, values: ValueReader) -> schema.Notation:
    if values.arrays.format == 1 or (record := encoding["notation"]) is None:
        return schema.Notation()
    return schema.Notation(
        typed(record["unit"], str),
        one_of(record["convention"], CONVENTIONS, "convention of writing"),
        frozenset(typed(remark, str) for remark in typed(record["remarks"], list)),
    )


def _read_bounds(record: list[float] | None) -> schema.Bounds | None:
    if record is None:
        return None
    low, high = (typed(each, float) for each in typed(record, list))
    require(-math.inf < low <= high < math.inf, "a column's bounds are not a finite range")
    return low, high


class _Tables:
    def __init__(self, model: Json, values: ValueReader, n_columns: int, n_outputs: int) -> None:
        self._values, self._n_columns, self._n_outputs = values, n_columns, n_outputs
        self._forest = read_forest(model["forest"], values.arrays, n_outputs)
        self._inputs: list[Any] = []
        for record in typed(model["inputs"], list):
            self._inputs.append(self._read_input(record))
        self._terms = [self._read_term(record) for record in typed(model["terms"], list)]
        require(next(self._forest, None) is None, "some trees belong to no term")

    def weighted(self, record: Json) -> terms.Sum:
        """Sums are spelt out where they are used, so none is larger than its text."""
        parts: list[terms.Term] = [
            self.weighted(part) if isinstance(part, dict) else entry(self._terms, part)
            for part in typed(record["parts"], list)
        ]
        weights = tuple(typed(weight, float) for weight in record["weights"])
        require(len(parts) == len(weights), "a sum does not have a weight for each part")
        require(all(map(math.isfinite, weights)), "a weight is not finite")
        return terms.Sum(tuple(parts), weights)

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
                return terms.Scaling(columns, low, high, centre, scale)
            case "pairs":
                scaling = self._input(record, terms.Scaling)
                require(2 <= len(scaling.columns) <= MOST_PAIRED_COLUMNS, "pairs are out of range")
                return terms.Pairs(scaling)
            case "kernel_basis":
                scaling = self._input(record, terms.Scaling)
                centres = self._floats(record["centres"], None, len(scaling.columns))
                require(0 <= typed(record["gamma"], float) < math.inf, "a gamma is out of range")
                return terms.KernelBasis(scaling, centres, record["gamma"])
            case "fillers":
                return self._floats(record["values"], self._n_columns)
        raise ValueError(f"this version knows no input {record['kind']!r:.60}")

    def _read_term(self, record: Json) -> terms.SimpleTerm:
        array, n_outputs = self._values.arrays.array, self._n_outputs
        match record["kind"]:
            case "trees":
                return self._next_trees(self._n_columns)
            case "widened_trees":
                extra = self._input(record, terms.Pairs, terms.Scaling)
                if isinstance(extra, terms.Pairs):
                    n_extra = N_PAIR_OPERATIONS * math.comb(len(extra.scaling.columns), 2)
                else:
                    n_extra = len(extra.columns)
                return terms.WidenedTrees(extra, self._next_trees(self._n_columns + n_extra))
            case "linear":
                scaling = self._input(record, terms.Scaling)
                width = len(scaling.columns) + 1
                return terms.Linear(scaling, self._floats(record["coefficients"], n_outputs, width))
            case "hidden_layer":
                scaling = self._input(record, terms.Scaling)
                dtype = one_of(record["projection"]["dtype"], ("float32", "float64"), "projection")
                projection = array(record["projection"], dtype, None, len(scaling.columns) + 1)
                coefficients = self._floats(record["coefficients"], n_outputs, len(projection))
                activation = one_of(record["activation"], ACTIVATIONS, "activation")
                return terms.HiddenLayer(scaling, projection, coefficients, activation)
            case "perceptron":
                scaling = self._input(record, terms.Scaling)
                layers, width = [], len(scaling.columns)
                for layer in typed(record["layers"], list):
                    layers.append(self._floats(layer, None, width + 1))
                    width = len(layers[-1])
                require(layers and width == n_outputs, "a network does not end in the scores")
                return terms.MLP(scaling, tuple(layers))
            case "kernel":
                basis = self._input(record, terms.KernelBasis)
                width = len(basis.centres) + 1
                return terms.Kernel(basis, self._floats(record["coefficients"], n_outputs, width))
            case "gaussian_process":
                return self._read_process(record)
            case "opaque":
                require(self._values.objects, "only a pickle can hold a user's regressors")
                fillers = None if record["input"] is None else self._input(record, np.ndarray)
                regressors = tuple(self._values.read(record["regressors"]))
                coefficients = self._floats(record["coefficients"], len(regressors))
                outputs = array(record["outputs"], "int64", len(regressors))
                hidden = record["hidden"] if self._values.arrays.format > 1 else ()
                return terms.Opaque(fillers, regressors, coefficients, outputs, (*hidden,))
        raise ValueError(f"this version knows no term {record['kind']!r:.60}")

    def _read_process(self, record: Json) -> terms.GaussianProcess:
        n_columns = len((scaling := self._input(record, terms.Scaling)).columns)
        width = (centres := self._floats(record["centres"], None, None)).shape[1]
        edges = tuple(self._floats(own, None) for own in typed(record["edges"], list))
        require(width + len(edges) <= n_columns, "a process has too few columns")
        steps = zip(typed(record["effects"], list), edges, strict=True)
        effects = tuple(self._floats(own, self._n_outputs, len(ends) + 1) for own, ends in steps)
        return terms.GaussianProcess(
            scaling,
            bends=self._floats(record["bends"], width),
            fences=self._floats(record["fences"], 2, width),
            stretches=self._floats(record["stretches"], width),
            centres=centres,
            slopes=self._floats(record["slopes"], self._n_outputs, n_columns + 1),
            warped_slopes=self._floats(record["warped_slopes"], self._n_outputs, width),
            coefficients=self._floats(record["coefficients"], self._n_outputs, len(centres)),
            edges=edges,
            effects=effects,
            limits=self._floats(record["limits"], 2),
            is_exponential=typed(record["is_exponential"], bool),
            factor=typed(record["factor"], float),
            intercept=typed(record["intercept"], float),
        )

    def _next_trees(self, n_columns: int) -> terms.Trees:
        if (group := next(self._forest, None)) is None:
            raise ValueError("a term lacks its trees")
        trees, reach = group
        require(reach <= n_columns, "a tree reads outside the table")
        return trees
