// LU factorization with partial pivoting, and the determinants, solutions and inverses that follow from it.
//
// The factors share one matrix: U, and below its diagonal L, whose own diagonal is ones.
#include <algorithm>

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

// The first pivot that is so much smaller than the terms it is left from that it may be mostly rounding error, or n.
template <class T> i64 first_doubtful(T* peaks, View<T> u, i64 n) {
    const T least_share = most(256, 8 * n) * std::numeric_limits<T>::epsilon();
    for (i64 j = 0; j < n; j++) peaks[j] = 0;
    for (i64 i = 0; i < n; i++) {
        const T* row = &u(i, 0);
        if (!std::isnormal(row[i]) || std::abs(row[i]) <= peaks[i] * least_share) return i;
        SIMD for (i64 j = i + 1; j < n; j++) peaks[j] = std::abs(row[j]) > peaks[j] ? std::abs(row[j]) : peaks[j];
    }
    return n;
}

template <class T> bool repeats_earlier_column(View<T> a, i64 n, i64 column) {
    for (i64 j = 0; j < column; j++) {
        i64 i = 0;
        while (i < n && a(i, j) == a(i, column)) i++;
        if (i == n) return true;
    }
    return false;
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
    if (n <= TINY) return in_float64(job, out, a, factor);
    copy(team, out, a, n, n), factor(out);
    const i64 doubtful = first_doubtful(team.strip<T>(0), out, n);
    if (doubtful == n) return;
    // Blocks leave rounding errors where a repeated column should cancel.
    if (repeats_earlier_column(a, n, doubtful)) out(doubtful, doubtful) = 0, put_determinant<T>(job, at, out, pivots);
    else if (std::is_same_v<T, float>) in_float64(job, out, a, factor);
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

// Solves in place, with factors that are already transposed if the matrix is.
template <class T, class Substitute>
void substitute_twice(const Team& team, View<T> factors, const i64* pivots, bool transposed, View<T> x, i64 cols,
                      Substitute substitute) {
    const i64 n = team.job.n;
    if (!transposed) swap_rows(team, x, pivots, n, cols, false);
    substitute(Triangle<T>{factors, n, true, !transposed});
    substitute(Triangle<T>{factors, n, false, transposed});
    if (transposed) swap_rows(team, x, pivots, n, cols, true);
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
        substitute_twice(team, factors, pivots, transposed, x, m, substitute);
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

// Memory for one matrix's work, on the stack if that is small.
class Room {
    double few[8 * TINY * TINY];

  public:
    double* const data;
    explicit Room(i64 count)
        : data(count <= 8 * TINY * TINY ? few : static_cast<double*>(std::malloc(count * sizeof(double)))) {}
    ~Room() {
        if (data != few) std::free(data);
    }
};

// Whether a float32 solution has about four right digits in the greatest element of each column. It mixes the columns
// into one, takes the residual in float64, and solves for the error. With no `b`, the solution is the inverse.
bool is_accurate(LinalgJob* job, const Team& team, i64 at, i64 cols) {
    constexpr double TOLERANCE = 1e-4;
    const i64 n = job->n;
    const View<float> a = matrix_at<float>(job->a, at, n, n), x = matrix_at<float>(job->out, at, n, cols);
    const Room room(cols + 3 * n);
    if (!room.data || !all_finite(x, n * cols)) return false;
    double *weights = room.data, *mixed = weights + cols, *residual = mixed + n;
    float* error = reinterpret_cast<float*>(residual + n);
    const auto dot = [](const float* row, const double* with, i64 count) {
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (i64 j = 0; j < count; j++) sum += row[j] * with[j];
        return sum;
    };
    for (i64 j = 0; j < cols; j++) weights[j] = 0;
    for (i64 i = 0; i < n; i++)
        SIMD for (i64 j = 0; j < cols; j++) weights[j] = std::max<double>(weights[j], std::abs((&x(i, 0))[j]));
    for (i64 j = 0; j < cols; j++) {
        const double scattered = (j * 0x9E3779B9 >> 16 & 0xff) / 128.0 - 1;  // so that no columns cancel
        weights[j] = weights[j] ? (scattered + std::copysign(1, scattered)) / 2 / weights[j] : 0;
    }
    for (i64 i = 0; i < n; i++) {
        mixed[i] = dot(&x(i, 0), weights, cols);
        residual[i] = job->b ? dot(&matrix_at<float>(job->b, at, n, cols)(i, 0), weights, cols) : weights[i];
    }
    for (i64 i = 0; i < n; i++) {
        if (!job->transposed) residual[i] -= dot(&a(i, 0), mixed, n);
        else SIMD for (i64 j = 0; j < n; j++) residual[j] -= (&a(i, 0))[j] * mixed[i];
    }
    for (i64 i = 0; i < n; i++) error[i] = residual[i];
    const View<float> column = {error, 1, 1}, factors = matrix_at<float>(job->factors, at, n, n);
    substitute_twice(team, factors.transposed(job->transposed), job->pivots + at * n, job->transposed, column, 1,
                     [&](const Triangle<float>& triangle) { solve(team, triangle, column, column, 1); });
    for (i64 i = 0; i < n; i++)
        if (!(std::abs(error[i]) <= TOLERANCE * std::sqrt(cols))) return false;
    return true;
}

// Factors one float32 matrix again, and has `Unit` find the result, all in float64.
template <void (*Unit)(LinalgJob*, const Team&, i64)> void widely(LinalgJob* job, const Team& team, i64 at, i64 cols) {
    const i64 n = job->n;
    const Room room(2 * n * (n + cols) + n);
    if (!room.data) return fail(job, NO_MEMORY);
    double *a = room.data, *factors = a + n * n, *b = factors + n * n, *out = b + n * cols;
    std::copy_n(matrix_at<float>(job->a, at, n, n).data, n * n, a);
    if (job->b) std::copy_n(matrix_at<float>(job->b, at, n, cols).data, n * cols, b);
    LinalgJob wide = *job;
    wide.a = a, wide.factors = factors, wide.b = b, wide.out = out;
    wide.pivots = reinterpret_cast<i64*>(out + n * cols), wide.failure = NO_FAILURE;
    lu<double>(&wide, team, 0), Unit(&wide, team, 0);
    if (wide.failure) return fail(job, wide.failure);
    std::copy_n(out, n * cols, matrix_at<float>(job->out, at, n, cols).data);
}

// Badly scaled rows or a poor condition can cost a float32 result all its digits, with no sign of it in the pivots.
template <class T, void (*Own)(LinalgJob*, const Team&, i64), void (*Wide)(LinalgJob*, const Team&, i64)>
void checked(LinalgJob* job, const Team& team, i64 at) {
    if constexpr (std::is_same_v<T, double>) return Own(job, team, at);
    const i64 n = job->n, cols = job->b ? job->m : n;
    bool may_do = n > TINY;
    for (i64 i = 0; may_do && i < n; i++) may_do = std::isnormal(matrix_at<float>(job->factors, at, n, n)(i, i));
    if (may_do) {
        Own(job, team, at);
        if (is_accurate(job, team, at, cols)) return;
    }
    widely<Wide>(job, team, at, cols);
}

}  // namespace

PROVIDE(lu, Floats, each_matrix<lu<T>>);
PROVIDE(lu_solve, Floats, each_matrix<checked<T, lu_solve<T>, lu_solve<double>>>);
PROVIDE(lu_inverse, Floats, each_matrix<checked<T, lu_inverse<T>, lu_inverse<double>>>);
PROVIDE(log_det_slopes, Floats, each_matrix<log_det_slopes<T>>);
PROVIDE(lu_cofactors, Floats, each_matrix<lu_cofactors<T>>);
