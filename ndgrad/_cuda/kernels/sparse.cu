// A CSR matrix times a dense one.
#include "common.cuh"

// A warp takes `1 << column_bits` columns of one row of the result. Its other lanes share out the row's terms.
KERNEL(csr_matmul)(i64 warps, S* out, const S* values, const S* dense, const i64* indices, const i64* indptr, i64 width,
                   Divider strips, i64 column_bits) {
    constexpr int WARP = 32, RUN = 256;  // a lane sums so many terms apart, which keeps a long row accurate
    const int lane = threadIdx.x % WARP, columns = 1 << column_bits, sharers = WARP >> column_bits;
    EACH_THREAD(thread, warps * WARP) {
        i64 row = thread / WARP;
        const i64 column = split(strips, row) * columns + lane % columns, end = column < width ? indptr[row + 1] : 0;
        W total = 0;
        for (i64 at = indptr[row] + lane / columns; at < end;) {
            W sum = 0;
            for (const i64 until = least<i64>(at + RUN * sharers, end); at < until; at += sharers)
                sum += (values ? widen(values[at]) : W(1)) * widen(dense[indices[at] * width + column]);
            total += sum;
        }
        for (int distance = columns; distance < WARP; distance *= 2)
            total += __shfl_xor_sync(0xffffffff, total, distance);
        if (lane < columns && column < width) out[row * width + column] = narrow(total);
    }
}
