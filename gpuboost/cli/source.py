"""A table in a file, which can be read any number of times, a batch at a time."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa

from gpuboost.data.reading.names import spelling
from gpuboost.data.wording import shorten

MOST_ROWS, MOST_CELLS = 2**16, 2**20  # in a batch
MOST_NAMES_SHOWN = 20

Batches: TypeAlias = Iterator[pa.Table]


@dataclass(frozen=True)
class Source:
    label: str  # for messages
    names: list[str]
    read: Callable[[int], Batches]  # with at most so many rows in each
    separator: str | None = None  # of a CSV file, whose cells are all text

    def __post_init__(self) -> None:
        if twice := [name for name, n in Counter(self.names).items() if n > 1]:
            raise ValueError(f"{self.label} has several columns named {twice[0]!r}. Rename them.")

    def batches(self, most_rows: int = MOST_ROWS) -> Batches:
        """At least one, and none that is empty."""
        batches = filter(len, self.read(max(1, min(most_rows, MOST_CELLS // len(self.names)))))
        if (first := next(batches, None)) is None:
            raise ValueError(f"{self.label} has no rows.")
        yield first
        yield from batches

    def find(self, name: str) -> str | None:
        """The column of this name, or else the only one that is spelled like it."""
        if name in self.names:
            return name
        alike = [own for own in self.names if spelling(own) == spelling(name)]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            shown = ", ".join(repr(shorten(own)) for own in self.names[:MOST_NAMES_SHOWN])
            more = " and more" if self.names[MOST_NAMES_SHOWN:] else ""
            raise ValueError(f"{self.label} has no column {name!r}. It has {shown}{more}.")
        return found
