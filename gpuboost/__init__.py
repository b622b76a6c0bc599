"""Heterogeneous Newton boosting, on the CPU and on NVIDIA GPUs."""

from gpuboost import losses
from gpuboost.device import DeviceFallbackWarning
from gpuboost.estimators.snapboost import SnapBoostClassifier, SnapBoostRegressor

__version__ = "0.1.0"
__all__ = ["DeviceFallbackWarning", "SnapBoostClassifier", "SnapBoostRegressor", "losses"]
