"""GPUBoost: a bag of members, each boosted from a pool that learns which family helps."""

import inspect
import time
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from gpuboost.backend import Backend
from gpuboost.data.bags import Bag, Source
from gpuboost.data.encoding.matrix import find_cross_fitted
from gpuboost.data.labels import join_labels
from gpuboost.data.reading.table import Table
from gpuboost.engine.booster import Booster
from gpuboost.engine.calibration import calibration_factor
from gpuboost.engine.config import Plan
from gpuboost.engine.history import Metric
from gpuboost.engine.holdout import (
    MAX_BAGS,
    Holdout,
    count_members,
    held_out_by,
    hold_out_as_found,
    hold_out_as_told,
)
from gpuboost.engine.intervals import fit_intervals, interval_ends, narrow_within
from gpuboost.engine.selection import AdaptiveSelection
from gpuboost.engine.stopping import BestRound
from gpuboost.estimators import parameters
from gpuboost.estimators.base import BaseBooster, Given, Training, document
from gpuboost.estimators.classifier import CLASSIFIER_PARAMETERS, Classifier
from gpuboost.estimators.entries import refuse_bound_learners
from gpuboost.estimators.observers import Callback, Observers
from gpuboost.estimators.predictor import estimator, hand_over, upload
from gpuboost.estimators.regressor import REGRESSOR_PARAMETERS, Regressor
from gpuboost.learners.base import Learner
from gpuboost.learners.neural.mlp import MLPLearner
from gpuboost.learners.tree.linear_leaves import LinearLeafTreeLearner
from gpuboost.learners.tree.pairs import PairTreeLearner
from gpuboost.learners.tree.randomised import RandomTreeLearner
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.ensemble import Ensemble

# With no row to spare for validation, nothing can tell when to stop.
UNWATCHED_ROUNDS = 100

# A fit ends once `early_stopping_rounds` rounds have gained less than this share of the loss.
TOLERANCE = 0.001

# Drift puts a floor under the loss on later rows, which a guide reaches while the model, with more
# and fresher rows, still gains. So rounds go on while they give back less than this of the gain.
FORWARD_SLACK = 0.015
# After a change that no guide trains on, guides only lose. The model keeps steps that sum to this.
FORWARD_REACH = 3

FAMILIES: dict[str, list[Learner]] = {
    "shallow_trees": [RandomTreeLearner(3, column_share=1)],
    "deep_trees": [
        RandomTreeLearner(6, column_share=1),
        RandomTreeLearner(6, column_share=0.5),
        RandomTreeLearner(9),
    ],
    "pair_trees": [PairTreeLearner(4), PairTreeLearner(7)],
    "linear_leaves": [LinearLeafTreeLearner(5)],
    "network": [MLPLearner()],
}

PARAMETERS = """\
    num_iterations : int, default=3000
        The most rounds. Early stopping usually ends the fit long before.
    learning_rate : float, default=0.1
        The share of each fitted step that is taken.
    learners : list, optional
        The pool: any of "shallow_trees", "deep_trees", "pair_trees", "linear_leaves" and "network",
        which together are the default, and scikit-learn regressors that take `sample_weight`.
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
    categorical_features : sequence, optional
        Names, positions or a mask of columns whose numbers stand for categories.
"""


GROUPS_PARAMETER = """
groups : array of shape (rows,), optional
    Rows with the same label are held out together. `cv` also gets these labels.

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
    categorical_features: Sequence[Any] | None = None
    verbose: bool | int | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        eval_set: tuple[Any, Any] | list[tuple[Any, Any]] | None = None,
        eval_metric: Metric | None = None,
        callbacks: Sequence[Callback] | None = None,
        candidate_n_jobs: int = 1,
        *,
        eval_sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        given = Given(X, y, sample_weight, eval_set, eval_sample_weight, groups)
        return self._fit(given, eval_metric, callbacks, candidate_n_jobs)

    fit.__doc__ = inspect.cleandoc(BaseBooster.fit.__doc__ or "") + GROUPS_PARAMETER

    def _n_rounds(self) -> int:
        return parameters.integer("num_iterations", self.num_iterations, 1)

    def _pool(self) -> list[tuple[Any, float]]:
        """Plain trees first and the network last, as `AdaptiveSelection` has it."""
        wanted = (
            [*FAMILIES] if self.learners is None else parameters.items("learners", self.learners)
        )
        wanted = ["network" if isinstance(each, MLPLearner) else each for each in wanted]
        refuse_bound_learners("learners", wanted)
        names = {
            parameters.choice("Each name in learners", entry, [*FAMILIES])
            for entry in wanted
            if isinstance(entry, str)
        }
        own = [entry for entry in wanted if not isinstance(entry, str)]
        if names == {"network"} and not own:
            parameters.refuse(
                "learners", "a pool with trees or a regressor beside the network", wanted
            )
        pool = [each for name, family in FAMILIES.items() if name in names for each in family] + own
        pool.sort(key=lambda entry: isinstance(entry, MLPLearner))
        return [(entry, 1 / len(pool)) for entry in pool]

    def _describe_pool(self, entries: list[Any], probabilities: list[float]) -> None:
        self.base_learners_ = entries

    def _plan(self, candidate_n_jobs: int) -> Plan:
        plan = super()._plan(candidate_n_jobs)
        if self.time_limit is None:
            return plan
        seconds = parameters.positive("time_limit", self.time_limit)
        return replace(plan, deadline=time.monotonic() + seconds)

    def _best_round(self, plan: Plan, *, has_validation: bool) -> BestRound:
        # Without an eval_set, the members hold out rows of their own.
        return replace(super()._best_round(plan, has_validation=True), tolerance=TOLERANCE)

    def _constraints(self, table: Table) -> HostArray:
        return parameters.constraints(self.monotonic_cst, table)

    def _declare(self, table: Table) -> Table:
        places = parameters.columns("categorical_features", self.categorical_features, table)
        return replace(table, categorical=places)

    def _bag(self, backend: Backend, given: Given, training: Training, seed: int) -> list[Bag]:
        table, schema, examples = training.table, training.schema, training.examples
        n_bags, holdout = self.n_bags, Holdout()
        if n_bags is not None:
            n_bags = parameters.integer("n_bags", n_bags, 1, MAX_BAGS)
        is_told = self.cv is not None or given.groups is not None
        if given.eval_set is not None:
            if is_told:
                raise ValueError(
                    "eval_set already gives the validation rows. Drop it, or drop cv and groups."
                )
            n_bags = n_bags or count_members(backend.comm.sum(table.n_rows))
            bags = [Bag(examples, 1 / n_bags)] * n_bags
        else:
            cross_fitted = find_cross_fitted(table, schema, examples[0].target.n_outputs)
            source = Source(examples[0], cross_fitted)
            bags, holdout = (
                hold_out_as_told(backend, source, self.cv, given, table, n_bags, seed)
                if is_told
                else hold_out_as_found(backend, source, schema, n_bags, seed)
            )
        self._progress["holdout"] = holdout
        self.n_bags_ = sum(bag.share > 0 for bag in bags)
        return [*map(self._start_unaware, bags)] if holdout.get("is_forward") else bags

    def _start_unaware(self, bag: Bag) -> Bag:
        """The model's base score has seen the later rows. A guide would only lose as it left it."""
        target = bag.examples[0].target
        if bag.share or (target.classes is not None and not target.by_class().all()):
            return bag
        try:
            return replace(bag, base_score=self._start_objective(target).base_score)
        except ValueError:  # the loss has no best constant for these rows, such as counts of zero
            return bag

    def _adapt(self, plan: Plan, *, has_validation: bool) -> Plan:
        if not has_validation:
            self.num_iterations_ = min(self.num_iterations_, UNWATCHED_ROUNDS)
        pool = [one for one in plan.pool if has_validation or not isinstance(one, MLPLearner)]
        has_blended = isinstance(pool[-1], MLPLearner)
        n_openers = sum(map(_opens, pool)) or len(pool) - has_blended
        selection = AdaptiveSelection(len(pool), n_openers, has_blended=has_blended)
        return replace(plan, pool=pool, selection=selection)

    def _train(
        self,
        backend: Backend,
        booster: Booster,
        start: Ensemble,
        best: BestRound,
        observers: Observers,
    ) -> None:
        if self._progress["holdout"].get("is_forward"):
            fewest = round(FORWARD_REACH / self.learning_rate_)
            best = replace(best, slack=FORWARD_SLACK, fewest_kept=fewest)
        super()._train(backend, booster, start, best, observers)


def _opens(learner: Learner) -> bool:
    """The first rounds take the longest steps, so they must not lack the column of a sharp rule."""
    return type(learner) is RandomTreeLearner and learner.column_share == 1


@estimator
class GPUBoostClassifier(GPUBoost, Classifier):
    __doc__ = document(
        "Bagged boosting with nothing to tune, for two or more classes.",
        PARAMETERS,
        CLASSIFIER_PARAMETERS,
    )

    def _calibrate(
        self, backend: Backend, model: Ensemble, scores: Array, booster: Booster
    ) -> Ensemble:
        members = self._progress["holdout"].get("expected")
        held_out, scores = held_out_by(members, booster.held_out(), scores)
        target = join_labels([own.target for own in held_out])
        (on_host,) = backend.to_host([scores])
        return model.scaled(calibration_factor(on_host, model.base_score, target))


@estimator
class GPUBoostRegressor(GPUBoost, Regressor):
    __doc__ = document(
        "Bagged boosting with nothing to tune, for a numeric target.",
        PARAMETERS,
        REGRESSOR_PARAMETERS,
    )

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """The ends of an interval for each row, as (rows, 2).

        Over rows like those of the fit, the share `coverage` have their y within it. Intervals are
        wider where the held-out rows showed larger errors.
        """
        check_is_fitted(self)
        coverage = parameters.number("coverage", coverage, "(0, 1)")
        with self._backend() as backend:
            matrix = upload(X, self._model, type(self).__name__, backend)
            ends = hand_over(backend, interval_ends(backend, self._model, matrix, coverage), X)
            del matrix  # so that the backend can give its memory back
        return ends

    def _calibrate(
        self, backend: Backend, model: Ensemble, scores: Array, booster: Booster
    ) -> Ensemble:
        holdout: Holdout = self._progress["holdout"]
        seed, held_out = self._progress["seed"], booster.held_out()
        unfamiliar = held_out_by(holdout.get("unfamiliar"), held_out, scores)
        has_guides = "unfamiliar" in holdout
        intervals = fit_intervals(backend, model, *unfamiliar, seed, is_symmetric=has_guides)
        if "ranges" in holdout:
            familiar = held_out_by(holdout["familiar"], held_out, scores)
            where = holdout["column"], holdout["ranges"]
            intervals = narrow_within(backend, model, intervals, *familiar, *where)
        return replace(model, intervals=intervals)
