"""`tree_engine="library"` on CUDA: cuML on a real GPU, and otherwise its stand-in."""

import importlib.util
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, mean_squared_error

from gpuboost import SnapBoostClassifier, SnapBoostRegressor
from tests.cuda.tables import table

pytest.importorskip("treelite")
standin = importlib.import_module("tests.emulation.cuml")

LIBRARY = {"tree_engine": "library", "p_tree": 1.0, "num_iterations": 10, "random_state": 0}
ONE_TREE = LIBRARY | {"num_iterations": 1, "min_max_depth": 3, "max_max_depth": 3}

# The real cuML imports much of RAPIDS, whose deprecations are not ours to mend.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture
def cuml(gpu, monkeypatch):
    if gpu.machine:
        standin.install(monkeypatch)
    elif not importlib.util.find_spec("cuml"):
        pytest.skip("this GPU has no cuML installed")


def training_loss(model, X, y):
    if hasattr(model, "classes_"):
        return log_loss(y, model.predict_proba(X))
    return mean_squared_error(y, model.predict(X))


@pytest.mark.parametrize("subsample", [1.0, 0.6])
@pytest.mark.parametrize(
    ("estimator", "n_classes"), [(SnapBoostRegressor, 0), (SnapBoostClassifier, 3)]
)
def test_a_fit_matches_that_of_the_cpu(gpu, cuml, estimator, n_classes, subsample):
    X, y = table(n_classes=n_classes)
    model = estimator(**LIBRARY, subsample=subsample, device="cuda").fit(X, y)
    reference = estimator(**LIBRARY, subsample=subsample).fit(X, y)
    loss = training_loss(model, X, y)
    assert model.device_ == "cuda"
    assert loss == pytest.approx(model.history_["training_loss"][-1], rel=1e-6)
    assert loss == pytest.approx(training_loss(reference, X, y), rel=0.01)


@pytest.mark.parametrize("unit", [1.0, 2.0**-200, 2.0**200])
def test_gains_add_up_to_what_the_tree_explains_in_any_unit(gpu, cuml, unit):
    X, y = table()
    (learner,) = SnapBoostRegressor(**ONE_TREE, device="cuda").fit(X, y * unit).ensemble_
    explained = 2 * len(X) * learner.predict(X).var()  # each row's Hessian is 2
    assert_allclose(learner.term.nodes["gain"].sum(), explained, rtol=1e-4)


def test_fewer_rows_than_a_split_needs(gpu, cuml):
    X, y = table(n_rows=5)
    model = SnapBoostRegressor(**ONE_TREE, device="cuda").fit(X, y)
    assert_allclose(model.predict(X), y.mean(), atol=1e-6)


def test_cupy_keeps_its_allocator(gpu, cuml):
    allocator = gpu.cupy.cuda.get_allocator()
    SnapBoostRegressor(**ONE_TREE, device="cuda").fit(*table())
    assert gpu.cupy.cuda.get_allocator() is allocator


@pytest.mark.parametrize(("count", "n_columns"), [(1, 4), (13, 22), (22, 22)])
def test_a_split_draws_as_many_columns_as_asked(emulated, monkeypatch, count, n_columns):
    standin.install(monkeypatch)
    export, drawn = standin.RandomForestRegressor.as_treelite, []

    def recording(forest):
        drawn.append(forest.tree.max_features_)
        return export(forest)

    monkeypatch.setattr(standin.RandomForestRegressor, "as_treelite", recording)
    model = SnapBoostRegressor(**ONE_TREE, max_features=count, device="cuda")
    model.fit(*table(n_columns=n_columns))
    assert drawn == [count]


def test_without_cuml_the_error_gives_the_install_command(gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuml.ensemble", None)
    with pytest.raises(ImportError, match=r"needs cuML.*pip install 'cuml-cu13"):
        SnapBoostRegressor(**LIBRARY, device="cuda").fit(*table())


def test_monotonic_constraints_are_refused(gpu):
    model = SnapBoostRegressor(**LIBRARY, monotonic_cst=np.array([1, 0, 0, 0]), device="cuda")
    with pytest.raises(ValueError, match=r"monotonic_cst.*tree_engine='builtin'"):
        model.fit(*table())
