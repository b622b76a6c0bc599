"""NNBoost: a pool of networks with one hidden layer. Also such a network on its own."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from gpuboost.estimators import parameters
from gpuboost.estimators.base import document
from gpuboost.estimators.lone import LoneLearner, document_lone, lone_estimator
from gpuboost.estimators.parameters import MAX_COMPONENTS
from gpuboost.estimators.pool import (
    POOL_CLASSIFIER_PARAMETERS,
    POOL_PARAMETERS,
    PoolBooster,
    PoolClassifier,
)
from gpuboost.estimators.predictor import estimator
from gpuboost.estimators.regressor import REGRESSOR_PARAMETERS, Regressor
from gpuboost.estimators.saving import savable
from gpuboost.inference.activations import SLOPES, saturated
from gpuboost.learners.neural.descent import Descent
from gpuboost.learners.neural.shallow import NetworkLearner, Networks
from gpuboost.model.terms import Term

# Far beyond any use, and low enough that a descent that runs away stays within float32.
STEP_SIZES = "(0, 1000]"

DESCENT_PARAMETERS = """\
    activation : {"relu", "tanh", "logistic"}, default="relu"
        What the hidden units apply. "relu" is capped at 50.
    alpha : float, default=1e-4
        The penalty on the sum of squared weights, beside the mean squared error.
    max_iter : int, default=200
        The most steps of full-batch gradient descent that a network takes.
    tol : float, default=1e-5
        A network stops when a step changes its loss by less. The loss is that of the standardised
        target, and is computed in float32.
"""

LONE_PARAMETERS = f"""\
    hidden_layer_size : int, default=32
        Units in the hidden layer.
    learning_rate : float, default=0.01
        The step size of the descent.
{DESCENT_PARAMETERS}\
    random_state : int, RandomState or Generator, optional
        Fixes the starting weights. In a pool, the booster draws new ones for each round.
"""

LONE_ATTRIBUTES = """
    Attributes
    ----------
    coef_input_ : array of shape (columns, units)
        Weights on the standardised columns, as encoded. Those on a constant column are zero.
    intercept_hidden_ : array of shape (units,)
    coef_output_ : array of shape (units, 1)
        These and the next give the standardised target.
    intercept_output_ : array of shape (1,)
    n_iter_ : int
        Steps taken.
"""

PARAMETERS = f"""\
    hidden_layer_sizes : sequence of int, default=(16, 32, 64)
        The pool has a network of each width, and they are equally likely.
    learning_rate_nn : float, default=0.01
        The step size of each network's descent.
{DESCENT_PARAMETERS}"""


@savable
@lone_estimator
class ShallowNNRegressor(LoneLearner):
    __doc__ = document_lone("A network with one hidden layer.", LONE_PARAMETERS) + LONE_ATTRIBUTES

    hidden_layer_size: int = 32
    activation: str = "relu"
    alpha: float = 1e-4
    learning_rate: float = 0.01
    max_iter: int = 200
    tol: float = 1e-5
    random_state: parameters.Seed = None

    def as_learner(self) -> NetworkLearner:
        descent = Descent(
            n_units=_width("hidden_layer_size", self.hidden_layer_size),
            activation=parameters.choice("activation", self.activation, [*SLOPES]),
            alpha=parameters.number("alpha", self.alpha, "[0, inf)"),
            learning_rate=parameters.number("learning_rate", self.learning_rate, STEP_SIZES),
            max_iter=parameters.integer("max_iter", self.max_iter, 1),
            tol=parameters.number("tol", self.tol, "[0, inf)"),
        )
        return NetworkLearner(descent)

    def _describe_term(self, term: Term) -> None:
        network = cast(Networks, term)
        hidden = network.projection[:-1].astype(np.float64)
        output = network.coefficients[0] / (network.deviations.item() or 1)
        n_columns = sum(encoding.width for encoding in self._model.schema.encodings)
        self.coef_input_ = np.zeros((n_columns, len(hidden)))
        self.coef_input_[network.scaling.columns] = hidden[:, :-1].T
        self.intercept_hidden_ = hidden[:, -1]
        self.coef_output_ = output[:-1, None]
        self.intercept_output_ = output[-1:] * saturated(network.activation)
        self.n_iter_ = int(network.n_steps[0])


def make_shallow_nn_pool(
    hidden_layer_sizes: Sequence[int] = (16, 32, 64),
    activation: str = "relu",
    alpha: float = 1e-4,
    learning_rate: float = 0.01,
    max_iter: int = 200,
    tol: float = 1e-5,
    random_state: parameters.Seed = None,
) -> tuple[list[ShallowNNRegressor], list[float]]:
    """A `ShallowNNRegressor` for each width, and their equal probabilities.

    Entry i is seeded with `random_state + i`, or from a generator with its next number plus i. The
    other parameters are those of the regressor.
    """
    first_seed = None if random_state is None else parameters.seed(random_state)
    learners = []
    for i, size in enumerate(parameters.items("hidden_layer_sizes", hidden_layer_sizes)):
        width = _width("Each of hidden_layer_sizes", size)
        seed = None if first_seed is None else first_seed + i
        learner = ShallowNNRegressor(width, activation, alpha, learning_rate, max_iter, tol, seed)
        learner.as_learner()  # refuses bad settings now, and not at some later fit
        learners.append(learner)
    return learners, [1 / len(learners)] * len(learners)


def _width(name: str, value: Any) -> int:
    return parameters.integer(name, value, 1, MAX_COMPONENTS)


@estimator
class NNBoost(PoolBooster):
    hidden_layer_sizes: Sequence[int] = (16, 32, 64)
    activation: str = "relu"
    alpha: float = 1e-4
    learning_rate_nn: float = 0.01
    max_iter: int = 200
    tol: float = 1e-5

    def _pool(self) -> list[tuple[ShallowNNRegressor, float]]:
        pool = make_shallow_nn_pool(
            self.hidden_layer_sizes,
            self.activation,
            self.alpha,
            parameters.number("learning_rate_nn", self.learning_rate_nn, STEP_SIZES),
            self.max_iter,
            self.tol,
            self.random_state,
        )
        return list(zip(*pool, strict=True))


@savable
@estimator
class NNBoostClassifier(NNBoost, PoolClassifier):
    __doc__ = document(
        "Newton boosting of small neural networks, for two or more classes.",
        *(PARAMETERS, POOL_PARAMETERS, POOL_CLASSIFIER_PARAMETERS),
    )


@savable
@estimator
class NNBoostRegressor(NNBoost, Regressor):
    __doc__ = document(
        "Newton boosting of small neural networks, for a numeric target.",
        *(PARAMETERS, POOL_PARAMETERS, REGRESSOR_PARAMETERS),
    )
