"""Replaying rounds, and looking at them late, change nothing."""

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import gpuboost
from gpuboost.cpu.backend import CpuBackend
from gpuboost.engine import booster, member, stretch
from gpuboost.learners.neural import mlp
from gpuboost.learners.tree import plain
from tests.engine.fits import FITS, TREES, assert_same, frame


def watch(state):
    pass


def spy(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given[1:]) or method(*given))
    return calls


@pytest.mark.parametrize("name", FITS)
def test_every_way_to_run_rounds_gives_one_model(monkeypatch, name):
    monkeypatch.setattr(mlp, "MOST_STEPS", 50)
    model, (X, y) = clone(FITS[name][0]).set_params(random_state=0), frame(n_classes=FITS[name][1])
    recorded = spy(monkeypatch, CpuBackend, "record")
    replayed = clone(model).fit(X, y)
    assert 0 < len(recorded) < replayed.n_iter_ * getattr(replayed, "n_bags_", 1)
    assert_same(replayed, clone(model).fit(X, y, callbacks=[watch]), X)
    monkeypatch.setattr(CpuBackend, "can_record", lambda *_: False)
    assert_same(replayed, clone(model).fit(X, y), X)
    monkeypatch.setattr(booster.Booster, "_run_stretch", lambda *_: [])
    assert_same(replayed, clone(model).fit(X, y), X)


@pytest.mark.parametrize("patience", [1, 3, 16, 30])
@pytest.mark.parametrize("kind", [gpuboost.SnapBoostRegressor, gpuboost.GPUBoostClassifier])
def test_the_same_round_is_kept_and_none_is_run_past_the_stop(monkeypatch, kind, patience):
    model = kind(
        early_stopping_rounds=patience, learning_rate=0.3, num_iterations=300, random_state=0
    )
    model.set_params(**{"learners": ["deep_trees"]} if is_classifier(model) else {"p_tree": 1})
    (X, y), valid = (frame(300, 2 * is_classifier(model), seed) for seed in range(2))
    rounds, seen = spy(monkeypatch, member.Member, "run_round"), []
    late = clone(model).fit(X, y, eval_set=valid)
    last = rounds[-1][1]
    assert_same(late, model.fit(X, y, eval_set=valid, callbacks=[seen.append]), X)
    assert late.n_iter_ <= last == seen[-1]["iteration"] < 299


def test_an_unsafe_step_within_a_stretch_is_undone(monkeypatch):
    monkeypatch.setattr(booster, "LARGEST_SETBACK", 0.0)
    model = gpuboost.SnapBoostRegressor(**TREES, subsample=0.3, learning_rate=0.7, random_state=0)
    (X, y), undone = frame(), spy(monkeypatch, stretch.Stretch, "undo")
    late = clone(model).fit(X, y)
    assert 0 < len(undone) <= 4  # the rest of such a stretch is judged round by round
    assert min(late.history_["learner_weight"]) < 0.7
    assert (np.diff(late.history_["training_loss"]) <= 0).all()
    assert_same(late, model.fit(X, y, callbacks=[watch]), X)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("family", ["SnapBoost", "GPUBoost"])
def test_rounds_after_an_overflow_end_in_its_error(family, n_classes):
    model = getattr(gpuboost, family + ("Classifier" if n_classes else "Regressor"))
    settings = {"p_tree": 1} if family == "SnapBoost" else {}
    with pytest.raises(FloatingPointError, match=r"not finite after round [12]\."):
        model(learning_rate=1.7e308, random_state=0, **settings).fit(*frame(n_classes=n_classes))


def test_deep_trees_on_few_rows_copy_few_records(monkeypatch):
    read = spy(monkeypatch, plain.TreeFitter, "read")
    gpuboost.SnapBoostRegressor(**TREES | {"min_max_depth": 12, "max_max_depth": 12}).fit(
        *frame(150)
    )
    assert max(len(records) for _, rounds in read for records, *_ in rounds) <= 2 * 15
