import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpuboost as gb
from gpuboost.losses import MeanSquaredError
from tests.jobs.tables import frame, job, with_gaps


@pytest.mark.parametrize("name", ["targets", "robust targets"])
def test_targets_in_different_units_count_alike(name):
    own, factors = job(name), np.array([2.0**20, 2.0**-30, 1])
    expected = own.raw(own.fit())
    own.y = own.y * factors
    assert_allclose(own.raw(own.fit()), expected * factors)


@pytest.mark.parametrize("objective", ["squared_error", "poisson", "absolute_error"])
def test_a_tree_for_each_target_is_as_good_as_its_own_model(objective):
    X, score, rng = frame(1500)
    X, y = X[[*"abc"]], rng.poisson(np.exp(np.column_stack([score / 2, X["c"] / 2 + 3])))
    y[:, 0] += 1
    known = with_gaps(y[:1000], rng, 0.5)
    model = gb.SnapBoostRegressor(objective=objective, p_tree=1, num_iterations=40, random_state=0)
    errors = np.abs(model.fit(X[:1000], known).predict(X[1000:]) - y[1000:]).mean(axis=0)
    for k, own in enumerate(known.T):
        alone = model.fit(X[:1000][own == own], own[own == own]).predict(X[1000:])
        assert errors[k] < 1.05 * np.abs(alone - y[1000:, k]).mean()


def test_the_kernels_loss_is_the_plain_one(no_shift):
    own = job("labels")
    model = gb.SnapBoostClassifier(num_iterations=5, random_state=0).fit(own.X[[*"abc"]], own.y)
    chances = model.predict_proba(own.X[[*"abc"]])
    losses = -own.y * np.log(chances) - (1 - own.y) * np.log1p(-chances)
    assert model.history_["training_loss"][-1] == pytest.approx(np.nansum(losses) / losses.size)


def test_labels_have_a_column_each_and_add_up():
    own = job("labels")
    own.y[:, 2] *= 0
    model = own.fit()
    chances, labels = model.predict_proba(own.X), model.predict(own.X)
    assert model.classes_.tolist() == [0, 1, 2]
    assert (labels == (chances >= 0.5)).all()
    totals = np.where(np.isnan(own.y), 0, chances).sum(axis=0)
    assert_allclose(totals, np.nansum(own.y, axis=0), rtol=0.011, atol=1e-3)
    assert model.score(own.X, own.y) == ((labels == own.y) | np.isnan(own.y)).all(axis=1).mean()


def test_a_frame_of_targets_is_matched_by_name_and_may_have_any_gaps():
    own = job("labels")
    y = pd.DataFrame(own.y, columns=[*"pqr"]).astype("boolean")
    expected = own.fit().predict_proba(own.X)
    model = own.model.fit(own.X, y)
    assert (model.predict_proba(own.X) == expected).all()
    assert model.score(own.X, y[[*"rqp"]]) == model.score(own.X, y)
    with pytest.raises(ValueError, match="the model's targets are"):
        model.score(own.X, y.rename(columns={"p": "s"}))


def test_a_wild_value_becomes_a_gap():
    own = job("targets")
    own.y[7, 1] = np.nan
    expected = own.raw(own.fit())
    own.y[7, 1] = 1e12
    with pytest.warns(UserWarning, match=r"y\[1\] is 1e\+12 in row 7"):
        assert_allclose(own.raw(own.fit()), expected)


@pytest.mark.parametrize(
    "model",
    [
        gb.DeepGBoostRegressor(n_trees=3, max_depth=4),
        gb.NNBoostRegressor(num_iterations=5, max_iter=50, learning_rate=0.5),
        gb.SnapBoostKernelRidgeRegressor(num_iterations=20),
        gb.SnapBoostRegressor(num_iterations=20, tree_engine="library", p_linear=0.1),
        gb.SnapBoostRegressor(num_iterations=20, monotonic_cst={"c": 1}),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_family_takes_them(model):
    own = job("targets")
    assert model.set_params(random_state=0).fit(own.X, own.y).score(own.X, own.y) > 0.3


def test_what_cannot_be_fitted_is_named():
    own = job("targets")
    empty = pd.DataFrame(own.y).assign(price=np.nan)
    for model, y, message in [
        (gb.GPUBoostRegressor(), empty, "Target 'price' of y has no value"),
        (gb.GPUBoostClassifier(), own.y, "must hold labels of 0 and 1"),
        (gb.GPUBoostClassifier(class_weight="balanced"), own.y > 0, "class_weight cannot"),
        (gb.NewtonTreeClassifier(), own.y > 0, "takes one target"),
        (gb.WeightedLinearRegressor(), own.y, "takes one target"),
        (gb.SnapBoostRegressor(objective=MeanSquaredError), own.y, "your own takes one target"),
        (
            gb.SnapBoostRegressor(objective="quantile", objective_parameter=[0.1]),
            own.y,
            "takes one",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(own.X, y)
    with pytest.raises(ValueError, match="several targets has no intervals"):
        own.fit().predict_interval(own.X)
    with pytest.raises(ValueError, match="has 2 columns, but y has 3"):
        own.model.fit(own.X, own.y, eval_set=(own.X, own.y[:, :2]))


def test_offsets_that_are_named_as_the_targets_go_by_name():
    own = job("targets")
    y, offset = (pd.DataFrame(each, columns=[*"pqr"]) for each in (own.y, np.nan_to_num(own.y) / 2))
    model = own.model.fit(own.X, y, offset=offset)
    assert_allclose(
        model.predict(own.X, offset=offset[[*"rpq"]]), model.predict(own.X, offset=offset)
    )
