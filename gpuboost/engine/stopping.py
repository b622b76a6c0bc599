"""When a fit ends, and how much of it is kept."""

import math
from dataclasses import dataclass

import numpy as np

from gpuboost.engine.booster import Booster, Round
from gpuboost.engine.config import TrainConfig
from gpuboost.engine.data import TrainData
from gpuboost.engine.members import VALIDATION
from gpuboost.model.record import FitRecord, keep_rounds

# Below this share of the first loss, a fit is all but exact.
EXACT_SHARE = 0.002

# Between equal scores, a later round wins if it lowers the loss by this share.
TIE_GAIN = 0.001

# With slack, a fit goes on past its first stall for so many times its patience.
OVERRUN = 4


# Drift puts a floor under the loss on later rows, which a guide reaches while the model, with more
# and fresher rows, still gains. So rounds go on while they give back less than this of the gain.
FORWARD_SLACK = 0.015
# After a change that no guide trains on, guides only lose. The model keeps steps that sum to this.
FORWARD_REACH = 3

# The NDCG of a few queries moves in jumps, and its peak is mostly luck.
RANKING_SLACK = 0.005

# New rounds on an old model must make the validation rows exp of this times as likely.
LEAST_EVIDENCE = 3.0


class EarlyStopping:
    """A `Callback` that finds the best round, and with patience ends the fit there."""

    def __init__(
        self, data: TrainData, config: TrainConfig, booster: Booster, record: FitRecord
    ) -> None:
        self._best = best = BestRound(config.min_delta, config.patience, config.tolerance)
        if data.holdout.get("is_forward"):
            best.slack = FORWARD_SLACK
            best.fewest_kept = (
                0 if booster.n_rounds else round(FORWARD_REACH / config.learning_rate)
            )
        elif config.objective.is_ranking:
            best.slack, best.overrun = RANKING_SLACK, 1
        self._retraining = (
            Retraining(data, booster) if booster.n_rounds and config.bagging else None
        )
        if booster.n_rounds:  # what an earlier fit recorded counts only if it is of the same rows
            recorded, now = record.history["validation_loss"], booster.losses[VALIDATION:]
            if config.scoring:
                graded = record.history["validation_score"], booster.grades
                recorded, now = ([-grade for grade in own] for own in graded)
            if now and recorded and math.isclose(recorded[-1], now[0], rel_tol=1e-6):
                best.record(record.best_round, recorded[record.best_round])
            else:
                best.record(booster.n_rounds - 1, now[0] if now else None)
            record.best_round = best.number

    def __call__(self, booster: Booster, record: FitRecord, latest: Round) -> bool:
        if latest.validation_score is None:
            self._best.record(latest.iteration, latest.validation_loss)
        else:
            self._best.record(latest.iteration, -latest.validation_score, latest.validation_loss)
        record.best_round = self._best.number
        if self._best.patience and record.best_round == latest.iteration:
            booster.mark()
        return self._best.has_stalled(latest.iteration)

    def earliest_end(self) -> float:
        """The fewest rounds that it could leave the fit with."""
        return self._best.earliest_stall + 1

    def rewind(self, booster: Booster, record: FitRecord) -> None:
        n_kept = record.best_round + 1 if self._best.patience else booster.n_rounds
        if self._retraining and not self._retraining.is_borne_out(record, n_kept):
            n_kept = min(n_kept, self._retraining.first)
            record.best_round = min(record.best_round, n_kept - 1)
        if n_kept < booster.n_rounds:
            booster.rewind(n_kept)
        record.history = keep_rounds(record.history, range(n_kept))


class Retraining:
    """A few new rows can always be fitted better by chance, and at the cost of all the others."""

    def __init__(self, data: TrainData, booster: Booster) -> None:
        self.first, self._before, self._objective = booster.n_rounds, booster.losses, data.objective
        held_out = [own.labels for own in booster.members.held_out()][
            : 1 if data.eval_set else None
        ]
        is_ranking = data.objective.is_ranking
        sizes = (
            len(np.unique(np.asarray(own.groups))) if is_ranking else len(own) for own in held_out
        )
        self._n_judges = data.backend.comm.sum(sum(sizes))

    def is_borne_out(self, record: FitRecord, n_kept: int) -> bool:
        """Whether the validation rows show that the first so many rounds are a gain."""
        if n_kept <= self.first or not self._n_judges:
            return False
        after = record.history["validation_loss"][n_kept - 1]
        return (
            self._n_judges * self._objective.evidence(self._before[VALIDATION], after)
            > LEAST_EVIDENCE
        )


@dataclass
class BestRound:
    """Follows the validation loss, to say which round was best and when to give up."""

    min_delta: float
    patience: int | None
    tolerance: float = 0.0  # the share of `_yardstick` that `patience` rounds have to gain
    slack: float = 0.0  # a later round counts as best if it gives back less than this of the gain
    overrun: int = OVERRUN
    fewest_kept: int = 0  # so do the first rounds, whatever they give back
    number: int = 0
    loss: float = math.inf

    def __post_init__(self) -> None:
        self._last_progress, self._goal, self._first_loss = 0, math.inf, 0.0
        self._fewest_rounds, self._tie_breaker = 0, math.inf

    def record(self, number: int, loss: float | None, tie_breaker: float | None = None) -> None:
        """Without a validation loss, the latest round counts as the best.

        A score such as F1 may not move for many rounds. A falling `tie_breaker` is then progress.
        """
        if loss is None:
            self.number = self._last_progress = number
            return
        if self.loss == math.inf:
            self._first_loss = loss
        if tie_breaker is not None and loss == self.loss:
            if tie_breaker < self._tie_breaker - TIE_GAIN * abs(tie_breaker):
                self.number = self._last_progress = number
                self._tie_breaker = tie_breaker
        elif loss < self.loss - self.min_delta:
            self.number, self.loss = number, loss
            self._tie_breaker = math.inf if tie_breaker is None else tie_breaker
            if loss < self._goal:
                self._last_progress = number
                self._goal = loss - self.tolerance * self._yardstick()
        elif number < self.fewest_kept or self._is_within_slack(loss):
            self.number = number

    @property
    def earliest_stall(self) -> float:
        patience = math.inf if self.patience is None else self.patience
        return max(self._last_progress + patience, self._fewest_rounds)

    def has_stalled(self, number: int) -> bool:
        has_stalled = self.patience is not None and number - self._last_progress >= self.patience
        if has_stalled and self.slack and self.patience:
            self._fewest_rounds = self._fewest_rounds or number + self.overrun * self.patience
            has_stalled = number >= self._fewest_rounds
        return has_stalled

    def _is_within_slack(self, loss: float) -> bool:
        return self.slack > 0 and loss < self.loss + self.slack * (self._first_loss - self.loss)

    def _yardstick(self) -> float:
        """The loss, or what has been gained if less, since the rest may be an outlier's."""
        left = max(abs(self.loss), EXACT_SHARE * abs(self._first_loss))
        return min(left, self._first_loss - self.loss)
