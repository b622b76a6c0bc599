"""What turns a survival model's scores into curves."""

from dataclasses import replace

import numpy as np

from gpuboost.data.labels import Labels, join_labels
from gpuboost.data.sparse import on_device
from gpuboost.engine.calibration import scale_by_loss
from gpuboost.engine.data import TrainData
from gpuboost.engine.members import VALIDATION, Members
from gpuboost.inference.scores import raw_scores
from gpuboost.model.arrays import HostArray
from gpuboost.model.ensemble import Ensemble
from gpuboost.objectives.cox import Cox, hazard_ratios

# By so many must new rows' events differ from those expected, to move the level of a baseline.
STANDARD_ERRORS = 3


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
    found = objective.baseline(labels, f)
    if model.baseline is not None:
        found = _continued(model.baseline, found, labels, hazard_ratios(np, f))
    return replace(scaled, baseline=found)


def _continued(old: HostArray, new: HostArray, labels: Labels, ratios: HostArray) -> HostArray:
    """New rows may be too few to give a curve. They can move its level, and extend it."""
    times, comm = np.asarray(labels.times), labels.comm
    exposed = np.append(0, old[1])[old[0].searchsorted(times, "right")] * ratios
    counts = labels.y * (times <= old[0, -1]), exposed
    seen, expected = comm.sum(np.array(counts) @ labels.row_weights)
    is_off = (seen - expected) ** 2 > STANDARD_ERRORS**2 * max(seen, expected) and seen * expected
    cumulative = old[1] * (seen / expected if is_off else 1)
    is_later = new[0] > old[0, -1]
    later = cumulative[-1] + np.diff(new[1], prepend=0)[is_later].cumsum()
    return np.array([np.append(old[0], new[0, is_later]), np.append(cumulative, later)])
