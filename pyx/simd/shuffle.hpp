// Moving lanes between vectors.
#pragma once
#include <utility>

#include "common.hpp"

// The lanes of `a` followed by `b` that `Lanes` names.
template <int... Lanes, class V> INLINE V shuffle(V a, V b) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, Lanes...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){Lanes...});
#endif
}
template <class V> using LanesOf = std::make_integer_sequence<int, sizeof(V) / sizeof(V{}[0])>;

// Lanes First, First + Step, ... of `a` followed by `b`; with Zip, of each in turn.
template <int First, int Step, bool Zip, class V, int... I> INLINE V pick(V a, V b, std::integer_sequence<int, I...>) {
    constexpr int N = sizeof...(I);
    return shuffle<(First + (Zip ? I / 2 + I % 2 * N : I * Step))...>(a, b);
}
template <int Odd, class V> INLINE V unzip(V a, V b) { return pick<Odd, 2, false>(a, b, LanesOf<V>{}); }
template <int High, class V> INLINE V zip(V a, V b) {
    return pick<High * LanesOf<V>::size() / 2, 1, true>(a, b, LanesOf<V>{});
}

// Each lane changes places with the one Gap away.
template <int Gap, class V, int... I> INLINE V swapped(V a, std::integer_sequence<int, I...>) {
    return shuffle<(I ^ Gap)...>(a, a);
}

// Within each 16 bytes, the High or the low halves of `a` and `b` in turn; or with Across, every other 16 bytes of
// `a` and then of `b`. Each is one instruction on x86, where `zip` may be three.
template <int High, bool Across, class V, int... I> INLINE V mix(V a, V b, std::integer_sequence<int, I...>) {
    constexpr int N = sizeof...(I), W = 16 / sizeof a[0];
    if constexpr (Across) return shuffle<((I / W * 2 + High) * W + I % W)...>(a, b);
    else return shuffle<(I / W * W + High * W / 2 + I % W / 2 + I % 2 * N)...>(a, b);
}

// The inverse of `mix` within each 16 bytes: the even or the Odd lanes of `a` there, and then those of `b`.
// So lane i comes from this pair of neighbours in `a` followed by `b`.
template <class V> constexpr int unmixed_pair(int i) {
    constexpr int N = LanesOf<V>::size(), HALF = 8 / sizeof(V{}[0]);
    return i / (2 * HALF) * HALF + i % HALF + i / HALF % 2 * N / 2;
}
template <int Odd, class V, int... I> INLINE V unmix(V a, V b, std::integer_sequence<int, I...>) {
    return shuffle<(2 * unmixed_pair<V>(I) + Odd)...>(a, b);
}

// From a lane for each pair to the order that `unmix` gives, and back.
template <class V, int... I> INLINE V to_unmixed(V a, std::integer_sequence<int, I...>) {
    return shuffle<unmixed_pair<V>(I)...>(a, a);
}
template <class V, int... I> INLINE V from_unmixed(V a, std::integer_sequence<int, I...>) {
    constexpr int N = sizeof...(I), HALF = 8 / sizeof a[0];
    return shuffle<(I % (N / 2) / HALF * 2 * HALF + I / (N / 2) * HALF + I % HALF)...>(a, a);
}

// Perfect shuffles transpose each square of 16 bytes, and then the squares themselves.
template <class V, int N> INLINE void transpose(V (&rows)[N]) {
    constexpr int W = 16 / sizeof rows[0][0];
    constexpr auto LIST = std::make_integer_sequence<int, N>{};
    V mixed[N];
    UNROLL for (int round = 1; round < W; round *= 2) {
        UNROLL for (int i = 0; i < N; i += 2) {
            const int from = i / W * W + i % W / 2;
            mixed[i] = mix<0, false>(rows[from], rows[from + W / 2], LIST);
            mixed[i + 1] = mix<1, false>(rows[from], rows[from + W / 2], LIST);
        }
        UNROLL for (int i = 0; i < N; i++) rows[i] = mixed[i];
    }
    UNROLL for (int round = W; round < N; round *= 2) {
        UNROLL for (int i = 0; i < N / 2; i++) {
            const int from = i / W * 2 * W + i % W;
            mixed[i] = mix<0, true>(rows[from], rows[(from + W) % N], LIST);
            mixed[i + N / 2] = mix<1, true>(rows[from], rows[(from + W) % N], LIST);
        }
        UNROLL for (int i = 0; i < N; i++) rows[i] = mixed[i];
    }
}

// Rows of `from` past the first `count` are taken as zeros.
template <class T> INLINE void transpose_square(T* to, i64 to_row, const T* from, i64 from_row, i64 count = LANES<T>) {
    Vector<T> rows[LANES<T>];
    UNROLL for (int i = 0; i < LANES<T>; i++) rows[i] = i < count ? load(from + i * from_row) : Vector<T>{};
    transpose(rows);
    UNROLL for (int i = 0; i < LANES<T>; i++) store(to + i * to_row, rows[i]);
}
