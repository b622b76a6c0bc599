"""One worker's part in a fit: the ordinary loop, on its own rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from distributed import get_worker, secede
from sklearn.base import clone

from gpuboost.backend import Backend
from gpuboost.backend.communicator import Communicator
from gpuboost.dask.butterfly import ButterflyCommunicator
from gpuboost.dask.links import BrokenLinkError, CommLinks
from gpuboost.device import find_backend
from gpuboost.estimators.base import BaseBooster, Given
from gpuboost.estimators.observers import Observers, ShowLosses


@dataclass(frozen=True)
class Outcome:
    fitted: BaseBooster | None  # all workers have the same, so only the first returns it
    device_problem: str | None


@dataclass(frozen=True)
class _Relay(Observers):
    """Keeps the losses for the client, where the progress bar is."""

    losses: list[tuple[float, float | None]]

    @contextmanager
    def progress(self, n_rounds: int, title: str) -> Iterator[ShowLosses]:
        yield lambda training, validation: self.losses.append((training, validation))


def take_part(
    name: str, estimator: BaseBooster, seed: int, *rows: Any
) -> Outcome | BrokenLinkError:
    """The task. `rows` are X, y and weights, for training and then for any validation.

    A broken link is returned, so that the one error which a task raises is the cause.
    """
    worker = get_worker()
    links: CommLinks | None = worker.extensions.get(name)
    if links is None:
        return BrokenLinkError(f"Worker {worker.address} has restarted")
    secede()  # two fits that each held a thread for which the other waits would never start
    comm = ButterflyCommunicator(links, links.rank, len(links.addresses))
    X, y, weights, *validation = rows
    eval_set, eval_weights = (tuple(validation[:2]), validation[2]) if validation else (None, None)
    given = Given(X, y, weights, eval_set, eval_weights)
    n_jobs = estimator.n_jobs or -1
    n_threads = n_jobs if n_jobs > 0 else max(1, worker.state.nthreads + 1 + n_jobs)
    outcome = None
    try:
        relay = _Relay(None, [], False, links.losses)
        outcome = fit_own_rows(comm, estimator, given, seed, n_threads, relay)
        return outcome
    except BrokenLinkError as error:
        return BrokenLinkError(*error.args)  # without the frames, which hold the rows
    except Exception as error:
        error.add_note(f"This was on worker {worker.address}, and any count is of its rows.")
        raise
    finally:
        links.hang_up(flush=outcome is not None)


def fit_own_rows(
    comm: Communicator,
    blank: BaseBooster,
    given: Given,
    seed: int,
    n_threads: int,
    observers: Observers,
) -> Outcome:
    estimator = clone(blank)  # workers in one process would share it
    plan = replace(estimator._plan(candidate_n_jobs=1), seed=seed)
    best = estimator._best_round(plan, has_validation=given.eval_set is not None)
    backend, problem = find_backend(estimator.device, n_threads)
    if problem := next(filter(None, comm.gather(problem)), None):
        backend, _ = find_backend("cpu", n_threads)  # a GPU would only wait for the CPUs
    with enlist(backend, comm):
        estimator._fit_on(backend, given, plan, best, observers)
    return Outcome(None if comm.rank else estimator, problem)


def enlist(backend: Backend, comm: Communicator) -> Backend:
    """Make the backend one of the team's, which all take a tree's nodes in the same batches."""
    backend.comm = comm
    backend.histogram_bytes = comm.all_reduce(backend.histogram_bytes, min)
    if not comm.is_local:
        backend.dense_depth = 0  # each level waits anyway, and an unsplit node would be sent
    return backend
