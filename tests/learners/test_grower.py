"""The grower on the CPU, against a naive recursive tree."""

from dataclasses import replace

import numpy as np
import pytest

from gpuboost.backend import Bins, CodeColumns, SplitRule
from gpuboost.cpu import subtrees, threads
from gpuboost.cpu.backend import CpuBackend
from gpuboost.cpu.codes import codes_of
from gpuboost.data.bins import Binning, as_bins
from gpuboost.learners.tree.grower import grow
from gpuboost.learners.tree.reading import read_trees
from tests.learners.growing import (
    PROBLEMS,
    ByLevels,
    Problem,
    assert_identical,
    grow_problem,
    plain_sums,
)


def draws_by_chance(problem):
    return problem.noise or problem.columns_per_split or (problem.levels and problem.width > 1)


def ranks_of_levels(codes, g, h):
    """Each row's level's rank, from one, and how many levels have enough rows to be ranked."""
    levels, counts = np.unique(codes, return_counts=True)
    excess = g - g.sum() / h.sum() * h
    keys = [excess[codes == k].sum() / (h[codes == k].sum() + 10 * h.mean()) for k in levels]
    ranks = np.argsort(np.where(counts >= 3, keys, 0), kind="stable").argsort()
    return 1 + ranks[levels.searchsorted(codes)], np.count_nonzero(counts >= 3)


def naive_scores(problem, codes, directions, is_nominal, g, h, rows):
    """Try every split of every node by masking, with the textbook gain."""

    def leaf(rows, bounds):
        """Its values by the Hessian's diagonal, and twice the fall in loss that it can bring."""
        G, H = g[:, rows].sum(axis=1), h[:, rows].sum(axis=1)
        diagonal = H[: problem.width] + problem.l2
        values = np.clip(-G / diagonal, *bounds)
        if problem.hessian != "full":
            return values, -(values * (2 * G + diagonal * values)).sum()
        below = np.zeros((problem.width, problem.width))
        below[np.tril_indices(problem.width, -1)] = -H[problem.width :]
        return values, G @ np.linalg.solve(np.diag(diagonal) + below + below.T, G)

    def splits(rows, bounds, is_root):
        _, parent = leaf(rows, bounds)
        least = max(problem.min_rows, int(problem.root_share * len(rows)) * is_root)
        for column, own in enumerate(codes[rows].T):
            toll = 0
            if is_nominal[column]:
                own, n_levels = ranks_of_levels(own, g[0, rows], h[0, rows])
                toll = problem.level_penalty * max(n_levels - 1, 1) * (g**2).sum() / h.sum()
            for low in (0, 1) if (own == 0).any() else (0,):
                for cut in np.unique(own):
                    left = (own >= low) & (own <= cut)
                    if min(left.sum(), (~left).sum()) < least:
                        continue
                    sides = leaf(rows[left], bounds), leaf(rows[~left], bounds)
                    if directions[column] * (sides[1][0] - sides[0][0])[0] < 0:
                        continue
                    gain = sides[0][1] + sides[1][1] - parent - toll
                    yield gain, column, low, cut, left, (sides[0][0] + sides[1][0])[0] / 2

    scores = np.empty((problem.width, len(codes)))

    def descend(rows, depth, bounds):
        found = list(splits(rows, bounds, depth == 0)) if depth < problem.depth else []
        top = max((split[0] for split in found), default=0)
        if top <= 1e-9:
            scores[:, rows] = leaf(rows, bounds)[0][:, None]
            return
        _, column, _, _, left, middle = next(s for s in found if s[0] >= top * (1 - 1e-10))
        ranges = [(bounds[0], middle), (middle, bounds[1])][:: directions[column] or 1]
        for side, own_range in zip((left, ~left), ranges, strict=True):
            descend(rows[side], depth + 1, own_range if directions[column] else bounds)

    descend(rows, 0, (-np.inf, np.inf))
    return scores


@pytest.mark.parametrize(
    "name", [name for name, problem in PROBLEMS.items() if not draws_by_chance(problem)]
)
def test_trees_match_the_naive_search(name):
    problem = PROBLEMS[name]
    grown = grow_problem(CpuBackend(), problem)
    _, g, h, drawn = problem.arrays()
    directions = problem.directions[grown.binning.columns]
    for tree in range(problem.trees):
        rows = np.arange(problem.rows) if drawn is None else drawn[tree]
        own = tree % len(g)
        expected = naive_scores(
            problem, grown.codes, directions, grown.binning.is_nominal, g[own], h[own], rows
        )
        actual = grown.scores[tree]
        np.testing.assert_allclose(actual[:, rows], expected[:, rows], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("problem", [*PROBLEMS.values(), Problem(rows=5000, depth=9)])
def test_the_term_predicts_from_values_what_the_tree_scored_from_bins(problem):
    grown = grow_problem(CpuBackend(), problem)
    by_set = grown.scores.reshape(-1, (problem.sets or problem.trees) * problem.width, problem.rows)
    scores = np.zeros(by_set.shape[1:])
    with CpuBackend() as backend:
        backend.add_trees(problem.arrays()[0], grown.term, scores)
    np.testing.assert_array_equal(scores, by_set.sum(axis=0))


def test_nodes_keep_their_gain_and_cover():
    problem = Problem(depth=1)
    _, g, h, _ = problem.arrays()
    grown = grow_problem(CpuBackend(), problem)
    left = grown.scores[0, 0] == grown.term.values[1, 0]
    strength = [g[0, 0, rows].sum() ** 2 / h[0, 0, rows].sum() for rows in (left, ~left, ...)]
    assert grown.term.nodes["cover"].tolist() == [problem.rows, left.sum(), (~left).sum()]
    assert grown.term.nodes["gain"] == pytest.approx(
        [strength[0] + strength[1] - strength[2], 0, 0]
    )


def test_ties_go_to_the_lowest_column():
    nodes = grow_problem(CpuBackend(), Problem(depth=8, min_rows=1)).term.nodes
    assert {0, 1, 2, 4} == set(nodes["column"][nodes["gain"] > 0])  # column 3 repeats column 0


def test_each_column_is_as_likely_to_be_drawn():
    problem = Problem(rows=100, columns=4, trees=800, depth=1, columns_per_split=1)
    term = grow_problem(CpuBackend(), problem).term
    assert np.bincount(term.nodes["column"][term.roots]) == pytest.approx([200] * 4, abs=45)


@pytest.mark.parametrize("n_jobs", [2, 3, 7])
@pytest.mark.parametrize("problem", [*PROBLEMS.values(), Problem(rows=80_000, trees=2, depth=7)])
def test_any_thread_count_grows_the_same_trees(problem, n_jobs, monkeypatch):
    alone = grow_problem(CpuBackend(1), problem)
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 1)
    monkeypatch.setattr(subtrees, "LEAST_SHARED_CELLS", 0)
    assert_identical(alone, grow_problem(CpuBackend(n_jobs), problem))


@pytest.mark.parametrize(("dense_depth", "histogram_bytes"), [(0, 2**25), (9, 1), (2, 200_000)])
def test_batches_do_not_change_the_trees(dense_depth, histogram_bytes):
    problem = replace(PROBLEMS["drawn columns"], trees=3, depth=7)
    batched = ByLevels()
    batched.dense_depth, batched.histogram_bytes = dense_depth, histogram_bytes
    assert_identical(grow_problem(CpuBackend(), problem), grow_problem(batched, problem))


@pytest.mark.parametrize("few_rows_per_bin", [0, 0.25, 100])
@pytest.mark.parametrize("most_cells", [4000, 2**27])
@pytest.mark.parametrize("name", PROBLEMS)
def test_subtrees_get_the_splits_that_levels_would_give(
    name, most_cells, few_rows_per_bin, monkeypatch
):
    monkeypatch.setattr(subtrees, "FEW_ROWS_PER_BIN", few_rows_per_bin)
    monkeypatch.setattr(subtrees, "MOST_CELLS", most_cells)
    assert_identical(*(grow_problem(cpu, PROBLEMS[name]) for cpu in (CpuBackend(), ByLevels())))


@pytest.mark.parametrize(("seed", "width"), [*enumerate([1] * 8), (2, 2), (2, 3), (3, 4), (4, 8)])
def test_histograms_are_the_plain_sums_however_columns_are_bundled(seed, width):
    rng = np.random.default_rng(seed)
    n_rows, n_columns = [600, 5000, 70_000][seed % 3], [3, 20, 150][seed // 3]
    sizes = rng.choice([2, 3, 3, 4, 9, 17, 129, 256], n_columns)
    lowest = rng.integers(2, size=n_columns)  # some columns have no gaps
    codes = rng.integers(lowest[:, None], sizes[:, None], (n_columns, n_rows), np.uint8)
    g, h = rng.normal(size=(1, width, n_rows)), rng.random((1, 1, n_rows))
    rule = SplitRule(1, 1, n_columns, None)
    seen = []

    class Checking(ByLevels):
        def split(self, growth, level, histograms, first_child):
            rows = growth.rows_at(0)
            expected = np.zeros_like(histograms[0].T)
            added = np.column_stack([growth.derivatives[0, rows], np.ones(len(rows), np.int64)])
            for offset, column in zip(growth.bins.offsets, codes, strict=False):
                np.add.at(expected, offset + column[rows].astype(np.intp), added)
            np.testing.assert_array_equal(plain_sums(histograms[0], growth.bins.offsets), expected)
            seen.append(len(codes_of(growth.bins).starts) - 1)
            return super().split(growth, level, histograms, first_child)

    with Checking() as backend:
        layouts = backend.lay_out(
            CodeColumns((codes,), np.arange(n_columns, dtype="u4")),
            np.arange(n_rows, dtype=np.uint32),
        )
        bins = as_bins(
            backend, *layouts, Binning(None, None, None, np.zeros(n_columns, bool), sizes)
        )
        for rows in None, rng.integers(n_rows, size=(1, n_rows // 2), dtype=np.uint32):
            grow(backend, bins, rule, g, h, rows, np.array([seed]))
    assert len(seen) == 2
    assert n_columns == 3 or seen[0] < n_columns


def test_noise_breaks_ties_at_random():
    nodes = grow_problem(CpuBackend(), Problem(depth=8, min_rows=1, noise=1e-9)).term.nodes
    first, twin = (np.count_nonzero(nodes["column"][nodes["gain"] > 0] == j) for j in (0, 3))
    assert 0.5 < first / twin < 2


def test_sums_do_not_overflow_on_twenty_million_rows():
    """Every row has the largest gradient and Hessian there can be, and most share a bin."""
    n_rows, n_right, almost_two = 20_000_000, 1000, np.nextafter(2, 0)
    by_row = np.zeros((n_rows, 4), np.uint8)
    by_row[:, 0] = 1
    by_row[-n_right:, 0] = 2
    h = np.full((1, 1, n_rows), almost_two)
    g = h.copy()
    g[..., -n_right:] *= -1
    rows = np.arange(n_rows, dtype=np.uint32)[None]
    bins = Bins(by_row, by_row.T.copy(), np.uint32([0, 3]), None, 3, 3)
    with CpuBackend() as backend:
        grown = grow(backend, bins, SplitRule(1, 1, 1, None), g, h, rows, np.zeros(1, int))
    binning = Binning(np.zeros(1, np.uint32), np.zeros((1, 256)), *np.zeros((2, 1), bool), [3])
    (term,) = read_trees(binning, [grown.arrays])
    assert term.nodes["cover"].tolist() == [n_rows, n_rows - n_right, n_right]
    assert term.values[1:, 0].tolist() == [-1, 1]
