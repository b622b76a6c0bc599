"""A Gaussian process, fitted to the target itself and blended with the model so far.

A small or noisy table has too few rows for trees to find a smooth function. For a skewed amount,
the process may be the logarithm of the prediction, so that the columns' effects multiply.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from gpuboost.backend import LossKind
from gpuboost.data.stats import sample_rows
from gpuboost.data.view import DataView
from gpuboost.inference.gaussian_process import process_scores, rational_quadratic
from gpuboost.inference.scores import add_term
from gpuboost.learners.base import Proposal, StatelessLearner
from gpuboost.learners.gains import best_columns, feature_gains
from gpuboost.learners.linear.evidence import BayesianRidge, relevances, standardised
from gpuboost.learners.linear.warps import fit_warps
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import GaussianProcess, Linear, Scaling

MOST_ROWS, MOST_COLUMNS = 8192, 64

# The kernel's centres are the means of clusters, so that a model holds no training row.
MOST_CENTRES, CLUSTERED_ROWS, FEWEST_CLUSTER_ROWS = 128, 2048, 3
JITTER = 1e-4  # on the diagonal of the centres' kernel

# A warped column gets a line of its own if it correlates less than this with the plain one.
ALIKE = 0.995
# A column is a time if it turns back in no more than this share of its moves along the rows.
MOST_REVERSALS = 0.05

# Newton steps for the lines alone, and the updates of the penalties once the kernel has joined.
NEWTON_STEPS, UPDATES = 4, 4

# Of the mean of y, to be added before its logarithm is taken.
LOG_SHIFT = 0.1
# Lines in log y win unless their squared error is so many times that of lines in y.
LOG_ALLOWANCE = 2.0
HEADROOM = 2.0  # an exponential stops at so many times the largest y

# From scores on the sampled rows to the Newton step's working response, and its weights.
Response: TypeAlias = Callable[[HostArray], tuple[HostArray, HostArray]]


@dataclass(frozen=True)
class GaussianProcessLearner(StatelessLearner):
    """It works on the host. On a cluster, each worker gets the whole sample."""

    is_blended = True
    turns, most_outputs = (23,), 1
    restriction = (
        "GPUBoost's Gaussian process, whose share its held-out rows judge. Leave it out, as in "
        "base_learners_[:-2], or name 'gaussian_process' in a GPUBoost estimator's learners"
    )

    def fit(self, data: DataView, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        backend, xp = data.backend, data.backend.xp
        with np.errstate(all="ignore"):  # a process that is not finite gives way to none
            term = _fit_term(data, step, rng) or Linear(_no_columns(data), np.zeros((1, 1)))
        scores = xp.zeros((1, len(data.matrix)))
        for rows in data.matrix.spans:
            add_term(backend, term, data.matrix[rows], scores[:, rows])
        return Proposal(scores, (), lambda: term)


def _no_columns(data: DataView) -> Scaling:
    return data.scaling_in_range(fenced=False).take(np.empty(0, np.uint32))


def _fit_term(data: DataView, step: NewtonStep, rng: np.random.Generator) -> GaussianProcess | None:
    backend, xp, comm = data.backend, data.backend.xp, data.backend.comm
    gains = data.shared(feature_gains, None).at(step.number)
    scaling = data.scaling_in_range(fenced=False)
    scaling = scaling.take(best_columns(scaling.columns, gains, MOST_COLUMNS))
    if not len(scaling.columns) or data.training.size < FEWEST_CLUSTER_ROWS:
        return None
    rows = xp.arange(data.n_trained) if data.trained is None else data.trained
    rows = sample_rows(xp, rows, MOST_ROWS, comm)
    first, _ = comm.locate(len(rows))
    (z,) = backend.to_host([backend.standardise(data.matrix[rows], backend.resident(scaling))])
    design = _Design(scaling, np.hstack(comm.gather(z[:-1])), gains, is_forward=data.is_forward)

    def response(scores: HostArray) -> tuple[HostArray, HostArray]:
        own = xp.asarray(scores[None, first : first + len(rows)])
        g, h = np.hstack(comm.gather(np.vstack(backend.to_host(step.afresh(rows, own)))))
        return scores - g / h, h / h.mean()

    if step.loss is None or step.loss.kind is not LossKind.SQUARED_ERROR:
        term = _by_newton(design, response, rng)
    else:
        (base,) = backend.to_host([step.loss.base_score])
        mean = float(base[0]) if data.training.labels.offset is None else None
        term = _by_least_squares(design, *response(np.zeros(design.n_rows)), mean, rng)
    return term if np.isfinite(process_scores(np, term, np.zeros((len(z), 1)))).all() else None


class _Design:
    """The sampled rows as features: lines in z and in its warp, and a kernel on the warp."""

    def __init__(
        self, scaling: Scaling, z: HostArray, gains: HostArray, *, is_forward: bool
    ) -> None:
        self._scaling, z, self._bends = fit_warps(scaling, z)
        self._gains, self.n_rows = gains[scaling.columns], z.shape[1]
        both, self._means, self._deviations = standardised(
            np.vstack([z, np.log1p(self._bends[:, None] * z)])
        )
        plain, warped = np.split(both, 2)
        is_bent = np.vecdot(plain, warped) < ALIKE * self.n_rows
        self._has_line = np.append(np.ones(len(z), bool), is_bent)
        self._lines = both[self._has_line]
        self._prior = len(self._lines) * np.eye(len(self._lines))
        # A kernel in time would chase the last swing of the training rows, and forecast from it.
        self._in_kernel = ~_is_time(z) if is_forward else np.ones(len(z), bool)
        self._warped = warped * self._in_kernel[:, None]

    def lines(self) -> BayesianRidge:
        return BayesianRidge(self._lines, self._prior)

    def with_kernel(
        self, y: HostArray, weights: HostArray, rng: np.random.Generator
    ) -> BayesianRidge:
        """Its length scales and centres are learned here, and kept for `term`."""
        self._scales = relevances(self._warped, self._lines, y, weights, self._gains, rng)
        self._scales[~self._in_kernel] = 1e-6  # not zero, since the line on u needs it
        points = self._warped * self._scales[:, None]
        self._centres = centres = _cluster_means(points.T, rng)
        features = np.vstack([self._lines, rational_quadratic(centres, points)])
        prior = rational_quadratic(centres, centres.T) + JITTER * np.eye(len(centres))
        return BayesianRidge(features, self._prior, prior)

    def term(self, ridge: BayesianRidge) -> GaussianProcess:
        """With the standardising folded into its numbers."""
        slopes, width = np.zeros(len(self._means)), len(self._bends)
        slopes[self._has_line], coefficients = np.split(ridge.slopes, [len(self._lines)])
        slopes /= self._deviations
        stretches = self._scales / self._deviations[width:]
        return GaussianProcess(
            self._scaling,
            self._bends,
            stretches,
            centres=self._centres + self._means[width:] * stretches,
            slopes=np.append(slopes[:width], ridge.intercept - slopes @ self._means),
            warped_slopes=slopes[width:] / stretches,
            coefficients=coefficients,
        )


def _by_newton(design: _Design, response: Response, rng: np.random.Generator) -> GaussianProcess:
    ridge, scores = design.lines(), np.zeros(design.n_rows)
    for _ in range(NEWTON_STEPS):
        scores = ridge.fit(*response(scores), 1)
    y, weights = response(scores)
    ridge = design.with_kernel(y, weights, rng)
    ridge.fit(*response(ridge.fit(y, weights, UPDATES)), 1)
    return design.term(ridge)


def _by_least_squares(
    design: _Design, y: HostArray, weights: HostArray, mean: float | None, rng: np.random.Generator
) -> GaussianProcess:
    """`y` is the target less its `mean`. That is None if an offset rules out a logarithm."""
    if mean and mean > 0 and (amounts := 1 + LOG_SHIFT + y / mean).min() > LOG_SHIFT / 2:
        # Lines choose the link. With a kernel, the training rows would nearly always choose y.
        ridge, logs = design.lines(), np.log(amounts)
        added, multiplied = ridge.fit(amounts, weights, 2), np.exp(ridge.fit(logs, weights, 2))
        multiplied *= (amounts @ weights) / (multiplied @ weights)
        plain_error, log_error = np.square([added - amounts, multiplied - amounts]) @ weights
        if log_error < LOG_ALLOWANCE * plain_error:
            own = weights * multiplied / np.mean(weights * multiplied)  # as for counts
            ridge = design.with_kernel(logs, own, rng)
            smearing = (amounts @ weights) / (np.exp(ridge.fit(logs, own, UPDATES)) @ weights)
            return replace(
                design.term(ridge),
                ceiling=float(np.log(HEADROOM * amounts.max())),
                factor=float(mean * smearing),
                intercept=-mean * (1 + LOG_SHIFT),
            )
    ridge = design.with_kernel(y, weights, rng)
    ridge.fit(y, weights, UPDATES)
    return design.term(ridge)


def _is_time(z: HostArray) -> HostArray:
    moves = np.diff(z)
    rises, falls = (moves > 0).sum(axis=1), (moves < 0).sum(axis=1)
    is_time: HostArray = np.minimum(rises, falls) <= MOST_REVERSALS * (rises + falls)
    return is_time


def _cluster_means(points: HostArray, rng: np.random.Generator) -> HostArray:
    """Two steps of k-means, for (rows, columns). Small clusters are dropped."""
    points = points[rng.permutation(len(points))[:CLUSTERED_ROWS]]
    centres = points[: min(MOST_CENTRES, len(points) // FEWEST_CLUSTER_ROWS)]
    for fewest in 1, FEWEST_CLUSTER_ROWS:
        nearest = (points @ centres.T - np.vecdot(centres, centres) / 2).argmax(axis=1)
        members = nearest == np.flatnonzero(np.bincount(nearest) >= fewest)[:, None]
        centres = members @ points / members.sum(axis=1, keepdims=True)
    return centres
