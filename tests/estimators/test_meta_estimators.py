"""Whatever a meta-estimator's resampling hands on is taken as scikit-learn's trees take it."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, VotingClassifier
from sklearn.model_selection import KFold, cross_val_predict, learning_curve
from sklearn.multioutput import MultiOutputClassifier
from sklearn.tree import DecisionTreeClassifier

import gpuboost
from tests.emulation import fake_cupy
from tests.estimators.helpers import QUICK, classifier, problem

X, Y = problem("multiclass", rows=90, noise=0)
RARE = np.where(np.arange(90) < 2, 1, 2 * (X[:, 0] > 0))  # the middle class has two rows

FAMILIES = [
    gpuboost.GPUBoostClassifier(**QUICK, n_bags=2),
    classifier(p_tree=0.5, p_linear=0.2),
    gpuboost.DeepGBoostClassifier(n_layers=3, n_trees=2, random_state=0, n_jobs=1),
    gpuboost.NewtonTreeClassifier(**QUICK),
]
every_family = pytest.mark.parametrize("model", FAMILIES, ids=lambda each: type(each).__name__)


@every_family
@pytest.mark.parametrize("kept", [[0, 2], [1], [0, 1, 3]])
def test_a_class_of_weight_zero_keeps_its_column_and_is_otherwise_left_out(model, kept):
    y = np.where(X[:, 2] > 1, 3, Y)
    labels, rows = np.array([*"abcd"])[y], np.isin(y, kept)
    found, dropped = clone(model).fit(X, labels, rows), clone(model).fit(X[rows], labels[rows])
    expected = np.zeros((90, 4))
    expected[:, kept] = dropped.predict_proba(X)
    assert (found.classes_.tolist(), found.n_classes_) == ([*"abcd"], 4)
    assert_array_equal(found.predict_proba(X), expected)
    assert_array_equal(found.predict(X), dropped.predict(X))
    assert_allclose(softmax(found.decision_function(X), axis=1), expected, atol=1e-12)


@pytest.mark.parametrize(("y", "weightless"), [(Y, 1), (Y > 0, False), (Y > 0, True)])
def test_every_method_has_the_weightless_class(y, weightless):
    classifier().fit(X, y, y != weightless).save(file := io.BytesIO())
    model = gpuboost.load(io.BytesIO(file.getvalue()))
    scores, chances = model.decision_function(X), model.predict_proba(X)
    assert not chances[:, int(weightless)].any()
    if scores.ndim == 1:
        assert_allclose(expit(scores), chances[:, 1], atol=1e-12)
    assert_allclose([*model.staged_predict_proba(X)][-1], chances)
    explanation = model.explain(X[:2])
    assert_allclose(explanation.base_values + explanation.values.sum(axis=1), scores[:2], atol=1e-5)
    rows = np.flatnonzero(y != weightless)
    expected = -np.log(chances[rows, y[rows].astype(int)]).mean()
    assert model.evaluate(X[rows], y[rows]) == pytest.approx(expected)
    assert model.fit(X, y).predict_proba(X).all()


def test_a_weightless_class_on_the_gpu():
    model = classifier(num_iterations=2, p_tree=1.0).fit(X, Y, Y != 1)
    expected = model.predict_proba(X), model.decision_function(X), model.predict(X)
    with fake_cupy():
        model.set_params(device="cuda")
        found = model.predict_proba(X), model.decision_function(X), model.predict(X)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-6)


def test_a_warm_start_keeps_the_weightless_class():
    model = classifier(num_iterations=5, warm_start=True).fit(X, Y, Y != 1)
    model.set_params(num_iterations=20).fit(X, Y, Y != 1)
    expected = classifier().fit(X, Y, Y != 1).predict_proba(X)
    assert_allclose(model.predict_proba(X), expected, rtol=1e-5)  # Fourier terms are float32


@pytest.mark.parametrize("junk", [None, np.nan, np.inf, 0.5, "?"])
def test_what_could_be_no_class_is_passed_over_in_a_row_of_weight_zero(junk):
    y = np.array([junk, 7, *Y[2:]], object)
    assert classifier().fit(X, y, np.arange(90) > 1).classes_.tolist() == [0, 1, 2, 7]


@every_family
@pytest.mark.parametrize("n_rows", [1, 2, 90])
def test_a_lone_class_is_certain(model, n_rows):
    model = clone(model).fit(X[:n_rows], ["a"] * n_rows, 1 + np.arange(n_rows))
    assert model.predict(X).tolist() == ["a"] * 90
    assert_array_equal(model.predict_proba(X), np.ones((90, 1)))
    assert not model.feature_importances_.any()


@every_family
def test_the_least_weight_has_no_say(model):
    predicted = clone(model).fit(X, Y, np.where(Y == 1, 5e-324, 1)).predict(X)
    assert set(predicted) == {0, 2}


@pytest.mark.parametrize("labels", [RARE, RARE == 1], ids=["multiclass", "binary"])
def test_bagging_lines_up_the_columns_of_a_rare_class(labels):
    def chances(base):
        bag = BaggingClassifier(base, n_estimators=8, max_samples=0.5, random_state=0)
        return bag.fit(X, labels).predict_proba(X)

    found, expected = chances(FAMILIES[0]), chances(DecisionTreeClassifier())
    assert_allclose(found.mean(axis=0), expected.mean(axis=0), atol=0.05)


WITHOUT_RARE = 1.0 * (RARE != 1)
USES = {
    "AdaBoost": lambda base: (  # with twins that disagree, so that it needs its second round
        AdaBoostClassifier(base, n_estimators=2, random_state=0)
        .fit(np.r_[X, X[-1:]], [*RARE, 2 - RARE[-1]], [*WITHOUT_RARE, 1])
        .predict_proba(X)
    ),
    "voting": lambda base: (
        VotingClassifier([("a", base), ("b", DecisionTreeClassifier())], voting="soft")
        .fit(X, RARE, sample_weight=WITHOUT_RARE)
        .predict_proba(X)
    ),
    "calibration": lambda base: (
        CalibratedClassifierCV(base, cv=2).fit(X, RARE, WITHOUT_RARE).predict_proba(X)
    ),
    "a label that no row has": lambda base: np.hstack(
        MultiOutputClassifier(base).fit(X, np.c_[RARE == 2, RARE == 9]).predict_proba(X)
    ),
    "a fold of one class": lambda base: cross_val_predict(
        base, X, RARE == 1, cv=KFold(3), method="predict_proba"
    ),
    "one or two rows": lambda base: learning_curve(
        base, X, RARE, train_sizes=[1, 2], cv=2, error_score="raise"
    )[2],
}


@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:sklearn.ensemble")  # log(weight)
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_the_result_is_like_a_trees(use):
    found, expected = use(FAMILIES[0]), use(DecisionTreeClassifier(random_state=0))
    assert found.shape == expected.shape
    assert_allclose(found.mean(axis=0), expected.mean(axis=0), atol=0.25)


@pytest.mark.parametrize(
    "kind", [gpuboost.RandomFourierRidgeRegressor, gpuboost.ShallowNNRegressor]
)
def test_one_row_may_have_all_but_all_of_the_weight(kind):
    model = kind(random_state=0, n_jobs=1).fit(X, X[:, 0], np.where(np.arange(90), 1e-150, 1))
    assert_allclose(model.predict(X[:1]), X[0, 0], atol=1e-3)
