"""A constant for each level that came with a warm start, beside a learner that reads no levels."""

from dataclasses import replace

import numpy as np

from gpuboost.backend import all_reduce
from gpuboost.data.view import DataView
from gpuboost.learners.base import Fitter, Proposal
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import TREE_NODE, Sum, Term, Trees

# A level's step is shrunk as if it had so many more rows with no gradient.
PRIOR_ROWS = 10


class WithNewLevels:
    """A `Fitter`. The levels take their step first, and the learner fits what they leave."""

    def __init__(self, fitter: Fitter, data: DataView, new_codes: dict[int, range]) -> None:
        self._fitter, self._data, self._new_codes = fitter, data, new_codes
        xp, matrix = data.backend.xp, data.matrix
        self._places = []  # from one, and zero for any other level
        for column, codes in new_codes.items():
            own = xp.concatenate([piece[:, column] for piece in matrix.pieces]) - (codes.start - 1)
            self._places.append(xp.where(own > 0, own, 0).astype(np.uint32))

    def __call__(self, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        backend, g, h, tables, updates = self._data.backend, step.g, step.h, [], []
        xp, n_rows = backend.xp, g.shape[1]
        for places, codes in zip(self._places, self._new_codes.values(), strict=True):
            factors = xp.concatenate([g, h]), xp.ones((1, n_rows))
            own = backend.leaf_products(places[:n_rows], len(codes) + 1, *factors)
            (sums,) = all_reduce(backend, [own[:, :, 0]])
            slopes, curvatures = sums[:, : len(g)], sums[:, len(g) :]
            prior = PRIOR_ROWS * curvatures.sum(axis=0) / self._data.training.size
            tables.append(values := -slopes / (curvatures + prior))
            values[0] = 0
            updates.append(values.take(places, axis=0).T)
            g = g + h * updates[-1][:, :n_rows]
        rest = self._fitter(replace(step, g=xp.ascontiguousarray(g), largest=None), rng)

        def read(*arrays: HostArray) -> Term:
            lookups = map(_lookup, self._new_codes, self._new_codes.values(), arrays)
            parts = rest.read(*arrays[len(tables) :]), *lookups
            return Sum(parts, (1.0,) * len(parts))

        return Proposal(sum(updates, rest.scores), [*tables, *rest.arrays], read)


def _lookup(column: int, codes: range, values: HostArray) -> Trees:
    """A search tree. Its first leaf has the gaps and the older codes, and its last any later."""
    n_leaves = 1 << len(values).bit_length()
    nodes, ids = np.zeros(2 * n_leaves - 1, TREE_NODE), np.arange(2 * n_leaves - 1)
    widths = n_leaves >> (np.frexp(ids + 1)[1] - 1)  # in leaves
    middles = (ids + 1.5) * widths - n_leaves
    nodes["threshold"] = np.where(widths > 1, codes.start - 1.5 + middles, np.inf)
    nodes["child"], nodes["column"] = np.where(widths > 1, 2 * ids + 1, ids), column
    leaves = np.zeros((len(nodes), values.shape[1]))
    leaves[n_leaves - 1 :][: len(values)] = values
    return Trees.flat(nodes, leaves, np.zeros(1, np.uint32), np.zeros(1, np.uint32))
