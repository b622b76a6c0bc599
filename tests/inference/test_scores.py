"""The CPU's prediction kernels, against plain forms."""

import numpy as np
import pytest

from gpuboost.cpu.backend import CpuBackend
from gpuboost.model.terms import TREE_NODE, Trees


def random_tree(rng, n_splits, n_columns, cuts):
    nodes = np.zeros(1 + 2 * n_splits, TREE_NODE)
    nodes["child"], nodes["threshold"], leaves = np.arange(len(nodes)), np.inf, [0]
    for left in range(1, len(nodes), 2):
        node = nodes[leaves.pop(rng.integers(len(leaves)))]
        node["child"], node["column"] = left, rng.integers(n_columns)
        node["threshold"], node["missing_right"] = rng.choice(cuts), rng.integers(2)
        leaves += [left, left + 1]
    return Trees.flat(nodes, rng.normal(size=(len(nodes), 2)), *np.zeros((2, 1), np.uint32))


def walk(tree, X):
    at = np.zeros(len(X), np.intp)
    while (is_split := tree.nodes["child"][at] != at).any():
        node = tree.nodes[at]
        x = X[np.arange(len(X)), node["column"]]
        right = np.where(np.isnan(x), node["missing_right"], x > node["threshold"])
        at = node["child"] + right * is_split
    return tree.values[at].T


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [1, 31, 33, 9001])
@pytest.mark.parametrize("sizes", [[0], [0, 1, 5], [126, 127, 128, 129], [900, 900]])
def test_trees_of_any_size_with_any_number_of_thresholds(sizes, n_rows, dtype):
    rng = np.random.default_rng(n_rows)
    cuts = np.append(rng.normal(size=1000).astype(np.float32), [-np.inf, np.inf] * 10)
    X = rng.choice(np.append(cuts[:1000], [np.nan] * 100), (n_rows, 3)).astype(dtype)
    trees, scores = [random_tree(rng, size, 3, cuts) for size in sizes], np.zeros((2, n_rows))
    with CpuBackend() as backend:
        backend.add_trees(X, Trees.merge(trees, [1.0] * len(trees)), scores)
    np.testing.assert_array_equal(scores, sum(walk(tree, X) for tree in trees))


def test_the_cosine_is_right_to_float32_and_bounded_for_any_phase():
    x = np.concatenate([np.linspace(-7, 7, 9001), np.linspace(-3000, 3000, 9001)], dtype=np.float32)
    np.testing.assert_allclose(CpuBackend().cosine(x.copy()), np.cos(x.astype(float)), atol=6e-7)
    far = np.geomspace(1e4, 3e38, 999).astype(np.float32)
    assert np.abs(CpuBackend().cosine(np.append(far, -far))).max() < 1 + 1e-6
    zero, gap = CpuBackend().cosine(np.float32([0, np.nan]))
    assert zero == 1
    assert np.isnan(gap)
