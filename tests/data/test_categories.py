"""Categories are matched by value, however many there are."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from gpuboost import GPUBoostClassifier, SnapBoostClassifier, SnapBoostRegressor, load
from gpuboost.data.encoding import categories
from gpuboost.data.encoding.matrix import fit_schema
from gpuboost.data.labels import Labels
from gpuboost.data.reading.table import read_table
from tests.dask.threads import fit_apart
from tests.data.helpers import (
    K,
    about,
    cases,
    column,
    derived,
    every_categorical,
    every_container,
    fit,
    in_pandas,
    in_polars,
)
from tests.estimators.helpers import classifier, regressor
from tests.export.helpers import assert_agrees

ABC, ABC_TARGET = ["a", "b", "c"] * 200, [0, 10, 20] * 200


@pytest.fixture(scope="module")
def abc_model():
    return SnapBoostRegressor(random_state=0).fit(in_pandas(ABC, "category"), ABC_TARGET)


@cases(
    "X",
    other_levels=in_pandas(["c", "b"], pd.CategoricalDtype(["c", "b"])),
    unused_levels=in_pandas(["c", "b"], pd.CategoricalDtype(["z", "b", "c"], ordered=True)),
    polars_categorical=in_polars(["c", "b"], pl.Categorical),
    polars_enum=in_polars(["c", "b"], pl.Enum(["c", "z", "b"])),
    text=in_pandas(["c", "b"]),
    padded_text=in_pandas([" c", "b "]),
    capitals=in_pandas(["C", "B"]),
    array=np.array([["c"], ["b"]]),
)
def test_levels_are_matched_by_value_and_not_by_code(abc_model, X):
    assert abc_model.predict(X) == about([20, 10])


@pytest.mark.parametrize("new", ["zzz", None])
def test_a_new_level_gets_a_middling_value(abc_model, new):
    known, unknown = abc_model.predict(in_pandas(["a", new]))
    assert known == about(0)
    assert 5 < unknown < 15


def test_a_level_is_found_in_another_spelling_if_only_one_matches():
    X = in_pandas(["New York", "Zürich", "ab", "AB", "A-", "1-23"] * 40)
    assert_array_equal(derived(in_pandas(["NEW_YORK", "zurich"]), X), derived(X)[:2])
    for level in ("Ab", "A", "12-3"):
        assert_array_equal(derived(in_pandas([level]), X), derived(in_pandas(["other"]), X))


LOOKALIKES = ["São\xa0Paulo", "Sa\u0303o Paulo", "São  Paulo", "\u200bSão\tPau\xadlo"]


@pytest.mark.parametrize("n_others", [1, 5, 20])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_levels_that_look_the_same_are_one(dtype, n_others):
    others = ["são paulo", *(f"town{i}" for i in range(1, n_others))]
    clean = in_pandas((["São Paulo"] * 5 + others) * 20, dtype)
    messy = in_pandas(["São Paulo", *LOOKALIKES, *others] * 20, dtype)
    assert_array_equal(derived(messy), derived(clean))
    assert_array_equal(derived(messy, clean), derived(clean, clean))
    assert_array_equal(derived(clean, messy), derived(clean, clean))


def test_lookalikes_are_one_without_the_plain_form_also_on_a_cluster_and_in_onnx(tmp_path):
    X, y = (
        in_pandas(np.repeat([*LOOKALIKES, "Rio", "Recife"], 30)),
        np.repeat([1, 1, 3, 3, 7, 9], 30),
    )
    model, new = SnapBoostRegressor(random_state=0), ["São Paulo", *LOOKALIKES]
    for fitted in fit_apart(model, X, y, [30, 90]), model.fit(X, y):
        assert fitted.predict(in_pandas(new)) == about([2] * 5)
        assert_agrees(fitted, in_pandas(new))
    model.save(tmp_path / "model.zip")
    assert_agrees(load(tmp_path / "model.zip"), X, {X.columns[0]: X.to_numpy(object)})


@pytest.mark.parametrize("gap", [None, "\u2060"])
def test_a_cell_that_looks_empty_is_a_gap(gap):
    messy, clean = (
        in_pandas(["a", "b", gap, "\u200b", "\ufeff"] * 20),
        in_pandas(["a", "b", *[None] * 3] * 20),
    )
    assert_array_equal(derived(messy), derived(clean))
    assert_array_equal(derived(messy, messy), derived(clean, clean))


@cases(
    "tables",
    abbreviated=(["north", "south", "web"] * 80, ["N", "S", "W"]),
    renamed=(column("store {}".format), column("S{}".format)),
)
def test_a_column_of_only_new_levels_gets_a_warning(tables):
    fitted, given = map(in_pandas, tables)
    with pytest.warns(UserWarning, match="'value' holds only levels that fit did not see"):
        derived(given, fitted)


@cases(
    "tables",
    few_rows=(["north", "south", "web"] * 80, ["east"] * 5),
    later_patients=(column("P{:03}".format), column("P1{:02}".format)),
    other_names=([chr(0x4E00 + k) for k in range(240)], [chr(0x5E00 + k) for k in range(240)]),
)
def test_new_levels_that_are_ordinary_get_no_message(tables):
    fitted, given = map(in_pandas, tables)
    assert np.ptp(fit(fitted).predict(given)) == 0


def test_a_new_level_among_many_gets_a_middling_value():
    k = np.arange(3000) % 50
    model = fit(in_pandas([f"level {i}" for i in k]), k)
    assert model.predict(in_pandas(["new"])) == pytest.approx([24.5], abs=8)


@every_categorical
def test_a_gap_is_a_level_of_its_own(categorical):
    model = fit(categorical(["a", "b", None] * 200), ABC_TARGET)
    assert model.predict(categorical([None, "b", "a"])) == about([20, 10, 0])
    assert model.predict(in_pandas(["", np.nan, pd.NA], object)) == about([20] * 3)


@cases("level_of", text="level {}".format, declared_numbers=int)
def test_three_hundred_levels_are_learned(level_of):
    k = np.arange(6000)
    X = in_pandas([level_of(i) for i in k % 300], "category")
    assert SnapBoostRegressor(random_state=0).fit(X, k % 2).score(X, k % 2) > 0.95


@pytest.mark.parametrize("levels", [6, 60])
@pytest.mark.parametrize("classes", [2, 3])
def test_levels_predict_classes(levels, classes):
    k = np.arange(1200) % levels
    X = in_pandas([f"level {i}" for i in k])
    assert classifier().fit(X, k % classes).score(X, k % classes) == 1


@pytest.mark.parametrize("rows_a_level", [1, 2])
def test_an_identifier_does_not_leak_the_target(rows_a_level):
    X = in_pandas([f"id {i // rows_a_level}" for i in range(2000)])
    noise = np.random.default_rng(0).standard_normal(2000)
    assert fit(X, noise).history_["training_loss"][-1] > 0.9


def test_validation_targets_never_reach_the_encoding():
    k = np.arange(600) % 30
    X = in_pandas([f"level {i}" for i in k])
    watched = regressor(p_tree=1).fit(X, k, eval_set=(X, -100 * k))
    assert_array_equal(watched.predict(X), regressor(p_tree=1).fit(X, k).predict(X))


def test_one_wild_target_does_not_blur_the_other_levels():
    k = np.arange(1200) % 40
    X, y = in_pandas([f"level {i}" for i in k]), np.r_[1e9, k[1:]]
    model = regressor(objective="pseudo_huber").fit(X, y)
    assert model.score(X, k) > 0.95


@every_container
def test_numbered_levels_match_as_integers_floats_or_text(table):
    model = fit(in_pandas([7, 30, 2] * 200, "category"), ABC_TARGET)
    for values in ([2, 7], [2.0, 7.0], ["2", "7"]):
        assert model.predict(table(values)) == about([20, 0])


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        ([False, True], [0.0, 1.0]),
        ([0, 1], [False, True]),
        ([0.1, 0.7], np.float32([0.1, 0.7])),
        (np.float32([0.1, 0.7]), [0.1, 0.7]),
        (["a", None], ["a", "N/A"]),
        (["a", "NA"], ["a", None]),
    ],
)
def test_a_level_is_known_again_in_another_type(fitted, given):
    model = fit(in_pandas(np.tile(fitted, 120), "category"), K % 2)
    assert model.predict(in_pandas(given)) == about([0, 1])


def test_a_million_identifiers_and_a_hundred_classes_make_one_column_beside_the_codes():
    rows = np.arange(1_000_000)
    X = pl.select(id=pl.format("id {}", pl.int_range(len(rows))))
    target = Labels(np.float32(rows % 100), classes=np.arange(100))
    schema, matrix = fit_schema(read_table(X, None), target, np.zeros(1), seed=0)
    assert matrix.shape == (len(rows), 2)
    assert not schema.encodings[0].levels


@cases("kind", snapboost=SnapBoostClassifier, gpuboost=GPUBoostClassifier)
@pytest.mark.parametrize("n_common", [1, 20])
@pytest.mark.parametrize(("limit", "value"), [("MANY_LEVELS", 100), ("MOST_MEANS", 3 * 100)])
def test_among_too_many_levels_the_rare_count_as_unseen(monkeypatch, kind, n_common, limit, value):
    monkeypatch.setattr(categories, limit, value)
    k = np.arange(1200) % n_common
    X = in_pandas([f"common {i}" for i in k] + [f"rare {i}" for i in range(300)])
    y = np.r_[k % 2, np.full(300, 2), 1]
    model = kind(num_iterations=20, random_state=0).fit(pd.concat([X, in_pandas(["odd"])]), y)
    assert model.score(X, y[:-1]) == 1
    assert model.predict(in_pandas(["new"])) == [2]


def test_codes_that_lost_their_leading_zeros_are_an_error_and_not_new_levels():
    model = fit(in_pandas(["007", "030", "002"] * 200), ABC_TARGET)
    assert model.predict(in_pandas(["002"])) == about([20])
    with pytest.raises(ValueError, match="'value' held text in fit, but now holds 2"):
        model.predict(in_pandas([2]))


def test_the_intervals_of_a_cut_are_categories():
    X = in_pandas(pd.cut([1, 5, 9] * 200, 3))
    assert fit(X, ABC_TARGET).predict(X[:3]) == about([0, 10, 20])
