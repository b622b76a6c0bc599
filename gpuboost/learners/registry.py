"""The learners that a model file can name, with their settings. A name, once here, stays."""

from gpuboost.learners.linear.columns import LinearLearner
from gpuboost.learners.linear.fourier import FourierLearner
from gpuboost.learners.linear.gaussian_process import GaussianProcessLearner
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

_LIMITS = "l2_regularization", "max_leaf_nodes", "min_split_gain"
_TREE = "max_depth", "min_samples_leaf", "max_features", *_LIMITS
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
    "gaussian_process": Known(GaussianProcessLearner),
    "perceptron": Known(MLPLearner),
}
