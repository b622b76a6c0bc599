// Shared by all kernels. NVRTC has no standard headers, so the few names needed are made here.

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char i8;
typedef long long i64;

// Tests run these files on the CPU, and define their own.
#ifndef DYNAMIC_SHARED
#define DYNAMIC_SHARED(type, name) extern __shared__ __align__(16) type name[]
#endif

#define INLINE __device__ __forceinline__

constexpr int WARP = 32, MOST_WARPS = 32;
constexpr int BLOCK_THREADS = 256;  // of a kernel that names no other size
constexpr u32 ALL_LANES = 0xffffffffu;
constexpr double LARGEST_DOUBLE = 1.7976931348623157e308;

// Indices are 64-bit throughout: a table may have more than 2^31 cells.
INLINE i64 thread_index() {
    return i64(blockIdx.x) * blockDim.x + threadIdx.x;
}
INLINE i64 thread_count() { return i64(gridDim.x) * blockDim.x; }
INLINE int lane_index() { return threadIdx.x % WARP; }
INLINE int warp_index() { return threadIdx.x / WARP; }
INLINE int warp_count() { return blockDim.x / WARP; }

INLINE i64 ceil_div(i64 dividend, i64 divisor) { return (dividend + divisor - 1) / divisor; }

// The length of the stretch from 0 on for which `holds(i)`.
template <typename Holds>
INLINE u32 count_leading(u32 n, Holds holds) {
    u32 low = 0;
    for (u32 high = n; low < high;) {
        const u32 middle = (low + high) / 2;
        if (holds(middle)) low = middle + 1;
        else high = middle;
    }
    return low;
}

// A bit for each bin: `SET_BYTES` in model/terms.py.
constexpr int SET_WORDS = 8;

INLINE bool is_in_set(const u32* set, u32 bin) { return set[bin / 32] >> bin % 32 & 1; }

// A C-contiguous matrix of float32 or float64.
struct Table {
    const void* cells;
    i64 itemsize, n_rows, width;
};

INLINE double value_at(const Table& table, i64 row, i64 column) {
    const i64 cell = row * table.width + column;
    return table.itemsize == 8 ? static_cast<const double*>(table.cells)[cell]
                               : static_cast<const float*>(table.cells)[cell];
}

// Sixteen bytes, which move in one instruction.
struct alignas(16) Pair {
    i64 first, second;
};
