// Columns made of two others, by the `OPERATIONS` of data/pairs.py.

// `z` is (columns, rows). With no `places`, the first `n_made` are made.
extern "C" __global__ void pair_columns(
    Table table, const u32* columns, i64 n_columns, const double* z, const u32* places, i64 n_made,
    double* made) {
    const u32 n_pairs = n_columns * (n_columns - 1) / 2;
    for (i64 i = thread_index(); i < table.n_rows * n_made; i += thread_count()) {
        const i64 row = i / n_made;
        const u32 k = i - row * n_made, place = places ? places[k] : k, operation = place / n_pairs;
        u32 a = 0, b = 1 + place % n_pairs;
        for (; b >= n_columns; ++a) b -= n_columns - a - 2;
        const auto operand = [&](u32 j) {
            return operation > 2 ? z[j * table.n_rows + row] : value_at(table, row, columns[j]);
        };
        const double p = operand(a), q = operand(b);
        const double result = operation == 1 ? p * q
            : operation == 2                 ? p / q
            : operation == 3                 ? p + q
                                             : p - q;
        made[i] = result + 0 * result;  // turns infinity into NaN
    }
}
