// Loops for a result that no cache could keep. Their stores bypass the cache, which saves reading the old contents.
#pragma once
#include "quick.hpp"
#include "tile.hpp"

#if defined(__AVX2__)
#include <immintrin.h>

// The loop's rows must be whole, aligned vectors.
struct Streaming {
    template <class In, class Out, class Value> static INLINE void fill(Out* out, i64 count, Value value) {
        for (i64 at = 0; at < count; at += LANES<Out>) {
            Out lanes[LANES<Out>];
            SIMD for (int i = 0; i < LANES<Out>; i++) lanes[i] = value(at + i);
#if defined(__AVX512F__)
            _mm512_stream_ps(out + at, load(lanes));
#else
            _mm256_stream_ps(out + at, load(lanes));
#endif
        }
    }
};

// `streaming` gets the whole cache lines of each row, and `plain` its two ends.
inline void stream_rows(TileLoop plain, TileLoop streaming, int arity, i64 rows, i64 cols, const Operand* operands) {
    constexpr i64 LINE = 64 / sizeof(float);
    if (cols < 16 * LINE) return plain(rows, cols, operands);
    for (i64 row = 0; row < rows; row++) {
        const auto run = [=](TileLoop loop, i64 begin, i64 end) {
            Operand piece[4];
            for (int k = 0; k <= arity; k++) {
                const Operand whole = operands[k];
                piece[k] = {static_cast<float*>(whole.data) + row * whole.row + begin * whole.step, 0, whole.step};
            }
            if (begin < end) loop(1, end - begin, piece);
        };
        const uintptr_t start = reinterpret_cast<uintptr_t>(operands[0].data) / sizeof(float) + row * operands[0].row;
        const i64 first = -start % LINE, last = first + (cols - first) / LINE * LINE;
        run(plain, 0, first), run(streaming, first, last), run(plain, last, cols);
    }
    _mm_sfence();
}

template <class Formula, int Arity> void stream_tile(i64 rows, i64 cols, const Operand* operands) {
    stream_rows(map_tile<Formula, float, float, Arity>, pick_rows<Formula, float, float, Arity, Streaming>, Arity, rows,
                cols, operands);
}
#endif

template <class Formula, int Arity> bool provide_streamed([[maybe_unused]] const char* name) {
#if defined(__AVX2__)
    if constexpr (!Quick<Formula, float>::EXIST)
        register_loop(name, DTYPE_FLOAT32, reinterpret_cast<void*>(stream_tile<Formula, Arity>));
#endif
    return true;
}
