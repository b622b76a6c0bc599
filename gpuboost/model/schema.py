"""The input columns that a model expects, and the numeric columns that it derives from each."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from itertools import accumulate
from typing import ClassVar, Literal, TypeAlias

from gpuboost.arrays import HostArray

NumberForm: TypeAlias = Literal["numbers", "booleans", "times"]


@dataclass(frozen=True)
class NumberEncoding:
    """Numbers, booleans or times in seconds, less an `origin` that keeps huge integers apart."""

    origin: int = 0
    from_text: bool = False
    form: NumberForm = "numbers"
    width: ClassVar[int] = 1


@dataclass(frozen=True)
class DateEncoding:
    """Elapsed time, then calendar parts as a clock in `zone` shows them."""

    zone: tzinfo | None
    parts: tuple[str, ...]

    @property
    def width(self) -> int:
        return 1 + len(self.parts)


@dataclass(frozen=True, eq=False)
class CategoryEncoding:
    """A lookup table with a row for each level, and a last row for levels never seen.

    If it `is_coded`, one more column holds the level's code, or a gap for one never seen. Trees
    split that column on sets of codes, and no other learner reads it.
    """

    levels: dict[str | None, int]  # None stands for a missing value
    table: HostArray  # (levels + 1, width)
    from_text: bool
    is_coded: bool = False

    @property
    def width(self) -> int:
        return int(self.table.shape[1]) + self.is_coded


@dataclass(frozen=True)
class EmptyEncoding:
    """A column that held no value in training, so that nothing is known of its kind."""

    width: ClassVar[int] = 1


Encoding: TypeAlias = NumberEncoding | DateEncoding | CategoryEncoding | EmptyEncoding


@dataclass(frozen=True)
class Schema:
    """An encoding for each input column. Their derived columns stand side by side, in order."""

    names: tuple[Hashable, ...] | None
    encodings: tuple[Encoding, ...]

    @property
    def code_columns(self) -> dict[int, int]:
        """The derived columns that hold codes of levels, and how many levels each has."""
        ends = accumulate(encoding.width for encoding in self.encodings)
        return {
            end - 1: len(each.levels)
            for each, end in zip(self.encodings, ends, strict=True)
            if isinstance(each, CategoryEncoding) and each.is_coded
        }

    @cached_property
    def is_plain(self) -> bool:
        """Whether the derived columns of a numeric array are its own."""
        return all(
            isinstance(each, NumberEncoding) and not each.origin and each.form != "times"
            for each in self.encodings
        )
