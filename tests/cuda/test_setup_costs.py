"""What a fit asks of the card before its first round, once its members have their bins."""

import numpy as np
import pytest

from gpuboost import GPUBoostClassifier, SnapBoostClassifier
from gpuboost.data.bags import Bag
from gpuboost.data.dataset import Dataset, Examples
from gpuboost.data.labels import Labels
from gpuboost.data.view import DataView
from gpuboost.engine.booster import Booster
from tests.cuda.tables import table


class FirstRoundError(Exception):
    pass


@pytest.fixture
def costs(emulated, monkeypatch):
    """The operations and the waits of a fit."""

    def stop(booster, _):
        for member in booster.members:
            assert member.data.bins if len(booster.members) == 1 else member.data.binned_columns
        raise FirstRoundError

    def measure(model, X, y, *, on_card):
        X = emulated.cupy.asarray(X) if on_card else X
        emulated.machine.reset_counters()
        with pytest.raises(FirstRoundError):
            model.set_params(device="cuda", random_state=0).fit(X, y)
        return np.array([emulated.machine.n_operations, emulated.machine.waits])

    monkeypatch.setattr(Booster, "boost_round", stop)
    return measure


def plain_table(n_rows, n_columns=28):
    rng = np.random.default_rng(0)
    return rng.standard_normal((n_rows, n_columns), np.float32), rng.integers(2, size=n_rows)


@pytest.mark.parametrize(("on_card", "most_waits"), [(False, 3), (True, 4)])
def test_snapboost_is_within_its_budget(costs, on_card, most_waits):
    n_operations, n_waits = costs(SnapBoostClassifier(), *plain_table(9000), on_card=on_card)
    assert n_operations <= 40
    assert n_waits <= most_waits


def test_columns_of_few_values_are_counted_together(costs):
    def of_flags(n_columns):
        X, y = plain_table(3000, n_columns)
        return costs(SnapBoostClassifier(), X.round(), y, on_card=True)

    n_operations, n_waits = of_flags(28)
    assert [n_operations, n_waits] == [*of_flags(2)]
    assert n_operations <= 60
    assert n_waits <= 5


@pytest.mark.parametrize(("on_card", "most_waits"), [(False, 4), (True, 6)])
def test_gpuboost_with_two_members(costs, on_card, most_waits):
    model = GPUBoostClassifier(n_bags=2)
    n_operations, n_waits = costs(model, *plain_table(1000), on_card=on_card)
    assert n_operations <= 75
    assert n_waits <= most_waits


def test_a_further_member_waits_no_more(costs):
    two, five = (
        costs(GPUBoostClassifier(n_bags=n), *plain_table(400, 4), on_card=True) for n in (2, 5)
    )
    assert (five - two <= 3 * np.array([24, 0])).all()


def test_views_that_are_made_together_share_one_wait(emulated):
    X, y = table(400)
    rows = np.arange(len(y), dtype=np.uint32)
    with emulated.backend() as backend:
        dataset = Dataset(backend, [Examples(X, Labels(y))], np.zeros(X.shape[1], np.int8), 255)
        emulated.machine.reset_counters()
        views = [DataView(dataset, Bag(rows[rows % 5 != k], rows[k::5].copy())) for k in range(5)]
        for view in views:
            assert view.scaling_in_range(fenced=False)
            assert view.binned_columns
    assert emulated.machine.waits == 1
