// Importance sampling of rows, as in cpu/sampling.py.

constexpr i64 CHANCE_PARTS = 65536;  // `ROW_PARTS` there

// Combines two numbers over the grid, in an order that is the same on every run.
template <typename Combine>
INLINE void grid_reduce(
    double first, double second, Combine combine, double* totals, double* of_blocks,
    u32* arrivals) {
    __shared__ double room[MOST_WARPS];
    const auto write = [&](double* pair) {
        first = block_reduce(first, combine, room), second = block_reduce(second, combine, room);
        if (threadIdx.x == 0) pair[0] = first, pair[1] = second;
    };
    write(of_blocks + 2 * blockIdx.x);
    if (!arrives_last(arrivals, gridDim.x)) return;
    first = second = 0;
    for (u32 block = threadIdx.x; block < gridDim.x; block += blockDim.x) {
        first = combine(first, of_blocks[2 * block]);
        second = combine(second, of_blocks[2 * block + 1]);
    }
    write(totals);
}

struct Draw {
    const double* g;
    const double* h;
    double* chances;
    i64* ends;  // the running sums of the rows' parts, within each chunk
    i64* chunk_ends;
    double* totals;  // two for each pass
    double* of_blocks;
    u32* arrivals;
    i64 n_outputs, n_rows, n_drawn, chunk_rows;
};

struct Pull {
    double slope, curvature;
};

INLINE Pull pull_of(const Draw& draw, i64 row) {
    Pull pull{};
#pragma unroll 1
    for (i64 k = 0; k < draw.n_outputs; ++k) {
        pull.slope += fabs(draw.g[k * draw.n_rows + row]);
        pull.curvature += draw.h[k * draw.n_rows + row];
    }
    return pull;
}

// Each pass needs the totals of the one before. Pass 0 sums the derivatives, and the others share
// out the draws, and then what is cut off above one.
INLINE double chance_of(const Draw& draw, i64 row, i64 pass) {
    const double* earlier = draw.totals + 2 * (pass - 1);
    if (pass > 1) return fmin(draw.chances[row] * (draw.n_drawn / earlier[0]), 1.0);
    const Pull pull = pull_of(draw, row);
    const double share = pull.slope / fmax(earlier[0], 1e-300) + 2 * pull.curvature / earlier[1];
    return fmin(share * (draw.n_drawn / (earlier[0] ? 3.0 : 2.0)), 1.0);
}

extern "C" __global__ void weigh_rows(Draw draw, i64 pass) {
    double first = 0, second = 0;
    for (i64 row = thread_index(); row < draw.n_rows; row += thread_count()) {
        if (pass) {
            first += draw.chances[row] = chance_of(draw, row, pass);
        } else {
            const Pull pull = pull_of(draw, row);
            first += pull.slope, second += pull.curvature;
        }
    }
    grid_reduce(first, second, Plus(), draw.totals + 2 * pass, draw.of_blocks, draw.arrivals);
}

// The block writes the running sums of `value(i)` from `begin` to `end`, and returns the last.
template <typename Value>
INLINE i64 running_sums(i64 begin, i64 end, Value value, i64* sums) {
    __shared__ i64 room[MOST_WARPS];
    i64 total = 0;
    for (i64 first = begin; first < end; first += blockDim.x) {
        const i64 i = first + threadIdx.x;
        const Scan scan = block_scan(i < end ? value(i) : 0, room, warp_count());
        if (i < end) sums[i] = total + scan.through;
        total += scan.total;
    }
    return total;
}

// The last pass. A block takes a chunk of the rows.
extern "C" __global__ void sum_chances(Draw draw, i64 pass) {
    const auto parts = [&](i64 row) {
        const double chance = chance_of(draw, row, pass);
        return chance > 0 ? __double2ll_rz(chance * CHANCE_PARTS) + 1 : 0;
    };
    const i64 begin = blockIdx.x * draw.chunk_rows;
    const i64 total =
        running_sums(begin, min(begin + draw.chunk_rows, draw.n_rows), parts, draw.ends);
    if (threadIdx.x == 0) draw.chunk_ends[blockIdx.x] = total;
    if (!arrives_last(draw.arrivals, gridDim.x)) return;
    running_sums(0, gridDim.x, [&](i64 chunk) { return draw.chunk_ends[chunk]; }, draw.chunk_ends);
}

// Each of the evenly spaced marks picks a row.
extern "C" __global__ void pick_rows(Draw draw, const double* offset, u32* rows, double* factors) {
    const auto end_of = [&](u32 row) {
        const u32 chunk = row / u32(draw.chunk_rows);
        return draw.ends[row] + (chunk ? draw.chunk_ends[chunk - 1] : 0);
    };
    const double spacing = double(end_of(draw.n_rows - 1)) / draw.n_drawn;
    for (i64 i = thread_index(); i < draw.n_drawn; i += thread_count()) {
        const i64 mark = __double2ll_rz((i + *offset) * spacing);
        const u32 row =
            count_leading(draw.n_rows - 1, [&](u32 other) { return end_of(other) <= mark; });
        rows[i] = row, factors[i] = spacing / max(end_of(row) - (row ? end_of(row - 1) : 0), 1LL);
    }
}

// The arguments of `Backend.mix_sample`.
struct Mixture {
    const u32* rows;
    const double* factors;
    const double* g;
    const double* h;
    const double* slope;  // or null
    const double* mixing;  // or null
    i64 n_outputs, n_rows, n_drawn, width;
};

extern "C" __global__ void mix_sample(
    Mixture mix, double* g, double* h, double* largest, double* of_blocks, u32* arrivals) {
    const int n_outputs = mix.n_outputs, n_sources = mix.slope ? 2 * n_outputs : n_outputs;
    double largest_g = 0, largest_h = 0;
    for (i64 i = thread_index(); i < mix.n_drawn; i += thread_count()) {
        const i64 row = mix.rows[i];
        const auto source = [&](int j) {
            const double own = mix.g[j % n_outputs * mix.n_rows + row] * mix.factors[i];
            return j + n_outputs < n_sources ? own * mix.slope[row] : own;
        };
#pragma unroll 1
        for (int v = 0; v < mix.width; ++v) {
            double mixed = mix.mixing ? 0 : source(v);
#pragma unroll 1
            for (int j = 0; mix.mixing && j < n_sources; ++j)
                mixed += mix.mixing[v * n_sources + j] * source(j);
            g[v * mix.n_drawn + i] = mixed, largest_g = fmax(largest_g, fabs(mixed));
        }
        double curvature = 0;
#pragma unroll 1
        for (int k = 0; k < n_outputs; ++k) curvature += mix.h[k * mix.n_rows + row];
        h[i] = curvature * (mix.factors[i] / n_outputs), largest_h = fmax(largest_h, h[i]);
    }
    grid_reduce(largest_g, largest_h, Larger(), largest, of_blocks, arrivals);
}

extern "C" __global__ void leaf_penalty(
    const double* curvature, double factor, double* least, double share, double* penalty) {
    if (thread_index()) return;
    if (!*least) *least = share * (factor * *curvature);
    *penalty = fmax(factor * *curvature, *least);
}
