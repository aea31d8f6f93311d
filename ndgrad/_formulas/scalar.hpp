// The formulas that take more than a line: integer division, and the special functions.
#pragma once
#include "maths.hpp"

namespace scalar {

template <class T> constexpr bool REAL = std::is_floating_point_v<T>;

// Integer division by zero gives 0, and by -1 it wraps: the hardware would trap on both.
template <class T> INLINE T divide(T a, T b) {
#ifndef __CUDACC__
    // Vectors cannot divide integers, but float64 gives short ones the same whole part.
    if constexpr (!REAL<T> && sizeof(T) <= 4) {
        const bool wraps = std::is_signed_v<T> && b == T(-1);
        const T quotient = int32_t(double(a) / ((b == 0) | wraps ? T(1) : b));
        return b == 0 ? T(0) : wraps ? T(-a) : quotient;
    }
#endif
    if constexpr (REAL<T>) return a / b;
    else return b == 0 ? 0 : std::is_signed_v<T> && b == T(-1) ? T(-a) : T(a / b);
}

template <class T> INLINE T truncated_remainder(T a, T b) {
    if constexpr (maths::SINGLE<T>)  // float64 holds a short quotient times b exactly
        if (std::abs(a) < std::abs(b) * 0x1p28 && std::abs(b) < maths::INF<T>) return a - std::trunc(double(a) / b) * b;
    if constexpr (REAL<T>) return std::fmod(a, b);
    else return a - divide(a, b) * b;
}

// The remainder with the sign of `b`, from the truncated one.
template <class T> INLINE T floored_remainder(T rest, T b) {
    const bool shifts = (rest != 0) & ((rest < 0) != (b < 0));  // a branch on it would be mispredicted half the time
    if constexpr (REAL<T>) return rest + maths::reinterpret<T>(maths::bits(b) & -maths::Bits<T>(shifts));
    else return rest + b * shifts;
}

template <class T> INLINE T modulo(T a, T b) {
    return floored_remainder(b == 0 ? T(0) : truncated_remainder(a, b), b);
}

template <class T> INLINE T fmod(T a, T b) {
    if constexpr (REAL<T>) return std::copysign(truncated_remainder(a, b), a);
    else return b == 0 ? 0 : truncated_remainder(a, b);
}

template <class T> INLINE T gcd(T a, T b) {
    u64 x = a < 0 ? -u64(a) : a, y = b < 0 ? -u64(b) : b;
    while (y) {
        const u64 rest = x % y;
        x = y, y = rest;
    }
    return T(x);
}

// Vectors shift 32 bits and 64. A count that is negative or too large shifts everything out.
template <class T> using Shifted = std::conditional_t<sizeof(T) == 8, i64, int32_t>;
template <class T> using Count = std::conditional_t<sizeof(T) == 8, u64, u32>;
template <class T> constexpr Count<T> LAST_BIT = 8 * sizeof(Shifted<T>) - 1;

template <class T> INLINE T left_shift(T a, T b) {
    return Count<T>(b) <= LAST_BIT<T> ? T(Count<T>(a) << (b & LAST_BIT<T>)) : T(0);
}
template <class T> INLINE T right_shift(T a, T b) {
    return T(Shifted<T>(a) >> (Count<T>(b) < LAST_BIT<T> ? Count<T>(b) : LAST_BIT<T>));
}

// As frexp gives it: 0 for zero, infinity and NaN.
template <class T> INLINE T exponent(T x) {
    T power;
    const T mantissa = maths::split(std::abs(x), power);
    return (x != 0) & (std::abs(x) < maths::INF<T>) ? (mantissa < 1 ? power : power + 1) : T(0);
}

// The other result of frexp, which leaves those three as they are.
template <class T> INLINE T significand(T x) {
    T power;
    const T mantissa = maths::split(std::abs(x), power);
    return (x != 0) & (std::abs(x) < maths::INF<T>) ? std::copysign(mantissa < 1 ? mantissa : mantissa / 2, x) : x;
}

template <class T> INLINE T floor_divide(T a, T b) {
    const T rest = truncated_remainder(a, b), shifts = (rest != 0) & ((rest < 0) != (b < 0)) & (b != 0);
    if constexpr (!REAL<T>) return divide(a, b) - shifts;
    else return b == 0 ? a / b : std::copysign(std::rint((a - rest) / b - shifts), std::copysign(T(1), a) * b);
}

template <class T> INLINE T power(T a, T b) {
    if (b < 0) return a == 1 || a == T(-1) ? (b & 1 ? a : 1) : 0;
    T result = 1;
    for (; b; b >>= 1, a *= a) result *= b & 1 ? a : 1;
    return result;
}

// Halves go away from zero. Comparing the exact fraction avoids the rounding in x + 0.5.
template <class T> INLINE T round_away(T x) {
    const T whole = std::trunc(x);
    return whole + std::copysign(std::abs(x - whole) >= T(0.5) ? T(1) : T(0), x);
}

template <class T> INLINE T round_half_down(T x) {
    const T nearest = std::rint(x);
    return nearest - x == T(0.5) ? nearest - 1 : nearest;
}

// Least-squares fits of erfinv(y) / y, in w = -log(1 - y^2) below 4 and in its root above.
INLINE float erfinv(float y) {
    const float w = -maths::log((1 - y) * (1 + y));
    const float near = maths::horner(w - 2, 1.37721522, 0.249768159, -0.00196819121, -0.00169245718,
                                     0.000215989664, 7.8682766e-06, -4.88945558e-06, 2.16154298e-07,
                                     6.9001744e-08);
    const float far = maths::horner(std::sqrt(w) - 3, 2.83297678, 1.00167496, 0.0094465944, -0.0076373845,
                                    0.0056746262, -0.00359482555, 0.00152296937, -6.71936561e-05,
                                    -0.000351559514, 0.000126818937, 1.20492309e-05);
    return y * (w < 4 ? near : w < maths::INF<float> ? far : w);
}

constexpr double PEAK_DENSITY = 0.3989422804014327;  // of the normal distribution

// A least-squares fit gives the slope at -|x|, over e^(-x^2 / 2). The slopes at x and -x add up to 1.
INLINE float gelu_slope(float x) {
    const float a = least(std::abs(x), 13.0f), held = least(a, 5.5f);
    const float fit = maths::horner(held, 0.499999967, -0.797881603, 0.249955316, -0.132716308, 0.0616900777,
                                    -0.0251220078, 0.00868409036, -0.00240617007, 0.000497075635, -7.01095779e-05,
                                    5.920965e-06, -2.23284651e-07);
    float biased;
    const float rest = maths::reduced_expm1<float>(-0.5f * a * a, biased);
    const float scale = a >= 13 ? 0 : maths::with_exponent<float>(maths::bits(biased));
    const float below = (fit - (a - held) * float(PEAK_DENSITY)) * (scale + scale * rest);
    return x < 0 ? below : 1 - below;
}
INLINE double gelu_slope(double x) {
    x = maths::clamp(x, -40.0, 40.0);  // keeps infinities out of the product
    return std::erfc(x * -0.7071067811865476) / 2 + x * PEAK_DENSITY * maths::exp(-x * x / 2);
}

template <class T> INLINE T gamma(T x) {
#ifdef __CUDACC__
    return std::tgamma(x);
#else
    return std::tgamma(double(x));  // the C library's float32 form is several units out
#endif
}

// Stirling's series, after stepping a small argument up by 10 and reflecting a negative one.
INLINE float gammaln(float x) {
    const double z = x < 0 ? 1.0 - x : x, q = z * (z + 9), w = z < 10 ? z + 10 : z;
    const double steps = z < 10 ? q * (q + 8) * (q + 14) * (q + 18) * (q + 20) : 1;  // z (z + 1) ... (z + 9)
    const double series = maths::horner(1 / (w * w), 1. / 12, -1. / 360, 1. / 1260, -1. / 1680, 1. / 1188, -691. / 360360);
    const double large = (w - 0.5) * maths::log(w) - w + 0.91893853320467274178 + series / w;
    const double turn = std::abs(x - std::rint(x)), angle = turn * maths::PI;
    const double sine = turn * maths::factorial_series<1, 19, 2>(-angle * angle);  // |sin(pi x)| / pi
    const double value = large - maths::log(x < 0 ? steps / sine : steps);
    return std::abs(x) == maths::INF<float> ? maths::INF<float> : (x == 1) | (x == 2) ? 0 : float(x < 0 ? -value : value);
}
INLINE double gammaln(double x) {
#ifdef __CUDACC__
    return std::lgamma(x);
#else
    int sign;
    return lgamma_r(x, &sign);  // lgamma keeps the sign in a global, which the threads would fight over
#endif
}

OUTLINE double erfinv(double y) {
    const double a = std::abs(y);
    if (!(a < 1)) return a == 1 ? y * maths::INF<double> : maths::NOT_A_NUMBER<double>;
    // Start from erf(x)^2 ~ 1 - exp(-4 x^2 / pi), then take Newton steps on a nearly straight function.
    const double slope = 2 / std::sqrt(maths::PI);
    double x = a < 1e-8 ? a / slope : std::sqrt(-std::log1p(-a * a)) / slope;
    for (int step = 0; step < 5; step++) {
        const double density = slope * std::exp(-x * x), tail = std::erfc(x);
        x += a < 0.5 ? (a - std::erf(x)) / density : std::log(tail / (1 - a)) * tail / density;
    }
    return std::copysign(x, y);
}

// The modified Bessel function of the first kind. Its series has terms of one sign, so it loses no digits.
OUTLINE double bessel_i(int n, double x) {
    double term = 1;
    for (int k = 1; k <= n; k++) term *= x / (2 * k);
    double sum = term;
    for (int k = 1; std::abs(term) > 1e-17 * std::abs(sum); k++) sum += term *= x * x / (4. * k * (k + n));
    return x == x ? sum : x;
}

// The n-th derivative of cot at the angle whose cotangent is c.
OUTLINE double cot_derivative(int n, double c) {
    constexpr int MOST = 32;
    double series[MOST + 1] = {c};  // Taylor coefficients, from cot' = -1 - cot^2
    if (n > MOST) return maths::NOT_A_NUMBER<double>;
    for (int k = 0; k < n; k++) {
        double square = k == 0;
        for (int j = 0; j <= k; j++) square += series[j] * series[k - j];
        series[k + 1] = -square / (k + 1);
    }
    return series[n] * maths::factorial(n);
}

// The n-th derivative of digamma at a positive x, up to its sign: step up, then sum the asymptotic series.
OUTLINE double polygamma_size(int n, double x) {
    double sum = 0;
    for (; x < 16 + n; x++) sum += std::pow(x, -n - 1);
    const double bernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730};
    double term = std::pow(x, -n - 1);
    sum += term / 2 + (n ? std::pow(x, -n) / n : -std::log(x));
    term *= (n + 1) / (2 * x);
    for (int k = 1; k <= 6; k++) {
        sum += bernoulli[k - 1] * term;
        term *= (2. * k + n) * (2 * k + n + 1) / ((2 * k + 1) * (2 * k + 2) * x * x);
    }
    return maths::factorial(n) * sum;
}

OUTLINE double polygamma(int n, double x) {
    if (x <= 0 && x == std::floor(x)) return n % 2 ? maths::INF<double> : maths::NOT_A_NUMBER<double>;
    if (!(x < 0)) return (n % 2 ? 1 : -1) * polygamma_size(n, x);
    const double cot = 1 / std::tan(maths::PI * (x - std::rint(x)));
    return -polygamma_size(n, 1 - x) - std::pow(maths::PI, n + 1) * cot_derivative(n, cot);
}

// A running mean of zeros decays to a subnormal number and stays there, where each step takes a hundred cycles.
template <class T> INLINE T flushed(T x) { return std::abs(x) < std::numeric_limits<T>::min() ? 0 : x; }

}  // namespace scalar
