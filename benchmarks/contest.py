"""The boosters at equal settings, made-up tables for them, and a clock that they take in turns."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from protocol import Split
from sklearn.datasets import make_classification

LEAF_ROWS = 10
RATE = 0.1


def made_up(n_rows: int, n_columns: int, n_test_rows: int = 100_000, seed: int = 0) -> Split:
    """Two classes of eight clusters each, as float32."""
    X, y = make_classification(
        n_rows + n_test_rows,
        n_columns,
        n_informative=min(20, n_columns - 4),
        n_clusters_per_class=8,
        random_state=seed,
    )
    X = X.astype(np.float32)
    return Split(X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:], regression=False)


@dataclass(frozen=True)
class Settings:
    """Each method imports its package, so that a process can be measured with that one alone."""

    threads: int
    rounds: int = 100
    depth: int = 6
    p_tree: float = 1.0
    n_components: int = 100
    gamma: float = 0.01

    def gpuboost(self) -> Any:
        from gpuboost import SnapBoostClassifier

        return SnapBoostClassifier(n_jobs=self.threads, **self._snapboost_settings())

    def snapboost(self) -> Any:
        """It has no threads of its own, only those of BLAS."""
        from snapboost import SnapBoostClassifier

        return SnapBoostClassifier(**self._snapboost_settings())

    def snapml(self) -> Any:
        from snapml import BoostingMachineClassifier

        return BoostingMachineClassifier(
            num_round=self.rounds,
            max_depth=self.depth,
            learning_rate=RATE,
            tree_select_probability=self.p_tree,
            n_components=self.n_components,
            gamma=self.gamma,
            fit_intercept=True,
            n_jobs=self.threads,
        )

    def xgboost(self) -> Any:
        """It cannot limit a leaf's rows, and keeps its own limit on a leaf's Hessian."""
        from xgboost import XGBClassifier

        return XGBClassifier(enable_categorical=True, **self._tree_settings())

    def lightgbm(self) -> Any:
        from lightgbm import LGBMClassifier

        limits = {"num_leaves": 2**self.depth, "min_child_samples": LEAF_ROWS}
        return LGBMClassifier(verbose=-1, **limits, **self._tree_settings())

    def hessboost(self) -> Any:
        """It has XGBoost's settings."""
        from hessboost.sklearn import HessboostClassifier

        return HessboostClassifier(**self._tree_settings())

    def bonsai(self) -> Any:
        from bonsai import BonsaiClassifier

        return BonsaiClassifier(
            n_iters=self.rounds,
            learning_rate=RATE,
            max_depth=self.depth,
            max_leaves=2**self.depth,
            grower="depthwise",
            n_threads=self.threads,
            params={"tree.min_data_in_leaf": LEAF_ROWS},
        )

    def _tree_settings(self) -> dict[str, Any]:
        size = {"n_estimators": self.rounds, "max_depth": self.depth}
        return {**size, "learning_rate": RATE, "n_jobs": self.threads, "random_state": 0}

    def _snapboost_settings(self) -> dict[str, Any]:
        return {
            "num_iterations": self.rounds,
            "min_max_depth": self.depth,
            "max_max_depth": self.depth,
            "min_samples_leaf": LEAF_ROWS,
            "learning_rate": RATE,
            "p_tree": self.p_tree,
            "n_components": self.n_components,
            "gamma": self.gamma,
            "random_state": 0,
        }


def take_turns(tasks: dict[str, Callable[[], object]], seconds: float) -> dict[str, list[float]]:
    """The times of as many turns as start within `seconds`. A slow spell falls on all."""
    times: dict[str, list[float]] = {name: [] for name in tasks}
    end = time.perf_counter() + seconds
    while True:
        for name, task in tasks.items():
            started = time.perf_counter()
            task()
            times[name].append(time.perf_counter() - started)
        if time.perf_counter() > end:
            return times
