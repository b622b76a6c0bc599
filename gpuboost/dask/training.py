"""`fit`, on the client: what it refuses, and how it starts and ends the workers' tasks."""

import uuid
from contextlib import ExitStack, suppress
from typing import Any, NoReturn, TypeVar

import dask.array as da
import dask.dataframe as dd
from distributed import Client, get_client, secede

from gpuboost.dask.alignment import RowSet
from gpuboost.dask.links import open_links, remove_links, rounds_since
from gpuboost.dask.shards import deal_rows
from gpuboost.dask.watching import REPLY_SECONDS, WorkerMonitor, require_running, watch
from gpuboost.dask.worker import Outcome, take_part
from gpuboost.data.labels import Labels
from gpuboost.data.targets import VALIDATION_Y
from gpuboost.device import check_device, warn_of_fallback
from gpuboost.engine import TrainConfig
from gpuboost.estimators import parameters
from gpuboost.estimators.base import BaseBooster
from gpuboost.estimators.gpuboost import GPUBoost
from gpuboost.estimators.progress import ProgressBar
from gpuboost.estimators.scoring import Scorer
from gpuboost.estimators.snapboost import SnapBoost
from gpuboost.estimators.validation import EvalSet, read_eval_sets

Estimator = TypeVar("Estimator", bound=BaseBooster)

# What messages call X and the fields of its `Labels` that users give.
TRAINING_NAMES = "X", "y", "sample_weight", "groups", "offset"
VALIDATION_NAMES = "eval_set's X", VALIDATION_Y, "eval_sample_weight", "eval_groups", "eval_offset"

# How long a cluster that is still starting gets for its first worker.
STARTING_SECONDS = 30


def fit(
    estimator: Estimator,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    eval_set: EvalSet = None,
    client: Client | None = None,
    *,
    eval_sample_weight: Any = None,
    offset: Any = None,
    eval_offset: Any = None,
    groups: Any = None,
    eval_groups: Any = None,
) -> Estimator:
    """Fit the estimator on a cluster, and return it. If this fails, it is left as it was.

    Parameters
    ----------
    estimator : a GPUBoost or SnapBoost estimator
    X : Dask frame or array of shape (rows, columns)
    y, sample_weight, offset, groups : Dask collection, or one in memory
        As in the estimator's own `fit`. Rows of one group are brought to one worker.
        Rows are matched to those of X by position, whatever their partitions. If their index or
        the steps that made them put that order in doubt, they are refused.
    eval_set : (X, y) or a list of such pairs, optional
        Validation rows, in Dask collections or in memory.
    client : distributed.Client, optional
        By default the current one.
    eval_sample_weight, eval_offset, eval_groups : Dask collection, or one in memory, optional
        For the rows of `eval_set`.

    Raises
    ------
    WorkerLostError
        If a worker leaves the cluster during the fit.
    ConnectionError
        If the client is closed, or loses its scheduler.
    """
    _refuse_estimator(estimator)
    validation = read_eval_sets(eval_set, eval_sample_weight, eval_groups, eval_offset)
    row_sets = _name_rows(X, Labels(y, sample_weight, groups, offset), validation)
    config = estimator.get_train_config(has_eval_set=bool(validation))
    _refuse_settings(config, has_groups=groups is not None)
    check_device(estimator.device, estimator.n_jobs)
    bar = ProgressBar(config.name, estimator.verbose)
    client = _ready(client)

    try:
        with ExitStack() as owned:
            shards = deal_rows(client, row_sets, owned)
            outcome = _train(
                client, (config, estimator.device, estimator.n_jobs), shards, bar, owned
            )
    except Exception as error:
        if client.status == "running":
            raise
        raise ConnectionError(
            "The client was closed, or lost its scheduler, during the fit. No model was made."
        ) from error
    if outcome.device_problem:
        warn_of_fallback(estimator.device, f"On a worker, {outcome.device_problem}")
    assert outcome.fitted
    estimator.set_fitted(*outcome.fitted)
    return estimator


def _train(
    client: Client,
    settings: tuple[TrainConfig, str, int | None],
    shards: dict[str, list[Any]],
    bar: ProgressBar,
    owned: ExitStack,
) -> Outcome:
    name, workers = f"gpuboost-{uuid.uuid4().hex}", [*shards]
    owned.callback(_dismiss, client, name)
    try:
        client.run(open_links, name, workers, workers=workers)
    except OSError:
        WorkerMonitor(client, workers).call()
        raise
    tasks = []
    for rank, (worker, rows) in enumerate(shards.items()):
        arguments = name, *settings, *rows
        tasks.append(client.submit(take_part, *arguments, key=(name, rank), workers=[worker]))
        owned.callback(tasks[-1].release)

    with bar:
        n_shown = 0

        def catch_up() -> None:
            nonlocal n_shown
            if bar.is_wanted:
                reply = client.run(
                    rounds_since, name, n_shown, workers=workers[:1], on_error="ignore"
                )
                for latest in reply.get(workers[0], ()):
                    bar.show(*latest)
                    n_shown += 1

        watch(client, tasks, workers, catch_up)
        catch_up()
    outcome: Outcome = tasks[0].result()
    return outcome


def _dismiss(client: Client, name: str) -> None:
    with suppress(Exception):  # a worker that this misses notices that its task is not wanted
        require_running(client)
        client.run(remove_links, name, on_error="ignore", callback_timeout=REPLY_SECONDS)


def _name_rows(X: Any, labels: Labels, validation: list[tuple[Any, Labels]]) -> list[RowSet]:
    if not isinstance(X, dd.DataFrame | da.Array):
        remedy = "For a table in memory, call the estimator's own fit"
        if isinstance(X, dd.Series):
            remedy = "For a single column, pass X.to_frame()"
        raise TypeError(
            f"X must be a Dask frame or array, but is of type {type(X).__name__}. {remedy}."
        )
    row_sets = [dict(zip(TRAINING_NAMES, [X, *labels.by_row], strict=False))]
    for place, (table, own) in enumerate(validation):
        names = [name + f"[{place}]" * (len(validation) > 1) for name in VALIDATION_NAMES]
        row_sets.append(dict(zip(names, [table, *own.by_row], strict=False)))
    for rows in row_sets:
        for name in [*rows][:2]:
            if rows[name] is None:
                raise ValueError(f"This requires {name} to be passed, but it is None.")
    return row_sets


def _refuse(what: str, remedy: str) -> NoReturn:
    raise ValueError(f"gpuboost.dask.fit cannot spread {what} over workers. {remedy}.")


def _refuse_estimator(estimator: Any) -> None:
    if not isinstance(estimator, SnapBoost | GPUBoost):
        _refuse(type(estimator).__name__, "Use a SnapBoost or GPUBoost estimator")
    if str(estimator.device).startswith("cuda:"):
        _refuse(f"device={estimator.device!r}", "Pass device='cuda', and each uses its own GPU")
    if isinstance(estimator, SnapBoost) and estimator.tree_engine == "library":
        _refuse("tree_engine='library'", "Use tree_engine='builtin'")
    if isinstance(estimator, GPUBoost) and estimator.learners is not None:
        for entry in parameters.items("learners", estimator.learners):
            if hasattr(entry, "predict"):
                _refuse(
                    f"{type(entry).__name__} in learners", "Keep to the families that have a name"
                )


def _refuse_settings(config: TrainConfig, *, has_groups: bool) -> None:
    if has_groups and not config.bagging:
        raise ValueError("groups are for the GPUBoost estimators, which hold out rows. Drop them.")
    if isinstance(config.scoring, Scorer) and config.scoring.may_read_table:
        _refuse("a scoring function of X", "Pass a name, or a scorer of make_scorer's")
    if config.bagging and config.bagging.cv is not None:
        _refuse("cv", "Drop it, or pass the held-out rows as eval_set")


def _ready(client: Client | None) -> Client:
    try:
        client = client or get_client()
    except ValueError:
        raise ValueError(
            "gpuboost.dask.fit needs a cluster. Start or connect to one with distributed.Client."
        ) from None
    if client.asynchronous:
        raise ValueError("gpuboost.dask.fit needs a client that is not asynchronous.")
    with suppress(ValueError, KeyError):  # unless this is no task, or it has seceded already
        secede()  # or it would hold a thread that the fit needs
    try:
        if not client.nthreads():
            client.wait_for_workers(1, timeout=STARTING_SECONDS)
    except TimeoutError:
        raise TimeoutError(
            f"The cluster has had no workers for {STARTING_SECONDS} seconds. A fit uses those that "
            "are there when it starts, so scale the cluster, and call client.wait_for_workers."
        ) from None
    return client
