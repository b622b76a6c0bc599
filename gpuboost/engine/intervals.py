"""Prediction intervals from held-out residuals, by conformal prediction with a learned scale.

A small booster learns how large each row's residual tends to be. Every residual is then divided by
the size that was predicted for it without its help, and the quotients' quantiles are kept.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuboost.backend import Backend, Communicator
from gpuboost.data.bags import Bag
from gpuboost.data.dataset import Examples
from gpuboost.data.labels import Labels, join_labels
from gpuboost.data.sketch import in_order
from gpuboost.data.sparse import stack_rows
from gpuboost.data.stats import sample_rows, take_rows
from gpuboost.engine.config import TrainConfig
from gpuboost.engine.data import TrainData
from gpuboost.engine.holdout import held_out_by
from gpuboost.engine.members import VALIDATION, Members
from gpuboost.engine.training import train
from gpuboost.inference.intervals import spread_input
from gpuboost.inference.scores import raw_scores
from gpuboost.learners.tree.randomised import RandomTreeLearner
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.ensemble import Ensemble, Intervals
from gpuboost.model.record import FitRecord
from gpuboost.model.schema import NumberEncoding, Schema
from gpuboost.model.terms import Linear, Scaling
from gpuboost.objectives.deviance import GammaDeviance

CONFIG = TrainConfig(
    objective=GammaDeviance,
    pool=[RandomTreeLearner(3, column_share=1, min_samples_leaf=20)],
    learning_rate=0.2,
    n_rounds=60,
    patience=5,
    balances_totals=False,
)
# With fewer rows, one size serves all.
FEWEST_LEARNED_ROWS = 200

# So that no few rows decide, sizes lie between a share of their mean and a multiple of a quantile.
SMALLEST_SHARE, LARGEST_MULTIPLE, HIGH_QUANTILE = 0.05, 4, 0.95
MOST_ROWS, MOST_FOLDS, MOST_LEVELS = 20_000, 4, 2001
TINY = 1e-300
# Over the root of their number, how far the range of some errors may exceed the true one by chance.
CHANCE_WIDTH = 1.5

# Intervals for familiar times and subjects are scaled to be right at this coverage. They widen over
# this share of the familiar range at either end.
USUAL_COVERAGE, EDGE_SHARE = 0.9, 1e-6


def add_intervals(data: TrainData, model: Ensemble, members: Members) -> Ensemble:
    """A regressor's `Calibration`."""
    backend, holdout, labels = data.backend, data.holdout, data.examples.labels
    if labels.has_many_targets:
        return model
    is_nonnegative = not backend.comm.any((labels.y < 0).any())
    if earlier := model.intervals:
        earlier = replace(earlier, is_nonnegative=earlier.is_nonnegative and is_nonnegative)
    if not data.has_validation:
        return replace(model, intervals=earlier)
    held_out, scores = members.held_out(), members.scores(VALIDATION)
    if earlier:
        return replace(model, intervals=_widened(backend, model, earlier, held_out, scores))
    unfamiliar = held_out_by(holdout.get("unfamiliar"), held_out, scores)
    intervals = _fit_intervals(
        backend, model, *unfamiliar, data.record.seed, is_symmetric="unfamiliar" in holdout
    )
    if "ranges" in holdout:
        familiar = held_out_by(holdout["familiar"], held_out, scores)
        where = holdout["column"], holdout["ranges"]
        intervals = _narrow_within(backend, model, intervals, *familiar, *where)
    return replace(model, intervals=replace(intervals, is_nonnegative=is_nonnegative))


def _widened(
    backend: Backend, model: Ensemble, intervals: Intervals, held_out: list[Examples], scores: Array
) -> Intervals:
    """In a warm start, earlier rounds may have seen the held-out rows. So none is narrowed."""
    _, matrix, _, residuals, weights = _residuals(backend, model, held_out, scores)
    (logs,) = backend.to_host([raw_scores(backend, intervals.spread, matrix)[0]])
    now = _quantiles(*_gather(backend.comm, residuals / np.exp(logs), weights))
    ends = (1 - USUAL_COVERAGE) / 2, (1 + USUAL_COVERAGE) / 2
    needed, given = (
        np.ptp(np.interp(ends, *own)) for own in (now, (intervals.levels, intervals.errors))
    )
    is_wider = needed > given * (1 + CHANCE_WIDTH / len(now[0]) ** 0.5) > 0
    return replace(intervals, errors=intervals.errors * (needed / given if is_wider else 1))


def _fit_intervals(
    backend: Backend,
    model: Ensemble,
    held_out: list[Examples],
    scores: Array,
    seed: int,
    *,
    is_symmetric: bool,
) -> Intervals:
    """`scores` are the members' raw scores on their `held_out` rows, side by side.

    `is_symmetric` suits a few periods or subjects, whose errors' signs say little of the next.
    """
    comm, is_log = backend.comm, model.link == "log"
    if held_out[0].rows is None:  # all share an eval_set, on which the model itself can be judged
        scores = scores.reshape(len(scores), len(held_out), len(held_out[0].matrix)).mean(axis=1)
        held_out = held_out[:1]
    rows, matrix, raw, residuals, weights = _residuals(backend, model, held_out, scores)
    # A mean that spans orders of magnitude has errors that grow as a power of it.
    power = _slope(comm, raw, np.log(np.abs(residuals) + TINY)) if is_log else 0.0
    residuals /= np.exp(power * raw)
    examples = Examples(matrix, _sizes(comm, residuals, weights))
    spread, logs = _learn_spread(
        backend, examples, _folds(comm, held_out)[rows], model.schema.code_columns, seed
    )
    if power:
        column = np.array([matrix.shape[1] - 1], np.uint32)
        unscaled = Scaling(column, *np.array([[-np.inf], [np.inf], [0.0], [1.0]]))
        growth = Linear(unscaled, np.array([[power, 0.0]]))
        spread = replace(spread, terms=(*spread.terms, growth), steps=(*spread.steps, 1.0))
    errors, weights = _gather(comm, residuals / np.exp(logs), weights)
    if is_symmetric:
        errors = np.abs(errors)
        errors[errors.argsort(kind="stable")[::2]] *= -1
    return Intervals(spread, *_quantiles(errors, weights))


def _narrow_within(
    backend: Backend,
    model: Ensemble,
    intervals: Intervals,
    held_out: list[Examples],
    scores: Array,
    column: int,
    ranges: list[list[float]],
) -> Intervals:
    """Scale symmetric intervals to the `held_out` rows, where `column` lies in one of `ranges`."""
    _, matrix, _, residuals, weights = _residuals(backend, model, held_out, scores)
    spread = intervals.spread
    (logs,) = backend.to_host([raw_scores(backend, spread, matrix)[0]])
    sizes = _quantiles(*_gather(backend.comm, np.abs(residuals) / np.exp(logs), weights))
    within = np.interp(USUAL_COVERAGE, *sizes)
    beyond = np.interp((1 + USUAL_COVERAGE) / 2, intervals.levels, intervals.errors)
    if not 0 < within < beyond:
        return intervals
    edge, change = EDGE_SHARE * (ranges[-1][1] - ranges[0][0]), float(np.log(within / beyond))

    def ramp(start: float) -> Linear:
        """From 0 to 1 just after `start`, and 0 for a missing value."""
        ends = np.array([[start], [start + edge], [start], [edge]])
        return Linear(Scaling(np.array([column], np.uint32), *ends), np.array([[1.0, 0.0]]))

    ramps = [each for first, last in ranges for each in (ramp(first - edge), ramp(last))]
    terms, steps = (*spread.terms, *ramps), spread.steps + (change, -change) * len(ranges)
    return replace(intervals, spread=replace(spread, terms=terms, steps=steps))


class _Residuals(NamedTuple):
    rows: HostArray  # among the held-out ones
    matrix: Array  # what the spread is a function of
    raw: HostArray
    residuals: HostArray
    weights: HostArray | None


def _residuals(
    backend: Backend, model: Ensemble, held_out: list[Examples], scores: Array
) -> _Residuals:
    xp, rows = backend.xp, np.arange(scores.shape[1])
    if positions := [own.rows for own in held_out if own.rows is not None]:
        # A row that several members hold out counts once.
        rows = np.sort(np.unique(np.concatenate(positions), return_index=True)[1])
    rows = sample_rows(np, rows, MOST_ROWS, backend.comm)
    raw = scores.mean(axis=0)[xp.asarray(rows)]
    matrix = take_rows(backend, stack_rows(xp, [own.matrix for own in held_out]), rows)
    matrix = spread_input(backend, matrix, raw)
    labels, (raw,) = (
        join_labels([own.labels for own in held_out])[rows].normalised(),
        backend.to_host([raw]),
    )
    residuals = labels.y - (np.exp(raw) if model.link == "log" else raw)
    return _Residuals(rows, matrix, raw, residuals, labels.weights)


def _gather(comm: Communicator, errors: HostArray, weights: HostArray | None) -> HostArray:
    """All workers' errors, above their weights."""
    own = np.stack([errors, np.ones(len(errors)) if weights is None else weights])
    return np.hstack(comm.gather(own))


def _slope(comm: Communicator, x: HostArray, y: HostArray) -> float:
    """By least squares, from 0 to 1."""
    centred = x - comm.average(x)
    products, squares = comm.sum(np.array([centred @ y, centred @ centred]))
    return (
        float(np.clip(products / squares, 0, 1)) if comm.any((abs(centred) > 1e-6).any()) else 0.0
    )


def _sizes(comm: Communicator, residuals: HostArray, weights: HostArray | None) -> Labels:
    sizes = np.abs(residuals)
    (ordered,) = in_order(comm, [sizes])
    sizes = np.minimum(sizes, LARGEST_MULTIPLE * np.quantile(ordered, HIGH_QUANTILE))
    unit = comm.average(sizes, weights) or 1.0
    return Labels(np.maximum(sizes / unit, SMALLEST_SHARE), weights, comm=comm)


def _folds(comm: Communicator, held_out: list[Examples]) -> HostArray:
    """A member's rows stay together, since they may be whole groups or one stretch of time."""
    sizes = [len(own.matrix) for own in held_out]
    if len(sizes) == 1:
        before, n_rows = comm.locate(sizes[0])
        return (before + np.arange(sizes[0])) * 2 // n_rows
    return np.arange(len(sizes)).repeat(sizes) % MOST_FOLDS


def _learn_spread(
    backend: Backend, examples: Examples, folds: HostArray, code_columns: dict[int, int], seed: int
) -> tuple[Ensemble, HostArray]:
    """A model of the logarithm of the target, and each row's score from the other folds."""
    matrix, labels = examples.matrix, examples.labels
    objective = GammaDeviance.start(labels)
    schema = Schema(None, (NumberEncoding(),) * matrix.shape[1])
    scores = np.full(len(folds), objective.base_score[0])
    sizes = backend.comm.sum(np.bincount(folds, minlength=MOST_FOLDS))
    if sizes.sum() < FEWEST_LEARNED_ROWS or np.count_nonzero(sizes) < 2:
        return Ensemble(schema, objective.base_score, (), ()), scores

    numbers = np.arange(len(folds), dtype=np.uint32)
    splits = [(numbers[folds != k], numbers[folds == k]) for k in sizes.nonzero()[0]]
    data = TrainData(
        backend=backend,
        schema=schema,
        examples=examples,
        objective=objective,
        directions=np.zeros(matrix.shape[1], np.int8),
        code_columns=code_columns,
        # One member makes the model. A mean would be steadier than the sizes that were calibrated.
        bags=[Bag(*split, share=float(place == 0)) for place, split in enumerate(splits)],
        record=FitRecord(backend.name),
    )

    def keep_scores(_: TrainData, model: Ensemble, members: Members) -> Ensemble:
        own = members.scores(VALIDATION)
        scores[np.concatenate([rows for _, rows in splits])] = backend.to_host([own])[0][0]
        return model

    model, _ = train(data, replace(CONFIG, seed=seed, calibration=keep_scores))
    return model, scores


def _quantiles(errors: HostArray, weights: HostArray) -> tuple[HostArray, HostArray]:
    """A new error is as likely to fall in any of the n + 1 gaps that n errors leave."""
    order = errors.argsort()
    shares = weights[order] / weights[order].sum()
    n_effective = 1 / np.square(shares).sum()
    levels = (n_effective * (shares.cumsum() - shares / 2) + 0.5) / (n_effective + 1)
    ends = 1 / (n_effective + 1), n_effective / (n_effective + 1)
    kept = np.linspace(*ends, min(len(errors), MOST_LEVELS))
    return kept, np.interp(kept, levels, errors[order])
