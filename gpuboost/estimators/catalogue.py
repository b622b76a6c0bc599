"""The only classes that a model file can name. A name, once here, stays for good."""

from dataclasses import fields

from gpuboost import losses
from gpuboost.estimators import (
    deepgboost,
    gpuboost,
    hnbm,
    kernel_ridge,
    lone_regressors,
    newton_tree,
    nnboost,
    snapboost,
)
from gpuboost.estimators.predictor import Predictor
from gpuboost.learners.linear.columns import LinearLearner
from gpuboost.learners.linear.fourier import FourierLearner
from gpuboost.learners.linear.kernel import KernelLearner
from gpuboost.learners.neural.mlp import MLPLearner
from gpuboost.learners.tree.layer import LayerLearner
from gpuboost.learners.tree.library import LibraryTreeLearner
from gpuboost.learners.tree.linear_leaves import LinearLeafTreeLearner
from gpuboost.learners.tree.multivariate import NewtonTreeLearner
from gpuboost.learners.tree.pairs import PairTreeLearner
from gpuboost.learners.tree.plain import TreeLearner
from gpuboost.learners.tree.randomised import RandomTreeLearner
from gpuboost.model.file.values import Known

# Estimators and losses go by their public names.
_ESTIMATORS: list[type[Predictor]] = [
    deepgboost.DeepGBoostClassifier,
    deepgboost.DeepGBoostRegressor,
    gpuboost.GPUBoostClassifier,
    gpuboost.GPUBoostRegressor,
    hnbm.HNBMClassifier,
    hnbm.HNBMRegressor,
    kernel_ridge.SnapBoostKernelRidgeClassifier,
    kernel_ridge.SnapBoostKernelRidgeRegressor,
    lone_regressors.HistogramTreeRegressor,
    lone_regressors.RandomFourierRidgeRegressor,
    lone_regressors.WeightedKernelRidgeRegressor,
    lone_regressors.WeightedLinearRegressor,
    newton_tree.NewtonTreeClassifier,
    nnboost.NNBoostClassifier,
    nnboost.NNBoostRegressor,
    nnboost.ShallowNNRegressor,
    snapboost.SnapBoostClassifier,
    snapboost.SnapBoostRegressor,
]
ESTIMATORS = {
    cls.__name__: Known(cls, [field.name for field in fields(cls)]) for cls in _ESTIMATORS
}
LOSSES = {name: Known(getattr(losses, name)) for name in losses.__all__}

# The entries of `base_learners_`. Their classes are internal, so the file has its own names.
_TREE = "max_depth", "min_samples_leaf", "max_features"
_RANDOM_TREE = "max_depth", "column_share", "min_samples_leaf"
_LAYER = "tree", "n_trees", "n_layers", "smallest_share", "solver", "hessian_reg", "projection"
LEARNERS = {
    "tree": Known(TreeLearner, _TREE),
    "library_tree": Known(LibraryTreeLearner, _TREE),
    "random_tree": Known(RandomTreeLearner, _RANDOM_TREE),
    "pair_tree": Known(PairTreeLearner, _RANDOM_TREE),
    "sloped_tree": Known(LinearLeafTreeLearner, _RANDOM_TREE),
    "newton_tree": Known(NewtonTreeLearner, ("max_depth", "min_samples_leaf", "l1", "l2")),
    "layer": Known(LayerLearner, _LAYER),
    "linear": Known(LinearLearner, ("alpha", "scale_features")),
    "fourier": Known(
        FourierLearner, ("kernel", "gamma", "n_components", "alpha", "scale_features")
    ),
    "kernel": Known(KernelLearner, ("gamma", "alpha", "scale_features")),
    "perceptron": Known(MLPLearner),
}

EVERY_CLASS = ESTIMATORS | LOSSES | LEARNERS


def name_of(cls: type) -> str | None:
    """None for a user's subclass."""
    return next((name for name, known in ESTIMATORS.items() if known.cls is cls), None)
