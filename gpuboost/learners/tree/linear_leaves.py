"""Trees with a ridge fit in each leaf."""

from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from operator import add

import numpy as np

from gpuboost.backend import Backend, all_reduce, row_blocks
from gpuboost.data.scaling import scaling_on_device
from gpuboost.learners.base import Proposal
from gpuboost.learners.gains import best_numeric_columns, draw_by_weight
from gpuboost.learners.step import NewtonStep
from gpuboost.learners.tree.grower import node_order
from gpuboost.learners.tree.randomised import RandomTreeLearner, TreeState, read_and_credit
from gpuboost.model.arrays import Array, HostArray, Namespace
from gpuboost.model.terms import WidenedTrees

SLOPES = 6
# The slopes of a tree are drawn among so many of the best columns.
CANDIDATES = 24
SLOPE_PENALTY = 2.0  # times that of a leaf's value


@dataclass(frozen=True)
class LinearLeafTreeLearner(RandomTreeLearner):
    """It leaves out constrained columns, since neighbouring slopes could cross.

    With no column to slope on, it is a plain tree.
    """

    min_samples_leaf: int = 20

    def fit(self, state: TreeState, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        data, backend, gains = state.data, state.data.backend, state.gains
        if not len(best := best_numeric_columns(data, gains, CANDIDATES)):
            return super().fit(state, step, rng)
        xp, penalty = backend.xp, state.leaf_penalty(step)
        free = np.flatnonzero(data.binned_columns.directions == 0)
        columns = state.draw_columns(self.column_share, rng, free)
        scaling = data.scaling_in_range(fenced=True)
        sloped = best[draw_by_weight(gains.values[best], SLOPES, rng)]
        on_device = scaling_on_device(backend, scaling.take(sloped))

        @lru_cache(maxsize=1)
        def z(start: int, stop: int) -> Array:
            return backend.standardise(data.matrix[start:stop], on_device)

        blocks, searched = row_blocks(backend, step.g.shape[1], 2), step.g
        if columns.binning.has_many_levels:  # levels may differ in a slope, and in nothing else
            first = xp.concatenate([z(rows.start, rows.stop)[0].copy() for rows in blocks])
            searched = xp.concatenate([step.g * first, step.g])
        grown, leaves = self.grow(state, step, columns, penalty, rng, searched)

        def sums_of(rows: slice) -> list[Array]:
            own = leaves[0, rows], len(grown.records), z(rows.start, rows.stop)
            return leaf_sums(backend, *own, step.g[:, rows], step.h[:, rows])

        sums = [reduce(add, own) for own in zip(*map(sums_of, blocks), strict=True)]
        grams, moments, curvatures = all_reduce(backend, sums)
        values = solve_leaves(xp, grams, moments, curvatures, penalty)
        scores = xp.empty((len(step.g), len(data.matrix)))
        for rows in data.matrix.blocks(2):
            inputs = z(rows.start, rows.stop)[:-1]
            scores[:, rows] = backend.leaf_scores(leaves[:, rows], values, inputs)[0]
        places = data.matrix.shape[1] + scaling.columns.searchsorted(sloped)

        def read(records: HostArray, values: HostArray, gain_units: HostArray) -> WidenedTrees:
            trees = read_and_credit(columns.binning, gains, records, values[..., -1], gain_units)
            slopes = values[node_order(records), :, :-1]
            slope_columns = places.astype(np.uint32)[None]
            return WidenedTrees(scaling, replace(trees, slopes=slopes, slope_columns=slope_columns))

        return Proposal(scores, (grown.records, values, grown.gain_units), read)


def leaf_sums(
    backend: Backend, leaves: Array, n_records: int, z: Array, g: Array, h: Array
) -> list[Array]:
    """Each leaf's Gram matrix, moments and curvatures. The last row of z is all ones."""
    g, h = (backend.xp.ascontiguousarray(own) for own in (g, h))
    factors = (z * h.max(axis=0), z), (g, z), (h, z[-1:])
    return [backend.leaf_products(leaves, n_records, a, b) for a, b in factors]


def solve_leaves(
    xp: Namespace, grams: Array, moments: Array, curvatures: Array, penalty: Array
) -> Array:
    """Slopes and then a constant, as (records, K, len(z)).

    The columns are centred in each leaf, so that the penalty does not depend on where it lies. The
    outputs share one Gram matrix, weighted by each row's largest curvature.
    """
    totals = grams[:, -1:, -1:]
    centres = grams[:, -1:, :-1] / (totals + (totals == 0))
    spreads = grams[:, :-1, :-1] - grams[:, :-1, -1:] * centres
    spreads += SLOPE_PENALTY * penalty * xp.eye(spreads.shape[1])
    pulls = moments[:, :, -1:] * centres - moments[:, :, :-1]
    slopes = xp.linalg.solve(spreads, pulls.swapaxes(1, 2)).swapaxes(1, 2)
    at_centres = -moments[:, :, -1:] / (curvatures + penalty)
    constants = at_centres - (slopes * centres).sum(axis=2, keepdims=True)
    return xp.ascontiguousarray(xp.concatenate([slopes, constants], axis=2))
