"""The additive model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gpuboost.model.arrays import HostArray
from gpuboost.model.schema import Schema
from gpuboost.model.terms import Linear, Scaling, Sum, Term, simple_terms


@dataclass(frozen=True, eq=False)
class Intervals:
    """The truth is below prediction + exp(spread) × `errors[i]` with the chance `levels[i]`."""

    spread: "Ensemble"  # of the derived columns, and then the mean of the raw scores
    levels: HostArray  # rising
    errors: HostArray
    is_nonnegative: bool = False  # whether no y was below zero, and so no end is


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Raw scores are `base_score` plus the sum of `steps[i] * terms[i]`, with a term a round."""

    schema: Schema
    base_score: HostArray  # (K,)
    terms: tuple[Term, ...]
    steps: tuple[float, ...]
    # The output stage. With "log", a prediction is exp of the raw score. With "sorted", it is a
    # row's scores in rising order, so that quantiles cannot cross.
    link: str = "identity"
    intervals: Intervals | None = None
    units: HostArray | None = None  # (K,) of several targets. Users get the raw scores times these
    needs_offset: bool = False
    floor: HostArray | None = None  # (K,) on predictions: zero for quantiles of amounts
    baseline: HostArray | None = None  # rising times, above the cumulative hazard at a score of 0

    @cached_property
    def predicts_raw_scores(self) -> bool:
        """Whether it has no output stage."""
        return (
            self.link == "identity" and self.units is self.floor is None and not self.needs_offset
        )

    def scaled(self, factor: float) -> Self:
        return replace(self, steps=tuple(factor * step for step in self.steps))

    @property
    def last_move(self) -> int:
        """The last round whose step is not zero, if any is."""
        return max((i for i, step in enumerate(self.steps) if step), default=0)

    def shifted(self, shift: HostArray) -> Self:
        """With a constant added to the raw scores, as a part of the last round that moves them."""
        if not shift.any():
            return self
        no_columns = Scaling(np.empty(0, np.uint32), *np.empty((4, 0)))
        constant = Linear(no_columns, shift[:, None] / self.steps[self.last_move])
        return self._with_last_move(Sum((self.terms[self.last_move], constant), (1.0, 1.0)))

    def unshifted(self) -> Self:
        """The model that `shifted` was called on, or else this one."""
        match self.terms[self.last_move]:
            case Sum((term, Linear(scaling)), (1, 1)) if not len(scaling.columns):
                return self._with_last_move(term)
        return self

    def _with_last_move(self, term: Term) -> Self:
        place = self.last_move
        return replace(self, terms=(*self.terms[:place], term, *self.terms[place + 1 :]))

    def keep(self, rounds: Sequence[int]) -> Self:
        """These rounds alone. If they predict otherwise, any intervals and curves are dropped."""
        terms, steps = tuple(self.terms[i] for i in rounds), tuple(self.steps[i] for i in rounds)
        if sum(map(bool, steps)) == sum(map(bool, self.steps)):
            return replace(self, terms=terms, steps=steps)
        return replace(self, terms=terms, steps=steps, intervals=None, baseline=None)

    def stands_alone(self, rounds: Sequence[int]) -> bool:
        """Whether none of these rounds takes back a share of a round that is not among them."""
        others = {*range(len(self.terms))} - {*rounds}
        dropped = {part for i in others if self.steps[i] for part, _ in simple_terms(self.terms[i])}
        return not any(part in dropped for i in rounds for part, _ in simple_terms(self.terms[i]))

    @cached_property
    def merged_terms(self) -> list[Term]:
        """As few terms as possible with the same sum, steps included."""
        groups: dict[object, dict[Any, float]] = defaultdict(lambda: defaultdict(float))
        for term, step in zip(self.terms, self.steps, strict=True):
            if step:
                for part, weight in simple_terms(term, step):
                    groups[part.merge_key][part] += weight
        return [next(iter(group)).merge([*group], [*group.values()]) for group in groups.values()]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "merged_terms"}
