// Handing a level's rows to its children.

// Rows that a lane takes at a time, so that a block reserves room for many with one atomic.
constexpr int LANE_ROWS = 8, BLOCK_ROWS = BLOCK_THREADS * LANE_ROWS;
constexpr int LEAST_PARTITION_ROWS = BLOCK_ROWS / 2;

// A left child's rows grow up from its parent's start, and a right child's down from the stop.
INLINE void divide(
    const u32* __restrict__ source, int n_rows, const u8* __restrict__ codes, const Route& route,
    const u32* rights, Node* children, u32* target) {
    __shared__ int lefts_of_warps[BLOCK_THREADS / WARP];
    __shared__ i64 reserved[2];
    const int first = warp_index() * WARP * LANE_ROWS + lane_index();
    u32 rows[LANE_ROWS], goes_left = 0;  // a bit for each row
#pragma unroll
    for (int i = 0; i < LANE_ROWS; ++i) rows[i] = source[min(first + i * WARP, n_rows - 1)];
    if (has_set(route)) {  // outside the loop, so that a lane's loads of codes overlap
#pragma unroll
        for (int i = 0; i < LANE_ROWS; ++i) goes_left |= !is_in_set(rights, codes[rows[i]]) << i;
    } else {
#pragma unroll
        for (int i = 0; i < LANE_ROWS; ++i) goes_left |= !is_past_cut(route, codes[rows[i]]) << i;
    }
    goes_left &=
        (1u << min(max(n_rows - first + WARP - 1, 0) / WARP, LANE_ROWS)) - 1;  // rows that exist
    const int own_lefts = warp_reduce(__popc(goes_left), Plus());
    if (lane_index() == 0) lefts_of_warps[warp_index()] = own_lefts;
    __syncthreads();

    int earlier_lefts = 0, n_left = 0;
    for (int warp = 0; warp < BLOCK_THREADS / WARP; ++warp) {
        n_left += lefts_of_warps[warp];
        if (warp < warp_index()) earlier_lefts += lefts_of_warps[warp];
    }
    if (const int side = threadIdx.x; side < 2) {
        const int move = side ? n_left - n_rows : n_left;
        reserved[side] =
            fetch_add(side ? &children[1].start : &children[0].stop, move) + side * move;
    }
    __syncthreads();

#pragma unroll
    for (int i = 0; i < LANE_ROWS; ++i) {
        const bool is_left = goes_left >> i & 1;
        const u32 lefts = __ballot_sync(ALL_LANES, is_left);
        const int place = first + i * WARP;
        const int n_before = earlier_lefts + __popc(lefts & ((1u << lane_index()) - 1));
        if (place < n_rows)
            target[reserved[!is_left] + (is_left ? n_before : place - n_before)] = rows[i];
        earlier_lefts += __popc(lefts);
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 4) partition_rows(
    Growth growth, const u32* ids, i64 n_slots, i64 depth, i64* next_histograms, i64 n_cells) {
    __shared__ i64 room[MOST_WARPS];
    clear(next_histograms, n_cells, thread_index(), thread_count());
    const auto n_rows = [&](int slot) {
        const Node& node = growth.nodes[ids[slot]];
        return (node.gain > 0) * (node.stop - node.start);
    };
    const Deal deal{blockIdx.x, gridDim.x, LEAST_PARTITION_ROWS, LEAST_PARTITION_ROWS};
    for_share(n_slots, deal, room, n_rows, [&](int slot, u32 begin, u32 end) {
        const Node& node = growth.nodes[ids[slot]];
        const Route route = node.route;
        const u32* source = rows_at(growth, depth) + node.start;
        const u8* codes = growth.by_column + route.column * growth.n_rows;
#pragma unroll 1
        for (u32 first = begin; first < end; first += BLOCK_ROWS) {
            const int count = min(end - first, u32(BLOCK_ROWS));
            divide(
                source + first, count, codes, route, node.rights, growth.nodes + route.child,
                rows_at(growth, depth + 1));
        }
    });
}
