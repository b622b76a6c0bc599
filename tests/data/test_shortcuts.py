"""The quick ways through many rows give what the plain ones do."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import rankdata

from gpuboost.backend import LOCAL
from gpuboost.data import bags, outliers
from gpuboost.data.dependence import near_copies, repeats
from gpuboost.data.labels import Labels


@pytest.mark.parametrize("n_rows", [0, 1, 300])
def test_sizes_firsts_and_ranks(n_rows):
    values = np.random.default_rng(0).normal(size=n_rows).round(1)
    assert_array_equal(repeats.ranks_of(values), rankdata(values))
    values[::9] = np.nan
    _, firsts, sizes = np.unique(values, return_index=True, return_counts=True)
    assert_array_equal(repeats.sizes_of(values), sizes)
    assert_array_equal(repeats.firsts_of(values), firsts)


@pytest.mark.parametrize(("n_rows", "count"), [(60, 15), (3000, 64)])
def test_neighbours_are_the_nearest_other_points(n_rows, count):
    points, probes = np.random.default_rng(0).normal(size=(n_rows, 3)), np.arange(0, 60, 3)
    nearest = np.linalg.norm(points[probes, None] - points, axis=2).argsort()[:, 1 : 1 + count]
    assert_array_equal(np.sort(near_copies._neighbours(points, probes, count)), np.sort(nearest))


def test_rare_agreements_count_as_if_all_rows_were_compared(monkeypatch):
    rng = np.random.default_rng(0)
    subjects = rng.integers([[900], [2000], [5]], size=(3, 700))[:, rng.integers(700, size=2000)]
    agreement = repeats.Agreement(np.vstack([subjects, rng.integers(600, size=(3, 2000))]), 1.0)
    assert agreement.find_key(np.arange(6)).tolist() == [0, 1, 2]
    monkeypatch.setattr(repeats, "RARE_BITS", 64)
    assert agreement.find_key(np.arange(6)).tolist() == [0, 1, 2]


def test_the_furthest_rows_are_found_block_by_block(monkeypatch):
    monkeypatch.setattr(outliers, "SEARCHED_ROWS", 100)
    y = np.random.default_rng(0).standard_cauchy(2000)
    order = np.argsort(-abs(y - 0.5))
    rows = outliers._furthest(LOCAL, y, 0.5, [y[order[0]]])
    assert [row.place for row in rows] == order[1 : 1 + outliers.MOST_TAIL_VALUES].tolist()


def test_folds_drawn_by_chance_still_spread_a_rare_class(monkeypatch):
    monkeypatch.setattr(bags, "MOST_DEALT_ROWS", 1000)
    y = np.zeros(16_000, np.float32)
    y[:16], y[16:18] = 1, 2
    splits = bags.draw_splits(Labels(y, classes=np.arange(3)), 8, None, seed=0)
    assert len(splits) == 8
    for training, held_out in splits:
        assert_array_equal(np.sort(np.append(training, held_out)), np.arange(len(y)))
        assert np.bincount(y[held_out].astype(int)).tolist() == [pytest.approx(2000, rel=0.1), 2]


@pytest.mark.parametrize("held_out", [None, [1, 3], [1, 1], [3]])
def test_a_training_mask(held_out):
    assert np.flatnonzero(bags.training_mask(np.array([0, 2]), held_out, 4)).tolist() == [0, 2]
