// Batches of triangles: masks, solves, and products of which one triangle is wanted.
#include "blocked.hpp"

namespace {

using namespace blocked;

template <class T> i64 scratch_bytes(i64 n, i64 m) { return Team::scratch_bytes(n, m); }

// The `lower` or upper triangle of `a`, which is n by m.
template <class T> void triangle(LinalgJob* job, const Team& team, i64 at) {
    const i64 n = job->n, m = job->m;
    copy_triangle(team, matrix_at<T>(job->out, at, n, m), matrix_at<T>(job->a, at, n, m), n, m, job->lower);
}

// An n by m matrix, which is stored transposed if the job is for the `right` side.
template <class T> View<T> columns_at(const LinalgJob* job, Element* batch, i64 at) {
    return job->right ? matrix_at<T>(batch, at, job->m, job->n).transposed() : matrix_at<T>(batch, at, job->n, job->m);
}

// Solves for `b` with a triangle of `a`, which may be `transposed`.
template <class T> void triangular_solve(LinalgJob* job, const Team& team, i64 at) {
    const i64 n = job->n, m = job->m;
    const Triangle<T> given = {matrix_at<T>(job->a, at, n, n), n, bool(job->lower)};
    if (has_zero_on_diagonal(given.a, n)) return fail(job, SINGULAR);
    const Triangle<T> triangle = job->transposed != job->right ? given.transposed() : given;
    const View<T> x = columns_at<T>(job, job->out, at), b = columns_at<T>(job, job->b, at);
    solve(team, triangle, x, b, m);
    if (job->sparse && !all_finite(x, n * m) && !all_finite(given.a, n * n))
        copy(x, b, n, m), solve_sparse(triangle, x, m);
}

// -a b^T, or its transpose, or if `masked` a triangle of that. A zero in `a` cancels even a NaN in `b`.
template <class T> void system_grad(LinalgJob* job, const Team& team, i64 at) {
    const i64 n = job->n, m = job->m;
    const View<T> out = matrix_at<T>(job->out, at, n, n);
    const View<T> a = columns_at<T>(job, job->a, at), b = columns_at<T>(job, job->b, at);
    const bool turned = job->transposed != job->right;
    const bool by_tiles = n * n * m > 2 * TINY * TINY;
    const Part part = job->masked ? triangle_part(job->lower) : Part::WHOLE;
    if (by_tiles) multiply(team, Into::NEGATE, out, turned ? b : a, (turned ? a : b).transposed(), n, n, m, part);
    if (!by_tiles || !all_finite(b, n * m))
        for (i64 j = 0; j < n; j++) {
            bool is_done = by_tiles;
            for (i64 k = 0; k < m && is_done; k++) is_done = std::isfinite(b(j, k));
            for (i64 i = 0; i < n && !is_done; i++) {
                double sum = 0;
                for (i64 k = 0; k < m && sum == sum; k++) sum -= a(i, k) == 0 ? 0 : double(a(i, k)) * b(j, k);
                out.transposed(turned)(i, j) = sum;
            }
        }
    if (job->masked) copy_triangle(team, out, out, n, n, job->lower);
}

// a a^T.
template <class T> void gram(LinalgJob* job, const Team& team, i64 at) {
    const i64 n = job->n;
    const View<T> out = matrix_at<T>(job->out, at, n, n), a = columns_at<T>(job, job->a, at);
    multiply(team, Into::ASSIGN, out, a, a.transposed(), n, n, job->m, Part::LOWER);
    mirror(team, out, n);
}

}  // namespace

PROVIDE_AS(ScratchBytes, linalg_scratch, Floats, scratch_bytes<T>);
PROVIDE(triangle, Floats, each_matrix<triangle<T>>);
PROVIDE(triangular_solve, Floats, each_matrix<triangular_solve<T>>);
PROVIDE(system_grad, Floats, each_matrix<system_grad<T>>);
PROVIDE(gram, Floats, each_matrix<gram<T>>);
