// Where to cut each column into bins, as in data/stats.py, which explains it.

constexpr int BINNING_THREADS = 1024;
constexpr i64 ROW_PARTS = 65536;
constexpr i64 GAP_KEY = 0x7fffffffffffffffLL;

// Turns a double's bits into an integer that sorts as the double does, and back.
INLINE i64 flip(i64 bits) {
    return bits < 0 ? bits ^ GAP_KEY : bits;
}
INLINE double value_of_key(i64 key) { return __longlong_as_double(flip(key)); }

// As (columns, rows). Gaps sort last, and adding zero makes the two zeros one.
extern "C" __global__ void sorting_keys(Table table, const u32* columns, i64 n_columns, i64* keys) {
    for (i64 i = thread_index(); i < n_columns * table.n_rows; i += thread_count()) {
        const double x = value_at(table, i % table.n_rows, columns[i / table.n_rows]);
        keys[i] = isnan(x) ? GAP_KEY : flip(__double_as_longlong(x + 0.0));
    }
}

// Lists where each run of equal values stops, and returns how many there are.
INLINE i64 find_runs(const i64* keys, i64 n_rows, u32* stops, i64* room) {
    i64 n_runs = 0;
    for (i64 first = 0; first < n_rows; first += blockDim.x) {
        const i64 i = first + threadIdx.x;
        const bool is_end = i < n_rows && keys[i] != (i + 1 < n_rows ? keys[i + 1] : GAP_KEY);
        const Scan ends = block_scan(is_end, room, warp_count());
        if (is_end) stops[n_runs + ends.through - 1] = u32(i + 1);
        n_runs += ends.total;
    }
    __syncthreads();
    return n_runs;
}

INLINE i64 run_length(const u32* stops, i64 run) { return stops[run] - (run ? stops[run - 1] : 0); }

// A bin's worth of rows, in ROW_PARTS, once each run that is longer has a bin to itself.
INLINE i64 bin_size(const u32* stops, i64 n_runs, i64 n_bins, i64* room) {
    const i64 n_present = stops[n_runs - 1];
    for (i64 n_long = 0, rest = n_present;;) {
        i64 found = 0, their_rows = 0;
        for (i64 run = threadIdx.x; run < n_runs; run += blockDim.x) {
            const i64 length = run_length(stops, run);
            if (length * (n_bins - n_long) > rest) found += 1, their_rows += length;
        }
        found = block_reduce(found, Plus(), room);
        if (found == n_long) return rest * ROW_PARTS / (n_bins - n_long);
        n_long = found, rest = n_present - block_reduce(their_rows, Plus(), room);
    }
}

// A block for each column of sorted keys. Its `found` is n_bins + 1 pairs: its counts of values and
// of cuts, its extremes, and then the values on the two sides of each cut.
extern "C" __global__ void __launch_bounds__(BINNING_THREADS, 1)
    cut_columns(const i64* keys, i64 n_rows, i64 n_bins, u32* stops, double* found) {
    __shared__ i64 room[MOST_WARPS];
    keys += blockIdx.x * n_rows, stops += blockIdx.x * n_rows,
        found += blockIdx.x * 2 * (n_bins + 1);
    const i64 n_runs = find_runs(keys, n_rows, stops, room),
              n_present = n_runs ? stops[n_runs - 1] : 0;
    if (threadIdx.x == 0) {
        found[0] = n_present, found[1] = max(min(n_runs, n_bins) - 1, 0LL);
        if (n_runs) found[2] = value_of_key(keys[0]), found[3] = value_of_key(keys[n_present - 1]);
    }
    const auto cut_after = [&](i64 run, i64 cut) {
        found[4 + 2 * cut] = value_of_key(keys[stops[run] - 1]);
        found[5 + 2 * cut] = value_of_key(keys[stops[run]]);
    };
    if (n_runs <= n_bins) {
        for (i64 run = threadIdx.x; run < n_runs - 1; run += blockDim.x) cut_after(run, run);
        return;
    }

    const i64 size = bin_size(stops, n_runs, n_bins, room);
    const auto bins_in = [&](i64 filled) {
        return min((filled + ROW_PARTS / 2) / size, n_bins - 1);
    };
    for (i64 first = 0, earlier = 0; first < n_runs - 1; first += blockDim.x) {
        const i64 run = first + threadIdx.x;
        const i64 own = run < n_runs - 1 ? min(run_length(stops, run) * ROW_PARTS, size) : 0;
        const Scan filled = block_scan(own, room, warp_count());
        const i64 stop = run == n_runs - 2 ? n_bins - 1 : bins_in(earlier + filled.through);
        for (i64 cut = bins_in(earlier + filled.through - own); cut < stop; ++cut)
            cut_after(run, cut);
        earlier += filled.total;
    }
}

// A block for each column. `reach` is (2, columns): minus its lowest value, and its highest.
extern "C" __global__ void __launch_bounds__(BINNING_THREADS, 1)
    column_reach(Table table, const u32* rows, i64 n_rows, double* reach) {
    __shared__ double room[MOST_WARPS];
    double below = -__longlong_as_double(0x7ffLL << 52), above = below;  // minus infinity
    for (i64 i = threadIdx.x; i < n_rows; i += blockDim.x) {
        const double x = value_at(table, rows[i], blockIdx.x);
        below = fmax(below, -x), above = fmax(above, x);  // which passes over a gap
    }
    const auto larger = [](double a, double b) { return fmax(a, b); };
    below = block_reduce(below, larger, room), above = block_reduce(above, larger, room);
    if (threadIdx.x == 0) reach[blockIdx.x] = below, reach[table.width + blockIdx.x] = above;
}
