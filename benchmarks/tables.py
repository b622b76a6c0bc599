"""SnapBoost's test loss and CPU time with default settings, beside the snapboost package."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import snapboost
from protocol import Split, geometric_mean, one_hot, parser_for_tables, read_tables, text_columns
from threadpoolctl import threadpool_limits

import gpuboost

# snapboost needs a dense one-hot table, and takes several copies of it.
MOST_ONE_HOT_CELLS = 10**8


def fit_predict(split: Split, package: Any, **settings: Any) -> np.ndarray:
    model = split.estimator(package, "SnapBoost", random_state=0, **settings)
    return split.predict(model.fit(split.train, split.y_train))


def ours(split: Split) -> np.ndarray:
    return fit_predict(split, gpuboost, n_jobs=1)


def upstream(split: Split) -> np.ndarray:
    return fit_predict(one_hot(split), snapboost)


def score(method: Callable[[Split], np.ndarray], splits: list[Split]) -> np.ndarray:
    """The mean loss, and the mean seconds to fit and predict."""
    results = []
    for split in splits:
        started = time.process_time()
        predicted = method(split)
        results.append((time.process_time() - started, split.loss(predicted)))
    return np.mean(results, axis=0)[::-1]


def main() -> None:
    options = parser_for_tables(__doc__).parse_args()
    threadpool_limits(1)
    for dtype in (np.float32, np.float64):  # compiles the kernels
        noise = np.random.default_rng(0).random((1000, 3)).astype(dtype)
        ours(Split(noise, noise, noise[:, 0] > 0.5, noise[:, 0] > 0.5, regression=False))

    print(f"{'':16} {'loss':>10} {'seconds':>8}   over snapboost's: loss, time")
    ratios = []
    for name, splits in read_tables(options.folder, options.tables):
        result, X = score(ours, splits), splits[0].train
        line = f"{name:16} {result[0]:10.5g} {result[1]:8.3f}"
        if len(X) * X[text_columns(X)].nunique().sum() < MOST_ONE_HOT_CELLS:
            ratios.append(result / score(upstream, splits))
            line += "   {:.3f}  {:.3f}".format(*ratios[-1])
        print(line, flush=True)
    loss, seconds = geometric_mean(ratios)
    print(f"Geometric mean of {len(ratios)} ratios: loss {loss:.3f}, time {seconds:.3f}")


if __name__ == "__main__":
    main()
