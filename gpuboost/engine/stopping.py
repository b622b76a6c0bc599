"""When a fit ends, and how much of it is kept."""

import math
from dataclasses import dataclass

from gpuboost.backend.communicator import Communicator

# Below this share of the first loss, a fit is all but exact.
EXACT_SHARE = 0.002

# With slack, a fit goes on past its first stall for so many times its patience.
OVERRUN = 4


@dataclass
class BestRound:
    """Follows the validation loss, to say which round was best and when to give up."""

    min_delta: float
    patience: int | None
    deadline: float = math.inf  # on `time.monotonic`
    tolerance: float = 0.0  # the share of `_yardstick` that `patience` rounds have to gain
    slack: float = 0.0  # a later round counts as best if it gives back less than this of the gain
    fewest_kept: int = 0  # so do the first rounds, whatever they give back
    number: int = 0
    loss: float = math.inf

    def __post_init__(self) -> None:
        self._last_progress, self._goal, self._first_loss = 0, math.inf, 0.0
        self._fewest_rounds = 0

    def record(self, number: int, loss: float | None) -> None:
        """Without a validation loss, the latest round counts as the best."""
        if loss is None:
            self.number = self._last_progress = number
            return
        if not number:
            self._first_loss = loss
        if loss < self.loss - self.min_delta:
            self.number, self.loss = number, loss
            if loss < self._goal:
                self._last_progress = number
                self._goal = loss - self.tolerance * self._yardstick()
        elif number < self.fewest_kept or self._is_within_slack(loss):
            self.number = number

    def catch_up(self, n_rounds: int, best: int, recorded: list[float], now: list[float]) -> None:
        """Learn of an earlier fit's rounds. `now` holds their loss on any validation rows.

        What that fit `recorded` counts only if it ends at that loss, and so is of the same rows.
        """
        if now and math.isclose(recorded[-1], now[0], rel_tol=1e-6):
            self.record(best, recorded[best])
        else:
            self.record(n_rounds - 1, now[0] if now else None)

    def last_kept(self, number: int) -> int:
        """Where the model ends, if the fit stops after this round."""
        return number if self.patience is None else self.number

    def should_stop(self, number: int, comm: Communicator) -> bool:
        has_stalled = self.patience is not None and number - self._last_progress >= self.patience
        if has_stalled and self.slack and self.patience:
            self._fewest_rounds = self._fewest_rounds or number + OVERRUN * self.patience
            has_stalled = number >= self._fewest_rounds
        return has_stalled or comm.is_past(self.deadline)

    def _is_within_slack(self, loss: float) -> bool:
        return self.slack > 0 and loss < self.loss + self.slack * (self._first_loss - self.loss)

    def _yardstick(self) -> float:
        """The loss, or what has been gained if less, since the rest may be an outlier's."""
        left = max(abs(self.loss), EXACT_SHARE * abs(self._first_loss))
        return min(left, self._first_loss - self.loss)
