"""Rounds that all members run with no wait, to be looked at together."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from gpuboost.backend import Backend
from gpuboost.engine.grading import Grader
from gpuboost.engine.member import Member
from gpuboost.engine.members import Members
from gpuboost.learners.planned import Plan, PlannedFitter
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Term


class Run:
    """One member's part of a stretch."""

    def __init__(self, member: Member, first: int, indices: list[int], keeps_trail: bool) -> None:
        self._member, self._indices = member, indices
        self._rounds: list[tuple[Plan, Sequence[HostArray]]] = []
        self.trail: list[Array] = []  # its scores before each round, or only before the first
        for number, index in enumerate(indices, first):
            self.trail.append(member.scores.copy() if keeps_trail or number == first else None)
            self._rounds.append(member.run_round(index, number))

    def losses(self) -> HostArray:
        return np.array([arrays[-1] for _, arrays in self._rounds])

    def terms(self) -> list[Term]:
        """Rounds of one kind are read together, which takes little longer than reading one."""
        kinds: dict[tuple[int, Hashable], list[int]] = defaultdict(list)
        for place, (index, (plan, _)) in enumerate(zip(self._indices, self._rounds, strict=True)):
            kinds[index, plan.shape].append(place)
        terms: dict[int, Term] = {}
        for (index, _), places in kinds.items():
            fitter, own = self._member.fitters[index], [self._rounds[place] for place in places]
            assert isinstance(fitter, PlannedFitter)
            read = fitter.read([plan for plan, _ in own], [arrays[:-1] for _, arrays in own])
            terms.update(
                zip(places, (self._member.in_table(index, own) for own in read), strict=True)
            )
        return [terms[place] for place in range(len(terms))]


class Stretch:
    """From round `first` on, one for each of the planned learners at the `indices`."""

    def __init__(
        self,
        backend: Backend,
        members: Members,
        first: int,
        indices: list[int],
        graders: list[Grader],
        *,
        keeps_trail: bool,
    ) -> None:
        self._members = members
        self._runs = [
            Run(member, first, indices, keeps_trail or bool(graders)) for member in members
        ]
        self.for_graders = [
            backend.to_host_later([each.send(own) for each in graders]) if graders else []
            for own in self.scores()
        ]
        backend.wait()
        self.losses = members.pool(np.hstack([run.losses() for run in self._runs]))

    def undo(self) -> None:
        for member, run in zip(self._members, self._runs, strict=True):
            member.set_scores(run.trail[0])

    def terms(self) -> list[tuple[Term, ...]]:
        """By round and member."""
        return [*zip(*(run.terms() for run in self._runs), strict=True)]

    def scores(self) -> list[tuple[Array, ...]]:
        """After each round and by member. Without a trail, all but the last are None."""
        pairs = zip(self._members, self._runs, strict=True)
        return [*zip(*([*run.trail[1:], member.scores] for member, run in pairs), strict=True)]
