"""`fit`, and the parameters that every booster shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self, TypeAlias

from gpuboost.data.bins import MAX_BINS
from gpuboost.data.labels import Labels
from gpuboost.engine import Callback, Checkpoint, TrainConfig, prepare, train
from gpuboost.engine.booster import Booster, Round
from gpuboost.engine.config import Metric
from gpuboost.estimators import parameters
from gpuboost.estimators.entries import as_learner
from gpuboost.estimators.fitted import FittedBooster
from gpuboost.estimators.predictor import estimator
from gpuboost.estimators.progress import ProgressBar
from gpuboost.estimators.scoring import Scorer
from gpuboost.estimators.validation import EvalSet, read_eval_sets
from gpuboost.model.record import FitRecord

UserCallback: TypeAlias = Callable[[dict[str, Any]], object]

WARM_START_PARAMETER = """\
    warm_start : bool, default=False
        Let `fit` add rounds to a fitted or loaded model, until it has `num_iterations`.
"""

INTERACTION_PARAMETER = """\
    interaction_cst : {"no_interactions", "pairwise"} or sequence of lists, optional
        The sets of columns, by name or position, that may act together. Columns in no list form
        one more set. It binds the whole model.
"""

COMMON_PARAMETERS = """\
    early_stopping_rounds : int or None
        Stop after this many rounds with no gain on the validation rows, and keep the best round.
    scoring : str or scorer, optional
        A scikit-learn name such as "roc_auc", or a scorer, where higher is better. It takes the
        place of the validation loss in choosing the best round.
    max_bins : int, default=255
        Bins for each column that trees read, from 2 to 255. Missing values have one more.
    device : str, default="cpu"
        "cpu", "cuda", "cuda:N" or "auto". `device_` says what ran.
    n_jobs : int, optional
        CPU threads. None and -1 use all cores. The result does not depend on it.
    random_state : int, RandomState or Generator, optional
        Fixes the model.
    verbose : bool or None
        Show a progress bar. With None, it appears when a fit in a terminal or notebook runs long.
"""


def document(summary: str, *parameter_lists: str) -> str:
    """A booster's docstring."""
    heading = "\n\n    Parameters\n    ----------\n"
    return "".join([summary, heading, *parameter_lists, COMMON_PARAMETERS])


@estimator
class BaseBooster(FittedBooster, ABC):
    """A family supplies the pool. `Classifier` or `Regressor` supplies the objective."""

    learning_rate: float = 0.1
    early_stopping_rounds: int | None = None
    scoring: str | Callable[..., float] | None = None
    max_bins: int = MAX_BINS
    random_state: parameters.Seed = None
    verbose: bool | int | None = False

    @abstractmethod
    def _pool(self) -> list[tuple[Any, float]]:
        """What `as_learner` takes, each with its probability."""

    def _settings(self) -> dict[str, Any]:
        """Fields of the `TrainConfig`. Each class checks and adds those of its own parameters."""
        patience = self.early_stopping_rounds
        is_warm = parameters.flag("warm_start", getattr(self, "warm_start", False))
        earlier = (
            Checkpoint(self._model, self._record)
            if is_warm and self.__sklearn_is_fitted__()
            else None
        )
        keeps_seed = earlier and isinstance(self.random_state, parameters.SeedSource)
        return {
            "learning_rate": parameters.positive("learning_rate", self.learning_rate),
            "max_bins": parameters.integer("max_bins", self.max_bins, 2, MAX_BINS),
            "patience": None
            if patience is None
            else parameters.integer("early_stopping_rounds", patience, 1),
            "seed": self._record.seed if keeps_seed else parameters.seed(self.random_state),
            "scoring": None if self.scoring is None else Scorer(self.scoring, self),
            "checkpoint": earlier,
            "name": type(self).__name__,
        }

    def get_train_config(self, *, has_eval_set: bool = False) -> TrainConfig:
        """The parameters, checked, as `gpuboost.engine.train` takes them."""
        return self._config(self._pool(), has_eval_set=has_eval_set)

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
    ) -> Self:
        """Fit the ensemble. If this fails, the estimator is left as it was.

        Parameters
        ----------
        X : array, sparse matrix, or pandas, Polars or Arrow table of shape (rows, columns)
            It may hold numbers, booleans, text, categories, dates and gaps.
        y : array of shape (rows,), or (rows, targets)
            Several targets, or several labels of 0 and 1, may have gaps.
        sample_weight : array of shape (rows,), optional
            Relative weights. A row of weight zero is left out.
        eval_set : (X, y) or a list of such pairs, optional
            Validation rows, whose losses are recorded. The last pair drives early stopping.
        eval_metric : callable, optional
            `eval_metric(y, raw_scores) -> float`, recorded after each round.
        callbacks : list of callables, optional
            Called after each round with a dict of `estimator`, `iteration`, `learner_index`,
            `learner_weight`, `training_loss`, `validation_loss` and `validation_score`. A true
            result ends the fit.
        candidate_n_jobs : int, default=1
            How many candidates of a greedy round are fitted at once on the CPU; -1 for all cores.
        eval_sample_weight, eval_offset : array, or a list with one for each pair, optional
            For the rows of `eval_set`.
        offset : array of shape (rows,) or (rows, raw scores), optional
            Added to the raw scores, such as the logarithm of an exposure or another model's
            log-odds. The model then needs an offset to predict.
        """
        validation = read_eval_sets(eval_set, eval_sample_weight, offset=eval_offset)
        labels = Labels(y, sample_weight, offset=offset)
        return self._fit(X, labels, validation, eval_metric, callbacks, candidate_n_jobs)

    def _fit(
        self,
        X: Any,
        labels: Labels,
        eval_sets: list[tuple[Any, Labels]],
        metric: Any,
        callbacks: Any,
        candidate_n_jobs: int,
    ) -> Self:
        def call_back(booster: Booster, record: FitRecord, latest: Round) -> bool:
            self.set_fitted(booster.model, replace(record, pool=entries))
            return any([each({"estimator": self, **vars(latest)}) for each in callbacks])  # noqa: C419

        with self._all_or_nothing():
            pool, callbacks = self._pool(), parameters.functions("callbacks", callbacks)
            entries = [entry for entry, _ in pool]
            if metric is not None and not callable(metric):
                parameters.refuse("eval_metric", "a function of (y, raw_scores)", metric)
            config = replace(
                self._config(pool, has_eval_set=bool(eval_sets)),
                metric=metric,
                candidate_threads=parameters.jobs("candidate_n_jobs", candidate_n_jobs),
            )
            with ProgressBar(config.name, self.verbose) as bar, self._backend(warn=True) as backend:
                observers: list[Callback] = [call_back] if callbacks else []
                # No name holds the data, so its arrays are free when the backend returns memory.
                model, record = train(
                    prepare(backend, X, labels, config, *eval_sets), config, observers, bar
                )
            self.set_fitted(model, replace(record, pool=entries))
        return self

    def _config(self, pool: list[tuple[Any, float]], *, has_eval_set: bool) -> TrainConfig:
        config = TrainConfig(
            pool=[as_learner(entry) for entry, _ in pool],
            probabilities=[probability for _, probability in pool],
            **self._settings(),
        )
        settings = config.patience, config.min_delta, config.scoring
        for name, value in zip(
            ("early_stopping_rounds", "min_delta", "scoring"), settings, strict=True
        ):
            if value and not (has_eval_set or config.bagging):
                raise ValueError(f"{name} needs validation rows. Pass eval_set=(X_valid, y_valid).")
        return config
