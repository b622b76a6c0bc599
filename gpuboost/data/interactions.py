"""Which columns may act together in the model."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

from gpuboost.data.reading.table import Table
from gpuboost.model.arrays import HostArray
from gpuboost.model.schema import Schema

# "no_interactions", "pairwise", or lists of columns.
Allowed: TypeAlias = str | list[list[Any]] | None


@dataclass(frozen=True, eq=False)
class Interactions:
    allowed: str | list[list[int]]  # by position among the model's input columns
    sources: HostArray  # the input column of each derived column

    def take(self, columns: HostArray) -> Self:
        """For a table of only these derived columns."""
        return replace(self, sources=self.sources[columns])


def read_interactions(allowed: Allowed, table: Table, schema: Schema) -> Interactions | None:
    return None if allowed is None else Interactions(allowed, schema.sources)
