// Moves runs, such as the channels of an image, into the lanes of vectors and back.
#pragma once
#include "lines.hpp"
#include "shuffle.hpp"

// Element i of each of `lanes` runs, which lie `apart`, goes to vectors[places[i]]. The last run fills the other lanes.
template <class T, class Places>
NOINLINE void into_lanes(Vector<T>* vectors, Places places, const T* runs, i64 apart, i64 lanes, i64 length,
                         i64 ahead) {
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
NOINLINE void out_of_lanes(const Vector<T>* vectors, Places places, T* runs, i64 apart, i64 lanes, i64 length,
                           i64 ahead) {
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

constexpr i64 STRIP_ROWS = 64;                                  // transposed at a time
template <class T> constexpr i64 SHORT_ROW = 2 * LANES<T> - 1;  // a longer one is usually done faster as it lies

// Rows of at most `Longest` elements, transposed to lie side by side, so that even short ones fill the vectors.
// The last row also fills the rest of its vector.
template <class T, i64 Longest = SHORT_ROW<T>> struct Transposed {
    alignas(VECTOR_BYTES) T values[Longest * STRIP_ROWS];

    struct Places {
        INLINE i64 operator[](i64 at) const { return at * (STRIP_ROWS / LANES<T>); }
    };
    INLINE Vector<T>* column(i64 row) { return reinterpret_cast<Vector<T>*>(values + row); }
    INLINE T* read(const T* rows, i64 count, i64 length) {
        for (i64 row = 0; row < count; row += LANES<T>)
            into_lanes<T>(column(row), Places{}, rows + row * length, length, count - row, length, STRIP_ROWS * length);
        return values;
    }
    INLINE void write(T* rows, i64 count, i64 length) {
        for (i64 row = 0; row < count; row += LANES<T>)
            out_of_lanes<T>(column(row), Places{}, rows + row * length, length, count - row, length,
                            STRIP_ROWS * length);
    }
};

template <class T> INLINE i64 whole_vectors(i64 count) { return (count + LANES<T> - 1) / LANES<T> * LANES<T>; }
