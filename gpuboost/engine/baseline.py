"""What turns a survival model's scores into curves."""

from dataclasses import replace

import numpy as np

from gpuboost.data.labels import join_labels
from gpuboost.data.sparse import on_device
from gpuboost.engine.calibration import scale_by_loss
from gpuboost.engine.data import TrainData
from gpuboost.engine.members import VALIDATION, Members
from gpuboost.inference.scores import raw_scores
from gpuboost.model.ensemble import Ensemble
from gpuboost.objectives.cox import Cox, hazard_ratios


def add_baseline(data: TrainData, model: Ensemble, members: Members) -> Ensemble:
    """A `Calibration`. A row counts with the score of a member that held it out, if one did.

    The model's own scores know the training rows' fates, and would make the curves too hopeful.
    """
    backend, objective = data.backend, data.objective
    assert isinstance(objective, Cox)
    scaled = model if model.baseline is not None else scale_by_loss(data, model, members)
    pieces = data.pieces[: VALIDATION + 1]
    own = [raw_scores(backend, model, on_device(backend, each.matrix))[0] for each in pieces]
    learned = np.concatenate(backend.to_host(own)) - model.base_score
    for member, bag in zip(members, data.bags, strict=True):
        if bag.held_out is not None:
            rows = member.data.parts[VALIDATION].rows
            (learned[bag.held_out],) = backend.to_host([member.learned()[0, rows]])
    labels = join_labels([replace(each.labels, proxy=None).reweighted(1.0) for each in pieces])
    f = model.base_score + learned * (sum(scaled.steps) / (sum(model.steps) or 1))
    f += 0 if labels.offset is None else labels.offset[:, 0]
    if model.baseline is None:
        return replace(scaled, baseline=objective.baseline(labels, f))

    # New rows are followed for too short a time to give a curve. They only set its level.
    ends, cumulative = model.baseline
    exposed = np.append(0, cumulative)[ends.searchsorted(np.asarray(labels.times), "right")]
    is_covered = np.asarray(labels.times) <= ends[-1]
    seen, expected = (
        labels.comm.average(own, labels.weights)
        for own in (labels.y * is_covered, exposed * hazard_ratios(np, f))
    )
    level = seen / expected if seen and expected else 1.0
    return replace(model, baseline=np.array([ends, cumulative * level]))
