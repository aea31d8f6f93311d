// What the int8 layers share: register tiles of exact sums, and the way from those sums to results.
#pragma once
#include "jobs/int8.h"
#include "gemm.hpp"
#include "lines.hpp"

namespace int8 {

using namespace gemm;
using V = Vector<float>;
using Shorts = Vector<int16_t>;
constexpr i64 L = LANES<float>, WIDTH = PANEL<float>;
constexpr i64 CHUNK = 4 * L;  // filters that are finished together: a vector of int8
using Results = TypeList<int8_t>;

INLINE Shorts load_shorts(const int8_t* from) {
#if defined(__AVX512F__)
    return Shorts(_mm512_cvtepi8_epi16(half_vector_at(from)));
#elif defined(__AVX2__)
    return Shorts(_mm256_cvtepi8_epi16(half_vector_at(from)));
#else
    Vector<int8_t, 2 * L> bytes;
    std::memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(bytes, Shorts);
#endif
}
INLINE Shorts load_shorts(const int16_t* from) { return load(from); }

// The ways to multiply. A lane holds TERMS adjacent terms of a sum, and a panel has them for each of its filters.
// `terms` gives a vector of them from an image, and the sums then lack `correction` times the sum of the weights.
struct Pairs {
    using Term = int16_t;
    static constexpr i64 TERMS = 2;
    static INLINE Shorts terms(const int8_t* x, int zero) { return load_shorts(x) - int16_t(zero); }
    static INLINE Term term(int8_t x, int zero) { return x - zero; }
    static INLINE int correction(int) { return 0; }
    template <class W> static INLINE Words weights(const W* from) { return Words(load_shorts(from)); }
    static INLINE Words add(Words sums, Words a, Words b) { return add_pairs(sums, a, b); }
};

#ifdef HAS_INT8_DOTS
struct Quads {
    using Term = int8_t;
    static constexpr i64 TERMS = 4;
    static INLINE Vector<int8_t> terms(const int8_t* x, int) { return load(x) ^ int8_t(QUAD_OFFSET); }
    static INLINE Term term(int8_t x, int) { return x ^ QUAD_OFFSET; }
    static INLINE int correction(int zero) { return -zero - QUAD_OFFSET; }
    static INLINE Words weights(const int8_t* from) { return Words(load(from)); }
    static INLINE Words add(Words sums, Words a, Words b) { return add_quads(sums, a, b); }
};
#endif

#ifdef HAS_BOUNDED_QUADS
struct BoundedQuads : Quads {
    static INLINE Words add(Words sums, Words a, Words b) { return add_bounded_quads(sums, a, b); }
};
#endif

// Rows of terms times one panel. They are `words` lanes long, and lie `a_row` lanes apart.
struct Product {
    const i32* a;
    i32* sums;
    i64 rows, words, a_row, sums_row;
};

template <int R, class Dot, class W>
NOINLINE Ahead multiply_tiles(const Product& product, i64 first, i64 count, const W* panel, Ahead ahead) {
    const i64 words = product.words, a_row = product.a_row, sums_row = product.sums_row;
    const i32* a = product.a + first * a_row;
    i32* out = product.sums + first * sums_row;
    for (; count > 0; count--, a += R * a_row, out += R * sums_row) {
        Words sums[R][OUTER_VECTORS] = {};
        const W* from = panel;
        _Pragma("GCC unroll 2") for (i64 k = 0; k < words; k++, from += WIDTH * Dot::TERMS) {
            Words weights[OUTER_VECTORS];
            ahead();
            UNROLL for (int v = 0; v < OUTER_VECTORS; v++) weights[v] = Dot::weights(from + v * L * Dot::TERMS);
            UNROLL for (int r = 0; r < R; r++) {
                const Words terms = Words{} + a[r * a_row + k];
                UNROLL for (int v = 0; v < OUTER_VECTORS; v++) {
                    sums[r][v] = Dot::add(sums[r][v], terms, weights[v]);
                    KEEP_IN_REGISTER(sums[r][v]);  // or the compiler reorders the additions, and spills
                }
            }
        }
        UNROLL for (int r = 0; r < R; r++) UNROLL for (int v = 0; v < OUTER_VECTORS; v++)
            store(out + r * sums_row + v * L, sums[r][v]);
    }
    return ahead;
}

// Meanwhile it fetches the `bytes` at `next`.
template <class Dot, class W>
INLINE void multiply(const Product& product, const W* panel, const void* next, i64 bytes) {
    static constexpr decltype(&multiply_tiles<1, Dot, W>) TILES[OUTER_ROWS] = {
        multiply_tiles<1, Dot, W>, multiply_tiles<2, Dot, W>, multiply_tiles<3, Dot, W>,
        multiply_tiles<4, Dot, W>, multiply_tiles<5, Dot, W>, multiply_tiles<6, Dot, W>};
    Ahead ahead = Ahead::over(next, bytes, ceil_div(product.rows, OUTER_ROWS) * product.words);
    const i64 whole = product.rows / OUTER_ROWS, rest = product.rows % OUTER_ROWS;
    if (whole) ahead = TILES[OUTER_ROWS - 1](product, 0, whole, panel, ahead);
    if (rest) TILES[rest - 1](product, whole * OUTER_ROWS, 1, panel, ahead);
}

// Pixels of the result that follow each other, and some of their filters.
template <class Sum> struct Sums {
    const Sum* data;
    i64 row;
    Range pixels, filters;
    const i32* weight_sums = nullptr;  // of these filters, if the sums need a correction
};

// Each product is rounded before it is added, so that processors with and without fused multiply-adds agree.
INLINE V rounded(V product) {
#if defined(__x86_64__)
    asm("" : "+v"(product));
#elif defined(__aarch64__)
    asm("" : "+w"(product));
#else
    asm("" : "+m"(product));
#endif
    return product;
}

// To the nearest whole number, and in a tie to the even one. The values fit int8.
template <int N> INLINE void store_bytes(int8_t* to, const V (&y)[N], i64 count) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    const auto whole = [&](int at) LAMBDA { return _mm256_cvtps_epi32(y[at % N]); };
    const __m256i mixed =
        _mm256_packs_epi16(_mm256_packs_epi32(whole(0), whole(1)), _mm256_packs_epi32(whole(2), whole(3)));
    const __m256i bytes = _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    std::memcpy(to, &bytes, count);
#else
    UNROLL for (int i = 0; i < N; i++) {
        const auto bytes = __builtin_convertvector(Words(y[i] + 0x1.8p23f), Vector<int8_t, L>);
        std::memcpy(to + i * L, &bytes, N == 1 ? count : L);
    }
#endif
}

// N vectors of filters from `done` on, for all the pixels. `count` of their lanes are wanted.
template <int N, class Out, bool HasResidual, class Dot, class Sum, class Part>
INLINE void finish_vectors(const Int8Job& job, const Sums<Sum>& given, i64 done, i64 count, Part part) {
    const i64 pitch = job.groups * job.filters, filter = given.filters.first + done, row = given.row;
    const i64 area = job.rows.output * job.cols.output, place = given.pixels.first * pitch + filter;
    const Sum* sums = given.data + done;
    const float *scale = job.scale + filter, *bias = job.bias + filter, *x_scale = job.x_scale;
    const float* residual_scale = HasResidual ? job.residual_scale + filter : nullptr;
    const int8_t* residual = HasResidual ? job.residual + place : nullptr;
    Out* out = static_cast<Out*>(job.schedule.out) + place;
    const V low = lines::splat(job.low), high = lines::splat(job.high);
    // The pixels of one image share their zero and their scale.
    for (i64 at = 0, image = x_scale ? given.pixels.first / area : 0; at < given.pixels.count; image++) {
        const Range pixels = given.pixels;
        const i64 end = x_scale ? least(pixels.count, (image + 1) * area - pixels.first) : pixels.count;
        const V image_scale = lines::splat(x_scale ? x_scale[image] : 1);
        Words corrections[N] = {};
        if constexpr (Dot::TERMS == 4) {
            UNROLL for (int i = 0; i < N; i++)
                corrections[i] = load(given.weight_sums + done + i * L) * Dot::correction(job.zero[image]);
        }
        for (; at < end; at++) {
            V y[N];
            UNROLL for (int i = 0; i < N; i++) {
                Vector<Sum> sum = load(sums + at * row + i * L);
                if constexpr (Dot::TERMS == 4) sum += corrections[i];
                if constexpr (std::is_same_v<Out, i32>) {
                    y[i] = V(__builtin_convertvector(sum, Words));
                    continue;
                }
                y[i] = __builtin_convertvector(sum, V);
                if (x_scale) y[i] *= image_scale;
                y[i] = rounded(y[i] * part.get(scale + i * L)) + part.get(bias + i * L);
                if constexpr (HasResidual) {
                    const int8_t* from = residual + at * pitch + i * L;
                    const V addend = Part::WHOLE ? load_wide(from) : load_wide_part(from, count);
                    y[i] += rounded(addend * part.get(residual_scale + i * L));
                }
                // In this order of operands, NaN passes.
                y[i] = low > y[i] ? low : y[i];
                y[i] = high < y[i] ? high : y[i];
            }
            if constexpr (std::is_same_v<Out, int8_t>) {
                store_bytes(out + at * pitch, y, count);
            } else {
                UNROLL for (int i = 0; i < N; i++) part.put(reinterpret_cast<float*>(out + at * pitch + i * L), y[i]);
            }
        }
    }
}

template <class Out, bool HasResidual, class Dot, class Sum>
NOINLINE void finish_as(const Int8Job& job, const Sums<Sum>& sums) {
    constexpr lines::Whole<float> WHOLE;
    i64 done = 0;
    for (; done + CHUNK <= sums.filters.count; done += CHUNK)
        finish_vectors<4, Out, HasResidual, Dot>(job, sums, done, CHUNK, WHOLE);
    for (; done + L <= sums.filters.count; done += L)
        finish_vectors<1, Out, HasResidual, Dot>(job, sums, done, L, WHOLE);
    if (const i64 rest = sums.filters.count - done)
        finish_vectors<1, Out, HasResidual, Dot>(job, sums, done, rest, lines::Part<float>(rest));
}

// A row of `sums` can be read up to a whole vector.
template <class Dot, class Sum> INLINE void finish(const Int8Job& job, const Sums<Sum>& sums) {
    if (job.out_code == DTYPE_INT32) return finish_as<i32, false, Dot>(job, sums);
    if (job.out_code == DTYPE_INT8)
        return job.residual ? finish_as<int8_t, true, Dot>(job, sums) : finish_as<int8_t, false, Dot>(job, sums);
    job.residual ? finish_as<float, true, Dot>(job, sums) : finish_as<float, false, Dot>(job, sums);
}

INLINE int zero_of(const Int8Job& job, i64 image) { return job.zero[job.x_scale ? image : 0]; }

// Cuts a product into blocks of at most `most_rows`, and bands of `chunks`. Threads share out the rows, unless those
// are too few to repay reading all the weights.
struct Cut {
    i64 blocks, bands, rows;

    Cut(i64 all_rows, i64 most_rows, i64 chunks, i64 team) {
        constexpr i64 FEW_ROWS = 12 * OUTER_ROWS;
        const bool by_filters = all_rows < FEW_ROWS * team && all_rows < chunks * CHUNK / 2;
        bands = by_filters ? least(team, chunks) : 1;
        blocks = ceil_div(all_rows, most(OUTER_ROWS, most_rows / OUTER_ROWS * OUTER_ROWS));
        if (!by_filters) blocks = least(round_up(blocks, team), ceil_div(all_rows, OUTER_ROWS));
        rows = ceil_div(ceil_div(all_rows, OUTER_ROWS), blocks) * OUTER_ROWS;
    }
};

template <class Work> void plan_layer(Int8Job* job) { plan_work(job->schedule, Work(*job)); }

template <class Work> void run_layer(const Int8Job* job, i64 begin, i64 end, int thread) {
    const Work work(*job);
    Arena space = arena_of(job->schedule, thread);
    const auto scratch = work.carve(space);
    for (i64 unit = begin; unit < end; unit++) work.run(unit, scratch);
}

}  // namespace int8

// A method has `packed_size`, `pack`, and what `plan_layer` and `run_layer` need.
#define PROVIDE_INT8_METHOD(name, Work) \
    PROVIDE_AS(SizeLoop, size_##name, Results, Work::packed_size); \
    PROVIDE(pack_##name, Results, Work::pack); \
    PROVIDE_AS(PlanLoop, plan_##name, Results, plan_layer<Work>); \
    PROVIDE(name, Results, run_layer<Work>)
