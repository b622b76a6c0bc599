import numpy as np
import pytest
from sklearn.metrics import f1_score, get_scorer, log_loss, make_scorer, roc_auc_score

from gpuboost import GPUBoostClassifier, SnapBoostClassifier, SnapBoostRegressor
from tests.jobs.tables import frame, job


@pytest.fixture
def rows():
    X, score, rng = frame(900)
    y = np.where(score + rng.normal(size=900) > 1, "yes", "no")
    return X[:500], y[:500], X[500:], y[500:]


@pytest.mark.parametrize("weights", [None, np.arange(400) % 3 + 1.0])
@pytest.mark.parametrize(
    "scoring", ["roc_auc", "neg_log_loss", "accuracy", make_scorer(f1_score, pos_label="yes")]
)
def test_each_round_has_the_scorers_result_and_the_best_is_kept(rows, scoring, weights, no_shift):
    X, y, X_valid, y_valid = rows
    model = SnapBoostClassifier(scoring=scoring, early_stopping_rounds=10, random_state=0)
    seen, options = [], {"eval_set": (X_valid, y_valid), "eval_sample_weight": weights}

    def check(state):
        expected = get_scorer(scoring)(state["estimator"], X_valid, y_valid, sample_weight=weights)
        assert state["validation_score"] == pytest.approx(expected)
        seen.append(expected)

    watched = model.fit(X, y, callbacks=[check], **options).history_
    assert watched["validation_score"][-1] == pytest.approx(max(seen))
    assert model.fit(X, y, **options).history_ == watched


@pytest.mark.parametrize("rare", ["yes", "no"])
def test_a_bag_is_scored_as_one_model(rows, rare):
    X, y, X_valid, y_valid = rows
    model = GPUBoostClassifier(scoring="roc_auc", n_bags=2, num_iterations=45, random_state=0)
    model.fit(X, y == rare, eval_set=(X_valid, y_valid == rare))
    expected = roc_auc_score(y_valid == rare, model.decision_function(X_valid))
    assert model.history_["validation_score"][-1] == pytest.approx(expected)


def test_a_function_gets_the_held_out_rows_of_the_users_table(rows):
    X, y, *_ = rows
    X = X.assign(truth=np.arange(500))

    def profit(model, rows, labels):
        assert (y[rows["truth"]] == labels).all()
        return (model.predict(rows) == labels).mean()

    model = GPUBoostClassifier(scoring=profit, num_iterations=20, random_state=0).fit(X, y)
    assert model.history_["validation_score"][-1] > 0.75


def test_a_score_that_has_yet_to_move_does_not_end_the_fit(rows):
    X, y, X_valid, y_valid = rows
    model = SnapBoostClassifier(scoring="f1", learning_rate=0.02, early_stopping_rounds=5)
    model.set_params(random_state=0).fit(X, y == "yes", eval_set=(X_valid, y_valid == "yes"))
    assert not any(model.history_["validation_score"][:6])
    assert model.history_["validation_score"][-1] > 0


def test_the_last_of_several_sets_decides(rows):
    X, y, X_valid, y_valid = rows
    model = SnapBoostClassifier(scoring="roc_auc", early_stopping_rounds=5, random_state=0)
    alone = model.fit(X, y, eval_set=(X_valid, y_valid)).history_
    both = model.fit(
        X, y, eval_set=[(X, y), (X_valid, y_valid)], eval_metric=lambda y, f: len(y)
    ).history_
    assert both["validation_score"] == alone["validation_score"]
    assert both["validation_0_loss"][-1] == pytest.approx(log_loss(y, model.predict_proba(X)))
    assert both["validation_0_score"][-1] == pytest.approx(
        roc_auc_score(y, model.decision_function(X))
    )
    assert (both["validation_0_metric"][0], both["validation_metric"][0]) == (500, 400)


def test_what_cannot_be_scored_is_named(rows):
    X, y, X_valid, y_valid = rows
    for scoring in "auc", roc_auc_score, 3:
        with pytest.raises(ValueError, match="scoring must be one of"):
            SnapBoostClassifier(scoring=scoring).fit(X, y, eval_set=(X_valid, y_valid))
    with pytest.raises(ValueError, match="scoring needs validation rows"):
        SnapBoostClassifier(scoring="roc_auc").fit(X, y)
    with pytest.raises(ValueError, match="needs both classes"):
        SnapBoostClassifier(scoring="roc_auc").fit(X, y, eval_set=(X[y == "no"], y[y == "no"]))
    with pytest.raises(ValueError, match="scoring='roc_auc' cannot score"):
        SnapBoostRegressor(scoring="roc_auc").fit(X, X["a"], eval_set=(X, X["a"]))


def test_class_weights_do_not_change_what_a_score_means(rows):
    X, y, X_valid, y_valid = rows
    model = SnapBoostClassifier(
        scoring="average_precision", class_weight="balanced", num_iterations=9
    )
    model.fit(X, y == "yes", eval_set=(X_valid, y_valid == "yes"))
    expected = get_scorer(model.scoring)(model, X_valid, y_valid == "yes")
    assert model.history_["validation_score"][-1] == pytest.approx(expected)


def test_a_rare_class_and_gaps_in_targets_can_be_scored(rows):
    X, y, *_ = rows
    model = GPUBoostClassifier(scoring="neg_log_loss", num_iterations=5, n_bags=2)
    assert model.fit(X, ["odd", *y[1:]]).history_["validation_score"][-1] > -0.7
    assert job("targets").fit(scoring="r2").history_["validation_score"][-1] > 0.3
