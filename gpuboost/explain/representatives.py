"""A few points whose weighted mean is nearly that of many."""

import numpy as np

from gpuboost.model.arrays import HostArray

# After the first choice, each point is chosen again so many times, given all the others.
SWEEPS = 3
RIDGE = 0.05  # which holds the weights near equal, as a share of a point's squared length


def representatives(
    points: HostArray, weights: HostArray, count: int
) -> tuple[HostArray, HostArray]:
    """Their places, by herding, and their weights, which sum to one."""
    points = points - weights @ points
    points /= np.abs(points).max() or 1
    products = points @ points.T
    chosen, pull = np.full(count, -1), np.zeros(len(points))
    for place in [*range(count)] * (1 + SWEEPS):
        if chosen[place] >= 0:
            pull -= products[chosen[place]]
        chosen[place] = -1
        lengths = 2 * pull + products.diagonal()  # of the chosen points' sum, less a constant
        lengths[chosen[chosen >= 0]] = np.inf
        chosen[place] = lengths.argmin()
        pull += products[chosen[place]]
    own = products[np.ix_(chosen, chosen)]
    own += (RIDGE * own.diagonal().mean() or 1) * np.eye(count)
    shares = np.linalg.solve(own, np.ones(count))
    return chosen, shares / shares.sum()
