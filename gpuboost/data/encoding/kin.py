"""Texts or vectors that are all but the same, such as reposts. Each would give away the others' y.

Random hyperplanes give each a signature, and alike ones have nearly the same (SimHash). They become
neighbours when the signatures are sorted, from one byte on or another.
"""

from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gpuboost.model.arrays import HostArray

N_BYTES, MOST_UNLIKE_BITS = 16, 24  # a cosine of about 0.83

# A larger set is a kind of row that new rows will be of too.
LARGEST_SHARE, LARGEST_SET = 0.02, 24


def find_kin(features: Any, codes: HostArray) -> HostArray:
    """For each level, a code that it shares with its near-copies. `codes` are the rows' levels.

    It is -1 in a set of too many rows, and where a value only repeats exactly, like a category.
    """
    n_levels, rng = features.shape[0], np.random.default_rng(0)
    planes = rng.standard_normal((features.shape[1], 8 * N_BYTES), np.float32)
    heights = features.astype(np.float32) @ planes
    signatures, pairs = np.packbits(heights > 0, axis=1), []
    for first in range(N_BYTES):
        words = np.ascontiguousarray(np.roll(signatures, first, axis=1)).view(">u8")
        order = words[:, 0].argsort(kind="stable")
        n_unlike = np.bitwise_count(words[order[1:]] ^ words[order[:-1]]).sum(axis=1)
        pairs.append(np.array([order[1:], order[:-1]])[:, n_unlike <= MOST_UNLIKE_BITS])
    ends = np.hstack(pairs)
    links = coo_array((np.ones(ends.shape[1]), tuple(ends)), (n_levels, n_levels))
    kin = connected_components(links, directed=False)[1] if n_levels else codes
    sizes = np.bincount(kin[codes], minlength=n_levels)
    some = np.empty(n_levels)
    some[kin] = heights[:, 0]
    varies = np.bincount(kin, ~np.isclose(heights[:, 0], some[kin], 1e-4, 1e-5), n_levels) > 0
    return np.where(
        (varies & (sizes <= max(LARGEST_SET, LARGEST_SHARE * len(codes))))[kin], kin, -1
    )
