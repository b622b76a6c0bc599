"""One model of a bag: its rows, its raw scores, and what a step would do to its loss."""

import math
from collections import defaultdict
from functools import partial

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backend import for_blocks, sum_blocks
from gpuboost.data.dataset import Dataset, Part
from gpuboost.model.terms import SimpleTerm, Sum, Term, simple_terms
from gpuboost.newton import NewtonStep, draw_rows
from gpuboost.objectives import Objective
from gpuboost.plan import LOSS_CELLS, Plan
from gpuboost.prediction import constant_scores


class Member:
    """Members share nothing that they learn, or each would see its held-out rows through others."""

    def __init__(self, data: Dataset, objective: Objective, plan: Plan) -> None:
        self.data, self._objective, self._plan = data, objective, plan
        self._backend, self._xp = data.backend, data.backend.xp
        self.scores = constant_scores(data.backend, objective.base_score, len(data.matrix))
        self._base_score = self.scores[:, :1].copy()
        self._block_width = LOSS_CELLS * len(self.scores)
        self._term_weights: dict[SimpleTerm, float] = defaultdict(float)

    def newton_step(self, number: int, rng: np.random.Generator) -> NewtonStep:
        xp, training = self._xp, self.data.training
        scores = self.scores[:, training.rows]
        scale = self._objective.residual_scale(self._backend, training.y, scores)
        g, h = xp.empty(scores.shape), xp.empty(scores.shape)

        def fill(rows: slice) -> None:
            self._fill_terms(scale, rows, scores[:, rows], g[:, rows], h[:, rows])

        n_outputs, n_rows = scores.shape
        for_blocks(self._backend, n_rows, self._block_width, fill)
        n_drawn, rng = math.ceil(self._plan.subsample * n_rows), self._backend.team.own_rng(rng)
        drawn = draw_rows(xp, n_rows, n_drawn, n_outputs, rng) if n_drawn < n_rows else None
        afresh = partial(self._terms_afresh, scale)
        return NewtonStep(g, h, drawn, scores, number, afresh, self._plan.deadline)

    def losses_after(self, update: Array, step: float) -> list[Array]:
        """This worker's share of the mean loss of each part of the rows."""
        return [self._loss_after(update, step, part) for part in self.data.parts]

    def way_to(self, rival_scores: Array) -> Array:
        """The update that, at a step of one, would put a rival in this model's place."""
        return rival_scores - (self.scores - self._base_score)

    def way_to_term(self, rival: Term) -> Term:
        """The term that goes with `way_to`."""
        own = self._term_weights
        return Sum((rival, *own), (1.0, *(-weight for weight in own.values())))

    def advance(self, update: Array, term: Term, step: float) -> None:
        def add(rows: slice) -> None:
            block = self.scores[:, rows]
            block += step * update[:, rows]

        for_blocks(self._backend, update.shape[1], self._block_width, add)
        for part, weight in simple_terms(term, step):
            self._term_weights[part] += weight

    def _fill_terms(self, scale: Array, rows: Array | slice, f: Array, g: Array, h: Array) -> None:
        training, rate = self.data.training, min(self._plan.learning_rate, 1.0)
        self._objective.fill_terms(self._backend, training.y[rows], f, scale, rate, g, h)
        training.weigh(g, rows)
        training.weigh(h, rows)

    def _terms_afresh(self, scale: Array, rows: Array, scores: Array) -> tuple[Array, Array]:
        g, h = self._xp.empty(scores.shape), self._xp.empty(scores.shape)
        self._fill_terms(scale, rows, scores + self._base_score, g, h)
        return g, h

    def _loss_after(self, update: Array, step: float, part: Part) -> Array:
        scores, update = self.scores[:, part.rows], update[:, part.rows]

        def total(rows: slice) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):  # the loop checks the result
                losses = self._objective.losses(
                    self._backend, part.y[rows], scores[:, rows], update[:, rows], step
                )
                part.weigh(losses, rows)
                return losses.sum()

        return sum_blocks(self._backend, len(part.y), self._block_width, total) / part.size
