"""The CPU time of explanations with default settings, and the error that sampling leaves.

The error is the root mean square difference from a run with 32 times as many coalitions, as a share
of the root mean square of that run's values.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from protocol import parser_for_tables, read_tables

import gpuboost

ROWS, CHECKED_ROWS = 1000, 20
MANY_COALITIONS = 32 * 64


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return work(), time.process_time() - started


def main() -> None:
    options = parser_for_tables(__doc__).parse_args()
    print(f"{'':16} columns   seconds: fit, importances, {ROWS:,} rows   error")
    for name, (split, *_) in read_tables(options.folder, options.tables):
        model, X = (
            split.estimator(gpuboost, "GPUBoost", random_state=0, n_jobs=1),
            split.test[:ROWS],
        )
        _, fitting = timed(partial(model.fit, split.train, split.y_train))
        # This also compiles the kernels.
        close = model.explain(X[:CHECKED_ROWS], n_coalitions=MANY_COALITIONS).values
        _, ranking = timed(partial(getattr, model, "feature_importances_"))
        explanation, explaining = timed(partial(model.explain, X))
        error = np.linalg.norm(explanation.values[:CHECKED_ROWS] - close) / np.linalg.norm(close)
        seconds = f"{fitting:14.1f} {ranking:12.2f} {explaining * ROWS / len(X):11.1f}"
        print(f"{name:16} {X.shape[1]:7} {seconds} {error:7.1%}", flush=True)


if __name__ == "__main__":
    main()
