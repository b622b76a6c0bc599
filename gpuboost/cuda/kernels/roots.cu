// From gradients and Hessians to roots that can be split, as in cpu/roots.py.

constexpr int ROOT_THREADS = 512;
constexpr int LARGEST_SHIFT = 1000;

// The power of two that brings any magnitude under 2^exponent within so many bits.
INLINE double factor_for_exponent(i64 exponent, i64 bits) {
    return __longlong_as_double((min(bits - exponent, i64(LARGEST_SHIFT)) + 1023) << 52);
}

INLINE double fixed_point_factor(double largest, i64 bits) {
    int exponent;
    frexp(largest, &exponent);
    return factor_for_exponent(exponent, bits);
}

// blockIdx.y is an entry of `largest`, which has one for g and one for h in each set.
extern "C" __global__ void largest_magnitudes(
    const double* g, i64 g_length, const double* h, i64 h_length, double* largest) {
    __shared__ double room[MOST_WARPS];
    const bool is_h = blockIdx.y % 2;
    const i64 length = is_h ? h_length : g_length;
    const double* values = (is_h ? h : g) + blockIdx.y / 2 * length;
    double own = 0;
    for (i64 i = thread_index(); i < length; i += thread_count()) own = fmax(own, fabs(values[i]));
    own = block_reduce(own, Larger(), room);
    // The bit patterns of non-negative doubles sort as they do.
    u64* bits = reinterpret_cast<u64*>(largest) + blockIdx.y;
    if (threadIdx.x == 0) atomicMax(bits, u64(__double_as_longlong(own)));
}

// `TreeInputs` in backend/trees.py.
struct TreeInputs {
    const double* g;
    const double* h;
    const double* largest;
    const u32* rows;
    const i64* seed;
    const double* l2_entries;  // null if `l2` is for all
    const u8* always;  // or null
    double l2;
    double share;  // with `depth`, the screen, or zeros
    i64 depth, n_l2_entries, n_row_lists, n_drawn, gradient_bits, hessian_bits;
    i64 survey_start, survey_step, n_surveyed, first_row;
};

// From one set's derivatives to fixed point.
struct Scales {
    double g, h;

    INLINE Scales(const TreeInputs& inputs, i64 set)
        : g(fixed_point_factor(inputs.largest[2 * set], inputs.gradient_bits)),
          h(fixed_point_factor(inputs.largest[2 * set + 1], inputs.hessian_bits)) {}
};

INLINE i64 whole_gradient(double scaled) { return __double2ll_rn(scaled); }
INLINE i64 whole_hessian(double scaled) { return max(__double2ll_rn(scaled), 1LL); }

INLINE void init_roots(
    const Growth& growth, const TreeInputs& inputs, i64 capacity, i64 thread, i64 n_threads) {
    for (i64 id = thread; id < capacity; id += n_threads) {
        Node node{};
        if (id < growth.n_trees) {
            node.upper = __longlong_as_double(0x7ffLL << 52), node.lower = -node.upper;  // infinite
            node.start = node.stop = id * growth.n_drawn, node.key = u64(id + *inputs.seed);
            if (!inputs.depth) node.count = inputs.n_drawn, node.stop += growth.n_drawn;
            node.tree = node.route.child = u32(id), node.route.cut = 255;
        }
        growth.nodes[id] = node;
    }
    for (i64 i = thread; i < capacity * growth.width; i += n_threads) growth.values[i] = 0;
}

INLINE void list_rows(const Growth& growth, const TreeInputs& inputs, i64 tree) {
    const i64 list = tree % inputs.n_row_lists * growth.n_drawn;
    for (i64 i = thread_index(); i < growth.n_drawn; i += thread_count()) {
        growth.rows[tree * growth.n_drawn + i] = inputs.rows ? inputs.rows[list + i] : u32(i);
    }
}

// The derivatives of a set, and the rows of its trees.
INLINE void fill_roots(const Growth& growth, const TreeInputs& inputs, i64 set) {
    const i64 n_rows = growth.n_training;
    const int width = growth.width, n_hessians = growth.n_derivatives - width;
    const double *g = inputs.g + set * width * n_rows, *h = inputs.h + set * n_hessians * n_rows;
    const Scales scales(inputs, set);
    for (i64 row = thread_index(); row < n_rows; row += thread_count()) {
        const auto gradient = [&](int v) { return whole_gradient(g[v * n_rows + row] * scales.g); };
        const auto hessian = [&](int w) { return whole_hessian(h[w * n_rows + row] * scales.h); };
        i64* fixed = growth.derivatives + (set * n_rows + row) * growth.n_derivatives;
        if (growth.n_derivatives == 2) {
            *reinterpret_cast<Pair*>(fixed) = {gradient(0), hessian(0)};
            continue;
        }
        for (int v = 0; v < width; ++v) fixed[v] = gradient(v);
        for (int w = 0; w < n_hessians; ++w) fixed[width + w] = hessian(w);
    }
    for (i64 tree = set; tree < growth.n_trees; tree += growth.n_sets)
        list_rows(growth, inputs, tree);
}

// blockIdx.y is the set. `root_ids` is the first level, and `histograms` is cleared for it.
extern "C" __global__ void __launch_bounds__(ROOT_THREADS, 2) init_growth(
    Growth growth, TreeInputs inputs, i64 capacity, u32* root_ids, i64* histograms, i64 n_cells) {
    __shared__ double room[MOST_WARPS];
    const i64 set = blockIdx.y, n_rows = growth.n_training;
    const int width = growth.width, n_hessians = growth.n_derivatives - width;
    const double* g = inputs.g + set * width * n_rows;
    const double* h = inputs.h + set * n_hessians * n_rows;
    const auto [g_scale, h_scale] = Scales(inputs, set);

    if (blockIdx.x == 0) {
        double slopes = 0, squares = 0, curvatures = 0;
        const i64 first = inputs.survey_start + threadIdx.x * inputs.survey_step;
        for (int v = 0; v < width; ++v) {
#pragma unroll 8
            for (i64 row = first; row < n_rows; row += blockDim.x * inputs.survey_step) {
                const double scaled = g[v * n_rows + row] * g_scale;
                slopes += fabs(scaled), squares += scaled * scaled;
                curvatures += v < n_hessians ? h[v * n_rows + row] : 0;
            }
        }
        slopes = block_reduce(slopes, Plus(), room);
        squares = block_reduce(squares, Plus(), room);
        curvatures = block_reduce(curvatures, Plus(), room);
        for (i64 w = threadIdx.x; w < growth.n_penalties; w += blockDim.x) {
            const double l2 =
                inputs.l2_entries ? inputs.l2_entries[w % inputs.n_l2_entries] : inputs.l2;
            growth.penalties[set * growth.n_penalties + w] = l2 * h_scale;
        }
        if (threadIdx.x == 0) {
            growth.spreads[3 * set] = squares, growth.spreads[3 * set + 2] = slopes;
            growth.spreads[3 * set + 1] = curvatures * h_scale / growth.n_penalties;
            growth.units[set] = h_scale / g_scale;
            growth.units[growth.n_sets + set] = h_scale / g_scale / g_scale;
        }
    }

    if (!inputs.depth) fill_roots(growth, inputs, set);

    const i64 thread = set * thread_count() + thread_index(),
              n_threads = gridDim.y * thread_count();
    init_roots(growth, inputs, capacity, thread, n_threads);
    for (i64 tree = thread; tree < growth.n_trees; tree += n_threads) root_ids[tree] = u32(tree);
    clear(histograms, n_cells, thread, n_threads);
}
