"""Networks through the CUDA backend: the CPU's results, and what they cost."""

import numpy as np
import pytest

from gpuboost.estimators.nnboost import NNBoostClassifier, NNBoostRegressor, ShallowNNRegressor
from gpuboost.learners.neural.descent import STEPS_PER_WAIT
from tests.cuda.counting import LastRound
from tests.cuda.tables import fit_on_both, table

QUICK = {"num_iterations": 2, "max_iter": 15, "learning_rate_nn": 0.1, "random_state": 0}


def estimator(n_classes=0, **options):
    kind = NNBoostClassifier if n_classes else NNBoostRegressor
    return kind(**QUICK | {"device": "cuda"} | options)


def second_round(machine, n_classes=0, n_rows=600, **options):
    counters = LastRound(machine)
    model = estimator(n_classes, hidden_layer_sizes=[8], **options)
    model.fit(*table(n_rows, n_classes=n_classes), callbacks=[counters])
    return counters


@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (0, {"activation": "relu", "tol": 0.01}),
        (2, {"activation": "tanh", "selection_strategy": "greedy"}),
        (3, {"activation": "logistic", "subsample": 0.7}),
    ],
    ids=str,
)
def test_a_fit_matches_the_cpu(gpu, n_classes, options):
    X, y = table(n_classes=n_classes)
    cpu, cuda = fit_on_both(estimator(n_classes, **options), X, y)
    assert cuda.device_ == "cuda"
    assert gpu.launches["standardise"] > 0
    assert cuda.history_["validation_loss"] == pytest.approx(cpu.history_["validation_loss"], 1e-3)
    method = "decision_function" if n_classes else "predict"
    np.testing.assert_allclose(getattr(cuda, method)(X), getattr(cpu, method)(X), atol=1e-3)


def test_a_lone_network_matches_the_cpu(gpu):
    X, y = table()
    cpu, cuda = (
        ShallowNNRegressor(max_iter=15, random_state=0, device=device).fit(X, y)
        for device in ("cpu", "cuda")
    )
    assert (cuda.device_, cuda.n_iter_) == ("cuda", cpu.n_iter_)
    np.testing.assert_allclose(cuda.coef_input_, cpu.coef_input_, atol=1e-4)
    np.testing.assert_allclose(cuda.predict(X), cpu.predict(X), atol=1e-4)


def test_the_descent_waits_only_now_and_then(emulated):
    assert second_round(emulated.machine, 3, max_iter=4 * STEPS_PER_WAIT, tol=0).waits == 3 + 1


def test_more_classes_take_no_more_calls(emulated):
    def calls(n_classes):
        machine = second_round(emulated.machine, n_classes, subsample=0.9, tol=0)
        return machine.launches + machine.operations

    assert calls(3) == calls(9)


def test_a_round_moves_no_more_bytes_for_more_rows(emulated):
    def moved(n_rows):
        machine = second_round(emulated.machine, 3, n_rows, subsample=0.9, tol=0)
        return machine.bytes_uploaded, machine.bytes_downloaded

    assert moved(500) == moved(5000)
