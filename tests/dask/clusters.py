"""Real clusters of processes on loopback, and what a fit must leave of them."""

import logging
import sys
import traceback
from contextlib import contextmanager

import dask
import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster, wait
from distributed.utils import get_mp_context

from gpuboost import SnapBoostRegressor
from gpuboost.dask.worker import take_part
from tests.dask.threads import stretches
from tests.waiting import wait_until

# Workers are forked from a process that has imported all, so that they start at once.
SETTINGS = {
    "distributed.worker.multiprocessing-method": "forkserver",
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}
PRELOADED = ["gpuboost.dask", "distributed.shuffle", "pyarrow.dataset", "tests.dask.clusters"]


@contextmanager
def cluster_of(n_workers, **options):
    usual = {"threads_per_worker": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    with dask.config.set(SETTINGS):
        get_mp_context().set_forkserver_preload(PRELOADED)
    with (
        dask.config.set(SETTINGS),
        LocalCluster(
            n_workers=n_workers, dashboard_address="127.0.0.1:0", **usual | options
        ) as cluster,
        Client(cluster, set_as_default=False, security=cluster.security) as client,
    ):
        yield client


def trees(kind=SnapBoostRegressor, **parameters):
    return kind(**{"num_iterations": 8, "p_tree": 1.0, "random_state": 0} | parameters)


def cut_up(frame, *cuts):
    """A lazy Dask frame or series, with partitions that end at the cuts."""
    parts = [frame.iloc[rows] for rows in stretches(len(frame), *cuts)]
    return dd.from_map(lambda place: parts[place], range(len(parts)), meta=frame.iloc[:0])


def placed(client, frame, cuts, places):
    """A frame in the cluster's memory, with each partition on the worker of that number."""
    workers = sorted(client.nthreads())
    parts = [
        client.scatter(frame.iloc[rows], workers[place], hash=False)
        for rows, place in zip(stretches(len(frame), *cuts), places, strict=True)
    ]
    return dd.from_delayed(parts, frame.iloc[:0], verify_meta=False)


def persisted(collection):
    """Dask can deadlock if expressions are read while the scheduler is still at them."""
    wait(kept := collection.persist())
    return kept


def assert_same_predictions(found, expected, X):
    np.testing.assert_allclose(found.predict(X), expected.predict(X), atol=1e-9)


def rounds_done(dask_worker):
    fits = [each for name, each in dask_worker.extensions.items() if name.startswith("gpuboost")]
    return sum(len(each.rounds) for each in fits)


def traces(dask_worker):
    """A task that Dask has let go of may still be running, which only its thread shows."""
    found = [name for name in (*dask_worker.extensions, *dask_worker.handlers) if "boost" in name]
    for innermost in sys._current_frames().values():
        frames = (frame for frame, _ in traceback.walk_stack(innermost))
        found += ["a running fit" for frame in frames if frame.f_code is take_part.__code__]
    return [*found, *dask_worker.state.tasks, *dask_worker.data]


def assert_clean(client):
    def leftovers():
        on_scheduler = client.run_on_scheduler(lambda dask_scheduler: [*dask_scheduler.tasks])
        return on_scheduler + [each for own in client.run(traces).values() for each in own]

    assert wait_until(lambda: not leftovers()), leftovers()
