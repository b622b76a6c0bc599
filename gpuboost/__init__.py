"""Heterogeneous Newton boosting, on the CPU and on NVIDIA GPUs."""

from gpuboost import losses, utils
from gpuboost.device import DeviceFallbackWarning
from gpuboost.estimators.deepgboost import DeepGBoostClassifier, DeepGBoostRegressor
from gpuboost.estimators.gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.estimators.hnbm import HNBMClassifier, HNBMRegressor
from gpuboost.estimators.kernel_ridge import (
    SnapBoostKernelRidgeClassifier,
    SnapBoostKernelRidgeRegressor,
)
from gpuboost.estimators.lone_regressors import (
    HistogramTreeRegressor,
    RandomFourierRidgeRegressor,
    WeightedKernelRidgeRegressor,
    WeightedLinearRegressor,
)
from gpuboost.estimators.newton_tree import NewtonTreeClassifier
from gpuboost.estimators.nnboost import (
    NNBoostClassifier,
    NNBoostRegressor,
    ShallowNNRegressor,
    make_shallow_nn_pool,
)
from gpuboost.estimators.preprocessing import LaplacianSampler, make_tabular_preprocessor
from gpuboost.estimators.ranker import GPUBoostRanker
from gpuboost.estimators.saving import load
from gpuboost.estimators.snapboost import SnapBoostClassifier, SnapBoostRegressor
from gpuboost.estimators.survival import GPUBoostSurvival
from gpuboost.losses import Logistic, MeanSquaredError, PseudoHuber, Quantile, Softmax
from gpuboost.model.file.checks import ModelFileError
from gpuboost.plot import plot_importance

__version__ = "0.5.0"
__all__ = [
    "DeepGBoostClassifier",
    "DeepGBoostRegressor",
    "DeviceFallbackWarning",
    "GPUBoostClassifier",
    "GPUBoostRanker",
    "GPUBoostRegressor",
    "GPUBoostSurvival",
    "HNBMClassifier",
    "HNBMRegressor",
    "HistogramTreeRegressor",
    "LaplacianSampler",
    "Logistic",
    "MeanSquaredError",
    "ModelFileError",
    "NNBoostClassifier",
    "NNBoostRegressor",
    "NewtonTreeClassifier",
    "PseudoHuber",
    "Quantile",
    "RandomFourierRidgeRegressor",
    "ShallowNNRegressor",
    "SnapBoostClassifier",
    "SnapBoostKernelRidgeClassifier",
    "SnapBoostKernelRidgeRegressor",
    "SnapBoostRegressor",
    "Softmax",
    "WeightedKernelRidgeRegressor",
    "WeightedLinearRegressor",
    "load",
    "losses",
    "make_shallow_nn_pool",
    "make_tabular_preprocessor",
    "plot_importance",
    "utils",
]
