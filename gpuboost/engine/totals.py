"""The last touch to a model of a mean: its predictions on the training rows add up to y."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuboost.backend import Backend, row_blocks
from gpuboost.data.labels import Labels, join_labels
from gpuboost.data.sparse import on_device
from gpuboost.data.stats import sample_places, take_rows
from gpuboost.engine.balancing import balancing_shift, relative_predictions
from gpuboost.engine.data import TrainData
from gpuboost.inference.scores import raw_scores
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.ensemble import Ensemble
from gpuboost.objectives import ManyTargets, Objective

# A total that is off by less than this share is left as it is.
TOLERANCE = 0.01

# A sample stands in for all rows if it gives each total with at most this standard error. The
# tolerance then shrinks by so many of those.
LARGEST_ERROR, STANDARD_ERRORS = 0.002, 3
# It has at least so many rows, and so many of the rarest class, and at most this share of all.
FEWEST_ROWS, FEWEST_CLASS_ROWS, LARGEST_SHARE = 4096, 100, 0.5


class _Scored(NamedTuple):
    """Rows whose weighted mean prediction is that of the training rows."""

    scores: Array
    labels: Labels
    tolerance: float = TOLERANCE


class Totals:
    """For the model that boosting has reached, whose `known` scores are made at need."""

    def __init__(
        self, data: TrainData, model: Ensemble, known: Callable[[], Array], *, is_wanted: bool
    ) -> None:
        self._backend, self._objective = data.backend, data.objective
        self._base_score, self._scored = model.base_score, None
        if is_wanted and data.objective.estimates_mean and any(model.steps):
            self._scored = _score(data, model, known)

    def shift(self, factor: float = 1.0) -> HostArray:
        """What to add to the raw scores, once the model's steps are multiplied by `factor`."""
        if self._scored is None:
            return np.zeros_like(self._base_score)
        scores, labels, tolerance = self._scored
        if factor != 1:
            starts = self._base_score + (
                np.zeros((1, 1)) if labels.offset is None else labels.offset
            )
            scores = factor * scores + self._backend.to_device((1 - factor) * starts.T)
        return shift_to_totals(self._backend, self._objective, scores, labels, tolerance)


def shift_to_totals(
    backend: Backend, objective: Objective, scores: Array, labels: Labels, tolerance: float
) -> HostArray:
    """`balancing_shift`, for each of several targets on the rows that have a value of it."""
    if not isinstance(objective, ManyTargets):
        return balancing_shift(backend, objective, scores, labels, tolerance)
    shifts = [
        balancing_shift(
            backend, part, own[None].take(backend.to_device(rows), 1), target, tolerance
        )
        for part, own, (rows, target) in zip(objective.parts, scores, labels.targets(), strict=True)
    ]
    return np.concatenate(shifts)


def _score(data: TrainData, model: Ensemble, model_scores: Callable[[], Array]) -> _Scored:
    """As `predict` does. So has the booster, unless it has other means or fewer rows."""
    labels = data.examples.labels
    if not data.distinct:
        known = model_scores()[:, : len(labels)]
        if not data.cross_fitted:
            return _Scored(known, labels)
        if not labels.has_many_targets and (sampled := _correct_by_sample(data, model, known)):
            return sampled
    return _Scored(_predict(data, model, np.arange(len(labels))), labels)


def _correct_by_sample(data: TrainData, model: Ensemble, known: Array) -> _Scored | None:
    """The `known` scores, and a sample's true ones, and its known ones with negative weights.

    Predicting all rows could take a tenth of the fit, and other means change a score but little.
    """
    backend, labels, comm = data.backend, data.examples.labels, data.backend.comm
    n_rows, size = comm.sum(len(labels)), float(FEWEST_ROWS)
    if labels.classes is not None:
        size = max(size, FEWEST_CLASS_ROWS * n_rows / max(1, labels.by_class().min()))
    while size <= LARGEST_SHARE * n_rows:
        rows = sample_places(len(labels), size := int(size), comm)
        assert rows is not None
        both = [_predict(data, model, rows), known.take(backend.xp.asarray(rows), 1)]
        with np.errstate(all="ignore"):
            new, old = np.hsplit(
                relative_predictions(data.objective, np.hstack(backend.to_host(both))), 2
            )
            labels[rows].weigh(changes := new - old)
            mean, square = comm.sum(np.array([changes, changes**2]).sum(axis=2)) / size
            error = float(np.sqrt(np.abs(square - mean**2).max() / size))
        if error <= LARGEST_ERROR:
            parts = [labels[rows].reweighted(sign * n_rows / size) for sign in (1, -1)]
            joined = join_labels([labels.reweighted(1.0), *parts]).normalised()
            scores = backend.xp.concatenate([known, *both], axis=1)
            return _Scored(scores, joined, TOLERANCE - STANDARD_ERRORS * error)
        size *= 2 * (error / LARGEST_ERROR) ** 2
    return None


def _predict(data: TrainData, model: Ensemble, rows: HostArray) -> Array:
    """The raw scores of some training rows, with the target means of all."""
    backend, labels = data.backend, data.examples.labels

    def score(own: HostArray) -> Array:
        block = take_rows(backend, data.examples.matrix, own)
        for levels in data.cross_fitted:
            block[:, levels.columns] = np.asarray(levels.table)[levels.codes[own]]
        scores, offset = raw_scores(backend, model, on_device(backend, block)), labels.offset
        return scores if offset is None else scores + backend.to_device(offset[own].T)

    blocks = row_blocks(backend, len(rows), 1)
    return backend.xp.concatenate([score(rows[block]) for block in blocks], axis=1)
