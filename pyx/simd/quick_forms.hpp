// The formulas that have quick forms.
#pragma once
#include "quick.hpp"
#include "quick_special.hpp"

namespace quick {

// float32 angles are reduced in float64, and a moderate one in half the steps.
template <double (*Wave)(double)> INLINE float of_moderate_angle(float x) {
    const double turns = copysign(1.0, double(x)) * maths::moderate_half_turns(abs(x));  // a zero keeps its sign
    return only_if(abs(x) <= maths::MODERATE_ANGLE, float(Wave(turns)));
}
template <double (*Wave)(double)> INLINE float of_any_angle(float x) { return Wave(maths::half_turns(x)); }
INLINE double tan_pi(double t) { return maths::sin_pi(t) / maths::cos_pi(t); }

}  // namespace quick

#define QUICK(formula, T, ...) \
    namespace { \
    struct formula; \
    } \
    template <> struct Quick<formula, T> : Forms<__VA_ARGS__> {}
#define QUICK_FLOATS(formula, form) \
    QUICK(formula, float, form<float>); \
    QUICK(formula, double, form<double>)
#define QUICK_REFLECTED(formula, form) \
    QUICK(formula, float, quick::form<float>, quick::reflected_##form<float>); \
    QUICK(formula, double, quick::form<double>, quick::reflected_##form<double>)
#define QUICK_WAVE(formula, wave) QUICK(formula, float, quick::of_moderate_angle<wave>, quick::of_any_angle<wave>)

QUICK_WAVE(sin_of_Floats, maths::sin_pi);
QUICK_WAVE(cos_of_Floats, maths::cos_pi);
QUICK_WAVE(tan_of_Floats, quick::tan_pi);

// Without the instruction, each fused multiply-add would be a slow call.
#if defined(__FMA__) || defined(__aarch64__)
QUICK(sin_of_Floats, double, quick::sin);
QUICK(cos_of_Floats, double, quick::cos);
QUICK(tan_of_Floats, double, quick::tan);
QUICK(erf_of_Floats, double, quick::erf);
QUICK(erfinv_of_Floats, double, quick::erfinv);
QUICK(gelu_of_Floats, double, quick::gelu);
QUICK(gelu_grad_of_Floats, double, quick::gelu_grad);
QUICK_FLOATS(exponent_of_Floats, quick::exponent);
QUICK_FLOATS(cbrt_of_Floats, quick::cbrt);
QUICK_FLOATS(log2_of_Floats, quick::log2);
QUICK_FLOATS(log10_of_Floats, quick::log10);
QUICK_FLOATS(sinh_of_Floats, quick::sinh);
QUICK_FLOATS(cosh_of_Floats, quick::cosh);
QUICK_FLOATS(power_of_Floats, quick::pow);
QUICK_FLOATS(hypot_of_Floats, quick::hypot);
QUICK_FLOATS(floor_divide_of_Numbers, quick::floor_divide);
QUICK_FLOATS(modulo_of_Numbers, quick::modulo);
QUICK_FLOATS(remainder_of_Floats, quick::modulo);
QUICK_FLOATS(fmod_of_Numbers, quick::fmod);
QUICK_REFLECTED(gamma_of_Floats, gamma);
QUICK_REFLECTED(gammaln_of_Floats, gammaln);
QUICK_REFLECTED(polygamma_of_Floats, digamma);
#endif
