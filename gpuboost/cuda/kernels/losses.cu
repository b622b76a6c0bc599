// The usual losses, as in cpu/losses.py and losses.py, and the one pass that ends a round.

constexpr double EPSILON = 2.220446049250313e-16;

// `LossKind` and `KernelLoss` in backend/losses.py.
enum LossKind { SQUARED_ERROR, LOGISTIC, SOFTMAX };
struct Loss {
    const void* y;
    const void* weights;
    i64 weight_bytes;  // 8 for doubles, 1 for booleans, or 0 for none
    i64 kind, n_outputs;
    double floor;
};

struct Derived {
    double loss, g, h;
};

// Of the cell of y `at` a flat index. A gap has no loss, and next to no curvature.
INLINE Derived one_target(const Loss& loss, i64 at, double f) {
    const double y = loss.kind == SQUARED_ERROR ? static_cast<const double*>(loss.y)[at]
                                                : static_cast<const float*>(loss.y)[at];
    if (y != y) return {0, 0, EPSILON};
    if (loss.kind == SQUARED_ERROR) return {(f - y) * (f - y), 2 * (f - y), 2};
    const double sign = 2 * y - 1, margin = sign * f, odds = exp(-fabs(margin));
    const double larger = 1 / (1 + odds), smaller = odds * larger;
    const double wrong = margin > 0 ? smaller : larger;
    return {
        log1p(odds) - (margin > 0 ? 0 : margin), -sign * wrong,
        fmax(fmax(smaller * larger, loss.floor * wrong), EPSILON)};
}

// A row's weighted loss at the scores `f(k)`. Each output's derivatives go to `take(k, g, h)`.
template <typename Score, typename Take>
INLINE double loss_at(const Loss& loss, i64 row, Score f, Take take) {
    const double weight = loss.weight_bytes == 8 ? static_cast<const double*>(loss.weights)[row]
        : loss.weight_bytes                      ? static_cast<const u8*>(loss.weights)[row]
                                                 : 1;
    if (loss.kind != SOFTMAX) {
        double sum = 0;
#pragma unroll 1
        for (int k = 0; k < loss.n_outputs; ++k) {
            const Derived own = one_target(loss, row * loss.n_outputs + k, f(k));
            take(k, own.g * weight, own.h * weight);
            sum += own.loss;
        }
        return sum * weight;
    }
    const int label = int(static_cast<const float*>(loss.y)[row]);
    const double own = f(label);
    double largest = own, total = 0;
#pragma unroll 1
    for (int k = 0; k < loss.n_outputs; ++k) largest = fmax(largest, f(k));
#pragma unroll 1
    for (int k = 0; k < loss.n_outputs; ++k) total += exp(f(k) - largest);
#pragma unroll 1
    for (int k = 0; k < loss.n_outputs; ++k) {
        const double p = exp(f(k) - largest) / total, g = p - (k == label);
        take(k, g * weight, fmax(fmax(p * (1 - p), loss.floor * fabs(g)), EPSILON) * weight);
    }
    return (log(total) + (largest - own)) * weight;
}

// From `before` to `after`, both (K, n_rows), by `step` times an update. That is an array of the
// same shape or, if it is null, the leaf values of a tree for each output.
struct Move {
    const double* before;
    double* after;
    const double* update;
    const u8* by_row;
    const Node* nodes;
    const double* values;
    i64 row_bytes, n_rows;
    double step;
};

// What a block has found: the sum of its rows' losses, and their largest derivatives.
struct Findings {
    double loss, g, h;
};

INLINE Findings gather(const Findings& own) {
    __shared__ double room[MOST_WARPS];
    const double loss = block_reduce(own.loss, Plus(), room),
                 g = block_reduce(own.g, Larger(), room);
    return {loss, g, block_reduce(own.h, Larger(), room)};
}

// Moves the `n_own` rows from `first` on, or else reads the `rows` that have already moved, and
// divides their loss by `size`. It also writes any derivatives, and their `largest`.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 4) end_round(
    Loss loss, Move move, i64 first, const u32* rows, i64 n_own, double size, double* mean_loss,
    double* g, double* h, double* largest, Findings* of_blocks, u32* arrivals) {
    Findings own{};
    for (i64 i = thread_index(); i < n_own; i += thread_count()) {
        const i64 row = rows ? rows[i] : first + i;
        double score = 0;
#pragma unroll 1
        for (int k = 0; k < loss.n_outputs; ++k) {
            const i64 at = k * move.n_rows + row;
            score = rows ? move.after[at] : move.before[at];
            if (rows) continue;
            const u8* codes = move.by_row + row * move.row_bytes;
            score += move.step *
                (move.update ? move.update[at] : move.values[leaf_of(move.nodes, k, codes)]);
            move.after[at] = score;
        }
        own.loss += loss_at(
            loss, i,
            [&](int k) { return loss.n_outputs > 1 ? move.after[k * move.n_rows + row] : score; },
            [&](int k, double slope, double curvature) {
                if (g) g[k * n_own + i] = slope, h[k * n_own + i] = curvature;
                own.g = fmax(own.g, fabs(slope)), own.h = fmax(own.h, curvature);
            });
    }
    own = gather(own);
    if (threadIdx.x == 0) of_blocks[blockIdx.x] = own;
    if (!arrives_last(arrivals, gridDim.x)) return;

    own = {};
    for (u32 block = threadIdx.x; block < gridDim.x; block += blockDim.x) {
        const Findings found = of_blocks[block];
        own = {own.loss + found.loss, fmax(own.g, found.g), fmax(own.h, found.h)};
    }
    own = gather(own);
    if (threadIdx.x) return;
    *mean_loss = own.loss / size;
    if (largest) largest[0] = own.g, largest[1] = own.h;
}
