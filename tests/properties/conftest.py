import pytest

from gpuboost import selection
from tests.cuda.conftest import emulated, gpu

__all__ = ["emulated", "gpu"]


@pytest.fixture(autouse=True)
def short_schedule(monkeypatch):
    """Each of GPUBoost's learners plays within eight rounds."""
    monkeypatch.setattr(selection, "OPENING_ROUNDS", 0)
    monkeypatch.setattr(selection, "RIVAL_ROUND", 7)
    monkeypatch.setattr("gpuboost.learners.perceptron.MOST_STEPS", 20)
