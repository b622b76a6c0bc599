// From the table's values to bin codes and scaled columns.

// CuPy compiles every kernel to take a subnormal float32 for zero, so its bits are read instead.
INLINE bool is_subnormal(u32 bits) {
    return (bits << 1) && !(bits << 1 >> 24);
}

// `FloatClass` in vetting.py.
enum FloatClass { INFINITE = 1, NOT_A_NUMBER = 2, SUBNORMAL = 4 };

template <typename Float>
INLINE u32 classes_of(const void* cells, i64 n_cells) {
    u32 found = 0;
#pragma unroll 4
    for (i64 i = thread_index(); i < n_cells; i += thread_count()) {
        const Float x = static_cast<const Float*>(cells)[i];
        found |= INFINITE * isinf(x) | NOT_A_NUMBER * isnan(x);
        if (sizeof x == 4) found |= SUBNORMAL * is_subnormal(static_cast<const u32*>(cells)[i]);
    }
    return found;
}

extern "C" __global__ void inspect(const void* cells, i64 itemsize, i64 n_cells, u32* found) {
    const u32 own =
        itemsize == 4 ? classes_of<float>(cells, n_cells) : classes_of<double>(cells, n_cells);
    const u32 of_warp = warp_reduce(own, [](u32 a, u32 b) { return a | b; });
    if (of_warp && lane_index() == 0) atomicOr(found, of_warp);
}

extern "C" __global__ void widen(const void* floats, i64 n_cells, double* doubles) {
    for (i64 i = thread_index(); i < n_cells; i += thread_count()) {
        const u32 bits = static_cast<const u32*>(floats)[i];
        const double tiny = (bits & 0x7fffff) * (bits >> 31 ? -0x1p-149 : 0x1p-149);
        doubles[i] = is_subnormal(bits) ? tiny : static_cast<const float*>(floats)[i];
    }
}

// Codes by row come in tiles of so many columns.
constexpr int PADDED_COLUMNS = 16;

// Writes one row of the tile blockIdx.x, which is padded with zeros.
template <typename Code>
INLINE void write_row(u8* by_row, i64 row, i64 n_columns, Code code_of) {
    const i64 first = blockIdx.x * PADDED_COLUMNS;
    const auto eight_from = [&](int start) {
        u64 codes = 0;
#pragma unroll 4
        for (int j = start; j < min(i64(start + 8), n_columns - first); ++j)
            codes |= u64(code_of(j, first + j)) << j % 8 * 8;
        return i64(codes);
    };
    reinterpret_cast<Pair*>(by_row)[row * gridDim.x + blockIdx.x] = {eight_from(0), eight_from(8)};
}

// In these two, blockIdx.x is a tile of columns, and the threads along y take a row each.
INLINE i64 first_row() {
    return i64(blockIdx.y) * blockDim.x + threadIdx.x;
}
INLINE i64 row_stride() { return i64(gridDim.y) * blockDim.x; }

extern "C" __global__ void lay_out(
    CodeColumns columns, const u32* rows, i64 n_rows, u8* by_row, u8* by_column) {
    for (i64 row = first_row(); row < n_rows; row += row_stride()) {
        const CodeRow codes{columns, rows ? rows[row] : row};
        write_row(by_row, row, columns.n_places, [&](int, i64 column) {
            return by_column[column * n_rows + row] = codes[column];
        });
    }
}

// NaN is above no edge, and so lands in bin 0.
extern "C" __global__ void bin_values(
    Table table, const u32* __restrict__ columns, i64 n_columns, const double* edges,
    u8* __restrict__ by_row, u8* __restrict__ by_column) {
    __shared__ double own_edges[PADDED_COLUMNS * 256];
    const i64 first_edge = i64(blockIdx.x) * PADDED_COLUMNS * 256;
    for (int i = threadIdx.x; i < PADDED_COLUMNS * 256 && first_edge + i < n_columns * 256;
         i += blockDim.x) {
        own_edges[i] = edges[first_edge + i];
    }
    __syncthreads();
    for (i64 row = first_row(); row < table.n_rows; row += row_stride()) {
        write_row(by_row, row, n_columns, [&](int j, i64 column) {
            const double x = value_at(table, row, columns[column]);
            int code = 0;
#pragma unroll
            for (int step = 128; step > 0; step /= 2)
                code += own_edges[j * 256 + code + step - 1] < x ? step : 0;
            return by_column[column * table.n_rows + row] = u8(code);
        });
    }
}

// A thread for each row, so that neighbours write side by side.
extern "C" __global__ void standardise(
    Table table, const u32* columns, i64 n_columns, const double* low, const double* high,
    const double* centre, const double* scale, double* z) {
    for (i64 row = thread_index(); row < table.n_rows; row += thread_count()) {
#pragma unroll 2
        for (i64 j = 0; j < n_columns; ++j) {
            const double x = value_at(table, row, columns[j]),
                         clipped = fmin(fmax(x, low[j]), high[j]);
            z[j * table.n_rows + row] = isnan(x) ? 0.0 : (clipped - centre[j]) * (1 / scale[j]);
        }
        z[n_columns * table.n_rows + row] = 1.0;
    }
}
