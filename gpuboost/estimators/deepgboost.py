"""DeepGBoost: each round is a layer of bagged trees."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuboost.estimators import parameters
from gpuboost.estimators.base import BaseBooster, document
from gpuboost.estimators.classifier import CLASSIFIER_PARAMETERS, OBJECTIVE_PARAMETER, Classifier
from gpuboost.estimators.predictor import estimator
from gpuboost.estimators.regressor import REGRESSOR_PARAMETERS, Regressor
from gpuboost.estimators.saving import savable
from gpuboost.estimators.snapboost import TREE_ENGINES
from gpuboost.learners.base import Learner
from gpuboost.learners.linear.columns import LinearLearner
from gpuboost.learners.tree.layer import LayerLearner
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import Trees, simple_terms
from gpuboost.utils import SOLVERS

PARAMETERS = """\
    n_trees, n_layers : int
        Trees in each layer, and rounds of boosting: 20 and 5 for the regressor, and 5 and 20 for
        the classifier. With more than two classes, each class has its own layers.
    learning_rate : float
        The share of each layer that is taken: 0.8 for the regressor, and 0.1 for the classifier.
    max_depth : int, optional
        None grows leaves down to one row.
    max_features : None, "sqrt", "log2", int or float, default=None
        How many columns each split tries, as a rule, a count or a share. None is all.
    subsample_min_frac : float, default=0.3
        The size of a tree's bootstrap sample in the first layer. It rises to 1 in the last.
    weight_solver : {"nnls", "uniform"}, default="nnls"
        Mix a layer's trees by non-negative least squares, or equally.
    hessian_reg : float, default=0.0
        Added to each row's Hessian, which shortens its step.
    linear_projection : bool, default=False
        Add to each layer a ridge fit of what its trees left.
    linear_alpha : float, default=1.0
        The penalty of that fit.
    tree_engine : {"builtin", "library"}, default="builtin"
        "library" fits the trees with scikit-learn on the CPU, and with cuML on CUDA.
    warm_start : bool, default=False
        Let `fit` add layers to a fitted or loaded model, until it has `n_layers`.
"""


@estimator
class DeepGBoost(BaseBooster):
    n_trees: int = 20
    n_layers: int = 5
    learning_rate: float = 0.8
    max_depth: int | None = None
    max_features: int | float | str | None = None
    subsample_min_frac: float = 0.3
    weight_solver: str = "nnls"
    hessian_reg: float = 0.0
    linear_projection: bool = False
    linear_alpha: float = 1.0
    tree_engine: str = "builtin"
    warm_start: bool = False

    @property
    def feature_importances_(self) -> HostArray:
        """Each input column's share of the gain of a layer's splits, averaged over the layers."""
        check_is_fitted(self)
        origins, shares = self._model.schema.sources, np.zeros(self.n_features_in_)
        for layer in self._model.terms:
            for trees, _ in simple_terms(layer):
                if isinstance(trees, Trees) and (gains := trees.nodes["gain"]).any():
                    columns = origins[trees.nodes["column"]]
                    shares += np.bincount(columns, gains, len(shares)) / gains.sum()
        return shares / (shares.sum() or 1)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"n_rounds": self._n_layers()}

    def _n_layers(self) -> int:
        return parameters.integer("n_layers", self.n_layers, 1)

    def _hessian_reg(self) -> float:
        return parameters.number("hessian_reg", self.hessian_reg, "[0, inf)")

    def _pool(self) -> list[tuple[Learner, float]]:
        engine = TREE_ENGINES[parameters.choice("tree_engine", self.tree_engine, [*TREE_ENGINES])]
        depth = parameters.max_depth("max_depth", self.max_depth)
        ridge = LinearLearner(parameters.positive("linear_alpha", self.linear_alpha), True)
        layer = LayerLearner(
            tree=engine(depth, 1, parameters.max_features(self.max_features)),
            n_trees=parameters.integer("n_trees", self.n_trees, 1),
            n_layers=self._n_layers(),
            smallest_share=parameters.number(
                "subsample_min_frac", self.subsample_min_frac, "(0, 1]"
            ),
            solver=parameters.choice("weight_solver", self.weight_solver, SOLVERS),
            hessian_reg=self._hessian_reg(),
            projection=ridge
            if parameters.flag("linear_projection", self.linear_projection)
            else None,
        )
        return [(layer, 1.0)]


@savable
@estimator
class DeepGBoostClassifier(DeepGBoost, Classifier):
    __doc__ = document(
        "Boosted layers of bagged trees, for two or more classes.",
        PARAMETERS,
        *(CLASSIFIER_PARAMETERS, OBJECTIVE_PARAMETER),
    )

    objective: Any = "auto"
    n_trees: int = 5
    n_layers: int = 20
    learning_rate: float = 0.1


@savable
@estimator
class DeepGBoostRegressor(DeepGBoost, Regressor):
    __doc__ = document(
        "Boosted layers of bagged trees, for a numeric target. `objective` also takes the names\n"
        '    "reg:squarederror", its default, and "reg:absoluteerror".',
        *(PARAMETERS, REGRESSOR_PARAMETERS),
    )

    objective: Any = "reg:squarederror"

    def _objective_names(self) -> dict[str, str]:
        aliases = {"reg:squarederror": "squared_error", "reg:absoluteerror": "absolute_error"}
        return super()._objective_names() | aliases

    def _hessian_reg(self) -> float:
        """It is given for half the squared error, whose curvature is one."""
        name = (
            self._objective_names().get(self.objective) if isinstance(self.objective, str) else ""
        )
        return super()._hessian_reg() * (2 if name == "squared_error" else 1)
