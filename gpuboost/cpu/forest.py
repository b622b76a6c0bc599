"""Trees as the CPU predicts with them.

Rows are binned by the trees' own thresholds, so that a split compares bytes, many rows at a time.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuboost.backend import NODE, rounded_down
from gpuboost.cpu.routes import (
    FIRST_STEP,
    LONG_BLOCK_ROWS,
    STEP_PLACES,
    Routes,
    new_routes,
    plan_routes,
)
from gpuboost.model.arrays import HostArray
from gpuboost.model.caching import weak_cache
from gpuboost.model.terms import Trees

# A column with more thresholds than a byte can tell apart is binned several times.
CUTS_PER_BYTE = 254

# Leaves of so many values are added a row at a time, and narrower ones a score at a time.
WIDE_LEAF = 6


class Forest(NamedTuple):
    columns: HostArray  # as `Backend.bin` takes them
    routes: Routes
    value_at: HostArray  # for each of `routes.node_at`, if a leaf is one number
    values: HostArray  # this and the rest as in `Trees`
    outputs: HostArray
    slope_columns: HostArray
    slopes: HostArray  # but (nodes, M, leaf width)


@weak_cache
def forest_of(trees: Trees) -> tuple[dict[str, HostArray], Forest]:
    """And the edges of its columns, by a table's `dtype.char`."""
    if trees.values.shape[1] == 1:  # each score's trees together, and in their order
        order = trees.outputs.argsort(kind="stable")
        by_tree = {name: vars(trees)[name][order] for name in ("roots", "outputs", "slope_columns")}
        trees = replace(trees, **by_tree)
    nodes, columns, edges = _binned(trees)
    routes = new_routes(np.zeros, len(nodes), len(trees.roots), len(columns), len(trees.sets) > 0)
    if trees.values.shape[1] >= WIDE_LEAF:  # fetching a tree's values takes longer than adding them
        routes = routes._replace(block_rows=LONG_BLOCK_ROWS)
    # Numba would compile anew for another layout, and for arrays that are read-only.
    arrays = trees.roots, trees.values, trees.outputs, trees.slope_columns, trees.slopes.mT
    roots, *leaves = (np.require(array, requirements=["C", "W"]) for array in arrays)
    plan_routes(nodes, roots, routes)
    n_places = STEP_PLACES * routes.trees[-1, FIRST_STEP] * (trees.slopes.shape[1:] == (1, 0))
    value_at = trees.values.ravel().take(routes.node_at[:n_places])
    return {"d": edges, "f": rounded_down(edges)}, Forest(columns, routes, value_at, *leaves)


def _binned(trees: Trees) -> tuple[HostArray, HostArray, HostArray]:
    """Records of `NODE`, and the columns and edges of their bins."""
    given, nodes = trees.nodes, np.zeros(len(trees.nodes), NODE)
    nodes["child"], has_set = given["child"], given["has_set"]
    splits = np.flatnonzero((given["child"] != np.arange(len(nodes))) & ~has_set)

    # Number the distinct cuts by column and then by threshold.
    thresholds, ranks = np.unique(given["threshold"][splits], return_inverse=True)
    keys = given["column"][splits].astype(np.int64) * len(thresholds) + ranks
    cuts, cut_of_split = np.unique(keys, return_inverse=True)
    columns, ranks = np.divmod(cuts, len(thresholds))
    places = 1 + (np.arange(len(cuts)) - columns.searchsorted(columns)) % CUTS_PER_BYTE
    binned, columns = (places == 1).cumsum() - 1, columns[places == 1]

    edges = np.full((len(columns), 256), np.inf)
    edges[:, 0], edges[binned, places] = -np.inf, thresholds[ranks]
    nodes["column"][splits], nodes["cut"][splits] = binned[cut_of_split], places[cut_of_split]
    nodes["low"][splits] = given["missing_right"][splits] > 0

    if len(trees.sets):  # each page of levels is one more binned column
        firsts = given["column"][has_set] + 1j * given["threshold"][has_set]
        pages, page_of_set = np.unique(firsts, return_inverse=True)
        nodes["column"][has_set], nodes["cut"][has_set] = len(columns) + page_of_set, 255
        nodes["rights"][has_set] = trees.sets
        page_edges = pages.imag[:, None] + [-np.inf, *range(CUTS_PER_BYTE), np.inf]
        columns, edges = np.append(columns, pages.real), np.vstack([edges, page_edges])
    return nodes, columns.astype(np.uint32), edges
