// From the table's values to bin codes and scaled columns.

// A thread for each cell. NaN is above no edge, and so lands in bin 0.
extern "C" __global__ void bin_values(
    const u8* table, int itemsize, i64 n_rows, i64 table_width, const u32* columns, i64 n_columns,
    const double* edges, u8* by_row, u8* by_column) {
    for (i64 cell = thread_index(); cell < n_rows * n_columns; cell += thread_count()) {
        const i64 row = cell / n_columns, j = cell % n_columns;
        const double x = table_value(table, itemsize, row * table_width + columns[j]);
        int code = 0;
        for (int step = 128; step > 0; step /= 2) {
            if (edges[j * 256 + code + step - 1] < x) code += step;
        }
        by_row[cell] = by_column[j * n_rows + row] = u8(code);
    }
}

// A thread for each row, so that neighbours write side by side.
extern "C" __global__ void standardise(
    const u8* table, int itemsize, i64 n_rows, i64 table_width, const u32* columns, i64 n_columns,
    const double* low, const double* high, const double* centre, const double* scale, double* z) {
    for (i64 row = thread_index(); row < n_rows; row += thread_count()) {
        for (i64 j = 0; j < n_columns; ++j) {
            const double x = table_value(table, itemsize, row * table_width + columns[j]);
            const double clipped = fmin(fmax(x, low[j]), high[j]);
            z[j * n_rows + row] = isnan(x) ? 0.0 : (clipped - centre[j]) * (1 / scale[j]);
        }
        z[n_columns * n_rows + row] = 1.0;
    }
}
