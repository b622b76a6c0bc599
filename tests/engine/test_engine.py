"""A whole fit with no estimator, and what it takes to extend one."""

import tracemalloc
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import gpuboost
from gpuboost import engine
from gpuboost.backend import GrownTrees
from gpuboost.cpu.backend import CpuBackend
from gpuboost.data.dataset import Matrix
from gpuboost.data.labels import Labels, join_labels
from gpuboost.device import choose_backend
from gpuboost.engine import selection
from gpuboost.engine.booster import Booster
from gpuboost.estimators.families import FAMILIES
from gpuboost.inference.scores import raw_scores
from gpuboost.learners.base import Learner
from gpuboost.learners.linear.columns import LinearLearner
from gpuboost.learners.linear.fourier import FourierLearner
from gpuboost.learners.linear.kernel import KernelLearner
from gpuboost.learners.neural import mlp
from gpuboost.learners.registry import LEARNERS
from gpuboost.learners.sklearn import SklearnLearner
from gpuboost.learners.tree import randomised
from gpuboost.learners.tree.library import LibraryTreeLearner
from gpuboost.learners.tree.plain import TreeLearner
from gpuboost.model.file.values import Known
from gpuboost.objectives import OBJECTIVES

SQUARED_ERROR = OBJECTIVES["squared_error"]
STEPPING = [
    *(each for family in FAMILIES.values() for each in family if not each.is_blended),
    TreeLearner(3, 5, None),
    LibraryTreeLearner(3, 5, None),
    LinearLearner(1.0, True),
    FourierLearner("rbf", "scale", 20, 1.0, True),
    KernelLearner("scale", 1.0, True),
    SklearnLearner(Ridge()),
]


def table(n_rows=900, n_columns=4):
    X = np.random.default_rng(0).standard_normal((n_rows, n_columns), np.float32)
    return X, 4.0 * (X[:, 0] > 0.3) + X[:, 1].astype(float) * X[:, 2] / 4


@pytest.fixture
def backend():
    with choose_backend("cpu", 1) as opened:
        yield opened


def test_it_makes_the_estimators_model(backend):
    X, y = table()
    config = engine.TrainConfig(
        objective=SQUARED_ERROR, pool=[TreeLearner(4, 10, None)], n_rounds=9
    )
    model, record = engine.train(engine.prepare(backend, X, Labels(y), config), config)
    same = gpuboost.SnapBoostRegressor(num_iterations=9, p_tree=1, min_max_depth=4, random_state=0)
    assert_array_equal(raw_scores(backend, model, X)[0], same.fit(X, y).predict(X))
    assert record.history == same.history_


def test_data_serves_many_fits_and_any_callback_ends_one(backend):
    X, y = table()
    config = engine.TrainConfig(
        objective=SQUARED_ERROR, pool=[TreeLearner(2, 10, None)], n_rounds=9
    )
    data, seen = engine.prepare(backend, X, Labels(y), config), []
    callbacks = [
        lambda _, __, latest: latest.iteration == 3,
        lambda *now: seen.append(now[2].iteration),
    ]
    (_, short), (_, whole) = engine.train(data, config, callbacks), engine.train(data, config)
    assert seen == [0, 1, 2, 3]
    assert short.history["training_loss"] == whole.history["training_loss"][:4]


@dataclass(frozen=True)
class DeepeningTrees(Learner):
    """Each tree is a level deeper than the member's last."""

    most: int

    def start(self, data):
        depths = iter(range(1, self.most + 1))
        return lambda step, rng: TreeLearner(next(depths), 1, None).start(data)(step, rng)


def test_a_stateful_learner_is_one_class_and_one_registration(monkeypatch, tmp_path):
    monkeypatch.setitem(LEARNERS, "deepening", Known(DeepeningTrees, ["most"]))
    X, y = table()
    model = gpuboost.GPUBoostRegressor(
        learners=[DeepeningTrees(3)], num_iterations=3, n_bags=2, random_state=0
    )
    model.fit(X, y).save(tmp_path / "model.zip")
    first_two = model.get_model().terms[:2]
    assert [[len(own.nodes) for own in term.parts] for term in first_two] == [[3, 3], [7, 7]]
    loaded = gpuboost.load(tmp_path / "model.zip")
    assert loaded.base_learners_ == [DeepeningTrees(3)]
    assert_array_equal(loaded.predict(X), model.predict(X))


def test_a_new_fact_about_rows_follows_them():
    @dataclass(frozen=True, eq=False)
    class WithOffset(Labels):
        offset: np.ndarray = None

    rows = np.arange(6.0)
    labels = WithOffset(rows, None, None, -rows)[1:].map(np.negative)[np.array([0, 3])]
    assert_array_equal(join_labels([labels, labels]).offset, [1, 4, 1, 4])


@pytest.mark.parametrize("objective", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("learner", [*STEPPING, *FAMILIES["network"]], ids=repr)
def test_a_member_learns_nothing_from_its_held_out_labels(backend, monkeypatch, learner, objective):
    """The table has a jump, which moves a cut, and a category, which has target means."""
    monkeypatch.setattr(mlp, "MOST_STEPS", 10)
    X, y = table()
    frame, rows = pd.DataFrame(X).assign(kind=pd.Categorical(np.arange(900) % 41)), np.arange(900)
    splits = [(rows[rows % 3 != k], rows[rows % 3 == k]) for k in range(3)]
    config = engine.TrainConfig(
        objective=OBJECTIVES[objective], pool=[learner], bagging=engine.Bagging(cv=splits)
    )
    shared_start = config.objective.start(Labels(y))

    def first_proposal(y):
        data = replace(engine.prepare(backend, frame, Labels(y), config), objective=shared_start)
        member, *_ = Booster(data, config).members
        update = member.propose([0], 0, np.inf)[0].scores
        return update.values if isinstance(update, GrownTrees) else update

    changed = y.copy()
    changed[::3] = y[::3][::-1]
    assert_array_equal(first_proposal(changed), first_proposal(y))


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("learner", STEPPING, ids=repr)
def test_a_members_scores_are_those_of_its_terms(backend, monkeypatch, learner, is_large):
    if is_large:
        backend.histogram_bytes = 1
        monkeypatch.setattr(randomised, "ROWS_PER_ROOT", 10)
        backend.block_cells = 1
    X, y = table(1100)
    config = engine.TrainConfig(objective=SQUARED_ERROR, pool=[learner], bagging=engine.Bagging(2))
    booster = Booster(engine.prepare(backend, X, Labels(y), config), config)
    assert booster.boost_round().training_loss > booster.boost_round().training_loss
    assert_allclose(booster.model_scores(), raw_scores(backend, booster.model, X), atol=1e-5)


def test_a_matrix_reads_as_one_array(backend):
    X, _ = table(10)
    matrix = Matrix(backend, [X[:6], X[6:]])
    for start, stop in np.ndindex(11, 11):
        assert_array_equal(matrix[start:stop], X[start:stop])
    assert np.shares_memory(matrix[:6], X)
    assert np.shares_memory(matrix[7:], X)


def test_a_further_member_takes_under_a_quarter_of_the_table(monkeypatch):
    monkeypatch.setattr(selection, "OPENING_ROUNDS", 0)
    monkeypatch.setattr(selection, "BLEND_ROUND", 7)
    monkeypatch.setattr(mlp, "MOST_STEPS", 5)
    monkeypatch.setattr(CpuBackend, "histogram_bytes", 2**20)  # as in a large table
    monkeypatch.setattr(CpuBackend, "can_record", lambda *_: False)
    monkeypatch.setattr("gpuboost.data.view.SAMPLE_ROWS", 500)
    X, y = table(200_000, 28)
    gpuboost.GPUBoostRegressor(num_iterations=8, n_bags=2).fit(X[:300], y[:300])  # loads kernels

    def peak(n_bags):
        tracemalloc.start()
        try:
            gpuboost.GPUBoostRegressor(
                num_iterations=8, n_bags=n_bags, n_jobs=1, random_state=0
            ).fit(X, y)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert (peak(5) - peak(2)) / 3 < X.nbytes / 4
