// Greedy matching of rows with columns. A block takes a table.
#include "common.cuh"

// Each thread rules out a candidate if it can, and then one goes in order through those that are left.
KERNEL(match)(i64 tables, i64* out, const i64* candidates, const i64* ranking, i64 rows, i64 columns, i64 depth) {
    __shared__ i64 pending_rows[THREADS], pending_columns[THREADS];
    const i64 count = rows * depth;
    EACH_BLOCK(table, tables) {
        i64 *column_of = out + table * (rows + columns), *row_of = column_of + rows, pairs = 0;
        const auto is_free = [=](i64 row, i64 column) {
            return column >= 0 && column_of[row] < 0 && row_of[column] < 0;
        };
        for (i64 at = threadIdx.x; at < rows + columns; at += THREADS) column_of[at] = -1;
        __syncthreads();
        for (i64 first = 0; first < count; first += THREADS) {
            if (first + threadIdx.x < count) {
                const i64 candidate = ranking[table * count + first + threadIdx.x];
                const i64 row = candidate / depth, column = candidates[table * count + candidate];
                pending_rows[threadIdx.x] = row, pending_columns[threadIdx.x] = is_free(row, column) ? column : -1;
            }
            __syncthreads();
            if (threadIdx.x == 0)
                for (i64 at = 0; at < least<i64>(THREADS, count - first) && pairs < depth; at++) {
                    const i64 row = pending_rows[at], column = pending_columns[at];
                    if (is_free(row, column)) column_of[row] = column, row_of[column] = row, pairs++;
                }
            __syncthreads();
        }
    }
}
