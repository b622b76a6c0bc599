"""The seven rules that users can count on, for every family of estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gpuboost.engine import selection
from tests.cuda.conftest import emulated, gpu
from tests.estimators.helpers import raw_scores
from tests.estimators.strategies import (
    FAMILIES,
    Problem,
    every_family,
    examples,
    powers_of_two,
    problems,
)

N = 5
NUMBERS = ["normal", "skewed", "whole"]
REGRESSORS = [family for family in FAMILIES if family != "NewtonTree"]
CONTAINERS = {
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "nullable": pd.DataFrame.convert_dtypes,
    "arrow-backed": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda X: X.astype({"town": "category"}),
    "objects": lambda X: X.to_numpy(object),
}

__all__ = ["emulated", "gpu"]


@pytest.fixture(autouse=True)
def short_schedule(monkeypatch):
    """Each of GPUBoost's learners plays within eight rounds."""
    monkeypatch.setattr(selection, "OPENING_ROUNDS", 0)
    monkeypatch.setattr(selection, "BLEND_ROUND", 7)
    monkeypatch.setattr("gpuboost.learners.neural.mlp.MOST_STEPS", 20)


def scores(model, X, y, weights=None):
    return raw_scores(model.fit(X, y, weights), X)


@every_family
@examples(N)
@given(st.data())
def test_the_container_does_not_matter_and_is_not_changed(family, data):
    problem, container = data.draw(problems(family)), data.draw(st.sampled_from([*CONTAINERS]))
    (X, y, weights), model = problem.data(), problem.estimator()
    assert_array_equal(
        scores(model, CONTAINERS[container](X.copy()), y, weights), scores(model, X, y, weights)
    )
    pd.testing.assert_frame_equal(X, problem.data()[0])
    assert_array_equal([y, weights], problem.data()[1:])


@every_family
@examples(N)
@given(st.data())
def test_the_order_of_columns_and_rows_does_not_matter_in_prediction(family, data):
    problem = data.draw(problems(family))
    (X, y, _), model = problem.data(), problem.estimator()
    columns = data.draw(st.permutations([*X, "extra"]))
    rows = data.draw(st.lists(st.integers(0, len(X) - 1), min_size=1, max_size=40))
    expected = scores(model, X, y)[rows]
    assert_allclose(raw_scores(model, X.assign(extra=1)[columns].iloc[rows]), expected, atol=1e-5)


@every_family
@examples(N)
@given(st.data())
def test_the_units_of_the_columns_do_not_matter(family, data):
    problem = data.draw(problems(family))
    (X, y, weights), model = problem.data(), problem.estimator()
    units = {name: data.draw(powers_of_two) for name in NUMBERS}
    if family == "GPUBoost":  # differences of raw columns need one unit for all
        X, units = X[NUMBERS], dict.fromkeys(NUMBERS, units["normal"])
    scaled = X.assign(**{name: X[name] * unit for name, unit in units.items()})
    assert_allclose(scores(model, scaled, y, weights), scores(model, X, y, weights), atol=1e-5)


@pytest.mark.parametrize("family", REGRESSORS)
@examples(N)
@given(st.data(), powers_of_two)
def test_the_unit_of_the_target_does_not_matter(family, data, unit):
    problem = data.draw(problems(family, n_classes=[0]))
    (X, y, weights), model = problem.data(), problem.estimator()
    expected = scores(model, X, y, weights)
    assert_allclose(scores(model, X, y * unit, weights) / unit, expected, atol=1e-5)


# GPUBoost is exempt, since an offset changes its products of raw columns.
@pytest.mark.parametrize("family", [family for family in REGRESSORS if family != "GPUBoost"])
@examples(N)
@given(st.data(), st.floats(1e-3, 1e3), st.floats(-1e6, 1e6))
def test_any_factor_and_offset_give_about_the_same_loss(family, data, factor, offset):
    problem = data.draw(problems(family, n_classes=[0], n_rows=[300]))
    (X, y, _), model = problem.data(), problem.estimator()
    expected = model.fit(X, y).score(X, y)
    X, y = X.assign(**X[NUMBERS] * factor + offset), y * factor + offset
    assert model.fit(X, y).score(X, y) == pytest.approx(expected, abs=0.05)


@every_family
@examples(N)
@given(st.data(), powers_of_two, st.integers(2, 9))
def test_weights_are_relative_and_zero_leaves_a_row_out(family, data, unit, period):
    problem = data.draw(problems(family))
    (X, y, weights), model = problem.data(), problem.estimator()
    kept = np.arange(len(y)) % period > 0
    garbage = X.astype(object).mask(np.outer(~kept, [True] * X.shape[1]), "?")
    model.fit(garbage, np.where(kept, y, 99.5), weights * kept * unit)
    weighted = raw_scores(model, X[kept])
    assert_array_equal(weighted, scores(model, X[kept], y[kept], weights[kept]))


@every_family
@examples(2)
@given(st.data(), st.integers(2, 5))
def test_a_seed_fixes_the_model_at_any_number_of_threads(family, data, n_jobs):
    n_rows = 1500 if family == "SnapBoostKernelRidge" else 20_000  # enough to be shared out
    problem = data.draw(problems(family, n_rows=[n_rows]))
    shared, alone = (scores(problem.estimator(n_jobs=n), *problem.data()) for n in (n_jobs, 1))
    assert_array_equal(shared, alone)


def assert_is_monotone(problem, name, sign, **parameters):
    X, y, weights = problem.data()
    model = problem.estimator(monotonic_cst={name: sign}, **parameters).fit(X, y, weights)
    values = X[name].dropna().sort_values().to_numpy()
    grid = X.loc[np.arange(10).repeat(len(values))].assign(**{name: np.tile(values, 10)})
    assert (sign * np.diff(raw_scores(model, grid).reshape(10, -1))).min() >= -1e-9


@pytest.mark.parametrize("family", ["GPUBoost", "SnapBoost"])
@examples(3 * N)
@given(st.data(), st.sampled_from([*NUMBERS, "day"]), st.sampled_from([-1, 1]))
def test_a_constraint_binds_the_whole_model(family, data, name, sign):
    assert_is_monotone(data.draw(problems(family, n_classes=[0, 2])), name, sign)


@every_family
@examples(N)
@given(st.data(), st.floats(0.5, 1), st.sampled_from([1e3, 1e12]))
def test_steps_are_bounded(family, data, learning_rate, outlier):
    # With few levels, prediction sees the very columns that training saw.
    problem = data.draw(problems(family, n_levels=[2, 5]))
    X, y, weights = problem.data()
    X.loc[0, NUMBERS], weights[1] = outlier, 100
    model = problem.estimator(learning_rate=learning_rate).fit(X, y, weights)
    if problem.n_classes:
        loss = -np.log(model.predict_proba(X)[np.arange(len(y)), y])
        start = -np.log(np.bincount(y, weights) / weights.sum())[y]
    else:
        loss, start = (model.predict(X) - y) ** 2, (np.average(y, weights=weights) - y) ** 2
    assert np.average(loss, weights=weights) < 1.1 * np.average(start, weights=weights)


@every_family
@examples(N)
@given(st.data(), st.sampled_from(NUMBERS))
def test_an_error_names_the_column_and_what_was_found(family, data, name):
    problem = data.draw(problems(family))
    X, y, _ = problem.data()
    model = problem.estimator().fit(X, y)
    with pytest.raises(ValueError, match=f"Column '{name}' .*'many'"):
        model.predict(X.assign(**{name: "many"}))


# Fixed examples: Hypothesis inspects every module, which trips CuPy's lazy ones under the stand-in.
@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("family", ["GPUBoost", "SnapBoost", "DeepGBoost"])
def test_units_weights_and_containers_do_not_matter_on_cuda(gpu, family, n_classes):
    problem, unit = (
        Problem(family, n_classes, n_rows=60, n_levels=5, gap_share=0.1, seed=0),
        2.0**-28,
    )
    (X, y, weights), model = problem.data(), problem.estimator(device="cuda")
    X, kept = X[NUMBERS], np.arange(len(y)) % 4 > 0
    actual = scores(model, pl.from_pandas(X * unit), y, weights * kept * unit)[kept]
    assert_allclose(actual, scores(model, X[kept], y[kept], weights[kept]), atol=1e-5)


@pytest.mark.parametrize(("n_classes", "name", "sign"), [(0, "normal", -1), (2, "day", 1)])
@pytest.mark.parametrize("family", ["GPUBoost", "SnapBoost"])
def test_a_constraint_binds_on_cuda(gpu, family, n_classes, name, sign):
    problem = Problem(family, n_classes, n_rows=60, n_levels=5, gap_share=0.1, seed=0)
    assert_is_monotone(problem, name, sign, device="cuda")
