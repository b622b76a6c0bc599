// What threads do together. Every thread of the warp, or of the block, must make these calls.

struct Plus {
    template <typename T>
    INLINE T operator()(T a, T b) const {
        return a + b;
    }
};

struct Larger {
    template <typename T>
    INLINE T operator()(T a, T b) const {
        return max(a, b);
    }
};

// Every lane gets the result.
template <typename T, typename Combine>
INLINE T warp_reduce(T own, Combine combine) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        own = combine(own, __shfl_xor_sync(ALL_LANES, own, distance));
    }
    return own;
}

// Every thread gets the result, which rounds alike on every run. `room` is shared, a word a warp.
template <typename T, typename Combine>
INLINE T block_reduce(T own, Combine combine, T* room) {
    own = warp_reduce(own, combine);
    if (lane_index() == 0) room[warp_index()] = own;
    __syncthreads();
    own = room[0];
#pragma unroll 4
    for (int warp = 1; warp < warp_count(); ++warp) own = combine(own, room[warp]);
    __syncthreads();
    return own;
}

struct Scan {
    i64 through, total;  // up to and with this thread's number, and over all threads
};

// Over the block's first `n_warps`, if the others have returned.
INLINE Scan block_scan(i64 own, i64* room, int n_warps) {
    for (int distance = 1; distance < WARP; distance *= 2) {
        const i64 earlier = __shfl_up_sync(ALL_LANES, own, distance);
        if (lane_index() >= distance) own += earlier;
    }
    if (lane_index() == WARP - 1) room[warp_index()] = own;
    __syncthreads();
    Scan scan{own, 0};
#pragma unroll 4
    for (int warp = 0; warp < n_warps; ++warp) {
        scan.total += room[warp];
        if (warp < warp_index()) scan.through += room[warp];
    }
    __syncthreads();
    return scan;
}

// Whether this is the last of `n_blocks` to get here. That one sees all that the others wrote, and
// can finish their work without another launch. It leaves `arrivals` at zero, as it was found.
INLINE bool arrives_last(u32* arrivals, u32 n_blocks) {
    __shared__ bool is_last;
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        is_last = atomicInc(arrivals, n_blocks - 1) == n_blocks - 1;  // which wraps around
        if (is_last) __threadfence();
    }
    __syncthreads();
    return is_last;
}

// Two's complement makes the unsigned addition right for signed numbers too.
INLINE i64 fetch_add(i64* address, i64 amount) {
    return i64(atomicAdd(reinterpret_cast<u64*>(address), u64(amount)));
}

// Shared memory has native atomics for 32 bits only, so a 64-bit sum there is two words.
INLINE void add_in_halves(u32* low, u32* high, i64 amount) {
    atomicAdd(high, u32((u64(amount) + atomicAdd(low, u32(amount))) >> 32));
}

INLINE i64 join_halves(u32 low, u32 high) { return i64(u64(high) << 32 | low); }
