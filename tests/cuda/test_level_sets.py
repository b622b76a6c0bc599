"""Splits on sets of levels in whole fits. `test_kernels` compares the trees themselves."""

import pytest
from numpy.testing import assert_allclose

from gpuboost import GPUBoostRegressor, SnapBoostRegressor
from tests.estimators.test_level_sets import TREES, stores


@pytest.mark.parametrize(
    "model",
    [
        SnapBoostRegressor(**TREES | {"num_iterations": 4, "min_max_depth": 3, "max_max_depth": 3}),
        GPUBoostRegressor(num_iterations=3, n_bags=2, learners=["linear_leaves"], random_state=0),
    ],
    ids=["plain trees", "sloped trees"],
)
def test_both_devices_learn_the_same_sets(gpu, model):
    X, y, _ = stores(15, 600)
    on_cpu = model.set_params(device="cpu").fit(X, y).predict(X)
    assert_allclose(model.set_params(device="cuda").fit(X, y).predict(X), on_cpu, atol=1e-6)
    assert gpu.launches["search_any_splits"]


def test_a_card_follows_sets_on_every_page(gpu):
    X, y, _ = stores(700, 14_000)
    model, rows = SnapBoostRegressor(**TREES).fit(X, y), X[:300].copy()
    rows.loc[::7, "store"] = "a new one"
    expected = model.predict(rows)
    assert_allclose(model.set_params(device="cuda").predict(rows), expected, atol=1e-12)
    assert gpu.launches["add_trees"]
