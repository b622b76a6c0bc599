"""One tree for all classes, with leaves from the full softmax Hessian."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpuboost.backend import MOST_COUPLED, as_nodes
from gpuboost.data.view import DataView
from gpuboost.learners.base import Fitter, Proposal, StatelessLearner
from gpuboost.learners.step import NewtonStep
from gpuboost.learners.tree.grower import grow, tree_scores
from gpuboost.learners.tree.lasso import minimise_quadratics
from gpuboost.learners.tree.plain import TreeLearner
from gpuboost.learners.tree.reading import read_trees
from gpuboost.losses import Softmax
from gpuboost.model.arrays import Array, HostArray

# The Hessians of all leaves are held at once.
MOST_HESSIAN_CELLS = 2**27


@dataclass(frozen=True, eq=False)
class NewtonTreeLearner(StatelessLearner):
    """A leaf minimises Gᵀγ + ½γᵀ(H + diag(l2))γ + l1·|γ|. The split search leaves out `l1`."""

    splits_on_levels = True
    restriction = (
        "NewtonTreeClassifier's tree, which is made for that estimator's loss and classes. Use a "
        "NewtonTreeClassifier, or put a HistogramTreeRegressor in its place"
    )
    max_depth: int
    min_samples_leaf: int
    l1: HostArray  # one number, or one for each class
    l2: HostArray

    def start(self, data: DataView) -> Fitter:
        assert data.training.labels.classes is not None
        k = max(2, len(data.training.labels.classes))
        for name, values in ("l1", self.l1), ("l2", self.l2):
            if values.shape not in ((), (k,)):
                raise ValueError(
                    f"{name} must be one number, or {k}: one a class, but is {values}."
                )
        n_leaves = min(2 ** min(self.max_depth, 31), data.n_trained // self.min_samples_leaf)
        if n_leaves * k * k > MOST_HESSIAN_CELLS:
            raise ValueError(
                f"A tree may have {n_leaves:,} leaves with a Hessian of {k} × {k} each, and the "
                f"limit is {MOST_HESSIAN_CELLS:,} entries. Lower max_depth."
            )
        return super().start(data)

    def fit(self, data: DataView, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        backend, xp = data.backend, data.backend.xp
        p, weighted, g, diagonal = _derivatives(data, step)
        n_classes, h = len(p), diagonal
        if n_classes <= MOST_COUPLED:
            below, before = map(xp.asarray, np.tril_indices(n_classes, -1))
            h = xp.concatenate([diagonal, weighted[below] * p[before]])
        rule = TreeLearner(self.max_depth, self.min_samples_leaf, None).split_rule(
            data, data.binning
        )
        rule = replace(rule, l2=xp.asarray(self.l2))
        grown = grow(
            backend, data.bins, rule, g[None], h[None], rows=None, seed=xp.zeros(1, np.int64)
        )

        # Sum by leaf, not by record: each sum is a matrix, and few of the records are leaves.
        (records,) = backend.to_host([grown.records])
        nodes = as_nodes(records)
        is_leaf = (nodes["count"] > 0) & (nodes["gain"] == 0)
        ranks = xp.asarray((is_leaf.cumsum() - 1).astype(np.uint32))
        leaf_records = backend.find_leaves(grown)
        leaves = ranks[leaf_records[0, data.training.rows]]
        sum_by_leaf = partial(backend.leaf_products, leaves, int(is_leaf.sum()))
        sums, products, gain_units = backend.to_host(
            [
                sum_by_leaf(xp.concatenate([g, diagonal]), xp.ones((1, len(leaves)))),
                sum_by_leaf(weighted, p),
                grown.gain_units,
            ]
        )
        hessians, classes = -products, np.arange(n_classes)
        hessians[:, classes, classes] = sums[:, n_classes:, 0] + self.l2
        solved = minimise_quadratics(hessians, sums[:, :n_classes, 0], self.l1)

        values = np.zeros((len(nodes), len(step.g)))
        values[is_leaf] = np.diff(solved) if n_classes == 2 else solved  # two share one log-odds
        scores = tree_scores(backend, replace(grown, values=xp.asarray(values)), leaf_records)[0]
        (trees,) = read_trees(data.binning, [(records, values, gain_units)])
        return Proposal(scores, (), lambda: trees)


def _derivatives(data: DataView, step: NewtonStep) -> tuple[Array, Array, Array, Array]:
    """Each (classes, rows): p, p times the weights, the gradient, and the Hessian's diagonal."""
    xp, training, f = data.backend.xp, data.training, step.scores
    if len(f) == 1:
        f = xp.concatenate([xp.zeros_like(f), f])
    p = xp.ascontiguousarray(Softmax.probabilities(f.T, xp=xp).T)
    # Near 1, 1 - p rounds to less than the other classes' sum, and the Hessian turns indefinite.
    is_likely = p > 0.75
    others = xp.where(is_likely, (p * ~is_likely).sum(axis=0), 1 - p)
    weighted, g = p.copy(), xp.where(xp.arange(len(p))[:, None] == training.labels.y, -others, p)
    for array in weighted, g:
        training.labels.weigh(array)
    # The loop's own curvature is raised where a step would be too long.
    return p, weighted, g, xp.maximum(weighted * others, step.h)
