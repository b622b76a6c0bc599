import gc
import os

import numpy as np
import pytest

# Idle threads of scikit-learn's would spin on the other test worker's core.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_addoption(parser):
    parser.addoption(
        "--no-memory-pool",
        action="store_true",
        help="on a GPU, allocate each array on its own, so that compute-sanitizer knows its ends",
    )


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk all the modules and tests again
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def seeded():
    """Whatever is left at `random_state=None` draws from NumPy's global generator."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture
def no_shift(monkeypatch):
    """Leave a model as its rounds made it, whatever its predictions add up to."""
    monkeypatch.setattr(
        "gpuboost.engine.totals.balancing_shift",
        lambda backend, objective, scores, *_: np.zeros(len(scores)),
    )
