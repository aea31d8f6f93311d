// A CSR matrix times a dense one. One thread makes each row, in an order that follows from the row alone.
#include "jobs/sparse.h"
#include "lines.hpp"

namespace {

constexpr i64 RUN = 512;   // terms that are summed apart, which keeps a long row accurate
constexpr i64 AHEAD = 12;  // terms, by which a row of the dense matrix is asked for before it is needed

template <class T, bool Weighted> struct Terms {
    const T *values, *dense;
    const i64* indices;
    i64 width, last;

    INLINE T value(i64 at) const { return Weighted ? values[at] : 1; }
    INLINE const T* row(i64 at) const { return dense + indices[at] * width; }

    // `Vectors` of one row of the result, from `column` on. `part` moves the last of them.
    template <int Vectors, class Part> INLINE void add(T* out, i64 column, i64 begin, i64 end, bool is_first, Part part) const {
        constexpr int N = LANES<T>, LINE = 64 / sizeof(T), LAST = (Vectors - 1) * N;
        Vector<T> sums[Vectors] = {};
        for (i64 at = begin; at < end; at++) {
            const T *from = row(at) + column, *later = row(least(at + AHEAD, last)) + column;
            UNROLL for (int k = 0; k < Vectors * N; k += LINE) __builtin_prefetch(later + k);
            const T factor = value(at);
            UNROLL for (int k = 0; k < Vectors - 1; k++) sums[k] += factor * load(from + k * N);
            sums[Vectors - 1] += factor * part.get(from + LAST);
        }
        out += column;
        UNROLL for (int k = 0; k < Vectors - 1; k++) store(out + k * N, is_first ? sums[k] : sums[k] + load(out + k * N));
        part.put(out + LAST, is_first ? sums[Vectors - 1] : sums[Vectors - 1] + part.get(out + LAST));
    }

    INLINE void add_to_row(T* out, i64 begin, i64 end, bool is_first) const {
        constexpr int N = LANES<T>;
        i64 column = 0;
        for (; column + 8 * N <= width; column += 8 * N) add<8>(out, column, begin, end, is_first, lines::Whole<T>{});
        if (column + 4 * N <= width) add<4>(out, column, begin, end, is_first, lines::Whole<T>{}), column += 4 * N;
        if (column + 2 * N <= width) add<2>(out, column, begin, end, is_first, lines::Whole<T>{}), column += 2 * N;
        const int rest = width - column;
        if (rest > N) add<2>(out, column, begin, end, is_first, lines::Part<T>(rest - N));
        else if (rest) add<1>(out, column, begin, end, is_first, lines::Part<T>(rest));
    }

    // For a dense matrix of one column.
    INLINE T sum(i64 at, i64 end) const {
        T sums[4] = {};
        for (; at + 4 <= end; at += 4)
            UNROLL for (int k = 0; k < 4; k++) sums[k] += value(at + k) * dense[indices[at + k]];
        for (; at < end; at++) sums[0] += value(at) * dense[indices[at]];
        return (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
};

template <class T, bool Weighted> void multiply_rows(const SparseJob* job, i64 first, i64 stop) {
    const i64 *indptr = job->indptr, width = job->width;
    const Terms<T, Weighted> terms{static_cast<const T*>(job->values), static_cast<const T*>(job->dense), job->indices,
                                   width, indptr[job->rows] - 1};
    for (i64 row = first; row < stop; row++) {
        T* out = static_cast<T*>(job->out) + row * width;
        const i64 begin = indptr[row], end = indptr[row + 1];
        i64 at = begin;
        do {
            const i64 until = least(at + RUN, end);
            if (width == 1) *out = at == begin ? terms.sum(at, until) : *out + terms.sum(at, until);
            else terms.add_to_row(out, at, until, at == begin);
            at = until;
        } while (at < end);
    }
}

template <class T> void csr_matmul(const SparseJob* job, i64 begin, i64 end) {
    job->values ? multiply_rows<T, true>(job, begin, end) : multiply_rows<T, false>(job, begin, end);
}

}  // namespace

PROVIDE_AS(SparseLoop, csr_matmul, Floats, csr_matmul<T>);
