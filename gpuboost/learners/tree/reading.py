"""From the records of grown trees to terms, for several rounds at once."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gpuboost.backend import as_nodes
from gpuboost.data.bins import Binning
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import NO_SETS, SET_BYTES, TREE_NODE, Trees

COUNT_BITS = 40


def read_trees(
    binning: Binning,
    rounds: Sequence[Sequence[HostArray]],
    chosen: HostArray | None = None,
    slope_columns: HostArray | None = None,
) -> list[Trees]:
    """Each round's `GrownTrees.arrays`, in the data's own units. All have as many trees.

    `chosen` are the binned columns that each round's bins held, if not all. With `slope_columns`
    for each round, the values are those of `Backend.solve_leaves`.
    """
    records, values, gain_units = (np.concatenate(own) for own in zip(*rounds, strict=True))
    firsts = np.cumsum([0, *(len(own[0]) for own in rounds[:-1])])
    order, children, ends, n_trees = _order_nodes(records, firsts)
    grown, values = as_nodes(records.take(order, axis=0)), values.take(order, axis=0)
    owners = np.arange(len(rounds)).repeat(ends[1:] - ends[:-1])
    columns, n_sets = grown["column"].astype(np.intp), len(gain_units) // len(rounds)
    if chosen is not None:
        columns = chosen.take(owners * chosen.shape[1] + columns)

    nodes = np.zeros(len(grown), TREE_NODE)
    nodes["threshold"] = binning.edges.take(columns * binning.edges.shape[1] + grown["cut"])
    sets = grown["tree"] % n_sets if n_sets > 1 else 0
    nodes["gain"] = grown["gain"] * gain_units.take(owners * n_sets + sets)
    nodes["cover"] = grown["count"]
    nodes["column"] = binning.columns.take(columns)
    nodes["child"] = children - ends.take(owners)
    nodes["missing_right"] = grown["low"]
    all_sets, set_ends = _read_sets(binning, grown, columns, nodes, ends)

    roots = np.arange(n_trees, dtype=np.uint32)
    outputs = roots % n_sets * values.shape[1]
    if slope_columns is None:
        slopes = np.empty((*values.shape, 0))
        by_round = np.empty((len(rounds), n_trees, 0), np.uint32)
    else:
        slopes = values[..., :-1].copy()
        values = values[..., -1].copy()
        by_round = slope_columns[:, None]
    spans = zip(pairwise(ends.tolist()), by_round, pairwise(set_ends), strict=True)
    return [
        Trees(nodes[a:b], values[a:b], roots, outputs, slopes[a:b], sloped, all_sets[c:d])
        for (a, b), sloped, (c, d) in spans
    ]


def _order_nodes(
    records: HostArray, firsts: HostArray
) -> tuple[HostArray, HostArray, HostArray, int]:
    """The records in use, in an order that depends on no thread, device or worker.

    In a round, the roots come first, and siblings come together, after their parent. Also returns
    the place of each one's child, the rounds' bounds, and the trees of a round.
    """
    nodes, n_rounds = as_nodes(records), len(firsts)
    splits = np.flatnonzero(nodes["gain"] > 0)
    parents = as_nodes(records.take(splits, axis=0))
    owners = firsts.searchsorted(splits, "right") - 1
    n_trees = (int(np.count_nonzero(nodes["count"])) - 2 * len(splits)) // n_rounds
    # A node has fewer rows than its parent, and a key that follows from its path.
    sizes = ((owners * n_trees + parents["tree"]) << COUNT_BITS) - parents["count"]
    by_key = parents["key"].argsort()
    ranked = by_key.take(sizes.take(by_key).argsort(kind="stable"))

    rounds = np.arange(n_rounds + 1)
    ends = rounds * n_trees + 2 * owners.searchsorted(rounds)
    lefts = (owners + 1) * n_trees + 2 * np.arange(len(splits))
    order, places = np.empty(ends[-1], np.intp), np.empty(len(records), np.intp)
    order[ends[:-1, None] + np.arange(n_trees)] = firsts[:, None] + np.arange(n_trees)
    order[lefts] = own = parents["child"].take(ranked) + firsts.take(owners)
    order[lefts + 1] = own + 1
    places[order] = children = np.arange(len(order))  # a leaf points to itself
    children[places.take(splits.take(ranked))] = lefts
    return order, children, ends, n_trees


def _read_sets(
    binning: Binning, grown: HostArray, columns: HostArray, nodes: HostArray, ends: HostArray
) -> tuple[HostArray, list[int]]:
    """The sets, and the rounds' bounds among them. Also marks the `nodes` that have one."""
    if not binning.is_nominal.any():
        return NO_SETS, [0] * len(ends)
    places = np.flatnonzero((grown["gain"] > 0) & binning.is_nominal.take(columns))
    columns = columns.take(places)
    nodes["has_set"][places], nodes["threshold"][places] = True, binning.edges[columns, 1]
    # A short page's last bin holds all later codes.
    bits = np.unpackbits(grown["rights"][places], axis=1, bitorder="little")
    last = binning.sizes[columns, None] - 1
    bits = np.where(np.arange(8 * SET_BYTES) > last, np.take_along_axis(bits, last, axis=1), bits)
    return np.packbits(bits, axis=1, bitorder="little"), places.searchsorted(ends).tolist()
