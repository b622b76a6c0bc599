"""Inputs on which other boosters have gone wrong, for both main families with default settings."""

import io

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, SnapBoostClassifier, SnapBoostRegressor
from tests.data.helpers import cases, in_pandas

SEEDED = {"random_state": 0, "n_jobs": 1}
RNG = np.random.default_rng(0)
X = RNG.standard_normal((1000, 3))
Y = 2 * X[:, 0] + X[:, 1] + 0.1 * RNG.standard_normal(1000)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.fixture(scope="module", params=[GPUBoostRegressor, SnapBoostRegressor])
def regressor(request):
    """Sixty rounds are enough to tell right from wrong, and include one of GPUBoost's network."""
    return lambda **settings: request.param(**SEEDED | {"num_iterations": 60} | settings)


@pytest.fixture(scope="module")
def base_model(regressor):
    return regressor().fit(FRAME, Y)


def about(expected):
    return pytest.approx(expected, abs=0.5)


def test_categories_go_by_value_and_a_new_one_is_middling(regressor):
    model = regressor().fit(in_pandas(["a", "b", "c"] * 200, "category"), [0, 10, 20] * 200)
    for dtype in (pd.CategoricalDtype(["c", "b"]), None):
        assert model.predict(in_pandas(["c", "b"], dtype)) == about([20, 10])
    assert model.predict(in_pandas(["a", "zzz"])).tolist() == [about(0), pytest.approx(10, abs=5)]


def test_three_hundred_levels(regressor):
    k = np.arange(6000)
    levels = in_pandas(k % 300, "category")
    assert regressor().fit(levels, k % 2).score(levels, k % 2) > 0.95


def test_column_order(base_model):
    for frame in (FRAME.iloc[:, ::-1], FRAME.assign(extra=1)):
        assert_array_equal(base_model.predict(frame), base_model.predict(FRAME))
    with pytest.raises(ValueError, match=r"lacks columns .*'b'"):
        base_model.predict(FRAME.drop(columns="b"))


def test_nullable_and_arrow_backed_columns(regressor):
    floats = np.column_stack([(100 * X[:, 0]).round(), X[:, 1], X[:, 2] > 0])
    floats[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    expected = regressor().fit(floats, Y).predict(floats)
    for backend in ("numpy_nullable", "pyarrow"):
        frame = pd.DataFrame(floats).astype({2: "boolean"}).convert_dtypes(dtype_backend=backend)
        assert_array_equal(regressor().fit(frame, Y).predict(frame), expected)


def test_a_column_that_changes_kind(base_model):
    with pytest.raises(ValueError, match=r"'b' held numbers .* 'many'"):
        base_model.predict(FRAME.assign(b="many"))


def test_text_that_is_not_a_category(regressor):
    def reread(frame):
        return pd.read_csv(io.StringIO(frame.to_csv(index=False)))

    past, future = (pd.date_range(start, periods=700) for start in ("2020", "2030"))
    model = regressor().fit(reread(in_pandas(past)), 10 * (past.day_of_week >= 5))
    assert model.score(reread(in_pandas(future)), 10 * (future.day_of_week >= 5)) > 0.95
    with_a_remark = reread(FRAME.assign(b=[*X[:-1, 1], "?"]))
    assert regressor().fit(with_a_remark, Y).score(FRAME, Y) > 0.95


@cases(
    "convert",
    integers=np.asarray,
    datetimes=lambda seconds: pd.to_datetime(seconds, unit="s"),
    zoned=lambda seconds: pd.to_datetime(seconds, unit="s", utc=True).tz_convert("Asia/Tokyo"),
)
def test_large_values(regressor, convert):
    k = np.arange(600) % 60
    table = in_pandas(convert(1_700_000_000 + k))
    assert regressor().fit(table, k >= 30).score(table, k >= 30) > 0.99


def test_sparse_zeros(regressor):
    dense = np.where(abs(X) < 0.5, 0, X)
    model = regressor().fit(dense, Y)
    assert_array_equal(model.predict(scipy.sparse.csr_matrix(dense)), model.predict(dense))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_gap_first_seen_in_predict(regressor, sign):
    x = np.arange(1, 101)
    model = regressor().fit(sign * x[:, None], 10 * (x > 10))
    assert model.predict([[np.nan]]) == about([10])


@cases("kind", gpuboost=GPUBoostClassifier, snapboost=SnapBoostClassifier)
@cases("labels", numbers=[1, 5, 9], text=["lo", "mid", "hi"], booleans=[False, True])
def test_labels(kind, labels):
    places = np.arange(300) % len(labels)
    table, y = places[:, None], np.array(labels)[places]
    model = kind(num_iterations=10, **SEEDED).fit(table, y)
    assert model.predict(table).tolist() == y.tolist()
    assert model.predict(table).dtype.kind in (y.dtype.kind, "O")
    assert_array_equal(model.classes_[model.predict_proba(table).argmax(axis=1)], y)


@cases("y", shifted=Y + 1e9, shrunk=Y * 1e-8)
def test_target_units(base_model, y):
    score = clone(base_model).fit(FRAME, y).score(FRAME, y)
    assert score == pytest.approx(base_model.score(FRAME, Y), abs=0.01)


def test_gaps_in_the_target(regressor):
    with pytest.raises(ValueError, match="in 100 of 1000 rows"):
        regressor().fit(X, np.where(np.arange(1000) % 10, Y, np.nan))


def test_garbage_in_rows_of_weight_zero(regressor):
    frame, kept = FRAME.assign(town=[f"t{i % 21}" for i in range(1000)]), np.arange(1000) % 5 > 0
    garbage = frame.copy()
    garbage.loc[~kept] = [1e30, np.inf, np.nan, "nowhere"]
    weighted = regressor().fit(garbage, np.where(kept, Y, 1e30), kept)
    dropped = regressor().fit(frame[kept], Y[kept])
    assert weighted.history_ == dropped.history_
    assert_array_equal(weighted.predict(frame), dropped.predict(frame))


def test_a_monotone_quantile(regressor):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 1000)
    model = regressor(objective="quantile", objective_parameter=0.9, monotonic_cst=[1])
    model.fit(x[:, None], x + 3 * np.sin(2 * x) + rng.standard_normal(1000))
    steps = np.diff(model.predict(np.linspace(0, 10, 500)[:, None]))
    assert steps.min() >= 0
    assert steps.sum() > 5


@pytest.mark.usefixtures("no_shift")
def test_the_best_round_predicts(regressor):
    noisy = Y + 5 * np.random.default_rng(1).standard_normal(1000)
    model = regressor(learning_rate=0.5, early_stopping_rounds=100)
    if isinstance(model, GPUBoostRegressor):  # a bag records its members' mean loss, not its own
        model.set_params(n_bags=1)
    seen = []
    model.fit(
        X[:500],
        noisy[:500],
        eval_set=(X[500:], noisy[500:]),
        callbacks=[lambda state: seen.append(state["validation_loss"])],
    )
    assert np.mean((model.predict(X[500:]) - noisy[500:]) ** 2) == pytest.approx(min(seen))
    assert min(seen) < seen[-1]


def test_gpuboost_stops_early_in_a_pipeline_without_an_eval_set():
    model = GPUBoostRegressor(early_stopping_rounds=5, **SEEDED)
    assert make_pipeline(StandardScaler(), model).fit(100 * X, Y).score(100 * X, Y) > 0.95
    assert len(model.history_["validation_loss"]) < model.num_iterations
