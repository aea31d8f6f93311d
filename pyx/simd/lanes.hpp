// Moves the channels of images into the lanes of vectors, and back. A vector then holds one pixel of many channels.
#pragma once
#include "lines.hpp"
#include "shuffle.hpp"

// Element i of each of `lanes` runs, which lie `apart`, goes to vectors[places[i]]. The last run fills the other lanes.
template <class T, class Places>
__attribute__((noinline)) void into_lanes(Vector<T>* vectors, Places places, const T* runs, i64 apart, i64 lanes,
                                          i64 length, i64 ahead) {
    constexpr int L = LANES<T>;
    lines::along<T>(length, [&](i64 at, auto part) LAMBDA {
        Vector<T> rows[L];
        const T* from = runs + at;
        UNROLL for (int i = 0; i < L; i++) {
            rows[i] = part.get(from), lines::prefetch(from, ahead);
            from += i + 1 < lanes ? apart : 0;
        }
        transpose(rows);
        UNROLL for (int i = 0; i < L; i++)
            if (part.WHOLE || at + i < length) vectors[places[at + i]] = rows[i];
    });
}

template <class T, class Places>
__attribute__((noinline)) void out_of_lanes(const Vector<T>* vectors, Places places, T* runs, i64 apart, i64 lanes,
                                            i64 length, i64 ahead) {
    constexpr int L = LANES<T>;
    lines::along<T>(length, [&](i64 at, auto part) LAMBDA {
        Vector<T> rows[L];
        UNROLL for (int i = 0; i < L; i++) rows[i] = vectors[places[part.WHOLE ? at + i : least(at + i, length - 1)]];
        transpose(rows);
        T* to = runs + at;
        UNROLL for (int i = 0; i < L; i++, to += apart)
            if (i < lanes) part.put(to, rows[i]), lines::prefetch(to, ahead);
    });
}
