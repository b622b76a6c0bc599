"""`random_state` may be a NumPy generator, as in scikit-learn."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import gpuboost
from gpuboost.estimators.saving import ESTIMATORS
from gpuboost.model.file.generators import generator_from
from tests.estimators.helpers import problem, regressor

X, Y = problem("binary", rows=60)
SMALL = {"num_iterations": 3, "n_layers": 2, "n_trees": 2, "n_bags": 2, "max_iter": 5, "n_jobs": 1}
SEEDED = {name: known for name, known in ESTIMATORS.items() if "random_state" in known.fields}

every_generator = pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])


def scores(model):
    return getattr(model, "decision_function", model.predict)(X)


@every_generator
@pytest.mark.parametrize("name", SEEDED)
def test_its_state_fixes_every_estimator_and_its_clone(name, make):
    cls, fields = SEEDED[name]
    settings = {key: value for key, value in SMALL.items() if key in fields}
    if "base_learners" in fields:
        settings |= {"base_learners": [gpuboost.RandomFourierRidgeRegressor()], "verbose": False}
    model = cls(**settings, random_state=make(0))
    twin = clone(model)
    y = np.c_[Y, np.arange(60)] if name == "GPUBoostSurvival" else Y
    more = {"groups": np.arange(60) % 6} if name == "GPUBoostRanker" else {}
    assert_array_equal(scores(model.fit(X, y, **more)), scores(twin.fit(X, y, **more)))


@every_generator
def test_each_fit_draws_from_it(make):
    generator = make(0)
    model = regressor(p_tree=0.0, num_iterations=2, random_state=generator)
    first, second = scores(model.fit(X, Y)), scores(model.fit(X, Y))
    assert model.random_state is generator
    assert not np.array_equal(first, second)


@every_generator
def test_a_warm_start_goes_on_with_the_seed_that_it_drew(make):
    whole, resumed = (regressor(p_tree=0.5, random_state=make(0)) for _ in range(2))
    resumed.set_params(warm_start=True, num_iterations=8).fit(X, Y)
    resumed.set_params(num_iterations=20).fit(X, Y)
    np.testing.assert_allclose(scores(resumed), scores(whole.fit(X, Y)), atol=1e-5)


@every_generator
def test_the_sampler_and_permutation_importance_take_one(make):
    model = regressor().fit(X, Y)
    assert_array_equal(
        *(gpuboost.LaplacianSampler(random_state=make(0)).fit_transform(X) for _ in range(2))
    )
    found = (model.permutation_importance(X, Y, random_state=make(0)) for _ in range(2))
    assert_array_equal(*(each.importances for each in found))


@pytest.mark.parametrize("kind", [np.random.RandomState, np.random.Generator])
@pytest.mark.parametrize("bits", ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"])
def test_a_file_and_a_pickle_keep_its_state(kind, bits):
    generator = kind(getattr(np.random, bits)(0))
    model = regressor(num_iterations=2, random_state=generator).fit(X, Y)
    model.save(file := io.BytesIO())
    copies = gpuboost.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model))
    expected = generator.standard_normal(3)
    for copy in copies:
        assert type(copy.random_state) is kind
        assert_array_equal(copy.random_state.standard_normal(3), expected)


@pytest.mark.parametrize("place", [-1, 625])
def test_a_damaged_state_is_not_read(place):
    state = np.random.MT19937(0).state
    state["state"]["pos"] = place
    with pytest.raises(ValueError, match="out of range"):
        generator_from("Generator", state)
