import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.special import softmax
from scipy.stats import multivariate_normal, skew
from sklearn import linear_model
from sklearn.model_selection import TimeSeriesSplit

import gpuboost
from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.inference.gaussian_process import warp
from gpuboost.learners.linear import evidence
from gpuboost.learners.linear.gaussian_process import GaussianProcessLearner
from gpuboost.learners.linear.readout import fit_readout
from gpuboost.learners.linear.warps import fit_warps
from gpuboost.model.terms import GaussianProcess, simple_terms
from tests.dask.threads import fit_apart
from tests.export.helpers import assert_agrees

(TURN,) = GaussianProcessLearner.turns
SHORT = {"num_iterations": TURN + 1, "early_stopping_rounds": None, "n_bags": 2, "random_state": 0}


def curves(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, 8))
    return X, (X[:, :6].sum(axis=1) + abs(X[:, 6]) + np.tanh(2 * X[:, 7])) / 3, rng


def processes(model):
    terms = simple_terms(model.get_model().terms[TURN])
    return [term for term, _ in terms if isinstance(term, GaussianProcess)]


def errors_around_the_turn(model, rows, truth, unit=1):
    *_, before, after = (np.std(own / unit - truth) for own in model.staged_predict(rows))
    return before, after


@pytest.mark.parametrize("unit", [1e-30, 1.0, 1e30])
@pytest.mark.parametrize("link", [np.positive, np.exp])
def test_effects_that_add_or_multiply_are_found_in_few_rows(link, unit):
    (X, score, rng), (new, truth, _) = curves(300, 0), curves(2000, 1)
    model = GPUBoostRegressor(**SHORT).fit(X, unit * link(score + 0.1 * rng.normal(size=300)))
    before, after = errors_around_the_turn(model, new, link(truth), unit)
    assert after < 0.5 * before
    assert {term.is_exponential for term in processes(model)} == {link is np.exp}


@pytest.mark.parametrize("link", [np.positive, np.exp])
def test_every_way_to_score_it_agrees(link, tmp_path):
    (X, score, _), (new, _, rng) = curves(300, 0), curves(200, 1)
    new = np.where(rng.random(new.shape) < 0.1, np.nan, new * rng.choice([1, 1e6], (200, 1)))
    model = GPUBoostRegressor(**SHORT).fit(np.exp(X), link(score))
    expected = model.predict(new)
    assert np.isfinite(expected).all()
    assert_agrees(model, new)
    assert_allclose([model.predict(row[None])[0] for row in new], expected, atol=1e-9)
    model.save(tmp_path / "model.zip")
    assert (gpuboost.load(tmp_path / "model.zip").predict(new) == expected).all()
    exact, sampled = (model.explain(new[:3], np.exp(X[:20]), n_coalitions=n) for n in (256, 255))
    assert_allclose(sampled.values.sum(axis=1) + sampled.base_values, expected[:3], atol=1e-6)
    assert np.linalg.norm(sampled.values - exact.values) < 0.05 * np.linalg.norm(exact.values)


def test_an_interaction_is_found_among_columns_of_noise():
    X, new = np.split(np.random.default_rng(0).uniform(-2, 2, (2400, 20)), [400])
    y, truth = (np.sin(own[:, 0] + own[:, 1]) for own in (X, new))
    before, after = errors_around_the_turn(GPUBoostRegressor(**SHORT).fit(X, y), new, truth)
    assert after < 0.25 * before


def test_many_small_effects_are_found_in_more_columns_than_the_kernel_reads():
    X, new = np.split((rng := np.random.default_rng(0)).normal(size=(2000, 150)), [600])
    model = GPUBoostRegressor(**SHORT).fit(X, X.sum(axis=1) + rng.normal(size=600))
    before, after = errors_around_the_turn(model, new, new.sum(axis=1))
    assert after < 0.1 * before
    assert_agrees(model, new)
    assert_allclose(model.predict(new[:1]), model.predict(new)[:1])


@pytest.mark.parametrize("wild", [-1e300, -9999, 1e300])
def test_a_wild_value_does_not_cost_its_column(wild):
    (X, score, _), (new, truth, _) = curves(300, 0), curves(2000, 1)
    X[7, 7] = wild
    before, after = errors_around_the_turn(GPUBoostRegressor(**SHORT).fit(X, score), new, truth)
    assert after < 0.5 * before


@pytest.mark.parametrize("objective", ["squared_error", "poisson", "gamma"])
def test_effects_that_multiply_stay_near_the_largest_target(objective):
    X = (rng := np.random.default_rng(5)).lognormal(0, 1.5, (300, 3))
    y = 1 + rng.poisson(3 * X[:, 0] ** 0.5 * X[:, 1] ** 0.3)
    model = GPUBoostRegressor(objective=objective, **SHORT).fit(X, y)
    assert model.predict(X.max(axis=0) * [[1], [1e6]]).max() < 4 * y.max()


def test_newtons_method_does_not_overshoot_a_large_count():
    X = (rng := np.random.default_rng(5)).lognormal(0, 1.5, (5300, 3))
    y = rng.poisson(mean := 3 * X[:, 0] ** 0.5 * X[:, 1] ** 0.3)
    model = GPUBoostRegressor(objective="poisson", **SHORT).fit(X[:300], y[:300])
    before, after = errors_around_the_turn(model, X[300:], mean[300:])
    assert after < before


def test_outliers_on_both_sides_do_not_decide_the_distances():
    X, new = np.split(np.random.default_rng(0).standard_cauchy((2300, 4)), [300])
    y, truth = (np.tanh(own[:, :2]).sum(axis=1) for own in (X, new))
    before, after = errors_around_the_turn(GPUBoostRegressor(**SHORT).fit(X, y), new, truth)
    assert after < 0.6 * before


def test_it_fits_log_odds_also_on_a_cluster():
    (X, score, rng), (new, truth, _) = curves(600, 0), curves(2000, 1)
    y, model = rng.logistic(size=600) < 3 * score - 1, GPUBoostClassifier(**SHORT)
    for fitted in fit_apart(model, X, y, [0, 1, 300]), model.fit(X, y):
        *_, before, after = fitted.staged_decision_function(new)
        assert np.std(after - 3 * truth) < 0.6 * np.std(before - 3 * truth)


def classes(n_rows, seed):
    X, _, rng = curves(n_rows, seed)
    scores = np.c_[X[:, :4].sum(axis=1), X[:, 4:].sum(axis=1) - 2, 2 - X[:, 0] ** 2]
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1), softmax(scores, axis=1)


def test_it_fits_several_classes_also_on_a_cluster():
    (X, y, _), (new, _, truth), model = (
        classes(600, 0),
        classes(2000, 1),
        GPUBoostClassifier(**SHORT),
    )
    for fitted in fit_apart(model, X, y, [0, 1, 300]), model.fit(X, y):
        *_, before, after = fitted.staged_predict_proba(new)
        assert np.std(after - truth) < 0.7 * np.std(before - truth)


def test_its_classes_follow_the_weights():
    (X, y, _), (new, _, truth) = classes(900, 0), classes(2000, 1)
    model = GPUBoostClassifier(**SHORT).fit(X, y, np.where(y == 1, 5, 1))
    truth *= [1, 5, 1] / (truth @ [1, 5, 1])[:, None]
    assert model.history_["learner_weight"][TURN] > 0.7
    assert_allclose(model.predict_proba(new).mean(axis=0), truth.mean(axis=0), atol=0.04)


def test_every_way_to_score_its_classes_agrees(tmp_path):
    (X, y, _), (new, *_) = classes(300, 0), classes(50, 1)
    model = GPUBoostClassifier(**SHORT).fit(X, y)
    expected = model.decision_function(new)
    assert model.history_["learner_weight"][TURN]
    assert_agrees(model, new)
    assert_allclose([model.decision_function(row[None])[0] for row in new], expected, atol=1e-9)
    model.save(tmp_path / "model.zip")
    assert (gpuboost.load(tmp_path / "model.zip").decision_function(new) == expected).all()
    exact, sampled = (model.explain(new[:3], X[:20], n_coalitions=n) for n in (256, 255))
    assert np.linalg.norm(sampled.values - exact.values) < 0.05 * np.linalg.norm(exact.values)


@pytest.mark.parametrize("is_forward", [False, True])
def test_time_is_left_out_of_the_kernel_only_in_a_forecast(is_forward):
    X, score, _ = curves(400, 0)
    X[:, 0], groups = np.arange(400), None if is_forward else np.arange(400)
    X[:, 1] = X[:, 0] % 24  # an hour is no such time
    model = GPUBoostRegressor(**SHORT, cv=TimeSeriesSplit(2) if is_forward else None)
    found = processes(model.fit(X, score + np.sin(X[:, :2] / [20, 4]).sum(axis=1), groups=groups))
    assert {np.ptp(term.centres[:, 0]) < 1e-4 for term in found} == {is_forward}
    assert all(np.ptp(term.centres[:, 1]) > 0.1 for term in found)


@pytest.mark.parametrize("side", [-1, 1])
def test_only_a_skewed_column_gets_a_second_line_and_time_in_a_forecast_none(side):
    rng, rows = np.random.default_rng(0), np.arange(400)
    X = side * np.c_[rng.random(400) ** 1.05, rng.lognormal(size=400), rows**2]
    y = (X / X.std(axis=0)).sum(axis=1) + rng.normal(size=400)
    found = processes(GPUBoostRegressor(**SHORT, cv=TimeSeriesSplit(2)).fit(X, y))
    bent = [term.scaling.columns[term.warped_slopes[0] != 0] for term in found]
    assert {j for own in bent for j in own} == {1}


def test_it_sits_out_on_a_large_table(monkeypatch):
    monkeypatch.setattr("gpuboost.learners.linear.gaussian_process.LARGEST_TABLE", 299)
    X, score, _ = curves(300, 0)
    assert not processes(GPUBoostRegressor(**SHORT).fit(X, score))
    assert processes(GPUBoostRegressor(**SHORT).fit(X[1:], score[1:]))


def test_a_table_with_nothing_to_read_gives_the_mean():
    y = np.random.default_rng(0).exponential(size=100)
    model = GPUBoostRegressor(**SHORT).fit(np.ones((100, 2)), y)
    assert model.predict([[1, 1]]) == pytest.approx(y.mean(), rel=0.02)


def test_a_warp_takes_out_skew():
    amounts = np.random.default_rng(0).lognormal(size=2000)
    z, *_ = evidence.standardised(np.array([amounts, 5 - amounts, np.arange(2000)]))
    assert (abs(skew(warp(np, *fit_warps(z), z), axis=1)) < 0.6).all()


def test_the_ridge_finds_the_penalty_that_scikit_learn_does():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 20))
    y = 3 + X @ rng.normal(size=20) / 5 + rng.normal(size=60)
    ridge = evidence.BayesianRidge([(X.T, np.eye(20))], np.zeros(60, int))
    expected = linear_model.BayesianRidge(tol=1e-9).fit(X, y).predict(X)
    assert_allclose(ridge.fit(y[None], np.ones(60), 50)[0], expected, atol=1e-4)


@pytest.mark.parametrize("n_levels", [0, 6])
def test_estimates_are_those_of_fits_that_leave_each_row_out(n_levels):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(5, 30)), rng.normal(size=(2, 30)), rng.dirichlet([2] * 30) * 30
    ridge = evidence.BayesianRidge([(X, np.eye(5))], codes := np.arange(30) % (n_levels + 1))
    left_out = ridge.left_out(y, weights, ridge.fit(y, weights, 1))
    table = np.c_[X.T, np.eye(n_levels + 1)[codes, 1:]]
    for row in range(30):
        own = weights * (np.arange(30) != row)
        without = linear_model.Ridge(evidence.FIRST_PENALTY).fit(table, y.T, own)
        assert_allclose(left_out[:, row], without.predict(table)[row])


def test_eliminated_levels_get_the_effects_of_their_indicators():
    rng = np.random.default_rng(0)
    X, codes, weights = rng.normal(size=(5, 90)), np.arange(90) % 21, rng.dirichlet([2] * 90) * 90
    y = X[:2] + rng.normal(size=(2, 21))[:, codes] + rng.normal(size=(2, 90))
    lines, indicators = (X, np.eye(5)), (np.eye(21)[1:, codes], np.eye(20))
    ridge = evidence.BayesianRidge([lines], codes)
    plain = evidence.BayesianRidge([lines, indicators], 0 * codes)
    assert_allclose(ridge.fit(y, weights, 5), plain.fit(y, weights, 5))
    assert_allclose(np.c_[ridge.slopes, ridge.effects], plain.slopes)


def test_heavy_tails_find_the_few_slopes_that_matter():
    X = (rng := np.random.default_rng(0)).normal(size=(40, 80))
    y, errors = 2 * X[:1] + rng.normal(size=80), []
    for n_heavy in 0, 40:
        ridge = evidence.BayesianRidge([(X, np.eye(40))], np.zeros(80, int), n_heavy)
        ridge.fit(y, np.ones(80), 4)
        errors.append(np.linalg.norm(ridge.slopes - 2 * np.eye(1, 40)))
    assert errors[1] < 0.6 * errors[0]


def test_the_readout_is_a_multinomial_regression():
    rng = np.random.default_rng(0)
    X, weights = rng.random((3, 3000)), rng.uniform(0, 2, 3000)
    y = (4 * X + X[::-1] + [[0], [1], [0]] + rng.gumbel(size=X.shape)).argmax(axis=0)
    readout = fit_readout(X, np.eye(3)[:, y], weights)
    expected = linear_model.LogisticRegression(C=10).fit(X.T, y, weights).predict_proba(X.T)
    assert_allclose(softmax(readout[:, :-1] @ X + readout[:, -1:], axis=0).T, expected, atol=0.01)


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_the_gradient_is_that_of_the_marginal_likelihood(n_outputs):
    rng = np.random.default_rng(0)
    batch, logs = rng.uniform(0.5, 2, (30, 6 + n_outputs)), rng.normal(size=6)
    points, lines, y, noises = batch[:, :3], batch[:, 3:5], batch[:, 5:-1], batch[:, -1]

    def likelihood(logs):
        *scales, signal, slope, noise = np.exp(logs)
        distances = np.square((points[:, None] - points) * scales).sum(axis=2)
        covariance = signal / (1 + distances) + slope * lines @ lines.T
        covariance += np.diag(noise * noises + evidence.LEAST_NOISE)
        return multivariate_normal(cov=covariance).logpdf(y.T).mean()

    found = evidence.log_likelihood_gradient(np.exp(logs), batch, n_outputs)
    assert_allclose(found, approx_fprime(logs, likelihood), atol=1e-4)
