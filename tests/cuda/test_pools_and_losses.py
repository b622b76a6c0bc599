"""The further losses, class weights and users' learners through the CUDA backend."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

from gpuboost import SnapBoostClassifier, SnapBoostRegressor, losses
from gpuboost.estimators.hnbm import HNBMClassifier, HNBMRegressor
from gpuboost.learners.tree.plain import TreeLearner
from tests.cuda.tables import MIXED, fit_on_both, table
from tests.cuda.test_costs import one_round

OBJECTIVES = ["absolute_error", "poisson", "gamma", "tweedie"]


def check_parity(gpu, model, X, y):
    cpu, model = fit_on_both(model, X, y)
    on_cpu, on_gpu = cpu.history_, model.history_
    assert gpu.launches["build_histograms"] > 0
    for loss in "training_loss", "validation_loss":
        assert on_gpu[loss] == pytest.approx(on_cpu[loss], rel=0.01)

    method = "predict_proba" if hasattr(model, "classes_") else "predict"
    whole = getattr(model, method)(gpu.cupy.asarray(X)).get()
    *_, last_stage = getattr(model, f"staged_{method}")(X)
    expected = getattr(model.set_params(device="cpu"), method)(X)
    np.testing.assert_allclose([whole, last_stage], [expected] * 2, atol=1e-5)


@pytest.mark.parametrize("objective", [*OBJECTIVES, losses.Poisson])
def test_a_loss_matches_the_cpu(gpu, objective):
    X, y = table()
    y = np.exp(y) if objective == "gamma" else np.exp(y).round()
    check_parity(gpu, SnapBoostRegressor(objective=objective, **MIXED), X, y)


def test_class_weights_match_the_cpu(gpu):
    check_parity(gpu, SnapBoostClassifier(class_weight={0: 5}, **MIXED), *table(n_classes=3))


@pytest.mark.parametrize(("n_classes", "strategy"), [(0, "greedy"), (2, "random"), (3, "random")])
def test_a_pool_with_foreign_learners_matches_the_cpu(gpu, n_classes, strategy):
    model = (HNBMClassifier if n_classes else HNBMRegressor)(
        base_learners=[DecisionTreeRegressor(max_depth=2), Ridge(), TreeLearner(3, 10, None)],
        selection_strategy=strategy,
        num_iterations=10,
        subsample=0.7,
        random_state=0,
        verbose=False,
    )
    check_parity(gpu, model, *table(n_classes=n_classes))


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_round_waits_once(emulated, objective, monkeypatch):
    X, y = table()
    monkeypatch.setattr("tests.cuda.test_costs.table", lambda *_, **__: (X, np.exp(y)))
    assert one_round(emulated.machine, p_tree=1, objective=objective).waits == 1
