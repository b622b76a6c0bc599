"""Exact Shapley values of linear terms, and of trees whose splits each read one input column."""

import numpy as np

from gpuboost.backend import Backend
from gpuboost.device import MOST_SLOTS, add_tree_values
from gpuboost.explain.background import Background
from gpuboost.model.arrays import HostArray
from gpuboost.model.caching import weak_cache
from gpuboost.model.columns import narrowing, tree_columns
from gpuboost.model.terms import Linear, Scaling, Term, Trees, WidenedTrees


class LinearGame:
    block_rows = 4096

    def __init__(
        self, backend: Backend, term: Linear, sources: HostArray, background: Background
    ) -> None:
        self._backend, self._term = backend, term
        self._players = sources[term.scaling.columns]
        self._centre = background.mean(backend.standardise(background.rows, term.scaling).T)

    def add_values(self, rows: HostArray, values: HostArray) -> None:
        changes = self._backend.standardise(rows, self._term.scaling) - self._centre[:, None]
        for k, coefficients in enumerate(self._term.coefficients):
            np.add.at(values[:, k], self._players, (coefficients[:, None] * changes)[:-1])


class TreeGame:
    """Leaves may have slopes."""

    block_rows = 2048  # which share the work for a leaf, and stay in the cache

    def __init__(self, backend: Backend, forest: "Forest", background: Background) -> None:
        self._backend, self._forest, self._background = backend, forest, background

    def add_values(self, rows: HostArray, values: HostArray) -> None:
        forest, background = self._forest, self._background
        columns = forest.read(self._backend, np.vstack([background.rows, rows]))
        add_tree_values(
            forest.trees, forest.depth, forest.players, columns, background.weights, values
        )


class Forest:
    """Trees of only the columns that they read: some of the table's, and then scaled ones."""

    def __init__(self, trees: Trees, extra: Scaling | None, sources: HostArray) -> None:
        columns, width = np.union1d(tree_columns(trees), np.uint32(0)), len(sources)
        self.trees: Trees = narrowing(columns, 1 + columns[-1])(trees)
        self._own, scaled = columns[columns < width], columns[columns >= width] - width
        self._scaling = extra and extra.take(extra.columns[scaled])
        read = np.append(self._own, self._scaling.columns) if self._scaling else self._own
        self.players, self.depth = sources[read], _depth(trees)

    @property
    def has_short_paths(self) -> bool:
        """Whether the players of each fit into a mask."""
        return min(self.depth + self.trees.slopes.shape[2], len({*self.players})) <= MOST_SLOTS

    def read(self, backend: Backend, rows: HostArray) -> HostArray:
        """Shape (columns, rows)."""
        scaled = [backend.standardise(rows, self._scaling)[:-1]] if self._scaling else []
        return np.ascontiguousarray(np.vstack([rows.T[self._own], *scaled]))


def closed_form(
    backend: Backend, term: Term, sources: HostArray, background: Background
) -> LinearGame | TreeGame | None:
    match term:
        case Linear():
            return LinearGame(backend, term, sources, background)
        case Trees() | WidenedTrees(Scaling()) if _forest(term, sources).has_short_paths:
            return TreeGame(backend, _forest(term, sources), background)
    return None


@weak_cache
def _forest(term: Trees | WidenedTrees, sources: HostArray) -> Forest:
    if isinstance(term, Trees):
        return Forest(term, None, sources)
    assert isinstance(term.extra, Scaling)
    return Forest(term.trees, term.extra, sources)


def _depth(trees: Trees) -> int:
    depth, level, children = 0, trees.roots, trees.nodes["child"]
    while len(lefts := children[level][children[level] != level]):
        depth, level = depth + 1, np.concatenate([lefts, lefts + 1])
    return depth
