"""A Gaussian process, fitted to the target itself and blended with the model so far.

A small or noisy table has too few rows for trees to find a smooth function. For a skewed amount,
the process may be the logarithm of the prediction, so that the columns' effects multiply.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from gpuboost.backend import LossKind
from gpuboost.data.labels import Labels
from gpuboost.data.stats import sample_rows
from gpuboost.data.view import DataView
from gpuboost.inference.gaussian_process import rational_quadratic
from gpuboost.inference.scores import add_term
from gpuboost.learners.base import Proposal, StatelessLearner
from gpuboost.learners.gains import feature_gains
from gpuboost.learners.linear.design import Design, candidates
from gpuboost.learners.linear.evidence import BayesianRidge, relevances
from gpuboost.learners.linear.levels import as_steps
from gpuboost.learners.linear.readout import fit_readout
from gpuboost.learners.linear.tails import (
    LEAST_REACH,
    SHORT_REACH,
    column_limits,
    log_limits,
    reach_of,
    score_limits,
    without_turns,
)
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import GaussianProcess, Linear, Scaling

MOST_ROWS, MOST_CLASSES = 8192, 32
LARGEST_TABLE = 8 * MOST_ROWS  # beyond, trees that see all rows leave its sample little to add

# The kernel's centres are the means of clusters, so that none gives away a single row.
MOST_CENTRES, CLUSTERED_ROWS, FEWEST_CLUSTER_ROWS = 96, 2048, 3
JITTER = 1e-4  # on the diagonal of the centres' kernel

# Newton steps for the lines alone, and the updates of the penalties once the kernel has joined.
NEWTON_STEPS, UPDATES = 4, 4
MOST_HALVINGS = 8

# Of the mean of y, to be added before its logarithm is taken.
LOG_SHIFT = 0.1
# Lines in log y win unless their squared error is so many times that of lines in y.
LOG_ALLOWANCE = 2.0

# From scores on the sampled rows to their g and h, as (2, rows).
Derivatives: TypeAlias = Callable[[HostArray], HostArray]


@dataclass(frozen=True)
class GaussianProcessLearner(StatelessLearner):
    """It works on the host. On a cluster, each worker gets the whole sample."""

    is_blended = True
    turns = (23,)
    restriction = (
        "GPUBoost's Gaussian process, whose share its held-out rows judge. Leave it out, as in "
        "base_learners_[:-2], or name 'gaussian_process' in a GPUBoost estimator's learners"
    )

    def suits(self, labels: Labels, n_outputs: int, kind: LossKind | None) -> bool:
        n_rows = labels.comm.sum(len(labels))
        if kind is LossKind.SOFTMAX:  # where the network soon overtakes it
            return n_outputs <= MOST_CLASSES and n_rows <= MOST_ROWS and labels.offset is None
        return n_outputs == 1 and n_rows <= LARGEST_TABLE

    def fit(self, data: DataView, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        backend, xp = data.backend, data.backend.xp
        with np.errstate(all="ignore"):
            process = _fit_term(data, step, rng)
        term = (
            process if process and np.isfinite(process.limits).all() else _zero(data, len(step.g))
        )
        scores = xp.zeros((len(step.g), len(data.matrix)))
        for rows in data.matrix.spans:
            add_term(backend, term, data.matrix[rows], scores[:, rows])
        return Proposal(scores, (), lambda: term)


def _zero(data: DataView, n_outputs: int) -> Linear:
    no_columns = data.scaling_in_range(fenced=False).take(np.empty(0, np.uint32))
    return Linear(no_columns, np.zeros((n_outputs, 1)))


def _fit_term(data: DataView, step: NewtonStep, rng: np.random.Generator) -> GaussianProcess | None:
    backend, xp, comm = data.backend, data.backend.xp, data.backend.comm
    gains = data.shared(feature_gains, None).at(step.number)
    scaling = candidates(data, gains)
    if not len(scaling.columns) or data.training.size < FEWEST_CLUSTER_ROWS:
        return None
    rows = sample_rows(xp, data.training_row_numbers(), MOST_ROWS, comm)
    first, _ = comm.locate(len(rows))
    (z,) = backend.to_host([backend.standardise(data.matrix[rows], backend.resident(scaling))])
    z = np.hstack(comm.gather(z[:-1]))

    if (loss := step.loss) and loss.kind is LossKind.SOFTMAX:
        weights = xp.ones(len(rows)) if loss.weights is None else loss.weights[rows]
        *own, base_score = backend.to_host([loss.y[rows], weights, loss.base_score])
        y, weights = np.hstack(comm.gather(np.array(own, float)))
        indicators = np.asarray(y == np.arange(len(base_score))[:, None], float)
        design = Design(data, scaling, z, indicators, gains)
        return _of_classes(design, indicators, weights / weights.mean(), base_score, rng)

    def derivatives(scores: HostArray) -> HostArray:
        own = xp.asarray(scores[:, first : first + len(rows)])
        return np.hstack(comm.gather(np.vstack(backend.to_host(step.afresh(rows, own)))))

    newton = _Newton(derivatives, z.shape[1])
    y, weights = newton.response
    if loss is None or loss.kind is not LossKind.SQUARED_ERROR:
        design = Design(data, scaling, z, y, gains)
        return _by_newton(design, newton, rng, is_logarithm=step.is_logarithm)
    design = Design(data, scaling, z, y, gains, is_measured=True)
    if data.training.labels.offset is None:
        (mean,) = backend.to_host([loss.base_score])
        if term := _on_logs(design, y, weights, float(mean[0]), rng):
            return term
    process = _Process(design, y, weights, rng)
    fitted = process.ridge.fit(y, weights, UPDATES)
    reach = process.reach(y, weights, process.ridge.left_out(y, weights, fitted))
    return process.term(score_limits(fitted, reach), reach)


class _Process:
    """A design and a kernel, with scales and centres for this y. The caller fits the `ridge`."""

    def __init__(
        self, design: Design, y: HostArray, weights: HostArray, rng: np.random.Generator
    ) -> None:
        self._design = design
        self._scales = relevances(design.points, design.lines, y, weights, design.gains, rng)
        self._scales[design.is_time] = 1e-6  # not zero, since the line on u needs it
        points = design.points * self._scales[:, None]
        self._centres = centres = _cluster_means(points.T, rng)
        prior = rational_quadratic(centres, centres.T) + JITTER * np.eye(len(centres))
        self.ridge = design.ridge((rational_quadratic(centres, points), prior))

    def reach(self, y: HostArray, weights: HostArray, left_out: HostArray) -> float:
        """However precise a trend is among its rows, that says little of later ones."""
        return LEAST_REACH if self._design.is_forward else reach_of(y, weights, left_out)

    def term(self, limits: HostArray, reach: float = LEAST_REACH) -> GaussianProcess:
        design, ridge, width = self._design, self.ridge, len(self._scales)
        ends = design.has_line.sum(), -len(self._centres)
        lines, levels, coefficients = np.hsplit(ridge.slopes, ends)
        slopes = np.zeros((len(lines), len(design.has_line)))
        slopes[:, design.has_line] = lines / design.deviations[design.has_line]
        edges, effects = as_steps(design.factors, design.coded, np.hstack([levels, ridge.effects]))
        no_slopes = np.zeros((len(lines), len(edges)))
        stretches = self._scales / design.deviations[:width]
        scaling, fences = column_limits(
            design.scaling, design.z, design.bends, design.fences, reach
        )
        term = GaussianProcess(
            Scaling.join([scaling, design.coded]),
            design.bends,
            fences,
            stretches,
            centres=self._centres + design.means[:width] * stretches,
            slopes=np.c_[slopes[:, width:], no_slopes, ridge.intercepts - slopes @ design.means],
            warped_slopes=slopes[:, :width] / stretches,
            coefficients=coefficients,
            edges=edges,
            effects=effects,
            limits=limits,
        )
        return without_turns(term, design.z)


class _Newton:
    """Scores on the sampled rows, and the working response and its weights there."""

    def __init__(self, derivatives: Derivatives, n_rows: int) -> None:
        self._derivatives, self.scores = derivatives, np.zeros((1, n_rows))
        self._g, self._h = derivatives(self.scores)

    @property
    def response(self) -> tuple[HostArray, HostArray]:
        return self.scores - self._g / self._h, self._h / self._h.mean()

    def step(self, ridge: BayesianRidge, n_updates: int) -> None:
        """Halved while it overshoots, as it does by far on a large count."""
        change, g = ridge.fit(*self.response, n_updates) - self.scores, self._g
        for share in 0.5 ** np.arange(MOST_HALVINGS):
            self._g, self._h = self._derivatives(scores := self.scores + share * change)
            if np.vdot(self._g, change) <= abs(np.vdot(g, change)) / 2:
                break
        self.scores = scores


def _by_newton(
    design: Design, newton: _Newton, rng: np.random.Generator, *, is_logarithm: bool
) -> GaussianProcess:
    lines = design.ridge()
    for _ in range(NEWTON_STEPS):
        newton.step(lines, 1)
    process = _Process(design, *newton.response, rng)
    newton.step(process.ridge, UPDATES)
    process.ridge.fit(*newton.response, 1)
    if is_logarithm:
        return process.term(log_limits(newton.scores, LEAST_REACH))
    return process.term(score_limits(newton.scores, SHORT_REACH))


def _on_logs(
    design: Design, y: HostArray, weights: HostArray, mean: float, rng: np.random.Generator
) -> GaussianProcess | None:
    """For squared error, where `y` is the target less its mean. None if logarithms do not suit."""
    if mean <= 0 or (amounts := 1 + LOG_SHIFT + y / mean).min() <= LOG_SHIFT / 2:
        return None
    # Lines choose the link. With a kernel, the training rows would nearly always choose y.
    lines, logs = design.ridge(), np.log(amounts)
    added, multiplied = lines.fit(amounts, weights, 2), np.exp(lines.fit(logs, weights, 2))
    multiplied *= (amounts @ weights) / (multiplied @ weights)
    plain_error, log_error = np.square(np.r_[added, multiplied] - amounts) @ weights
    if not log_error < LOG_ALLOWANCE * plain_error:
        return None
    own = weights * multiplied[0] / np.mean(weights * multiplied)  # large amounts cost the most
    process = _Process(design, logs, own, rng)
    fitted = process.ridge.fit(logs, own, UPDATES)
    reach = process.reach(amounts, weights, np.exp(process.ridge.left_out(logs, own, fitted)))
    smearing = (amounts @ weights) / (np.exp(fitted) @ weights)
    return replace(
        process.term(log_limits(fitted, reach), reach),
        is_exponential=True,
        factor=mean * smearing.item(),
        intercept=-mean * (1 + LOG_SHIFT),
    )


def _of_classes(
    design: Design,
    indicators: HostArray,
    weights: HostArray,
    base_score: HostArray,
    rng: np.random.Generator,
) -> GaussianProcess:
    ridge = (process := _Process(design, indicators, weights, rng)).ridge
    fitted = ridge.fit(indicators, weights, UPDATES)
    # The fitted values would make the odds too sure.
    readout = fit_readout(ridge.left_out(indicators, weights, fitted), indicators, weights)
    mixing, intercepts = readout[:, :-1], readout[:, -1] - base_score
    ridge.slopes, ridge.effects = mixing @ ridge.slopes, mixing @ ridge.effects
    ridge.intercepts = mixing @ ridge.intercepts + intercepts
    return process.term(score_limits(mixing @ fitted + intercepts[:, None], SHORT_REACH))


def _cluster_means(points: HostArray, rng: np.random.Generator) -> HostArray:
    """Two steps of k-means, for (rows, columns). Small clusters are dropped."""
    points = points[rng.permutation(len(points))[:CLUSTERED_ROWS]]
    centres = points[: min(MOST_CENTRES, len(points) // FEWEST_CLUSTER_ROWS)]
    for fewest in 1, FEWEST_CLUSTER_ROWS:
        nearest = (points @ centres.T - np.vecdot(centres, centres) / 2).argmax(axis=1)
        members = nearest == np.flatnonzero(np.bincount(nearest) >= fewest)[:, None]
        centres = members @ points / members.sum(axis=1, keepdims=True)
    return centres
