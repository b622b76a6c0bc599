"""The real tables, their splits and their loss, for the benchmarks that use them."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

FOLDER_HELP = (
    "holds NAME.parquet files, each with its target in the column `target`, and an index.csv with "
    "the columns `name` and `task` (regression, binary or multiclass)"
)


@dataclass(frozen=True)
class Split:
    train: Any
    test: Any
    y_train: np.ndarray
    y_test: np.ndarray
    regression: bool

    def estimator(self, package: Any, family: str, **settings: Any) -> Any:
        kind = "Regressor" if self.regression else "Classifier"
        return getattr(package, family + kind)(**settings)

    def predict(self, model: Any) -> np.ndarray:
        return model.predict(self.test) if self.regression else model.predict_proba(self.test)

    def loss(self, predicted: np.ndarray) -> float:
        return (root_mean_squared_error if self.regression else log_loss)(self.y_test, predicted)


def parser_for_tables(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--tables", nargs="+", metavar="NAME", help="only these")
    return parser


def read_tables(
    folder: Path, names: list[str] | None, n_splits: int | None = None
) -> Iterator[tuple[str, list[Split]]]:
    """Each table's splits, by default five below 2,000 rows, or one. A quarter is for testing."""
    tasks = pd.read_csv(folder / "index.csv", index_col="name")["task"]
    for name in names or tasks.index:
        X, regression = pd.read_parquet(folder / f"{name}.parquet"), tasks[name] == "regression"
        y = X.pop("target").to_numpy()
        y, strata = (y.astype(float), None) if regression else (np.unique_inverse(y)[1],) * 2
        seeds = range(n_splits or (5 if len(X) < 2000 else 1))
        parts = (train_test_split(X, y, random_state=seed, stratify=strata) for seed in seeds)
        yield name, [Split(*part, regression) for part in parts]


def text_columns(table: pd.DataFrame) -> list[str]:
    return list(table.select_dtypes(exclude=["number", "datetime", "bool"]))


def for_peers(split: Split) -> Split:
    """What a peer needs first: dates as numbers, and text as categories without gaps."""
    table = pd.concat([split.train, split.test])
    for name in table.select_dtypes("datetime"):
        dates = table[name]
        table[f"{name} weekday"], table[f"{name} month"] = dates.dt.day_of_week, dates.dt.month
        table[name] = (dates - dates.min()) / pd.Timedelta(days=1)
    text = text_columns(table)
    table[text] = table[text].astype(object).fillna("missing").astype(str).astype("category")
    table = table.astype(dict.fromkeys(table.columns.difference(text), float))
    table.columns = [f"x{index}" for index in range(table.shape[1])]
    train, test = table.iloc[: len(split.train)], table.iloc[len(split.train) :]
    return Split(train, test, split.y_train, split.y_test, split.regression)


def one_hot(split: Split) -> Split:
    """Dense matrices without gaps, from the snapboost package's own preprocessor."""
    from snapboost import make_tabular_preprocessor

    split = for_peers(split)
    encoder = make_tabular_preprocessor(text_columns(split.train)).fit(split.train)
    train, test = encoder.transform(split.train), encoder.transform(split.test)
    return Split(train, test, split.y_train, split.y_test, split.regression)


def geometric_mean(ratios: Any) -> Any:
    return np.exp(np.log(ratios).mean(axis=0))
