// Walks over tiles whose lines are each summed up and then rewritten, as softmax and the norms do.
#pragma once
#include <utility>
#if defined(__AVX2__)
#include <immintrin.h>
#endif

#include "maths.hpp"
#include "shuffle.hpp"

namespace lines {

template <class T> using Mask = Vector<maths::Bits<T>>;

template <class T> INLINE Vector<T> splat(T value) { return value - Vector<T>{}; }

template <class T> INLINE Mask<T> lane_numbers() {
    Mask<T> numbers{};
    for (int lane = 0; lane < LANES<T>; lane++) numbers[lane] = lane;
    return numbers;
}

template <class T> struct Whole {
    static constexpr bool WHOLE = true;
    INLINE Vector<T> get(const T* from) const { return load(from); }
    INLINE void put(T* to, Vector<T> value) const { store(to, value); }
    INLINE Vector<T> fill(Vector<T> value, T) const { return value; }
};

// The first `count` lanes of a vector. The others read as zero, and their memory is not touched.
template <class T> struct Part {
    static constexpr bool WHOLE = false;
    int count;
    Mask<T> mask;

    INLINE explicit Part(int count) : count(count), mask(lane_numbers<T>() < count) {}
    INLINE Vector<T> fill(Vector<T> value, T rest) const { return mask ? value : splat(rest); }
#if defined(__AVX512F__)
    INLINE __mmask16 words() const { return (1u << count * (sizeof(T) / 4)) - 1; }
    INLINE Vector<T> get(const T* from) const {
        return Vector<T>(_mm512_maskz_loadu_ps(words(), watched(from, count)));
    }
    INLINE void put(T* to, Vector<T> value) const { _mm512_mask_storeu_ps(watched(to, count), words(), __m512(value)); }
#else
#if defined(__AVX2__)
    INLINE Vector<T> get(const T* from) const {
        return Vector<T>(_mm256_maskload_ps(reinterpret_cast<const float*>(watched(from, count)), __m256i(mask)));
    }
#else
    INLINE Vector<T> get(const T* from) const {
        Vector<T> value{};
        for (int lane = 0; lane < LANES<T>; lane++) value[lane] = lane < count ? from[lane] : 0;
        return value;
    }
#endif
    // AVX2's masked store is slower than this on AMD.
    INLINE void put(T* to, Vector<T> value) const {
        T from[LANES<T>];
        store(from, value);
        if (count == LANES<T>) return store(to, value);
        int done = 0;
        for (int piece = LANES<T> / 2; piece; piece /= 2)
            if (count & piece) std::memcpy(to + done, from + done, piece * sizeof(T)), done += piece;
    }
#endif
};

// Starts loading what a later pass will need, so that memory is not idle while a tile is in the cache.
// The address may lie past the array.
template <class T> INLINE void prefetch(const T* base, i64 at) {
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + at * sizeof(T)), 0, 2);
}

constexpr auto plus = [](auto a, auto b) LAMBDA { return a + b; };
constexpr auto greatest = [](auto a, auto b) LAMBDA { return a > b ? a : b; };

template <class T, int Gap = LANES<T> / 2, class Merge> INLINE T across_lanes(Vector<T> value, Merge merge) {
    if constexpr (Gap == 0) return value[0];
    else return across_lanes<T, Gap / 2>(merge(value, swapped<Gap>(value, LanesOf<Vector<T>>{})), merge);
}

// Calls `visit(at, part)` for each vector of a run.
template <class T, class Visit> INLINE void along(i64 length, Visit visit) {
    i64 at = 0;
    for (; at + LANES<T> <= length; at += LANES<T>) visit(at, Whole<T>{});
    if (at < length) visit(at, Part<T>(length - at));
}

// Merges `value(at, part)` over a run, in four chains that hide the latency. `start` must be neutral.
template <class T, class Merge, class Value> INLINE T fold_run(i64 length, T start, Merge merge, Value value) {
    constexpr int L = LANES<T>;
    Vector<T> a = splat(start), b = a, c = a, d = a;
    i64 at = 0;
    if (length >= 4 * L) {
        for (; at + 4 * L <= length; at += 4 * L) {
            a = merge(a, value(at, Whole<T>{})), b = merge(b, value(at + L, Whole<T>{}));
            c = merge(c, value(at + 2 * L, Whole<T>{})), d = merge(d, value(at + 3 * L, Whole<T>{}));
        }
        a = merge(merge(a, b), merge(c, d));
    }
    along<T>(length - at, [&](i64 i, auto part) LAMBDA { a = merge(a, part.fill(value(at + i, part), start)); });
    return across_lanes<T>(a, merge);
}

// Both walks call `visit(at, part, of)`, where `of(values)` gives each lane the value for its line.
// The lines of this one are contiguous, and lie `stride` apart.
template <class T> struct Rows {
    i64 lines, length, stride;

    INLINE i64 next_tile() const { return lines * length; }
    INLINE T sum_of_firsts(const T* values) const {
        T total = 0;
        for (i64 line = 0; line < lines; line++) total += values[line * stride];
        return total;
    }
    template <class Visit> INLINE void each(Visit visit) const {
        for (i64 line = 0; line < lines; line++) {
            const auto of = [=](const T* values) LAMBDA { return splat(values[line]); };
            along<T>(length, [&](i64 at, auto part) LAMBDA { visit(line * stride + at, part, of); });
        }
    }
    template <class Merge, class Visit> INLINE void fold(T* results, T start, Merge merge, Visit visit) const {
        for (i64 line = 0; line < lines; line++) {
            const auto of = [=](const T* values) LAMBDA { return splat(values[line]); };
            results[line] = fold_run(length, start, merge, [&](i64 at, auto part) LAMBDA {
                return visit(line * stride + at, part, of);
            });
        }
    }
};

// Lines that lie side by side, with steps of `stride`. Their values are padded to whole vectors.
template <class T> struct Columns {
    i64 lines, length, stride;

    INLINE i64 next_tile() const { return lines == stride ? lines * length : lines; }
    INLINE T sum_of_firsts(const T* values) const {
        return fold_run(lines, T(0), plus, [=](i64 line, auto part) LAMBDA { return part.get(values + line); });
    }
    template <class Visit> INLINE void each(Visit visit) const {
        for (i64 row = 0; row < length; row++)
            along<T>(lines, [&](i64 line, auto part) LAMBDA {
                visit(row * stride + line, part, [=](auto* values) LAMBDA { return load(values + line); });
            });
    }
    template <class Merge, class Visit> INLINE void fold(T* results, T start, Merge merge, Visit visit) const {
        if (lines < LANES<T>) {  // one vector, which stays in a register
            const Part<T> part(lines);
            const auto of = [](auto* values) LAMBDA { return load(values); };
            Vector<T> result = splat(start);
            for (i64 row = 0; row < length; row++) result = merge(result, visit(row * stride, part, of));
            return store(results, result);
        }
        for (i64 line = 0; line < lines; line += LANES<T>) store(results + line, splat(start));
        for (i64 row = 0; row < length; row++)
            along<T>(lines, [&](i64 line, auto part) LAMBDA {
                const auto of = [=](auto* values) LAMBDA { return load(values + line); };
                store(results + line, merge(load(results + line), visit(row * stride + line, part, of)));
            });
    }
};

}  // namespace lines
