// One element from any dtype to any other. A dtype that C++ lacks travels as its `Stored` bits.
#pragma once
#include "maths.hpp"

#ifdef HARDWARE_HALF
INLINE float from_half(uint32_t half) { return __half2float(__ushort_as_half(half)); }
INLINE uint16_t to_half(float x) { return __half_as_ushort(__float2half(x)); }
#else
INLINE float from_half(uint32_t half) {
    const int32_t magnitude = (half & 0x7fff) << 13;
    // A subnormal is read with the smallest exponent, whose hidden one is then taken off again.
    const float subnormal = maths::reinterpret<float>(magnitude + (113 << 23)) - 0x1p-14f;
    const int32_t normal = magnitude + (magnitude >= 31 << 23 ? 224 << 23 : 112 << 23);
    return maths::reinterpret<float>((magnitude < 1 << 23 ? maths::bits(subnormal) : normal) | (half & 0x8000) << 16);
}

INLINE uint16_t to_half(float x) {
    const int32_t magnitude = maths::bits(std::abs(x));
    const int32_t subnormal = maths::bits(std::abs(x) + 0.5f) - maths::bits(0.5f);  // the sum rounds to 2^-24
    const int32_t normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const int32_t finite = magnitude < 113 << 23 ? subnormal : least(normal, 0x7c00);
    return (magnitude > 255 << 23 ? 0x7e00 : finite) | (maths::bits(x) >> 16 & 0x8000);
}
#endif

// Rounding to odd on the way through float32 keeps the second rounding exact.
INLINE float rounded_to_odd(double x) {
    const float near = x;
    const int32_t toward_zero = maths::bits(near) - (std::abs(near) > std::abs(x));
    return maths::reinterpret<float>(toward_zero | (near != x));
}

// The same for an integer: the bits that float32 lacks leave their mark on the last one that it has.
INLINE float rounded_to_odd(i64 x) {
    const i64 low = x & 0x7ff, coarse = (x - low) | (low != 0) << 11;  // which float64 holds
    return rounded_to_odd(double(u64(x + (1ll << 53)) >> 54 ? coarse : x));
}

// bfloat16 is the upper half of a float32.
INLINE float from_bfloat(uint32_t bits) { return maths::reinterpret<float>(bits << 16); }
INLINE uint16_t to_bfloat(float x) {
    const uint32_t bits = maths::bits(x);
    return (x != x ? bits | 1 << 22 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// A float32 that rounds to the narrow float `To` as `x` itself would.
template <class To, class From> INLINE float before_narrowing(From x) {
    if constexpr (std::is_same_v<From, double>) return rounded_to_odd(x);
    else if constexpr (std::is_same_v<To, Bfloat> && std::is_integral_v<From> && sizeof x >= 4)
        return rounded_to_odd(i64(x));
    else return x;
}

// Toward zero, saturating, and 0 for NaN; C leaves the last two undefined.
template <class To, class From> INLINE To to_integer(From x) {
    constexpr From LOW = From(std::numeric_limits<To>::min());
    const To inside = To((x >= LOW) & (x < -LOW) ? x : 0);
    return x >= -LOW ? std::numeric_limits<To>::max() : x < LOW ? std::numeric_limits<To>::min() : inside;
}

template <class To, class From> struct Convert {
    static INLINE typename Stored<To>::type of(typename Stored<From>::type x) {
        if constexpr (std::is_same_v<From, Half>) return Convert<To, float>::of(from_half(x));
        else if constexpr (std::is_same_v<From, Bfloat>) return Convert<To, float>::of(from_bfloat(x));
        else if constexpr (std::is_same_v<From, Bool>) return Convert<To, uint8_t>::of(least<uint8_t>(x, 1));
        else if constexpr (std::is_same_v<To, Bool>) return x != 0;
        else if constexpr (std::is_same_v<To, Half>) return to_half(before_narrowing<To>(x));
        else if constexpr (std::is_same_v<To, Bfloat>) return to_bfloat(before_narrowing<To>(x));
        else if constexpr (std::is_integral_v<From> || !std::is_integral_v<To>) return To(x);
        else return To(to_integer<std::conditional_t<sizeof(To) == 8, int64_t, int32_t>>(x));
    }
};
