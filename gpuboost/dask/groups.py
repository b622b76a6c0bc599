"""Bringing the rows of each group to one worker, so that a query can be ranked, and held out."""

from typing import Any

import numpy as np
import pandas as pd

from gpuboost.backend import Communicator
from gpuboost.dask import partitions
from gpuboost.data.labels import Labels
from gpuboost.data.reading.table import as_array


def unite_groups(comm: Communicator, X: Any, labels: Labels) -> tuple[Any, Labels]:
    """Only groups that lie with several workers move, and to one worker at a time."""
    if labels.groups is None or comm.is_local:
        return X, labels
    groups = as_array(labels.groups).ravel()
    hashes = pd.util.hash_array(groups.astype(float if groups.dtype.kind in "biuf" else object))
    distinct, n_holders = np.unique_counts(np.concatenate(comm.gather(np.unique(hashes))))
    homes = np.where(np.isin(hashes, distinct[n_holders > 1]), hashes % comm.size, comm.rank)

    def take(is_taken: Any) -> list[Any]:
        rows = np.flatnonzero(is_taken)
        return [own if own is None else partitions.take(own, rows) for own in (X, *labels.by_row)]

    for rank in range(comm.size):
        pieces = comm.gather(None if rank == comm.rank else take(homes == rank))
        if rank == comm.rank:
            kept = [piece or take(homes == rank) for piece in pieces]
    table, *fields = (
        own[0] if own[0] is None else partitions.join(*own) for own in zip(*kept, strict=True)
    )
    return table, Labels(*fields)
