// The two-class loss in one pass, as in cpu/logistic.py.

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
