"""The public losses against their definitions, and their derivatives against differences."""

import numpy as np
import pytest
from scipy.special import expit, log_softmax

from gpuboost.losses import Logistic, MeanSquaredError, PseudoHuber, Quantile, Softmax

RNG = np.random.default_rng(0)
Y, F = 3 * RNG.normal(size=(2, 200))
STEP = 1e-5

SCALAR_LOSSES = [
    (MeanSquaredError, Y, {}, (F - Y) ** 2),
    (PseudoHuber, Y, {"delta": 2.0}, 4 * (np.sqrt(1 + ((F - Y) / 2) ** 2) - 1)),
    (Quantile, Y, {"quantile": 0.9}, np.where(Y > F, 0.9 * (Y - F), 0.1 * (F - Y))),
    (Logistic, np.sign(Y), {}, np.logaddexp(0, -np.sign(Y) * F)),
]


def slope(function, at, direction=1):
    return (function(at + STEP * direction) - function(at - STEP * direction)) / (2 * STEP)


@pytest.mark.parametrize(("loss", "y", "options", "expected"), SCALAR_LOSSES)
def test_scalar_losses(loss, y, options, expected):
    np.testing.assert_allclose(loss.compute_loss(y, F, **options), expected)
    g, h = loss.compute_derivatives(y, F, **options)
    np.testing.assert_allclose(g, slope(lambda f: loss.compute_loss(y, f, **options), F), atol=1e-7)
    curvature = slope(lambda f: loss.compute_derivatives(y, f, **options)[0], F)
    np.testing.assert_allclose(h, 1 if loss is Quantile else curvature, atol=1e-7)


def test_softmax():
    y, f = np.arange(50) % 4, F.reshape(50, 4)
    np.testing.assert_allclose(Softmax.compute_loss(y, f), -log_softmax(f, 1)[np.arange(50), y])
    g, h = Softmax.compute_derivatives(y, f)
    for k, axis in enumerate(np.eye(4)):
        first = slope(lambda f: Softmax.compute_loss(y, f), f, axis)
        second = slope(lambda f: Softmax.compute_derivatives(y, f)[0], f, axis)[:, k]
        np.testing.assert_allclose([g[:, k], h[:, k]], [first, second], atol=1e-7)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-14)])
def test_logistic_keeps_its_precision_in_the_tails(dtype, tolerance):
    f = np.array([-1e30, -70, -20, 20, 70], dtype)
    exact = f.astype(np.float64)
    loss, (g, h) = Logistic.compute_loss(1, f), Logistic.compute_derivatives(1, f)
    np.testing.assert_allclose(loss, np.logaddexp(0, -exact), rtol=tolerance)
    np.testing.assert_allclose(g, -expit(-exact), rtol=tolerance)
    assert (h > 0).all()
