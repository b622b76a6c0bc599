"""The CPU's prediction kernels, against plain forms."""

from dataclasses import replace

import numpy as np
import pytest

from gpuboost import SnapBoostClassifier, SnapBoostRegressor
from gpuboost.cpu.backend import CpuBackend
from gpuboost.model.terms import TREE_NODE, Trees


def random_tree(rng, n_splits, n_columns, cuts, width=2):
    nodes = np.zeros(1 + 2 * n_splits, TREE_NODE)
    nodes["child"], nodes["threshold"], leaves = np.arange(len(nodes)), np.inf, [0]
    for left in range(1, len(nodes), 2):
        node = nodes[leaves.pop(rng.integers(len(leaves)))]
        node["child"], node["column"] = left, rng.integers(n_columns)
        node["threshold"], node["missing_right"] = rng.choice(cuts), rng.integers(2)
        leaves += [left, left + 1]
    return Trees.flat(nodes, rng.normal(size=(len(nodes), width)), *np.zeros((2, 1), np.uint32))


def walk(tree, X):
    at = np.zeros(len(X), np.intp)
    while (is_split := tree.nodes["child"][at] != at).any():
        node = tree.nodes[at]
        x = X[np.arange(len(X)), node["column"]]
        right = np.where(np.isnan(x), node["missing_right"], x > node["threshold"])
        if len(tree.sets):
            bins = np.nan_to_num(1 + np.ceil(x - node["threshold"]).clip(0, 254)).astype(int)
            own = tree.sets[tree.nodes["has_set"].cumsum()[at] - 1, bins // 8]
            right = np.where(node["has_set"], own >> bins % 8 & 1, right)
        at = node["child"] + right * is_split
    return tree.values[at].T


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n_rows", "width"), [(1, 1), (129, 2), (257, 7), (5001, 1)])
@pytest.mark.parametrize("sizes", [[0], [0, 1, 2, 5, 9], [126, 127, 128, 129] * 2, [900, 900]])
def test_trees_of_any_size_with_any_number_of_thresholds(sizes, n_rows, width, dtype):
    rng = np.random.default_rng(n_rows)
    cuts = np.append(rng.normal(size=1000).astype(np.float32), [-np.inf, np.inf] * 10)
    X = rng.choice(np.append(cuts[:1000], [np.nan] * 100), (n_rows, 3)).astype(dtype)
    trees, scores = (
        [random_tree(rng, size, 3, cuts, width) for size in sizes],
        np.zeros((width, n_rows)),
    )
    with CpuBackend() as backend:
        backend.add_trees(X, Trees.merge(trees, [1.0] * len(trees)), scores)
    np.testing.assert_array_equal(scores, sum(walk(tree, X) for tree in trees))


def test_sets_are_heeded_at_every_depth():
    rng = np.random.default_rng(0)
    X = rng.choice(np.append(np.arange(300), np.nan), (700, 3))
    trees = [random_tree(rng, size, 3, np.arange(40) + 0.5) for size in (1, 30, 127, 400)]
    for place, tree in enumerate(trees):
        tree.nodes["has_set"] = np.isfinite(tree.nodes["threshold"]) & (tree.nodes["column"] > 0)
        sets = rng.integers(256, size=(tree.nodes["has_set"].sum(), 32), dtype=np.uint8)
        trees[place] = replace(tree, sets=sets)
    with CpuBackend() as backend:
        backend.add_trees(X, Trees.merge(trees, [1.0] * 4), scores := np.zeros((2, len(X))))
    np.testing.assert_array_equal(scores, sum(walk(tree, X) for tree in trees))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_few_rows_get_the_bits_that_they_get_in_a_batch(n_classes, dtype, monkeypatch):
    rng = np.random.default_rng(n_classes)
    X = rng.normal(size=(400, 4)).astype(dtype)
    y = X[:, 0] + (is_gap := X[:, 1] > 0.5) * 2
    X[is_gap, 1], X[::7, 2] = np.nan, np.nan
    kind = SnapBoostClassifier if n_classes else SnapBoostRegressor
    model = kind(p_tree=1, num_iterations=9, random_state=0)
    model.fit(X, y.round() % n_classes if n_classes else y)
    predict = model.predict_proba if n_classes else model.predict
    X[0, 0], X[1, 3] = np.inf, -np.inf
    expected, labels = predict(X), model.predict(X)
    np.testing.assert_array_equal(predict(X[:3]), expected[:3])
    with pytest.raises(ValueError, match="X has 3 features"):
        predict(X[:1, :3])
    monkeypatch.delattr(CpuBackend, "add_trees")
    for rows in slice(2, 3), slice(5, 37, 2):
        np.testing.assert_array_equal(predict(np.asfortranarray(X)[rows]), expected[rows])
        np.testing.assert_array_equal(model.predict(X[rows]), labels[rows])


def test_the_cosine_is_right_to_float32_and_bounded_for_any_phase():
    x = np.concatenate([np.linspace(-7, 7, 9001), np.linspace(-3000, 3000, 9001)], dtype=np.float32)
    np.testing.assert_allclose(CpuBackend().cosine(x.copy()), np.cos(x.astype(float)), atol=6e-7)
    far = np.geomspace(1e4, 3e38, 999).astype(np.float32)
    assert np.abs(CpuBackend().cosine(np.append(far, -far))).max() < 1 + 1e-6
    zero, gap = CpuBackend().cosine(np.float32([0, np.nan]))
    assert zero == 1
    assert np.isnan(gap)
