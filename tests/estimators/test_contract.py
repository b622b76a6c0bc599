"""The estimators behave as scikit-learn expects."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.estimators.helpers import MIXED, classifier, problem, regressor

RELATIVE_WEIGHTS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "Weights are relative, not counts of rows."
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [classifier(**MIXED), regressor(**MIXED)], expected_failed_checks=lambda _: RELATIVE_WEIGHTS
)
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


def test_a_clone_has_the_settings_and_not_the_fit():
    model = regressor(num_iterations=7, kernel_gammas=[0.5, "scale"]).fit(*problem())
    twin = clone(model)
    assert twin.get_params() == model.get_params()
    assert not hasattr(twin, "n_iter_")


def test_cross_validation_scores_probabilities():
    assert cross_val_score(classifier(), *problem("binary"), cv=3, scoring="roc_auc").min() > 0.95


def test_a_grid_search_finds_that_a_curve_needs_trees():
    search = GridSearchCV(regressor(), [{"p_tree": [0], "p_linear": [1]}, {"p_tree": [1]}], cv=2)
    assert search.fit(*problem()).best_params_ == {"p_tree": 1}


def test_a_pipeline_stops_early_on_validation_rows_that_are_already_transformed():
    (X, y), (X_valid, y_valid) = problem(noise=1), problem(noise=1, seed=1)
    scaler = StandardScaler().fit(100 * X)
    pipeline = make_pipeline(scaler, regressor(early_stopping_rounds=3))
    pipeline.fit(
        100 * X, y, snapboostregressor__eval_set=(scaler.transform(100 * X_valid), y_valid)
    )
    error = np.mean((pipeline.predict(100 * X_valid) - y_valid) ** 2)
    assert error == pytest.approx(min(pipeline[-1].history_["validation_loss"]))


@pytest.mark.parametrize(
    "use",
    [
        lambda model, X, y: next(model.staged_predict_proba(X)),
        lambda model, X, y: model.evaluate(X, y),
        lambda model, X, y: model.permutation_importance(X, y),
        lambda model, X, y: model.compact(),
    ],
    ids=["staged", "evaluate", "importance", "compact"],
)
def test_an_unfitted_model_says_so(use):
    with pytest.raises(NotFittedError):
        use(classifier(), *problem("binary"))
