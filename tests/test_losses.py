"""The public losses against their definitions, and their derivatives against differences."""

import numpy as np
import pytest
from scipy.special import expit, log_softmax
from sklearn.metrics import mean_tweedie_deviance

from gpuboost.backend import Derivatives, KernelLoss, LossKind, Move
from gpuboost.cpu.backend import CpuBackend
from gpuboost.losses import (
    AbsoluteError,
    Gamma,
    Logistic,
    MeanSquaredError,
    Poisson,
    PseudoHuber,
    Quantile,
    Softmax,
    Tweedie,
)

RNG = np.random.default_rng(0)
Y, F = 3 * RNG.normal(size=(2, 200))
STEP = 1e-5

SCALAR_LOSSES = [
    (MeanSquaredError, Y, {}, (F - Y) ** 2),
    (PseudoHuber, Y, {"delta": 2.0}, 4 * (np.sqrt(1 + ((F - Y) / 2) ** 2) - 1)),
    (Quantile, Y, {"quantile": 0.9}, np.where(Y > F, 0.9 * (Y - F), 0.1 * (F - Y))),
    (AbsoluteError, Y, {}, abs(F - Y)),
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
    np.testing.assert_allclose(h, 1 if loss in (Quantile, AbsoluteError) else curvature, atol=1e-7)


@pytest.mark.parametrize(
    ("loss", "power", "options"),
    [(Poisson, 1, ()), (Gamma, 2, ()), (Tweedie, 1.5, ()), (Tweedie, 1.1, (1.1,))],
)
def test_deviances(loss, power, options):
    y, f = abs(Y) if loss is Gamma else Y.clip(0), F / 3
    expected = mean_tweedie_deviance(y, np.exp(f), power=power)
    assert loss.compute_loss(y, f, *options).mean() == pytest.approx(expected)
    np.testing.assert_allclose(loss.compute_loss(np.exp(f), f, *options), 0, atol=1e-12)
    first = slope(lambda f: loss.compute_loss(y, f, *options), f)
    second = slope(lambda f: loss.compute_derivatives(y, f, *options)[0], f)
    np.testing.assert_allclose(loss.compute_derivatives(y, f, *options), [first, second], atol=1e-6)


def test_softmax():
    y, f = np.arange(50) % 4, F.reshape(50, 4)
    np.testing.assert_allclose(Softmax.compute_loss(y, f), -log_softmax(f, 1)[np.arange(50), y])
    g, h = Softmax.compute_derivatives(y, f)
    for k, axis in enumerate(np.eye(4)):
        first = slope(lambda f: Softmax.compute_loss(y, f), f, axis)
        second = slope(lambda f: Softmax.compute_derivatives(y, f)[0], f, axis)[:, k]
        np.testing.assert_allclose([g[:, k], h[:, k]], [first, second], atol=1e-7)


def test_logistic_keeps_its_precision_in_the_tails():
    f = np.array([-1e30, -70, -20, 20, 70])
    loss, (g, h) = Logistic.compute_loss(1, f), Logistic.compute_derivatives(1, f)
    np.testing.assert_allclose(loss, np.logaddexp(0, -f), rtol=1e-14)
    np.testing.assert_allclose(g, -expit(-f), rtol=1e-14)
    assert (h > 0).all()


def end_round(backend, kind, y, f, update, step):
    """Each row's loss, and g and h. The kernels give only mean losses, so each row is a part."""
    xp = backend.xp
    y, f, update = map(xp.asarray, (y, f, update))
    whole = KernelLoss(kind, 0.1, xp.zeros(len(f)), slice(0, len(y)), y, None, 1)
    rows = [whole._replace(rows=slice(i, i + 1), y=y[i : i + 1]) for i in range(0, len(y), 17)]
    g, h, after = xp.empty((3, *f.shape))
    losses = backend.end_round(
        [whole, *rows], Move(f, after, update, step), Derivatives(g, h, None)
    )
    return backend.to_host([losses[1:], g, h])


def check_logistic_kernels(backend):
    f = np.concatenate([np.linspace(-40, 40, 3001), np.linspace(-690, 690, 101), [1e300, -1e300]])
    f, y = f.repeat(2), np.resize(np.float32([0, 1]), 2 * len(f))
    update = np.resize(F, len(f))
    with backend:
        (losses, *actual), (spoilt, _, h) = (
            end_round(backend, LossKind.LOGISTIC, y, f[None], update[None], step)
            for step in (0.5, np.nan)
        )
    assert np.isnan(spoilt).all()
    assert np.isfinite(h).all()  # since more rounds may run before the loop sees the loss
    f, close = f + 0.5 * update, {"rtol": 1e-12, "atol": 1e-300}
    g, h = Logistic.compute_derivatives(2 * y - 1, f)
    np.testing.assert_allclose(losses, Logistic.compute_loss(2 * y - 1, f)[::17], **close)
    np.testing.assert_allclose(np.vstack(actual), [g, np.maximum(h, 0.1 * abs(g))], **close)


def test_the_logistic_kernels_match_the_plain_form():
    check_logistic_kernels(CpuBackend())


def check_softmax_kernels(backend):
    rng = np.random.default_rng(0)
    f = rng.normal(size=(5, 999)) * 10 ** rng.uniform(-2, 3, 999)
    y, spoilt = rng.integers(5, size=999).astype(np.float32), f.copy()
    spoilt[np.arange(999) % 5, np.arange(999)] = np.nan
    with backend:
        (losses, g, h), (spoilt, *_) = (
            end_round(backend, LossKind.SOFTMAX, y, own, f, 0.0) for own in (f, spoilt)
        )
    first, second = Softmax.compute_derivatives(y, f.T)
    np.testing.assert_allclose(losses, Softmax.compute_loss(y, f.T)[::17], rtol=1e-12, atol=1e-13)
    np.testing.assert_allclose(g.T, first, rtol=1e-12, atol=1e-14)
    np.testing.assert_allclose(h.T, np.maximum(second, 0.1 * abs(first)), rtol=1e-12, atol=1e-14)
    assert np.isnan(spoilt).all()


def test_the_softmax_kernels_match_the_plain_form():
    check_softmax_kernels(CpuBackend())
