"""Robust losses reach their minimum, however far off it is."""

import numpy as np
import pytest

from gpuboost import GPUBoostRegressor, SnapBoostRegressor, losses
from tests.dask.threads import fit_apart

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


def bagged(**settings):
    return GPUBoostRegressor(n_bags=2, num_iterations=160, **SEEDED | settings)


@pytest.mark.parametrize(
    ("settings", "size", "edge"),
    [
        ({"objective": "absolute_error"}, 5000, 0.9),
        ({"objective": "pseudo_huber"}, -1e6, 0.93),
        ({"objective": "quantile", "objective_parameter": [0.1, 0.5]}, 5000, 0.96),
        ({"objective": losses.AbsoluteError}, 5000, 0.9),
    ],
)
def test_shrunken_leaves_arrive(settings, size, edge):
    near, far = bagged(**settings).fit(*jump(size, edge)).predict([[0.3], [0.98]])
    assert near == pytest.approx(3, abs=2)
    assert far == pytest.approx(size + 9.8, rel=0.002)


def test_they_arrive_with_weights_on_a_cluster():
    weights = 1 + np.arange(1000) % 3
    model = fit_apart(bagged(objective="absolute_error"), *jump(5000, 0.9), [0, 400], weights)
    assert model.predict([[0.3], [0.95]]) == pytest.approx([3, 5009.5], abs=2)
