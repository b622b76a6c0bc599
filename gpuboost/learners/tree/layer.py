"""A DeepGBoost layer: bagged trees, mixed by non-negative least squares."""

from dataclasses import dataclass, replace

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.view import DataView
from gpuboost.learners.base import Fitter, Proposal, StatelessLearner
from gpuboost.learners.linear.columns import LinearLearner
from gpuboost.learners.linear.ridge import TINY
from gpuboost.learners.planned import draw_seed
from gpuboost.learners.step import NewtonStep
from gpuboost.learners.tree.grower import tree_scores
from gpuboost.learners.tree.plain import Shape, TreeFitter, TreeLearner
from gpuboost.learners.tree.reading import read_trees
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Linear, Sum, Term, Trees
from gpuboost.utils import bootstrap_sampler, weight_solver

# The drawn rows of the trees that grow together. Unlimited trees take some records for each row.
BATCH_ROWS = 2**17


@dataclass(frozen=True)
class LayerLearner(StatelessLearner):
    """One layer for each output. Its samples grow from layer to layer."""

    needs_all_columns = True
    restriction = (
        "DeepGBoost's layer, whose samples follow that family's own count of rounds. Use a "
        "DeepGBoost estimator, or put a HistogramTreeRegressor in its place"
    )
    tree: TreeLearner
    n_trees: int
    n_layers: int
    smallest_share: float
    solver: str
    hessian_reg: float
    projection: LinearLearner | None

    def start(self, data: DataView) -> Fitter:
        data.backend.require_memory(16 * self.n_trees * len(data.matrix))  # the trees' scores
        return super().start(data)

    def fit(self, data: DataView, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        xp, h, weights = data.backend.xp, step.h, data.training.labels.weights
        damped = h + self.hessian_reg * (1 if weights is None else weights)
        step = replace(step, g=step.g * (h / damped))
        scores, terms = xp.empty((len(h), len(data.matrix))), []
        together = max(1, BATCH_ROWS // (self.n_trees * h.shape[1]))
        for first in range(0, len(h), together):
            outputs = slice(first, first + together)
            own = replace(step, g=step.g[outputs], h=h[outputs])
            scores[outputs], trees = self._fit_trees(data, own, rng)
            terms.append(replace(trees, outputs=trees.outputs + np.uint32(first)))
        layer: Term = Trees.merge(terms, [1.0] * len(terms))
        if self.projection is not None:
            layer = Sum((layer, self._project(self.projection, data, step, scores, rng)), (1, 1))
        return Proposal(scores, (), lambda: layer)

    def _sample(self, step: NewtonStep, rng: np.random.Generator) -> HostArray:
        n_rows = step.g.shape[1]
        return bootstrap_sampler(n_rows, self.n_layers, step.number, self.smallest_share, rng)

    def _fit_trees(
        self, data: DataView, step: NewtonStep, rng: np.random.Generator
    ) -> tuple[Array, Trees]:
        """The mixed scores of some outputs, and the trees that have a part in them."""
        backend, xp, (n_outputs, n_rows) = data.backend, data.backend.xp, step.g.shape
        scores, trees = xp.empty((self.n_trees * n_outputs, len(data.matrix))), []
        size = n_outputs * max(1, BATCH_ROWS // (n_outputs * n_rows))
        fitter = TreeFitter(self.tree, data)
        shape = Shape(has_every_page=True, has_even_root=fitter.has_even_root(step.number))
        for first in range(0, len(scores), size):
            batch = scores[first : first + size]
            samples = np.array([self._sample(step, rng) for _ in range(len(batch))], np.uint32)
            samples.sort()  # so that the table is read in order
            sampled = replace(step, rows=xp.asarray(samples))
            grown = fitter.grow(sampled, shape, backend.to_device(draw_seed(rng)))
            batch[...] = tree_scores(backend, grown)[:, 0]
            trees += read_trees(data.binning, [backend.to_host(grown.arrays)])

        by_output = [scores[k::n_outputs] for k in range(n_outputs)]
        weights = [
            self._mix(backend, own[:, data.training.rows], g, h)
            for own, g, h in zip(by_output, step.g, step.h, strict=True)
        ]
        mixed = xp.stack([xp.asarray(w) @ own for w, own in zip(weights, by_output, strict=True)])
        return mixed, Trees.merge(trees, [1.0] * len(trees)).weighted(np.ravel(weights, "F"))

    def _mix(self, backend: Backend, scores: Array, g: Array, h: Array) -> HostArray:
        """The solver gets a root of the Gram matrix: the same problem, in a few rows."""
        xp = backend.xp
        system = xp.concatenate([scores, (-g / h)[None]])
        system /= xp.maximum(xp.maximum(system.max(), -system.min()), TINY)
        system *= xp.sqrt(h / h.max())
        (gram,) = backend.to_host([system @ system.T])
        values, vectors = np.linalg.eigh(gram)
        root = np.sqrt(values.clip(0))[:, None] * vectors.T
        return weight_solver(root[:, :-1], root[:, -1], self.solver)

    def _project(
        self,
        ridge: LinearLearner,
        data: DataView,
        step: NewtonStep,
        scores: Array,
        rng: np.random.Generator,
    ) -> Linear:
        """Fit what the trees left, and add it to `scores` times the share that it explains."""
        backend, xp, training = data.backend, data.backend.xp, data.training.rows
        n_rows = step.g.shape[1]
        repeats = [np.bincount(self._sample(step, rng), minlength=n_rows) for _ in step.g]
        remainder = -step.g / step.h - scores[:, training]
        h = step.h * xp.asarray(np.array(repeats))
        proposal = ridge.fit(data, replace(step, g=-remainder * h, h=h), rng)

        unit = xp.maximum(xp.abs(remainder).max(axis=1, keepdims=True), TINY)
        before, after = (
            _variances(left / unit, data.training.labels.weights)
            for left in (remainder, remainder - proposal.scores[:, training])
        )
        shares = xp.clip(1 - after / xp.maximum(before, TINY), 0, 1) * (before > 0)
        scores += shares * proposal.scores
        on_host, *arrays = backend.to_host([shares, *proposal.arrays])
        linear = proposal.read(*arrays)
        assert isinstance(linear, Linear)
        return replace(linear, coefficients=on_host * linear.coefficients)


def _variances(values: Array, weights: Array | None) -> Array:
    weights = 1.0 if weights is None else weights
    deviations = values - (values * weights).mean(axis=1, keepdims=True)
    return (deviations * deviations * weights).mean(axis=1, keepdims=True)
