"""From depth-wise trees to the best-first trees within them, as in cuda/kernels/pruning.cu."""

from gpuboost.cpu.compiling import kernel, lean_helper
from gpuboost.model.arrays import HostArray


@lean_helper
def comes_first(nodes: HostArray, one: int, other: int) -> bool:
    """Keys break ties, since the records' order depends on the device and on its threads."""
    a, b = nodes[one], nodes[other]
    return bool(a["gain"] > b["gain"] or (a["gain"] == b["gain"] and a["key"] < b["key"]))


@lean_helper
def push(nodes: HostArray, heap: HostArray, place: int, node_id: int) -> None:
    """Into a free `place` that has nothing below it."""
    while place and comes_first(nodes, node_id, heap[(place - 1) // 2]):
        heap[place], place = heap[(place - 1) // 2], (place - 1) // 2
    heap[place] = node_id


@lean_helper
def drop_top(nodes: HostArray, heap: HostArray, size: int) -> None:
    """`size` is that which is left."""
    place, below = 0, 1
    while below < size:
        below += below + 1 < size and comes_first(nodes, heap[below + 1], heap[below])
        heap[place], place, below = heap[below], below, 2 * below + 1
    if size:
        push(nodes, heap, place, heap[size])


@lean_helper
def mark_best(nodes: HostArray, root: int, heap: HostArray, unit: float, min_gain: float) -> None:
    """Negate the gains of the splits that stay. The heap has an entry for each leaf allowed."""
    heap[0] = root
    for n_leaves in range(1, len(heap)):
        node = nodes[heap[0]]
        if not node["gain"] > min_gain / unit:
            return
        drop_top(nodes, heap, n_leaves - 1)
        node["gain"] = -node["gain"]
        for side in range(2):
            push(nodes, heap, n_leaves - 1 + side, node["child"] + side)


@kernel
def prune(
    nodes: HostArray, n_trees: int, heap: HostArray, gain_units: HostArray, min_gain: float
) -> None:
    for tree in range(n_trees):
        mark_best(nodes, tree, heap, gain_units[tree % len(gain_units)], min_gain)
    for node_id in range(len(nodes)):
        node = nodes[node_id]
        if node["gain"] > 0:
            nodes[node["child"]]["count"] = nodes[node["child"] + 1]["count"] = 0
            node["gain"], node["child"], node["column"] = 0, node_id, 0
            node["low"], node["cut"] = 0, 255
            for i in range(len(node["rights"])):
                node["rights"][i] = 0
        node["gain"] = abs(node["gain"])
