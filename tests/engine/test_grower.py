"""The grower on the CPU, against a naive recursive tree."""

from dataclasses import replace

import numpy as np
import pytest

from gpuboost.backend import Bins, SplitRule
from gpuboost.cpu import threads
from gpuboost.cpu.backend import CpuBackend
from gpuboost.data.bins import Binning
from gpuboost.grower import grow, read_trees
from tests.engine.growing import PROBLEMS, Problem, assert_identical, grow_problem


def naive_scores(problem, codes, directions, g, h, rows):
    """Try every split of every node by masking, with the textbook gain."""

    def leaf(rows, bounds):
        G, H = g[:, rows].sum(axis=1), h[:, rows].sum(axis=1)
        return np.clip(-G / H, *bounds), H, G

    def splits(rows, bounds):
        parent, _, _ = leaf(rows, bounds)
        for column, own in enumerate(codes[rows].T):
            for low in (0, 1) if (own == 0).any() else (0,):
                for cut in np.unique(own):
                    left = (own >= low) & (own <= cut)
                    if min(left.sum(), (~left).sum()) < problem.min_rows:
                        continue
                    sides = leaf(rows[left], bounds), leaf(rows[~left], bounds)
                    if directions[column] * (sides[1][0] - sides[0][0])[0] < 0:
                        continue
                    gain = sum(
                        ((parent - v) * (2 * G + H * (parent + v))).sum() for v, H, G in sides
                    )
                    yield gain, column, low, cut, left, (sides[0][0] + sides[1][0])[0] / 2

    scores = np.empty((problem.width, len(codes)))

    def descend(rows, depth, bounds):
        found = list(splits(rows, bounds)) if depth < problem.depth else []
        top = max((split[0] for split in found), default=0)
        if top <= 0:
            scores[:, rows] = leaf(rows, bounds)[0][:, None]
            return
        _, column, _, _, left, middle = next(s for s in found if s[0] >= top * (1 - 1e-12))
        ranges = [(bounds[0], middle), (middle, bounds[1])][:: directions[column] or 1]
        for side, own_range in zip((left, ~left), ranges, strict=True):
            descend(rows[side], depth + 1, own_range if directions[column] else bounds)

    descend(rows, 0, (-np.inf, np.inf))
    return scores


@pytest.mark.parametrize("name", [name for name in PROBLEMS if name != "drawn columns"])
def test_trees_match_the_naive_search(name):
    problem = PROBLEMS[name]
    grown = grow_problem(CpuBackend(), problem)
    _, g, h, drawn = problem.arrays()
    directions = problem.directions[grown.binning.columns]
    for tree in range(problem.trees):
        rows = np.arange(problem.rows) if drawn is None else drawn[tree]
        expected = naive_scores(problem, grown.codes, directions, g[tree], h[tree], rows)
        actual = grown.scores[tree]
        np.testing.assert_allclose(actual[:, rows], expected[:, rows], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("problem", [*PROBLEMS.values(), Problem(rows=5000, depth=9)])
def test_the_term_predicts_from_values_what_the_tree_scored_from_bins(problem):
    grown = grow_problem(CpuBackend(), problem)
    scores = np.zeros((problem.trees * problem.width, problem.rows))
    with CpuBackend() as backend:
        backend.add_trees(problem.arrays()[0], grown.term, scores)
    np.testing.assert_array_equal(scores, grown.scores.reshape(scores.shape))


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
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 1)
    assert_identical(
        grow_problem(CpuBackend(1), problem), grow_problem(CpuBackend(n_jobs), problem)
    )


@pytest.mark.parametrize(("dense_depth", "histogram_bytes"), [(0, 2**25), (9, 1), (2, 200_000)])
def test_batches_do_not_change_the_trees(dense_depth, histogram_bytes):
    problem = replace(PROBLEMS["drawn columns"], trees=3, depth=7)
    batched = CpuBackend()
    batched.dense_depth, batched.histogram_bytes = dense_depth, histogram_bytes
    assert_identical(grow_problem(CpuBackend(), problem), grow_problem(batched, problem))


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
    bins = Bins(by_row, by_row.T.copy(), np.uint32([0, 3]), np.array([3]))
    with CpuBackend() as backend:
        grown = grow(backend, bins, SplitRule(1, 1, 1, np.zeros(1, np.int8)), g, h, rows, 0)
    binning = Binning(np.zeros(1, np.uint32), np.zeros((1, 256)), np.zeros(1, bool))
    term = read_trees(binning, *grown.arrays)
    assert term.nodes["cover"].tolist() == [n_rows, n_rows - n_right, n_right]
    assert term.values[1:, 0].tolist() == [-1, 1]
