"""Fit time on the GPU, from a host array to a fitted model, beside XGBoost's CUDA build.

It makes its own data, and needs only gpuboost with CuPy, and XGBoost.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest import mock

import cupy
import numpy as np
from sklearn.metrics import log_loss
from xgboost import XGBClassifier

from gpuboost import SnapBoostClassifier, boosting, grower, member
from gpuboost.cuda.backend import CudaBackend
from gpuboost.data import dataset

N_COLUMNS = 28
N_COMPONENTS = 100
MOST_RUNS = 3
SECONDS_PER_CONTESTANT = 20  # no further run starts after this, which bounds the whole

PHASES = {
    "upload": (CudaBackend, "to_device"),
    "survey": (dataset, "survey_columns"),
    "edges": (dataset, "fit_binning"),
    "binning": (CudaBackend, "bin"),
    "gradients": (member.Member, "newton_step"),
    "fixed point": (grower, "_plant"),
    "histograms": (CudaBackend, "build_histograms"),
    "splits": (CudaBackend, "split"),
    "partition": (CudaBackend, "partition"),
    "leaves": (CudaBackend, "find_leaves"),
    "losses": (boosting.Booster, "_judge"),
}


def make_table(n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Two noisy classes that depend on sums, waves and products of the columns."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, N_COLUMNS), np.float32)
    signal = X[:, :8].sum(axis=1) / 2 + np.sin(2 * X[:, 8:14]).sum(axis=1)
    signal += (X[:, 14:18] * X[:, :4]).sum(axis=1)
    return X, (signal > rng.logistic(size=n_rows)).astype(np.int8)


def seconds_of(work: Callable[[], object]) -> float:
    """The median of a few runs."""
    runs: list[float] = []
    while len(runs) < MOST_RUNS and sum(runs) < SECONDS_PER_CONTESTANT:
        started = time.perf_counter()
        work()
        cupy.cuda.Device().synchronize()
        runs.append(time.perf_counter() - started)
    return float(np.median(runs))


@contextmanager
def timed_phases() -> Iterator[Counter[str]]:
    """Time each phase with a wait on either side, which a real fit does not have."""
    spent: Counter[str] = Counter()

    def timed(phase: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            cupy.cuda.Device().synchronize()
            spent[phase] -= time.perf_counter()
            result = function(*arguments)
            cupy.cuda.Device().synchronize()
            spent[phase] += time.perf_counter()
            return result

        return call

    with ExitStack() as stack:
        for phase, (owner, name) in PHASES.items():
            stack.enter_context(mock.patch.object(owner, name, timed(phase, getattr(owner, name))))
        started = time.perf_counter()
        yield spent
        spent["other"] = time.perf_counter() - started - spent.total()


def require(device: str, wanted: str, contestant: str) -> None:
    if not device.startswith(wanted):
        raise SystemExit(f"{contestant} ran on {device!r}, not on {wanted!r}.")


def compare_trees(X: np.ndarray, y: np.ndarray, depth: int, options: argparse.Namespace) -> None:
    ours = SnapBoostClassifier(num_iterations=options.trees, p_tree=1, device="cuda")
    ours.set_params(min_max_depth=depth, max_max_depth=depth, learning_rate=0.1)
    peer = XGBClassifier(n_estimators=options.trees, max_depth=depth, learning_rate=0.1)
    peer.set_params(device=options.peer_device)
    for model in (ours, peer):  # compiles kernels and loads libraries
        model.fit(X[:2000], y[:2000])
    require(ours.device_, "cuda", "gpuboost")
    settings = json.loads(peer.get_booster().save_config())["learner"]["generic_param"]
    require(settings["device"], options.peer_device, "XGBoost")

    our_seconds, peer_seconds = (seconds_of(partial(model.fit, X, y)) for model in (ours, peer))
    X_test, y_test = make_table(min(len(X), 200_000), seed=1)
    peer.set_params(device="cpu")  # where the test rows are
    our_loss, peer_loss = (log_loss(y_test, model.predict_proba(X_test)) for model in (ours, peer))
    print(
        f"{len(X):,} rows, depth {depth}: {peer_seconds / our_seconds:.2f}× as fast as XGBoost on "
        f"{options.peer_device} ({our_seconds:.2f} s and {peer_seconds:.2f} s; test log loss "
        f"{our_loss:.4f} and {peer_loss:.4f})"
    )
    with timed_phases() as spent:
        ours.fit(X, y)
    print("   ", ", ".join(f"{phase} {seconds:.3f}" for phase, seconds in spent.most_common()))


def compare_fourier(X: np.ndarray, y: np.ndarray) -> None:
    ends: list[float] = []  # every round ends in a wait, so the host's clock is the device's
    model = SnapBoostClassifier(
        num_iterations=6, p_tree=0, n_components=N_COMPONENTS, device="cuda"
    )
    model.fit(X, y, callbacks=[lambda _: ends.append(time.perf_counter())])
    require(model.device_, "cuda", "gpuboost")
    round_seconds = float(np.median(np.diff(ends)))

    n_blocks = 1 + len(X) * N_COMPONENTS // CudaBackend.block_cells
    z = cupy.asarray(X[: len(X) // n_blocks].T, order="C")
    projection = cupy.ones((N_COMPONENTS, N_COLUMNS), np.float32)
    coefficients = cupy.ones((1, N_COMPONENTS), np.float32)

    def products() -> None:
        for _ in range(n_blocks):
            features = projection @ z
            _ = features @ features.T, z[:1] @ features.T, coefficients @ (projection @ z)

    bare_seconds = seconds_of(products)
    print(
        f"{len(X):,} rows: a Fourier round costs {round_seconds / bare_seconds:.2f}× its bare "
        f"matrix products ({1000 * round_seconds:.1f} ms and {1000 * bare_seconds:.1f} ms)"
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 10_000_000])
    parser.add_argument("--depths", type=int, nargs="+", default=[6, 10])
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--peer-device", choices=["cuda", "cpu"], default="cuda")
    options = parser.parse_args(arguments)
    for n_rows in options.rows:
        X, y = make_table(n_rows, seed=0)
        for depth in options.depths:
            compare_trees(X, y, depth, options)
        compare_fourier(X, y)


if __name__ == "__main__":
    main()
