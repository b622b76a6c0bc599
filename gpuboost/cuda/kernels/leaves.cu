// Kernels over the training table's rows and their leaves.

// A thread for each row. blockIdx.y is the tree.
extern "C" __global__ void find_leaves(
    const u8* __restrict__ by_row, i64 n_rows, i64 row_bytes, const Node* __restrict__ nodes,
    u32* leaves) {
    for (i64 row = thread_index(); row < n_rows; row += thread_count()) {
        leaves[blockIdx.y * n_rows + row] = leaf_of(nodes, blockIdx.y, by_row + row * row_bytes);
    }
}

extern "C" __global__ void find_leaves_by_column(
    CodeColumns columns, const Node* __restrict__ nodes, u32* leaves) {
    for (i64 row = thread_index(); row < columns.n_rows; row += thread_count()) {
        leaves[blockIdx.y * columns.n_rows + row] =
            leaf_of(nodes, blockIdx.y, CodeRow{columns, row});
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
    const double* h;  // if given, they are those of `leaf_moments`: `a` is g, and `b` is z
    const u32* leaves;
    u32* exponents;  // (records, A, B): the largest biased exponent among each sum's products
    i64* sums;
    i64 n_a, n_b, n_rows, b_stride, n_records, bits, is_staged;
};

// In the next two kernels blockIdx.y is a row of `a`. If `is_staged`, a block first gathers its own
// rows in shared memory, since all blocks would otherwise queue for the few sums.
INLINE i64 sum_index(const Products& p, i64 leaf, i64 j) {
    return (leaf * p.n_a + blockIdx.y) * p.n_b + j;
}

INLINE double b_at(const Products& p, i64 j, i64 row) {
    return p.h && j == p.n_b - 1 ? 1 : p.b[j * p.b_stride + row];
}

INLINE double a_at(const Products& p, i64 row) {
    if (!p.h) return p.a[blockIdx.y * p.n_rows + row];
    const i64 n_outputs = (p.n_a - p.n_b) / 2, k = blockIdx.y - p.n_b;
    if (k >= n_outputs) return p.h[(k - n_outputs) * p.n_rows + row];
    if (k >= 0) return p.a[k * p.n_rows + row];
    double largest = 0;
#pragma unroll 1
    for (i64 other = 0; other < n_outputs; ++other)
        largest = fmax(largest, p.h[other * p.n_rows + row]);
    return largest * b_at(p, blockIdx.y, row);
}

template <class Visit>
INLINE void for_each_product(const Products& p, Visit visit) {
    const bool is_curvature = p.h && 2 * blockIdx.y >= p.n_a + p.n_b;
    for (i64 row = thread_index(); row < p.n_rows; row += thread_count()) {
        const i64 leaf = p.leaves[row];
        const double a = a_at(p, row);
#pragma unroll 1
        for (i64 j = is_curvature ? p.n_b - 1 : 0; j < p.n_b; ++j)
            visit(a * b_at(p, j, row), sum_index(p, leaf, j), j * p.n_records + leaf);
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

constexpr int MOST_SLOPES = 6;

// A thread for each output of each leaf, as in cpu/leaves.py. Fewer slopes are padded with ones on
// the diagonal, so that the system has a fixed size and stays in registers.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 1) solve_leaves(
    const double* moments, i64 n_records, i64 n_outputs, i64 m, const double* penalty,
    double slope_factor, const double* factors, double* values) {
    for (i64 task = thread_index(); task < n_records * n_outputs; task += thread_count()) {
        const double* gram = moments + task / n_outputs * (m + 1 + 2 * n_outputs) * (m + 1);
        const double *g = gram + (m + 1 + task % n_outputs) * (m + 1), *h = g + n_outputs * (m + 1);
        const double* last = gram + m * (m + 1);
        double centres[MOST_SLOPES], system[MOST_SLOPES][MOST_SLOPES + 1];
#pragma unroll
        for (int i = 0; i < MOST_SLOPES; ++i)
            centres[i] = i < m ? last[i] / (last[m] ? last[m] : 1) : 0;
#pragma unroll
        for (int i = 0; i < MOST_SLOPES; ++i) {
            const double* row = gram + i * (m + 1);
#pragma unroll
            for (int j = 0; j < MOST_SLOPES; ++j)
                system[i][j] = i < m && j < m ? row[j] - row[m] * centres[j] : 0;
            system[i][i] += i < m ? slope_factor * *penalty : 1;
            system[i][MOST_SLOPES] = i < m ? g[m] * centres[i] - g[i] : 0;
        }
#pragma unroll
        for (int j = 0; j < MOST_SLOPES; ++j) {
            const double inverse = 1 / system[j][j];
#pragma unroll
            for (int column = j + 1; column <= MOST_SLOPES; ++column) {
                system[j][column] *= inverse;
#pragma unroll
                for (int i = 0; i < MOST_SLOPES; ++i)
                    if (i != j) system[i][column] -= system[i][j] * system[j][column];
            }
        }
        const double factor = factors ? factors[task % n_outputs] : 1;
        double constant = -g[m] / (h[m] + *penalty);
#pragma unroll
        for (int i = 0; i < MOST_SLOPES; ++i) {
            if (i < m) values[task * (m + 1) + i] = factor * system[i][MOST_SLOPES];
            constant -= system[i][MOST_SLOPES] * centres[i];
        }
        values[task * (m + 1) + m] = factor * constant;
    }
}
