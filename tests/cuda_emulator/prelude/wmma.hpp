// The tensor cores' 16 x 16 x 16 products of float16 with float32 sums. Each lane has half a row of the result.
#pragma once
#include "interface.hpp"

#define __CUDA_MMA_H__  // so the toolkit's mma.h adds nothing

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

constexpr int SIDE = 16, RUN = 8;

template <class Use, int M, int N, int K, class E, class Layout = void> struct fragment {
    static_assert(M == SIDE && N == SIDE && K == SIDE);
    float at[std::is_same_v<Use, matrix_b> ? SIDE : 1][std::is_same_v<Use, matrix_a> ? SIDE : RUN];
};

inline int own_row() { return cuda_emulator::lane / 2; }
inline int own_columns() { return cuda_emulator::lane % 2 * RUN; }

template <class E> void check_matrix(const E* data, unsigned leading, int line) {
    if (uintptr_t(data) % 32 || leading * sizeof(E) % 16) cuda_emulator::trap("a fragment's memory is misaligned", line);
}

template <class Use, class Layout>
void load_matrix_sync(fragment<Use, SIDE, SIDE, SIDE, __half, Layout>& into, const __half* data, unsigned leading,
                      int line = __builtin_LINE()) {
    check_matrix(data, leading, line);
    const auto element = [&](int i, int j) {
        _Float16 value;
        memcpy(&value, data + (std::is_same_v<Layout, row_major> ? i * leading + j : j * leading + i), sizeof value);
        return float(value);
    };
    for (int k = 0; k < SIDE; k++)
        if constexpr (std::is_same_v<Use, matrix_a>) into.at[0][k] = element(own_row(), k);
        else for (int j = 0; j < RUN; j++) into.at[k][j] = element(k, own_columns() + j);
}

using Sums = fragment<accumulator, SIDE, SIDE, SIDE, float>;

inline void fill_fragment(Sums& sums, float value) {
    for (float& each : sums.at[0]) each = value;
}

template <class A, class B> void mma_sync(Sums& out, const A& a, const B& b, const Sums& sums) {
    out = sums;
    for (int k = 0; k < SIDE; k++)
        for (int j = 0; j < RUN; j++) out.at[0][j] += a.at[0][k] * b.at[k][j];
}

inline void store_matrix_sync(float* data, const Sums& sums, unsigned leading, layout_t layout,
                              int line = __builtin_LINE()) {
    check_matrix(data, leading, line);
    for (int j = 0, i = own_row(), column = own_columns(); j < RUN; j++, column++)
        data[layout == mem_row_major ? i * leading + column : column * leading + i] = sums.at[0][j];
}

}  // namespace nvcuda::wmma
