"""SnapBoost with exact kernel ridge: a pool of trees and one kernel learner."""

from gpuboost.estimators import parameters
from gpuboost.estimators.base import document
from gpuboost.estimators.pool import POOL_CLASSIFIER_PARAMETERS, POOL_PARAMETERS, PoolClassifier
from gpuboost.estimators.predictor import estimator
from gpuboost.estimators.regressor import REGRESSOR_PARAMETERS, Regressor
from gpuboost.estimators.saving import savable
from gpuboost.estimators.snapboost import GAMMA_PARAMETER, TREE_PARAMETERS, TreePool, share_out
from gpuboost.learners.base import Learner
from gpuboost.learners.linear.kernel import MAX_ROWS, KernelLearner

PARAMETERS = f"""\
    p_tree : float, default=0.9
        The chance of a tree round. Kernel rounds get the rest, and take up to {MAX_ROWS:,} rows.
{TREE_PARAMETERS}\
    alpha : float, default=1.0
        The ridge penalty of kernel rounds.
{GAMMA_PARAMETER}\
"""


@estimator
class SnapBoostKernelRidge(TreePool):
    alpha: float = 1.0
    gamma: float | str = "scale"

    def _pool(self) -> list[tuple[Learner, float]]:
        p_tree = parameters.number("p_tree", self.p_tree, "[0, 1]")
        gamma = parameters.gamma("gamma", self.gamma)
        kernel = KernelLearner(gamma, parameters.positive("alpha", self.alpha), scale_features=True)
        return share_out((self._trees(), p_tree), ([kernel], 1 - p_tree))


@savable
@estimator
class SnapBoostKernelRidgeClassifier(SnapBoostKernelRidge, PoolClassifier):
    __doc__ = document(
        "Newton boosting of trees and exact kernel ridge, for two or more classes.",
        *(PARAMETERS, POOL_PARAMETERS, POOL_CLASSIFIER_PARAMETERS),
    )


@savable
@estimator
class SnapBoostKernelRidgeRegressor(SnapBoostKernelRidge, Regressor):
    __doc__ = document(
        "Newton boosting of trees and exact kernel ridge, for a numeric target.",
        *(PARAMETERS, POOL_PARAMETERS, REGRESSOR_PARAMETERS),
    )
