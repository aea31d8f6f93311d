// LU factorization with partial pivoting, and the determinants, solutions and inverses that follow from it.
//
// The factors share one matrix: U, and below its diagonal L, whose own diagonal is ones.
#include "blocked.hpp"

namespace {

using namespace blocked;

template <class T> INLINE void swap_runs(T* first, T* second, i64 count) {
    SIMD for (i64 j = 0; j < count; j++) {
        const T kept = first[j];
        first[j] = second[j], second[j] = kept;
    }
}

// Zeros take no part, so a NaN that is multiplied only by them does not reach the determinant.
template <class T> void factor_tiny(View<T> a, i64* pivots, i64 n) {
    // NaN is the pivot only in place of a zero, which would call the matrix singular.
    const auto size = [](T x) { return std::isnan(x) ? std::numeric_limits<T>::denorm_min() : std::abs(x); };
    for (i64 k = 0; k < n; k++) {
        i64 pivot = k;
        for (i64 i = k + 1; i < n; i++)
            if (size(a(i, k)) > size(a(pivot, k))) pivot = i;
        pivots[k] = pivot;
        for (i64 j = 0; j < n; j++) std::swap(a(k, j), a(pivot, j));
        for (i64 i = k + 1; i < n; i++) {
            const T head = a(i, k);
            if (head == 0) continue;
            const T multiple = a(i, k) = head / a(k, k);
            for (i64 j = k + 1; j < n; j++) {
                if (a(k, j) == a(k, k)) a(i, j) -= head;  // or a repeated column would leave the quotient's rounding
                else if (a(k, j) != 0) a(i, j) -= multiple * a(k, j);
            }
        }
    }
}

// Factors at most LEAF columns from the diagonal element `first` down, in a copy whose vectors run along them.
template <class T> void factor_panel(T* room, View<T> a, i64* pivots, i64 n, i64 first, i64 width) {
    constexpr i64 L = LANES<T>;
    // An odd number of cache lines apart, the columns do not evict each other.
    const i64 height = n - first, pitch = (ceil_div(height, LEAF) + 1 | 1) * LEAF;
    const View<T> panel = {room, 1, pitch};
    copy(panel, a.from(first, first), height, width);
    for (i64 j = 0; j < width; j++) store(&panel(height, j), Vector<T>{});
    for (i64 j = 0; j < width; j++) {
        T* column = &panel(0, j);
        for (i64 k = 0; k < j; k++)
            for (i64 i = k + 1; i < j; i++) column[i] -= panel(i, k) * column[k];
        Vector<T> peaks = {};
        for (i64 i = j; i < height; i += L) {
            Vector<T> rest = load(column + i);
            for (i64 k = 0; k < j; k++) rest -= load(&panel(i, k)) * column[k];
            store(column + i, rest);
            const Vector<T> sizes = rest < 0 ? -rest : rest;
            peaks = sizes > peaks ? sizes : peaks;
        }
        T peak = 0;
        UNROLL for (int lane = 0; lane < L; lane++) peak = peaks[lane] > peak ? peaks[lane] : peak;
        i64 pivot = j;  // the first greatest element, or a NaN before it
        while (pivot < height && (std::abs(column[pivot]) < peak || column[pivot] == 0)) pivot++;
        pivots[first + j] = first + (pivot < height ? pivot : j);
        if (pivot == height) continue;
        for (i64 k = 0; k < width; k++) std::swap(panel(j, k), panel(pivot, k));
        if (pivot != j) swap_runs(&a(first + j, 0), &a(first + pivot, 0), n);
        const T divisor = column[j];
        for (i64 i = j + 1; i < height; i += L) store(column + i, load(column + i) / divisor);
    }
    copy(a.from(first, first), panel, height, width);
}

// Factors `width` columns from the diagonal element `first` down. Rows are swapped whole.
template <class T> void factor_columns(const Team& team, View<T> a, i64* pivots, i64 n, i64 first, i64 width) {
    if (width <= LEAF) return factor_panel(team.strip<T>(0), a, pivots, n, first, width);
    const i64 half = first_half(width), middle = first + half, rest = width - half;
    const View<T> beside = a.from(first, middle);
    factor_columns(team, a, pivots, n, first, half);
    solve(team, {a.from(first, first), half, true, true}, beside, beside, rest);
    multiply(team, Into::SUBTRACT, a.from(middle, middle), a.from(middle, first), beside, n - middle, rest, half);
    factor_columns(team, a, pivots, n, middle, rest);
}

template <class T> bool is_triangle(View<T> a, i64 n, bool lower) {
    int found = 0;
    for (i64 i = 0; i < n && !found; i++) {
        const T* row = &a(i, 0);
        for (i64 j = lower ? i + 1 : 0, end = lower ? n : i; j < end; j++) found |= row[j] != 0;
    }
    return !found;
}

// A triangle needs no elimination, and `np.linalg.solve` cannot be told of one. False for any other matrix.
template <class T> bool factor_triangle(const Team& team, View<T> out, View<T> a, i64* pivots, i64 n) {
    const bool lower = is_triangle(a, n, true);
    if (!lower && !is_triangle(a, n, false)) return false;
    T* divisors = team.strip<T>(0);
    for (i64 i = 0; i < n; i++) pivots[i] = i, divisors[i] = a(i, i);
    copy(team, out, a, n, n);
    if (lower)
        team.each_band(n, n, [&](i64 top, i64 bottom) {
            for (i64 i = top; i < bottom; i++) {
                T* row = &out(i, 0);
                SIMD for (i64 j = 0; j < i; j++) row[j] /= divisors[j];
            }
        });
    return all_finite(out, n * n);
}

// False if a pivot is so much smaller than the terms it is left from that it may be mostly rounding error.
template <class T> bool kept_its_digits(T* peaks, View<T> u, i64 n) {
    const T least_share = most(256, 8 * n) * std::numeric_limits<T>::epsilon();
    for (i64 j = 0; j < n; j++) peaks[j] = 0;
    for (i64 i = 0; i < n; i++) {
        const T* row = &u(i, 0);
        if (!std::isnormal(row[i]) || std::abs(row[i]) <= peaks[i] * least_share) return false;
        SIMD for (i64 j = i + 1; j < n; j++) peaks[j] = std::abs(row[j]) > peaks[j] ? std::abs(row[j]) : peaks[j];
    }
    return true;
}

// The product of the pivots keeps its exponent apart, so that only the whole of it can overflow.
template <class T, class Wide> void put_determinant(LinalgJob* job, i64 at, View<Wide> u, const i64* pivots) {
    if (!job->determinant && !job->sign) return;
    double fraction = has_zero_on_diagonal(u, job->n) ? 0 : 1, exponent = 0;
    for (i64 i = 0; i < job->n && fraction != 0; i++) {
        const double pivot = pivots[i] == i ? u(i, i) : -u(i, i), product = fraction * pivot;
        int first = 0, second = 0;
        if (std::isnormal(product) || !std::isfinite(fraction) || !std::isfinite(pivot)) fraction = product;
        else fraction = std::frexp(fraction, &first) * std::frexp(pivot, &second);
        exponent += first + second;
    }
    if (job->determinant) static_cast<T*>(job->determinant)[at] = std::ldexp(fraction, exponent);
    if (!job->sign) return;
    static_cast<T*>(job->sign)[at] = fraction > 0 ? 1 : fraction < 0 ? -1 : fraction;
    static_cast<T*>(job->logarithm)[at] = std::log(std::abs(fraction)) + exponent * M_LN2;
}

// The `factors` and `pivots` of `a`, and those forms of its determinant that are wanted.
template <class T> void lu(LinalgJob* job, const Team& team, i64 at) {
    const i64 n = job->n;
    const View<T> out = matrix_at<T>(job->factors, at, n, n), a = matrix_at<T>(job->a, at, n, n);
    i64* pivots = job->pivots + at * n;
    const auto factor = [&](auto matrix) {
        if (n <= TINY) factor_tiny(matrix, pivots, n);
        else factor_columns(team, matrix, pivots, n, 0, n);
        put_determinant<T>(job, at, matrix, pivots);
    };
    if (n > TINY && factor_triangle(team, out, a, pivots, n)) return put_determinant<T>(job, at, out, pivots);
    if (n > TINY) copy(team, out, a, n, n), factor(out);
    if (n <= TINY || (std::is_same_v<T, float> && !kept_its_digits(team.strip<T>(0), out, n)))
        in_float64(job, out, a, factor);
}

// Swaps the rows of `x` as the elimination did, or undoes that.
template <class T> void swap_rows(const Team& team, View<T> x, const i64* pivots, i64 n, i64 cols, bool undo) {
    const auto each_swap = [&](auto swap) {
        for (i64 done = 0; done < n; done++)
            if (const i64 i = undo ? n - 1 - done : done; pivots[i] != i) swap(i, pivots[i]);
    };
    team.split(ceil_div(cols, SQUARE), double(n) * cols, [&](i64 share, i64 shares) {
        const Range own = share_of(cols, shares, share, SQUARE);
        const View<T> part = x.from(0, own.first);
        if (x.step == 1) return each_swap([&](i64 i, i64 k) { swap_runs(&part(i, 0), &part(k, 0), own.count); });
        for (i64 j = 0; j < own.count; j++) each_swap([&](i64 i, i64 k) { std::swap(part(i, j), part(k, j)); });
    });
}

// Solves for `b` with the matrix that has these `factors` and `pivots`, or with its transpose.
template <class T> void lu_solve(LinalgJob* job, const Team& team, i64 at) {
    const i64 n = job->n, m = job->m, *pivots = job->pivots + at * n;
    const bool transposed = job->transposed;
    const View<T> factors = matrix_at<T>(job->factors, at, n, n).transposed(transposed);
    if (has_zero_on_diagonal(factors, n)) return fail(job, SINGULAR);
    const View<T> x = matrix_at<T>(job->out, at, n, m);
    const auto solve_by = [&](auto substitute) {
        copy(team, x, matrix_at<T>(job->b, at, n, m), n, m);
        if (!transposed) swap_rows(team, x, pivots, n, m, false);
        substitute(Triangle<T>{factors, n, true, !transposed});
        substitute(Triangle<T>{factors, n, false, transposed});
        if (transposed) swap_rows(team, x, pivots, n, m, true);
    };
    solve_by([&](const Triangle<T>& triangle) { solve(team, triangle, x, x, m); });
    if (job->sparse && !all_finite(x, n * m) && !all_finite(factors, n * n))
        solve_by([&](const Triangle<T>& triangle) { solve_sparse(triangle, x, m); });
}

// Of the determinant of `a`, whose transposed inverse is the result. No scaling of rows or columns changes it.
template <class T> double condition(const LinalgJob* job, i64 at) {
    constexpr i64 RUN = 16;
    const i64 count = job->n * job->n;
    const T *a = static_cast<T*>(job->a) + at * count, *slopes = static_cast<T*>(job->out) + at * count;
    double sums[RUN] = {}, total = 0;
    i64 k = 0;
    for (; k + RUN <= count; k += RUN) {
        UNROLL for (int i = 0; i < RUN; i++) sums[i] += std::abs(a[k + i] * slopes[k + i]);
    }
    for (; k < count; k++) total += std::abs(a[k] * slopes[k]);
    for (const double sum : sums) total += sum;
    return total;
}

// The inverse of the matrix that has these `factors` and `pivots`, or its transpose. False if there is none.
template <class T> bool invert(LinalgJob* job, const Team& team, i64 at, bool transposed) {
    const i64 n = job->n;
    const View<T> out = matrix_at<T>(job->out, at, n, n), factors = matrix_at<T>(job->factors, at, n, n);
    if (has_zero_on_diagonal(factors, n)) return false;
    const View<T> x = out.transposed(transposed);
    set_identity(team, out, n);
    solve(team, {factors, n, true, true}, x, x, n, Part::LOWER);
    solve(team, {factors, n, false}, x, x, n);
    swap_rows(team, x.transposed(), job->pivots + at * n, n, n, true);
    return true;
}

// Fills one result with NaN, and if the job is `strict`, fails too.
template <class T> void refuse(LinalgJob* job, i64 at) {
    fill(matrix_at<T>(job->out, at, job->n, job->n), job->n * job->n, std::numeric_limits<T>::quiet_NaN());
    if (job->strict) fail(job, SINGULAR);
}

template <class T> void lu_inverse(LinalgJob* job, const Team& team, i64 at) {
    if (!invert<T>(job, team, at, false)) refuse<T>(job, at);
}

// The slopes of the logarithm of the determinant of `a`, unless its condition is over the `limit`.
template <class T> void log_det_slopes(LinalgJob* job, const Team& team, i64 at) {
    if (!invert<T>(job, team, at, true) || condition<T>(job, at) > job->limit) refuse<T>(job, at);
}

// The slopes of the `determinant` itself, where it and the inverse give them accurately.
template <class T> void lu_cofactors(LinalgJob* job, const Team& team, i64 at) {
    const T determinant = static_cast<T*>(job->determinant)[at];
    const double limit = job->n / std::sqrt(std::numeric_limits<T>::epsilon());
    if (!std::isnormal(determinant) || !invert<T>(job, team, at, true) || !(condition<T>(job, at) < limit))
        return refuse<T>(job, at);
    T* slopes = matrix_at<T>(job->out, at, job->n, job->n).data;
    for (i64 i = 0, count = job->n * job->n; i < count; i++) slopes[i] *= determinant;
}

}  // namespace

PROVIDE(lu, Floats, each_matrix<lu<T>>);
PROVIDE(lu_solve, Floats, each_matrix<lu_solve<T>>);
PROVIDE(lu_inverse, Floats, each_matrix<lu_inverse<T>>);
PROVIDE(log_det_slopes, Floats, each_matrix<log_det_slopes<T>>);
PROVIDE(lu_cofactors, Floats, each_matrix<lu_cofactors<T>>);
