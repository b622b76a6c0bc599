import numpy as np
import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--no-memory-pool",
        action="store_true",
        help="on a GPU, allocate each array on its own, so that compute-sanitizer knows its ends",
    )


@pytest.fixture
def no_shift(monkeypatch):
    """Leave a model as its rounds made it, whatever its predictions add up to."""
    monkeypatch.setattr(
        "gpuboost.engine.totals.balancing_shift",
        lambda backend, objective, scores, target: np.zeros(len(scores)),
    )
