"""The parts of the GPUBoost pool, each against its plain form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuboost.backend import SHARINGS
from gpuboost.backend.network import DAMPING, GAIN, LEVELLING_STEPS
from gpuboost.cpu.backend import CpuBackend
from gpuboost.cpu.sampling import ROW_PARTS
from gpuboost.data.labels import Labels
from gpuboost.data.pairs import pair_columns
from gpuboost.engine.calibration import calibration_factor
from gpuboost.learners.neural.mlp import _batches
from gpuboost.learners.neural.training import (
    MEMORY,
    MOMENTUM,
    MUON_RATE,
    WEIGHT_DECAY,
    Training,
    step_factors,
)
from gpuboost.learners.tree.linear_leaves import SLOPE_PENALTY
from gpuboost.model.terms import Scaling


@pytest.fixture
def backend():
    with CpuBackend(1) as opened:
        yield opened


def plain_forward(layers, values):
    for layer in layers[:-1]:
        x = layer.astype(float) @ values
        values = np.vstack([x * (1 + x / np.sqrt(1 + x * x)) / 2, np.ones(x.shape[1])])
    return layers[-1].astype(float) @ values


def test_a_networks_gradient_matches_finite_differences(backend):
    rng = np.random.default_rng(0)
    network = Training(backend, np.ones(3), 2, rng)
    inputs = rng.standard_normal((4, 20), np.float32)
    network.parameters += 0.1 * rng.standard_normal(len(network.parameters), np.float32)
    gradient = network.gradient(inputs, lambda outputs: outputs)[0]
    start = network.parameters.copy()

    def loss(place, change):
        network.parameters[:] = start
        network.parameters[place] += change
        return (plain_forward(network.layers, inputs) ** 2).sum() / 2

    places = [*range(4), *rng.integers(len(start), size=60), -1]
    expected = [(loss(place, 2**-8) - loss(place, -(2**-8))) * 2**7 for place in places]
    assert_allclose(gradient[places], expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("n_inputs", [0, 2, 90])
def test_descent_is_muon_and_adam_with_weight_decay(backend, n_inputs):
    rng = np.random.default_rng(0)
    network = Training(backend, np.ones(n_inputs), 3, rng)
    expected, mean, square = network.parameters.astype(float), 0, 0
    for taken in range(1, 6):
        gradient = rng.standard_normal(len(expected), np.float32)
        network.descend(gradient[None], step_factors(np.full(taken, 0.1))[-1])
        mean = MOMENTUM * mean + (1 - MOMENTUM) * gradient
        square = MEMORY * square + (1 - MEMORY) * gradient**2
        move = mean / np.sqrt(square / (1 - MEMORY**taken))
        _, ahead = network._views(MOMENTUM * mean + (1 - MOMENTUM) * gradient)
        for layer, own in zip(network._views(move)[1][:-1], ahead, strict=False):
            left, values, right = np.linalg.svd(own, full_matrices=False)
            values /= np.linalg.norm(values, 4)
            for _ in range(LEVELLING_STEPS):
                values = GAIN * (values - DAMPING * values**3)
            assert values.max() <= 1
            layer[:] = MUON_RATE * left * values @ right
        expected -= 0.1 * (move + WEIGHT_DECAY * expected)
    assert_allclose(network.parameters, expected, atol=1e-5)


def test_without_a_gradient_a_network_only_decays(backend):
    network = Training(backend, np.ones(2), 1, np.random.default_rng(0))
    start = network.parameters.copy()
    network.descend(0 * start[None], step_factors(np.ones(1))[0])
    assert_allclose(network.parameters, (1 - WEIGHT_DECAY) * start, rtol=1e-6)


@pytest.mark.parametrize(("n_rows", "size"), [(1, 1), (2, 1), (360, 30), (1001, 80)])
def test_an_epoch_meets_no_row_twice(n_rows, size):
    per_epoch = n_rows // size
    batches = _batches(n_rows, size, 9 * per_epoch, np.random.default_rng(0))
    assert_array_equal(batches[1:, 2:], batches[:-1, :2])
    rows = (batches[:, 2:3] + batches[:, 3:] * np.arange(size)) % n_rows
    assert [len({*epoch}) for epoch in rows.reshape(9, -1)] == [per_epoch * size] * 9


def test_each_linear_leaf_is_a_ridge_fit_about_its_centre(backend):
    rng, penalty = np.random.default_rng(0), 3.0
    leaves, z = rng.integers(1, 4, 200, np.uint32), np.vstack([rng.random((2, 200)), np.ones(200)])
    g, h = rng.standard_normal((1, 200)), rng.random((1, 200))
    values = backend.solve_leaves(
        backend.leaf_moments(leaves, 4, g, h, z[:-1]), np.array([penalty]), SLOPE_PENALTY
    )
    assert not values[0].any()
    for leaf in range(1, 4):
        own, weights = z[:, leaves == leaf], h[0, leaves == leaf]
        centred = own - np.append(np.average(own[:2], 1, weights), 0)[:, None]
        ridge = penalty * np.diag([SLOPE_PENALTY, SLOPE_PENALTY, 1])
        best = np.linalg.solve(
            centred * weights @ centred.T + ridge, -centred @ g[0, leaves == leaf]
        )
        assert_allclose(values[leaf, 0] @ own, best @ centred)


def test_importance_sampling_favours_large_gradients_and_keeps_sums_unbiased():
    rng = np.random.default_rng(0)
    g = rng.standard_normal((2, 100)) ** 3
    h = rng.random((2, 100))
    counts, weights = np.zeros((2, 100))
    is_held_out = np.isin(np.arange(100), [0, 1, 50, 99])
    g[:, is_held_out] = h[:, is_held_out] = 0
    for _ in range(3000):
        rows, factors, _ = CpuBackend().importance_sample(g, h, 50, rng.random(1))
        counts += np.bincount(rows, minlength=100) / 3000
        weights += np.bincount(rows, factors, 100) / 3000
    assert rows.shape == (50,)
    assert counts[np.abs(g).sum(axis=0).argmax()] == pytest.approx(1, abs=0.05)
    assert not counts[is_held_out].any()
    assert_allclose(weights[~is_held_out], 1, atol=0.2)


@pytest.mark.parametrize("seed", range(5))
def test_importance_sampling_is_its_plain_form(seed):
    rng = np.random.default_rng(seed)
    g, h, offset = rng.standard_cauchy((3, 500)), rng.random((3, 500)) ** 9, rng.random()
    chances = np.abs(g).sum(axis=0) / np.abs(g).sum() + 2 * h.sum(axis=0) / h.sum()
    for _ in range(SHARINGS):
        chances = np.minimum(chances * 400 / chances.sum(), 1)
    parts = np.floor(chances * ROW_PARTS) + 1
    expected = parts.cumsum().searchsorted((np.arange(400) + offset) * parts.sum() / 400, "right")
    rows, factors, _ = CpuBackend().importance_sample(g, h, 400, np.array([offset]))
    assert_array_equal(rows, expected)
    assert_allclose(factors, parts.sum() / 400 / parts[rows])


def test_a_pair_that_is_not_finite_is_missing(backend):
    scaling = Scaling(np.uint32([0, 2]), *np.array([[-9, -9], [9, 9], [1, 0], [2, 1]], float))
    made = pair_columns(backend, np.array([[3, 7, 2], [3, 7, 0], [np.nan, 7, 2]]), scaling)
    assert_array_equal(made, [[1, 6, 1.5, 3, -1], [3, 0, np.nan, 1, 1], [*[np.nan] * 3, 2, -2]])
    some = pair_columns(backend, np.array([[3, 7, 2.0]]), scaling, wanted=np.array([1, 4]))
    assert_array_equal(some, [[6, -1]])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_calibration_undoes_overconfidence(n_classes):
    rng = np.random.default_rng(0)
    truth = 2 * rng.standard_normal((n_classes, 20_000))
    y = (truth + rng.gumbel(size=truth.shape)).argmax(axis=0).astype(np.float32)
    scores = 1.25 * (np.diff(truth, axis=0) if n_classes == 2 else truth)
    target = Labels(y, classes=np.arange(n_classes))
    assert calibration_factor(scores, np.zeros(len(scores)), target) == pytest.approx(0.8, abs=0.02)


def test_a_few_rows_that_are_all_right_do_not_ask_for_certainty():
    target = Labels(np.float32([0, 1] * 10), classes=np.arange(2))
    assert calibration_factor(np.array([[-6.0, 6] * 10]), np.zeros(1), target) < 1
