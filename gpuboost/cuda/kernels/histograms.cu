// Histograms, built in shared memory.

// Shared memory has native atomics for 32 bits only. A bin is two words for each of two channels,
// and one of count, which is an odd stride and so spreads over the banks.
constexpr int BIN_WORDS = 5;

__device__ __forceinline__ void add_in_halves(u32* words, i64 amount) {
    const u32 low = u32(amount);
    const u32 carry = u32(atomicAdd(words, low) + low) < low;
    const u32 high = u32(u64(amount) >> 32) + carry;
    if (high) atomicAdd(words + 1, high);
}

__device__ __forceinline__ i64 join_halves(const u32* words) {
    return i64(u64(words[1]) << 32 | words[0]);
}

// The host does not know how large each node is, so every node gets `n_parts` blocks along x. They
// take turns at its pieces of rows, and those left without a piece return at once. blockIdx.y is a
// tile of columns that fits in shared memory, and blockIdx.z is a pair of channels.
extern "C" __global__ void __launch_bounds__(1024) build_histograms(
    const u8* __restrict__ by_row, const u32* __restrict__ offsets, i64 n_columns, int tile_columns,
    const i64* __restrict__ derivatives, i64 n_sets, i64 n_rows, i64 width,
    const u32* __restrict__ rows, const Node* nodes, const u32* ids, int n_parts, int piece_rows,
    i64* histograms) {
    DYNAMIC_SHARED(u32, words);
    const i64 slot = blockIdx.x / n_parts;
    const Node& node = nodes[ids[slot]];
    const i64 start = node.start + i64(blockIdx.x % n_parts) * piece_rows, stop = node.stop;
    if (start >= stop) return;

    const i64 first_column = i64(blockIdx.y) * tile_columns;
    const u32 n_tiled = u32(min(i64(tile_columns), n_columns - first_column));
    const u32* tile_offsets = offsets + first_column;
    const u32 first_bin = tile_offsets[0], n_bins = tile_offsets[n_tiled] - first_bin;
    for (u32 word = threadIdx.x; word < n_bins * BIN_WORDS; word += blockDim.x) words[word] = 0;
    __syncthreads();

    // Neighbouring threads take the columns of one row: their reads coalesce and their bins differ.
    const i64 channel = 2 * blockIdx.z;
    const bool has_second = channel + 1 < width;
    const i64* pairs = derivatives + node.tree % n_sets * n_rows * width + channel;
    for (i64 piece = start; piece < stop; piece += i64(n_parts) * piece_rows) {
        const u32 n_cells = u32(min(i64(piece_rows), stop - piece)) * n_tiled;
        for (u32 cell = threadIdx.x; cell < n_cells; cell += blockDim.x) {
            const i64 row = rows[piece + cell / n_tiled];
            const u32 j = cell % n_tiled, code = by_row[row * n_columns + first_column + j];
            u32* bin = words + (tile_offsets[j] - first_bin + code) * BIN_WORDS;
            add_in_halves(bin, pairs[row * width]);
            if (has_second) add_in_halves(bin + 2, pairs[row * width + 1]);
            atomicAdd(bin + 4, 1u);
        }
    }
    __syncthreads();

    const i64 n_channels = width + 1;
    i64* tile = histograms + (slot * offsets[n_columns] + first_bin) * n_channels;
    for (u32 b = threadIdx.x; b < n_bins; b += blockDim.x) {
        const u32* bin = words + b * BIN_WORDS;
        if (bin[4] == 0) continue;
        i64* sums = tile + b * n_channels;
        fetch_add(sums + channel, join_halves(bin));
        if (has_second) fetch_add(sums + channel + 1, join_halves(bin + 2));
        if (channel == 0) fetch_add(sums + n_channels - 1, bin[4]);
    }
}
