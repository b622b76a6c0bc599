// A fitted model's trees on a table's own values.

// Made by residents.py. The top bit of `column` sends a gap right. A leaf leads to itself.
template <typename Value>
struct alignas(16) Fork {
    u32 column, child;
    Value threshold;
};

// `Trees` in model/terms.py, with forks for its nodes.
struct Forest {
    const void* forks;
    const double* values;
    const u32* roots;
    const u32* outputs;
    const double* slopes;
    const u32* slope_columns;
    i64 n_trees, width, n_slopes;
};

constexpr int TREES_IN_FLIGHT = 4;  // a walk mostly waits for its next fork

// Takes a row down several trees at once. `x(column)` is its value.
template <typename Value, typename Row>
INLINE void walk(const Fork<Value>* __restrict__ forks, u32* at, Row x) {
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
#pragma unroll
        for (int i = 0; i < TREES_IN_FLIGHT; ++i) {
            const Fork<Value> fork = forks[at[i]];
            const Value value = x(fork.column & 0x7fffffff);
            has_moved |= fork.child != at[i];
            at[i] = fork.child +
                (fork.column >> 31 ? !(value <= fork.threshold) : value > fork.threshold);
        }
    }
}

// Adds the trees in order, as the CPU does. `scores` points to the row's first.
template <typename Value, typename Row>
INLINE void add_to_row(const Forest& forest, Row x, double* scores, i64 n_rows) {
    // The score that was last added to stays in a register.
    u32 output = 0;
    double score = scores[0];
    for (int first = 0; first < forest.n_trees; first += TREES_IN_FLIGHT) {
        u32 leaves[TREES_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < TREES_IN_FLIGHT; ++i)
            leaves[i] = forest.roots[min(first + i, int(forest.n_trees) - 1)];
        walk(static_cast<const Fork<Value>*>(forest.forks), leaves, x);
#pragma unroll
        for (int i = 0; i < TREES_IN_FLIGHT; ++i) {
            const int tree = first + i;
            if (tree >= forest.n_trees) break;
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

// A thread for each row. If `is_staged`, it copies the row to a bank of its own in shared memory.
template <typename Value>
INLINE void add_to_table(
    const Table& table, const Forest& forest, bool is_staged, void* shared, double* scores) {
    Value* staged = static_cast<Value*>(shared) + threadIdx.x;
    for (i64 row = thread_index(); row < table.n_rows; row += thread_count()) {
        const Value* cells = static_cast<const Value*>(table.cells) + row * table.width;
        if (!is_staged) {
            add_to_row<Value>(
                forest, [&](u32 column) { return cells[column]; }, scores + row, table.n_rows);
            continue;
        }
        for (int column = 0; column < table.width; ++column)
            staged[column * blockDim.x] = cells[column];
        add_to_row<Value>(
            forest, [&](u32 column) { return staged[column * blockDim.x]; }, scores + row,
            table.n_rows);
    }
}

extern "C" __global__ void add_trees(Table table, Forest forest, i64 is_staged, double* scores) {
    DYNAMIC_SHARED(u32, words);
    if (table.itemsize == 4)
        add_to_table<float>(table, forest, is_staged, words, scores);
    else
        add_to_table<double>(table, forest, is_staged, words, scores);
}
