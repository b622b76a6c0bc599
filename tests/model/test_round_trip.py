"""A model is the same after a file or a pickle."""

import copy
import subprocess
import sys
from collections import OrderedDict
from dataclasses import fields
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from importlib.resources import files
from uuid import UUID
from zoneinfo import ZoneInfo

import dateutil.tz
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import gpuboost as gb
from gpuboost.data.quantiles import SHARES
from gpuboost.engine.selection import BLEND_ROUND
from gpuboost.estimators.saving import ESTIMATORS
from gpuboost.model.file import record
from gpuboost.model.record import FitRecord
from tests.model.helpers import (
    QUICK,
    Parts,
    labels,
    scores,
    table,
    through_a_file,
    through_a_pickle,
)
from tests.model.own_objects import Slope, SlopesAndTrees, SquaredLoss

both_ways = pytest.mark.parametrize("restore", [through_a_file, through_a_pickle])
PARIS = ZoneInfo("Europe/Paris")


def quick(cls, **settings):
    pool = [gb.HistogramTreeRegressor(2), gb.WeightedLinearRegressor()]
    small = QUICK | {"n_layers": 2, "max_iter": 5, "verbose": False, "base_learners": pool}
    small |= {"p_tree": 0.4, "p_linear": 0.3}
    return cls(**{name: small[name] for name in small.keys() & cls().get_params()} | settings)


def assert_same(loaded, model, X):
    assert type(loaded) is type(model)
    assert vars(loaded).keys() == vars(model).keys()
    for name in vars(model).keys() - {"_model"}:
        assert repr(vars(loaded)[name]) == repr(vars(model)[name])
    assert len(loaded.get_model().merged_terms) == len(model.get_model().merged_terms)
    for rows in X, X[:1]:
        assert_array_equal(scores(loaded, rows), scores(model, rows), strict=True)
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)


@both_ways
@pytest.mark.parametrize("name", sorted({*ESTIMATORS} - {"GPUBoostRanker", "GPUBoostSurvival"}))
def test_every_estimator_comes_back_whole(name, restore, tmp_path):
    model, (X, y) = quick(getattr(gb, name)), table()
    model.fit(X, labels(y) if is_classifier(model) else y)
    loaded, (new, _) = restore(model, tmp_path), table(seed=1)
    assert_same(loaded, model, new)
    if hasattr(model, "ensemble_"):
        assert_array_equal([*loaded.staged_predict(new)], [*model.staged_predict(new)])
        ours, theirs = (np.ravel(each.ensemble_)[-1].predict(new) for each in (loaded, model))
        assert_array_equal(ours, theirs)
    if hasattr(model, "feature_importances_"):
        assert_array_equal(loaded.feature_importances_, model.feature_importances_)


def test_a_network_round_still_shares_the_terms_that_it_takes_back(tmp_path):
    X = np.random.default_rng(0).standard_normal((150, 3))
    model = quick(
        gb.GPUBoostRegressor, num_iterations=BLEND_ROUND + 2, early_stopping_rounds=None, n_bags=2
    ).fit(X, X.sum(axis=1))
    loaded = through_a_file(model, tmp_path)
    assert_same(loaded, model, X)
    assert not loaded.get_model().stands_alone(range(1, loaded.n_iter_))


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if name.endswith("Regressor")])
def test_a_model_of_constant_columns_comes_back(name, tmp_path):
    X = np.ones((30, 2))
    model = quick(getattr(gb, name)).fit(X, np.arange(30.0))
    assert_same(through_a_file(model, tmp_path), model, X)


def test_a_model_that_shrinks_like_a_zip_bomb_still_loads(tmp_path):
    model = quick(gb.WeightedLinearRegressor).fit(*table())
    model.zeros_ = np.zeros(2_000_000)
    assert_array_equal(through_a_file(model, tmp_path).zeros_, model.zeros_)


@both_ways
@pytest.mark.parametrize(
    "classes",
    [
        np.array([True, False]),
        np.array([-1, 7], np.int8),
        np.array([1, 2], ">u8"),
        np.array([0, 1], np.float32),
        np.array(["é", "long"], "U9"),
        np.array([b"a", b"b"]),
        np.array(["a", "b"], object),
        np.array(["a", "b"], np.dtypes.StringDType()),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
        np.array([date(2020, 1, 1), date(2021, 1, 1)]),
        np.array([pd.Interval(0, 1), pd.Interval(1, 2)]),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_labels_keep_their_type(classes, restore, tmp_path):
    X, y = table(60)
    model = quick(gb.SnapBoostClassifier, class_weight={classes.tolist()[0]: 2})
    loaded = restore(model.fit(X, classes[(y > 1) * 1]), tmp_path)
    assert loaded.classes_.tolist() == model.classes_.tolist()
    assert repr(loaded.class_weight) == repr(model.class_weight)
    assert loaded.predict(X).dtype.name == model.predict(X).dtype.name


NAMES = [
    *(7, True, 2.5, None, "\ud800", b"x", ("a", 1), 2**70, float("inf"), frozenset([1])),
    *(np.int32(3), np.float32(0.1), np.str_("s"), np.datetime64("2020-01-01T01", "h")),
    *(date(2020, 1, 2), time(3, 4), timedelta(1, 2, 3), Decimal("1.10"), UUID(int=5)),
    *(datetime(2020, 1, 2, 3), datetime(2020, 10, 25, 2, 30, tzinfo=PARIS, fold=1)),
    *(pd.Timestamp(10**18 + 1), pd.Timestamp("2020-07-01", tz=PARIS), pd.Timedelta(5)),
    *(pd.Period("2020Q1"), pd.Interval(0.5, 1, "left")),
]


@both_ways
def test_column_names_keep_their_types(restore, tmp_path):
    values = np.random.default_rng(0).standard_normal((40, len(NAMES)))
    X = pd.DataFrame(values, columns=pd.Index(NAMES, dtype=object, tupleize_cols=False))
    model = quick(gb.SnapBoostRegressor, monotonic_cst={7: 1, ("a", 1): -1}).fit(X, values[:, 0])
    loaded = restore(model, tmp_path)
    assert repr(loaded.get_model().schema.names) == repr(model.get_model().schema.names)
    assert_same(loaded, model, X.iloc[:, ::-1])


def pytz_zone(name):
    pytz = pytest.importorskip("pytz")
    return pytz.timezone(name) if isinstance(name, str) else pytz.FixedOffset(name)


ZONES = {
    "zoneinfo": lambda: PARIS,
    "utc": lambda: UTC,
    "offset": lambda: timezone(-timedelta(hours=3, minutes=30)),
    "dateutil": lambda: dateutil.tz.gettz("America/New_York"),
    "dateutil utc": dateutil.tz.tzutc,
    "dateutil offset": lambda: dateutil.tz.tzoffset(None, 3600),
    "pytz": lambda: pytz_zone("Asia/Tehran"),
    "pytz utc": lambda: pytz_zone("UTC"),
    "pytz offset": lambda: pytz_zone(90),
}


@pytest.mark.parametrize("make_zone", ZONES.values(), ids=ZONES)
def test_a_time_zone_comes_back(make_zone, tmp_path):
    zone = make_zone()
    X = np.array([[datetime.fromtimestamp(1.7e9 + 50_000 * i, zone)] for i in range(99)])
    model = quick(gb.WeightedLinearRegressor).fit(X, np.arange(99.0) % 7)
    loaded = through_a_file(model, tmp_path)
    ours, theirs = (each.get_model().schema.encodings[0].zone for each in (loaded, model))
    assert type(ours).__module__ == type(theirs).__module__ == type(zone).__module__
    assert_same(loaded, model, X)


def test_a_zone_from_a_users_own_file_is_refused(tmp_path):
    with (files(pytest.importorskip("tzdata")) / "zoneinfo" / "UTC").open("rb") as file:
        zone = ZoneInfo.from_file(file, key="Factory/Floor")
    X = np.array([[datetime.fromtimestamp(50_000 * i, zone)] for i in range(9)])
    with pytest.raises(TypeError, match=r"Factory/Floor.*must be pickled"):
        gb.WeightedLinearRegressor().fit(X, np.arange(9.0)).save(tmp_path / "model.zip")


@both_ways
def test_new_plain_attributes_and_our_own_losses_need_no_code(restore, tmp_path):
    X, y = table()
    model = quick(gb.SnapBoostRegressor, objective=gb.PseudoHuber).fit(X, y)
    model.progress = {"rounds": 6, "best": float("inf"), "seed": 2**70, "name": "x", "gap": None}
    model.notes = [range(3), {1}, pd.NA, pd.NaT, np.eye(2), float("nan")]
    assert_same(restore(model, tmp_path), model, X)


def test_other_containers_become_plain_ones_in_a_file_only(tmp_path):
    X, y = table()
    settings = {"categorical_features": X.columns[5:7], "monotonic_cst": OrderedDict(a=1)}
    model = quick(gb.GPUBoostRegressor, **settings).fit(X, y)
    loaded = through_a_file(model, tmp_path)
    assert (loaded.categorical_features, loaded.monotonic_cst) == (["few", "many"], {"a": 1})
    assert_same(through_a_pickle(model), model, X)


def test_the_best_model_of_a_search_over_a_pipeline_can_be_saved(tmp_path):
    X, y = table()
    grid = {"snapboostregressor__learning_rate": np.array([0.1, 0.3])}
    search = GridSearchCV(make_pipeline(quick(gb.SnapBoostRegressor)), grid, cv=2).fit(X, y)
    model = search.best_estimator_[-1]
    assert_same(through_a_file(model, tmp_path), model, X)


class Noon(tzinfo):
    def utcoffset(self, moment):
        return timedelta(hours=12)

    def dst(self, moment):
        return timedelta()


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (quick(gb.HNBMRegressor, base_learners=[Slope(), Ridge()]), r"Slope\(\) in base_learners"),
        (quick(gb.SnapBoostRegressor, objective=SquaredLoss()), "SquaredLoss.* in objective"),
        (SlopesAndTrees(verbose=False, **QUICK), "SlopesAndTrees"),
        (quick(gb.HistogramTreeRegressor), "Noon"),
    ],
)
def test_a_users_object_is_refused_by_name_and_survives_a_pickle(model, named, tmp_path):
    X = np.array([[i, datetime(2020, 1, 1, i % 24, tzinfo=UTC)] for i in range(40)])
    if named == "Noon":
        noon = Noon()
        X[:, 1] = [moment.replace(tzinfo=noon) for moment in X[:, 1]]
    model = clone(model).fit(X, np.arange(40.0))
    with pytest.raises(TypeError, match=f"{named}.*must be pickled instead"):
        model.save(tmp_path / "model.zip")
    assert not [*tmp_path.iterdir()]
    for twin in through_a_pickle(model), copy.deepcopy(model):
        assert_array_equal(twin.predict(X), model.predict(X))


def test_a_pickle_keeps_a_subclasss_attributes_and_their_cycles():
    X, y = table()
    model = SlopesAndTrees(3, verbose=False, **QUICK).fit(X, y)
    model.me, model.loop_ = model, []
    model.loop_ += [model.loop_, model.loop_]
    loaded = through_a_pickle(model)
    assert loaded.me is loaded
    assert loaded.loop_[1] is loaded.loop_
    assert_array_equal(clone(loaded).fit(X, y).predict(X), model.predict(X))


def test_an_unfitted_estimator_pickles_but_has_no_file(tmp_path):
    model = gb.NNBoostClassifier(hidden_layer_sizes=(3,))
    assert through_a_pickle(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        model.save(tmp_path / "model.zip")


def test_a_model_for_cuda_loads_and_predicts_where_there_is_no_cupy(tmp_path):
    X = np.arange(60.0)[:, None]
    model = quick(gb.SnapBoostRegressor).fit(X, X[:, 0])
    expected = model.predict(X[:1]).item()
    model.device, model.device_ = "cuda", "cuda:0"
    model.save(tmp_path / "model.zip")
    program = (
        "import sys; sys.modules['cupy'] = None; import gpuboost;"
        f"assert gpuboost.load(sys.argv[1]).predict([[0.0]]).item() == {expected}"
    )
    subprocess.run([sys.executable, "-Werror", "-c", program, tmp_path / "model.zip"], check=True)


def test_the_file_declares_each_field_of_the_record_and_misses_none(tmp_path):
    assert [*record.KEYS] == [field.name for field in fields(FitRecord)]
    assert len(SHARES) == record.QUANTILE_PARTS
    quick(gb.SnapBoostRegressor).fit(*table()).save(path := tmp_path / "model.zip")
    assert Parts(path).document["attributes"] == {}
    for key in record.KEYS:
        parts = Parts(path)
        del parts.document["record"][key]
        with pytest.raises(gb.ModelFileError, match=f"lacks '{key}'"):
            gb.load(parts.write(tmp_path / "damaged.zip"))


@both_ways
def test_a_fitted_attribute_that_the_user_replaced_stays_so(restore, tmp_path):
    X, y = table()
    model = quick(gb.SnapBoostClassifier).fit(X, y > 1)
    model.classes_ = np.array(["no", "yes"])
    assert_array_equal(restore(model, tmp_path).predict(X), model.predict(X))
