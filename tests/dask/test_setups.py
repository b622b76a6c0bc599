"""Clusters that are set up in other ways: encrypted, short of memory, or in one process."""

import dask.array as da
import numpy as np
import psutil

from gpuboost.dask import fit
from gpuboost.dask.links import CommLinks
from tests.dask.clusters import assert_clean, assert_same_predictions, cluster_of, cut_up, trees
from tests.dask.tables import coarse

X, Y = coarse()


def listening_ports():
    sockets = psutil.Process().net_connections()
    return sorted(each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN)


def watch_links(dask_worker):
    """From now on, the worker notes its ports and the kind of each link as a fit ends."""

    def hang_up(links, usual=CommLinks.hang_up, **options):
        dask_worker.seen = listening_ports(), [type(each).__name__ for each in links._open_comms()]
        usual(links, **options)

    CommLinks.hang_up = hang_up


def test_links_are_encrypted_as_the_cluster_is_and_open_no_port():
    with cluster_of(2, security=True) as client:
        ports = client.run(listening_ports)
        client.run(watch_links)
        found = fit(trees(), cut_up(X, 400), Y, client=client)
        seen = client.run(lambda dask_worker: dask_worker.seen)
    assert seen == {worker: (own, ["TLS"]) for worker, own in ports.items()}
    assert_same_predictions(found, trees().fit(X, Y), X)


def test_workers_that_share_the_clients_process():
    with cluster_of(3, processes=False, threads_per_worker=2) as client:
        found = fit(trees(), cut_up(X, 100, 400), Y, client=client)
        assert_clean(client)
    assert_same_predictions(found, trees().fit(X, Y), X)


def test_a_table_larger_than_any_workers_memory():
    """Dask kills a worker that goes past its limit, which would fail the fit."""
    limit = 1.2e9
    table = da.random.default_rng(0).random((4_000_000, 40), chunks=(111_112, 40))
    assert table.nbytes > limit
    with cluster_of(6, memory_limit=limit) as client:
        model = fit(trees(num_iterations=2, learning_rate=1.0), table, table[:, 7], client=client)
    assert model.get_model().terms[0].nodes[0]["cover"] == len(table)
    rows = np.random.default_rng(1).random((1000, 40))
    assert model.score(rows, rows[:, 7]) > 0.95
