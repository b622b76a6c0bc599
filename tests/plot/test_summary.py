import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from tests.estimators.helpers import problem, regressor
from tests.plot.helpers import BOOSTERS, fitted


@pytest.mark.parametrize("name", BOOSTERS)
def test_every_booster_has_a_short_summary_that_survives_pickling(name):
    model = fitted(name)
    summary = model.summary()
    assert summary.startswith(f"{type(model).__name__}: {model.n_iter_} round")
    assert all(f"\n  {family} " in summary for family in BOOSTERS[name][2])
    assert len(summary.splitlines()) <= 14
    assert pickle.loads(pickle.dumps(model)).summary() == summary


def test_a_summary_that_can_be_worked_out_by_hand():
    """Each round takes half of the way from the mean, 1, to 0 or 2."""
    X = pd.DataFrame({"flat": 1.0, "step\n": [0.0, 1.0] * 20})
    y = 2 * X["step\n"]
    model = regressor(num_iterations=2, learning_rate=0.5, p_tree=1.0)
    assert model.fit(X, y, eval_set=(X, y / 2 + 0.5)).summary().splitlines() == [
        "SnapBoostRegressor: 2 rounds, 2 columns, fitted on cpu",
        "Training squared error: from 1 to 0.0625",
        "Validation squared error: from 0.25 to 0.0625, best 0 in round 1",
        "Gain on the validation rows, by family:",
        "  trees  2 rounds  0.1875  100%",
        "Most important columns:",
        r"  step\n  100.0%",
    ]


def test_a_summary_has_no_nan_after_a_resumed_fit():
    model = regressor(num_iterations=2, warm_start=True).fit(*problem())
    summary = model.set_params(num_iterations=4).fit(*problem(), eval_set=problem(seed=1)).summary()
    assert "Gain on the training rows" in summary
    assert "nan" not in summary


def test_a_constant_model_says_that_it_uses_no_column():
    assert regressor().fit(np.ones((30, 2)), np.ones(30)).summary().endswith("No column is used.")


def test_a_summary_needs_a_fit():
    with pytest.raises(NotFittedError):
        regressor().summary()
