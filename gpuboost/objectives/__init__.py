"""A loss as the loop uses it: with its parameter, a starting score, and steps that are bounded.

Scores have shape (K, rows) here. A learner fits -g/h, which explodes where a loss is flat, so
h is raised until a row's own step, times the learning rate, is within a safe reach.
"""

from gpuboost.objectives.base import Objective
from gpuboost.objectives.custom import CustomLoss
from gpuboost.objectives.deviance import GammaDeviance, PoissonDeviance, TweedieDeviance
from gpuboost.objectives.log_loss import LOG_ODDS_REACH, BinaryLogLoss, MulticlassLogLoss
from gpuboost.objectives.residual import (
    AbsoluteLoss,
    PseudoHuberLoss,
    QuantileLoss,
    QuantileLosses,
    SquaredError,
)

__all__ = [
    "LOG_ODDS_REACH",
    "AbsoluteLoss",
    "BinaryLogLoss",
    "CustomLoss",
    "GammaDeviance",
    "MulticlassLogLoss",
    "Objective",
    "PoissonDeviance",
    "PseudoHuberLoss",
    "QuantileLoss",
    "QuantileLosses",
    "SquaredError",
    "TweedieDeviance",
]
