// Cholesky's factorization, its gradient and the inverse that follows from it.
#include <atomic>

#include "blocked.hpp"

namespace {

using namespace blocked;

// A float32 pivot that cancellation has shrunk to this share of its element is mostly rounding error.
constexpr float LEAST_PIVOT = 256 * std::numeric_limits<float>::epsilon();

// In place, on the lower triangle; it spoils the other. False if a pivot is not positive, though NaN passes.
template <class T> bool factor(const Team& team, View<T> a, i64 n) {
    if (n > LEAF) {
        const i64 half = first_half(n), rest = n - half;
        const View<T> below = a.from(half, 0), corner = a.from(half, half);
        if (!factor(team, a, half)) return false;
        solve(team, {a, half, true}, below.transposed(), below.transposed(), rest);
        multiply(team, Into::SUBTRACT, corner, below, below.transposed(), rest, rest, half, Part::LOWER);
        return factor(team, corner, rest);
    }
    for (i64 j = 0; j < n; j++)
        for (i64 i = j; i < n; i++) {
            T rest = a(i, j);
            for (i64 k = 0; k < j; k++) rest -= a(i, k) * a(j, k);
            if (i == j && rest <= 0) return false;
            a(i, j) = i == j ? std::sqrt(rest) : rest / a(j, j);
        }
    return true;
}

template <class T> bool kept_its_digits(View<T> l, View<T> a, i64 n) {
    for (i64 i = 0; i < n; i++)
        if (!(l(i, i) * l(i, i) > a(i, i) * LEAST_PIVOT + std::numeric_limits<T>::min())) return false;
    return true;
}

// The lower factor of the matrix that the `lower` or upper triangle of `a` describes.
template <class T> void cholesky(LinalgJob* job, const Team& team, i64 at) {
    constexpr bool IS_DOUBLE = std::is_same_v<T, double>;
    const i64 n = job->n;
    const View<T> out = matrix_at<T>(job->out, at, n, n), a = matrix_at<T>(job->a, at, n, n).transposed(!job->lower);
    bool definite = false;
    if (IS_DOUBLE || n > TINY) copy_triangle(team, out, a, n, n, true), definite = factor(team, out, n);
    if (!IS_DOUBLE && !(definite && kept_its_digits(out, a, n))) {
        definite = true;
        in_float64(job, out, a, [&](View<double> wide) { definite = factor(team, wide, n); });
    }
    if (!definite) fail(job, NOT_DEFINITE);
    copy_triangle(team, out, out, n, n, true);
}

// The steps of `factor` in reverse, for twice its work. The lower triangle of `g` holds half the gradient of the factor
// `l`, and all of `g` then gets the symmetric gradient of the matrix.
template <class T> void pull_back(const Team& team, View<T> g, View<T> l, i64 n) {
    if (n > LEAF) {
        const i64 half = first_half(n), rest = n - half;
        const View<T> below = g.from(half, 0), corner = g.from(half, half);
        pull_back(team, corner, l.from(half, half), rest);
        multiply(team, Into::SUBTRACT, below, corner, l.from(half, 0), rest, half, rest);
        solve(team, {l.transposed(), half, false}, below.transposed(), below.transposed(), rest);
        copy(team, g.from(0, half), below.transposed(), half, rest);
        multiply(team, Into::SUBTRACT, g, g.from(0, half), l.from(half, 0), half, half, rest, Part::LOWER);
        return pull_back(team, g, l, half);
    }
    for (i64 j = n - 1; j >= 0; j--)
        for (i64 i = n - 1; i >= j; i--) {
            T rest = g(i, j);
            for (i64 k = j + 1; k < n; k++) rest -= g(i, k) * l(k, j);
            g(i, j) = g(j, i) = rest / l(j, j);
        }
}

// As `_symmetric_vjp` in _primitives/cholesky.py decides it.
template <class T> bool is_symmetric(const Team& team, View<T> a, i64 n) {
    const T tolerance = std::sqrt(std::numeric_limits<T>::epsilon());
    T* roots = team.strip<T>(0);
    for (i64 i = 0; i < n; i++) roots[i] = std::sqrt(std::abs(a(i, i)));
    std::atomic<bool> alike = true;
    team.each_band(n, n, [&](i64 top, i64 bottom) {
        T opposite[SQUARE * SQUARE];
        int apart = 0;
        for (i64 left = top; left < n && !apart; left += SQUARE) {
            const i64 width = least(SQUARE, n - left);
            copy<T>({opposite, SQUARE, 1}, a.transposed().from(top, left), bottom - top, width);
            for (i64 i = top; i < bottom; i++) {
                const T *own = &a(i, left), *other = opposite + (i - top) * SQUARE;
                for (i64 j = 0; j < width; j++) {
                    const T scale = least(std::abs(own[j]), std::abs(other[j])) + roots[i] * roots[left + j];
                    apart |= !(std::abs(own[j] - other[j]) <= scale * tolerance);
                }
            }
        }
        if (apart) alike.store(false, std::memory_order_relaxed);
    });
    return alike;
}

// Elements of a factor that are not finite do not reach the others, so the identity's stand in for them. False if the
// loss uses one.
template <class T> bool stand_in(View<T> to, View<T> l, View<T> g, i64 n) {
    for (i64 i = 0; i < n; i++)
        for (i64 j = 0; j < n; j++) {
            const bool known = std::isfinite(l(i, j)) && std::isfinite(l(j, j));
            if (!known && j <= i && g(i, j) != 0) return false;
            to(i, j) = known ? l(i, j) : i == j;
        }
    return true;
}

// The gradient of `a`, from its `factors` and their gradient `b`.
template <class T> void cholesky_grad(LinalgJob* job, const Team& team, i64 at) {
    const i64 n = job->n;
    const View<T> out = matrix_at<T>(job->out, at, n, n), g = matrix_at<T>(job->b, at, n, n);
    const View<T> l = matrix_at<T>(job->factors, at, n, n);
    team.each_band(n, n, [&](i64 top, i64 bottom) {
        for (i64 i = top; i < bottom; i++) {
            const T* from = &g(i, 0);
            T* to = &out(i, 0);
            SIMD for (i64 j = 0; j < n; j++) to[j] = from[j] * T(0.5);
        }
    });
    bool finite = true;  // whatever is not finite in a row has reached its diagonal element
    for (i64 i = 0; i < n; i++) finite &= std::isfinite(l(i, i));
    if (finite) {
        pull_back(team, out, l, n);
    } else {
        const View<T> known = {static_cast<T*>(std::malloc(n * n * sizeof(T))), n, 1};
        if (!known.data) return fail(job, NO_MEMORY);
        const bool defined = stand_in(known, l, g, n);
        if (defined) pull_back(team, out, known, n);
        else fill(out, n * n, std::numeric_limits<T>::quiet_NaN());
        std::free(known.data);
    }
    if (is_symmetric(team, matrix_at<T>(job->a, at, n, n), n)) return;
    team.each_band(n, n, [&](i64 top, i64 bottom) {
        for (i64 i = top; i < bottom; i++) {
            T* row = &out(i, 0);
            const bool lower = job->lower;
            SIMD for (i64 j = 0; j < i; j++) row[j] = lower ? 2 * row[j] : 0;
            SIMD for (i64 j = i + 1; j < n; j++) row[j] = lower ? 0 : 2 * row[j];
        }
    });
}

// The inverse of the matrix whose factor is the `lower` or upper triangle of `a`.
template <class T> void cholesky_inverse(LinalgJob* job, const Team& team, i64 at) {
    const i64 n = job->n;
    const View<T> out = matrix_at<T>(job->out, at, n, n);
    const Triangle<T> l = {matrix_at<T>(job->a, at, n, n).transposed(!job->lower), n, true};
    if (has_zero_on_diagonal(l.a, n)) return fail(job, SINGULAR);
    set_identity(team, out, n);
    solve(team, l, out, out, n, Part::LOWER);
    solve(team, l.transposed(), out, out, n, Part::LOWER);
    mirror(team, out, n);
}

}  // namespace

PROVIDE(cholesky, Floats, each_matrix<cholesky<T>>);
PROVIDE(cholesky_grad, Floats, each_matrix<cholesky_grad<T>>);
PROVIDE(cholesky_inverse, Floats, each_matrix<cholesky_inverse<T>>);
