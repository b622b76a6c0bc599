// The best cut of each column in each node, found by a warp.

constexpr int LANE_BINS = 256 / WARP;

// `CANDIDATE_BYTES` in backend.py is its size.
struct Candidate {
    double gain;
    int low, cut;
};
static_assert(sizeof(Candidate) == 16, "must match CANDIDATE_BYTES");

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

    // The whole warp must call this, and the next.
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

    // For a range that starts at bin 0 or 1: the same, with bin 0 always in the total.
    __device__ __forceinline__ Sums sums_of_node(int channel) const {
        Sums found = sums(channel);
        if (first) found.total += __shfl_sync(ALL_LANES, lane_index() ? 0 : bins[channel], 0);
        return found;
    }
};

// What the search needs to know about a node, besides its sums.
struct Rule {
    const double* penalties;
    int n_penalties, width, direction;
    double lower, upper;
};

// The gain of sending left each of the lane's bins, along with those before it in the range.
__device__ __forceinline__ void separate_gains(const BinRange& left, const Rule& rule, double* gains) {
    const bool is_free =
        rule.direction == 0 && rule.lower < -LARGEST_DOUBLE && rule.upper > LARGEST_DOUBLE;
    const int n_sharing = rule.width / rule.n_penalties;
    for (int w = 0; w < rule.n_penalties; ++w) {
        const BinRange::Sums h_sums = left.sums_of_node(rule.width + w);
        const double penalty = rule.penalties[w];
        double squares[LANE_BINS] = {};
#pragma unroll 1
        for (int v = w * n_sharing; v < (w + 1) * n_sharing; ++v) {
            const BinRange::Sums g_sums = left.sums_of_node(v);
            i64 g = g_sums.before_lane, h = h_sums.before_lane;
#pragma unroll
            for (int i = 0; i < LANE_BINS; ++i) {
                g += left.owned(i, v), h += left.owned(i, rule.width + w);
                if (h == 0 || h == h_sums.total) continue;  // an empty side; dividing by zero is slow
                const double gl = double(g), gr = double(g_sums.total - g);
                const double hl = double(h) + penalty, hr = double(h_sums.total - h) + penalty;
                if (!is_free) {
                    gains[i] = bounded_gain(gl, hl, gr, hr, rule.lower, rule.upper, rule.direction);
                    continue;
                }
                const double cross = gl * hr - gr * hl;
                squares[i] += cross * cross;
                if (v + 1 == (w + 1) * n_sharing) gains[i] += squares[i] / (hl * hr * (hl + hr));
            }
        }
    }
}

__device__ __forceinline__ void coupled_gains(const BinRange& left, const Rule& rule, double* gains) {
    CoupledSums before{}, after{};
    before.zip(after, rule.width, [&](int channel, i64& own, i64& other) {
        const BinRange::Sums sums = left.sums_of_node(channel);
        own = sums.before_lane, other = sums.total - sums.before_lane;
    });
#pragma unroll 1  // eight copies of this would not fit in the registers
    for (int i = 0; i < LANE_BINS; ++i) {
        before.zip(after, rule.width, [&](int channel, i64& own, i64& other) {
            const i64 moved = left.owned(i, channel);
            own += moved, other -= moved;
        });
        if (before.count == 0 || after.count == 0) continue;
        const double gain =
            before.strength(rule.width, rule.penalties) + after.strength(rule.width, rule.penalties);
#pragma unroll
        for (int j = 0; j < LANE_BINS; ++j) gains[j] = j == i ? gain : gains[j];
    }
}

// Every lane gets the answer. The first of equal gains wins, so its bin is one that holds rows.
template <bool IS_COUPLED>
__device__ __forceinline__ Candidate best_cut(const BinRange& left, const Rule& rule, i64 min_rows) {
    double gains[LANE_BINS] = {};
    if constexpr (IS_COUPLED) coupled_gains(left, rule, gains);
    else separate_gains(left, rule, gains);

    const int counts = left.n_channels - 1;
    const BinRange::Sums count_sums = left.sums_of_node(counts);
    i64 n_left = count_sums.before_lane;
    Candidate best{0, left.first, 0};
#pragma unroll
    for (int i = 0; i < LANE_BINS; ++i) {
        n_left += left.owned(i, counts);
        if (gains[i] > best.gain && min_rows <= n_left && n_left <= count_sums.total - min_rows) {
            best.gain = gains[i], best.cut = lane_index() * LANE_BINS + i;
        }
    }
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        const double gain = __shfl_xor_sync(ALL_LANES, best.gain, distance);
        const int cut = __shfl_xor_sync(ALL_LANES, best.cut, distance);
        if (gain > best.gain || (gain == best.gain && cut < best.cut)) best = {gain, left.first, cut};
    }
    return best;
}

// A warp for each slot and column. Slots from `n_built` on first get their bins by subtraction.
template <bool IS_COUPLED>
__device__ __forceinline__ void search(
    i64* histograms, const i64* parent_histograms, const u32* offsets, i64 n_columns, int n_channels,
    int width, const double* penalties, int n_penalties, i64 n_sets, const Node* nodes,
    const u32* ids, i64 n_slots, i64 n_built, const i8* directions, i64 min_rows,
    Candidate* candidates) {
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
            const double* own = penalties + node.tree % n_sets * n_penalties;
            const Rule rule{own, n_penalties, width, directions[column], node.lower, node.upper};
            const i64 n_missing = __shfl_sync(ALL_LANES, lane_index() ? 0 : bins[n_channels - 1], 0);
            for (int low = 0; low <= int(n_missing > 0); ++low) {
                const BinRange left{bins, low, n_bins, n_channels};
                const Candidate found = best_cut<IS_COUPLED>(left, rule, min_rows);
                if (found.gain > best.gain) best = found;
            }
        }
        if (lane_index() == 0) candidates[task] = best;
    }
}

// Two kernels, so that the usual one does not pay for the other's registers.
extern "C" __global__ void search_columns(
    i64* histograms, const i64* parent_histograms, const u32* offsets, i64 n_columns, int n_channels,
    int width, const double* penalties, int n_penalties, i64 n_sets, const Node* nodes,
    const u32* ids, i64 n_slots, i64 n_built, const i8* directions, i64 min_rows,
    Candidate* candidates) {
    search<false>(
        histograms, parent_histograms, offsets, n_columns, n_channels, width, penalties, n_penalties,
        n_sets, nodes, ids, n_slots, n_built, directions, min_rows, candidates);
}

extern "C" __global__ void search_coupled_columns(
    i64* histograms, const i64* parent_histograms, const u32* offsets, i64 n_columns, int n_channels,
    int width, const double* penalties, int n_penalties, i64 n_sets, const Node* nodes,
    const u32* ids, i64 n_slots, i64 n_built, const i8* directions, i64 min_rows,
    Candidate* candidates) {
    search<true>(
        histograms, parent_histograms, offsets, n_columns, n_channels, width, penalties, n_penalties,
        n_sets, nodes, ids, n_slots, n_built, directions, min_rows, candidates);
}
