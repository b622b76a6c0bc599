"""The marks that a path collects under interaction constraints, as in cuda/kernels/paths.cuh."""

from typing import NamedTuple

import numpy as np

from gpuboost.cpu.compiling import lean_helper
from gpuboost.model.arrays import HostArray

NO_MARKS = np.empty((0, 0), np.uint32)


class Paths(NamedTuple):
    marks: HostArray  # these two are as in `SplitRule`
    most_marks: int
    collected: HostArray  # `Growth.paths`


@lean_helper
def joined_marks(paths: Paths, node_id: int, is_root: bool, column: int, word: int) -> np.uint32:
    return np.uint32(paths.marks[column, word] | paths.collected[node_id, word] * (not is_root))


@lean_helper
def may_split(paths: Paths, node_id: int, is_root: bool, column: int) -> bool:
    n_marks = 0
    for word in range(paths.marks.shape[1]):
        bits = np.int64(joined_marks(paths, node_id, is_root, column, word))
        while bits:
            bits, n_marks = bits & (bits - 1), n_marks + 1
    return n_marks <= paths.most_marks


@lean_helper
def extend_paths(paths: Paths, node_id: int, is_root: bool, column: int, left: int) -> None:
    """To the children of a node that is split."""
    for word in range(paths.marks.shape[1]):
        joined = joined_marks(paths, node_id, is_root, column, word)
        paths.collected[left, word] = paths.collected[left + 1, word] = joined
