"""Weights under which some rows' means are known ones, as surveys are raked to a census."""

import numpy as np

from gpuboost.model.arrays import HostArray

ROWS_PER_DIRECTION = 16
LEAST_SPREAD = 0.01  # of a direction, as a share of the widest one's
NEWTON_STEPS = 20

# Each is tried in turn, until the weights keep this share of their effective number of rows.
PENALTIES, LEAST_KEPT = (1e-6, 1e-3, 0.1, 1.0), 0.5


def raked(weights: HostArray, features: HostArray) -> HostArray:
    """The nearest weights, by relative entropy, that give (rows, features) a mean of zero.

    Only the directions in which the features vary most are balanced.
    """
    features = features / (np.abs(features).max() or 1)
    centred = (features - weights @ features) * np.sqrt(weights)[:, None]
    _, spreads, directions = np.linalg.svd(centred, full_matrices=False)
    kept = np.flatnonzero(spreads > LEAST_SPREAD * spreads[0] + 1e-9)
    kept = kept[: len(weights) // ROWS_PER_DIRECTION]
    whitened = features @ directions[kept].T / spreads[kept]
    for penalty in PENALTIES if len(kept) else ():
        tilted = _tilted(weights, whitened, penalty)
        if LEAST_KEPT * (tilted @ tilted) <= weights @ weights:
            return tilted
    return weights


def _tilted(weights: HostArray, features: HostArray, penalty: float) -> HostArray:
    """Newton's method on the dual. A step changes no weight by more than a factor of e or so."""
    slopes, tilted = np.zeros(features.shape[1]), weights
    for _ in range(NEWTON_STEPS):
        mean = tilted @ features
        curvature = (features.T * tilted) @ features - np.outer(mean, mean)
        step = np.linalg.solve(curvature + penalty * np.eye(len(mean)), mean + penalty * slopes)
        slopes -= step / max(1, np.abs(features @ step).max())
        tilted = weights * np.exp(features @ slopes)
        tilted /= tilted.sum()
    return tilted
