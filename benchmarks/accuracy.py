"""GPUBoost's test loss and CPU time with default settings, beside other boosters, on one thread."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import catboost
import chimeraboost
import lightgbm
import numpy as np
import xgboost
from joblib import Parallel, delayed
from protocol import Split, for_peers, geometric_mean, parser_for_tables, read_tables, text_columns
from sklearn.model_selection import KFold, StratifiedKFold
from threadpoolctl import threadpool_limits

import gpuboost

# A method fits a split, and returns the models whose predictions are to be averaged.
Method = Callable[[Split], list[Any]]

TREES = ["shallow_trees", "deep_trees", "pair_trees", "linear_leaves"]
FAMILIES = [*TREES, "gaussian_process", "network"]


def ours(split: Split, seed: int = 0, **settings: Any) -> list[Any]:
    model = split.estimator(gpuboost, "GPUBoost", n_jobs=1, random_state=seed, **settings)
    return [model.fit(split.train, split.y_train)]


def default_catboost(split: Split) -> list[Any]:
    settings = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    model = split.estimator(
        catboost, "CatBoost", cat_features=text_columns(split.train), **settings
    )
    return [model.fit(split.train, split.y_train)]


def default_chimeraboost(split: Split) -> list[Any]:
    model = split.estimator(chimeraboost, "ChimeraBoost", thread_count=1, random_state=0)
    text = split.train.columns.get_indexer(text_columns(split.train)).tolist()
    return [model.fit(split.train, split.y_train, cat_features=text or None)]


def default_lightgbm(split: Split) -> list[Any]:
    return [split.estimator(lightgbm, "LGBM", n_jobs=1, verbose=-1).fit(split.train, split.y_train)]


def default_xgboost(split: Split) -> list[Any]:
    model = split.estimator(xgboost, "XGB", n_jobs=1, enable_categorical=True)
    return [model.fit(split.train, split.y_train)]


def bagged_lightgbm(split: Split) -> list[Any]:
    """Four members, each stopped early on its own eighth of the rows."""
    X, y = split.train, split.y_train
    folds = (KFold if split.regression else StratifiedKFold)(8, shuffle=True, random_state=0)
    new_member = partial(
        split.estimator,
        lightgbm,
        "LGBM",
        n_estimators=3000,
        learning_rate=0.05,
        min_child_samples=10,
        colsample_bytree=0.6,
        subsample=0.8,
        subsample_freq=1,
        n_jobs=1,
        verbose=-1,
    )
    return [
        new_member().fit(
            X.iloc[rows],
            y[rows],
            eval_X=X.iloc[held_out],
            eval_y=y[held_out],
            callbacks=[lightgbm.early_stopping(60, verbose=False)],
        )
        for rows, held_out in list(folds.split(X, y))[:4]
    ]


# In each, the first is the one that the others are compared with.
PEERS: dict[str, Method] = {
    "CatBoost": default_catboost,
    "GPUBoost": ours,
    "GPUBoost, n_bags=1": partial(ours, n_bags=1),
    "ChimeraBoost": default_chimeraboost,
    "LightGBM, bagged": bagged_lightgbm,
    "LightGBM": default_lightgbm,
    "XGBoost": default_xgboost,
}
PARTS: dict[str, Method] = {
    "GPUBoost": ours,
    **{
        f"GPUBoost without {left_out}": partial(ours, learners=[*{*FAMILIES} - {left_out}])
        for left_out in FAMILIES
    },
    "GPUBoost with Fourier ridge": partial(
        ours, learners=[*FAMILIES, gpuboost.RandomFourierRidgeRegressor(gamma="scale")]
    ),
}


def score(name: str, method: Method, splits: list[Split]) -> np.ndarray:
    """The mean loss, and the mean CPU seconds to fit and to predict."""
    results = []
    for split in splits if name.startswith("GPUBoost") else map(for_peers, splits):
        started = time.process_time()
        models = method(split)
        fitted = time.process_time()
        predicted = np.mean([split.predict(model) for model in models], axis=0)
        seconds = fitted - started, time.process_time() - fitted
        results.append((split.loss(predicted), *seconds))
    return np.mean(results, axis=0)


def score_table(table: str, splits: list[Split], methods: dict[str, Method]) -> np.ndarray:
    first = splits[0]
    rows = slice(0, 1000)
    warm_up = replace(first, train=first.train[rows], y_train=first.y_train[rows])
    results = []
    with threadpool_limits(1):
        for name, method in methods.items():
            if name in ("GPUBoost", "ChimeraBoost"):  # these compile kernels on first use
                own = warm_up if name == "GPUBoost" else for_peers(warm_up)
                own.predict(method(own)[0])
            results.append(score(name, method, splits))
            print(
                "{:16} {:32} {:10.5g} {:8.2f} {:8.3f}".format(table, name, *results[-1]), flush=True
            )
    return np.array(results)


def main() -> None:
    parser = parser_for_tables(__doc__)
    parser.add_argument("--parts", action="store_true", help="vary the pool, and run no peer")
    parser.add_argument("--jobs", type=int, default=1, help="tables to work on at a time")
    parser.add_argument("--first", type=int, metavar="N", help="only the first so many methods")
    parser.add_argument("--seed", type=int, default=0, help="of the default GPUBoost")
    options = parser.parse_args()
    methods, tables = PARTS if options.parts else PEERS, read_tables(options.folder, options.tables)
    methods = methods | {"GPUBoost": partial(ours, seed=options.seed)}
    methods = dict([*methods.items()][: options.first])

    print(f"{'':49} {'loss':>10} {'fit':>8} {'predict':>8}")
    tasks = (delayed(score_table)(*table, methods) for table in tables)
    results = np.array(Parallel(options.jobs, batch_size=1)(tasks))
    ratios = results / results[:, :1]
    print(f"\nOver {next(iter(methods)):27} {'loss':>6} {'worst':>6} {'fit':>6} {'predict':>7}")
    for name, own in zip(methods, ratios.swapaxes(0, 1), strict=True):
        loss, fit, predict = geometric_mean(own)
        print(f"{name:32} {loss:6.3f} {own[:, 0].max():6.3f} {fit:6.2f} {predict:7.2f}")


if __name__ == "__main__":
    main()
