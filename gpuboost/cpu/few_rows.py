"""The scores of a few rows in a few calls, where setting up the usual path would take far longer.

A row is *widened* once for all terms: its derived columns, the z of each scaling, then the pairs.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gpuboost.cpu.columns import standardise
from gpuboost.cpu.compiling import kernel, lean_helper
from gpuboost.cpu.few_rows_smooth import smooth_kernel
from gpuboost.cpu.forest import CUTS_PER_BYTE
from gpuboost.cpu.jit import copy, prefetch, read_only
from gpuboost.cpu.survey import finite
from gpuboost.model.arrays import HostArray
from gpuboost.model.caching import weak_cache
from gpuboost.model.columns import Renumbering, tree_columns
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.terms import (
    MLP,
    SET_BYTES,
    GaussianProcess,
    Linear,
    Pairs,
    Scaling,
    Trees,
    WidenedTrees,
)

# A widened row is laid out twice: with gaps below all numbers, and with gaps above them. The
# `place` of a fork is in that layout, or else it is `FIRST_SET` plus the place of its set.
FORK = np.dtype([("threshold", np.float64), ("place", np.uint32), ("child", np.uint32)])
FIRST_SET = 2**31
# A set is its 256 bits as uint32, and then its column.
SET_COLUMN = SET_BYTES // 4

# A tree's facts. The leaf at node n starts at FIRST_VALUE + n × WIDTH × (1 + N_SLOPES), with its
# values and then each column's slopes. Those columns are listed from FIRST_COLUMN on.
ROOT, OUTPUT, WIDTH, N_SLOPES, FIRST_VALUE, FIRST_COLUMN = range(6)
# Wide leaves are fetched so many trees ahead, a cache line at a time.
TREES_AHEAD, LINE_VALUES = 8, 8

NO_Z = np.empty((1, 0))

# From float64 derived columns to raw scores of shape (K, rows), or to None if either is not finite.
Scorer: TypeAlias = Callable[[HostArray], HostArray | None]


class _Widening:
    """Gives out the places of a widened row."""

    def __init__(self, width: int, scalings: list[Scaling]) -> None:
        self._width, self.first_z, self.n_z = width, {}, 0
        for scaling in dict.fromkeys(scalings):
            self.first_z[scaling], self.n_z = self.n_z, self.n_z + len(scaling.columns)
        self.pairs: list[tuple[int, int, int]] = []  # an operation, and its operands' places

    def z_of(self, scaling: Scaling) -> slice:
        return slice(self.first_z[scaling], self.first_z[scaling] + len(scaling.columns))

    def place(self, term: Trees | WidenedTrees) -> Trees:
        """The term as trees of the widened row."""
        if isinstance(term, Trees):
            return term
        columns, scaling = np.unique(tree_columns(term.trees)), _scaling(term)
        extra = columns[columns >= self._width].astype(np.int64) - self._width
        numbers = np.arange(self._width + 1 + extra.max(initial=0))
        z = self._width + np.arange(self.n_z)[self.z_of(scaling)]
        if isinstance(term.extra, Pairs):
            first = self._width + self.n_z + len(self.pairs)
            numbers[self._width + extra] = first + np.arange(len(extra))
            operands = np.transpose(np.triu_indices(len(z), 1))
            for operation, pair in zip(*np.divmod(extra, len(operands)), strict=True):
                a, b = (z if operation > 2 else scaling.columns)[operands[pair]]
                self.pairs.append((operation, a, b))
        else:
            numbers[self._width + extra] = z[extra]
        trees: Trees = Renumbering(numbers, 0)(term.trees)
        return trees


@weak_cache
def few_row_scorer(model: Ensemble) -> Scorer | None:
    """None unless all terms are trees of any kind, linear functions, MLPs or processes."""
    terms = model.merged_terms
    forests = [term for term in terms if isinstance(term, Trees | WidenedTrees)]
    lines = [term for term in terms if isinstance(term, Linear)]
    smooth = [term for term in terms if isinstance(term, MLP | GaussianProcess)]
    if not forests or len(forests) + len(lines) + len(smooth) < len(terms):
        return None
    scaled = [term for term in (*forests, *lines, *smooth) if not isinstance(term, Trees)]
    widening = _Widening(model.schema.spans[-1].stop, [*map(_scaling, scaled)])
    forest = _forest([*map(widening.place, forests)])
    pairs = np.array(widening.pairs, np.uint32).reshape(-1, 3)
    shift = sum((line.coefficients[:, -1] for line in lines), np.zeros_like(model.base_score))
    tables = [pairs, *forest, np.array([model.base_score, shift])]

    n_z, n_outputs = widening.n_z, len(shift)
    scaling = (*vars(Scaling.join(widening.first_z)).values(),) if n_z else ()
    slopes = np.zeros((n_outputs, n_z + 1))
    for line in lines:
        slopes[:, widening.z_of(line.scaling)] += line.coefficients[:, :-1]
    has_slopes = slopes.any()
    calls = [(widening.z_of(each.scaling).start, *smooth_kernel(each)) for each in smooth]

    def score(matrix: HostArray) -> HostArray | None:
        scores, z = np.empty((n_outputs, len(matrix))), NO_Z
        if n_z:
            standardise(read_only(matrix), scaling, z := np.empty((n_z + 1, len(matrix))))
        if not walk_rows(matrix, z, scores, *tables):
            return None
        if not n_z:
            return scores
        for first_z, add, numbers in calls:
            add(z, first_z, scores, *numbers)
        if has_slopes:
            scores += slopes @ z
        return scores if np.isfinite(scores).all() else None

    return score


def _scaling(term: WidenedTrees | Linear | MLP | GaussianProcess) -> Scaling:
    source = term.extra if isinstance(term, WidenedTrees) else term
    return source if isinstance(source, Scaling) else source.scaling


def _forest(groups: list[Trees]) -> tuple[HostArray, ...]:
    """The tables that `walk_rows` takes, from `forks` to `slope_columns`."""
    parts, n_nodes, n_sets, n_values, n_columns = [], 0, 0, 0, 0
    for group in groups:
        forks, has_set = _forks(group.nodes), group.nodes["has_set"]
        forks["child"] += n_nodes
        forks["place"][has_set] = FIRST_SET + n_sets + np.arange(len(group.sets))
        bits = np.ascontiguousarray(group.sets).view("<u4")
        sets = np.column_stack([bits, group.nodes["column"][has_set]])
        values = np.hstack([group.values[:, None], group.slopes.mT]).ravel()
        (_, width, n_slopes), trees = group.slopes.shape, np.empty((len(group.roots), 6), np.int64)
        trees[:, ROOT], trees[:, OUTPUT] = group.roots + n_nodes, group.outputs
        trees[:, WIDTH], trees[:, N_SLOPES] = width, n_slopes
        trees[:, FIRST_VALUE] = n_values - n_nodes * width * (1 + n_slopes)
        trees[:, FIRST_COLUMN] = n_columns + n_slopes * np.arange(len(trees))
        parts.append((forks, sets, trees, values, group.slope_columns.ravel()))
        n_nodes, n_sets = n_nodes + len(forks), n_sets + len(sets)
        n_values, n_columns = n_values + len(values), n_columns + group.slope_columns.size
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _forks(nodes: HostArray) -> HostArray:
    forks, is_split = np.empty(len(nodes), FORK), nodes["child"] != np.arange(len(nodes))
    forks["threshold"] = np.where(
        is_split, nodes["threshold"].clip(None, np.finfo(float).max), np.inf
    )
    forks["place"] = is_split * (2 * nodes["column"] + (nodes["missing_right"] > 0))
    forks["child"] = nodes["child"]
    return forks


@lean_helper
def widen(matrix: HostArray, z: HostArray, pairs: HostArray, row: int, wide: HostArray) -> None:
    width, n_z = matrix.shape[1], len(z) - 1
    for j in range(width):
        wide[j] = matrix[row, j]
    for j in range(n_z):
        wide[width + j] = z[j, row]
    for k in range(len(pairs)):
        operation, a, b = pairs[k, 0], wide[pairs[k, 1]], wide[pairs[k, 2]]
        results = a - b, a * b, a / b, a + b, a - b  # `gpuboost.data.pairs.OPERATIONS`
        wide[width + n_z + k] = finite(results[operation])


@lean_helper
def descend(
    forks: HostArray, sets: HostArray, wide: HostArray, x: HostArray, at: HostArray
) -> None:
    """From roots to leaves. All trees take each step together, so that loads overlap."""
    moves = 1
    while moves:
        moves = 0
        for tree in range(len(at)):
            fork = forks[at[tree]]
            moves |= fork["child"] ^ at[tree]
            if fork["place"] < FIRST_SET:
                at[tree] = fork["child"] + (x[fork["place"]] > fork["threshold"])
                continue
            own = fork["place"] - FIRST_SET
            rise = np.ceil(wide[sets[own, SET_COLUMN]] - fork["threshold"])
            bit = 1 + int(min(max(rise, 0.0), CUTS_PER_BYTE)) if rise == rise else 0
            at[tree] = fork["child"] + (sets[own, bit >> 5] >> (bit & 31) & 1)


@lean_helper
def leaf_span(trees: HostArray, at: HostArray, tree: int) -> tuple[int, int]:
    size = trees[tree, WIDTH] * (1 + trees[tree, N_SLOPES])
    return trees[tree, FIRST_VALUE] + at[tree] * size, size


@lean_helper
def add_leaves(
    trees: HostArray,
    at: HostArray,
    values: HostArray,
    slope_columns: HostArray,
    wide: HostArray,
    total: HostArray,
) -> None:
    for tree in range(len(at)):
        first, size = leaf_span(trees, at, tree)
        if size == 1:  # the usual leaf, which needs no loops
            total[trees[tree, OUTPUT]] += values[first]
            continue
        ahead, n_ahead = leaf_span(trees, at, min(tree + TREES_AHEAD, len(at) - 1))
        for place in range(ahead, ahead + n_ahead, LINE_VALUES):
            prefetch(values, place)
        width, out = trees[tree, WIDTH], total[trees[tree, OUTPUT] :]
        for j in range(1 + trees[tree, N_SLOPES]):
            factor = wide[slope_columns[trees[tree, FIRST_COLUMN] + j - 1]] if j else 1.0
            own = values[first + j * width :]
            for k in range(width):
                out[k] += own[k] * factor


@kernel
def walk_rows(
    matrix: HostArray,
    z: HostArray,
    scores: HostArray,
    pairs: HostArray,
    forks: HostArray,
    sets: HostArray,
    trees: HostArray,
    values: HostArray,
    slope_columns: HostArray,
    constants: HostArray,
) -> bool:
    """False if it meets infinity."""
    wide, is_usual = np.empty(matrix.shape[1] + len(z) - 1 + len(pairs)), True
    at, x, total = np.empty(len(trees), np.uint32), np.empty(2 * len(wide)), np.empty(len(scores))
    for row in range(len(matrix)):
        widen(matrix, z, pairs, row, wide)
        for j in range(len(wide)):
            value = wide[j]
            x[2 * j], x[2 * j + 1] = (value, value) if value == value else (-np.inf, np.inf)
            is_usual &= abs(value) != np.inf
        for t in range(len(at)):
            at[t] = trees[t, ROOT]
        descend(forks, sets, wide, x, at)
        copy(constants[0], len(total), total)
        add_leaves(trees, at, values, slope_columns, wide, total)
        for k in range(len(scores)):
            scores[k, row] = total[k] + constants[1, k]
            is_usual &= np.isfinite(scores[k, row])
    return is_usual
