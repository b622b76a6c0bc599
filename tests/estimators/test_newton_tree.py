"""NewtonTreeClassifier, against a brute-force minimiser of its quadratic."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuboost import NewtonTreeClassifier
from gpuboost.learners.tree.lasso import minimise_quadratics
from tests.estimators.helpers import problem, uneven_weights
from tests.estimators.test_contract import RELATIVE_WEIGHTS


def newton(**parameters):
    return NewtonTreeClassifier(**{"num_iterations": 20, "learning_rate": 0.3} | parameters)


def brute_force(a, g, l1):
    """The least value and its place, over every pattern of signs."""
    found = []
    for signs in map(np.array, product((-1, 0, 1), repeat=len(g))):
        x, free = np.zeros(len(g)), signs != 0
        x[free] = np.linalg.lstsq(a[free][:, free], -(g + l1 * signs)[free])[0]
        found.append((g @ x + x @ a @ x / 2 + (l1 * np.abs(x)).sum(), x))
    return min(found, key=lambda pair: pair[0])


def quadratic(p, y, weights, l2):
    weighted = weights[:, None] * p
    g = weighted.sum(axis=0) - np.bincount(y, weights, p.shape[1])
    return np.diag(weighted.sum(axis=0) + l2) - weighted.T @ p, g


@parametrize_with_checks([newton()], expected_failed_checks=lambda _: RELATIVE_WEIGHTS)
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("l2", [0, 0.01, 5])
def test_the_lasso_matches_brute_force(l2):
    rng = np.random.default_rng(0)
    l1 = np.array([0, 3, 8, 30])
    problems = [
        quadratic(rng.dirichlet(np.ones(4), n), rng.integers(4, size=n), np.ones(n), l2)
        for n in rng.integers(1, 3000, 40)
    ]
    solved = minimise_quadratics(*map(np.array, zip(*problems, strict=True)), l1)
    for (a, g), x in zip(problems, solved, strict=True):
        value = g @ x + x @ a @ x / 2 + l1 @ np.abs(x)
        assert value == pytest.approx(brute_force(a, g, l1)[0], rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3, 4, 6])
def test_the_second_round_has_the_best_split_and_leaves(n_classes):
    X, signal = problem(rows=200, noise=0.5)
    X, y = X.round(1), (signal.argsort().argsort() * n_classes // 200)
    l1, l2 = np.linspace(0.5, 6, n_classes), np.linspace(4, 1, n_classes)
    class_weight, weights = {0: 3.0}, uneven_weights(200)
    model = newton(
        num_iterations=2, learning_rate=0.1, max_depth=1, l1=l1, l2=l2, class_weight=class_weight
    )
    model.fit(X, y, weights)
    weights = weights * np.where(y == 0, 3, 1)
    weights /= weights.mean()
    p, _ = model.staged_predict_proba(X)

    def side(rows):
        return quadratic(p[rows], y[rows], weights[rows], l2)

    def strength(rows):
        a, g = side(rows)
        return g @ np.linalg.solve(a if n_classes <= 4 else np.diag(a.diagonal()), g)

    gains = {
        (j, cut): strength(X[:, j] <= cut) + strength(X[:, j] > cut) - strength(...)
        for j in range(3)
        for cut in np.unique(X[:, j])
        if 3 <= (X[:, j] <= cut).sum() <= 197
    }
    (column, cut), gain = max(gains.items(), key=lambda item: item[1])
    term = np.ravel(model.ensemble_[1])[0].term
    assert term.nodes["column"][0] == column
    assert term.nodes["gain"][0] == pytest.approx(gain, rel=1e-5)
    for values, rows in zip(
        term.values[1:], (X[:, column] <= cut, X[:, column] > cut), strict=True
    ):
        _, best = brute_force(*side(rows), l1)
        assert_allclose(values, np.diff(best) if n_classes == 2 else best, atol=1e-5)


def test_it_starts_at_the_weighted_shares_and_grows_one_tree_a_round():
    X, y = problem("multiclass")
    model = newton(class_weight="balanced").fit(X, y)
    assert_allclose(softmax(model.base_score_), 1 / 3)
    assert [len(learners[0].term.roots) for learners in model.ensemble_] == [1] * 20
    assert model.score(*problem("multiclass", seed=1)) > 0.8


@pytest.mark.parametrize("first", [0, 20, 40, 60])
@pytest.mark.parametrize("n_classes", [2, 3, 10])
def test_no_penalty_at_all_does_not_diverge(n_classes, first):
    X, y = (part[first:][:300] for part in load_digits(n_class=n_classes, return_X_y=True))
    model = newton(l1=0, l2=0, learning_rate=1, min_samples_leaf=1, num_iterations=60).fit(X, y)
    assert model.history_["training_loss"][-1] < 1e-3
    assert np.abs(model.decision_function(X)).max() < 200


def test_a_large_l1_keeps_the_start():
    X, y = problem("multiclass")
    assert_allclose(newton(l1=1e4).fit(X, y).predict_proba(X[:1])[0], np.bincount(y) / 300)


def test_threads_do_not_change_the_model():
    X, y = problem("multiclass", rows=100_000)
    one, three = (newton(num_iterations=2, n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 3))
    assert_array_equal(one, three)


@pytest.mark.parametrize(
    ("name", "value"), [("l1", -1), ("l2", [1, 2]), ("l2", [1]), ("l1", "a"), ("max_depth", 0)]
)
def test_a_bad_parameter_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        newton(**{name: value}).fit(*problem("multiclass"))


def test_too_many_hessians_are_refused_at_once():
    X = np.random.default_rng(0).random((4000, 2))
    with pytest.raises(ValueError, match="Lower max_depth"):
        newton(max_depth=10).fit(X, np.arange(4000) % 1000)


def test_an_unsafe_step_does_not_stall_the_fit():
    X, y = (part[1378:1678] for part in load_digits(return_X_y=True))
    model = newton(l1=0, l2=0, learning_rate=1, min_samples_leaf=1, max_depth=3, num_iterations=30)
    assert model.fit(X, y).history_["training_loss"][-1] < 0.01
    assert 0 < min(model.learner_weights_) < 1
