"""What makes a GPU fit fast and safe, as counts of waits, operations and bytes."""

from collections import Counter

import numpy as np
import pytest

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, SnapBoostClassifier, SnapBoostRegressor
from gpuboost.engine import selection
from gpuboost.engine.booster import Booster
from gpuboost.learners.neural import mlp
from tests.cuda.counting import LastRound
from tests.cuda.tables import table
from tests.emulation import shared_atomics
from tests.learners.growing import Problem, grow_problem

LEARNERS = {
    "tree": {"p_tree": 1},
    "fourier": {"p_tree": 0},
    "linear": {"p_tree": 0, "p_linear": 1},
}


def estimator(n_classes=0, depth=3, **options):
    kind = SnapBoostClassifier if n_classes else SnapBoostRegressor
    settings = {"min_max_depth": depth, "max_max_depth": depth, "num_iterations": 2}
    return kind(device="cuda", random_state=0, **settings | options)


def one_round(machine, n_classes=0, n_rows=600, validated=True, **options):
    """The counters after just the second round, which sets nothing up."""
    X, y = table(n_rows, n_classes=n_classes)
    counters = LastRound(machine)
    model = estimator(n_classes, **options)
    eval_set = (X, y) if validated else None
    model.fit(X, y, np.arange(n_rows) % 5 + 1, eval_set=eval_set, callbacks=[counters])
    return counters


@pytest.mark.parametrize(
    "options",
    [
        *LEARNERS.values(),
        {"p_tree": 1, "depth": 10},
        {"p_tree": 1, "n_classes": 4, "subsample": 0.5, "max_features": 2},
        {"p_tree": 0, "n_classes": 4, "subsample": 0.5},
        {"p_tree": 1, "objective": "quantile"},
        {"p_tree": 0, "p_linear": 1, "monotonic_cst": [1, -1, 0, 0]},
        {"p_tree": 0.4, "p_linear": 0.3, "selection_strategy": "greedy", "line_search": True},
    ],
    ids=str,
)
def test_a_round_waits_once(emulated, options):
    assert one_round(emulated.machine, **options).waits == 1


def test_a_deeper_tree_waits_at_most_once_more_for_each_level(emulated):
    assert one_round(emulated.machine, p_tree=1, depth=13, min_samples_leaf=1).waits <= 1 + 3


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("depth", [2, 6])
def test_a_round_is_one_graph_with_three_nodes_for_a_level(emulated, depth, n_classes):
    machine = one_round(emulated.machine, n_classes, p_tree=1, depth=depth, validated=False)
    assert machine.launches == {
        "init_growth": 1,
        "build_histograms": depth,
        "search_splits": depth,
        "partition_rows": depth - 1,
        "end_round": 1,
        "pack_words": 1,
    }
    assert machine.graphs == 1
    # The copy of the scores, from which an unsafe step is undone, is one for each wait.
    assert machine.operations == {"upload": 1, "download": 1, "copy": 1}


@pytest.mark.parametrize(
    "options", [{}, {"early_stopping_rounds": 40}, {"subsample": 0.5}], ids=str
)
def test_sixteen_rounds_wait_once(emulated, options):
    def costs(n_rounds):
        emulated.machine.reset_counters()
        X, y = table(200)
        estimator(depth=1, p_tree=1, num_iterations=n_rounds, **options).fit(X, y, eval_set=(X, y))
        return np.array([emulated.machine.waits, emulated.machine.graphs])

    assert (costs(24 + 32) - costs(24)).tolist() == [2, 32]


@pytest.mark.parametrize("n_classes", [0, 5])
def test_a_gpuboost_round_is_a_graph_for_each_member(emulated, monkeypatch, n_classes):
    monkeypatch.setattr(selection, "OPENING_ROUNDS", 0)  # so each kind of tree has a turn
    monkeypatch.setattr(selection, "BLEND_ROUND", 99)
    kind = GPUBoostClassifier if n_classes else GPUBoostRegressor
    model = kind(num_iterations=7, n_bags=2, max_bins=16, device="cuda", random_state=0)
    model.fit(*table(150, n_classes=n_classes))
    assert emulated.machine.graphs == 2 * 7
    # With its plan, its results and a copy of its scores.
    assert emulated.machine.graph_nodes / (2 * 7) + 3 <= 40


def test_a_histogram_cell_is_four_atomics_with_no_bank_conflict(emulated):
    problem = Problem(rows=4096, columns=32, depth=1, missing=0.9)  # most rows share one bin
    with shared_atomics() as counts:
        grow_problem(emulated.backend(), problem)
    assert counts == [4 * problem.rows] * 2  # a warp's instruction serves 32 cells


@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_network_step_is_two_launches(emulated, monkeypatch, n_classes):
    monkeypatch.setattr(selection, "BLEND_ROUND", 1)

    def operations(n_steps):
        monkeypatch.setattr(mlp, "MOST_STEPS", n_steps)
        emulated.machine.reset_counters()
        model = GPUBoostClassifier(num_iterations=2, n_bags=2, device="cuda", random_state=0)
        model.fit(*table(1000, n_classes=n_classes))
        return (
            emulated.machine.launches
            + emulated.machine.operations
            + Counter(graphs=emulated.machine.graphs)
        )

    monkeypatch.setattr(Booster, "_is_gain", lambda *_: False)  # so that both fits end alike
    more = 2 * (5 - 2)  # steps of two members
    assert operations(5) - operations(2) == {"network_gradient": more, "descend": more}


def test_setting_up_takes_no_more_for_more_columns(emulated):
    def costs(n_columns):
        emulated.machine.reset_counters()
        estimator(2, depth=1, p_tree=1, num_iterations=1).fit(*table(9000, n_columns, 2))
        return emulated.machine.n_operations, emulated.machine.waits

    n_operations, n_waits = costs(28)
    assert costs(4) == (n_operations, n_waits)
    assert n_operations <= 60
    assert n_waits <= 1 + 4 + 1  # the round has one, and so have the totals


@pytest.mark.parametrize("learner", LEARNERS)
def test_more_classes_take_no_more_calls(emulated, learner):
    def calls(n_classes):
        machine = one_round(emulated.machine, n_classes, subsample=0.9, **LEARNERS[learner])
        return machine.launches + machine.operations

    assert calls(3) == calls(9)


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_round_moves_no_more_bytes_for_more_rows(emulated, learner):
    def moved(n_rows):
        machine = one_round(emulated.machine, 3, n_rows, subsample=0.9, **LEARNERS[learner])
        return machine.bytes_uploaded, machine.bytes_downloaded

    assert moved(500) == moved(5000)


def test_the_table_is_uploaded_once_and_never_comes_back(emulated):
    X, y = table(100_000, 8)
    machine, model = emulated.machine, estimator(depth=1, selection_strategy="greedy")
    model.fit(X, y)
    assert X.nbytes < machine.bytes_uploaded < 1.05 * (X.nbytes + y.nbytes)
    assert machine.bytes_downloaded < X.nbytes / 8

    on_gpu = emulated.cupy.asarray(X)
    machine.reset_counters()
    model.fit(on_gpu, y).predict(on_gpu)
    assert machine.bytes_uploaded < y.nbytes + X.nbytes / 20
    assert machine.bytes_downloaded < X.nbytes / 8


@pytest.mark.parametrize(
    "options",
    [
        *LEARNERS.values(),
        {"p_tree": 1, "depth": 9, "n_rows": 3000},
        {"p_tree": 1, "n_classes": 5, "subsample": 0.9},
        {"p_tree": 0, "n_classes": 5},
        {"p_tree": 0.5, "n_classes": 2, "selection_strategy": "greedy"},
        {"p_tree": 1, "objective": "quantile"},
    ],
    ids=str,
)
def test_no_fit_is_refused_that_would_fit(emulated, monkeypatch, options):
    estimates = []
    backend = type(emulated.backend())
    monkeypatch.setattr(backend, "require_memory", lambda _, n_bytes: estimates.append(n_bytes))
    options = dict(options)
    X, y = table(options.pop("n_rows", 20_000), n_classes=options.get("n_classes", 0))
    model = estimator(**options).fit(X, y, 1 + np.arange(len(X)) % 2, eval_set=(X[:999], y[:999]))
    assert max(estimates) <= emulated.machine.peak_bytes

    emulated.machine.reset_counters()
    getattr(model, "predict_proba", model.predict)(X)
    assert estimates[-1] <= emulated.machine.peak_bytes


def test_a_fit_that_cannot_fit_says_how_much_it_needs(gpu):
    X, y = table(150_000, 12)
    model, pool = estimator(p_tree=1, depth=1), gpu.cupy.get_default_memory_pool()
    pool.set_limit(size=16 * 2**20)
    try:
        with pytest.raises(MemoryError, match=r"needs at least \d\d MiB .* 16 MiB are available"):
            model.fit(X, y)
    finally:
        pool.set_limit(size=0)
    assert not gpu.launches
    assert model.fit(X, y).device_ == "cuda"


def test_a_fit_that_runs_out_later_says_what_to_do(emulated):
    emulated.machine.memory = 2**22
    with pytest.raises(MemoryError, match="Pass fewer rows"):
        estimator(p_tree=0, n_components=300).fit(*table(5000))


def test_a_table_too_large_to_widen_says_how_much_it_needs(gpu):
    X, y = table(200_000, 40)
    X = X.astype(np.float32)
    model, pool = estimator(p_tree=1).fit(X[:500], y[:500]), gpu.cupy.get_default_memory_pool()
    X[5, 5] = 1e-40
    pool.set_limit(size=64 * 2**20)
    try:
        with pytest.raises(MemoryError, match="needs at least 61 MiB"):
            model.predict(X)
    finally:
        pool.set_limit(size=0)
