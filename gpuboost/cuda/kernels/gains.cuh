// What a split gains: the arithmetic of cpu/gains.py, which explains it, in the same order.

constexpr double ROUNDING = 1e-18, COUPLED_ROUNDING = 1e-12;

// `MOST_COUPLED` in backend/trees.py.
constexpr int MOST_COUPLED = 4;

INLINE double leaf_value(double g, double h, double lower, double upper) {
    return fmin(fmax(-g / h, lower), upper);
}

INLINE double strength(double g, double h, double lower, double upper) {
    const double value = leaf_value(g, h, lower, upper);
    return -value * (2 * g + h * value);
}

INLINE double bounded_gain(
    double gl, double hl, double gr, double hr, double lower, double upper, int direction) {
    const double left = leaf_value(gl, hl, lower, upper), right = leaf_value(gr, hr, lower, upper);
    if (left == right || direction * (right - left) < 0) return 0;
    const double parent = leaf_value(gl + gr, hl + hr, lower, upper);
    const double left_gain = (parent - left) * (2 * gl + hl * (parent + left));
    return left_gain + (parent - right) * (2 * gr + hr * (parent + right));
}

// What the search needs to know about a node, besides its sums.
struct Rule {
    const double* penalties;
    int n_penalties, width;
    double lower, upper;
    bool is_coupled;
};

// Below, `sum(channel)` reads the sums of some rows, laid out as in a histogram's bin.

template <typename Sum>
INLINE double value_of(Sum sum, int v, const Rule& rule) {
    const int w = v % rule.n_penalties;
    const double h = double(sum(rule.width + w)) + rule.penalties[w];
    return leaf_value(double(sum(v)), h, rule.lower, rule.upper);
}

// Of outputs that have a Hessian each, or share one.
template <typename Left, typename Right>
INLINE double free_gain(Left left, Right right, const Rule& rule) {
    const int n_sharing = rule.n_penalties == 1 ? rule.width : 1;
    double gain = 0;
#pragma unroll 1
    for (int w = 0; w < rule.n_penalties; ++w) {
        const double hl = double(left(rule.width + w)) + rule.penalties[w];
        const double hr = double(right(rule.width + w)) + rule.penalties[w];
        double squares = 0;
#pragma unroll 1
        for (int v = w * n_sharing; v < (w + 1) * n_sharing; ++v) {
            const double cross = double(left(v)) * hr - double(right(v)) * hl;
            squares += cross * cross;
        }
        gain += squares / (hl * hr * (hl + hr));
    }
    return gain;
}

// Of a full Hessian, padded to one size so that every loop unrolls into registers.
template <typename Sum>
INLINE double coupled_strength(Sum sum, const Rule& rule) {
    const int width = rule.width;
    const double margin = double(width * sum(2 * width + width * (width - 1) / 2));
    double matrix[MOST_COUPLED + 1][MOST_COUPLED];
#pragma unroll
    for (int i = 0; i < MOST_COUPLED; ++i) {
#pragma unroll
        for (int j = 0; j < i; ++j) {
            matrix[i][j] = i < width ? -double(sum(2 * width + i * (i - 1) / 2 + j)) : 0;
        }
        matrix[i][i] = i < width ? double(sum(width + i)) + rule.penalties[i] + margin : 1;
        matrix[MOST_COUPLED][i] = i < width ? double(sum(i)) : 0;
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

// A plain search has no constraints and no full Hessian.
template <bool IS_PLAIN, typename Left, typename Right>
INLINE double gain_of(Left left, Right right, const Rule& rule, int direction) {
    if constexpr (!IS_PLAIN) {
        if (rule.is_coupled) return coupled_strength(left, rule) + coupled_strength(right, rule);
        if (direction || rule.lower >= -LARGEST_DOUBLE || rule.upper <= LARGEST_DOUBLE) {
            const double hl = double(left(1)) + *rule.penalties,
                         hr = double(right(1)) + *rule.penalties;
            return bounded_gain(left(0), hl, right(0), hr, rule.lower, rule.upper, direction);
        }
    }
    return free_gain(left, right, rule);
}

template <bool IS_PLAIN, typename Sum>
INLINE double penalty_of(Sum sum, const Rule& rule) {
    if (!IS_PLAIN && rule.is_coupled) return coupled_strength(sum, rule) * (1 + COUPLED_ROUNDING);
    double total = 0;
#pragma unroll 1
    for (int v = 0; v < rule.width; ++v) {
        const int w = v % rule.n_penalties;
        const double g = double(sum(v)), penalty = rule.penalties[w];
        const double h = double(sum(rule.width + w)) + penalty;
        const double excess = strength(g, h, rule.lower, rule.upper) -
            strength(g, h + penalty, rule.lower, rule.upper);
        total += excess + ROUNDING * (g * g / h);
    }
    return total;
}
