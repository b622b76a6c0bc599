"""Trees as ONNX's TreeEnsemble, which compares and adds in doubles."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from gpuboost.export.graph import CELLS_PER_PASS, Graph, Ints, Value
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import TREE_NODE, Trees

BRANCH_LEQ, BRANCH_MEMBER = 0, 6

# onnxruntime walks trees a quarter faster if every gap fails its test. From so many trees on, that
# pays for a negated copy of the columns.
MIRRORED_TREES = 80


class Matrix(NamedTuple):
    """Doubles of shape (rows, width)."""

    value: Value
    width: int
    n_levels: Mapping[int, int]  # of each column that holds codes, and so is split on sets


def tree_scores(graph: Graph, trees: Trees, matrix: Matrix, n_scores: int) -> Iterator[Value]:
    """Parts of shape (rows, scores)."""
    _, width, n_slopes = trees.slopes.shape
    if (width, n_slopes) == (1, 0):
        targets = trees.outputs[_tree_of_node(trees)]
        yield _ensemble(graph, trees, matrix, trees.values[:, 0], targets, n_scores)
        return
    size = max(1, CELLS_PER_PASS // (width * max(1, n_slopes)))
    for output in np.unique(trees.outputs).tolist():
        own = trees.weighted((trees.outputs == output).astype(float))
        passes = np.arange(len(own.roots)) // size
        parts = [
            _looked_up(graph, own.weighted((passes == each).astype(float)), matrix)
            for each in range(passes[-1] + 1)
        ]
        scores, pads = graph.add(parts), [0, output, 0, n_scores - output - width]
        yield graph.op("Pad", scores, pads) if any(pads) else scores


def constant_trees(scores: HostArray) -> Trees:
    """A lone leaf for each score."""
    places, nodes = np.arange(len(scores), dtype=np.uint32), np.zeros(len(scores), TREE_NODE)
    nodes["child"] = places
    return Trees.flat(nodes, scores[:, None], places, places)


def step_function(graph: Graph, x: Value, ends: HostArray, values: HostArray) -> Value:
    """`values[ends.searchsorted(x)]` for a column x, by a balanced tree."""
    nodes, runs = np.zeros(2 * len(values) - 1, TREE_NODE), [(0, len(ends))]
    for place in range(len(nodes)):
        first, last = runs[place]
        nodes["child"][place] = place if first == last else len(runs)
        if first < last:
            middle = (first + last) // 2
            nodes["threshold"][place] = ends[middle]
            runs += (first, middle), (middle + 1, last)
    zero = np.zeros(1, np.uint32)
    tree = Trees.flat(nodes, values[[first for first, _ in runs], None], zero, zero)
    return next(tree_scores(graph, tree, Matrix(x, 1, {}), 1))


def _looked_up(graph: Graph, trees: Trees, matrix: Matrix) -> Value:
    """An ONNX leaf holds one number. So each tree gives its leaf's row in a table."""
    is_leaf = _is_leaf(trees)
    rows, n_trees = is_leaf.cumsum() - 1.0, len(trees.roots)
    found = _ensemble(graph, trees, matrix, rows, _tree_of_node(trees), n_trees)
    leaves = graph.cast(found, np.int64)
    values = graph.op("Gather", trees.values[is_leaf], leaves)  # (rows, trees, width)
    scores = graph.op("ReduceSum", values, [1], keepdims=0)
    if not trees.slopes.size:
        return scores
    slopes = graph.op("Gather", trees.slopes[is_leaf].mT, leaves)  # (rows, trees, M, width)
    products = graph.op("Mul", slopes, graph.take(matrix.value, trees.slope_columns[:, :, None]))
    return graph.op("Add", scores, graph.op("ReduceSum", products, [1, 2], keepdims=0))


def _ensemble(
    graph: Graph,
    trees: Trees,
    matrix: Matrix,
    weights: HostArray,
    targets: HostArray,
    n_targets: int,
) -> Value:
    """A row's leaf in each tree adds its weight to its target. Both are given for each node."""
    (nodes, sources), roots = _with_split_roots(trees), trees.roots
    is_leaf = nodes["child"] == np.arange(len(nodes))
    splits, leaves = nodes[~is_leaf], np.flatnonzero(is_leaf)

    # Splits and leaves are numbered apart, and onnxruntime has taken a root whose two children
    # have one number for a leaf. Last in line, such a leaf has a number that no split has.
    twins = nodes["child"][roots, None] + np.arange(2)
    beside_splits = twins[is_leaf[twins] & ~is_leaf[twins[:, ::-1]]]
    leaves = np.append(np.setdiff1d(leaves, beside_splits, assume_unique=True), beside_splits)
    numbers = (~is_leaf).cumsum() - 1
    numbers[leaves] = np.arange(len(leaves))

    has_set, is_true_right = splits["has_set"], np.zeros(len(splits), bool)
    gaps_go_right, sets, source = splits["missing_right"] > 0, {}, matrix.value
    if has_set.any():
        members, is_true_right[has_set] = _members(splits[has_set], trees.sets, matrix.n_levels)
        gaps_go_right[has_set], sets = trees.sets[:, 0] & 1, {"membership_values": members}
    elif len(roots) >= MIRRORED_TREES and not gaps_go_right.all():
        is_true_right = ~gaps_go_right
        source, splits = _mirrored(graph, matrix, splits, is_true_right)
    if_true, if_false = splits["child"] + is_true_right, splits["child"] + ~is_true_right
    return graph.op(
        "TreeEnsemble",
        source,
        n_targets=n_targets,
        tree_roots=Ints(numbers[roots]),
        nodes_modes=np.where(has_set, BRANCH_MEMBER, BRANCH_LEQ).astype(np.uint8),
        nodes_featureids=Ints(splits["column"]),
        nodes_splits=splits["threshold"],
        nodes_missing_value_tracks_true=Ints(gaps_go_right == is_true_right),
        nodes_truenodeids=Ints(numbers[if_true]),
        nodes_trueleafs=Ints(is_leaf[if_true]),
        nodes_falsenodeids=Ints(numbers[if_false]),
        nodes_falseleafs=Ints(is_leaf[if_false]),
        leaf_targetids=Ints(targets[sources[leaves]]),
        leaf_weights=weights[sources[leaves]],
        **sets,
    )


def _mirrored(
    graph: Graph, matrix: Matrix, splits: HostArray, wanted: HostArray
) -> tuple[Value, HostArray]:
    """The `wanted` splits ask whether x > t, as −x ≤ the next double below −t."""
    splits, cuts = splits.copy(), splits["threshold"][wanted]
    with np.errstate(over="ignore"):
        below = np.nextafter(-cuts, -np.inf)
    splits["threshold"][wanted] = np.where(cuts < np.inf, below, np.nan)  # nothing is above ∞
    splits["column"][wanted] += matrix.width
    return graph.join([matrix.value, graph.op("Neg", matrix.value)]), splits


def _with_split_roots(trees: Trees) -> tuple[HostArray, HostArray]:
    """Nodes in which a lone leaf splits into two copies, and each node's original."""
    lone, n_nodes = trees.roots[_is_leaf(trees)[trees.roots]], len(trees.nodes)
    sources = np.append(np.arange(n_nodes), lone.repeat(2))
    nodes = trees.nodes[sources]
    nodes[lone] = np.zeros(1, TREE_NODE)
    nodes["child"][lone] = np.arange(n_nodes, len(nodes), 2)
    nodes["child"][n_nodes:] = np.arange(n_nodes, len(nodes))
    return nodes, sources


def _members(
    splits: HostArray, sets: HostArray, n_levels: Mapping[int, int]
) -> tuple[HostArray, list[bool]]:
    """The codes on each split's smaller side, each run ended by NaN, and if that is the right."""
    runs, sides = [], []
    for column, threshold, bits in zip(splits["column"], splits["threshold"], sets, strict=True):
        bins = 1 + np.ceil(np.arange(n_levels[column]) - threshold).clip(0, 254).astype(np.intp)
        goes_right = np.unpackbits(bits, bitorder="little")[bins]
        is_right = bool(goes_right.mean() < 0.5)
        codes = np.flatnonzero(goes_right == is_right)
        runs += [codes if len(codes) else [len(bins)], [np.nan]]  # a set cannot be empty
        sides.append(is_right)
    return np.concatenate(runs), sides


def _is_leaf(trees: Trees) -> HostArray:
    is_leaf: HostArray = trees.nodes["child"] == np.arange(len(trees.nodes))
    return is_leaf


def _tree_of_node(trees: Trees) -> HostArray:
    owners, level = np.zeros(len(trees.nodes), np.int64), trees.roots
    owners[level], children = np.arange(len(level)), trees.nodes["child"]
    while len(parents := level[children[level] != level]):
        level = np.concatenate([children[parents], children[parents] + 1])
        owners[level] = np.tile(owners[parents], 2)
    return owners
