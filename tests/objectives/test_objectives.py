"""The regressors' further losses, and a user's own."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance, r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuboost import losses
from tests.estimators.helpers import MIXED, every_pool, problem, regressor, uneven_weights
from tests.estimators.test_contract import RELATIVE_WEIGHTS

POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
every_deviance = pytest.mark.parametrize("objective", POWERS)


def amounts(objective="poisson", rows=300, seed=0, log_mean=0):
    X, signal = problem(rows=rows, seed=seed)
    rng, mean = np.random.default_rng(seed), np.exp(signal + log_mean)
    return X, rng.gamma(3, mean) if objective == "gamma" else 1.0 * rng.poisson(mean)


class Squared:
    def __init__(self, offset=0.0, hessian=2.0):
        self.offset, self.hessian = offset, hessian

    def compute_loss(self, y, f):
        return (f - y) ** 2 + self.offset

    def compute_derivatives(self, y, f):
        return 2 * (f - y), np.full(len(y), self.hessian)


class Cauchy:
    """Its Hessian is negative beyond a residual of one."""

    def compute_loss(self, y, f):
        return np.log1p((f - y) ** 2)

    def compute_derivatives(self, y, f):
        e = f - y
        return 2 * e / (1 + e * e), 2 * (1 - e * e) / (1 + e * e) ** 2


class CountLikelihood:
    """Negative for large counts, and with no minimum for a count of zero."""

    def compute_loss(self, y, f):
        return np.exp(f) - y * f

    def compute_derivatives(self, y, f):
        return np.exp(f) - y, np.exp(f)


@parametrize_with_checks(
    [regressor(objective=objective, **MIXED) for objective in ("absolute_error", Squared)],
    expected_failed_checks=lambda _: RELATIVE_WEIGHTS,
)
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


@every_deviance
def test_every_method_gives_the_mean_and_the_history_its_deviance(objective):
    (X, y), weights = amounts(objective), uneven_weights()
    model = regressor(objective=objective, **MIXED).fit(X, y, weights, eval_set=(X, y))
    mean = model.predict(X)
    for part, w in ("training", weights), ("validation", None):
        deviance = mean_tweedie_deviance(y, mean, sample_weight=w, power=POWERS[objective])
        assert model.history_[f"{part}_loss"][-1] == pytest.approx(deviance, rel=1e-5)
    assert model.base_score_ == pytest.approx(np.log(np.average(y, weights=weights)))
    assert_allclose(list(model.staged_predict(X))[-1], mean, rtol=1e-6)
    assert model.score(X, y) == pytest.approx(r2_score(y, mean))
    assert model.evaluate(X, y) == pytest.approx(np.sqrt(np.mean((y - mean) ** 2)))
    rounds = zip(model.ensemble_, model.learner_weights_, strict=True)
    raw = model.base_score_ + sum(step * learner.predict(X) for learner, step in rounds)
    assert_allclose(np.exp(raw), mean, rtol=1e-6)


def test_the_link_belongs_to_the_fitted_model():
    X, y = amounts()
    model = regressor(objective="poisson").fit(X, y)
    expected = model.predict(X)
    model.set_params(objective="squared_error")
    assert_array_equal(pickle.loads(pickle.dumps(model.compact())).predict(X), expected)


@pytest.mark.parametrize("objective", [*POWERS, "absolute_error", losses.AbsoluteError])
@pytest.mark.parametrize("factor", [2.0**-40, 2.0**40])
def test_the_units_of_the_target_do_not_matter(objective, factor):
    X, y = amounts("gamma")
    plain, scaled = (
        regressor(objective=objective, **MIXED).fit(X, y * k).predict(X) / k for k in (1, factor)
    )
    assert_allclose(scaled, plain, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("objective", [*POWERS, "absolute_error", losses.Poisson])
@every_pool
def test_zeros_and_outliers_do_not_make_a_full_step_diverge(objective, pool, monkeypatch):
    monkeypatch.setattr("gpuboost.engine.preparing.without_outliers", lambda *_: None)
    X, y = amounts(objective, log_mean=-3)
    for outlier in y[0], 1e12:
        y[0], X[1, 0] = outlier, 1e6
        model = regressor(objective=objective, learning_rate=1, subsample=0.7, **pool).fit(X, y)
        start = model.loss_.compute_loss(y, np.full(len(y), model.base_score_)).mean()
        assert max(model.history_["training_loss"]) <= 1.051 * start
        assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize(
    ("objective", "level"),
    [("poisson", None), ("gamma", None), ("absolute_error", 0.5), ("quantile", 0.99)],
)
def test_the_loss_is_level_with_scikit_learns(objective, level):
    make = problem if level else lambda **options: amounts(objective, **options)
    (X, y), (X_test, y_test) = make(rows=2000), make(rows=4000, seed=1)
    shared = {"learning_rate": 0.1, "min_samples_leaf": 20}
    ours = regressor(objective=objective, num_iterations=100, **shared)
    ours.set_params(objective_parameter=level if objective == "quantile" else None)
    ours.set_params(p_tree=1, min_max_depth=4)
    theirs = HistGradientBoostingRegressor(loss=objective, quantile=level, max_depth=4, **shared)

    def loss(model):
        predicted = model.fit(X, y).predict(X_test)
        if level:
            return mean_pinball_loss(y_test, predicted, alpha=level)
        return mean_tweedie_deviance(y_test, predicted, power=POWERS[objective])

    assert loss(ours) < (1.15 if level == 0.99 else 1.05) * loss(theirs)  # 20 rows lie above it


@pytest.mark.parametrize(
    ("objective", "value", "found"),
    [("poisson", -1, "negative"), ("tweedie", -1, "negative"), ("gamma", 0, "zero or negative")],
)
def test_a_target_outside_the_domain_is_refused(objective, value, found):
    X, y = amounts("gamma")
    spoilt, model = np.append(value, y[1:]), regressor(objective=objective)
    with pytest.raises(ValueError, match=f"^y is {found} in 1 of 300 rows.*{objective}"):
        model.fit(X, spoilt)
    with pytest.raises(ValueError, match=f"^eval_set's y is {found} in 1 of 300 rows"):
        model.fit(X, y, eval_set=(X, spoilt))
    model.fit(X, spoilt, sample_weight=spoilt > 0)


@pytest.mark.parametrize("objective", ["poisson", "tweedie"])
def test_only_a_validation_target_may_be_all_zeros(objective):
    X, y = amounts()
    with pytest.raises(ValueError, match="y is zero in every row"):
        regressor(objective=objective).fit(X, 0 * y)
    regressor(objective=objective).fit(X, y, eval_set=(X, 0 * y))


@pytest.mark.parametrize("objective", [*POWERS, "absolute_error", Squared, losses.Gamma], ids=str)
def test_a_constant_target_is_predicted(objective):
    X, _ = problem()
    assert_allclose(regressor(objective=objective, **MIXED).fit(X, np.full(300, 7)).predict(X), 7)


class TestAUsersLoss:
    @pytest.mark.parametrize("loss", [Squared, Squared(offset=-1e3), losses.MeanSquaredError])
    def test_squared_error_gives_the_built_in_model(self, loss):
        (X, y), weights = problem(), uneven_weights()
        model = regressor(objective=loss, **MIXED).fit(X, y, weights)
        assert_allclose(
            model.predict(X), regressor(**MIXED).fit(X, y, weights).predict(X), atol=1e-5
        )
        assert (model.loss_, model.objective_) == (loss, "custom")

    @pytest.mark.parametrize("loss", [Cauchy, *(Squared(hessian=h) for h in (0, 1e-12, -1))])
    @pytest.mark.parametrize("rate", [0.3, 1])
    def test_its_hessian_may_be_of_no_use(self, loss, rate):
        X, y = problem()
        y = 1000 + 10 * y
        model = regressor(objective=loss, learning_rate=rate, num_iterations=50, **MIXED)
        assert model.fit(X, y).score(X, y) > 0.9

    def test_it_may_have_a_link_of_its_own_and_be_negative(self):
        X, y = amounts()
        model = regressor(objective=CountLikelihood()).fit(X, 1e5 * y)
        assert model.base_score_ == pytest.approx(np.log(1e5 * y.mean()))
        assert model.history_["training_loss"][-1] < 0 < min(model.learner_weights_)
        built_in = regressor(objective="poisson").fit(X, y).history_["training_loss"][-1]
        assert mean_tweedie_deviance(y, np.exp(model.predict(X)) / 1e5, power=1) < 1.1 * built_in

    def test_it_may_declare_the_log_link(self):
        X, y = amounts()
        predicted = regressor(objective=losses.Poisson).fit(X, y).predict(X)
        assert predicted.mean() == pytest.approx(y.mean(), rel=0.05)

    def test_it_may_write_to_its_arguments(self):
        class InPlace(Squared):
            def compute_loss(self, y, f):
                f -= y
                y[:] = 0
                return f * f

        X, y = problem()
        careless, careful = (regressor(objective=k).fit(X, y) for k in (InPlace, Squared))
        assert_array_equal(careless.predict(X), careful.predict(X))

    @pytest.mark.parametrize(
        ("method", "result", "error", "message"),
        [
            ("compute_loss", lambda y, f: 1.0, ValueError, r"a loss for each row.*shape \(\)"),
            ("compute_loss", lambda y, f: np.log(y), FloatingPointError, "NaN or infinity for y="),
            ("compute_derivatives", lambda y, f: f - y, ValueError, "a Hessian array"),
            ("compute_derivatives", lambda y, f: (f - y, 1), ValueError, "equally long"),
            ("compute_derivatives", lambda y, f: (f - y, f / 0), FloatingPointError, "infinity"),
            ("compute_derivatives", lambda y, f: (y - f + 1, 0 * f), ValueError, "right sign"),
        ],
    )
    def test_a_faulty_result_is_named(self, method, result, error, message):
        loss = Squared()
        setattr(loss, method, result)
        with pytest.raises(error, match=message):
            regressor(objective=loss).fit(*problem())

    def test_a_validation_target_outside_its_domain_is_refused(self):
        X, y = amounts("gamma")
        with pytest.raises(ValueError, match="eval_set's y holds 0, for which objective Gamma"):
            regressor(objective=losses.Gamma).fit(X, y, eval_set=(X, 0 * y))


def test_a_parameter_that_a_loss_object_would_ignore_is_refused():
    with pytest.raises(ValueError, match="objective_parameter goes with the name"):
        regressor(objective=losses.Quantile, objective_parameter=0.9).fit(*problem())
