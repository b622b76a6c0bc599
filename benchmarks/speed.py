"""Fit time on a large numeric table, as a ratio to the faster of XGBoost and LightGBM."""

import argparse
import time
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from xgboost import XGBClassifier

from gpuboost import SnapBoostClassifier

TEST_ROWS = 200_000


def contestants(trees: int, depth: int, threads: int) -> dict[str, Any]:
    shared = {"learning_rate": 0.1, "n_jobs": threads, "random_state": 0}
    return {
        "gpuboost": SnapBoostClassifier(
            num_iterations=trees, p_tree=1, min_max_depth=depth, max_max_depth=depth, **shared
        ),
        "xgboost": XGBClassifier(n_estimators=trees, max_depth=depth, **shared),
        "lightgbm": LGBMClassifier(
            n_estimators=trees, max_depth=depth, num_leaves=2**depth, verbose=-1, **shared
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"rows": 10**6, "trees": 100, "depth": 6, "threads": 2, "runs": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    options = parser.parse_args()

    X, y = make_classification(
        options.rows + TEST_ROWS, 28, n_informative=20, n_clusters_per_class=8, random_state=0
    )
    X = X.astype(np.float32)
    models = contestants(options.trees, options.depth, options.threads)
    for model in models.values():  # compiles kernels and loads libraries
        model.fit(X[:2000], y[:2000])

    times: dict[str, list[float]] = {name: [] for name in models}
    for _ in range(options.runs):  # in turn, so that a slow spell falls on all alike
        for name, model in models.items():
            started = time.perf_counter()
            model.fit(X[TEST_ROWS:], y[TEST_ROWS:])
            times[name].append(time.perf_counter() - started)

    seconds = {name: np.median(runs) for name, runs in times.items()}
    for name, model in models.items():
        loss = log_loss(y[:TEST_ROWS], model.predict_proba(X[:TEST_ROWS]))
        print(f"{name:9} {seconds[name]:6.2f} s   test log loss {loss:.4f}")
    ratio = min(seconds["xgboost"], seconds["lightgbm"]) / seconds["gpuboost"]
    print(f"gpuboost is {ratio:.2f}× as fast as the faster peer")


if __name__ == "__main__":
    main()
