import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import make_scorer, ndcg_score

from gpuboost import GPUBoostRanker, engine
from gpuboost.backend import TOP_PLACES
from gpuboost.data.labels import Labels
from gpuboost.device import choose_backend
from gpuboost.inference.metrics import mean_ndcg
from gpuboost.objectives.ranking import _queries
from tests.jobs.tables import job


def ranked_rows(seed=0):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(7), [1, 2, 5, 31, 32, 33, 150]))
    labels = Labels(rng.integers(4, size=len(groups)) * 1.0, 1.0 + groups, groups)
    return _queries(labels), rng.normal(size=len(groups)).round(1)


def by_all_pairs(queries, f):
    g, h, found = np.zeros(len(f)), np.zeros(len(f)), []
    for start, stop, weight in zip(
        queries.starts, queries.starts[1:], queries.weights, strict=False
    ):
        rows, gains = queries.rows[start:stop], queries.gains[start:stop]
        places = np.argsort(-f[rows], kind="stable").argsort()
        discounts = (places < TOP_PLACES) / np.log2(places + 2)
        found.append(weight * gains @ discounts)
        change = (gains[:, None] - gains).clip(0) * abs(discounts[:, None] - discounts)
        wrong = 1 / (1 + np.exp(f[rows, None] - f[rows]))
        pulls, curvatures = change * wrong, change * wrong * (1 - wrong)
        factor = weight * np.log1p(2 * pulls.sum()) / (2 * pulls.sum())
        g[rows] = factor * (pulls.sum(axis=0) - pulls.sum(axis=1))
        h[rows] = factor * (curvatures.sum(axis=0) + curvatures.sum(axis=1))
    return found, g, h


def check_kernel(backend, seed):
    queries, f = ranked_rows(seed)
    with backend:
        g, h = backend.xp.zeros(len(f)), backend.xp.zeros(len(f))
        on_device = type(queries)(*map(backend.to_device, queries)), backend.to_device(f)
        found = backend.to_host([backend.rank_queries(*on_device, g, h), g, h])
    for own, expected in zip(found, by_all_pairs(queries, f), strict=True):
        assert_allclose(own, expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_the_kernel_agrees_with_all_pairs(seed):
    check_kernel(choose_backend("cpu"), seed)


@pytest.mark.parametrize("k", [1, 3, 10, 100])
def test_the_score_is_scikit_learns_ndcg(k):
    rng = np.random.default_rng(k)
    y, f = rng.integers(1, 4, size=(8, 12)), rng.normal(size=(8, 12)).round()
    order = rng.permutation(y.size)
    found = mean_ndcg(y.ravel()[order], f.ravel()[order], order // 12, np.ones(y.size), k)
    assert found == pytest.approx(ndcg_score(y, f, k=k))


def test_whole_queries_are_held_out():
    own = job("ranking")
    groups, config = own.by_row["groups"], own.model.get_train_config()
    with choose_backend("cpu") as backend:
        bags = engine.prepare(backend, own.X, Labels(own.y, groups=groups), config).bags
    for bag in bags:
        assert len(bag.held_out)
        assert not {*groups[bag.training]} & {*groups[bag.held_out]}


def test_rows_sorted_by_relevance_do_not_look_well_ranked():
    own = job("ranking")
    order = np.argsort(-own.y)
    model = own.model.fit(np.ones((500, 1)), own.y[order], groups=own.by_row["groups"][order])
    assert model.history_["training_loss"][0] > 0.2


def test_queries_without_an_order_are_passed_over():
    own, test = job("ranking"), job("ranking", seed=1)
    own.by_row["groups"] = np.where(
        np.arange(500) < 100, 100 + np.arange(500), own.by_row["groups"]
    ).astype(str)
    assert own.fit().score(test.X, test.y, **test.by_row) > 0.7
    own.by_row["groups"] = np.zeros(500)
    assert own.fit().score(test.X, test.y, **test.by_row) > 0.7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": None}, "needs groups"),
        ({"groups": np.arange(500)}, "nothing to rank"),
        ({"groups": [250, 250]}, "sizes of groups"),
        ({"y": np.ones(500)}, "nothing to rank"),
        ({"y": np.arange(500) - 1}, "must not be negative"),
        ({"y": np.ones((500, 2))}, "one target"),
        ({"sample_weight": np.arange(500)}, "whole queries"),
    ],
)
def test_bad_input_is_named(arguments, message):
    own = job("ranking")
    with pytest.raises(ValueError, match=message):
        own.model.fit(own.X, **{"y": own.y} | own.by_row | arguments)


def test_the_network_and_validation_rows_without_queries_are_refused():
    own = job("ranking")
    with pytest.raises(ValueError, match="needs eval_groups"):
        own.model.fit(own.X, own.y, eval_set=(own.X, own.y), **own.by_row)
    with pytest.raises(ValueError, match="but is 'network'"):
        GPUBoostRanker(learners=["deep_trees", "network"]).fit(own.X, own.y, **own.by_row)


def test_a_scorer_gets_each_query_and_no_split_may_cut_one():
    own, groups = job("ranking"), np.arange(500) // 4
    scorer = make_scorer(lambda y, f, groups: np.unique_counts(groups).counts.max())
    model = own.model.set_params(scoring=scorer)
    model.fit(own.X, own.y, groups=groups, eval_set=(own.X, own.y), eval_groups=groups)
    assert {*model.history_["validation_score"]} == {4}
    with pytest.raises(ValueError, match="one query on both sides"):
        model.set_params(cv=[np.arange(500).reshape(-1, 2).T]).fit(own.X, own.y, groups=groups)


def test_the_score_leaves_out_rows_of_weight_zero():
    own, is_kept = job("ranking"), np.arange(500) % 3 > 0
    model, groups = own.fit(), own.by_row["groups"]
    expected = model.score(own.X[is_kept], own.y[is_kept], groups=groups[is_kept])
    assert model.score(own.X, own.y, is_kept, groups=groups) == pytest.approx(expected)
