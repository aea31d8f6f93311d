// The steps of which blocked factorizations are made: copies, products and triangular solves, on a team of threads.
//
// Threads share out results and never sums, so no bit depends on their number.
#pragma once
#include <cmath>
#include <cstdlib>

#include "jobs/linalg.h"
#include "pack.hpp"

namespace blocked {

using namespace gemm;

constexpr i64 DEPTH = 256;             // the most terms that a register tile adds at once
constexpr i64 STRIP_BYTES = 1536;      // of a packed row, so that DEPTH of them stay in the level 2 cache
constexpr i64 BAND = 8 * OUTER_ROWS;   // rows of a left operand that are packed at once
constexpr i64 LEAF = 16;               // the side at which a recursion ends
constexpr i64 TINY = 8;                // up to this side, scalar code is fastest, and float64 costs no more
constexpr i64 SQUARE = 32;             // the side of the pieces in which a matrix is transposed
constexpr double PRODUCTS_PER_ADDITION = 4;  // in the time of one element of a simple pass

template <class T> struct View {
    T* data;
    i64 row, step;
    T& operator()(i64 i, i64 j) const { return data[i * row + j * step]; }
    View from(i64 i, i64 j) const { return {data + i * row + j * step, row, step}; }
    View transposed(bool really = true) const { return really ? View{data, step, row} : *this; }
    View reversed(i64 rows, i64 cols) const { return {from(rows - 1, cols - 1).data, -row, -step}; }
    Matrix<T> operand() const { return {data, row, step}; }
};

template <class T> View<T> matrix_at(Element* batch, i64 at, i64 rows, i64 cols) {
    return {static_cast<T*>(batch) + at * rows * cols, cols, 1};
}

enum class Part { WHOLE, LOWER, UPPER };
INLINE Part triangle_part(bool lower) { return lower ? Part::LOWER : Part::UPPER; }

// Where a recursion cuts a side that is longer than a LEAF.
INLINE i64 first_half(i64 n) { return round_up(n / 2, LEAF); }

INLINE void fail(LinalgJob* job, Failure failure) { __atomic_store(&job->failure, &failure, __ATOMIC_RELAXED); }

// The threads that work on one matrix.
struct Team {
    const LinalgJob& job;
    int thread;  // the one that does it all, if the job has no `spread`

    // A share's scratch space has room for a BAND of a left operand, and then for a packed strip.
    static i64 band_bytes(i64 n, i64 m) { return BAND * least(DEPTH, most(n, m)) * sizeof(double); }
    static i64 scratch_bytes(i64 n, i64 m) {
        const i64 width = least(STRIP_BYTES, round_up(most(n, m) * sizeof(double), 256));
        return band_bytes(n, m) + (most(n, least(m, DEPTH)) + 2 * LEAF) * width;
    }
    template <class T> T* band(i64 share) const {
        return reinterpret_cast<T*>(job.scratch + (thread + share) * job.scratch_bytes);
    }
    template <class T> T* strip(i64 share) const { return band<T>(share) + band_bytes(job.n, job.m) / sizeof(T); }

    // Calls `body(share, shares)` for each of at most `limit` shares.
    template <class Body> void split(i64 limit, double work, Body body) const {
        constexpr double LEAST_SHARE = 24576;  // as in `parallel_for`
        struct Split {
            Body& body;
            i64 shares;
        } split = {body, job.spread ? most(1, least<i64>(least(job.threads, limit), work / LEAST_SHARE)) : 1};
        const Task task = [](void* data, i64 begin, i64 end, int) {
            const Split& split = *static_cast<Split*>(data);
            for (i64 share = begin; share < end; share++) split.body(share, split.shares);
        };
        if (split.shares == 1) task(&split, 0, 1, 0);
        else job.spread(task, &split, split.shares, work);
    }

    // Calls `body(top, bottom)` for bands of rows. They are dealt in turn, which also balances a triangle.
    template <class Body> void each_band(i64 rows, i64 cols, Body body) const {
        split(ceil_div(rows, SQUARE), double(rows) * cols, [&](i64 share, i64 shares) {
            for (i64 top = share * SQUARE; top < rows; top += shares * SQUARE) body(top, least(rows, top + SQUARE));
        });
    }
};

// Each of the two is dense along one axis.
template <class T> NOINLINE void copy(View<T> to, View<T> from, i64 rows, i64 cols) {
    constexpr i64 L = LANES<T>;
    if (to.step != 1) to = to.transposed(), from = from.transposed(), std::swap(rows, cols);
    const i64 width = cols / L * L, height = from.step == 1 ? rows : rows / L * L;
    if (from.step == 1) {
        for (i64 i = 0; i < rows; i++)
            for (i64 j = 0; j < width; j += L) store(&to(i, j), load(&from(i, j)));
    } else {
        for (i64 j = 0; j < width; j += L)
            for (i64 i = 0; i < height; i += L) transpose_square(&to(i, j), to.row, &from(i, j), from.step);
    }
    for (i64 i = width < cols ? 0 : height; i < rows; i++)
        for (i64 j = i < height ? width : 0; j < cols; j++) to(i, j) = from(i, j);
}

template <class T> void copy(const Team& team, View<T> to, View<T> from, i64 rows, i64 cols) {
    team.each_band(rows, cols, [&](i64 top, i64 bottom) {
        copy(to.from(top, 0), from.from(top, 0), bottom - top, cols);
    });
}

template <class To, class From> void convert(View<To> to, View<From> from, i64 n) {
    for (i64 i = 0; i < n; i++)
        for (i64 j = 0; j < n; j++) to(i, j) = from(i, j);
}

// Copies one triangle and clears the other. `to` has dense rows, and may be `from`.
template <class T> void copy_triangle(const Team& team, View<T> to, View<T> from, i64 rows, i64 cols, bool lower) {
    team.each_band(rows, cols, [&](i64 top, i64 bottom) {
        const i64 left = lower ? 0 : least(top, cols), right = lower ? least(bottom, cols) : cols;
        if (to.data != from.data) copy(to.from(top, left), from.from(top, left), bottom - top, right - left);
        for (i64 i = top; i < bottom; i++) {
            const i64 first = lower ? least(i + 1, cols) : 0, end = lower ? cols : least(i, cols);
            std::memset(to.from(i, first).data, 0, (end - first) * sizeof(T));
        }
    });
}

// Copies the lower triangle onto the upper.
template <class T> void mirror(const Team& team, View<T> a, i64 n) {
    team.each_band(n, n, [&](i64 top, i64 bottom) {
        for (i64 i = top; i < bottom; i++)
            for (i64 j = i + 1; j < bottom; j++) a(i, j) = a(j, i);
        if (bottom < n) copy(a.from(top, bottom), a.transposed().from(top, bottom), bottom - top, n - bottom);
    });
}

template <class T> void fill(View<T> dense, i64 count, T value) {
    for (i64 at = 0; at < count; at++) dense.data[at] = value;
}

template <class T> void set_identity(const Team& team, View<T> a, i64 n) {
    team.each_band(n, n, [&](i64 top, i64 bottom) {
        fill(a.from(top, 0), (bottom - top) * n, T(0));
        for (i64 i = top; i < bottom; i++) a(i, i) = 1;
    });
}

template <class T> bool all_finite(View<T> dense, i64 count) {
    int odd = 0;
    for (i64 at = 0; at < count; at++) odd |= !(std::abs(dense.data[at]) <= std::numeric_limits<T>::max());
    return !odd;
}

template <class T> bool has_zero_on_diagonal(View<T> a, i64 n) {
    for (i64 i = 0; i < n; i++)
        if (a(i, i) == 0) return true;
    return false;
}

// Has `factor` work on a float64 copy of `a`, and rounds what it leaves there into `out`.
template <class T, class Factor> void in_float64(LinalgJob* job, View<T> out, View<T> a, Factor factor) {
    const i64 n = job->n;
    double few[TINY * TINY];
    const View<double> wide = {n <= TINY ? few : static_cast<double*>(std::malloc(n * n * sizeof(double))), n, 1};
    if (!wide.data) return fail(job, NO_MEMORY);
    convert(wide, a, n);
    factor(wide);
    convert(out, wide, n);
    if (n > TINY) std::free(wide.data);
}

enum class Into { SUBTRACT, NEGATE, ASSIGN };  // c -= a b, c = -a b, and c = a b

// `c` has dense rows. Beside a triangle of it, elements near the diagonal are spoilt.
template <class T>
void multiply(const Team& team, Into into, View<T> c, View<T> a, View<T> b, i64 rows, i64 cols, i64 depth,
              Part part = Part::WHOLE);

template <class T> struct Triangle {
    View<T> a;
    i64 n;
    bool lower;
    bool unit = false;  // the diagonal is taken for ones
    Triangle transposed() const { return {a.transposed(), n, !lower, unit}; }
};

// Solves `triangle x = b`, where `x` may be `b`. With Part::LOWER, only that triangle of the solution is sure to be
// computed, in place; under a lower `triangle`, `b` must have zeros above it.
template <class T>
void solve(const Team& team, const Triangle<T>& triangle, View<T> x, View<T> b, i64 cols, Part part = Part::WHOLE);

// A slow `solve` in place, in which a zero of the solution cancels even a NaN in the triangle.
template <class T> void solve_sparse(const Triangle<T>& triangle, View<T> x, i64 cols) {
    const i64 n = triangle.n;
    const View<T> a = triangle.lower ? triangle.a : triangle.a.reversed(n, n);
    if (!triangle.lower) x = x.reversed(n, cols);
    for (i64 j = 0; j < cols; j++)
        for (i64 k = 0; k < n; k++) {
            if (x(k, j) == 0) continue;
            const T solved = triangle.unit ? x(k, j) : x(k, j) /= a(k, k);
            for (i64 i = k + 1; i < n; i++) x(i, j) -= a(i, k) * solved;
            if (std::isnan(solved)) break;  // and so is all the rest
        }
}

// Makes a Task of a function that does one matrix.
template <void (*Unit)(LinalgJob*, const Team&, i64)> void each_matrix(LinalgJob* job, i64 begin, i64 end, int thread) {
    for (i64 at = begin; at < end; at++) Unit(job, Team{*job, thread}, at);
}

}  // namespace blocked
