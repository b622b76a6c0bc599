"""The last touch to a model of a mean: its predictions on the training rows add up to y."""

import numpy as np

from gpuboost.backend import row_blocks
from gpuboost.engine.booster import Booster
from gpuboost.engine.calibration import balancing_shift
from gpuboost.engine.data import TrainData
from gpuboost.inference.scores import raw_scores
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.schema import CategoryEncoding


class Totals:
    """For the model that the `booster` has reached."""

    def __init__(self, data: TrainData, booster: Booster, *, is_wanted: bool) -> None:
        self._backend, self._objective = data.backend, data.objective
        self._labels, model = data.examples.labels, booster.model
        self._base_score, self._scores = model.base_score, None
        if is_wanted and data.objective.estimates_mean and any(model.steps):
            self._scores = _training_scores(data, booster)

    def shift(self, factor: float = 1.0) -> HostArray:
        """What to add to the raw scores, once the model's steps are multiplied by `factor`."""
        if (scores := self._scores) is None:
            return np.zeros_like(self._base_score)
        if factor != 1:
            fixed = self._backend.to_device((1 - factor) * self._base_score[:, None])
            scores = factor * scores + fixed
        return balancing_shift(self._backend, self._objective, scores, self._labels)


def _training_scores(data: TrainData, booster: Booster) -> Array:
    """As `predict` has them. So has the booster, unless it has other means or fewer rows."""
    backend, examples, cross_fitted = data.backend, data.examples, data.cross_fitted
    model = booster.model
    schema, n_outputs, n_rows = model.schema, examples.labels.n_outputs, len(examples.labels)
    if not cross_fitted and not data.distinct:
        return booster.model_scores()[:, :n_rows]
    encodings = dict(zip(schema.first_columns, schema.encodings, strict=True))

    def score(rows: slice) -> Array:
        block = examples.matrix[rows].copy()
        for columns, codes, _ in cross_fitted:
            encoding = encodings[columns.start]
            assert isinstance(encoding, CategoryEncoding)
            block[:, columns] = encoding.table[codes[rows], :n_outputs]
        return raw_scores(backend, model, backend.to_device(block))

    blocks = row_blocks(backend, n_rows, 1)
    return backend.xp.concatenate([*map(score, blocks)], axis=1)
