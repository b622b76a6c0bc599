"""The training loop."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from gpuboost.arrays import Array, HostArray
from gpuboost.backend import Backend, for_blocks, sum_blocks
from gpuboost.data.dataset import Dataset, Examples, Part
from gpuboost.learners.base import Proposal
from gpuboost.model.terms import Term
from gpuboost.newton import NewtonStep, draw_rows
from gpuboost.objectives import Objective
from gpuboost.plan import LOSS_CELLS, Plan, estimate_bytes
from gpuboost.prediction import constant_scores

LINE_SEARCH_FACTORS = (0.25, 0.5, 1.0, 1.5, 2.0)

# Bounds on each row's own step do not bind a learner that extrapolates, to an outlier or to rows
# that were not drawn. So a step is not taken if it leaves the training loss above its lowest by
# more than this share of what there was to gain at the start.
LARGEST_SETBACK = 0.05


@dataclass(frozen=True)
class Round:
    """What a round added to the model, and the losses after it."""

    term: Term
    learner_index: int
    step: float
    training_loss: float
    validation_loss: float | None = None


class Booster:
    """Holds the raw scores of a dataset on its device, and improves them a round at a time."""

    def __init__(
        self,
        backend: Backend,
        examples: list[Examples],
        directions: HostArray,
        objective: Objective,
        plan: Plan,
    ) -> None:
        backend.require_memory(estimate_bytes(backend, examples, plan))
        self._data = data = Dataset(backend, examples, directions, plan.max_bins)
        self._objective, self._plan = objective, plan
        self._backend, self._xp = backend, backend.xp
        self._scores = constant_scores(backend, objective.base_score, len(data.matrix))
        self._block_width = LOSS_CELLS * len(self._scores)

        at_start = [self._loss_after(self._scores, 0.0, part) for part in data.parts]
        self._losses = np.array(backend.to_host(at_start))
        self._setback = LARGEST_SETBACK * abs(self._losses[0] - objective.least_loss)
        self._ceiling = self._losses[0] + self._setback

    def scores(self) -> list[HostArray]:
        """Copies of the training scores and of any validation scores, each (K, rows)."""
        (scores,) = self._backend.to_host([self._scores])
        return [scores[:, part.rows].copy() for part in self._data.parts]

    def play(self, number: int) -> Round:
        """Play a round. Its draws depend only on the seed and on its `number`."""
        plan = self._plan
        rng = np.random.default_rng([plan.seed, number])
        nominees = plan.selection.nominate(rng)
        newton_step = self._newton_step(number, rng)

        def propose(index: int) -> Proposal:
            own_rng = np.random.default_rng([plan.seed, number, 1 + index])
            return plan.pool[index].fit(self._data, newton_step, own_rng)

        proposals = list(self._backend.map(propose, nominees, plan.candidate_threads))
        factors = LINE_SEARCH_FACTORS if plan.line_search else (1.0,)
        steps = [plan.learning_rate * factor for factor in factors]
        losses, terms = self._judge(proposals, steps)

        training_losses = np.nan_to_num(losses[:, :, 0], nan=np.inf, posinf=np.inf)
        best, best_step = divmod(int(training_losses.argmin()), len(steps))
        if not np.isfinite(losses[best, best_step]).all():
            raise FloatingPointError(
                f"The loss is not finite after round {number + 1}. Lower learning_rate if it is "
                "above 1, and look for values near the limits of floating point in y and X."
            )
        step = steps[best_step]
        if plan.learning_rate > 1 or training_losses[best, best_step] <= self._ceiling:
            self._advance(proposals[best].scores, step)
            self._losses = losses[best, best_step]
        else:
            step = 0.0
        self._ceiling = min(self._ceiling, self._losses[0] + self._setback)
        return Round(
            proposals[best].read(*terms[best]), nominees[best], step, *self._losses.tolist()
        )

    def _newton_step(self, number: int, rng: np.random.Generator) -> NewtonStep:
        xp, objective, training = self._xp, self._objective, self._data.training
        scores = self._scores[:, training.rows]
        scale = objective.residual_scale(xp, training.y, scores)
        rate = min(self._plan.learning_rate, 1.0)
        g, h = xp.empty(scores.shape), xp.empty(scores.shape)

        def fill(rows: slice) -> None:
            terms = g[:, rows], h[:, rows]
            objective.fill_terms(
                self._backend, training.y[rows], scores[:, rows], scale, rate, *terms
            )
            for term in terms:
                training.weigh(term, rows)

        n_outputs, n_rows = scores.shape
        for_blocks(self._backend, n_rows, self._block_width, fill)
        n_drawn = math.ceil(self._plan.subsample * n_rows)
        drawn = draw_rows(xp, n_rows, n_drawn, n_outputs, rng) if n_drawn < n_rows else None
        return NewtonStep(g, h, drawn, scores, number)

    def _judge(
        self, proposals: list[Proposal], steps: list[float]
    ) -> tuple[HostArray, list[list[HostArray]]]:
        """The round's one wait: for losses by proposal, step and part, and for the terms."""
        losses = [
            self._loss_after(proposal.scores, step, part)
            for proposal in proposals
            for step in steps
            for part in self._data.parts
        ]
        arrays = [array for proposal in proposals for array in proposal.arrays]
        fetched: Iterator[HostArray] = iter(self._backend.to_host([*losses, *arrays]))
        table = np.reshape(list(islice(fetched, len(losses))), (len(proposals), len(steps), -1))
        return table, [list(islice(fetched, len(proposal.arrays))) for proposal in proposals]

    def _loss_after(self, update: Array, step: float, part: Part) -> Array:
        scores, update = self._scores[:, part.rows], update[:, part.rows]

        def total(rows: slice) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):  # `play` checks the result
                losses = self._objective.losses(
                    self._backend, part.y[rows], scores[:, rows], update[:, rows], step
                )
                part.weigh(losses, rows)
                return losses.sum()

        return sum_blocks(self._backend, len(part.y), self._block_width, total) / len(part.y)

    def _advance(self, update: Array, step: float) -> None:
        def add(rows: slice) -> None:
            block = self._scores[:, rows]
            block += step * update[:, rows]

        for_blocks(self._backend, update.shape[1], self._block_width, add)


@dataclass
class BestRound:
    """Follows the validation loss, to say which round was best and when to give up."""

    min_delta: float
    patience: int | None
    number: int = 0
    loss: float = math.inf

    def record(self, number: int, loss: float | None) -> None:
        """Without a validation loss, the latest round counts as the best."""
        if loss is None:
            self.number = number
        elif loss < self.loss - self.min_delta:
            self.number, self.loss = number, loss

    def is_out_of_patience(self, number: int) -> bool:
        return self.patience is not None and number - self.number >= self.patience
