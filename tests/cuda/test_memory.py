"""What stays on the card between calls, and what is given back."""

import gc
import pickle

import numpy as np
import pytest

from gpuboost import (
    GPUBoostRegressor,
    NNBoostRegressor,
    SnapBoostKernelRidgeRegressor,
    SnapBoostRegressor,
)
from gpuboost.engine import selection
from gpuboost.learners.neural import mlp
from tests.cuda.tables import MIXED, table

X, Y = table(300)
FEW = {"num_iterations": 8, "device": "cuda", "random_state": 0}
MODELS = {
    "mixed": lambda: SnapBoostRegressor(**MIXED, device="cuda"),
    "kernel": lambda: SnapBoostKernelRidgeRegressor(**FEW, p_tree=0),
    "networks": lambda: NNBoostRegressor(**FEW, max_iter=2, verbose=False),
    "every kind of tree": lambda: GPUBoostRegressor(**FEW, n_bags=2, early_stopping_rounds=None),
}


@pytest.fixture(params=MODELS)
def new_model(request, monkeypatch):
    monkeypatch.setattr(selection, "OPENING_ROUNDS", 0)
    monkeypatch.setattr(selection, "BLEND_ROUND", 7)
    monkeypatch.setattr(mlp, "MOST_STEPS", 20)
    return MODELS[request.param]


def test_a_model_is_uploaded_once(emulated, new_model):
    model, on_gpu = new_model().fit(X, Y), emulated.cupy.asarray(X)
    first = model.predict(on_gpu).get()
    emulated.machine.reset_counters()
    np.testing.assert_array_equal(model.predict(on_gpu).get(), first)
    assert emulated.machine.bytes_uploaded < 250  # the base score, and which columns make pairs


def test_a_model_holds_memory_from_its_first_prediction_until_it_goes(gpu, new_model):
    pool = gpu.cupy.get_default_memory_pool()
    gc.collect()
    before = pool.used_bytes()
    model = new_model().fit(X, Y)
    assert pool.used_bytes() == before
    saved = pickle.dumps(model)
    model.predict(X)
    assert pool.used_bytes() > before
    assert pickle.dumps(model) == saved
    del model
    assert pool.used_bytes() == before


def test_a_model_that_changes_is_uploaded_again(gpu):
    model = SnapBoostRegressor(**MIXED, device="cuda", warm_start=True).fit(X, Y)
    for change in {"num_iterations": 15}, {"warm_start": False, "random_state": 1}:
        model.predict(X), model.predict(X.astype(np.float32))
        model.set_params(**change).fit(X, Y)
        on_cpu = pickle.loads(pickle.dumps(model)).set_params(device="cpu")
        for rows in X, X.astype(np.float32):
            np.testing.assert_allclose(model.predict(rows), on_cpu.predict(rows), atol=1e-6)


def test_a_small_call_leaves_the_callers_pool_alone(gpu):
    pool = gpu.cupy.get_default_memory_pool()
    gpu.cupy.empty(2**22)  # freed at once, into the pool
    before = pool.total_bytes()
    SnapBoostRegressor(**MIXED, device="cuda").fit(X, Y).predict(X)
    assert pool.total_bytes() >= before


def test_a_large_call_gives_back_all_that_it_took(emulated):
    emulated.machine.memory = 2**22
    on_gpu = emulated.cupy.asarray(X, order="F")  # so that the fit makes a copy
    SnapBoostRegressor(**MIXED, device="cuda").fit(on_gpu, Y)
    assert emulated.cupy.get_default_memory_pool().total_bytes() <= 1.2 * X.nbytes
