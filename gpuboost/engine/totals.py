"""The last touch to a model of a mean: its predictions on the training rows add up to y."""

import numpy as np

from gpuboost.backend import Backend, row_blocks
from gpuboost.data.dataset import Examples
from gpuboost.data.encoding.matrix import find_cross_fitted
from gpuboost.data.reading.table import Table
from gpuboost.engine.booster import Booster
from gpuboost.engine.calibration import balancing_shift
from gpuboost.inference.scores import raw_scores
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.schema import CategoryEncoding
from gpuboost.objectives import Objective


class Totals:
    """`booster` has reached `model`, and `objective` still starts from the best constant."""

    def __init__(
        self,
        backend: Backend,
        booster: Booster,
        model: Ensemble,
        objective: Objective,
        table: Table,
        examples: Examples,
    ) -> None:
        self._backend, self._objective, self._target = backend, objective, examples.target
        self._base_score, self._scores = model.base_score, None
        if objective.estimates_mean and any(model.steps):
            self._scores = _training_scores(backend, booster, model, table, examples)

    def shift(self, factor: float = 1.0) -> HostArray:
        """What to add to the raw scores, once the model's steps are multiplied by `factor`."""
        if (scores := self._scores) is None:
            return np.zeros_like(self._base_score)
        if factor != 1:
            fixed = self._backend.to_device((1 - factor) * self._base_score[:, None])
            scores = factor * scores + fixed
        return balancing_shift(self._backend, self._objective, scores, self._target)


def _training_scores(
    backend: Backend, booster: Booster, model: Ensemble, table: Table, examples: Examples
) -> Array:
    """As `predict` has them. So has the booster, unless it took target means from other folds."""
    schema, n_outputs = model.schema, examples.target.n_outputs
    cross_fitted = find_cross_fitted(table, schema, n_outputs)
    if not cross_fitted and (scores := booster.mean_scores(table.n_rows)) is not None:
        return scores
    encodings = dict(zip(schema.first_columns, schema.encodings, strict=True))

    def score(rows: slice) -> Array:
        block = examples.matrix[rows].copy()
        for columns, codes, _ in cross_fitted:
            encoding = encodings[columns.start]
            assert isinstance(encoding, CategoryEncoding)
            block[:, columns] = encoding.table[codes[rows], :n_outputs]
        return raw_scores(backend, model, backend.to_device(block))

    blocks = row_blocks(backend, table.n_rows, 1)
    return backend.xp.concatenate([*map(score, blocks)], axis=1)
