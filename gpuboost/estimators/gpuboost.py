"""GPUBoost: a bag of members, each boosted from a pool that learns which family helps."""

import inspect
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuboost.data.labels import Labels
from gpuboost.engine import Bagging
from gpuboost.engine.calibration import scale_scores
from gpuboost.engine.config import Metric
from gpuboost.engine.holdout import MAX_BAGS
from gpuboost.engine.intervals import add_intervals
from gpuboost.engine.selection import AdaptiveSelection
from gpuboost.estimators import parameters
from gpuboost.estimators.base import (
    INTERACTION_PARAMETER,
    WARM_START_PARAMETER,
    BaseBooster,
    UserCallback,
    document,
)
from gpuboost.estimators.classifier import CLASSIFIER_PARAMETERS, OBJECTIVE_PARAMETER, Classifier
from gpuboost.estimators.entries import refuse_bound_learners
from gpuboost.estimators.families import FAMILIES
from gpuboost.estimators.predictor import estimator, hand_over, unchanged, upload
from gpuboost.estimators.regressor import REGRESSOR_PARAMETERS, Regressor
from gpuboost.estimators.saving import savable
from gpuboost.estimators.validation import EvalSet, read_eval_sets
from gpuboost.inference.intervals import interval_ends
from gpuboost.inference.scores import raw_scores
from gpuboost.model.arrays import Array
from gpuboost.objectives import LogLoss

# A fit ends once `early_stopping_rounds` rounds have gained less than this share of the loss.
TOLERANCE = 0.001

PARAMETERS = f"""\
    num_iterations : int, default=3000
        The most rounds. Early stopping usually ends the fit long before.
    learning_rate : float, default=0.1
        The share of each fitted step that is taken.
    learners : list, optional
        The pool: any of "shallow_trees", "deep_trees", "pair_trees", "linear_leaves",
        "gaussian_process" and "network", which together are the default, and regressors that take
        `sample_weight`.
    n_bags : int, optional
        Members to average, each of which holds out other rows. By default 8 for a small table, and
        down to 2 for a large one. A single member trains on all rows, beside a guide that does not.
    cv : int, splitter or iterable of splits, optional
        The rows that each member trains on and holds out, such as `TimeSeriesSplit()`. With
        `n_bags`, only the last so many splits are used. Without `cv` or `groups`, the fit looks for
        copies, subjects and time order, and `summary()` says what it found.
    time_limit : float, optional
        Seconds after which no further round starts. The best model so far is kept.
    monotonic_cst : sequence or dict, optional
        -1, 0 or 1 for each column, or by column name. It binds the whole model.
{INTERACTION_PARAMETER}\
    categorical_features : sequence, optional
        Names, positions or a mask of columns whose numbers stand for categories.
{WARM_START_PARAMETER}"""


GROUPS_PARAMETER = """
groups : array of shape (rows,), optional
    Rows with the same label are held out together. `cv` also gets these labels. For a
    ranker, they are the queries.
eval_groups : array, or a list with one for each pair, optional
    A ranker's queries in `eval_set`.

Notes
-----
`eval_metric` gets the rows of all members, one member after another.
"""


@estimator
class GPUBoost(BaseBooster):
    num_iterations: int = 3000
    learning_rate: float = 0.1
    early_stopping_rounds: int | None = 50
    learners: Sequence[Any] | None = None
    n_bags: int | None = None
    cv: Any = None
    time_limit: float | None = None
    monotonic_cst: Sequence[int] | Mapping[Hashable, int] | None = None
    interaction_cst: str | Sequence[Iterable[Hashable]] | None = None
    categorical_features: Sequence[Any] | None = None
    warm_start: bool = False
    verbose: bool | int | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        eval_set: EvalSet = None,
        eval_metric: Metric | None = None,
        callbacks: Sequence[UserCallback] | None = None,
        candidate_n_jobs: int = 1,
        *,
        eval_sample_weight: Any = None,
        offset: Any = None,
        eval_offset: Any = None,
        groups: Any = None,
        eval_groups: Any = None,
    ) -> Self:
        validation = read_eval_sets(eval_set, eval_sample_weight, eval_groups, eval_offset)
        labels = Labels(y, sample_weight, groups, offset)
        return self._fit(X, labels, validation, eval_metric, callbacks, candidate_n_jobs)

    fit.__doc__ = inspect.cleandoc(BaseBooster.fit.__doc__ or "") + GROUPS_PARAMETER

    def _settings(self) -> dict[str, Any]:
        n_bags, seconds = self.n_bags, self.time_limit
        n_bags = None if n_bags is None else parameters.integer("n_bags", n_bags, 1, MAX_BAGS)
        return super()._settings() | {
            "n_rounds": parameters.integer("num_iterations", self.num_iterations, 1),
            "selection": AdaptiveSelection,
            "bagging": Bagging(n_bags, self.cv),
            "tolerance": TOLERANCE,
            "time_limit": None if seconds is None else parameters.positive("time_limit", seconds),
            "constraints": parameters.constraints(self.monotonic_cst),
            "interactions": parameters.interactions(self.interaction_cst),
            "categorical": parameters.columns("categorical_features", self.categorical_features),
        }

    def _pool(self) -> list[tuple[Any, float]]:
        """The named families, the user's own learners, and last those that are blended."""
        known = self._family_names()
        wanted = known if self.learners is None else parameters.items("learners", self.learners)
        blended: dict[type, str] = {
            type(own[0]): name for name, own in FAMILIES.items() if own[0].is_blended
        }
        wanted = [blended.get(type(each), each) for each in wanted]
        refuse_bound_learners("learners", wanted)
        names = {
            parameters.choice("Each name in learners", entry, known)
            for entry in wanted
            if isinstance(entry, str)
        }
        own = [entry for entry in wanted if not isinstance(entry, str)]
        if names <= {*blended.values()} and not own:
            parameters.refuse(
                "learners",
                "a pool with trees or a regressor beside the network or the Gaussian process",
                wanted,
            )
        pool = [each for name, family in FAMILIES.items() if name in names for each in family] + own
        pool.sort(key=lambda entry: type(entry) in blended)
        return [(entry, 1 / len(pool)) for entry in pool]

    def _family_names(self) -> list[str]:
        return [*FAMILIES]

    def _pool_attributes(self) -> dict[str, Any]:
        return {"base_learners_": self._record.pool, "n_bags_": self._record.n_members}


class OrderingGPUBoost(GPUBoost):
    """For a job whose scores mean something only beside each other."""

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """A score for each row. A higher one ranks first, or has its event sooner."""
        return self._predict(X, unchanged, offset)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """`predict` after each round."""
        return self._staged_predict(X, unchanged, offset)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


@savable
@estimator
class GPUBoostClassifier(GPUBoost, Classifier):
    __doc__ = document(
        "Bagged boosting with nothing to tune, for two or more classes.",
        PARAMETERS,
        *(CLASSIFIER_PARAMETERS, OBJECTIVE_PARAMETER),
    )

    objective: Any = "auto"

    def _settings(self) -> dict[str, Any]:
        """Held-out rows cannot calibrate earlier rounds that may have seen them."""
        settings = super()._settings()
        is_calibrated = settings["objective"] is LogLoss and not settings["checkpoint"]
        return settings | {"calibration": scale_scores if is_calibrated else None}


@savable
@estimator
class GPUBoostRegressor(GPUBoost, Regressor):
    __doc__ = document(
        "Bagged boosting with nothing to tune, for a numeric target.",
        PARAMETERS,
        REGRESSOR_PARAMETERS,
    )

    def predict_interval(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> Array:
        """The ends of an interval for each row, as (rows, 2).

        Over rows like those of the fit, the share `coverage` have their y within it. Intervals are
        wider where the held-out rows showed larger errors.
        """
        check_is_fitted(self)
        coverage = parameters.number("coverage", coverage, "(0, 1)")
        if self._record.targets:
            raise ValueError("A model of several targets has no intervals. Fit each target alone.")
        with self._backend() as backend:
            matrix = upload(X, self._model, type(self).__name__, backend)
            self._add_offset(backend, scores := raw_scores(backend, self._model, matrix), offset)
            ends = hand_over(
                backend, interval_ends(backend, self._model, matrix, scores, coverage), X
            )
            del matrix, scores  # so that the backend can give its memory back
        return ends

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"calibration": add_intervals}
