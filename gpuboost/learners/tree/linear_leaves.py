"""Trees with a ridge fit in each leaf."""

from dataclasses import dataclass, replace

import numpy as np

from gpuboost.backend import Backend, all_reduce
from gpuboost.data.dataset import Dataset, FitSize
from gpuboost.data.scaling import scaling_on_device
from gpuboost.learners.base import Proposal
from gpuboost.learners.gains import best_numeric_columns, draw_by_weight, feature_gains
from gpuboost.learners.step import NewtonStep
from gpuboost.learners.tree.grower import node_order
from gpuboost.learners.tree.randomised import (
    RandomTreeLearner,
    draw_columns,
    leaf_penalty,
    read_and_credit,
)
from gpuboost.model.arrays import Array, HostArray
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

    def fit(self, data: Dataset, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        if not len(best := best_numeric_columns(data, CANDIDATES)):
            return super().fit(data, step, rng)
        backend, gains, penalty = data.backend, feature_gains(data), leaf_penalty(data, step)
        free = np.flatnonzero(data.binned_columns.directions == 0)
        columns = draw_columns(data, self.column_share, rng, free)
        scaling = data.scaling_in_range(fenced=True)
        sloped = best[draw_by_weight(gains.values[best], SLOPES, rng)]
        z = backend.standardise(data.matrix, scaling_on_device(backend, scaling.take(sloped)))

        rows, searched = data.training.rows, step.g
        if columns.binning.has_many_levels:  # levels may differ in a slope, and in nothing else
            searched = backend.xp.concatenate([step.g * z[0, rows], step.g])
        grown = self.grow(data, step, columns, penalty, rng, searched)
        leaves, n_records = backend.find_leaves(grown), len(grown.records)
        values = fit_leaves(backend, leaves[0, rows], n_records, z[:, rows], step, penalty)
        places = data.matrix.shape[1] + scaling.columns.searchsorted(sloped)

        def read(records: HostArray, values: HostArray, gain_units: HostArray) -> WidenedTrees:
            trees = read_and_credit(columns.binning, gains, records, values[..., -1], gain_units)
            slopes = values[node_order(records), :, :-1]
            slope_columns = places.astype(np.uint32)[None]
            return WidenedTrees(scaling, replace(trees, slopes=slopes, slope_columns=slope_columns))

        scores = backend.leaf_scores(leaves, values, z[:-1])[0]
        return Proposal(scores, (grown.records, values, grown.gain_units), read)

    def working_bytes(self, backend: Backend, size: FitSize) -> int:
        return super().working_bytes(backend, size) + 32 * (SLOPES + 1) * size.rows


def fit_leaves(
    backend: Backend, leaves: Array, n_records: int, z: Array, step: NewtonStep, penalty: Array
) -> Array:
    """Slopes and then a constant, as (records, K, len(z)). The last row of z is all ones.

    The columns are centred in each leaf, so that the penalty does not depend on where it lies. The
    outputs share one Gram matrix, weighted by each row's largest curvature.
    """
    xp, z = backend.xp, backend.xp.ascontiguousarray(z)
    grams = backend.leaf_products(leaves, n_records, z * step.h.max(axis=0), z)
    moments = backend.leaf_products(leaves, n_records, step.g, z)
    curvatures = backend.leaf_products(leaves, n_records, step.h, z[-1:])
    grams, moments, curvatures = all_reduce(backend, [grams, moments, curvatures])

    totals = grams[:, -1:, -1:]
    centres = grams[:, -1:, :-1] / (totals + (totals == 0))
    spreads = grams[:, :-1, :-1] - grams[:, :-1, -1:] * centres
    spreads += SLOPE_PENALTY * penalty * xp.eye(len(z) - 1)
    pulls = moments[:, :, -1:] * centres - moments[:, :, :-1]
    slopes = xp.linalg.solve(spreads, pulls.swapaxes(1, 2)).swapaxes(1, 2)
    at_centres = -moments[:, :, -1:] / (curvatures + penalty)
    constants = at_centres - (slopes * centres).sum(axis=2, keepdims=True)
    return xp.ascontiguousarray(xp.concatenate([slopes, constants], axis=2))
