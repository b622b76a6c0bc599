"""Trees as the CPU predicts with them.

Rows are binned by the trees' own thresholds, so that a split compares bytes, 32 rows at a time.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.model.arrays import HostArray
from gpuboost.model.caching import weak_cache
from gpuboost.model.terms import NO_SETS, SET_BYTES, Trees

# The fields of `gpuboost.backend.NODE` that route a row.
ROUTE = np.dtype(
    [("child", np.uint32), ("column", np.uint32), ("low", np.uint8), ("cut", np.uint8)], align=True
)
# A column with more thresholds than a byte can tell apart is binned several times.
CUTS_PER_BYTE = 254

# A tile's codes should stay in the cache while all trees read them.
TILE_BYTES = 2**16
FEWEST_TILE_ROWS, MOST_TILE_ROWS = 1024, 4096


class Routes(NamedTuple):
    nodes: HostArray  # of ROUTE, or of any type with its fields
    sets: HostArray  # each node's `rights`; may be empty if none has a set


class Forest(NamedTuple):
    columns: HostArray  # with `edges`, as `Backend.bin` takes them
    edges: HostArray
    tile_rows: int
    routes: Routes
    values: HostArray  # this and the rest as in `Trees`
    roots: HostArray
    outputs: HostArray
    slopes: HostArray
    slope_columns: HostArray


@weak_cache
def forest_of(trees: Trees) -> Forest:
    nodes = np.zeros(len(trees.nodes), ROUTE)
    nodes["child"], nodes["cut"] = trees.nodes["child"], 255
    is_split, has_set = nodes["child"] != np.arange(len(nodes)), trees.nodes["has_set"]
    splits = np.flatnonzero(is_split & ~has_set)

    # Number the distinct cuts by column and then by threshold.
    thresholds, ranks = np.unique(trees.nodes["threshold"][splits], return_inverse=True)
    keys = trees.nodes["column"][splits].astype(np.int64) * len(thresholds) + ranks
    cuts, cut_of_split = np.unique(keys, return_inverse=True)
    columns, ranks = np.divmod(cuts, len(thresholds))
    places = 1 + (np.arange(len(cuts)) - columns.searchsorted(columns)) % CUTS_PER_BYTE
    binned = (places == 1).cumsum() - 1

    # A leaf reads the first column, so there must be one.
    columns = columns[places == 1] if len(cuts) else np.zeros(1)
    edges = np.full((len(columns), 256), np.inf)
    edges[:, 0], edges[binned, places] = -np.inf, thresholds[ranks]
    nodes["column"][splits], nodes["cut"][splits] = binned[cut_of_split], places[cut_of_split]
    nodes["low"][splits] = trees.nodes["missing_right"][splits]

    sets = NO_SETS
    if has_set.any():  # each page of levels is one more binned column
        sets = np.zeros((len(nodes), SET_BYTES), np.uint8)
        sets[has_set] = trees.sets * is_split[has_set, None]
        firsts = trees.nodes["column"][has_set] + 1j * trees.nodes["threshold"][has_set]
        pages, page_of_set = np.unique(firsts, return_inverse=True)
        nodes["column"][has_set] = len(columns) + page_of_set
        page_edges = pages.imag[:, None] + [-np.inf, *range(CUTS_PER_BYTE), np.inf]
        columns, edges = np.append(columns, pages.real), np.vstack([edges, page_edges])

    tile_rows = min(max(TILE_BYTES // len(columns) // 128 * 128, FEWEST_TILE_ROWS), MOST_TILE_ROWS)
    # Numba would compile anew for another layout, and for arrays that are read-only.
    arrays = trees.values, trees.roots, trees.outputs, trees.slopes, trees.slope_columns
    plain = (np.require(array, requirements=["C", "W"]) for array in arrays)
    return Forest(columns.astype(np.uint32), edges, tile_rows, Routes(nodes, sets), *plain)
