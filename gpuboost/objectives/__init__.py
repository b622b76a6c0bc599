"""A loss as the loop uses it: with its parameter, a starting score, and steps that are bounded.

Scores have shape (K, rows) here. A learner fits -g/h, which explodes where a loss is flat, so
h is raised until a row's own step, times the learning rate, is within a safe reach.
"""

from gpuboost.objectives.base import Objective
from gpuboost.objectives.custom import CustomLoss, UsersObjective
from gpuboost.objectives.custom_classes import CustomClassLoss
from gpuboost.objectives.deviance import GammaDeviance, PoissonDeviance, TweedieDeviance
from gpuboost.objectives.log_loss import LogLoss
from gpuboost.objectives.residual import (
    AbsoluteLoss,
    PseudoHuberLoss,
    QuantileLoss,
    SquaredError,
)
from gpuboost.objectives.several import ManyTargets, QuantileLosses

# The regressors' objectives, by the names that users give.
OBJECTIVES: dict[str, type[Objective]] = {
    kind.name: kind
    for kind in (
        *(SquaredError, AbsoluteLoss, PseudoHuberLoss, QuantileLoss),
        *(PoissonDeviance, GammaDeviance, TweedieDeviance),
    )
}

__all__ = [
    "OBJECTIVES",
    "CustomClassLoss",
    "CustomLoss",
    "LogLoss",
    "ManyTargets",
    "Objective",
    "QuantileLosses",
    "UsersObjective",
]
