"""Test loss and CPU time with default settings on real tables, beside the snapboost package.

The folder holds NAME.parquet files, each with its target in the column `target`, and an index.csv
with the columns `name` and `task` (regression, binary or multiclass).
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import snapboost
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import gpuboost

Method = Callable[[pd.DataFrame, pd.Series, pd.DataFrame, bool], np.ndarray]

# snapboost needs a dense one-hot table, and takes several copies of it.
MOST_ONE_HOT_CELLS = 10**8


def fit_predict(package: Any, train: Any, y: Any, test: Any, regression: bool, **extra: Any) -> Any:
    if regression:
        return package.SnapBoostRegressor(random_state=0, **extra).fit(train, y).predict(test)
    return package.SnapBoostClassifier(random_state=0, **extra).fit(train, y).predict_proba(test)


def ours(train: pd.DataFrame, y: pd.Series, test: pd.DataFrame, regression: bool) -> np.ndarray:
    return fit_predict(gpuboost, train, y, test, regression, n_jobs=1)


def upstream(train: pd.DataFrame, y: pd.Series, test: pd.DataFrame, regression: bool) -> np.ndarray:
    """snapboost, after the preparation that it needs: dates as numbers and text as indicators."""
    table = pd.concat([train, test])
    for name in table.select_dtypes("datetime"):
        dates = table[name]
        table[f"{name} weekday"], table[f"{name} month"] = dates.dt.day_of_week, dates.dt.month
        table[name] = (dates - dates.min()) / pd.Timedelta(days=1)
    text = text_columns(table)
    table[text] = table[text].fillna("missing")
    train, test = table.iloc[: len(train)], table.iloc[len(train) :]
    encoder = snapboost.make_tabular_preprocessor(categorical_features=text).fit(train)
    matrices = encoder.transform(train), encoder.transform(test)
    return fit_predict(snapboost, matrices[0], y.to_numpy(), matrices[1], regression)


def text_columns(table: pd.DataFrame) -> list[str]:
    return list(table.select_dtypes(exclude=["number", "datetime", "bool"]))


def score(method: Method, X: pd.DataFrame, y: pd.Series, regression: bool) -> tuple[float, float]:
    """RMSE or log loss on a quarter of the rows, and seconds to fit and predict.

    Below 2,000 rows, these are means over five splits.
    """
    results = []
    for seed in range(5 if len(X) < 2000 else 1):
        split = train_test_split(X, y, random_state=seed, stratify=None if regression else y)
        train, test, y_train, y_test = split
        started = time.process_time()
        predicted = method(train, y_train, test, regression)
        seconds = time.process_time() - started
        loss = root_mean_squared_error if regression else log_loss
        results.append((loss(y_test, predicted), seconds))
    return tuple(np.mean(results, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--alone", action="store_true", help="leave snapboost out")
    options = parser.parse_args()
    threadpool_limits(1)
    for dtype in (np.float32, np.float64):  # compiles the kernels
        noise = np.random.default_rng(0).random((1000, 3)).astype(dtype)
        fit_predict(gpuboost, noise, noise[:, 0] > 0.5, noise, regression=False)

    print(f"{'':16} {'loss':>10} {'seconds':>8}   over snapboost's: loss, time")
    ratios = []
    for name, task in pd.read_csv(options.folder / "index.csv")[["name", "task"]].to_numpy():
        X = pd.read_parquet(options.folder / f"{name}.parquet")
        y, regression = X.pop("target"), task == "regression"
        result = score(ours, X, y, regression)
        line = f"{name:16} {result[0]:10.5g} {result[1]:8.3f}"
        if not options.alone and len(X) * X[text_columns(X)].nunique().sum() < MOST_ONE_HOT_CELLS:
            ratios.append(np.divide(result, score(upstream, X, y, regression)))
            line += "   {:.3f}  {:.3f}".format(*ratios[-1])
        print(line, flush=True)
    if ratios:
        loss, seconds = np.exp(np.log(ratios).mean(axis=0))
        print(f"Geometric mean of {len(ratios)} ratios: loss {loss:.3f}, time {seconds:.3f}")


if __name__ == "__main__":
    main()
