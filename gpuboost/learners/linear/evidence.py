"""Penalties and length scales of greatest marginal likelihood, for a few thousand rows on the host.

Features are (features, rows), and weights have a mean of one. A y is (outputs, rows), and its
outputs share all settings.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag, get_lapack_funcs
from scipy.sparse import csr_array

from gpuboost.inference.gaussian_process import rational_quadratic
from gpuboost.model.arrays import HostArray

FIRST_PENALTY, LEAST_PENALTY, MOST_ROW_PENALTY = 1.0, 1e-5, 1e4
MOST_LEVERAGE = 0.99
TAIL_FREEDOM = 0.3  # the degrees of freedom of a heavy-tailed prior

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

    Each of the `groups` is some features and their precision matrix, and has a penalty on that.
    The levels of one factor are a last group. They are eliminated from the equations, as their
    block is diagonal, so there may be thousands. Their `codes` start at 1, and 0 is none of them.

    The first `n_heavy` slopes have Student's prior, under which a few may be far the largest.
    """

    def __init__(
        self, groups: Sequence[tuple[HostArray, HostArray]], codes: HostArray, n_heavy: int = 0
    ) -> None:
        features, priors = zip(*groups, strict=True)
        self._features = np.asfortranarray(np.vstack([*features, np.ones(len(codes))]))
        self._codes, counts = codes, np.bincount(codes)
        rows = np.argsort(codes, kind="stable")[counts[0] :]
        by_level = np.ones(len(rows)), rows, counts.cumsum() - counts[0]
        self._levels = csr_array(by_level, (len(counts) - 1, len(codes)))
        self._prior = block_diag(*priors, 0)
        self._groups = np.arange(len(groups)).repeat([*map(len, priors)])
        self._penalties = np.full(len(groups) + 1, FIRST_PENALTY)
        self._heavy, self._multiples = slice(n_heavy), np.ones(len(self._groups))

    def fit(self, y: HostArray, weights: HostArray, n_updates: int) -> HostArray:
        """Sets the `slopes`, the levels' `effects` and the `intercepts`. Returns fitted values."""
        unit = np.abs(y).max() or 1.0  # so that squares stay in range
        n_rows, prior, roots = len(weights), self._prior, np.sqrt(weights)
        self._means, y_means = self._features @ weights / n_rows, y @ weights / n_rows
        self._means[-1] = 0
        table = self._features - self._means[:, None]
        table *= roots
        y = (y - y_means[:, None]) / unit * roots
        gram, moments, total = table @ table.T, y @ table.T, np.vdot(y, y)
        levels = self._levels
        levels.data = roots[levels.indices]
        counts, cross, sums = levels @ roots, levels @ table.T, (levels @ y.T).T
        for _ in range(n_updates):
            penalties = np.append(self._penalties[self._groups] * self._multiples, 0)
            self._variances = 1 / (counts + self._penalties[-1])
            self._shrunk = shrunk = cross * self._variances[:, None]
            covariance = _inverse(gram + penalties * prior - cross.T @ shrunk)
            slopes = (moments - sums @ shrunk) @ covariance
            effects = sums * self._variances - slopes @ shrunk.T
            variances = self._variances + np.vecdot(shrunk @ covariance, shrunk)
            self._update(
                freedoms=np.append(
                    1 - (penalties * np.vecdot(covariance, prior))[:-1],
                    np.sum(1 - self._penalties[-1] * variances),
                ),
                sizes=np.append(np.vecdot(slopes.T, prior @ slopes.T)[:-1], np.sum(effects**2)),
                cost=total - np.vdot(slopes, moments) - np.vdot(effects, sums),
            )
        self._covariance, self.slopes = covariance, unit * slopes[:, :-1]
        self.effects = unit * effects
        self.intercepts = y_means + unit * (slopes[:, -1] - slopes @ self._means)
        fitted = self.slopes @ self._features[:-1] + self._by_row(self.effects)
        return np.asarray(fitted + self.intercepts[:, None])

    def _update(self, freedoms: HostArray, sizes: HostArray, cost: float) -> None:
        """From each slope's degrees of freedom and square, with the levels' as one more.

        The `cost` is the squared error with the penalties.
        """
        n_rows, groups = self._features.shape[1], np.append(self._groups, len(self._penalties) - 1)
        norms = np.bincount(groups, sizes * np.append(self._multiples, 1))
        noise = (cost - self._penalties @ norms) / max(1, n_rows - freedoms.sum())
        wanted = noise * np.bincount(groups, freedoms) / norms.clip(1e-200)
        self._penalties = wanted.clip(LEAST_PENALTY, MOST_ROW_PENALTY * n_rows)
        relative = sizes * self._penalties[groups] / max(noise, 1e-200)
        multiples = (freedoms.clip(0) + TAIL_FREEDOM) / (relative + TAIL_FREEDOM)
        self._multiples[self._heavy] = multiples[self._heavy].clip(LEAST_PENALTY)

    def left_out(self, y: HostArray, weights: HostArray, fitted: HostArray) -> HostArray:
        """The last fit's estimate for each row, as it would be without that row."""
        centred = self._features - self._means[:, None] - self._by_row(self._shrunk.T)
        own = (self._covariance @ centred * centred).sum(axis=0)
        leverages = weights * (own + self._by_row(self._variances[None])[0])
        return np.asarray(y - (y - fitted) / (1 - leverages.clip(None, MOST_LEVERAGE)))

    def _by_row(self, by_level: HostArray) -> HostArray:
        return np.hstack([np.zeros((len(by_level), 1)), by_level]).take(self._codes, axis=1)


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
    if not len(points):
        return np.empty(0)
    first = FIRST_SCALE * np.sqrt(gains / gains.sum() + EVEN_SHARE / len(gains))
    n_rows = len(weights)
    y = (y - (y @ weights)[:, None] / n_rows) / (np.abs(y).max() or 1.0)
    y /= np.sqrt(np.mean(y * y * weights)) or 1.0
    logs = np.log([*first, *FIRST_VARIANCES])
    mean, square = np.zeros((2, len(logs)))
    table = np.vstack([points, lines / np.sqrt(len(lines)), y, 1 / weights.clip(1e-6)])
    table = table.T.astype(np.float32, order="C")
    for step in range(1, SCALE_STEPS + 1):
        batch = table[rng.choice(n_rows, min(n_rows, BATCH_ROWS), replace=False)]
        gradient = log_likelihood_gradient(np.exp(logs, dtype=np.float32), batch, len(y))
        gradient[:-3] -= SCALE_PRIOR * (logs[:-3] - logs[:-3].mean())
        mean += (1 - MOMENTUM) * (gradient - mean)
        square += (1 - MEMORY) * (gradient**2 - square)
        size = np.sqrt(square / (1 - MEMORY**step)) + 1e-8
        rate = RATE * min(1, 2 - 2 * (step - 1) / SCALE_STEPS)
        logs += rate * mean / (1 - MOMENTUM**step) / size
    return np.exp(logs[:-3])


def log_likelihood_gradient(settings: HostArray, batch: HostArray, n_outputs: int) -> HostArray:
    """Per output, by each setting's logarithm. A row has its point, lines, y and noise."""
    scales, (signal, slope, noise) = settings[:-3], settings[-3:]
    points, lines, y = np.split(batch[:, :-1], [len(scales), -n_outputs], axis=1)
    points = points * scales
    kernel, linear = rational_quadratic(points, points.T), lines @ lines.T
    covariance = signal * kernel + slope * linear
    covariance.flat[:: len(batch) + 1] += noise * batch[:, -1] + LEAST_NOISE
    precision = _inverse(covariance)
    dual = precision @ y
    excess = (dual / n_outputs).dot(dual.T) - precision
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
