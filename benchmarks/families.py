"""Each family's test loss and speed of fitting, beside the package that it comes from.

Both get the same numeric matrix, the same settings and the same number of threads.
"""

import time
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import deepgboost
import hnbm
import numpy as np
import snapboost
from protocol import Split, geometric_mean, one_hot, parser_for_tables, read_tables
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

import gpuboost

# Those of under 8,500 rows, which the exact kernel can take.
TABLES = [
    *("abalone", "cpu_act", "kin8nm", "wine_quality"),
    *("german_credit", "phoneme", "sick", "spambase"),
    *("cirrhosis", "segment"),
]


@dataclass(frozen=True)
class Family:
    upstream: Any
    settings: dict[str, Any] = field(default_factory=dict)
    n_seeds: int = 1


FAMILIES = {
    "DeepGBoost": Family(deepgboost, n_seeds=2),
    "NNBoost": Family(hnbm, {"num_iterations": 20}),
    "SnapBoostKernelRidge": Family(snapboost, {"gamma": "scale"}, n_seeds=3),
    "HNBM": Family(hnbm, {"verbose": False}, n_seeds=2),
}


def score(package: Any, name: str, splits: list[Split], threads: int) -> np.ndarray:
    """The mean loss, and the mean seconds to fit."""
    results = []
    for split, seed in product(splits, range(FAMILIES[name].n_seeds)):
        model = split.estimator(package, name, random_state=seed, **FAMILIES[name].settings)
        if "n_jobs" in model.get_params():
            model.set_params(n_jobs=threads)
        if name == "HNBM":
            model.base_learners_ = [DecisionTreeRegressor(max_depth=4), Ridge()]
            model.probabilities_ = [0.8, 0.2]
        started = time.perf_counter()
        model.fit(split.train, split.y_train)
        results.append((time.perf_counter() - started, split.loss(split.predict(model))))
    return np.mean(results, axis=0)[::-1]


def main() -> None:
    parser = parser_for_tables(__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    threadpool_limits(options.threads)
    tables = {
        name: [one_hot(split) for split in splits]
        for name, splits in read_tables(options.folder, options.tables or TABLES)
    }
    noise = np.random.default_rng(0).random((300, 3))
    warm_up = Split(noise, noise, noise[:, 0] > 0.5, noise[:, 0] > 0.5, regression=False)

    for family in options.families:
        score(gpuboost, family, [warm_up], options.threads)  # compiles the kernels
        print(f"\n{family:20} {'loss':>10} {'seconds':>8}   over upstream's: loss, speed")
        ratios = []
        for name, splits in tables.items():
            ours = score(gpuboost, family, splits, options.threads)
            try:
                theirs = score(FAMILIES[family].upstream, family, splits, options.threads)
            except FloatingPointError as error:  # hnbm's scaler, on a constant column
                print(f"{name:20} upstream failed: {error}")
                continue
            ratios.append((ours[0] / theirs[0], theirs[1] / ours[1]))
            shown = "{:20} {:10.5g} {:8.3f}   {:.3f}  {:.2f}×".format(name, *ours, *ratios[-1])
            print(shown, flush=True)
        print("Geometric mean: loss {:.3f}, speed {:.2f}×".format(*geometric_mean(ratios)))


if __name__ == "__main__":
    main()
