"""One round of boosting."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from gpuboost.engine.config import TrainConfig
from gpuboost.engine.data import TrainData
from gpuboost.engine.grading import Grader
from gpuboost.engine.members import TRAINING, VALIDATION, Members, Summary
from gpuboost.engine.resuming import continued, past_rounds
from gpuboost.engine.stretch import Stretch
from gpuboost.learners.base import Proposal
from gpuboost.learners.planned import LOOK_ROUNDS, PlannedFitter, last_look
from gpuboost.learners.step import PastRound
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.terms import Term

LINE_SEARCH_FACTORS = (0.25, 0.5, 1.0, 1.5, 2.0)

# The shares of the model so far that a blended learner may take over.
BLEND_SHARES = [tenths / 10 for tenths in range(1, 11)]

# Bounds on each row's own step do not bind a learner that extrapolates, to an outlier or to rows
# that were not drawn. So a step is unsafe if it leaves the training loss above its lowest by more
# than this share of what there was to gain at the start.
LARGEST_SETBACK = 0.05

# The shares of an unsafe step that are tried in its place.
BACKTRACKING = [0.25**count for count in range(1, 9)]


@dataclass(frozen=True)
class Round:
    """What a round did, and the members' mean losses after it. Users' callbacks get these names."""

    iteration: int
    learner_index: int
    learner_weight: float
    training_loss: float
    validation_loss: float | None = None
    validation_score: float | None = None


class _Outcome(NamedTuple):
    """Of a round that the members have taken."""

    learner_index: int
    step: float
    losses: list[float]
    terms: Sequence[Term]  # this and the next by member
    scores: Sequence[Array]
    for_graders: Sequence[HostArray]


class _Mark(NamedTuple):
    n_rounds: int
    losses: list[float]
    scores: Sequence[Array] | Summary  # the members' own, until they move on


class Booster:
    """Improves the members of a model in step: in a round, each fits the same learner.

    So every choice rests on the validation rows of all members together.
    """

    def __init__(self, data: TrainData, config: TrainConfig) -> None:
        backend, objective = data.backend, data.objective
        self._start = data.blank_model()
        if config.checkpoint:
            self._start = continued(config.checkpoint.model, self._start)
        objective = replace(objective, base_score=self._start.base_score)
        self._terms, self._steps = [*self._start.terms], [*self._start.steps]

        self.backend, self._config = backend, config
        self.deadline = data.started + (config.time_limit or math.inf)  # on `time.monotonic`
        # Only validation rows that no round has seen can tell what a blended learner deserves.
        may_blend = data.has_validation and not (config.checkpoint or data.interactions)
        job = data.pieces[0].labels, len(objective.base_score), objective.kind
        is_usable = [not own.is_blended or (may_blend and own.suits(*job)) for own in config.pool]
        self._selection = config.selection(config.pool, config.chances * is_usable, config.seed)
        self.members = members = Members(data, objective, config)
        if config.checkpoint:
            members.past += past_rounds(config.checkpoint)
        first = next(iter(members))
        planned = {i for i, fitter in first.fitters.items() if isinstance(fitter, PlannedFitter)}
        self._planned = set() if config.line_search else planned
        # A stretch may keep the scores of all its rounds, in as much room as histograms get.
        n_bytes = backend.comm.all_reduce(len(members) * first.scores.nbytes, max)
        self._longest = max(1, min(first.most_unchecked, backend.histogram_bytes // n_bytes))
        self._ahead: deque[_Outcome] = deque()
        self._judged_until = 0  # rounds are judged one by one after a stretch with an unsafe step
        self._scores: Sequence[Array] = [member.scores for member in members]
        self._mark: _Mark | None = None

        self.losses: list[float] = members.measure().tolist()  # training, and any validation
        self._setback = LARGEST_SETBACK * abs(self.losses[TRAINING] - objective.least_loss)
        if self._terms:
            self._take_over(self._start)
        self._ceiling = self.losses[TRAINING] + self._setback
        parts = range(VALIDATION, len(self.losses))
        scoring = config.scoring
        self._graders = [Grader(scoring, data, members, k, self._start) for k in parts if scoring]
        self.grades = self._grade(self._fetch_for_graders() if self._terms else ())

    @property
    def n_rounds(self) -> int:
        return len(self._terms)

    @property
    def model(self) -> Ensemble:
        """Of the rounds so far."""
        return replace(self._start, terms=tuple(self._terms), steps=tuple(self._steps))

    def boost_round(self, most_ahead: int = 1) -> Round:
        """Add a round. It depends only on the seed, on its number and on the rounds before.

        The members may run `most_ahead` rounds with one wait, if that many are sure to be wanted.
        """
        if not self._ahead:
            self._summarise_mark()
            self._ahead.extend(self._run_stretch(most_ahead) or [self._run_judged()])
        number, before = len(self._terms), self.losses
        index, step, self.losses, terms, self._scores, fetched = self._ahead.popleft()
        self.grades = self._grade(fetched)
        for member, term in zip(self.members, terms, strict=True):
            member.add_term(term, step)
        judged = min(VALIDATION, len(before) - 1)
        self._selection.record(index, number, before[judged], self.losses[judged])
        ceiling = self.losses[TRAINING] + self._setback
        is_blended = self._config.pool[index].is_blended
        self._ceiling = ceiling if is_blended else min(self._ceiling, ceiling)
        self._terms.append(self.members.average(terms))
        self._steps.append(step)
        fall = before[TRAINING] - self.losses[TRAINING]
        self.members.past.append(PastRound(self._terms[-1], step, fall))
        return Round(number, index, step, *self.losses[: VALIDATION + 1], *self.grades[:1])

    def _run_stretch(self, most: int) -> list[_Outcome]:
        """The coming rounds that leave nothing to choose, unless one proves unsafe."""
        first, rate, indices = self.n_rounds, self._config.learning_rate, []
        stop = int(min(first + most, first + self._longest, last_look(first) + LOOK_ROUNDS))
        for number in range(first, stop) if first >= self._judged_until else ():
            index, *others = self._selection.candidates(number)
            if others or index not in self._planned:
                break
            indices.append(index)
        if not indices:
            return []
        stretch = Stretch(
            self.backend,
            self.members,
            first,
            indices,
            self._graders,
            keeps_trail=bool(self._config.patience),
        )
        ceilings = np.append(self._ceiling, stretch.losses[:-1, TRAINING] + self._setback)
        if not self._is_safe(stretch.losses, np.minimum.accumulate(ceilings)):
            stretch.undo()
            self._judged_until = stop
            return []
        found = stretch.losses.tolist(), stretch.terms(), stretch.scores(), stretch.for_graders
        rounds = zip(indices, *found, strict=True)
        return [_Outcome(index, rate, losses, *own) for index, losses, *own in rounds]

    def _run_judged(self) -> _Outcome:
        """A round whose learner and step are chosen by the losses that they would bring."""
        config, number = self._config, self.n_rounds
        candidates = self._selection.candidates(number)
        by_member = [member.propose(candidates, number, self.deadline) for member in self.members]
        proposals = list(zip(*by_member, strict=True))
        is_blended = config.pool[candidates[0]].is_blended
        factors = LINE_SEARCH_FACTORS if config.line_search else (1.0,)
        steps = BLEND_SHARES if is_blended else [config.learning_rate * f for f in factors]
        losses, arrays = self._judge(proposals, steps)

        judged = losses[:, :, VALIDATION if is_blended else TRAINING]
        best, place = divmod(int(np.fmin(judged, np.inf).argmin()), len(steps))  # NaN comes last
        step, after = steps[place], losses[best, place]
        if is_blended and not self._is_gain(after):
            step, after = 0.0, np.array(self.losses)
        elif not is_blended and not self._is_safe(after, self._ceiling):
            _require_finite(after, number)
            step, after = self._backtrack(proposals[best], step)

        terms = []
        for member, proposal, own in zip(self.members, proposals[best], arrays[best], strict=True):
            term = proposal.read(*own)
            terms.append(member.way_to_term(term) if is_blended else term)
            if step:
                member.move(proposal.scores, step)
        scores = [member.scores for member in self.members]
        return _Outcome(
            candidates[best], step, after.tolist(), terms, scores, self._fetch_for_graders()
        )

    def _fetch_for_graders(self) -> list[HostArray]:
        scores = [member.scores for member in self.members]
        return self.backend.to_host([each.send(scores) for each in self._graders])

    def _grade(self, fetched: Sequence[HostArray]) -> list[float]:
        """One for each set of validation rows, if the fit has a `scoring`."""
        return [each.grade(own) for each, own in zip(self._graders, fetched, strict=False)]

    def _judge(
        self, proposals: list[tuple[Proposal, ...]], steps: list[float]
    ) -> tuple[HostArray, list[list[list[HostArray]]]]:
        """The round's one wait.

        Returns losses by candidate, step and part, and the terms' arrays by candidate and member.
        """
        losses = [
            member.losses_after(proposal.scores, step)
            for of_candidate, step in product(proposals, steps)
            for member, proposal in zip(self.members, of_candidate, strict=True)
        ]
        arrays = [
            array for of_candidate in proposals for each in of_candidate for array in each.arrays
        ]
        fetched = iter(self.backend.to_host([*losses, *arrays]))
        table = np.concatenate([next(fetched) for _ in losses])
        return self.members.pool(table.reshape(len(proposals), len(steps), -1)), [
            [[next(fetched) for _ in each.arrays] for each in of_candidate]
            for of_candidate in proposals
        ]

    def _backtrack(self, proposals: tuple[Proposal, ...], unsafe: float) -> tuple[float, HostArray]:
        """A shorter step that gains, or else zero, and the losses after it.

        With no step at all, a learner that draws nothing would make the same proposal for ever.
        """
        for share in BACKTRACKING:
            after = self.members.losses_after([each.scores for each in proposals], share * unsafe)
            if after[TRAINING] < self.losses[TRAINING]:
                return share * unsafe, after
        return 0.0, np.array(self.losses)

    def _is_gain(self, losses: HostArray) -> bool:
        return bool(np.isfinite(losses).all() and losses[VALIDATION] < self.losses[VALIDATION])

    def _is_safe(self, losses: HostArray, ceilings: HostArray | float) -> bool:
        """Of one round or of several."""
        is_low = self._config.learning_rate > 1 or (losses[..., TRAINING] <= ceilings).all()
        return bool(is_low and np.isfinite(losses).all())

    def mark(self) -> None:
        """Remember the scores, in case the later rounds are dropped."""
        self._mark = _Mark(self.n_rounds, self.losses, self._scores)

    def rewind(self, n_rounds: int) -> None:
        """End with so many rounds: those of the last mark, or else of an earlier fit."""
        del self._terms[n_rounds:], self._steps[n_rounds:]
        summary, mark = self._summarise_mark(), self._mark
        if summary is None or mark is None or mark.n_rounds != n_rounds:
            self._take_over(self.model)
            return
        self.members.go_back(summary)
        is_alone = len(self.members) == 1
        self.losses = mark.losses if is_alone else self.members.measure().tolist()

    def shift(self, shift: HostArray) -> bool:
        """End with a constant added to all scores, unless it is a fall that is unsafe.

        A rise may cost the training rows much, but only what overfitting had gained on them.
        """
        column, xp = self.backend.to_device(shift[:, None]), self.backend.xp
        update = column + xp.zeros(next(iter(self.members)).scores.shape)
        after = self.members.losses_after([update] * len(self.members), 1.0)
        if shift.max() < 0 and after[TRAINING] > self.losses[TRAINING] + self._setback:
            return False
        for member in self.members:
            member.set_scores(update + member.scores)
        self.losses, self.grades = after.tolist(), self._grade(self._fetch_for_graders())
        return True

    def model_scores(self) -> Array:
        """A copy of the model's own scores, on all rows that the members share."""
        if self._mark and self._mark.n_rounds == self.n_rounds and (kept := self._summarise_mark()):
            return kept.model_scores.copy()
        return self.members.summarise([member.scores for member in self.members]).model_scores

    def _summarise_mark(self) -> Summary | None:
        if self._mark is None:
            return None
        if not isinstance(scores := self._mark.scores, Summary):
            scores = self.members.summarise(scores)
            self._mark = self._mark._replace(scores=scores)
        return scores

    def _take_over(self, model: Ensemble) -> None:
        """Go on from a model that has the objective's base score."""
        self.members.take_over(model)
        self.losses = self.members.measure().tolist()


def _require_finite(losses: HostArray, number: int) -> None:
    if not np.isfinite(losses).all():
        raise FloatingPointError(
            f"The loss is not finite after round {number + 1}. Lower learning_rate if it is "
            "above 1, and look for values near the limits of floating point in y and X."
        )
