"""The additive model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from gpuboost.arrays import HostArray
from gpuboost.model.schema import Schema
from gpuboost.model.terms import Term, simple_terms


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Raw scores are `base_score` plus the sum of `steps[i] * terms[i]`, with a term a round."""

    schema: Schema
    base_score: HostArray  # (K,)
    terms: tuple[Term, ...]
    steps: tuple[float, ...]
    link: str = "identity"  # the output stage: with "log", a prediction is exp of the raw score

    def extended(self, term: Term, step: float) -> Self:
        return replace(self, terms=(*self.terms, term), steps=(*self.steps, step))

    def keep(self, rounds: Sequence[int]) -> Self:
        """The model made of these rounds alone."""
        terms = tuple(self.terms[i] for i in rounds)
        return replace(self, terms=terms, steps=tuple(self.steps[i] for i in rounds))

    @cached_property
    def merged_terms(self) -> list[Term]:
        """As few terms as possible with the same sum, steps included."""
        groups: dict[object, list[tuple[Any, float]]] = defaultdict(list)
        for term, step in zip(self.terms, self.steps, strict=True):
            for part in simple_terms(term):
                groups[part.merge_key].append((part, step))
        return [group[0][0].merge(*zip(*group, strict=True)) for group in groups.values()]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "merged_terms"}
