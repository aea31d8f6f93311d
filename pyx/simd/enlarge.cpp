// Repeats each pixel in a block, and sums such blocks. `Across` is the blocks' width if it is a common one, or else 0.
#include "jobs/enlarge.h"
#include "lines.hpp"

namespace {

// The elements of `values` from Piece * LANES / Times on, each that many times.
template <int Times, int Piece, class V, int... I> INLINE V repeated(V values, std::integer_sequence<int, I...>) {
    return shuffle<((Piece * int(sizeof...(I)) + I) / Times)...>(values, values);
}

template <class T, int... Pieces>
INLINE void store_repeated(T* to, Vector<T> values, std::integer_sequence<int, Pieces...>) {
    (store(to + Pieces * LANES<T>, repeated<sizeof...(Pieces), Pieces>(values, LanesOf<Vector<T>>{})), ...);
}

template <class T, int Across> INLINE void enlarge_row(T* __restrict to, const T* from, i64 width, i64 across) {
    constexpr i64 L = LANES<T>;
    if (Across && width >= L) {
        // The last vector overlaps its neighbour, so there is no ragged edge.
        for (i64 next = 0; next < width; next += L) {
            const i64 at = least(next, width - L);
            store_repeated(to + at * Across, load(from + at), std::make_integer_sequence<int, Across ? Across : 1>{});
        }
        return;
    }
    for (i64 at = 0; at < width; at++)
        for (i64 k = 0; k < across; k++) to[at * across + k] = from[at];
}

// The sums of LANES runs of `Across` elements, a power of two, in each of `down` rows that lie `apart`.
template <class T, int Across> INLINE Vector<T> block_sums(const T* from, i64 down, i64 apart) {
    if constexpr (Across == 1) {
        Vector<T> total = load(from);
        for (i64 row = 1; row < down; row++) total += load(from + row * apart);
        return total;
    } else {
        constexpr LanesOf<Vector<T>> ALL;
        const Vector<T> a = block_sums<T, Across / 2>(from, down, apart);
        const Vector<T> b = block_sums<T, Across / 2>(from + Across / 2 * LANES<T>, down, apart);
        return from_unmixed(unmix<0>(a, b, ALL) + unmix<1>(a, b, ALL), ALL);
    }
}

template <class T, int Across> INLINE void sum_row(T* __restrict to, const T* from, i64 width, i64 down, i64 across) {
    constexpr i64 L = LANES<T>;
    if constexpr (Across && !(Across & (Across - 1))) {
        for (i64 next = 0; width >= L && next < width; next += L) {
            const i64 at = least(next, width - L);
            store(to + at, block_sums<T, Across>(from + at * Across, down, width * Across));
        }
        if (width >= L) return;
    }
    for (i64 row = 0; row < down; row++, from += width * across)
        for (i64 at = 0; at < width; at++) {
            T total = from[at * across];
            for (i64 k = 1; k < across; k++) total += from[at * across + k];
            to[at] = row ? to[at] + total : total;
        }
}

template <class T, bool Sums, int Across> NOINLINE void run_rows(const EnlargeJob<T> job, i64 begin, i64 end) {
    const i64 across = Across ? Across : job.across, wide = job.width * across;
    for (i64 row = begin; row < end; row++) {
        T *small = job.small + row * job.width, *large = job.large + row * job.down * wide;
        if constexpr (Sums) {
            sum_row<T, Across>(small, large, job.width, job.down, across);
            continue;
        }
        for (i64 k = 0; k < job.down; k++)
            if (Across || k == 0) enlarge_row<T, Across>(large + k * wide, small, job.width, across);
            else std::memcpy(large + k * wide, large, wide * sizeof(T));
    }
}

template <class T, bool Sums> void blocks(const EnlargeJob<T>* job, i64 begin, i64 end, int) {
    switch (job->across) {
        case 2: return run_rows<T, Sums, 2>(*job, begin, end);
        case 3: return run_rows<T, Sums, 3>(*job, begin, end);
        case 4: return run_rows<T, Sums, 4>(*job, begin, end);
        case 8: return run_rows<T, Sums, 8>(*job, begin, end);
        default: return run_rows<T, Sums, 0>(*job, begin, end);
    }
}

}  // namespace

PROVIDE(enlarge, Floats, blocks<T, false>);
PROVIDE(sum_blocks, Floats, blocks<T, true>);
