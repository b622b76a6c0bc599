"""A smooth curve for each column, fitted to the target itself and blended with the model so far.

A small or noisy table has too few rows for trees to find such curves. For a skewed amount, their
sum may also be the logarithm of the prediction, so that the columns' effects multiply.
Either is written as a network, in which a unit of the first layer reads one column.
"""

from dataclasses import dataclass

import numpy as np

from gpuboost.backend import Communicator, LossKind
from gpuboost.data.stats import sample_rows
from gpuboost.data.view import DataView
from gpuboost.inference.mlp import squash
from gpuboost.inference.scores import add_term
from gpuboost.learners.base import Proposal, StatelessLearner
from gpuboost.learners.gains import best_columns, feature_gains, numeric_columns
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import MLP

MOST_ROWS, MOST_COLUMNS, MOST_CURVES = 8192, 96, 24

# A curve is a line, and a soft hinge at each of these quantiles.
KNOTS, SHARPNESS = (0.2, 0.5, 0.8), 4.0
LINEAR_BIAS = 16.0  # so far from zero, a unit is all but a line
NEWTON_STEPS, PENALTY_STEPS = 5, 12

# Of the mean of y, to be added before its logarithm is taken.
LOG_SHIFT = 0.1
LINK_UNITS, LINK_MARGIN = 12, 0.1


@dataclass(frozen=True)
class AdditiveLearner(StatelessLearner):
    is_blended = True
    turns, most_outputs = (23,), 1
    restriction = (
        "GPUBoost's additive model, whose share its held-out rows judge. Leave it out, as in "
        "base_learners_[:-2], or name 'additive' in a GPUBoost estimator's learners"
    )

    def fit(self, data: DataView, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        backend, xp, comm = data.backend, data.backend.xp, data.backend.comm
        gains, scaling = (
            data.shared(feature_gains, None).at(step.number),
            data.scaling_in_range(fenced=False),
        )
        scaling = scaling.take(best_columns(scaling.columns, gains, MOST_COLUMNS))
        curved = best_columns(
            np.intersect1d(numeric_columns(data), scaling.columns), gains, MOST_CURVES
        )
        rows = xp.arange(data.n_trained) if data.trained is None else data.trained
        rows = sample_rows(xp, rows, MOST_ROWS, comm)
        (z,) = backend.to_host([backend.standardise(data.matrix[rows], backend.resident(scaling))])
        inputs = squash(np, z)
        units = _units(np.hstack(comm.gather(inputs)), scaling.columns.searchsorted(curved))
        basis = _Basis(
            comm,
            _gate(units @ inputs)[:-1],
            np.where(units[:, -1] == LINEAR_BIAS, 1, 1 / SHARPNESS),
        )

        is_quadratic = step.loss is not None and step.loss.kind is LossKind.SQUARED_ERROR
        scores = np.zeros(len(rows))
        for _ in range(1 if is_quadratic else NEWTON_STEPS):
            g, h = (own[0] for own in backend.to_host(step.afresh(rows, xp.asarray(scores[None]))))
            target = scores - g / h
            layers = [basis.fit(target, h)]
            scores = basis.scores(layers[0])
        if is_quadratic and step.loss and data.training.labels.offset is None:
            (base,) = backend.to_host([step.loss.base_score])
            layers = _on_logs(basis, target + base, h, float(base[0]), scores + base) or layers

        term, out = MLP(scaling, (units, *layers)), xp.zeros((1, len(data.matrix)))
        for rows in data.matrix.spans:
            add_term(backend, term, data.matrix[rows], out[:, rows])
        return Proposal(out, (), lambda: term)


def _gate(x: HostArray) -> HostArray:
    """As `Backend.gate`, with its row of ones."""
    return np.vstack([x * (1 + x / np.sqrt(1 + x * x)) / 2, np.ones(x.shape[1])])


def _units(inputs: HostArray, curved: HostArray) -> HostArray:
    """The first layer: a line for each input, and then the hinges."""
    lines = np.eye(len(inputs) - 1, len(inputs))
    lines[:, -1] = LINEAR_BIAS
    hinges = np.zeros((len(curved) * len(KNOTS), len(inputs)))
    hinges[np.arange(len(hinges)), curved.repeat(len(KNOTS))] = SHARPNESS
    hinges[:, -1] = -SHARPNESS * np.quantile(inputs[curved], KNOTS, axis=1).T.ravel()
    return np.vstack([lines, hinges])


class _Basis:
    """The units' values on some rows, as (units, rows)."""

    def __init__(self, comm: Communicator, values: HostArray, scales: HostArray) -> None:
        self.comm, self._values, self._scales = comm, values, scales

    def scores(self, layer: HostArray) -> HostArray:
        return np.asarray(layer[0, :-1] @ self._values + layer[0, -1])

    def fit(self, y: HostArray, weights: HostArray) -> HostArray:
        """An output layer by ridge regression, with the penalty of most evidence (MacKay)."""
        comm, n_rows = self.comm, self.comm.sum(len(y))
        weights = weights / comm.average(weights)
        table = np.vstack([self._values * self._scales[:, None], y])
        means = comm.sum(table @ weights) / n_rows
        table = (table - means[:, None]) * np.sqrt(weights)
        products = comm.sum(table @ table.T)
        spreads, axes = np.linalg.eigh(products[:-1, :-1])
        spreads, moments, total = spreads.clip(0), axes.T @ products[:-1, -1], products[-1, -1]
        penalty = 10.0
        for _ in range(PENALTY_STEPS):
            solution, freedom = moments / (spreads + penalty), (spreads / (spreads + penalty)).sum()
            size = solution @ solution
            noise = (total - solution @ moments - penalty * size) / max(1, n_rows - freedom)
            penalty = (
                float(np.clip(noise * freedom / size, 1e-3, 100 * n_rows)) if size else penalty
            )
        slopes = axes @ (moments / (spreads + penalty))
        return np.append(slopes * self._scales, means[-1] - slopes @ means[:-1])[None]


def _on_logs(
    basis: _Basis, y: HostArray, weights: HostArray, mean: float, plain: HostArray
) -> list[HostArray] | None:
    """The later layers of a model of log y, if that is nearer to y than the `plain` scores are."""
    comm, shift = basis.comm, LOG_SHIFT * mean
    if mean <= 0 or comm.any((y < -shift / 2).any()):
        return None
    logs = basis.scores(layer := basis.fit(np.log((y + shift) / mean), weights))
    factor = comm.average(y + shift, weights) / comm.average(np.exp(logs), weights)
    errors = [
        comm.average((own - y) ** 2, weights) for own in (factor * np.exp(logs) - shift, plain)
    ]
    low, high = (
        -comm.all_reduce(-logs.min(initial=np.inf), max),
        comm.all_reduce(logs.max(initial=-np.inf), max),
    )
    if errors[0] >= errors[1] or high - low < 1e-6:
        return None

    # Hinges that add up to the exponential, and go on as a line a little past the training rows.
    grid = np.linspace(low - (margin := LINK_MARGIN * (high - low)), high + margin, 10 * LINK_UNITS)
    knots, sharpness = (
        np.linspace(grid[0] - margin, grid[-1], LINK_UNITS),
        LINK_UNITS / (high - low),
    )
    hinges = _gate(sharpness * (grid - knots[:, None]))
    output = np.linalg.lstsq(hinges.T, factor * np.exp(grid) - shift - mean)[0]
    link = sharpness * layer.repeat(LINK_UNITS, axis=0)
    link[:, -1] -= sharpness * knots
    return [link, output[None]]
