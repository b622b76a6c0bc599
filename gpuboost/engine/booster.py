"""One round of boosting."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product
from operator import iadd
from typing import NamedTuple

import numpy as np

from gpuboost.data.bags import Bag
from gpuboost.data.dataset import Examples
from gpuboost.data.labels import Labels, join_labels
from gpuboost.data.view import DataView, Part
from gpuboost.engine.config import TrainConfig
from gpuboost.engine.data import TrainData
from gpuboost.engine.member import Member, new_member
from gpuboost.inference.scores import raw_scores
from gpuboost.learners.base import Proposal
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.terms import Sum, Term
from gpuboost.objectives import Objective

LINE_SEARCH_FACTORS = (0.25, 0.5, 1.0, 1.5, 2.0)

# The shares of the model so far that a blended learner may take over.
BLEND_SHARES = [tenths / 10 for tenths in range(1, 11)]

# Bounds on each row's own step do not bind a learner that extrapolates, to an outlier or to rows
# that were not drawn. So a step is unsafe if it leaves the training loss above its lowest by more
# than this share of what there was to gain at the start.
LARGEST_SETBACK = 0.05

# The shares of an unsafe step that are tried in its place.
BACKTRACKING = [0.25**count for count in range(1, 9)]

TRAINING, VALIDATION = 0, 1


@dataclass(frozen=True)
class Round:
    """What a round did, and the members' mean losses after it. Users' callbacks get these names."""

    iteration: int
    learner_index: int
    learner_weight: float
    training_loss: float
    validation_loss: float | None = None


class _Mark(NamedTuple):
    n_rounds: int
    model_scores: Array
    held_out: list[Array]  # each member's scores on its validation rows
    losses: HostArray


class Booster:
    """Improves the members of a model in step: in a round, each fits the same learner.

    So every choice rests on the validation rows of all members together.
    """

    def __init__(self, data: TrainData, config: TrainConfig) -> None:
        backend, objective = data.backend, data.objective
        self._start = Ensemble(data.schema, objective.base_score, (), (), objective.link)
        if config.checkpoint:
            self._start = replace(config.checkpoint.model.unshifted(), schema=data.schema)
            objective = replace(objective, base_score=self._start.base_score)
        self._terms, self._steps = [*self._start.terms], [*self._start.steps]

        self.backend, self._config = backend, config
        self.deadline = data.started + (config.time_limit or math.inf)  # on `time.monotonic`
        # Only validation rows can tell what share a blended learner deserves.
        is_usable = [data.has_validation or not each.is_blended for each in config.pool]
        self._selection = config.selection(config.pool, config.chances * is_usable)
        self._data, dataset = data, data.upload(config.max_bins)
        self._shares = [bag.share for bag in data.bags]
        self._members = [
            new_member(DataView(dataset, bag), _start(objective, bag), config) for bag in data.bags
        ]
        self._pooling = _pooling(self._members)
        self._mark: _Mark | None = None
        self._losses = self._measure()
        self._setback = LARGEST_SETBACK * abs(self._losses[TRAINING] - objective.least_loss)
        self._ceiling = self._losses[TRAINING] + self._setback
        if self._terms:
            self._take_over(self._start)

    @property
    def n_rounds(self) -> int:
        return len(self._terms)

    @property
    def model(self) -> Ensemble:
        """Of the rounds so far."""
        return replace(self._start, terms=tuple(self._terms), steps=tuple(self._steps))

    def _take_over(self, model: Ensemble) -> None:
        """Go on from a model that has the objective's base score."""
        for member in self._members:
            member.scores = raw_scores(self.backend, model, member.data.matrix[:])
        self._losses = self._measure()
        self._ceiling = self._losses[TRAINING] + self._setback

    def mark(self) -> None:
        """Remember the scores, in case the later rounds are dropped."""
        self._mark = None  # its memory serves the next
        held_out = [member.scores[:, part.rows].copy() for member, part in self._validated]
        self._mark = _Mark(self.n_rounds, self.model_scores(), held_out, self._losses)

    def rewind(self, n_rounds: int) -> None:
        """End with so many rounds: those of the last mark, or else of an earlier fit."""
        del self._terms[n_rounds:], self._steps[n_rounds:]
        if self._mark is None:
            self._take_over(self.model)
            return
        # All that is still asked of a member is its held-out scores. Elsewhere the model's serve.
        for member in self._members:
            member.scores = self._mark.model_scores.copy()
        for (member, part), scores in zip(self._validated, self._mark.held_out, strict=True):
            member.scores[:, part.rows] = scores
        self._losses = self._mark.losses if self.n_members == 1 else self._measure()

    def shift(self, shift: HostArray) -> bool:
        """End with a constant added to all scores, unless it is a fall that is unsafe.

        A rise may cost the training rows much, but only what overfitting had gained on them.
        """
        column, xp = self.backend.to_device(shift[:, None]), self.backend.xp
        update = column + xp.zeros(self._members[0].scores.shape)
        after = self._losses_after([update] * self.n_members, 1.0)
        if shift.max() < 0 and after[TRAINING] > self._losses[TRAINING] + self._setback:
            return False
        for member in self._members:
            member.scores = update + member.scores
        self._losses = after
        return True

    def model_scores(self) -> Array:
        """A copy of the model's own scores, on all rows that the members share."""
        if self._mark and self._mark.n_rounds == self.n_rounds:
            return self._mark.model_scores.copy()
        pairs = zip(self._shares, self._members, strict=True)
        return reduce(iadd, (share * member.scores for share, member in pairs if share))

    @property
    def n_members(self) -> int:
        return len(self._members)

    @property
    def losses(self) -> list[float]:
        """The training loss, and any validation loss."""
        return [*map(float, self._losses)]

    @cached_property
    def labels(self) -> list[Labels]:
        """Those that go with the training scores, and with any validation scores."""
        table = self._data.pieces[0].labels
        training = join_labels([bag.training_labels(table) for bag in self._data.bags])
        held_out = [own.labels for own in self.held_out()]
        return [training, join_labels(held_out)] if held_out else [training]

    def held_out(self) -> list[Examples]:
        """The validation rows of each member that has some."""
        table, *eval_set = self._data.pieces
        return [
            Examples(
                member.data.matrix[part.rows],
                eval_set[0].labels if eval_set else bag.held_out_labels(table.labels),
                bag.held_out,
            )
            for member, bag in zip(self._members, self._data.bags, strict=True)
            for part in member.data.parts[VALIDATION:]
        ]

    def scores(self, part: int) -> Array:
        """A copy of the training or validation scores of all members, side by side: (K, rows)."""
        if part == TRAINING:
            own = [member.scores[:, member.data.training_rows] for member in self._members]
        else:
            own = [member.scores[:, held_out.rows] for member, held_out in self._validated]
        return self.backend.xp.concatenate(own, axis=1)

    @property
    def _validated(self) -> list[tuple[Member, Part]]:
        return [(each, part) for each in self._members for part in each.data.parts[VALIDATION:]]

    def boost_round(self) -> Round:
        """Add a round. Its random numbers depend only on the seed and on its number."""
        config, number = self._config, self.n_rounds
        rng = np.random.default_rng([config.seed, number])
        candidates = self._selection.candidates(number, rng)
        by_member = [
            self._propose(place, candidates, number, rng) for place in range(len(self._members))
        ]
        proposals = list(zip(*by_member, strict=True))
        is_blended = config.pool[candidates[0]].is_blended
        factors = LINE_SEARCH_FACTORS if config.line_search else (1.0,)
        steps = BLEND_SHARES if is_blended else [config.learning_rate * f for f in factors]
        losses, arrays = self._judge(proposals, steps)

        judged = losses[:, :, VALIDATION if is_blended else TRAINING]
        best, place = divmod(int(np.fmin(judged, np.inf).argmin()), len(steps))  # NaN comes last
        step, after = steps[place], losses[best, place]
        if is_blended and not self._is_gain(after):
            step, after = 0.0, self._losses
        elif not is_blended and not self._is_safe(after, number):
            step, after = self._backtrack(proposals[best], step)

        terms = []
        for member, proposal, own in zip(self._members, proposals[best], arrays[best], strict=True):
            term = proposal.read(*own)
            terms.append(member.way_to_term(term) if is_blended else term)
            if step:
                member.advance(proposal.scores, terms[-1], step)
        before, self._losses = self._losses, after
        self._selection.record(candidates[best], number, before[-1], self._losses[-1])
        ceiling = self._losses[TRAINING] + self._setback
        self._ceiling = ceiling if is_blended else min(self._ceiling, ceiling)
        self._terms.append(self._average(terms))
        self._steps.append(step)
        return Round(number, candidates[best], step, *self.losses)

    def _propose(
        self, place: int, candidates: list[int], number: int, rng: np.random.Generator
    ) -> list[Proposal]:
        """A member's proposal from each candidate."""
        member, config = self._members[place], self._config
        newton_step = member.newton_step(number, rng, self.deadline)

        def propose(index: int) -> Proposal:
            own_rng = np.random.default_rng([config.seed, number, 1 + index, place])
            proposal = member.fitters[index](newton_step, own_rng)
            if config.pool[index].is_blended:
                return replace(proposal, scores=member.way_to(proposal.scores))
            return proposal

        return list(self.backend.map(propose, candidates, config.candidate_threads))

    def _judge(
        self, proposals: list[tuple[Proposal, ...]], steps: list[float]
    ) -> tuple[HostArray, list[list[list[HostArray]]]]:
        """The round's one wait.

        Returns losses by candidate, step and part, and the terms' arrays by candidate and member.
        """
        losses = [
            loss
            for of_candidate, step in product(proposals, steps)
            for member, proposal in zip(self._members, of_candidate, strict=True)
            for loss in member.losses_after(proposal.scores, step)
        ]
        arrays = [
            array for of_candidate in proposals for each in of_candidate for array in each.arrays
        ]
        fetched = iter(self.backend.to_host([*losses, *arrays]))
        table = np.reshape([next(fetched) for _ in losses], (len(proposals), len(steps), -1))
        return self._pool(table), [
            [[next(fetched) for _ in each.arrays] for each in of_candidate]
            for of_candidate in proposals
        ]

    def _backtrack(self, proposals: tuple[Proposal, ...], unsafe: float) -> tuple[float, HostArray]:
        """A shorter step that gains, or else zero, and the losses after it.

        With no step at all, a learner that draws nothing would make the same proposal for ever.
        """
        for share in BACKTRACKING:
            after = self._losses_after([each.scores for each in proposals], share * unsafe)
            if after[TRAINING] < self._losses[TRAINING]:
                return share * unsafe, after
        return 0.0, self._losses

    def _measure(self) -> HostArray:
        return self._losses_after([each.scores for each in self._members], 0.0)

    def _losses_after(self, updates: list[Array], step: float) -> HostArray:
        pairs = zip(self._members, updates, strict=True)
        losses = [loss for member, update in pairs for loss in member.losses_after(update, step)]
        return self._pool(np.array(self.backend.to_host(losses)))

    def _pool(self, losses: HostArray) -> HostArray:
        """Sum over all workers, and go from members' parts (the last axis) to the two losses."""
        losses = self.backend.comm.sum(losses)
        pooled = [(losses[..., own] * shares).sum(axis=-1) for own, shares in self._pooling]
        return np.stack(pooled, axis=-1)

    def _is_gain(self, losses: HostArray) -> bool:
        return bool(np.isfinite(losses).all() and losses[VALIDATION] < self._losses[VALIDATION])

    def _is_safe(self, losses: HostArray, number: int) -> bool:
        if not np.isfinite(losses).all():
            raise FloatingPointError(
                f"The loss is not finite after round {number + 1}. Lower learning_rate if it is "
                "above 1, and look for values near the limits of floating point in y and X."
            )
        return bool(self._config.learning_rate > 1 or losses[TRAINING] <= self._ceiling)

    def _average(self, terms: list[Term]) -> Term:
        counted = {term: share for term, share in zip(terms, self._shares, strict=True) if share}
        return Sum((*counted,), (*counted.values(),)) if len(counted) > 1 else next(iter(counted))


def _start(objective: Objective, bag: Bag) -> Objective:
    return objective if bag.base_score is None else replace(objective, base_score=bag.base_score)


def _pooling(members: list[Member]) -> list[tuple[HostArray, HostArray]]:
    """For training and any validation: which of all members' parts, and their shares of rows."""
    kinds = np.array([kind for member in members for kind in range(len(member.data.parts))])
    sizes = np.array([part.size for member in members for part in member.data.parts])
    return [(kinds == k, sizes[kinds == k] / sizes[kinds == k].sum()) for k in np.unique(kinds)]
