// Broadcast and strided operands, addressed by the flat position in the result. launch.pxd mirrors the structs.
#pragma once
#include "common.cuh"

constexpr int NEAR_AXES = 4;

struct Axis {
    Divider length;
    i64 stride;
};

struct View {
    char* data;       // or, at rank 0, the bits of a constant
    i64 rank;
    const Axis* far;  // the axes from the last one back, if they do not fit in `near`
    Axis near[NEAR_AXES];

    // `column` gets the position on the last axis.
    template <class E> INLINE E* find(i64 at, i64& column) const {
        E* found = reinterpret_cast<E*>(data);
        column = at;
        if (rank > 1) {
            const Axis* axis = rank > NEAR_AXES ? far : near;
            column = near[0].length.split(at);
            ROLLED for (int left = rank - 1; left > 0; left--) axis++, found += axis->length.split(at) * axis->stride;
        }
        return found + column * near[0].stride;
    }
    template <class E> INLINE E* find(i64 at) const {
        i64 column;
        return find<E>(at, column);
    }
};
