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

// Copies a matrix into dense panels that are `width` columns wide. Zeros fill each row's last vector.
template <class T> NOINLINE void pack(T* to, Matrix<T> from, i64 rows, i64 cols, i64 width) {
    constexpr i64 L = LANES<T>, RUN = 8;
    if (from.step == 1) {
        for (i64 top = 0; top < rows; top += RUN)
            for (i64 left = 0; left < cols; left += width)
                for (i64 i = top, count = least(width, cols - left); i < least(rows, top + RUN); i++) {
                    const T* source = from.from(i, left).data;
                    T* target = to + left * rows + i * width;
                    i64 j = 0;
                    for (; j + L <= count; j += L) store(target + j, load(source + j));
                    if (j < count) store(target + j, load_part(source + j, count - j));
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
                    transpose_square(target + i * width, width, from.from(i, j).data, from.step, count);
            for (; i < rows; i++) {
                store(target + i * width, Vector<T>{});
                for (i64 s = 0; s < count; s++) target[i * width + s] = *from.from(i, j + s).data;
            }
        }
}

}  // namespace gemm
