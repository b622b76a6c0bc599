"""A fitted booster's rounds: the family that fitted each, and what it gained."""

from dataclasses import dataclass

import numpy as np

from gpuboost.estimators.families import FAMILIES
from gpuboost.learners.tree.layer import LayerLearner
from gpuboost.model.arrays import HostArray
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.record import PARTS, FitRecord
from gpuboost.model.terms import HiddenLayer, Kernel, Linear, Opaque, Term, simple_terms

LOSS_NAMES = {"lambdarank": "1 - NDCG", "cox": "Cox loss"}


@dataclass(frozen=True)
class Family:
    name: str
    rounds: HostArray  # counted from one
    gains: HostArray  # how far each of them lowered the loss
    share: float  # among the families that lowered it; zero for any other


def loss_name(record: FitRecord) -> str:
    name = record.objective.replace("_", " ").replace("huber", "Huber")
    if name in LOSS_NAMES:
        return LOSS_NAMES[name]
    if name in ("poisson", "gamma", "tweedie"):
        return f"{name if name == 'gamma' else name.title()} deviance"
    return name if name.endswith(("loss", "error")) else f"{name} loss"


def loss_curves(record: FitRecord) -> dict[str, HostArray]:
    """For training and any validation, the loss at the start and after each round."""
    return {
        part: np.array([start, *record.history[f"{part}_loss"]])
        for part, start in zip(PARTS, record.losses_before()[0], strict=True)
        if np.isfinite(record.history[f"{part}_loss"]).any()
    }


def judged_part(record: FitRecord) -> str:
    """The rows on which gains are measured: validation, if every round had some."""
    losses = record.history["validation_loss"]
    return "validation" if losses and np.isfinite(losses).all() else "training"


def families(model: Ensemble, record: FitRecord) -> list[Family]:
    """Those that had a round, from the largest gain down."""
    part = judged_part(record)
    before = record.losses_before()[:, PARTS.index(part)]
    gains = np.nan_to_num(before - record.history[f"{part}_loss"])
    names = np.array([_family_name(model, record, number) for number in range(len(model.terms))])
    rounds_of = {name: np.flatnonzero(names == name) for name in dict.fromkeys(names.tolist())}
    totals = {name: float(gains[rounds].sum()) for name, rounds in rounds_of.items()}
    whole = sum(max(total, 0) for total in totals.values()) or 1
    return [
        Family(name, rounds_of[name] + 1, gains[rounds_of[name]], max(totals[name], 0) / whole)
        for name in sorted(totals, key=lambda name: -totals[name])
    ]


def _family_name(model: Ensemble, record: FitRecord, number: int) -> str:
    """Read from the term where that is enough, since a pool can change in a warm start."""
    if any(isinstance(entry, LayerLearner) for entry in record.pool):
        return "tree layers"
    if record.n_members and (index := record.history["learner_index"][number]) < len(record.pool):
        entry = record.pool[index]
        for name, learners in FAMILIES.items():
            if entry in learners:
                return name
    term, _ = next(iter(simple_terms(model.terms[number])))
    return _term_name(term)


def _term_name(term: Term) -> str:
    match term:
        case Opaque():
            return type(term.regressors[0]).__name__
        case HiddenLayer():
            return "Fourier ridge" if term.activation == "cos" else "networks"
        case Linear():
            return "linear ridge"
        case Kernel():
            return "kernel ridge"
    return "trees"
