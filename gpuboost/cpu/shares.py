"""How a kernel finds its thread's part of the work."""

import numpy as np

from gpuboost.cpu.compiling import helper
from gpuboost.model.arrays import HostArray

# What a node costs beyond its rows, counted in rows.
NODE_OVERHEAD = 64


@helper
def share(size: int, worker: int, n_workers: int) -> tuple[int, int]:
    return size * worker // n_workers, size * (worker + 1) // n_workers


@helper
def share_of_nodes(nodes: HostArray, ids: HostArray, worker: int, n_workers: int) -> HostArray:
    """An even share of the nodes' rows, as rows of (slot, start, stop, opens the node).

    Only the first piece of a share can continue a node that another worker opens.
    """
    total = 0
    for slot in range(len(ids)):
        node = nodes[ids[slot]]
        total += node["stop"] - node["start"] + NODE_OVERHEAD
    begin, end = share(total, worker, n_workers)

    pieces = np.empty((len(ids), 4), np.int64)
    n_pieces = position = 0
    for slot in range(len(ids)):
        node = nodes[ids[slot]]
        n_rows = node["stop"] - node["start"]
        if max(begin, position) < min(end, position + n_rows + NODE_OVERHEAD):
            pieces[n_pieces, 0] = slot
            pieces[n_pieces, 1] = node["start"] + min(max(begin - position, 0), n_rows)
            pieces[n_pieces, 2] = node["start"] + min(end - position, n_rows)
            pieces[n_pieces, 3] = begin <= position
            n_pieces += 1
        position += n_rows + NODE_OVERHEAD
    return pieces[:n_pieces]
