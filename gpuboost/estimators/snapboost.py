"""SnapBoost: a pool of trees, Fourier ridge and linear ridge."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from gpuboost.estimators import parameters
from gpuboost.estimators.base import INTERACTION_PARAMETER, document
from gpuboost.estimators.lone_regressors import LIMIT_PARAMETERS, tree_limits
from gpuboost.estimators.parameters import MAX_COMPONENTS, MAX_DEPTH
from gpuboost.estimators.pool import (
    POOL_CLASSIFIER_PARAMETERS,
    POOL_PARAMETERS,
    PoolBooster,
    PoolClassifier,
)
from gpuboost.estimators.predictor import estimator
from gpuboost.estimators.regressor import REGRESSOR_PARAMETERS, Regressor
from gpuboost.estimators.saving import savable
from gpuboost.learners.base import Learner
from gpuboost.learners.linear.columns import LinearLearner
from gpuboost.learners.linear.fourier import KERNELS, FourierLearner
from gpuboost.learners.tree.library import LibraryTreeLearner
from gpuboost.learners.tree.plain import TreeLearner

TREE_ENGINES = {"builtin": TreeLearner, "library": LibraryTreeLearner}

# Probabilities that add up to one in decimal may miss it by this much in binary.
ROUNDING = 1e-12

TREE_PARAMETERS = f"""\
    min_max_depth, max_max_depth : int, default=2, 4
        The pool has a tree for each depth in this range.
    min_samples_leaf : int, default=10
        The fewest rows in a leaf, whatever their weights.
    max_features : None, "sqrt", "log2", int or float, default=None
        How many columns each split tries, as a rule, a count or a share. None is all, but lets the
        trees of a large table screen its rows or columns. 1.0 searches every cell.
{LIMIT_PARAMETERS}\
    tree_engine : {{"builtin", "library"}}, default="builtin"
        "library" fits the trees with scikit-learn on the CPU, and with cuML on CUDA.
"""

GAMMA_PARAMETER = """\
    gamma : float or "scale", default="scale"
        The kernel's inverse width. "scale" is one over the total variance of its inputs.
"""

PARAMETERS = f"""\
    p_tree, p_linear : float, default=0.9, 0.0
        The chances of a tree round and of a linear round. Fourier rounds get the rest.
{TREE_PARAMETERS}\
    alpha : float, default=1.0
        The ridge penalty of Fourier rounds.
    alpha_linear : float, optional
        That of linear rounds. None takes `alpha`.
{GAMMA_PARAMETER}\
    kernel_gammas : sequence, optional
        Several values of `gamma`, in its place.
    kernel_types : sequence of {{"rbf", "laplacian"}}, default=("rbf",)
        The pool has a Fourier learner for each kernel and gamma.
    n_components : int, default=100
        Random features in each Fourier round.
    scale_features : bool, default=True
        Whether Fourier and linear rounds see robustly scaled columns.
    monotonic_cst : sequence or dict, optional
        -1, 0 or 1 for each column, or by column name. It binds the whole model.
{INTERACTION_PARAMETER}\
"""


def share_out(*families: tuple[Sequence[Learner], float]) -> list[tuple[Learner, float]]:
    """A pool in which the learners of a family share its probability, if it has any."""
    return [(each, p / len(family)) for family, p in families if p > ROUNDING for each in family]


@estimator
class TreePool(PoolBooster):
    """A family whose pool starts with a tree for each depth in a range."""

    p_tree: float = 0.9
    min_max_depth: int = 2
    max_max_depth: int = 4
    min_samples_leaf: int = 10
    max_features: int | float | str | None = None
    l2_regularization: float = 0.0
    max_leaf_nodes: int | None = None
    min_split_gain: float = 0.0
    tree_engine: str = "builtin"

    def _trees(self) -> list[Learner]:
        engine = TREE_ENGINES[parameters.choice("tree_engine", self.tree_engine, [*TREE_ENGINES])]
        shallowest = parameters.integer("min_max_depth", self.min_max_depth, 1, MAX_DEPTH)
        deepest = parameters.integer("max_max_depth", self.max_max_depth, 1, MAX_DEPTH)
        if shallowest > deepest:
            parameters.refuse("min_max_depth", f"at most max_max_depth={deepest}", shallowest)
        min_rows = parameters.integer("min_samples_leaf", self.min_samples_leaf, 1)
        max_features = parameters.max_features(self.max_features)
        limits = tree_limits(self.l2_regularization, self.max_leaf_nodes, self.min_split_gain)
        if (n_leaves := limits[1]) and n_leaves > 2**deepest:
            warnings.warn(
                f"max_leaf_nodes={n_leaves} has no effect, since max_max_depth={deepest} allows "
                f"only {2**deepest} leaves. For trees of that size, raise min_max_depth and "
                f"max_max_depth, for example to {n_leaves.bit_length() + 3}.",
                stacklevel=2,
            )
        depths = range(shallowest, deepest + 1)
        return [engine(depth, min_rows, max_features, *limits) for depth in depths]


@estimator
class SnapBoost(TreePool):
    p_linear: float = 0.0
    alpha: float = 1.0
    alpha_linear: float | None = None
    gamma: float | str = "scale"
    kernel_gammas: Sequence[float | str] | None = None
    kernel_types: Sequence[str] = ("rbf",)
    n_components: int = 100
    scale_features: bool = True
    monotonic_cst: Sequence[int] | Mapping[Hashable, int] | None = None
    interaction_cst: str | Sequence[Iterable[Hashable]] | None = None

    def _pool(self) -> list[tuple[Learner, float]]:
        p_tree = parameters.number("p_tree", self.p_tree, "[0, 1]")
        p_linear = parameters.number("p_linear", self.p_linear, "[0, 1]")
        p_fourier = 1 - p_tree - p_linear
        if p_fourier < -ROUNDING:
            parameters.refuse("p_tree + p_linear", "at most 1", p_tree + p_linear)
        alpha = parameters.positive("alpha", self.alpha)
        rescale = parameters.flag("scale_features", self.scale_features)
        return share_out(
            (self._trees(), p_tree),
            (self._fourier_learners(alpha, rescale), p_fourier),
            ([self._linear_learner(alpha, rescale)], p_linear),
        )

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {
            "constraints": parameters.constraints(self.monotonic_cst),
            "interactions": parameters.interactions(self.interaction_cst),
        }

    def _fourier_learners(self, alpha: float, rescale: bool) -> list[Learner]:
        gammas = [parameters.gamma("gamma", self.gamma)]
        if self.kernel_gammas is not None:
            given = parameters.items("kernel_gammas", self.kernel_gammas)
            gammas = [parameters.gamma("Each of kernel_gammas", gamma) for gamma in given]
        kernels = [
            parameters.choice("Each of kernel_types", kernel, KERNELS)
            for kernel in parameters.items("kernel_types", self.kernel_types)
        ]
        width = parameters.integer("n_components", self.n_components, 1, MAX_COMPONENTS)
        return [
            FourierLearner(kernel, gamma, width, alpha, rescale)
            for kernel in kernels
            for gamma in gammas
        ]

    def _linear_learner(self, alpha: float, rescale: bool) -> Learner:
        if self.alpha_linear is not None:
            alpha = parameters.positive("alpha_linear", self.alpha_linear)
        return LinearLearner(alpha, rescale)


@savable
@estimator
class SnapBoostClassifier(SnapBoost, PoolClassifier):
    __doc__ = document(
        "Newton boosting of trees and ridge models, for two or more classes.",
        *(PARAMETERS, POOL_PARAMETERS, POOL_CLASSIFIER_PARAMETERS),
    )


@savable
@estimator
class SnapBoostRegressor(SnapBoost, Regressor):
    __doc__ = document(
        "Newton boosting of trees and ridge models, for a numeric target.",
        *(PARAMETERS, POOL_PARAMETERS, REGRESSOR_PARAMETERS),
    )
