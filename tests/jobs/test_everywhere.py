"""What every job must do, whatever its objective."""

import io
import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import gpuboost
from tests.jobs.tables import JOBS, job

pytestmark = pytest.mark.parametrize("name", JOBS)


def test_it_is_saved_whole_and_explained(name):
    own = job(name)
    model, file = own.fit(), io.BytesIO()
    model.save(file)
    file.seek(0)
    for twin in gpuboost.load(file), pickle.loads(pickle.dumps(model)):
        assert_array_equal(own.raw(twin), own.raw(model))
        assert twin.history_ == model.history_
        assert twin.summary() == model.summary()
    explanation = model.explain(own.X, n_coalitions=4, **own.offset)
    total = explanation.base_values + explanation.values.sum(axis=1)
    assert_allclose(total, own.raw(model), rtol=1e-6, atol=1e-7)
    *_, last = model.staged_predict(own.X, **own.offset)
    assert_allclose(last, model.predict(own.X, **own.offset), rtol=1e-6, atol=1e-9)


def test_it_learns_and_threads_do_not_matter(name):
    own = job(name)
    model = own.fit(n_jobs=1)
    losses = model.history_["validation_loss"] or model.history_["training_loss"]
    assert losses[-1] < 0.95 * losses[0]
    assert_array_equal(
        own.raw(model), own.raw(clone(model).set_params(n_jobs=2).fit(own.X, own.y, **own.by_row))
    )
    found = model.permutation_importance(own.X, own.y, n_repeats=1, random_state=0, **own.by_row)
    assert found.importances_mean[0] > 0


def test_a_row_of_weight_zero_is_left_out(name):
    own, is_kept = job(name), np.arange(500) % 5 > 0
    weighed = clone(own.model).fit(own.X, own.y, is_kept, **own.by_row)
    by_row = {key: values[is_kept] for key, values in own.by_row.items()}
    dropped = own.model.fit(own.X[is_kept], own.y[is_kept], **by_row)
    assert_array_equal(own.raw(weighed), own.raw(dropped))


def test_a_warm_start_takes_new_rows(name):
    model, later = job(name).fit(), job(name, seed=1)
    first = model.history_["learner_index"]
    later.model = model
    later.X = later.X.assign(a=-later.X["a"], c=-later.X["c"])
    later.fit(warm_start=True, num_iterations=40)
    assert model.n_iter_ > len(first)
    assert model.history_["learner_index"][: len(first)] == first
    assert np.isfinite(later.raw(model)).all()


@pytest.mark.parametrize("n_rows", [24, 40])
def test_a_few_more_rows_like_the_old_change_nothing(name, n_rows):
    own = job(name, 1000)
    if "n_bags" not in own.model.get_params():
        pytest.skip("only a bag judges its own rounds")
    expected, later = own.raw(model := own.fit(num_iterations=3000)), job(name, n_rows, seed=1)
    later.model = model
    later.by_row |= {"groups": np.arange(n_rows) % 4} if name == "ranking" else {}
    assert_array_equal(own.raw(later.fit(warm_start=True)), expected)


def test_validation_rows_may_be_given(name):
    own, valid = job(name), job(name, 200, seed=1)
    beside = {f"eval_{key}": [values] * 2 for key, values in valid.by_row.items()}
    own.by_row |= beside | {"eval_set": [(valid.X, valid.y)] * 2}
    history = own.fit().history_
    assert history["validation_loss"][-1] < history["validation_loss"][0]
    assert_allclose(history["validation_0_loss"], history["validation_loss"])


def test_a_sparse_table_is_learned(name):
    own = job(name)
    noise = scipy.sparse.random_array((500, 3000), density=0.002, rng=0)
    own.X = scipy.sparse.hstack([own.X[[*"abc"]].to_numpy(), noise], "csr")
    model = own.fit()
    assert model.history_["training_loss"][-1] < 0.95 * model.history_["training_loss"][0]
    assert np.isfinite(own.raw(model)).all()
