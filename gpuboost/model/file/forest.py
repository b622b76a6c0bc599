"""The trees of all terms as one table, which is written and checked in a few passes."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from gpuboost.model.arrays import HostArray
from gpuboost.model.file.archive import Json, Reader, Writer
from gpuboost.model.file.checks import require
from gpuboost.model.terms import NO_SETS, SET_BYTES, TREE_NODE, Trees

NODE_FIELDS = {
    "threshold": "float64",
    "gain": "float64",
    "cover": "int64",
    "column": "uint32",
    "child": "uint32",
    "missing_right": "uint8",
}


def write_forest(groups: Sequence[Trees], arrays: Writer) -> Json:
    def joined(parts: list[HostArray], dtype: str) -> Json:
        return arrays.array(np.concatenate(parts, axis=None) if parts else [], dtype)

    sizes = [(len(trees.roots), *trees.slopes.shape) for trees in groups]
    has_set = [trees.nodes["has_set"] for trees in groups]
    return {
        "sizes": arrays.array(np.reshape(sizes, (-1, 4)), "uint32"),
        **{
            field: joined([trees.nodes[field] for trees in groups], dtype)
            for field, dtype in NODE_FIELDS.items()
        },
        "values": joined([trees.values for trees in groups], "float64"),
        "slopes": joined([trees.slopes for trees in groups], "float64"),
        "roots": joined([trees.roots for trees in groups], "uint32"),
        "outputs": joined([trees.outputs for trees in groups], "uint32"),
        "slope_columns": joined([trees.slope_columns for trees in groups], "uint32"),
        "set_nodes": arrays.array(np.flatnonzero(np.concatenate([[], *has_set])), "int64"),
        "sets": joined([trees.sets for trees in groups], "uint8"),
    }


def read_forest(record: Json, arrays: Reader, n_outputs: int) -> Iterator[tuple[Trees, int]]:
    """Each group of trees, and how many columns the table that it reads must have."""
    sizes = arrays.array(record["sizes"], "uint32", None, 4).astype(np.int64)
    n_trees, n_nodes, widths, n_slopes = sizes.T
    require(((widths > 0) & (widths <= n_outputs)).all(), "a leaf has more values than the model")
    require((n_slopes <= n_slopes * n_trees).all(), "slopes belong to no tree")

    def column(name: str, dtype: str, *factors: HostArray) -> HostArray:
        size = np.prod(factors, axis=0, dtype=float).sum()  # integers could wrap round
        return arrays.array(record[name], dtype, int(size))

    fields = {field: column(field, dtype, n_nodes) for field, dtype in NODE_FIELDS.items()}
    values = column("values", "float64", n_nodes, widths)
    slopes = column("slopes", "float64", n_nodes, widths, n_slopes)
    roots, outputs = column("roots", "uint32", n_trees), column("outputs", "uint32", n_trees)
    slope_columns = column("slope_columns", "uint32", n_trees, n_slopes)

    _check_links(fields["child"], roots, n_nodes, n_trees)
    require(not np.isnan(fields["threshold"]).any(), "a threshold is NaN")
    require((fields["missing_right"] <= 1).all(), "a missing value goes neither left nor right")
    require((outputs + widths.repeat(n_trees) <= n_outputs).all(), "a tree adds to no score")
    reach = np.maximum(_tops(fields["column"], n_nodes), _tops(slope_columns, n_trees * n_slopes))

    nodes = np.zeros(len(fields["child"]), TREE_NODE)
    for field, content in fields.items():
        nodes[field] = content
    sets = _read_sets(record, arrays, nodes) if arrays.format > 1 else NO_SETS
    n_sets = np.diff(np.flatnonzero(nodes["has_set"]).searchsorted(n_nodes.cumsum()), prepend=0)
    groups = map(
        Trees,
        _cut(nodes, n_nodes),
        _cut(values, n_nodes, widths),
        _cut(roots, n_trees),
        _cut(outputs, n_trees),
        _cut(slopes, n_nodes, widths, n_slopes),
        _cut(slope_columns, n_trees, n_slopes),
        _cut(sets.ravel(), n_sets, np.full_like(n_sets, SET_BYTES)),
    )
    return zip(groups, reach.tolist(), strict=True)


def _read_sets(record: Json, arrays: Reader, nodes: HostArray) -> HostArray:
    """Also marks the `nodes` that have them."""
    places = arrays.array(record["set_nodes"], "int64", None)
    require((np.diff(places, prepend=-1, append=len(nodes)) > 0).all(), "a set belongs to no node")
    require(np.isfinite(nodes["threshold"][places]).all(), "a set has no first level")
    nodes["has_set"][places] = True
    return arrays.array(record["sets"], "uint8", len(places) * SET_BYTES)


def _check_links(
    children: HostArray, roots: HostArray, n_nodes: HostArray, n_trees: HostArray
) -> None:
    """Links that lead forward, within the group, and to each node once, can only make trees."""
    ends = n_nodes.cumsum()
    starts, own = ends - n_nodes, np.arange(len(children))
    require((roots < n_nodes.repeat(n_trees)).all(), "a root lies outside its trees")
    lefts = children + starts.repeat(n_nodes)
    is_split = lefts != own
    is_sound = (lefts > own) & (lefts + 1 < ends.repeat(n_nodes))
    require(is_sound[is_split].all(), "a child lies before its parent, or outside its trees")
    reached = np.concatenate([roots + starts.repeat(n_trees), lefts[is_split], lefts[is_split] + 1])
    require((np.bincount(reached, minlength=len(own)) == 1).all(), "nodes do not make up trees")


def _tops(indices: HostArray, counts: HostArray) -> HostArray:
    """One more than the highest index of each group."""
    tops = np.zeros(len(counts), np.int64)
    np.maximum.at(tops, np.arange(len(counts)).repeat(counts), indices.astype(np.int64) + 1)
    return tops


def _cut(flat: HostArray, *lengths: HostArray) -> Iterator[Any]:
    """Each group's part, in its shape."""
    shapes = np.column_stack(lengths)
    bounds = pairwise([0, *shapes.prod(axis=1).cumsum().tolist()])
    for (start, stop), shape in zip(bounds, shapes.tolist(), strict=True):
        yield flat[start:stop].reshape(shape)
