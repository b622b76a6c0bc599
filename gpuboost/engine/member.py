"""One model of a bag: its rows, its raw scores, and what a step would do to its loss."""

import math
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuboost.backend import KernelLoss, RoundEnd, Update, for_blocks, sum_blocks
from gpuboost.data.labels import Labels
from gpuboost.data.view import DataView, Part
from gpuboost.engine.config import TrainConfig
from gpuboost.inference.scores import constant_scores
from gpuboost.learners.step import NewtonStep, draw_rows
from gpuboost.model.arrays import Array
from gpuboost.model.terms import SimpleTerm, Sum, Term, simple_terms
from gpuboost.objectives import Objective
from gpuboost.objectives.base import LOSS_CELLS
from gpuboost.objectives.scale import sampled_rows


class Member:
    """Members share nothing that they learn, or each would see its held-out rows through others."""

    def __init__(self, data: DataView, objective: Objective, config: TrainConfig) -> None:
        self.data, self._objective = data, objective.at_rate(config.learning_rate)
        self._subsample = config.subsample
        self._backend, self._xp = data.backend, data.backend.xp
        self.scores = constant_scores(data.backend, objective.base_score, len(data.matrix))
        self._base_score = data.backend.to_device(objective.base_score[:, None])
        self._block_width = LOSS_CELLS * len(self.scores)
        self._term_weights: dict[SimpleTerm, float] = defaultdict(float)
        self.fitters = {i: config.pool[i].start(data) for i in config.chances.nonzero()[0].tolist()}

    def newton_step(self, number: int, rng: np.random.Generator, deadline: float) -> NewtonStep:
        xp, training = self._xp, self.data.training
        scores = self.scores[:, training.rows]
        objective, scale = self._objective, None
        if objective.needs_scale:
            scale = objective.residual_scale(self._backend, *self._residual_sample())
        g, h = xp.empty(scores.shape), xp.empty(scores.shape)

        def fill(rows: slice) -> None:
            self._fill_derivatives(scale, rows, scores[:, rows], g[:, rows], h[:, rows])

        for_blocks(self._backend, scores.shape[1], self._block_width, fill)
        known = {"deadline": deadline, "is_robust": objective.is_robust}
        return self._step_of(g, h, scale, number, rng, **known)

    def losses_after(self, update: Array, step: float) -> list[Array]:
        """This worker's share of the mean loss of each part of the rows."""
        return [self._loss_after(update, step, part) for part in self.data.parts]

    def way_to(self, scores: Array) -> Array:
        """The update that, at a step of one, replaces the model. It overwrites `scores`."""
        scores -= self.scores - self._base_score
        return scores

    def way_to_term(self, blended: Term) -> Term:
        """The term that goes with `way_to`."""
        own = self._term_weights
        return Sum((blended, *own), (1.0, *(-weight for weight in own.values())))

    def advance(self, update: Update, term: Term, step: float) -> None:
        self._move(update, step)
        for part, weight in simple_terms(term, step):
            self._term_weights[part] += weight

    def _move(self, update: Array, step: float) -> None:
        def add(rows: slice) -> None:
            block = self.scores[:, rows]
            block += step * update[:, rows]

        for_blocks(self._backend, update.shape[1], self._block_width, add)

    def _step_of(
        self, g: Array, h: Array, scale: Array, number: int, rng: np.random.Generator, **more: Any
    ) -> NewtonStep:
        (n_outputs, n_rows), own, n_own = g.shape, self.data.trained, self.data.n_trained
        n_drawn, rng = math.ceil(self._subsample * n_own), self._backend.comm.own_rng(rng)
        drawn = None if own is None else own[None]
        if n_drawn < n_own:
            places = draw_rows(self._xp, n_own, n_drawn, n_outputs, rng)
            drawn = places if own is None else own[places]
        scores, afresh = self.scores[:, :n_rows], partial(self._derivatives_afresh, scale)
        return NewtonStep(g, h, drawn, scores, number, afresh, **more)

    def _residual_sample(self) -> tuple[Labels, Array]:
        rows = sampled_rows(self._xp, self.data.n_trained, self._backend.comm)
        rows = rows if self.data.trained is None else self.data.trained[rows]
        return self.data.training.labels[rows], self.scores[:, rows]

    def _fill_derivatives(
        self, scale: Array, rows: Array | slice, f: Array, g: Array, h: Array
    ) -> None:
        labels = self.data.training.labels[rows]
        self._objective.fill_derivatives(self._backend, labels, f, scale, g, h)
        labels.weigh(g)
        labels.weigh(h)

    def _derivatives_afresh(self, scale: Array, rows: Array, scores: Array) -> tuple[Array, Array]:
        g, h = self._xp.empty(scores.shape), self._xp.empty(scores.shape)
        self._fill_derivatives(scale, rows, scores + self._base_score, g, h)
        return g, h

    def _loss_after(self, update: Array, step: float, part: Part) -> Array:
        scores, update = self.scores[:, part.rows], update[:, part.rows]

        def total(rows: slice) -> Array:
            labels = part.labels[rows]
            with np.errstate(over="ignore", invalid="ignore"):  # the loop checks the result
                losses = self._objective.losses(
                    self._backend, labels, scores[:, rows], update[:, rows], step
                )
                labels.weigh(losses)
                return losses.sum()

        return sum_blocks(self._backend, len(part.labels), self._block_width, total) / part.size


class _Trial(NamedTuple):
    update: Update
    step: float
    end: RoundEnd


class FusedMember(Member):
    """The pass that judges a step also takes it, and finds the next round's derivatives.

    Most rounds try one step and keep it, and so read the rows once.
    """

    def __init__(self, data: DataView, objective: Objective, config: TrainConfig) -> None:
        super().__init__(data, objective, config)
        fused, kind = data.backend.fused, objective.kind
        assert fused
        assert kind is not None
        loss = kind, self._objective.curvature_floor, self._base_score.ravel()
        self._parts = [
            KernelLoss(*loss, p.rows, p.labels.y, _as_floats(p.labels.weights), p.size)
            for p in data.parts
        ]
        self._end_round = partial(fused.end_round, self._parts)
        self._trial: _Trial | None = None  # the step last judged
        self._reached: RoundEnd | None = None  # where the step last taken has led

    def newton_step(self, number: int, rng: np.random.Generator, deadline: float) -> NewtonStep:
        end, self._trial, self._reached = self._reached, None, None
        end = end or self._end_round(self.scores, self.scores, 0.0)
        known = {"deadline": deadline, "loss": self._parts[0], "largest": end.largest}
        return self._step_of(end.g, end.h, None, number, rng, **known)

    def losses_after(self, update: Update, step: float) -> list[Array]:
        self._trial = None  # its memory serves the next
        self._trial = _Trial(update, step, self._end_round(self.scores, update, step))
        return self._trial.end.losses

    def _move(self, update: Update, step: float) -> None:
        if not (self._trial and self._trial.update is update and self._trial.step == step):
            self.losses_after(update, step)
        assert self._trial
        self.scores, self._reached = self._trial.end.scores, self._trial.end
        self._trial = None


def _as_floats(weights: Array | None) -> Array | None:
    return None if weights is None else weights.astype(np.float64, copy=False)


def new_member(data: DataView, objective: Objective, config: TrainConfig) -> Member:
    is_fused = data.backend.fused and objective.kind is not None
    return (FusedMember if is_fused else Member)(data, objective, config)
