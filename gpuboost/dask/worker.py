"""One worker's part in a fit: the ordinary loop, on its own rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from distributed import get_worker, secede

from gpuboost.backend import Backend, Communicator
from gpuboost.dask.butterfly import ButterflyCommunicator
from gpuboost.dask.groups import unite_groups
from gpuboost.dask.links import BrokenLinkError, CommLinks
from gpuboost.data.labels import Labels
from gpuboost.device import find_backend
from gpuboost.engine import Callback, TrainConfig, prepare, train
from gpuboost.engine.booster import Booster, Round
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.record import FitRecord

SET_SIZE = 5  # X, y, weights, groups and offset


@dataclass(frozen=True)
class Outcome:
    fitted: (
        tuple[Ensemble, FitRecord] | None
    )  # all workers have the same, so only the first returns it
    device_problem: str | None


def take_part(
    name: str, config: TrainConfig, device: str, n_jobs: int | None, *rows: Any
) -> Outcome | BrokenLinkError:
    """The task. `rows` are X and the fields of its `Labels`, and then the same for any validation.

    A broken link is returned, so that the one error which a task raises is the cause.
    """
    worker = get_worker()
    links: CommLinks | None = worker.extensions.get(name)
    if links is None:
        return BrokenLinkError(f"Worker {worker.address} has restarted")
    secede()  # two fits that each held a thread for which the other waits would never start
    comm = ButterflyCommunicator(links, links.rank, len(links.addresses))
    sets = [(rows[i], Labels(*rows[i + 1 : i + SET_SIZE])) for i in range(0, len(rows), SET_SIZE)]
    n_jobs = n_jobs or -1
    n_threads = n_jobs if n_jobs > 0 else max(1, worker.state.nthreads + 1 + n_jobs)
    outcome = None

    def relay(booster: Booster, record: FitRecord, latest: Round) -> None:
        """Keeps the round for the client, where the progress bar is."""
        links.rounds.append((latest, record.most_rounds))

    try:
        outcome = fit_own_rows(comm, config, device, n_threads, sets, relay)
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
    config: TrainConfig,
    device: str,
    n_threads: int,
    sets: Sequence[tuple[Any, Labels]],
    progress: Callback | None = None,
) -> Outcome:
    """`sets` are the training rows, and any validation rows."""
    backend, problem = find_backend(device, n_threads)
    if problem := next(filter(None, comm.gather(problem)), None):
        backend, _ = find_backend("cpu", n_threads)  # a GPU would only wait for the CPUs
    training, *validation = (unite_groups(comm, *own) for own in sets)
    with connect(backend, comm):
        fitted = train(prepare(backend, *training, config, *validation), config, progress=progress)
    return Outcome(None if comm.rank else fitted, problem)


def connect(backend: Backend, comm: Communicator) -> Backend:
    """Join the backend to the others', so that all take a tree's nodes in the same batches."""
    backend.comm = comm
    backend.histogram_bytes = comm.all_reduce(backend.histogram_bytes, min)
    if not comm.is_local:
        backend.dense_depth = 0  # each level waits anyway, and an unsplit node would be sent
    return backend
