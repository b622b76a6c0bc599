// Sending rows down trees.

// Rows that a lane takes at a time, so that a warp reserves room for many with one atomic.
constexpr int LANE_ROWS = 8;

__device__ __forceinline__ bool goes_right(u8 code, u8 low, u8 cut) {
    return code < low || code > cut;
}

// A left child's rows grow up from its parent's start, and a right child's down from the stop.
// Every node gets `n_parts` blocks, whose warps take turns at its rows.
extern "C" __global__ void partition_rows(
    const u8* __restrict__ by_column, i64 n_rows, const u32* __restrict__ source, u32* target,
    Node* nodes, const u32* ids, int n_parts) {
    const Node& node = nodes[ids[blockIdx.x / n_parts]];
    if (node.gain == 0) return;
    const u8* codes = by_column + node.column * n_rows;
    const u8 low = node.low, cut = node.cut;
    Node* children = nodes + node.child;
    const u32 earlier_lanes = (1u << lane_index()) - 1;

    const i64 warp_start = i64(blockIdx.x % n_parts) * blockDim.x + threadIdx.x - lane_index();
    const i64 stride = i64(n_parts) * blockDim.x * LANE_ROWS, stop = node.stop;
    for (i64 first = node.start + warp_start * LANE_ROWS; first < stop; first += stride) {
        u32 rows[LANE_ROWS], lefts[LANE_ROWS], rights[LANE_ROWS];
        int n_left = 0, n_right = 0;
#pragma unroll
        for (int i = 0; i < LANE_ROWS; ++i) {
            const i64 position = first + i * WARP + lane_index();
            const bool exists = position < stop;
            rows[i] = exists ? source[position] : 0;
            const bool right = goes_right(codes[rows[i]], low, cut);
            lefts[i] = __ballot_sync(ALL_LANES, exists && !right);
            rights[i] = __ballot_sync(ALL_LANES, exists && right);
            n_left += __popc(lefts[i]), n_right += __popc(rights[i]);
        }

        i64 left_at = 0, right_at = 0;
        if (lane_index() == 0) {
            left_at = fetch_add(&children[0].stop, n_left);
            right_at = fetch_add(&children[1].start, -n_right) - n_right;
        }
        left_at = __shfl_sync(ALL_LANES, left_at, 0), right_at = __shfl_sync(ALL_LANES, right_at, 0);
#pragma unroll
        for (int i = 0; i < LANE_ROWS; ++i) {
            if (lefts[i] >> lane_index() & 1) {
                target[left_at + __popc(lefts[i] & earlier_lanes)] = rows[i];
            } else if (rights[i] >> lane_index() & 1) {
                target[right_at + __popc(rights[i] & earlier_lanes)] = rows[i];
            }
            left_at += __popc(lefts[i]), right_at += __popc(rights[i]);
        }
    }
}

// A thread for each row. blockIdx.y is the tree.
extern "C" __global__ void find_leaves(
    const u8* __restrict__ by_row, i64 n_rows, i64 n_columns, const Node* __restrict__ nodes,
    u32* leaves) {
    const i64 tree = blockIdx.y;
    for (i64 row = thread_index(); row < n_rows; row += thread_count()) {
        i64 at = tree;
        while (nodes[at].child != at) {
            const Node& node = nodes[at];
            at = node.child + goes_right(by_row[row * n_columns + node.column], node.low, node.cut);
        }
        leaves[tree * n_rows + row] = u32(at);
    }
}

// A thread for each row, which adds the trees in order, as the CPU does.
extern "C" __global__ void add_trees(
    const u8* __restrict__ table, int itemsize, i64 n_rows, i64 table_width,
    const TreeNode* __restrict__ nodes, const double* __restrict__ values, int width,
    const u32* __restrict__ roots, const u32* __restrict__ outputs, i64 n_trees,
    const double* __restrict__ slopes, const u32* __restrict__ slope_columns, int n_slopes,
    double* scores) {
    for (i64 row = thread_index(); row < n_rows; row += thread_count()) {
        for (i64 tree = 0; tree < n_trees; ++tree) {
            i64 at = roots[tree];
            while (nodes[at].child != at) {
                const TreeNode& node = nodes[at];
                const double x = table_value(table, itemsize, row * table_width + node.column);
                at = node.child + (isnan(x) ? node.missing_right : x > node.threshold);
            }
            for (int v = 0; v < width; ++v) {
                double& score = scores[(outputs[tree] + v) * n_rows + row];
                score += values[at * width + v];
                for (int j = 0; j < n_slopes; ++j) {
                    const i64 cell = row * table_width + slope_columns[tree * n_slopes + j];
                    score += slopes[(at * width + v) * n_slopes + j] * table_value(table, itemsize, cell);
                }
            }
        }
    }
}
