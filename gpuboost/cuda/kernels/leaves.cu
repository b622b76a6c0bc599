// Kernels over rows whose leaves are known.

// A thread for each row. blockIdx.y is the tree.
extern "C" __global__ void leaf_scores(
    const u32* __restrict__ leaves, i64 n_rows, const double* __restrict__ values, int width,
    const double* __restrict__ z, int n_slopes, double* out) {
    const i64 tree = blockIdx.y;
    for (i64 row = thread_index(); row < n_rows; row += thread_count()) {
        const i64 leaf = leaves[tree * n_rows + row];
        for (int v = 0; v < width; ++v) {
            const double* own = values + (leaf * width + v) * (n_slopes + 1);
            double score = own[n_slopes];
            for (int j = 0; j < n_slopes; ++j) score += own[j] * z[j * n_rows + row];
            out[(tree * width + v) * n_rows + row] = score;
        }
    }
}

// A thread for each product, so that the lanes of a warp add to different sums. Those are in fixed
// point, with a scale for each product, since the order of the additions is not known.
extern "C" __global__ void leaf_products(
    const u32* __restrict__ leaves, i64 n_rows, const double* __restrict__ a, i64 a_width,
    const double* __restrict__ b, i64 b_width, const double* __restrict__ scales, i64* sums) {
    const i64 n_products = a_width * b_width;
    for (i64 task = thread_index(); task < n_rows * n_products; task += thread_count()) {
        const i64 row = task / n_products, cell = task % n_products;
        const double product = a[cell / b_width * n_rows + row] * b[cell % b_width * n_rows + row];
        fetch_add(sums + leaves[row] * n_products + cell, __double2ll_rn(product * scales[cell]));
    }
}
