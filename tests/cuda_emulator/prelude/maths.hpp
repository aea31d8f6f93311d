// The functions that CUDA adds to math.h. They are noexcept because some versions of glibc declare them so.
#pragma once

namespace cuda_emulator {

constexpr double HALF_ROOT_PI = 0.88622692545275801365;

// sin(pi x) and cos(pi x), exact at multiples of a half.
inline void sine_and_cosine_pi(double x, double* sine, double* cosine) {
    if (!isfinite(x)) {
        *sine = *cosine = NAN;
        return;
    }
    double turn = fmod(x, 2.0), quarters = rint(2 * turn), angle = (turn - quarters / 2) * M_PI;
    double cycle[] = {sin(angle), cos(angle), 0.0 - sin(angle), -cos(angle)};
    *sine = turn == rint(turn) ? copysign(0.0, x) : cycle[int(quarters) & 3];
    *cosine = cycle[(int(quarters) + 1) & 3];
}

// Newton's method on log erfc, which is concave, from a start above the root. For 0 <= tail <= 1/2.
inline double inverse_of_tail(double tail) {
    if (tail == 0) return INFINITY;
    double x = fmin(sqrt(-log(tail)), 27.2);  // erfc underflows beyond
    for (int step = 0; step < 7; step++) {
        double value = erfc(x);
        x += log(value / tail) * HALF_ROOT_PI * exp(x * x + log(value));
    }
    return x;
}

inline double inverse_erf(double y) {
    if (!(fabs(y) <= 1)) return NAN;
    if (fabs(y) > 0.5) return copysign(inverse_of_tail(1 - fabs(y)), y);
    double x = y * HALF_ROOT_PI;
    for (int step = 0; step < 5; step++) x -= (erf(x) - y) * HALF_ROOT_PI * exp(x * x);
    return copysign(x, y);
}

}  // namespace cuda_emulator

inline void sincospi(double x, double* sine, double* cosine) noexcept {
    cuda_emulator::sine_and_cosine_pi(x, sine, cosine);
}
inline void sincospif(float x, float* sine, float* cosine) noexcept {
    double wide_sine, wide_cosine;
    sincospi(x, &wide_sine, &wide_cosine);
    *sine = wide_sine, *cosine = wide_cosine;
}
inline void sincospi(float x, float* sine, float* cosine) noexcept { sincospif(x, sine, cosine); }
inline void sincos(float x, float* sine, float* cosine) noexcept { sincosf(x, sine, cosine); }
inline float exp10(float x) noexcept { return exp10f(x); }

#define BOTH_PRECISIONS(name, ...) \
    inline double name(double x) noexcept { __VA_ARGS__; } \
    inline float name##f(float x) noexcept { return name(double(x)); } \
    inline float name(float x) noexcept { return name##f(x); }
BOTH_PRECISIONS(rsqrt, return 1 / sqrt(x))
BOTH_PRECISIONS(rcbrt, return 1 / cbrt(x))
BOTH_PRECISIONS(sinpi, double sine, cosine; sincospi(x, &sine, &cosine); return sine)
BOTH_PRECISIONS(cospi, double sine, cosine; sincospi(x, &sine, &cosine); return cosine)
BOTH_PRECISIONS(erfinv, return cuda_emulator::inverse_erf(x))
BOTH_PRECISIONS(erfcinv, return x >= 0 && x < 0.5 ? cuda_emulator::inverse_of_tail(x) : erfinv(1 - x))
BOTH_PRECISIONS(normcdf, return erfc(-x * M_SQRT1_2) / 2)
BOTH_PRECISIONS(normcdfinv, return -M_SQRT2 * erfcinv(2 * x))
#undef BOTH_PRECISIONS

// These are never fused with a neighbour: g++ cannot see through the empty asm.
template <class T> inline T unfused(T x) {
    asm("" : "+x"(x));
    return x;
}
#define ROUNDED(T, letter) \
    inline T __##letter##add_rn(T a, T b) { return unfused(a) + unfused(b); } \
    inline T __##letter##sub_rn(T a, T b) { return unfused(a) - unfused(b); } \
    inline T __##letter##mul_rn(T a, T b) { return unfused(a * b); } \
    inline T __##letter##div_rn(T a, T b) { return a / b; } \
    inline T __##letter##rcp_rn(T x) { return 1 / x; } \
    inline T __##letter##sqrt_rn(T x) { return sqrt(x); }
ROUNDED(float, f)
ROUNDED(double, d)
#undef ROUNDED
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

// On a GPU these are approximations.
inline float __expf(float x) noexcept { return expf(x); }
inline float __logf(float x) noexcept { return logf(x); }
inline float __log2f(float x) noexcept { return log2f(x); }
inline float __sinf(float x) noexcept { return sinf(x); }
inline float __cosf(float x) noexcept { return cosf(x); }
inline float __powf(float x, float y) noexcept { return powf(x, y); }
inline float __fdividef(float a, float b) noexcept { return a / b; }
