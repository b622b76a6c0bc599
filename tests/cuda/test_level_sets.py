"""Splits on sets of levels in whole fits. `test_kernels` compares the trees themselves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpuboost import GPUBoostRegressor, SnapBoostRegressor

TREES = {"p_tree": 1.0, "min_max_depth": 3, "learning_rate": 0.5, "random_state": 0}


def stores(n_levels, n_rows):
    rng = np.random.default_rng(0)
    store, price = rng.integers(n_levels, size=n_rows), rng.normal(size=n_rows)
    X = np.array([[f"store {k}" for k in store], price], object).T
    return X, rng.normal(size=n_levels)[store] * (1 + price)


@pytest.mark.parametrize(
    "model",
    [
        SnapBoostRegressor(**TREES, num_iterations=4, max_max_depth=3),
        GPUBoostRegressor(num_iterations=3, n_bags=2, learners=["linear_leaves"], random_state=0),
    ],
    ids=["plain trees", "sloped trees"],
)
def test_both_devices_learn_the_same_sets(gpu, model):
    X, y = stores(15, 600)
    on_cpu = model.set_params(device="cpu").fit(X, y).predict(X)
    assert_allclose(model.set_params(device="cuda").fit(X, y).predict(X), on_cpu, atol=1e-6)
    assert gpu.launches["search_any_splits"]


def test_a_card_follows_sets_on_every_page(gpu):
    X, y = stores(700, 14_000)
    model, rows = SnapBoostRegressor(**TREES, num_iterations=12).fit(X, y), X[:300].copy()
    rows[::7, 0] = "a new one"
    expected = model.predict(rows)
    assert_allclose(model.set_params(device="cuda").predict(rows), expected, atol=1e-12)
    assert gpu.launches["add_trees"]
