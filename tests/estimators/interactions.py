"""Two ways to see that a model has no forbidden interaction: by its terms, and by its scores."""

from itertools import combinations, product

import numpy as np

from gpuboost.data.pairs import OPERATIONS
from gpuboost.model.terms import (
    MLP,
    GaussianProcess,
    HiddenLayer,
    Kernel,
    Linear,
    Pairs,
    Trees,
    WidenedTrees,
    simple_terms,
)
from tests.learners.limits import is_allowed, leaf_paths


def table(n_rows=500, n_classes=0):
    """Every two columns interact."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5))
    y = X.sum(axis=1) + X.sum(axis=1) ** 2 / 2 + X[:, :3].prod(axis=1)
    return X, y.argsort().argsort() * n_classes // n_rows if n_classes else y


def acting_together(term, width):
    """The derived columns of each of its parts that cannot be taken apart as a sum."""
    reads = [{column} for column in range(width)]
    match term:
        case WidenedTrees(Pairs(scaling), trees):
            reads += [*map(set, combinations(scaling.columns, 2))] * len(OPERATIONS)
        case WidenedTrees(scaling, trees):
            reads += [{column} for column in scaling.columns]
        case Trees():
            trees = term
        case HiddenLayer(scaling, projection):
            return [{*scaling.columns[unit[:-1] != 0]} for unit in projection]
        case Kernel(basis):
            return [{*basis.scaling.columns}]
        case MLP(scaling) | GaussianProcess(scaling):
            return [{*scaling.columns}]
        case Linear():
            return []
    found = []
    for tree, _, path in leaf_paths(trees):
        on_path = set().union(*(reads[column] for column in path))
        found += [on_path, *(on_path | reads[column] for column in trees.slope_columns[tree])]
    return found


def input_sets(model):
    """The input columns that act together somewhere in the model."""
    ensemble = model.get_model()
    sources = ensemble.schema.sources
    return {
        frozenset(sources[[*columns]].tolist())
        for term in ensemble.terms
        for part, _ in simple_terms(term)
        for columns in acting_together(part, len(sources))
    }


def mixed_difference(model, X, columns):
    """The largest one of the raw score, as a share of its spread."""
    score, rows, others = getattr(model, "decision_function", model.predict), X[:40], X[40:80]
    total = 0
    for is_swapped in product([False, True], repeat=len(columns)):
        own, swapped = rows.copy(), np.compress(is_swapped, columns)
        own[:, swapped] = others[:, swapped]
        total = total + (-1) ** len(swapped) * score(own)
    return np.abs(total).max() / score(X).std()


def assert_kept(model, X, allowed):
    assert all(is_allowed(allowed, inputs) for inputs in input_sets(model))
    for columns in combinations(range(X.shape[1]), 3 if allowed == "pairwise" else 2):
        if not is_allowed(allowed, {*columns}):
            assert mixed_difference(model, X, columns) < 1e-4  # hidden units are float32
