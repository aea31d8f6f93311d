// Quick forms of the error and gamma functions: see quick.hpp. Those of float32 work in float64, with shorter fits.
#pragma once
#include "quick_maths.hpp"

namespace quick {

// erf(x) / x - 1 in x^2 up to 1, and log(erfc(x)) in x - 1 up to 5.
constexpr double ERF_NEAR[] = {
    0.12837916709551256, -0.3761263890318347, 0.11283791670943219, -0.026866170643026575, 0.005223977605729017,
    -0.0008548325919650351, 0.00012055293465187195, -1.492471250893426e-05, 1.6447154860430853e-06,
    -1.6206608295934612e-07, 1.3712628546197462e-08, -7.783071541978582e-10};
constexpr double ERF_FAR[] = {
    -1.8496055099332482, -2.638967514234781, -0.8431072563592646, -0.04156109802694058, 0.010033825191798285,
    -0.0019779012674996043, 0.00023731656731689518, 2.6296112044454942e-05, -2.7198768259861994e-05,
    9.671310812016055e-06, -2.1320383861971827e-06, 2.0497698849340403e-07, 5.788550364171824e-08,
    -3.333189795126055e-08, 8.500724096690941e-09, -1.3156452767381596e-09, 1.1894620520706966e-10,
    -4.846824534362849e-12};

INLINE double erf(double x) {
    const double a = least(abs(x), 6.0), near = a + a * polynomial(a * a, ERF_NEAR);
    double biased;
    const double rest = maths::reduced_expm1<double>(polynomial(a - 1, ERF_FAR), biased);
    const double scale = with_exponent<double>(bits(biased));
    return copysign(a < 1 ? near : (1 - scale) - scale * rest, x);
}

// erfinv(y) / y in w - 3, for w = -log(1 - y^2) up to 6.5.
constexpr double ERFINV[] = {
    1.6235420064648298, 0.2416304041661583, -0.005738135221004792, -0.0008361817769094944, 0.0001950613244095751,
    -1.2716422638123857e-05, -1.7480020898739615e-06, 4.499854245758255e-07, -2.3688732563277755e-08,
    -5.467178280919169e-09, 1.110801013497892e-09, -3.142588780785948e-11, -1.7329874007811743e-11,
    2.6990672760882136e-12, 6.523906579395214e-15, -5.294980446952438e-14, 6.282845332191543e-15,
    2.7661739185577805e-16, -1.5623786695939728e-16, 1.2671002903015066e-17, 1.5886449871254562e-18,
    -3.824366773859496e-19, 8.52220932167509e-21, 4.157074481245414e-21, -3.4045276465580052e-22};

INLINE double erfinv(double y) {
    const double w = -log<double>(fma(-y, y, 1.0));
    return only_if(abs(y) < 0.99924, y * polynomial(w - 3, ERFINV));
}

// The normal distribution's tail beyond a, times (a + 5) e^(a^2 / 2), in (a - 5) / (a + 5).
constexpr double NORMAL_TAIL[] = {
    0.769193049750063, -0.6653825028900567, 0.49530561596997513, -0.3135331566712995, 0.1650203661704139,
    -0.06911863870647589, 0.020795066799607173, -0.002993376768109674, -0.0007978693971981747, 0.0005448990458029103,
    -5.9375731359288126e-05, -4.976272360773403e-05, 1.6681223455068605e-05, 3.980628062830876e-06,
    -2.7693092253921176e-06, -3.360870876843719e-07, 4.332715934020628e-07, 4.1645575045492176e-08,
    -6.616557226472045e-08, -8.891324878036385e-09, 7.857671033972823e-09, 1.6312426819524186e-09,
    -2.26702229888805e-10};

constexpr double FARTHEST_TAIL = 37.5;  // beyond it the tail is subnormal, and beyond 40 it is 0

INLINE double bell(double a) { return exp(exact_product(-a / 2, a)); }
INLINE double tail_over_bell(double a) {
    const double inverse = 1 / (a + 5);
    return inverse * polynomial((a - 5) * inverse, NORMAL_TAIL);
}
INLINE double gelu(double x) {
    const double a = least(abs(x), FARTHEST_TAIL), below = a * tail_over_bell(a) * bell(a);
    return x < -FARTHEST_TAIL ? only_if(x < -40, 0.0) : (x < 0 ? 0 : x) - below;
}
INLINE double gelu_grad(double head, double x) {
    const double a = least(abs(x), FARTHEST_TAIL), below = (tail_over_bell(a) - a * scalar::PEAK_DENSITY) * bell(a);
    const double slope = x < -FARTHEST_TAIL ? only_if(x < -40, 0.0) : x < 0 ? below : 1 - below;
    return head == 0 ? 0 : head * slope;
}

// log(gamma(2 + t)) / t, for |t| up to 1 / 2.
constexpr double NEAR_TWO_SINGLE[] = {
    0.422784335001, 0.322467034468, -0.0673522815857, 0.0205807462254, -0.00738617187295, 0.00289156164378,
    -0.00118587468851, 0.000502431704066, -0.000253787723369, 0.000120733665922};
constexpr double NEAR_TWO_FULL[] = {
    0.42278433509846713, 0.3224670334241133, -0.06735230105319542, 0.020580808427766804, -0.0073855510289472705,
    0.002890510331758629, -0.0011927539007104348, 0.0005096694977047914, -0.0002231549812214731, 9.945790532179231e-05,
    -4.492369965654455e-05, 2.0503860608207867e-05, -9.456406785407671e-06, 4.392084726134839e-06,
    -1.9740442514101996e-06, 9.033112430037483e-07, -5.813753108903229e-07, 2.94402059945056e-07};
// What Stirling's formula leaves out of log(gamma(x)), times x, in 1 / x^2.
constexpr double STIRLING_SINGLE[] = {0.0833333264117, -0.0027766410523, 0.000746320558621};
constexpr double STIRLING_FULL[] = {
    0.08333333333333288, -0.0027777777773337065, 0.0007936506646196834, -0.0005952211030627184, 0.0008405459465106719,
    -0.0018677155860406128, 0.005170150910981496, -0.010784071287331555};
// sin(pi t) / (pi t) in t^2, for |t| up to 1 / 2.
constexpr double SINC_SINGLE[] = {
    0.9999999999788, -1.644934061128, 0.8117421704251, -0.1907476189014, 0.02611618854093, -0.002235197787481};
constexpr double SINC_FULL[] = {
    1.0, -1.6449340668482264, 0.8117424252833462, -0.19075182412167535, 0.026147847807943676, -0.0023460809133016187,
    0.00014842791663422183, -6.972267468645131e-06, 2.4518345704589576e-07};

constexpr double STIRLING_FROM = 4.5;
constexpr Pair<double> LOG_ROOT_TWO_PI = {0.9189385332046728, -3.8782941580672414e-17};

template <class Like> INLINE double stirling_rest(double x) {
    const double inverse = 1 / x;
    return inverse * polynomial<Like>(inverse * inverse, STIRLING_SINGLE, STIRLING_FULL);
}
template <class Like> INLINE double log_gamma_near_two(double x) {
    const double t = x - std::rint(x);
    return t * polynomial<Like>(t, NEAR_TWO_SINGLE, NEAR_TWO_FULL);
}
// The factors between gamma(x) and gamma near 2. They divide below 1.5, and multiply above.
INLINE double steps_from_two(double x) {
    const double n = std::rint(x), below = n == 0 ? x + x * x : x, above = n == 3 ? x - 1 : (x - 1) * (x - 2);
    return n < 2 ? below : n == 2 ? 1 : above;
}
// sin(pi t) / pi
template <class Like> INLINE double sine_over_pi(double t) {
    return t * polynomial<Like>(t * t, SINC_SINGLE, SINC_FULL);
}

template <class Like> INLINE double positive_gammaln(double x) {
    const double steps = steps_from_two(x), logarithm = log<Like>(x < STIRLING_FROM ? steps : x);
    const double small = log_gamma_near_two<Like>(x) + (x < 1.5 ? -logarithm : logarithm);
    const double large = (x - 0.5) * (logarithm - 1) + (stirling_rest<Like>(x) + (LOG_ROOT_TWO_PI.high - 0.5));
    return x < STIRLING_FROM ? small : large;
}
template <class T> INLINE T gammaln(T x) { return only_if(is_positive(x), T(positive_gammaln<T>(x))); }
template <class T> INLINE T reflected_gammaln(T x) {
    const double turn = abs(x - std::rint(x)), mirrored = positive_gammaln<T>(1.0 - x);
    const double result = -mirrored - log<T>(sine_over_pi<T>(turn));
    const bool keeps_digits = abs(result) > (SINGLE<T> ? 0.03 : mirrored * 0.75);
    return only_if((x < 0) & (turn > 0) & keeps_digits, result);
}

template <class Like> INLINE double positive_gamma(double x) {
    if constexpr (SINGLE<Like>) return short_exp2(positive_gammaln<Like>(x) * LOG2_E<double>.high);
    const Pair<double> logarithm = long_log(x), product = exact_product(x - 0.5, logarithm.high);
    const Pair<double> rest = exact_sum(LOG_ROOT_TWO_PI.high, stirling_rest<Like>(x));
    const Pair<double> leading = exact_sum(product.high, -x), total = exact_sum(leading.high, rest.high);
    const double product_low = product.low + (x - 0.5) * logarithm.low;
    const double low = product_low + (leading.low + total.low) + (rest.low + LOG_ROOT_TWO_PI.low);
    const bool small = x < STIRLING_FROM;
    const double near_two = log_gamma_near_two<Like>(x), steps = steps_from_two(x);
    const double value = exp({small ? near_two : total.high, small ? 0 : low});
    return only_if(x < 171, x < 1.5 ? value / steps : value * (small ? steps : 1));
}
template <class T> INLINE T gamma(T x) { return only_if(is_positive(x), T(positive_gamma<T>(x))); }
template <class T> INLINE T reflected_gamma(T x) {
    const double whole = std::rint(x), turn = x - whole, sine = sine_over_pi<T>(is_odd(whole) ? -turn : turn);
    return only_if((x < T(-1e-30)) & (x > -170) & (turn != 0), -1 / (x * positive_gamma<T>(-x) * sine));
}

// (log(x) - 1 / 2x - digamma(x)) x^2 in 1 / x^2, from x = 6.
constexpr double DIGAMMA_SINGLE[] = {0.0833333330652, -0.00833323959041, 0.00395793202999, -0.0037086950402};
constexpr double DIGAMMA_FULL[] = {
    0.08333333333332539, -0.008333333326032635, 0.003968251674699613, -0.004166321537469961, 0.007547561579145956,
    -0.019790239963866096, 0.04991096431161478};

template <class Like> INLINE double positive_digamma(double x) {
    const double q = x * (x + 5), far = x < 6 ? x + 6 : x, inverse = 1 / far;
    const double steps = (2 * x + 5) * (24 + q * (20 + 3 * q)) / (q * (q + 4) * (q + 6));  // 1 / x + ... + 1 / (x + 5)
    const double rest = inverse * (0.5 + inverse * polynomial<Like>(inverse * inverse, DIGAMMA_SINGLE, DIGAMMA_FULL));
    return (log<Like>(far) - (x < 6 ? steps : 0)) - rest;
}
template <class T> INLINE T digamma(T order, T x) {
    return only_if((order == 0) & is_positive(x), T(positive_digamma<T>(x)));
}
template <class T> INLINE T reflected_digamma(T order, T x) {
    const double turn = x - std::rint(x);
    const double cotangent = sine_over_pi<double>(0.5 - abs(turn)) / sine_over_pi<double>(turn);
    return only_if((order == 0) & (x < 0) & (turn != 0), T(positive_digamma<T>(1.0 - x) - maths::PI * cotangent));
}

}  // namespace quick
