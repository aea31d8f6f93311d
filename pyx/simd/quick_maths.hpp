// Quick forms of the elementary functions: see quick.hpp. They need a fused multiply-add, which gives the rounding
// error of a product. The coefficients are least-squares fits, from the constant term up.
#pragma once
#include "scalar.hpp"

namespace quick {

using maths::BIASED, maths::bits, maths::INF, maths::ROUNDER, maths::SINGLE, maths::with_exponent;
using std::abs, std::copysign, std::fma;

template <class T> INLINE T only_if(bool usual, T result) { return usual ? result : maths::NOT_A_NUMBER<T>; }
template <class T> INLINE bool is_positive(T x) { return (x > 0) & (x < INF<T>); }
template <class T> INLINE bool is_odd(T whole) { return std::rint(whole / 2) != whole / 2; }

template <int First, int Step, class T, int N> INLINE T terms(T x, const double (&coefficients)[N]) {
    if constexpr (First + Step >= N) return T(coefficients[First]);
    else return T(coefficients[First]) + x * terms<First + Step, Step>(x, coefficients);
}
// A long one runs as two chains, which halves the wait.
template <class T, int N> INLINE T polynomial(T x, const double (&coefficients)[N]) {
    if constexpr (N <= 8) return terms<0, 1>(x, coefficients);
    else return T(coefficients[0]) + x * (terms<1, 2>(x * x, coefficients) + x * terms<2, 2>(x * x, coefficients));
}
// The fit that is close enough for a result of type Like.
template <class Like, class T, int M, int N>
INLINE T polynomial(T x, const double (&single)[M], const double (&full)[N]) {
    if constexpr (SINGLE<Like>) return polynomial(x, single);
    else return polynomial(x, full);
}

// A number with twice the digits of T, as a sum.
template <class T> struct Pair { T high, low; };

template <class T> INLINE Pair<T> exact_product(T a, T b) {
    const T high = a * b;
    return {high, fma(a, b, -high)};
}
template <class T> INLINE Pair<T> exact_sum(T larger, T smaller) {
    const T high = larger + smaller;
    return {high, (larger - high) + smaller};
}
template <class T> constexpr Pair<T> constant(double high, double low) { return {T(high), T(high - T(high) + low)}; }

template <class T> constexpr Pair<T> LN2 = constant<T>(maths::LN2, 2.3190468138462996e-17);
template <class T> constexpr Pair<T> LOG2_E = constant<T>(1.4426950408889634, 2.0355273740931033e-17);
template <class T> constexpr Pair<T> LOG10_E = constant<T>(0.4342944819032518, 1.098319650216765e-17);
template <class T> constexpr Pair<T> LOG10_2 = constant<T>(0.3010299956639812, -2.8037281277851704e-18);

// Exponentials.

// (e^r - 1 - r) / r^2 and (2^r - 1) / r, within half an octave.
constexpr double EXP_SINGLE[] = {0.500000008, 0.166666668, 0.0416662692, 0.00833328082, 0.00139461217, 0.00019909491};
constexpr double EXP_FULL[] = {
    0.5, 0.16666666666666685, 0.041666666666666685, 0.008333333333315943, 0.0013888888888873312, 0.00019841269898707853,
    2.4801587349091308e-05, 2.7557232812045523e-06, 2.755725195443454e-07, 2.511267963748092e-08,
    2.092171731904689e-09};
constexpr double EXP2_SINGLE[] = {
    0.6931471805459, 0.2402265108415, 0.05550410941215, 0.009618035958601, 0.001333345056041, 0.0001546736497289,
    1.531008113741e-05};

// Within this, e^x and its inverse are normal numbers.
template <class T> constexpr T NORMAL_EXP_RANGE = SINGLE<T> ? 87 : 708;

// e^x is `scale` times the result.
template <class T> INLINE Pair<T> reduced_exp(Pair<T> x, T& scale) {
    const T biased = x.high * LOG2_E<T>.high + BIASED<T>, k = biased - BIASED<T>;
    const T r = fma(-k, LN2<T>.high, x.high), lost = x.low - k * LN2<T>.low;
    const Pair<T> linear = exact_sum(T(1), r);
    const T rest = linear.low + r * r * polynomial<T>(r, EXP_SINGLE, EXP_FULL);
    scale = with_exponent<T>(bits(biased));
    return {linear.high, rest + lost * (linear.high + rest)};
}
INLINE double exp(Pair<double> x) {
    double scale;
    const Pair<double> near_one = reduced_exp(x, scale);
    return (near_one.high + near_one.low) * scale;
}
// For a float32 result.
INLINE double short_exp2(double x) {
    x = maths::clamp(x, -200.0, 200.0);
    const double biased = x + BIASED<double>, r = x - (biased - BIASED<double>);
    return (1 + r * polynomial(r, EXP2_SINGLE)) * with_exponent<double>(bits(biased));
}

// (e^|x| + Sign e^-|x|) / 2
template <int Sign, class T> INLINE T hyperbolic(T x) {
    T scale;
    const Pair<T> parts = reduced_exp<T>({abs(x), 0}, scale), near_one = exact_sum(parts.high, parts.low);
    const T high = near_one.high * scale, low = near_one.low * scale, inverse = 1 / high;
    const T inverse_low = (fma(-inverse, high, T(1)) - inverse * low) * inverse;
    const T twice = Sign > 0 ? high + (inverse + low) : (high - inverse) + (low - inverse_low);
    return only_if(abs(x) < NORMAL_EXP_RANGE<T>, twice / 2);
}
template <class T> INLINE T sinh(T x) { return copysign(hyperbolic<-1>(x), x); }
template <class T> INLINE T cosh(T x) { return hyperbolic<1>(x); }

// Logarithms. With s = f / (2 + f), log(1 + f) = 2 s + s^3 P(s^2).

// P for float32, for float32 results that are worked out in float64, and for float64; then (P - 2 / 3) / s^2.
constexpr double LOG_SINGLE[] = {0.666667785, 0.39977342, 0.298762209};
constexpr double LOG_SHORT[] = {
    0.666666666760308, 0.39999995561228, 0.285721145151771, 0.221759941878973, 0.19586649618791};
constexpr double LOG_FULL[] = {
    0.6666666666666736, 0.3999999999940539, 0.28571428744097693, 0.22222198421269884, 0.18183571364339737,
    0.15313886675595248, 0.14797464964972445};
constexpr double LOG_PAIR[] = {
    0.39999999999999974, 0.2857142857144668, 0.22222222217218018, 0.18181818903897076, 0.15384554861837987,
    0.13336386262309596, 0.11673558526302585, 0.1199856887934003};

template <class T> INLINE T log_in_base(T x, Pair<T> of_e, Pair<T> of_two) {
    T exponent;
    const T f = maths::split(x, exponent) - 1, s = f / (2 + f);
    const T rest = s * (s * s * polynomial<T>(s * s, LOG_SINGLE, LOG_FULL) - f);  // 2 s = f - s f
    const T small = fma(rest, of_e.high, fma(f, of_e.low, exponent * of_two.low));
    return fma(exponent, of_two.high, fma(f, of_e.high, small));
}
template <class T> INLINE T log2(T x) { return only_if(is_positive(x), log_in_base<T>(x, LOG2_E<T>, {1, 0})); }
template <class T> INLINE T log10(T x) { return only_if(is_positive(x), log_in_base(x, LOG10_E<T>, LOG10_2<T>)); }

INLINE double short_log_of_mantissa(double mantissa) {
    const double s = (mantissa - 1) / (mantissa + 1);
    return s * (2 + s * s * polynomial(s * s, LOG_SHORT));
}
// Of a positive, finite x, for a result of type Like.
template <class Like> INLINE double log(double x) {
    if constexpr (!SINGLE<Like>) return log_in_base<double>(x, {1, 0}, LN2<double>);
    double exponent;
    const double mantissa = maths::split(x, exponent);
    return exponent * maths::LN2 + short_log_of_mantissa(mantissa);
}

// To about 64 bits, since a power multiplies the error by up to 708.
INLINE Pair<double> long_log(double x) {
    constexpr Pair<double> TWO_THIRDS = {2.0 / 3, 3.700743415417188e-17};
    double exponent;
    const double f = maths::split(x, exponent) - 1, inverse = 1 / (2 + f), s = f * inverse;
    const double s_low = fma(-s, f, fma(-2.0, s, f)) * inverse;
    const Pair<double> square = exact_product(s, s), cube = exact_product(square.high, s);
    const Pair<double> factor = exact_sum(TWO_THIRDS.high, square.high * polynomial(square.high, LOG_PAIR));
    const Pair<double> rest = exact_product(cube.high, factor.high);
    const double cube_low = cube.low + square.low * s;
    const double rest_low = rest.low + cube.high * (factor.low + TWO_THIRDS.low) + cube_low * factor.high;
    const Pair<double> octaves = exact_product(exponent, LN2<double>.high);
    const Pair<double> linear = exact_sum(octaves.high, 2 * s), total = exact_sum(linear.high, rest.high);
    const double slope = 2 + square.high * (2 + 2 * square.high);
    const double octaves_low = octaves.low + exponent * LN2<double>.low;
    return {total.high, (total.low + linear.low) + octaves_low + (rest_low + s_low * slope)};
}

// Powers and roots.

INLINE float positive_power(float a, float b) {
    float exponent;
    const double mantissa = maths::split(a, exponent);
    return short_exp2(b * (exponent + short_log_of_mantissa(mantissa) * LOG2_E<double>.high));
}
INLINE double positive_power(double a, double b) {
    const Pair<double> logarithm = long_log(a), product = exact_product(b, logarithm.high);
    return only_if(abs(product.high) < NORMAL_EXP_RANGE<double>, exp({product.high, product.low + b * logarithm.low}));
}
template <class T> INLINE T pow(T a, T b) {
    const bool whole = std::rint(b) == b, usual = (abs(a) < INF<T>) & (abs(b) < INF<T>) & ((a >= 0) | whole);
    const T positive = positive_power(abs(a), b), size = a == 0 ? only_if(b > 0, T(0)) : positive;
    return only_if(usual, copysign(size, whole & is_odd(b) ? a : T(1)));
}

// The inverse cube root of a mantissa, to 17 bits.
constexpr double INVERSE_CUBE_ROOT[] = {1.99616501, -2.4709409, 2.76280625, -1.86970205, 0.687192924, -0.105518128};

template <class T> INLINE T cbrt(T x) {
    T exponent;
    const T mantissa = maths::split(abs(x), exponent), third = std::rint(exponent * T(1.0 / 3));
    const T left = exponent - 3 * third, cube = mantissa * maths::power_of_two(left);
    const T of_left = left > 0 ? T(0.7937005259840998) : left < 0 ? T(1.2599210498948732) : T(1);
    const T inverse = polynomial(mantissa, INVERSE_CUBE_ROOT) * of_left, slope = inverse * inverse * T(1.0 / 3);
    T root = cube * (inverse * inverse);
    UNROLL for (int step = 0; step < (SINGLE<T> ? 1 : 3); step++) root += slope * fma(-root * root, root, cube);
    return is_positive(abs(x)) ? copysign(root * maths::power_of_two(third), x) : x;
}

template <class T> INLINE T hypot(T a, T b) {
    constexpr T LEAST_SUM = std::numeric_limits<T>::min() / std::numeric_limits<T>::epsilon();
    const bool steep = abs(b) > abs(a);
    const T longer = steep ? b : a, shorter = steep ? a : b, sum = fma(longer, longer, shorter * shorter);
    return only_if(((sum > LEAST_SUM) | (longer == 0)) & (sum < INF<T>), std::sqrt(sum));
}

template <class T> INLINE T exponent(T x) {
    T power;
    const T mantissa = maths::split(abs(x), power);
    return is_positive(abs(x)) ? power + (mantissa >= 1 ? T(1) : T(0)) : T(0);
}

// Angles, in float64.

// (sin r / r - 1) / r^2 and (cos r - 1 + r^2 / 2) / r^4, in r^2 up to (pi / 4)^2.
constexpr double SINE[] = {
    -0.16666666666666666, 0.008333333333333097, -0.0001984126984105178, 2.7557319126260173e-06, -2.5052085169440056e-08,
    1.6056147527585981e-10, -7.479952664129208e-13};
constexpr double COSINE[] = {
    0.041666666666666595, -0.0013888888888873453, 2.4801587289110435e-05, -2.7557314255073896e-07,
    2.0875711116206216e-09, -1.1359062277058892e-11};

constexpr double MODERATE_ANGLE = 0x1p26;

// An angle as whole quarter turns, which are in the low bits of `quarters`, and the sine and cosine of the rest.
struct Turned {
    u64 quarters;
    Pair<double> sine, cosine;
};
INLINE Turned turned(double x) {
    constexpr double QUARTER[] = {maths::PI / 2, 6.123233995736766e-17, -1.4973849048591698e-33};
    const double biased = x * (2 / maths::PI) + ROUNDER<double>, k = biased - ROUNDER<double>;
    const Pair<double> second = exact_product(-k, QUARTER[1]), rest = exact_sum(fma(-k, QUARTER[0], x), second.high);
    const double r = rest.high, lost = rest.low + fma(-k, QUARTER[2], second.low), square = r * r;
    const double parabola = fma(-r / 2, r, 1.0), parabola_low = fma(-r / 2, r, 1 - parabola);
    const Pair<double> sine = {r, lost * parabola + r * square * polynomial(square, SINE)};
    const Pair<double> cosine = {parabola, parabola_low - r * lost + square * square * polynomial(square, COSINE)};
    return {u64(bits(biased)), sine, cosine};
}
INLINE double flipped(double x, u64 sign) { return maths::reinterpret<double>(bits(x) ^ (sign & u64(1) << 63)); }

template <int Ahead> INLINE double wave(double x) {
    const Turned angle = turned(abs(x));
    const u64 quarters = angle.quarters + Ahead;
    const double sine = angle.sine.high + angle.sine.low, cosine = angle.cosine.high + angle.cosine.low;
    return only_if(abs(x) < MODERATE_ANGLE, flipped(i64(quarters << 63) < 0 ? cosine : sine, quarters << 62));
}
INLINE double sin(double x) { return flipped(wave<0>(x), bits(x)); }
INLINE double cos(double x) { return wave<1>(x); }
INLINE double tan(double x) {
    const Turned angle = turned(abs(x));
    const bool odd = i64(angle.quarters << 63) < 0;
    const Pair<double> sine = exact_sum(angle.sine.high, angle.sine.low);
    const Pair<double> cosine = exact_sum(angle.cosine.high, angle.cosine.low);
    const Pair<double> above = {odd ? cosine.high : sine.high, odd ? cosine.low : sine.low};
    const Pair<double> below = {odd ? sine.high : cosine.high, odd ? sine.low : cosine.low};
    const double inverse = 1 / below.high, ratio = above.high * inverse;
    const double refined = ratio + (fma(-ratio, below.high, above.high) + (above.low - ratio * below.low)) * inverse;
    return only_if(abs(x) < MODERATE_ANGLE, flipped(refined, bits(x) ^ angle.quarters << 63));
}

// Division. A short quotient is at most one too large, and what it leaves is exact.

template <class T> struct Divided { T quotient, rest; };  // toward zero, as fmod has it

template <class T> INLINE Divided<T> divided(T a, T b) {
    const T guess = std::trunc(abs(a) / abs(b));
    const T left = only_if(guess < ROUNDER<T> / 4, fma(-guess, abs(b), abs(a)));
    return {guess - (left < 0 ? T(1) : T(0)), copysign(left + (left < 0 ? abs(b) : T(0)), a)};
}
template <class T> INLINE T fmod(T a, T b) { return divided(a, b).rest; }
template <class T> INLINE T modulo(T a, T b) { return scalar::floored_remainder(divided(a, b).rest, b); }
template <class T> INLINE T floor_divide(T a, T b) {
    const Divided<T> parts = divided(a, b);
    const T sign = copysign(T(1), a) * copysign(T(1), b), further = (sign < 0) & (parts.rest != 0) ? T(1) : T(0);
    return only_if(parts.rest == parts.rest, sign * (parts.quotient + further));
}

}  // namespace quick
