"""Small messy problems, and a quick estimator of each family to fit to them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

import gpuboost
from tests.estimators.helpers import MIXED

ROUNDS = {"num_iterations": 6, "learning_rate": 0.3}
ENTRIES = [gpuboost.HistogramTreeRegressor(max_depth=2), gpuboost.WeightedLinearRegressor()]
FAMILIES = {
    "GPUBoost": ROUNDS | {"num_iterations": 8, "n_bags": 2, "early_stopping_rounds": None},
    "SnapBoost": ROUNDS | MIXED | {"subsample": 0.8},
    "HNBM": ROUNDS | {"base_learners": ENTRIES},
    "NNBoost": ROUNDS | {"hidden_layer_sizes": (4, 8), "max_iter": 5},
    "SnapBoostKernelRidge": ROUNDS | {"p_tree": 0.5},
    "DeepGBoost": {"n_trees": 3, "n_layers": 3, "max_depth": 6},
    "NewtonTree": ROUNDS,
}
every_family = pytest.mark.parametrize("family", FAMILIES)

seeds = st.integers(0, 2**31 - 1)
powers_of_two = st.integers(-60, 60).map(lambda exponent: 2.0**exponent)


def examples(count):
    """Seeded. An example is a few fits, which is too slow to shrink."""
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


@dataclass(frozen=True)
class Problem:
    """Drawn from a seed. The target is a number if `n_classes` is 0."""

    family: str
    n_classes: int
    n_rows: int
    n_levels: int
    gap_share: float
    seed: int

    def data(self):
        """A frame of three numbers, a category and a date; a target; and weights."""
        rng, n = np.random.default_rng(self.seed), self.n_rows
        x, levels = rng.standard_normal((3, n)), rng.integers(self.n_levels, size=n)
        y = x[0] + np.sin(2 * x[1]) + levels % 2 + 0.3 * rng.standard_normal(n)
        X = pd.DataFrame(
            {
                "normal": x[0],
                "skewed": np.exp(x[1]),
                "whole": (2 * x[2]).round(),
                "town": [f"town {level}" for level in levels],
                "day": pd.to_datetime(rng.integers(19_000, 20_000, n), unit="D"),
            }
        )
        if self.n_classes:
            y = y.argsort().argsort() * self.n_classes // n
        return X.mask(rng.random(X.shape) < self.gap_share), y, rng.uniform(0.2, 3, n)

    def estimator(self, **parameters):
        kind = getattr(gpuboost, self.family + ("Classifier" if self.n_classes else "Regressor"))
        common = {"random_state": self.seed, "n_jobs": 1, "verbose": False}
        return kind(**FAMILIES[self.family] | common | parameters)


def problems(family, n_classes=(0, 2, 3), n_rows=(25, 80, 300), n_levels=(5, 1, 2, 20)):
    possible = [count for count in n_classes if count or family != "NewtonTree"]
    return st.builds(
        Problem,
        family=st.just(family),
        n_classes=st.sampled_from(possible),
        n_rows=st.sampled_from(n_rows),
        n_levels=st.sampled_from(n_levels),
        gap_share=st.sampled_from([0.1, 0, 0.5]),
        seed=seeds,
    )
