// From gradients and Hessians to integers. blockIdx.y is the set.

// The bit patterns of non-negative doubles sort as they do, so an integer atomic finds the maximum.
__device__ __forceinline__ void raise_to(double* largest, double own) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        own = fmax(own, __shfl_xor_sync(ALL_LANES, own, distance));
    }
    if (lane_index() == 0) {
        atomicMax(reinterpret_cast<u64*>(largest), u64(__double_as_longlong(own)));
    }
}

extern "C" __global__ void largest_magnitudes(
    const double* g, i64 g_length, const double* h, i64 h_length, double* largest) {
    const i64 set = blockIdx.y;
    double largest_g = 0, largest_h = 0;
    for (i64 i = thread_index(); i < g_length; i += thread_count()) {
        largest_g = fmax(largest_g, fabs(g[set * g_length + i]));
    }
    for (i64 i = thread_index(); i < h_length; i += thread_count()) {
        largest_h = fmax(largest_h, fabs(h[set * h_length + i]));
    }
    raise_to(largest + 2 * set, largest_g);
    raise_to(largest + 2 * set + 1, largest_h);
}

extern "C" __global__ void to_fixed_point(
    const double* g, int g_width, const double* h, int h_width, const double* scales, i64 n_rows,
    i64* fixed) {
    const i64 set = blockIdx.y;
    for (i64 row = thread_index(); row < n_rows; row += thread_count()) {
        i64* out = fixed + (set * n_rows + row) * (g_width + h_width);
        for (int v = 0; v < g_width; ++v) {
            out[v] = __double2ll_rn(g[(set * g_width + v) * n_rows + row] * scales[2 * set]);
        }
        for (int w = 0; w < h_width; ++w) {
            const double scaled = h[(set * h_width + w) * n_rows + row] * scales[2 * set + 1];
            out[g_width + w] = max(__double2ll_rn(scaled), 1LL);
        }
    }
}
