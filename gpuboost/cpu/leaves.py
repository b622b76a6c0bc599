"""Kernels over rows whose leaves are known."""

import numpy as np

from gpuboost.cpu.jit import fused_kernel, kernel
from gpuboost.cpu.shares import share
from gpuboost.model.arrays import HostArray


@kernel
def leaf_scores(
    leaves: HostArray, values: HostArray, z: HostArray, out: HostArray, worker: int, n_workers: int
) -> None:
    begin, end = share(leaves.shape[1], worker, n_workers)
    for tree in range(len(leaves)):
        at = leaves[tree, begin:end]
        for v in range(values.shape[1]):
            scores = out[tree, v, begin:end]
            for i in range(len(at)):
                scores[i] = values[at[i], v, len(z)]
            for j in range(len(z)):
                inputs = z[j, begin:end]
                for i in range(len(at)):
                    scores[i] += values[at[i], v, j] * inputs[i]


@fused_kernel
def leaf_products(
    leaves: HostArray, a: HostArray, b: HostArray, sums: HostArray, worker: int, n_workers: int
) -> None:
    """Threads share out the rows of `a`, so that each sum is made in one order."""
    begin, end = share(len(a), worker, n_workers)
    own = np.zeros((len(sums), len(b), end - begin))
    a_row = np.empty(end - begin)
    for i in range(len(leaves)):
        for j in range(len(a_row)):
            a_row[j] = a[np.uint64(begin + j), i]
        for k in range(len(b)):
            factor = b[k, i]
            for j in range(len(a_row)):
                own[leaves[i], k, j] += a_row[j] * factor
    for node in range(len(sums)):
        for j in range(len(a_row)):
            for k in range(len(b)):
                sums[node, begin + j, k] = own[node, k, j]
