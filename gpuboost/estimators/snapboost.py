"""SnapBoost: a pool of trees, Fourier ridge and linear ridge."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpuboost.arrays import HostArray
from gpuboost.data.table import Table
from gpuboost.estimators import parameters
from gpuboost.estimators.base import PoolBooster
from gpuboost.estimators.classifier import Classifier
from gpuboost.estimators.regressor import Regressor
from gpuboost.learners.base import Learner
from gpuboost.learners.fourier import FourierLearner
from gpuboost.learners.library_tree import LibraryTreeLearner
from gpuboost.learners.linear import LinearLearner
from gpuboost.learners.tree import TreeLearner

TREE_ENGINES = {"builtin": TreeLearner, "library": LibraryTreeLearner}
KERNELS = ("rbf", "laplacian")
MAX_DEPTH = 1000
MAX_COMPONENTS = 10_000

# Probabilities that add up to one in decimal may miss it by this much in binary.
ROUNDING = 1e-12

PARAMETERS = """
    Parameters
    ----------
    num_iterations : int, default=100
        Rounds of boosting.
    learning_rate : float, default=0.1
        The share of each fitted step that is taken.
    p_tree, p_linear : float, default=0.9, 0.0
        The chances of a tree round and of a linear round. Fourier rounds get the rest.
    min_max_depth, max_max_depth : int, default=2, 4
        The pool has a tree for each depth in this range.
    min_samples_leaf : int, default=10
        The fewest rows in a leaf, whatever their weights.
    max_features : None, "sqrt", "log2", int or float, default=None
        How many columns each split tries, as a rule, a count or a share. None is all.
    max_bins : int, default=255
        Bins for each column, from 2 to 255. Missing values have one more.
    tree_engine : {"builtin", "library"}, default="builtin"
        "library" fits the trees with scikit-learn on the CPU, and with cuML on CUDA.
    alpha : float, default=1.0
        The ridge penalty of Fourier rounds.
    alpha_linear : float, optional
        That of linear rounds. None takes `alpha`.
    gamma : float or "scale", default="scale"
        The kernel's inverse width. "scale" is one over the total variance of its inputs.
    kernel_gammas : sequence, optional
        Several values of `gamma`, in its place.
    kernel_types : sequence of {"rbf", "laplacian"}, default=("rbf",)
        The pool has a Fourier learner for each kernel and gamma.
    n_components : int, default=100
        Random features in each Fourier round.
    scale_features : bool, default=True
        Whether Fourier and linear rounds see robustly scaled columns.
    monotonic_cst : sequence or dict, optional
        -1, 0 or 1 for each column, or by column name. It binds the whole model.
    selection_strategy : {"random", "greedy"}, default="random"
        Draw one learner a round, or try them all and keep the best.
    line_search : bool, default=False
        Take the best of 0.25, 0.5, 1, 1.5 and 2 times `learning_rate` in each round.
    subsample : float, default=1.0
        The share of rows that each round fits.
    early_stopping_rounds : int, optional
        Stop after this many rounds with no gain on `eval_set`, and keep the best round.
    min_delta : float, default=0.0
        The least fall in validation loss that counts as a gain.
    objective : str, default="auto"
        "log_loss" for classifiers; "squared_error", "pseudo_huber" or "quantile" for regressors.
    objective_parameter : float, optional
        Huber's delta (by default from the target's spread), or the quantile (by default 0.5).
    device : str, default="cpu"
        "cpu", "cuda", "cuda:N" or "auto". `device_` says what ran.
    n_jobs : int, optional
        CPU threads. None and -1 use all cores. The result does not depend on it.
    random_state : int, optional
        Fixes the model.
    verbose : bool, default=False
        Show a progress bar.
    """


@dataclass(kw_only=True, eq=False, repr=False)
class SnapBoost(PoolBooster):
    p_tree: float = 0.9
    p_linear: float = 0.0
    min_max_depth: int = 2
    max_max_depth: int = 4
    min_samples_leaf: int = 10
    max_features: int | float | str | None = None
    tree_engine: str = "builtin"
    alpha: float = 1.0
    alpha_linear: float | None = None
    gamma: float | str = "scale"
    kernel_gammas: Sequence[float | str] | None = None
    kernel_types: Sequence[str] = ("rbf",)
    n_components: int = 100
    scale_features: bool = True
    monotonic_cst: Sequence[int] | Mapping[Hashable, int] | None = None

    def _pool(self) -> list[tuple[Learner, float]]:
        p_tree = parameters.number("p_tree", self.p_tree, "[0, 1]")
        p_linear = parameters.number("p_linear", self.p_linear, "[0, 1]")
        p_fourier = 1 - p_tree - p_linear
        if p_fourier < -ROUNDING:
            parameters.refuse("p_tree + p_linear", "at most 1", p_tree + p_linear)
        alpha = parameters.positive("alpha", self.alpha)
        rescale = parameters.flag("scale_features", self.scale_features)
        families = [
            (self._trees(), p_tree),
            (self._fourier_learners(alpha, rescale), p_fourier if p_fourier > ROUNDING else 0),
            ([self._linear_learner(alpha, rescale)], p_linear),
        ]
        return [(learner, p / len(family)) for family, p in families if p for learner in family]

    def _constraints(self, table: Table) -> HostArray:
        return parameters.constraints(self.monotonic_cst, table)

    def _trees(self) -> list[Learner]:
        engine = TREE_ENGINES[parameters.choice("tree_engine", self.tree_engine, [*TREE_ENGINES])]
        shallowest = parameters.integer("min_max_depth", self.min_max_depth, 1, MAX_DEPTH)
        deepest = parameters.integer("max_max_depth", self.max_max_depth, 1, MAX_DEPTH)
        if shallowest > deepest:
            parameters.refuse("min_max_depth", f"at most max_max_depth={deepest}", shallowest)
        min_rows = parameters.integer("min_samples_leaf", self.min_samples_leaf, 1)
        max_features = _max_features(self.max_features)
        return [engine(depth, min_rows, max_features) for depth in range(shallowest, deepest + 1)]

    def _fourier_learners(self, alpha: float, rescale: bool) -> list[Learner]:
        gammas = [_gamma("gamma", self.gamma)]
        if self.kernel_gammas is not None:
            given = parameters.items("kernel_gammas", self.kernel_gammas)
            gammas = [_gamma("Each of kernel_gammas", gamma) for gamma in given]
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


def _gamma(name: str, value: Any) -> float | str:
    if isinstance(value, str) and value == "scale":
        return value
    if not parameters.is_number(value) or value <= 0:
        parameters.refuse(name, "a positive number or 'scale'", value)
    return float(value)


def _max_features(value: Any) -> int | float | str | None:
    if value is None:
        return None
    if isinstance(value, str):
        return parameters.choice("max_features", value, ("sqrt", "log2"))
    if parameters.is_integer(value):
        return parameters.integer("max_features", value, 1)
    return parameters.number("max_features", value, "(0, 1]")


class SnapBoostClassifier(Classifier, SnapBoost):
    __doc__ = "Newton boosting of trees and ridge models, for two or more classes.\n" + PARAMETERS


class SnapBoostRegressor(Regressor, SnapBoost):
    __doc__ = "Newton boosting of trees and ridge models, for a numeric target.\n" + PARAMETERS
