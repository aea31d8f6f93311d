// The register tiles under every matrix product and convolution.
//
// An element's sum runs over the depth in one order, whichever tile it falls in.
#pragma once
#include <utility>
#if defined(__AVX512F__)
#include <immintrin.h>
#endif
#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

#include "dots.hpp"
#include "jobs/matmul.h"
#include "shuffle.hpp"

#if defined(__x86_64__)
#define KEEP_IN_REGISTER(vector) asm("" : "+v"(vector))  // or the compiler loads it again for every product
#else
#define KEEP_IN_REGISTER(vector)
#endif

struct Range {
    i64 first, count;
};

namespace gemm {

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int REGISTERS = 32;
#else
constexpr int REGISTERS = 16;
#endif
// Both tiles give three quarters of the registers to sums.
constexpr int OUTER_ROWS = 6, OUTER_VECTORS = REGISTERS / 8, INNER_ROWS = 4, INNER_COLS = 3 * REGISTERS / 16;
template <class T> constexpr i64 PANEL = OUTER_VECTORS * LANES<T>;

INLINE i64 most(i64 a, i64 b) { return a < b ? b : a; }
INLINE i64 ceil_div(i64 a, i64 b) { return (a + b - 1) / b; }
INLINE i64 round_up(i64 a, i64 b) { return ceil_div(a, b) * b; }
// The size of the fewest equal pieces of `length` that are at most `limit` long.
INLINE i64 even_piece(i64 length, i64 limit) { return ceil_div(length, ceil_div(length, limit)); }

// The `at`th of some nearly equal shares. The longer ones are spread out, so threads that each take a run of the shares
// get equal work.
INLINE Range share_of(i64 length, i64 shares, i64 at) {
    const i64 first = length * at / shares;
    return {first, length * (at + 1) / shares - first};
}
// The same, cut between runs of `grain`.
INLINE Range share_of(i64 length, i64 shares, i64 at, i64 grain) {
    const Range runs = share_of(ceil_div(length, grain), shares, at);
    return {runs.first * grain, least(runs.count * grain, length - runs.first * grain)};
}

// Under AddressSanitizer, this many forbidden bytes follow each part of a thread's scratch space.
#if defined(__SANITIZE_ADDRESS__)
constexpr i64 FENCE = 64;
INLINE void fence(void* end) { __asan_poison_memory_region(end, FENCE); }
#else
constexpr i64 FENCE = 0;
INLINE void fence(void*) {}
#endif

// Hands out the parts of a thread's scratch space in turn.
struct Arena {
    char* rest;
    template <class T> INLINE T* take(i64 count) {
        T* part = reinterpret_cast<T*>(rest);
        fence(part + count);
        rest += count * sizeof(T) + FENCE;
        return part;
    }
};

// Counts what an Arena would hand out.
struct ByteCounter {
    i64 bytes = 0;
    template <class T> T* take(i64 count) { return bytes += count * sizeof(T) + FENCE, nullptr; }
};

// For work that has `units` and `parts`, and can `carve` its scratch space, after the `extra` bytes of its caller.
template <class Work> INLINE void plan_work(Schedule& schedule, const Work& work, i64 extra = 0) {
    ByteCounter space = {extra};
    work.carve(space);
    schedule.units = work.units, schedule.parts = work.parts;
    schedule.scratch_bytes = round_up(space.bytes, CACHE_LINE);
}

INLINE Arena arena_of(const Schedule& schedule, int thread) {
    return {schedule.scratch + thread * schedule.scratch_bytes};
}

// Every element of the result is passed here once, when it is whole.
INLINE void run_epilogue(const Schedule& schedule, i64 row, i64 rows, i64 col, i64 cols) {
    if (schedule.epilogue) schedule.finish(schedule.epilogue, row, rows, col, cols);
}

// The first `count` lanes, touching no memory past them.
#if defined(__AVX512F__)
template <class T> INLINE Vector<T> load_part(const T* from, i64 count) {
    if constexpr (sizeof(T) == 4) return _mm512_maskz_loadu_ps((1 << count) - 1, watched(from, count));
    else return _mm512_maskz_loadu_pd((1 << count) - 1, watched(from, count));
}
template <class T> INLINE void store_part(T* to, Vector<T> value, i64 count) {
    if constexpr (sizeof(T) == 4) _mm512_mask_storeu_ps(watched(to, count), (1 << count) - 1, value);
    else _mm512_mask_storeu_pd(watched(to, count), (1 << count) - 1, value);
}
#else
template <class T, int N = LANES<T>> INLINE void copy_part(T* to, const T* from, i64 count) {
    if (count >= N) {
        std::memcpy(to, from, N * sizeof(T));
        std::memcpy(to + count - N, from + count - N, N * sizeof(T));
    } else if constexpr (N > 1) {
        copy_part<T, N / 2>(to, from, count);
    }
}
template <class T> INLINE Vector<T> load_part(const T* from, i64 count) {
    Vector<T> value = {};
    UNROLL for (int i = 0; i < LANES<T>; i++) value[i] = i < count ? from[i] : 0;
    return value;
}
template <class T> INLINE void store_part(T* to, Vector<T> value, i64 count) {
    copy_part(to, reinterpret_cast<const T*>(&value), count);
}
#endif

// `load_wide` for the first `count` lanes.
template <class B> INLINE Vector<Wide<B>> load_wide_part(const B* from, i64 count) {
    if constexpr (std::is_same_v<B, Wide<B>>) {
        return load_part(from, count);
    } else {
        B padded[LANES<Wide<B>>] = {};
        std::memcpy(padded, from, count * sizeof(B));
        return load_wide(padded);
    }
}

template <class B, class T> INLINE Vector<T> add_products(Vector<T> sums, const T* a, Vector<T> b) {
#ifdef HAS_BFLOAT_DOTS
    if constexpr (std::is_same_v<B, BfloatPair>)
        return add_bfloat_pairs(sums, Words{} + *reinterpret_cast<const i32*>(a), Words(b));
#endif
    return sums + *a * b;
}

// With N = LANES, lane i of the result is the pairwise sum of the lanes of vectors[First + i].
template <class T, int First, int N, int Count> INLINE Vector<T> sum_each(const Vector<T> (&vectors)[Count]) {
    if constexpr (N == 1) {
        return vectors[First];
    } else {
        Vector<T> low = sum_each<T, First, N / 2>(vectors), high = low;
        if constexpr (First + N / 2 < Count) high = sum_each<T, First + N / 2, N / 2>(vectors);
        return unzip<0>(low, high) + unzip<1>(low, high);
    }
}

template <class T, int First = 0, int Count> INLINE void put_sums(T* to, const Vector<T> (&vectors)[Count], bool add) {
    constexpr int COUNT = Count - First < LANES<T> ? Count - First : LANES<T>;
    const Vector<T> sums = sum_each<T, First, LANES<T>>(vectors);
    store_part(to + First, add ? load_part(to + First, COUNT) + sums : sums, COUNT);
    if constexpr (First + COUNT < Count) put_sums<T, First + COUNT>(to, vectors, add);
}

// Offsets into an operand: evenly spaced, or from a list.
struct Even {
    i64 step;
    INLINE i64 operator[](i64 at) const { return at * step; }
};
using Listed = const i64*;

// c = a b, or with `add` c += a b. Rows of `a` and `c` lie `a_row` and `c_row` apart. `b` may be stored narrower.
template <class T, class B = T> struct Block {
    const T* a;
    const B* b;
    T* c;
    i64 a_row, c_row, rows, cols, depth;
    bool add;

    template <class Other> Block<T, Other> with(const Other* other) const {
        return {a, other, c, a_row, c_row, rows, cols, depth, add};
    }
};

// Asks for memory a little at each step of a sum, so that it arrives while the multipliers work. It may lie past the
// array.
struct Ahead {
    uintptr_t at;
    i64 step;

    // Over `steps` calls it covers `bytes`, or as much of them as a line for each call does.
    static INLINE Ahead over(const void* first, i64 bytes, i64 steps) {
        return {reinterpret_cast<uintptr_t>(first), least<i64>(ceil_div(bytes, steps), CACHE_LINE)};
    }
    INLINE void operator()() { __builtin_prefetch(reinterpret_cast<const void*>(at), 0, 2), at += step; }
    INLINE void skip(i64 steps) { at += steps * step; }
};
struct NothingAhead {
    INLINE void operator()() {}
    INLINE void skip(i64) {}
};

// The rows of the next tile, when this many are left. Two short tiles are better than a whole one and a sliver.
INLINE i64 tile_rows(i64 left) { return left <= OUTER_ROWS ? left : least<i64>(OUTER_ROWS, (left + 1) / 2); }

template <int R, int V, class T, class Offsets, class Fetch = NothingAhead, class B = T>
NOINLINE void outer_tile(const Block<T, B>& block, Offsets in_a, Offsets in_b, const T* a, const B* b, T* c, i64 tail,
                         Fetch fetch = {}) {
    constexpr int L = LANES<T>;
    const i64 a_row = block.a_row, c_row = block.c_row, depth = block.depth;
    Vector<T> sums[R][V] = {};
    if (depth >= 32) {
        UNROLL for (int r = 0; r < R; r++) UNROLL for (int v = 0; v < V; v++) __builtin_prefetch(c + r * c_row + v * L);
    }
    _Pragma("GCC unroll 2") for (i64 k = 0; k < depth; k++) {
        const T* column = a + in_a[k];
        const B* row = b + in_b[k];
        Vector<T> right[V];
        fetch();
        UNROLL for (int v = 0; v < V; v++) right[v] = load_wide(row + v * L);
        UNROLL for (int r = 0; r < R; r++) {
            UNROLL for (int v = 0; v < V; v++) sums[r][v] = add_products<B>(sums[r][v], column + r * a_row, right[v]);
        }
    }
    const bool add = block.add;
    UNROLL for (int r = 0; r < R; r++) UNROLL for (int v = 0; v < V; v++) {
        T* to = c + r * c_row + v * L;
        if (v < V - 1 || tail == L) store(to, add ? load(to) + sums[r][v] : sums[r][v]);
        else store_part(to, add ? load_part(to, tail) + sums[r][v] : sums[r][v], tail);
    }
}

template <class T, class B, class Offsets, class Fetch, int... I>
INLINE void outer_tiles(const Block<T, B>& block, Offsets in_a, Offsets in_b, i64 panel, Fetch fetch,
                        std::integer_sequence<int, I...>) {
    static constexpr decltype(&outer_tile<1, 1, T, Offsets, Fetch, B>) TILES[] = {
        outer_tile<I / OUTER_VECTORS + 1, I % OUTER_VECTORS + 1, T, Offsets, Fetch, B>...};
    for (i64 i = 0, rows; i < block.rows; i += rows) {
        rows = tile_rows(block.rows - i);
        const B* b = block.b;
        for (i64 j = 0; j < block.cols; j += PANEL<T>, b += panel, fetch.skip(block.depth)) {
            const i64 cols = least(PANEL<T>, block.cols - j), whole = (cols - 1) / LANES<T>;
            TILES[(rows - 1) * OUTER_VECTORS + whole](block, in_a, in_b, block.a + i * block.a_row, b,
                                                      block.c + i * block.c_row + j, cols - whole * LANES<T>, fetch);
        }
    }
}

// A sum of outer products. Step k takes the column of `a` at in_a[k] and the dense row of `b` at in_b[k],
// which goes on `panel` further after every PANEL columns and must be readable up to a whole vector.
template <class T, class Offsets, class B, class Fetch = NothingAhead>
void outer(const Block<T, B>& block, Offsets in_a, Offsets in_b, i64 panel, Fetch fetch = {}) {
    outer_tiles(block, in_a, in_b, panel, fetch, std::make_integer_sequence<int, OUTER_ROWS * OUTER_VECTORS>{});
}

// The sums of one row and one panel would wait on each other, so this takes `Cols` columns of packed panels at once.
template <int Cols, class T> INLINE void outer_row(T* c, const T* a, const T* b, i64 depth) {
    constexpr int L = LANES<T>, V = Cols / L;
    Vector<T> sums[V] = {};
    for (i64 k = 0; k < depth; k++) {
        UNROLL for (int v = 0; v < V; v++)
            sums[v] += a[k] * load(b + (v / OUTER_VECTORS * depth + k) * PANEL<T> + v % OUTER_VECTORS * L);
    }
    UNROLL for (int v = 0; v < V; v++) store(c + v * L, sums[v]);
}

template <int R, int C, class T, class B, class Offsets>
NOINLINE void inner_tile(const Block<T, B>& block, Offsets in_b, i64 i, i64 j) {
    const i64 a_row = block.a_row, depth = block.depth;
    const T* a = block.a + i * a_row;
    const B* b[C];
    UNROLL for (int s = 0; s < C; s++) b[s] = block.b + in_b[j + s];
    Vector<T> sums[R][C] = {};
    auto step = [&](auto read) __attribute__((always_inline)) {
        Vector<T> right[C];
        UNROLL for (int s = 0; s < C; s++) right[s] = read(b[s]);
        UNROLL for (int r = 0; r < R; r++) {
            Vector<T> left = read(a + r * a_row);
            KEEP_IN_REGISTER(left);
            UNROLL for (int s = 0; s < C; s++) sums[r][s] += left * right[s];
        }
    };
    i64 k = 0;
    // Narrow weights take more instructions for each line, so the processor itself would look too few lines ahead.
    if constexpr (R <= 2 && sizeof(B) < sizeof(T)) {
        constexpr i64 LINE = CACHE_LINE / sizeof(B);
        for (; k + LINE <= depth; k += LINE) {
            UNROLL for (int s = 0; s < C; s++) __builtin_prefetch(b[s] + k + 4 * LINE);
            UNROLL for (int at = 0; at < LINE; at += LANES<T>)
                step([k, at](const auto* from) { return load_wide(from + k + at); });
        }
    }
    for (; k + LANES<T> <= depth; k += LANES<T>) step([k](const auto* from) { return load_wide(from + k); });
    if (k < depth) step([k, depth](const auto* from) { return load_wide_part(from + k, depth - k); });
    const bool add = block.add;
    const i64 c_row = block.c_row;
    T* c = block.c + i * c_row + j;
    UNROLL for (int r = 0; r < R; r++) put_sums(c + r * c_row, sums[r], add);
}

template <int R, class T, class B, class Offsets>
INLINE void inner_rows(const Block<T, B>& block, Offsets in_b, i64 i) {
    i64 j = 0;
    for (; R == 1 && j + 8 <= block.cols; j += 8) inner_tile<1, 8>(block, in_b, i, j);  // or each sum waits on itself
    for (; j + INNER_COLS <= block.cols; j += INNER_COLS) inner_tile<R, INNER_COLS>(block, in_b, i, j);
    for (; j + 3 <= block.cols; j += 3) inner_tile<R, 3>(block, in_b, i, j);
    if (block.cols - j == 2) inner_tile<R, 2>(block, in_b, i, j);
    if (block.cols - j == 1) inner_tile<R, 1>(block, in_b, i, j);
}

// Inner products of the dense rows of `a` with the dense columns of `b`; column j is at in_b[j].
template <class T, class Offsets, class B> void inner(const Block<T, B>& block, Offsets in_b) {
    i64 i = 0;
    for (; i + INNER_ROWS <= block.rows; i += INNER_ROWS) inner_rows<INNER_ROWS>(block, in_b, i);
    for (; i + 2 <= block.rows; i += 2) inner_rows<2>(block, in_b, i);
    if (i < block.rows) inner_rows<1>(block, in_b, i);
}

// `inner` for a few rows and many columns, which come from memory. That is fastest in several long streams, so a tile's
// columns lie far apart.
template <int R, class T, class B> void inner_streamed(const Block<T, B>& block, Even in_b) {
    constexpr int C = R <= 2 ? 6 : INNER_COLS;
    const i64 span = block.cols / C;
    T sums[R][C];
    Block<T, B> tile = block, rest = block;
    tile.c = sums[0], tile.c_row = C, tile.add = false;
    for (i64 j = 0; j < span; j++, tile.b += in_b.step) {
        inner_tile<R, C>(tile, Even{in_b[span]}, 0, 0);
        UNROLL for (int r = 0; r < R; r++) UNROLL for (int s = 0; s < C; s++) {
            T& result = block.c[r * block.c_row + s * span + j];
            result = block.add ? result + sums[r][s] : sums[r][s];
        }
    }
    rest.b += in_b[span * C], rest.c += span * C, rest.cols -= span * C;
    inner(rest, in_b);
}

}  // namespace gemm
