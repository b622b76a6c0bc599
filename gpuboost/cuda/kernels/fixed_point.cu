// From gradients and Hessians to integers. blockIdx.y is the tree.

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
    const double* g, const double* h, i64 length, double* largest) {
    const i64 tree = blockIdx.y;
    double largest_g = 0, largest_h = 0;
    for (i64 i = thread_index(); i < length; i += thread_count()) {
        largest_g = fmax(largest_g, fabs(g[tree * length + i]));
        largest_h = fmax(largest_h, fabs(h[tree * length + i]));
    }
    raise_to(largest + 2 * tree, largest_g);
    raise_to(largest + 2 * tree + 1, largest_h);
}

extern "C" __global__ void to_fixed_point(
    const double* g, const double* h, const double* scales, i64 n_rows, int width, i64* fixed) {
    const i64 tree = blockIdx.y;
    for (i64 row = thread_index(); row < n_rows; row += thread_count()) {
        for (int v = 0; v < width; ++v) {
            const i64 source = (tree * width + v) * n_rows + row;
            i64* pair = fixed + 2 * ((tree * n_rows + row) * width + v);
            pair[0] = __double2ll_rn(g[source] * scales[2 * tree]);
            pair[1] = max(__double2ll_rn(h[source] * scales[2 * tree + 1]), 1LL);
        }
    }
}
