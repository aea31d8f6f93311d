// Loops that fill a tile with random numbers.

// Without fused multiply-adds, every instruction set and the GPU draw the very same bits.
#ifdef __clang__
#pragma clang fp contract(off)
#else
#pragma GCC optimize("fp-contract=off")
#endif

#include "common.hpp"
#include "jobs/random.h"
#include "samplers.hpp"

namespace {

using namespace samplers;

// GCC does not find the widening multiplication by itself.
INLINE Vector<u64> times(Vector<u64> a, u32 b) {
    using Halves = Vector<int>;
    [[maybe_unused]] const Halves left = Halves(a), right = Halves(Vector<u64>{} + b);
#if defined(__clang__) || !defined(__x86_64__)
    return (a & 0xffffffff) * b;
#elif defined(__AVX512F__)
    return Vector<u64>(__builtin_ia32_pmuludq512_mask(left, right, Vector<long long>{}, 0xff));
#elif defined(__AVX2__)
    return Vector<u64>(__builtin_ia32_pmuludq256(left, right));
#else
    return Vector<u64>(__builtin_ia32_pmuludq128(left, right));
#endif
}

// At least `count` blocks from `start` on. Several vectors go at once, to hide the multiplier's latency.
void generate(u64* words, Stream stream, i64 start, i64 count) {
    constexpr int WIDTH = LANES<u64>, GROUP = 4 * WIDTH;
    Vector<u64> lanes;
    for (int lane = 0; lane < WIDTH; lane++) lanes[lane] = lane;
    for (i64 done = 0; done < count; done += GROUP) {
        Vector<u64> halves[2][4];
#pragma GCC unroll 4
        for (int part = 0; part < 4; part++)
            philox(stream, lanes + u64(start + done + part * WIDTH), halves[0][part], halves[1][part],
                   [](Vector<u64> a, u32 b) { return times(a, b); });
        const u64 *first = (const u64*)halves[0], *second = (const u64*)halves[1];
        SIMD for (int i = 0; i < GROUP; i++) words[2 * (done + i)] = first[i], words[2 * (done + i) + 1] = second[i];
    }
}

template <class W> struct Words {
    alignas(64) W at[TILE];
    INLINE Words(Stream stream, i64 begin, i64 count) {
        constexpr int PER_BLOCK = 16 / sizeof(W);
        generate((u64*)at, stream, begin / PER_BLOCK, (count + PER_BLOCK - 1) / PER_BLOCK);
    }
};

template <class T> void uniform(const DrawJob* draw, i64 begin, i64 count) {
    const Words<Word<T>> words(draw->stream, begin, count);
    const T centre = draw->numbers[0], radius = draw->numbers[1], low = draw->numbers[2], high = draw->numbers[3];
    T* out = (T*)draw->out + begin;
    SIMD for (i64 i = 0; i < count; i++) out[i] = between(words.at[i], centre, radius, low, high);
}

template <class T> void normal(const DrawJob* draw, i64 begin, i64 count) {
    const Words<Word<T>> words(draw->stream, begin, count);
    const T mean = draw->numbers[0], deviation = draw->numbers[1];
    // Whole vectors only, so that no element's rounding depends on how many follow it.
    const i64 pairs = (count + 2 * LANES<T> - 1) / (2 * LANES<T>) * LANES<T>;
    alignas(64) T values[TILE];
    SIMD for (i64 i = 0; i < pairs; i++)
        normal_pair<T>(words.at[2 * i], words.at[2 * i + 1], values[2 * i], values[2 * i + 1]);
    T* out = (T*)draw->out + begin;
    SIMD for (i64 i = 0; i < count; i++) out[i] = mean + deviation * values[i];
}

template <class T> void exponentials(const DrawJob* draw, i64 begin, i64 count) {
    const Words<Word<T>> words(draw->stream, begin, count);
    const T scale = draw->numbers[0];
    T* out = (T*)draw->out + begin;
    SIMD for (i64 i = 0; i < count; i++) out[i] = scale * exponential<T>(words.at[i]);
}

template <class T> void integers(const DrawJob* draw, i64 begin, i64 count) {
    const Words<u64> words(draw->stream, begin, count);
    const u64 low = draw->low, span = draw->last - low;
    T* out = (T*)draw->out + begin;
    for (i64 i = 0; i < count; i++) out[i] = T(low + integer(words.at[i], span, {draw->stream, u64(begin + i)}));
}

// Nearly every first attempt succeeds, so those are made together, from four words of the stream each.
template <class T> void gammas(const DrawJob* draw, i64 begin, i64 count) {
    constexpr i64 BATCH = TILE / 4;
    for (const i64 end = begin + count; begin < end; begin += BATCH) {
        const i64 size = least(BATCH, end - begin), padded = (size + LANES<T> - 1) / LANES<T> * LANES<T>;
        const Words<u64> words(draw->stream, 4 * begin, 4 * padded);
        T shapes[BATCH], values[BATCH];
        for (i64 i = 0; i < padded; i++) shapes[i] = ((const T*)draw->input)[least(begin + i, end - 1) / draw->repeats];
        const u64* at = words.at;
        SIMD for (i64 i = 0; i < padded; i++)
            values[i] = gamma_attempt(shapes[i], at[4 * i], at[4 * i + 1], at[4 * i + 2], at[4 * i + 3]);
        for (i64 i = 0; i < size; i++)
            ((T*)draw->out)[begin + i] = values[i] < 0 ? gamma(shapes[i], {draw->stream, u64(begin + i)}) : values[i];
    }
}

template <class T> void poissons(const DrawJob* draw, i64 begin, i64 count) {
    for (i64 i = begin; i < begin + count; i++)
        ((T*)draw->out)[i] = poisson(((const T*)draw->input)[i / draw->repeats], {draw->stream, u64(i)});
}

template <class T> void dropout(const DrawJob* draw, i64 begin, i64 count) {
    const Words<u32> words(draw->stream, begin, count);
    const Dropout<T> dropped(draw->numbers[0]);
    const T* x = (const T*)draw->input + begin;
    T* out = (T*)draw->out + begin;
    SIMD for (i64 i = 0; i < count; i++) out[i] = dropped(x[i], words.at[i]);
}

using Doubles = TypeList<double>;

}  // namespace

PROVIDE_AS(DrawLoop, draw_uniform, Floats, uniform<T>);
PROVIDE_AS(DrawLoop, draw_normal, Floats, normal<T>);
PROVIDE_AS(DrawLoop, draw_exponential, Floats, exponentials<T>);
PROVIDE_AS(DrawLoop, draw_integers, Integers, integers<T>);
PROVIDE_AS(DrawLoop, draw_gamma, Doubles, gammas<T>);
PROVIDE_AS(DrawLoop, draw_poisson, Doubles, poissons<T>);
PROVIDE_AS(DrawLoop, dropout, Floats, dropout<T>);
