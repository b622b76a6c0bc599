"""Columns of vectors and of free text."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from gpuboost import GPUBoostRegressor, SnapBoostRegressor
from gpuboost.model.schema import TextEncoding
from tests.explain.helpers import QUICK

VECTORS = {
    "multi-hot": lambda rng: rng.integers(0, 2, (600, 8)) * 1.0,
    "one-hot": lambda rng: np.eye(8)[rng.integers(8, size=600)],
    "a leading constant": lambda rng: np.c_[np.ones(600), rng.normal(size=(600, 7))],
    "long": lambda rng: rng.normal(size=(600, 40)),
}


def check(cells, effect, rng):
    X = pd.DataFrame({"v": cells, "x": rng.normal(size=len(cells))})
    model = GPUBoostRegressor(n_bags=2, **QUICK | {"num_iterations": 40}).fit(X, effect + X["x"])
    swings = np.array([np.abs(own - own.mean()).mean() for own in (effect, X["x"])])
    assert_allclose(model.feature_importances_, swings / swings.sum(), atol=0.08)
    scores = model.predict(X)
    assert abs(model.explain(X[:1]).base_values[0] - scores.mean()) < 0.1 * scores.std()
    return model


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("name", VECTORS)
def test_a_vector_has_its_importance_and_its_mean(name, has_gaps):
    V = VECTORS[name](rng := np.random.default_rng(0))
    is_gap = has_gaps & (rng.random(len(V)) < 0.2)
    cells = [None if gap else own for own, gap in zip(V.tolist(), is_gap, strict=True)]
    check(cells, np.where(is_gap, 4, 3 * V[:, 3] / V[:, 3].std()), rng)


@pytest.mark.parametrize("length", [36, 50])
def test_so_has_a_long_one_hot_vector(length):
    levels = (rng := np.random.default_rng(0)).integers(length, size=600)
    check(list(np.eye(length)[levels]), 6.0 * (levels < 10), rng)


def test_so_has_text():
    rng = np.random.default_rng(0)
    words = np.array([f"{a}{b}ing" for a in "bcdfg" for b in "aeiou"])
    texts = [rng.choice(words, 6, replace=False) for _ in range(600)]
    effect = np.array([6.0 * (words[3] in own) for own in texts])
    model = check([*map(" ".join, texts)], effect, rng)
    assert isinstance(model.get_model().schema.encodings[0], TextEncoding)


@pytest.mark.parametrize(
    "table",
    [
        lambda V: pd.DataFrame({"v": list(V), "x": V[:, 0]}),
        lambda V: pd.DataFrame({"v": V.tolist(), "x": V[:, 0]}),
        lambda V: pl.DataFrame({"v": V, "x": V[:, 0]}),
        lambda V: pl.DataFrame({"v": V.tolist(), "x": V[:, 0]}),
    ],
)
def test_a_vector_is_one_short_cell(table):
    V = np.random.default_rng(0).normal(size=(100, 8))
    V[0, :3] = 1, 0.12345, -2
    data = SnapBoostRegressor(**QUICK).fit(table(V), V[:, 3]).explain(table(V[:4])).data
    assert data.shape == (4, 2)
    assert data[0].tolist() == ["[1, 0.123, -2, ...]", 1]
