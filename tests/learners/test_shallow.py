"""The blocked descent and the network learner, against differences and a naive descent."""

import numpy as np
import pytest
from scipy.special import expit

from gpuboost.cpu.backend import CpuBackend
from gpuboost.inference.scores import add_term
from gpuboost.learners.neural.descent import STEPS_PER_WAIT, Block, Descent
from gpuboost.learners.neural.shallow import NetworkLearner
from gpuboost.learners.step import NewtonStep, draw_rows
from tests.data.views import view_of

NAIVE = {
    "relu": (lambda x: x.clip(0, 50), lambda x: (x > 0) & (x < 50)),
    "tanh": (np.tanh, lambda x: np.cosh(x) ** -2),
    "logistic": (expit, lambda x: expit(x) * expit(-x)),
}
UNITS, COLUMNS, ALPHA = 5, 3, 0.02

every_activation = pytest.mark.parametrize("activation", NAIVE)


def problem(n_rows, n_outputs=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, COLUMNS))
    y = np.sin(rng.normal(size=(n_outputs, COLUMNS)) @ X.T) + np.arange(n_outputs)[:, None]
    v = rng.uniform(0.01, 1, y.shape)
    return X, y, v / v.sum(axis=1, keepdims=True)


def as_blocks(X, y, v):
    inputs, roots = np.vstack([X.T, np.ones(len(X))]), np.sqrt(v)
    cuts = slice(0, 40), slice(40, None)
    return [Block(inputs[:, rows], roots[:, rows], (roots * y)[:, rows]) for rows in cuts]


def unpack(network):
    hidden = network[: -UNITS - 1].reshape(UNITS, -1)
    return hidden[:, :-1].T, hidden[:, -1], network[-UNITS - 1 : -1], network[-1]


def naive_predict(network, activation, X):
    W, b, u, c = unpack(network)
    return NAIVE[activation][0](X @ W + b) @ u + c


def naive_loss(network, activation, X, y, v):
    W, _, u, _ = unpack(network)
    return v @ (naive_predict(network, activation, X) - y) ** 2 + ALPHA * ((W**2).sum() + u @ u)


def naive_descent(descent, network, X, y, v):
    activation, losses = descent.activation, []
    value, slope = NAIVE[activation]
    while len(losses) < descent.max_iter:
        W, b, u, _ = unpack(network)
        e = 2 * v * (naive_predict(network, activation, X) - y)
        back = np.outer(e, u) * slope(X @ W + b)
        hidden = np.vstack([X.T @ back + 2 * ALPHA * W, back.sum(axis=0)])
        gradient = np.r_[hidden.T.ravel(), e @ value(X @ W + b) + 2 * ALPHA * u, e.sum()]
        network = network - descent.learning_rate * gradient * min(1, 5 / np.linalg.norm(gradient))
        losses.append(naive_loss(network, activation, X, y, v))
        if len(losses) > 1 and abs(losses[-1] - losses[-2]) < descent.tol:
            break
    return network, len(losses)


@every_activation
@pytest.mark.parametrize("spread", [1, 30], ids=["usual", "saturated"])
def test_gradients_match_central_differences(activation, spread):
    X, y, v = problem(100)
    X *= spread
    descent = Descent(UNITS, activation, ALPHA, 0.1, 1, 0)
    networks = np.random.default_rng(1).normal(size=(3, UNITS * (COLUMNS + 2) + 1))
    penalties = ALPHA * (descent.draw(1, COLUMNS, np.random.default_rng(0)) != 0)
    with CpuBackend() as backend:
        groups = [slice(0, 2), slice(2, 3)]
        found = descent.evaluate(backend, as_blocks(X, y, v), groups, networks, penalties)

    for k, (network, loss, gradient) in enumerate(zip(networks, *found, strict=True)):
        nudges, own = 1e-6 * np.eye(len(network)), (activation, X, y[k], v[k])
        rises = [naive_loss(network + d, *own) - naive_loss(network - d, *own) for d in nudges]
        assert loss == pytest.approx(naive_loss(network, *own))
        np.testing.assert_allclose(gradient, np.divide(rises, 2e-6), rtol=1e-5, atol=1e-6)


@every_activation
@pytest.mark.parametrize("block_cells", [1, 400, 2**18])
@pytest.mark.parametrize(("max_iter", "tol"), [(1, 0), (25, 0), (300, 1e-3), (300, 1e9)])
def test_each_network_descends_and_stops_as_it_would_alone(activation, block_cells, max_iter, tol):
    X, y, v = problem(100)
    y[2] *= 3  # so that its first gradients are clipped
    descent = Descent(UNITS, activation, ALPHA, 0.05, max_iter, tol)
    start = descent.draw(3, COLUMNS, np.random.default_rng(1))
    with CpuBackend(1) as backend:
        backend.block_cells = block_cells
        networks, n_steps = descent.run(backend, as_blocks(X, y, v), start)
    for k in range(3):
        expected, expected_steps = naive_descent(descent, start[k], X, y[k], v[k])
        assert n_steps[k] == expected_steps
        np.testing.assert_allclose(networks[k], expected, atol=1e-10)


def test_the_descent_ends_soon_after_its_networks_stop(monkeypatch):
    passes, evaluate = [], Descent.evaluate
    monkeypatch.setattr(Descent, "evaluate", lambda *given: passes.append(1) or evaluate(*given))
    descent = Descent(UNITS, "tanh", ALPHA, 0.05, 1000, 1e-3)
    start = descent.draw(3, COLUMNS, np.random.default_rng(1))
    with CpuBackend() as backend:
        _, n_steps = descent.run(backend, as_blocks(*problem(100)), start)
    assert n_steps.max() < len(passes) <= n_steps.max() + STEPS_PER_WAIT


@pytest.mark.parametrize(("activation", "gain"), [("relu", 2), ("tanh", 1), ("logistic", 1)])
def test_starting_weights_have_the_stated_variances(activation, gain):
    descent = Descent(50, activation, 0, 0.1, 1, 0)
    hidden, output, bias = descent.layers(descent.draw(200, 8, np.random.default_rng(0)))
    assert hidden[:, :, :-1].var() == pytest.approx(gain / 8, rel=0.05)
    assert output.var() == pytest.approx(1 / 50, rel=0.05)
    assert not hidden[:, :, -1].any()
    assert not bias.any()


@every_activation
@pytest.mark.parametrize("n_drawn", [2500, 900])
def test_the_learner_fits_the_standardised_response_of_the_drawn_rows(activation, n_drawn):
    X, y, h = problem(2500)
    rows = draw_rows(np, 2500, n_drawn, 3, np.random.default_rng(0))
    descent = Descent(UNITS, activation, ALPHA, 0.1, 30, 0)
    with CpuBackend() as backend:
        backend.block_cells = 2**13
        data = view_of(backend, X, y[0])
        step = NewtonStep(-y * h, h, rows)
        proposal = NetworkLearner(descent).fit(data, step, np.random.default_rng(1))
        term, of_term = proposal.read(*proposal.arrays), np.zeros(y.shape)
        add_term(backend, term, X, of_term)
        z = backend.standardise(X, term.scaling)[:-1].T

    np.testing.assert_allclose(of_term, proposal.scores, atol=1e-5)
    for k, start in enumerate(descent.draw(3, COLUMNS, np.random.default_rng(1))):
        own, v = y[k, rows[k]], h[k, rows[k]] / h[k, rows[k]].sum()
        mean, deviation = v @ own, np.sqrt(v @ (own - v @ own) ** 2)
        network, _ = naive_descent(descent, start, z[rows[k]], (own - mean) / deviation, v)
        expected = mean + deviation * naive_predict(network, activation, z)
        np.testing.assert_allclose(proposal.scores[k], expected, atol=1e-4)


def test_a_constrained_column_is_left_out():
    X, y, h = problem(100, 1)
    learner = NetworkLearner(Descent(UNITS, "relu", ALPHA, 0.1, 3, 0))
    with CpuBackend() as backend:
        data = view_of(backend, X, y[0], np.int8([0, 1, 0]))
        proposal = learner.fit(data, NewtonStep(-y * h, h, None), np.random.default_rng(0))
    assert proposal.read(*proposal.arrays).scaling.columns.tolist() == [0, 2]
