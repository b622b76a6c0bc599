"""The host's time in a CUDA fit, with no card: `python -m benchmarks.host`, from a clone's root.

The fits run on the tests' stand-in for CuPy, whose own time is left out. So the figures are of
gpuboost's Python alone, and each is given with the number of calls that real CuPy would add to it.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from types import FunctionType
from typing import Any
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

import gpuboost
from benchmarks.gpu.tables import made_up
from gpuboost.device import choose_backend
from gpuboost.engine import booster, selection
from tests import emulation
from tests.emulation import kernels, standin
from tests.emulation.standin import array, cuda, graphs

TREES = {"p_tree": 1, "min_max_depth": 6, "max_max_depth": 6}

# Nothing that the host does depends on what these write.
UNREAD_KERNELS = {"network_gradient", "descend"}


class Clock:
    """Stands still while the stand-in runs."""

    def __init__(self) -> None:
        self._away, self._is_away = 0.0, False

    def now(self) -> float:
        return time.perf_counter() - self._away

    def leaving_out(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            if self._is_away:
                return function(*arguments, **keywords)
            self._is_away, started = True, time.perf_counter()
            try:
                return function(*arguments, **keywords)
            finally:
                self._is_away, self._away = False, self._away + time.perf_counter() - started

        return call


@contextmanager
def stubbed_card() -> Iterator[tuple[Clock, Any]]:
    """A graph runs once, so that the host has real trees to read, and then does nothing."""
    clock, run, launch = Clock(), graphs.Graph.run, kernels.Kernel.__call__

    def run_once(graph: graphs.Graph) -> None:
        if not vars(graph).setdefault("has_run", False):
            vars(graph)["has_run"] = True
            run(graph)

    def launch_if_read(kernel: kernels.Kernel, *arguments: Any, **keywords: Any) -> None:
        if kernel.name not in UNREAD_KERNELS:
            launch(kernel, *arguments, **keywords)

    with ExitStack() as stack:
        patch = lambda *arguments: stack.enter_context(mock.patch.object(*arguments))  # noqa: E731
        patch(graphs.Graph, "run", run_once)
        patch(kernels.Kernel, "__call__", launch_if_read)
        patch(booster, "LARGEST_SETBACK", np.inf)  # since the losses are stale
        for kind in array.ndarray, array._Pointer, cuda.RawKernel, graphs.Graph, graphs.Stream:
            for name, method in list(vars(kind).items()):
                if isinstance(method, FunctionType):
                    patch(kind, name, clock.leaving_out(method))
        functions = {n: f for n, f in standin.NAMES.items() if isinstance(f, FunctionType)}
        timed = {name: clock.leaving_out(function) for name, function in functions.items()}
        stack.enter_context(mock.patch.dict(standin.NAMES, timed))
        machine = stack.enter_context(emulation.fake_cupy(memory=80 << 30))
        with choose_backend("cuda"):  # which imports and compiles
            pass
        yield clock, machine


def host_costs(model: Any, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Seconds, calls that send the card something, and waits."""
    with stubbed_card() as (clock, machine):
        import cupy

        on_card = cupy.asarray(X)
        machine.reset_counters()
        started = clock.now()
        with suppress(FirstRoundError):
            model.set_params(device="cuda", random_state=0, n_jobs=1).fit(on_card, y)
        n_calls = (
            machine.graphs
            + machine.operations.total()
            + machine.launches.total()
            - machine.graph_nodes
        )
        return np.array([clock.now() - started, n_calls, machine.waits])


class FirstRoundError(Exception):
    pass


def tree_round() -> str:
    def costs(n_rounds: int) -> np.ndarray:
        return host_costs(gpuboost.SnapBoostClassifier(num_iterations=n_rounds, **TREES), *table)

    table = made_up(10_000)
    costs(8)  # loads what any first fit must
    seconds, n_calls, n_waits = (costs(8 + 4800) - costs(8)) / 4800
    return (
        f"A tree round of depth 6: {1e6 * seconds:.0f} µs, {n_calls:.1f} calls, {n_waits:.3f} waits"
    )


def default_fit() -> str:
    """It takes the rounds that the same fit takes on the CPU."""
    table, rounds = made_up(100_000), []
    model = gpuboost.GPUBoostClassifier(random_state=0).fit(*table, callbacks=[rounds.append])
    model.set_params(num_iterations=len(rounds), early_stopping_rounds=len(rounds))
    choose = selection.AdaptiveSelection.candidates

    def follow(self: selection.AdaptiveSelection, number: int) -> list[int]:
        choose(self, number)
        return [rounds[number]["learner_index"]]

    with mock.patch.object(selection.AdaptiveSelection, "candidates", follow):
        seconds, n_calls, n_waits = host_costs(model, *table)
    costs = f"{seconds:.2f} s, {n_calls:.0f} calls, {n_waits:.0f} waits"
    return f"A default GPUBoost fit of 100,000 rows, {len(rounds)} rounds: {costs}"


def setting_up() -> Iterator[str]:
    def stop(self: booster.Booster, _: int) -> None:
        for member in self.members:
            assert member.data.bins if len(self.members) == 1 else member.data.binned_columns
        raise FirstRoundError

    table = made_up(10**7)
    for kind in gpuboost.SnapBoostClassifier, gpuboost.GPUBoostClassifier:
        with mock.patch.object(booster.Booster, "boost_round", stop):
            seconds, n_calls, n_waits = host_costs(kind(), *table)
        costs = f"{seconds:.2f} s, {n_calls:.0f} calls, {n_waits:.0f} waits"
        yield f"Before {kind.__name__}'s first round, 10,000,000 rows: {costs}"


if __name__ == "__main__":
    with threadpool_limits(1):
        print(tree_round(), flush=True)
        print(default_fit(), flush=True)
        print(*setting_up(), sep="\n")
