// Finding the elements of a View.
#pragma once
#include "common.cuh"

// The element for flat position `at` of the result. `column` gets the position on the last axis.
template <class E> INLINE E* find(const View& view, i64 at, i64& column) {
    E* found = reinterpret_cast<E*>(view.data);
    column = at;
    if (view.rank > 1) {
        const ViewAxis* axis = view.rank > NEAR_AXES ? view.far : view.near;
        column = split(view.near[0].length, at);
        ROLLED for (int left = view.rank - 1; left > 0; left--) axis++, found += split(axis->length, at) * axis->stride;
    }
    return found + column * view.near[0].stride;
}

template <class E> INLINE E* find(const View& view, i64 at) {
    i64 column;
    return find<E>(view, at, column);
}

template <class E, int N> INLINE Pack<E, N> repeated(const void* bits) {
    Pack<E, N> pack;
    UNROLL for (int k = 0; k < N; k++) pack.at[k] = maths::reinterpret<E>(bits);
    return pack;
}

// N elements from `at` on. The view's rows must be at least that long.
template <class E, int N> INLINE Pack<E, N> read_pack(const View& view, i64 at) {
    if (view.rank == 0) return repeated<E, N>(view.data);
    i64 column;
    const E* first = find<E>(view, at, column);
    const i64 step = view.near[0].stride;
    const int on_row = least<i64>(view.near[0].length.by - column, N);
    if (N == 1 || (step == 1 && on_row == N && is_aligned<N>(first))) return load<N>(first);
    const E* next = on_row < N ? find<E>(view, at + on_row) - on_row * step : first;
    Pack<E, N> pack;
    UNROLL for (int k = 0; k < N; k++) pack.at[k] = (k < on_row ? first : next)[k * step];
    return pack;
}
