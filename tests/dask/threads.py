"""Threads as workers, which are far quicker to try than a cluster, and stricter."""

import pickle
import sys
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from queue import SimpleQueue

from sklearn.base import clone

from gpuboost.dask.butterfly import ButterflyCommunicator
from gpuboost.dask.links import BrokenLinkError
from gpuboost.dask.worker import fit_own_rows
from gpuboost.data.labels import Labels


class Network:
    """Threads take turns, as the stand-in for CuPy needs. `sent` has each rank's messages."""

    def __init__(self, size):
        self.queues = {(a, b): SimpleQueue() for a in range(size) for b in range(size)}
        self.turn, self.sent = threading.Lock(), defaultdict(list)


class QueueLinks:
    """Fails if two workers meet in different calls, or if one ends while another still waits."""

    def __init__(self, network, rank):
        self.network, self.rank = network, rank

    def check(self):
        pass

    def swap(self, peer, value):
        network, message = self.network, pickle.dumps(value)
        network.sent[self.rank].append(message)
        network.queues[self.rank, peer].put((callers(), message))
        network.turn.release()
        try:
            answer = network.queues[peer, self.rank].get(timeout=120)
        finally:
            assert network.turn.acquire(timeout=120), "a worker holds a lock while it waits"
        if answer is None:
            raise BrokenLinkError
        assert answer[0] == callers()
        return pickle.loads(answer[1])


def callers():
    frame, found = sys._getframe(), []
    while frame := frame.f_back:
        module = frame.f_globals["__name__"]
        if module.startswith("gpuboost.") and module != ButterflyCommunicator.__module__:
            found.append((module, frame.f_lineno))
    return found


def on_workers(size, work, network=None):
    """`work(comm)` of each worker."""
    network = network or Network(size)

    def run(rank):
        try:
            with network.turn:
                return work(ButterflyCommunicator(QueueLinks(network, rank), rank, size))
        finally:
            for peer in range(size):
                network.queues[rank, peer].put(None)

    with ThreadPoolExecutor(size) as pool:
        futures = [pool.submit(run, rank) for rank in range(size)]
    for error in (future.exception() for future in futures):
        if error and not isinstance(error, BrokenLinkError):
            raise error
    return [future.result() for future in futures]


def stretches(n_rows, *cuts):
    """Rows cut at these places, which may repeat for a worker with none."""
    return [slice(*ends) for ends in pairwise([0, *cuts, n_rows])]


def take(array, rows):
    return None if array is None else getattr(array, "iloc", array)[rows]


def fit_shares(estimator, shares, network=None):
    """`shares` has each worker's table and labels, and then the same for any validation."""
    fitted = clone(estimator)
    config = fitted.get_train_config(has_eval_set=len(shares[0]) > 1)

    def work(comm):
        return fit_own_rows(comm, config, estimator.device, 1, shares[comm.rank])

    fitted.set_fitted(*on_workers(len(shares), work, network)[0].fitted)
    return fitted


def fit_apart(estimator, X, y, cuts, weights=None, eval_set=None, eval_cuts=(), network=None):
    shares = []
    for rank, rows in enumerate(stretches(len(y), *cuts)):
        shares.append([(take(X, rows), Labels(take(y, rows), take(weights, rows)))])
        if eval_set:
            held_out = stretches(len(eval_set[1]), *eval_cuts)[rank]
            shares[-1].append((take(eval_set[0], held_out), Labels(take(eval_set[1], held_out))))
    return fit_shares(estimator, shares, network)
