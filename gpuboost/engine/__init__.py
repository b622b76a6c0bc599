"""A whole fit, with no estimator. docs/architecture.md has an example, and the path of one fit."""

from gpuboost.engine.callbacks import Callback
from gpuboost.engine.config import Bagging, Checkpoint, TrainConfig
from gpuboost.engine.data import TrainData
from gpuboost.engine.preparing import prepare
from gpuboost.engine.training import train

__all__ = ["Bagging", "Callback", "Checkpoint", "TrainConfig", "TrainData", "prepare", "train"]
