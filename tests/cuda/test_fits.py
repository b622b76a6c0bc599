"""Whole fits and predictions through the CUDA backend."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from gpuboost import SnapBoostClassifier, SnapBoostRegressor
from tests.cuda.tables import MIXED, fit_on_both, table

FITS = {
    "squared error": (0, {}),
    "pseudo-Huber": (0, {"objective": "pseudo_huber", "kernel_types": ["laplacian"]}),
    "monotone quantile": (0, {"objective": "quantile", "monotonic_cst": [1, 0, -1, 0]}),
    "binary": (2, {"subsample": 0.6, "max_features": 2}),
    "multiclass": (3, {"subsample": 0.8}),
    "greedy": (2, {"selection_strategy": "greedy", "line_search": True, "num_iterations": 4}),
}


def estimator(n_classes=0, **options):
    return (SnapBoostClassifier if n_classes else SnapBoostRegressor)(**MIXED | options)


def raw_scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("name", FITS)
def test_a_mixed_fit_matches_the_cpu(gpu, name):
    n_classes, options = FITS[name]
    X, y = table(n_classes=n_classes)
    cpu, cuda = fit_on_both(estimator(n_classes, **options), X, y)
    assert cuda.device_ == "cuda"
    assert gpu.launches["build_histograms"] > 0
    assert gpu.launches["standardise"] > 0
    assert cuda.history_["learner_index"] == cpu.history_["learner_index"]
    for loss in "training_loss", "validation_loss":
        assert cuda.history_[loss] == pytest.approx(cpu.history_[loss], rel=0.01)

    gpu.launches.clear()
    on_gpu = raw_scores(cuda, X)
    assert gpu.launches
    np.testing.assert_allclose(on_gpu, raw_scores(cuda.set_params(device="cpu"), X), atol=1e-6)


def test_squared_error_trees_are_identical_on_both_devices(gpu):
    X, y = table()
    models = [estimator(p_tree=1, p_linear=0, device=d).fit(X, y) for d in ("cpu", "cuda")]
    np.testing.assert_array_equal(models[0].predict(X), models[1].predict(X))


def test_a_seed_fixes_the_model(gpu):
    X, y = table(n_rows=2000 if gpu.machine else 200_000, n_classes=2)
    X[:, 3] = X[:, 0]
    fits = [estimator(2, device="cuda").fit(X, y) for _ in range(2 if gpu.machine else 5)]
    assert len({pickle.dumps(model) for model in fits}) == 1


def test_a_frame_with_text_and_dates(gpu):
    pd = pytest.importorskip("pandas")
    X, y = table(n_classes=3)
    frame = pd.DataFrame(X).assign(
        kind=np.resize(list("abc"), len(X)), day=pd.date_range("2020", periods=len(X))
    )
    labels = np.array(["low", "middle", "high"])[y]
    cpu, cuda = (estimator(3, device=device).fit(frame, labels) for device in ("cpu", "cuda"))
    assert np.mean(cuda.predict(frame) == cpu.predict(frame)) > 0.98
    assert cuda.evaluate(frame, labels) == pytest.approx(cpu.evaluate(frame, labels), rel=0.01)


def test_constant_columns_give_the_mean(gpu):
    model = estimator(device="cuda").fit(np.ones((30, 2)), np.arange(30))
    assert model.predict(np.zeros((1, 2))) == pytest.approx([14.5])


class Tensor:
    """Offers nothing but DLPack, as another framework's array would."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("wrap", [lambda array: array, Tensor], ids=["cupy", "dlpack"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_gpu_arrays_go_in_and_cupy_arrays_come_out(gpu, wrap, order):
    X, y = table(n_classes=3)
    weights = np.arange(len(X)) % 3
    on_gpu = [wrap(gpu.cupy.asarray(array, order=order)) for array in (X, 5 * y, weights)]
    expected = estimator(3, device="cuda").fit(X, 5 * y, weights)
    model = estimator(3, device="cuda").fit(*on_gpu, eval_set=on_gpu[:2])

    for method in "predict", "predict_proba", "decision_function":
        *_, last_stage = getattr(model, f"staged_{method}")(on_gpu[0])
        for result in getattr(model, method)(on_gpu[0]), last_stage:
            assert isinstance(result, gpu.cupy.ndarray)
            np.testing.assert_allclose(result.get(), getattr(expected, method)(X), atol=1e-5)
    assert model.score(*on_gpu) == expected.score(X, 5 * y, weights)


def test_the_cpu_takes_gpu_arrays_too(gpu):
    X, y = table()
    model = estimator().fit(gpu.cupy.asarray(X), gpu.cupy.asarray(y))
    np.testing.assert_array_equal(
        model.predict(gpu.cupy.asarray(X)), estimator().fit(X, y).predict(X)
    )


def test_infinity_on_the_gpu_is_read_as_on_the_host(gpu):
    X, y = table()
    X[::7, 0], X[1::7, 0] = np.inf, -np.inf
    on_gpu, expected = gpu.cupy.asarray(X), estimator(device="cuda").fit(X, y).predict(X)
    model = estimator(device="cuda").fit(on_gpu, y)
    np.testing.assert_array_equal(model.predict(on_gpu).get(), expected)
    np.testing.assert_array_equal(on_gpu.get(), X)


def test_a_model_from_the_gpu_predicts_where_there_is_no_cupy(gpu, tmp_path):
    X, y = table(n_classes=3)
    model = estimator(3, device="cuda").fit(X, y)
    (tmp_path / "model.pickle").write_bytes(pickle.dumps((model, X, model.predict_proba(X))))
    program = (
        "import pickle, sys; sys.modules['cupy'] = None;"
        "model, X, expected = pickle.loads(sys.stdin.buffer.read());"
        "assert abs(model.predict_proba(X) - expected).max() < 1e-6"
    )
    with (tmp_path / "model.pickle").open("rb") as saved:
        subprocess.run([sys.executable, "-W", "error", "-c", program], stdin=saved, check=True)
