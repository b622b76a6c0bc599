// Each node's choice among its columns, as in cpu/splits.py, which explains it.

__device__ __forceinline__ u64 mix(u64 key, i64 salt) {
    u64 x = key + u64(salt + 1) * 0x9E3779B97F4A7C15ull;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ull;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBull;
    return x ^ (x >> 31);
}

__device__ __forceinline__ bool is_drawn(u64 draw, i64 n_wanted, i64 n_remaining) {
    return (i64(draw >> 33) * n_remaining) >> 31 < n_wanted;
}

__device__ __forceinline__ double bell(u64 draw) {
    return double((draw & 2047) + (draw >> 11 & 2047) + (draw >> 22 & 2047)) / 1024 - 3;
}

// The whole warp must call this, and the next two.
__device__ __forceinline__ double toll(const BinRange& all, const Rule& rule) {
    if (all.n_channels > 2 * rule.width + 1) {
        CoupledSums totals{};
        totals.zip(totals, rule.width, [&](int channel, i64& own, i64&) { own = all.sums(channel).total; });
        return totals.strength(rule.width, rule.penalties) * (1 + COUPLED_ROUNDING);
    }
    double total = 0;
    for (int v = 0; v < rule.width; ++v) {
        const int w = v % rule.n_penalties;
        const double g = double(all.sums(v).total), penalty = rule.penalties[w];
        const double h = double(all.sums(rule.width + w).total) + penalty;
        const double excess =
            strength(g, h, rule.lower, rule.upper) - strength(g, h + penalty, rule.lower, rule.upper);
        total += excess + ROUNDING * (g * g / h);
    }
    return total;
}

// The values of the rows that are in `all` but not in `others`.
__device__ __forceinline__ void set_values(
    double* values, const BinRange& all, const BinRange& others, const Rule& rule) {
    for (int v = 0; v < rule.width; ++v) {
        const int w = v % rule.n_penalties;
        const i64 g = all.sums(v).total - others.sums(v).total;
        const i64 h = all.sums(rule.width + w).total - others.sums(rule.width + w).total;
        if (lane_index() == 0) {
            values[v] = leaf_value(double(g), double(h) + rule.penalties[w], rule.lower, rule.upper);
        }
    }
}

// The first bin after `last` that holds rows, or if there is none, the very next.
__device__ __forceinline__ int following(const BinRange& all, int last) {
    constexpr int NONE = 256;
    int found = NONE;
    for (int i = LANE_BINS - 1; i >= 0; --i) {
        const int b = lane_index() * LANE_BINS + i;
        if (b > last && all.owned(i, all.n_channels - 1) > 0) found = b;
    }
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        found = min(found, __shfl_xor_sync(ALL_LANES, found, distance));
    }
    return found == NONE ? last + 1 : found;
}

// The column with the best candidate, or -1. Any that was drawn beats any that was not.
__device__ __forceinline__ i64 best_column(
    const Candidate* candidates, i64 n_columns, i64 n_wanted, u64 key, double toll, double noise) {
    i64 best = -1;
    double best_score = 0;
    bool best_is_drawn = false;
    for (i64 column = 0; column < n_columns; ++column) {
        const u64 draw = mix(key, 2 + column);
        const bool drawn = is_drawn(draw, n_wanted, n_columns - column);
        n_wanted -= drawn;
        const double gain = candidates[column].gain, score = gain + noise * bell(draw);
        if (gain > toll && (best < 0 || (drawn == best_is_drawn ? score > best_score : drawn))) {
            best = column, best_score = score, best_is_drawn = drawn;
        }
    }
    return best;
}

__device__ __forceinline__ void make_child(
    Node& child, u32 id, const Node& parent, int side, i64 count, u32 parent_slot) {
    child.count = count;
    child.start = child.stop = side ? parent.stop : parent.start;
    child.lower = parent.lower, child.upper = parent.upper;
    child.key = mix(parent.key, side), child.tree = parent.tree;
    child.parent_slot = parent_slot, child.child = id, child.cut = 255;
}

// A warp for each slot. All lanes help with the sums, and lane 0 writes.
extern "C" __global__ void choose_splits(
    const i64* histograms, const u32* offsets, i64 n_columns, int n_channels, int width,
    const double* penalties, int n_penalties, i64 n_sets, const double* noises,
    const Candidate* candidates, Node* nodes, double* values, const u32* ids, i64 n_slots,
    int are_roots, const i8* directions, i64 min_rows, i64 columns_per_split, i64 first_child,
    u32* children) {
    const bool writes = lane_index() == 0;
    for (i64 slot = thread_index() / WARP; slot < n_slots; slot += thread_count() / WARP) {
        const i64 id = ids[slot], child = first_child + 2 * slot;
        Node& node = nodes[id];
        if (writes) children[slot] = u32(child), children[n_slots + slot] = u32(child + 1);
        if (!are_roots && node.count < 2 * min_rows) continue;

        const i64 set = node.tree % n_sets;
        const Rule rule{penalties + set * n_penalties, n_penalties, width, 0, node.lower, node.upper};
        const i64* histogram = histograms + slot * offsets[n_columns] * n_channels;
        const BinRange first_column{histogram, 0, int(offsets[1]), n_channels};
        const BinRange none{histogram, 0, 0, n_channels};
        if (are_roots) set_values(values + id * width, first_column, none, rule);

        const Candidate* own = candidates + slot * n_columns;
        const double node_toll = toll(first_column, rule);
        const i64 column =
            best_column(own, n_columns, columns_per_split, node.key, node_toll, noises[set]);
        if (column < 0) continue;
        const Candidate best = own[column];
        const i64* bins = histogram + i64(offsets[column]) * n_channels;
        const BinRange all{bins, 0, int(offsets[column + 1] - offsets[column]), n_channels};
        const BinRange left{bins, best.low, best.cut + 1, n_channels};
        set_values(values + child * width, left, none, rule);
        set_values(values + (child + 1) * width, all, left, rule);
        const int cut = (best.cut + following(all, best.cut) - 1) / 2;
        const i64 n_left = left.sums(n_channels - 1).total, n_right = node.count - n_left;
        if (!writes) continue;

        make_child(nodes[child], u32(child), node, 0, n_left, u32(slot));
        make_child(nodes[child + 1], u32(child + 1), node, 1, n_right, u32(slot));
        if (const int direction = directions[column]) {
            const double middle = (values[child * width] + values[(child + 1) * width]) / 2;
            nodes[child + (direction < 0)].upper = nodes[child + (direction > 0)].lower = middle;
        }
        const bool right_is_larger = n_left < n_right, has_missing = bins[n_channels - 1] > 0;
        if (!right_is_larger) children[slot] = u32(child + 1), children[n_slots + slot] = u32(child);
        node.gain = best.gain - node_toll, node.child = u32(child), node.column = u32(column);
        node.low = u8(has_missing ? best.low : right_is_larger), node.cut = u8(cut);
    }
}
