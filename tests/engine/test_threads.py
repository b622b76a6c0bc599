"""A call leaves the process as it found it."""

import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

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
