"""The ridge learners and the tree, each as a regressor of its own."""

from typing import Any

from sklearn.utils import Tags

from gpuboost.estimators import parameters
from gpuboost.estimators.lone import LoneLearner, document_lone, lone_estimator
from gpuboost.estimators.parameters import MAX_COMPONENTS
from gpuboost.estimators.saving import savable
from gpuboost.learners.base import Learner
from gpuboost.learners.linear.columns import LinearLearner
from gpuboost.learners.linear.fourier import KERNELS, FourierLearner
from gpuboost.learners.linear.kernel import MAX_ROWS, KernelLearner
from gpuboost.learners.tree.plain import TreeLearner

ALPHA = """\
    alpha : float, default=1.0
        The ridge penalty, against weights with a mean of one. The intercept has none.
"""
GAMMA = """\
    gamma : float or "scale", default=1.0
        The kernel's inverse width. "scale" is one over the total variance of its inputs.
"""
SCALE_FEATURES = """\
    scale_features : bool, default=True
        Whether columns are divided by their weighted deviation, or in a pool by a robust one.
"""
FOURIER_PARAMETERS = f"""{ALPHA}{GAMMA}\
    n_components : int, default=100
        The number of random features.
    random_state : int, RandomState or Generator, optional
        Fixes the features. In a pool, the booster draws new ones in each round.
{SCALE_FEATURES}\
    kernel : {{"rbf", "laplacian"}}, default="rbf"
        exp(-γ‖z - z'‖²) or exp(-γ‖z - z'‖₁).
"""
LIMIT_PARAMETERS = """\
    l2_regularization : float, default=0.0
        Added to the sum of a leaf's Hessians. A row of squared error counts as one.
    max_leaf_nodes : int, optional
        The most leaves of a tree, whose splits are then made best first. Its depth still binds.
    min_split_gain : float, default=0.0
        A split must gain more. For squared error, that is the fall in the sum of squares.
"""
TREE_PARAMETERS = f"""\
    max_depth : int or None, default=6
        None grows until the leaves cannot be split.
    min_samples_leaf : int, default=10
        The fewest rows in a leaf, whatever their weights.
    max_features : None, "sqrt", "log2", int or float, default=None
        How many columns each split tries, as a rule, a count or a share. None is all.
    random_state : int, RandomState or Generator, optional
        Fixes the columns tried. In a pool, the booster draws new ones in each round.
{LIMIT_PARAMETERS}"""


def tree_limits(l2: Any, n_leaves: Any, gain: Any) -> tuple[float, int | None, float]:
    """The `LIMIT_PARAMETERS`, checked."""
    return (
        parameters.number("l2_regularization", l2, "[0, inf)"),
        None if n_leaves is None else parameters.integer("max_leaf_nodes", n_leaves, 2),
        parameters.number("min_split_gain", gain, "[0, inf)"),
    )


@savable
@lone_estimator
class WeightedLinearRegressor(LoneLearner):
    __doc__ = document_lone("Ridge regression on the columns.", ALPHA + SCALE_FEATURES)

    alpha: float = 1.0
    scale_features: bool = True

    def as_learner(self) -> Learner:
        return LinearLearner(
            parameters.positive("alpha", self.alpha),
            parameters.flag("scale_features", self.scale_features),
        )


@savable
@lone_estimator
class RandomFourierRidgeRegressor(LoneLearner):
    __doc__ = document_lone("Ridge regression on random Fourier features.", FOURIER_PARAMETERS)

    alpha: float = 1.0
    gamma: float | str = 1.0
    n_components: int = 100
    random_state: parameters.Seed = None
    scale_features: bool = True
    kernel: str = "rbf"

    def as_learner(self) -> Learner:
        return FourierLearner(
            parameters.choice("kernel", self.kernel, KERNELS),
            parameters.gamma("gamma", self.gamma),
            parameters.integer("n_components", self.n_components, 1, MAX_COMPONENTS),
            parameters.positive("alpha", self.alpha),
            parameters.flag("scale_features", self.scale_features),
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # A fixed gamma suits some tables only. The default is too narrow for many columns.
        tags.regressor_tags.poor_score = self.gamma != "scale"
        return tags


@savable
@lone_estimator
class WeightedKernelRidgeRegressor(LoneLearner):
    __doc__ = document_lone(
        f"Exact ridge regression with the kernel exp(-γ‖z - z'‖²), for up to {MAX_ROWS:,} rows.",
        ALPHA + GAMMA + SCALE_FEATURES,
    )

    alpha: float = 1.0
    gamma: float | str = 1.0
    scale_features: bool = True

    def as_learner(self) -> Learner:
        return KernelLearner(
            parameters.gamma("gamma", self.gamma),
            parameters.positive("alpha", self.alpha),
            parameters.flag("scale_features", self.scale_features),
        )


@savable
@lone_estimator
class HistogramTreeRegressor(LoneLearner):
    __doc__ = document_lone("A weighted least-squares tree on binned columns.", TREE_PARAMETERS)

    max_depth: int | None = 6
    min_samples_leaf: int = 10
    max_features: int | float | str | None = None
    random_state: parameters.Seed = None
    l2_regularization: float = 0.0
    max_leaf_nodes: int | None = None
    min_split_gain: float = 0.0

    def as_learner(self) -> Learner:
        return TreeLearner(
            parameters.max_depth("max_depth", self.max_depth),
            parameters.integer("min_samples_leaf", self.min_samples_leaf, 1),
            parameters.max_features(self.max_features),
            *tree_limits(self.l2_regularization, self.max_leaf_nodes, self.min_split_gain),
        )
