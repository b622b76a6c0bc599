"""A few rows that stand for a whole background."""

import numpy as np

from gpuboost.data.ranks import rank_points
from gpuboost.explain.background import Background
from gpuboost.model.arrays import HostArray

# After the first choice, each row is chosen again so many times, given all the others.
SWEEPS = 3


def representatives(
    background: Background, sources: HostArray, scores: HostArray, count: int
) -> tuple[HostArray, HostArray, HostArray]:
    """The places of `count` rows whose energy distance from the background is small.

    Then legs (a background row, a place among the chosen) and their weights, which carry each row's
    own weight to the chosen rows, in equal parts. Rows with like `scores` are paired.
    """
    weights, distances = background.weights, _distances(background.rows, sources)
    chosen, to_all = np.full(count, -1), distances @ weights
    to_chosen = np.zeros(len(weights))
    for place in [*range(count)] * (1 + SWEEPS):
        if chosen[place] >= 0:
            to_chosen -= distances[chosen[place]]
        chosen[place] = -1
        others = chosen[chosen >= 0]
        energies = (len(others) + 1) * to_all - to_chosen
        energies[others] = np.inf
        chosen[place] = energies.argmin()
        to_chosen += distances[chosen[place]]

    order = scores[:, 0].argsort(kind="stable")
    chosen = chosen[scores[chosen, 0].argsort(kind="stable")]
    ends, chosen_ends = weights[order].cumsum()[:-1], np.arange(1, count) / count
    cuts = np.unique(np.r_[0, ends, chosen_ends, 1].round(15))
    middles = (cuts[1:] + cuts[:-1]) / 2
    legs = np.c_[order[ends.searchsorted(middles)], chosen_ends.searchsorted(middles)]
    return chosen, legs, np.diff(cuts)


def _distances(rows: HostArray, sources: HostArray) -> HostArray:
    points = rank_points(rows, sources).astype(np.float64)
    lengths = np.square(points).sum(axis=1)
    distances: HostArray = np.sqrt((lengths[:, None] + lengths - 2 * points @ points.T).clip(0))
    return distances
