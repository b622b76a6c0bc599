// Shared by all kernels. NVRTC has no standard headers, so the few names needed are made here.

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char i8;
typedef long long i64;

// Tests run these files on the CPU, and define their own.
#ifndef DYNAMIC_SHARED
#define DYNAMIC_SHARED(type, name) extern __shared__ type name[]
#endif

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;
constexpr double LARGEST_DOUBLE = 1.7976931348623157e308;

// `NODE` in backend.py, which explains the fields.
struct Node {
    double gain, lower, upper;
    i64 count, start, stop;
    u64 key;
    u32 tree, parent_slot, child, column;
    u8 low, cut;
};
static_assert(sizeof(Node) == 80, "must match NODE");

// `TREE_NODE` in model/terms.py.
struct TreeNode {
    double threshold, gain;
    i64 cover;
    u32 column, child;
    u8 missing_right;
};
static_assert(sizeof(TreeNode) == 40, "must match TREE_NODE");

// Indices are 64-bit throughout: a table may have more than 2^31 cells.
__device__ __forceinline__ i64 thread_index() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ __forceinline__ i64 thread_count() { return i64(gridDim.x) * blockDim.x; }
__device__ __forceinline__ int lane_index() { return threadIdx.x % WARP; }

// A value of a float32 or float64 table.
__device__ __forceinline__ double table_value(const u8* table, int itemsize, i64 cell) {
    return itemsize == 8 ? reinterpret_cast<const double*>(table)[cell]
                         : reinterpret_cast<const float*>(table)[cell];
}

// Two's complement makes the unsigned addition right for signed numbers too.
__device__ __forceinline__ i64 fetch_add(i64* address, i64 amount) {
    return i64(atomicAdd(reinterpret_cast<u64*>(address), u64(amount)));
}
