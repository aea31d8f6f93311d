// Bit operations, casts, loads, and min and max.
#pragma once
#include "interface.hpp"

namespace cuda_emulator {

template <class To, class From> To same_bits(From value) {
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}

// A GPU's conversion saturates. NaN gives 0 from a float to 32 bits, and otherwise the top bit alone.
template <class To, class From> To saturate(From value) {
    using Limits = std::numeric_limits<To>;
    if (value != value) return sizeof(To) == 4 && sizeof(From) == 4 ? 0 : To(1ull << (8 * sizeof(To) - 1));
    return value <= From(Limits::min()) ? Limits::min() : value >= From(Limits::max()) ? Limits::max() : To(value);
}

}  // namespace cuda_emulator

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __brev(unsigned x) {
    unsigned reversed = 0;
    for (int bit = 0; bit < 32; bit++) reversed = reversed << 1 | (x >> bit & 1);
    return reversed;
}
inline int __mulhi(int a, int b) { return int64_t(a) * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return __int128(a) * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return __uint128_t(a) * b >> 64; }

inline int __float_as_int(float x) { return cuda_emulator::same_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return cuda_emulator::same_bits<unsigned>(x); }
inline float __int_as_float(int x) { return cuda_emulator::same_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return cuda_emulator::same_bits<float>(x); }
inline long long __double_as_longlong(double x) { return cuda_emulator::same_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return cuda_emulator::same_bits<double>(x); }
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline double __hiloint2double(int high, int low) { return __longlong_as_double(uint64_t(high) << 32 | unsigned(low)); }

#define CONVERSIONS(From, To, name) \
    inline To __##From##2##name##_rn(From x) { return cuda_emulator::saturate<To>(rint(x)); } \
    inline To __##From##2##name##_rz(From x) { return cuda_emulator::saturate<To>(x); } \
    inline To __##From##2##name##_rd(From x) { return cuda_emulator::saturate<To>(floor(x)); } \
    inline To __##From##2##name##_ru(From x) { return cuda_emulator::saturate<To>(ceil(x)); } \
    inline From __##name##2##From##_rn(To x) { return x; }
CONVERSIONS(float, int, int)
CONVERSIONS(float, unsigned, uint)
CONVERSIONS(float, long long, ll)
CONVERSIONS(float, unsigned long long, ull)
CONVERSIONS(double, int, int)
CONVERSIONS(double, unsigned, uint)
CONVERSIONS(double, long long, ll)
CONVERSIONS(double, unsigned long long, ull)
#undef CONVERSIONS
inline float __double2float_rn(double x) { return x; }

template <class T> T __ldg(const T* address) { return *address; }
template <class T> T __ldcg(const T* address) { return *address; }
template <class T> T __ldcs(const T* address) { return *address; }
template <class T> void __stcg(T* address, std::common_type_t<T> value) { *address = value; }
template <class T> void __stcs(T* address, std::common_type_t<T> value) { *address = value; }

[[noreturn]] inline void __trap(int line = __builtin_LINE()) { cuda_emulator::trap("__trap() was called", line); }

// Plain overloads, as in CUDA, so that they rank the same against a source's own templates.
#define EXTREMES(A, B) \
    inline auto min(A a, B b) { return decltype(a + b)(b < a ? b : a); } \
    inline auto max(A a, B b) { return decltype(a + b)(b > a ? b : a); }
#define INTEGER_EXTREMES(T) \
    EXTREMES(T, T) EXTREMES(T, unsigned T) EXTREMES(unsigned T, T) EXTREMES(unsigned T, unsigned T)
INTEGER_EXTREMES(int)
INTEGER_EXTREMES(long)
INTEGER_EXTREMES(long long)
#undef INTEGER_EXTREMES
#undef EXTREMES
#define EXTREMES(A, B) \
    inline auto min(A a, B b) { return fmin(a, b); } \
    inline auto max(A a, B b) { return fmax(a, b); }
EXTREMES(float, float)
EXTREMES(float, double)
EXTREMES(double, float)
EXTREMES(double, double)
#undef EXTREMES
