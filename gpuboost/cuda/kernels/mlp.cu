// The network of neural/training.py. A training step is two launches: the gradient, and the
// descent.

constexpr int HIDDEN = 64, TILE_ROWS = 8;

struct Gated {
    float value, slope;
};

INLINE Gated gated(float x) {
    const float reciprocal = 1 / sqrtf(1 + x * x);
    const float sine = x * reciprocal, opening = 0.5f + 0.5f * sine;
    return {x * opening, opening + 0.5f * sine * reciprocal * reciprocal};
}

extern "C" __global__ void gate(float* inputs, i64 n_inputs, float* values, i64 n_values) {
    for (i64 i = thread_index(); i < n_values; i += thread_count()) {
        const Gated unit = i < n_inputs ? gated(inputs[i]) : Gated{1, 0};
        values[i] = unit.value;
        if (i < n_inputs) inputs[i] = unit.slope;
    }
}

// A view of floats in any memory.
struct Matrix {
    float* cells;
    int n_rows, n_columns, row_step, column_step = 1;

    INLINE float& operator()(int i, int j) const { return cells[i * row_step + j * column_step]; }
    INLINE Matrix transposed() const { return {cells, n_columns, n_rows, column_step, row_step}; }
    INLINE Matrix without_ones() const { return {cells, n_rows, n_columns - 1, row_step}; }
    INLINE float* end() const { return cells + n_rows * n_columns; }
};

INLINE Matrix matrix_at(float* cells, int n_rows, int n_columns) {
    return {cells, n_rows, n_columns, n_columns};
}

// The block calls `work(i, j)` for each cell of such a matrix, and then waits.
template <typename Work>
INLINE void for_cells(u32 n_rows, u32 n_columns, Work work) {
    for (u32 cell = threadIdx.x; cell < n_rows * n_columns; cell += blockDim.x) {
        work(cell / n_columns, cell % n_columns);
    }
    __syncthreads();
}

// Hands each entry of the product to `take(i, j, entry)`.
template <typename Take>
INLINE void multiply(const Matrix& a, const Matrix& b, Take take) {
    for_cells(a.n_rows, b.n_columns, [&](int i, int j) {
        float sum = 0;
#pragma unroll 8
        for (int k = 0; k < a.n_columns; ++k) sum = fmaf(a(i, k), b(k, j), sum);
        take(i, j, sum);
    });
}

INLINE void multiply_into(const Matrix& out, const Matrix& a, const Matrix& b) {
    multiply(a, b, [&](int i, int j, float entry) { out(i, j) = entry; });
}

// The vector of parameters, or one of gradients. Each layer is (units, inputs + 1).
struct Layers {
    float* factors;
    Matrix first, second, last;
};

INLINE Layers layers_at(float* vector, int n_inputs, int n_outputs) {
    const Matrix first = matrix_at(vector + n_inputs, HIDDEN, n_inputs);
    const Matrix second = matrix_at(first.end(), HIDDEN, HIDDEN + 1);
    return {vector, first, second, matrix_at(second.end(), n_outputs, HIDDEN + 1)};
}

// A hidden layer on a tile's rows. The values end in a one. Errors take the place of the slopes.
struct Hidden {
    Matrix values, slopes;

    INLINE void activate(const Matrix& layer, const Matrix& inputs) const {
        if (threadIdx.x < values.n_rows) values(threadIdx.x, HIDDEN) = 1;
        multiply(layer, inputs.transposed(), [&](int unit, int row, float input) {
            const Gated own = gated(input);
            values(row, unit) = own.value, slopes(row, unit) = own.slope;
        });
    }

    INLINE Matrix errors_from(const Matrix& later_errors, const Matrix& later_layer) const {
        multiply(later_errors, later_layer.without_ones(), [&](int row, int unit, float error) {
            slopes(row, unit) *= error;
        });
        return slopes;
    }
};

// `NetworkTask` in backend/network.py.
struct NetworkTask {
    const float* inputs;
    const double* base_score;
    const double* unit;
    const double* gradient_unit;
    i64 n_rows, n_inputs, batch_rows;
    double jitter, output_penalty;
};

// A block takes TILE_ROWS of the batch forward and back, and writes a gradient of its own.
// `scratch` has room for each row's outputs and twice its inputs, whose widths are not known here.
extern "C" __global__ void __launch_bounds__(512, 1) network_gradient(
    NetworkTask task, Loss loss, float* parameters, i64 n_parameters, const i64* batch,
    float* scratch, float* gradients) {
    __shared__ float room[4][TILE_ROWS * (HIDDEN + 1)];
    const i64 first_row = i64(blockIdx.x) * TILE_ROWS;
    const int n = min(task.batch_rows - first_row, i64(TILE_ROWS));
    const int n_inputs = task.n_inputs, n_outputs = loss.n_outputs;
    const Matrix x = matrix_at(scratch + first_row * (2 * n_inputs + n_outputs), n, n_inputs);
    const Matrix scaled = matrix_at(x.end(), n, n_inputs);
    const Matrix outputs = matrix_at(scaled.end(), n, n_outputs);
    const auto units = [&](int place) { return matrix_at(room[place], n, HIDDEN + 1); };
    const Hidden lower{units(0), units(1).without_ones()}, upper{units(2), units(3).without_ones()};
    const Layers w = layers_at(parameters, n_inputs, n_outputs);

    const auto row_of = [&](const i64* walk, int r) {
        return (walk[0] + (first_row + r) * walk[1]) % task.n_rows;
    };
    for_cells(n, n_inputs, [&](int r, int j) {
        const auto input = [&](const i64* walk) {
            return task.inputs[row_of(walk, r) * n_inputs + j];
        };
        const float noise = task.jitter && j + 1 < n_inputs ? input(batch + 2) : 0;
        x(r, j) = input(batch) + float(task.jitter) * noise, scaled(r, j) = x(r, j) * w.factors[j];
    });
    lower.activate(w.first, scaled);
    upper.activate(w.second, lower.values);
    multiply_into(outputs.transposed(), w.last, upper.values.transposed());

    for_cells(n, 1, [&](int r, int) {  // each output makes way for its error
        const auto score = [&](int k) { return outputs(r, k) * *task.unit + task.base_score[k]; };
        loss_at(loss, row_of(batch, r), score, [&](int k, double g, double) {
            outputs(r, k) =
                float(g / *task.gradient_unit) + float(task.output_penalty) * outputs(r, k);
        });
    });
    const Matrix upper_errors = upper.errors_from(outputs, w.last);
    const Matrix lower_errors = lower.errors_from(upper_errors, w.second);

    const Layers gradient = layers_at(gradients + blockIdx.x * n_parameters, n_inputs, n_outputs);
    multiply_into(gradient.last, outputs.transposed(), upper.values);
    multiply_into(gradient.second, upper_errors.transposed(), lower.values);
    multiply_into(gradient.first, lower_errors.transposed(), scaled);
    multiply(lower_errors, w.first, [&](int r, int j, float error) { x(r, j) *= error; });
    for_cells(1, n_inputs, [&](int, int j) {
        float sum = 0;
        for (int r = 0; r < n; ++r) sum += x(r, j);
        gradient.factors[j] = sum;
    });
}

// As `multiply`, for a `b` of HIDDEN columns. A thread keeps a square of entries in registers,
// which takes a quarter of the loads.
template <typename Take>
INLINE void multiply_in_squares(const Matrix& a, const Matrix& b, Take take) {
    constexpr int SIDE = 4, APART = HIDDEN / SIDE;
    for_cells(ceil_div(a.n_rows, SIDE), APART, [&](int band, int j) {
        float sums[SIDE * SIDE] = {};
        for (int k = 0; k < a.n_columns; ++k) {
#pragma unroll
            for (int cell = 0; cell < SIDE * SIDE; ++cell) {
                const int i = min(band * SIDE + cell / SIDE, a.n_rows - 1);
                sums[cell] = fmaf(a(i, k), b(k, j + cell % SIDE * APART), sums[cell]);
            }
        }
#pragma unroll
        for (int cell = 0; cell < SIDE * SIDE; ++cell) {
            const int i = band * SIDE + cell / SIDE;
            if (i < a.n_rows) take(i, j + cell % SIDE * APART, sums[cell]);
        }
    });
}

// A row of `step_factors`.
struct StepFactors {
    float momentum, memory, decay, adam_length, muon_length;
};

constexpr int LEVELLING_STEPS = 3;
constexpr float GAIN = 2.32f, DAMPING = 0.8f, TINY_SQUARE = 1e-20f;

// Of a square matrix of HIDDEN rows, for all threads of the block.
INLINE float frobenius_norm(const Matrix& matrix) {
    __shared__ float squares[HIDDEN];
    for_cells(1, HIDDEN, [&](int, int u) {
        float sum = 0;
        for (int v = 0; v < HIDDEN; ++v) sum += matrix(v, u) * matrix(v, u);
        squares[u] = sum;
    });
    float total = 0;
    for (int u = 0; u < HIDDEN; ++u) total += squares[u];
    return sqrtf(total);
}

// By one block. `ahead` holds the layer's momentum, transposed, and `room` is as large.
INLINE void muon(const Matrix& layer, float* ahead, float* room, const StepFactors& factors) {
    __shared__ float cells[HIDDEN * HIDDEN];
    const Matrix gram = matrix_at(cells, HIDDEN, HIDDEN);
    Matrix x = matrix_at(ahead, layer.n_columns, HIDDEN), next = matrix_at(room, x.n_rows, HIDDEN);
#pragma unroll 1
    for (int step = 0; step < LEVELLING_STEPS; ++step) {
        multiply_in_squares(x.transposed(), x, [&](int v, int u, float sum) { gram(v, u) = sum; });
        const float norm = step ? 1 : frobenius_norm(gram) + TINY_SQUARE;
        const float gain = GAIN / sqrtf(norm), damping = DAMPING / norm;
        multiply_in_squares(x, gram, [&](int j, int u, float cubed) {
            next(j, u) = gain * (x(j, u) - damping * cubed);
        });
        const Matrix spent = x;
        x = next, next = spent;
    }
    for_cells(HIDDEN, layer.n_columns, [&](int u, int j) {
        layer(u, j) = factors.decay * layer(u, j) - factors.muon_length * x(j, u);
    });
}

// The gradient is the sum of `n_parts`. A block takes WARP parameters, and its warps add them up.
// A hidden layer's step needs all of its gradient, and so is left to the last block.
extern "C" __global__ void descend(
    float* parameters, float* parts, i64 n_parts, float* moments, i64 size, i64 n_inputs,
    const float* of_step, u32* arrivals) {
    __shared__ float of_warps[BLOCK_THREADS / WARP][WARP];
    const i64 i = i64(blockIdx.x) * WARP + lane_index();
    float gradient = 0;
#pragma unroll 8
    for (i64 part = warp_index(); part < n_parts && i < size; part += warp_count())
        gradient += parts[part * size + i];
    of_warps[warp_index()][lane_index()] = gradient;
    __syncthreads();

    const StepFactors factors = *reinterpret_cast<const StepFactors*>(of_step);
    float *sums = moments, *squares = moments + size;
    const Layers w = layers_at(parameters, n_inputs, 0), room = layers_at(squares, n_inputs, 0);
    if (!warp_index() && i < size) {
        for (int warp = 1; warp < warp_count(); ++warp) gradient += of_warps[warp][lane_index()];
        sums[i] = factors.momentum * sums[i] + gradient;
        if (i < n_inputs || squares + i >= room.last.cells) {
            squares[i] = factors.memory * squares[i] + gradient * gradient + TINY_SQUARE;
            parameters[i] =
                factors.decay * parameters[i] - factors.adam_length * sums[i] / sqrtf(squares[i]);
        } else {
            const Matrix own = squares + i < room.second.cells ? room.first : room.second;
            const int cell = squares + i - own.cells, unit = cell / own.n_columns;
            own.cells[cell % own.n_columns * HIDDEN + unit] = factors.momentum * sums[i] + gradient;
        }
    }
    if (!arrives_last(arrivals, gridDim.x)) return;
    muon(w.first, room.first.cells, parts, factors);
    muon(w.second, room.second.cells, parts, factors);
}
