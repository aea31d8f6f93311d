// Copies between any two strided tiles.
#include "convert.hpp"
#include "lines.hpp"
#include "shuffle.hpp"
#include "tile.hpp"

namespace {

// For a tile with a side that is shorter than a vector. Moving a float leaves its bits alone.
template <class T> void transpose_narrow(T* out, i64 out_row, const T* in, i64 in_row, i64 rows, i64 cols) {
    constexpr i64 L = LANES<T>;
    Vector<T> square[L];
    for (i64 top = 0; top < rows; top += L)
        for (i64 left = 0; left < cols; left += L) {
            const lines::Part<T> down(least(L, rows - top)), across(least(L, cols - left));
            const T* from = in + left * in_row + top;
            UNROLL for (int i = 0; i < L; i++) square[i] = down.get(from), from += i + 1 < across.count ? in_row : 0;
            transpose(square);
            UNROLL for (int i = 0; i < L; i++)
                if (i < down.count) across.put(out + (top + i) * out_row + left, square[i]);
        }
}

// A short row moves as two pieces of a fixed size, which may overlap. With Fills, it repeats one element.
template <bool Fills, class T, int Piece = 64 / sizeof(T)>
void copy_short_rows(T* out, i64 out_row, const T* in, i64 in_row, i64 rows, i64 cols) {
    if constexpr (Piece > 1)
        if (cols < Piece) return copy_short_rows<Fills, T, Piece / 2>(out, out_row, in, in_row, rows, cols);
    const i64 last = cols - Piece;
    for (i64 row = 0; row < rows; row++, out += out_row, in += in_row) {
        if constexpr (Fills) {
            const T value = *in;
            SIMD for (int j = 0; j < Piece; j++) out[j] = value;
            SIMD for (int j = 0; j < Piece; j++) out[last + j] = value;
        } else {
            std::memmove(out, in, Piece * sizeof(T));
            std::memmove(out + last, in + last, Piece * sizeof(T));
        }
    }
}

// Given a step or a width as a constant, the compiler moves whole vectors and shuffles them.
template <int Step, class T> void copy_stepping(T* out, i64 out_row, const T* in, i64 in_row, i64 rows, i64 cols) {
    for (i64 row = 0; row < rows; row++, out += out_row, in += in_row)
        SIMD for (i64 j = 0; j < cols; j++) out[j] = in[j * Step];
}
template <int Cols, class T> bool copy_tiny_rows(T* out, const T* in, i64 in_row, i64 step, i64 rows) {
    if (in_row == 1) {
        SIMD for (i64 i = 0; i < rows; i++) UNROLL for (int j = 0; j < Cols; j++) out[i * Cols + j] = in[i + j * step];
    } else if (in_row == Cols && step == -1) {
        SIMD for (i64 i = 0; i < rows; i++) UNROLL for (int j = 0; j < Cols; j++) out[i * Cols + j] = in[i * Cols - j];
    } else {
        return false;
    }
    return true;
}

// Whether one of the loops above suits the tile, whose target has dense rows, and has done it.
template <class T> bool copy_by_pattern(T* out, i64 out_row, const T* in, Operand from, i64 rows, i64 cols) {
    if (out_row == cols && rows >= 16) {
        if (cols == 2 && copy_tiny_rows<2>(out, in, from.row, from.step, rows)) return true;
        if (cols == 3 && copy_tiny_rows<3>(out, in, from.row, from.step, rows)) return true;
        if (cols == 4 && copy_tiny_rows<4>(out, in, from.row, from.step, rows)) return true;
    }
    const bool repeats_a_row = from.row == 0 && out_row == cols;  // which `map_tile` joins
    const bool is_short = 0 < cols && cols * sizeof(T) <= 128 && !repeats_a_row;
    void (*loop)(T*, i64, const T*, i64, i64, i64) = nullptr;
    if (is_short && from.step == 0) loop = copy_short_rows<true, T>;
    if (is_short && from.step == 1) loop = copy_short_rows<false, T>;
    if (cols >= 8 && from.step == -1) loop = copy_stepping<-1, T>;
    if (cols >= 16 && from.step == 2) loop = copy_stepping<2, T>;
    if (cols >= 16 && from.step == 3) loop = copy_stepping<3, T>;
    if (cols >= 16 && from.step == 4) loop = copy_stepping<4, T>;
    if (loop) loop(out, out_row, in, from.row, rows, cols);
    return loop;
}

template <class T> void copy_tile(i64 rows, i64 cols, const Operand* operands) {
    const Operand to = operands[0], from = operands[1];
    T* out = static_cast<T*>(to.data);
    const T* in = static_cast<const T*>(from.data);
    if (to.step == 1 && copy_by_pattern(out, to.row, in, from, rows, cols)) return;
    if (to.step == 1 && (from.step == 0 || from.step == 1))
        return map_tile<Convert<T, T>, T, T, 1>(rows, cols, operands);
    if constexpr (sizeof(T) >= 4) {
        constexpr i64 N = LANES<T>;
        if (to.step == 1 && from.row == 1 && rows >= N && cols >= N) {
            // The last square of a row or column overlaps its neighbour, so there is no ragged edge.
            for (i64 i = 0; i < rows; i += N)
                for (i64 j = 0; j < cols; j += N) {
                    const i64 row = least(i, rows - N), col = least(j, cols - N);
                    transpose_square(out + row * to.row + col, to.row, in + col * from.step + row, from.step);
                }
            return;
        }
        using Float = std::conditional_t<sizeof(T) == 4, float, double>;
        if (N >= 8 && to.step == 1 && from.row == 1 && 3 * least(rows, N) * least(cols, N) >= N * N)
            return transpose_narrow(static_cast<Float*>(to.data), to.row, static_cast<Float*>(from.data), from.step,
                                    rows, cols);
    }
    if (cols < 8 && rows > cols) {
        for (i64 j = 0; j < cols; j++)
            for (i64 i = 0; i < rows; i++) out[i * to.row + j * to.step] = in[i * from.row + j * from.step];
    } else {
        for (i64 i = 0; i < rows; i++)
            for (i64 j = 0; j < cols; j++) out[i * to.row + j * to.step] = in[i * from.row + j * from.step];
    }
}

template <class T>
using Word = std::conditional_t<sizeof(T) >= 4, std::conditional_t<sizeof(T) == 8, int64_t, int32_t>,
                                std::conditional_t<sizeof(T) == 2, int16_t, int8_t>>;

}  // namespace

PROVIDE(copy, Everything, copy_tile<Word<T>>);
