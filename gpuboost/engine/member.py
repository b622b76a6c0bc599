"""One model of a bag: its rows, its raw scores, and what a step would do to its loss."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from gpuboost.backend import (
    Derivatives,
    KernelLoss,
    Move,
    Update,
    for_blocks,
    sum_blocks,
    upload_draws,
)
from gpuboost.data.labels import Labels
from gpuboost.data.view import DataView, Part
from gpuboost.engine.config import TrainConfig
from gpuboost.engine.shortlists import Shortlists
from gpuboost.engine.streams import Stream
from gpuboost.inference.scores import constant_scores
from gpuboost.learners.base import Proposal
from gpuboost.learners.planned import Plan, PlannedFitter
from gpuboost.learners.step import NewtonStep, PastRound, draw_rows
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.columns import Renumbering
from gpuboost.model.terms import SimpleTerm, Sum, Term, simple_terms
from gpuboost.objectives import Objective
from gpuboost.objectives.base import LOSS_CELLS
from gpuboost.objectives.coupled import CoupledObjective
from gpuboost.objectives.scale import sampled_rows


@dataclass
class Workspace:
    """What members share. One array of derivatives serves all, since they take turns."""

    derivatives: Derivatives
    owner: int | None = None  # the place of the member at whose scores they were taken
    past: list[PastRound] = field(default_factory=list)  # the model's rounds


class Member:
    """Members share nothing that they learn, or each would see its held-out rows through others.

    Its scores stay in one array for the whole fit, where recorded rounds find them.
    """

    # Rounds that it may run before any is checked. Array code may not survive an unsafe step.
    most_unchecked: float = 1

    def __init__(
        self,
        data: DataView,
        objective: Objective,
        config: TrainConfig,
        place: int,
        workspace: Workspace,
        shortlists: Shortlists | None = None,
    ) -> None:
        self.data, self._objective = data, objective.at_rate(config.learning_rate)
        self._config, self._place, self._workspace = config, place, workspace
        self._backend, self._xp = data.backend, data.backend.xp
        self.scores = constant_scores(data.backend, objective.base_score, len(data.matrix))
        self.add_offset(self.scores)
        self._base_score = data.backend.to_device(objective.base_score[:, None])
        self._block_width = LOSS_CELLS * len(self.scores)
        self._training_scores = self.scores[:, data.training.rows]
        self._steps: list[tuple[Term, float]] = []
        self._drawn: Array = None if data.trained is None else data.trained[None]
        self._n_drawn = math.ceil(config.subsample * data.n_trained)
        if self._n_drawn < data.n_trained:
            self._drawn = self._xp.empty((len(self.scores), self._n_drawn), np.uint32)
        usable = config.chances.nonzero()[0].tolist()
        self.fitters = {index: config.pool[index].start(data) for index in usable}
        self._shortlists, self._renumberings = shortlists, dict[int, Renumbering]()
        self._streams = {
            index: Stream(config.seed, 1 + place, 1 + index) for index in [-1, *usable]
        }

    def propose(self, indices: list[int], number: int, deadline: float) -> list[Proposal]:
        """From each of these learners."""
        step = replace(self._newton_step(number), deadline=deadline)
        self._renew_columns(step)

        def propose(index: int) -> Proposal:
            proposal = self.fitters[index](step, self._streams[index].at(number))
            if self._config.pool[index].is_blended:
                # The update that, at a step of one, replaces the model.
                proposal.scores[...] -= self.learned()
            return replace(proposal, read=lambda *own: self.in_table(index, proposal.read(*own)))

        return list(self._backend.map(propose, indices, self._config.candidate_threads))

    def run_round(self, index: int, number: int) -> tuple[Plan, Sequence[HostArray]]:
        """Take a planned learner's step unseen. A wait brings its arrays, and last the losses."""
        self._renew_columns(step := self._newton_step(number))
        fitter, backend = self.fitters[index], self._backend
        assert isinstance(fitter, PlannedFitter)
        plan = fitter.plan(step, self._streams[index].at(number))
        if not plan.is_recordable:
            update, arrays = self._round(
                fitter, step, plan.shape, *upload_draws(backend, plan.draws)
            )
            return plan, self._end(update, backend.to_host_later(arrays))
        recordings = fitter.recordings_for(plan.shape)
        if (recording := recordings.get(plan.shape)) is None:
            work = partial(self._round, fitter, step, plan.shape)
            recording = recordings[plan.shape] = backend.record(work, plan.draws)
        return plan, self._end(*recording.replay(plan.draws))

    def in_table(self, index: int, term: Term) -> Term:
        """A learner's term, for the table's own columns."""
        return self._renumberings[index](term) if self._renumberings else term

    def losses_after(self, update: Update, step: float) -> Array:
        """This worker's share of the mean loss of each part of the rows."""
        return self._xp.stack([self._loss_after(update, step, part) for part in self.data.parts])

    def move(self, update: Update, step: float) -> None:
        def add(rows: slice) -> None:
            block = self.scores[:, rows]
            block += step * update[:, rows]  # type: ignore[index]

        for_blocks(self._backend, self.scores.shape[1], self._block_width, add)

    def add_offset(self, scores: Array, sign: int = 1) -> None:
        for part in self.data.parts:
            if part.labels.offset is not None and isinstance(part.rows, slice):
                own = scores[:, part.rows]
                own += sign * part.labels.offset.T

    def learned(self) -> Array:
        """What the rounds have added to its scores."""
        self.add_offset(learned := self.scores - self._base_score, -1)
        return learned

    def set_scores(self, scores: Array) -> None:
        self.scores[...], self._workspace.owner = scores, None

    def add_term(self, term: Term, step: float) -> None:
        """One by which it has moved."""
        self._steps.append((term, step))

    def way_to_term(self, blended: Term) -> Term:
        """The term that goes with a blended learner's update."""
        own: dict[SimpleTerm, float] = defaultdict(float)
        for term, step in self._steps:
            for part, weight in simple_terms(term, step) if step else ():
                own[part] -= weight
        return Sum((blended, *own), (1.0, *own.values()))

    def _renew_columns(self, step: NewtonStep) -> None:
        """A blended learner keeps its first, since it learns the target and not what is left."""
        if not (self._shortlists and self._shortlists.is_due(step.number)):
            return
        pool, terms = self._config.pool, [term for term, _ in self._steps]
        for is_lasting in (False,) if self._renumberings else (False, True):
            if not (own := [i for i in self.fitters if pool[i].is_blended == is_lasting]):
                continue
            for index in own:  # the old columns go before the new ones come
                self.fitters[index] = pool[index].start(self.data)
            view, renumbering = self._shortlists.renew(step, terms, is_lasting=is_lasting)
            for index in own:
                self.fitters[index] = pool[index].start(view)
                self._renumberings[index] = renumbering

    def _round(
        self, fitter: PlannedFitter, step: NewtonStep, shape: Any, *draws: Array
    ) -> tuple[Update, Sequence[Array]]:
        """As much of a round as can be recorded."""
        return fitter.fit(step, shape, *draws)

    def _end(self, update: Update, arrays: Sequence[HostArray]) -> Sequence[HostArray]:
        """The rest of it."""
        losses = self.losses_after(update, self._config.learning_rate)
        self.move(update, self._config.learning_rate)
        return [*arrays, *self._backend.to_host_later([losses])]

    def _newton_step(self, number: int) -> NewtonStep:
        scores, objective, scale = self._training_scores, self._objective, None
        if objective.needs_scale:
            scale = objective.residual_scale(self._backend, *self._residual_sample())
        g, h, _ = self._workspace.derivatives

        def fill(rows: slice) -> None:
            self._fill_derivatives(scale, rows, scores[:, rows], g[:, rows], h[:, rows])

        for_blocks(self._backend, scores.shape[1], self._block_width, fill)
        return self._step_of(
            scale, number, is_robust=objective.is_robust, is_logarithm=objective.link == "log"
        )

    def _step_of(self, scale: Array, number: int, **more: Any) -> NewtonStep:
        own, n_own = self.data.trained, self.data.n_trained
        if self._n_drawn < n_own:
            rng = self._backend.comm.own_rng(self._streams[-1].at(number))
            places = draw_rows(self._xp, n_own, self._n_drawn, len(self.scores), rng)
            self._drawn[...] = places if own is None else own[places]
        (g, h, _), afresh = self._workspace.derivatives, partial(self._derivatives_afresh, scale)
        more |= {"number": number, "afresh": afresh, "past": self._workspace.past}
        rate = self._config.learning_rate
        return NewtonStep(g, h, self._drawn, self._training_scores, rate=rate, **more)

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
        self._fill_derivatives(scale, rows, scores + self._starts(rows), g, h)
        return g, h

    def _starts(self, rows: Array) -> Array:
        offset = self.data.training.labels.offset
        return self._base_score if offset is None else self._base_score + offset[rows].T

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


class FusedMember(Member):
    """For a loss that the kernels know. The pass that takes a step finds the next derivatives."""

    most_unchecked = math.inf

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        assert self._objective.kind is not None
        loss = self._objective.kind, self._objective.curvature_floor, self._base_score.ravel()
        n_targets = math.prod(self.data.training.labels.y.shape[1:])
        self._parts = [
            KernelLoss(*loss, part.rows, part.labels.y, part.labels.weights, part.size * n_targets)
            for part in self.data.parts
        ]

    def losses_after(self, update: Update, step: float) -> Array:
        after = self._xp.empty(self.scores.shape)
        return self._backend.end_round(self._parts, Move(self.scores, after, update, step), None)

    def move(self, update: Update, step: float) -> None:
        self._take_step(self._parts, update, step)

    def _take_step(self, parts: list[KernelLoss], update: Update, step: float) -> Array:
        self._workspace.owner, move = self._place, Move(self.scores, self.scores, update, step)
        return self._backend.end_round(parts, move, self._workspace.derivatives)

    def _round(
        self, fitter: PlannedFitter, step: NewtonStep, shape: Any, *draws: Array
    ) -> tuple[Update, Sequence[Array]]:
        update, arrays = fitter.fit(step, shape, *draws)
        return None, [*arrays, self._take_step(self._parts, update, self._config.learning_rate)]

    def _end(self, update: Update, arrays: Sequence[HostArray]) -> Sequence[HostArray]:
        return arrays

    def _newton_step(self, number: int) -> NewtonStep:
        if self._workspace.owner != self._place:
            self._take_step(self._parts[:1], self.scores, 0.0)
        largest = self._workspace.derivatives.largest
        return self._step_of(None, number, loss=self._parts[0], largest=largest)


class CoupledMember(Member):
    """For a loss that takes all rows of a part at once."""

    most_unchecked = math.inf

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        objective = self._objective
        assert isinstance(objective, CoupledObjective)
        self._couplings = [objective.couple(self._backend, own) for own in self.data.host_labels()]

    def losses_after(self, update: Array, step: float) -> Array:
        after, pairs = (
            self.scores[0] + step * update[0],
            zip(self._couplings, self.data.parts, strict=True),
        )
        return self._xp.stack([own.mean_loss(after[part.rows]) for own, part in pairs])

    def _newton_step(self, number: int) -> NewtonStep:
        g, h, _ = self._workspace.derivatives
        self._couplings[0].fill_derivatives(self._training_scores[0], g[0], h[0])
        return self._step_of(None, number)

    def _derivatives_afresh(self, scale: Array, rows: Array, scores: Array) -> tuple[Array, Array]:
        g, h = self._couplings[0].derivatives_of(rows, (scores + self._starts(rows))[0])
        return g[None], h[None]


def member_type(objective: Objective) -> type[Member]:
    if isinstance(objective, CoupledObjective):
        return CoupledMember
    return Member if objective.kind is None else FusedMember
