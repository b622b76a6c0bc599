// A fitted model's trees on a table's own values.

// A node, as residents.py packs it. From the lowest bits up, `link` has the column, whether a gap
// goes right, and the left child. A leaf leads to itself. Reading forks is what bounds a walk, so
// they are eight bytes where that is enough.
template <typename Value, typename Link>
struct alignas(sizeof(Value) + sizeof(Link) > 8 ? 16 : 8) Fork {
    static constexpr int COLUMN_BITS = sizeof(Link) == 4 ? 8 : 31;
    Link link;
    Value threshold;

    INLINE u32 column() const { return link & ((1u << COLUMN_BITS) - 1); }
    INLINE u32 child() const { return link >> (COLUMN_BITS + 1); }
    INLINE bool sends_right(Value x) const {
        return link >> COLUMN_BITS & 1 ? !(x <= threshold) : x > threshold;
    }
};

// The fork of a node with a set has a NaN for its threshold, whose low bits say which set it is.
struct Set {
    double threshold;
    u32 rights[SET_WORDS];

    INLINE bool sends_right(double x) const {
        return is_in_set(rights, x == x ? 1 + u32(fmin(fmax(ceil(x - threshold), 0.0), 254.0)) : 0);
    }
};

// `Trees` in model/terms.py, with forks for its nodes.
struct Forest {
    const void* forks;
    const double* values;
    const u32* roots;
    const u32* outputs;
    const double* slopes;
    const u32* slope_columns;
    const Set* sets;  // null if there are none
    i64 n_trees, width, n_slopes;
    i64 is_scalar;  // all trees add to the first score, and have no slopes
};

constexpr int TREES_IN_FLIGHT = 4;  // a walk mostly waits for its next fork

// Takes a row down several trees at once. `x(column)` is its value.
template <bool HAS_SETS, typename Fork, typename Row>
INLINE void walk(const Fork* __restrict__ forks, const Set* sets, u32* at, Row x) {
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
#pragma unroll
        for (int i = 0; i < TREES_IN_FLIGHT; ++i) {
            const Fork fork = forks[at[i]];
            has_moved |= fork.child() != at[i];
            const auto value = x(fork.column());
            at[i] = fork.child() +
                (HAS_SETS && fork.threshold != fork.threshold
                     ? sets[u32(__double_as_longlong(fork.threshold))].sends_right(value)
                     : fork.sends_right(value));
        }
    }
}

// Adds the trees in order, as the CPU does. `scores` points to the row's first.
template <bool HAS_SETS, typename Fork, typename Row>
INLINE void add_to_row(const Forest& forest, Row x, double* scores, i64 n_rows) {
    // The score that was last added to stays in a register.
    u32 output = 0;
    double score = scores[0];
    for (int first = 0; first < forest.n_trees; first += TREES_IN_FLIGHT) {
        u32 leaves[TREES_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < TREES_IN_FLIGHT; ++i)
            leaves[i] = forest.roots[min(first + i, int(forest.n_trees) - 1)];
        walk<HAS_SETS>(static_cast<const Fork*>(forest.forks), forest.sets, leaves, x);
#pragma unroll
        for (int i = 0; i < TREES_IN_FLIGHT; ++i) {
            const int tree = first + i;
            if (tree >= forest.n_trees) break;
            if (forest.is_scalar) {
                score += forest.values[leaves[i]];
                continue;
            }
#pragma unroll 1
            for (int v = 0; v < int(forest.width); ++v) {
                if (const u32 next = forest.outputs[tree] + v; next != output) {
                    scores[output * n_rows] = score;
                    output = next, score = scores[next * n_rows];
                }
                const i64 cell = i64(leaves[i]) * int(forest.width) + v;
                score += forest.values[cell];
#pragma unroll 1
                for (int j = 0; j < int(forest.n_slopes); ++j) {
                    score += forest.slopes[cell * forest.n_slopes + j] *
                        x(forest.slope_columns[tree * forest.n_slopes + j]);
                }
            }
        }
    }
    scores[output * n_rows] = score;
}

// Copies the block's rows to shared memory, each to the bank of its thread. A warp takes eight
// columns of four rows at a time, which is a compromise between the two memories.
template <typename Value>
INLINE void stage(const Table& table, Value* staged) {
    const i64 first_row = thread_index() - threadIdx.x;
    const Value* cells = static_cast<const Value*>(table.cells) + first_row * table.width;
    const int width = table.width, n_rows = min(table.n_rows - first_row, i64(blockDim.x));
#pragma unroll 1
    for (int j = lane_index() % 8; j < width; j += 8) {
#pragma unroll
        for (int i = 0; i < WARP; i += 4) {
            const int row = warp_index() * WARP + i + lane_index() / 8;
            if (row < n_rows) staged[j * blockDim.x + row] = cells[row * width + j];
        }
    }
    __syncthreads();
}

// A thread for each row. Short links mean that the rows are narrow enough to be staged.
template <typename Value, typename Link, bool HAS_SETS = false>
INLINE void add_to_table(const Table& table, const Forest& forest, void* shared, double* scores) {
    constexpr bool IS_STAGED = sizeof(Link) == 4;
    if constexpr (IS_STAGED) stage(table, static_cast<Value*>(shared));
    const i64 row = thread_index();
    if (row >= table.n_rows) return;
    const Value* cells = static_cast<const Value*>(table.cells) + row * table.width;
    const Value* staged = static_cast<Value*>(shared) + threadIdx.x;
    const auto x = [&](u32 j) { return IS_STAGED ? staged[j * blockDim.x] : cells[j]; };
    add_to_row<HAS_SETS, Fork<Value, Link>>(forest, x, scores + row, table.n_rows);
}

extern "C" __global__ void __launch_bounds__(1024, 1)
    add_trees(Table table, Forest forest, i64 is_staged, double* scores) {
    DYNAMIC_SHARED(u32, words);
    if (forest.sets) return add_to_table<double, u64, true>(table, forest, words, scores);
    const bool is_single = table.itemsize == 4;
    if (is_single && is_staged) add_to_table<float, u32>(table, forest, words, scores);
    if (is_single && !is_staged) add_to_table<float, u64>(table, forest, words, scores);
    if (!is_single && is_staged) add_to_table<double, u32>(table, forest, words, scores);
    if (!is_single && !is_staged) add_to_table<double, u64>(table, forest, words, scores);
}
