// Moving lanes between vectors.
#pragma once
#include <utility>

#include "common.hpp"

#define UNROLL _Pragma("GCC unroll 16")

// Lanes First, First + Step, ... of `a` followed by `b`; with Zip, of each in turn.
template <int First, int Step, bool Zip, class V, int... I> INLINE V pick(V a, V b, std::integer_sequence<int, I...>) {
    constexpr int N = sizeof...(I);
#if defined(__clang__)
    return __builtin_shufflevector(a, b, (First + (Zip ? I / 2 + I % 2 * N : I * Step))...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){(First + (Zip ? I / 2 + I % 2 * N : I * Step))...});
#endif
}
template <int Odd, class V> INLINE V unzip(V a, V b) {
    return pick<Odd, 2, false>(a, b, std::make_integer_sequence<int, sizeof a / sizeof a[0]>{});
}
template <int High, class V> INLINE V zip(V a, V b) {
    constexpr int N = sizeof a / sizeof a[0];
    return pick<High * N / 2, 1, true>(a, b, std::make_integer_sequence<int, N>{});
}

// log2(N) perfect shuffles of N vectors transpose them.
template <class V, int N> INLINE void transpose(V (&rows)[N]) {
    UNROLL for (int round = 1; round < N; round *= 2) {
        V mixed[N];
        UNROLL for (int i = 0; i < N / 2; i++)
            mixed[2 * i] = zip<0>(rows[i], rows[i + N / 2]), mixed[2 * i + 1] = zip<1>(rows[i], rows[i + N / 2]);
        UNROLL for (int i = 0; i < N; i++) rows[i] = mixed[i];
    }
}
