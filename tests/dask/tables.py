"""Seeded tables for the tests of this folder."""

import numpy as np
import pandas as pd


def coarse(n_rows=900, seed=0):
    """Every value has a bin to itself and no column has many levels, so nothing is left to chance.

    The rows are sorted by a category, whose last level is rare.
    """
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)).round(1), columns=["a", "b", "c"])
    X["kind"] = np.sort(rng.choice([*"wxyz"], n_rows, p=[0.4, 0.3, 0.25, 0.05]))
    y = X.a + np.sin(2 * X.b) + 3 * (X.kind == "z") + 0.2 * rng.normal(size=n_rows)
    X.loc[rng.random(n_rows) < 0.1, "c"] = np.nan
    return X, y.to_numpy()


def messy(n_rows=1200, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    shop = rng.integers(30, size=n_rows)
    X["shop"] = [f"shop {number}" for number in shop]
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=n_rows), "D")
    y = (
        X.a
        + np.sin(2 * X.b)
        + np.cos(shop)
        + (X.day.dt.weekday > 4)
        + 0.3 * rng.normal(size=n_rows)
    )
    X.loc[rng.random(n_rows) < 0.1, "c"] = np.nan
    return X, y.to_numpy()


def classes_of(y, n_classes):
    return np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
