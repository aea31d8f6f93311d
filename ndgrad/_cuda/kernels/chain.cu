// Fused elementwise steps. chain.py defines the OPERANDS and their NAMES, the length of a PACK, whether all operands
// TAKE_PACKS, and the LOADS, the STEPS for the element `k`, and the STORES of the pack that starts `at`.
#include "view.cuh"
#include "links.cuh"

template <class E> INLINE bool takes_packs(const E* data) { return is_aligned<PACK>(data); }
INLINE bool takes_packs(const View& view) { return view.rank == 0 || view.near[0].length.by >= PACK; }

template <int N> INLINE void run_pack(i64 at, u64 zero, OPERANDS(const View&)) {
    LOADS
    UNROLL for (int k = 0; k < N; k++) { STEPS }
    STORES
}

KERNEL(chain)(i64 size, u64 zero, OPERANDS(IN_PLACE View)) {
    const i64 packs = TAKE_PACKS ? size / PACK : 0;
    ROLLED EACH_THREAD(pack, packs) run_pack<PACK>(pack * PACK, zero, NAMES);
    ROLLED EACH_THREAD(rest, size - packs * PACK) run_pack<1>(packs * PACK + rest, zero, NAMES);
}
