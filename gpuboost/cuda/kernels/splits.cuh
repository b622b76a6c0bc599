// A node's choice among its columns, made by a warp, as in cpu/splits.py, which explains it.

// A column's best cut. In a nominal one, `cut` is the last bin to go left, and `low` is its rank.
struct alignas(16) Candidate {
    double gain;
    short low, cut;
    int n_levels;  // that a nominal column pays a penalty for
};

INLINE RunningSums column_of(const Growth& growth, const i64* histograms, u32 slot, u32 column) {
    const int n_channels = growth.n_derivatives + 1;
    const u32 first = growth.offsets[column], n_bins = growth.offsets[column + 1] - first;
    return {histograms + (slot * growth.n_bins + first) * n_channels, int(n_bins), n_channels};
}

INLINE Rule rule_of(const Growth& growth, const Node& node) {
    const double* penalties = growth.penalties + set_of(growth, node) * growth.n_penalties;
    const int width = growth.width, n_penalties = growth.n_penalties;
    const bool is_coupled = growth.n_derivatives > 2 * width;
    return {penalties, n_penalties, width, node.lower, node.upper, is_coupled};
}

template <bool IS_PLAIN>
INLINE int direction_of(const Growth& growth, u32 column) {
    return !IS_PLAIN && growth.directions ? growth.directions[column] : 0;
}

template <bool IS_PLAIN>
INLINE bool is_nominal(const Growth& growth, u32 column) {
    return !IS_PLAIN && growth.is_nominal && growth.is_nominal[column];
}

INLINE u64 mix(u64 key, i64 salt) {
    u64 x = key + u64(salt + 1) * 0x9E3779B97F4A7C15ull;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ull;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBull;
    return x ^ (x >> 31);
}

INLINE u64 draw_for(const Node& node, u32 column) { return mix(node.key, 2 + column); }

INLINE bool is_drawn(u64 draw, i64 n_wanted, i64 n_remaining) {
    return (i64(draw >> 33) * n_remaining) >> 31 < n_wanted;
}

INLINE double bell(u64 draw) {
    return double(u32(draw & 2047) + u32(draw >> 11 & 2047) + u32(draw >> 22 & 2047)) / 1024 - 3;
}

// Every lane gets the `place` that has the warp's highest score, and the first of equal ones.
INLINE void keep_best(double& score, int& place) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        const double other_score = __shfl_xor_sync(ALL_LANES, score, distance);
        const int other_place = __shfl_xor_sync(ALL_LANES, place, distance);
        if (other_score > score || (other_score == score && other_place < place)) {
            score = other_score, place = other_place;
        }
    }
}

// The column with the best candidate, or -1. Any that was drawn beats any that was not.
template <bool IS_PLAIN>
INLINE int best_column(
    const Growth& growth, const Node& node, const Candidate* candidates, double node_penalty) {
    const double* spread = growth.spreads + 3 * set_of(growth, node);
    const double chance = spread[0] / fmax(spread[1], 1.0);
    const int n_columns = growth.n_columns;
    int n_wanted = growth.columns_per_split, best = -1;
    double best_score = -LARGEST_DOUBLE;
    bool best_is_drawn = false;
#pragma unroll 1
    for (int first = 0; first < n_columns; first += WARP) {
        const int column = first + lane_index();
        const u64 draw = draw_for(node, column);
        bool drawn = true;
        if (growth.columns_per_split < n_columns) {  // a chance depends on the draws before it
#pragma unroll 1
            for (int lane = 0; lane < min(WARP, n_columns - first); ++lane) {
                const bool taken = is_drawn(
                    __shfl_sync(ALL_LANES, draw, lane), n_wanted, n_columns - first - lane);
                n_wanted -= taken;
                if (lane == lane_index()) drawn = taken;
            }
        }
        if (column >= n_columns) continue;
        const Candidate own = candidates[column];
        const double level_penalty =
            IS_PLAIN ? 0 : growth.level_penalty * own.n_levels * chance / growth.width;
        const double score = own.gain + (growth.noise * chance * bell(draw) - level_penalty);
        if (own.gain > node_penalty + level_penalty &&
            (best < 0 || (drawn == best_is_drawn ? score > best_score : drawn))) {
            best = column, best_score = score, best_is_drawn = drawn;
        }
    }
    if (__ballot_sync(ALL_LANES, best_is_drawn) && !best_is_drawn) best_score = -LARGEST_DOUBLE;
    keep_best(best_score, best);
    return best;
}

// The first bin after `last` that holds rows, or if there is none, the very next.
INLINE int following(const RunningSums& bins, int last) {
#pragma unroll 1
    for (int first = last + 1; first < bins.n_bins; first += WARP) {
        const int bin = min(first + lane_index(), bins.n_bins - 1);
        const u32 holding =
            __ballot_sync(ALL_LANES, bins.count_through(bin) > bins.count_through(last));
        if (holding) return first + __ffs(holding) - 1;
    }
    return last + 1;
}

template <typename Sum>
INLINE void set_values(const Growth& growth, i64 id, Sum sum, const Rule& rule, double unit) {
#pragma unroll 1
    for (int v = 0; v < rule.width; ++v) {
        const double value = value_of(sum, v, rule) * unit;
        if (lane_index() == 0) growth.values[id * rule.width + v] = value;
    }
}

INLINE void make_child(
    Node& child, u32 id, const Node& parent, int side, i64 count, u32 parent_slot) {
    child.count = count;
    child.start = child.stop = side ? parent.stop : parent.start;
    child.lower = parent.lower, child.upper = parent.upper;
    child.key = mix(parent.key, side), child.tree = parent.tree;
    child.parent_slot = parent_slot, child.route.child = id, child.route.cut = 255;
}

// Splits node `id`, if that pays, into `child` and the next. Returns whether the left one is
// smaller.
template <bool IS_PLAIN>
INLINE bool split_node(
    const Growth& growth, u32 id, const i64* histograms, u32 slot, const Candidate* candidates,
    u32 child) {
    Node& node = growth.nodes[id];
    const Rule rule = rule_of(growth, node);
    const double unit = growth.units[set_of(growth, node)];
    const RunningSums any_column = column_of(growth, histograms, slot, 0);
    const auto all = [&](int channel) { return any_column.all(channel); };
    if (id < growth.n_trees) set_values(growth, id, all, rule, unit);

    const double node_penalty = penalty_of<IS_PLAIN>(all, rule);
    const int column = best_column<IS_PLAIN>(growth, node, candidates, node_penalty);
    if (column < 0) return true;
    if constexpr (!IS_PLAIN) extend_paths(growth, id, column, child);
    const Candidate best = candidates[column];
    const RunningSums bins = column_of(growth, histograms, slot, column);
    const bool is_set = is_nominal<IS_PLAIN>(growth, column);
    const LeftSet set =
        is_set ? LeftSet::up_to(growth, bins, draw_for(node, column), best.cut) : LeftSet{};
    const auto left = [&](int channel) {
        return is_set ? set.sum(bins, channel) : bins.left(best.low, best.cut, channel);
    };
    const auto right = [&](int channel) { return bins.all(channel) - left(channel); };
    set_values(growth, child, left, rule, unit);
    set_values(growth, child + 1, right, rule, unit);
    const int cut = is_set ? 255 : (best.cut + following(bins, best.cut) - 1) / 2;
    const i64 n_left = left(growth.n_derivatives), n_right = right(growth.n_derivatives);
    if (is_set) set.write(bins, n_left < n_right, node.rights);
    if (lane_index() == 0) {
        Node* children = growth.nodes + child;
        make_child(children[0], child, node, 0, n_left, slot);
        make_child(children[1], child + 1, node, 1, n_right, slot);
        if (const int direction = direction_of<IS_PLAIN>(growth, column)) {
            const double middle = (value_of(left, 0, rule) + value_of(right, 0, rule)) / 2;
            children[direction < 0].upper = children[direction > 0].lower = middle;
        }
        node.gain = best.gain - node_penalty, node.route.child = child, node.route.column = column;
        node.route.low = is_set ? 0 : bins.count_through(0) ? best.low : n_left < n_right;
        node.route.cut = cut;
    }
    return n_left < n_right;
}
