// Fills and copies as kernels, of which alone a graph is made.

extern "C" __global__ void clear_words(i64* words, i64 n_words) {
    clear(words, n_words, thread_index(), thread_count());
}

// blockIdx.y is a piece, whose three entries are its address, its first word in `packed`, and its
// number of words.
extern "C" __global__ void pack_words(const i64* pieces, i64* packed) {
    const i64* piece = pieces + 3 * blockIdx.y;
    const i64* words = reinterpret_cast<const i64*>(piece[0]);
    for (i64 i = thread_index(); i < piece[2]; i += thread_count()) packed[piece[1] + i] = words[i];
}

// blockIdx.y is a row of `taken`.
extern "C" __global__ void take_rows(
    const double* table, i64 width, const u32* places, double* taken) {
    for (i64 i = thread_index(); i < width; i += thread_count())
        taken[blockIdx.y * width + i] = table[places[blockIdx.y] * width + i];
}
