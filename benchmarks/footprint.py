"""The parts of speed.py that need a process of their own, to measure memory or start-up.

Memory is read from Linux's /proc.
"""

import ctypes
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import scipy.sparse
from contest import Settings, take_turns
from sklearn.base import clone
from sklearn.metrics import log_loss

from gpuboost import GPUBoostClassifier

FIRST_PREDICTION = """
import numpy as np
from {package} import {estimator}
X = np.random.default_rng(0).normal(size=(2000, 20))
{estimator}(n_jobs={threads}, {settings}).fit(X, X[:, 0] * X[:, 1] > 0).predict_proba(X[:1])
"""


@dataclass(frozen=True)
class Size:
    rows: int = 50_000
    columns: int = 28
    classes: int = 3
    rounds: int = 100


def memory(settings: Settings) -> Iterator[str]:
    size = Size(rows=10**7, classes=2, rounds=10)
    _, n_bytes = _fit_alone(settings, size)
    ratio = n_bytes / (4 * size.rows * size.columns)
    yield f"Peak memory of a mixed fit on 10,000,000 × 28, beyond the input: {ratio:.2f}× the input"


def members(settings: Settings) -> Iterator[str]:
    size = Size(rows=2 * 10**6, classes=2, rounds=75)  # by when every learner has had its turns
    (seconds, two), (_, four) = (_fit_alone(settings, size, n_bags) for n_bags in (2, 4))
    table = 4 * size.rows * size.columns
    yield (
        f"Peak memory of GPUBoost on 2,000,000 × 28, beyond the input: {two / table:.2f}× the "
        f"input, and {(four - two) / 2 / table:.2f}× for each further member ({seconds:.0f} s)"
    )


def sparse(settings: Settings, peers: tuple[str, ...]) -> Iterator[str]:
    found = {}
    for name in "gpuboost", *peers:
        try:
            found[name] = _in_a_process(_measure_sparse, settings, name)
        except (TypeError, ValueError, MemoryError, BrokenProcessPool) as error:
            yield f"{name} cannot fit the sparse table: {error!r:.100}"
    (seconds, n_bytes, _), *others = found.values()
    details = "; ".join(
        f"{n} {s:.3g} s, {b / 2**20:.0f} MiB, loss {x:.4f}" for n, (s, b, x) in found.items()
    )
    yield (
        f"Fit 50,000 × 50,000 at 0.1%: {min(own[0] for own in others) / seconds:.1f}× the fastest "
        f"peer's speed, in {n_bytes / min(own[1] for own in others):.2f}× the least memory "
        f"({details})"
    )


def scaling(settings: Settings) -> Iterator[str]:
    base = np.median([_fit_alone(settings, Size()) for _ in range(3)], axis=0)
    for name, value in vars(Size()).items():
        seconds, n_bytes = np.divide(_fit_alone(settings, Size(**{name: 10 * value})), base)
        yield f"Ten times the {name}: {seconds:.1f}× the time, {n_bytes:.1f}× the memory"


def start_up(settings: Settings, seconds: float) -> Iterator[str]:
    program = partial(FIRST_PREDICTION.format, threads=settings.threads)
    programs = {
        "gpuboost": program(package="gpuboost", estimator="SnapBoostClassifier", settings=""),
        "lightgbm": program(package="lightgbm", estimator="LGBMClassifier", settings="verbose=-1"),
    }
    with TemporaryDirectory() as folder:
        caches = {"NUMBA_CACHE_DIR": folder, "PYTHONPYCACHEPREFIX": folder}
        environment = os.environ | caches | {"PYTHONDONTWRITEBYTECODE": ""}
        run = partial(subprocess.run, env=environment, check=True, capture_output=True)
        run([sys.executable, "-c", "import gpuboost, lightgbm"])  # as an installer compiles them
        tasks = {
            name: partial(run, [sys.executable, "-c", code]) for name, code in programs.items()
        }
        first, later = take_turns(tasks, 0), take_turns(tasks, 3 * seconds)
    ours, theirs = np.median(later["gpuboost"]), np.median(later["lightgbm"])
    yield (
        f"Import, fit and predict in a new process: {ours / theirs:.2f}× lightgbm's time "
        f"({ours:.2f} s, {theirs:.2f} s). The first time, {first['gpuboost'][0] - ours:.0f} s more"
    )


def _fit_alone(settings: Settings, size: Size, n_bags: int = 0) -> tuple[float, int]:
    return _in_a_process(_measure, settings, size, n_bags)


def _in_a_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _measure_sparse(settings: Settings, name: str) -> tuple[float, int, float]:
    """Also the test loss. One column in 50 tells of the class."""
    rng, size = np.random.default_rng(0), 50_000
    X = scipy.sparse.random(size + 20_000, size, 0.001, "csr", np.float32, rng)
    y = X @ (8 * rng.normal(size=size) * (rng.random(size) < 0.02)) > rng.logistic(size=X.shape[0])
    model, X, X_test = getattr(settings, name)(), X[:size], X[size:]
    getattr(replace(settings, rounds=2), name)().fit(X[:, :600], y[:size])  # loads kernels
    return *_cost(model, X, y[:size]), log_loss(y[size:], model.predict_proba(X_test))


def _measure(settings: Settings, size: Size, n_bags: int = 0) -> tuple[float, int]:
    """The seconds of a mixed fit, or with `n_bags` of GPUBoost, and the most bytes that it adds."""
    X = np.random.default_rng(0).standard_normal((size.rows, size.columns), np.float32)
    signal = X[:, 0] * X[:, 1] + np.sin(X[:, 2:9]).sum(axis=1)
    y = np.quantile(signal, np.arange(1, size.classes) / size.classes).searchsorted(signal)
    model = replace(settings, p_tree=0.8, rounds=size.rounds).gpuboost()
    if n_bags:
        model = GPUBoostClassifier(
            n_bags=n_bags, num_iterations=size.rounds, n_jobs=settings.threads, random_state=0
        )
    warm_up = clone(model).set_params(num_iterations=45 if n_bags else 10)
    warm_up.fit(X[:100_000, :28], y[:100_000] % 3)  # loads kernels
    return _cost(model, X, y)


def _cost(model: Any, X: Any, y: np.ndarray) -> tuple[float, int]:
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, started = status_bytes("VmRSS"), time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - started, status_bytes("VmHWM") - before


def status_bytes(field: str) -> int:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status[field].split()[0])
