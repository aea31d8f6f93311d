// The generator and the scalar samplers. Nothing here keeps state between elements or needs the host.
#pragma once
#include "maths.hpp"
#include "stream.h"

namespace samplers {

// Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011) of the counter (block, call), as two 64-bit halves.
// `Wide` is u64 or a vector of them, and `times` multiplies low words; the high words hold junk meanwhile.
template <class Wide, class Times>
INLINE void philox(Stream stream, Wide block, Wide& first, Wide& second, Times times) {
    Wide a = block, b = block >> 32, c = Wide{} + stream.call, d = c >> 32;
    u32 low_key = u32(stream.key), high_key = u32(stream.key >> 32);
    UNROLL for (int round = 0; round < 10; round++, low_key += 0x9E3779B9, high_key += 0xBB67AE85) {
        const Wide left = times(a, 0xD2511F53), right = times(c, 0xCD9E8D57);
        a = (right >> 32) ^ (b ^ low_key), b = right;
        c = (left >> 32) ^ (d ^ high_key), d = left;
    }
    first = (a & 0xffffffff) | b << 32, second = (c & 0xffffffff) | d << 32;
}

INLINE void philox(Stream stream, u64 block, u64& first, u64& second) {
    philox(stream, block, first, second, [](u64 a, u32 b) { return u64(u32(a)) * b; });
}

// An element of type T takes one of these from the stream's blocks 0, 1, 2, ..., in order.
using maths::Word;

// On an even grid in [0, 1).
INLINE float unit(u32 word) { return int32_t(word >> 8) * 0x1p-24f; }
INLINE double unit(u64 word) { return maths::reinterpret<double>(word >> 12 | 0x3ffull << 52) - 1; }

// In (0, 1], and finer near 0, where a logarithm makes the tail.
INLINE float above_zero(u32 word) { return (float(int32_t(word >> 1)) + 0.5f) * 0x1p-31f; }
INLINE double above_zero(u64 word) { return unit(word) + 0x1p-53; }

// The centre and half the width cannot overflow; `low` and `high` are the least and the greatest value allowed.
template <class T> INLINE T between(Word<T> word, T centre, T radius, T low, T high) {
    return maths::clamp(centre + radius * (2 * unit(word) - 1), low, high);
}

// Every dtype takes 32 bits an element, and so drops the same ones.
template <class T> struct Dropout {
    u32 threshold;
    T scale;

    INLINE Dropout(double p) : threshold(u32(least(p * 0x1p32, 0x1p32 - 1))), scale(p < 1 ? 1 / (1 - p) : 0) {}
    INLINE T operator()(T x, u32 word) const { return (word >= threshold) & (scale != 0) ? x * scale : 0; }
};

template <class T> INLINE T exponential(Word<T> word) { return 0 - maths::log(above_zero(word)); }

// Box and Muller's pair. The angle lies within an eighth of a turn, and two spare bits pick its quadrant.
template <class T> INLINE void normal_pair(Word<T> size, Word<T> turn, T& x, T& y) {
    constexpr int ORDER = maths::SINGLE<T> ? 8 : 16;
    const T length = std::sqrt(2 * exponential<T>(size)), radius = turn & 1 ? -length : length;
    const T angle = (unit(turn) - T(0.5)) * T(maths::PI / 2);
    const T sine = angle * maths::factorial_series<1, ORDER + 1, 2>(-angle * angle);
    const T cosine = maths::factorial_series<0, ORDER, 2>(-angle * angle);
    x = radius * (turn & 2 ? -sine : cosine), y = radius * (turn & 2 ? cosine : sine);
}

// As many words as one element needs: its position is the low 48 bits of a block, and the rest count from 1.
struct Substream {
    Stream stream;
    u64 block, spare = 0;
    bool has_spare = false;

    INLINE u64 next() {
        has_spare = !has_spare;
        if (!has_spare) return spare;
        u64 word;
        philox(stream, block += u64(1) << 48, word, spare);
        return word;
    }
    INLINE double uniform() { return above_zero(next()); }
};

// Uniform in [0, span], by Lemire's multiplication; the few words that would bias it are drawn again.
INLINE u64 integer(u64 word, u64 span, Substream more) {
    const u64 count = span + 1;
    if (count == 0) return word;
    while (word * count < count && word * count < -count % count) word = more.next();
    return u64((unsigned __int128)word * count >> 64);
}

// One round of Marsaglia and Tsang's method, or -1 if it fails. A shape below 1 is raised by 1, and the
// draw shrunk to match.
INLINE double gamma_attempt(double shape, u64 size, u64 turn, u64 trial, u64 shrinkage) {
    double x, unused;
    normal_pair<double>(size, turn, x, unused);
    const double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
    const double t = x / (3 * std::sqrt(d)), v = (1 + t) * (1 + t) * (1 + t);
    const double shrink = shape < 1 ? maths::exp(-exponential<double>(shrinkage) / shape) : 1;
    // For a tiny t the terms cancel, and only the first one left of their series counts.
    const double log_chance = d > 0x1p30 ? -(x * t) * (x * t) / 12 : x * x / 2 + d * (1 - v + maths::log(v));
    const bool passes = -exponential<double>(trial) < log_chance;
    return passes ? d * v * shrink : -1;
}

OUTLINE double gamma(double shape, Substream words) {
    for (;;) {
        const u64 size = words.next(), turn = words.next(), trial = words.next();
        const double value = gamma_attempt(shape, size, turn, trial, words.next());
        if (!(value < 0)) return value;
    }
}

// Stirling's series, arranged so that nothing cancels at a large rate.
OUTLINE double log_poisson_mass(double k, double rate) {
    if (k < 16) return k * maths::log(rate) - rate - maths::log(maths::factorial(int(k)));
    const double rest = maths::horner(1 / (k * k), 1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680) / k;
    return k * maths::log1p((rate - k) / k) + (k - rate) - maths::log(2 * maths::PI * k) / 2 - rest;
}

// Inversion for a small rate, and otherwise Hoermann's transformed rejection.
OUTLINE double poisson(double rate, Substream words) {
    if (!(rate < 0x1p120)) return rate;  // the spread is below the spacing of doubles
    if (rate < 10) {
        double k = 0, mass = maths::exp(-rate), u = words.uniform();
        while (u > mass && mass > 0x1p-60) u -= mass, mass *= rate / ++k;
        return k;
    }
    const double b = 0.931 + 2.53 * std::sqrt(rate), a = 0.02483 * b - 0.059;
    for (;;) {
        const double u = words.uniform() - 0.5, v = words.uniform(), edge = 0.5 - std::abs(u);
        const double k = std::floor((2 * a / edge + b) * u + rate + 0.43);
        if (edge >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return k;
        if (k < 0 || (edge < 0.013 && v > edge)) continue;
        if (maths::log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)) <= log_poisson_mass(k, rate))
            return k;
    }
}

}  // namespace samplers
