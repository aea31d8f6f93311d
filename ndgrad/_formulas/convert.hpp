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
INLINE uint16_t to_half(double x) { return to_half(rounded_to_odd(x)); }

// Toward zero, saturating, and 0 for NaN; C leaves the last two undefined.
template <class To, class From> INLINE To to_integer(From x) {
    constexpr From LOW = From(std::numeric_limits<To>::min());
    const To inside = To((x >= LOW) & (x < -LOW) ? x : 0);
    return x >= -LOW ? std::numeric_limits<To>::max() : x < LOW ? std::numeric_limits<To>::min() : inside;
}

template <class To, class From> struct Convert {
    static INLINE typename Stored<To>::type of(typename Stored<From>::type x) {
        if constexpr (std::is_same_v<From, Half>) return Convert<To, float>::of(from_half(x));
        else if constexpr (std::is_same_v<From, Bool>) return Convert<To, uint8_t>::of(least<uint8_t>(x, 1));
        else if constexpr (std::is_same_v<To, Bool>) return x != 0;
        else if constexpr (std::is_same_v<To, Half> && std::is_same_v<From, double>) return to_half(x);
        else if constexpr (std::is_same_v<To, Half>) return to_half(float(x));
        else if constexpr (std::is_integral_v<From> || !std::is_integral_v<To>) return To(x);
        else return To(to_integer<std::conditional_t<sizeof(To) == 8, int64_t, int32_t>>(x));
    }
};
