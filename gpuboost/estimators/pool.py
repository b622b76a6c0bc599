"""The parameters of the families that pick one learner from a pool in each round."""

from typing import Any

from gpuboost.engine.selection import GreedySelection, RandomSelection, Selection
from gpuboost.estimators import parameters
from gpuboost.estimators.base import WARM_START_PARAMETER, BaseBooster
from gpuboost.estimators.classifier import CLASSIFIER_PARAMETERS, OBJECTIVE_PARAMETER, Classifier
from gpuboost.estimators.predictor import estimator
from gpuboost.estimators.regressor import refuse_parameter

SELECTIONS: dict[str, type[Selection]] = {"random": RandomSelection, "greedy": GreedySelection}

POOL_PARAMETERS = f"""\
    num_iterations : int, default=100
        Rounds of boosting.
    learning_rate : float, default=0.1
        The share of each fitted step that is taken.
    selection_strategy : {{"random", "greedy"}}, default="random"
        Draw one learner a round, or try them all and keep the best.
    line_search : bool, default=False
        Take the best of 0.25, 0.5, 1, 1.5 and 2 times `learning_rate` in each round.
    subsample : float, default=1.0
        The share of rows that each round fits.
    min_delta : float, default=0.0
        The least fall in validation loss that counts as a gain.
{WARM_START_PARAMETER}"""

POOL_CLASSIFIER_PARAMETERS = f"""{CLASSIFIER_PARAMETERS}{OBJECTIVE_PARAMETER}\
    objective_parameter : None
        Log loss has no parameter.
"""


@estimator
class PoolBooster(BaseBooster):
    num_iterations: int = 100
    selection_strategy: str = "random"
    line_search: bool = False
    min_delta: float = 0.0
    subsample: float = 1.0
    warm_start: bool = False

    def _settings(self) -> dict[str, Any]:
        strategy = parameters.choice("selection_strategy", self.selection_strategy, [*SELECTIONS])
        return super()._settings() | {
            "n_rounds": parameters.integer("num_iterations", self.num_iterations, 1),
            "selection": SELECTIONS[strategy],
            "line_search": parameters.flag("line_search", self.line_search),
            "subsample": parameters.number("subsample", self.subsample, "(0, 1]"),
            "min_delta": parameters.number("min_delta", self.min_delta, "[0, inf)"),
        }


@estimator
class PoolClassifier(PoolBooster, Classifier):
    """Has the regressors' two parameters, as the snapboost package's classifiers do."""

    objective: Any = "auto"
    objective_parameter: float | None = None

    def _settings(self) -> dict[str, Any]:
        refuse_parameter("log_loss", self.objective_parameter)
        return super()._settings()
