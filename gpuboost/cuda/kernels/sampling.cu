// Importance sampling of rows, as in cpu/sampling.py.

constexpr i64 CHANCE_PARTS = 65536;  // `ROW_PARTS` there

// Adds up two numbers over the grid, in an order that is the same on every run.
INLINE void grid_sums(
    double first, double second, double* totals, double* of_blocks, u32* arrivals) {
    __shared__ double room[MOST_WARPS];
    const auto write_sums = [&](double* pair) {
        first = block_reduce(first, Plus(), room), second = block_reduce(second, Plus(), room);
        if (threadIdx.x == 0) pair[0] = first, pair[1] = second;
    };
    write_sums(of_blocks + 2 * blockIdx.x);
    if (!arrives_last(arrivals, gridDim.x)) return;
    first = second = 0;
    for (u32 block = threadIdx.x; block < gridDim.x; block += blockDim.x) {
        first += of_blocks[2 * block], second += of_blocks[2 * block + 1];
    }
    write_sums(totals);
}

struct Draw {
    const double* g;
    const double* h;
    double* chances;
    i64* parts;
    double* totals;  // two for each pass
    double* of_blocks;
    u32* arrivals;
    i64 n_outputs, n_rows, n_drawn, last_pass;
};

// Each pass needs the totals of the one before. The first sums the derivatives, the second sets the
// chances, and the others share out what is cut off above one.
extern "C" __global__ void weigh_rows(Draw draw, i64 pass) {
    const double* earlier = draw.totals + 2 * max(pass - 1, 0LL);
    double first = 0, second = 0;
    for (i64 row = thread_index(); row < draw.n_rows; row += thread_count()) {
        double slope = 0, curvature = 0;
#pragma unroll 1
        for (i64 k = 0; k < draw.n_outputs && pass < 2; ++k) {
            slope += fabs(draw.g[k * draw.n_rows + row]);
            curvature += draw.h[k * draw.n_rows + row];
        }
        if (pass == 0) {
            first += slope, second += curvature;
            continue;
        }
        const double chance = pass == 1
            ? slope / fmax(earlier[0] / draw.n_rows, 1e-300) +
                2 * curvature / (earlier[1] / draw.n_rows)
            : fmin(draw.chances[row] * (draw.n_drawn / earlier[0]), 1.0);
        if (pass == draw.last_pass)
            draw.parts[row] = __double2ll_rz(chance * CHANCE_PARTS) + (chance > 0);
        else draw.chances[row] = chance, first += chance;
    }
    if (pass < draw.last_pass)
        grid_sums(first, second, draw.totals + 2 * pass, draw.of_blocks, draw.arrivals);
}

// `ends` are the running sums of the rows' parts. Each of the evenly spaced marks picks a row.
extern "C" __global__ void pick_rows(
    const i64* ends, i64 n_rows, i64 n_drawn, double offset, u32* rows, double* factors) {
    const double spacing = double(ends[n_rows - 1]) / n_drawn;
    for (i64 i = thread_index(); i < n_drawn; i += thread_count()) {
        const i64 mark = __double2ll_rz((i + offset) * spacing);
        const u32 row = count_leading(n_rows - 1, [&](u32 other) { return ends[other] <= mark; });
        rows[i] = row, factors[i] = spacing / max(ends[row] - (row ? ends[row - 1] : 0), 1LL);
    }
}
