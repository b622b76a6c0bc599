"""The CUDA kernels give exactly what the CPU's give."""

from dataclasses import replace

import numpy as np
import pytest

from gpuboost.backend import as_nodes
from gpuboost.cpu.backend import CpuBackend
from gpuboost.data.scaling import scaling_on_device
from gpuboost.model.terms import TREE_NODE, Scaling, Trees
from tests.learners.growing import (
    PROBLEMS,
    SCREENED,
    ByLevels,
    Problem,
    assert_identical,
    grow_problem,
    plain_sums,
)
from tests.test_losses import check_logistic_kernels, check_softmax_kernels


def record_histograms(backend):
    """Collects the built histograms of the nodes that hold rows."""
    recorded, split = [], backend.split

    def recording(growth, level, histograms, first_child):
        built = level.ids[0], growth.nodes, histograms[: level.ids.shape[1]]
        ids, nodes, sums = backend.to_host(built)
        for own in sums[as_nodes(nodes)["count"][ids] > 0]:
            recorded.append(plain_sums(own, growth.bins.offsets) if backend.xp is np else own)
        return split(growth, level, histograms, first_child)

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
    assert gpu.launches["build_histograms"] > 0


@pytest.mark.parametrize("name", SCREENED)
def test_screened_trees_are_the_same_too(gpu, either_order, name):
    problem, cuda = SCREENED[name], gpu.backend()
    cuda.histogram_bytes = 300_000
    assert_identical(grow_problem(CpuBackend(), problem), grow_problem(cuda, problem))
    assert gpu.launches["hand_out"] == (problem.screen.depth < problem.depth)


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
    leaves = rng.integers(5, size=300, dtype="u4")
    a = rng.normal(size=(4, 300))
    b = rng.random((2, 300))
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


def test_a_networks_gates_match_the_cpus(gpu, either_order):
    results = []
    for backend in CpuBackend(), gpu.backend():
        with backend:
            x = backend.xp.asarray(9 * np.random.default_rng(0).standard_normal((2, 333), "f4"))
            results.append(np.vstack(backend.to_host([backend.gate(x), x])))
    np.testing.assert_array_equal(*results)


def test_the_logistic_kernels_match_the_plain_form(gpu, either_order):
    check_logistic_kernels(gpu.backend())


def test_the_softmax_kernels_match_the_plain_form(gpu, either_order):
    check_softmax_kernels(gpu.backend())


@pytest.mark.parametrize("depth", [7, 12])
def test_each_backend_with_its_own_batching_grows_the_same_trees(gpu, depth):
    problem = replace(PROBLEMS["drawn columns"], rows=400, columns=3, depth=depth, min_rows=1)
    assert_identical(grow_problem(CpuBackend(), problem), grow_problem(gpu.backend(), problem))


@pytest.mark.parametrize(
    "problem",
    [
        Problem(rows=300_000, columns=2, depth=2, missing=0.95),  # counts past 16 bits in a block
        Problem(rows=9000, columns=70, depth=3, max_bins=20, columns_per_split=40),
        Problem(rows=5000, columns=2, depth=11, max_bins=60, min_rows=1, trees=3),
    ],
    ids=["long", "wide", "deep"],
)
def test_larger_problems(gpu, problem):
    if not gpu.machine:  # a card has far more blocks to fill
        problem = replace(problem, rows=problem.rows * 70)
    assert_identical(grow_problem(CpuBackend(), problem), grow_problem(gpu.backend(), problem))


@pytest.mark.parametrize("n_records", [7, 7000], ids=["in shared memory", "beyond it"])
def test_each_sum_by_leaf_is_precise_for_its_own_size(gpu, either_order, n_records):
    rng = np.random.default_rng(0)
    leaves, a, b = rng.integers(n_records, size=9000, dtype="u4"), *rng.normal(size=(2, 2, 9000))
    for factors in a, b:
        factors *= 10.0 ** rng.integers(-100, 100, size=(2, n_records))[:, leaves]
    with gpu.backend() as backend:
        sums = backend.leaf_products(
            backend.xp.asarray(leaves), n_records, *map(backend.xp.asarray, (a, b))
        )
    expected, sizes = np.zeros((2, n_records, 2, 2))
    products = np.einsum("ai,bi->iab", a, b)
    np.add.at(expected, leaves, products)
    np.add.at(sizes, leaves, abs(products))
    assert (abs(sums.get() - expected) <= 1e-13 * sizes).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 21, 300], ids=["narrow", "staged", "too wide for that"])
def test_values_on_and_beside_a_threshold(gpu, either_order, dtype, width):
    tiny = float(np.finfo(np.float32).smallest_normal)
    thresholds = np.array([0, 0.1, -0.1, 0.5, 1e-42, -1e-42, 1e-60, -1e-60, -tiny, 1e39, -1e39])
    nodes = np.zeros((len(thresholds), 3), TREE_NODE)
    trees = np.arange(len(thresholds), dtype=np.uint32)
    nodes["threshold"], nodes["child"] = np.inf, 3 * trees[:, None] + [1, 1, 2]
    nodes["column"][:, 0] = width - 1
    nodes["threshold"][:, 0], nodes["missing_right"][:, 0] = thresholds, trees % 2
    stumps = Trees.flat(nodes.ravel(), np.resize([0.0, 0, 1], (nodes.size, 1)), 3 * trees, trees)

    near = np.array([0.1, 0.5, 2 * tiny, 3e38], dtype)
    near = np.concatenate([near, np.nextafter(near, 0), np.nextafter(near, np.inf), [0, tiny]])
    x = np.concatenate([near, -near, [np.nan]]).astype(dtype)
    with gpu.backend() as backend:
        scores = backend.xp.zeros((len(trees), len(x)))
        backend.add_trees(
            backend.to_device(np.pad(x[:, None], [(0, 0), (width - 1, 0)])), stumps, scores
        )
    expected = np.where(np.isnan(x), trees[:, None] % 2, x > thresholds[:, None])
    np.testing.assert_array_equal(scores.get(), expected)


@pytest.mark.parametrize("on_gpu", [False, True])
def test_subnormal_float32_values_are_kept(gpu, either_order, on_gpu):
    X = np.float32([[1e-45, -3e-40, 0], [-0.0, np.nan, 2.5]])
    with gpu.backend() as backend:

        def move(rows):
            return backend.vet(gpu.cupy.asarray(rows))[0] if on_gpu else backend.to_device(rows)

        np.testing.assert_array_equal(move(X).get(), X.astype(np.float64), strict=True)
        assert move(X[1:]).dtype == np.float32


@pytest.mark.parametrize("order", ["C", "F"])
def test_large_arrays_cross_in_pieces(gpu, monkeypatch, order):
    monkeypatch.setattr("gpuboost.cuda.transfers.PIECE_BYTES", 1000)
    X = np.asarray(np.random.default_rng(0).normal(size=(777, 5)), order=order)
    with type(gpu.backend())(n_threads=3) as backend:
        uploaded = backend.to_device(X)
        np.testing.assert_array_equal(uploaded.get(), X)
        np.testing.assert_array_equal(backend.to_host([uploaded.T])[0], X.T)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("odd", [1e-42, np.inf, -np.inf, np.nan])
def test_one_value_that_is_not_finite_is_found(gpu, either_order, dtype, odd):
    X = np.ones((900, 3), dtype)
    X[877, 1] = odd
    with gpu.backend() as backend:
        assert backend.is_finite(gpu.cupy.asarray(X)) == np.isfinite(odd)
        assert backend.vet(gpu.cupy.asarray(X))[1] == np.isinf(odd)


@pytest.mark.parametrize(("n_outputs", "n_slopes"), [(1, 0), (3, 0), (1, 6), (4, 2)])
def test_linear_leaves(gpu, either_order, n_outputs, n_slopes):
    rng, results = np.random.default_rng(0), []
    leaves, z = rng.integers(1, 5, 700, np.uint32), rng.normal(1, 2, (n_slopes, 700))
    arrays = leaves, rng.normal(size=(n_outputs, 600)), rng.random((n_outputs, 600)), z, [0.5]
    for backend in CpuBackend(), gpu.backend():
        with backend:
            own, g, h, inputs, penalty = map(backend.xp.asarray, arrays)
            moments = backend.leaf_moments(own, 6, g, h, inputs)
            results.append(backend.to_host([moments, backend.solve_leaves(moments, penalty, 2.0)]))
    for expected, actual in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-11)


def test_a_card_with_48_kb_of_shared_memory(emulated, monkeypatch):
    monkeypatch.setattr("tests.emulation.standin.cuda._OPT_IN_SHARED_BYTES", 48 << 10)
    for name in "wider than shared memory", "odd shared Hessian":
        check_growth(emulated.backend(), PROBLEMS[name])
