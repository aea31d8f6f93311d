// Copies an operand into the panels that the register tiles read.
#pragma once
#include "gemm.hpp"

namespace gemm {

template <class T> struct Matrix {
    const T* data;
    i64 row, step;
    Matrix from(i64 i, i64 j) const { return {data + i * row + j * step, row, step}; }
    Matrix transposed() const { return {data, step, row}; }
};

// Rows of `from` past the first `count` are taken as zeros.
template <class T, class B> INLINE void transpose_wide(T* to, i64 to_row, const B* from, i64 from_row, i64 count) {
    Vector<T> rows[LANES<T>];
    UNROLL for (int i = 0; i < LANES<T>; i++) rows[i] = i < count ? load_wide(from + i * from_row) : Vector<T>{};
    transpose(rows);
    UNROLL for (int i = 0; i < LANES<T>; i++) store(to + i * to_row, rows[i]);
}

// Copies a matrix into dense panels that are `width` columns wide, and widens it. Zeros fill each row's last vector.
template <class T, class B> NOINLINE void pack(T* to, Matrix<B> from, i64 rows, i64 cols, i64 width) {
    constexpr i64 L = LANES<T>, RUN = 8;
    if (from.step == 1) {
        for (i64 top = 0; top < rows; top += RUN)
            for (i64 left = 0; left < cols; left += width)
                for (i64 i = top, count = least(width, cols - left); i < least(rows, top + RUN); i++) {
                    const B* source = from.from(i, left).data;
                    T* target = to + left * rows + i * width;
                    i64 j = 0;
                    for (; j + L <= count; j += L) store(target + j, load_wide(source + j));
                    if (j < count) store(target + j, load_wide_part(source + j, count - j));
                }
        return;
    }
    for (i64 left = 0; left < cols; left += width)
        for (i64 j = left; j < least(cols, left + width); j += L) {
            T* target = to + left * rows + j - left;
            const i64 count = least(L, cols - j);
            i64 i = 0;
            if (from.row == 1)
                for (; i + L <= rows; i += L)
                    transpose_wide(target + i * width, width, from.from(i, j).data, from.step, count);
            for (; i < rows; i++) {
                store(target + i * width, Vector<T>{});
                for (i64 s = 0; s < count; s++) target[i * width + s] = wide_value(*from.from(i, j + s).data);
            }
        }
}

}  // namespace gemm
