// Fused elementwise steps. chain.py defines the kernel's OPERANDS, and the STEPS for the element `at`.
#include "view.cuh"
#include "links.cuh"

template <class E> INLINE Kept<E> element(const Kept<E>* data, i64 at) { return data[at]; }
template <class E> INLINE Kept<E> element(const View& view, i64 at) {
    return view.rank ? *find<Kept<E>>(view, at) : maths::reinterpret<Kept<E>>(view.data);
}

KERNEL(chain)(i64 size, u64 zero, OPERANDS) {
    ROLLED EACH_THREAD(at, size) { STEPS }
}
