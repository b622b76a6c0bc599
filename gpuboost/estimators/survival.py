"""GPUBoost for the time to an event."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuboost.data.events import as_events
from gpuboost.data.labels import Labels
from gpuboost.data.reading.table import as_array
from gpuboost.data.targets import read_numbers, read_target, read_weights
from gpuboost.engine.baseline import add_baseline
from gpuboost.estimators.base import document
from gpuboost.estimators.gpuboost import PARAMETERS, OrderingGPUBoost
from gpuboost.estimators.predictor import estimator
from gpuboost.estimators.saving import savable
from gpuboost.inference.metrics import concordance
from gpuboost.inference.outputs import survival
from gpuboost.model.arrays import Array
from gpuboost.objectives.cox import Cox

SUMMARY = """Bagged boosting of Cox's proportional hazards, with nothing to tune.

    y is a structured array as scikit-survival has it, or a table of two columns: whether the event
    was seen, and its time or else the time at which the row was censored. `predict` gives the
    risk, as the logarithm of the hazard ratio."""


@savable
@estimator
class GPUBoostSurvival(OrderingGPUBoost):
    __doc__ = document(SUMMARY, PARAMETERS)

    def predict_survival_function(self, X: Any, times: Any, *, offset: Any = None) -> Array:
        """Each row's chance of having had no event by each of the `times`, as (rows, times).

        A curve is flat past the last event of the fit.
        """
        check_is_fitted(self)
        if self._model.baseline is None:
            raise ValueError(
                "This model has no curves: it was compacted, or its fit had not ended."
            )
        if (times := np.atleast_1d(as_array(times))).ndim > 1:
            raise ValueError(f"times must be a number or a vector, but has shape {times.shape}.")
        model, times = self._model, read_numbers(times, "times")
        return self._predict(X, lambda xp, risks: survival(xp, model, risks, times), offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Harrell's concordance index."""
        risks = as_array(self.predict(X, offset=offset))
        labels = as_events(Labels(read_target(y, len(risks))), "y")
        weights = read_weights(1 if sample_weight is None else sample_weight, len(risks))
        return concordance(labels.y, np.asarray(labels.times), risks, np.asarray(weights))

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"objective": Cox, "calibration": add_baseline}
