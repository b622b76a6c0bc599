import numpy as np
import pytest


@pytest.fixture
def no_shift(monkeypatch):
    """Leave a model as its rounds made it, whatever its predictions add up to."""
    monkeypatch.setattr(
        "gpuboost.estimators.totals.balancing_shift",
        lambda backend, objective, scores, target: np.zeros(len(scores)),
    )
