"""The CUDA kernels give exactly what the CPU's give."""

from dataclasses import replace

import numpy as np
import pytest

from gpuboost.backend import as_nodes
from gpuboost.cpu.backend import CpuBackend
from gpuboost.data.scaling import scaling_on_device
from gpuboost.model.terms import Scaling
from tests.emulation import thread_order
from tests.engine.growing import PROBLEMS, ByLevels, assert_identical, grow_problem
from tests.engine.test_losses import check_logistic_kernels, check_softmax_kernels


@pytest.fixture(params=["forwards", "backwards"])
def either_order(request):
    with thread_order(reverse=request.param == "backwards"):
        yield


def record_histograms(backend):
    """Collects the histograms of the nodes that can be split, subtracted ones included."""
    recorded, split = [], backend.split

    def recording(growth, level, histograms, first_child):
        children = split(growth, level, histograms, first_child)
        ids, nodes, sums = backend.to_host([level.ids, growth.nodes, histograms])
        counts = as_nodes(nodes)["count"][ids.ravel()]
        recorded.extend(sums[counts >= 2 * growth.rule.min_samples_leaf])
        return children

    backend.split = recording
    return recorded


def check_growth(cuda, problem):
    cpu = ByLevels()
    cpu.dense_depth = cuda.dense_depth = 5  # so that both take the nodes in the same order
    cpu.histogram_bytes = cuda.histogram_bytes = 300_000
    expected, actual = record_histograms(cpu), record_histograms(cuda)
    assert_identical(grow_problem(cpu, problem), grow_problem(cuda, problem))
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_same_gradients_give_the_same_integers_and_trees(gpu, either_order, name):
    check_growth(gpu.backend(), PROBLEMS[name])
    assert gpu.launches["build_histograms"] == gpu.launches["choose_splits"] > 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["one row", "ragged blocks", "vector leaves"])
def test_prediction_and_scaling(gpu, either_order, name, dtype):
    problem = PROBLEMS[name]
    term, X = grow_problem(CpuBackend(), problem).term, problem.arrays()[0].astype(dtype)
    scaling = Scaling(np.uint32([2, 0]), *np.array([[-1, -9], [1, 0.5], [0.1, -0.2], [3, 0.7]]))
    results = []
    for backend in CpuBackend(), gpu.backend():
        with backend:
            matrix = backend.to_device(X)
            scores = backend.xp.zeros((problem.trees * problem.width, len(X)))
            backend.add_trees(matrix, term, scores)
            z = backend.standardise(matrix, scaling_on_device(backend, scaling))
            results.append(np.vstack(backend.to_host([scores, z])))
    np.testing.assert_array_equal(*results)


def test_sums_and_scores_by_leaf(gpu, either_order):
    rng = np.random.default_rng(0)
    leaves, a, b = (
        rng.integers(5, size=300, dtype="u4"),
        rng.normal(size=(4, 300)),
        rng.random((2, 300)),
    )
    a[0] *= 1e30
    values = rng.normal(size=(6, 2, 3))
    for backend in CpuBackend(), gpu.backend():
        with backend:
            on = [backend.xp.asarray(array) for array in (leaves, a, b, values)]
            sums, scores = backend.to_host(
                [
                    backend.leaf_products(on[0], 6, *on[1:3]),
                    backend.leaf_scores(on[0][None], on[3], on[2]),
                ]
            )
        expected = [a[:, leaves == leaf] @ b[:, leaves == leaf].T for leaf in range(6)]
        np.testing.assert_allclose(sums, expected, rtol=1e-10)
        z = np.vstack([b, np.ones(300)])
        np.testing.assert_allclose(scores[0], np.einsum("ivm,mi->vi", values[leaves], z))


def test_trees_with_slopes(gpu, either_order):
    rng, problem = np.random.default_rng(0), replace(PROBLEMS["vector leaves"], missing=0)
    flat, X = grow_problem(CpuBackend(), problem).term, problem.arrays()[0]
    slopes, columns = rng.normal(size=(*flat.values.shape, 2)), np.uint32([[4, 0], [1, 2]])

    def scores(backend, term):
        with backend:
            out = backend.xp.zeros((6, len(X)))
            backend.add_trees(backend.to_device(X), term, out)
            return backend.to_host([out])[0]

    expected = scores(CpuBackend(), flat)
    for j in range(2):
        own = replace(flat, values=slopes[:, :, j].copy())
        expected += scores(CpuBackend(), own) * X[:, columns[:, j].repeat(3)].T
    for backend in CpuBackend(), gpu.backend():
        actual = scores(backend, replace(flat, slopes=slopes, slope_columns=columns))
        np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_a_networks_kernels_match_the_cpus(gpu, either_order):
    results = []
    for backend in CpuBackend(), gpu.backend():
        drawn = np.random.default_rng(0).standard_normal((6, 333), np.float32)
        with backend:
            x, moments = backend.xp.asarray(9 * drawn[:2]), backend.xp.asarray(drawn[2:4] ** 2)
            parameters, gradient = map(backend.xp.asarray, drawn[4:])
            values = backend.gate(x)
            backend.adam_step(parameters, gradient, moments, (0.9, 0.99, 0.999, 0.01))
            results.append(np.vstack(backend.to_host([values, x, parameters, moments])))
    np.testing.assert_array_equal(*results)


def test_the_logistic_kernels_match_the_plain_form(gpu, either_order):
    check_logistic_kernels(gpu.backend())


def test_the_softmax_kernels_match_the_plain_form(gpu, either_order):
    check_softmax_kernels(gpu.backend())


@pytest.mark.parametrize("depth", [7, 12])
def test_each_backend_with_its_own_batching_grows_the_same_trees(gpu, depth):
    problem = replace(PROBLEMS["drawn columns"], rows=400, columns=3, depth=depth, min_rows=1)
    assert_identical(grow_problem(CpuBackend(), problem), grow_problem(gpu.backend(), problem))
