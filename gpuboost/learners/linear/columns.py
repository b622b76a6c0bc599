"""Ridge regression on the columns themselves."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuboost.data.view import DataView
from gpuboost.learners.base import Proposal, StatelessLearner
from gpuboost.learners.linear.ridge import Design, fit_ridge, ridge_scores
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import Array
from gpuboost.model.terms import Linear

# The normal equations grow with the square of this: here, to some gigabytes.
MAX_COLUMNS = 10_000


@dataclass(frozen=True)
class LinearLearner(StatelessLearner):
    needs_all_columns = True  # many small slopes add up
    alpha: float
    scale_features: bool

    def fit(self, data: DataView, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        backend = data.backend
        inputs = data.scaled_columns(for_distances=False, rescale=self.scale_features)
        if (n_columns := len(inputs.scaling.columns)) > MAX_COLUMNS:
            raise ValueError(
                f"Linear rounds take at most {MAX_COLUMNS:,} columns, but X has {n_columns:,}. "
                "Set p_linear=0, or select columns first."
            )

        def features(rows: slice) -> Array:
            return backend.standardise(data.matrix[rows], inputs.on_device)

        signs = np.append(data.directions[inputs.scaling.columns], 0)
        # Unclipped columns can hold outliers that would swamp a float32 sum.
        design = Design(len(signs), len(signs), np.float64, features)
        coefficients = fit_ridge(backend, design, step, self.alpha, signs)
        scores = ridge_scores(backend, design, coefficients, data.matrix.spans)
        return Proposal(scores, [coefficients], partial(Linear, inputs.scaling))
