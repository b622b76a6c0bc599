"""A crew grows the trees that one thread grows, whoever comes to help."""

import threading

import numba
import numpy as np
import pytest
from sklearn.base import clone

import gpuboost
from gpuboost.cpu import crew, subtrees
from gpuboost.cpu.depth_first import grow_with_crew
from gpuboost.cpu.jit import fetch_add
from tests.engine.fits import assert_same, frame

TREES = {"p_tree": 1, "num_iterations": 6, "min_max_depth": 7, "max_max_depth": 7}


@pytest.mark.parametrize("n_jobs", [2, 3])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (gpuboost.SnapBoostRegressor(**TREES, min_samples_leaf=1, monotonic_cst={"a": 1}), 0),
        (gpuboost.SnapBoostClassifier(**TREES, max_features=1, subsample=0.7), 2),
        (gpuboost.GPUBoostClassifier(num_iterations=22, n_bags=1), 5),
    ],
    ids=["constraints", "drawn columns", "vector leaves"],
)
def test_it_is_the_same_model(monkeypatch, model, n_classes, n_jobs):
    monkeypatch.setattr(subtrees, "CREW_CELLS", 1)
    monkeypatch.setattr(subtrees, "CELLS_PER_LOOK", 1e-3)  # so that it waits long for helpers
    monkeypatch.setattr(crew.Thrift, "pays", True)
    sizes = []

    def noting_size(search, trees, board, *limits):
        grow_with_crew(search, trees, board, *limits)
        sizes.append(board[crew.SIZE])

    monkeypatch.setattr(subtrees, "grow_with_crew", noting_size)
    X, y = frame(1500, n_classes)
    flags = np.random.default_rng(0).integers(2, size=(14, len(X)))  # which are bundled
    X = X.assign(twin=X.b, **{f"f{j}": flags[j] * X.a.abs() ** (j % 2) for j in range(14)})
    alone, together = (
        clone(model).set_params(n_jobs=n, random_state=0).fit(X, y) for n in (1, n_jobs)
    )
    assert max(sizes) > 1
    assert_same(alone, together, X)


@numba.njit(nogil=True)
def count_or_fail(board, counts, failing, rank, size):
    if not size:
        return crew.own_entry()
    if rank == failing:
        counts[0] = np.empty(2**59)[0]
    fetch_add(counts, 0, 1)
    return crew.wait_for(board, counts, 0, size)


def count(board, failing, patience):
    arguments = board, np.zeros(1, np.int64), failing
    crew.run_job(board, count_or_fail(*arguments, 0, 0), arguments, 2, patience)
    return arguments[1][0]


def test_a_job_does_not_wait_long_for_a_helper():
    assert count(crew.new_board(), -1, 1000) == 1


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_ends_the_job_on_all_threads(failing):
    board = crew.new_board()

    def keep_helping():
        while not board[crew.IS_DISMISSED]:
            crew.help_out(board)

    thread = threading.Thread(target=keep_helping)
    thread.start()
    try:
        with pytest.raises(MemoryError):
            count(board, failing, 2**60)
        assert count(board, -1, 2**60) == 2
    finally:
        board[crew.IS_DISMISSED] = True
        thread.join()


def test_a_crew_that_loses_time_is_seldom_tried():
    def seconds(with_crew):
        thrift, total = crew.Thrift(), 0
        for _ in range(2000):
            took = with_crew if (pays := thrift.pays) else 1
            thrift.note(took, had_crew=pays)
            total += took
        return total / 2000

    assert seconds(0.6) < 0.61
    assert seconds(20) < 1.07
