// From numbers to positions: indices, and the keys that order them.
#pragma once
#include "convert.hpp"
#include "index_mode.h"

// `value`, truncated and brought onto an axis; negative if it must be refused.
template <class T> INLINE i64 position_of(T value, i64 length, int mode) {
    i64 at;
    if constexpr (std::is_integral_v<T>) {
        at = value;
    } else {
        if (value != value || (mode == WRAP && !(std::abs(value) < T(0x1p62)))) return -1;
        at = maths::clamp<T>(value, -0x1p62, 0x1p62);
    }
    if (at >= 0 && at < length) return at;
    if (mode == CLIP_BELOW) return at < 0 && length ? 0 : -1;
    if (length == 0 || mode == RAISE || (mode == FROM_END && (at >= length || at < -length))) return -1;
    if (mode == CLIP) return at < 0 ? 0 : length - 1;
    if (at < -length || at >= length) at %= length;
    return at < 0 ? at + length : at;
}

template <class T> using Key = std::conditional_t<sizeof(T) == 8, u64, u32>;

// An unsigned number that compares as `x` should: the two zeros are equal, and every NaN is greatest.
template <class T> INLINE Key<T> key_of(typename Stored<T>::type x) {
    using K = Key<T>;
    constexpr K MIDDLE = K(1) << (8 * sizeof(K) - 1);
    if constexpr (IS_NARROW<T>) {
        constexpr K INFINITE = std::is_same_v<T, Half> ? 0x7c00 : 0x7f80;
        const K size = x & 0x7fff;
        return size > INFINITE ? MIDDLE + INFINITE + 1 : x & 0x8000 ? MIDDLE - size : MIDDLE + size;
    } else if constexpr (std::is_floating_point_v<T>) {
        const K size = maths::bits(std::abs(x));
        return x != x ? ~K(0) : x < 0 ? MIDDLE - size : MIDDLE + size;
    } else {
        return MIDDLE + (std::is_same_v<T, Bool> ? K(x != 0) : K(x));
    }
}
