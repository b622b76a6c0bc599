"""Raw scores from the derived columns, as `gpuboost.inference.scores` computes them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpuboost.data.pairs import OPERATIONS
from gpuboost.export.graph import CELLS_PER_PASS, Graph, Value
from gpuboost.export.trees import Matrix, constant_trees, step_function, tree_scores
from gpuboost.inference.activations import LOWEST_EXPONENT, SATURATION
from gpuboost.losses import EPSILON
from gpuboost.model.arrays import HostArray
from gpuboost.model.columns import narrowing, tree_columns
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.terms import (
    MLP,
    SQUASH,
    GaussianProcess,
    HiddenLayer,
    Kernel,
    Linear,
    Opaque,
    Pairs,
    Scaling,
    Term,
    Trees,
    WidenedTrees,
)

ACTIVATIONS: dict[str, tuple[Any, ...]] = {
    "cos": ("Cos",),
    "tanh": ("Tanh",),
    "logistic": ("Sigmoid",),
    "relu": ("Clip", np.float32(0), np.float32(SATURATION)),
}

# Each of `OPERATIONS`: its operator, and whether it takes the scaled columns.
PAIR_OPERATORS = {
    "x1 - x2": ("Sub", False),
    "x1 * x2": ("Mul", False),
    "x1 / x2": ("Div", False),
    "z1 + z2": ("Add", True),
    "z1 - z2": ("Sub", True),
}


def exported_terms(model: Ensemble) -> list[Term]:
    """Terms that add up to the raw scores. Constants join the trees, and so cost no operator."""
    constant, flat, others = model.base_score, [], list[Term]()
    for term in model.merged_terms:
        match term:
            case Opaque(regressors=regressors):
                names = ", ".join(sorted({type(each).__name__ for each in regressors}))
                raise TypeError(
                    f"This model's pool holds {names}, which cannot be exported to ONNX. Fit it "
                    "with gpuboost's own learners alone, or pickle it."
                )
            case Linear(scaling, coefficients) if not len(scaling.columns):
                constant = constant + coefficients[:, 0]
            case Trees() if term.slopes.shape[1:] == (1, 0):
                flat.append(term)
            case _:
                others.append(term)
    flat.append(constant_trees(constant))
    return [Trees.merge(flat, [1.0] * len(flat)), *others]


class Scorer:
    """Adds terms that read `matrix` to a graph. Those that share a scaling share its z."""

    def __init__(self, graph: Graph, matrix: Matrix, n_scores: int) -> None:
        self._graph, self._matrix, self._n_scores = graph, matrix, n_scores
        self._scaled: dict[Scaling, Value] = {}

    def scores(self, terms: Sequence[Term]) -> Value:
        """Shape (rows, scores)."""
        return self._graph.add([part for term in terms for part in self._parts(term)])

    def _parts(self, term: Term) -> Iterator[Value]:
        match term:
            case Trees():
                yield from tree_scores(self._graph, term, self._matrix, self._n_scores)
            case WidenedTrees():
                yield from self._widened_trees(term)
            case Linear(scaling, coefficients):
                yield self._affine(self._z(scaling), coefficients)
            case HiddenLayer():
                yield from self._hidden_layer(term)
            case MLP():
                yield self._mlp(term)
            case Kernel():
                yield from self._kernel(term)
            case GaussianProcess():
                yield self._process(term)
            case _:
                raise TypeError(f"A term of the kind {type(term).__name__} has no form in ONNX.")

    def _z(self, scaling: Scaling) -> Value:
        """Without the trailing 1. Trees split on it, so each step rounds as the kernels' does."""
        if scaling not in self._scaled:
            op, x = self._graph.op, self._graph.take(self._matrix.value, scaling.columns)
            clipped = op("Min", op("Max", x, scaling.low), scaling.high)
            z = op("Mul", op("Sub", clipped, scaling.centre), 1 / scaling.scale)
            self._scaled[scaling] = op("Where", op("IsNaN", x), 0.0, z)
        return self._scaled[scaling]

    def _affine(self, x: Value, layer: HostArray) -> Value:
        """`layer` is (units, inputs + 1), with the biases last."""
        layer = layer.astype(np.float64)
        return self._graph.op("Gemm", x, layer[:, :-1], layer[:, -1], transB=1)

    def _widened_trees(self, term: WidenedTrees) -> Iterator[Value]:
        graph, columns = self._graph, np.union1d(tree_columns(term.trees), np.uint32(0))
        value, width, known = self._matrix
        own, places = columns[columns < width], columns[columns >= width] - width
        blocks = [graph.take(value, own)]
        if len(places):
            blocks.append(
                self._pairs(term.extra.scaling, places)
                if isinstance(term.extra, Pairs)
                else graph.take(self._z(term.extra), places)
            )
        trees = narrowing(columns, 1 + columns[-1])(term.trees)
        n_levels = {place: known[each] for place, each in enumerate(own.tolist()) if each in known}
        wide = Matrix(graph.join(blocks), len(columns), n_levels)
        return tree_scores(graph, trees, wide, self._n_scores)

    def _pairs(self, scaling: Scaling, places: HostArray) -> Value:
        graph, pairs = self._graph, np.array(np.triu_indices(len(scaling.columns), 1))
        (operations, pair_of_place), blocks = np.divmod(places, pairs.shape[1]), []
        for number in np.unique(operations):
            operator, is_scaled = PAIR_OPERATORS[OPERATIONS[number]]
            own = pairs[:, pair_of_place[operations == number]]
            source = self._z(scaling) if is_scaled else self._matrix.value
            sides = own if is_scaled else scaling.columns[own]
            blocks.append(graph.op(operator, *(graph.take(source, side) for side in sides)))
        made = graph.join(blocks)
        return graph.op("Where", graph.op("IsInf", made), np.nan, made)

    def _hidden_layer(self, term: HiddenLayer) -> Iterator[Value]:
        graph, (operator, *limits) = self._graph, ACTIVATIONS[term.activation]
        for units in _passes(len(term.projection)):
            inputs = self._affine(self._z(term.scaling), term.projection[units])
            values = graph.op(operator, graph.cast(inputs, np.float32), *limits)  # as in `predict`
            yield graph.op("MatMul", graph.cast(values, np.float64), term.coefficients[:, units].T)

    def _mlp(self, term: MLP) -> Value:
        """The gates take the same steps in float32 as the CPU's kernel, and so round alike."""
        graph, op, z = self._graph, self._graph.op, self._z(term.scaling)
        one, half = np.float32(1), np.float32(0.5)
        values = op("Div", z, op("Sqrt", op("Add", op("Div", op("Mul", z, z), SQUASH**2), 1.0)))
        for layer in term.layers[:-1]:
            x = graph.cast(self._affine(values, layer), np.float32)
            sine = op("Mul", x, op("Reciprocal", op("Sqrt", op("Add", op("Mul", x, x), one))))
            values = graph.cast(op("Mul", x, op("Add", op("Mul", sine, half), half)), np.float64)
        return self._affine(values, term.layers[-1])

    def _kernel(self, term: Kernel) -> Iterator[Value]:
        """By the same steps as `gpuboost.inference.activations.gaussian`."""
        op, basis, z = self._graph.op, term.basis, self._z(term.basis.scaling)
        lowered = basis.gamma * (1 - 2 * (basis.centres.shape[1] + 2) * EPSILON)
        own = op("Mul", op("ReduceSum", op("Mul", z, z), [1]), lowered)
        for units in _passes(len(basis.centres)):
            centres = basis.centres[units]
            layer = np.column_stack([2 * basis.gamma * centres, -lowered * (centres**2).sum(1)])
            exponents = op("Clip", op("Sub", self._affine(z, layer), own), LOWEST_EXPONENT, 0.0)
            intercept = term.coefficients[:, -1] * (units.start == 0)
            weights = np.column_stack([term.coefficients[:, :-1][:, units], intercept])
            yield self._affine(op("Exp", exponents), weights)

    def _process(self, term: GaussianProcess) -> Value:
        graph, op, z, centres = self._graph, self._graph.op, self._z(term.scaling), term.centres
        places, parts = np.arange(len(term.scaling.columns)), [self._affine(z, term.slopes)]
        if width := len(term.bends):
            own = graph.take(z, places[:width])
            fenced = op("Min", op("Max", own, term.fences[0]), term.fences[1])
            u = op("Mul", op("Log", op("Add", op("Mul", fenced, term.bends), 1.0)), term.stretches)
            layer = np.column_stack([-2 * centres, 1 + np.vecdot(centres, centres)])
            spans = op("Add", self._affine(u, layer), op("ReduceSum", op("Mul", u, u), [1]))
            parts.append(op("MatMul", u, term.warped_slopes.T))
            parts.append(op("MatMul", op("Reciprocal", spans), term.coefficients.T))
        else:
            parts.append(term.coefficients.sum(axis=1))
        coded = places[len(places) - len(term.edges) :]
        for place, edges, effects in zip(coded, term.edges, term.effects, strict=True):
            steps = np.arange(len(edges) + 1.0)
            step = graph.cast(step_function(graph, graph.take(z, [place]), edges, steps), np.int64)
            parts.append(op("Gather", effects.T, op("Squeeze", step, [1])))
        f = op("Clip", graph.add(parts), *term.limits)
        f = op("Exp", f) if term.is_exponential else f
        return op("Add", op("Mul", f, term.factor), term.intercept)


def _passes(n_units: int) -> list[slice]:
    return [slice(first, first + CELLS_PER_PASS) for first in range(0, n_units, CELLS_PER_PASS)]
