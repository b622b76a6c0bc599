"""The CPU time of explanations on one thread, what sampling leaves, and the default background.

The first table is of default GPUBoost models. `error` is the root mean square difference from a run
with 256 coalitions, as a share of that run's values. `top` is the share of rows whose largest value
is in another column than under 128 real rows: for the default background, and for other real rows.
`base` is the base value less the mean training score, in deviations of the scores.

The second is of trees alone, beside LightGBM's and XGBoost's contributions for as many trees of
that depth. The ratios are their times over ours, for each leaf.
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import lightgbm
import numpy as np
import xgboost
from protocol import Split, for_peers, parser_for_tables, read_tables

import gpuboost

ROWS, COMPARED_ROWS, CHECKED_ROWS = 5000, 300, 20
N_BACKGROUNDS, BACKGROUND_ROWS = 4, 128
N_TREES, DEPTH = 100, 6


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return work(), time.process_time() - started


def of_default_model(split: Split) -> str:
    model = split.estimator(gpuboost, "GPUBoost", random_state=0, n_jobs=1)
    model, X = model.fit(split.train, split.y_train), split.test[:ROWS]
    # This also compiles the kernels.
    close = model.explain(X[:CHECKED_ROWS], n_coalitions=256).values
    _, ranking = timed(partial(getattr, model, "feature_importances_"))
    found, explaining = timed(partial(model.explain, X))
    error = np.linalg.norm(found.values[:CHECKED_ROWS] - close) / np.linalg.norm(close)

    def top(values: np.ndarray) -> np.ndarray:
        return np.abs(values[:COMPARED_ROWS]).argmax(axis=1)

    samples = (split.train.sample(BACKGROUND_ROWS, random_state=i) for i in range(N_BACKGROUNDS))
    real = [top(model.explain(X[:COMPARED_ROWS], own, n_coalitions=32).values) for own in samples]
    ours = np.mean([top(found.values) != own for own in real])
    theirs = np.mean([one != other for one, other in combinations(real, 2)])
    scores = getattr(model, "decision_function", model.predict)(split.train)
    base = np.abs((found.base_values[0] - scores.mean(axis=0)) / scores.std(axis=0)).max()
    seconds = f"{explaining * ROWS / len(X):8.1f} {ranking:12.2f}"
    return f"{X.shape[1]:7} {seconds} {error:6.1%} {ours:6.1%} {theirs:9.1%} {base:5.2f}"


def of_trees(split: Split) -> str:
    shared = {"random_state": 0, "n_jobs": 1, "learning_rate": 0.1}
    depths = {"min_max_depth": DEPTH, "max_max_depth": DEPTH}
    model = split.estimator(gpuboost, "SnapBoost", p_tree=1, num_iterations=N_TREES, **depths)
    model, X = model.set_params(**shared).fit(split.train, split.y_train), split.test[:ROWS]
    model.explain(X[:1])
    _, ours = timed(partial(model.explain, X))
    trees = model.get_model().merged_terms[0]
    our_leaves = (len(trees.nodes) + len(trees.roots)) // 2

    split, shared = for_peers(split), shared | {"n_estimators": N_TREES, "max_depth": DEPTH}
    X, rows = split.test[:ROWS], (split.train, split.y_train)
    light = split.estimator(lightgbm, "LGBM", num_leaves=2**DEPTH, verbose=-1, **shared).fit(*rows)
    extreme = split.estimator(xgboost, "XGB", enable_categorical=True, **shared).fit(*rows)
    booster, matrix = extreme.get_booster(), xgboost.DMatrix(X, enable_categorical=True, nthread=1)
    peers = {
        partial(light.predict, X, pred_contrib=True, num_threads=1): sum(
            tree["num_leaves"] for tree in light.booster_.dump_model()["tree_info"]
        ),
        partial(booster.predict, matrix, pred_contribs=True): sum(
            tree.count("leaf=") for tree in booster.get_dump()
        ),
    }
    ratios = (timed(work)[1] / leaves / (ours / our_leaves) for work, leaves in peers.items())
    return "{:8.2f} {:9.1f} {:8.1f}".format(ours * ROWS / len(X), *ratios)


def main() -> None:
    options = parser_for_tables(__doc__).parse_args()
    for header, measure in (
        ("columns  explain  importances  error    top  real top  base", of_default_model),
        (" explain  LightGBM  XGBoost", of_trees),
    ):
        print(f"{'':16} {header}")
        for name, (split, *_) in read_tables(options.folder, options.tables):
            print(f"{name:16} {measure(split)}", flush=True)


if __name__ == "__main__":
    main()
