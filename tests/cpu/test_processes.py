"""Fits beside signals, other processes and other threads."""

import gc
import multiprocessing
import os
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info

import gpuboost
from gpuboost.cpu import threads
from tests.estimators.helpers import MIXED, problem, regressor
from tests.waiting import wait_until

MODELS = [
    regressor(**MIXED, n_jobs=2),
    gpuboost.GPUBoostRegressor(
        num_iterations=45, n_bags=2, n_jobs=2, random_state=0, verbose=False
    ),
    gpuboost.DeepGBoostRegressor(n_trees=3, n_layers=2, n_jobs=2, random_state=0),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


@pytest.fixture(autouse=True)
def _threads_even_for_small_work(monkeypatch):
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 100)


def fit_and_predict(model):
    X, y = problem()
    return clone(model).fit(X, y).predict(X)


def process_state():
    return threading.active_count(), [pool["num_threads"] for pool in threadpool_info()]


@pytest.mark.parametrize("candidates", [1, 2])
def test_ctrl_c_ends_a_fit_and_leaves_all_as_it_was(candidates):
    X, y = problem(rows=5000)
    model = regressor(**MIXED, selection_strategy="greedy", n_jobs=2).fit(X, y)
    before, state = model.predict(X), process_state()
    timer = threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT])

    def start_timer(state):
        if state["iteration"] == 1:
            timer.start()

    model.set_params(num_iterations=10**9)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, -y, callbacks=[start_timer], candidate_n_jobs=candidates)
    # A thread whose start or join was interrupted ends a moment later.
    wait_until(lambda: process_state() == state, seconds=10)
    assert process_state() == state
    assert_array_equal(model.predict(X), before)
    assert_array_equal(model.set_params(num_iterations=20).fit(X, y).predict(X), before)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_long_work_is_cut_into_turns_that_do_not_change_the_model(monkeypatch, n_jobs):
    expected = [fit_and_predict(model) for model in MODELS]
    monkeypatch.setattr(threads, "WORK_PER_TURN", 700)
    for model, own in zip(MODELS, expected, strict=True):
        assert_array_equal(fit_and_predict(clone(model).set_params(n_jobs=n_jobs)), own)


def test_no_turn_follows_an_interrupted_one():
    started = []

    def interrupt(worker, n_workers):
        started.append((worker, n_workers))
        raise KeyboardInterrupt

    with closing(threads.Threads(1)) as pool, pytest.raises(KeyboardInterrupt):
        pool.run(interrupt, 10 * threads.WORK_PER_TURN)
    assert started == [(0, 10)]


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_process_fits_the_same_model(method):
    expected = [fit_and_predict(model) for model in MODELS]
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_array_equal(pool.map(fit_and_predict, MODELS), expected)


def test_a_grid_search_in_two_processes():
    searches = [GridSearchCV(MODELS[0], {"p_tree": [0.1, 0.6]}, cv=2, n_jobs=n) for n in (1, 2)]
    assert_array_equal(*(each.fit(*problem()).cv_results_["mean_test_score"] for each in searches))


@every_model
def test_many_threads_predict_from_one_new_model(model):
    X, y = problem(rows=2000)
    alone, shared, state = clone(model).fit(X, y), clone(model).fit(X, y), process_state()
    batches = [X[:size] for size in (1, 7, 300, 2000)] * 8
    with ThreadPoolExecutor(8) as pool:
        for batch, predicted in zip(batches, pool.map(shared.predict, batches), strict=True):
            assert_array_equal(predicted, alone.predict(batch))
    assert process_state() == state


@every_model
def test_a_fit_that_fails_midway_leaves_the_estimator_as_it_was(model):
    X, y = problem()
    model = clone(model).fit(X, y)
    before = dict(vars(model))
    with pytest.raises(ZeroDivisionError):
        model.fit(X[:, :2], -y, callbacks=[lambda state: 1 / (1 - state["iteration"]) < 0])
    assert vars(model).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(model).items())


def test_two_hundred_fits_leak_neither_memory_nor_threads():
    model = regressor(**MIXED, num_iterations=4, n_jobs=2)

    def bytes_after(n_fits):
        for _ in range(n_fits):
            fit_and_predict(model)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    bytes_after(3)
    state = process_state()
    tracemalloc.start()  # it sees the arrays of NumPy and of Numba too
    try:
        settled = bytes_after(20)
        growth = bytes_after(200) - settled
    finally:
        tracemalloc.stop()
    # Python's own caches go on filling for a while, but by less than one score for each row.
    assert growth < 200 * problem()[1].nbytes / 2
    assert process_state() == state


def test_a_fit_frees_its_tables_without_the_garbage_collector():
    X, y = problem(rows=50_000)
    model = regressor(**MIXED, num_iterations=4, n_jobs=2).fit(X, y)
    gc.disable()
    tracemalloc.start()
    try:
        model.fit(X, y)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < np.float32(y).nbytes
