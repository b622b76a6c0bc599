"""The steps of a round, on both devices, give what array code gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuboost.backend import CodeColumns, Derivatives, GrownTrees
from gpuboost.cpu.backend import CpuBackend
from gpuboost.data.bags import Bag
from gpuboost.data.dataset import Dataset, Examples
from gpuboost.data.labels import Labels
from gpuboost.data.view import DataView
from gpuboost.engine.config import TrainConfig
from gpuboost.engine.member import FusedMember, Member, Workspace
from gpuboost.learners.neural import mlp
from gpuboost.learners.neural.training import Training, step_factors
from gpuboost.learners.tree.plain import TreeLearner
from gpuboost.objectives import LogLoss
from gpuboost.objectives.residual import SquaredError
from tests.cuda.tables import table

OBJECTIVES = {0: SquaredError, 2: LogLoss, 5: LogLoss}


@pytest.fixture(params=["cpu", "cuda"])
def backend(request):
    with (
        CpuBackend() if request.param == "cpu" else request.getfixturevalue("gpu").backend() as own
    ):
        yield own


def member_on(kind, backend, n_classes, *, weighted):
    X, y = table(1300, n_classes=n_classes)
    y, classes = (y.astype(np.float32), np.arange(n_classes)) if n_classes else (y, None)
    whole = Labels(y, 1 + np.arange(len(y)) % 3 if weighted else None, classes=classes)
    objective, rows = OBJECTIVES[n_classes].start(whole), np.arange(len(y), dtype=np.uint32)
    examples = [Examples(X[own], whole[own].normalised()) for own in np.split(rows, [1000])]
    bag = Bag()
    if weighted:  # the other way to have validation rows
        examples = [Examples(X, whole.normalised())]
        bag = Bag(rows[rows % 5 > 0], rows[rows % 5 == 0])
    data = DataView(Dataset(backend, examples, np.zeros(X.shape[1], np.int8), 255), bag)
    config = TrainConfig(
        objective=type(objective), pool=[TreeLearner(2, 50, None)], learning_rate=0.9
    )
    g, h = backend.xp.empty((2, whole.n_outputs, len(examples[0].labels)))
    largest = backend.xp.empty((1, 2)) if len(g) == 1 else None
    return kind(data, objective, config, 0, Workspace(Derivatives(g, h, largest)))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_classes", OBJECTIVES)
def test_rounds_end_alike(backend, either_order, n_classes, weighted):
    def boost(kind, backend):
        member, seen = member_on(kind, backend, n_classes, weighted=weighted), []
        noise = backend.xp.asarray(np.random.default_rng(0).normal(size=member.scores.shape))
        # The steps that a round judges, and the one that it takes.
        for steps, taken in (
            ([0.5], 0.5),
            ([2.0, 1.0], 2.0),
            ([1.0], None),
            ([0.1], 0.1),
            ([], None),
        ):
            update, step = member.propose([0], 0, np.inf)[0].scores, member._newton_step(0)
            assert isinstance(update, GrownTrees) == (kind is FusedMember)
            if step.largest is not None:
                assert_array_equal(
                    *backend.to_host([step.largest, backend.largest_magnitudes(step.g, step.h)])
                )
            update = noise if taken == 2.0 else update
            losses = [member.losses_after(update, each) for each in steps]
            seen += map(np.array, backend.to_host([step.g, step.h, member.scores, *losses]))
            if taken:
                member.move(update, taken)
        return seen

    with CpuBackend() as cpu:
        for actual, expected in zip(boost(FusedMember, backend), boost(Member, cpu), strict=True):
            assert_allclose(actual, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (4, 700), (1, 30_000)], ids=str)
def test_the_same_rows_are_sampled(gpu, either_order, shape):
    rng, results = np.random.default_rng(0), []
    g, h = rng.standard_cauchy(shape), rng.random(shape)
    g[:, 1::7] = h[:, 1::7] = 0
    for backend in CpuBackend(), gpu.backend():
        with backend:
            *own, offset = map(backend.xp.asarray, (g, h, [0.3]))
            results.append(
                backend.to_host(backend.importance_sample(*own, 1 + shape[1] // 2, offset))
            )
    assert_array_equal(results[0][0], results[1][0], strict=True)
    assert_allclose(results[0][1], results[1][1], rtol=1e-4)
    assert_allclose([own[2] for own in results], h.sum())


@pytest.mark.parametrize("is_mixed", [False, True])
@pytest.mark.parametrize("has_slope", [False, True])
@pytest.mark.parametrize("n_outputs", [1, 4])
def test_a_sample_is_gathered_and_mixed(backend, either_order, n_outputs, has_slope, is_mixed):
    rng, on_device = np.random.default_rng(0), backend.xp.asarray
    g, h, slope = rng.normal(size=(n_outputs, 900)), rng.random((n_outputs, 900)), rng.random(950)
    sources = np.vstack([g * slope[:900], g]) if has_slope else g
    mixing = rng.normal(size=(3, len(sources))) if is_mixed else np.eye(len(sources))
    sample = backend.importance_sample(on_device(g), on_device(h), 500, on_device([0.5]))
    extras = on_device(slope) if has_slope else None, on_device(mixing) if is_mixed else None
    mixed = backend.mix_sample(sample, on_device(g), on_device(h), *extras)
    rows, factors, _, own_g, own_h, largest = backend.to_host([*sample, *mixed])
    assert_allclose(own_g[0], mixing @ sources[:, rows] * factors, atol=1e-12)
    assert_allclose(own_h[0, 0], h.mean(axis=0)[rows] * factors)
    assert largest.tolist() == [[abs(own_g).max(), own_h.max()]]


def test_a_leafs_penalty_falls_only_so_far(backend):
    least = backend.xp.zeros(1)
    found = [backend.leaf_penalty(backend.xp.full(1, h), 2.0, least, 0.25) for h in (8.0, 3.0, 1.0)]
    assert np.ravel(backend.to_host(found)).tolist() == [16, 6, 4]


@pytest.mark.parametrize("sizes", [[5], [2, 20], [3, 1, 4]], ids=str)
def test_columns_are_taken_from_several_tables(backend, either_order, sizes):
    rng, on_device = np.random.default_rng(0), backend.xp.asarray
    codes, rows = rng.integers(256, size=(sum(sizes), 400), dtype="u1"), rng.integers(400, size=300)
    places = rng.permutation(len(codes))[1:].astype(np.uint32)
    tables = map(on_device, np.split(codes, np.cumsum(sizes)[:-1]))
    laid = backend.lay_out(CodeColumns((*tables,), on_device(places)), on_device(rows.astype("u4")))
    by_row, by_column, taken = backend.to_host(
        [*laid, backend.take_rows(on_device(1.0 * codes), on_device(places))]
    )
    assert_array_equal(by_column[: len(places)], codes[places][:, rows])
    assert_array_equal(by_row[:, : len(places)], codes[places][:, rows].T)
    assert not by_row[:, len(places) :].any()
    assert_array_equal(taken, codes[places])


@pytest.mark.parametrize("n_rows", [0, 5, 83])
@pytest.mark.parametrize("n_classes", OBJECTIVES)
def test_a_networks_gradient_is_alike(backend, either_order, n_classes, n_rows):
    def gradient(kind, backend):
        member, rng = member_on(kind, backend, n_classes, weighted=True), np.random.default_rng(0)
        step, network = member._newton_step(0), mlp._Network(member.data)
        network._initialise(step, rng)
        parameters = network._training.parameters
        parameters += backend.xp.asarray(0.1 * rng.standard_normal(len(parameters), np.float32))
        gradient_of = network._gradient_function(step, member.data.trained, n_rows)
        return backend.to_host([gradient_of(backend.xp.asarray([700, 33, 5, 901]))])[0].sum(axis=0)

    with CpuBackend() as cpu:
        assert_allclose(gradient(FusedMember, backend), gradient(Member, cpu), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("n_inputs", [0, 6, 90])
def test_descent_from_the_parts_of_a_gradient_is_alike(gpu, either_order, n_inputs):
    results, exact = [], []
    for backend in CpuBackend(), gpu.backend():
        with backend:
            rng, xp = np.random.default_rng(0), backend.xp
            network = Training(backend, np.ones(n_inputs), 2, rng)
            for factors in step_factors(np.full(2, 0.1)):
                parts = rng.integers(-9, 9, (19, len(network.parameters))).astype(np.float32)
                gradient = parts.sum(axis=0)[None] if xp is np else xp.asarray(parts)
                network.descend(gradient, xp.asarray(factors))
            parameters, moments = backend.to_host([network.parameters, network._moments])
        results.append(parameters)
        # Only Muon's products round differently.
        views = map(network._views, (parameters, moments[1]))
        of_adam = [np.append(factors, layers[-1]) for factors, layers in views]
        exact.append(np.concatenate([moments[0], *of_adam]))
    assert_array_equal(*exact)
    assert_allclose(*results, atol=1e-5)
