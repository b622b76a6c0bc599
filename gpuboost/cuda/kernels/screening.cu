// The passes over all rows around a tree's screened levels, as in cpu/screening.py.
//
// blockIdx.y is the tree. A leaf's slot is its path from the root as bits, filled up with zeros to
// the screen's depth. So the leaves below any node are a range of slots.

// As in backend/trees.py.
constexpr double LEAST_SAMPLE_SHARE = 0.125;
constexpr int MOST_SLOTS = 1 << 10;

INLINE double rounded_up(double value) {
    int exponent;
    const double fraction = frexp(value, &exponent);
    return ldexp(floor(fraction * 64 + 1.37) / 64, exponent);
}

INLINE double lot(i64 number) {
    const u32 x = u32(number) * 0x9E3779B1u;
    return ((x ^ x >> 15) * 0x85EBCA6Bu >> 1) * 0x1p-31;
}

// The rows of this block's tree.
struct TreeRows {
    const Growth& growth;
    const TreeInputs& inputs;
    const Scales scales{inputs, blockIdx.y};

    INLINE i64 at(i64 row) const { return blockIdx.y * growth.n_training + row; }
    INLINE double g(i64 row) const { return inputs.g[at(row)] * scales.g; }
    INLINE double h(i64 row) const { return inputs.h[at(row)] * scales.h; }

    INLINE void set_derivatives(i64 row, double weight) const {
        reinterpret_cast<Pair*>(growth.derivatives)[at(row)] = {
            whole_gradient(g(row) * weight), whole_hessian(h(row) * weight)};
    }

    INLINE u32 slot_of(i64 row) const {
        const u8* codes = growth.by_row + row * growth.row_bytes;
        for (u32 at = blockIdx.y, slot = 0, bit = 1 << inputs.depth;;) {
            const Route route = growth.nodes[at].route;
            if (route.child == at) return slot;
            const bool is_right = goes_right(growth.nodes[at], route, codes);
            bit /= 2, slot += is_right * bit, at = route.child + is_right;
        }
    }
};

// Calls `visit(id, n_slots)` for each node whose range begins at `slot`, and so last for any leaf.
template <typename Visit>
INLINE void for_nodes_from(const Growth& growth, u32 slot, i64 depth, Visit visit) {
    for (u32 at = blockIdx.y, n_slots = 1 << depth;;) {
        const u32 child = growth.nodes[at].route.child;
        if (slot % n_slots == 0) visit(at, n_slots);
        if (child == at) return;
        n_slots /= 2, at = child + bool(slot & n_slots);
    }
}

extern "C" __global__ void draw_sample(Growth growth, TreeInputs inputs) {
    __shared__ i64 room[MOST_WARPS], reserved;
    const TreeRows rows{growth, inputs};
    const double* spread = growth.spreads + 3 * blockIdx.y;
    const double squares = fmax(spread[0], 1.0), slope = fmax(spread[2], 1.0);
    const double least = LEAST_SAMPLE_SHARE * inputs.n_surveyed,
                 most = inputs.share * inputs.n_surveyed;
    const double third = fmin(fmax(0.75 * slope * slope / squares, least), most) / 3;
    const double of_g = rounded_up(2 * third / slope),
                 of_h = rounded_up(third / fmax(spread[1], 1.0));
    const auto chance = [&](i64 row) {
        return fabs(rows.g(row)) * of_g + rows.h(row) * of_h +
            (inputs.always ? inputs.always[row] : 0);
    };
    const i64 salt = *inputs.seed + blockIdx.y * 0x632BE5ABll + inputs.first_row;
    Node& root = growth.nodes[blockIdx.y];

    const i64 n_rows = growth.n_training, stride = i64(gridDim.x) * BLOCK_ROWS;
    for (i64 first = i64(blockIdx.x) * BLOCK_ROWS; first < n_rows; first += stride) {
        const auto row_at = [&](int i) { return first + i * BLOCK_THREADS + threadIdx.x; };
        u32 drawn = 0;  // a bit for each row
#pragma unroll
        for (int i = 0; i < LANE_ROWS; ++i) {
            const i64 row = min(row_at(i), n_rows - 1);
            drawn |= (lot(salt + row) < chance(row) & row == row_at(i)) << i;
        }
        const Scan counts = block_scan(__popc(drawn), room, warp_count());
        if (threadIdx.x == 0) {
            fetch_add(&root.count, counts.total);
            reserved = fetch_add(&root.stop, counts.total);
        }
        __syncthreads();
        for (i64 place = reserved + counts.through; drawn; drawn &= drawn - 1) {
            const i64 row = row_at(__ffs(drawn) - 1);
            growth.rows[--place] = u32(row);
            rows.set_derivatives(row, 1 / fmin(chance(row), 1.0));
        }
    }
}

// Adds to `sums` of (trees, slots, 3).
extern "C" __global__ void sum_leaves(Growth growth, TreeInputs inputs, i64* sums) {
    __shared__ u32 words[5][MOST_SLOTS];  // the halves of g and of h, and the count
    const TreeRows rows{growth, inputs};
    const int n_slots = 1 << inputs.depth;
    for (int slot = threadIdx.x; slot < n_slots; slot += blockDim.x) {
        for (int word = 0; word < 5; ++word) words[word][slot] = 0;
    }
    __syncthreads();
    for (i64 row = thread_index(); row < growth.n_training; row += thread_count()) {
        const i64 g = whole_gradient(rows.g(row)), h = whole_hessian(rows.h(row));
        const u32 slot = rows.slot_of(row);
        add_in_halves(&words[0][slot], &words[1][slot], g);
        add_in_halves(&words[2][slot], &words[3][slot], h);
        atomicAdd(&words[4][slot], 1u);
    }
    __syncthreads();
    for (int slot = threadIdx.x; slot < n_slots; slot += blockDim.x) {
        if (!words[4][slot]) continue;
        i64* own = sums + 3 * (i64(blockIdx.y) * n_slots + slot);
        fetch_add(own, join_halves(words[0][slot], words[1][slot]));
        fetch_add(own + 1, join_halves(words[2][slot], words[3][slot]));
        fetch_add(own + 2, words[4][slot]);
    }
}

// A thread for each slot.
extern "C" __global__ void __launch_bounds__(MOST_SLOTS)
    settle(Growth growth, i64 depth, const i64* sums) {
    __shared__ i64 room[MOST_WARPS], before[3][MOST_SLOTS + 1];
    const u32 slot = threadIdx.x, tree = blockIdx.y;
    const bool has_slot = slot < 1 << depth;
    for (int channel = 0; channel < 3; ++channel) {
        const i64 own = has_slot ? sums[3 * ((i64(tree) << depth) + slot) + channel] : 0;
        before[channel][slot + 1] = block_scan(own, room, warp_count()).through;
        if (slot == 0) before[channel][0] = 0;
    }
    __syncthreads();
    if (!has_slot) return;
    for_nodes_from(growth, slot, depth, [&](u32 id, u32 n_slots) {
        const auto sum = [&](int channel) {
            return before[channel][slot + n_slots] - before[channel][slot];
        };
        Node& node = growth.nodes[id];
        node.count = sum(2);
        growth.values[id] = value_of(sum, 0, rule_of(growth, node)) * growth.units[tree];
    });
}

// A thread for each slot makes room for its leaf's rows. A slot with no leaf gets the record
// `unused`.
extern "C" __global__ void __launch_bounds__(MOST_SLOTS)
    open_leaves(Growth growth, i64 depth, const i64* own_sums, i64 unused, u32* ids) {
    __shared__ i64 room[MOST_WARPS];
    const i64 place = (i64(blockIdx.y) << depth) + threadIdx.x;
    const bool has_slot = threadIdx.x < 1 << depth;
    const i64 count = has_slot ? own_sums[3 * place + 2] : 0;
    const i64 start =
        blockIdx.y * growth.n_drawn + block_scan(count, room, warp_count()).through - count;
    if (!has_slot) return;
    ids[place] = u32(unused);
    for_nodes_from(growth, threadIdx.x, depth, [&](u32 id, u32) {
        Node& node = growth.nodes[id];
        if (node.route.child == id) node.start = node.stop = start, ids[place] = id;
    });
}

extern "C" __global__ void hand_out(Growth growth, TreeInputs inputs, const u32* ids) {
    __shared__ u32 counts[MOST_SLOTS];
    __shared__ i64 reserved[MOST_SLOTS];
    const TreeRows rows{growth, inputs};
    const int n_slots = 1 << inputs.depth;
    for (int slot = threadIdx.x; slot < n_slots; slot += blockDim.x) counts[slot] = 0;

    const i64 n_rows = growth.n_training, stride = i64(gridDim.x) * BLOCK_ROWS;
    for (i64 first = i64(blockIdx.x) * BLOCK_ROWS; first < n_rows; first += stride) {
        const auto row_at = [&](int i) { return first + i * BLOCK_THREADS + threadIdx.x; };
        u32 slots[LANE_ROWS], ranks[LANE_ROWS];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < LANE_ROWS; ++i) {
            if (row_at(i) >= n_rows) continue;
            rows.set_derivatives(row_at(i), 1);
            slots[i] = rows.slot_of(row_at(i)), ranks[i] = atomicAdd(&counts[slots[i]], 1u);
        }
        __syncthreads();
        for (int slot = threadIdx.x; slot < n_slots; slot += blockDim.x) {
            Node& leaf = growth.nodes[ids[i64(blockIdx.y) * n_slots + slot]];
            if (counts[slot]) reserved[slot] = fetch_add(&leaf.stop, counts[slot]);
            counts[slot] = 0;
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < LANE_ROWS; ++i) {
            if (row_at(i) < n_rows)
                rows_at(growth, inputs.depth)[reserved[slots[i]] + ranks[i]] = u32(row_at(i));
        }
    }
}
