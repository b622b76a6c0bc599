"""Which derived columns a term reads, and the same term for a table with other columns."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuboost.model.arrays import HostArray
from gpuboost.model.caching import weak_cache
from gpuboost.model.terms import (
    MLP,
    GaussianProcess,
    HiddenLayer,
    Kernel,
    Linear,
    Pairs,
    Scaling,
    Sum,
    Term,
    Trees,
    WidenedTrees,
)


def columns_read(term: Term, width: int) -> HostArray:
    """Of a table of that width, in any order and with repeats."""
    match term:
        case Trees():
            columns = tree_columns(term)
            return columns[columns < width]
        case WidenedTrees(extra, trees):
            scaling = extra.scaling if isinstance(extra, Pairs) else extra
            return np.append(columns_read(trees, width), scaling.columns)
        case Linear(scaling) | HiddenLayer(scaling) | MLP(scaling) | GaussianProcess(scaling):
            return scaling.columns
        case Kernel(basis):
            return basis.scaling.columns
    return np.arange(width)


def tree_columns(trees: Trees) -> HostArray:
    is_split = trees.nodes["child"] != np.arange(len(trees.nodes))
    return np.append(trees.nodes["column"][is_split], trees.slope_columns)


class Renumbering:
    """Column j becomes `numbers[j]`, in a table of `width` columns. Any extra ones follow those.

    The numbers of the columns that are read must rise. Terms that shared a part still do.
    """

    def __init__(self, numbers: HostArray, width: int) -> None:
        self._numbers, self._width = numbers.astype(np.uint32), width
        self._made: dict[Any, Any] = {}

    def __call__(self, part: Any) -> Any:
        if part not in self._made:
            self._made[part] = self._make(part)
        return self._made[part]

    def _make(self, part: Any) -> Any:
        match part:
            case Trees():
                nodes = part.nodes.copy()
                nodes["column"] = self._of(nodes["column"])
                return replace(part, nodes=nodes, slope_columns=self._of(part.slope_columns))
            case Scaling():
                return replace(part, columns=self._of(part.columns))
            case WidenedTrees(extra, trees):
                return WidenedTrees(self(extra), self(trees))
            case Sum(parts, weights):
                return Sum((*map(self, parts),), weights)
            case Kernel():
                return replace(part, basis=self(part.basis))
        return replace(part, scaling=self(part.scaling))

    def _of(self, columns: HostArray) -> HostArray:
        extra = columns.astype(np.int64) - len(self._numbers)
        own = self._numbers.take(columns, mode="clip")
        return np.where(extra < 0, own, self._width + extra).astype(np.uint32)


def narrowing(columns: HostArray, width: int) -> Renumbering:
    """From a table of that width to one of only these rising columns."""
    numbers = np.zeros(width, np.uint32)
    numbers[columns] = np.arange(len(columns))
    return Renumbering(numbers, len(columns))


@weak_cache
def narrowed(term: Term, width: int) -> tuple[HostArray, Term]:
    """The columns that it reads, at least one, and the same term for a table of those alone."""
    columns = np.union1d(columns_read(term, width), np.uint32(0))
    return columns, narrowing(columns, width)(term)
