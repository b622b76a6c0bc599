"""Robust losses reach their minimum, however far off it is."""

import numpy as np
import pytest

from gpuboost import SnapBoostRegressor

SEEDED = {"random_state": 0, "n_jobs": 1}


def jump(size, edge):
    rng = np.random.default_rng(0)
    x = rng.random(1000)
    return x[:, None], 10 * x + size * (x > edge) + rng.standard_normal(1000)


@pytest.mark.parametrize(
    ("level", "size", "edge"), [(0.1, 5000, 0.9), (0.9, 5000, 0.6), (0.98, -5000, 0.9)]
)
def test_a_quantile_arrives_from_its_gentle_side(level, size, edge):
    model = SnapBoostRegressor(objective="quantile", objective_parameter=level, **SEEDED)
    predicted = model.fit(*jump(size, edge)).predict([[0.3], [0.95]])
    assert predicted == pytest.approx([3, size + 9.5], abs=25)
