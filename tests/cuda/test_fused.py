"""Each fused kernel gives what the array code that it stands in for gives on the CPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuboost.backend import GrownTrees
from gpuboost.cpu.backend import CpuBackend
from gpuboost.data.bags import Bag
from gpuboost.data.dataset import Dataset, Examples
from gpuboost.data.labels import Labels
from gpuboost.data.view import DataView
from gpuboost.engine.config import TrainConfig
from gpuboost.engine.member import FusedMember, new_member
from gpuboost.learners.neural.mlp import _Network
from gpuboost.learners.tree.plain import TreeLearner
from gpuboost.model.terms import Sum
from gpuboost.objectives import LogLoss
from gpuboost.objectives.residual import SquaredError
from tests.cuda.tables import table

OBJECTIVES = {0: SquaredError, 2: LogLoss, 5: LogLoss}
NO_TERM = Sum((), ())


def member_on(backend, n_classes, *, weighted):
    X, y = table(1300, n_classes=n_classes)
    y, classes = (y.astype(np.float32), np.arange(n_classes)) if n_classes else (y, None)
    whole = Labels(y, 1 + np.arange(len(y)) % 3 if weighted else None, classes=classes)
    objective, rows = OBJECTIVES[n_classes].start(whole), np.arange(len(y), dtype=np.uint32)
    examples, bag = (
        [Examples(X[own], whole[own].normalised()) for own in np.split(rows, [1000])],
        Bag(),
    )
    if weighted:  # the other way to have validation rows
        examples, bag = (
            [Examples(X, whole.normalised())],
            Bag(rows[rows % 5 > 0], rows[rows % 5 == 0]),
        )
    data = DataView(Dataset(backend, examples, np.zeros(X.shape[1], np.int8), 255), bag)
    return new_member(
        data,
        objective,
        TrainConfig(objective=type(objective), pool=[TreeLearner(2, 50, None)], learning_rate=0.9),
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_classes", OBJECTIVES)
def test_rounds_end_alike(gpu, either_order, n_classes, weighted):
    def boost(backend):
        member, rng, seen = (
            member_on(backend, n_classes, weighted=weighted),
            np.random.default_rng(0),
            [],
        )
        # The steps that a round judges, and the one that it takes.
        for steps, taken in (
            ([0.5], 0.5),
            ([2.0, 1.0], 2.0),
            ([1.0], None),
            ([0.1], 0.1),
            ([], None),
        ):
            step = member.newton_step(0, rng, np.inf)
            update = TreeLearner(2, 50, None).fit(member.data, step, rng).scores
            assert (
                isinstance(update, GrownTrees)
                == isinstance(member, FusedMember)
                == bool(backend.fused)
            )
            if taken == 2.0:
                update = backend.xp.asarray(rng.normal(size=member.scores.shape))
            losses = [loss for each in steps for loss in member.losses_after(update, each)]
            if step.largest is not None:
                assert_array_equal(
                    step.largest.get(), backend.largest_magnitudes(step.g, step.h).get()
                )
            if taken:
                member.advance(update, NO_TERM, taken)
            seen += map(np.array, backend.to_host([step.g, step.h, member.scores, *losses]))
        return seen

    with CpuBackend() as cpu, gpu.backend() as cuda:
        for actual, expected in zip(boost(cuda), boost(cpu), strict=True):
            assert_allclose(actual, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (4, 700)], ids=str)
def test_the_same_rows_are_sampled(gpu, either_order, shape):
    rng, results = np.random.default_rng(0), []
    g, h = rng.standard_cauchy(shape), rng.random(shape)
    g[:, 1::7] = h[:, 1::7] = 0
    for backend in CpuBackend(), gpu.backend():
        with backend:
            own = backend.xp.asarray(g), backend.xp.asarray(h)
            drawn = backend.importance_sample(*own, 1 + shape[1] // 2, 0.3)
            results.append(backend.to_host(drawn))
    assert_array_equal(results[0][0], results[1][0], strict=True)
    assert_allclose(results[0][1], results[1][1], rtol=1e-4)


@pytest.mark.parametrize("n_rows", [0, 5, 83])
@pytest.mark.parametrize("n_classes", OBJECTIVES)
def test_a_networks_gradient_is_alike(gpu, either_order, n_classes, n_rows):
    def gradients(backend):
        member, rng = member_on(backend, n_classes, weighted=True), np.random.default_rng(0)
        step = member.newton_step(0, rng, np.inf)
        network = _Network(member.data)
        network._initialise(step, rng)
        parameters = network._training.parameters
        parameters += backend.xp.asarray(0.1 * rng.standard_normal(len(parameters), np.float32))
        rows, previous = backend.xp.asarray(rng.integers(1000, size=(2, n_rows)))
        gradient_of = network._gradient_function(step, member.data.trained, 0.05, n_rows)
        return [
            backend.to_host([gradient_of(rows, noise)])[0].reshape(-1, len(parameters)).sum(axis=0)
            for noise in (None, previous)
        ]

    with CpuBackend() as cpu, gpu.backend() as cuda:
        assert_allclose(gradients(cuda), gradients(cpu), rtol=1e-4, atol=1e-4)
    assert gpu.launches["network_gradient"] == 2


def test_adam_adds_up_the_parts_of_a_gradient(gpu, either_order):
    results = []
    for backend in CpuBackend(), gpu.backend():
        parts = np.random.default_rng(0).integers(-9, 9, (19, 70)).astype(np.float32)
        with backend:
            parameters, moments = (
                backend.xp.ones(70, np.float32),
                backend.xp.ones((2, 70), np.float32),
            )
            gradient = backend.xp.asarray(parts) if backend.fused else parts.sum(axis=0)
            backend.adam_step(parameters, gradient, moments, (0.9, 0.99, 0.999, 0.01))
            results.append(np.vstack(backend.to_host([parameters, moments])))
    assert_array_equal(*results)
