"""The kernels are clean under the sanitizers, and the checks do notice a kernel that is broken."""

import pytest

from benchmarks.gpu.checks import KERNEL_TESTS
from tests.cuda.test_kernels import check_growth
from tests.emulation import require_compiler, run_pytest, run_python
from tests.learners.growing import PROBLEMS

WITHOUT_AN_ATOMIC = """
from gpuboost.cuda.source import read_source
from tests.emulation import fake_cupy
from tests.learners.growing import PROBLEMS, grow_problem

broken = read_source().replace("atomicAdd(low, u32(amount))", "((*low += amount) - u32(amount))")
with fake_cupy():
    from gpuboost.cuda import backend
    from gpuboost.cuda import device as card
    card.read_source = lambda: broken
    grow_problem(backend.CudaBackend(), PROBLEMS["plain"])
"""


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_kernels_are_clean(sanitizer):
    require_compiler()
    result = run_pytest(sanitizer, "-q", *KERNEL_TESTS, "-k", "forwards and not 48_kb")
    assert result.returncode == 0, result.stdout


def test_a_missing_atomic_is_caught():
    require_compiler()
    result = run_python("thread", "-c", WITHOUT_AN_ATOMIC)
    assert "data race" in result.stdout
    assert "add_in_halves" in result.stdout


@pytest.mark.parametrize(
    "after", ["words)[i] = {};", "slot * growth.n_bins * (n_derivatives + 1));"]
)
def test_a_missing_barrier_is_caught(emulated, monkeypatch, after):
    from gpuboost.cuda import device as card

    head, tail = card.read_source().split(after)
    broken = head + after + tail.replace("__syncthreads();", "", 1)
    monkeypatch.setattr(card, "read_source", lambda: broken)
    with pytest.raises((AssertionError, ValueError)):  # other trees, or records that are no tree
        check_growth(emulated.backend(), PROBLEMS["gaps"])
