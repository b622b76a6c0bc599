"""The last touch to a model of a mean: its predictions on the training rows add up to y."""

import numpy as np

from gpuboost.arrays import Array, HostArray
from gpuboost.backend import Backend, row_blocks
from gpuboost.boosting import Booster
from gpuboost.calibration import balancing_shift
from gpuboost.data.encoding import encode, find_cross_fitted
from gpuboost.data.table import Table
from gpuboost.data.target import Target
from gpuboost.model.ensemble import Ensemble
from gpuboost.objectives import Objective
from gpuboost.prediction import raw_scores


class Totals:
    """`booster` has reached `model`, and `objective` still starts from the best constant."""

    def __init__(
        self,
        backend: Backend,
        booster: Booster,
        model: Ensemble,
        objective: Objective,
        table: Table,
        target: Target,
    ) -> None:
        self._backend, self._objective, self._target = backend, objective, target
        self._base_score, self._scores = model.base_score, None
        if objective.estimates_mean and any(model.steps):
            self._scores = _training_scores(backend, booster, model, table, target.n_outputs)

    def shift(self, factor: float = 1.0) -> HostArray:
        """What to add to the raw scores, once the model's steps are multiplied by `factor`."""
        if (scores := self._scores) is None:
            return np.zeros_like(self._base_score)
        if factor != 1:
            fixed = self._backend.to_device((1 - factor) * self._base_score[:, None])
            scores = factor * scores + fixed
        return balancing_shift(self._backend, self._objective, scores, self._target)


def _training_scores(
    backend: Backend, booster: Booster, model: Ensemble, table: Table, n_outputs: int
) -> Array:
    """As `predict` has them. So has the booster, unless it took target means from other folds."""
    is_cross_fitted = find_cross_fitted(table, model.schema, n_outputs)
    if not is_cross_fitted and (scores := booster.mean_scores(table.n_rows)) is not None:
        return scores
    matrix = encode(table, model.schema, "fit")
    blocks = (backend.to_device(matrix[rows]) for rows in row_blocks(backend, len(matrix), 1))
    return backend.xp.concatenate([raw_scores(backend, model, each) for each in blocks], axis=1)
