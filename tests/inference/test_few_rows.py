"""The short path for a few rows gives what the usual one gives."""

import warnings
from dataclasses import replace
from datetime import date, timedelta
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.cpu.backend import CpuBackend
from gpuboost.cpu.few_rows import few_row_scorer
from gpuboost.data.encoding.few_rows import encode_few_rows
from gpuboost.data.encoding.matrix import encode
from gpuboost.data.reading.names import fill_absent_keys
from gpuboost.data.reading.table import read_table
from gpuboost.estimators import predictor
from gpuboost.inference.scores import raw_scores
from gpuboost.model.schema import NumberEncoding
from gpuboost.model.terms import MLP, GaussianProcess, Linear, Pairs, Scaling, Trees

N = 3000
RNG = np.random.default_rng(0)
HOURS = pd.to_datetime("2023-01-01") + pd.to_timedelta(RNG.integers(0, 10**7, N), "min")
FRAME = pd.DataFrame(
    {
        "a": np.where(RNG.random(N) < 0.1, np.nan, RNG.normal(size=N).round(3)),
        "b": RNG.normal(size=N),
        "count": RNG.integers(0, 2000, N),
        "flag": RNG.random(N) < 0.5,
        "huge": 2**60 + RNG.integers(0, 99, N),
        "share": [f"{k}%" for k in RNG.integers(0, 99, N)],
        "comma": [f"{k},5" for k in RNG.integers(0, 99, N)],
        "few": RNG.choice(np.array(["x", "New York", "None"], object), N),
        "two": RNG.choice(np.array(["yes", None]), N),
        "many": [f"{k:04}" for k in RNG.integers(0, 300, N)],
        "code": pd.Categorical(RNG.integers(0, 5, N)),
        "rank": pd.Categorical(RNG.choice([*"lmh"], N), [*"lmh"], ordered=True),
        "day": HOURS,
        "zoned": HOURS.tz_localize("UTC").tz_convert("Europe/Berlin"),
        "empty": None,
    }
)
SCORE = FRAME.a.fillna(1) - FRAME.b + np.sin(FRAME.many.astype(int)) + (FRAME.few == "x") * FRAME.b
ODD = [None, np.nan, np.inf, "", "NA", "?", "new", "NEW_YORK", " x ", "7", "1.234", "-0.50", "007"]
ODD += [True, 0, 3, 2.0, 2**70, "2024-02-30", "2024-02-03", "2024-03-31T01:30:00Z", "3 Feb 2024"]
ODD += [date(2024, 1, 2), timedelta(1), pd.NaT, pd.NA, np.float32(2)]


@cache
def fitted(job):
    settings = {"num_iterations": 60, "n_bags": 2, "random_state": 0}
    if job == "classes":
        return GPUBoostClassifier(**settings).fit(FRAME, np.digitize(SCORE, [-1, 0, 1]))
    if job == "counts":
        return GPUBoostRegressor(objective="poisson", **settings).fit(FRAME, SCORE.abs())
    return GPUBoostRegressor(**settings).fit(FRAME, SCORE)


def usual_matrix(X, schema):
    return encode(fill_absent_keys(read_table(X, CpuBackend()), schema), schema, "it")


def outcome(function, *arguments):
    with warnings.catch_warnings(action="error"):
        try:
            return function(*arguments)
        except (TypeError, ValueError, UserWarning) as error:
            return repr(error)


@pytest.mark.parametrize("seed", range(3))
def test_any_cells_are_encoded_or_refused_as_usual(seed):
    rng, model, n_served = np.random.default_rng(seed), fitted("values").get_model(), 0
    for _ in range(200):
        rows = FRAME.iloc[rng.integers(N, size=rng.choice([1, 1, 3]))].to_dict("records")
        for row in rows:
            row["day"], row["zoned"] = row["day"].isoformat(), row["zoned"].isoformat()
        name = rng.choice([*FRAME])
        rows[0][name] = ODD[rng.integers(len(ODD))]
        rows[0].pop(rng.choice([*FRAME, *"no key is absent"]), None)
        if (own := outcome(encode_few_rows, rows, model, "it")) is not None:
            assert_array_equal(own, outcome(usual_matrix, rows, model.schema), str(rows))
            n_served += not isinstance(own, str)
    assert n_served > 80


@pytest.mark.parametrize("job", ["values", "classes"])
def test_every_term_scores_as_usual(job):
    model, rng = fitted(job).get_model(), np.random.default_rng(0)
    kinds = {type(getattr(term, "extra", term)) for term in model.merged_terms}
    smooth = GaussianProcess if job == "values" else MLP
    assert kinds >= {Trees, Pairs, Scaling, smooth}
    assert any(len(getattr(term, "sets", ())) for term in model.merged_terms)
    scaling = next(term.scaling for term in model.merged_terms if isinstance(term, smooth))
    line = Linear(scaling, rng.normal(size=(len(model.base_score), len(scaling.columns) + 1)))
    model = replace(model, terms=(*model.terms, line), steps=(*model.steps, 0.5))
    matrix = usual_matrix(FRAME[:800], model.schema)
    is_changed = rng.random(matrix.shape) < 0.1
    matrix[is_changed] = rng.choice([np.nan, 0, -7, 300, 1e30], is_changed.sum())
    with CpuBackend() as backend:
        expected = raw_scores(backend, model, matrix)
    own = few_row_scorer(model)(matrix)
    assert_allclose(own, expected, atol=1e-6)  # a hidden unit may round to another float32...
    assert np.mean(abs(own - expected) > 1e-10) < 0.01  # ...but seldom does


@pytest.mark.parametrize("job", ["values", "classes", "counts"])
def test_each_container_takes_the_short_path(job, monkeypatch):
    model, few = fitted(job), FRAME[:3]
    predict = getattr(model, "predict_proba", model.predict)
    offset = None if job == "classes" else 0.5
    expected = predict(FRAME, offset=offset)[:3]
    monkeypatch.delattr(predictor, "upload")
    objects = few.to_numpy(object)
    polars = pl.from_pandas(few.astype({"code": int}))
    for X in few, polars, objects, objects.tolist(), few.to_dict("records"), few.to_dict("list"):
        assert_allclose(predict(X, offset=offset), expected, atol=1e-6)


def test_a_year_that_python_lacks_takes_the_usual_path():
    model, days = fitted("values"), np.array(["12000-01-01"], "M8[ms]")
    frame = FRAME[:1].astype({"code": int})
    for X in frame.assign(day=days), pl.from_pandas(frame).with_columns(day=days):
        assert encode_few_rows(X, model.get_model(), "it") is None


def test_an_unknown_encoding_takes_the_usual_path():
    class Other(NumberEncoding):
        pass

    model = fitted("values").get_model()
    schema = replace(model.schema, encodings=(Other(), *model.schema.encodings[1:]))
    assert encode_few_rows(FRAME[:1], replace(model, schema=schema), "it") is None
