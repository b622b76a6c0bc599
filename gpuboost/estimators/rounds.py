"""A fitted booster's rounds: the family that played each, and what it gained."""

from dataclasses import dataclass

import numpy as np

from gpuboost.engine.history import PARTS
from gpuboost.estimators.deepgboost import DeepGBoost
from gpuboost.estimators.fitted import FittedBooster
from gpuboost.estimators.gpuboost import FAMILIES, GPUBoost
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import HiddenLayer, Kernel, Linear, Opaque, Term, simple_terms


@dataclass(frozen=True)
class Family:
    name: str
    rounds: HostArray  # counted from one
    gains: HostArray  # how far each of them lowered the loss
    share: float  # among the families that lowered it; zero for any other


def loss_name(model: FittedBooster) -> str:
    name = model.objective_.replace("_", " ").replace("huber", "Huber")
    if name in ("poisson", "gamma", "tweedie"):
        return f"{name if name == 'gamma' else name.title()} deviance"
    return name if name.endswith(("loss", "error")) else f"{name} loss"


def loss_curves(model: FittedBooster) -> dict[str, HostArray]:
    """For training and any validation, the loss at the start and after each round."""
    return {
        part: np.array([start, *model.history_[f"{part}_loss"]])
        for part, start in zip(PARTS, model._losses_before()[0], strict=True)
        if np.isfinite(model.history_[f"{part}_loss"]).any()
    }


def judged_part(model: FittedBooster) -> str:
    """The rows on which gains are measured: validation, if every round had some."""
    losses = model.history_["validation_loss"]
    return "validation" if losses and np.isfinite(losses).all() else "training"


def families(model: FittedBooster) -> list[Family]:
    """Those that played a round, from the largest gain down."""
    part = judged_part(model)
    before = model._losses_before()[:, PARTS.index(part)]
    gains = np.nan_to_num(before - model.history_[f"{part}_loss"])
    names = np.array([_family_name(model, number) for number in range(model.n_iter_)])
    played = {name: np.flatnonzero(names == name) for name in dict.fromkeys(names.tolist())}
    totals = {name: float(gains[rounds].sum()) for name, rounds in played.items()}
    whole = sum(max(total, 0) for total in totals.values()) or 1
    return [
        Family(name, played[name] + 1, gains[played[name]], max(totals[name], 0) / whole)
        for name in sorted(totals, key=lambda name: -totals[name])
    ]


def _family_name(model: FittedBooster, number: int) -> str:
    """Read from the term where that is enough, since a pool can change after a round is played."""
    if isinstance(model, DeepGBoost):
        return "tree layers"
    if isinstance(model, GPUBoost):
        entry = model.base_learners_[model.history_["learner_index"][number]]
        for name, learners in FAMILIES.items():
            if entry in learners:
                return name
    term, _ = next(iter(simple_terms(model._model.terms[number])))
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
