"""The coverage of `predict_interval`, and its interval score beside LightGBM's quantile models."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from lightgbm import LGBMRegressor
from protocol import Split, for_peers, geometric_mean, parser_for_tables, read_tables

from gpuboost import GPUBoostRegressor

COVERAGES = 0.8, 0.9, 0.95


def judge(y: np.ndarray, low: np.ndarray, high: np.ndarray, coverage: float) -> tuple[float, float]:
    """The share that is covered, and the mean width plus the usual charge for each miss."""
    misses = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    return np.mean(misses == 0), np.mean(high - low + 2 / (1 - coverage) * misses)


def measure(split: Split) -> dict[tuple[str, float], float]:
    model = GPUBoostRegressor(n_jobs=1, random_state=0, verbose=False)
    model.fit(split.train, split.y_train)
    plain, found = for_peers(split), {}
    for coverage in COVERAGES:
        ends = (
            LGBMRegressor(objective="quantile", alpha=level, n_jobs=1, verbose=-1)
            .fit(plain.train, plain.y_train)
            .predict(plain.test)
            for level in ((1 - coverage) / 2, (1 + coverage) / 2)
        )
        ours = judge(split.y_test, *model.predict_interval(split.test, coverage).T, coverage)
        theirs = judge(split.y_test, *ends, coverage)
        found["coverage", coverage], found["LightGBM's", coverage] = ours[0], theirs[0]
        found["score ratio", coverage] = ours[1] / theirs[1]
    return found


def main() -> None:
    options = parser_for_tables(__doc__).parse_args()
    tables = {
        name: pd.DataFrame(Parallel(-1)(map(delayed(measure), splits))).mean()
        for name, splits in read_tables(options.folder, options.tables, n_splits=5)
        if splits[0].regression
    }
    report = pd.DataFrame(tables).T
    report.columns = pd.MultiIndex.from_tuples(report.columns)
    print(report.sort_index(axis=1).round(3).to_string())
    print(
        "Interval score over LightGBM's:", geometric_mean(report["score ratio"]).round(3).to_dict()
    )


if __name__ == "__main__":
    main()
