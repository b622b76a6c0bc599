"""Trees from scikit-learn or cuML, read into the same term as the grower's."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpuboost.backend import LibraryTree
from gpuboost.data.bins import Binning
from gpuboost.data.view import DataView
from gpuboost.learners.base import Fitter, Proposal
from gpuboost.learners.step import NewtonStep
from gpuboost.learners.tree.plain import TreeLearner
from gpuboost.model.terms import TREE_NODE, Trees


@dataclass(frozen=True)
class LibraryTreeLearner(TreeLearner):
    """The libraries round their input to float32, so they get the bin codes, not the values."""

    def start(self, data: DataView) -> Fitter:
        unmet = {
            "interaction_cst": data.interactions,
            "l2_regularization": self.l2_regularization,
            "max_leaf_nodes": self.max_leaf_nodes,
            "min_split_gain": self.min_split_gain,
        }
        if name := next(filter(unmet.get, unmet), None):
            raise ValueError(
                f"tree_engine='library' cannot keep {name}. Use tree_engine='builtin', or leave "
                f"{name} at its default."
            )
        return partial(self.fit, data)

    def fit(self, data: DataView, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        backend, rule = data.backend, self.split_rule(data, data.binning)
        trees: list[Trees] = []
        lists = [data.training.rows] if step.rows is None else step.rows
        for number in range(max(len(lists), len(step.g))):
            rows, output = lists[number % len(lists)], number % len(step.g)
            seed = int(rng.integers(2**31))
            g, h = step.g[output][rows], step.h[output][rows]
            response = -g / h
            # The libraries' tolerances are absolute, so they get numbers of about one.
            unit = float(backend.xp.abs(response).mean()) or 1.0
            weight = float(h.mean())
            fitted = backend.fit_library_tree(
                data.bins.by_row[rows, : data.bins.n_columns],
                response / unit,
                h / weight,
                rule,
                seed,
            )
            trees.append(_read_tree(fitted, data.binning, output, unit, weight))

        term = Trees.merge(trees, [1.0] * len(trees))
        apart = replace(term, outputs=np.arange(len(trees), dtype=np.uint32))
        scores = backend.xp.zeros((len(trees), len(data.matrix)))
        backend.add_trees(data.matrix[:], apart, scores)
        return Proposal(scores, (), lambda: term)


def _read_tree(
    tree: LibraryTree, binning: Binning, output: int, unit: float, weight: float
) -> Trees:
    """Renumber the nodes so that siblings are neighbours, and go from codes to values."""
    splits = np.flatnonzero(tree.left >= 0)
    left, right, column = tree.left[splits], tree.right[splits], tree.column[splits]
    order = np.append(0, np.column_stack([left, right]))
    place = np.argsort(order)
    values, n_left, n_right = tree.value * unit, tree.count[left], tree.count[right]

    nodes = np.zeros(len(order), TREE_NODE)
    nodes["threshold"], nodes["child"], nodes["cover"] = np.inf, place, tree.count
    nodes["threshold"][splits] = binning.edges[column, tree.threshold[splits].astype(np.intp)]
    nodes["column"][splits] = binning.columns[column]
    nodes["child"][splits] = place[left]
    # cuML reports neither gains nor weights, so each row counts for the mean weight.
    balance = weight * n_left * n_right / (n_left + n_right)
    nodes["gain"][splits] = balance * (values[left] - values[right]) ** 2
    # Missing values have the lowest code. Where training had none, they go with the larger side.
    nodes["missing_right"][splits] = ~binning.has_missing[column] & (n_right > n_left)
    roots, outputs = np.zeros(1, np.uint32), np.full(1, output, np.uint32)
    return Trees.flat(nodes[order], values[order, None], roots, outputs)
