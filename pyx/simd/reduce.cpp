// Reductions of one block. Results can be reduced again, which is how long axes stay accurate.
#include <cmath>

#include "folds.hpp"
#include "narrow.hpp"
#include "jobs/reduce.h"
#include "lines.hpp"
#include "shuffle.hpp"

namespace {

constexpr i64 SHORT = 1024;  // elements of a row

// A wider type holds the squares of numbers near either end of T's range.
template <class T> struct Norm {
    using Total = std::conditional_t<sizeof(T) == 4, double, long double>;
    static constexpr Total START = 0;
    static INLINE Total lift(T x) { return Total(x) * x; }
    static INLINE Total join(Total a, Total b) { return a + b; }
    static INLINE T finish(Total total) { return std::sqrt(total); }
};

// It is tried first, and is as good wherever its result shows that no square can have left the range.
template <class T> struct PlainNorm {
    using Total = T;
    static constexpr T START = 0, LEAST = sizeof(T) == 4 ? 1e-12 : 1e-140;
    static INLINE T lift(T x) { return x * x; }
    static INLINE T join(T a, T b) { return a + b; }
    static INLINE T finish(T total) { return std::sqrt(total); }
    static INLINE bool is_sure(T norm) { return (LEAST <= norm) & (norm < maths::INF<T>); }
};

template <class R, int N> INLINE typename R::Total join_lanes(typename R::Total* lanes) {
    if constexpr (N == 1) {
        return lanes[0];
    } else {
        SIMD for (int j = 0; j < N / 2; j++) lanes[j] = R::join(lanes[j], lanes[j + N / 2]);
        return join_lanes<R, N / 2>(lanes);
    }
}

template <class R, class T> INLINE T reduce_row(const T* x, i64 n) {
    constexpr int N = 16;
    typename R::Total total = R::START;
    i64 i = 0;
    if (n >= N) {
        typename R::Total lanes[N];
        SIMD for (int j = 0; j < N; j++) lanes[j] = R::START;
        while (i + 4 * N <= n) {  // in stretches, which keeps each chain of roundings short
            typename R::Total stretch[N];
            SIMD for (int j = 0; j < N; j++) stretch[j] = R::START;
            for (const i64 end = least(n, i + SHORT); i + 4 * N <= end; i += 4 * N) {
                const T* at = x + i;
                SIMD for (int j = 0; j < N; j++)
                    stretch[j] = R::join(stretch[j], R::join(R::join(R::lift(at[j]), R::lift(at[j + N])),
                                                             R::join(R::lift(at[j + 2 * N]), R::lift(at[j + 3 * N]))));
            }
            SIMD for (int j = 0; j < N; j++) lanes[j] = R::join(lanes[j], stretch[j]);
        }
        for (; i + N <= n; i += N) SIMD for (int j = 0; j < N; j++) lanes[j] = R::join(lanes[j], R::lift(x[i + j]));
        total = join_lanes<R, N>(lanes);
    }
    for (; i < n; i++) total = R::join(total, R::lift(x[i]));
    return R::finish(total);
}

// R::join on vectors. GCC would do the scalar form's paired comparisons a lane at a time.
template <class R, class T> INLINE Vector<T> join(Vector<T> a, Vector<T> b) {
    if constexpr (std::is_same_v<R, Sum<T>>) return a + b;
    else if constexpr (std::is_same_v<R, Max<T>>) return a != a ? a : a > b ? a : b;
    else if constexpr (std::is_same_v<R, NanMax<T>>) return b != b ? a : a > b ? a : b;
    else if constexpr (std::is_same_v<R, NanMin<T>>) return b != b ? a : a < b ? a : b;
    else return a != a ? a : a < b ? a : b;
}

// A vector's worth of rows share the work of joining their lanes, which for short ones is most of the work.
template <class R, class T> void reduce_short_rows(T* out, const T* x, i64 count, i64 n) {
    constexpr int L = LANES<T>;
    constexpr auto both = [](Vector<T> a, Vector<T> b) LAMBDA { return join<R, T>(a, b); };
    const i64 whole = (n - 1) / L * L;
    const lines::Part<T> rest(n - whole);
    const auto last = [&](const T* row) LAMBDA { return rest.fill(rest.get(row + whole), R::START); };
    for (i64 top = 0; top < count; top += L) {
        const i64 rows = least<i64>(L, count - top);
        Vector<T> totals[L];
        const T* row = x + top * n;
        UNROLL for (int i = 0; i < L; i++) totals[i] = last(row), row += i + 1 < rows ? n : 0;
        for (i64 i = 0; whole && i < rows; i++) {
            const T *at = x + (top + i) * n, *end = at + whole;
            Vector<T> total = lines::splat(R::START), ragged = totals[i];
            for (; end - at >= 4 * L; at += 4 * L)
                total = both(total, both(both(load(at), load(at + L)), both(load(at + 2 * L), load(at + 3 * L))));
            for (; at < end; at += L) ragged = both(ragged, load(at));
            totals[i] = both(total, ragged);
        }
        UNROLL for (int left = L / 2; left; left /= 2) UNROLL for (int i = 0; i < left; i++)
            totals[i] = both(unzip<0>(totals[2 * i], totals[2 * i + 1]), unzip<1>(totals[2 * i], totals[2 * i + 1]));
        lines::Part<T>(rows).put(out + top, totals[0]);
    }
}

// The compiler sorts the elements of such rows into vectors.
template <class R, int N, class T> void reduce_tiny_rows(T* out, const T* x, i64 count) {
    SIMD for (i64 row = 0; row < count; row++) {
        T total = R::START;
        UNROLL for (int i = 0; i < N; i++) total = R::join(total, x[row * N + i]);
        out[row] = total;
    }
}

template <class R, class T> INLINE void join_rows(typename R::Total* totals, const T* x, i64 n, i64 width, i64 stride) {
    i64 i = 0;
    for (; i + 4 <= n; i += 4, x += 4 * stride) {
        SIMD for (i64 j = 0; j < width; j++)
            totals[j] = R::join(totals[j], R::join(R::join(R::lift(x[j]), R::lift(x[j + stride])),
                                                   R::join(R::lift(x[j + 2 * stride]), R::lift(x[j + 3 * stride]))));
    }
    for (; i < n; i++, x += stride) SIMD for (i64 j = 0; j < width; j++) totals[j] = R::join(totals[j], R::lift(x[j]));
}

// A narrow float is widened a few rows at a time, in the same fours.
template <class R, class In> void join_narrow(typename R::Total* totals, const In* x, i64 n, i64 width, i64 stride) {
    float rows[4 * WIDEST];
    const i64 most_rows = 4 * most<i64>(1, WIDEST / 4 / most<i64>(width, 1));
    for (; n > 0; n -= most_rows, x += most_rows * stride) {
        const i64 count = least(n, most_rows);
        for (i64 i = 0; i < count; i++) widen_run(rows + i * width, x + i * stride, width);
        join_rows<R>(totals, rows, count, width, width);
    }
}

template <class R, class T, class In> INLINE void reduce_columns(T* out, const In* x, i64 n, i64 width, i64 stride) {
    // Sixteen narrow rows at a time make one row of whole vectors.
    const i64 fold = width < NARROW && width == stride && n >= 64 ? 16 : 1;
    typename R::Total totals[WIDEST];
    SIMD for (i64 j = 0; j < width * fold; j++) totals[j] = R::START;
    const auto add = [&](const In* from, i64 rows, i64 cols, i64 apart) LAMBDA {
        if constexpr (std::is_same_v<In, T>) join_rows<R>(totals, from, rows, cols, apart);
        else join_narrow<R>(totals, from, rows, cols, apart);
    };
    add(x, n / fold, width * fold, stride * fold);
    if (fold > 1) add(x + (n - n % fold) * stride, 1, n % fold * width, 0);
    for (i64 half = fold / 2 * width; half >= width; half /= 2)
        for (i64 j = 0; j < half; j++) totals[j] = R::join(totals[j], totals[j + half]);
    SIMD for (i64 j = 0; j < width; j++) out[j] = R::finish(totals[j]);
}

// Reduces `count` adjacent slabs of n rows, `stride` apart, each to one row of `width` columns.
template <class R, class T> void reduce(T* out, const T* x, i64 count, i64 n, i64 width, i64 stride) {
    if constexpr (std::is_floating_point_v<T> && !std::is_same_v<R, Norm<T>> && !std::is_same_v<R, PlainNorm<T>>) {
        if (stride == 1 && n == 2) return reduce_tiny_rows<R, 2>(out, x, count);
        if (stride == 1 && n == 3) return reduce_tiny_rows<R, 3>(out, x, count);
        if (stride == 1 && n == 4) return reduce_tiny_rows<R, 4>(out, x, count);
        if (stride == 1 && 0 < n && n <= SHORT) return reduce_short_rows<R>(out, x, count, n);
    }
    if (stride == 1)
        for (i64 slab = 0; slab < count; slab++) out[slab] = reduce_row<R>(x + slab * n, n);
    else
        for (i64 slab = 0; slab < count; slab++)
            reduce_columns<R>(out + slab * stride, x + slab * n * stride, n, width, stride);
}

template <class T> void norm(T* out, const T* x, i64 count, i64 n, i64 width, i64 stride) {
    reduce<PlainNorm<T>>(out, x, count, n, width, stride);
    for (i64 slab = 0; slab < count; slab++, out += stride, x += n * stride) {
        bool are_sure = true;
        for (i64 j = 0; j < width; j++) are_sure &= PlainNorm<T>::is_sure(out[j]);
        if (are_sure) continue;
        T wide[WIDEST];
        reduce<Norm<T>>(wide, x, 1, n, width, stride);
        for (i64 j = 0; j < width; j++) out[j] = PlainNorm<T>::is_sure(out[j]) ? out[j] : wide[j];
    }
}

// The same as `reduce` from a narrow float to float32. A row of adjacent elements has at most ROW_BLOCK.
template <class R, class In> void reduce_narrow(float* out, const In* x, i64 count, i64 n, i64 width, i64 stride) {
    if (stride != 1) {
        for (i64 slab = 0; slab < count; slab++)
            reduce_columns<R>(out + slab * stride, x + slab * n * stride, n, width, stride);
        return;
    }
    float rows[ROW_BLOCK];
    for (i64 top = 0, together = ROW_BLOCK / most<i64>(n, 1); top < count; top += together) {
        const i64 height = least(together, count - top);
        widen_run(rows, x + top * n, height * n);
        reduce<R>(out + top, rows, height, n, 1, 1);
    }
}

// The first position of the extreme, with NaN counting as most extreme. The arguments are those of reduce.
template <class R, class T> void locate(i64* out, const T* x, i64 count, i64 n, i64 width, i64 stride) {
    T best[WIDEST];
    const i64 together = stride == 1 && n <= SHORT ? 16 : 1;
    for (i64 place = together; count > 0; count--, place++, out += stride, x += n * stride) {
        if (place == together) reduce<R>(best, x, least(together, count), n, width, stride), place = 0;
        const auto matches = [](T a, T b) { return (a == b) | (a != a); };
        if (stride == 1) {
            i64 at = 0;
            for (; at + 64 <= n; at += 64) {
                int found = 0;
                for (int j = 0; j < 64; j++) found |= matches(x[at + j], best[place]);
                if (found) break;
            }
            while (at < n - 1 && !matches(x[at], best[place])) at++;
            *out = at;
        } else {
            SIMD for (i64 j = 0; j < width; j++) out[j] = n - 1;
            for (i64 i = n - 2; i >= 0; i--)
                SIMD for (i64 j = 0; j < width; j++) out[j] = matches(x[i * stride + j], best[j]) ? i : out[j];
        }
    }
}

// Running sums down the rows, or up them. float32 keeps its totals in float64, so long ones do not drift.
template <bool Reverse, class T> void cumsum(T* out, const T* x, i64 count, i64 n, i64 width, i64 stride) {
    using Total = std::conditional_t<std::is_integral_v<T>, T, double>;
    Total totals[WIDEST];
    for (; count > 0; count--, out += n * stride, x += n * stride) {
        if (stride == 1) {
            Total total = 0;
            for (i64 i = 0; i < n; i++) out[Reverse ? n - 1 - i : i] = total += x[Reverse ? n - 1 - i : i];
            continue;
        }
        SIMD for (i64 j = 0; j < width; j++) totals[j] = 0;
        for (i64 i = 0; i < n; i++) {
            const i64 row = (Reverse ? n - 1 - i : i) * stride;
            SIMD for (i64 j = 0; j < width; j++) out[row + j] = totals[j] += x[row + j];
        }
    }
}

}  // namespace

PROVIDE_AS(SlabLoop, sum, Numbers, reduce<Sum<T>, T>);
PROVIDE_AS(SlabLoop, prod, Integers, reduce<Product<T>, T>);
PROVIDE_AS(SlabLoop, max, Numbers, reduce<Max<T>, T>);
PROVIDE_AS(SlabLoop, min, Numbers, reduce<Min<T>, T>);
PROVIDE_AS(SlabLoop, nanmax, Floats, reduce<NanMax<T>, T>);
PROVIDE_AS(SlabLoop, nanmin, Floats, reduce<NanMin<T>, T>);
PROVIDE_AS(SlabLoop, norm, Floats, norm<T>);
PROVIDE_AS(SlabLoop, sum, Narrows, reduce_narrow<Sum<float>, T>);
PROVIDE_AS(SlabLoop, max, Narrows, reduce_narrow<Max<float>, T>);
PROVIDE_AS(SlabLoop, min, Narrows, reduce_narrow<Min<float>, T>);
PROVIDE_AS(SlabLoop, norm, Narrows, reduce_narrow<Norm<float>, T>);
PROVIDE_AS(SlabLoop, argmax, Numbers, locate<Max<T>, T>);
PROVIDE_AS(SlabLoop, argmin, Numbers, locate<Min<T>, T>);
PROVIDE_AS(SlabLoop, cumsum, Numbers, cumsum<false, T>);
PROVIDE_AS(SlabLoop, cumsum_reverse, Numbers, cumsum<true, T>);
