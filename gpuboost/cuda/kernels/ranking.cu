// LambdaMART's derivatives and the NDCG, as in cpu/ranking.py. A warp takes a query, and each of
// its lanes holds one of the top places.

constexpr double WIDEST_GAP = 300;

// As in backend/losses.py.
struct Queries {
    const u32* rows;
    const u32* starts;
    const double* gains;
    const double* weights;
    const double* discounts;
};

// The row at this lane's place, or -1 past the last. It is an index among the query's `n` rows.
INLINE int find_top(const u32* rows, int n, const double* f) {
    double score = 0;
    int own = -1;
    for (int first = 0; first < n; first += WARP) {
        const int next = first + lane_index();
        const double fetched = next < n ? f[rows[next]] : 0;
        for (int j = first; j < min(n, first + WARP); ++j) {
            const double entrant = __shfl_sync(ALL_LANES, fetched, j - first);
            const u32 beaten = __ballot_sync(ALL_LANES, own < 0 || entrant > score);
            if (!beaten) continue;
            const double score_above = __shfl_up_sync(ALL_LANES, score, 1);
            const int above = __shfl_up_sync(ALL_LANES, own, 1), place = __ffs(beaten) - 1;
            if (lane_index() > place) score = score_above, own = above;
            if (lane_index() == place) score = entrant, own = j;
        }
    }
    return own;
}

// A pair's share of the derivatives of its lower row. The upper gets the opposite gradient.
struct Lambda {
    double g, h;
};

struct Ranked {
    double odds, gain, discount;
};

INLINE Lambda lambda_of(const Ranked& upper, const Ranked& lower) {
    const double change = (upper.gain - lower.gain) * fmax(upper.discount - lower.discount, 0.0);
    const double share = 1 / (upper.odds + lower.odds);
    const double wins = upper.odds * share, loses = lower.odds * share;
    return {change * (change > 0 ? loses : wins), fabs(change) * wins * loses};
}

extern "C" __global__ void rank_queries(
    Queries queries, i64 n_queries, const double* f, double* g, double* h, double* found) {
    for (i64 query = thread_index() / WARP; query < n_queries; query += thread_count() / WARP) {
        const u32* rows = queries.rows + queries.starts[query];
        const double* gains = queries.gains + queries.starts[query];
        const int n = queries.starts[query + 1] - queries.starts[query];
        const int own = find_top(rows, n, f);
        const double discount = own < 0 ? 0 : queries.discounts[lane_index()];
        const double ndcg = warp_reduce(gains[max(own, 0)] * discount, Plus());
        if (lane_index() == 0) found[query] = queries.weights[query] * ndcg;
        if (!g) continue;

        const double best = f[rows[__shfl_sync(ALL_LANES, own, 0)]];
        const auto odds = [&](int j) { return exp(-fmin(best - f[rows[j]], WIDEST_GAP)); };
        const Ranked top{odds(max(own, 0)), gains[max(own, 0)], discount};
        Lambda of_top{};
        double total = 0;
        // Each lane takes a row of a tile. The tile goes round the warp, and so meets every place.
        for (int first = 0; first < n; first += WARP) {
            const int j = first + lane_index();
            // Past the last row, a discount that no place exceeds leaves no pair.
            Ranked row = j < n ? Ranked{odds(j), gains[j], 0} : Ranked{1, 0, 1};
            for (int place = 0; place < min(n, WARP); ++place) {
                if (__shfl_sync(ALL_LANES, own, place) == j)
                    row.discount = queries.discounts[place];
            }
            Lambda of_row{};
            for (int turn = 0; turn < WARP; ++turn) {
                const Lambda pull = lambda_of(top, row);
                of_top = {of_top.g - pull.g, of_top.h + pull.h}, total += fabs(pull.g);
                const auto pass = [](double x) {
                    return __shfl_sync(ALL_LANES, x, (lane_index() + 1) % WARP);
                };
                of_row = {pass(of_row.g + pull.g), pass(of_row.h + pull.h)};
                row = {pass(row.odds), pass(row.gain), pass(row.discount)};
            }
            if (j < n) g[rows[j]] = of_row.g, h[rows[j]] = of_row.h;
        }
        __syncwarp();
        if (own >= 0) g[rows[own]] += of_top.g, h[rows[own]] += of_top.h;
        __syncwarp();
        total = 2 * warp_reduce(total, Plus());
        const double factor = queries.weights[query] * (total ? log1p(total) / total : 0);
        for (int j = lane_index(); j < n; j += WARP) g[rows[j]] *= factor, h[rows[j]] *= factor;
    }
}
