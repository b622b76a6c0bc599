"""`gpu` is a real GPU where there is one, and otherwise the emulated one.

Warnings are errors in this suite, so a fit that fell back to the CPU would fail its test.
"""

import importlib
import importlib.util
from collections import Counter
from dataclasses import dataclass, field
from functools import cache

import pytest

from tests.emulation import fake_cupy, require_compiler, thread_order
from tests.emulation.build import SANITIZER

# A bare GPU machine has no Dask.
collect_ignore = [] if importlib.util.find_spec("distributed") else ["test_communicator.py"]


@dataclass
class Gpu:
    cupy: object
    machine: object | None  # the stand-in's counters
    launches: Counter = field(default_factory=Counter)

    def backend(self):
        return importlib.import_module("gpuboost.cuda.backend").CudaBackend()


@cache
def has_real_gpu():
    try:
        return not SANITIZER and importlib.import_module("cupy").cuda.runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


def counting_launches(gpu, monkeypatch):
    card = importlib.import_module("gpuboost.cuda.device").CudaDevice
    send = card.send

    def counted(self, launch):
        gpu.launches[launch.kernel] += 1
        send(self, launch)

    monkeypatch.setattr(card, "send", counted)
    return gpu


@pytest.fixture
def emulated(monkeypatch):
    require_compiler()
    with fake_cupy() as machine:
        yield counting_launches(Gpu(importlib.import_module("cupy"), machine), monkeypatch)


@pytest.fixture
def gpu(request, monkeypatch):
    if has_real_gpu():
        cupy = importlib.import_module("cupy")
        if request.config.getoption("--no-memory-pool"):
            cupy.cuda.set_allocator(None)
        return counting_launches(Gpu(cupy, None), monkeypatch)
    return request.getfixturevalue("emulated")


@pytest.fixture(params=["forwards", "backwards"])
def either_order(request):
    with thread_order(reverse=request.param == "backwards"):
        yield
