"""The GPUBoost estimators through the CUDA backend."""

import numpy as np
import pytest

from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.engine import selection
from gpuboost.learners.linear.gaussian_process import GaussianProcessLearner
from tests.cuda.tables import table

FITS = {
    "regression": (0, {}),
    "two classes": (2, {"monotonic_cst": [1, 0, 0, 0]}),
    "many classes": (5, {"n_bags": 1}),
    "quantiles": (0, {"objective": "quantile", "objective_parameter": [0.1, 0.9]}),
}


@pytest.fixture(autouse=True)
def short_schedule(monkeypatch):
    """Each learner plays once, in the order of the pool."""
    monkeypatch.setattr(selection, "OPENING_ROUNDS", 0)
    monkeypatch.setattr(selection, "BLEND_ROUND", 7)
    monkeypatch.setattr(GaussianProcessLearner, "turns", (8,))


def booster(name, **settings):
    n_classes, own = FITS[name]
    kind = GPUBoostClassifier if n_classes else GPUBoostRegressor
    common = {"num_iterations": 8, "n_bags": 2, "random_state": 0, "early_stopping_rounds": None}
    return kind(**common | own | settings)


@pytest.mark.parametrize("name", FITS)
def test_a_fit_matches_the_cpu(gpu, name):
    X, y = table(300, n_classes=FITS[name][0])
    weights, on_gpu = 1 + np.arange(300) % 3, gpu.cupy.asarray(X)
    cpu, cuda = (
        booster(name).fit(X, y, weights),
        booster(name, device="cuda").fit(on_gpu, y, weights),
    )
    assert cuda.history_["learner_index"] == [*range(7), 8]
    assert min(gpu.launches[kernel] for kernel in ("leaf_products", "gate", "descend")) > 0
    assert bool(gpu.launches["network_gradient"]) == (name != "quantiles")
    for loss in "training_loss", "validation_loss":
        assert cuda.history_[loss] == pytest.approx(cpu.history_[loss], rel=0.01)

    method = "predict_proba" if FITS[name][0] else "predict"
    predicted = getattr(cuda, method)(on_gpu).get()
    expected = getattr(cuda.set_params(device="cpu"), method)(X)
    np.testing.assert_allclose(predicted, expected, atol=1e-5)


def test_a_round_of_all_members_waits_once_unless_it_chooses_pairs(emulated):
    waits = []
    model = booster("many classes", device="cuda")
    model.fit(*table(300, n_classes=5), callbacks=[lambda _: waits.append(emulated.machine.waits)])
    assert np.diff(waits)[[0, 1, 2, 4, 5, 6]].tolist() == [1] * 6


def test_intervals_agree_across_devices_and_stay_where_the_rows_are(gpu):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 2))
    y = X[:, 0] + np.exp(X[:, 1]) * rng.normal(size=1200)
    model = GPUBoostRegressor(num_iterations=3, n_bags=2, device="cuda", random_state=0).fit(X, y)
    assert model.get_model().intervals.spread.terms
    on_device = model.predict_interval(gpu.backend().xp.asarray(X)).get()
    np.testing.assert_allclose(on_device, model.set_params(device="cpu").predict_interval(X))


@pytest.mark.parametrize("n_classes", [0, 2])
def test_the_gaussian_process_matches_the_cpu(gpu, monkeypatch, n_classes):
    monkeypatch.setattr(GaussianProcessLearner, "turns", (1,))
    X, y = table(300, n_classes=n_classes)
    model = booster("two classes" if n_classes else "regression", num_iterations=2)
    y = y if n_classes else np.exp(y / y.std())
    expected = model.fit(X, y).history_
    assert expected["learner_weight"][1] > 0
    for key, values in model.set_params(device="cuda").fit(X, y).history_.items():
        assert values == pytest.approx(expected[key], rel=1e-3)


def test_the_effects_of_levels_match_the_cpu(gpu, monkeypatch):
    monkeypatch.setattr(GaussianProcessLearner, "turns", (1,))
    X, y = table(300, n_classes=0)
    X[:, 0] = np.arange(300) % 40
    model = booster("regression", num_iterations=2, device="cuda")
    model.fit(X, y / y.std() + 3 * (X[:, 0] % 2))
    assert model.history_["learner_weight"][1] > 0.5
    X[:3, 0] = -1, np.nan, 40
    predicted = model.predict(gpu.cupy.asarray(X)).get()
    np.testing.assert_allclose(predicted, model.set_params(device="cpu").predict(X), atol=1e-5)
