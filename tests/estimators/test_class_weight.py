"""`class_weight` is a factor on each row's weight."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.estimators.helpers import MIXED, classifier, problem, uneven_weights

LABELS = np.array(["low", "mid", "top"])


@pytest.mark.parametrize("weights", [np.ones(300), uneven_weights()], ids=["equal", "uneven"])
@pytest.mark.parametrize(
    "class_weight", ["balanced", {"low": 4}, {"low": 1e-9, "mid": 2e-9, "top": 8e-9}, {"mid": 0}]
)
def test_it_multiplies_the_training_and_validation_weights(class_weight, weights):
    (X, y), (X_valid, y_valid) = problem("multiclass"), problem("multiclass", seed=1)
    if class_weight == "balanced":
        factors = 1 / np.bincount(y, weights)
    else:
        factors = np.array([class_weight.get(label, 1) for label in LABELS])

    def fit(factors, **options):
        model = classifier(**MIXED, **options)
        validation = {
            "eval_set": (X_valid, LABELS[y_valid]),
            "eval_sample_weight": weights * factors[y_valid],
        }
        return model.fit(X, LABELS[y], weights * factors[y], **validation)

    by_class, by_row = fit(np.ones(3), class_weight=class_weight), fit(factors)
    assert list(by_class.classes_) == list(LABELS)
    assert_allclose(by_class.predict_proba(X), by_row.predict_proba(X), atol=1e-4)
    assert_allclose(*(m.history_["validation_loss"] for m in (by_class, by_row)), rtol=1e-4)


def test_balanced_classes_start_at_even_odds():
    X, y = problem()
    assert classifier(class_weight="balanced").fit(X, y > 1).base_score_ == pytest.approx(0)


def test_a_fold_may_lack_a_class_that_has_a_weight():
    assert classifier(class_weight={0: 1, 1: 2, 2: 9}).fit(*problem("binary")).n_classes_ == 2


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ("auto", "class_weight must be None, 'balanced' or a dict"),
        ([1, 2], "class_weight must be None, 'balanced' or a dict"),
        ({0: -1}, r"class_weight\[0\] must be a number in \[0, inf\), but is -1"),
        ({0: np.nan}, r"class_weight\[0\]"),
        ({"1": 2}, "class_weight names '1', which is not a label of y"),
        ({0: 0, 1: 0}, "class_weight is zero for every label of y"),
    ],
)
def test_a_bad_value_is_refused(class_weight, message):
    with pytest.raises(ValueError, match=message):
        classifier(class_weight=class_weight).fit(*problem("binary"))


def test_validation_rows_must_keep_some_weight_and_have_known_labels():
    X, y = problem("multiclass")
    with pytest.raises(ValueError, match="class_weight is zero for every label of eval_set's y"):
        classifier(class_weight={0: 0}).fit(X, y, eval_set=(X, 0 * y))
    with pytest.raises(ValueError, match="eval_set's y has labels that training did not"):
        classifier(class_weight="balanced").fit(X, y, eval_set=(X, y + 1))
