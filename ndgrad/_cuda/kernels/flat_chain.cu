// A chain that writes in place. flat_chain.py defines its OPERANDS and their NAMES, the ADDRESSES of its arrays, the
// length of a PACK, and the LOADS, the STEPS for the element `k`, and the STORES of the pack that starts `at`.
#include "links.cuh"

template <int N> INLINE void run_pack(i64 at, u64 zero, OPERANDS) {
    LOADS
    UNROLL for (int k = 0; k < N; k++) { STEPS }
    STORES
}

// A view may start anywhere, and then goes element by element.
KERNEL(flat_chain)(i64 size, u64 zero, OPERANDS) {
    const i64 packs = (ADDRESSES) % 16 ? 0 : size / PACK;
    ROLLED EACH_THREAD(pack, packs) run_pack<PACK>(pack * PACK, zero, NAMES);
    ROLLED EACH_THREAD(rest, size - packs * PACK) run_pack<1>(packs * PACK + rest, zero, NAMES);
}
