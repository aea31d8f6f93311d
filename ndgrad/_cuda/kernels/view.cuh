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
