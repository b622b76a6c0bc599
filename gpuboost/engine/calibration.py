"""The factor on what the rounds have learned that suits the held-out rows best."""

import numpy as np
from scipy.optimize import minimize_scalar

from gpuboost.data.labels import Labels, join_labels
from gpuboost.engine.balancing import by_class
from gpuboost.engine.data import TrainData
from gpuboost.engine.holdout import held_out_by
from gpuboost.engine.members import VALIDATION, Members
from gpuboost.losses import Softmax
from gpuboost.model.arrays import HostArray
from gpuboost.model.ensemble import Ensemble

FACTOR_RANGE, FACTOR_PRECISION = (0.6, 1.25), 0.005


def scale_by_loss(data: TrainData, model: Ensemble, members: Members) -> Ensemble:
    """A `Calibration` for any objective."""
    if not data.has_validation:
        return model
    learned = [member.learned() for member in members]
    found = minimize_scalar(
        lambda factor: members.losses_after(learned, factor - 1)[VALIDATION],
        bounds=FACTOR_RANGE,
        options={"xatol": FACTOR_PRECISION},
    )
    return model.scaled(float(found.x))


def scale_scores(data: TrainData, model: Ensemble, members: Members) -> Ensemble:
    """A classifier's `Calibration`."""
    if not data.has_validation or data.examples.labels.has_many_targets:
        return scale_by_loss(data, model, members)
    held_out, scores = members.held_out(), members.scores(VALIDATION)
    held_out, scores = held_out_by(data.holdout.get("expected"), held_out, scores)
    (on_host,) = data.backend.to_host([scores])
    labels = join_labels([own.labels for own in held_out])
    return model.scaled(calibration_factor(on_host, model.base_score, labels))


def calibration_factor(scores: HostArray, base_score: HostArray, labels: Labels) -> float:
    """The factor on what the rounds added to `scores`, (K, rows), with the least log loss.

    One more row counts, whose label is left to chance. Without it, held-out rows that all happen to
    be right would ask for certainty.
    """
    starts = base_score[:, None] + (0 if labels.offset is None else labels.offset.T)
    base, learned = by_class(np, starts), by_class(np, scores - starts)
    comm = labels.comm
    n_rows = comm.sum(len(labels.y))

    def loss(factor: float) -> float:
        scaled = base + factor * learned
        observed = comm.average(Softmax.compute_loss(labels.y, scaled.T), labels.weights)
        by_chance = comm.average(scaled.max(axis=0) - scaled)
        return float(observed + by_chance / n_rows)

    return float(minimize_scalar(loss, bounds=FACTOR_RANGE).x)
