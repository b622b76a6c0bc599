// Columns made of two others, by the `OPERATIONS` of data/pairs.py.

// A recipe is an operation and two places in `columns`. `z` is (columns, rows).
extern "C" __global__ void pair_columns(
    Table table, const u32* columns, const double* z, const u32* recipes, i64 n_recipes,
    double* made) {
    for (i64 i = thread_index(); i < table.n_rows * n_recipes; i += thread_count()) {
        const i64 row = i / n_recipes;
        const u32* recipe = recipes + 3 * (i - row * n_recipes);
        const u32 operation = recipe[0];
        const auto operand = [&](u32 j) {
            return operation > 2 ? z[j * table.n_rows + row] : value_at(table, row, columns[j]);
        };
        const double p = operand(recipe[1]), q = operand(recipe[2]);
        const double result =
            operation == 1 ? p * q : operation == 2 ? p / q : operation == 3 ? p + q : p - q;
        made[i] = result + 0 * result;  // turns infinity into NaN
    }
}
