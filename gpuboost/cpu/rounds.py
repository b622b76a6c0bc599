"""The pass that ends a round, as in cuda/kernels/losses.cu."""

import numpy as np

from gpuboost.cpu.compiling import kernel, lean_helper, summing_helper
from gpuboost.cpu.jit import copy
from gpuboost.cpu.losses import Loss, evaluate, new_tile, read_labels
from gpuboost.cpu.roots import largest_magnitude
from gpuboost.cpu.shares import share
from gpuboost.model.arrays import HostArray

# Each tile's loss is summed apart, so that the total does not depend on the threads.
TILE_ROWS = 256


@summing_helper
def total(values: HostArray) -> float:
    found = 0.0
    for i in range(len(values)):
        found += values[i]
    return found


@lean_helper
def add_step(before: HostArray, update: HostArray, step: float, n: int, after: HostArray) -> None:
    for i in range(n):
        after[i] = before[i] + step * update[i]


@lean_helper
def add_leaves(
    before: HostArray, values: HostArray, leaves: HostArray, step: float, n: int, after: HostArray
) -> None:
    for i in range(n):
        after[i] = before[i] + step * values[leaves[i]]


@kernel
def end_part(
    loss: Loss,
    scores: tuple[HostArray, HostArray, HostArray, HostArray],
    step: float,
    first: int,
    rows: HostArray,
    derivatives: tuple[HostArray, HostArray],
    findings: HostArray,
    worker: int,
    n_workers: int,
) -> None:
    """For the rows from `first` on, or else for `rows`, whose scores have already moved.

    `scores` are those before, the update, any leaves whose values that is, and those after.
    `findings` gets each tile's loss, and the largest `derivatives` of its first output, if any.
    """
    (before, update, leaves, after), (g, h) = scores, derivatives
    tile = new_tile(len(before), TILE_ROWS)
    begin, end = share(len(findings), worker, n_workers)
    for place in range(begin, end):
        start = place * TILE_ROWS
        n, at = min(TILE_ROWS, loss.n_rows - start), first + start
        read_labels(loss, start, n, tile, 0)
        for k in range(len(before)):
            if len(rows):
                for i in range(n):
                    tile.f[k, i] = after[k, rows[np.uint64(start + i)]]
                continue
            if len(leaves):
                add_leaves(before[k, at:], update[0], leaves[k, at:], step, n, tile.f[k])
            else:
                add_step(before[k, at:], update[k, at:], step, n, tile.f[k])
            copy(tile.f[k], n, after[k, at:])
        evaluate(loss, tile, n)
        for k in range(len(g)):
            copy(tile.g[k], n, g[k, start:])
            copy(tile.h[k], n, h[k, start:])
        findings[place, 0] = total(tile.losses[:n])
        findings[place, 1] = largest_magnitude(tile.g[0, :n])
        findings[place, 2] = largest_magnitude(tile.h[0, :n])


@kernel
def sum_findings(findings: HostArray, size: int, mean_loss: HostArray, largest: HostArray) -> None:
    loss = g = h = 0.0
    for place in range(len(findings)):
        loss = loss + findings[place, 0]
        g = max(g, findings[place, 1])
        h = max(h, findings[place, 2])
    mean_loss[0] = loss / size
    if len(largest):
        largest[0, 0], largest[0, 1] = g, h
