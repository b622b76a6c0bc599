// Which columns may have a jump of the target. data/jumps.py, which explains it, then looks at
// those alone. Rounding and the order of equal values differ here, so any doubt is a yes.

constexpr double CLEAR_JUMP = 20, DOUBT = 1e-3, TARGET_UNIT = 0x1p48;
constexpr int JUMP_ROWS = 16, MOST_CUTS = 254;

// A column's values in rising order, with the gaps last, and their targets.
struct Ordered {
    const i64 *keys, *order;
    const double* targets;

    INLINE i64 key(int i) const { return keys[order[i]]; }
    INLINE double y(int i) const { return targets[order[i]]; }
    INLINE bool starts_run(int i) const { return key(i) != key(i - 1); }
};

INLINE bool may_last(const Ordered& rows, int n_present, int place) {
    const int start = max(place - JUMP_ROWS, 0), stop = min(place + JUMP_ROWS, n_present);
    if ((start && !rows.starts_run(start)) || (stop < n_present && !rows.starts_run(stop)))
        return true;
    double difference = 0, low = LARGEST_DOUBLE, high = -LARGEST_DOUBLE;
#pragma unroll 1
    for (int i = start; i < stop; ++i) {
        difference += rows.y(i) / (i < place ? place - start : place - stop);
        low = fmin(low, rows.y(i)), high = fmax(high, rows.y(i));
    }
    return fabs(difference) >= (1 - DOUBT) * (high - low) / 2;
}

// A block for each column. Its `cuts` are padded with infinity, and the targets are within ±1.
extern "C" __global__ void __launch_bounds__(BINNING_THREADS, 1) screen_jumps(
    const i64* keys, const i64* order, const double* targets, i64 n_rows, const double* cuts,
    i64* sums, u32* found) {
    __shared__ i64 room[MOST_WARPS];
    __shared__ double other_room[MOST_WARPS];
    __shared__ int bounds[MOST_CUTS + 2];
    const Ordered rows{keys + blockIdx.x * n_rows, order + blockIdx.x * n_rows, targets};
    cuts += blockIdx.x * MOST_CUTS, sums += blockIdx.x * (n_rows + 1);
    const int n_cuts = count_leading(MOST_CUTS, [&](int i) { return cuts[i] <= LARGEST_DOUBLE; });
    const int n_present = count_leading(n_rows, [&](int i) { return rows.key(i) != GAP_KEY; });
    if (const int b = threadIdx.x; b <= n_cuts + 1) {
        const auto is_below = [&](int i) {
            return b > n_cuts || value_of_key(rows.key(i)) <= cuts[b - 1];
        };
        bounds[b] = b ? count_leading(n_present, is_below) : 0;
    }
    for (i64 first = 0, earlier = 0; first <= n_present; first += blockDim.x) {
        const int i = first + threadIdx.x;
        const i64 own = i < n_present ? __double2ll_rn(rows.y(i) * TARGET_UNIT) : 0;
        const Scan scan = block_scan(own, room, warp_count());
        if (i <= n_present) sums[i] = earlier + scan.through - own;
        earlier += scan.total;
    }
    __syncthreads();

    const auto gain_at = [&](int place) {
        const int cut = count_leading(
            n_cuts - 1, [&](int k) { return bounds[k + 1] + bounds[k + 2] < 2 * place; });
        const int start = bounds[cut], stop = bounds[cut + 2];
        const double n_left = place - start, n_right = stop - place;
        const double contrast =
            (sums[place] - sums[start]) * n_right - (sums[stop] - sums[place]) * n_left;
        return contrast * contrast / fmax(n_left * n_right * (stop - start), 1.0);
    };
    const int n_scored = n_cuts > 1 ? n_present : 0;
    i64 n_places = 0, n_clear = 0;
    double total = 0;
#pragma unroll 1
    for (int i = 1 + threadIdx.x; i < n_scored; i += blockDim.x) {
        if (rows.starts_run(i)) n_places += 1, total += gain_at(i);
    }
    n_places = block_reduce(n_places, Plus(), room);
    const double least =
        (1 - DOUBT) * CLEAR_JUMP * block_reduce(total, Plus(), other_room) / n_places;
#pragma unroll 1
    for (int i = 1 + threadIdx.x; i < n_scored; i += blockDim.x) {
        n_clear += rows.starts_run(i) && gain_at(i) > least && may_last(rows, n_present, i);
    }
    n_clear = block_reduce(n_clear, Plus(), room);
    if (threadIdx.x == 0) found[blockIdx.x] = n_places > n_cuts && n_clear;
}
