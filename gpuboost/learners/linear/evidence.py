"""Penalties and length scales of greatest marginal likelihood, for a few thousand rows on the host.

Features are (features, rows), and weights have a mean of one.
"""

from functools import partial

import numpy as np
from scipy.linalg import block_diag, get_lapack_funcs

from gpuboost.inference.gaussian_process import rational_quadratic
from gpuboost.model.arrays import HostArray

FIRST_PENALTY, LEAST_PENALTY, MOST_ROW_PENALTY = 1.0, 1e-5, 1e4

# Adam's steps on the logarithms, each on a fresh batch of rows.
SCALE_STEPS, BATCH_ROWS, RATE, MOMENTUM, MEMORY = 20, 128, 0.35, 0.6, 0.9
# A feature starts as relevant as the root of its share of the trees' gains, plus an even share.
FIRST_SCALE, EVEN_SHARE = 0.3, 0.1
# The precision of the prior that draws the length scales together.
SCALE_PRIOR = 0.5
# The variances of the kernel, the lines and the noise, as shares of y's.
FIRST_VARIANCES, LEAST_NOISE = (0.5, 0.3, 0.2), 1e-3


class BayesianRidge:
    """Ridge regression whose penalties move by MacKay's updates, also from one fit to the next.

    The features come in groups. Each has a precision matrix in `priors`, and a penalty on that.
    """

    def __init__(self, features: HostArray, *priors: HostArray) -> None:
        self._features, self._prior = features, block_diag(*priors)
        self._groups = np.arange(len(priors)).repeat([*map(len, priors)])
        self._penalties = np.full(len(priors), FIRST_PENALTY)

    def fit(self, y: HostArray, weights: HostArray, n_updates: int) -> HostArray:
        """Sets the `slopes` and the `intercept`, and returns the fitted values."""
        unit = np.abs(y).max() or 1.0  # so that squares stay in range
        table, n_rows, prior = np.vstack([self._features, y / unit]), len(y), self._prior
        table -= (means := table @ weights / n_rows)[:, None]
        table *= np.sqrt(weights)
        products = table @ table.T
        gram, moments, total = products[:-1, :-1], products[:-1, -1], products[-1, -1]
        by_group = partial(np.bincount, self._groups, minlength=len(self._penalties))
        for _ in range(n_updates):
            penalties = self._penalties[self._groups]
            covariance = _inverse(gram + penalties * prior)
            slopes = covariance @ moments
            freedom = by_group(1 - penalties * np.vecdot(covariance, prior))
            norms = by_group(slopes * (prior @ slopes))
            squares = total - slopes @ moments - self._penalties @ norms
            noise = squares / max(1, n_rows - freedom.sum())
            wanted = noise * freedom / norms.clip(1e-200)
            self._penalties = wanted.clip(LEAST_PENALTY, MOST_ROW_PENALTY * n_rows)
        self.slopes, self.intercept = unit * slopes, unit * (means[-1] - slopes @ means[:-1])
        fitted: HostArray = self.slopes @ self._features + self.intercept
        return fitted


def standardised(features: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """With their means and deviations. One that is constant becomes zero."""
    means, deviations = features.mean(axis=1), features.std(axis=1)
    deviations[deviations < 1e-9] = 1
    return (features - means[:, None]) / deviations[:, None], means, deviations


def relevances(
    points: HostArray,
    lines: HostArray,
    y: HostArray,
    weights: HostArray,
    gains: HostArray,
    rng: np.random.Generator,
) -> HostArray:
    """The kernel's inverse length scale for each feature of `points`.

    The process is that kernel, a linear one on `lines`, and noise. All features are standardised.
    """
    first = FIRST_SCALE * np.sqrt(gains / gains.sum() + EVEN_SHARE / len(gains))
    y = (y - y @ weights / len(y)) / (np.abs(y).max() or 1.0)
    y /= np.sqrt(y * y @ weights / len(y)) or 1.0
    logs = np.log([*first, *FIRST_VARIANCES])
    mean, square = np.zeros((2, len(logs)))
    table = np.vstack([points, lines / np.sqrt(len(lines)), y, 1 / weights.clip(1e-6)])
    table = table.T.astype(np.float32, order="C")
    for step in range(1, SCALE_STEPS + 1):
        batch = table[rng.choice(len(y), min(len(y), BATCH_ROWS), replace=False)]
        gradient = log_likelihood_gradient(np.exp(logs, dtype=np.float32), batch)
        gradient[:-3] -= SCALE_PRIOR * (logs[:-3] - logs[:-3].mean())
        mean += (1 - MOMENTUM) * (gradient - mean)
        square += (1 - MEMORY) * (gradient**2 - square)
        size = np.sqrt(square / (1 - MEMORY**step)) + 1e-8
        rate = RATE * min(1, 2 - 2 * (step - 1) / SCALE_STEPS)
        logs += rate * mean / (1 - MOMENTUM**step) / size
    return np.exp(logs[:-3])


def log_likelihood_gradient(settings: HostArray, batch: HostArray) -> HostArray:
    """By the logarithm of each setting. A row holds its point, its lines, y and its noise."""
    scales, (signal, slope, noise) = settings[:-3], settings[-3:]
    points, lines = batch[:, : len(scales)] * scales, batch[:, len(scales) : -2]
    kernel, linear = rational_quadratic(points, points.T), lines @ lines.T
    covariance = signal * kernel + slope * linear
    covariance.flat[:: len(batch) + 1] += noise * batch[:, -1] + LEAST_NOISE
    precision = _inverse(covariance)
    dual = precision @ batch[:, -2]
    excess = np.outer(dual, dual) - precision
    by_variance = np.vdot(excess, kernel), np.vdot(excess, linear), excess.diagonal() @ batch[:, -1]
    excess *= kernel * kernel
    by_scale = (points * (excess @ points - excess.sum(axis=1)[:, None] * points)).sum(axis=0)
    return np.append(2 * signal * by_scale, settings[-3:] * by_variance / 2)


def _inverse(matrix: HostArray) -> HostArray:
    """Of a positive definite matrix, which it overwrites. Any other gives NaN."""
    factorise, invert = get_lapack_funcs(("potrf", "trtri"), [matrix])
    factor, has_failed = factorise(matrix.T, lower=True, overwrite_a=True)
    root, _ = invert(factor, lower=True, overwrite_c=True)
    inverse: HostArray = root.T @ root * (np.nan if has_failed else 1)
    return inverse
