"""Heterogeneous Newton boosting, on the CPU and on NVIDIA GPUs."""

from gpuboost import losses, utils
from gpuboost.device import DeviceFallbackWarning
from gpuboost.estimators.deepgboost import DeepGBoostClassifier, DeepGBoostRegressor
from gpuboost.estimators.newton_tree import NewtonTreeClassifier
from gpuboost.estimators.snapboost import SnapBoostClassifier, SnapBoostRegressor

__version__ = "0.1.0"
__all__ = [
    "DeepGBoostClassifier",
    "DeepGBoostRegressor",
    "DeviceFallbackWarning",
    "NewtonTreeClassifier",
    "SnapBoostClassifier",
    "SnapBoostRegressor",
    "losses",
    "utils",
]
