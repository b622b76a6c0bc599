// What a split gains: the arithmetic of cpu/gains.py, which explains it, in the same order.

constexpr double ROUNDING = 1e-18, COUPLED_ROUNDING = 1e-12;

// `MOST_COUPLED` in backend.py.
constexpr int MOST_COUPLED = 4;
constexpr int MOST_COUPLINGS = MOST_COUPLED * (MOST_COUPLED - 1) / 2;

__device__ __forceinline__ double leaf_value(double g, double h, double lower, double upper) {
    return fmin(fmax(-g / h, lower), upper);
}

__device__ __forceinline__ double strength(double g, double h, double lower, double upper) {
    const double value = leaf_value(g, h, lower, upper);
    return -value * (2 * g + h * value);
}

__device__ __forceinline__ double bounded_gain(
    double gl, double hl, double gr, double hr, double lower, double upper, int direction) {
    const double left = leaf_value(gl, hl, lower, upper), right = leaf_value(gr, hr, lower, upper);
    if (left == right || direction * (right - left) < 0) return 0;
    const double parent = leaf_value(gl + gr, hl + hr, lower, upper);
    const double left_gain = (parent - left) * (2 * gl + hl * (parent + left));
    return left_gain + (parent - right) * (2 * gr + hr * (parent + right));
}

// The sums of a full Hessian, padded to one size so that every loop unrolls into registers.
struct CoupledSums {
    i64 g[MOST_COUPLED], diagonal[MOST_COUPLED], couplings[MOST_COUPLINGS], count;

    // Calls `visit(channel, own entry, the same entry of other)` for each channel in use.
    template <typename Visit>
    __device__ __forceinline__ void zip(CoupledSums& other, int width, Visit visit) {
        const int n_couplings = width * (width - 1) / 2;
#pragma unroll
        for (int v = 0; v < MOST_COUPLED; ++v) {
            if (v < width) visit(v, g[v], other.g[v]);
            if (v < width) visit(width + v, diagonal[v], other.diagonal[v]);
        }
#pragma unroll
        for (int c = 0; c < MOST_COUPLINGS; ++c) {
            if (c < n_couplings) visit(2 * width + c, couplings[c], other.couplings[c]);
        }
        visit(2 * width + n_couplings, count, other.count);
    }

    __device__ __forceinline__ double strength(int width, const double* penalties) const {
        double matrix[MOST_COUPLED + 1][MOST_COUPLED];
        const double margin = double(width * count);
#pragma unroll
        for (int i = 0; i < MOST_COUPLED; ++i) {
#pragma unroll
            for (int j = 0; j < i; ++j) matrix[i][j] = -double(couplings[i * (i - 1) / 2 + j]);
            matrix[i][i] = i < width ? double(diagonal[i]) + penalties[i] + margin : 1;
            matrix[MOST_COUPLED][i] = double(g[i]);
        }
        double total = 0;
#pragma unroll
        for (int j = 0; j < MOST_COUPLED; ++j) {
            const double inverse = 1 / matrix[j][j];
            total += matrix[MOST_COUPLED][j] * matrix[MOST_COUPLED][j] * inverse;
#pragma unroll
            for (int k = j + 1; k < MOST_COUPLED; ++k) {
                const double factor = matrix[k][j] * inverse;
#pragma unroll
                for (int i = k; i <= MOST_COUPLED; ++i) matrix[i][k] -= matrix[i][j] * factor;
            }
        }
        return total;
    }
};
