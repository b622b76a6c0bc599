// Splits on sets of levels, as in cpu/sets.py, which explains them.

// As in backend/trees.py.
constexpr double LEVEL_PRIOR_ROWS = 10;
constexpr int FEWEST_LEVEL_ROWS = 3;

// One column of a histogram, once each of its bins holds the sums of that bin and all before it.
struct RunningSums {
    const i64* sums;
    int n_bins, n_channels;

    INLINE i64 through(int bin, int channel) const { return sums[bin * n_channels + channel]; }
    INLINE i64 count_through(int bin) const { return through(bin, n_channels - 1); }
    INLINE i64 all(int channel) const { return through(n_bins - 1, channel); }
    INLINE i64 left(int low, int cut, int channel) const {
        return through(cut, channel) - (low ? through(0, channel) : 0);
    }
    INLINE i64 in(int bin, int channel) const {
        return through(bin, channel) - (bin ? through(bin - 1, channel) : 0);
    }
    INLINE i64 count_in(int bin) const { return bin < n_bins ? in(bin, n_channels - 1) : 0; }
};

// What puts a nominal column's bins in order. `draw` picks the output.
INLINE double level_key(const Growth& growth, const RunningSums& bins, u64 draw, int bin) {
    if (bins.count_in(bin) < FEWEST_LEVEL_ROWS) return 0;
    const int g_at = u32(draw >> 33) % u32(growth.width),
              h_at = int(growth.width) + g_at % int(growth.n_penalties);
    const double h = double(bins.all(h_at)), mean = double(bins.all(g_at)) / h;
    const double prior = LEVEL_PRIOR_ROWS * h / double(bins.all(bins.n_channels - 1));
    const double own_h = double(bins.in(bin, h_at));
    return (double(bins.in(bin, g_at)) - mean * own_h) / (own_h + prior);
}

INLINE bool comes_after(double key, int bin, double other_key, int other_bin) {
    return key > other_key || (key == other_key && bin > other_bin);
}

// Over the bin `last` and all that come before it.
INLINE i64 sum_in_order(const RunningSums& bins, const double* keys, int last, int channel) {
    i64 sum = 0;
#pragma unroll 1
    for (int bin = 0; bin < bins.n_bins; ++bin) {
        if (!comes_after(keys[bin], bin, keys[last], last)) sum += bins.in(bin, channel);
    }
    return sum;
}

// The bins up to a last one in their order, spread over a warp. All lanes make each call.
struct LeftSet {
    u32 bits;  // bit i is of bin `i * WARP + lane_index()`

    INLINE static LeftSet up_to(const Growth& growth, const RunningSums& bins, u64 draw, int last) {
        const double last_key = level_key(growth, bins, draw, last);
        u32 bits = 0;
#pragma unroll 1
        for (int bin = lane_index(); bin < bins.n_bins; bin += WARP) {
            const bool is_right =
                comes_after(level_key(growth, bins, draw, bin), bin, last_key, last);
            bits |= !is_right << bin / WARP;
        }
        return {bits};
    }

    INLINE i64 sum(const RunningSums& bins, int channel) const {
        i64 own = 0;
#pragma unroll 1
        for (int bin = lane_index(); bin < bins.n_bins; bin += WARP) {
            if (bits >> bin / WARP & 1) own += bins.in(bin, channel);
        }
        return warp_reduce(own, Plus());
    }

    // The bins without rows go right if `others_right`.
    INLINE void write(const RunningSums& bins, bool others_right, u32* rights) const {
#pragma unroll 1
        for (int i = 0; i < SET_WORDS; ++i) {
            const bool has_rows = bins.count_in(i * WARP + lane_index());
            const u32 word = __ballot_sync(ALL_LANES, has_rows ? !(bits >> i & 1) : others_right);
            if (lane_index() == 0) rights[i] = word;
        }
    }
};
