// A level's splits. A block takes one column of a pair of siblings, with a thread for each bin.

// `Level` in backend/trees.py, and what `Backend.split` is given with it.
struct Level {
    const u32* ids;
    u32 n_built;
    i64* histograms;
    const i64* parent_histograms;  // null if all histograms were built
    Candidate* candidates;
    u32 first_child;
    u32* children;

    INLINE int n_sides() const { return parent_histograms ? 2 : 1; }
    INLINE u32 slot_of(u32 pair, int side) const { return side * n_built + pair; }
    INLINE u32 child_of(u32 slot) const { return first_child + 2 * slot; }

    INLINE void list_children(u32 slot, bool left_is_smaller) const {
        children[slot] = child_of(slot) + !left_is_smaller;
        children[n_sides() * n_built + slot] = child_of(slot) + left_is_smaller;
    }
};

// Turns the built sibling's bins into running sums. Those of the other then follow by subtraction.
INLINE void accumulate(
    const Growth& growth, const Level& level, u32 pair, u32 column, int n_warps) {
    __shared__ i64 room[BLOCK_THREADS / WARP];
    const int n_channels = growth.n_derivatives + 1;
    const u32 bin = growth.offsets[column] + threadIdx.x;
    const auto bin_at = [&](i64 slot) { return (slot * growth.n_bins + bin) * n_channels; };
    const bool has_bin = bin < growth.offsets[column + 1],
               subtracts = has_bin && level.n_sides() == 2;
    i64 *built = level.histograms + bin_at(pair),
        *other = level.histograms + bin_at(level.slot_of(pair, 1));
    const i64* parent = level.parent_histograms;
    if (subtracts) parent += bin_at(growth.nodes[level.ids[pair]].parent_slot);
#pragma unroll 1
    for (int channel = 0; channel < n_channels; ++channel) {
        const i64 of_parent = subtracts ? parent[channel] : 0;
        const i64 through = block_scan(has_bin ? built[channel] : 0, room, n_warps).through;
        if (has_bin) built[channel] = through;
        if (subtracts) other[channel] = of_parent - through;
    }
    __syncthreads();
}

// The warp's best cut, with the missing values on either side, or in the order of `keys` if those
// are given. The first of equal ones wins.
template <bool IS_PLAIN>
INLINE Candidate best_cut(
    const Growth& growth, const Node& node, const RunningSums& bins, int direction,
    const double* keys, i64 min_rows) {
    const Rule rule = rule_of(growth, node);
    const int cut = threadIdx.x;
    int n_ways = cut >= bins.n_bins ? 0 : bins.count_through(0) ? 2 : 1, rank = 0, n_levels = 0;
    if (keys) {
        n_ways = bins.count_in(cut) > 0;
#pragma unroll 1
        for (int bin = 0; bin < bins.n_bins; ++bin) {
            rank += comes_after(keys[cut], cut, keys[bin], bin);
            n_levels += bins.count_in(bin) >= FEWEST_LEVEL_ROWS;
        }
        n_levels = max(n_levels - 1, 1);
    }
    double best = 0;
    int place = 0;
#pragma unroll 1
    for (int low = 0; low < n_ways; ++low) {
        const auto left = [&](int channel) {
            return keys ? sum_in_order(bins, keys, cut, channel) : bins.left(low, cut, channel);
        };
        const auto right = [&](int channel) { return bins.all(channel) - left(channel); };
        const int count = growth.n_derivatives;
        if (min(left(count), right(count)) < min_rows) continue;
        const double gain = gain_of<IS_PLAIN>(left, right, rule, direction);
        if (gain > best) best = gain, place = 256 * (low + rank) + cut;
    }
    keep_best(best, place);
    return {best, short(place / 256), short(place % 256), n_levels};
}

INLINE bool beats(const Candidate& later, const Candidate& earlier) {
    return later.gain > earlier.gain || (later.gain == earlier.gain && later.low < earlier.low);
}

// The pair's last block to finish chooses among all its columns, with a warp for each sibling.
template <bool IS_PLAIN>
INLINE void search(const Growth& growth, const Level& level) {
    __shared__ Candidate of_warps[2][BLOCK_THREADS / WARP];
    const u32 n_columns = growth.n_columns, pair = blockIdx.x / n_columns,
              column = blockIdx.x % n_columns;
    const auto node_of = [&](int side) -> Node& {
        return growth.nodes[level.ids[level.slot_of(pair, side)]];
    };
    const auto is_too_small = [&](int side) { return node_of(side).count < 2 * growth.min_rows; };
    // The second sibling is the larger. A root goes on whatever its size, to get its value.
    const int n_sides = level.n_sides();
    const bool is_root = level.ids[pair] < growth.n_trees;
    const int first_side = is_root ? 0 : is_too_small(0) + (n_sides == 2 && is_too_small(1));
    if (column == 0 && threadIdx.x < first_side)
        level.list_children(level.slot_of(pair, threadIdx.x), true);
    const int n_bins = growth.offsets[column + 1] - growth.offsets[column];
    const int n_warps = max((n_bins + WARP - 1) / WARP, n_sides);
    if (first_side == n_sides || warp_index() >= n_warps) return;

    accumulate(growth, level, pair, column, n_warps);
#pragma unroll
    for (int side = 0; side < 2; ++side) {
        if (side < first_side || side >= n_sides) continue;
        const RunningSums bins =
            column_of(growth, level.histograms, level.slot_of(pair, side), column);
        const int direction = direction_of<IS_PLAIN>(growth, column);
        const Node& node = node_of(side);
        const double* keys = nullptr;
        i64 min_rows = growth.min_rows;
        if constexpr (!IS_PLAIN) {
            __shared__ double keys_of_sides[2][BLOCK_THREADS];
            if (is_nominal<IS_PLAIN>(growth, column)) {
                keys = keys_of_sides[side];
                keys_of_sides[side][threadIdx.x] =
                    level_key(growth, bins, draw_for(node, column), threadIdx.x);
                __syncthreads();
            }
            const i64 count = bins.all(growth.n_derivatives);
            if (is_root) min_rows = max(min_rows, i64(growth.root_share * count));
        }
        const Candidate best = best_cut<IS_PLAIN>(growth, node, bins, direction, keys, min_rows);
        if (lane_index() == 0) of_warps[side][warp_index()] = best;
    }
    __syncthreads();
    if (const int side = threadIdx.x; first_side <= side && side < n_sides) {
        Candidate best = of_warps[side][0];
#pragma unroll 1
        for (int warp = 1; warp < n_warps; ++warp) {
            if (beats(of_warps[side][warp], best)) best = of_warps[side][warp];
        }
        if constexpr (!IS_PLAIN) {
            if (!may_split(growth, level.ids[level.slot_of(pair, side)], column)) best.gain = 0;
        }
        level.candidates[i64(level.slot_of(pair, side)) * n_columns + column] = best;
    }

    if (!arrives_last(&node_of(0).route.arrivals, n_columns)) return;
    if (const int side = warp_index(); first_side <= side && side < n_sides) {
        const u32 slot = level.slot_of(pair, side);
        const Candidate* own = level.candidates + i64(slot) * n_columns;
        const bool left_is_smaller = split_node<IS_PLAIN>(
            growth, level.ids[slot], level.histograms, slot, own, level.child_of(slot));
        if (lane_index() == 0) level.list_children(slot, left_is_smaller);
    }
}

// Two kernels, so that a plain search does not pay for the other's registers.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 4) search_splits(
    Growth growth, const u32* ids, i64 n_built, i64* histograms, const i64* parent_histograms,
    Candidate* candidates, i64 first_child, u32* children) {
    search<true>(
        growth,
        {ids, u32(n_built), histograms, parent_histograms, candidates, u32(first_child), children});
}

extern "C" __global__ void search_any_splits(
    Growth growth, const u32* ids, i64 n_built, i64* histograms, const i64* parent_histograms,
    Candidate* candidates, i64 first_child, u32* children) {
    search<false>(
        growth,
        {ids, u32(n_built), histograms, parent_histograms, candidates, u32(first_child), children});
}
