"""A user's own scikit-learn regressor. It runs on the host, whatever the device."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from gpuboost.data.view import DataView
from gpuboost.inference.scores import opaque_input, opaque_scores
from gpuboost.learners.base import Fitter, Learner, Proposal
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import Opaque


@dataclass(frozen=True, eq=False)
class SklearnLearner(Learner):
    """It reads the derived columns, with medians in the gaps unless it takes gaps itself."""

    needs_all_columns = True
    regressor: Any

    def start(self, data: DataView) -> Fitter:
        if data.interactions or data.directions.any():
            name = "interaction_cst" if data.interactions else "monotonic_cst"
            raise ValueError(
                f"{name} cannot bind {self.regressor!r}. Take it out of the pool, or drop the "
                "constraint."
            )
        backend, matrix, hidden = data.backend, data.shared(_on_host), (*data.code_columns,)
        fillers = None if self._takes_gaps else data.shared(_medians)

        def fit(step: NewtonStep, rng: np.random.Generator) -> Proposal:
            fitted, n_outputs = [], len(step.g)
            for g, h in zip(*backend.to_host(step.masked(backend.xp)), strict=True):
                rows = np.flatnonzero(h)
                regressor = self._reseeded(rng)
                X = opaque_input(matrix[rows], fillers, hidden)
                regressor.fit(X, -g[rows] / h[rows], sample_weight=h[rows])
                fitted.append(regressor)
            term = Opaque(fillers, tuple(fitted), np.ones(n_outputs), np.arange(n_outputs), hidden)
            scores = opaque_scores(term, matrix, n_outputs)
            if not np.isfinite(scores).all():
                raise FloatingPointError(f"{self.regressor!r} predicted NaN or infinity.")
            return Proposal(backend.to_device(scores), (), lambda: term)

        return fit

    @property
    def _takes_gaps(self) -> bool:
        has_tags = hasattr(self.regressor, "__sklearn_tags__")
        return has_tags and bool(get_tags(self.regressor).input_tags.allow_nan)

    def _reseeded(self, rng: np.random.Generator) -> Any:
        regressor = clone(self.regressor)
        names = [name for name in regressor.get_params() if name.split("__")[-1] == "random_state"]
        if names:
            regressor.set_params(**{name: int(rng.integers(2**31)) for name in names})
        return regressor


def _on_host(data: DataView) -> HostArray:
    return data.backend.to_host([data.matrix[:]])[0]


def _medians(data: DataView) -> HostArray:
    rows = data.training.rows if data.trained is None else data.backend.to_host([data.trained])[0]
    matrix = data.shared(_on_host)[rows]
    columns = (column[column == column].astype(np.float64) for column in matrix.T)
    return np.array([np.median(column) if len(column) else 0.0 for column in columns])
