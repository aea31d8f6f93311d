// Elementary functions without branches or calls, so that loops over them vectorise.
// tests/core/test_accuracy.py holds each one to its error bound.
#pragma once
#include <cmath>

#include "types.hpp"

namespace maths {

template <class T> constexpr bool SINGLE = std::is_same_v<T, float>;
template <class T> constexpr T INF = std::numeric_limits<T>::infinity();
template <class T> constexpr T NOT_A_NUMBER = std::numeric_limits<T>::quiet_NaN();
template <class T> using Bits = std::conditional_t<SINGLE<T>, int32_t, int64_t>;
template <class T> using Word = std::conditional_t<SINGLE<T>, u32, u64>;
template <class T> constexpr int FRACTION_BITS = SINGLE<T> ? 23 : 52;
template <class T> constexpr int BIAS = SINGLE<T> ? 127 : 1023;
// Adding this rounds to a whole number, which then sits in the low bits.
template <class T> constexpr T ROUNDER = T(1.5) * T(Bits<T>(1) << FRACTION_BITS<T>);

constexpr double PI = 3.14159265358979323846;
constexpr double LN2 = 0.69314718055994530942;
constexpr double LN10 = 2.30258509299404568402;
// ln 2 in two parts; the first is short enough to multiply an exponent exactly.
constexpr double LN2_HIGH = 45426.0 / 65536, LN2_LOW = 1.42860682030941723212e-6;

template <class To, class From> INLINE To reinterpret(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}
template <class T> INLINE Bits<T> bits(T x) { return reinterpret<Bits<T>>(x); }
template <class T> INLINE T clamp(T x, T low, T high) {
    x = low > x ? low : x;
    return high < x ? high : x;
}

// The low bits of this plus a whole k are the exponent field of 2^k.
template <class T> constexpr T BIASED = ROUNDER<T> + BIAS<T>;
template <class T> INLINE T with_exponent(Word<T> field) { return reinterpret<T>(field << FRACTION_BITS<T>); }

// 2^k, for a whole k in the normal range.
template <class T> INLINE T power_of_two(T k) { return with_exponent<T>(bits(k + BIASED<T>)); }

// A positive finite x as mantissa * 2^exponent, with the mantissa in [1/sqrt 2, sqrt 2).
template <class T> INLINE T split(T x, T& exponent) {
    const bool subnormal = x < std::numeric_limits<T>::min();
    const Word<T> low = bits(T(0.70710678118654752)), fraction = (Word<T>(1) << FRACTION_BITS<T>) - 1;
    const Word<T> shifted = bits(subnormal ? x * T(0x1p60) : x) + (bits(T(1)) - low);
    exponent = reinterpret<T>(bits(ROUNDER<T>) + (shifted >> FRACTION_BITS<T>)) - BIASED<T>;
    exponent = subnormal ? exponent - 60 : exponent;
    return reinterpret<T>((shifted & fraction) + low);
}

template <class T> INLINE T horner(T, double last) { return T(last); }
template <class T, class... Rest> INLINE T horner(T x, double first, Rest... rest) {
    return T(first) + x * horner(x, rest...);
}

constexpr double factorial(int n) {
    double product = 1;
    for (int factor = 2; factor <= n; factor++) product *= factor;
    return product;
}

// The sum of x^j / (First + j * Step)! up to Last!.
template <int First, int Last, int Step, class T> INLINE T factorial_series(T x) {
    constexpr T coefficient = T(1 / factorial(First));
    if constexpr (First >= Last) return coefficient;
    else return coefficient + x * factorial_series<First + Step, Last, Step>(x);
}

// The sum of 2 x^j / (First + 2j) up to 2 / Last.
template <int First, int Last, class T> INLINE T odd_series(T x) {
    if constexpr (First >= Last) return T(2.0 / First);
    else return T(2.0 / First) + x * odd_series<First + 2, Last>(x);
}

// For |r| <= ln(2) / 2. V is T or a vector of T.
template <class T, class V> INLINE V expm1_near_zero(V r) {
    if constexpr (!SINGLE<T>) return r + r * r * factorial_series<2, 13, 1>(r);
    else {
        // A minimax fit, as close as the series is with one more term.
        const V high = 0.0416672006f + r * (0.00836654752f + r * 0.00138825167f);
        return r + r * r * (0.49999997f + r * (0.166665435f + r * high));
    }
}

// e^x = 2^k (1 + result), where `biased` is k + BIASED.
template <class T, class V> INLINE V reduced_expm1(V x, V& biased) {
    biased = x * T(1 / LN2) + BIASED<T>;
    const V k = biased - BIASED<T>;
    return expm1_near_zero<T>((x - k * T(LN2_HIGH)) - k * T(LN2_LOW));
}

// By two factors, which reach both the subnormals and infinity.
template <class T> INLINE T times_power_of_two(T x, T biased) {
    const Word<T> fields = Word<T>(bits(biased)) + BIAS<T>, half = fields >> 1;
    return x * with_exponent<T>(half) * with_exponent<T>(fields - half);
}

// Past this, e^x is 0 or infinity.
template <class T> constexpr T EXP_RANGE = SINGLE<T> ? 105 : 746;

template <class T> INLINE T exp(T x) {
    T biased;
    const T held = std::abs(x) > EXP_RANGE<T> ? std::copysign(EXP_RANGE<T>, x) : x;  // in fewer steps than `clamp`
    const T near_one = 1 + reduced_expm1<T>(held, biased);
    return times_power_of_two(near_one, biased);
}

template <class T> INLINE T exp2(T x) {
    constexpr T RANGE = SINGLE<T> ? 152 : 1077;
    const T held = std::abs(x) > RANGE ? std::copysign(RANGE, x) : x, biased = held + BIASED<T>;
    const T near_one = 1 + expm1_near_zero<T>((held - (biased - BIASED<T>)) * T(LN2));
    return times_power_of_two(near_one, biased);
}

template <class T> INLINE T expm1(T x) {
    T biased;
    const T rest = reduced_expm1<T>(clamp<T>(x, -40, SINGLE<T> ? 89 : 710), biased);
    const T scale = with_exponent<T>(bits(biased - 1));
    return std::abs(x) < T(0x1p-60) ? x : (rest * scale + (scale - T(0.5))) * 2;
}

template <class Like, class T> INLINE T log_like(T x) {
    T exponent;
    const T f = split(x, exponent) - 1, s = f / (2 + f);
    // log(1 + f) = 2 atanh(s), and 2s = f - sf keeps the leading term exact.
    const T series = f - s * (f - s * s * odd_series<3, SINGLE<Like> ? 11 : 21>(s * s));
    const T finite = exponent * T(LN2_HIGH) + (series + exponent * T(LN2_LOW));
    const T special = x == 0 ? -INF<T> : x < 0 ? NOT_A_NUMBER<T> : x;
    return (x > 0) & (x < INF<T>) ? finite : special;
}
template <class T> INLINE T log(T x) { return log_like<T>(x); }

template <class T> INLINE T log1p(T x) {
    const T u = 1 + x, lost = (x - (u - 1)) / u;
    return log(u) + ((u > 0) & (u < INF<T>) ? lost : 0);
}

// For x in [0, 1], as 2 atanh(s) with s = x / (2 + x). The first term, 2 s, is x - x s, which is nearly exact.
template <class T> INLINE T log1p_of_fraction(T x) {
    const T s = x / (2 + x), square = s * s;
    return x - s * (x - square * odd_series<3, SINGLE<T> ? 15 : 33>(square));
}

template <class T> INLINE T tanh(T x) {
    T biased;
    const T rest = reduced_expm1<T>(least<T>(2 * std::abs(x), 40), biased), scale = with_exponent<T>(bits(biased));
    const T t = rest * scale + (scale - 1);
    return std::copysign(t / (t + 2), x);
}

template <class T> INLINE T sigmoid(T x) {
    const T e = exp(-std::abs(x));
    return (x < 0 ? e : 1) / (1 + e);
}

// The angle of the point (x, y) in the first quadrant, measured from the nearest multiple of pi / 4.
template <class T> INLINE T angle(T y, T x) {
    const bool steep = y > x * T(2.41421356237309505), middle = y > x * T(0.41421356237309505);
    const T z = (steep ? -x : middle ? y - x : y) / (steep ? y : middle ? y + x : x);
    const T from = steep ? T(PI / 2) : middle ? T(PI / 4) : 0;
    return from + (z - z * (z * z / 2) * odd_series<3, SINGLE<T> ? 19 : 41>(-z * z));
}
template <class T> INLINE T atan(T x) { return std::copysign(angle<T>(std::abs(x), 1), x); }
template <class T> INLINE T atan2(T y, T x) {
    const T a = std::abs(y), b = std::abs(x), scale = (a > 4) | (b > 4) ? T(0.25) : 1;  // `angle` adds them
    const T first = a == b ? (a == 0 ? T(0) : T(PI / 4)) : angle(a * scale, b * scale);
    return std::copysign(std::copysign(T(1), x) < 0 ? T(PI) - first : first, y);
}
template <class T> INLINE T asin(T x) { return std::copysign(angle(std::abs(x), std::sqrt((1 - x) * (1 + x))), x); }
template <class T> INLINE T acos(T x) { return 2 * angle(std::sqrt(1 - x), std::sqrt(1 + x)); }

// Past 2^60 a square could overflow, and both of these are log(2x).
template <class T> INLINE T asinh(T x) {
    const T a = std::abs(x), rest = a * a / (1 + std::sqrt(1 + a * a));
    return std::copysign(log1p(a + (a > T(0x1p60) ? 0 : rest)) + (a > T(0x1p60) ? T(LN2) : 0), x);
}
template <class T> INLINE T acosh(T x) {
    const T rest = std::sqrt((x - 1) * (x + 1));
    return log1p(x - 1 + (x > T(0x1p60) ? 0 : rest)) + (x > T(0x1p60) ? T(LN2) : x < 1 ? NOT_A_NUMBER<T> : 0);
}
template <class T> INLINE T atanh(T x) { return std::copysign(log1p(2 * std::abs(x) / (1 - std::abs(x))) / 2, x); }

// Least-squares fits of erf(x) / x - 1 below 0.875, and of log(erfc(x)) / x above.
INLINE float erf(float x) {
    const float a = least(std::abs(x), 4.0f);
    const float near = a + a * horner(a * a, 0.128379163, -0.376125746, 0.112826705, -0.0267986736,
                                      0.00504235122, -0.00062542932);
    const float far = 1 - exp(a * horner(a, -1.1286409, -0.635177539, -0.106201842, 0.0237396718,
                                         -0.00363582929, 0.000322210475, -1.12816438e-05));
    return std::copysign(a < 0.875f ? near : far, x);
}

// x times the normal distribution function. A minimax fit gives the logarithm of twice the tail beyond |x|.
INLINE float gelu(float x) {
    const float a = least(std::abs(x), 6.0f), square = a * a;
    const float low = horner(a, -0.797886905, -0.318280612) + square * horner(a, -0.0364551274, 0.00500865415);
    const float high = horner(a, -0.000191034366, -8.57289965e-05) + square * horner(a, 1.7528318e-05, -1.10179208e-06);
    float biased;
    const float rest = reduced_expm1<float>(a * (low + square * square * high), biased);
    const float half = a < 6 ? 0.5f * a * with_exponent<float>(bits(biased)) : 0;
    return (x < 0 ? 0 : x) - (half + half * rest);
}

// The float32 functions below work in float64, whose spare digits and range stand in for special care.
// Most GPUs are slow at float64, and have a library that needs no vector form.
#ifndef __CUDACC__

// x / pi modulo 2, within 0.001 of [-1, 1]. Each 28-bit piece of 1 / pi multiplies a float exactly.
constexpr float MODERATE_ANGLE = 0x1p16f;
INLINE double moderate_half_turns(float x) {
    const double turns = x * 0x517cc1bp-29;
    return 2 * (turns - std::rint(turns)) + x * (0x727220ap-56 + 0x94fe13ap-84);
}
INLINE double half_turns(float x) {
    double turns = 0;
    const auto add = [&](double piece) __attribute__((always_inline)) {
        turns += x * (piece / 2);
        turns -= std::rint(turns);
    };
    add(0x517cc1bp-28), add(0x727220ap-56), add(0x94fe13ap-84), add(0xbe8fa9ap-112);
    add(0x6ee06dbp-140);
    const double any = 2 * turns + x * (0x14acc9ep-168 + 0x21c820fp-196);  // the rest is too small to need reducing
    return std::abs(x) <= MODERATE_ANGLE ? moderate_half_turns(x) : any;
}

// sin(pi t) for t in [-1.5, 1.5].
INLINE double sin_pi(double t) {
    const double a = std::abs(t), angle = least(a, 1 - a) * std::copysign(PI, t);
    return angle * factorial_series<1, 13, 2>(-angle * angle);
}
INLINE double cos_pi(double t) { return sin_pi(0.5 - std::abs(t)); }

INLINE float sin(float x) { return sin_pi(half_turns(x)); }
INLINE float cos(float x) { return cos_pi(half_turns(x)); }
INLINE float tan(float x) {
    const double t = half_turns(x);
    return sin_pi(t) / cos_pi(t);
}
INLINE float log2(float x) { return log_like<float>(double(x)) * (1 / LN2); }
INLINE float log10(float x) { return log_like<float>(double(x)) * (1 / LN10); }
INLINE float sinh(float x) {
    const double t = expm1(least(std::abs(double(x)), 100.0));
    return std::copysign((t + t / (t + 1)) / 2, double(x));
}
INLINE float cosh(float x) {
    const double e = exp(double(x));
    return (e + 1 / e) / 2;
}
INLINE float cbrt(float x) { return std::copysign(exp(log_like<float>(std::abs(double(x))) / 3), double(x)); }
INLINE float hypot(float a, float b) {
    const float length = std::sqrt(double(a) * a + double(b) * b);
    return (std::abs(a) == INF<float>) | (std::abs(b) == INF<float>) ? INF<float> : length;
}
INLINE float pow(float a, float b) {
    double biased;
    const double near_one = 1 + reduced_expm1<double>(clamp(b * log(double(std::abs(a))), -200.0, 200.0), biased);
    const float size = near_one * with_exponent<double>(bits(biased));
    const bool whole = std::rint(b) == b, odd = whole & (std::rint(b / 2) != b / 2);
    const float magnitude = (b == 0) | (a == 1) | ((a == -1) & whole) ? 1 : size;
    const float signed_size = std::copysign(magnitude, odd ? a : 1);
    return (a < 0) & (a > -INF<float>) & !whole ? NOT_A_NUMBER<float> : signed_size;
}
#endif

// The rest comes from the C library.
template <class T> INLINE T erf(T x) { return std::erf(x); }
template <class T> INLINE T gelu(T x) { return x < -40 ? 0 : x * T(0.5) * std::erfc(x * T(-0.7071067811865476)); }
template <class T> INLINE T sin(T x) { return std::sin(x); }
template <class T> INLINE T cos(T x) { return std::cos(x); }
template <class T> INLINE T tan(T x) { return std::tan(x); }
template <class T> INLINE T log2(T x) { return std::log2(x); }
template <class T> INLINE T log10(T x) { return std::log10(x); }
template <class T> INLINE T sinh(T x) { return std::sinh(x); }
template <class T> INLINE T cosh(T x) { return std::cosh(x); }
template <class T> INLINE T cbrt(T x) { return std::cbrt(x); }
template <class T> INLINE T hypot(T a, T b) { return std::hypot(a, b); }
template <class T> INLINE T pow(T a, T b) { return std::pow(a, b); }

}  // namespace maths
