"""Speed beside the peers on the same card, and beside the same machine's CPU."""

import importlib.util
import json
import os
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import log_loss

from benchmarks.gpu.checks import require_cuda
from benchmarks.gpu.tables import Sizes, made_up, print_heading, print_row
from gpuboost import GPUBoostClassifier, SnapBoostClassifier

RATE, LEAF_ROWS, TEST_ROWS = 0.1, 10, 200_000
MOST_RUNS = 5
ENOUGH_SECONDS = 1.0  # no further run of a contestant starts after this

# From rows to the probabilities of their classes, or of the second class alone.
Predict = Callable[[Any], Any]


class Result(NamedTuple):
    fit: float
    predict: float
    loss: float


def tree_model(sizes: Sizes, depth: int) -> SnapBoostClassifier:
    limits = {"min_max_depth": depth, "max_max_depth": depth, "min_samples_leaf": LEAF_ROWS}
    rounds = {"num_iterations": sizes.trees, "learning_rate": RATE}
    return SnapBoostClassifier(p_tree=1, device="cuda", random_state=0, **limits, **rounds)


def fit_gpuboost(sizes: Sizes, depth: int, X: Any, y: Any) -> Predict:
    model = tree_model(sizes, depth).fit(X, y)
    require_cuda(model)
    return model.predict_proba


def fit_xgboost(sizes: Sizes, depth: int, X: Any, y: Any) -> Predict:
    """It cannot limit a leaf's rows, and keeps its own limit on a leaf's Hessian."""
    from xgboost import XGBClassifier

    device = "cpu" if sizes.is_emulated else "cuda"
    if sizes.is_emulated:
        X, y = on_host(X), on_host(y)
    settings = {"n_estimators": sizes.trees, "max_depth": depth, "learning_rate": RATE}
    booster = XGBClassifier(device=device, **settings).fit(X, y).get_booster()
    # With no card, it would run on the CPU and only warn.
    ran_on = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
    if not ran_on.startswith(device):
        raise RuntimeError(f"XGBoost ran on {ran_on!r}.")
    return lambda rows: booster.inplace_predict(on_host(rows) if sizes.is_emulated else rows)


def fit_bonsai(sizes: Sizes, depth: int, X: Any, y: Any) -> Predict:
    """Through its native interface, since its estimators take no GPU arrays."""
    import bonsai

    if sizes.is_emulated:
        X, y = on_host(X), on_host(y)
    settings = {
        "dispatch.grower_name": "depthwise" if sizes.is_emulated else "cuda_depthwise",
        "dispatch.objective_name": "logloss",
        "booster.n_iters": sizes.trees,
        "booster.learning_rate": RATE,
        "tree.max_depth": depth,
        "tree.max_leaves": 2**depth,
        "tree.min_data_in_leaf": LEAF_ROWS,
    }
    binned = bonsai.Dataset(X, y.astype(np.float32), device="cpu" if sizes.is_emulated else "cuda")
    model = bonsai.train(settings, binned)

    def predict(rows: Any) -> Any:
        """It predicts on the card only from rows that are binned there."""
        rows = on_host(rows) if sizes.is_emulated else rows
        return model.predict(bonsai.Dataset(rows, np.zeros(len(rows), "f4"), reference=binned))

    return predict


PEERS = {"xgboost": fit_xgboost, "bonsai": fit_bonsai}


def trees(sizes: Sizes) -> None:
    """Trees at equal settings, from the array to the model and to the probabilities of its rows.

    Each time is the median of a few runs, after a small fit that compiles and loads.
    """
    import cupy

    peers = {name: fit for name, fit in PEERS.items() if importlib.util.find_spec(name)}
    contestants = {"gpuboost": fit_gpuboost} | peers
    print(f"Peers that are not installed: {', '.join(PEERS.keys() - peers) or 'none'}.")
    print(f"Seconds and losses are those of {', '.join(contestants)}.\n")
    sources = {"NumPy": np.asarray, "CuPy": cupy.asarray}
    all_X, all_y = made_up(max(sizes.race_rows))
    X_test, y_test = made_up(min(len(all_X), TEST_ROWS), seed=1)
    for fit, move in product(contestants.values(), sources.values()):
        fit(sizes, sizes.depths[0], move(all_X[:2000]), move(all_y[:2000]))(move(X_test))

    times = ("Seconds to fit", "Speed over the faster peer", "Seconds to predict", "Speed")
    print_heading("Rows", "From", "Depth", *times, "Test log loss")
    for n_rows, source, depth in product(sizes.race_rows, sources, sizes.depths):
        X, y = sources[source](all_X[:n_rows]), sources[source](all_y[:n_rows])
        results = []
        for fit in contestants.values():
            fit_seconds, predict = median_seconds(partial(fit, sizes, depth, X, y))
            predict_seconds, _ = median_seconds(partial(predict, X))
            loss = log_loss(y_test, on_host(predict(X_test)))
            results.append(Result(fit_seconds, predict_seconds, loss))
        fits, predictions, losses = zip(*results, strict=True)
        cells = *_beside_peers(fits), *_beside_peers(predictions)
        print_row(f"{n_rows:,}", source, depth, *cells, ", ".join(f"{x:.4f}" for x in losses))


def default_fit(sizes: Sizes) -> None:
    """A default GPUBoostClassifier on the card, and on the same machine's CPU."""
    X, y = made_up(sizes.default_rows)
    X_test, y_test = made_up(sizes.default_rows, seed=1)
    print_heading("Rows", "Device", "Seconds", "Rounds", "Seconds to predict", "Test log loss")
    for device, n_jobs in ("cuda", None), ("cpu", os.cpu_count()), ("cpu", 1):
        model = GPUBoostClassifier(device=device, n_jobs=n_jobs, random_state=0)
        # So many rounds take every learner's turn, and so compile everything.
        model.set_params(num_iterations=min(50, sizes.default_rounds), early_stopping_rounds=None)
        model.fit(X[:3000], y[:3000]).predict_proba(X_test[:3000])
        model.set_params(num_iterations=sizes.default_rounds, early_stopping_rounds=50)
        fit_seconds, _ = median_seconds(partial(model.fit, X, y))
        predict_seconds, predicted = median_seconds(partial(model.predict_proba, X_test))
        name = f"{model.device_}, n_jobs={n_jobs}" if n_jobs else model.device_
        cells = f"{fit_seconds:.2f}", model.n_iter_, f"{predict_seconds:.3f}"
        print_row(f"{len(X):,}", name, *cells, f"{log_loss(y_test, predicted):.4f}")


def median_seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    """Also returns the last run's result."""
    import cupy

    runs: list[float] = []
    while len(runs) < MOST_RUNS and sum(runs) < ENOUGH_SECONDS:
        result = None  # so that its memory is free for this run
        started = time.perf_counter()
        result = work()
        cupy.cuda.Device().synchronize()
        runs.append(time.perf_counter() - started)
    return float(np.median(runs)), result


def on_host(array: Any) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.get()


def _beside_peers(seconds: tuple[float, ...]) -> tuple[str, str]:
    ours, *peers = seconds
    return ", ".join(f"{x:.4f}" for x in seconds), f"{min(peers) / ours:.2f}×" if peers else ""
