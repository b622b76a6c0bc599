"""From a regression on the classes' indicators to their log odds.

One ridge serves all classes, where Newton's method would solve one for each class and step.
"""

import numpy as np
from scipy.optimize import minimize

from gpuboost.model.arrays import HostArray

# All classes share a slope on their own estimate, which is all but free. The rest is held closer.
FIRST_SLOPE, SLOPE_PENALTY, PENALTY = 6.0, 0.01, 0.1
MOST_STEPS = 15


def fit_readout(estimates: HostArray, indicators: HostArray, weights: HostArray) -> HostArray:
    """Multinomial regression on (K, rows) estimates, as (K, K + 1) with the intercepts last."""
    inputs = np.vstack([estimates, np.ones(len(weights))])
    observed, diagonal = (indicators * weights) @ inputs.T, np.eye(len(estimates), len(inputs))
    penalties = np.append(SLOPE_PENALTY, np.full(diagonal.size, PENALTY))

    def as_matrix(parameters: HostArray) -> HostArray:
        return np.asarray(parameters[0] * diagonal + parameters[1:].reshape(diagonal.shape))

    def loss_and_gradient(parameters: HostArray) -> tuple[float, HostArray]:
        scores = (matrix := as_matrix(parameters)) @ inputs
        odds = np.exp(scores - (largest := scores.max(axis=0)))
        totals, pull = odds.sum(axis=0), penalties * parameters
        loss = (largest + np.log(totals)) @ weights - np.vdot(matrix, observed)
        gradient = (odds * (weights / totals)) @ inputs.T - observed
        return loss + pull @ parameters / 2, np.append(gradient.trace(), gradient) + pull

    start, options = np.append(FIRST_SLOPE, 0 * diagonal), {"maxiter": MOST_STEPS}
    found = minimize(loss_and_gradient, start, method="L-BFGS-B", jac=True, options=options)
    return as_matrix(found.x)
