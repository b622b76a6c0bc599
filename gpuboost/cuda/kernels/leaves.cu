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
// of the additions is not known. Each sum has its own scale: the Hessian of a leaf whose rows are
// all but settled is tiny beside the others, and is still divided by.
struct Products {
    const double* a;
    const double* b;
    const u32* leaves;
    u32* exponents;  // (records, A, B): the largest biased exponent among each sum's products
    i64* sums;
    i64 n_a, n_b, n_rows, n_records, bits, is_staged;
};

// In the next two kernels blockIdx.y is a row of `a`. If `is_staged`, a block first gathers its own
// rows in shared memory, since all blocks would otherwise queue for the few sums.
INLINE i64 sum_index(const Products& p, i64 leaf, i64 j) {
    return (leaf * p.n_a + blockIdx.y) * p.n_b + j;
}

template <class Visit>
INLINE void for_each_product(const Products& p, Visit visit) {
    for (i64 j = 0; j < p.n_b; ++j) {
        const double *a = p.a + blockIdx.y * p.n_rows, *b = p.b + j * p.n_rows;
        for (i64 row = thread_index(); row < p.n_rows; row += thread_count()) {
            const i64 leaf = p.leaves[row];
            visit(a[row] * b[row], sum_index(p, leaf, j), j * p.n_records + leaf);
        }
    }
}

INLINE double scale_of(const Products& p, i64 index) {
    return factor_for_exponent(i64(p.exponents[index]) - 1022, p.bits);
}

extern "C" __global__ void product_exponents(Products p) {
    DYNAMIC_SHARED(u32, words);
    const u32 n_records = p.n_records, n_staged = p.is_staged * n_records * p.n_b;
    for (u32 cell = threadIdx.x; cell < n_staged; cell += blockDim.x) words[cell] = 0;
    __syncthreads();
    for_each_product(p, [&](double product, i64 index, i64 cell) {
        const u32 exponent = __double_as_longlong(product) >> 52 & 0x7ff;
        if (p.is_staged) atomicMax(words + cell, exponent);
        else atomicMax(p.exponents + index, exponent);
    });
    __syncthreads();
    for (u32 cell = threadIdx.x; cell < n_staged; cell += blockDim.x) {
        const i64 index = sum_index(p, cell % n_records, cell / n_records);
        if (words[cell]) atomicMax(p.exponents + index, words[cell]);
    }
}

extern "C" __global__ void leaf_products(Products p) {
    DYNAMIC_SHARED(u32, words);
    const u32 n_records = p.n_records, n_staged = p.is_staged * n_records * p.n_b;
    for (u32 word = threadIdx.x; word < 2 * n_staged; word += blockDim.x) words[word] = 0;
    __syncthreads();
    for_each_product(p, [&](double product, i64 index, i64 cell) {
        const i64 amount = __double2ll_rn(product * scale_of(p, index));
        if (p.is_staged) add_in_halves(words + cell, words + n_staged + cell, amount);
        else fetch_add(p.sums + index, amount);
    });
    __syncthreads();
    for (u32 cell = threadIdx.x; cell < n_staged; cell += blockDim.x) {
        const i64 sum = join_halves(words[cell], words[n_staged + cell]);
        if (sum) fetch_add(p.sums + sum_index(p, cell % n_records, cell / n_records), sum);
    }
}

extern "C" __global__ void unscale_products(Products p, double* out) {
    for (i64 i = thread_index(); i < p.n_records * p.n_a * p.n_b; i += thread_count()) {
        out[i] = p.sums[i] / scale_of(p, i);
    }
}
