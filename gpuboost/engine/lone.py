"""One learner on its own, with no rounds."""

from typing import Any

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.bags import Bag
from gpuboost.data.labels import Labels
from gpuboost.data.targets import read_rows
from gpuboost.data.view import DataView
from gpuboost.engine.config import TrainConfig
from gpuboost.engine.preparing import encode_training
from gpuboost.learners.base import Learner
from gpuboost.learners.step import NewtonStep
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.record import FitRecord
from gpuboost.objectives.residual import SquaredError


def fit_once(
    backend: Backend, X: Any, labels: Labels, learner: Learner, seed: int
) -> tuple[Ensemble, FitRecord]:
    """Fit y's distance from its weighted mean, by least squares."""
    config = TrainConfig(
        objective=SquaredError, pool=[learner], seed=seed, takes_many_targets=False
    )
    _, data = encode_training(backend, *read_rows(X, labels, backend), config)
    view = DataView(data.upload(config.max_bins), Bag(), robust_scaling=False)

    mean, labels = data.objective.base_score, view.training.labels
    h = backend.xp.ones((1, len(labels)))
    labels.weigh(h)
    step = NewtonStep(h * (mean.item() - labels.y), h, None)
    proposal = learner.start(view)(step, np.random.default_rng(seed))
    arrays = backend.to_host(proposal.arrays)
    if not backend.is_finite(proposal.scores):
        raise FloatingPointError(
            "The fitted values are not finite. Look for values near the limits of floating point "
            "in y and X."
        )
    return Ensemble(data.schema, mean, (proposal.read(*arrays),), (1.0,)), data.record
