// From depth-wise trees to the best-first trees within them, as in cpu/pruning.py.

// A tree's leaves so far, with that whose split gains most on top.
struct LeafHeap {
    const Node* nodes;
    u32* ids;

    INLINE bool comes_first(u32 one, u32 other) const {
        const Node &a = nodes[one], &b = nodes[other];
        return a.gain > b.gain || (a.gain == b.gain && a.key < b.key);
    }

    INLINE void push(u32 place, u32 id) const {
        for (; place && comes_first(id, ids[(place - 1) / 2]); place = (place - 1) / 2)
            ids[place] = ids[(place - 1) / 2];
        ids[place] = id;
    }

    INLINE void drop_top(u32 size) const {
        u32 place = 0;
        for (u32 below = 1; below < size; place = below, below = 2 * below + 1) {
            below += below + 1 < size && comes_first(ids[below + 1], ids[below]);
            ids[place] = ids[below];
        }
        if (size) push(place, ids[size]);
    }
};

// One block. A thread for each tree marks the splits that stay, and then all undo the others.
extern "C" __global__ void prune_trees(
    Growth growth, i64 n_nodes, u32* heaps, i64 most_leaves, double min_gain) {
    Node* nodes = growth.nodes;
    for (i64 tree = threadIdx.x; tree < growth.n_trees; tree += blockDim.x) {
        const LeafHeap heap{nodes, heaps + tree * most_leaves};
        const double least = min_gain / growth.units[growth.n_sets + set_of(growth, nodes[tree])];
        heap.ids[0] = u32(tree);
        for (u32 n_leaves = 1; n_leaves < most_leaves; ++n_leaves) {
            Node& node = nodes[heap.ids[0]];
            if (!(node.gain > least)) break;
            heap.drop_top(n_leaves - 1);
            node.gain = -node.gain;
            heap.push(n_leaves - 1, node.route.child);
            heap.push(n_leaves, node.route.child + 1);
        }
    }
    __syncthreads();
    for (i64 id = threadIdx.x; id < n_nodes; id += blockDim.x) {
        Node& node = nodes[id];
        if (node.gain > 0) {
            nodes[node.route.child].count = nodes[node.route.child + 1].count = 0;
            node.gain = 0, node.route = {u32(id), 0, 0, 255, 0};
            for (int word = 0; word < SET_WORDS; ++word) node.rights[word] = 0;
        }
        node.gain = fabs(node.gain);
    }
}
