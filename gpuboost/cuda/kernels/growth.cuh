// A batch of trees as it grows. backend/trees.py explains the fields of these records.

// The fields of a node that send a row on, which one instruction reads.
struct alignas(16) Route {
    u32 child, column;
    u8 low, cut;
    u32 arrivals;
};

// `NODE`.
struct Node {
    double gain, lower, upper;
    i64 count, start, stop;
    u64 key;
    u32 tree, parent_slot;
    Route route;
    u32 rights[SET_WORDS];
};
static_assert(sizeof(Node) == 112, "must match NODE");

// `Growth`, with its bins and its rule.
struct Growth {
    const u8* by_row;
    const u8* by_column;
    const u32* offsets;
    const i8* directions;  // null if no column has one
    const u8* is_nominal;  // null if no column is
    const u32* marks;  // null with no interaction constraints, and so are the `paths`
    i64* derivatives;
    double* penalties;
    double* spreads;
    double* units;
    u32* rows;
    Node* nodes;
    double* values;
    u32* paths;
    i64 n_rows, row_bytes, n_columns, n_bins;
    i64 n_sets, n_training, n_derivatives, width, n_penalties, n_trees, n_drawn;
    i64 min_rows, columns_per_split, n_mark_words, most_marks;
    double noise, level_penalty, root_share;
};

INLINE u32* rows_at(const Growth& growth, i64 depth) {
    return growth.rows + depth % 2 * growth.n_trees * growth.n_drawn;
}

INLINE u32 set_of(const Growth& growth, const Node& node) { return node.tree % u32(growth.n_sets); }

// Of a node that is split.
INLINE bool has_set(const Route& route) {
    return route.cut - route.low == 255;
}

INLINE bool is_past_cut(const Route& route, u8 code) {
    return (code < route.low) | (code > route.cut);
}

// `CodeColumns`.
struct CodeColumns {
    const u8* first;
    const u8* second;
    const u8* third;
    const u32* places;
    i64 n_first, n_second, n_places, n_rows;
};

// One row of those.
struct CodeRow {
    const CodeColumns& columns;
    i64 row;

    INLINE u8 operator[](i64 column) const {
        const i64 place = columns.places[column], later = place - columns.n_first;
        if (later < 0) return columns.first[place * columns.n_rows + row];
        if (later < columns.n_second) return columns.second[later * columns.n_rows + row];
        return columns.third[(later - columns.n_second) * columns.n_rows + row];
    }
};

template <typename Codes>
INLINE bool goes_right(const Node& node, const Route& route, const Codes& codes) {
    const u8 code = codes[route.column];
    return has_set(route) ? is_in_set(node.rights, code) : is_past_cut(route, code);
}

template <typename Codes>
INLINE u32 leaf_of(const Node* nodes, u32 root, const Codes& codes) {
    for (u32 at = root;;) {
        const Route route = nodes[at].route;
        if (route.child == at) return at;
        at = route.child + goes_right(nodes[at], route, codes);
    }
}

// How a level's rows are dealt out to blocks.
struct Deal {
    i64 share, n_shares;
    i64 least_rows;  // fewer are not worth a share of their own
    i64 node_rows;  // what it costs to take up a node, in rows
};

// Calls `work(slot, begin, end)` for the rows of each slot that fall to this block, of the
// `n_rows(slot)` that it has. The host does not know the nodes' sizes, so each block adds them up.
template <typename Count, typename Work>
INLINE void for_share(int n_slots, const Deal& deal, i64* room, Count n_rows, Work work) {
    const auto cost = [&](int slot) {
        const i64 count = n_rows(slot);
        return count ? deal.node_rows + count : 0;
    };
    const int each = (n_slots + blockDim.x - 1) / blockDim.x, first = threadIdx.x * each;
    i64 own = 0;
#pragma unroll 2
    for (int slot = first; slot < min(first + each, n_slots); ++slot) own += cost(slot);
    const Scan costs = block_scan(own, room, warp_count());

    const i64 size = max(ceil_div(costs.total, deal.n_shares), deal.least_rows);
    const i64 begin = deal.share * size;
    if (begin >= costs.total) return;
    int slot = first;
    i64 skipped = begin - (costs.through - own);  // of the slot's cost, which earlier shares took
    if (0 <= skipped && skipped < own) {
        while (skipped >= cost(slot)) skipped -= cost(slot++);
        room[0] = slot, room[1] = skipped;
    }
    __syncthreads();
    slot = room[0], skipped = room[1];
    __syncthreads();
    for (i64 left = min(size, costs.total - begin); left > 0; ++slot, skipped = 0) {
        const i64 taken = min(cost(slot) - skipped, left), end = skipped + taken - deal.node_rows;
        left -= taken;
        if (end > 0) work(slot, u32(max(skipped - deal.node_rows, 0LL)), u32(end));
    }
}

// The next launch adds to histograms, so this one spares it a launch that would clear them.
INLINE void clear(i64* cells, i64 n_cells, i64 thread, i64 n_threads) {
    for (i64 i = thread; i < n_cells; i += n_threads) cells[i] = 0;
}
