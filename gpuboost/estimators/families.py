"""The families of GPUBoost's pool, by the names that users give."""

from gpuboost.learners.base import Learner
from gpuboost.learners.linear.gaussian_process import GaussianProcessLearner
from gpuboost.learners.neural.mlp import MLPLearner
from gpuboost.learners.tree.linear_leaves import LinearLeafTreeLearner
from gpuboost.learners.tree.pairs import PairTreeLearner
from gpuboost.learners.tree.randomised import RandomTreeLearner

FAMILIES: dict[str, list[Learner]] = {
    "shallow_trees": [RandomTreeLearner(3, column_share=1)],
    "deep_trees": [
        RandomTreeLearner(6, column_share=1),
        RandomTreeLearner(6, column_share=0.5),
        RandomTreeLearner(9),
    ],
    "pair_trees": [PairTreeLearner(4), PairTreeLearner(7)],
    "linear_leaves": [LinearLeafTreeLearner(5)],
    "gaussian_process": [GaussianProcessLearner()],
    "network": [MLPLearner()],
}
