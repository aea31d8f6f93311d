// Reductions of one block. Results can be reduced again, which is how long axes stay accurate.
#include <cmath>

#include "common.hpp"
#include "folds.hpp"

namespace {

// A wider type holds the squares of numbers near either end of T's range.
template <class T> struct Norm {
    using Total = std::conditional_t<sizeof(T) == 4, double, long double>;
    static constexpr Total START = 0;
    static INLINE Total lift(T x) { return Total(x) * x; }
    static INLINE Total join(Total a, Total b) { return a + b; }
    static INLINE T finish(Total total) { return std::sqrt(total); }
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
        for (; i + 4 * N <= n; i += 4 * N) {
            const T* at = x + i;
            SIMD for (int j = 0; j < N; j++)
                lanes[j] = R::join(lanes[j], R::join(R::join(R::lift(at[j]), R::lift(at[j + N])),
                                                     R::join(R::lift(at[j + 2 * N]), R::lift(at[j + 3 * N]))));
        }
        for (; i + N <= n; i += N) SIMD for (int j = 0; j < N; j++) lanes[j] = R::join(lanes[j], R::lift(x[i + j]));
        total = join_lanes<R, N>(lanes);
    }
    for (; i < n; i++) total = R::join(total, R::lift(x[i]));
    return R::finish(total);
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

constexpr i64 WIDEST = 2048;  // as in _cpu/reduce.pyx
constexpr i64 NARROW = 64;

template <class R, class T> INLINE void reduce_columns(T* out, const T* x, i64 n, i64 width, i64 stride) {
    // Sixteen narrow rows at a time make one row of whole vectors.
    const i64 fold = width < NARROW && width == stride && n >= 64 ? 16 : 1;
    typename R::Total totals[WIDEST];
    SIMD for (i64 j = 0; j < width * fold; j++) totals[j] = R::START;
    join_rows<R>(totals, x, n / fold, width * fold, stride * fold);
    if (fold > 1) join_rows<R>(totals, x + (n - n % fold) * stride, 1, n % fold * width, 0);
    for (i64 half = fold / 2 * width; half >= width; half /= 2)
        for (i64 j = 0; j < half; j++) totals[j] = R::join(totals[j], totals[j + half]);
    SIMD for (i64 j = 0; j < width; j++) out[j] = R::finish(totals[j]);
}

// Reduces `count` adjacent slabs of n rows, `stride` apart, each to one row of `width` columns.
template <class R, class T> void reduce(T* out, const T* x, i64 count, i64 n, i64 width, i64 stride) {
    if (stride == 1)
        for (i64 slab = 0; slab < count; slab++) out[slab] = reduce_row<R>(x + slab * n, n);
    else
        for (i64 slab = 0; slab < count; slab++) reduce_columns<R>(out + slab * stride, x + slab * n * stride, n, width, stride);
}

// The first position of the extreme, with NaN counting as most extreme. The arguments are those of reduce.
template <class R, class T> void locate(i64* out, const T* x, i64 count, i64 n, i64 width, i64 stride) {
    T best[WIDEST];
    for (; count > 0; count--, out += stride, x += n * stride) {
        reduce<R>(best, x, 1, n, width, stride);
        const auto matches = [](T a, T b) { return (a == b) | (a != a); };
        if (stride == 1) {
            i64 at = 0;
            for (; at + 64 <= n; at += 64) {
                int found = 0;
                for (int j = 0; j < 64; j++) found |= matches(x[at + j], best[0]);
                if (found) break;
            }
            while (at < n - 1 && !matches(x[at], best[0])) at++;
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

PROVIDE(sum, Numbers, reduce<Sum<T>, T>);
PROVIDE(prod, Integers, reduce<Product<T>, T>);
PROVIDE(max, Numbers, reduce<Max<T>, T>);
PROVIDE(min, Numbers, reduce<Min<T>, T>);
PROVIDE(norm, Floats, reduce<Norm<T>, T>);
PROVIDE(argmax, Numbers, locate<Max<T>, T>);
PROVIDE(argmin, Numbers, locate<Min<T>, T>);
PROVIDE(cumsum, Numbers, cumsum<false, T>);
PROVIDE(cumsum_reverse, Numbers, cumsum<true, T>);
