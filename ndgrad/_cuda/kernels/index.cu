// Kernels that follow an int64 index, and the conversion that makes one.
#include "common.cuh"
#include "index.hpp"

// `limit` is the `rounding_limit` of _cpu/index.pyx. Later kernels may run before anyone reads the flag, so a refused
// index becomes 0.
KERNEL(as_index)(i64 count, Check check, i64* out, const S* x, i64 length, i64 mode, i64 limit) {
    EACH_THREAD(at, count) {
        const auto value = widen(x[at]);
        const bool rounded = limit && (value >= limit || (value <= -limit && mode != CLIP));
        const i64 position = position_of(value, length, mode);
        if (position < 0 || rounded) check.refuse(at, x[at], length);
        out[at] = position < 0 ? 0 : position;
    }
}

KERNEL(iota)(i64 count, i64* out) {
    EACH_THREAD(at, count) out[at] = at;
}

// The product is rounded before the sum, as on the CPU.
KERNEL(ramp)(i64 count, S* out, double start, double step, double last) {
    EACH_THREAD(at, count) out[at] = narrow(at == count - 1 ? last : __dmul_rn(double(at), step) + start);
}

// A table of (slabs, length, width), and the (slabs, count, width) that an index picks from it.
struct Picks {
    void *table, *picked;
    const i64* index;
    i64 length;
    Divider count, width;
};

// An element of the picked rows.
struct Place {
    i64 slab, column, row;

    INLINE Place(const Picks& picks, i64 at, const Divider& rows)
        : slab(at), column(split(picks.width, slab)), row(split(rows, slab)) {}
    // An index may have been computed from a value whose refusal nobody has read yet.
    template <class E> INLINE E& in_table(const Picks& picks, i64 at) const {
        at = u64(at) < u64(picks.length) ? at : 0;
        return static_cast<E*>(picks.table)[(slab * picks.length + at) * picks.width.by + column];
    }
    template <class E> INLINE E& in_picked(const Picks& picks, i64 at) const {
        return static_cast<E*>(picks.picked)[(slab * picks.count.by + at) * picks.width.by + column];
    }
};

// Rows move as the widest words that they are made of, whatever their dtype.
template <class Word> INLINE void gather(i64 count, const Picks& picks) {
    EACH_THREAD(at, count) {
        const Place place(picks, at, picks.count);
        static_cast<Word*>(picks.picked)[at] = place.in_table<Word>(picks, picks.index[place.row]);
    }
}

#define GATHER(bytes) KERNEL(gather_##bytes)(i64 count, Picks picks) { gather<Raw<bytes>::type>(count, picks); }
GATHER(1)
GATHER(2)
GATHER(4)
GATHER(8)
GATHER(16)

// The same table, with an index of (slabs, count, width) that picks one element for each of its own.
INLINE i64 position_along(const Picks& picks, i64 at) {
    const Place place(picks, at, picks.count);
    return &place.in_table<S>(picks, picks.index[at]) - static_cast<S*>(picks.table);
}

KERNEL(gather_along)(i64 count, Picks picks) {
    EACH_THREAD(at, count) static_cast<S*>(picks.picked)[at] = static_cast<S*>(picks.table)[position_along(picks, at)];
}

KERNEL(positions_along)(i64 count, Picks picks, i64* out) {
    EACH_THREAD(at, count) out[at] = position_along(picks, at);
}

// For an index with one element on each line, so that no two meet.
KERNEL(add_along)(i64 count, Picks picks) {
    EACH_THREAD(at, count) {
        S& target = static_cast<S*>(picks.table)[position_along(picks, at)];
        target = narrow(widen(target) + widen(static_cast<S*>(picks.picked)[at]));
    }
}

// No scatter uses an atomic: one thread owns each place in the table, and takes its repeats in the index's order.
// A short index is simply searched. A long one comes with its stable `order`, in which repeats form runs.

KERNEL(put)(i64 count, Picks picks, const i64* order) {
    EACH_THREAD(at, count) {
        const Place place(picks, at, picks.count);
        const auto source = [&](i64 row) { return order ? order[row] : row; };
        const i64 target = picks.index[source(place.row)];
        const i64 end = order ? least(place.row + 2, picks.count.by) : picks.count.by;
        bool last = true;
        for (i64 row = place.row + 1; last && row < end; row++) last = picks.index[source(row)] != target;
        if (last) place.in_table<S>(picks, target) = place.in_picked<S>(picks, source(place.row));
    }
}

KERNEL(add_searched)(i64 count, Picks picks) {
    EACH_THREAD(at, count) {
        const Place place(picks, at, picks.count);
        const i64 target = picks.index[place.row];
        i64 row = 0;
        while (picks.index[row] != target) row++;
        if (row < place.row) continue;
        W total = widen(place.in_table<S>(picks, target));
        for (; row < picks.count.by; row++)
            if (picks.index[row] == target) total += widen(place.in_picked<S>(picks, row));
        place.in_table<S>(picks, target) = narrow(total);
    }
}

// The order is cut into chunks, so that many threads share a long run. `carries` is (slabs, chunks, width).
struct Runs {
    const i64* order;
    W* carries;
    i64 chunk_bits;
    Divider chunks;

    INLINE i64 target(const Picks& picks, i64 row) const { return picks.index[order[row]]; }
    INLINE bool continues(const Picks& picks, i64 row) const {
        return row && target(picks, row) == target(picks, row - 1);
    }
    // Adds the run from `row` on, as far as the end of its chunk.
    INLINE W add(const Picks& picks, const Place& place, i64 row, W total) const {
        const i64 own = target(picks, row), end = least(((row >> chunk_bits) + 1) << chunk_bits, picks.count.by);
        for (; row < end && target(picks, row) == own; row++) total += widen(place.in_picked<S>(picks, order[row]));
        return total;
    }
};

KERNEL(add_carries)(i64 count, Picks picks, Runs runs) {
    EACH_THREAD(at, count) {
        const Place place(picks, at, runs.chunks);
        const i64 row = place.row << runs.chunk_bits;
        if (runs.continues(picks, row)) runs.carries[at] = runs.add(picks, place, row, 0);
    }
}

KERNEL(add_runs)(i64 count, Picks picks, Runs runs) {
    EACH_THREAD(at, count) {
        const Place place(picks, at, picks.count);
        if (runs.continues(picks, place.row)) continue;
        const i64 target = runs.target(picks, place.row);
        W total = runs.add(picks, place, place.row, widen(place.in_table<S>(picks, target)));
        for (i64 chunk = (place.row >> runs.chunk_bits) + 1;
             chunk < runs.chunks.by && runs.target(picks, chunk << runs.chunk_bits) == target; chunk++)
            total += runs.carries[(place.slab * runs.chunks.by + chunk) * picks.width.by + place.column];
        place.in_table<S>(picks, target) = narrow(total);
    }
}
