"""From labels as they were read to an objective that has started on them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.labels import Labels
from gpuboost.data.reading.columns import factorise
from gpuboost.data.targets import read_offset, require_one_target
from gpuboost.engine.config import TrainConfig
from gpuboost.engine.totals import shift_to_totals
from gpuboost.model.arrays import HostArray
from gpuboost.objectives import ManyTargets, Objective, QuantileLosses, UsersObjective

# No exposures differ by a factor of exp of this, but exposures themselves often differ by more.
WIDEST_LOG_OFFSETS = 100


class Start(NamedTuple):
    objective: Objective
    base_score: HostArray  # the best constant beside any offsets


def code_labels(
    labels: Labels, name: str, config: TrainConfig, classes: HostArray | None = None
) -> Labels:
    """As numbers, still in the user's units. `classes` are those of the training rows, if known."""
    if labels.groups is not None:
        if name != "y" and not config.objective.is_ranking:
            raise ValueError("eval_groups are the queries of a ranker. Drop them.")
        labels = replace(labels, groups=factorise(labels.groups).codes)
    kind = config.objective
    if not config.takes_many_targets:
        require_one_target(labels, name, "This estimator")
    elif kind is QuantileLosses or issubclass(kind, UsersObjective):
        what = "A list of quantiles" if kind is QuantileLosses else "A loss of your own"
        require_one_target(labels, name, what)
    labels = kind.read(labels, name, classes)
    if labels.offset is None:
        return labels
    n_outputs = len(config.objective_parameter) if kind is QuantileLosses else labels.n_outputs
    may_share = labels.classes is None or labels.has_many_targets
    argument = "offset" if name == "y" else "eval_offset"
    offset = read_offset(labels.offset, n_outputs, argument, may_share=may_share)
    return replace(labels, offset=offset)


def require_values(labels: Labels, names: list[object]) -> None:
    counts = labels.comm.sum(np.count_nonzero(~np.isnan(labels.y), axis=0))
    if not counts.all():
        raise ValueError(
            f"Target {names[counts.argmin()]!r} of y has no value in any row that has weight. "
            "Give it some, or fit a new model without it."
        )


def units_of(labels: Labels, config: TrainConfig) -> HostArray | None:
    """See `Ensemble.units`."""
    if config.checkpoint:
        return config.checkpoint.model.units
    if not labels.has_many_targets:
        return None
    units = np.array([config.objective.unit_of(own) for _, own in labels.targets()])
    return None if (units == 1).all() else units


def start_objective(backend: Backend, labels: Labels, config: TrainConfig) -> Start:
    kind, parameter, comm = config.objective, config.objective_parameter, labels.comm
    if labels.has_many_targets:
        kind, parameter = ManyTargets, (kind, parameter)
    objective = kind.start(labels, parameter)
    if (offset := labels.offset) is None:
        return Start(objective, objective.base_score)

    means = np.array([comm.average(own, labels.weights) for own in offset.T])
    if objective.link == "log" and comm.any((abs(offset - means) > WIDEST_LOG_OFFSETS).any()):
        raise ValueError(
            f"offset is on the raw scale, which for objective={objective.name!r} is the logarithm, "
            f"but its values lie more than {WIDEST_LOG_OFFSETS} apart. Pass np.log(exposure)."
        )
    base_score = objective.start_beside(means)
    if objective.estimates_mean:
        scores = backend.to_device(np.ascontiguousarray((base_score + offset).T))
        base_score = base_score + shift_to_totals(backend, objective, scores, labels, 0.0)
    return Start(objective, base_score)
