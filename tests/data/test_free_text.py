"""Columns of sentences, and of vectors."""

import io
import unicodedata
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuboost as gb
from gpuboost.backend import LOCAL
from gpuboost.data.encoding.ridge import PENALTY, fit_ridge
from gpuboost.model.schema import CategoryEncoding, TextEncoding
from tests.dask.threads import fit_apart
from tests.export.helpers import assert_agrees, column

QUICK = {"num_iterations": 30, "n_bags": 2, "random_state": 0}
LATIN, HAN = "abcdéfghijklmnoprstuσ", "".join(map(chr, range(0x4E00, 0x4E60)))


def reviews(n_rows=600, seed=0, letters=LATIN, space=" ", n_words=5):
    """The target is the sum of the words' effects, of which the last twenty have none."""
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice([*letters], 5 if space else 2)) for _ in range(60)]
    effects, rng = np.append(rng.normal(size=40), np.zeros(20)), np.random.default_rng(seed)
    chosen = rng.random((n_rows, 60)).argsort()[:, :n_words]
    X = pd.DataFrame({"review": [space.join(np.take(words, own)) for own in chosen]})
    return X.assign(other=rng.normal(size=n_rows)), effects[chosen].sum(axis=1)


def embedded(n_rows=600, seed=0, length=80):
    vectors = np.random.default_rng(seed).normal(size=(n_rows, length))
    return pd.DataFrame({"embedding": [*vectors]}), vectors.sum(axis=1) / length**0.5


def kind(values):
    model = gb.SnapBoostRegressor(num_iterations=1).fit(
        pd.DataFrame({"x": values}), np.arange(len(values))
    )
    return type(model.get_model().schema.encodings[0])


@pytest.mark.parametrize(
    "options",
    [{}, {"n_words": 2}, {"letters": HAN, "space": ""}],
    ids=["sentences", "titles", "no spaces"],
)
def test_words_are_learned_saved_and_explained_as_one_column(options):
    (X, y), (new, truth) = reviews(**options), reviews(seed=1, **options)
    model = gb.GPUBoostRegressor(**QUICK).fit(X, y)
    assert model.score(new, truth) > 0.8
    model.save(file := io.BytesIO())
    assert_array_equal(gb.load(io.BytesIO(file.getvalue())).predict(new), model.predict(new))
    assert_allclose(model.predict(new[:1]), model.predict(new)[:1])
    values = np.abs(model.explain(new[:50]).values).mean(axis=0)
    assert values[0] > 5 * values[1]


def test_only_phrases_that_seldom_repeat_are_free_text():
    sentences = reviews()[0]["review"]
    assert (
        kind(sentences)
        is kind(sentences.where(sentences.index % 4 == 0, "no comment"))
        is TextEncoding
    )
    identifiers = [str(uuid.UUID(int=i * 7**40 % 2**128)) for i in range(600)]
    for values in identifiers, np.resize(sentences[:40], 600), sentences.astype("category"):
        assert kind(values) is CategoryEncoding


def test_noise_is_not_learned_and_unlike_texts_are_no_copies():
    X, y = reviews(1000)[0][["review"]], np.random.default_rng(1).integers(2, size=1000)
    model = gb.GPUBoostClassifier(random_state=0).fit(X, y)
    assert model.history_["validation_loss"][-1] > 0.67
    assert not model.get_record().findings


def test_case_spacing_and_composition_do_not_matter():
    X, y = reviews()
    model = gb.SnapBoostRegressor(num_iterations=20, random_state=0).fit(X, y)
    typed = [
        unicodedata.normalize("NFD", f" {own.upper()}\n".replace(" ", " \t")) for own in X["review"]
    ]
    assert_allclose(model.predict(X.assign(review=typed)), model.predict(X))
    gaps = [model.predict(X[:2].assign(review=own)) for own in (None, "", "NA", np.nan)]
    assert_allclose(gaps, [gaps[0]] * 4)


@pytest.mark.parametrize("make", [reviews, embedded])
def test_classes_many_targets_warm_starts_and_workers_take_them(make):
    (X, y), (new, truth) = make(), make(seed=1)
    classes = gb.GPUBoostClassifier(**QUICK).fit(X, np.digitize(y, [-0.7, 0.7]))
    assert classes.score(new, np.digitize(truth, [-0.7, 0.7])) > 0.6
    model = gb.GPUBoostRegressor(**QUICK).fit(X, np.c_[y, -y])
    assert model.score(new, np.c_[truth, -truth]) > 0.8
    model = fit_apart(gb.GPUBoostRegressor(**QUICK), X, y, [0, 1, 250])
    assert model.score(new, truth) > 0.8
    assert model.set_params(warm_start=True, num_iterations=50).fit(X, y).score(new, truth) > 0.8


@pytest.mark.parametrize("length", [3, 80])
def test_vectors_come_in_any_container_and_may_be_missing(length):
    X, y = embedded(length=length)
    cells = [None if i % 9 == 0 else own.tolist() for i, own in enumerate(X["embedding"])]
    model = gb.SnapBoostRegressor(num_iterations=20, random_state=0)
    expected = model.fit(pd.DataFrame({"x": cells}), y).predict(pd.DataFrame({"x": cells}))
    fixed = pl.DataFrame({"x": cells}, {"x": pl.Array(pl.Float64, length)})
    for table in pl.DataFrame({"x": cells}), fixed, pa.table({"x": cells}):
        assert_allclose(model.fit(table, y).predict(table), expected)
    assert model.explain(fixed[:3]).values.shape == (3, 1)
    assert_allclose(model.predict(pd.DataFrame({"x": [None]})), expected[:1])
    with pytest.raises(ValueError, match=f"'x' held vectors of {length} numbers"):
        model.predict(pd.DataFrame({"x": [[1.0, 2.0]]}))
    with pytest.raises(TypeError, match="as many in each row"):
        model.fit(pd.DataFrame({"x": [[1.0, 2.0], [1.0]]}), [0, 1])


@pytest.mark.parametrize("options", [{}, {"letters": HAN, "space": ""}])
def test_both_are_exported(options):
    X, y = reviews(**options)
    X["embedding"] = embedded(length=40)[0]["embedding"].where(X.index % 7 > 0)
    model = gb.SnapBoostRegressor(num_iterations=20, p_tree=0.7, p_linear=0.3, random_state=0)
    new = X[:40].assign(
        review=["", " NA ", "???", " ", *(f"{own.upper()}\t😀" for own in X["review"][:36])]
    )
    assert_agrees(model.fit(X, y), new)
    model.fit(X[["review"]], y)
    assert_agrees(model, new[["review"]], {"review": column(new["review"])})


def test_the_ridge_fit_is_the_plain_one():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(50, 8)), rng.normal(size=(50, 3)), rng.random((50, 3))
    found = fit_ridge(LOCAL, X, weights * y, weights)
    for k, w in enumerate(weights.T):
        expected = np.linalg.solve(X.T * w @ X + PENALTY * np.eye(8), X.T @ (w * y[:, k]))
        assert_allclose(found[:, k], expected, atol=0.02 * np.linalg.norm(expected))


@pytest.mark.parametrize("is_text", [True, False])
def test_near_copies_do_not_give_each_other_away(is_text):
    rng = np.random.default_rng(0)
    if is_text:
        texts = reviews(200, n_words=8)[0]["review"].repeat(5)
        cells = [f"{own} #{i}" for i, own in enumerate(texts)]
    else:
        cells = [*rng.normal(size=(200, 80)).repeat(5, axis=0) + 0.1 * rng.normal(size=(1000, 80))]
    order, y = rng.permutation(1000), rng.normal(size=200).repeat(5)
    model = gb.GPUBoostRegressor(random_state=0).fit(
        pd.DataFrame({"x": cells}).iloc[order], y[order]
    )
    assert model.history_["validation_loss"][-1] > 0.7 * y.var()
    assert "near-copies" in model.summary()


def test_names_that_mostly_repeat_stay_categories():
    names = reviews(n_words=2)[0]["review"]
    assert kind([*np.resize(names[:60], 1400), *names]) is CategoryEncoding


def test_vectors_may_be_spelled_as_text():
    X, y = embedded(length=5)
    model = gb.SnapBoostRegressor(num_iterations=9, random_state=0)
    expected = model.fit(X, y).predict(X)
    spelled = pd.DataFrame({"embedding": [str(own.tolist()) for own in X["embedding"]]})
    assert_array_equal(model.fit(spelled, y).predict(X), expected)
    assert_allclose(
        model.predict(pd.DataFrame({"embedding": [*map(str, X["embedding"])]})), expected, atol=1e-5
    )


def test_targets_that_mirror_each_other_are_exported():
    X, y = reviews()
    model = gb.GPUBoostRegressor(**QUICK, learners=["pair_trees"]).fit(X, np.c_[y, 1 - y])
    assert_agrees(model, X)
