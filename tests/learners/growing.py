"""Generated problems for the grower, shared by the tests of both backends."""

from dataclasses import dataclass

import numpy as np

from gpuboost.backend import Screen, SplitRule
from gpuboost.cpu.backend import CpuBackend
from gpuboost.learners.tree.grower import grow, tree_scores
from gpuboost.learners.tree.reading import read_trees
from tests.data.views import view_of


@dataclass(frozen=True)
class Problem:
    rows: int = 700
    columns: int = 5
    trees: int = 1
    width: int = 1
    hessian: str = "diagonal"  # or "shared", or "full"
    sets: int | None = None
    l2: float = 0.0
    noise: float = 0.0
    depth: int = 4
    min_rows: int = 5
    max_bins: int = 255
    missing: float = 0.1
    drawn: int | None = None  # with repeats
    columns_per_split: int | None = None
    constrained: bool = False
    outlier: float = 0.0
    levels: int = 0  # in the third column
    level_penalty: float = 0.0
    root_share: float = 0.0
    screen: Screen | None = None
    seed: int = 0

    def arrays(self):
        rng = np.random.default_rng(self.seed)
        X = rng.normal(size=(self.rows, self.columns))
        X[:, 1::3] = X[:, 1::3].round()
        if self.levels:
            X[:, 2] = (self.levels * rng.random(self.rows) ** 2).astype(int)
        shape = self.sets or self.trees, self.width, self.rows
        signal = rng.normal(size=(*shape[:2], self.columns)) @ np.sin(2 * X).T
        g, h = signal + rng.normal(size=shape), rng.uniform(0.1, 1, shape)
        if self.hessian == "shared":
            h = h[:, :1].copy()
        elif self.hessian == "full":
            p = h / h.sum(axis=1, keepdims=True)
            below, before = np.tril_indices(self.width, -1)
            h = np.concatenate([p * (1 - p), p[:, below] * p[:, before]], axis=1).copy()
        g[..., 0] += self.outlier
        X[:, ::2][rng.random(X[:, ::2].shape) < self.missing] = -np.nan
        if self.columns > 3:
            X[:, 3] = X[:, 0]  # ties
        rows = self.drawn and rng.integers(self.rows, size=(self.trees, self.drawn), dtype="u4")
        return X, g, h, rows

    @property
    def directions(self):
        return np.resize(np.int8([1, -1, 0, 1, 0]), self.columns) * np.int8(self.constrained)

    def rule(self, xp, directions):
        limits = self.depth, self.min_rows, self.columns_per_split or len(directions)
        on_device = xp.asarray(directions) if directions.any() else None
        return SplitRule(
            *limits, on_device, self.l2, self.noise, self.level_penalty, self.root_share
        )


@dataclass(frozen=True)
class Grown:
    term: object
    scores: np.ndarray
    codes: np.ndarray
    binning: object


def grow_problem(backend, problem):
    X, g, h, rows = problem.arrays()
    with backend:
        xp = backend.xp
        levels = {2: problem.levels} if problem.levels else {}
        data = view_of(backend, X, None, problem.directions, problem.max_bins, levels)
        n_binned = len(data.binning.columns)
        rule = problem.rule(xp, data.directions[data.binning.columns])
        rows = None if rows is None else xp.asarray(rows)
        grown = grow(
            backend,
            data.bins,
            rule,
            xp.asarray(g),
            xp.asarray(h),
            rows,
            xp.full(1, problem.seed, np.int64),
            screen=problem.screen,
        )
        scores, codes, *arrays = backend.to_host(
            [tree_scores(backend, grown), data.bins.by_row, *grown.arrays]
        )
    return Grown(read_trees(data.binning, [arrays])[0], scores, codes[:, :n_binned], data.binning)


def plain_sums(histogram, offsets):
    """The CPU's running sums by channel, as (bins, channels)."""
    return np.vstack(
        [np.diff(own, prepend=0).T for own in np.split(histogram, offsets[1:-1], axis=1)]
    )


class ByLevels(CpuBackend):
    """Takes every node a level at a time, as a GPU does."""

    def grow_subtrees(self, growth, level):
        return level.ids


def assert_identical(first, second):
    np.testing.assert_array_equal(first.codes, second.codes)
    np.testing.assert_array_equal(first.scores, second.scores)
    for name, array in vars(first.term).items():
        np.testing.assert_array_equal(array, getattr(second.term, name))


PROBLEMS = {
    "plain": Problem(missing=0),
    "gaps": Problem(),
    "one row": Problem(rows=1, min_rows=1, missing=0),
    "two rows": Problem(rows=2, min_rows=1, missing=0),
    "all missing": Problem(columns=1, missing=1),
    "mostly missing": Problem(missing=0.9),
    "ragged blocks": Problem(rows=4099, columns=3, depth=3),
    "empty nodes": Problem(rows=40, depth=6),
    "two bins": Problem(max_bins=2),
    "wider than shared memory": Problem(rows=600, columns=37, depth=2),
    "several trees": Problem(trees=3, depth=3),
    "vector leaves": Problem(trees=2, width=3, depth=3),
    "shared Hessian": Problem(width=2, hessian="shared", l2=2, depth=3),
    "odd shared Hessian": Problem(width=3, hessian="shared", depth=3),
    "full Hessian": Problem(rows=300, width=3, hessian="full", l2=1, depth=3),
    "widest full Hessian": Problem(rows=200, width=4, hessian="full", l2=0.1, depth=2),
    "penalty": Problem(l2=20, depth=6),
    "penalty and constraints": Problem(l2=5, constrained=True, depth=5),
    "trees that share gradients": Problem(trees=4, sets=2, drawn=300, depth=3),
    "noise": Problem(trees=2, noise=3.0),
    "repeated rows": Problem(trees=2, drawn=900, depth=3),
    "constraints": Problem(constrained=True, depth=5),
    "huge outlier": Problem(outlier=1e9),
    "unlimited depth": Problem(rows=150, columns=2, depth=100, min_rows=1),
    "drawn columns": Problem(columns=8, columns_per_split=2),
    "even root": Problem(root_share=0.4, outlier=100),
    "three levels": Problem(levels=3, depth=3),
    "levels": Problem(levels=40, missing=0),
    "levels and a toll": Problem(levels=40, level_penalty=0.7, l2=3),
    "levels and constraints": Problem(levels=20, constrained=True),
    "pages of levels": Problem(rows=6000, columns=3, levels=400, depth=2),
    "levels and vector leaves": Problem(levels=20, trees=2, width=3, depth=3, level_penalty=0.3),
    "levels and a full Hessian": Problem(
        rows=300, levels=9, width=3, hessian="full", l2=1, depth=2
    ),
}
SCREENED = {
    "screened": Problem(rows=4500, columns=4, depth=3, screen=Screen(3, 0.125)),
    "screened classes": Problem(trees=3, depth=3, screen=Screen(3, 1)),
    "screened outlier": Problem(outlier=1e9, depth=2, screen=Screen(2, 0.3)),
    "handed out": Problem(rows=2100, columns=3, trees=2, screen=Screen(2, 0.125)),
    "handed out from early leaves": Problem(rows=300, columns=2, depth=8, screen=Screen(6, 0.2)),
    "handed out constraints": Problem(constrained=True, l2=1, screen=Screen(2, 0.3)),
    "handed out levels": Problem(levels=20, root_share=0.3, depth=3, screen=Screen(1, 0.3)),
}
