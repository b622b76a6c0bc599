"""Kernels reach cells past 2**31."""

import numpy as np

from gpuboost.backend import Bins, SplitRule
from gpuboost.learners.tree.grower import grow, tree_scores
from gpuboost.model.terms import TREE_NODE, Trees

# Zeros that are never written take no memory under emulation.
N_ROWS, N_COLUMNS = 2**17 + 64, 2**14
LAST_ROWS = np.arange(N_ROWS - 64, N_ROWS, dtype=np.uint32)


def test_growing_on_the_last_rows_by_the_last_column(gpu):
    xp = gpu.cupy
    by_row = xp.zeros((N_ROWS, N_COLUMNS), np.uint8)
    by_column = xp.zeros((N_COLUMNS, N_ROWS), np.uint8)
    codes = xp.asarray(np.repeat(np.uint8([1, 2, 3, 4]), 16))
    by_row[-64:, -1] = by_column[-1, -64:] = codes
    sizes = np.append(np.ones(N_COLUMNS - 1, int), 5)
    bins = Bins(
        by_row,
        by_column,
        xp.asarray(np.append(0, sizes).cumsum().astype("u4")),
        None,
        int(sizes.sum()),
        5,
    )
    g, h = xp.zeros((1, 1, N_ROWS)), xp.ones((1, 1, N_ROWS))
    g[0, 0, -64:] = -1.0 * codes
    rule = SplitRule(2, 1, N_COLUMNS, None)

    with gpu.backend() as backend:
        grown = grow(backend, bins, rule, g, h, xp.asarray(LAST_ROWS[None]), xp.zeros(1, np.int64))
        np.testing.assert_array_equal(tree_scores(backend, grown)[0, 0, -64:].get(), codes.get())


def test_predicting_the_last_row(emulated):
    emulated.machine.memory = 2**34
    xp = emulated.cupy
    X = xp.zeros((N_ROWS, N_COLUMNS), np.float32)
    X[-1, -1] = 1
    nodes = np.zeros(3, TREE_NODE)
    nodes["threshold"], nodes["child"] = [0.5, np.inf, np.inf], [1, 1, 2]
    nodes["column"] = N_COLUMNS - 1
    stump = Trees.flat(nodes, np.array([[0.0], [-7], [7]]), np.uint32([0]), np.uint32([0]))
    scores = xp.zeros((1, N_ROWS))
    with emulated.backend() as backend:
        backend.add_trees(X, stump, scores)
    np.testing.assert_array_equal(scores.get()[0], [-7] * (N_ROWS - 1) + [7])
