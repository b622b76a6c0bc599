"""Properties that hold for every pool and loss."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.estimators.helpers import (
    MIXED,
    OBJECTIVES,
    booster,
    both_engines,
    classifier,
    every_objective,
    every_pool,
    every_task,
    mean_loss,
    problem,
    raw_scores,
    regressor,
    uneven_weights,
)


class TestUnitsDoNotMatter:
    @every_objective
    @every_pool
    @pytest.mark.parametrize("factor", [2.0**-200, 2.0**200], ids=["tiny", "huge"])
    def test_a_power_of_two_in_the_target_only_scales_the_predictions(
        self, objective, pool, factor
    ):
        X, y = problem()
        model = regressor(objective=objective, num_iterations=8, **pool)
        expected = model.fit(X, y).predict(X)
        assert_allclose(model.fit(X, y * factor).predict(X) / factor, expected, atol=1e-6)

    @every_task
    @every_pool
    def test_powers_of_two_in_the_columns_change_nothing(self, task, pool):
        (X, y), units = problem(task), 2.0 ** np.array([-300, 300, 7])
        model = booster(task, num_iterations=8, **pool)
        expected = raw_scores(model.fit(X, y), X)
        assert_allclose(raw_scores(model.fit(X * units, y), X * units), expected, atol=1e-6)

    @every_objective
    @pytest.mark.parametrize(("factor", "shift"), [(1, 1e9), (1e-8, 0), (1e5, -3e6)])
    def test_other_units_give_the_same_test_score(self, objective, factor, shift):
        (X, y), (X_new, y_new) = problem(rows=1000), problem(seed=1)
        model = regressor(objective=objective, **MIXED)
        expected = model.fit(X, y).score(X_new, y_new)
        model.fit(X * factor + shift, y * factor + shift)
        score = model.score(X_new * factor + shift, y_new * factor + shift)
        assert score == pytest.approx(expected, abs=0.01)


class TestWeightsAreRelative:
    @every_task
    @pytest.mark.parametrize("factor", [2.0**-1000, 2.0**1020], ids=["tiny", "huge"])
    def test_their_scale_changes_nothing(self, task, factor):
        (X, y), weights, model = problem(task), uneven_weights(), booster(task, **MIXED)
        expected = raw_scores(model.fit(X, y, weights), X)
        assert_array_equal(raw_scores(model.fit(X, y, weights * factor), X), expected)

    @pytest.mark.parametrize("weights", [0.1, np.full(300, 3)], ids=["scalar", "array"])
    def test_equal_weights_are_no_weights(self, weights):
        (X, y), model = problem(), regressor(**MIXED)
        assert_array_equal(model.fit(X, y, weights).predict(X), model.fit(X, y).predict(X))

    @every_objective
    @every_pool
    def test_heavy_rows_outvote_light_ones(self, objective, pool):
        x = np.linspace(-1, 1, 200)
        X, y, weights = np.r_[x, x][:, None], np.r_[x, -x], np.repeat([1000, 1], 200)
        model = regressor(objective=objective, **pool).fit(X, y, weights)
        assert model.score(X[:200], x) > 0.97

    @every_task
    def test_a_row_of_weight_zero_is_a_row_left_out(self, task):
        X, y = problem(task)
        frame = pd.DataFrame(X).assign(town=[f"town {i % 20}" for i in range(300)])
        weights = uneven_weights() * (np.arange(300) % 5 > 0)
        kept = weights > 0
        garbage, garbage_y = frame.copy(), np.where(kept, y, np.nan)
        garbage.loc[~kept] = [1e30, np.inf, np.nan, "nowhere"]

        def fit(X, y, weights):
            model = booster(task, subsample=0.7, **MIXED)
            return model.fit(X, y, weights, eval_set=(X, y), eval_sample_weight=weights)

        weighted, dropped = (
            fit(garbage, garbage_y, weights),
            fit(frame[kept], y[kept], weights[kept]),
        )
        assert weighted.history_ == dropped.history_
        assert_array_equal(raw_scores(weighted, frame), raw_scores(dropped, frame))


class TestASeedFixesTheModel:
    @every_task
    @pytest.mark.parametrize("strategy", ["random", "greedy"])
    def test_at_any_number_of_threads(self, task, strategy):
        X, y = problem(task, rows=40_000)  # enough to be shared out
        model = booster(task, **MIXED, selection_strategy=strategy, subsample=0.9, max_features=2)
        model.set_params(num_iterations=2 if strategy == "greedy" else 8, n_components=20)
        alone, *shared = (
            raw_scores(model.set_params(n_jobs=n_jobs).fit(X, y, candidate_n_jobs=candidates), X)
            for n_jobs, candidates in [(1, 1), (3, 1), (2, -1)]
        )
        assert_array_equal(shared, [alone, alone])

    @every_pool
    def test_and_another_seed_gives_another(self, pool):
        X, y = problem()
        first, again, other = (
            regressor(random_state=seed, subsample=0.8, **pool).fit(X, y).predict(X)
            for seed in (1, 1, 2)
        )
        assert_array_equal(first, again)
        assert not np.allclose(first, other)

    def test_but_no_seed_does_not(self):
        (X, y), model = problem(), regressor(random_state=None, p_tree=0, num_iterations=2)
        assert not np.allclose(model.fit(X, y).predict(X), model.fit(X, y).predict(X))


class TestAConstraintBindsTheWholeModel:
    @staticmethod
    def moves_along(column, model, X):
        """How the raw score of some rows changes as one column rises over a fine grid."""
        grid = np.repeat(X[:20], 200, axis=0)
        grid[:, column] = np.tile(np.linspace(-5, 5, 200), 20)
        return np.diff(raw_scores(model, grid).reshape(20, 200))

    @every_pool
    @pytest.mark.parametrize("sign", [1, -1])
    @pytest.mark.parametrize(
        ("task", "objective"), [("binary", "auto"), *[("regression", o) for o in OBJECTIVES]]
    )
    def test_even_against_the_data(self, task, objective, pool, sign):
        X, y = problem(task)
        model = booster(task, objective=objective, monotonic_cst=[0, sign, 0], **pool)
        model.set_params(subsample=0.8, line_search=True, num_iterations=10).fit(X, y)
        assert (sign * self.moves_along(1, model, X)).min() >= -1e-12

    @both_engines
    def test_with_gaps_in_the_constrained_column(self, engine):
        X, y = problem()
        X[y > 1, 1] = np.nan
        model = regressor(monotonic_cst=[1, 1, -1], tree_engine=engine, **MIXED).fit(X, y)
        assert self.moves_along(1, model, X).min() >= -1e-12

    def test_at_little_cost_where_the_data_agree(self):
        model = regressor(monotonic_cst=[1, 0, 0]).fit(*problem())
        assert model.score(*problem(seed=1)) > 0.9

    def test_by_name_for_a_date_after_a_category(self):
        k = np.arange(280)
        days = pd.date_range("2024-01-01", periods=280)
        X = pd.DataFrame({"town": np.array(["Ayr", "Ely", "Rye"])[k % 3], "day": days})
        model = regressor(monotonic_cst={"day": 1}, **MIXED).fit(X, k / 28 + k % 7)
        predicted = model.predict(X.assign(town="Ely"))
        assert np.diff(predicted).min() >= -1e-12
        assert predicted[-1] - predicted[0] > 7

    def test_for_a_high_quantile_of_a_wave(self):
        rng = np.random.default_rng(0)
        x, grid = rng.uniform(0, 10, 1000), np.linspace(0, 10, 500)[:, None]
        y = x + 3 * np.sin(2 * x) + rng.standard_normal(1000)
        model = regressor(objective="quantile", objective_parameter=0.9, monotonic_cst=[1])
        model.set_params(num_iterations=100).fit(x[:, None], y)
        assert np.diff(model.predict(grid)).min() >= 0
        assert np.mean(y < model.predict(x[:, None])) == pytest.approx(0.9, abs=0.04)

    def test_so_it_is_refused_for_a_category(self):
        X = pd.DataFrame({"town": ["Ayr", "Ely"]})
        with pytest.raises(ValueError, match=r"'town' holds categories.* monotonic_cst"):
            regressor(monotonic_cst=[1]).fit(X, [0, 1])


class TestStepsAreBounded:
    @every_pool
    @pytest.mark.parametrize("classes", [2, 5])
    def test_for_rare_classes_and_wrong_labels(self, pool, classes):
        X, _ = problem()
        y = (X[:, 0] > 1.5).astype(int)
        y[: classes - 1] = np.arange(1, classes)
        model = classifier(learning_rate=1, num_iterations=40, min_samples_leaf=1, **pool).fit(X, y)
        at_the_start = -np.log(np.bincount(y) / 300)[y].mean()
        assert max(model.history_["training_loss"]) < 2 * at_the_start
        assert mean_loss(model, X, y) < at_the_start / 2

    @every_pool
    @pytest.mark.parametrize(
        ("objective", "parameter"),
        [("pseudo_huber", None), ("pseudo_huber", 1e-3), ("quantile", 0.5), ("quantile", 0.99)],
    )
    def test_for_heavy_tails(self, pool, objective, parameter):
        X, y = problem()
        y += 0.1 * np.random.default_rng(1).standard_cauchy(300)
        model = regressor(objective=objective, objective_parameter=parameter, **pool)
        model.set_params(learning_rate=1, num_iterations=40).fit(X, y)
        losses = model.history_["training_loss"]
        assert max(losses) < 1.5 * losses[0]
        assert losses[-1] < 1.01 * losses[0]

    @pytest.mark.parametrize("task", ["regression", "binary"])
    def test_for_a_wild_value_in_a_row_that_a_linear_round_did_not_draw(self, task):
        X, y = problem(task)
        X[0, 0] = 1e9
        model = booster(task, subsample=0.5, **MIXED).fit(X, y)
        assert max(model.history_["training_loss"]) < 2
        assert model.score(*problem(task, seed=1)) > 0.8
