// The classifiers' losses in one pass, as in cpu/log_loss.py.

constexpr double EPSILON = 2.220446049250313e-16;

extern "C" __global__ void logistic_losses(
    const float* y, const double* f, const double* update, double step, i64 n_rows, double* losses) {
    for (i64 i = thread_index(); i < n_rows; i += thread_count()) {
        const double margin = (2 * y[i] - 1) * (f[i] + step * update[i]);
        losses[i] = log1p(exp(-fabs(margin))) - (margin > 0 ? 0 : margin);
    }
}

extern "C" __global__ void logistic_terms(
    const float* y, const double* f, double floor, i64 n_rows, double* g, double* h) {
    for (i64 i = thread_index(); i < n_rows; i += thread_count()) {
        const double sign = 2 * y[i] - 1, odds = exp(-fabs(f[i]));
        const double larger = 1 / (1 + odds), smaller = odds * larger;
        const double wrong = sign * f[i] > 0 ? smaller : larger;
        g[i] = -sign * wrong;
        h[i] = fmax(fmax(smaller * larger, floor * wrong), EPSILON);
    }
}

// A row's largest score, and the sum of exp(score - largest). `f` points to its first class.
struct Softmax {
    double largest, total;
};

__device__ __forceinline__ Softmax softmax(const double* f, i64 n_classes, i64 n_rows) {
    Softmax row{f[0], 0};
    for (i64 k = 1; k < n_classes; ++k) row.largest = fmax(row.largest, f[k * n_rows]);
    for (i64 k = 0; k < n_classes; ++k) row.total += exp(f[k * n_rows] - row.largest);
    return row;
}

extern "C" __global__ void softmax_losses(
    const float* y, const double* f, i64 n_classes, i64 n_rows, double* losses) {
    for (i64 i = thread_index(); i < n_rows; i += thread_count()) {
        const Softmax row = softmax(f + i, n_classes, n_rows);
        losses[i] = log(row.total) + (row.largest - f[i64(y[i]) * n_rows + i]);
    }
}

extern "C" __global__ void softmax_terms(
    const float* y, const double* f, double floor, i64 n_classes, i64 n_rows, double* g, double* h) {
    for (i64 i = thread_index(); i < n_rows; i += thread_count()) {
        const Softmax row = softmax(f + i, n_classes, n_rows);
        for (i64 k = 0, at = i; k < n_classes; ++k, at += n_rows) {
            const double p = exp(f[at] - row.largest) / row.total;
            g[at] = p - (y[i] == k);
            h[at] = fmax(fmax(p * (1 - p), floor * fabs(g[at])), EPSILON);
        }
    }
}
