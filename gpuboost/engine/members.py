"""The members of a model together: their scores, their pooled losses, and the way back."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from gpuboost.backend import Derivatives, Update, collective_property
from gpuboost.data.bags import Bag
from gpuboost.data.dataset import Examples
from gpuboost.data.labels import Labels, join_labels
from gpuboost.data.sparse import stack_rows
from gpuboost.data.view import DataView, Part
from gpuboost.engine.config import TrainConfig
from gpuboost.engine.data import TrainData
from gpuboost.engine.member import Member, Workspace, member_type
from gpuboost.engine.shortlists import Shortlists
from gpuboost.inference.scores import raw_scores
from gpuboost.learners.levels import WithNewLevels
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.terms import Sum, Term
from gpuboost.objectives import Objective

TRAINING, VALIDATION = 0, 1


class Summary(NamedTuple):
    """All that is asked of the members' scores once the rounds are over."""

    model_scores: Array
    held_out: list[Array]  # each member's scores on its validation rows


class Members:
    def __init__(self, data: TrainData, objective: Objective, config: TrainConfig) -> None:
        self._data, self._backend, dataset = data, data.backend, data.upload(config.max_bins)
        self._shares = [bag.share for bag in data.bags]
        empty, shape = data.backend.xp.empty, (len(objective.base_score), len(dataset.labels[0]))
        largest = empty((1, 2)) if shape[0] == 1 else None
        workspace = Workspace(Derivatives(empty(shape), empty(shape), largest))
        self.past = workspace.past
        kind = member_type(objective)
        # The views come first, so that they share a wait.
        views = [DataView(dataset, bag, n_members=len(data.bags)) for bag in data.bags]
        self._downloads = dataset.downloads
        self._members = [
            kind(
                view,
                _start(objective, bag),
                config,
                place,
                workspace,
                Shortlists(data, config, bag, view, place) if data.is_sparse else None,
            )
            for place, (view, bag) in enumerate(zip(views, data.bags, strict=True))
        ]
        for member in self._members if data.new_codes else ():
            for index, fitter in member.fitters.items():
                member.fitters[index] = WithNewLevels(fitter, member.data, data.new_codes)
        self._pooling = _pooling(self._members)

    def __iter__(self) -> Iterator[Member]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def summarise(self, scores: Sequence[Array]) -> Summary:
        """From each member's `scores` after some round."""
        pairs = zip(self._shares, scores, strict=True)
        model_scores = reduce(iadd, (share * own for share, own in pairs if share))
        return Summary(model_scores, [own.copy() for own in self.on_part(scores, VALIDATION)])

    def on_part(self, scores: Sequence[Array], part: int) -> list[Array]:
        """Of each member's `scores`, those on a part of its validation rows, if it has one."""
        pairs = zip(self, scores, strict=True)
        return [own[:, at.rows] for each, own in pairs for at in each.data.parts[part : part + 1]]

    def go_back(self, summary: Summary) -> None:
        """Where a member's scores are no longer asked for, the model's serve."""
        for member in self:
            member.set_scores(summary.model_scores)
        for (member, part), scores in zip(self._validated, summary.held_out, strict=True):
            member.scores[:, part.rows] = scores

    @collective_property
    def labels(self) -> list[Labels]:
        """Those that go with the training scores, and with any validation scores."""
        table = self._data.pieces[0].labels
        training = join_labels([bag.training_labels(table) for bag in self._data.bags])
        held_out = [own.labels for own in self.held_out()]
        watched = [join_labels([own.labels] * len(self)) for own in self._data.watched]
        return [training, join_labels(held_out), *watched] if held_out else [training]

    def held_out(self) -> list[Examples]:
        """The validation rows of each member that has some."""
        table, *eval_set = self._data.pieces
        return [
            Examples(
                self._held_out_matrix(member, bag),
                eval_set[0].labels if eval_set else bag.held_out_labels(table.labels),
                bag.held_out,
            )
            for member, bag in zip(self._members, self._data.bags, strict=True)
            if len(member.data.parts) > VALIDATION
        ]

    def _held_out_matrix(self, member: Member, bag: Bag) -> Array:
        if not self._data.is_sparse:
            return member.data.matrix[member.data.parts[VALIDATION].rows]
        matrix = self._data.pieces[: VALIDATION + 1][-1].matrix
        return matrix if bag.held_out is None else matrix[bag.held_out]

    def take_over(self, model: Ensemble) -> None:
        """Give each member the scores of a model."""
        for member in self:
            matrix = member.data.matrix[:]
            if self._data.is_sparse:
                matrix = stack_rows(np, [own.matrix for own in self._data.pieces])
            member.add_offset(scores := raw_scores(self._backend, model, matrix))
            member.set_scores(scores)

    def scores(self, part: int) -> Array:
        """A copy of the training or validation scores of all members, side by side: (K, rows)."""
        if part == TRAINING:
            own = [member.scores[:, member.data.training_rows] for member in self._members]
        else:
            own = self.on_part([member.scores for member in self], part)
        return self._backend.xp.concatenate(own, axis=1)

    @property
    def _validated(self) -> list[tuple[Member, Part]]:
        return [(each, at) for each in self for at in each.data.parts[VALIDATION : VALIDATION + 1]]

    def losses_after(self, updates: Sequence[Update], step: float) -> HostArray:
        """The training loss and any validation loss, with a wait."""
        own = [
            member.losses_after(update, step) for member, update in zip(self, updates, strict=True)
        ]
        return self.pool(np.concatenate(self._downloads.later(own)()))

    def measure(self) -> HostArray:
        return self.losses_after([member.scores for member in self], 0.0)

    def pool(self, losses: HostArray) -> HostArray:
        """Sum over all workers, and pool members' parts (the last axis) into a loss for each."""
        losses = self._backend.comm.sum(losses)
        pooled = [
            (losses.take(own, axis=-1) * shares).sum(axis=-1) for own, shares in self._pooling
        ]
        return np.stack(pooled, axis=-1)

    def average(self, terms: Sequence[Term]) -> Term:
        counted = {term: share for term, share in zip(terms, self._shares, strict=True) if share}
        return Sum((*counted,), (*counted.values(),)) if len(counted) > 1 else next(iter(counted))


def _start(objective: Objective, bag: Bag) -> Objective:
    return objective if bag.base_score is None else replace(objective, base_score=bag.base_score)


def _pooling(members: list[Member]) -> list[tuple[HostArray, HostArray]]:
    """For training and any validation: which of all members' parts, and their shares of rows."""
    kinds = np.array([kind for member in members for kind in range(len(member.data.parts))])
    sizes = np.array([part.size for member in members for part in member.data.parts])
    return [
        (np.flatnonzero(kinds == k), sizes[kinds == k] / sizes[kinds == k].sum())
        for k in np.unique(kinds)
    ]
