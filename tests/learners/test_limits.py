"""The grower's interaction constraints and pruning, against naive best-first growth."""

from dataclasses import replace

import numpy as np
import pytest

from gpuboost.backend import trees
from gpuboost.cpu.backend import CpuBackend
from tests.learners.growing import ByLevels, assert_identical, grow_problem
from tests.learners.limits import BY_CHANCE, LIMITED, is_allowed, leaf_paths

ALL = LIMITED | BY_CHANCE


def best_first_scores(problem, codes, g, h):
    def fit(rows, bounds):
        total, curvature = g[rows].sum(), h[rows].sum() + problem.l2
        value = np.clip(-total / curvature, *bounds)
        return value, -value * (2 * total + curvature * value)

    def splits(rows, bounds, path):
        for column, own in enumerate(codes[rows].T):
            if len(path) == problem.depth or not is_allowed(problem.allowed, {*path, column}):
                continue
            for left in ((own >= low) & (own <= cut) for low in (0, 1) for cut in np.unique(own)):
                if min(left.sum(), (~left).sum()) < problem.min_rows:
                    continue
                (a, gain_a), (b, gain_b) = fit(rows[left], bounds), fit(rows[~left], bounds)
                if (sign := problem.directions[column]) * (b - a) >= 0:
                    halves = [(bounds[0], (a + b) / 2), ((a + b) / 2, bounds[1])]
                    ranges = halves[::sign] if sign else [bounds, bounds]
                    sides = zip((rows[left], rows[~left]), ranges, strict=True)
                    gain = round(gain_a + gain_b - fit(rows, bounds)[1], 8)
                    yield gain, [(*side, (*path, column)) for side in sides]

    def leaf(*own):
        return *max(splits(*own), key=lambda split: split[0], default=(0, [])), own

    leaves = [leaf(np.arange(len(g)), (-np.inf, np.inf), ())]
    while len(leaves) != problem.max_leaves:
        leaves.sort(key=lambda own: own[0])
        if leaves[-1][0] <= problem.min_gain:
            break
        leaves += [leaf(*side) for side in leaves.pop()[1]]
    scores = np.empty(len(g))
    for *_, (rows, bounds, _) in leaves:
        scores[rows] = fit(rows, bounds)[0]
    return scores


@pytest.mark.parametrize("problem", LIMITED.values(), ids=LIMITED)
def test_trees_match_naive_best_first_growth(problem):
    grown, (_, g, h, _) = grow_problem(CpuBackend(), problem), problem.arrays()
    for tree in range(problem.trees):
        expected = best_first_scores(problem, grown.codes, g[tree, 0], h[tree, 0])
        np.testing.assert_allclose(grown.scores[tree, 0], expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("problem", ALL.values(), ids=ALL)
def test_the_term_keeps_the_limits_and_each_one_binds(problem):
    grown = grow_problem(CpuBackend(), problem)
    term, paths = grown.term, [*leaf_paths(grown.term)]
    assert len(term.nodes) == 2 * len(paths) - problem.trees
    assert all(is_allowed(problem.allowed, columns) for *_, columns in paths)
    assert np.bincount([tree for tree, *_ in paths]).max() <= (problem.max_leaves or np.inf)
    assert (term.nodes["gain"][term.nodes["gain"] != 0] > problem.min_gain).all()
    scores = np.zeros((problem.trees * problem.width, problem.rows))
    with CpuBackend() as backend:
        backend.add_trees(problem.arrays()[0], term, scores)
    np.testing.assert_array_equal(scores, grown.scores.reshape(scores.shape))
    free = replace(problem, allowed=None, max_leaves=None, min_gain=0.0)
    assert not np.array_equal(grow_problem(CpuBackend(), free).scores, grown.scores)


@pytest.mark.parametrize("problem", ALL.values(), ids=ALL)
def test_the_order_of_growth_and_of_pruning_changes_no_tree(problem, monkeypatch):
    monkeypatch.setattr(trees, "MOST_OVERGROWTH", 2**40)
    expected = grow_problem(CpuBackend(1), problem)
    monkeypatch.setattr(trees, "MOST_OVERGROWTH", 0)
    in_batches = ByLevels(2)
    in_batches.histogram_bytes = 1
    for backend in CpuBackend(2), ByLevels(1), in_batches:
        assert_identical(grow_problem(backend, problem), expected)
