"""A call leaves the process as it found it."""

import threading

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from gpuboost.cpu import threads
from gpuboost.cpu.backend import CpuBackend


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_calls_restore_blas_only_when_the_last_ends():
    first, second = CpuBackend(), CpuBackend()
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        if before != {2}:
            pytest.skip("this BLAS cannot be given two threads")
        first.__enter__()
        with second:
            first.__exit__()
            assert blas_threads() != before
        assert blas_threads() == before


def test_map_keeps_order_and_an_error_leaves_no_thread():
    before = threading.active_count()
    with CpuBackend(3) as backend:
        assert list(backend.map(abs, range(0, -100, -1))) == list(range(100))
        with pytest.raises(ZeroDivisionError):
            list(backend.map(lambda i: 1 / (i - 20), range(100)))
    assert threading.active_count() == before


def test_a_cpu_quota_sets_the_default(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib reads it along with a container's quota
    monkeypatch.setattr(threads, "_machine_cores", threads._machine_cores.__wrapped__)
    assert [threads.thread_count(n_jobs) for n_jobs in (None, -1, -2, 3)] == [1, 1, 1, 3]


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_threads_do_not_multiply_under_joblib(backend):
    n_jobs = max(2, joblib.cpu_count() // 2)
    counts = joblib.Parallel(n_jobs, backend)([joblib.delayed(threads.thread_count)(None)] * 2)
    assert max(counts) <= max(1, joblib.cpu_count() // n_jobs)
