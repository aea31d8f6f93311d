// Weighted sums of a few places along one axis, with the same weights for every line.
#include "jobs/resample.h"
#include "lanes.hpp"

namespace {

template <int Width> struct Spaced {
    INLINE i64 operator[](i64 at) const { return at * Width; }
};

// Along the last axis, `Width` vectors of rows are moved into lanes, so that nothing is gathered.
template <class T, int Width>
INLINE void resample_rows(const ResampleJob<T>& job, i64 row, i64 count, Vector<T>* given) {
    constexpr i64 L = LANES<T>;
    const i64 length = job.length, wanted = job.wanted;
    Vector<T>* sums = given + length * Width;
    for (i64 k = 0; k < Width; k++) {
        const i64 first = least(k * L, count - 1);
        into_lanes<T>(given + k, Spaced<Width>{}, job.x + (row + first) * length, length, count - first, length,
                      ROWS_IN_LANES * length);
    }
    for (i64 at = 0, term = 0; at < wanted; at++) {
        Vector<T> totals[Width] = {};
        for (const i64 stop = job.starts[at + 1]; term < stop; term++)
            UNROLL for (int k = 0; k < Width; k++)
                totals[k] += job.weights[term] * given[job.sources[term] * Width + k];
        UNROLL for (int k = 0; k < Width; k++) sums[at * Width + k] = totals[k];
    }
    for (i64 first = 0; first < count; first += L)
        out_of_lanes<T>(sums + first / L, Spaced<Width>{}, job.out + (row + first) * wanted, wanted, count - first,
                        wanted, 0);
}

template <class T> void along_rows(const ResampleJob<T>* given, i64 begin, i64 end, int thread) {
    const ResampleJob<T> job = *given;
    auto* scratch = reinterpret_cast<Vector<T>*>(job.scratch + thread * (job.length + job.wanted) * ROWS_IN_LANES);
    for (i64 row = begin * ROWS_IN_LANES; row < end * ROWS_IN_LANES; row += ROWS_IN_LANES)
        resample_rows<T, ROWS_IN_LANES / LANES<T>>(job, row, least<i64>(ROWS_IN_LANES, job.outer - row), scratch);
}

// A weighted sum of `count` rows of `x`. `Count` is that number if it is a common one, or else 0.
template <class T, int Count>
INLINE void sum_rows(T* __restrict out, const T* x, i64 width, const i64* sources, const T* weights, i64 count) {
    constexpr i64 L = LANES<T>;
    const auto sum = [&](i64 at, auto part) LAMBDA {
        Vector<T> total{};
        for (i64 term = 0; term < (Count ? Count : count); term++)
            total += weights[term] * part.get(x + sources[term] * width + at);
        part.put(out + at, total);
    };
    if (width < L) return sum(0, lines::Part<T>(width));
    for (i64 at = 0; at < width - L; at += L) sum(at, lines::Whole<T>{});
    sum(width - L, lines::Whole<T>{});  // overlaps its neighbour, so there is no ragged edge
}

template <class T> void across_rows(const ResampleJob<T>* given, i64 begin, i64 end, int) {
    const ResampleJob<T> job = *given;
    const T* x = job.x + begin / job.wanted * job.length * job.inner;
    for (i64 row = begin, at = begin % job.wanted; row < end; row++) {
        const i64 first = job.starts[at], count = job.starts[at + 1] - first, *sources = job.sources + first;
        T* out = job.out + row * job.inner;
        if (count == 2) sum_rows<T, 2>(out, x, job.inner, sources, job.weights + first, count);
        else if (count == 4) sum_rows<T, 4>(out, x, job.inner, sources, job.weights + first, count);
        else sum_rows<T, 0>(out, x, job.inner, sources, job.weights + first, count);
        if (++at == job.wanted) at = 0, x += job.length * job.inner;
    }
}

}  // namespace

PROVIDE(resample_along_rows, Floats, along_rows<T>);
PROVIDE(resample_across_rows, Floats, across_rows<T>);
