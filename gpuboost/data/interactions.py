"""Which columns may act together in the model.

One rule serves every kind of constraint. Each column has *marks*, and columns may act together if
they have at most `most_marks` distinct ones between them. With lists, a column's marks are the sets
that lack it, of which one must be left. Otherwise its one mark is its input column, so that
"pairwise" needs no list of all pairs.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from gpuboost.data.reading.names import match_columns
from gpuboost.data.reading.table import Table
from gpuboost.data.selectors import column_places
from gpuboost.model.arrays import HostArray
from gpuboost.model.schema import Schema

# "no_interactions", "pairwise", or lists of columns.
Allowed: TypeAlias = str | list[list[Any]] | None

MOST_INPUTS = {"no_interactions": 1, "pairwise": 2}
WORD_BITS = 32


@dataclass(frozen=True, eq=False)
class Interactions:
    allowed: str | list[list[int]]  # by position among the model's input columns
    sources: HostArray  # the input column of each derived column

    def take(self, columns: HostArray) -> Self:
        """For a table of only these derived columns."""
        return replace(self, sources=self.sources[columns])

    @cached_property
    def marks(self) -> HostArray:
        """(derived columns, words) uint32, with a bit for each mark."""
        if isinstance(self.allowed, str):
            inputs, numbers = np.unique(self.sources, return_inverse=True)
            columns, n_marks = np.arange(len(numbers)), len(inputs)
        else:
            (numbers, columns), n_marks = np.nonzero(~self._sets), len(self._sets)
        marks = np.zeros((len(self.sources), 1 + n_marks // WORD_BITS), np.uint32)
        words, bits = np.divmod(numbers, WORD_BITS)
        np.bitwise_or.at(marks, (columns, words), np.uint32(1) << bits.astype(np.uint32))
        return marks

    @property
    def most_marks(self) -> int:
        return MOST_INPUTS[self.allowed] if isinstance(self.allowed, str) else len(self._sets) - 1

    def allows(self, marks: HostArray) -> HostArray:
        """For the joined marks of some columns, along the last axis."""
        is_allowed: HostArray = np.bitwise_count(marks).sum(axis=-1) <= self.most_marks
        return is_allowed

    def draw_sets(self, columns: HostArray, count: int, rng: np.random.Generator) -> HostArray:
        """(count, columns): which of these derived columns are in each of some allowed sets.

        A listed set is drawn in proportion to its columns.
        """
        if not len(columns):
            return np.zeros((count, 0), bool)
        if isinstance(self.allowed, str):
            inputs, places = np.unique(self.sources[columns], return_inverse=True)
            ranks = rng.permuted(np.tile(np.arange(len(inputs)), (count, 1)), axis=1)
            return ranks.take(places, axis=1) < MOST_INPUTS[self.allowed]
        sizes = (sets := self._sets[:, columns]).sum(axis=1)
        return sets.take(rng.choice(len(sets), count, p=sizes / sizes.sum()), axis=0)

    @cached_property
    def _sets(self) -> HostArray:
        """(sets, derived columns): the lists that hold any, and then the columns in none."""
        listed = np.array([np.isin(self.sources, own) for own in self.allowed])
        sets = np.vstack([listed, ~listed.any(axis=0)])
        return sets.compress(sets.any(axis=1), axis=0)


def read_interactions(allowed: Allowed, table: Table, schema: Schema) -> Interactions | None:
    """None if all columns may act together. Lists come out the same in whatever order they are."""
    if allowed is None:
        return None
    if isinstance(allowed, str):
        return Interactions(allowed, schema.sources)
    places = iter(column_places("interaction_cst", [e for own in allowed for e in own], table))
    # In a warm start, the table may have the model's columns in another order, and others too.
    fitted = {place: j for j, place in enumerate(match_columns(table, schema, "fit"))}
    given = ({next(places) for _ in own} for own in allowed)
    sets = {tuple(sorted(fitted[place] for place in own if place in fitted)) for own in given}
    sets.discard(())
    if not sets or max(map(len, sets)) == len(schema.encodings):
        return None
    return Interactions([*map(list, sorted(sets))], schema.sources)
