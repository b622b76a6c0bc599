import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, SnapBoostRegressor
from gpuboost.losses import MeanSquaredError
from tests.jobs.tables import frame, job


@pytest.mark.parametrize(
    "objective", ["squared_error", "absolute_error", "pseudo_huber", "quantile", MeanSquaredError]
)
def test_for_a_loss_of_the_residual_it_is_a_fit_of_the_rest(objective):
    X, y, rng = frame()
    X, offset = X[[*"abc"]].round(1), 3 + rng.normal(size=len(y))
    model = SnapBoostRegressor(objective=objective, num_iterations=5, p_tree=1, random_state=0)
    expected = model.fit(X, y).predict(X)
    found = model.fit(X, y + offset, offset=offset).predict(X, offset=offset) - offset
    assert np.abs(found - expected).mean() < 0.02


def test_counts_add_up_and_scale_with_exposure():
    own = job("exposure", 2000)
    model, offset = own.fit(num_iterations=100), own.by_row["offset"]
    counts = model.predict(own.X, offset=offset)
    assert counts.sum() == pytest.approx(own.y.sum(), rel=0.011)
    assert_allclose(model.predict(own.X, offset=0) * np.exp(offset), counts)
    low, high = model.predict_interval(own.X, offset=offset).T
    assert 0.85 < ((low <= own.y) & (own.y <= high)).mean() < 0.99


def test_the_unit_of_exposure_does_not_matter():
    own = job("exposure")
    in_years = own.raw(own.fit())
    own.by_row["offset"] = own.by_row["offset"] + np.log(365)
    assert_allclose(own.raw(own.fit()), in_years, atol=1e-5)


def test_on_top_of_the_truth_little_is_added_even_by_the_network():
    X, score, rng = frame(3000)
    y = rng.random(len(X)) < expit(2 * score)
    model = GPUBoostClassifier(random_state=0, n_bags=2).fit(X, y, offset=2 * score)
    assert np.abs(model.decision_function(X, offset=0)).mean() < 0.1 * np.std(2 * score)


def test_a_large_count_that_its_exposure_explains_is_not_wild():
    X, _, rng = frame()
    exposure = np.append(1e6, np.ones(len(X) - 1))
    model = SnapBoostRegressor(objective="poisson", num_iterations=3)
    assert (
        not model.fit(X, rng.poisson(3 * exposure), offset=np.log(exposure)).get_record().left_out
    )


def test_copies_with_other_offsets_are_not_merged():
    X, _, rng = frame(300)
    X, y, offset = X.loc[X.index.repeat(2)], rng.normal(size=300).repeat(2), np.tile([0, 8.0], 300)
    model = GPUBoostRegressor(num_iterations=20, random_state=0).fit(X, y, offset=offset)
    assert model.history_["training_loss"][0] > 15


def test_a_model_fitted_with_one_refuses_to_predict_without():
    own = job("stacking")
    model, X = own.fit(), own.X
    for call in (model.predict, model.predict_proba, model.decision_function, model.explain):
        with pytest.raises(ValueError, match="fitted with an offset"):
            call(X)
    with pytest.raises(ValueError, match="fitted with an offset"):
        next(model.staged_predict(X))
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.set_params(warm_start=True, num_iterations=30).fit(X, own.y)
    rows = X[[*"abc"]].to_numpy()
    trees = SnapBoostRegressor(p_tree=1, num_iterations=2).fit(rows, own.y, offset=rows[:, 0])
    with pytest.raises(ValueError, match="fitted with an offset"):
        trees.predict(rows[:1])


@pytest.mark.parametrize(
    ("name", "offset", "message"),
    [
        ("exposure", np.zeros(499), r"offset has shape \(499,\), but its table has 500"),
        ("exposure", np.full(500, -np.inf), "offset is infinite"),
        ("exposure", np.full(500, np.nan), "offset is missing"),
        ("exposure", np.arange(500.0), r"np.log\(exposure\)"),
        ("stacking", np.zeros((500, 2)), "one value in each row, but has 2"),
        ("stacked classes", np.zeros(500), "3 values"),
    ],
)
def test_a_bad_offset_is_named(name, offset, message):
    own = job(name)
    with pytest.raises(ValueError, match=message):
        own.model.fit(own.X, own.y, offset=offset)


def test_validation_rows_need_their_own():
    own = job("exposure")
    with pytest.raises(ValueError, match="offset and eval_offset go together"):
        own.model.fit(own.X, own.y, eval_set=(own.X, own.y), **own.offset)
