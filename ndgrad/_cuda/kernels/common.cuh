// What every kernel file shares. compile.py defines ELEMENT and THREADS, and each family's own constants.
#pragma once
#include "arguments.h"
#include "convert.hpp"

// Told that two blocks to a multiprocessor will do, the compiler takes more registers where it would spill a few.
#define BOUNDED_KERNEL(name, ...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__) ndgrad_##name
#define KERNEL(name) BOUNDED_KERNEL(name, THREADS, 2)
#define IN_PLACE const __grid_constant__  // a struct argument that is read where it lies, and never copied
#define ROLLED _Pragma("unroll 1")
#define EACH_BLOCK(at, count) for (i64 at = blockIdx.x; at < (count); at += gridDim.x)
#define EACH_THREAD(at, count) \
    for (i64 at = i64(blockIdx.x) * THREADS + threadIdx.x; at < (count); at += i64(gridDim.x) * THREADS)

using T = ELEMENT;
using S = Stored<T>::type;               // as it lies in memory
using W = Stored<ComputeType<T>>::type;  // as it is computed with

INLINE W widen(S x) { return Convert<W, T>::of(x); }
template <class From> INLINE S narrow(From x) { return Convert<T, From>::of(x); }

// Returns the remainder, and leaves the quotient in `number`.
INLINE i64 split(const Divider& divider, i64& number) {
    const i64 whole = number;
    number = (__umul64hi(whole, divider.magic) + whole) >> divider.shift;
    return whole - number * divider.by;
}

// Adjacent elements that move in one instruction.
template <class E, int N> struct alignas(N * sizeof(E)) Pack { E at[N]; };
template <class E> constexpr int PACKED = 16 / sizeof(E);

template <int Bytes> struct Raw;
template <> struct Raw<1> { using type = uint8_t; };
template <> struct Raw<2> { using type = uint16_t; };
template <> struct Raw<4> { using type = u32; };
template <> struct Raw<8> { using type = u64; };
template <> struct Raw<16> { using type = uint4; };

template <int N, class E> INLINE Pack<E, N> load(const E* from) {
    return maths::reinterpret<Pack<E, N>>(*reinterpret_cast<const typename Raw<N * sizeof(E)>::type*>(from));
}
template <int N, class E> INLINE void store(E* to, Pack<E, N> pack) {
    using Bits = typename Raw<N * sizeof(E)>::type;
    *reinterpret_cast<Bits*>(to) = maths::reinterpret<Bits>(pack);
}
template <int N, class E> INLINE bool is_aligned(const E* address) { return u64(address) % (N * sizeof(E)) == 0; }

// What the first check to fail has found. checks.py reads it.
struct Flag {
    unsigned long long check, at;  // the check's number, or 0; and the least position that it refused
    u64 value;                     // the bits of an element that it refused
    i64 length;                    // of the axis, for an index
};

struct Check {
    Flag* flag;
    unsigned long long number;

    INLINE void refuse(i64 at, S value, i64 length = 0) const {
        const unsigned long long first = atomicCAS(&flag->check, 0ull, number), place = at;
        if ((first == 0 || first == number) && atomicMin(&flag->at, place) > place)
            flag->value = maths::reinterpret<typename Raw<sizeof(S)>::type>(value), flag->length = length;
    }
};
