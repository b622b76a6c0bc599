"""The input columns that a model expects, and the numeric columns that it derives from each."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from itertools import accumulate
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from gpuboost.model.arrays import HostArray

# A category with more levels has target means in place of indicators.
MOST_INDICATORS = 12

NumberForm: TypeAlias = Literal["numbers", "booleans", "times"]
Bounds: TypeAlias = tuple[float, float]


@dataclass(frozen=True)
class Notation:
    """How a column's numbers or dates were written, if they were text."""

    unit: str = ""
    convention: str = ""  # a decimal mark, an order such as "dmy", "h:mm" or "m:ss", if one showed
    remarks: frozenset[str] = frozenset()  # text that stood for a gap


@dataclass(frozen=True)
class NumberEncoding:
    """Numbers, booleans or times in seconds, less an `origin` that keeps huge integers apart."""

    origin: int = 0
    from_text: bool = False
    form: NumberForm = "numbers"
    notation: Notation = Notation()
    bounds: Bounds | None = None  # just beyond the values of fit, where they stand for infinity
    width: ClassVar[int] = 1


@dataclass(frozen=True)
class DateEncoding:
    """Elapsed time, then calendar parts as a clock in `zone` shows them."""

    zone: tzinfo | None
    parts: tuple[str, ...]
    notation: Notation = Notation()

    @property
    def width(self) -> int:
        return 1 + len(self.parts)


@dataclass(frozen=True, eq=False)
class CategoryEncoding:
    """A lookup table with a row for each level, and a last row for levels never seen.

    If it `is_coded`, one more column holds the level's code, or a gap for one never seen. Trees
    split that column on sets of codes, and the Gaussian process looks effects up by it. Levels that
    came with a warm start have a code, but share the table's last row.
    """

    levels: dict[str | None, int]  # None stands for a missing value
    table: HostArray  # (the first fit's levels + 1, width)
    from_text: bool
    is_coded: bool = False
    aliases: tuple[str, ...] = ()  # of the first fit, which look like a level. An export needs them

    @property
    def n_tabled(self) -> int:
        """The levels that have a row of their own."""
        return len(self.table) - 1

    @property
    def width(self) -> int:
        return int(self.table.shape[1]) + self.is_coded


@dataclass(frozen=True, eq=False)
class RankEncoding:
    """An ordered category as each level's rank. Any other value is a gap."""

    levels: dict[str | None, int]
    from_text: bool
    width: ClassVar[int] = 1


@dataclass(frozen=True, eq=False)
class TextEncoding:
    """Free text. Its vector has the weight of each piece that it holds, and zero for the others.

    The derived columns are that vector's length, or a gap if it is zero, and then its direction
    times the coefficients.
    """

    pieces: dict[str, int]  # see `data.encoding.free_text`
    weights: HostArray  # (pieces,)
    coefficients: HostArray  # (pieces, outputs)

    @property
    def width(self) -> int:
        return 1 + int(self.coefficients.shape[1])


@dataclass(frozen=True, eq=False)
class VectorEncoding:
    """(x - centre) / scale @ projection. A gap counts as the centre, but is one in the first."""

    centre: HostArray  # (length,)
    scale: float
    projection: HostArray  # (length, width): components, and then a ridge fit for each output

    @property
    def width(self) -> int:
        return int(self.projection.shape[1])


@dataclass(frozen=True)
class EmptyEncoding:
    """A column that held no value in training, so that nothing is known of its kind."""

    width: ClassVar[int] = 1


Encoding: TypeAlias = (
    NumberEncoding
    | DateEncoding
    | CategoryEncoding
    | RankEncoding
    | TextEncoding
    | VectorEncoding
    | EmptyEncoding
)


@dataclass(frozen=True)
class Schema:
    """An encoding for each input column. Their derived columns stand side by side, in order."""

    names: tuple[Hashable, ...] | None
    encodings: tuple[Encoding, ...]

    @property
    def code_columns(self) -> dict[int, int]:
        """The derived columns that hold codes of levels, and how many levels each has."""
        return {
            first + each.width - 1: len(each.levels)
            for each, first in zip(self.encodings, self.first_columns, strict=True)
            if isinstance(each, CategoryEncoding) and each.is_coded
        }

    def level_columns(self, n_outputs: int) -> dict[int, range]:
        """The derived columns whose values may be levels, each with those of its target means.

        The means are not among them, nor are the projections of text and vectors.
        """
        found: dict[int, range] = {}
        for each, span in zip(self.encodings, self.spans, strict=True):
            if not isinstance(each, TextEncoding | VectorEncoding):
                has_means = isinstance(each, CategoryEncoding) and each.n_tabled > MOST_INDICATORS
                means = range(span.start, span.start + has_means * n_outputs)
                found |= dict.fromkeys(range(means.stop, span.stop), means)
        return found

    @property
    def spans(self) -> list[slice]:
        """The derived columns of each input column."""
        firsts = zip(self.first_columns, self.encodings, strict=True)
        return [slice(first, first + encoding.width) for first, encoding in firsts]

    @property
    def sources(self) -> HostArray:
        """The input column of each derived column."""
        return np.arange(len(self.encodings)).repeat([each.width for each in self.encodings])

    @property
    def first_columns(self) -> list[int]:
        """Where each input column's derived columns start."""
        return [*accumulate((each.width for each in self.encodings[:-1]), initial=0)]

    @cached_property
    def is_plain(self) -> bool:
        """Whether the derived columns of a numeric array are its own."""
        return all(
            isinstance(each, NumberEncoding)
            and not (each.origin or each.notation.unit or each.form == "times")
            for each in self.encodings
        )
