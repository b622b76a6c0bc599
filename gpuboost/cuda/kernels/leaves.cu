// Kernels over the training table's rows and their leaves.

// A thread for each row. blockIdx.y is the tree.
extern "C" __global__ void find_leaves(
    const u8* __restrict__ by_row, i64 n_rows, i64 row_bytes, const Node* __restrict__ nodes,
    u32* leaves) {
    for (i64 row = thread_index(); row < n_rows; row += thread_count()) {
        leaves[blockIdx.y * n_rows + row] = leaf_of(nodes, blockIdx.y, by_row + row * row_bytes);
    }
}

extern "C" __global__ void leaf_scores(
    const u32* __restrict__ leaves, i64 n_rows, const double* __restrict__ values, i64 width,
    const double* __restrict__ z, i64 n_slopes, double* out) {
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

// The products of each row of `a` with each of `b`. Their sums are in fixed point, since the order
// of the additions is not known. `largest` has the magnitudes of the rows of `a`, and then of `b`.
struct Products {
    const double* a;
    const double* b;
    const double* largest;
    i64 n_a, n_b, n_rows, bits;
};

INLINE double scale_of(const Products& products, i64 i, i64 j) {
    return fixed_point_factor(
        products.largest[i] * products.largest[products.n_a + j], products.bits);
}

// blockIdx.y is a row of `a`. If `is_staged`, a block first adds up its own rows in shared memory,
// since all blocks would otherwise queue for the few sums.
extern "C" __global__ void leaf_products(
    Products products, const u32* leaves, i64 n_records, i64 is_staged, i64* sums) {
    DYNAMIC_SHARED(u32, words);
    const i64 i = blockIdx.y, n_b = products.n_b, n_staged = is_staged * n_records * n_b;
    const auto sum_of = [&](i64 leaf, i64 j) { return sums + (leaf * products.n_a + i) * n_b + j; };
    for (i64 word = threadIdx.x; word < 2 * n_staged; word += blockDim.x) words[word] = 0;
    __syncthreads();
    for (i64 j = 0; j < n_b; ++j) {
        const double scale = scale_of(products, i, j);
        const double *a = products.a + i * products.n_rows, *b = products.b + j * products.n_rows;
        for (i64 row = thread_index(); row < products.n_rows; row += thread_count()) {
            const i64 amount = __double2ll_rn(a[row] * b[row] * scale),
                      cell = j * n_records + leaves[row];
            if (is_staged) add_in_halves(words + cell, words + n_staged + cell, amount);
            else fetch_add(sum_of(leaves[row], j), amount);
        }
    }
    __syncthreads();
    for (u32 cell = threadIdx.x; cell < n_staged; cell += blockDim.x) {
        const i64 sum = join_halves(words[cell], words[n_staged + cell]);
        if (sum) fetch_add(sum_of(cell % u32(n_records), cell / u32(n_records)), sum);
    }
}

extern "C" __global__ void unscale_products(
    Products products, const i64* sums, i64 n_sums, double* out) {
    for (i64 cell = thread_index(); cell < n_sums; cell += thread_count()) {
        out[cell] = sums[cell] /
            scale_of(products, cell / products.n_b % products.n_a, cell % products.n_b);
    }
}
