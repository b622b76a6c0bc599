// The split search. It does the arithmetic of cpu/splits.py, which explains it, in the same order.

constexpr int LANE_BINS = 256 / WARP;

// The best split of one node by one column. `CANDIDATE_BYTES` in backend.py is its size.
struct Candidate {
    double gain;
    int low, cut;
};
static_assert(sizeof(Candidate) == 16, "must match CANDIDATE_BYTES");

__device__ __forceinline__ u64 mix(u64 key, i64 salt) {
    u64 x = key + u64(salt + 1) * 0x9E3779B97F4A7C15ull;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ull;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBull;
    return x ^ (x >> 31);
}

__device__ __forceinline__ bool is_drawn(u64 key, i64 column, i64 n_wanted, i64 n_remaining) {
    return (i64(mix(key, 2 + column) >> 33) * n_remaining) >> 31 < n_wanted;
}

__device__ __forceinline__ double leaf_value(double g, double h, double lower, double upper) {
    return fmin(fmax(-g / h, lower), upper);
}

__device__ __forceinline__ double free_gain(double gl, double hl, double gr, double hr) {
    const double cross = gl * hr - gr * hl;
    return cross * cross / (hl * hr * (hl + hr));
}

__device__ __forceinline__ double bounded_gain(
    double gl, double hl, double gr, double hr, double lower, double upper, int direction) {
    const double left = leaf_value(gl, hl, lower, upper), right = leaf_value(gr, hr, lower, upper);
    if (left == right || direction * (right - left) < 0) return 0;
    const double parent = leaf_value(gl + gr, hl + hr, lower, upper);
    const double left_gain = (parent - left) * (2 * gl + hl * (parent + left));
    return left_gain + (parent - right) * (2 * gr + hr * (parent + right));
}

// Bins `first` to `stop` of one column's histogram. Each lane of a warp owns LANE_BINS in a row.
struct BinRange {
    const i64* bins;
    int first, stop, n_channels;

    struct Sums {
        i64 before_lane, total;
    };

    __device__ __forceinline__ i64 owned(int i, int channel) const {
        const int b = lane_index() * LANE_BINS + i;
        return first <= b && b < stop ? bins[i64(b) * n_channels + channel] : 0;
    }

    // The whole warp must call this.
    __device__ __forceinline__ Sums sums(int channel) const {
        i64 own = 0;
        for (int i = 0; i < LANE_BINS; ++i) own += owned(i, channel);
        i64 running = own;
        for (int distance = 1; distance < WARP; distance *= 2) {
            const i64 earlier = __shfl_up_sync(ALL_LANES, running, distance);
            if (lane_index() >= distance) running += earlier;
        }
        return {running - own, __shfl_sync(ALL_LANES, running, WARP - 1)};
    }
};

// The best last bin to send left, along with those from `low` on. Every lane gets the answer.
__device__ __forceinline__ Candidate best_cut(
    const BinRange& all, int low, double lower, double upper, int direction, i64 min_rows) {
    const BinRange left{all.bins, low, all.stop, all.n_channels};
    const int counts = all.n_channels - 1;
    const bool is_free = direction == 0 && lower < -LARGEST_DOUBLE && upper > LARGEST_DOUBLE;
    // What the range leaves out is bin 0, which lane 0 owns.
    const auto left_out = [&](int channel) {
        return low ? __shfl_sync(ALL_LANES, all.owned(0, channel), 0) : 0;
    };

    double gains[LANE_BINS] = {};
    for (int channel = 0; channel < counts; channel += 2) {
        const BinRange::Sums g_sums = left.sums(channel), h_sums = left.sums(channel + 1);
        const i64 g_total = g_sums.total + left_out(channel);
        const i64 h_total = h_sums.total + left_out(channel + 1);
        i64 g = g_sums.before_lane, h = h_sums.before_lane;
#pragma unroll
        for (int i = 0; i < LANE_BINS; ++i) {
            g += left.owned(i, channel), h += left.owned(i, channel + 1);
            const double gl = double(g), hl = double(h);
            const double gr = double(g_total - g), hr = double(h_total - h);
            if (h == 0 || h == h_total) continue;  // an empty side; dividing by zero is slow
            gains[i] += is_free ? free_gain(gl, hl, gr, hr)
                                : bounded_gain(gl, hl, gr, hr, lower, upper, direction);
        }
    }

    const BinRange::Sums count_sums = left.sums(counts);
    const i64 most_left = count_sums.total + left_out(counts) - min_rows;
    i64 n_left = count_sums.before_lane;
    Candidate best{0, low, 0};
#pragma unroll
    for (int i = 0; i < LANE_BINS; ++i) {
        n_left += left.owned(i, counts);
        if (gains[i] > best.gain && min_rows <= n_left && n_left <= most_left) {
            best.gain = gains[i], best.cut = lane_index() * LANE_BINS + i;
        }
    }
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        const double gain = __shfl_xor_sync(ALL_LANES, best.gain, distance);
        const int cut = __shfl_xor_sync(ALL_LANES, best.cut, distance);
        if (gain > best.gain || (gain == best.gain && cut < best.cut)) best = {gain, low, cut};
    }
    return best;
}

// A warp for each slot and column. Slots from `n_built` on first get their bins by subtraction.
extern "C" __global__ void search_columns(
    i64* histograms, const i64* parent_histograms, const u32* offsets, i64 n_columns, int n_channels,
    const Node* nodes, const u32* ids, i64 n_slots, i64 n_built, const i8* directions,
    i64 min_rows, Candidate* candidates) {
    const i64 slot_size = i64(offsets[n_columns]) * n_channels;
    for (i64 task = thread_index() / WARP; task < n_slots * n_columns; task += thread_count() / WARP) {
        const i64 slot = task / n_columns, column = task % n_columns;
        const Node& node = nodes[ids[slot]];
        Candidate best{};
        if (node.count >= 2 * min_rows) {
            const i64 origin = i64(offsets[column]) * n_channels;
            const int n_bins = offsets[column + 1] - offsets[column];
            i64* bins = histograms + slot * slot_size + origin;
            if (slot >= n_built) {
                const i64* parent = parent_histograms + node.parent_slot * slot_size + origin;
                const i64* sibling = bins - n_built * slot_size;
                const int stop = min((lane_index() + 1) * LANE_BINS, n_bins) * n_channels;
                for (int i = lane_index() * LANE_BINS * n_channels; i < stop; ++i) {
                    bins[i] = parent[i] - sibling[i];
                }
            }
            const BinRange all{bins, 0, n_bins, n_channels};
            const bool has_missing = __shfl_sync(ALL_LANES, all.owned(0, n_channels - 1), 0) > 0;
            for (int low = 0; low <= int(has_missing); ++low) {
                const Candidate found =
                    best_cut(all, low, node.lower, node.upper, directions[column], min_rows);
                if (found.gain > best.gain) best = found;
            }
        }
        if (lane_index() == 0) candidates[task] = best;
    }
}

// The drawn column with the best candidate, or -1. The first of equal gains wins.
__device__ __forceinline__ i64 best_column(
    const Candidate* candidates, i64 n_columns, i64 n_wanted, u64 key) {
    i64 best = -1;
    double best_gain = 0;
    for (i64 column = 0; column < n_columns; ++column) {
        const i64 n_remaining = n_columns - column;
        if (n_wanted < n_remaining && !is_drawn(key, column, n_wanted, n_remaining)) continue;
        --n_wanted;
        if (candidates[column].gain > best_gain) best = column, best_gain = candidates[column].gain;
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
    const i64* histograms, const u32* offsets, i64 n_columns, int n_channels,
    const Candidate* candidates, Node* nodes, double* values, const u32* ids, i64 n_slots,
    int are_roots, const i8* directions, i64 columns_per_split, i64 first_child,
    u32* children) {
    const int width = n_channels / 2;
    const bool writes = lane_index() == 0;
    for (i64 slot = thread_index() / WARP; slot < n_slots; slot += thread_count() / WARP) {
        const i64 id = ids[slot], child = first_child + 2 * slot;
        Node& node = nodes[id];
        const i64* histogram = histograms + slot * offsets[n_columns] * n_channels;
        if (writes) children[slot] = u32(child), children[n_slots + slot] = u32(child + 1);
        if (are_roots) {
            const BinRange all{histogram, 0, int(offsets[1]), n_channels};
            for (int v = 0; v < width; ++v) {
                const i64 g = all.sums(2 * v).total, h = all.sums(2 * v + 1).total;
                if (writes) values[id * width + v] = -double(g) / double(h);
            }
        }

        const Candidate* own = candidates + slot * n_columns;
        const i64 column = best_column(own, n_columns, columns_per_split, node.key);
        if (column < 0) continue;
        const Candidate best = own[column];
        const i64* bins = histogram + i64(offsets[column]) * n_channels;
        const BinRange all{bins, 0, int(offsets[column + 1] - offsets[column]), n_channels};
        const BinRange left{bins, best.low, best.cut + 1, n_channels};
        for (int v = 0; v < width; ++v) {
            const i64 g = left.sums(2 * v).total, h = left.sums(2 * v + 1).total;
            const i64 gr = all.sums(2 * v).total - g, hr = all.sums(2 * v + 1).total - h;
            if (!writes) continue;
            values[child * width + v] = leaf_value(g, h, node.lower, node.upper);
            values[(child + 1) * width + v] = leaf_value(gr, hr, node.lower, node.upper);
        }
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
        node.gain = best.gain, node.child = u32(child), node.column = u32(column);
        node.low = u8(has_missing ? best.low : right_is_larger), node.cut = u8(best.cut);
    }
}
