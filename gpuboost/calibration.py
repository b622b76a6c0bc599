"""A factor on a classifier's raw scores, so that its probabilities match the held-out labels."""

import numpy as np
from scipy.optimize import minimize_scalar

from gpuboost.arrays import HostArray
from gpuboost.data.target import Target
from gpuboost.losses import Softmax

FACTOR_RANGE = (0.6, 1.25)


def calibration_factor(scores: HostArray, base_score: HostArray, target: Target) -> float:
    """The factor on `scores - base_score` with the least log loss. `scores` is (K, rows).

    One more row counts, whose label is left to chance. Without it, held-out rows that all happen to
    be right would ask for certainty.
    """
    base, learned = base_score[:, None], scores - base_score[:, None]
    if len(scores) == 1:
        base, learned = (np.vstack([np.zeros_like(part), part]) for part in (base, learned))

    team = target.team
    n_rows = team.sum(len(target.values))

    def loss(factor: float) -> float:
        scaled = base + factor * learned
        observed = team.average(Softmax.compute_loss(target.values, scaled.T), target.weights)
        by_chance = team.average(scaled.max(axis=0) - scaled)
        return float(observed + by_chance / n_rows)

    return float(minimize_scalar(loss, bounds=FACTOR_RANGE).x)
