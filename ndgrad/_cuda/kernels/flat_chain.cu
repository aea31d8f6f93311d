// A chain that writes in place, for many sets of arrays at once. flat_chain.py defines its OPERANDS, how they are found
// in a `row` of the table (FOUND), the ADDRESSES of its arrays, the length of a PACK, and the LOADS, the STEPS for the
// element `k`, and the STORES of the pack that starts `at`.
#include "links.cuh"

// A row has WIDTH words: where its units end among all, its size, and then its operands.
struct Table {
    i64 count;
    const u64* far;  // all the rows, if they do not fit in `near`
    u64 near[NEAR_WORDS];
};

template <int N> INLINE void run_pack(i64 at, u64 zero, OPERANDS) {
    LOADS
    UNROLL for (int k = 0; k < N; k++) { STEPS }
    STORES
}

// A view may start anywhere, and then goes element by element.
KERNEL(flat_chain)(i64 units, u64 zero, const Flag* flag, IN_PLACE Table table) {
    if (flag && flag->check) return;  // the gradients follow from a value that was refused
    const u64* rows = table.far ? table.far : table.near;
    EACH_BLOCK(unit, units) {
        i64 low = 0;
        for (i64 high = table.count - 1; low < high;) {
            const i64 middle = (low + high) / 2;
            if (unit < i64(rows[middle * WIDTH])) high = middle;
            else low = middle + 1;
        }
        const u64* row = rows + low * WIDTH;
        const i64 first = (unit - (low ? row[-WIDTH] : 0)) * UNIT, size = least<i64>(row[1] - first, UNIT);
        const i64 packs = (ADDRESSES) % 16 ? 0 : size / PACK;
        ROLLED for (i64 pack = threadIdx.x; pack < packs; pack += THREADS)
            run_pack<PACK>(first + pack * PACK, zero, FOUND);
        ROLLED for (i64 at = packs * PACK + threadIdx.x; at < size; at += THREADS) run_pack<1>(first + at, zero, FOUND);
    }
}
