"""The CPU time of one row with a default model, in each form that a service may hold it."""

import argparse
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd
import polars as pl
from protocol import FOLDER_HELP

from gpuboost import GPUBoostClassifier, GPUBoostRegressor

TABLES = "adult", "bank", "flights", "king_county", "letter"
N_ROWS, N_PASSES = 500, 5


def forms(frame: pd.DataFrame) -> dict[str, list[Any]]:
    """Each row as a table of its own."""
    rows = json.loads(frame.to_json(orient="records", date_format="iso"))
    polars = pl.from_pandas(frame)
    return {
        "Dict": rows,
        "Dict of text": [{k: x if x is None else str(x) for k, x in row.items()} for row in rows],
        "Polars": [polars[i : i + 1] for i in range(len(rows))],
        "pandas": [frame[i : i + 1] for i in range(len(rows))],
    }


def microseconds(predict: Callable[[Any], object], rows: Sequence[Any]) -> float:
    """The mean over rows that fit has not seen, in the median pass."""
    passes = []
    for _ in range(N_PASSES):
        start = time.process_time()
        for row in rows:
            predict(row)
        passes.append(1e6 * (time.process_time() - start) / len(rows))
    return median(passes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("tables", nargs="*", default=TABLES)
    arguments = parser.parse_args()
    for name in arguments.tables:
        X = pd.read_parquet(arguments.folder / f"{name}.parquet").sample(frac=1, random_state=0)
        y = X.pop("target")
        kind = GPUBoostRegressor if y.dtype.kind == "f" else GPUBoostClassifier
        model = kind(random_state=0).fit(X[N_ROWS:], y[N_ROWS:])
        predict = getattr(model, "predict_proba", model.predict)
        times = (
            f"{form} {microseconds(predict, rows):.0f} µs"
            for form, rows in forms(X[:N_ROWS]).items()
        )
        print(f"{name}, {model.n_iter_} rounds:", ", ".join(times), flush=True)


if __name__ == "__main__":
    main()
