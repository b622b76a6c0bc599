"""A step plus a wave, on which the snapboost package's test error is known."""

import numpy as np
import pytest
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

from gpuboost import SnapBoostRegressor

SETTINGS = {"num_iterations": 80, "min_max_depth": 3, "max_max_depth": 6, "gamma": 1.0, "n_jobs": 1}

# By p_tree: the test RMSE of snapboost 1.2.0, as a mean over ten seeds.
SNAPBOOST_RMSE = {1.0: 0.166, 0.8: 0.168, 0.0: 0.391}


@pytest.mark.parametrize("p_tree", SNAPBOOST_RMSE)
def test_the_error_is_at_most_three_percent_above_snapboosts(p_tree):
    rng = np.random.default_rng(42)
    X = rng.uniform(-3, 3, (800, 2))
    y = np.where(X[:, 0] > 0, 2, -1) + 0.5 * np.sin(2 * X[:, 1]) + rng.normal(0, 0.15, 800)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.25, random_state=42)

    models = [
        SnapBoostRegressor(p_tree=p_tree, random_state=seed, **SETTINGS) for seed in range(10)
    ]
    errors = [root_mean_squared_error(y_test, model.fit(X, y).predict(X_test)) for model in models]
    assert np.mean(errors) <= 1.03 * SNAPBOOST_RMSE[p_tree]
