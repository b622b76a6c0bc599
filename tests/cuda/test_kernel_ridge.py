"""Exact kernel ridge and the lone learners, through the CUDA backend."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone

from tests.cuda.tables import table
from tests.estimators.helpers import every_learner, raw_scores
from tests.estimators.test_kernel_ridge import booster


@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (0, {}),
        (0, {"alpha": 1e-6, "gamma": 1, "num_iterations": 3}),
        (2, {}),
        (3, {"subsample": 0.6}),
    ],
    ids=str,
)
def test_a_kernel_booster_matches_the_cpu(gpu, n_classes, options):
    X, y = table(n_classes=n_classes)
    task = "classification" if n_classes else "regression"
    extras = {"sample_weight": np.arange(500) % 4, "eval_set": (X[500:], y[500:])}
    cpu, cuda = (
        booster(task, p_tree=0.3, device=device, **options).fit(X[:500], y[:500], **extras)
        for device in ("cpu", "cuda")
    )
    assert cuda.device_ == "cuda"
    assert gpu.launches["standardise"] > 0
    for loss in "training_loss", "validation_loss":
        assert cuda.history_[loss] == pytest.approx(cpu.history_[loss], rel=0.01)
    moved = pickle.loads(pickle.dumps(cuda)).set_params(device="cpu")
    np.testing.assert_allclose(raw_scores(cuda, X), raw_scores(moved, X), atol=1e-6)


@every_learner
@pytest.mark.parametrize("weights", [None, np.arange(600) % 4], ids=["plain", "weighted"])
def test_a_lone_learner_matches_the_cpu(gpu, learner, weights):
    X, y = table()
    on_gpu = gpu.cupy.asarray(X)
    cuda = clone(learner).set_params(device="cuda").fit(on_gpu, y, weights)
    assert cuda.device_ == "cuda"
    assert gpu.launches
    expected = clone(learner).fit(X, y, weights).predict(X)
    np.testing.assert_allclose(cuda.predict(on_gpu).get(), expected, atol=1e-3)


@every_learner
def test_a_lone_learner_takes_a_table_with_nothing_to_learn_from(gpu, learner):
    X, y = np.ones((50, 2)), np.arange(50)
    model = clone(learner).set_params(device="cuda").fit(X, y)
    assert model.predict(X) == pytest.approx(y.mean(), abs=1e-3)


def test_the_kernel_matrix_never_crosses_to_the_host(emulated):
    X, y = table(1000)
    booster(device="cuda").fit(X, y)
    assert emulated.machine.bytes_uploaded + emulated.machine.bytes_downloaded < 10 * X.nbytes
