// Copies between any two strided tiles, and casts between dtypes.
#if defined(__F16C__)
#include <immintrin.h>
#endif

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

template <class T> void copy_tile(i64 rows, i64 cols, const Operand* operands) {
    const Operand to = operands[0], from = operands[1];
    T* out = static_cast<T*>(to.data);
    const T* in = static_cast<const T*>(from.data);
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

template <class To, class From> void cast_tile(i64 rows, i64 cols, const Operand* operands) {
#if defined(__F16C__)
    constexpr bool WIDENS = std::is_same_v<From, Half> && std::is_same_v<To, float>;
    constexpr bool NARROWS = std::is_same_v<From, float> && std::is_same_v<To, Half>;
    if ((WIDENS || NARROWS) && operands[1].step == 1 && cols >= 8) {
        const Operand target = operands[0], source = operands[1];
        for (i64 row = 0; row < rows; row++)
            for (i64 next = 0; next < cols; next += 8) {
                const i64 at = least(next, cols - 8);
                void* to = static_cast<To*>(target.data) + row * target.row + at;
                const void* from = static_cast<From*>(source.data) + row * source.row + at;
                if (WIDENS) _mm256_storeu_ps((float*)to, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)from)));
                else _mm_storeu_si128((__m128i*)to, _mm256_cvtps_ph(_mm256_loadu_ps((const float*)from), 0));
            }
        return;
    }
#endif
    map_tile<Convert<To, From>, typename Stored<To>::type, typename Stored<From>::type, 1>(rows, cols, operands);
}

}  // namespace

PROVIDE(copy, Everything, copy_tile<Word<T>>);
#define CAST(CODE, name, kind, To, ...) PROVIDE(to_##name, Everything, cast_tile<To, T>);
FOR_EACH_DTYPE(CAST)
